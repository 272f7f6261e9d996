"""A hyperspectral cube with its panchromatic image, and what is known about them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from illposed._core.devices import require_memory
from illposed._core.errors import InputError
from illposed.io.cubes.raster import INFERRED_UP_TO, moved_gcps, moved_rpcs
from illposed.pansharpening.nodata import (
    as_float32,
    cleaned,
    enlarge_mask,
    mark_cube,
    mark_pan,
    mean_of_bands,
)
from illposed.pansharpening.scene_warnings import surveyed
from illposed.pansharpening.sensor import Phase, Sensor, find_sensor

DIMS = ("band", "y", "x")
IN_PLACE = (0.0, 0.0)
_GUIDE = (
    "The sharp image has {} bands. Consistent and Regression use them all. For other methods, and "
    "for D_s, QNR and D_rho, the PAN is their mean."
)
SMALLER_SCENE = "Take a part of the scene (`window` or `tile`) or fewer bands (`max_bands`)."


class Pair:
    """What follows from a (band, y, x) cube, its (y, x) PAN and their sensor, in any array type."""

    hs: Any
    pan: Any
    guide: Any
    sensor: Sensor

    @property
    def ratio(self) -> int:
        return self.pan.shape[0] // self.hs.shape[1]

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of a fusion: the cube's bands on the PAN's grid."""
        return self.hs.shape[0], self.pan.shape[0], self.pan.shape[1]

    @property
    def phase(self) -> Phase:
        return self.sensor.phase_at(self.ratio)

    def bands_like_pan(self, wavelengths: np.ndarray | None) -> np.ndarray:
        """Those that can account for the PAN. A guide may see any."""
        return self.sensor.stand_ins_for_pan(
            wavelengths if self.guide is None else None, len(self.hs)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Scene(Pair):
    """The two observations of one place, and the truth if it is known. NaN marks nodata.

    Build one with `from_arrays` or `open_scene`. The constructor checks shapes and reads no
    value, so its arrays may be lazy.

    Args:
        hs: The (band, y, x) cube.
        pan: The (y, x) PAN. A sharp image of several bands becomes `guide`, and `pan` its mean.
        reference: The true cube, on the PAN's grid.
        sensor: The instrument's blur, PAN range and sampling phase.
        name: For tables and messages.
        notes: What was done to the data, or assumed.
        simulated_pan: Whether the PAN was made from the truth's own bands.
        crs: The coordinate reference system.
        transform: The PAN grid's affine map (a, b, c, d, e, f).
        units: Of the cube's values.
        degraded: Whether the pair was made from a truth, even if `reference` is withheld.
        shift: By how many PAN pixels the cube was moved onto the PAN; None until it is measured.
        guide: The (band, y, x) sharp image, if it has several bands.
        labels: The (y, x) class of each pixel of the PAN's grid, with 0 for none.

    Examples:
        >>> scene.ratio, scene.hs.shape, scene.shape
        (6, (8, 24, 24), (8, 144, 144))
    """

    hs: xr.DataArray
    pan: xr.DataArray
    reference: xr.DataArray | None = None
    sensor: Sensor = Sensor()  # noqa: RUF009 (it is frozen)
    name: str = "scene"
    notes: tuple[str, ...] = ()
    simulated_pan: bool = False
    crs: str | None = None
    transform: tuple[float, ...] | None = None
    units: str | None = None
    degraded: bool = False
    shift: tuple[float, float] | None = None
    guide: xr.DataArray | None = None
    labels: xr.DataArray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "degraded", self.degraded or self.reference is not None)
        _check_shapes(self.name, self.hs.shape, self.pan.shape)
        if self.pan.ndim == 3:
            if (count := len(self.pan)) > 1:
                object.__setattr__(self, "guide", self.pan)
                object.__setattr__(self, "notes", (*self.notes, _GUIDE.format(count)))
            object.__setattr__(self, "pan", mean_of_bands(self.pan))
        if self.reference is not None and self.reference.shape != self.shape:
            raise InputError(
                f"{self.name}: the reference has shape {self.reference.shape}. It must have the "
                f"cube's bands on the PAN's grid, {self.shape}."
            )

    @classmethod
    def from_arrays(
        cls,
        hs: Any,
        pan: Any,
        wavelengths: Any = None,
        reference: Any = None,
        sensor: str | Sensor = "generic",
        *,
        name: str = "scene",
        nodata: float | None = 0.0,
        crs: str | None = None,
        transform: Sequence[float] | None = None,
        units: str | None = None,
        notes: Iterable[str] = (),
        simulated_pan: bool = False,
    ) -> Scene:
        """Check and label a cube and its PAN or guide.

        Args:
            hs: The (band, y, x) cube.
            pan: The (y, x) PAN or (band, y, x) guide, with a whole number of pixels per HS pixel.
            wavelengths: The cube's band centres in nm.
            reference: The true cube, on the PAN's grid.
            sensor: A name in `SENSORS`, or a `Sensor`.
            name: For tables and messages.
            nodata: The fill value, beside NaN and infinity. The default, 0, catches only all-zero
                spectra and areas of zeros in the PAN. None keeps those, and any fill that is
                not declared, as data.
            crs: The coordinate reference system.
            transform: The PAN grid's affine map (a, b, c, d, e, f).
            units: Of the cube's values.
            notes: Sentences that stay with the scene.
            simulated_pan: Whether the PAN was made from the truth's own bands.

        Examples:
            >>> ps.Scene.from_arrays(np.ones((3, 8, 8)), np.ones((32, 32))).ratio
            4
        """
        if wavelengths is None and "wavelength" in getattr(hs, "coords", ()):
            wavelengths = hs["wavelength"].values
        cube, image = as_float32(band_first(hs), "hs"), as_float32(band_first(pan), "pan")
        if image.ndim == 3 and len(image) == 1:
            image = image[0]
        ratio = _check_shapes(name, cube.shape, image.shape)
        centres = _checked_wavelengths(name, wavelengths, len(cube))
        grid = None if transform is None else tuple(float(value) for value in transform[:6])
        stated = find_sensor(sensor).of_bands(len(cube))
        instrument = _placed(stated, hs, pan, ratio)
        coarse = cube_grid(grid, ratio, instrument.phase_at(ratio))
        scene = cls(
            label(cube, centres, crs, coarse, units, like=hs).assign_coords(band_labels(hs)),
            label(image, None, crs, grid, None, like=pan),
            sensor=instrument,
            name=name,
            notes=tuple(notes),
            simulated_pan=simulated_pan,
            crs=crs,
            transform=grid,
            units=units,
            shift=IN_PLACE if stated.phase else None,
        )
        if reference is not None:
            truth = as_float32(band_first(reference), "reference")
            scene = replace(scene, reference=scene.wrap(truth))
        return scene.load(nodata)

    def load(self, nodata: float | None = 0.0) -> Scene:
        """Read the arrays into memory, mark nodata, and note whatever is unusual in them."""
        self._require_memory()
        cube, kept, notes = cleaned(as_float32(self.hs.values, "hs"), nodata, "The cube")
        scene = self if len(kept) == len(self.hs) else self.select_bands(kept)
        arrays: dict[str, Any] = {"hs": scene.hs.copy(deep=False, data=cube)}
        for role, name in (("pan", "The PAN"), ("reference", "The reference")):
            if (array := getattr(scene, role)) is not None:
                values = as_float32(array.values, role).reshape(-1, *array.shape[-2:])
                values, _, said = cleaned(values, nodata, name, mend=False)
                arrays[role] = array.copy(deep=False, data=values.reshape(array.shape))
                notes += said
        return replace(scene, **arrays).noting(*notes).marked(nodata).in_memory()

    def in_memory(self) -> Scene:
        """`load`, for a scene whose nodata is already marked."""
        self._require_memory()
        pan, hs = self.pan.compute(), self.hs.compute()
        truth = None if self.reference is None else self.reference.compute()
        guide = None if self.guide is None else self.guide.compute()
        return surveyed(replace(self, hs=hs, pan=pan, reference=truth, guide=guide))

    def _require_memory(self) -> None:
        samples = sum(
            a.size for a in (self.hs, self.pan, self.reference, self.guide) if a is not None
        )
        require_memory(5 * samples, f"Loading {self.name}", SMALLER_SCENE)

    def marked(self, nodata: float | None = 0.0) -> Scene:
        """A lazy scene that gives NaN for nodata, in whichever part of it is read."""
        hs = mark_cube(self.hs, nodata)
        truth = None if self.reference is None else mark_cube(self.reference, nodata)
        return replace(self, hs=hs, pan=mark_pan(self.pan, nodata, hs), reference=truth)

    def noting(self, *notes: str) -> Scene:
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    @property
    def wavelengths(self) -> np.ndarray | None:
        return self.hs["wavelength"].values if "wavelength" in self.hs.coords else None

    @property
    def sharp(self) -> xr.DataArray:
        """The guide, or else the PAN."""
        return self.pan if self.guide is None else self.guide

    @property
    def pan_bands(self) -> np.ndarray | None:
        return self.sensor.pan_bands(self.wavelengths)

    @property
    def valid(self) -> np.ndarray:
        """The pixels of the PAN grid where both instruments have data."""
        valid_hs = np.isfinite(self.hs.values).all(axis=0)
        return enlarge_mask(valid_hs, self.ratio) & np.isfinite(self.pan.values)

    def window(self, row: int, column: int, height: int, width: int) -> Scene:
        """A part of the scene, given in HS pixels."""
        _, rows, columns = self.hs.shape
        if not (0 <= row < row + height <= rows and 0 <= column < column + width <= columns):
            raise InputError(
                f"{self.name}: a window of {height}×{width} at row {row}, column {column} does "
                f"not lie inside the cube's {rows}×{columns} pixels."
            )

        def cut(array: xr.DataArray, scale: int) -> xr.DataArray:
            top, left = row * scale, column * scale
            part = array[..., top : top + height * scale, left : left + width * scale]
            moves: dict[str, Any] = {"transform": _moved, "rpcs": moved_rpcs, "gcps": moved_gcps}
            placed = {key: value for key, value in part.attrs.items() if key in moves}
            return part.assign_attrs({k: moves[k](value, top, left) for k, value in placed.items()})

        return replace(
            self,
            hs=cut(self.hs, 1),
            pan=cut(self.pan, self.ratio),
            guide=None if self.guide is None else cut(self.guide, self.ratio),
            reference=None if self.reference is None else cut(self.reference, self.ratio),
            labels=None if self.labels is None else cut(self.labels, self.ratio),
            transform=_moved(self.transform, row * self.ratio, column * self.ratio),
        )

    def strip(self, core: slice, margin: int = 0) -> tuple[Scene, slice]:
        """Those HS rows with a margin where there is room, and where they lie among its rows."""
        _, height, width = self.hs.shape
        top, bottom = max(0, core.start - margin), min(height, core.stop + margin)
        return self.window(top, 0, bottom - top, width), slice(core.start - top, core.stop - top)

    def select_bands(self, bands: slice | Sequence[int] | np.ndarray) -> Scene:
        """The same scene with only those bands, in that order."""
        chosen = bands if isinstance(bands, slice) else np.asarray(bands)
        reference = None if self.reference is None else self.reference[chosen]
        sensor = self.sensor.of_bands(len(self.hs), chosen)
        return replace(self, hs=self.hs[chosen], reference=reference, sensor=sensor)

    def nearest_bands(self, centres: Sequence[float] = (650.0, 550.0, 470.0)) -> list[int]:
        """The band nearest to each wavelength in nm; by default, to red, green and blue.

        Without wavelengths, the bands are spread over the cube.
        """
        if self.wavelengths is None:
            return np.linspace(self.shape[0] - 1, 0, len(centres)).round().astype(int).tolist()
        return [int(np.abs(self.wavelengths - centre).argmin()) for centre in centres]

    def band_label(self, band: int) -> str:
        """A band's wavelength, as exactly as it is known. `band` counts from 0."""
        if self.wavelengths is None:
            return f"band {band + 1}"
        centre, limit = self.wavelengths[band], self.hs.attrs.get(INFERRED_UP_TO)
        if limit is None:
            return f"{centre:.0f} nm"
        return f"about {round(centre, -1):.0f} nm" if centre <= limit else f"band {band + 1} (SWIR)"

    def middle(self, side: int = 32) -> Scene:
        """At most that many HS pixels a side, with any gaps filled by each image's mean.

        On it a formula needs no care for nodata or for memory.
        """
        sides = [min(length, side) for length in self.hs.shape[1:]]
        top, left = ((n - kept) // 2 for n, kept in zip(self.hs.shape[1:], sides, strict=True))
        part = self.window(top, left, *sides)

        def filled(name: str) -> Any:
            if (array := getattr(part, name)) is None:
                return None
            means = np.nanmean(getattr(self, name).values, axis=(-2, -1), keepdims=True)
            return array.copy(data=np.where(np.isnan(array.values), means, array.values))

        return replace(part, hs=filled("hs"), pan=filled("pan"), reference=filled("reference"))

    def wrap(self, cube: np.ndarray) -> xr.DataArray:
        """Label a cube on the PAN grid with this scene's wavelengths, place and units."""
        self.check_fusion(cube.shape, "the cube")
        labelled = label(cube, self.wavelengths, self.crs, self.transform, self.units)
        return labelled.assign_coords(band_labels(self.hs))

    def check_fusion(self, shape: Sequence[int], what: str) -> None:
        if tuple(shape) != self.shape:
            raise InputError(
                f"{self.name}: {what} has shape {tuple(shape)}, but the scene's bands on its PAN "
                f"grid make (band, y, x) = {self.shape}. Check the order of the axes, and that "
                "both cover the same area and bands."
            )

    def __repr__(self) -> str:
        return (
            f"Scene({self.name!r}, hs={self.hs.shape}, pan={self.pan.shape}, "
            f"sensor={self.sensor.name!r}, reference={self.reference is not None})"
        )


def band_labels(cube: Any) -> dict[str, tuple[str, np.ndarray]]:
    """The coordinates that name a labelled cube's bands."""
    coords = getattr(cube, "coords", {})
    return {
        key: ("band", coords[key].values)
        for key in ("band_name", "colour", "fwhm")
        if key in coords and coords[key].ndim == 1
    }


def band_first(array: Any) -> Any:
    """Put a labelled array's axes in (band, y, x) order; leave anything else as it is."""
    if isinstance(array, xr.DataArray) and {"y", "x"} <= set(array.dims):
        return array if array.dims[-2:] == ("y", "x") else array.transpose(..., "y", "x")
    return array


def _check_shapes(name: str, hs: tuple[int, ...], pan: tuple[int, ...]) -> int:
    shapes = f"{name}: the cube has shape {hs} and the PAN {pan}"
    if 0 in hs or 0 in pan:
        raise InputError(f"{shapes}, so one of them is empty.")
    if len(hs) >= 2 and len(pan) >= 2 and hs[-2] > pan[-2] and hs[-1] > pan[-1]:
        raise InputError(f"{shapes}. They look swapped: give the cube first, then the finer PAN.")
    if len(hs) != 3 or len(pan) not in (2, 3):
        raise InputError(f"{shapes}. The cube must be (band, y, x) and the PAN (y, x).")
    pan = pan[-2:]
    ratio = pan[0] // hs[1]
    if ratio < 2 or pan != (ratio * hs[1], ratio * hs[2]):
        raise InputError(
            f"{shapes}: {pan[0] / hs[1]:.4g} PAN pixels per HS pixel down and "
            f"{pan[1] / hs[2]:.4g} across. The ratio must be one integer of at least 2. Crop both "
            "to their common area, and check that the cube's axes are (band, y, x)."
        )
    return ratio


def _checked_wavelengths(name: str, wavelengths: Any, bands: int) -> np.ndarray | None:
    if wavelengths is None:
        return None
    centres = np.asarray(wavelengths)
    if centres.shape != (bands,):
        raise InputError(f"{name}: {centres.size} wavelengths were given for {bands} bands.")
    if centres.dtype.kind not in "fiu" or not (np.isfinite(centres) & (centres >= 100)).all():
        raise InputError(
            f"{name}: wavelengths must be numbers in nm, and these start with {centres[:3]}. "
            "Multiply micrometres by 1000."
        )
    return centres.astype(float)


def _placed(sensor: Sensor, hs: Any, pan: Any, ratio: int) -> Sensor:
    """The sensor with the phase that the map coordinates of two labelled arrays give."""
    phase = []
    for axis in "yx":
        coarse, fine = (getattr(array, "indexes", {}).get(axis, ()) for array in (hs, pan))
        if sensor.phase or min(len(coarse), len(fine)) < 2:
            return sensor
        first, second = (np.asarray(coarse[:2], float) - fine[0]) / (fine[1] - fine[0])
        if not (abs(second - first - ratio) < 1e-3 and -1 < first < ratio):
            return sensor
        phase.append(round(float(first), 3))
    found = (phase[0], phase[1])
    return sensor if found == sensor.phase_at(ratio) else replace(sensor, phase=found)


def cube_grid(
    transform: Sequence[float] | None, ratio: int, phase: Phase
) -> tuple[float, ...] | None:
    """The affine map of a cube that is sampled at that phase of a PAN's grid."""
    return _moved(transform, phase[0] - (ratio - 1) / 2, phase[1] - (ratio - 1) / 2, ratio)


def _moved(
    transform: Sequence[float] | None, row: float = 0, column: float = 0, scale: int = 1
) -> tuple[float, ...] | None:
    """The affine map of a grid that starts at that pixel and has pixels `scale` times as large."""
    if transform is None:
        return None
    a, b, c, d, e, f = transform[:6]
    east, north = c + a * column + b * row, f + d * column + e * row
    return a * scale, b * scale, east, d * scale, e * scale, north


def label(
    values: Any,
    wavelengths: np.ndarray | None = None,
    crs: str | None = None,
    transform: tuple[float, ...] | None = None,
    units: str | None = None,
    like: Any = None,
) -> xr.DataArray:
    """Name the axes of a cube or an image, and attach what is known. `like` lends its attrs."""
    coords: dict[str, Any] = {}
    if wavelengths is not None:
        coords["wavelength"] = ("band", wavelengths, {"units": "nm"})
    if transform is not None and transform[1] == transform[3] == 0:  # not a rotated grid
        coords["y"] = transform[5] + transform[4] * (np.arange(values.shape[-2]) + 0.5)
        coords["x"] = transform[2] + transform[0] * (np.arange(values.shape[-1]) + 0.5)
    known = {"crs": crs, "transform": transform, "units": units}
    lent = getattr(like, "attrs", {})
    inherited = {k: v for k, v in lent.items() if k not in known and v is not None}
    attrs = inherited | {key: value for key, value in known.items() if value is not None}
    if crs is not None or transform is not None:
        import rioxarray  # noqa: F401 (adds `.rio`, which reads those attributes)
    return xr.DataArray(values, dims=DIMS[-values.ndim :], coords=coords, attrs=attrs)
