"""Pairs from real light: a block camera, and digits behind ground glass."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.io import loadmat
from torch import Tensor

from illposed._core.errors import unknown
from illposed.datasets.fetch import fetch, fetch_if_possible
from illposed.recovery.operators import to_blocks
from illposed.recovery.tasks.crops import random_crops, resized
from illposed.recovery.tasks.photos import other_photos
from illposed.recovery.tasks.task import Split, Task, as_images, split_sources

BLOCK, BLOCKS, NUMBERS = 33, 8, 109  # pixels a side, blocks a side, measurements of a block
_DATA = {"block camera": ["block-camera"]}
_DATA["diffuser"] = ["mnist", "mnist-order", "diffuser-1", "diffuser-2"]
Pictures = Mapping[str, tuple[Tensor, Tensor]]  # the (y, x) pairs of each picture's blocks


def measured_tasks(instrument: str, simulated: bool = False, seed: int = 0) -> list[Task]:
    """Open pairs from real light, if they can be fetched, and otherwise an empty list.

    Args:
        instrument: "block camera" gives six folds, each of which tests the 8×8 blocks of one
            picture. "diffuser" gives the same digits behind two pieces of ground glass.
        simulated: Whether to give small simulations of the same shapes instead.
        seed: The seed of the simulated diffuser's crops.

    Examples:
        >>> len(recovery.measured_tasks("diffuser", simulated=True))
        2
    """
    if instrument not in _DATA:
        raise unknown("instrument", instrument, _DATA)
    if not simulated and not all(map(fetch_if_possible, _DATA[instrument])):
        return []
    photos = other_photos(64, False, 4) if simulated else {}
    if instrument == "diffuser" and simulated:
        return [simulated_diffuser(random_crops(photos, 40, 28, seed)[0], n) for n in (1, 2)]
    if instrument == "diffuser":
        return [diffuser_task(number) for number in (1, 2)]
    if simulated:
        shown = {f"cat {n}": resized(p[0], (264, 264)) for n, p in enumerate(photos.values())}
        return folds(simulated_block_camera(shown), "blocks through a simulated camera")
    what = "blocks of six pictures, really measured; the pairing is our inference"
    return folds(block_camera(), what)


def block_camera() -> Pictures:
    """Each picture's 64 blocks, row by row. Which row of the file is which block is our reading."""
    folder = fetch("block-camera")
    across, down = (_matrix(folder / f"{axis}_blk_ind.mat").ravel().astype(int) for axis in "xy")
    place = np.full((24, 36), -1)
    place[24 - down, across - 1] = np.arange(len(down))
    rows = np.rot90(place)[6:14, 9:17].ravel()
    pictures = {}
    for path in sorted(folder.glob("*.tif"), key=lambda path: path.name.lower()):
        with Image.open(path) as file:
            shown = file.convert("L").resize((BLOCK * BLOCKS,) * 2, Image.Resampling.BICUBIC)
        y = _matrix(folder / f"{path.stem}_cs_meas_0_10.mat")[rows]
        x = torch.from_numpy(np.array(shown, np.float32) / 255)
        pictures[path.stem.lower()] = as_images(torch.from_numpy(y).float()), _blocks(x[None])
    return pictures


def simulated_block_camera(pictures: Mapping[str, Tensor]) -> Pictures:
    """The same shapes from a random matrix and a little noise, for (1, 264, 264) pictures."""
    random = torch.Generator().manual_seed(0)
    matrix = torch.randn(BLOCK**2, NUMBERS, generator=random) / BLOCK
    blocks = {name: _blocks(picture) for name, picture in pictures.items()}
    noise = 0.02 * torch.randn(len(blocks), BLOCKS**2, NUMBERS, generator=random)
    return {
        name: (as_images(x.flatten(1) @ matrix + added), x)
        for (name, x), added in zip(blocks.items(), noise, strict=True)
    }


def folds(pictures: Pictures, description: str) -> list[Task]:
    """Each picture is tested once, while the next one tunes and the others train."""
    name, names = "the block camera", list(pictures)

    def split(part: Sequence[str]) -> Split:
        y, x = (torch.cat([pictures[n][side] for n in part]) for side in (0, 1))
        return Split(y, x, [n for n in part for _ in pictures[n][1]])

    turns = [names[first:] + names[:first] for first in range(len(names))]
    return [
        Task(name, split(rest), split([tuned]), split([tested]), description, y_length=NUMBERS)
        for tested, tuned, *rest in turns
    ]


def labelled_digits() -> tuple[Tensor, Tensor]:
    """5,000 digits of MNIST as (N, 1, 28, 28) from 0 to 1, sorted by digit, and their labels.

    Examples:
        >>> recovery.labelled_digits()[1].bincount().tolist() == [500] * 10
        True
    """
    table = torch.from_numpy(
        np.loadtxt(fetch("mnist") / "mnist_5k.csv.gz", np.uint8, delimiter=",")
    )
    return table[:, :-1].reshape(-1, 1, 28, 28) / 255, table[:, -1].long()


def digits() -> Tensor:
    """MNIST's first 600 training images. The package sorts its 5,000 by digit, and no further."""
    labels = np.array(list((fetch("mnist-order") / "labels.txt").read_text().strip()), int)
    rows = [500 * label + (labels[:n] == label).sum() for n, label in enumerate(labels)]
    return labelled_digits()[0][rows]


def diffuser_task(number: int = 1) -> Task:
    """Both diffusers show the same digits, and are split alike."""
    y = torch.from_numpy(np.load(fetch(f"diffuser-{number}") / "speckle.npy"))[:, None] / 255
    what = "600 digits, really measured through ground glass; the pairing is our inference"
    return _by_frame(f"diffuser {number}", y, digits(), what)


def simulated_diffuser(x: Tensor, number: int = 1) -> Task:
    """Speckle |Ax|² of 64×64 pixels, from a random complex matrix."""
    random = torch.Generator().manual_seed(number)
    matrix = torch.randn(x[0].numel(), 64**2, dtype=torch.complex64, generator=random)
    y = (x.flatten(1).to(torch.complex64) @ matrix).abs().square().view(-1, 1, 64, 64) / x[
        0
    ].numel()
    return _by_frame(f"simulated diffuser {number}", y, x, "pictures through a simulated diffuser")


def _by_frame(name: str, y: Tensor, x: Tensor, description: str) -> Task:
    frames = [f"frame {number:03}" for number in range(1, len(x) + 1)]
    parts = [sorted(map(frames.index, part)) for part in split_sources(frames, name)]
    training, validation, test = (Split(y[p], x[p], [frames[n] for n in p]) for p in parts)
    return Task(name, training, validation, test, description)


def _blocks(picture: Tensor) -> Tensor:
    return to_blocks(picture[None], (BLOCKS, BLOCKS)).view(-1, 1, BLOCK, BLOCK)


def _matrix(path: Path) -> np.ndarray:
    return next(value for name, value in loadmat(path).items() if not name.startswith("__"))
