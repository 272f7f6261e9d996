"""MRI: the magnitude image of undersampled k-space, to be turned into the full one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.io import loadmat
from torch import Tensor
from torch.nn.functional import interpolate, pad

from illposed._core import spilling
from illposed._core.errors import InputError
from illposed.datasets.fetch import fetch, fetch_if_possible
from illposed.io.images.volumes import Volume, find_volumes, read_volume, resampled, to_image
from illposed.recovery.operators import acceleration_reached, column_mask, to_kspace, zero_filled
from illposed.recovery.tasks.cleaning import namesakes
from illposed.recovery.tasks.crops import Crops, resized
from illposed.recovery.tasks.task import Split, Task, held_out_counts, split_sources

OPEN_VOLUMES = ("mri-ds000031", "mri-robex", "mri-ch2")  # training, validation, test
Sampling = tuple[float, float, str, int]  # acceleration, centre fraction, kind of mask, seed
_MANY_VOLUMES = 8  # with fewer, training slices are zoomed to look like more
_SLICES_PER_VOLUME = 8  # a whole test volume takes the place of this many single slices

_ROLE = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")  # singlecoil_val


def mri_task(
    data: str,
    size: int,
    pairs: int,
    acceleration: float = 4.0,
    centre_fraction: float = 0.08,
    mask: str = "random",
    ixi: bool = False,
    data_seed: int = 0,
) -> Task:
    """One mask serves every slice of a width, since the methods assume one operator.

    With `ixi`, its twenty subjects take the place of the three open heads, where they can be had.
    """
    sampling = (acceleration, centre_fraction, mask, data_seed)
    columns = column_mask(size, *sampling)
    if data:
        folder = fetch(data) if data == "fastmri" else Path(data).expanduser()
        parts, subjects, notes = split_volumes(folder)
        origin = f"{subjects} subjects in {folder.name}"
    elif ixi and (found := fetch_if_possible("ixi")):
        (parts, subjects, _), notes = split_volumes(found), []
        parts = [parts[0][4:], parts[1], parts[0][:4] + parts[2]]  # so that eight are tested
        origin = f"{subjects} IXI heads with simulated k-space, standing in for fastMRI's knees"
    else:
        parts = [find_volumes(fetch(name)) for name in OPEN_VOLUMES]
        notes = ["Left out: the IXI subjects, which could not be fetched."] if ixi else []
        origin = "three open head volumes with simulated k-space, standing in for fastMRI's knees"
    counts, used = held_out_counts(pairs), set[str]()
    whole = not any(map(_is_nifti, parts[2]))
    training = _split(parts[0], counts[0], size, sampling, used, vary=len(parts[0]) < _MANY_VOLUMES)
    if all(map(_is_nifti, parts[0])):
        training = replace(training, more=_shifted(training, columns))
    validation = _split(parts[1], counts[1], size, sampling, used)
    if whole:
        scored = parts[2][: max(2, counts[2] // _SLICES_PER_VOLUME)]
        test = _split(scored, None, size, sampling, used)
        notes.append(f"{len(scored)} of {len(parts[2])} held-out volumes are scored, each whole.")
    else:
        test = _split(parts[2], counts[2], size, sampling, used)
    notes += sorted(used)
    return Task(
        "MRI",
        training,
        validation,
        test,
        f"{size}-pixel slices of {origin}",
        aligned=True,
        measure=lambda x, _=0: zero_filled(to_kspace(x), columns),
        notes=tuple(notes),
        dataset="fastmri" if data == "fastmri" else "",
        whole_volumes=whole,
    )


def real_kspace() -> Tensor | None:
    """One slice as a scanner measured it, phase and noise included, if it can be had.

    Args:

    Examples:
        >>> kspace = recovery.real_kspace()
        >>> kspace is None or kspace.is_complex()
        True
    """
    folder = fetch_if_possible("kspace-slice")
    if folder is None:
        return None
    return torch.from_numpy(loadmat(next(folder.glob("*.mat")))["data"].astype(np.complex64))


def undersampled_images(volume: Volume, size: int, sampling: Sampling | None) -> Tensor:
    """(slice, 1, size, size) from raw k-space, which is cut to that size and only then masked.

    What is undersampled already is not masked again.
    """
    assert volume.kspace is not None
    shape = (min(size, volume.crop[0]), min(size, volume.crop[1]))
    kspace = resampled(volume.kspace, volume.crop, shape)
    if volume.mask is None and sampling is not None:
        kspace = kspace * column_mask(shape[1], *sampling).numpy()
    images = torch.from_numpy(to_image(kspace, shape))
    return (images if shape == (size, size) else resized(images, (size, size)))[:, None]


def own_acceleration(volume: Volume, size: int) -> float:
    """That of a file's own mask, over the frequencies that an image of this size holds."""
    if volume.mask is None:
        return 1.0
    width = len(volume.mask)
    kept = min(width, round(width * size / volume.crop[1]))
    return acceleration_reached(torch.from_numpy(volume.mask[width // 2 - kept // 2 :][:kept]))


def _shifted(training: Split, columns: Tensor) -> Crops:
    """The same slices, moved by up to a sixteenth and mirrored, and measured again."""
    size, slices = training.x.shape[-1], defaultdict(list)
    for source, image in zip(training.sources, pad(training.x, [size // 16] * 4), strict=True):
        slices[source].append(image)
    return Crops(slices, size, lambda x, _: zero_filled(to_kspace(x), columns))


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def _acceleration_note(volume: Volume, size: int, sampling: Sampling) -> str:
    if volume.mask is not None:
        reached = own_acceleration(volume, size)
        return f"Files that came undersampled keep their own mask, of acceleration {reached:.1f}."
    width = size if volume.kspace is None else min(size, volume.crop[1])
    reached = acceleration_reached(column_mask(width, *sampling))
    return f"At {width} columns, the {sampling[2]} mask reaches an acceleration of {reached:.2f}."


def _split(
    paths: Sequence[Path],
    count: int | None,
    size: int,
    sampling: Sampling,
    notes: set[str],
    vary: bool = False,
) -> Split:
    """`count` slices, spread over the volumes; if None, every slice."""
    ys, xs, ranges = list[Tensor](), list[Tensor](), []
    sources: list[str] = []
    paths = paths[:count]
    for path in paths:
        wanted = -(-count // len(paths)) if count else None
        volume = read_volume(path, None if _is_nifti(path) else wanted)
        assert volume.target is not None and volume.data_range is not None
        notes.add(_acceleration_note(volume, size, sampling))
        if volume.kspace is None:
            x = square_slices(volume, wanted or len(volume.target), size, vary)
            y, peak = zero_filled(to_kspace(x), column_mask(size, *sampling)), float(x.max())
        else:
            y = undersampled_images(volume, size, sampling)
            if volume.mask is None:  # the same k-space, so that only the mask lies between them
                x = undersampled_images(volume, size, None)
            else:
                x = resized(torch.from_numpy(volume.target), (size, size))[:, None]
            peak = volume.data_range if count else float(x.max())
        scale = float(y.max())  # known without the target
        if not scale > 0:
            raise InputError(f"{path}: its central slices are blank. Leave it out.")
        ys += (y / scale).split(1)
        xs += (x / scale).split(1)
        sources += [str(path) if volume.name in sources else volume.name] * len(x)
        ranges += [peak / scale] * len(x)
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(sources)))[:count]
    named = [sources[n] for n in order]
    y, x = (spilling.gathered((side[n] for n in order), len(order)) for side in (ys, xs))
    return Split(y, x, named, torch.tensor(ranges)[order])


def square_slices(volume: Volume, count: int, size: int, vary: bool) -> Tensor:
    """Square slices along all three axes. If `vary`, they are also zoomed and moved."""
    voxels, random = torch.as_tensor(volume.target), np.random.default_rng(0)
    lengths = np.multiply(voxels.shape, volume.spacing or 1.0)
    shape = np.maximum(1, np.round(lengths / lengths.max() * max(voxels.shape))).astype(int)
    voxels = interpolate(voxels[None, None], shape.tolist(), mode="trilinear")[0, 0]
    axes = [axis for axis in range(3) if np.delete(shape, axis).min() >= shape.max() / 3] or [0]
    slices = []
    for number in range(count):
        axis = axes[number % len(axes)]
        image = voxels.select(axis, int((0.2 + 0.6 * (number + 0.5) / count) * shape[axis]))
        image = image.flip(0) if axis else image  # the volume runs from the feet up
        down, across = (max(image.shape) - length for length in image.shape)
        image = pad(image, (across // 2, across - across // 2, down // 2, down - down // 2))
        if vary:
            side = max(1, int(len(image) * random.uniform(0.8, 1)))
            top, left = random.integers(len(image) - side + 1, size=2)
            image = image[top : top + side, left : left + side]
        slices.append(resized(image[None], (size, size)))
    return torch.stack(slices)


def split_volumes(folder: Path) -> tuple[list[list[Path]], int, list[str]]:
    """Training, validation and test files, the number of their subjects, and notes."""
    subject, middle, notes = {}, dict[str, np.ndarray](), []
    for path in find_volumes(folder):
        volume = read_volume(path, slices=1)
        if volume.target is None:
            notes.append(f"{path.name} has no target, so it is neither learned from nor scored.")
        else:
            subject[path] = volume.subject
            middle.setdefault(volume.subject, volume.target[:, ::2, ::2].copy())
    same = namesakes(middle)
    subject = {path: same[name] for path, name in subject.items()}
    if copies := sum(name != first for name, first in same.items()):
        notes.append(f"{copies} volumes are copies of another, and count as its subject.")
    if len(notes) > 3:
        notes = [f"{len(notes)} files have no target, so they are neither learned from nor scored."]
    roles: dict[str, list[Path]] = {}
    for path in subject:
        found = _ROLE.findall(path.relative_to(folder).parent.as_posix().lower())
        roles.setdefault(found[-1] if found else "", []).append(path)
    if "train" in roles and roles.keys() & {"val", "test"}:
        parts, said = _official(folder, roles, subject)
    else:
        named = split_sources(list(subject.values()), f"{folder}, in which copies count as one,")
        parts = [[p for name in part for p in subject if subject[p] == name] for part in named]
        said = ["There is no pair of train and val folders, so the split is our own, by subject."]
    used = [path for part in parts for path in part]
    if unused := len(subject) - len(used):
        said.append(
            f"{unused} volume(s) were left out: outside those folders, or of a held-out subject."
        )
    return parts, len({subject[path] for path in used}), notes + said


def _official(
    folder: Path, roles: dict[str, list[Path]], subject: dict[Path, str]
) -> tuple[list[list[Path]], list[str]]:
    """fastMRI's test files have no targets, so its val is scored, and must not tune anything."""

    def without(paths: list[Path], held_out: list[Path]) -> list[Path]:
        subjects = {subject[path] for path in held_out}
        return [path for path in paths if subject[path] not in subjects]

    scored = "test" if "test" in roles else "val"
    test = roles[scored]
    training, validation = without(roles["train"], test), without(roles.get("val", []), test)
    tuning = "val" if validation else "a part of train"
    if not validation:
        names = sorted({subject[path] for path in training})
        chosen = set(names[::-8])
        validation = [path for path in training if subject[path] in chosen]
    if not (training := without(training, validation)):
        raise InputError(
            f"{folder}: the train folder needs two subjects that are not scored, one to learn "
            "from and one to choose settings with. Add volumes to it."
        )
    said = f"The folders' split is kept: {scored} is scored, and {tuning} chooses settings."
    return [training, validation, test], [said]
