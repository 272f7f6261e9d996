"""Recovered images in a folder, with their table of checks."""

import csv
import io
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from illposed._core import atomic
from illposed._core.errors import InputError
from illposed._core.progress import track
from illposed.io.guards import decode, inert
from illposed.io.images import pictures

CHECKS, ERRORS = "checks.csv", "error-maps"
_COLUMNS = ["name", "residual", "familiar"]


class Batch(NamedTuple):
    names: list[str]
    y: Tensor
    divisor: float = 1.0  # what the measurements were divided by
    file: Path | None = None  # a picture, which may state its pixel size


class Recovered(NamedTuple):
    images: list[np.ndarray]  # (N, C, H, W): the estimates, and their error maps if asked for
    checks: pd.DataFrame  # a row for each
    levels: tuple[float, float]  # that a PNG shows as black and as white


def write_images(
    batches: list[Batch],
    recover: Callable[[Batch], Recovered],
    out: Path,
    suffix: str,
    overwrite: bool,
    say: Callable[[str], object],
    error_maps: bool = False,
) -> pd.DataFrame:
    """One image for each measurement, under the same name, and their checks. All, or none."""
    names = [name for batch in batches for name in batch.names]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Two measurements would both be saved as {twice[0]}.{suffix}. "
            "Rename one of their files."
        )
    paths = [out / f"{name}.{suffix}" for name in names]
    maps = [out / ERRORS / f"{name}.{suffix}" for name in names]
    stale = [] if error_maps else list(filter(Path.is_file, maps))  # they bound the old images
    written = [*paths, *maps] if error_maps else paths
    for path in (*written, *stale, out / CHECKS):  # before any refusal can recommend --overwrite
        atomic.check_not_input(path)
    for path in stale:
        atomic.check_writable(path, overwrite)
    _earlier_checks(out / CHECKS, overwrite)
    found, notes = [], list[str]()
    with atomic.writing(out / CHECKS) as table, atomic.writing_all(written, overwrite) as new:
        places = iter(new), iter(new[len(paths) :])
        for batch in track(batches, "Recovering"):
            results, checks, levels = recover(batch)
            found.append(checks)
            kept = _calibration(batch, results[0], suffix, notes)
            for images, remaining in zip(results, places, strict=False):
                for image in _visible(images, *levels, notes) if suffix == "png" else images:
                    next(remaining).write_bytes(pictures.encode(image, suffix, **kept))
        checks = pd.concat(found).set_axis(names)
        # Commands that share a folder take turns from here on, so each keeps the others' rows.
        atomic.claim(out / CHECKS, overwrite=True, wait=True)
        table.write_bytes(_as_csv(_earlier_checks(out / CHECKS, overwrite), checks).encode())
    for path in stale:
        path.unlink(missing_ok=True)
    for note in dict.fromkeys(notes):
        say(note)
    return checks


def _calibration(batch: Batch, images: np.ndarray, suffix: str, notes: list[str]) -> dict[str, Any]:
    """The measurement's pixel size and place, where they hold for its image and can be kept."""
    if not (stated := pictures.calibration(batch.file)):
        return {}
    if images.shape[2:] != batch.y.shape[-2:]:
        notes.append("The measurements' pixel size is not kept, as the images have another size.")
    elif suffix != "tif":
        notes.append(f"The pixel size is lost in {suffix} files. --format tif keeps it.")
    else:
        return stated
    return {}


def _earlier_checks(path: Path, overwrite: bool) -> list[list[str]]:
    """A folder can get the images of several calls, and keeps the checks of all."""
    if not path.is_file():
        return []
    header, *rows = list(csv.reader(io.StringIO(decode(path.read_bytes()), newline=""))) or [[]]
    if header != _COLUMNS and not overwrite:
        raise InputError(f"{path} is not a table of ours. Move it, or pass --overwrite.")
    return list(filter(None, rows)) if header == _COLUMNS else []


def _as_csv(earlier: list[list[str]], checks: pd.DataFrame) -> str:
    rows = {inert(name): ["", ""] for name in checks.index}
    for name, row in checks.iterrows() if "familiar" in checks else ():
        rows[inert(name)] = [f"{row.residual:.4g}", str(row.familiar)]
    kept, text = [row for row in earlier if row[0] not in rows], io.StringIO()
    csv.writer(text).writerows([_COLUMNS, *kept, *([name, *row] for name, row in rows.items())])
    return text.getvalue()


def _visible(images: np.ndarray, black: float, white: float, notes: list[str]) -> np.ndarray:
    if (channels := images.shape[1]) not in (1, 3):
        raise InputError(f"A PNG cannot hold {channels} channels. Use --format tif or npy.")
    kind = np.uint8 if images.shape[1] == 3 or (black, white) == (0, 255) else np.uint16
    top, shares = np.iinfo(kind).max, (images - black) / (white - black)
    notes.append(
        f"In the PNGs, 0 stands for {black:g} and {top} for {white:g}; "
        f"{np.mean((shares < 0) | (shares > 1)):.1%} of the values lie outside and were clipped."
    )
    return np.round(shares.clip(0, 1) * top).astype(kind)
