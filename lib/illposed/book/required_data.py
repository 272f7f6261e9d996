"""Getting the data that chapters cannot do without, before any of them starts."""

from collections.abc import Sequence
from typing import Any

from illposed._core.errors import DataUnavailable
from illposed.book.chapters import Chapter
from illposed.datasets import fetch, manifest, pretrained

OPEN_DATA = {
    "photos": ["photos"],
    "mri": ["mri-ds000031", "mri-robex", "mri-ch2"],
    "optics": ["neurons-fluorescence", "neurons-fibres", "neurons-traced"],
}
# The tasks that a chapter loads unless it is given `data`, and those that it loads in any case.
_BY_DEFAULT = {
    "inverse-problems": ["photos"],
    "attention-bound": ["photos"],
    "trust-photos": ["photos"],
    "trust-mri": ["mri"],
    "trust-model": ["optics"],
    "trust-optics": ["optics"],
}
_ALWAYS = {"better-recovery": ["photos", "mri"]}
# Those that load photographs if this parameter is set, and those that read the scenes' own labels.
_PHOTOS_IF = {"trust-measured": "simulated", "trust-full-size": "photo_steps"}
_WITH_LABELS = ("downstream", "compare")


def needed(chapter: Chapter, values: dict[str, Any]) -> list[str]:
    """The names of data sets. Those that a chapter can do without are left out."""
    names = [
        name
        for item in _with_rule(chapter, values, "@scenes", "@data")
        for name in manifest.expand(item)
    ]
    if chapter.name in _WITH_LABELS and not values.get("label_map"):
        from illposed.datasets.open_scenes import OPEN_LABELS  # slow to import

        names += [OPEN_LABELS[name][0] for name in names if name in OPEN_LABELS]
    tasks = _with_rule(chapter, values, "@task") + _BY_DEFAULT.get(chapter.name, [])
    tasks += ["photos"] if values.get(_PHOTOS_IF.get(chapter.name, "")) else []
    tasks = tasks[1:] if values.get("data") else tasks
    names += [name for task in tasks + _ALWAYS.get(chapter.name, []) for name in OPEN_DATA[task]]
    known = manifest.datasets()
    return [name for name in dict.fromkeys(names) if name in known and not known[name].optional]


def require(runs: Sequence[tuple[Chapter, dict[str, Any]]]) -> None:
    """Fetch what is open, and list all that is missing."""
    users: dict[str, list[str]] = {}
    for chapter, values in runs:
        for name in needed(chapter, values):
            users.setdefault(name, []).append(chapter.name)
    lines, advice = [], []
    # Nothing is downloaded for a run that lacks licensed data anyway.
    licensed = [entry for entry in map(manifest.dataset, users) if entry.access == "manual"]
    for entry in (entry for entry in licensed if fetch.state(entry.name) != "ready"):
        lines.append(
            f"{entry.name}: put {entry.pattern or 'its files'} in {fetch.manual_folder(entry)}"
        )
        advice.append(f"{entry.source}: {entry.instructions}")
    for name in () if lines else users:
        try:
            fetch.fetch(name)
        except DataUnavailable as error:
            lines.append(f"For {', '.join(dict.fromkeys(users[name]))}: {error}")
    # With the papers' data the ViT is part of the experiment. Other runs can do without it.
    models = {model for run in runs if licensed for model in _with_rule(*run, "@model") if model}
    for model in models:
        try:
            pretrained.locate(model)
        except DataUnavailable as error:
            lines.append(str(error))
    if lines:
        listed = [f"  {line}" for line in lines]
        heading = "These data are missing, so nothing was run:"
        raise DataUnavailable("\n".join([heading, *listed, *dict.fromkeys(advice)]))


def _with_rule(chapter: Chapter, values: dict[str, Any], *rules: str) -> list[str]:
    chosen = (value for name, value in values.items() if chapter.parameters[name].rule in rules)
    return [item for value in chosen for item in (value if isinstance(value, list) else [value])]
