"""Neurons seen through a simulated lensless endoscope: a coded mask before a multicore fibre.

The number of cores, the bundle's diameter and the distance to the object are the paper's. It
gives no other figure, so the rest are plausible choices. Lengths are in micrometres.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn.functional import interpolate

from illposed._core.errors import InputError
from illposed.datasets.fetch import fetch, fetch_if_possible
from illposed.io.images.pictures import find_pictures, read_pages, read_pictures
from illposed.recovery.networks.frame import shrink
from illposed.recovery.tasks.cleaning import without_copies
from illposed.recovery.tasks.crops import Crops, cropped_splits, with_short_side
from illposed.recovery.tasks.task import Task, split_sources

_ZOOMS = (3, 4, 6)  # the short side of a reader's picture, in fields of view
# The mask resolves about a fifteenth of the field, so the open specimens are enlarged
# until their branches are about that wide.
_OPEN_ZOOMS = {"neurites": (24, 32), "tracing": (10, 14), "cortex": (4, 6), "": (8, 10)}
_LEAST_MEAN = 0.02  # so that a field of view shows something
_CANVAS = 1536
_PART_OF_NEURITES = (0, 2, 2, 2, 0, 2)  # two train and four test

BUNDLE_RADIUS, CORE_PITCH, CORE_JITTER, GAIN_SPREAD = 135.0, 3.32, 0.3, 0.1
FIELD_OF_VIEW = 192.0
TO_MASK, TO_CORES = 100.0, 300.0  # object to mask, mask to cores
MASK_CELL, MASK_WIDTH, GRID_STEP = 10.0, 320.0, 0.5
WAVELENGTHS = (0.50, 0.52, 0.54)
APERTURE = 0.35
READ_NOISE = 2.0  # photons
_MANY_PHOTONS = 1000


def optics_task(
    data: str,
    size: int,
    pairs: int,
    photons: float = 10_000.0,
    gap: float = TO_CORES,
    cell: float = MASK_CELL,
    neurites: bool = False,
    finest: int = 0,
    data_seed: int = 0,
) -> Task:
    """`photons` is what a core would count if the whole field of view had brightness 1.

    `gap` and `cell` place the mask, as in `build_fibre`. With `neurites`, six more open
    scenes join the specimens, where they can be had. Images larger than `finest`, if that is
    given, are simulated at that size and enlarged. The task's `measure` also takes `photons`.
    """
    side = min(size, finest or size)
    fibre, skipped = build_fibre(side, data_seed, gap, cell), {}  # type: ignore[var-annotated]

    def measure(x: Tensor, seed: int = 0, photons: float = photons) -> Tensor:
        y = photograph(fibre, shrink(x, (side, side)), photons, seed)
        return interpolate(y, size, mode="nearest-exact")

    if data:
        read = read_pictures(find_pictures(data), 1, skipped)
        specimens = without_copies({str(path): [p[0] for p in pages] for path, pages in read})
        parts, origin = split_sources(list(specimens), data), f"the pictures in {Path(data).name}"
        zooms: dict[str, tuple[int, ...]] = dict.fromkeys(specimens, _ZOOMS)
    else:
        specimens, parts = _open_specimens()
        if neurites and (folder := fetch_if_possible("neurites")):
            scenes = read_pictures(find_pictures(folder), 1)
            for (path, pages), part in zip(scenes, _PART_OF_NEURITES, strict=True):
                specimens[f"neurites {path.stem}"] = [pages[0][0]]
                parts[part].append(f"neurites {path.stem}")
            parts[2].extend(parts[0].pop(1) for _ in range(2))  # tracings, so that eight test
        elif neurites:
            skipped["neurites"] = "the six neurite scenes, which could not be fetched."
        origin = "open neuron images and rendered tracings"
        zooms = {name: _OPEN_ZOOMS.get(name.split()[0], _OPEN_ZOOMS[""]) for name in specimens}
    pictures = {
        name: [with_short_side(p, n * side) for p in map(_stretched, planes) for n in zooms[name]]
        for name, planes in specimens.items()
    }
    crops = Crops(pictures, side, measure, True, _LEAST_MEAN, size)
    training, validation, test = cropped_splits(crops, parts, pairs, data_seed)
    return Task(
        "optics",
        training,
        validation,
        test,
        f"{size}-pixel crops of {origin}, through a simulated endoscope",
        measure=measure,
        whitened=128,
        notes=tuple(f"Left out: {reason}" for reason in skipped.values()),
    )


def render_tracing(path: Path) -> list[np.ndarray]:
    """An SWC file's branches as lines, seen along each of the three axes."""
    nodes = np.loadtxt(path, ndmin=2)  # id, type, x, y, z, radius, parent
    row_of = {int(node): row for row, node in enumerate(nodes[:, 0])}
    links = [(row, row_of[int(up)]) for row, up in enumerate(nodes[:, 6]) if int(up) in row_of]
    views = []
    for axes in ([2, 3], [2, 4], [3, 4]):
        points = nodes[:, axes] - nodes[:, axes].min(axis=0)
        points *= (_CANVAS - 1) / points.max()
        canvas = Image.new("L", (_CANVAS, _CANVAS))
        pen = ImageDraw.Draw(canvas)
        for child, parent in links:
            pen.line([tuple(points[child]), tuple(points[parent])], fill=255, width=5)
        views.append(np.asarray(canvas, np.float32))
    return views


