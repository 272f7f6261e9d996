"""From a measurement and what is known of its instrument, to y = A·x and the part of x to keep."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.fft import fft2, fftshift, ifft2, ifftshift
from torch.nn.functional import avg_pool2d

from illposed._core.errors import InputError
from illposed.recovery.given import Function, Operator
from illposed.recovery.instruments.base import Instrument
from illposed.recovery.operators import from_blocks, to_blocks
from illposed.recovery.psf import Size, channels_first, convolving, normalised, reach_of, tidied
from illposed.recovery.tasks.task import as_images

LENSLESS_PIXELS = 2**17  # a larger capture is binned by default
_PHASE_CYCLES = 8.0  # across the image: the width of the blur that estimates its phase


@dataclass(frozen=True)
class Problem:
    """`y` is real, (N, numbers). `A` may depend on which of them it is applied to: see `part`."""

    y: Tensor
    shape: Size  # of an unknown x, which may reach beyond the image
    function: Function
    image: Callable[[Tensor], Tensor] = lambda x: x
    phase: Tensor | None = None  # of each image, which x leaves out
    notes: list[str] = field(default_factory=list)

    def A(self, rows: slice) -> Function:
        if self.phase is None:
            return lambda x: numbers(self.function(x))
        return lambda x, phase=self.phase[rows]: numbers(self.function(x * phase.to(x.device)))  # type: ignore[misc]


def numbers(y: Tensor) -> Tensor:
    return (torch.view_as_real(y.resolve_conj()) if y.is_complex() else y).flatten(1)


def problem_of(y: Tensor, operator: Operator, shape: Size | None, binning: int = 0) -> Problem:
    if binning > 1 and operator.kind != "PSF":
        raise InputError("Only a measurement with a PSF can be binned.")
    if isinstance(learned := operator.forward, Instrument):
        y = as_images(y) / learned.units[0]
        if y.shape[1:] != learned.y_shape:
            raise InputError(f"The instrument takes {learned.y_shape}, not {tuple(y.shape[1:])}.")
        y = learned.seen(y) - learned.predict(torch.zeros(1, *learned.x_shape))
        function = operator.function(learned.x_shape)
        return Problem(numbers(y), learned.x_shape, function, lambda x: x * learned.units[1])
    if operator.kind == "PSF":
        return _blurred(_pictures(y, "PSF"), channels_first(operator.values()), shape, binning)
    if operator.kind == "mask":
        return _masked(_pictures(y, "mask"), operator.values(), shape)
    if operator.kind == "matrix":
        shape = shape or shape_for(operator.values(), y.shape[1:])
        function = multiplying(operator.values(), shape, y.shape[1:])
    else:
        if shape is None and y.ndim < 3:
            raise InputError("Give the images' `shape`, as channels, height, width.")
        shape = shape or tuple(as_images(y.real).shape[1:])
        function = operator.function(shape)
    made = function(torch.zeros(1, *shape))
    if made[0].squeeze().shape != y[0].squeeze().shape or y.is_complex() > made.is_complex():
        kinds = ["complex" if each.is_complex() else "real" for each in (made, y)]
        raise InputError(
            f"From images of {shape}, your {operator.kind} makes {kinds[0]} measurements of "
            f"{tuple(made.shape[1:])}, but these are {kinds[1]}, of {tuple(y.shape[1:])}. Check "
            "the images' `shape`, and that the first axis counts the measurements."
        )
    if made.is_complex() and not y.is_complex():
        return Problem(numbers(y), shape, lambda x: function(x).real)
    return Problem(numbers(y), shape, function)


def _pictures(y: Tensor, kind: str) -> Tensor:
    if y.ndim not in (3, 4):
        raise InputError(
            f"With a {kind}, the measurements are a batch of (N, H, W) or (N, C, H, W), not "
            f"{tuple(y.shape)}. For a single one, write y[None]."
        )
    if y.ndim == 4 and y.shape[3] <= 4 < y.shape[1]:
        return y.movedim(3, 1)
    return y if y.ndim == 4 else y[:, None]


def _blurred(y: Tensor, psf: Tensor, shape: Size | None, binning: int) -> Problem:
    psf = psf.mean(dim=0, keepdim=True) if y.shape[1] == 1 else psf
    if y.is_complex() or psf.is_complex() or len(psf) not in (1, y.shape[1]):
        raise InputError(
            f"A PSF of {tuple(psf.shape)} cannot give measurements of {tuple(y.shape[1:])} "
            "(channel, y, x). Both must be real, and the PSF needs one channel or as many."
        )
    notes, (psf, dark, offset) = [], tidied(psf)
    if dark.any():
        # A PSF of the capture's size came from the same sensor.
        is_shared = psf.shape[1:] == y.shape[2:] and bool(
            (y.flatten(2).median(2)[0] > dark.flatten()).all()
        )
        y = y - dark * is_shared
        both = " and from the measurements" if is_shared else ""
        notes.append(f"A dark level of {float(dark.mean()):.4g} was taken from the PSF{both}.")
    if any(offset):
        notes.append(
            f"The PSF lay off its middle, and was moved by {offset} pixels (down, across)."
        )
    reach = reach_of(psf)
    is_wide = all(2 * r > side / 3 for r, side in zip(reach, y.shape[2:], strict=True))
    if not binning and is_wide and shape is None:
        binning = math.ceil((y[0, 0].numel() / LENSLESS_PIXELS) ** 0.5)
    if binning > 1:
        if binning > min(*psf.shape[1:], *y.shape[2:]):
            raise InputError(f"The PSF or the measurements are too small to bin by {binning}.")
        psf, y = (avg_pool2d(each, binning) for each in (psf, y))
        reach = [-(-r // binning) for r in reach]
        notes.append(
            f"Measurements and PSF were binned by {binning}; a binning of 1 keeps all pixels."
        )
    sensor, shape = tuple(y.shape[2:]), shape or tuple(y.shape[1:])
    if shape[0] != y.shape[1]:
        raise InputError(f"With a PSF, the images have the measurements' {y.shape[1]} channel(s).")
    # Light from just outside the picture reaches the sensor too, so that margin is also unknown.
    top, left = reach if shape[1:] == sensor and not is_wide else (0, 0)
    wide = (shape[0], shape[1] + 2 * top, shape[2] + 2 * left)
    inner = (..., slice(top, top + shape[1]), slice(left, left + shape[2]))
    function = convolving(normalised(psf), wide, sensor)
    return Problem(numbers(y), wide, function, lambda x: x[inner], notes=notes)


def _masked(y: Tensor, mask: Tensor, shape: Size | None) -> Problem:
    mask = (channels_first(mask) if mask.ndim > 1 else mask[None, None]) != 0
    fits = all(m in (1, n) for m, n in zip(mask.shape, y.shape[1:], strict=True))
    if not fits or shape not in (None, y.shape[1:]):
        raise InputError(
            f"Your mask has shape {tuple(mask.shape)} and a measurement {tuple(y.shape[1:])} "
            "(channel, y, x). The mask and the images must have its size; the mask may be one row."
        )
    mask = mask.expand(y.shape[1:])
    if y.is_complex():
        return _in_kspace(y, mask)
    near = avg_pool2d(y * mask, 3, 1, 1), avg_pool2d(mask.float(), 3, 1, 1).expand_as(y)
    edge = (near[1] > 0) & ~mask
    if (
        edge.sum() > 2
        and torch.corrcoef(torch.stack([y[edge], (near[0] / near[1])[edge]]))[0, 1] > 0.5
    ):
        raise InputError(
            "The measurements show the picture even where the mask is 0, so it is not a mask of "
            "missing pixels. For a mask of frequencies, give the complex k-space, not its image."
        )
    return Problem(numbers(y * mask), tuple(y.shape[1:]), lambda x: x * mask.to(x.device))


def _in_kspace(y: Tensor, mask: Tensor) -> Problem:
    """Either may be centred or not. The image is a magnitude, under a phase that is smooth."""
    power, axes = y.abs().square().sum(dim=(0, 1)), (-2, -1)
    placed = mask, fftshift(mask, axes), ifftshift(mask, axes)
    mask = max(placed, key=lambda each: float((power * each).sum()))
    if (missed := 1 - float((power * mask[0]).sum() / power.sum())) > 0.5:
        raise InputError(f"{missed:.0%} of the k-space's energy lies outside your mask. Check it.")
    height, width = power.shape
    peak = divmod(int(power.argmax()), width)
    centred = [
        a for a, n, side in zip(axes, peak, power.shape, strict=True) if side / 4 < n < 0.75 * side
    ]
    y, mask = (
        (ifftshift(each, centred) for each in (y * mask, mask)) if centred else (y * mask, mask)
    )

    down, across = (torch.fft.fftfreq(n, 1 / n) for n in (height, width))
    blur = torch.exp(-(down[:, None] ** 2 + across**2) / (2 * _PHASE_CYCLES**2))
    symmetric = mask & mask.flip(axes).roll((1, 1), axes)  # which leaves a real image real
    smooth = ifft2(y * blur * symmetric)
    overall = smooth.sum(axes, keepdim=True).sgn()
    is_real = (smooth / overall).imag.norm(dim=axes) < 0.01 * smooth.norm(dim=axes)
    # That phase is rough, so x is a few images at angles around it: colours, to the prior.
    angles = [0.0] if is_real.all() else [-45.0, 0, 45] if y.shape[1] == 1 else [-45.0, 45]
    turns = torch.exp(1j * torch.tensor(angles).deg2rad()).repeat(y.shape[1])[:, None, None]
    phase = (overall if is_real.all() else smooth.sgn()).repeat_interleave(len(angles), 1) * turns
    moved = [a for a in centred if _is_split(ifft2(y).abs().sum(dim=(0, 1)), a)]

    def summed(x: Tensor) -> Tensor:
        return x.unflatten(1, (-1, len(angles))).sum(dim=2)

    def magnitude(x: Tensor) -> Tensor:
        return fftshift(summed(x * turns).abs(), moved) if moved else summed(x * turns).abs()

    def function(x: Tensor) -> Tensor:
        return fft2(summed(x), norm="ortho") * mask.to(x.device)

    return Problem(numbers(y), (len(turns), height, width), function, magnitude, phase)


def _is_split(image: Tensor, axis: int) -> bool:
    """Whether its border runs through its middle: as an empty band, or else as the harsher seam."""
    lines = image.movedim(axis, 0)
    middle = -(-len(lines) // 2)
    ends, centre = (lines.roll(-n, 0)[[-1, 0]] for n in (0, middle))
    if 4 * min(ends.mean(), centre.mean()) < max(ends.mean(), centre.mean()):
        return bool(centre.mean() < ends.mean())
    return bool(centre.diff(dim=0).abs().mean() > ends.diff(dim=0).abs().mean())


def shape_for(matrix: Tensor, measured: Size) -> Size:
    """A square, or as many patches as the measurement has blocks."""
    (rows, columns), side, block = (
        matrix.shape[-2:],
        math.isqrt(matrix.shape[-1]),
        math.isqrt(matrix.shape[-2]),
    )
    if side**2 == columns:
        if math.prod(measured) == rows or (
            len(measured) == 2 and measured[1] == rows and measured[0] == 3
        ):
            return math.prod(measured) // rows, side, side
        if len(measured) > 1 and block**2 == rows and not any(n % block for n in measured[-2:]):
            return math.prod(measured[:-2]), *(n // block * side for n in measured[-2:])
    raise InputError("Give the images' `shape`, as channels, height, width.")


def multiplying(matrix: Tensor, shape: Size, measured: Size) -> Function:
    """On the whole image, on each channel or on each square patch, with results laid out like y."""
    channels, height, width = shape
    (rows, columns), side = matrix.shape[-2:], math.isqrt(matrix.shape[-1])
    grid = height // side, width // side
    is_patch = side**2 == columns < height * width and not (height % side or width % side)
    fits = is_patch or columns in (height * width, math.prod(shape))
    if matrix.ndim != 2 or not fits or math.prod(measured) * columns != math.prod(shape) * rows:
        raise InputError(
            f"Your matrix has shape {tuple(matrix.shape)}, which cannot turn images of {shape} "
            f"(channel, y, x) into measurements of {tuple(measured)}. It needs a row for each of "
            "their numbers and a column for each pixel, of the whole image or of one patch."
        )
    is_listed = (
        not is_patch or len(measured) == 1 or tuple(measured[-2:]) == (math.prod(grid), rows)
    )

    def function(x: Tensor) -> Tensor:
        parts = to_blocks(x.flatten(0, 1)[:, None], grid) if is_patch else x.reshape(-1, columns)
        y = parts.to(matrix.dtype) @ matrix.to(x.device).T
        if not is_listed:
            y = from_blocks(y, grid, (math.prod(measured[:-2]) // channels, *measured[-2:]))
        return y.reshape(len(x), *measured)

    return function
