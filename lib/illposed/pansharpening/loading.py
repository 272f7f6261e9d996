"""From files to a scene: bands, wavelengths, alignment, nodata and the part to use."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine

from illposed._core.errors import InputError, unknown
from illposed.datasets import manifest
from illposed.datasets.fetch import fetch
from illposed.datasets.open_scenes import OPEN_LABELS, OPEN_SCENES
from illposed.io.cubes import common_area
from illposed.io.cubes.fill import usable_bands, without_undeclared_fill
from illposed.io.cubes.formats import read_product
from illposed.io.cubes.label_maps import classes, read_label_map
from illposed.io.cubes.raster import INFERRED_UP_TO, Product, Raster, Request, chosen_bands
from illposed.io.cubes.wavelengths import given_wavelengths
from illposed.pansharpening.nodata import mark_cube, whole_colours
from illposed.pansharpening.richness import candidate_tiles
from illposed.pansharpening.scene import IN_PLACE, Scene, cube_grid, label
from illposed.pansharpening.sensor import Phase, Sensor, find_sensor, parse_sensor
from illposed.pansharpening.simulation import PanModel, find_pan_model, simulate_scene

BAND_PRESETS = ("all", "paper")
SIMULATED_RATIO = 6
Location = str | os.PathLike[str]


def open_scene(
    hs_path: Location,
    pan_path: Location | None = None,
    *,
    reference: Location | None = None,
    label_map: Location | bool = False,
    wavelengths: Any = None,
    sensor: str | Sensor | None = None,
    ratio: int | None = None,
    band_preset: str = "all",
    max_bands: int | None = None,
    window: Sequence[int] | None = None,
    tile: int | None = None,
    sample: int | None = None,
    name: str | None = None,
    lazy: bool = False,
    bands: str | Sequence[int | str] | None = None,
    nodata: float | str | None = None,
    variable: str | None = None,
    pan_model: str | PanModel = "ideal",
    align: bool = True,
) -> Scene:
    """Open a cube and its PAN: one path if a file or folder holds both, or a data set's name.

    Args:
        hs_path: The cube. Without a PAN it becomes the truth of a simulated pair.
        pan_path: The sharp image: a PAN, or a guide of several bands.
        reference: The true cube, on the PAN's grid.
        label_map: A file of classes on the PAN's grid, with 0 for none; or True for the map that
            comes with an open data set, if any does.
        wavelengths: Band centres in nm, as numbers or a file, if the cube states none.
        sensor: A name in `SENSORS`, a YAML file or a `Sensor`, if the files name none.
        ratio: PAN pixels per pixel of the cube, if the files leave it open.
        band_preset: "all", or "paper" for PRISMABench's 159 bands of a PRISMA product.
        max_bands: Keep at most this many bands, evenly spaced.
        window: A part, as (row, column, height, width) in the cube's pixels.
        tile: Or the richest valid square of this many PAN pixels a side.
        sample: Which scene of a file that holds several, from 0.
        name: For tables and messages. By default, the file's.
        lazy: Read the files a strip at a time, whenever the scene is used.
        bands: Chooses and orders bands by number, from 1, or by name: "1-7,9" or "B2,B3".
        nodata: The fill value as the files store it. With "none", only a declared one counts.
        variable: The arrays of a MATLAB, NetCDF or HDF5 file: "CUBE[,PAN[,TRUTH]]".
        pan_model: How a missing PAN is simulated. A real one is never changed.
        align: If false, `fuse` believes the pair's stated phase, as a published benchmark does.

    Examples:
        >>> ps.open_scene("indian-pines", max_bands=8, window=(0, 0, 60, 60)).hs.shape
        (8, 10, 10)
    """
    model = find_pan_model(pan_model)
    _check_options(band_preset, window, ratio=ratio, max_bands=max_bands, tile=tile)
    centres, note = (None, "") if wavelengths is None else given_wavelengths(wavelengths)
    fill = _fill_value(nodata)
    request = Request(None if centres is None else len(centres), None, sample, band_preset)
    product = _read_all(hs_path, pan_path, reference, replace(request, nodata=fill), variable)
    name, hs = name or scene_name(hs_path), product.image
    chosen = chosen_bands(hs, bands)
    hs, pan, truth = _with_wavelengths(hs, chosen, centres, note), product.pan, product.reference
    carried, phase = _carried_sensor(hs, pan)
    instrument = find_sensor(sensor or carried or product.sensor or "generic")
    if len(instrument.band_mtf_gains) != len(chosen) or len(chosen) == product.image.shape[0]:
        instrument = instrument.of_bands(product.image.shape[0], chosen)
    zero = None if fill is not None and np.isnan(fill) else 0.0

    labels = _label_map(label_map, hs_path, pan or hs)
    if pan is None:
        if truth is not None:
            raise InputError(f"{hs.path} has a reference but no PAN. Name the PAN as well.")
        hs = _filled(hs, fill, window)
        scene = _simulated(
            hs, instrument, name, ratio or SIMULATED_RATIO, window, tile, zero, model, labels
        )
        return _thinned(scene, max_bands)
    aligned = common_area.align(
        replace(product, image=hs, pan=pan, reference=truth, phase=phase or product.phase), ratio
    )
    assert aligned.pan is not None
    fine = window and [n * (aligned.pan.shape[1] // aligned.image.shape[1]) for n in window]
    aligned = replace(
        aligned,
        image=_filled(aligned.image, fill, window),
        pan=_filled(aligned.pan, fill, fine),
        reference=aligned.reference and _filled(aligned.reference, fill, fine),
    )
    scene = _paired(aligned, instrument, name, chosen, product.image.shape[0], window)
    if labels and (on := aligned.pan):
        scene = _labelled(
            scene, common_area.cut_to_grid(labels, on.shape[1:], on.transform, on.crs)
        )
    if instrument.phase or phase or not align:
        scene = replace(scene, shift=IN_PLACE)
    scene = _thinned(scene, max_bands).marked(zero)
    scene = _part(scene, window, tile and max(1, tile // scene.ratio))
    return scene if lazy else scene.in_memory()


def open_fused(path: Location, scene: Scene) -> xr.DataArray:
    """A cube that any tool made from this scene, unread as yet."""
    bands, height, width = scene.shape
    raster = read_product(Path(path), Request(bands, (height, width), fused=True)).image
    grid = scene.transform and Affine(*scene.transform)
    raster = common_area.cut_to_grid(raster, (height, width), grid or None, scene.crs)
    kept = scene.hs.attrs.get("file_bands")
    if raster.shape[0] != bands and kept and raster.shape[0] == kept[0]:
        raster = raster.select(scene.hs["file_band"].values)
    elif raster.names and "band_name" in scene.hs.coords:
        names = scene.hs["band_name"].values.tolist()
        if len(set(names)) == bands and set(names) <= set(raster.names):
            raster = raster.select(np.array([raster.names.index(name) for name in names]))
    scene.check_fusion(raster.shape, str(path))
    ours, theirs = scene.wavelengths, raster.wavelengths
    if ours is not None and theirs is not None and not np.allclose(ours, theirs, rtol=0.01):
        raise InputError(
            f"{path} has other wavelengths than {scene.name}, or has them in another order. "
            "Score a cube with the bands of its input."
        )
    cube = without_undeclared_fill(raster).lazy()
    if text := cube.attrs.get("shift"):
        cube.attrs["shift"] = tuple(map(float, text.split()))
    return cube


def scene_name(location: Location) -> str:
    path = Path(location).expanduser()
    return path.resolve().name if path.is_dir() else path.stem


def is_dataset(location: Location) -> bool:
    """A name in the manifest wins over a file of that name; write ./name for the file."""
    return isinstance(location, str) and location in manifest.datasets()


def _read_all(
    hs: Location, pan: Location | None, truth: Location | None, request: Request, variable: Any
) -> Product:
    """The cube with its PAN and its reference, from one file or from up to three."""
    names = variable.split(",") if isinstance(variable, str) else list(variable or ())
    if len(names) > 3:
        raise InputError(f"--variable is {variable}. Give CUBE, CUBE,PAN or CUBE,PAN,TRUTH.")
    cube_name, pan_name, truth_name = (name.strip() for name in [*names, "", "", ""][:3])
    own = [cube_name, "" if pan else pan_name, "" if truth else truth_name]
    image = None
    if pan is not None:
        other = read_product(Path(pan), replace(request, bands=None, variable=pan_name or None))
        image = other.image if pan_name else other.pan or other.image
    grid = image.shape[1:] if image else None
    product = _read(hs, replace(request, grid=grid, variable=",".join(own).rstrip(",") or None))
    if image:  # a product's own phase is for its own PAN
        same = product.pan and product.pan.path == image.path
        product = replace(product, pan=image, phase=product.phase if same else None)
    if truth is not None:
        wanted = replace(request, bands=product.image.shape[0], variable=truth_name or None)
        other = read_product(Path(truth), wanted)
        found = other.image if truth_name else other.reference or other.image
        product = replace(product, reference=found)
    return product


def _read(location: Location, request: Request) -> Product:
    if not is_dataset(location):
        return read_product(Path(location), request)
    read = OPEN_SCENES.get(str(location)) or read_product
    product = read(fetch(str(location)), request)
    if inferred := manifest.dataset(str(location)).inferred:
        return replace(product, image=product.image.noting(f"We inferred {inferred}."))
    return product


def _label_map(wanted: Location | bool, scene: Location, image: Raster) -> Raster | None:
    if not isinstance(wanted, bool):
        return read_label_map(Path(wanted), image)
    if not (wanted and is_dataset(scene) and scene in OPEN_LABELS):
        return None
    source, variable = OPEN_LABELS[str(scene)]
    return read_label_map(next(fetch(source).glob("[!.]*")), image, variable)


def _labelled(scene: Scene, labels: Raster) -> Scene:
    """Both start at the same corner."""
    return replace(scene, labels=label(classes(labels.crop(0, 0, *scene.pan.shape))))


def _carried_sensor(hs: Raster, pan: Raster | None) -> tuple[Sensor | None, Phase | None]:
    """That of a pair which `reduce` wrote, and its phase unless either image was cut since."""
    text = hs.attrs.get("sensor")
    if not (text and pan and pan.transform and hs.transform and pan.attrs.get("sensor") == text):
        return None, None
    sensor, ratio = parse_sensor(text, hs.path), round(hs.transform.a / (pan.transform.a or 1))
    grid = Affine(*(cube_grid(tuple(pan.transform), ratio, sensor.phase_at(ratio)) or ()))
    in_place = (~pan.transform @ grid).almost_equals(~pan.transform @ hs.transform, 1e-3)
    return replace(sensor, phase=None), sensor.phase if in_place else None


def _fill_value(nodata: float | str | None) -> float | None:
    """None if none is given, and NaN for "none"."""
    text = "" if nodata is None else str(nodata).strip().lower().replace("−", "-")
    try:
        return float("nan" if text == "none" else text) if text else None
    except ValueError:
        raise InputError(f"--nodata is {nodata!r}. Give a number such as -9999, or none.") from None


def _filled(raster: Raster, fill: float | None, used: Any) -> Raster:
    if fill is not None and np.isnan(fill):
        return raster
    return without_undeclared_fill(raster if fill is None else raster.without(fill), used)


def _check_options(band_preset: str, window: Sequence[int] | None, **counts: int | None) -> None:
    if band_preset not in BAND_PRESETS:
        raise unknown("band preset", band_preset, BAND_PRESETS)
    if window is not None and (len(window) != 4 or min(window) < 0 or min(window[2:]) < 1):
        raise InputError(f"window must be row, column, height, width in HS pixels, not {window}.")
    for key, value in counts.items():
        lowest = 2 if key == "ratio" else 1
        if value is not None and not (isinstance(value, int | np.integer) and value >= lowest):
            raise InputError(f"{key} must be an integer of at least {lowest}, not {value}.")


def _with_wavelengths(
    hs: Raster, chosen: np.ndarray, centres: np.ndarray | None, note: str
) -> Raster:
    """The chosen bands. Wavelengths may be given for those, or for all of the file's."""
    if centres is None:
        return hs.select(chosen)
    if len(centres) not in (hs.shape[0], len(chosen)):
        raise InputError(
            f"{hs.path} has {hs.shape[0]} bands, but {len(centres)} wavelengths were given. "
            "Give one for each band."
        )
    centres = centres[chosen] if len(centres) == hs.shape[0] else centres
    attrs = {key: value for key, value in hs.attrs.items() if key != INFERRED_UP_TO}
    return replace(hs.select(chosen), wavelengths=centres, attrs=attrs).noting(
        *filter(None, [note])
    )


