"""The book's forward models: a map on each patch, and undersampled k-space."""

import math

import numpy as np
import torch
from torch import Tensor

from illposed._core.errors import InputError, unknown

PATCH = 16
SCALINGS = ("global", "per-image", "clipped", "8-bit")
MASKS = ("random", "equispaced", "equispaced-fraction")


def to_blocks(images: Tensor, grid: tuple[int, int]) -> Tensor:
    """Cut (N, C, H, W) into a grid of blocks: one row of C·h·w numbers for each block.

    Args:
        images: A tensor.
        grid: The number of blocks down and across.

    Examples:
        >>> recovery.to_blocks(torch.zeros(5, 1, 32, 32), (2, 2)).shape
        torch.Size([20, 256])
    """
    tiled = images.unflatten(3, (grid[1], -1)).unflatten(2, (grid[0], -1))
    return tiled.permute(0, 2, 4, 1, 3, 5).reshape(len(images) * grid[0] * grid[1], -1)


def from_blocks(rows: Tensor, grid: tuple[int, int], shape: tuple[int, ...]) -> Tensor:
    """The inverse of `to_blocks`, for images of `shape` (C, H, W).

    Args:
        rows: One for each block.
        grid: The number of blocks down and across.
        shape: Of one image.

    Examples:
        >>> recovery.from_blocks(torch.zeros(20, 256), (2, 2), (1, 32, 32)).shape
        torch.Size([5, 1, 32, 32])
    """
    channels, height, width = shape
    tiled = rows.reshape(-1, *grid, channels, height // grid[0], width // grid[1])
    return tiled.permute(0, 3, 1, 4, 2, 5).reshape(-1, *shape)


def patch_matrix(keep: float = 0.25, seed: int = 0) -> Tensor:
    """Rows of a random orthonormal 256×256 matrix: the fraction `keep` of them.

    Args:
        keep: A share (k/16)², such as 1, 0.5625 or 0.25.
        seed: Which matrix.

    Examples:
        >>> recovery.patch_matrix(0.25).shape
        torch.Size([64, 256])
    """
    side = PATCH * math.sqrt(max(keep, 0))
    if not (1 <= round(side) <= PATCH and math.isclose(side, round(side), abs_tol=0.01)):
        raise InputError(
            f"keep is {keep}, but the numbers kept of a 16×16 patch must form a square: "
            "use (k/16)², such as 1, 0.5625, 0.25 or 0.0625."
        )
    random = np.random.default_rng(seed)
    orthonormal, _ = np.linalg.qr(random.standard_normal((PATCH**2, PATCH**2)))
    rows = np.sort(random.permutation(PATCH**2)[: round(side) ** 2])
    return torch.from_numpy(orthonormal[rows]).float()


def measure_patches(images: Tensor, matrix: Tensor) -> Tensor:
    """y = Ax on each 16×16 patch of each channel, with the results laid out as an image.

    Args:
        images: An (N, C, H, W) tensor, whose sides are multiples of 16.
        matrix: From `patch_matrix`.

    Examples:
        >>> recovery.measure_patches(torch.ones(1, 1, 32, 32), recovery.patch_matrix(0.25)).shape
        torch.Size([1, 1, 16, 16])
    """
    count, channels, height, width = images.shape
    grid, side = (height // PATCH, width // PATCH), math.isqrt(len(matrix))
    rows = to_blocks(images.reshape(-1, 1, height, width), grid) @ matrix.T.to(images.device)
    shape = (1, grid[0] * side, grid[1] * side)
    return from_blocks(rows, grid, shape).reshape(count, channels, *shape[1:])


def rescale(y: Tensor, scaling: str) -> Tensor:
    """What may happen to measurements on their way into a picture file.

    "global" leaves them as they are. "per-image" stretches each to [0, 1], which loses its
    brightness and contrast. "clipped" cuts off what lies outside [0, 1]. "8-bit" rounds to 256
    levels between −4 and 4.

    Args:
        y: An (N, C, H, W) tensor.
        scaling: One of those four.

    Examples:
        >>> float(recovery.rescale(task.test.y, "per-image").max())
        1.0
    """
    if scaling == "per-image":
        low, high = y.amin((1, 2, 3), keepdim=True), y.amax((1, 2, 3), keepdim=True)
        return (y - low) / (high - low).clamp_min(1e-12)
    if scaling == "clipped":
        return y.clamp(0, 1)
    if scaling == "8-bit":
        return (32 * y).round().clamp(-128, 127) / 32
    if scaling != "global":
        raise unknown("scaling", scaling, SCALINGS)
    return y


def column_mask(
    width: int,
    acceleration: float = 4,
    centre_fraction: float = 0.08,
    kind: str = "random",
    seed: int = 0,
) -> Tensor:
    """Which columns of k-space are measured, by fastMRI's rules: the centre, and some others.

    Args:
        width: The number of columns.
        acceleration: About one in so many is measured.
        centre_fraction: The share that lies in the fully measured centre.
        kind: "random" or "equispaced".
        seed: Which columns.

    Examples:
        >>> int(recovery.column_mask(32, 4, 0, "equispaced").sum())
        8
    """
    if kind not in MASKS:
        raise unknown("mask", kind, MASKS)
    centre = round(width * centre_fraction)
    if acceleration < 1 or not 0 <= centre < width / acceleration:
        raise InputError(
            f"centre_fraction {centre_fraction} keeps {centre} of {width} columns, which leaves "
            f"no room for acceleration {acceleration} (at least 1): lower one of the two."
        )
    random = np.random.default_rng(seed)
    share = (width / acceleration - centre) / (width - centre)  # of the outer columns
    if kind == "random":
        mask = random.random(width) < share
    else:
        spacing = acceleration if kind == "equispaced" else 1 / share
        columns = np.arange(random.integers(round(spacing)), width - 0.5, spacing)
        mask = np.isin(np.arange(width), columns.round())
    start = (width - centre + 1) // 2
    mask[start : start + centre] = True
    return torch.from_numpy(mask)


def acceleration_reached(mask: Tensor) -> float:
    return len(mask) / max(1, int(mask.sum()))


def to_kspace(images: Tensor) -> Tensor:
    """The centred, orthonormal Fourier transform of the last two axes."""
    shifted = torch.fft.ifftshift(images, (-2, -1))
    return torch.fft.fftshift(torch.fft.fft2(shifted, norm="ortho"), (-2, -1))


def zero_filled(kspace: Tensor, mask: Tensor) -> Tensor:
    """The magnitude image that results when the columns not measured are taken to be zero.

    Args:
        kspace: A complex (..., y, x) tensor, with the zero frequency in the middle.
        mask: From `column_mask`.

    Examples:
        >>> recovery.zero_filled(torch.ones(8, 8) + 0j, torch.ones(8, dtype=bool)).max()
        tensor(8.)
    """
    shifted = torch.fft.ifftshift(kspace * mask, (-2, -1))
    return torch.fft.fftshift(torch.fft.ifft2(shifted, norm="ortho"), (-2, -1)).abs()
