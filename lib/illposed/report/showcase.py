"""Targets that the edition may picture, in place of those that were scored.

They pass through the same instrument and the same trained models. No score comes from them but
the ones in a picture's title.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from torch import Tensor

from illposed.datasets.fetch import fetch
from illposed.io.images.volumes import find_volumes, read_volume
from illposed.recovery.comparison import Comparison
from illposed.recovery.tasks.crops import random_crops
from illposed.recovery.tasks.mri import square_slices
from illposed.recovery.tasks.photos import load_photos
from illposed.recovery.tasks.task import Split, Task
from illposed.report.image_licences import is_edition

_PHOTOS, _HEAD, _NEURON = "free-photos", "mri-ds000031", "neurons-fluorescence"
# Where each photograph has its subject, down and across. A lesson may fit a model to the first.
_TRAINING = {"camera": (0.32, 0.52), "astronaut": (0.25, 0.44), "rocket": (0.5, 0.5)}
_TEST = {"chelsea": (0.42, 0.42), "coffee": (0.62, 0.6)}
_COUNT = 10  # images in a split


def pictured(item: Task | Comparison) -> Any:
    """What may be pictured in its place. Only the edition changes anything.

    There, the targets become free ones, which pass through the same instrument and models.

    Args:
        item: A task, or a comparison.

    Examples:
        >>> report.pictured(task) is task
        True
    """
    if isinstance(item, Task):
        return _task(item)
    if (task := _task(item.task)) is item.task:
        return item
    estimates = {name: m.estimate(task.test.y) / task.x_scale for name, m in item.models.items()}
    return replace(item, task=task, estimates=estimates)


def _task(task: Task) -> Task:
    """One that has no stand-in is left to be withheld."""
    if not is_edition() or task.measure is None:
        return task
    if "photos" in Path(task.test.sources[0]).parts:
        return _on_photos(task)
    if "cultured neuron" in task.test.sources:
        x = task.test.x[[source == "cultured neuron" for source in task.test.sources]]
        is_sparse = x.flatten(1).quantile(0.7, dim=1) < 0.1  # most crops show a blob, or nothing
        outline = (x > 0.25).diff(dim=2).sum(dim=(1, 2, 3)) * is_sparse
        test = _split(task, x[outline.argsort(descending=True, stable=True)][:_COUNT], _NEURON)
    elif task.test.sources[0].startswith("IXI"):  # so no model has seen the open head
        volume = read_volume(find_volumes(fetch(_HEAD))[0], None)
        x = square_slices(volume, _COUNT, task.test.x.shape[-1], vary=False)
        x = x.roll(-_COUNT // 2 + 1, 0)  # the middle slices first
        test = _split(task, x * (task.test.x[:64].quantile(0.99) / x.quantile(0.99)), _HEAD)
    else:
        return task
    return replace(task, training=test, validation=test, test=test)


def telling(task: Task, count: int = 1) -> list[int]:
    """Test images to show, neither blank nor all clutter. No method has a say in the choice."""
    edges = task.test.x[:32].diff(dim=2).abs().flatten(1).mean(dim=1)
    if is_edition():  # its stand-ins begin with their best
        return list(range(len(edges)))[:count]
    return (edges - edges.quantile(0.7)).abs().argsort(stable=True)[:count].tolist()


def free_photo(name: str, size: int, colour: bool) -> Tensor:
    """One of the free photographs, at the scale of a task of this size.

    Args:
        name: "camera", "astronaut", "rocket", "chelsea" or "coffee".
        size: The side of the task's targets.
        colour: Whether it keeps three channels.

    Examples:
        >>> report.free_photo("chelsea", 32, True).shape[0]
        3
    """
    (pages,) = load_photos(list(fetch(_PHOTOS).glob(f"{name}.*")), size, colour).values()
    return pages[0]


def drawn_digits(count: int) -> tuple[Tensor, Tensor]:
    """Slanted printed digits, sized and centred as MNIST's are, and their labels.

    Args:
        count: How many. They are (count, 1, 28, 28), from 0 to 1.

    Examples:
        >>> report.drawn_digits(12)[1].tolist()
        [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1]
    """
    random, labels, images = np.random.default_rng(0), torch.arange(count) % 10, []
    for label in labels.tolist():
        large = Image.new("L", (112, 112))
        font, stroke = ImageFont.load_default(100), int(random.integers(1, 4))
        ImageDraw.Draw(large).text((56, 56), str(label), 255, font, "mm", stroke_width=stroke)
        slant, narrowing = random.uniform(-0.1, 0.4), random.uniform(0.85, 1.15)
        row, column = ndimage.center_of_mass(np.array(large))
        shear = (narrowing, slant, column - 58 * (narrowing + slant), 0, 1, row - 58)
        images.append(
            np.array(large.transform(large.size, Image.Transform.AFFINE, shear).reduce(4))
        )
    return torch.from_numpy(np.stack(images))[:, None] / 255, labels


def _on_photos(task: Task) -> Task:
    training = _split(task, _crops(task, _TRAINING))
    test = _split(task, _crops(task, _TEST))
    what = f"{test.x.shape[-1]}-pixel crops of free photographs"
    return replace(task, training=training, validation=training, test=test, description=what)


def _crops(task: Task, subjects: dict[str, tuple[float, float]]) -> Tensor:
    """Each photograph's subject, and then crops at random."""
    channels, size, _ = task.shapes[1]
    photos, firsts = {name: [free_photo(name, size, channels == 3)] for name in subjects}, []
    for name, (picture,) in photos.items():
        sides = np.array(picture.shape[1:])
        top, left = (sides * subjects[name] - size / 2).clip(0, sides - size).astype(int)
        firsts.append(picture[:, top : top + size, left : left + size])
    return torch.cat([torch.stack(firsts), random_crops(photos, _COUNT, size, 0)[0]])[:_COUNT]


def _split(task: Task, x: Tensor, dataset: str = _PHOTOS) -> Split:
    assert task.measure is not None
    return Split(task.measure(x), x, [dataset] * len(x))
