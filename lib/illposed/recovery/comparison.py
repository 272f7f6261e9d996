"""Several methods on one task: their scores, the spread over seeds, and what can be ranked."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from illposed.progress import track
from illposed.recovery.fitting import fit, operations, untrained
from illposed.recovery.methods import Design, find_method
from illposed.recovery.operators import PATCH
from illposed.recovery.scores import score_each
from illposed.recovery.storage import Model
from illposed.recovery.tasks.task import Split, Task
from illposed.recovery.training import Schedule

FLOOR = "Floor"
LEAST_GAP = 0.3  # dB; a few seeds can agree by chance, so no smaller gap counts
RESTORMER_SHARE = 10  # one of its steps takes about as long as ten of the others
OwnMethod = Callable[[Split, Split], Callable[[Tensor], Tensor]]


@dataclass(frozen=True)
class Entry:
    """One row of a comparison: a name in `METHODS`, or a function of your own.

    The function gets the training and the validation pairs, and returns a function from y to x.
    """

    method: str | OwnMethod
    design: Design = Design()  # noqa: RUF009 (it is frozen)
    schedule: Schedule = Schedule()  # noqa: RUF009


@dataclass(frozen=True, eq=False)
class Comparison:
    """`table` has a row per entry. The others hold what each entry's first seed gave."""

    task: Task
    table: pd.DataFrame
    estimates: dict[str, Tensor]
    models: dict[str, Model]
    floor: str

    def gap(self, first: str, second: str) -> float:
        return float(self.table.PSNR[first] - self.table.PSNR[second])

    def margin(self, first: str, second: str) -> float:
        """The gap in dB inside which two entries are tied."""
        return float(np.nanmax([LEAST_GAP, *self.table["seed spread"][[first, second]]]))

    def beats(self, first: str, second: str) -> bool | None:
        """None for a tie, if either is absent, or if either is not above the floor."""
        if not {first, second} <= set(self.table.index):
            return None
        if any(name != FLOOR and self.gap(name, FLOOR) <= 0 for name in (first, second)):
            return None
        gap = self.gap(first, second)
        return None if abs(gap) <= self.margin(first, second) else gap > 0

    def standings(self) -> pd.Series:
        """1 plus the number of entries that are clearly better; = marks a tie."""
        ranked = [name for name in self.table.index if self.gap(name, FLOOR) > 0]
        labels = dict.fromkeys(self.table.index, "below the floor") | {FLOOR: "the floor"}
        for name in ranked:
            outcomes = [self.beats(other, name) for other in ranked if other != name]
            labels[name] = f"{1 + outcomes.count(True)}{'=' if None in outcomes else ''}"
        return pd.Series(labels, name="standing")

    def curves(self) -> pd.DataFrame:
        """Validation PSNR by step, one column per network."""
        return (
            pd.DataFrame(
                {
                    name: {point["step"]: point["validation PSNR"] for point in model.curve}
                    for name, model in self.models.items()
                    if model.curve
                }
            )
            .sort_index()
            .rename_axis("step")
        )


def entries(
    methods: Sequence[str | OwnMethod], design: Design, schedule: Schedule
) -> dict[str, Entry]:
    """Ridge, then each method at the same size and steps. Restormer's steps are cut."""
    result = {"Ridge": Entry("Ridge")}
    for method in methods:
        name = method.__name__ if callable(method) else find_method(method).name
        steps = max(1, schedule.steps // RESTORMER_SHARE) if name == "Restormer" else schedule.steps
        result[name] = Entry(method, design, replace(schedule, steps=steps))
    return result


def at_equal_compute(
    task: Task, methods: Sequence[str], design: Design, schedule: Schedule
) -> dict[str, Entry]:
    """Ridge, then each network with as many training operations as the first one gets."""
    costs = {
        name: operations(untrained(task, name, design)[0], task.training.y) for name in methods
    }
    result = {"Ridge": Entry("Ridge")}
    for name, cost in costs.items():
        steps = max(1, round(schedule.steps * costs[methods[0]] / cost))
        result[name] = Entry(name, design, replace(schedule, steps=steps))
    return result


def compare(
    task: Task, rows: Mapping[str, Entry], repeats: int = 1, device: str = "auto"
) -> Comparison:
    """Fit each entry, networks with `repeats` seeds, and score it on the test pairs."""
    floor_name, floor = trivial_floor(task)
    estimates = {FLOOR: floor}
    models: dict[str, Model] = {}
    table = {FLOOR: _summary([score_each(floor, task.test.x, task.test.data_range)])}
    for name, entry in track(list(rows.items()), task.name):
        trains = not callable(entry.method) and find_method(entry.method).is_network
        scores = []
        for repeat in range(repeats if trains else 1):
            recover = _fitted(task, entry, repeat, device)
            started = time.perf_counter()
            estimate = torch.as_tensor(recover(task.test.y)).float()
            seconds = time.perf_counter() - started
            if isinstance(recover, Model):
                estimate /= task.x_scale
                models.setdefault(name, recover)
            estimates.setdefault(name, estimate)
            scores.append(score_each(estimate, task.test.x, task.test.data_range))
        table[name] = _summary(scores) | {
            "steps": entry.schedule.steps if trains else np.nan,
            "parameters": models[name].parameters if name in models else np.nan,
            "ms per image": 1000 * seconds / len(estimate),
        }
    frame = pd.DataFrame.from_dict(table, orient="index").rename_axis("method")
    return Comparison(task, frame, estimates, models, floor_name)


def trivial_floor(task: Task) -> tuple[str, Tensor]:
    """What a method has to beat to have learned anything, and its estimates of the test images."""
    test, validation = task.test, task.validation
    if task.patch_floor:
        means = interpolate(avg_pool2d(test.x, PATCH), scale_factor=PATCH)
        return "the true mean of each 16×16 patch", means
    mean = task.training.x.mean(dim=0)
    candidates: dict[str, Callable[[Split], Tensor]] = {
        "the mean training image": lambda split: mean.expand_as(split.x),
        "a black image": lambda split: torch.zeros_like(split.x),
    }
    if task.aligned:
        candidates["the measurement itself"] = lambda split: split.y
    best = max(
        candidates, key=lambda n: score_each(candidates[n](validation), validation.x).PSNR.median()
    )
    return best, candidates[best](test)


def _fitted(task: Task, entry: Entry, repeat: int, device: str) -> Callable[[Tensor], Tensor]:
    if callable(entry.method):
        return entry.method(task.training, task.validation)
    schedule = replace(entry.schedule, seed=entry.schedule.seed + repeat)
    return fit(task, entry.method, entry.design, schedule, device=device)


def _summary(seeds: list[pd.DataFrame]) -> dict[str, float]:
    """Mean and deviation over images of the seeds' mean, and the range of PSNR over seeds."""
    scores = pd.concat(seeds).replace(np.inf, 200.0).groupby(level=0).mean()  # dB for no error
    psnr = [seed.PSNR.mean() for seed in seeds]
    spread = float(np.ptp(psnr)) if len(seeds) > 1 else np.nan
    return (
        scores.mean().to_dict() | scores.std().add_suffix(" sd").to_dict() | {"seed spread": spread}
    )
