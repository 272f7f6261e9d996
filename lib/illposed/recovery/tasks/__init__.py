"""The tasks. Each is split by source picture, volume or specimen, never by crop."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from illposed._core.errors import InputError, unknown
from illposed.io.images.pairs import holds_pairs
from illposed.recovery.operators import column_mask
from illposed.recovery.tasks.mri import mri_task
from illposed.recovery.tasks.optics import check_geometry, optics_task
from illposed.recovery.tasks.own_pairs import pairs_task
from illposed.recovery.tasks.photos import check_patches, photo_task
from illposed.recovery.tasks.task import Task


@dataclass(frozen=True)
class Kind:
    """`build` takes (data, size, pairs), and then its instrument's settings, each with a default.

    `check` takes the size and the same settings, and refuses those that do not go together.
    `standard` holds the settings with which the book runs it, and `more_data` names the one that
    adds open data from beyond PyPI.
    """

    build: Callable[..., Task]
    check: Callable[..., object] = lambda size, **_: None
    standard: dict[str, Any] = field(default_factory=dict)
    more_data: str = ""


TASKS = {
    "photos": Kind(photo_task, check_patches, {"colour": True}, "authors"),
    "mri": Kind(
        mri_task,
        lambda size, acceleration, centre_fraction, mask, **_: column_mask(
            size, acceleration, centre_fraction, mask
        ),
        more_data="ixi",
    ),
    "optics": Kind(
        optics_task,
        lambda size, gap, cell, **_: check_geometry(gap, cell),
        {"photons": 1e6, "gap": 100.0, "cell": 6.0, "finest": 64},
        "neurites",
    ),
}


def load_task(
    kind: str, data: str | os.PathLike = "", *, size: int = 64, pairs: int = 2000, **instrument: Any
) -> Task:
    """Simulate `pairs` training pairs of `size` pixels, from open data or from `data`.

    Args:
        kind: "photos" (scrambled patches), "mri" (undersampled k-space) or "optics" (a lensless
            endoscope).
        data: A folder of pictures or of volumes. If it holds (measurement, target) pairs, they are
            used as they are, and nothing is simulated.
        size: The side of a target, in pixels.
        pairs: The number of training pairs.
        **instrument: Its settings, such as `keep`, `acceleration` or `photons`. `data_seed` draws
            the crops and the instrument, but never the split.

    Examples:
        >>> recovery.load_task("photos", size=32, pairs=8, keep=0.25).shapes
        ((1, 16, 16), (1, 32, 32))
    """
    check_settings(kind, data, size=size, pairs=pairs, **instrument)
    if data and holds_pairs(str(data)):
        return pairs_task(str(data))
    return TASKS[kind].build(str(data), size, pairs, **instrument)


def standard_task(
    kind: str, data: str | os.PathLike = "", *, more_data: bool = True, **given: Any
) -> Task:
    """`load_task` as the book calls it: photographs in colour, its endoscope, and all open data.

    Args:
        kind: As in `load_task`.
        data: As in `load_task`.
        more_data: Whether to add the open data that do not come from PyPI.
        **given: The other arguments of `load_task`.

    Examples:
        >>> recovery.standard_task("photos", more_data=False, size=32, pairs=8).shapes[1]
        (3, 32, 32)
    """
    settings(kind)
    extra = {TASKS[kind].more_data: more_data} if TASKS[kind].more_data else {}
    return load_task(kind, data, **TASKS[kind].standard | extra | given)


def check_settings(kind: str, data: str | os.PathLike = "", **given: Any) -> None:
    """Refuse what `load_task` would, without loading anything."""
    known = settings(kind)
    for name in given:
        if name not in known:
            raise unknown(f"setting of {kind}", name, known)
    values = known | given
    _, size, pairs = (values.pop(name) for name in ("data", "size", "pairs"))
    if size < 16 or pairs < 2:
        raise InputError(f"size must be at least 16 and pairs at least 2, not {size} and {pairs}.")
    if not (data and holds_pairs(str(data))):
        TASKS[kind].check(size, **values)


def settings(kind: str) -> dict[str, Any]:
    """What `load_task` takes for this task, with the defaults."""
    if kind not in TASKS:
        raise unknown("task", kind, TASKS)
    taken = [
        p for f in (load_task, TASKS[kind].build) for p in inspect.signature(f).parameters.values()
    ]
    return {p.name: p.default for p in taken if p.default is not p.empty}
