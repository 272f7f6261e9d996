"""Several methods on one task: their scores, the spread over seeds, and what can be ranked."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from illposed import evidence
from illposed._core import cache, devices, spilling, user_code
from illposed._core.errors import unknown
from illposed._core.progress import duration, tell, track
from illposed._core.seeds import seeded
from illposed.recovery.fitting import Fitting, checked
from illposed.recovery.instruments.base import gain_and_offset
from illposed.recovery.methods import METHODS, Design, Method, MethodLike, find_method
from illposed.recovery.model import Model
from illposed.recovery.operators import PATCH
from illposed.recovery.scores import HIGHER_IS_BETTER, score_each
from illposed.recovery.stored import Stored
from illposed.recovery.tasks.task import Split, Task
from illposed.recovery.training import Diverged, Schedule

FLOOR = "Floor"
EXACT = 200.0  # dB, for an estimate without any error
# One seed shows nothing of how far the next would lie. Seeds have differed by as much as this.
ONE_SEED = {"PSNR": 2.0, "SSIM": 0.08, "FPR": 0.004}
MATTERS = {"PSNR": 0.2, "SSIM": 0.005, "FPR": 0.001}  # the smallest differences that do
_TRIVIAL_PAIRS = 256
_WORTH_AN_ESTIMATE = 200  # training steps

Curve = list[dict[str, float]]
PLATEAU, FEWEST_STEPS = 0.3, 1000  # dB over the second half, of a run that long

TRIAL_SHARE = 0.25  # of a network's steps, for each rate that is tried


# What changes in the design, and what in the schedule.
CHANGES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "l2": ({}, {"loss": "l2"}),
    "l2+l1": ({}, {"loss": "l2+l1"}),
    "two skips": ({"skips": 2}, {}),
    "one skip": ({"skips": 1}, {}),
    "no skips": ({"skips": 0}, {}),
    "no gate": ({"gate": False}, {}),
    "no attention": ({"attention": False}, {}),
    "no transformer": ({"depth": 0}, {}),
    "no pooling": ({"pool": False}, {}),
}


@dataclass(frozen=True)
class Entry:
    """One row of a comparison: a name in `METHODS`, or your own method of a kind that `fit` takes.

    Args:
        method: As in `fit`.
        design: A network's size.
        schedule: How it trains.
        keep_model: If false, it gives only its scores and its curve.
        repeats: The number of seeds, if not that of the comparison.
        trials: The validation PSNR of each learning rate that `tuned` tried.

    Examples:
        >>> recovery.Entry("U-Net", schedule=recovery.Schedule(steps=50)).schedule.steps
        50
    """

    method: MethodLike
    design: Design = Design()  # noqa: RUF009 (it is frozen)
    schedule: Schedule = Schedule()  # noqa: RUF009
    keep_model: bool = True
    repeats: int = 0
    trials: Mapping[float, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns.

    Args:
        task: The pairs.
        table: A row for each entry and for the floor: mean scores, steps, sizes and times.
        estimates: Each first seed's (N, C, H, W) test images, on the scale of `task.test.x`.
        models: Each first seed's model.
        floor: In words, the best trivial answer, which a method must beat to have learned anything.
        other_curves: The curves of the entries whose models were not kept.
        scores: For each entry and seed, the scores of each test image.
        rows: The entries.
        stored: For those whose training came with the package, where and with what it was done.

    Examples:
        >>> result = recovery.compare(task, {"Ridge": recovery.Entry("Ridge")})
        >>> result.gap("Ridge", "Floor") > 0
        True
    """

    task: Task
    table: pd.DataFrame
    estimates: dict[str, Tensor]
    models: dict[str, Model]
    floor: str
    other_curves: dict[str, Curve] = field(default_factory=dict)
    scores: dict[str, list[pd.DataFrame]] = field(default_factory=dict)
    rows: Mapping[str, Entry] = field(default_factory=dict)
    stored: dict[str, str] = field(default_factory=dict)

    def gap(self, first: str, second: str) -> float:
        """The first's mean PSNR less the second's, in dB."""
        return float(self.table.PSNR[first] - self.table.PSNR[second])

    def effect(self, first: str, second: str, score: str = "PSNR") -> evidence.Effect:
        """The first's score less the second's, paired by source and by seed."""
        if not {first, second} <= self.scores.keys():
            return evidence.effect({}, unit="source")
        both = self.scores[first], self.scores[second]
        paired = min((len(seeds) for seeds in both if len(seeds) > 1), default=1)
        ours, theirs = (
            np.stack([seed[score].replace(np.inf, EXACT) for seed in seeds[:paired]], axis=1)
            for seeds in both
        )
        found = evidence.effect(pd.DataFrame(ours - theirs, self.task.test.sources), unit="source")
        lone = any(len(self.scores[n]) == 1 and self.curve(n) for n in (first, second))
        more = ONE_SEED.get(score, 0) * lone
        return replace(found, low=found.low - more, high=found.high + more)

    def lead(self, first: str, second: str, score: str = "PSNR") -> evidence.Outcome:
        """Whether the first is better by a difference that matters, such as 0.2 dB.

        None for a tie, if either is absent, or if even the winner is not above the floor.
        """
        if not {first, second} <= set(self.table.index):
            return None
        won = self.effect(first, second, score).exceeds(0, MATTERS.get(score, 0))
        won = won if HIGHER_IS_BETTER[score] else evidence.opposite(won)
        winner = first if won else second
        return won if winner == FLOOR or self.gap(winner, FLOOR) > 0 else None

    def beats(self, first: str, second: str, score: str = "PSNR") -> bool | None:
        """As `lead`, with None also for a difference that is too small to matter."""
        won = self.lead(first, second, score)
        return won if isinstance(won, bool) else None

    def standings(self) -> pd.Series:
        """1 plus the number of entries that are clearly better; = marks a tie."""
        ranked = [name for name in self.table.index if self.gap(name, FLOOR) > 0]
        labels = dict.fromkeys(self.table.index, "below the floor") | {FLOOR: "the floor"}
        for name in ranked:
            outcomes = [self.beats(other, name) for other in ranked if other != name]
            labels[name] = f"{1 + outcomes.count(True)}{'=' if None in outcomes else ''}"
        return pd.Series(labels, name="standing")

    def with_checks(self, name: str) -> Model:
        """A first seed's model as `fit` returns it, with the checks that judge new measurements."""
        return checked(self.models[name], self.task)

    def curve(self, name: str) -> Curve:
        """Of the first seed; empty for a method that is not trained."""
        return self.models[name].curve if name in self.models else self.other_curves.get(name, [])

    def curves(self) -> pd.DataFrame:
        """Validation PSNR by step, one column per network."""
        columns = {
            name: {point["step"]: point["validation PSNR"] for point in self.curve(name)}
            for name in self.table.index
            if self.curve(name)
        }
        return pd.DataFrame(columns).sort_index().rename_axis("step")


