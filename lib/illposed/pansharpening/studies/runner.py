"""The one runner of studies, every method on every scene under every condition, and its results."""

import math
import os
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from illposed._core import cache, devices
from illposed._core.errors import InputError
from illposed._core.parallel import map_tasks
from illposed.io.score_table import read_score_table
from illposed.pansharpening.fusion import fuse
from illposed.pansharpening.indices import FR, INDICES, RR, AnyIndex, Index, own_indices
from illposed.pansharpening.methods import AnyMethod, Method, OwnMethod, find_method, find_methods
from illposed.pansharpening.plausibility import check_comparable
from illposed.pansharpening.scene import Scene
from illposed.pansharpening.scene_lists import SceneList, Source
from illposed.pansharpening.scoring import score
from illposed.pansharpening.simulation import reduce_scene

LEVELS = ["condition", "scene", "method"]
DETAIL, HIGH_PASSED = "detail error", "D_rho_PAN, high-passed"


LARGEST_KEPT_CUBE = 2**26  # values; the paper's grid of cubes would take 700 GB of disk
CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class Results:
    """The measurements of a study. `results["RR"]` gives one condition's (scene, method) rows.

    Args:
        rows: A row for each (condition, scene, method) that finished, and a column for each value.
        failures: Why any row is missing, under a phrase that names the trials.
        indices: The built-in indices and your own, by name.
        sites: The site of each scene. Sites are the units of evidence.

    Examples:
        >>> studies.run(scenes, ["EXP", "GSA"]).table("ERGAS").columns.tolist()
        ['EXP', 'GSA']
    """

    rows: pd.DataFrame
    failures: dict[str, str] = field(default_factory=dict)
    indices: dict[str, Index] = field(default_factory=INDICES.copy)
    sites: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, condition: str) -> pd.DataFrame:
        rows = self.rows[self.rows.index.isin([condition], "condition")]
        return self._directed(rows.droplevel("condition"))

    @property
    def scenes(self) -> list[str]:
        """The names of those that have a row."""
        return list(self.rows.index.unique("scene"))

    @property
    def directions(self) -> dict[str, bool]:
        """For each index, whether higher is better."""
        return {name: index.higher_is_better for name, index in self.indices.items()}

    def names(self, protocol: str) -> list[str]:
        """The indices that belong to "RR", or to "FR"."""
        return [name for name, index in self.indices.items() if index.protocol == protocol]

    def table(self, column: str, condition: str | None = None) -> pd.DataFrame:
        """One number, with a row for each scene and a column for each method.

        By default an index is taken under its own protocol, and anything else under the last
        condition.
        """
        if condition is None:
            known = self.rows.index.unique("condition")
            own = self.indices[column].protocol if column in self.indices else FR
            condition = own if own in known or known.empty else known[-1]
        values = self[condition].reindex(columns=[column])[column].astype(float).unstack("method")
        methods = self.rows.index.unique("method")
        return values.reindex(index=pd.Index(self.scenes, name="scene"), columns=methods)

    def by_site(self, table: pd.DataFrame) -> pd.DataFrame:
        """Such a table, with the scenes of each site averaged. A gap in any of them stays one."""
        table = table.dropna(how="all")
        has_gap = table.isna().groupby(self.sites, sort=False).any()
        return table.groupby(self.sites, sort=False).mean().mask(has_gap)

    def summary(self, scenes: Sequence[str] | None = None) -> pd.DataFrame:
        """Each method's mean scores under both `PROTOCOLS`, over those scenes or over all.

        A method that failed on any of them has no mean. Steps and seconds are those of FR, and
        `converged` covers both.
        """
        reduced, full = (self._means(protocol, scenes) for protocol in (RR, FR))
        table = pd.concat([reduced[self.names(RR)], full], axis=1, sort=False)
        settled = [part.converged.reindex(table.index, fill_value=True) for part in (reduced, full)]
        return self._directed(table.assign(converged=settled[0] & settled[1]))

    def _means(self, protocol: str, scenes: Sequence[str] | None) -> pd.DataFrame:
        rows = self[protocol]
        rows = rows if scenes is None else rows[rows.index.isin(scenes, "scene")]
        how = dict.fromkeys([*self.names(protocol), "steps"], "mean")
        groups = rows.reindex(columns=[*how, "converged", "seconds"]).groupby("method", sort=False)
        table = groups.agg(how | {"converged": "all", "seconds": "mean"})
        return table[groups.size() == len(rows.index.unique("scene"))]

    def _directed(self, table: pd.DataFrame) -> pd.DataFrame:
        table.attrs["higher_is_better"] = self.directions
        return table


