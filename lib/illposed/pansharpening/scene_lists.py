"""What a chapter's `scenes` parameter names: data sets, files, folders and saved selections."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from illposed._core import atomic
from illposed._core.errors import DataUnavailable, InputError, unknown
from illposed.datasets import manifest
from illposed.datasets.fetch import fetch
from illposed.evidence import counted
from illposed.io.cubes import formats
from illposed.io.cubes.folders import visible
from illposed.io.guards import read_text
from illposed.pansharpening.loading import is_dataset, open_scene, scene_name
from illposed.pansharpening.scene import Scene
from illposed.pansharpening.simulation import PanModel, find_pan_model

SELECTION_VERSION = 1
_FILES = ("hs", "pan_path", "reference", "label_map")
_KEPT = ("sample", "bands", "nodata", "variable")  # in a selection, beside the files
_ROLES = {
    "pan": r"pan(chromatic)?",
    "reference": r"ref(erence)?|gt|truth",
    "label_map": r"labels?|classes",
    "hs": r"hsi?|ms|lr|cube|hyper(spectral)?",
}


@dataclass(frozen=True)
class Source:
    """How to open one scene. It holds no pixels, so it can be sent to another machine."""

    name: str
    hs: str
    options: dict[str, Any] = field(default_factory=dict)
    rival_pans: str = ""  # their names, if several could be this cube's

    def open(self) -> Scene:
        if self.rival_pans:
            raise InputError(
                f"The PAN of {self.name} could be any of {self.rival_pans}. Keep one in the folder."
            )
        return open_scene(self.hs, name=self.name, **self.options)

    def named_files(self) -> list[Path]:
        named = [fetch(self.hs) if is_dataset(self.hs) else self.hs, *self.options.values()]
        return [Path(n) for n in named if isinstance(n, str | Path) and os.path.exists(n)]  # noqa: PTH110 (never raises)

    def files(self) -> list[Path]:
        """What the scene is read from, with the headers and metadata that lie beside it."""
        paths = self.named_files()
        beside = (  # a Landsat MTL stands for the bands that share its name
            path.parent.glob(re.sub(r"MTL\.\*$", "*", f"{glob.escape(path.stem)}.*"))
            for path in paths
        )
        return sorted({*paths, *(path for group in beside for path in group)})


@dataclass(frozen=True)
class SceneList:
    """Scenes that are opened one at a time, as `load_scenes` returns them.

    Iterate over it, or give a name: `scenes["rome"]`.

    Args:
        sources: How to open each scene.
        missing: Why any scene that was named cannot be used.

    Examples:
        >>> scenes.names, scenes.first().ratio
        (['indian-pines'], 6)
    """

    sources: list[Source]
    missing: dict[str, str]
    _facts: dict[str, tuple] = field(default_factory=dict, compare=False, repr=False)

    def __iter__(self) -> Iterator[Scene]:
        """The scenes that can be read. The others join `missing`, unless that leaves none."""
        opened = 0
        for source in list(self.sources):
            try:
                scene = source.open()
            except InputError as error:
                self.sources.remove(source)
                self.missing[source.name] = str(error)
                continue
            opened += 1
            self._note(source.name, scene)
            yield scene
        if not opened:
            raise none_usable(self.missing)

    def __getitem__(self, name: str) -> Scene:
        scene = self.sources[self.names.index(name)].open()
        self._note(name, scene)
        return scene

    def _note(self, name: str, scene: Scene) -> None:
        self._facts[name] = (
            scene.simulated_pan,
            scene.ratio,
            *scene.shape,
            scene.reference is not None,
        )

    def first(self) -> Scene:
        """The first scene that can be read."""
        return next(iter(self))

    @property
    def names(self) -> list[str]:
        """Each scene's, in order."""
        return [source.name for source in self.sources]

    def select(self, names: Iterable[str]) -> "SceneList":
        """Only the scenes with these names, in that order."""
        return SceneList([self.sources[self.names.index(n)] for n in names], {}, self._facts)

    def facts(self) -> pd.DataFrame:
        """A row for each scene: `simulated`, `ratio`, `bands`, `height`, `width` and `has_truth`.

        The sizes are the PAN's. A scene is opened only if it never was.
        """
        for name in self.names:
            if name not in self._facts:
                self[name]
        columns = ["simulated", "ratio", "bands", "height", "width", "has_truth"]
        rows = [self._facts[name] for name in self.names]
        return pd.DataFrame(rows, pd.Index(self.names, name="scene"), columns)

    def kinds(self) -> str:
        """Such as "9 simulated pairs of 34 bands at ratio 6; 1 real pair of 7 bands at ratio 2"."""
        parts = []
        for (simulated, ratio), like in self.facts().groupby(["simulated", "ratio"]):
            pairs = counted(len(like), "simulated pair" if simulated else "real pair")
            fewest, most = like.bands.min(), counted(like.bands.max(), "band")
            bands = f"{fewest} to {most}" if fewest < like.bands.max() else most
            parts.append(f"{pairs} of {bands} at ratio {ratio}")
        return "; ".join(reversed(parts))

    def by_pan(self) -> dict[str, "SceneList"]:
        """The simulated scenes as "ideal PAN" and "realistic PAN", and the others as "real PAN".

        A group without any scene is left out.
        """
        simulated = self.facts().simulated
        made, real = (self.select(simulated.index[simulated == kind]) for kind in (True, False))
        groups = {f"{model} PAN": made.with_pan(model) for model in ("ideal", "realistic")}
        return {
            name: group for name, group in (groups | {"real PAN": real}).items() if group.sources
        }

    def save(self, path: Path) -> None:
        """Write a selection: a YAML file that `load_scenes` accepts, with relative paths."""
        kept = (*_FILES[1:], *_KEPT)
        scenes = [
            {"name": s.name, "hs": s.hs}
            | {k: v for k in kept if (v := s.options.get(k, True)) is not True}
            for s in self.sources
        ]
        for scene in scenes:
            for key in scene.keys() & _FILES:
                if Path(scene[key]).is_absolute():
                    scene[key] = os.path.relpath(scene[key], os.path.realpath(path.parent))
        content = {"version": SELECTION_VERSION, "scenes": scenes}
        atomic.write_text(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))

    def with_pan(self, pan_model: str | PanModel) -> "SceneList":
        """The same scenes, with another model for each PAN that is simulated."""
        find_pan_model(pan_model)
        sources = [replace(s, options=s.options | {"pan_model": pan_model}) for s in self.sources]
        return SceneList(sources, dict(self.missing), self._facts)

    @property
    def urban(self) -> list[str]:
        """The scenes that the manifest calls built up. Of a reader's files nothing is known."""
        return [s.name for s in self.sources if is_dataset(s.hs) and manifest.dataset(s.hs).urban]

    @property
    def sites(self) -> dict[str, str]:
        """Each scene's site. Samples and windows of one file are one site, named by the first."""
        names: dict[str, str] = {}
        for source in self.sources:
            shared = is_dataset(source.hs) and manifest.dataset(source.hs).site
            names.setdefault(source.hs, shared or source.name)
        return {source.name: names[source.hs] for source in self.sources}


