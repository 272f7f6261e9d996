"""Running a method on a scene, in memory or a few rows at a time."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from illposed._core import devices
from illposed._core.devices import allocate, require_memory
from illposed._core.errors import InputError, unknown
from illposed._core.progress import track
from illposed._core.seeds import seeded
from illposed._core.windows import spans
from illposed.pansharpening.methods import (
    AnyMethod,
    Method,
    OwnMethod,
    Peak,
    find_method,
    open_options,
)
from illposed.pansharpening.nodata import as_float32
from illposed.pansharpening.observation import (
    BLOCK_ROWS,
    Formula,
    Fusion,
    Observation,
    Strips,
    fill_rows,
    observe,
)
from illposed.pansharpening.plausibility import (
    FLAT_PAN,
    Negatives,
    brightnesses,
    is_pan_flat,
    other_units,
)
from illposed.pansharpening.registration.alignment import aligned
from illposed.pansharpening.scene import IN_PLACE, SMALLER_SCENE, Scene, band_first

ROWS_SAMPLES = 2**25  # values in one piece of a streamed result
_WHOLE_IMAGES = 30  # on the PAN grid, which any method may hold beside its peak
_SMALL_TILES = 0.5e9  # bytes for a network's patches and ordinary tiles
_USUAL = Peak(1.1)
_CPU = torch.device("cpu")


def fuse(
    scene: Scene,
    method: AnyMethod,
    *,
    device: str = "auto",
    seed: int = 0,
    align: bool = True,
    **options: Any,
) -> xr.DataArray:
    """Estimate the scene's cube on the PAN's grid. Nodata stays nodata.

    Args:
        scene: The pair, from `open_scene` or `Scene.from_arrays`.
        method: A name in `METHODS`, or your own code, as an object or as "FILE.py:NAME". A
            function `(scene, **options)` returns a (band, y, x) array or a `Fusion`; it is given
            the scene without its reference, and `seed` and `device` if it names them. An
            `nn.Module` with `forward(interpolated, pan)`, or its class, is trained on the scene
            under Wald's protocol, for `steps` steps. "METHOD@FILE" takes the weights that `train`
            saved.
        device: "auto", "cpu", "cuda" or "mps".
        seed: Of every random choice.
        align: Measure the pair's displacement first, and move the cube onto the PAN. Otherwise the
            scene's stated phase is believed, as in a published benchmark.
        **options: The method's own, such as `steps`.

    Returns:
        A (band, y, x) cube in the scene's units. Its `attrs` hold the `method`, the `shift` in PAN
        pixels, `notes` on whatever was assumed or looks wrong and, if the method learns or
        iterates, its `history`, `steps` and whether it `converged`.

    Examples:
        >>> ps.fuse(scene, "GSA").sizes["y"] == scene.pan.sizes["y"]
        True
    """
    entry, target = find_method(method), devices.resolve(device)
    options = dict(entry.options) | options
    known_notes, scene = len(scene.notes), placed(scene, align, options)
    run = {"strips": _on_strips, "observation": _on_observation, "scene": _on_scene}[entry.takes]
    with seeded(seed, target), devices.exact_float32():
        function = entry.load()
        _check_options(entry, function, options)
        fusion = run(scene, entry, function, target, seed, options)
    cube, negatives = fusion.cube.cpu(), Negatives()
    negatives.add(cube)
    notes = [*scene.notes[known_notes:], *fusion.details.get("notes", ()), *negatives.notes(scene)]
    record = {"history": fusion.history, "converged": fusion.converged, **fusion.details}
    record |= {"notes": notes, "shift": scene.shift}
    known = {key: value for key, value in record.items() if value is not None}
    return scene.wrap(cube.numpy()).assign_attrs({"method": entry.name, **known})


def fuse_rows(
    scene: Scene,
    method: AnyMethod,
    *,
    device: str = "auto",
    seed: int = 0,
    align: bool = True,
    **options: Any,
) -> Iterator[tuple[int, np.ndarray]]:
    """The values of `fuse` as (first row, (band, rows, x) array) pieces, from top to bottom.

    A method that `streams` never holds the whole result, nor the whole of a lazy scene. Each
    piece is valid until the next is asked for.

    Args:
        scene: The pair. Open it with `lazy=True` if it does not fit in memory.
        method: As in `fuse`.
        device: Where torch computes.
        seed: Of every random choice.
        align: Whether the cube is moved onto the PAN first.
        **options: The method's own.

    Examples:
        >>> sum(rows.shape[1] for _, rows in ps.fuse_rows(scene, "BT-H")) == scene.shape[1]
        True
    """
    return rows_with_notes(placed(scene, align, options), method, [], device, seed, options)


def placed(scene: Scene, align: bool, options: dict[str, Any]) -> Scene:
    """The scene as a method gets it. One that is told not to calibrate believes the sensor."""
    if align and options.get("calibrated", True):
        return aligned(scene)
    return replace(scene, shift=scene.shift or IN_PLACE)


def rows_with_notes(
    scene: Scene, method: AnyMethod, told: list[str], device: str, seed: int, options: dict
) -> Iterator[tuple[int, np.ndarray]]:
    """`fuse_rows`. After the last piece, `told` has gained whatever looks wrong."""
    bands, height, width = scene.shape
    step = max(16, ROWS_SAMPLES // (bands * width) // 16 * 16)
    entry, target = find_method(method), devices.resolve(device)
    if not entry.streams:
        fused = fuse(scene, entry, device=device, seed=seed, **options)
        told += fused.attrs["notes"]
        cube = fused.values
        return ((rows.start, cube[:, rows]) for rows in spans(height, step))
    function, options = entry.load(), dict(entry.options) | options
    _check_options(entry, function, options)
    step = min(step, BLOCK_ROWS)  # a piece is then still in the CPU's cache when it is written
    needed = Strips(scene, target).peak_bytes + 4 * bands * min(step, height) * width
    require_memory(needed, f"Streaming {entry.name} over {scene.name}", SMALLER_SCENE, target)
    formulas, details = _formulas(scene, entry, function, target, options)
    told += details.get("notes", ())

    def pieces() -> Iterator[tuple[int, np.ndarray]]:
        buffer = allocate([bands * min(step, height) * width], _CPU)
        negatives = Negatives()
        for top, strip, formula, core in formulas:
            for rows in spans(core.stop, step, core.start):
                piece = buffer[: bands * (rows.stop - rows.start) * width].view(bands, -1, width)
                with devices.exact_float32():
                    fill_rows(piece, formula, strip, rows)
                negatives.add(piece)
                yield top + rows.start - core.start, piece.numpy()
        told.extend(negatives.notes(scene))

    return pieces()


def _formulas(
    scene: Scene,
    entry: Method,
    function: Callable,
    device: torch.device,
    options: dict[str, Any],
) -> tuple[Iterator[tuple[int, Any, Formula, slice]], dict[str, Any]]:
    """Each strip's first row, itself, formula and core; and the details of the fit, made now."""
    strips = Strips(scene, device)
    if _interpolates_instead(scene, entry, strips):
        function, options = find_method("EXP").load(), {}
        strips.details["notes"] = [FLAT_PAN]
    with devices.exact_float32():
        rule = function(strips, **options)

    def each() -> Iterator[tuple[int, Any, Formula, slice]]:
        several = len(strips.cores) > 1
        for core in track(strips.cores, entry.name) if several else strips.cores:
            strip, rows = strips.read(core)
            with devices.exact_float32():
                formula = rule(strip)
            yield core.start * scene.ratio, strip, formula, rows

    return each(), strips.details


