"""A reader's own (measurement, target) pairs, from an instrument whose operator is unknown.

Numbers are kept as they are stored, whatever the type of the file. The axis that counts the images
comes first in NumPy, and last in MATLAB.
"""

import math
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from illposed._core.errors import InputError
from illposed.io.arrays import DiskArray, open_arrays
from illposed.io.guards import check_fits, decode, files_under
from illposed.io.images import pictures
from illposed.io.images.pictures import read_pages

Array = Any  # of NumPy or of torch: axes are only swapped
FIRST, LAST = 0, -1
_ROUGHER = 2  # times as much change from image to image as from pixel to pixel
_SAMPLE = 64  # entries of each axis that are enough to tell

_NAMES = {"measurements": ("measurements", "measurement"), "targets": ("targets", "target")}
_OTHER_UNITS = 8  # times the peak
_GROUPS = ("groups", "group")
_ARRAY_SUFFIXES = (".npy", ".npz", ".h5", ".hdf5", ".mat")


@dataclass(frozen=True)
class Expected:
    """The measurements that a model takes: their (C, H, W), and their length if vectors."""

    shape: tuple[int, ...]
    length: int | None = None

    def fits(self, batch: Array) -> bool:
        parts = 2 if "complex" in str(batch.dtype) else 1  # each takes a channel
        if batch.ndim != 2:
            return (parts * batch.shape[1], *batch.shape[2:]) == self.shape
        side = math.ceil(math.sqrt(batch.shape[1]))  # vectors are folded into squares
        return self.shape == (parts, side, side) and self.length in (None, batch.shape[1])

    def fits_inside(self, batch: Array) -> bool:
        """Whether these are images with the same channels, and at least as large."""
        if batch.ndim != 4 or self.length:
            return self.fits(batch)
        return self.fits(batch[..., : self.shape[1], : self.shape[2]])


def as_batch(values: Array, end: int = FIRST) -> Array:
    """(N, M) or (N, C, H, W), of an array whose images are counted by the axis at that end."""
    batch = _last_to(values, 0) if end == LAST else values
    if batch.ndim == 3:
        return batch[:, None]
    if batch.ndim == 4 and (end == LAST or batch.shape[3] <= 4 < batch.shape[1]):
        return _last_to(batch, 1)
    return batch


def end_of_pairs(
    name: str, targets: np.ndarray, counts: set[int], is_matlab: bool, groups: int | None
) -> tuple[int, bool]:
    """The end of `targets` that counts the pairs, and whether something speaks for the other.

    `counts` are the numbers of pairs that the measurements allow.
    """
    possible = [end for end in (FIRST, LAST) if targets.shape[end] in counts]
    if len(stated := [end for end in possible if targets.shape[end] == groups]) == 1:
        return stated[0], False
    votes = [_by_shape(targets), _by_content(targets)]
    if not is_matlab:
        is_last = FIRST not in votes and votes.count(LAST) + (possible == [LAST]) >= 2
        return (LAST, False) if is_last else (FIRST, LAST in votes)
    ends = {vote for vote in votes if vote is not None} or set(possible or [LAST])
    if len(ends) > 1:
        raise InputError(
            f"{name} holds targets of {_times(targets)}, which may be {len(targets)} pairs along "
            f"the first axis or {targets.shape[-1]} along the last. Add an array `groups` with "
            "one number per pair, or save the images as H×W×C×N."
        )
    return ends.pop(), False


def as_measurements(
    name: str, values: Array, expected: Expected, is_matlab: bool = False
) -> tuple[Array, int | None]:
    """The batch that fits the model, and the end that counts it: None for one measurement."""
    readings: dict[int | None, Array] = {}
    if values.ndim >= 2:
        is_exact = values.ndim == 4 and expected.fits(values)  # though it may be only 4 wide
        readings[FIRST] = values if is_exact else as_batch(values)
    if values.ndim <= 3:
        readings[None] = as_batch(values[None])
    if values.ndim >= 2:
        readings[LAST] = as_batch(values, LAST)
    if values.ndim == 3 and not expected.fits_inside(readings[None]):
        readings[None] = as_batch(values[..., None], LAST)  # H×W×C, with many channels
    ends = [end for end, batch in readings.items() if expected.fits(batch)]
    if not ends:
        ends = [end for end, batch in readings.items() if expected.fits_inside(batch)]
    if not ends:
        taken = f"(N, channel, y, x) = (N, {str(expected.shape)[1:]}"
        raise InputError(
            f"{name} has shape {tuple(values.shape)}, but the model was trained on "
            f"{f'vectors of {expected.length} numbers' if expected.length else taken}. "
            "Give it the same instrument's measurements."
        )
    end = ends[0]
    if is_matlab and ends == [FIRST, LAST] and (values.ndim > 2 or expected.length):
        end = _by_content(values) if values.ndim > 2 else None
        if end is None:
            raise InputError(
                f"{name} is {_times(values)}, so its first or its last axis may count the "
                "measurements. Save them as H×W×C×N, or in two files of other counts."
            )
    return readings[end], end