def load_scenes(
    scenes: str | os.PathLike | Sequence[str | os.PathLike], **options: Any
) -> SceneList:
    """Find several scenes, and fetch those that are open data. No pixel is read yet.

    Args:
        scenes: Data sets or their groups, files, folders and saved selections. In a folder,
            `rome_hs.tif` is paired with `rome_pan.tif`.
        **options: Those of `open_scene`. As in a chapter, an empty one counts as not given; so
            does 0, except for `nodata` and `align`.

    Examples:
        >>> ps.load_scenes(["indian-pines", "landsat"], max_bands=8).names
        ['indian-pines', 'landsat']
    """
    given = {key: value for key, value in options.items() if _is_set(key, value)}
    sources: list[Source] = []
    missing: dict[str, str] = {}
    for entry in [scenes] if isinstance(scenes, str | os.PathLike) else scenes:
        for location in manifest.expand(entry) if isinstance(entry, str) else [entry]:
            try:
                sources += _find(location)
            except DataUnavailable as error:
                if not (is_dataset(location) and manifest.dataset(str(location)).optional):
                    raise
                missing[str(location)] = str(error)
    if not sources:
        raise none_usable(missing)
    if len(sources) > 1 and given.get("label_map", True) is not True:
        raise InputError(
            f"A label map is for one scene, and there are {len(sources)}. Name the files of "
            "several like rome_hs.tif, rome_pan.tif and rome_labels.tif."
        )
    seen: Counter[str] = Counter()
    named = []
    for source in sources:
        seen[source.name] += 1
        name = source.name if seen[source.name] == 1 else f"{source.name} ({seen[source.name]})"
        named.append(replace(source, name=name, options=given | source.options))
    return SceneList(named, missing)