def _interpolates_instead(scene: Scene, entry: Method, strips: Iterable[Observation]) -> bool:
    """A reader's method is run whatever the PAN. A scene without a valid pixel is refused."""
    return is_pan_flat(scene, strips) and not isinstance(entry, OwnMethod)


def _on_strips(
    scene: Scene, entry: Method, function: Callable, device: torch.device, _: int, options: dict
) -> Fusion:
    _require_room(entry, scene, device, published=False)
    cube = allocate(scene.shape, _CPU)
    formulas, details = _formulas(scene, entry, function, device, options)
    for top, strip, formula, rows in formulas:
        fill_rows(cube[:, top : top + rows.stop - rows.start], formula, strip, rows)
    return Fusion(cube, details=details)


def _on_observation(
    scene: Scene, entry: Method, function: Callable, device: torch.device, seed: int, options: dict
) -> Fusion:
    trains = options.get("steps") != 0 and not options.get("weights")
    _require_room(entry, scene, device, published=trains and bool(options.get("published")))
    observation = observe(scene, device, seed)
    if not _interpolates_instead(scene, entry, [observation]):
        result = function(observation, **options)
    elif options.get("save_weights"):
        raise InputError(
            f"{scene.name}: the PAN is constant, or nearly so. No weights can be learned."
        )
    else:
        result = Fusion(observation.interpolate(), details={"notes": [FLAT_PAN]})
    fusion = result if isinstance(result, Fusion) else Fusion(result)
    cube = fusion.cube.detach().float()
    if not observation.valid.all():
        cube.masked_fill_(~observation.valid.to(cube.device), torch.nan)
    return replace(fusion, cube=cube)