def _paired(
    aligned: Product, sensor: Sensor, name: str, chosen: np.ndarray, file_bands: int, used: Any
) -> Scene:
    """A lazy scene. Its cube holds the `chosen` ones of a file's bands."""
    pan, truth = aligned.pan, aligned.reference
    assert pan is not None
    kept, hs = usable_bands(aligned.image, used)
    sensor, grid, crs = sensor.of_bands(len(chosen), kept), pan.transform, pan.crs
    transform = tuple(grid)[:6] if grid else None
    if sensor.phase is None:
        sensor = replace(sensor, phase=aligned.phase)
    units, expected = hs.attrs.get("units"), (len(kept), *pan.shape[1:])
    reference = None
    if truth is not None:
        if truth.shape[0] in (file_bands, len(chosen)):
            truth = truth.select(chosen[kept] if truth.shape[0] == file_bands else kept)
        if truth.shape != expected:
            raise InputError(
                f"{truth.path} has shape {truth.shape}. A reference must have the cube's bands "
                f"on the PAN's grid, {expected}."
            )
        reference = label(truth.lazy().variable, hs.wavelengths, crs, transform, units)
    ratio = pan.shape[1] // hs.shape[1]
    coarse = cube_grid(transform, ratio, sensor.phase_at(ratio))
    cube = label(hs.lazy().variable, hs.wavelengths, crs, coarse, units, like=hs)
    image = label(pan.lazy().variable, None, crs, transform, None, like=pan)
    image = whole_colours(image) if len(image) > 1 else image[0]
    cube = cube.assign_coords(file_band=("band", chosen[kept])).assign_attrs(
        file_bands=[file_bands]
    )
    cube = cube.assign_coords(hs.band_labels())
    image = image.assign_attrs(pan.sensor_model())
    scene = Scene(cube, image, reference, sensor, name, (), False, crs, transform, units)
    return scene.noting(*hs.notes, *pan.notes)


