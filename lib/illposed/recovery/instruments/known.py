"""An operator that the reader knows. The pairs give only its scale, its place and the prior."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.fft import fftshift, ifft2, ifftshift
from torch.nn.functional import pad

from illposed._core.errors import InputError
from illposed.recovery.given import Operator
from illposed.recovery.instruments.base import (
    Instrument,
    Solver,
    best_shift,
    gain_and_offset,
    shapes_of,
)
from illposed.recovery.instruments.convolution import Convolution, can_be_convolved, lossless_grid
from illposed.recovery.instruments.fourier import Fourier, can_be_kspace
from illposed.recovery.linear import Pairs, Partition, every_layout
from illposed.recovery.psf import channels_first, dark_level
from illposed.recovery.tasks.task import as_images

_MOST_UNEXPLAINED = 0.5
_PAIRS = 32  # to find a scale and a place


class Matrix(Solver):
    """A matrix on the whole image, or on each block of a layout."""

    matrix: Tensor  # (numbers of y, numbers of x)

    @property
    def _blocks(self) -> Partition:
        name, grid, by_channel = self.form["layout"]
        return Partition(name, tuple(grid), by_channel)

    def A(self, x: Tensor) -> Tensor:
        return self._blocks.images(self._blocks.rows(x) @ self.matrix.T, self.y_shape)

    def adjoint(self, y: Tensor) -> Tensor:
        return self._blocks.images(self._blocks.rows(y) @ self.matrix, self.x_shape)

    def picture(self) -> tuple[str, Tensor]:
        whole = max(self.matrix.shape) <= 256
        return "the matrix" if whole else "a part of the matrix", self.matrix[:256, :256]


class Functions(Solver):
    """A reader's function. No file holds it, so it is given again."""

    gain: Tensor

    def given(self, operator: Operator) -> "Functions":
        function = operator.function(self.x_shape)
        self._function = lambda x: function(x)  # which a copy of the instrument shares
        if (shape := tuple(self.A(torch.zeros(1, *self.x_shape)).shape[1:])) != self.y_shape:
            raise InputError(
                f"Your function must return measurements of {self.y_shape} (channel, y, x), and "
                f"gave {shape}."
            )
        return self

    def A(self, x: Tensor) -> Tensor:
        return self.gain * as_images(self._function(x))

    def picture(self) -> tuple[str, Tensor]:
        point = self.gain.new_zeros(1, *self.x_shape)
        point[..., self.x_shape[1] // 2, self.x_shape[2] // 2] = 1
        return "the measurement of a point", self.A(point)[0, 0]


def known_instrument(given: Operator, training: Pairs, validation: Pairs) -> Instrument:
    y, x = (side[:_PAIRS] for side in training)
    found = min(_READINGS[given.kind](given, y, x), key=lambda each: each.unexplained(y, x))
    found.form["name"] = f"your {given.kind}"
    if (share := found.unexplained(y, x)) > _MOST_UNEXPLAINED:
        raise InputError(
            f"With your {given.kind}, {min(share, 1):.0%} of the measurements' variance stays "
            "unexplained. Check that it is this instrument's and is not mirrored or transposed, "
            "or leave it out, and the operator is learned from the pairs."
        )
    return found.tuned(training[1], validation) if isinstance(found, Solver) else found


def _from_psf(given: Operator, y: Tensor, x: Tensor) -> Iterator[Instrument]:
    psf = channels_first(given.values())
    psf = as_images(psf[None])[0] if psf.is_complex() else psf - dark_level(psf)
    if len(psf) not in (1, y.shape[1]) or not can_be_convolved(y.shape[1:], x.shape[1:]):
        raise _misfit(given, y, x)
    psf, sensor = psf.expand(y.shape[1], -1, -1), list(y.shape[2:])
    grids = [lossless_grid(np.maximum(sensor, psf.shape[1:]), x.shape[2:], (2, 2))]
    if (np.array(sensor) >= np.maximum(psf.shape[1:], x.shape[2:])).all():
        grids += [sensor]
    for grid in grids:
        placed = pad(psf, (0, grid[1] - psf.shape[2], 0, grid[0] - psf.shape[1]))
        wide = Convolution({"y_shape": [len(psf), *grid], "x_shape": x.shape[1:]}, {"psf": placed})
        shift, _ = best_shift(wide.A(x - x.mean(dim=0)), y - y.mean(dim=0))
        near = [
            [shift[0] + down, shift[1] + across] for down in (0, -1, 1) for across in (0, -1, 1)
        ]
        # The PSF's own middle or corner are the usual places, and a smooth one has no sharp match.
        usual = [
            [
                (s - n) // 2 - p // 2
                for s, n, p in zip(sensor, x.shape[2:], psf.shape[1:], strict=True)
            ],
            [0, 0],
        ]
        for place in near + usual:
            yield _scaled(
                Convolution(shapes_of(y, x), {"psf": placed.roll(place, (1, 2))}), "psf", y, x
            )


def _from_mask(given: Operator, y: Tensor, x: Tensor) -> Iterator[Instrument]:
    mask = given.values().squeeze().abs()
    if mask.ndim > 2 or mask.shape not in (y.shape[2:], y.shape[3:]):
        raise _misfit(given, y, x)
    for placed in (mask, fftshift(mask), ifftshift(mask)):
        placed = placed.expand(y.shape[2:])
        if can_be_kspace(y.shape[1:], x.shape[1:]):
            yield Fourier.fit((y, x), placed)
        elif y.shape == x.shape:  # the magnitude image is nearly a convolution
            psf = ifft2(placed).real.expand(y.shape[1], -1, -1)
            yield _scaled(Convolution(shapes_of(y, x), {"psf": psf}), "psf", y, x)
        else:
            raise _misfit(given, y, x)


def _from_matrix(given: Operator, y: Tensor, x: Tensor) -> Iterator[Instrument]:
    matrix, fitted = given.values(), False
    if matrix.ndim == 2 and matrix.shape[1] == x[0].numel():  # y may have been folded to a square
        parts = torch.view_as_real(matrix).movedim(2, 0) if matrix.is_complex() else matrix[None]
        missing = y[0].numel() // len(parts) - len(matrix)
        if 0 <= missing < 2 * y.shape[3]:
            matrix = pad(parts, (0, 0, 0, missing)).flatten(0, 1)
    for layout in every_layout(y.shape[1:], x.shape[1:]):
        if (
            matrix.shape == (layout.rows(y).shape[1], layout.rows(x).shape[1])
            and not matrix.is_complex()
        ):
            form = shapes_of(y, x) | {"layout": [layout.name, layout.grid, layout.by_channel]}
            fitted = True
            yield _scaled(Matrix(form, {"matrix": matrix}), "matrix", y, x)
    if not fitted:
        raise _misfit(given, y, x)


def _from_function(given: Operator, y: Tensor, x: Tensor) -> Iterator[Instrument]:
    yield _scaled(Functions(shapes_of(y, x), {"gain": torch.ones(())}).given(given), "gain", y, x)


_READINGS = {
    "PSF": _from_psf,
    "mask": _from_mask,
    "matrix": _from_matrix,
    "function": _from_function,
}


def _scaled(found: Solver, tensor: str, y: Tensor, x: Tensor) -> Solver:
    gain, offset = gain_and_offset(found.A(x), y)
    found.register_buffer(tensor, gain * found.get_buffer(tensor))
    found.register_buffer("offset", offset)
    return found


def _misfit(given: Operator, y: Tensor, x: Tensor) -> InputError:
    return InputError(
        f"Your {given.kind} has shape {tuple(given.values().shape)}, which cannot turn targets of "
        f"{tuple(x.shape[1:])} into measurements of {tuple(y.shape[1:])} (channel, y, x). A mask "
        "has the size of a measurement, and a matrix a row for each of its numbers and a column "
        "for each pixel, of the whole image or of one patch."
    )
