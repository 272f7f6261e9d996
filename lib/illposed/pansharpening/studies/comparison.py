"""All that `illposed compare` measures, from one fusion of each scene at each resolution."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from scipy import ndimage

from illposed._core.errors import InputError
from illposed.pansharpening.fused_folder import FusedFolder, find_fused
from illposed.pansharpening.fusion import fuse
from illposed.pansharpening.indices import FR, INDICES, RR, Index
from illposed.pansharpening.methods import FAST, AnyMethod, Method, find_method, find_methods
from illposed.pansharpening.plausibility import Unranked
from illposed.pansharpening.scene import Scene
from illposed.pansharpening.scene_lists import SceneList, load_scenes
from illposed.pansharpening.scoring import score
from illposed.pansharpening.studies import diagnostics
from illposed.pansharpening.studies.recommendation import YARDSTICK, Checker
from illposed.pansharpening.studies.runner import Results, Trial, run

ADVICE_FILE = "recommendation.txt"  # which the notebook saves, and the command prints
CROP = 120  # PAN pixels a side
FEWEST_REHEARSED = 25  # pixels of the reduced cube
DIAGNOSTICS = ["change", "coverage", "contrast kept", "contrast restored"]
_RECORD = ["seconds", "steps", "converged"]
_READING = ["max_bands", "tile", "window", "band_preset", "bands", "nodata", "variable"]
_READING += ["wavelengths", "sensor", "ratio", "pan_model", "label_map"]
Candidate = Method | FusedFolder
Maps = dict[str, np.ndarray]


def scenes_of(values: Mapping[str, Any]) -> SceneList:
    """The scenes that the parameters of the notebook `compare` name."""
    files = {"pan_path": values["pan"], "reference": values["reference"]}
    scenes = load_scenes(values["scenes"], align=False, **{name: values[name] for name in _READING})
    sources = scenes.sources
    if (sample := values["sample"]) >= 0:
        sources = [s for s in sources if s.options.get("sample", sample) == sample]
        if not sources:
            raise InputError(f"There is no sample {sample}; they are counted from 0.")
    if given := {key: path for key, path in files.items() if path}:
        if len(sources) > 1:
            raise InputError(
                f"--pan and --reference are for one scene, and there are {len(sources)}. Name the "
                "files of several like rome_hs.tif, rome_pan.tif and rome_gt.tif."
            )
        sources = [replace(sources[0], options=sources[0].options | given)]
    return SceneList(sources, scenes.missing)


def candidates(
    scenes: SceneList, methods: Sequence[AnyMethod], labels: Sequence[str], folders: Sequence[str]
) -> dict[str, Candidate]:
    """The methods and the folders of fused cubes, by name. "fast" stands for the `FAST` ones."""
    entries = find_methods(m for name in methods for m in (FAST if name == "fast" else [name]))
    return entries | find_fused(labels, folders, scenes, entries)


def compare(
    scenes: SceneList, candidates: Mapping[str, Candidate], pictured: int = 4, **settings: Any
) -> Results:
    """Score and check every candidate on every scene. `settings` are those of `run`.

    One row holds both protocols. RR is scored against a scene's own truth if it has one. The first
    `pictured` scenes have `pictures`, and those too small for a telling rehearsal are `cramped`.
    """
    folders = {name: c for name, c in candidates.items() if isinstance(c, FusedFolder)}
    methods = [
        Method(name, "another tool", "", "") if isinstance(c, FusedFolder) else c
        for name, c in candidates.items()
    ]
    try:
        return run(scenes, methods, [partial(_row, scenes.names[:pictured], folders)], **settings)
    finally:
        _judge.cache_clear()


def given_pictures(scene: Scene, device: str = "auto") -> dict[str, Maps]:
    """The crops of the PAN, of the interpolated cube and of any truth, as of a fusion."""
    judge = Judge(scene, device)
    pan = {}
    for name, window in judge.windows.items():
        part = scene.pan.values[window]
        pan[name] = _stretched(part, part[None])[0]
    given = {"PAN": pan, "input": judge.crops(judge.smooth)}
    return given | ({} if scene.reference is None else {"truth": judge.crops(scene.reference)})


class Judge(Checker):
    """What the fusions of one scene share. Only `known` may hold the scene's truth."""

    def __init__(self, scene: Scene, device: str) -> None:
        super().__init__(scene, device)
        self.has_truth = scene.reference is not None
        self.known = scene if self.has_truth else self.reduced

    @cached_property
    def smooth(self) -> np.ndarray:
        return fuse(self.scene, "EXP", device=self.device).values

    @cached_property
    def known_smooth(self) -> np.ndarray:
        assert self.known is not None
        return self.smooth if self.has_truth else fuse(self.known, "EXP", device=self.device).values

    @cached_property
    def windows(self) -> dict[str, tuple[slice, slice]]:
        """Where the PAN is busiest, which shows sharpness, and calmest, which shows ripple."""
        calm, valid = self.calm, self.valid
        windows = {"busy": _fullest(valid & ~calm), "calm": _fullest(calm)}
        return {"busy": windows["busy"]} if max(valid.shape) < 1.5 * CROP else windows

    def crops(self, cube: Any) -> Maps:
        """In colour at each window, stretched by the input there; and the busy one's maps."""
        rgb = self.scene.nearest_bands()
        parts = {
            name: (np.asarray(cube)[:, *window], self.smooth[:, *window])
            for name, window in self.windows.items()
        }
        crops = {name: _stretched(ours[rgb], plain[rgb]) for name, (ours, plain) in parts.items()}
        return crops | {
            "change": diagnostics.mean_difference(*parts["busy"]),
            "SWIR − VIS": diagnostics.group_maps(parts["busy"][0], self.scene)["SWIR − VIS"],
        }


