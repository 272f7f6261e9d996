"""Ridge regression between measurements and images, in either direction.

The same small matrix may act on every patch, row or column, or one large matrix on the whole image.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from illposed._core import spilling
from illposed.recovery.operators import from_blocks, to_blocks

PENALTIES = [10 ** (exponent / 2) for exponent in range(-22, 1)]  # of the largest eigenvalue
_MOST_ROWS, _MOST_NUMBERS = 200_000, 2 * 10**8  # that a fit takes of either side: about 8 GB in all
Pairs = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Partition:
    """How images are cut into blocks. If `by_channel`, each channel is a block of its own.

    If `shifted`, the blocks start half a block down and across, and wrap around.
    """

    name: str
    grid: tuple[int, int]
    by_channel: bool
    shifted: bool = False

    def rows(self, images: Tensor) -> Tensor:
        images = self._moved(images, -1)
        return to_blocks(images.flatten(0, 1)[:, None] if self.by_channel else images, self.grid)

    def block_shape(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        return (
            1 if self.by_channel else shape[0],
            shape[1] // self.grid[0],
            shape[2] // self.grid[1],
        )

    def images(self, rows: Tensor, shape: tuple[int, ...]) -> Tensor:
        each = (1, *shape[1:]) if self.by_channel else shape
        return self._moved(from_blocks(rows, self.grid, each).reshape(-1, *shape), 1)

    def _moved(self, images: Tensor, sign: int) -> Tensor:
        halves = [sign * (side // 2) for side in self.block_shape(images.shape[1:])[1:]]
        return images.roll(halves, (2, 3)) if self.shifted else images


WHOLE = Partition("whole image", (1, 1), False)


class Fitted(nn.Module):
    """Its tensors follow from the pairs, can be large, and are never trained."""


class LinearMap(Fitted):
    """output = output mean + (input - input mean) · left · right, block by block."""

    left: Tensor
    right: Tensor
    input_mean: Tensor
    output_mean: Tensor

    def __init__(self, layout: Partition, shape: tuple[int, ...], **tensors: Tensor) -> None:
        super().__init__()
        self.layout, self.shape = layout, tuple(shape)
        for name in ("left", "right", "input_mean", "output_mean"):
            self.register_buffer(name, tensors.get(name, torch.empty(0)).float().contiguous())

    def times(self, rows: Tensor) -> Tensor:
        """The linear part. `right` is empty where one matrix is smaller than two factors."""
        product = rows @ self.left
        return product @ self.right if self.right.numel() else product

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):  # inverses need their digits
            rows = self.times(self.layout.rows(images.float()) - self.input_mean)
            return self.layout.images(rows + self.output_mean, self.shape)


def divisors(*lengths: int) -> list[int]:
    common = math.gcd(*lengths)
    return [n for n in range(1, common + 1) if common % n == 0]


def every_layout(y_shape: tuple[int, ...], x_shape: tuple[int, ...]) -> list[Partition]:
    """All the grids that cut both shapes evenly."""
    _, height, width = x_shape
    names = {(height, 1): "rows", (1, width): "columns", (1, 1): WHOLE.name}
    grids = [(a, b) for a in divisors(y_shape[1], height) for b in divisors(y_shape[2], width)]
    alike = y_shape[0] == x_shape[0]
    return [Partition(names.get(grid, "patches"), grid, alike and grid != (1, 1)) for grid in grids]


def search_layouts(
    y_shape: tuple[int, ...],
    x_shape: tuple[int, ...],
    error: Callable[[Partition], float],
    allowed: Collection[str],
) -> None:
    """Ask for the `error` of the plain layouts and of square patches, and go on from the best."""
    layouts = [layout for layout in every_layout(y_shape, x_shape) if layout.name in allowed]
    errors: dict[Partition, float] = {}
    for layout in layouts:
        _, height, width = layout.block_shape(x_shape)
        if layout.name != "patches" or height == width:
            errors[layout] = error(layout)
        if layout.name == "patches" and height == width in (8, 16, 32):
            errors[replace(layout, shifted=True)] = error(replace(layout, shifted=True))
    while errors:
        best = min(errors, key=errors.__getitem__)
        beside = [
            replace(layout, shifted=best.shifted)
            for layout in layouts
            if _steps_apart(layouts, layout, best) == 1
        ]
        if not (untried := [layout for layout in beside if layout not in errors]):
            return
        errors |= {layout: error(layout) for layout in untried}


def _steps_apart(layouts: list[Partition], first: Partition, second: Partition) -> int:
    """How many grids lie between two, along both axes."""
    counts = [sorted({layout.grid[axis] for layout in layouts}) for axis in (0, 1)]
    pairs = zip(counts, first.grid, second.grid, strict=True)
    return sum(abs(known.index(a) - known.index(b)) for known, a, b in pairs)


def ridge(training: Pairs, validation: Pairs, layout: Partition) -> tuple[LinearMap, Tensor]:
    """W = (YᵀY + λI)⁻¹ YᵀX for (input, output) pairs, with λ chosen on the validation pairs.

    Also returns each training block's leverage: how much its own output steers its prediction.
    """
    each = len(layout.rows(training[0][:1]))  # rows of one pair
    count = min(-(-_MOST_ROWS // each), _MOST_NUMBERS // max(side[0].numel() for side in training))
    inputs, outputs = (
        layout.rows(images[: max(1, count)])[:_MOST_ROWS].to(torch.float64, copy=True)
        for images in training
    )
    input_mean, output_mean = inputs.mean(dim=0), outputs.mean(dim=0)
    inputs, outputs = inputs.sub_(input_mean), outputs.sub_(output_mean)
    energies, axes, scores = _principal_axes(inputs)
    shared = scores.T @ outputs

    held_in = (layout.rows(validation[0]).double() - input_mean) @ axes
    held_out = layout.rows(validation[1]).double() - output_mean
    dampings = [
        1 / (energies + penalty * energies.max().clamp_min(1e-300)) for penalty in PENALTIES
    ]
    # ‖held_in · d · shared − held_out‖² is quadratic in d, so the pairs are gone through once.
    curvature = (held_in.T @ held_in).mul_(shared @ shared.T)
    slope = (held_in * (held_out @ shared.T)).sum(dim=0)
    damping = min(dampings, key=lambda d: float(d @ (curvature @ d - 2 * slope)))

    factors = {"left": axes * damping, "right": shared}
    if len(axes) * shared.shape[1] <= axes.numel() + shared.numel():
        factors = {"left": factors["left"] @ shared}
    means = {"input_mean": input_mean, "output_mean": output_mean}
    leverage = scores.square_() @ damping + 1 / len(scores)
    return LinearMap(layout, training[1].shape[1:], **factors, **means), leverage.float()


def held_out_predictions(inverse: LinearMap, training: Pairs, leverage: Tensor) -> Tensor:
    """What ridge would predict for each training block if that block had been left out."""
    count = max(1, spilling.MOST_VALUES // 8 // training[1][0].numel())
    each = len(inverse.layout.rows(training[1][:1]))

    def part(first: int) -> Tensor:
        y, x = (side[first : first + count] for side in training)
        errors, own = inverse.layout.rows(inverse(y) - x), leverage[first * each :][: len(x) * each]
        errors[: len(own)] /= (1 - own).clamp_min(1e-3)[:, None]
        return x + inverse.layout.images(errors, inverse.shape)

    return spilling.gathered(map(part, range(0, len(training[1]), count)), len(training[1]))


def _principal_axes(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The eigenvalues and eigenvectors of rowsᵀ·rows, and the rows along those axes."""
    few_rows = len(rows) < rows.shape[1]
    energies, vectors = torch.linalg.eigh(rows @ rows.T if few_rows else rows.T @ rows)
    kept = energies > 1e-13 * energies[-1]
    if not kept.any():  # constant inputs predict nothing
        return rows.new_ones(1), rows.new_zeros(rows.shape[1], 1), rows.new_zeros(len(rows), 1)
    energies, vectors = energies[kept], vectors[:, kept]
    if few_rows:  # the smaller Gram matrix was used
        return energies, rows.T @ (vectors / energies.sqrt()), vectors * energies.sqrt()
    return energies, vectors, rows @ vectors
