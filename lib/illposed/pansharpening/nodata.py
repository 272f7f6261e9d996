"""Finding missing pixels, and filling them so that filters do not spread them."""

from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from illposed.errors import InputError


def as_float32(array: Any, name: str) -> np.ndarray:
    """Any array of real numbers as float32, without a copy if it is one. Masked values are NaN."""
    if isinstance(array, Tensor):
        array = array.detach().cpu().float().numpy()
    values = np.asanyarray(array)
    if values.dtype.kind not in "fiub":
        raise InputError(f"{name} must be an array of real numbers, not of {values.dtype}.")
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.float32), np.nan)
    return np.asarray(values, dtype=np.float32)


def as_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Share the array's memory where torch can read it row by row, and copy it otherwise."""
    values = np.asarray(array, dtype=np.float32)
    if not values.flags.writeable or min(values.strides) < 0 or values.strides[-1] != 4:
        values = np.array(values, order="C")
    return torch.from_numpy(values).to(device)


def mark_cube(cube: np.ndarray, nodata: float | None) -> np.ndarray:
    """NaN in every band of the pixels that miss any. A zero counts only if all bands are zero."""
    missing = ~np.isfinite(cube).all(axis=0)
    if nodata == 0:
        missing |= ~cube.any(axis=0)
    elif nodata is not None:
        missing |= (cube == np.float32(nodata)).any(axis=0)
    return np.where(missing, np.float32("nan"), cube) if missing.any() else cube


def mark_pan(pan: np.ndarray, nodata: float | None, missing_hs: np.ndarray) -> np.ndarray:
    """NaN where the PAN has no data.

    A zero may be a real shadow, so zeros count only where they join a missing HS pixel or an
    HS pixel's whole footprint of zeros.
    """
    missing = ~np.isfinite(pan)
    if nodata is not None:
        marked = pan == np.float32(nodata)
        if nodata == 0 and marked.any():
            ratio = len(pan) // len(missing_hs)
            seeds = enlarge_mask(missing_hs | shrink_mask(marked, ratio), ratio) & marked
            marked = ndimage.binary_propagation(seeds, mask=marked)
        missing |= marked
    return np.where(missing, np.float32("nan"), pan) if missing.any() else pan


def enlarge_mask(mask: np.ndarray, ratio: int) -> np.ndarray:
    return mask.repeat(ratio, axis=0).repeat(ratio, axis=1)


def shrink_mask(mask: np.ndarray, ratio: int) -> np.ndarray:
    """True for the HS pixels whose whole footprint is true."""
    height, width = mask.shape[0] // ratio, mask.shape[1] // ratio
    whole = mask[: height * ratio, : width * ratio].reshape(height, ratio, -1)
    rows = np.logical_and.reduce(whole, axis=1)
    return np.logical_and.reduce([rows[:, offset::ratio] for offset in range(ratio)])


def finite_pixels(images: Tensor) -> np.ndarray:
    """Which pixels of a (band, y, x) cube or a (y, x) image have a number in every band."""
    if images.sum().isfinite():  # the fastest way to learn that nothing is missing
        return np.ones(images.shape[-2:], bool)
    return (images.sum(dim=0) if images.ndim == 3 else images).isfinite().cpu().numpy()


def fill(images: Tensor, valid: np.ndarray) -> Tensor:
    """Give each missing pixel its nearest valid one, just as filters replicate a border."""
    if valid.all():
        return images
    if not valid.any():
        return torch.zeros_like(images)
    nearest = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    rows, columns = torch.from_numpy(nearest[:, ~valid]).to(images.device)
    target_rows, target_columns = torch.from_numpy(np.argwhere(~valid).T).to(images.device)
    filled = images.clone(memory_format=torch.contiguous_format)
    for image in filled.view(-1, *valid.shape):
        image[target_rows, target_columns] = image[rows, columns]
    return filled
