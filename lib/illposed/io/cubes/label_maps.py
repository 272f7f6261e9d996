"""A map of classes, or of anomalies, that belongs to an image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from illposed._core.errors import InputError
from illposed.io.cubes.common_area import cut_to_grid
from illposed.io.cubes.formats import read_product
from illposed.io.cubes.raster import Raster, Request


def read_label_map(path: Path, image: Raster, variable: str | None = None) -> Raster:
    """On the grid of `image`. Without georeferencing, it must have the same pixels."""
    grid = image.shape[1:]
    labels = read_product(path, Request(1, grid, variable=variable)).image
    labels = cut_to_grid(labels, grid, image.transform, image.crs)
    if labels.shape != (1, *grid):
        raise InputError(
            f"{path} has (band, y, x) = {labels.shape}. A label map has one band of whole numbers, "
            f"on the {grid[0]}×{grid[1]} pixels of {image.path.name}."
        )
    return replace(labels, transform=image.transform, crs=image.crs)


def classes(labels: Raster) -> np.ndarray:
    """(y, x) whole numbers, with 0 for nodata."""
    values = np.nan_to_num(labels.load()[0])
    if (values % 1).any() or (values < 0).any():
        raise InputError(
            f"{labels.path} has fractions or negative values. In a label map, classes are whole "
            "numbers from 1, and 0 or nodata marks the rest. Resample it by nearest neighbour."
        )
    return values.astype(np.int32)