_judge = lru_cache(maxsize=1)(Judge)


def _row(drawn: list[str], folders: dict[str, FusedFolder], trial: Trial) -> dict[str, Any]:
    scene, is_drawn = trial.scene, trial.scene.name in drawn
    measure = partial(_measure, _judge(scene, trial.device), trial.indices, is_drawn)
    if folder := folders.get(trial.method.name):
        return measure(folder.read(scene), partial(folder.read, scene))

    def compute() -> dict[str, Any]:
        row = measure(trial.fused, lambda small: trial.on(small).fused)
        return row | {key: trial.fused.attrs.get(key, math.nan) for key in _RECORD}

    if trial.indices:  # the reader's code is never cached
        return compute()
    label = "comparisons-drawn" if is_drawn else "comparisons"
    return trial.remember(label, compute, compare, find_method(YARDSTICK).load())


def _measure(
    judge: Judge, added: list[Index], is_drawn: bool, full: Any, rehearse: Callable[[Scene], Any]
) -> dict[str, Any]:
    """`full` is the fusion of the scene, and `rehearse` gives that of its reduced pair, or None."""
    row: dict[str, Any] = {"pictures": {}, "notes": []}
    row["cramped"] = judge.reduced is not None and judge.reduced.hs[0].size < FEWEST_REHEARSED

    def scored(cube: Any, scene: Scene, protocol: str) -> None:
        wanted = [index for index in (*INDICES.values(), *added) if index.protocol == protocol]
        scores = score(cube, scene, wanted, device=judge.device)
        row.update(scores.to_dict())
        row["notes"] += [f"{protocol}: {note}" for note in scores.attrs["notes"]]

    if full is not None:
        scored(full, judge.scene, FR)
        row |= judge.at_full_resolution(full) | diagnostics.changes(full, judge.smooth, judge.scene)
        row["pictures"] |= judge.crops(full) if is_drawn else {}
    small = None
    try:
        if judge.reduced and (small := rehearse(judge.reduced)) is not None:
            row["rehearsal"] = judge.rehearsal(small)
    except Unranked:
        raise
    except InputError as error:
        row["notes"].append(f"At reduced resolution: {error}")
    if judge.known and (cube := full if judge.has_truth else small) is not None:
        try:
            scored(cube, judge.known, RR)
        except InputError as error:  # such as a scene too small for the published border
            row["notes"].append(f"RR: {error}")
        row |= diagnostics.against_truth(cube, judge.known_smooth, judge.known)
    return row


def _fullest(mask: np.ndarray) -> tuple[slice, slice]:
    """The crop that holds the most of a mask."""
    sides = [min(CROP, length) for length in mask.shape]
    shares = ndimage.uniform_filter(mask.astype(np.float32), sides)
    starts = (
        slice(side // 2, side // 2 + length - side + 1)
        for side, length in zip(sides, mask.shape, strict=True)
    )
    inner = shares[tuple(starts)]
    top, left = np.unravel_index(inner.argmax(), inner.shape)
    return slice(top, top + sides[0]), slice(left, left + sides[1])


def _stretched(bands: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The range of `like` goes from 0.1 to 0.9, so that overshoot still shows."""
    known = np.where(np.isfinite(like).any(), like, 0)
    low, high = np.nanpercentile(known, [1, 99], axis=(1, 2))[:, :, None, None]
    return (0.1 + 0.8 * (bands - low) / np.maximum(high - low, 1e-30)).astype(np.float32)