def directions(scores: pd.DataFrame) -> dict[str, bool]:
    """For each index that the table may hold, whether higher is better."""
    known = {name: index.higher_is_better for name, index in INDICES.items()}
    return known | {DETAIL: False, HIGH_PASSED: False} | scores.attrs.get("higher_is_better", {})


def losses(scores: pd.DataFrame) -> pd.DataFrame:
    """The columns that are indices, with the signs that make lower better in all of them.

    Args:
        scores: A column for each index. A table from `Results` knows the directions of your own.

    Examples:
        >>> studies.losses(pd.DataFrame({"ERGAS": [2.0], "QNR": [0.9], "steps": [5]}))
           ERGAS  QNR
        0    2.0 -0.9
    """
    higher = directions(scores)
    present = [name for name in scores if name in higher]
    return scores[present].astype(float) * [-1 if higher[name] else 1 for name in present]


def merit(loss: pd.DataFrame) -> pd.DataFrame:
    """Each column scaled so that its best value is 1 and its worst is 0.

    Args:
        loss: A table in which lower is better, as from `losses`.

    Examples:
        >>> studies.merit(pd.DataFrame({"ERGAS": [1, 2, 5]})).ERGAS.tolist()
        [1.0, 0.75, 0.0]
    """
    known = loss.dropna(axis=1, how="all")
    return ((known.max() - known) / (known.max() - known.min())).where(known != known.min(), 1.0)


def read_scores(path: str | Path) -> pd.DataFrame:
    """A table of scores from a CSV file, as a spreadsheet saves it.

    Args:
        path: The file has a row for each method, and a column for each index.

    Examples:
        >>> _ = Path("scores.csv").write_text("method,ERGAS\\nGSA,2.5\\nMF,3\\nTV,4")
        >>> studies.read_scores("scores.csv").ERGAS.idxmin()
        'GSA'
    """
    return read_score_table(path, INDICES)