def axis_note(name: str, values: np.ndarray, end: int) -> str:
    batch = as_batch(values, end)
    each = "×".join(map(str, batch.shape[1:]))
    return (
        f"{name} ({_times(values)}) were taken along the {'last' if end else 'first'} axis: "
        f"{len(batch)} of {each} ({'numbers' if batch.ndim == 2 else 'channel, y, x'})."
    )


def _last_to(values: Array, place: int) -> Array:
    for axis in range(values.ndim - 1, place, -1):
        values = values.swapaxes(axis, axis - 1)
    return values


def _times(values: np.ndarray) -> str:
    return "×".join(map(str, values.shape))


def _by_shape(values: np.ndarray) -> int | None:
    """Images have more than a few rows and columns and few channels, and are often square."""

    def likeness(end: int) -> tuple[bool, ...]:
        channels, height, width = as_batch(values, end).shape[1:]
        return min(height, width) > 4, channels <= 4, height == width

    return None if likeness(FIRST) == likeness(LAST) else max((FIRST, LAST), key=likeness)


def _by_content(values: np.ndarray) -> int | None:
    """Neighbouring pixels are more alike than neighbouring images."""
    middle = tuple(slice(max(0, (n - _SAMPLE) // 2), (n + _SAMPLE) // 2) for n in values.shape)
    ends = []
    for end in (FIRST, LAST):
        batch = as_batch(values[middle].real, end).astype(np.float64)
        if min(len(batch), *batch.shape[2:]) > 4:
            across, *within = (np.square(np.diff(batch, axis=a)).mean() for a in (0, 2, 3))
            ends += [end] if across > _ROUGHER * max(within) else []
    return ends[0] if len(ends) == 1 else None


@dataclass(frozen=True, eq=False)
class Pairs:
    names: list[str]
    groups: list[str]  # pairs of one group (a specimen, say) belong on one side of a split
    measurements: np.ndarray  # float32 or complex64 (N, C, H, W), or (N, M) for vectors
    targets: np.ndarray  # float32 (N, C, H, W)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Side:
    """Measurements or targets, with one entry in each list for each of them."""

    values: np.ndarray
    names: list[str]
    files: list[str]  # under the folder, without the suffix
    whites: list[float]  # the largest value of the file's bit depth; 1 for floats
    notes: list[str] = field(default_factory=list)
    path: Path | None = None  # of the first picture


def holds_pairs(path: Path | str) -> bool:
    """Whether a folder or an array file has both measurements and targets in it."""
    path = Path(path).expanduser()
    if path.is_dir():
        return all(_child(path, role) for role in _NAMES)
    return _is_array(path) and all(_named(open_arrays(path), role) for role in _NAMES)


def read_pairs(path: Path | str) -> Pairs:
    """Files are matched by name, and arrays and pages by position."""
    path = Path(path).expanduser()
    if not holds_pairs(path):
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
        raise InputError(
            f"{path} does not hold pairs. Give a folder with measurements/ and targets/ in it, "
            "or an .npz, .h5 or .mat file with arrays of those two names."
        )
    places = _place(path, "measurements"), _place(path, "targets")
    groups = _stored_groups(path, places)
    if places[0].is_dir() and places[1].is_dir():
        measured, wanted = _matched_files(*places)
    else:
        measured, wanted = _matched_positions(*places, len(groups) or None)
    if wanted.values.ndim != 4:
        raise _vectors(places[1])
    if np.iscomplexobj(wanted.values):
        raise InputError(f"{places[1]} holds complex targets. Save their magnitudes.")
    if len(measured.names) != len(wanted.names):
        raise InputError(
            f"{places[0]} has {len(measured.names)} measurements and {places[1]} has "
            f"{len(wanted.names)} targets. {' '.join(wanted.notes)} Give one of each per pair, "
            "with the pairs along the same axis.".replace("  ", " ")
        )
    if groups and len(groups) != len(wanted.names):
        raise InputError(
            f"{path} has {len(groups)} groups for {len(wanted.names)} pairs. Give one per pair."
        )
    sources = measured.files if len(set(measured.files)) > 1 else measured.names
    groups = groups or [PurePosixPath(name).parts[0] for name in sources]
    notes = (*measured.notes, *wanted.notes)
    return Pairs(measured.names, groups, measured.values, wanted.values, notes)


def pairs_of_arrays(measurements: Any, targets: Any, groups: Any = None) -> Pairs:
    """The same from arrays or tensors in memory, whose first axis counts the pairs."""
    y, x = (
        _checked(np.asarray(v.detach().cpu() if hasattr(v, "detach") else v), f"`{name}`")[0]
        for name, v in (("measurements", measurements), ("targets", targets))
    )
    if x.ndim < 3 or np.iscomplexobj(x) or y.ndim < 2:
        raise InputError(
            f"The measurements have shape {y.shape} and the targets {x.shape}. Give real images, "
            "(N, H, W) or (N, C, H, W), as targets, and at least (N, M) measurements."
        )
    names = _numbers(len(x))
    groups = names if groups is None else list(map(str, np.asarray(groups).ravel().tolist()))
    if not len(y) == len(x) == len(groups):
        raise InputError(
            f"There are {len(y)} measurements, {len(x)} targets and {len(groups)} groups. Give one "
            "of each per pair, along the first axis."
        )
    y, x = (np.ascontiguousarray(as_batch(values, FIRST)) for values in (y, x))
    return Pairs(names, groups, y, x)


def read_measurements(path: Path | str, expected: Expected) -> list[Side]:
    """Measurements alone, a file at a time. The shape that a model expects tells their axes."""
    path = _place(Path(path).expanduser(), "measurements")
    if not _is_array(path):
        files = _files(path)
        first = _read_file(next(iter(files.values())), expected)[0]
        check_fits(path, 2 * len(files) * first.nbytes, "Use fewer or smaller files.")
        return [_read_files({name: file}, expected) for name, file in files.items()]
    values, white = _load(path, "measurements")
    batch, end = as_measurements(str(path), values, expected, _is_matlab(path))
    if end is None:
        return [Side(batch, [path.stem], [path.stem], [white])]
    is_said = end == LAST or _is_matlab(path)
    return [_numbered(batch, white, [axis_note("Measurements", values, end)] if is_said else [])]


def read_unpaired(path: Path | str, one: tuple[int, ...] = ()) -> list[Side]:
    """Measurements that no model describes. `one` is the shape of a single one, if it is known."""
    path, sides = _place(Path(path).expanduser(), "measurements"), []
    one = tuple(length for length in one if length > 1)
    for name, file in ({path.stem: path} if _is_array(path) else _files(path)).items():
        if not _is_array(file):
            sides.append(_read_files({name: file}))
            continue
        values, white = _load(file, "measurements")
        values = values.squeeze()
        is_image = values.ndim < 3 or (values.ndim == 3 and values.shape[2] <= 4 < len(values))
        ends = [end for end in (FIRST, LAST) if np.delete(values.shape, end).tolist() == list(one)]
        if values.shape == one or (is_image and not (one and ends)):
            sides.append(Side(values[None], [name], [name], [white]))
            continue
        end = (ends or [FIRST, LAST])[-1 if _is_matlab(file) else 0]
        batch = np.moveaxis(values, end, 0)
        names = [n if file == path else f"{name}-{n}" for n in _numbers(len(batch))]
        axis = "last" if end else "first"
        note = f"{file.name} holds {len(batch)} measurements along its {axis} axis."
        sides.append(Side(batch, names, names, [white] * len(batch), [note]))
    return sides


def read_array(path: Path, name: str) -> np.ndarray:
    """One picture, or a file's only array, or the one of that name."""
    if path.suffix.lower() in pictures.SUFFIXES:
        return read_pages(path).values.squeeze()
    return _load(path, name)[0]


def _is_array(path: Path) -> bool:
    return path.suffix.lower() in _ARRAY_SUFFIXES and not path.is_dir()


def _is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _child(folder: Path, role: str) -> Path | None:
    named = [p for p in sorted(folder.iterdir()) if p.stem.lower() in _NAMES[role]]
    stacks = [p for p in named if p.suffix.lower() in (".tif", ".tiff")]
    return next(iter([p for p in named if p.is_dir() or _is_array(p)] + stacks), None)


def _place(path: Path, role: str) -> Path:
    return (path.is_dir() and _child(path, role)) or path


def _named(arrays: dict[str, DiskArray], role: str) -> DiskArray | None:
    return next(
        (array for key, array in arrays.items() if key.lower() in _NAMES.get(role, [role])), None
    )


def _files(folder: Path) -> dict[str, Path]:
    """Pictures and .npy files by their path under the folder, without the suffix."""
    found: dict[str, Path] = {}
    for path in files_under(folder, (*pictures.SUFFIXES, ".npy")):
        name = path.stem if path == folder else path.relative_to(folder).with_suffix("").as_posix()
        if found.setdefault(name, path) != path:
            raise InputError(f"{found[name]} and {path} have the same name. Rename one of them.")
    if not found:
        raise InputError(f"{folder} holds no pictures or .npy files. Check the folder.")
    return found


def _matched_files(measurements: Path, targets: Path) -> tuple[Side, Side]:
    found = _files(measurements), _files(targets)
    names = [name for name in found[0] if name in found[1]]
    if not names:
        raise InputError(
            f"No file in {measurements} has a namesake in {targets} (for example "
            f"{next(iter(found[0]))} and {next(iter(found[1]))}). "
            "Give both files of a pair one name."
        )
    measured, wanted = (_read_files({name: files[name] for name in names}) for files in found)
    if measured.files != wanted.files:
        name = next(n for n in names if measured.files.count(n) != wanted.files.count(n))
        raise InputError(
            f"{found[0][name]} has {measured.files.count(name)} pages and {found[1][name]} has "
            f"{wanted.files.count(name)}. Each page is one pair: give both as many."
        )
    if alone := sorted(found[0].keys() ^ found[1].keys()):
        left_out = f"Files without a partner were left out ({len(alone)}): {', '.join(alone[:5])}."
        measured.notes.insert(0, left_out)
    return measured, wanted


def _matched_positions(measurements: Path, targets: Path, groups: int | None) -> tuple[Side, Side]:
    measured = None if _is_array(measurements) else _read_files(_files(measurements))
    y, y_white = (measured.values, 1) if measured else _load(measurements, "measurements")
    counts = {len(y)} if measured else {y.shape[FIRST], y.shape[LAST]}
    if _is_array(targets):
        x, white = _load(targets, "targets")
        if x.ndim < 3:
            raise _vectors(targets)
        end, doubt = end_of_pairs(str(targets), x, counts, _is_matlab(targets), groups)
        is_said = doubt or end == LAST or _is_matlab(targets)
        notes = [axis_note("Targets", x, end)] if is_said else []
        wanted = _numbered(as_batch(x, end), white, notes)
    else:
        wanted = _read_files(_files(targets))
        end = LAST if _is_matlab(measurements) else FIRST
    if measured:
        return measured, wanted
    if y.ndim < 2:
        raise InputError(f"{measurements} holds one vector. Give a measurement for each target.")
    # Vectors are often rows even in MATLAB, and another file may follow another custom.
    is_free = _is_matlab(measurements) and (y.ndim == 2 or measurements != targets)
    other = FIRST if end == LAST else LAST
    if (is_free or _is_matlab(targets) != _is_matlab(measurements)) and (
        y.shape[end] != len(wanted.names) == y.shape[other]
    ):
        end = other
    is_said = end == LAST or _is_matlab(measurements)
    notes = [axis_note("Measurements", y, end)] if is_said else []
    return _numbered(as_batch(y, end), y_white, notes), wanted


def _numbers(count: int) -> list[str]:
    return [f"{number:0{len(str(count - 1))}}" for number in range(count)]


def _numbered(batch: np.ndarray, white: float, notes: list[str]) -> Side:
    names = _numbers(len(batch))
    return Side(np.ascontiguousarray(batch), names, names, [white] * len(batch), notes)


def _read_files(files: dict[str, Path], expected: Expected | None = None) -> Side:
    batches: list[np.ndarray] = []
    names, sources, whites, notes = [], [], [], []
    first = next(iter(files.values()))
    for name, path in files.items():
        batch, white = _read_file(path, expected)
        if not batches:
            check_fits(path.parent, 2 * len(files) * batch.nbytes, "Use fewer or smaller files.")
        elif batch.shape[1:] != batches[0].shape[1:]:
            raise InputError(
                f"{path} has shape {batch.shape[1:]} but {first.name} has {batches[0].shape[1:]}. "
                "One instrument gives one shape: crop or convert the files to match."
            )
        batches.append(batch)
        names += [f"{name}-{page}" for page in _numbers(len(batch))] if len(batch) > 1 else [name]
        sources += [name] * len(batch)
        whites += [white] * len(batch)
    if len(names) > len(files):
        notes.append(f"{first if len(files) == 1 else first.parent}: {len(names)} pages were read.")
    peaks = dict.fromkeys(whites, 0.0)
    for white, image in zip(whites, (image for batch in batches for image in batch), strict=True):
        peaks[white] = max(peaks[white], float(np.abs(image).max())) if len(peaks) > 1 else 1
    if max(peaks.values()) > _OTHER_UNITS * min(peaks.values()):
        raise InputError(
            f"The files beside {first} differ in bit depth and in units: some reach "
            f"{min(peaks.values()):g} and others {max(peaks.values()):g}. Convert them to one."
        )
    return Side(np.concatenate(batches), names, sources, whites, notes, first)


def _read_file(path: Path, expected: Expected | None) -> tuple[np.ndarray, float]:
    if path.suffix.lower() in pictures.SUFFIXES:
        pages, white = read_pages(path)
        if expected is None or expected.fits(pages):
            return pages, white
        if expected.fits(pages.swapaxes(0, 1)) and pages.shape[:2] == (expected.shape[0], 1):
            return pages.swapaxes(0, 1), white  # a page for each channel
        return as_measurements(str(path), pages, expected)[0], white
    values, white = _load(path, "measurements")
    if expected:
        return as_measurements(str(path), values, expected)[0], white
    if values.ndim > 3:
        raise InputError(f"{path} has shape {values.shape}. In a folder, save one image per file.")
    return as_batch(values[None]), white


def _load(path: Path, role: str) -> tuple[np.ndarray, float]:
    arrays = open_arrays(path)
    stored = next(iter(arrays.values())) if len(arrays) == 1 else _named(arrays, role)
    if stored is None:
        raise InputError(f"{path} has no array named {role}, only {', '.join(arrays)}. Rename it.")
    return _checked(stored.load(), path)


def _checked(values: np.ndarray, path: Path | str) -> tuple[np.ndarray, float]:
    if values.dtype.names == ("real", "imag"):  # as MATLAB 7.3 stores complex numbers
        values = values["real"] + 1j * values["imag"]
    if values.dtype.kind not in "uifbc" or not 1 <= values.ndim <= 4 or not values.size:
        raise InputError(
            f"{path} holds {values.dtype} of shape {values.shape}. Give numbers as (N, M), "
            "(N, H, W) or (N, C, H, W)."
        )
    has_depth = values.dtype.kind == "u" and values.dtype.itemsize <= 2
    white = np.iinfo(values.dtype).max if has_depth else 1
    values = values.astype(np.complex64 if np.iscomplexobj(values) else np.float32)
    if not np.isfinite(values).all():
        raise InputError(f"{path} has NaN or infinite values. Fill them, or leave those out.")
    return values, white


def _vectors(path: Path) -> InputError:
    return InputError(f"{path} holds vectors, but targets are images. Save them as (N, H, W).")


def _stored_groups(path: Path, places: tuple[Path, Path]) -> list[str]:
    """An array `groups` in either side's file, or a file of that name beside the two."""
    beside = [p for p in sorted(path.glob("*")) if p.stem.lower() in _GROUPS and p.is_file()]
    if beside and not any(map(_is_array, beside)):
        raise InputError(f"{beside[0]} is not an array file. Save the groups as groups.npy.")
    for file in filter(_is_array, (*beside, *places)):
        arrays = open_arrays(file)
        is_all = file in beside and len(arrays) == 1
        if named := [array for key, array in arrays.items() if is_all or key.lower() in _GROUPS]:
            groups = named[0].load().ravel().tolist()
            return [decode(group) if isinstance(group, bytes) else str(group) for group in groups]
        if file in beside:
            raise InputError(f"{file} has no array named groups. Give one number for each pair.")
    return []
