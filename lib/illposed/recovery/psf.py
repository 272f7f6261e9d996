"""A point-spread function as people measure it, and the convolution that it stands for."""

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import avg_pool2d

from illposed.recovery.given import Function

Size = tuple[int, ...]


def channels_first(values: Tensor) -> Tensor:
    values = (
        values.movedim(2, 0) if values.ndim == 3 and values.shape[2] <= 4 < len(values) else values
    )
    return values.reshape(-1, *values.shape[-2:])


def convolving(psf: Tensor, shape: Size, sensor: Size) -> Function:
    """The PSF's middle pixel leaves a point in place. The sensor's middle sees the image's."""
    sides = list(zip(shape[1:], psf.shape[1:], sensor, strict=True))
    starts = [p // 2 + (n - s) // 2 for n, p, s in sides]
    # The least grid on which no light wraps around onto the sensor.
    grid = [
        next_fast_len(max(n + p - 1 - start, start + s, n, p, s), real=True)
        for (n, p, s), start in zip(sides, starts, strict=True)
    ]
    placed = torch.nn.functional.pad(psf, (0, grid[1] - psf.shape[2], 0, grid[0] - psf.shape[1]))
    gains = rfft2(placed.roll([-start for start in starts], (1, 2)))
    return lambda x: irfft2(rfft2(x, grid) * gains.to(x.device), grid)[
        ..., : sensor[0], : sensor[1]
    ]


def dark_level(psf: Tensor) -> Tensor:
    """For each channel, that of the darkest corner or the middle, if it is flat but for noise."""
    side = max(3, min(psf.shape[1:]) // 16)
    levels = torch.zeros(len(psf), 1, 1)
    for level, one in zip(levels, psf, strict=True) if min(psf.shape[1:]) > 2 * side else ():
        places = [*(one.rot90(n) for n in range(4)), torch.fft.ifftshift(one)]
        corner = min((place[:side, :side] for place in places), key=torch.median)
        if corner.std() < corner.median() < one.max() / 4 and not (corner.diff() > 0).all():
            is_dark = (one - corner.mean()).abs() <= 6 * corner.std()
            level += one.median() if is_dark.float().mean() > 0.8 else corner.mean()  # a bead
    return levels


def without_grain(psf: Tensor) -> Tensor:
    """Without a dark level, negative values show the noise. What is no brighter is dropped."""
    noise = psf[psf < 0].square().mean().sqrt().nan_to_num()
    return psf * (avg_pool2d(psf, 3, 1, 1) > 2 * noise)


def offset_of(psf: Tensor) -> list[int]:
    """The roll that centres a compact spot which lies clear of the middle, or in the corners."""
    light, shifts = psf.sum(dim=0), []
    for profile in (light.sum(dim=1), light.sum(dim=0)):
        wave = torch.fft.fft(profile)[1 % len(profile)] / profile.abs().sum()
        if len(profile) < 8 or wave.abs() < 0.8:
            return [0, 0]
        shifts.append(
            round(float((-wave).angle()) / (2 * torch.pi) * len(profile) - len(profile) % 2 / 2)
        )
    reach = reach_of(psf.roll(shifts, (1, 2)))
    return shifts if any(abs(n) > r for n, r in zip(shifts, reach, strict=True)) else [0, 0]


def tidied(psf: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    """A measured PSF without its dark level and offset, and those two."""
    if (dark := dark_level(psf)).any():
        psf = without_grain(psf - dark)
    offset = offset_of(psf)
    return psf.roll(offset, (1, 2)), dark, offset


def normalised(psf: Tensor) -> Tensor:
    """Each channel sums to 1, since its exposure is arbitrary. An edge filter stays as it is."""
    total = psf.sum(dim=(1, 2), keepdim=True)
    return psf / total.where(total > 0.1 * psf.abs().sum(dim=(1, 2), keepdim=True), 1)


def reach_of(psf: Tensor) -> list[int]:
    """How far from its middle, down and across, 99.5% of its light falls."""
    light = psf.sum(dim=0)
    found = []
    for profile in (light.sum(dim=1).abs(), light.sum(dim=0).abs()):
        distance, order = (torch.arange(len(profile)) - len(profile) // 2).abs().sort()
        found.append(int(distance[(profile[order].cumsum(0) < 0.995 * profile.sum()).sum()]))
    return found