def name_of_pair(hs: str, pan: Path | None, sample: int | None = None) -> str:
    """What `load_scenes` calls the scene of these files."""
    sources = _pair_up([Path(hs).absolute(), pan.absolute()]) if pan else []
    name = sources[0].name if len(sources) == 1 else scene_name(hs)
    return name if sample is None else f"{name} {sample}"


def none_usable(reasons: dict[str, str]) -> InputError:
    if len(reasons) == 1:
        return InputError(next(iter(reasons.values())))
    return InputError("\n".join(["No scene can be used. Name one in `scenes`.", *reasons.values()]))


def _is_set(key: str, value: Any) -> bool:
    if hasattr(value, "__len__"):
        return len(value) > 0
    return value is not None if key in ("nodata", "align") else bool(value)


def _find(location: str | os.PathLike) -> list[Source]:
    if is_dataset(location):
        fetch(str(location))
        return [Source(str(location), str(location))]
    path = Path(location).expanduser().absolute()
    if not path.exists():
        if re.fullmatch(r"[\w-]+", str(location)):
            raise unknown(
                "data set or file", str(location), [*manifest.groups(), *manifest.datasets()]
            )
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if path.suffix.lower() in (".yaml", ".yml"):
        return _read_selection(path)
    if not path.is_dir():
        listed = formats.scene_files(path.parent)
        beside = _pair_up(listed)
        headers = [] if path in listed else [entry.header(path) for entry in formats.FORMATS]
        mine = [source for source in beside if source.hs == str(next(filter(None, headers), path))]
        return _samples(mine[0] if mine else Source(scene_name(path), str(path)))
    if found := _in_folder(path):
        return found
    raise InputError(f"{path} holds no scene: no file ends in {', '.join(formats.by_suffix())}.")


def _in_folder(folder: Path) -> list[Source]:
    try:
        is_one_scene = any(entry.fills(folder) for entry in formats.FORMATS)
    except InputError:  # the damaged file is reported when its own turn comes
        is_one_scene = False
    if is_one_scene:
        return [Source(scene_name(folder), str(folder))]
    own = [
        sample for source in _pair_up(formats.scene_files(folder)) for sample in _samples(source)
    ]
    inner = [entry for entry in visible(folder) if entry.is_dir() and not entry.is_symlink()]
    return own + [source for entry in inner for source in _in_folder(entry)]


