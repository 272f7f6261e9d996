"""A reader's own pairs, without what would spoil the model or flatter its score."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import torch
from torch import Tensor

from illposed._core import progress
from illposed._core.errors import InputError
from illposed.evidence import counted
from illposed.io.images.pairs import Pairs, read_pairs
from illposed.recovery.checks import scale_of
from illposed.recovery.given import Operator
from illposed.recovery.scores import WINDOW
from illposed.recovery.tasks import cleaning
from illposed.recovery.tasks.task import Split, Task, as_images, split_sources

_UNEXPLAINED = 0.5  # of a measurement's own variance
_UNUSUAL = 4  # times the share that the usual pair leaves
_NAMED = 20


def pairs_task(
    data: str, operator: Operator | None = None, structures: tuple[str, ...] = ()
) -> Task:
    with progress.step("Reading the pairs"):
        pairs = read_pairs(data)
    return task_of(pairs, data, operator, structures)


def task_of(
    pairs: Pairs, data: str, operator: Operator | None = None, structures: tuple[str, ...] = ()
) -> Task:
    """The pairs at the size that they have. Targets are scaled so that training's peak is 1."""
    name = Path(data).expanduser().resolve().stem
    y, x = as_images(torch.from_numpy(pairs.measurements)), torch.from_numpy(pairs.targets)
    if min(x.shape[2:]) < WINDOW:
        raise InputError(f"{data}: targets of {tuple(x.shape[2:])} pixels are too small for SSIM.")
    notes = list(pairs.notes)
    x, hot = cleaning.without_hot_pixels(x)
    if hot:
        notes.append(f"{counted(hot, 'hot pixel')} in the targets took their neighbours' value.")
    lit = ~cleaning.blank(x)
    if not lit.any():
        raise InputError(f"{data}: the targets are all 0, or otherwise blank. Check the files.")
    notes += _named("have a blank target, and were left out", pairs.names, ~lit)
    found, said = cleaning.sources(list(compress(pairs.groups, lit)), x[lit])
    source = {
        n: s for n, s in zip(lit.nonzero()[:, 0].tolist(), found, strict=True) if s is not None
    }
    what = f"{data}, in which copies of a target count as one," if said else data
    parts = [
        [number for number in source if source[number] in members]
        for members in map(set, split_sources(list(source.values()), what))
    ]

    def split_into(parts: list[list[int]]) -> Task:
        splits = [Split(y[part], x[part], [source[n] for n in part]) for part in parts]
        length = pairs.measurements.shape[1] if pairs.measurements.ndim == 2 else None
        described = f"{sum(map(len, parts))} measured pairs in {name}"
        task = Task(name, splits[0], splits[1], splits[2], described, notes=(*notes, *said))
        return _in_units(replace(task, y_length=length, operator=operator, structures=structures))

    shares = torch.zeros(len(x))
    shares[[n for part in parts for n in part]] = _strangeness(task := split_into(parts))
    if not shares.any():
        return task
    # A test pair may just be hard. It goes only if its target tells less than the mean target.
    gone = shares > 0
    gone[parts[2]] = shares[parts[2]] > 1
    wrong = "are not explained by the instrument that the others show"
    notes += _named(f"{wrong}, and were left out. Check for swapped files", pairs.names, gone)
    notes += _named(f"{wrong}, and are still scored", pairs.names, (shares > 0) & ~gone)
    return split_into([[n for n in part if not gone[n]] or part for part in parts])


def _in_units(task: Task) -> Task:
    y, x = task.training.pairs
    x_scale, y_scale = scale_of(x), scale_of(y) or 1.0
    # A blurred picture of the target may be in its units, or in others.
    spread = (x / x_scale).var(dim=0, correction=0).mean()
    alike = [
        scale
        for scale in (x_scale, y_scale)
        if y.shape == x.shape and (y / scale - x / x_scale).square().mean() < spread
    ]
    scored = (f"Targets are scored divided by {x_scale:g}.",) if x_scale != 1 else ()
    return replace(
        task.changed(lambda split: replace(split, x=split.x / x_scale)),
        aligned=bool(alike),
        x_scale=x_scale,
        notes=task.notes + scored,
        y_scale=alike[0] if alike else y_scale,
    )


def _strangeness(task: Task) -> Tensor:
    """For each pair, the share of y's variance that its target leaves unexplained; 0 if usual."""
    from illposed.recovery.instruments.search import find_instrument  # which imports the tasks

    instrument, task = find_instrument(task), task.scaled
    held_out = [
        torch.cat(sides) for sides in zip(task.validation.pairs, task.test.pairs, strict=True)
    ]
    left = instrument.training_residual(*task.training.pairs), instrument.residual(*held_out)
    seen = instrument.seen(torch.cat([task.training.y, held_out[0]]))
    variance = (seen - seen[: len(task.training.y)].mean(dim=0)).square().mean(dim=(1, 2, 3))
    shares = torch.cat(left).square() / variance.clamp_min(variance.median() / 4 + 1e-30)
    usual = max(float(part.median()) for part in shares.split([len(part) for part in left]))
    return shares.where(shares > max(_UNEXPLAINED, _UNUSUAL * usual), 0)


def _named(what: str, names: Sequence[str], which: Tensor) -> list[str]:
    if not (chosen := list(compress(names, which))):
        return []
    listed = ", ".join(chosen[:_NAMED]) + (", …" if len(chosen) > _NAMED else "")
    return [f"Warning: {len(chosen)} of {len(names)} pairs {what}: {listed}."]
