"""Photographs, with every 16×16 patch scrambled by one orthonormal map."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from illposed._core import spilling
from illposed._core.devices import require_memory
from illposed._core.errors import InputError
from illposed.datasets.fetch import fetch, fetch_if_possible
from illposed.io.images.pictures import find_pictures, read_pictures
from illposed.recovery.operators import PATCH, measure_patches, patch_matrix, rescale
from illposed.recovery.tasks.cleaning import without_copies
from illposed.recovery.tasks.crops import Crops, cropped_splits, resized, with_short_side
from illposed.recovery.tasks.task import Task, split_sources

OTHER_CATEGORY = "segmentation"  # a folder of the open set that no model trains on
_SMALL_SIDE = 128  # of the 1,000 photographs
_LARGEST_AT_PAPER_SCALE = 196  # up to this size, crops come from pictures of 224 pixels
_CATS = range(282, 295)  # ImageNet's classes from tabby to cheetah, counted from 1


def check_patches(size: int, **_: object) -> None:
    if size % PATCH:
        raise InputError(f"size is {size}, but photos are measured in 16-pixel patches. Try 64.")


def photo_task(
    data: str,
    size: int,
    pairs: int,
    keep: float = 0.25,
    scaling: str = "global",
    colour: bool = False,
    offset: int = 0,
    authors: bool = False,
    data_seed: int = 0,
) -> Task:
    """The blocks that are measured start `offset` pixels down and across, and wrap around.

    With `authors`, the 1,000 open photographs are used where they can be had and are large enough.
    """
    matrix, skipped = patch_matrix(keep, data_seed), dict[str, str]()

    def measure(x: Tensor, seed: int = 0) -> Tensor:
        y = measure_patches(x.roll((-offset, -offset), (2, 3)), matrix)
        back = offset * y.shape[3] // x.shape[3]
        return rescale(y.roll((back, back), (2, 3)), scaling)

    wants_authors = authors and not data and size <= _SMALL_SIDE
    if wants_authors and fetch_if_possible("photos-1000"):
        groups = photos_by_author(colour, without_cats=True)
        pictures, parts = groups[0] | groups[1] | groups[2], [list(group) for group in groups]
        origin = f"photographs by {len(pictures)} authors, standing in for ImageNet"
    else:
        if wants_authors:
            skipped["authors"] = "the 1,000 photographs, which could not be fetched."
        folder = fetch(data or "photos") if data in ("", "imagenet") else Path(data).expanduser()
        pictures = _pictures_in(folder, data, size, pairs, colour, skipped)
        parts = list(split_sources(list(pictures), str(folder)))
        own = f"pictures in {folder.name}" if data else "open photographs, standing in for ImageNet"
        origin = f"{len(pictures)} {own}"
    training, validation, test = cropped_splits(
        Crops(pictures, size, measure), parts, pairs, data_seed
    )
    return Task(
        f"photos {keep:.0%}"
        + ("" if scaling == "global" else f", {scaling}")
        + (", offset" if offset else ""),
        training,
        validation,
        test,
        f"{size}-pixel {'colour' if colour else 'grey'} crops of {origin}",
        measure=measure,
        patch_floor=True,
        notes=tuple(f"Left out: {reason}" for reason in skipped.values()),
        dataset="imagenet" if data == "imagenet" else "",
    )


def _pictures_in(
    folder: Path, data: str, size: int, pairs: int, colour: bool, skipped: dict[str, str]
) -> dict[str, list[Tensor]]:
    paths = [path for path in find_pictures(folder) if data or path.parent.name != OTHER_CATEGORY]
    # More would go unused.
    paths = paths[:: max(1, len(paths) // max(10, round(pairs / 0.7)))]
    if data == "imagenet":  # TRUST resizes each picture as a whole
        names: list[str] = []

        def squares() -> Iterator[Tensor]:
            for path, pages in read_pictures(paths, 3 if colour else 1, skipped):
                names.append(str(path))
                yield resized(torch.from_numpy(pages[0]), (size, size))[None]

        whole = spilling.gathered(squares(), len(paths))
        return without_copies({name: [x] for name, x in zip(names, whole, strict=True)})
    pixels = 1.5 * len(paths) * _short_side(size) ** 2  # pictures are about 3:2
    job = f"Training on {pairs:,} crops of {size} pixels"
    require_memory(4 * (3 if colour else 1) * pixels, job, "Lower `pairs` or `size`.")
    if not data:
        return _open_photos(tuple(paths), max(size, _LARGEST_AT_PAPER_SCALE), colour)
    return without_copies(load_photos(paths, size, colour, skipped))


@lru_cache(4)  # a chapter asks for them several times, and they never change
def _open_photos(paths: tuple[Path, ...], size: int, colour: bool) -> dict[str, list[Tensor]]:
    return without_copies(load_photos(list(paths), size, colour))


def load_photos(
    paths: list[Path], size: int, colour: bool, skipped: dict[str, str] | None = None
) -> dict[str, list[Tensor]]:
    """Pictures at the paper's scale, about 224 pixels on the short side."""
    side = _short_side(size)
    read = read_pictures(paths, 3 if colour else 1, skipped)
    return {
        str(path): [with_short_side(torch.from_numpy(page), side) for page in pages]
        for path, pages in read
    }


def photos_by_author(
    colour: bool = True, without_cats: bool = False
) -> list[dict[str, list[Tensor]]]:
    """The 1,000 open photographs for training, validation and test. No author is in two."""
    folder, pictures = fetch("photos-1000"), defaultdict(list)
    listed = pd.read_csv(folder / "images.csv").sort_values("ImageId")
    for row, values in zip(listed.itertuples(), np.load(folder / "photos.npy"), strict=True):
        if not (without_cats and row.TrueLabel in _CATS):
            picture = torch.from_numpy(values).movedim(2, 0) / 255
            pictures[row.AuthorProfileURL].append(picture if colour else picture.mean(0, True))
    parts = split_sources(list(listed.AuthorProfileURL), "The open photographs")
    return [
        {f"photos/{Path(url).name}": pictures[url] for url in part if pictures[url]}
        for part in parts
    ]


def _short_side(size: int) -> int:
    return max(size, _LARGEST_AT_PAPER_SCALE) * 8 // 7


def other_photos(
    size: int, colour: bool, count: int = 24, like: Task | None = None
) -> dict[str, list[Tensor]]:
    """Open photographs of a category that the open task leaves out.

    Args:
        size: They are scaled as for a task of this size.
        colour: Whether they keep three channels.
        count: How many, at most.
        like: A task whose training pictures set the scale instead, if it crops any.

    Examples:
        >>> len(recovery.other_photos(32, False, 2))
        2
    """
    pictures = load_photos(find_pictures(fetch("photos") / OTHER_CATEGORY)[:count], size, colour)
    if like is None or like.training.more is None:
        return pictures
    side = min(next(iter(like.training.more.pictures.values()))[0].shape[1:])
    return {name: [with_short_side(p, side) for p in pages] for name, pages in pictures.items()}
