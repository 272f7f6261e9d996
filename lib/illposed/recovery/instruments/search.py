"""Choosing an instrument's structure: each is fitted, and the validation pairs decide."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from illposed._core import cache, progress
from illposed._core.errors import InputError, unknown
from illposed.recovery import linear, stored
from illposed.recovery.given import Operator
from illposed.recovery.instruments.base import Instrument, in_parts, log_error
from illposed.recovery.instruments.blocks import Blocks
from illposed.recovery.instruments.convolution import Convolution, can_be_convolved
from illposed.recovery.instruments.fourier import Fourier, can_be_kspace
from illposed.recovery.instruments.known import Functions, Matrix, known_instrument
from illposed.recovery.linear import Pairs, Partition
from illposed.recovery.tasks.task import Task

KINDS = {kind.__name__: kind for kind in (Blocks, Convolution, Fourier, Functions, Matrix)}
STRUCTURES = ("patches", "rows", "columns", "whole image", "convolution", "Fourier")
_CLOSE = 2.0  # dB behind the best in a rough fit, for a second chance with all the pairs
_MOST_UNEXPLAINED = 0.6  # by a convolution that is worth inverting
_NEARLY_EXACT = 0.01  # of the variance, left by a rough fit
_FEW = 24  # training pairs
_MOST_CACHED = 2**23  # numbers
_PAIRS, _ROWS, _PRODUCTS = 400, 8192, 10**9  # the most that a rough fit of blocks may take

Fit = Callable[..., Instrument | None]  # takes `rough`; a matrix also `root`, for √y


_of_task: WeakKeyDictionary[Task, Instrument] = WeakKeyDictionary()


def find_instrument(task: Task) -> Instrument:
    """The structure and the operator that a task's pairs reveal, or that its `operator` gives.

    The result has a `name` in words, a `picture()`, and `unexplained(y, x)`, the share of y's
    variance that it leaves. It is also an operator for `solve`. The search is made once for
    each task.

    Args:
        task: The pairs.

    Examples:
        >>> recovery.find_instrument(task).unexplained(*task.test.pairs) < 0.1
        True
    """
    units, task = (task.y_scale, task.x_scale), task.scaled
    if task not in _of_task:
        with torch.no_grad(), progress.step("Finding the instrument's structure"):
            found = _learned(task) if task.operator is None else _known(task)
        found.units, _of_task[task] = units, found
    return copy.deepcopy(_of_task[task])


def rebuilt(form: dict[str, Any], tensors: dict[str, Tensor], given: Operator | None) -> Instrument:
    """From a file."""
    instrument = KINDS[form["kind"]](form, tensors)
    if isinstance(instrument, Functions):
        if given is None or given.kind != "function":
            raise InputError(
                "This model was trained with your function as its operator, and holds no code. "
                "Name it again: --forward and --adjoint if it had one, or "
                "load_model(path, operator=...)."
            )
        instrument.given(given)
    return instrument


def _learned(task: Task) -> Instrument:
    """By way of the cache, unless its matrices would fill that."""
    stored_form = None if task.structures else stored.found_instrument(task)
    find = lru_cache(lambda: _refitted(task, stored_form) or _search(task))

    def as_arrays() -> dict[str, Any] | None:
        found = find()
        tensors = found.state_dict() | {n: getattr(found, n) for n in found.unsaved}
        if not stored_form and sum(map(torch.numel, tensors.values())) > _MOST_CACHED:
            return None
        return {"form": found.form, "arrays": {n: v.numpy() for n, v in tensors.items()}}

    saved = cache.remember("instrument", [task.identity, stored_form], as_arrays, [_learned])
    if not saved:
        return find()
    tensors = {name: torch.from_numpy(values) for name, values in saved["arrays"].items()}
    unsaved = {name: tensors.pop(name) for name in KINDS[saved["form"]["kind"]].unsaved}
    found = rebuilt(saved["form"], tensors, None)
    vars(found).update(unsaved)
    return found


def _refitted(task: Task, form: dict[str, Any] | None) -> Blocks | None:
    """The book's tasks were searched when its networks trained, so their layout is known."""
    if not form or form["kind"] != Blocks.__name__:
        return None
    pairs = task.training.pairs, task.validation.pairs
    view = {name: form[name] for name in ("root", "listed") if name in form}
    return Blocks.fit(*pairs, Blocks(form, {}).layout, **view).completed(*pairs)