def _simulated(
    cube: Raster,
    sensor: Sensor,
    name: str,
    ratio: int,
    window: Sequence[int] | None,
    tile: int | None,
    zero: float | None,
    pan_model: PanModel,
    labels: Raster | None,
) -> Scene:
    if cube.shape[0] == 1:
        raise InputError(
            f"{cube.path} has one band, like a PAN. Name the cube first, then the PAN."
        )
    bands, (kept, cube) = cube.shape[0], usable_bands(cube, window)
    sensor = sensor.of_bands(bands, kept)
    if window is None and tile and max(cube.shape[1:]) >= tile + ratio:
        # Any pair will do to rank tiles by: the cube, and its middle band twice as large.
        lazy = mark_cube(cube.lazy(), zero)
        middle = lazy[len(kept) // 2].values.repeat(2, axis=0).repeat(2, axis=1)
        window = _richest(Scene(lazy, label(middle), name=name), tile)
    if window is not None:
        if window[0] + window[2] > cube.shape[1] or window[1] + window[3] > cube.shape[2]:
            raise InputError(
                f"{cube.path}: the window {list(window)} does not lie inside its "
                f"{cube.shape[1]}×{cube.shape[2]} pixels."
            )
        cube = cube.crop(*window).noting(_window_note(window))
    scene = simulate_scene(
        label(cube.load()).assign_coords(cube.band_labels()),
        cube.wavelengths,
        ratio=ratio,
        sensor=sensor,
        name=name,
        nodata=zero,
        crs=cube.crs,
        transform=tuple(cube.transform)[:6] if cube.transform else None,
        units=cube.attrs.get("units"),
        notes=cube.notes,
        pan_model=pan_model,
    )
    scene = _labelled(scene, labels.part(window)) if labels else scene
    hs = scene.hs.assign_attrs(cube.attrs | scene.hs.attrs)
    return replace(scene, hs=hs, pan=scene.pan.assign_attrs(cube.sensor_model()))


def _thinned(scene: Scene, max_bands: int | None) -> Scene:
    bands = scene.shape[0]
    if not max_bands or bands <= max_bands:
        return scene
    step = -(-bands // max_bands)
    thinned = scene.select_bands(np.arange(0, bands, step))
    return thinned.noting(f"One band in {step} is used: {thinned.shape[0]} of {bands}.")


def _part(scene: Scene, window: Sequence[int] | None, side: int | None) -> Scene:
    if window is None and side and max(scene.hs.shape[1:]) > side:
        window = _richest(scene, side)
    if window is None:
        return scene
    return scene.window(*window).noting(_window_note(window))


def _richest(scene: Scene, side: int) -> list[int]:
    richest = candidate_tiles(scene, side).iloc[0]
    return [int(richest[name]) for name in ("row", "column", "height", "width")]


def _window_note(window: Sequence[int]) -> str:
    return "The part used is {2}×{3} pixels of the cube, from row {0}, column {1}.".format(*window)