def _open_specimens() -> tuple[dict[str, list[np.ndarray]], tuple[list[str], list[str], list[str]]]:
    """Each split gets a real specimen and at least one tracing."""
    stained = fetch("neurons-fluorescence")
    ((_, (fibres,)),) = read_pictures([fetch("neurons-fibres") / "test.jpg"], 1)
    specimens = {
        "cortex": list(np.concatenate(read_pages(stained / "neocortex-3Ch.tiff").values)),
        "nerve fibres": list(fibres),
        "cultured neuron": list(np.concatenate(read_pages(stained / "neuron-4Ch.tiff").values)),
    }
    traced = {
        f"tracing {p.stem}": render_tracing(p)
        for p in sorted(fetch("neurons-traced").glob("*.swc"))
    }
    *first, checked, tested = traced
    parts = ["cortex", *first], ["nerve fibres", checked], ["cultured neuron", tested]
    return specimens | traced, parts


def _stretched(plane: np.ndarray) -> Tensor:
    """The background at 0 and the brightest structures at 1."""
    low, high = np.percentile(plane, [20, 99.8])
    return torch.from_numpy((plane - low) / max(high - low, 1e-12)).float().clamp(0, 1)[None]


@dataclass(frozen=True)
class Fibre:
    cores: Tensor  # (core, 2): y and x
    mask: Tensor  # (cell, cell): 1 where open
    matrix: Tensor  # (core, pixel), scaled so that a row sums to 1 on average
    size: int


def check_geometry(gap: float, cell: float) -> None:
    if not (0 < gap < math.inf and 1 <= cell <= MASK_WIDTH / 2 and cell % GRID_STEP == 0):
        raise InputError(
            f"gap is {gap} µm and cell {cell} µm. Give a gap above 0, and a cell from 1 to "
            f"{MASK_WIDTH / 2:g} in steps of {GRID_STEP}."
        )


def core_positions(random: np.random.Generator) -> Tensor:
    """A hexagonal lattice inside the bundle, slightly disturbed."""
    reach = int(2 * BUNDLE_RADIUS / CORE_PITCH)
    row, column = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    points = CORE_PITCH * np.stack([row * np.sqrt(3) / 2, column + row / 2], 1)
    points = points[np.hypot(*points.T) <= BUNDLE_RADIUS]
    return torch.from_numpy(points + random.normal(0, CORE_JITTER, points.shape)).float()