def _known(task: Task) -> Instrument:
    """On smooth scenes a wrong operator explains most of y too, so the learned one is its test."""
    operator, validation = Operator.of(task.operator), task.validation.pairs
    given = known_instrument(operator, task.training.pairs, validation)
    if task.is_through_operator:
        return given
    learned = _learned(task)
    loss = _validated(given, validation) - _validated(learned, validation)
    theirs, ours = (each.unexplained(*validation) for each in (given, learned))
    if loss > _CLOSE and theirs > 2 * ours:
        raise InputError(
            f"Your {operator.kind} fits these pairs clearly worse than the operator learned from "
            f"them, and its images are {loss:.1f} dB worse on the validation pairs. Leave it out, "
            "or check that it is this instrument's and is not mirrored or transposed."
        )
    return given


def _search(task: Task) -> Instrument:
    training, validation = task.training.pairs, task.validation.pairs
    for name in set(task.structures) - set(STRUCTURES):
        raise unknown("structure", name, STRUCTURES)
    few = max(8, len(in_parts(validation[0])[0]) // 4)
    checked = validation[0][:few], validation[1][:few]
    errors: dict[Fit, float] = {}
    kinds: dict[Fit, type[Instrument]] = {}
    missed: list[float] = []  # the share of y that a plain convolution leaves
    whole: set[Fit] = set()  # one matrix for the whole image

    def error(fit: Fit) -> float:
        if found := fit(rough=True):
            tie = -1e-6 * math.prod(found.layout.grid)  # goes to the smaller blocks
            errors[fit] = log_error(found.invert(checked[0]), checked[1]) + tie
            kinds[fit] = type(found)
            if isinstance(found, Convolution):
                missed.append(found.unexplained(*checked))
            if isinstance(found, Blocks) and math.prod(found.layout.grid) == 1:
                whole.add(fit)
        return errors.get(fit, math.inf)

    def blocks(layout: Partition, **view: Any) -> Fit:
        return partial(_blocks, training, validation, layout, **view)

    allowed = set(task.structures or STRUCTURES)
    linear.search_layouts(*task.shapes, lambda layout: error(blocks(layout)), allowed)
    for layout, count in _listed(task) if "patches" in allowed else ():
        error(blocks(layout, listed=count))
    if "convolution" in allowed and can_be_convolved(*task.shapes):
        limit = _MOST_UNEXPLAINED if len(allowed) > 1 else math.inf
        error(partial(_convolution, training, validation, limit))
        has_room = len(training[0]) < _FEW or any(share > _NEARLY_EXACT for share in missed)
        if has_room and _is_intensity(training[0]):
            error(partial(_camera, Convolution.of_camera(training), training[1], validation))
    if "Fourier" in allowed and can_be_kspace(*task.shapes):
        error(lambda rough: Fourier.fit(training))
    if not errors and len(allowed) == 1:
        raise InputError(
            f"The structure {task.structures[0]} cannot turn targets of {task.shapes[1]} into "
            f"measurements of {task.shapes[0]} (channel, y, x). Name another, or none."
        )
    if not errors:
        error(blocks(linear.WHOLE))
    matrices = [fit for fit in sorted(errors, key=errors.__getitem__) if kinds[fit] is Blocks]
    for fit in matrices[:2] if _is_intensity(training[0]) else ():
        error(partial(fit, root=True))

    first, *others = sorted(errors, key=errors.__getitem__)
    # A rough fit is hardest on a dense matrix, which has few pairs, and on a convolution's solver.
    dense = [fit for fit in others if fit in whole and errors[fit] < errors[first] + _CLOSE]
    convolved = [fit for fit in (first, *others) if kinds[fit] is Convolution]
    close = [fit for fit in dense[:1] + convolved if fit is not first]
    finalists = [found for fit in (first, *close) if (found := fit(rough=False))]
    if len(finalists) == 1:
        return finalists[0].completed(training, validation)
    loss = {found: _validated(found, validation) for found in finalists}
    best = min(loss, key=loss.__getitem__).completed(training, validation)
    # So few pairs leave much to chance. Of the results that are close, trust the truest operator.
    if len(training[0]) < _FEW:
        near = [f for f in loss if loss[f] < loss[best] + _CLOSE and isinstance(f, Convolution)]
        if near and isinstance(best, Blocks):
            best = min([best, *near], key=lambda found: found.unexplained(*validation))
    return best


def _validated(found: Instrument, validation: Pairs) -> float:
    y, x = (side[:64] for side in validation)
    return log_error(torch.cat([found.invert(part) for part in in_parts(y)]), x)


def _blocks(
    training: Pairs, validation: Pairs, layout: Partition, rough: bool, **view: Any
) -> Blocks:
    if rough:
        blocks = len(layout.rows(training[1][:1]))
        numbers = max(side[0].numel() for side in training) // blocks
        rows = min(_ROWS, max(_PRODUCTS // numbers**2, math.isqrt(_PRODUCTS // numbers)))
        count = min(_PAIRS, -(-rows // blocks))
        training = training[0][:count], training[1][:count]
        validation = validation[0][: max(4, count // 8)], validation[1][: max(4, count // 8)]
    return Blocks.fit(training, validation, layout, **view)


def _convolution(
    training: Pairs, validation: Pairs, limit: float, rough: bool
) -> Convolution | None:
    """Whether the sensor crops it, and whether y is a square, shows in how well it predicts y."""
    y, x = (side[:8] for side in validation)
    covers = y.shape[2] >= x.shape[2] and y.shape[3] >= x.shape[3]

    @lru_cache
    def unexplained(cropped: bool, root: bool) -> float:
        return Convolution.fit(training, cropped, True, root=root).unexplained(y, x)

    cropped = not covers or unexplained(True, False) < unexplained(False, False)
    root = _is_intensity(training[0]) and 2 * unexplained(cropped, True) < unexplained(
        cropped, False
    )
    if unexplained(cropped, root) > limit:
        return None
    return Convolution.fit(training, cropped, rough, root=root).tuned(
        training[1], validation, rough
    )


def _camera(fitted: Convolution, x: Tensor, validation: Pairs, rough: bool) -> Convolution:
    """One smooth picture would ask for a blur, so training targets join it, with its misfit."""
    y, wanted = validation
    more = x[: max(0, 5 - len(y))]
    if len(more):
        made = fitted.predict(more) + y[:1] - fitted.predict(wanted[:1])
        validation = torch.cat([y, made]), torch.cat([wanted, more])
    return copy.deepcopy(fitted).tuned(x, validation, rough)


def _is_intensity(y: Tensor) -> bool:
    return bool(y.min() >= -0.05 * y.max())  # but for noise


def _listed(task: Task) -> Iterator[tuple[Partition, int]]:
    """Square patches whose measurements follow each other in a vector, or are a table's rows."""
    (channels, rows, _), (_, height, width) = task.shapes
    count = task.y_length or math.prod(task.shapes[0])
    for side in linear.divisors(height, width):
        grid = height // side, width // side
        patches = math.prod(grid)
        if channels == 1 < patches and (count % patches == 0 if task.y_length else rows == patches):
            yield Partition("patches", grid, False), count