def _pair_up(files: list[Path]) -> list[Source]:
    """Files such as rome_hs.tif, rome_pan.tif and rome_gt.tif make one scene.

    Signs between the words count only where they must, to tell two pairs apart.
    """
    sources = []
    for name, loose in _by_name(files, r"[\W_]+").items():
        paths = [path for each in loose.values() for path in each]
        is_crowded = "pan" in loose and any(len(each) > 1 for each in loose.values())
        for rest, group in (_by_name(paths, "_+") if is_crowded else {name: loose}).items():
            if len(group.get("hs", ())) == 1 and len(group.get("pan", ())) == 1:
                options = {"pan_path": str(group["pan"][0])}
                options |= {role: str(group[role][0]) for role in _FILES[2:] if role in group}
                cube = group["hs"][0]
                sources.append(Source(rest or cube.parent.name, str(cube), options))
            elif "pan" in group and "hs" in group:  # alone, each cube would become a simulation
                for cube in group["hs"]:
                    doubt = ", ".join(path.name for path in group["pan"])
                    options = {"pan_path": str(group["pan"][0])}
                    sources.append(
                        Source(
                            cube.name, str(cube), options, doubt if len(group["pan"]) > 1 else ""
                        )
                    )
            elif group.keys() == {"hs", "label_map"} and len(group["hs"]) == 1:
                cube, labels = group["hs"][0], group["label_map"][0]
                sources.append(Source(cube.stem, str(cube), {"label_map": str(labels)}))
            else:
                sources += [Source(p.stem, str(p)) for each in group.values() for p in each]
    return sources


def _by_name(files: list[Path], separators: str) -> dict[str, dict[str, list[Path]]]:
    """The files by what their names say besides a role, and then by that role."""
    groups: dict[str, dict[str, list[Path]]] = {}
    for path in files:
        rest, roles = path.stem, []
        for role, pattern in _ROLES.items():
            word = rf"(?i)[\W_]*(?<![^\W_])({pattern})(?![^\W_])"
            rest, count = re.subn(word, "", rest)
            roles += [role] if count else []
        rest = re.sub(r"^[\W_]+", "", re.sub(separators, "_", rest))
        groups.setdefault(rest, {}).setdefault((roles or ["hs"])[0], []).append(path)
    return groups


def _samples(source: Source) -> list[Source]:
    """One source for each scene of a file that holds several."""
    path = Path(source.hs)
    try:
        entry = formats.by_suffix().get(path.suffix.lower())
        count = entry.count(path) if entry else 1
    except (InputError, OSError):  # reported when the scene is opened
        count = 1
    if count == 1:
        return [source]
    return [
        replace(source, name=f"{source.name} {n}", options=source.options | {"sample": n})
        for n in range(count)
    ]


def _read_selection(path: Path) -> list[Source]:
    def fault(cause: str) -> InputError:
        return InputError(
            f"{path}: {cause}. A selection has `version: 1` and a list `scenes`, each with `hs`; "
            "the chapter scene-selection writes one."
        )

    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise fault(f"it is not valid YAML ({' '.join(str(error).split())})") from error
    if not isinstance(content, dict) or not isinstance(content.get("scenes"), list):
        raise fault("it has no list `scenes`")
    if not content["scenes"]:
        raise fault("its list `scenes` is empty")
    if not isinstance(version := content.get("version"), int | float):
        raise fault("it has no `version`" if version is None else f"its version is {version!r}")
    if version > SELECTION_VERSION:
        raise InputError(f"{path} was written by a later illposed. Upgrade to read it.")
    sources = []
    for number, entry in enumerate(content["scenes"], 1):
        if not isinstance(entry, dict):
            raise fault(f"scene {number} is only {entry!r}; write it as `- hs: {entry}`")
        for key in entry.keys() - {"name", "window", *_FILES, *_KEPT}:
            typo = unknown("key", key, ["name", *_FILES, "window", *_KEPT])
            raise InputError(f"{path}, scene {number}: {typo}")
        if "hs" not in entry:
            raise fault(f"scene {number} has no `hs`")
        for key in entry.keys() & _FILES:
            if not isinstance(entry[key], str):
                raise fault(f"`{key}` of scene {number} is {entry[key]!r}, not a file's name")
        options = {k: entry[k] for k in (*_KEPT, "window") if k in entry}
        options |= {k: _located(entry[k], path) for k in _FILES[1:] if k in entry}
        hs = entry["hs"] if is_dataset(entry["hs"]) else _located(entry["hs"], path)
        sources.append(Source(str(entry.get("name") or scene_name(hs)), hs, options))
    return sources


def _located(name: str, selection: Path) -> str:
    return str(selection.parent / Path(name).expanduser())
