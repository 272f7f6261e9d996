"""Pairs that are simulated from a reader's pictures and a reader's operator."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.fft import fft2, fftshift

from illposed._core.devices import require_memory
from illposed._core.errors import InputError
from illposed.io.images.pairs import holds_pairs
from illposed.io.images.pictures import find_pictures, read_pictures
from illposed.recovery import psf as psfs
from illposed.recovery.checks import scale_of
from illposed.recovery.given import Function, Operator
from illposed.recovery.solving.problems import multiplying, shape_for
from illposed.recovery.tasks.cleaning import without_copies
from illposed.recovery.tasks.crops import Crops, cropped_splits, with_short_side
from illposed.recovery.tasks.task import Task, as_images, split_sources

SETTINGS: dict[str, Any] = {"size": 64, "pairs": 500, "colour": False, "noise": 0.01}
_LARGEST = 8  # times the crop: a larger picture is shrunk


def are_unpaired(folder: str) -> bool:
    return Path(folder).expanduser().is_dir() and not holds_pairs(folder)


def pictures_task(
    folder: str, operator: Operator, size: int, pairs: int, colour: bool, noise: float
) -> Task:
    """`noise` is a share of the measurements' deviation. A mask or a matrix sets the `size`."""
    if size < 16 or pairs < 2 or noise < 0:
        raise InputError("size must be at least 16, pairs at least 2, and noise at least 0.")
    channels, skipped = 3 if colour else 1, dict[str, str]()
    function, shape = _simulation(operator, (channels, size, size))
    require_memory(
        24 * pairs * math.prod(shape), "Simulating the pairs", "Lower `pairs` or `size`."
    )
    side, pictures = max(shape[1:]), {}
    for path, pages in read_pictures(find_pictures(folder), channels, skipped):
        short = min(pages[0].shape[1:])
        wanted = min(max(short, side), _LARGEST * side)
        pictures[str(path)] = [with_short_side(torch.from_numpy(page), wanted) for page in pages]
    pictures = without_copies(pictures)
    live = as_images(function(torch.rand(1, *shape, generator=torch.Generator()))) != 0

    def measure(x: Tensor, seed: int = 0) -> Tensor:
        y = as_images(function(x))
        added = torch.randn(y.shape, generator=torch.Generator().manual_seed(seed))
        return y + noise * y.std(dim=(1, 2, 3), keepdim=True) * live * added

    crops, name = Crops(pictures, shape[1:], measure), Path(folder).expanduser().resolve().name
    training, *held_out = cropped_splits(crops, split_sources(list(pictures), folder), pairs)
    made = function(torch.zeros(1, *shape))
    notes = [f"Left out: {reason}" for reason in skipped.values()]
    notes.append(
        f"The pairs are simulated with {noise:.1%} noise, from crops whose white is 1. `recover` "
        "needs measurements in those units."
    )
    what = f"{shape[1]}×{shape[2]} crops of {len(pictures)} pictures, through your {operator.kind}"
    task = Task(name, training, held_out[0], held_out[1], what, measure=measure, notes=tuple(notes))
    task = replace(task, y_scale=scale_of(training.y))
    length = made.shape[1] if made.ndim == 2 else None
    return replace(task, y_length=length, operator=operator, is_through_operator=True)


def _simulation(operator: Operator, shape: tuple[int, ...]) -> tuple[Function, tuple[int, ...]]:
    if operator.kind == "function":
        return operator.function(shape), shape
    values = operator.values()
    if operator.kind == "PSF":
        psf = psfs.channels_first(values)
        if len(psf) not in (1, shape[0]):
            raise InputError(f"Your PSF has {len(psf)} channels. For three, set `colour` to true.")
        shape = shape if max(psf.shape[1:]) <= shape[1] else (shape[0], *psf.shape[1:])
        return psfs.convolving(psfs.normalised(psfs.tidied(psf)[0]), shape, shape[1:]), shape
    if operator.kind == "matrix":
        rows, columns = values.shape[-2:]
        side, block = math.isqrt(columns), math.isqrt(rows)
        if columns not in (shape[1] ** 2, math.prod(shape)) and side**2 == columns:
            if side < shape[1] and not shape[1] % side:  # a patch
                count = shape[1] // side
                tiled = (shape[0], count * block, count * block)
                measured = tiled if block**2 == rows else (shape[0] * rows, count, count)
                return multiplying(values, shape, measured), shape
            shape = (shape[0], *shape_for(values, (rows,))[1:])
        return multiplying(values, shape, (math.prod(shape) // columns * rows,)), shape
    mask = values.squeeze().ne(0).expand(values.squeeze().shape[0], -1)
    along = [mask.float().mean(dim=0), mask.float().mean(dim=1)]
    is_centred = (
        sum(line[len(line) // 2 - 2 :][:5].sum() - line.roll(2)[:5].sum() for line in along) > 0
    )

    def kspace(x: Tensor) -> Tensor:
        spectrum = fft2(x, norm="ortho")
        return (fftshift(spectrum, (-2, -1)) if is_centred else spectrum) * mask

    return kspace, (shape[0], *mask.shape)