class Trial:
    """One method on one scene, at its stated phase. It is fused once, if a measure asks for it.

    Args:
        scene: The pair to fuse.
        method: A name in `METHODS`, or your own code, as in `fuse`.
        network_steps: The training budget, if the method is a network. By default, its own.
        published: Whether a network trains on its published schedule instead.
        pretrained: Whether a supervised network applies the book's weights, trained on other
            sites, if there are any for this scene and its bands. It then does not train.
        indices: Your own indices, which `scores` adds to the built-in ones.
        device: Where torch computes.
        seed: The seed of every random choice.
        **options: Further options of the method.

    Examples:
        >>> trial = studies.Trial(scene, "GSA")
        >>> trial.fused.shape == scene.shape
        True
    """

    def __init__(
        self,
        scene: Scene,
        method: AnyMethod,
        *,
        network_steps: int | None = None,
        published: bool = False,
        pretrained: bool = False,
        indices: Sequence[AnyIndex] = (),
        device: str = "auto",
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.scene, self.method, self.indices = scene, find_method(method), own_indices(indices)
        budget = {} if network_steps is None else self.method.budget(network_steps, published)
        self.device, self.seed = device, seed
        self.options = dict(self.method.options) | budget | options
        weights = self.method.weights_for(scene)
        self.is_pretrained = pretrained and not (published or options) and os.path.isfile(weights)  # noqa: PTH113 (never raises)
        if self.is_pretrained:
            self.options["weights"] = weights

    @cached_property
    def fused(self) -> xr.DataArray:
        """The (band, y, x) result. A slow built-in method's is cached, with its `seconds`."""

        def compute() -> dict[str, Any]:
            start, settings = time.perf_counter(), self._settings
            fused = fuse(self.scene, self.method, align=False, **settings)
            seconds = time.perf_counter() - start
            if isinstance(self.method, OwnMethod):
                check_comparable(fused.values, self.scene)
            return {"cube": fused.values, "attrs": {**fused.attrs, "seconds": seconds}}

        # The other methods' cubes are made again sooner than they are read.
        is_kept = self.method.is_slow and math.prod(self.scene.shape) <= LARGEST_KEPT_CUBE
        result = self.remember("fusions", compute) if is_kept else compute()
        return self.scene.wrap(result["cube"]).assign_attrs(result["attrs"])

    def on(self, scene: Scene) -> "Trial":
        """The same method, with the same settings, on another scene."""
        return Trial(scene, self.method, indices=self.indices, **self._settings)

    def remember(self, label: str, compute: Callable[[], Any], *code: Callable) -> Any:
        """`compute()`, from the cache if the method and all the `code` are built in."""
        options = self.options
        if isinstance(self.method, OwnMethod) or options.get("save_weights"):
            return compute()  # a hit would miss the reader's edit, or write no file
        files = {key: options[key] for key in ("weights", "model") if options.get(key)}
        options = options | {key: Path(name).expanduser() for key, name in files.items()}
        method = [self.method.name, self.method.target]
        settings = [method, options, files, self.seed, devices.resolve(self.device).type]
        # This module stands for all that it imports, which leaves out only the method's own.
        modules = [__name__, self.method.module, *code]
        return cache.remember(label, [contents(self.scene), settings], compute, modules)

    @property
    def _settings(self) -> dict[str, Any]:
        return {"device": self.device, "seed": self.seed, **self.options}


Measure = Callable[[Trial], Mapping[str, Any]]
Condition = Callable[[Scene], Scene]


def with_truth(scene: Scene) -> Scene:
    """The scene itself if its truth is known, and otherwise its pair under Wald's protocol.

    Args:
        scene: Any scene.

    Examples:
        >>> studies.with_truth(scene) is scene
        True
    """
    return scene if scene.reference is not None else reduce_scene(scene)


def _as_given(scene: Scene) -> Scene:
    return scene


PROTOCOLS: dict[str, Condition] = {RR: with_truth, FR: _as_given}
"""The field's two conditions for `run`: reduced resolution ("RR") and full resolution ("FR")."""


def scores(trial: Trial) -> dict[str, Any]:
    """A measure: every index that the scene allows, `steps`, `converged` and `seconds`.

    `pretrained` says whether the book's weights were applied. A method that does not train has NaN
    steps, and counts as converged.

    Args:
        trial: What `run` gives to each measure.

    Examples:
        >>> studies.scores(studies.Trial(scene, "GSA"))["converged"]
        True
    """

    def compute() -> dict[str, Any]:
        record = trial.fused.attrs
        return {
            **score(trial.fused, trial.scene, device=trial.device).to_dict(),
            "steps": float(record.get("steps", math.nan)),
            "converged": bool(record.get("converged", not trial.method.is_network)),
            "seconds": record["seconds"],
        }

    row = trial.remember("scores", compute) | {"pretrained": trial.is_pretrained}
    if allowed := [index for index in trial.indices if index.allows(trial.scene)]:
        row |= score(trial.fused, trial.scene, allowed, device=trial.device).to_dict()
    return row


def curves(trial: Trial) -> dict[str, Any]:
    """A measure: the `history` of a method's training, and `why_not_converged`, where it has them.

    The history has a row for each step. That of a built-in network is thinned to 200 rows.

    Args:
        trial: What `run` gives to each measure.

    Examples:
        >>> trial = studies.Trial(scene, "HyperPNN", network_steps=2)
        >>> studies.curves(trial)["history"].step.tolist()
        [1, 2]
    """
    is_own = isinstance(trial.method, OwnMethod)

    def compute() -> dict[str, Any]:
        attrs = trial.fused.attrs
        record = {key: attrs[key] for key in ("history", "why_not_converged") if key in attrs}
        if "history" in record and not is_own:
            record["history"] = thinned(record["history"])
        return record

    return trial.remember("curves", compute) if is_own or trial.method.is_network else {}


def run(
    scenes: SceneList,
    methods: Iterable[AnyMethod] = ("EXP",),
    measures: Sequence[Measure] = (scores,),
    conditions: Mapping[str, Condition] | None = None,
    *,
    scheduler: str = "",
    may_be_empty: bool = False,
    **settings: Any,
) -> Results:
    """Apply each measure to every method on every scene, under every condition.

    A trial that fails takes no other with it. The built-in measures of built-in methods are
    cached, so a rerun does only the rest.

    Args:
        scenes: From `load_scenes`. One at a time is in memory.
        methods: Names in `METHODS`, or your own code. A study of the scenes alone needs none.
        measures: Functions from a `Trial` to a dict, whose keys become the columns.
        conditions: Named functions from a scene to the scene that is fused, such as `PROTOCOLS`.
            By default there is one, "FR": the scene as it is.
        scheduler: The address of a Dask scheduler. Without one, the work is done here.
        may_be_empty: Whether to return no rows if every trial fails, instead of raising.
        **settings: Those of `Trial`, such as `network_steps`, `indices`, `device` and `seed`.

    Examples:
        >>> found = studies.run(scenes, ["EXP", "GSA"], conditions=studies.PROTOCOLS)
        >>> found.summary().ERGAS.idxmin()
        'GSA'
    """
    entries, conditions = find_methods(methods), conditions or {FR: _as_given}
    added = settings["indices"] = own_indices(settings.get("indices", ()))
    tasks = {
        (label, source.name, name): (source, label, condition, entry)
        for source in scenes.sources
        for label, condition in conditions.items()
        for name, entry in entries.items()
    }
    work = partial(_measure, uuid.uuid4().hex, measures, settings)  # a worker outlives one run
    try:
        rows, reasons = map_tasks(work, tasks, scheduler=scheduler, label="Fusions")
    finally:
        _at_hand.clear()
    failures = _grouped(reasons, len(entries), len(conditions))
    if not rows and not may_be_empty:
        raise InputError("\n".join(f"{what}: {why}" for what, why in failures.items()))
    table = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows), names=LEVELS))
    return Results(table, failures, INDICES | {index.name: index for index in added}, scenes.sites)