def _on_scene(
    scene: Scene, entry: Method, function: Callable, device: torch.device, seed: int, options: dict
) -> Fusion:
    # Copies, so that the function can neither read the truth nor spoil the scene for the next.
    hs, pan = scene.hs.compute().copy(), scene.pan.compute().copy()
    guide = None if scene.guide is None else scene.guide.compute().copy()
    inputs = replace(scene, hs=hs, pan=pan, reference=None, guide=guide, labels=None)
    valid, named = inputs.valid, open_options(function)
    offered: dict[str, Any] = {"seed": seed, "device": str(device)}
    options = {key: value for key, value in offered.items() if key in named} | options
    try:
        inspect.signature(function).bind(inputs, **options)
    except TypeError as error:
        raise InputError(
            f"{entry.name} cannot be called: {error}. A fusion method takes a scene, then options."
        ) from None
    fusion = _as_fusion(function(inputs, **options), options.get("steps"))
    cube = as_float32(band_first(fusion.cube), f"The result of {entry.name}")
    scene.check_fusion(cube.shape, f"the result of {entry.name}")
    cube = np.where(valid, cube, np.float32("nan"))
    notes = other_units(f"The result of {entry.name}", *brightnesses(cube, scene))
    details = fusion.details | {"notes": notes}
    return replace(fusion, cube=torch.from_numpy(cube), details=details)


def _as_fusion(result: Any, budget: int | None) -> Fusion:
    """A reader's result with its record. One that came from `fuse` brings that in its `attrs`."""
    if not isinstance(result, Fusion):
        attrs = getattr(result, "attrs", {})
        steps = {"steps": attrs["steps"]} if "steps" in attrs else {}
        result = Fusion(result, attrs.get("history"), attrs.get("converged"), steps)
    history = result.history
    if history is not None and not isinstance(history, pd.DataFrame):
        losses = [loss.item() if hasattr(loss, "item") else float(loss) for loss in history]
        history = pd.DataFrame({"step": range(1, len(losses) + 1), "loss": losses})
    taken = len(history) if budget is None and history is not None else budget
    return replace(result, history=history, details={"steps": taken} | result.details)


def _check_options(entry: Method, function: Callable, options: dict[str, Any]) -> None:
    parameters = list(inspect.signature(function).parameters.values())
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
        names = [parameter.name for parameter in parameters[1:]]
        for option in options:
            if not names:
                raise InputError(f"{entry.name} takes no options, but was given {option!r}.")
            if option not in names:
                raise unknown(f"{entry.name} option", option, names)


def footprint(
    method: AnyMethod, shape: tuple[int, ...], ratio: int, published: bool = False
) -> float:
    """The bytes needed beside the scene, for a result of that (band, y, x) shape."""
    entry = find_method(method)
    bands, pixels = shape[0], shape[1] * shape[2]

    def values(peak: Peak) -> float:
        window = min(pixels / ratio**2 if peak.on_hs_grid else pixels, peak.side**2)
        return peak.cubes * bands * pixels + peak.images * window

    peaks = [peak for peak in (_USUAL, *entry.peaks) if published or not peak.published]
    beside = (_WHOLE_IMAGES + 2 * bands / ratio**2) * pixels
    return 4 * (max(map(values, peaks)) + beside) + _SMALL_TILES * entry.is_network


def _require_room(entry: Method, scene: Scene, device: torch.device, published: bool) -> None:
    """Refuse to fuse in memory what cannot fit there."""
    job = "{} on {} bands of {}×{}".format(entry.name, *scene.shape)
    on_host = 4 * math.prod(scene.shape)  # where the result ends
    if entry.streams:
        instead = "stream it to a file with `illposed fuse`"
    elif published:
        instead = "set `published` to false, to train on small patches"
    else:
        instead = "choose a `method` that streams, such as BT-H or MF"
    remedy = f"{SMALLER_SCENE} Or {instead}."
    if entry.streams:
        on_host += Strips(scene, device).peak_bytes
    else:
        require_memory(footprint(entry, scene.shape, scene.ratio, published), job, remedy, device)
    require_memory(on_host, job, remedy)