def shadow(mask: Tensor, gap: float = TO_CORES, cell: float = MASK_CELL) -> Tensor:
    """The mask's Fresnel shadow under a point source, referred to the plane of the mask."""
    fine = round(cell / GRID_STEP)
    spectrum = torch.fft.fft2(mask.repeat_interleave(fine, 0).repeat_interleave(fine, 1))
    frequency = torch.fft.fftfreq(len(spectrum), GRID_STEP)
    distance = TO_MASK * gap / (TO_MASK + gap)
    phase = -torch.pi * distance * (frequency[:, None] ** 2 + frequency**2)
    fields = [torch.fft.ifft2(spectrum * torch.exp(1j * colour * phase)) for colour in WAVELENGTHS]
    return torch.stack(fields).abs().square().mean(0)


def build_fibre(
    size: int = 64, seed: int = 0, gap: float = TO_CORES, cell: float = MASK_CELL
) -> Fibre:
    """How much light each core receives from each pixel. Fluorescence adds in intensity.

    The mask stands `gap` in front of the cores, and its squares are `cell` wide.

    Args:
        size: The side of a scene, in pixels.
        seed: Which mask and cores.
        gap: In micrometres.
        cell: In micrometres.

    Examples:
        >>> fibre = recovery.build_fibre(16)
        >>> fibre.matrix.shape == (len(fibre.cores), 256)
        True
    """
    check_geometry(gap, cell)
    cells = math.ceil(MASK_WIDTH / cell)
    random = np.random.default_rng(seed)
    cores = core_positions(random)
    mask = torch.from_numpy(random.random((cells, cells)) < 0.5).float()
    gains = torch.from_numpy(random.normal(1, GAIN_SPREAD, len(cores))).float()
    pattern, length = shadow(mask, gap, cell), TO_MASK + gap
    pixels = (torch.arange(size) + 0.5 - size / 2) * FIELD_OF_VIEW / size
    matrix = torch.empty(len(cores), size, size)
    for rows, part in zip(matrix.split(64), cores[..., None].split(64), strict=True):
        crossing = (gap * pixels + TO_MASK * part) / length  # where the ray meets the mask
        at = (crossing / GRID_STEP + len(pattern) / 2).round().long()
        slope2 = ((pixels - part) / length).square()
        cos2 = 1 / (1 + slope2[:, 0, :, None] + slope2[:, 1, None, :])
        accepted = cos2 * cos2.sqrt() * torch.exp(-2 * (1 - cos2) / APERTURE**2)
        rows.copy_(pattern[at[:, 0, :, None], at[:, 1, None, :]] * accepted)
    matrix = matrix.flatten(1).mul_(gains[:, None])
    return Fibre(cores, mask, matrix.div_(matrix.sum(1).mean()), size)


def photograph(fibre: Fibre, scenes: Tensor, photons: float, seed: int = 0) -> Tensor:
    """The camera's picture of the cores, for scenes (N, 1, size, size).

    `photons` is what an average core would count if the whole scene had brightness 1. A camera
    pixel shows the mean of the cores that fall on it.

    Args:
        fibre: From `build_fibre`.
        scenes: A tensor.
        photons: Fewer give more noise.
        seed: The seed of that noise.

    Examples:
        >>> recovery.photograph(recovery.build_fibre(16), torch.ones(2, 1, 16, 16), 1e6).ndim
        4
    """
    random = np.random.default_rng(seed)
    expected = (photons * scenes.flatten(1) @ fibre.matrix.T).clamp_min(0).numpy()
    # Large counts are Gaussian. Poisson's sampler would let one rounding change all later draws.
    is_few = expected < _MANY_PHOTONS
    counts = random.normal(expected, np.sqrt(expected * ~is_few + READ_NOISE**2))
    counts[is_few] += random.poisson(expected[is_few]) - expected[is_few]
    place = ((fibre.cores / BUNDLE_RADIUS + 1) * fibre.size / 2).long().clamp(0, fibre.size - 1)
    pixel = place[:, 0] * fibre.size + place[:, 1]
    picture = torch.zeros(len(scenes), fibre.size**2)
    picture.index_add_(1, pixel, torch.from_numpy(counts / photons).float())
    return (picture / pixel.bincount(minlength=fibre.size**2).clamp_min(1)).view_as(scenes)