# The trials of one scene follow each other, and opening or degrading it is slow.
_at_hand: dict[tuple[str, str], dict[str, Any]] = {}


def _measure(
    call: str,
    measures: Sequence[Measure],
    settings: dict[str, Any],
    task: tuple[Source, str, Condition, Method],
) -> dict[str, Any]:
    source, label, condition, method = task
    if (kept := _at_hand.get((call, source.name))) is None:
        _at_hand.clear()
        kept = _at_hand[call, source.name] = {"given": source.open(), "rows": {}, "last": (None,)}
    if (last := kept["last"])[0] != label:
        last = kept["last"] = label, condition(kept["given"])
    # Where a scene has a truth, both protocols leave it as it is, and one fusion serves them.
    rows = kept["rows"] if last[1] is kept["given"] else {}
    if method.name not in rows:
        trial = Trial(last[1], method, **settings)
        rows[method.name] = {k: v for measure in measures for k, v in measure(trial).items()}
    return rows[method.name]


def _grouped(reasons: Mapping[tuple, str], methods: int, conditions: int) -> dict[str, str]:
    """Each reason once, under the trials that it stopped."""
    failures: dict[str, str] = {}
    for reason in dict.fromkeys(reasons.values()):
        keys = [key for key, own in reasons.items() if own == reason]
        labels, scenes, names = (list(dict.fromkeys(part)) for part in zip(*keys, strict=True))
        who = "Every method" if len(names) == methods > 1 else ", ".join(names)
        under = f" ({' and '.join(labels)})" if conditions > 1 else ""
        failures.setdefault(f"{who} on {', '.join(scenes)}{under}", reason)
    return failures


def thinned(history: pd.DataFrame) -> pd.DataFrame:
    """Mean losses over runs of steps. A run ends with its stage, or at a check of convergence."""
    kept = history.reindex(columns=["step", "stage", "loss", "checked"])
    span = max(1, math.ceil(len(kept) / CURVE_POINTS))
    starts = (np.arange(len(kept)) % span == 0) | kept.checked.shift().notna()
    starts |= kept.stage != kept.stage.shift()
    how = {"step": "last", "stage": "last", "loss": "mean", "checked": "last"}
    return kept.groupby(starts.cumsum()).agg(how).reset_index(drop=True)


def contents(scene: Scene) -> list[Any]:
    """All that a result can depend on."""
    arrays = [None if a is None else a.values for a in (scene.hs, scene.sharp, scene.reference)]
    place = [scene.crs, scene.transform]
    return [arrays, scene.wavelengths, scene.sensor, *place, scene.units, scene.degraded]
