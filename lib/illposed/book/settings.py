"""From a profile, a parameter file and the command line to each chapter's values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from illposed._core.errors import InputError, unknown
from illposed.book.chapters import Chapter, bundled_chapters
from illposed.io.guards import read_text
from illposed.report.parameters import check_together

VERSION = 1
PROFILES = ("smoke", "quick", "thorough", "paper")


@dataclass(frozen=True)
class Overrides:
    """Values as text: `shared` for every chapter that has the name, `chapters` for one each."""

    shared: dict[str, Any] = field(default_factory=dict)
    chapters: dict[str, dict[str, Any]] = field(default_factory=dict)
    folder: Path | None = None  # what relative paths start from
    origin: str = ""

    def of(self, chapter: Chapter) -> dict[str, Any]:
        given, own = self.shared | self.chapters.get(chapter.name, {}), chapter.parameters
        try:
            return {
                name: own[name].convert(given[name], self.folder) for name in own if name in given
            }
        except InputError as error:
            raise InputError(f"{self.origin}{error}") from None

    def check_names(self, chapters: Sequence[Chapter]) -> None:
        by_name = {chapter.name: list(chapter.parameters) for chapter in chapters}
        everything = [name for names in by_name.values() for name in names]
        problems = [unknown("parameter", n, everything) for n in self.shared if n not in everything]
        for chapter, given in self.chapters.items():
            if (names := by_name.get(chapter)) is None:
                problems.append(unknown("chapter", chapter, by_name))
            else:
                problems += [
                    unknown(f"{chapter} parameter", n, names) for n in given if n not in names
                ]
        if problems:
            raise InputError(f"{self.origin}{problems[0]}")


@dataclass(frozen=True)
class Profile:
    """`jobs` limits the chapters that run at once. `core_hours` estimates each one's cost."""

    name: str
    overrides: Overrides
    jobs: int | None
    core_hours: dict[str, float]


def load_profile(name: str) -> Profile:
    if name not in PROFILES:
        raise unknown("profile", name, PROFILES)
    overrides = read_parameter_file(Path(__file__).with_name("profiles") / f"{name}.yaml")
    jobs, hours = overrides.shared.pop("jobs", None), overrides.shared.pop("core_hours", {})
    return Profile(name, overrides, jobs and int(jobs), {k: float(v) for k, v in hours.items()})


def resolve(
    chapters: Sequence[Chapter], profile: Profile, file: Path | None, given: dict[str, Any]
) -> dict[Chapter, dict[str, Any]]:
    """Every chapter's values. The command line wins over the file, and that over the profile."""
    layers = [profile.overrides]
    if file is not None:
        layers.append(read_parameter_file(file))
        layers[-1].check_names([*bundled_chapters(), *chapters])  # one file may serve many runs
    layers.append(Overrides(given))
    layers[-1].check_names(chapters)
    values = {c: {name: p.default for name, p in c.parameters.items()} for c in chapters}
    for layer in layers:
        for chapter in chapters:
            values[chapter] |= layer.of(chapter)
    for chapter, own in values.items():
        changed = {name for name, each in chapter.parameters.items() if own[name] != each.default}
        try:
            check_together(chapter.parameters, own, changed)
        except InputError as error:
            raise InputError(f"{chapter.name}: {error}") from None
    return values


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, since YAML reads 1e-4 as text, `no` as False and 010 as 8."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        names = [key.value for key, _ in node.value]
        for number, (key, _) in enumerate(node.value):
            if (name := key.value) in names[:number]:
                raise yaml.MarkedYAMLError(
                    problem=f"{name} is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


def read_parameter_file(path: Path) -> Overrides:
    path = path.expanduser()
    form = "Write one `name: value` on each line, and start any title with #."
    try:
        content = yaml.load(read_text(path), _TextLoader) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        raise InputError(f"{path}{where}: {cause}. {form}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a parameter file, which is YAML. {form}")
    if (version := content.pop("version", str(VERSION))) != str(VERSION):
        raise InputError(
            f"{path} has version {version}, and this illposed reads {VERSION}. Upgrade."
        )
    chapters = content.pop("chapters", None) or {}
    if not isinstance(chapters, dict) or not all(isinstance(v, dict) for v in chapters.values()):
        raise InputError(
            f"{path}: under `chapters`, indent each chapter's name, and under it its values."
        )
    return Overrides(content, chapters, path.absolute().parent, f"{path}: ")