def entries(
    methods: Sequence[MethodLike], design: Design, schedule: Schedule, equal_steps: bool = False
) -> dict[str, Entry]:
    """Ridge, then each method at the same size. One whose step is very slow gets equal time.

    Args:
        methods: Names in `METHODS`, or your own, as in `fit`.
        design: The size of every network.
        schedule: How each trains.
        equal_steps: Whether the slow ones get all the steps too.

    Examples:
        >>> list(recovery.entries(["U-Net"], recovery.Design(), recovery.Schedule()))
        ['Ridge', 'U-Net']
    """
    result = {"Ridge": Entry("Ridge")}
    for name, (given, method) in _named(methods).items():
        steps = schedule.steps if equal_steps else max(1, schedule.steps // method.step_cost)
        result[name] = Entry(given, design, replace(schedule, steps=steps))
    return result


def compare(
    task: Task,
    rows: Mapping[str, Entry],
    repeats: int = 1,
    device: str = "auto",
    keep_models: bool = True,
    retrain: bool = False,
) -> Comparison:
    """Fit and score each entry: networks and your own methods with `repeats` seeds.

    If the package has the result of the very same training, that is used: the first seed's
    weights, and the other seeds' scores. On other test pairs, only that first seed counts, and an
    entry without weights is left out. A long training is announced with an estimate of its time.

    Args:
        task: The pairs.
        rows: What to compare, by name, as from `entries`.
        repeats: The number of seeds.
        device: Where torch computes.
        keep_models: If false, only scores and curves are kept, and no weights fill the cache.
        retrain: Whether to train even what comes with the package.

    Examples:
        >>> recovery.compare(task, {"Ridge": recovery.Entry("Ridge")}).table.index.tolist()
        ['Floor', 'Ridge']
    """
    floor_name, floor = trivial_floor(task)
    estimates, models, curves, origins = {FLOOR: floor}, {}, {}, {}
    scores = {FLOOR: [_scored(floor, task.test)]}
    table = {FLOOR: _summary(scores[FLOOR])}
    plans = {
        name: [
            _Seed.of(fitting, keep_models and entry.keep_model and not number, retrain)
            for number, fitting in enumerate(fittings(task, entry, repeats, device))
        ]
        for name, entry in rows.items()
    }
    _announce(task, [[seed.fitting for seed in plan if seed.is_due] for plan in plans.values()])
    for name, entry in track(list(rows.items()), task.name):
        seeds: list[dict[str, Any]] = []
        for seed in plans[name]:
            outcome, shown = seed.result()
            if outcome is None:
                continue
            seeds.append(outcome)
            if shown:
                models[name], estimates[name] = shown
            if seed.found:
                origins[name] = seed.found.origin
        if not seeds:
            continue
        if name not in models:
            curves[name] = seeds[0]["curve"]
        scores[name] = [seed["scores"] for seed in seeds]
        table[name] = _summary(scores[name]) | {
            "steps": entry.schedule.steps if seeds[0]["curve"] else np.nan,
            "parameters": seeds[0]["parameters"] or np.nan,
            "ms per image": seeds[0]["ms"],
        }
        if curves_of_seeds := [seed["curve"] for seed in seeds if seed["curve"]]:
            table[name]["seconds"] = median(curve[-1]["seconds"] for curve in curves_of_seeds)
            table[name]["share converged"] = fmean(map(has_converged, curves_of_seeds))
            seen = entry.schedule.steps * entry.schedule.batch_size
            table[name]["epochs"] = seen / len(task.training.x)
    frame = pd.DataFrame.from_dict(table, orient="index").rename_axis("method")
    return Comparison(task, frame, estimates, models, floor_name, curves, scores, rows, origins)


class _Seed(NamedTuple):
    """One seed of one entry, and where its result will come from."""

    fitting: Fitting
    is_shown: bool  # so its model is needed, and not only its scores
    found: Stored | None

    @classmethod
    def of(cls, fitting: Fitting, is_shown: bool, retrain: bool) -> "_Seed":
        found = None if retrain else fitting.find_stored()
        return cls(fitting, is_shown, found if found and (found.weights or not is_shown) else None)

    @property
    def is_due(self) -> bool:
        """Whether one of our networks must be trained for it."""
        fitting = self.fitting
        if self.found or not (fitting.method.is_network and fitting.is_cached):
            return False
        return not cache.holds(*(fitting.cache_entry if self.is_shown else _scores_entry(fitting)))

    def result(self) -> tuple[dict[str, Any] | None, tuple[Model, Tensor] | None]:
        """What a table needs, and the model with its estimates."""
        fitting, is_shown, found = self
        if not (found or is_shown):
            return _outcome(fitting), None
        outcome = found.outcome(fitting.task.test) if found else None
        if found and not is_shown and (outcome or not found.weights):
            return outcome, None
        model = fitting.applying(found) if found else fitting.kept()
        estimate, outcome = tested(fitting, model)
        return outcome, (model, estimate) if is_shown else None


def _announce(task: Task, due: list[list[Fitting]]) -> None:
    """Each inner list holds the seeds of one network."""
    if sum(fitting.schedule.steps for seeds in due for fitting in seeds) >= _WORTH_AN_ESTIMATE:
        seconds = sum(len(seeds) * seeds[0].seconds_needed() for seeds in due if seeds)
        count = evidence.counted(sum(map(len, due)), "network")
        tell(f"Training {count} on {task.name} takes about {duration(seconds)} on this machine.")


def fittings(task: Task, entry: Entry, repeats: int, device: str) -> list[Fitting]:
    """One for each seed, if the method is random."""
    method, first = find_method(entry.method), entry.schedule.seed
    count = (entry.repeats or repeats) if method.is_network or method.code is not None else 1
    schedules = (replace(entry.schedule, seed=first + n) for n in range(count))
    return [Fitting(task, method, entry.design, s, devices.resolve(device)) for s in schedules]


def joined(folds: Sequence[Comparison]) -> Comparison:
    """Cross-validation: one comparison over every fold's test images. Models are the first's.

    Args:
        folds: Comparisons of the same entries, on tasks with different test pairs.

    Examples:
        >>> fold = recovery.compare(task, {"Ridge": recovery.Entry("Ridge")})
        >>> len(recovery.joined([fold, fold]).task.test.x) == 2 * len(task.test.x)
        True
    """
    first, tests = folds[0], [fold.task.test for fold in folds]
    y, x = (torch.cat(sides) for sides in zip(*(test.pairs for test in tests), strict=True))
    task = replace(first.task, test=Split(y, x, [name for test in tests for name in test.sources]))
    scores = {
        name: [
            pd.concat(seed, ignore_index=True)
            for seed in zip(*(fold.scores[name] for fold in folds), strict=True)
        ]
        for name in first.scores
    }
    table = pd.concat([fold.table for fold in folds]).groupby(level=0, sort=False).mean()
    table.update(pd.DataFrame({name: _summary(seeds) for name, seeds in scores.items()}).T)
    estimates = {n: torch.cat([fold.estimates[n] for fold in folds]) for n in first.estimates}
    return replace(first, task=task, table=table, estimates=estimates, scores=scores)


def trivial_floor(task: Task) -> tuple[str, Tensor]:
    """What a method has to beat to have learned anything, and its estimates of the test images.

    It is the trivial answer with the highest score there, so no gain over the floor is flattered.
    """
    answers = {name: answer(task.test) for name, answer in trivial_answers(task).items()}
    best = max(answers, key=lambda name: _psnr(answers[name], task.test))
    return best, answers[best]


def _psnr(estimate: Tensor, test: Split) -> float:
    errors = (estimate - test.x).square().mean(dim=(1, 2, 3)) / test.data_range**2
    return float((-10 * errors.log10()).clamp_max(EXACT).mean())


def trivial_answers(task: Task) -> dict[str, Callable[[Split], Tensor]]:
    def patch_means(split: Split) -> Tensor:
        return interpolate(avg_pool2d(split.x, PATCH), scale_factor=PATCH)

    if task.patch_floor:
        return {"the true mean of each 16×16 patch": patch_means}
    y, x = (side[:_TRIVIAL_PAIRS] for side in task.training.pairs)
    mean, middle = task.training.x.mean(dim=0), x.median(dim=0).values
    answers: dict[str, Callable[[Split], Tensor]] = {
        "the mean training image": lambda split: mean.expand_as(split.x),
        "the median training image": lambda split: middle.expand_as(split.x),
        "a flat image of the true brightness": (
            lambda split: split.x.mean(dim=(2, 3), keepdim=True).expand_as(split.x)
        ),
        "a black image": lambda split: torch.zeros_like(split.x),
    }
    if task.aligned:
        answers["the measurement itself"] = lambda split: split.y / task.y_scale
    if y.shape == x.shape:
        gain, offset = gain_and_offset(y, x)
        answers["the measurement, rescaled"] = lambda split: gain * split.y + offset
    return answers


def _named(methods: Sequence[MethodLike]) -> dict[str, tuple[MethodLike, Method]]:
    """A reader's method never takes the name of another, built in or not."""
    result: dict[str, tuple[MethodLike, Method]] = {}
    for given in methods:
        method = find_method(given)
        name = method.name
        if method.code is not None:
            name = user_code.distinct([*dict.fromkeys([FLOOR, *METHODS, *result]), name])[-1]
        result[name] = given, method
    return result


def tested(fitting: Fitting, model: Model) -> tuple[Tensor, dict[str, Any]]:
    """The estimates of the test images, and what a table needs."""
    test, started = fitting.task.test, time.perf_counter()
    with seeded(fitting.schedule.seed):
        parts = test.y.split(max(1, spilling.MOST_VALUES // test.x[0].numel()))
        estimates = (model.estimate(part).float() / fitting.task.x_scale for part in parts)
        estimate = spilling.gathered(estimates, len(test.y))
    ms = 1000 * (time.perf_counter() - started) / len(estimate)
    scores = _scored(estimate, test)
    facts = {"ms": ms, "parameters": model.parameters, "curve": model.curve}
    return estimate, {"scores": scores} | facts


def _scored(estimate: Tensor, test: Split) -> pd.DataFrame:
    """Errors are shares of each image's data range, so that MSE and PSNR describe one thing."""
    span = torch.as_tensor(test.data_range).reshape(-1, 1, 1, 1)
    return score_each(estimate / span, test.x / span)


def _outcome(fitting: Fitting) -> dict[str, Any]:
    """Scores take a thousandth of the room that weights do."""

    def compute() -> dict[str, Any]:
        return tested(fitting, fitting.run())[1]

    if not fitting.is_cached:
        return compute()
    label, inputs, code = _scores_entry(fitting)
    return cache.remember(label, inputs, compute, code)


def _scores_entry(fitting: Fitting) -> tuple[str, Any, list[Any]]:
    test = fitting.task.test
    seen = [np.asarray(values) for values in (*test.pairs, test.data_range)]
    return "recovery-scores", [fitting.key, seen], [compare]


def _summary(seeds: list[pd.DataFrame]) -> dict[str, float]:
    """Mean and deviation over images of the seeds' mean, and the range of PSNR over seeds."""
    scores = pd.concat(seeds).replace(np.inf, EXACT).groupby(level=0).mean()
    psnr = [seed.PSNR.mean() for seed in seeds]
    spread = float(np.ptp(psnr)) if len(seeds) > 1 else np.nan
    return (
        scores.mean().to_dict() | scores.std().add_suffix(" sd").to_dict() | {"seed spread": spread}
    )


def has_converged(curve: Curve) -> bool:
    """Any curve flattens as its learning rate runs down, so the whole second half must be flat."""
    steps, scores = curve[-1]["step"], {p["step"]: p["validation PSNR"] for p in curve}
    earlier = max((score for step, score in scores.items() if step <= steps / 2), default=-np.inf)
    return steps >= FEWEST_STEPS and max(scores.values()) - earlier <= PLATEAU


def at_equal_loss(curves: Mapping[str, Curve]) -> pd.DataFrame:
    """Each network, stopped as it first reaches the lowest training loss that all of them reach.

    The curve is read between its points. A network that is there by its first point keeps that.
    """
    frames = {name: pd.DataFrame(curve) for name, curve in curves.items()}
    level = max(frame.loss.min() for frame in frames.values())
    rows = {}
    for name, frame in frames.items():
        first = int(np.argmax(frame.loss <= level))
        before, after = frame.iloc[max(first - 1, 0)], frame.iloc[first]
        share = (before.loss - level) / (before.loss - after.loss) if first else 0
        rows[name] = before + share * (after - before)
    return pd.DataFrame(rows).T.rename_axis("method")


def tuned(
    task: Task, rows: Mapping[str, Entry], factors: Sequence[float], device: str = "auto"
) -> dict[str, Entry]:
    """The rows, with each network's rates times the factor that did best in a short run.

    Args:
        task: Only its training and validation pairs are used.
        rows: The entries, by name.
        factors: What to multiply the learning rates by. Each gets a quarter of the steps.
        device: Where torch computes.

    Examples:
        >>> rows = {"U-Net": recovery.Entry("U-Net", schedule=recovery.Schedule(steps=4))}
        >>> len(recovery.tuned(task, rows, [1, 3])["U-Net"].trials)
        2
    """
    result = dict(rows)
    for name, entry in rows.items():
        if not (method := find_method(entry.method)).is_network:
            continue
        short = replace(entry.schedule, steps=math.ceil(TRIAL_SHARE * entry.schedule.steps))
        trials = {
            factor: _validated(
                Fitting(task, method, entry.design, _faster(short, factor), devices.resolve(device))
            )
            for factor in (factors if len(factors) > 1 else ())
        }
        best = max(factors, key=lambda factor: (trials.get(factor, 0), -factor), default=1)
        tried = {entry.schedule.learning_rate * f: psnr for f, psnr in trials.items()}
        result[name] = replace(entry, schedule=_faster(entry.schedule, best), trials=tried)
    return result


def _faster(schedule: Schedule, factor: float) -> Schedule:
    return replace(
        schedule,
        learning_rate=factor * schedule.learning_rate,
        encoder_rate=factor * schedule.encoder_rate,
    )


def _validated(fitting: Fitting) -> float:
    def compute() -> float:
        try:
            return max(point["validation PSNR"] for point in fitting.run().curve)
        except Diverged:
            return -math.inf

    return (
        cache.remember("recovery-trials", fitting.key, compute, [tuned])
        if fitting.is_cached
        else compute()
    )


def ablated(full: Entry, changes: Sequence[str]) -> dict[str, Entry]:
    """A row for each change, named as in "TRUST-literal, no gate", at the full one's rates.

    Args:
        full: The entry of a whole TRUST.
        changes: Any of "l2", "l2+l1", "two skips", "one skip", "no skips", "no gate",
            "no attention", "no transformer" and "no pooling".

    Examples:
        >>> list(recovery.ablated(recovery.Entry("TRUST-literal"), ["no gate"]))
        ['TRUST-literal, no gate']
    """
    rows = {}
    for change in changes:
        if change not in CHANGES:
            raise unknown("ablation", change, CHANGES)
        design, schedule = CHANGES[change]
        rows[f"{full.method}, {change}"] = Entry(
            "TRUST-literal" if change == "no skips" else full.method,  # then they are one network
            replace(full.design, **design),
            replace(full.schedule, **schedule),
            keep_model=False,
        )
    return rows
