"""What the pansharpening chapters all show: their scenes, and tables of scores."""

import html
from collections.abc import Mapping
from typing import Any

import pandas as pd

from illposed._core.run_record import this_run
from illposed.datasets.open_scenes import REPAIRED
from illposed.evidence import counted
from illposed.pansharpening.methods import METHODS
from illposed.pansharpening.scene_lists import SceneList
from illposed.pansharpening.studies.runner import Results, directions
from illposed.report import claims, prose
from illposed.report.display import note, publish
from illposed.report.tables import table

NETWORKS = [name for name, method in METHODS.items() if method.is_network]


def describe_scenes(scenes: SceneList) -> None:
    """Open each scene, and list them in a folded table. Those that cannot be read leave the list.

    Args:
        scenes: From `load_scenes`.

    Examples:
        >>> report.describe_scenes(scenes)
    """
    rows, notes, repaired = {}, {}, []
    models = {source.name: source.options.get("pan_model", "ideal") for source in scenes.sources}
    for scene in scenes:
        bands, height, width = scene.shape
        model = f" ({models[scene.name]})" if isinstance(models[scene.name], str) else ""
        kind = f"simulated{model}" if scene.simulated_pan else "real"
        rows[scene.name] = bands, f"{height}×{width}", scene.ratio, kind
        notes[scene.name] = " ".join(scene.notes)
        repaired += [scene.name] * any(text.startswith(REPAIRED) for text in scene.notes)
    facts = pd.DataFrame.from_dict(rows, "index", columns=["bands", "PAN pixels", "ratio", "PAN"])
    caption = "Where the PAN is simulated, so is the coarse cube, from a known truth."
    if any(notes.values()):
        facts["notes"] = notes
    folded = f"The data of this run: {scenes.kinds()}"
    folded += f". Damaged values in {' and '.join(repaired)} were repaired" if repaired else ""
    table("scenes-used", facts.rename_axis("scene"), caption, folded=folded)
    left_out(scenes.missing, are_methods=False)


def describe_training(results: Results) -> None:
    """Say which networks applied the book's weights, and which trained in this run.

    Args:
        results: Of a study that measured `scores`.

    Examples:
        >>> report.describe_training(studies.run(scenes, ["HSpeNet"], network_steps=2))
    """
    rows = results.rows.reindex(columns=["steps", "pretrained"]).reset_index()
    rows = rows[rows.pretrained.eq(True) | rows.method.isin(NETWORKS)]
    said = []
    for is_stored, part in rows.groupby(rows.pretrained.eq(True)):
        how = "before this run, on other sites" if is_stored else "in this run, on the scene itself"
        scenes = part.groupby("method", sort=False).scene.agg(lambda names: tuple(names.unique()))
        for where, methods in scenes.groupby(scenes, sort=False):
            on = list(where) if len(where) <= 3 else counted(len(where), "scene")
            values = {"on": on, "names": list(methods.index), "how": how}
            said.append(prose.fill("For {on}, these networks were trained {how}: {names}.", values))
    if said:
        note(" ".join(said))


def left_out(reasons: Mapping[str, str], are_methods: bool = True) -> None:
    """Say what is missing from this run, and why. Each later table of methods says so too.

    Args:
        reasons: Such as the `failures` of a study.
        are_methods: False for scenes, which the tables need not name.

    Examples:
        >>> report.left_out({"mine on rome": "It returned the wrong shape."})
    """
    absent = [name for name in reasons if this_run.data.get(name, "") is None]
    if absent:
        line = f"Not fetched, and so left out: {', '.join(absent)}."
        advice = "<code>illposed data fetch</code> tries again."
        publish(f"<p><small>{html.escape(line)} {advice}</small></p>", line)
    for name, reason in reasons.items():
        if name not in absent:
            note("**{name} is missing from this run.** {reason}", name=name, reason=reason)
    if are_methods:
        this_run.unranked.update(reasons)


def score_table(name: str, scores: pd.DataFrame, caption: str, /, **values: Any) -> None:
    """A `table` of a fusion's indices, with each one's best value in bold.

    Args:
        name: The name of its CSV file.
        scores: A row for each method. A dash is shown for an index that the scene does not allow.
        caption: A template, as in `say`.
        **values: Its fields, and further options of `table`.

    Examples:
        >>> report.score_table("scores", studies.run(scenes, ["GSA"])["FR"], "GSA.")
    """
    table(name, scores, caption, digits=4, best=directions(scores), **values)


def fusion_basis(
    scenes: SceneList,
    network_steps: int | None = None,
    published: bool = False,
    methods: int | None = None,
) -> dict[str, Any]:
    """What a claim rests on, and how that differs from PRISMABench's experiment, for `claim`.

    Args:
        scenes: Those on which the claim was measured. With none, it counts as not tested.
        network_steps: The networks' budget, if any network bears on the claim.
        published: Whether they trained on their published schedules.
        methods: How many there were, if their number bears on the claim.

    Examples:
        >>> report.fusion_basis(scenes)["evidence"]
        'stand-in'
    """
    if not scenes.sources:
        return {"evidence": "none"}
    sizes = scenes.facts()[["bands", "height", "width"]].min()
    facts = {"bands": sizes.bands, "PAN pixels a side": min(sizes.height, sizes.width)}
    if methods is not None:
        facts["methods"] = methods
    budget = ""
    if network_steps is not None:
        facts |= {"published schedules": published, "weights from the toolbox": False}
        budget = "published schedules" if published else f"{network_steps:,} steps of training"
    data = [source.hs for source in scenes.sources]
    differences = claims.departures("prismabench", "benchmark", data, facts)
    return claims.basis(", ".join(scenes.names), budget, differences)
