"""The open scenes of the manifest, with what their files leave unsaid."""

import re
import tarfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from affine import Affine

from illposed._core import cache
from illposed.io.arrays import open_arrays
from illposed.io.cubes.formats import read_product
from illposed.io.cubes.raster import INFERRED_UP_TO, Product, Raster, Request

REPAIRED = "This copy is damaged, and was repaired as it loaded:"
_DARK_BAND = 0.1
_OLI_CENTRES = (443.0, 482.0, 561.0, 655.0, 865.0, 1609.0, 2201.0)
_CLEAR_ROWS = (510, 93)  # first and count; the rest of the Landsat sample is cloud

LOST = (0x0D - 0x0A) << 8  # by a value whose high byte was hit; a low byte costs only 3
_ROUNDS = 8  # each fits the Gaussian to a cleaner cube; Indian Pines needs about seven


def indian_pines(folder: Path, _: Request) -> Product:
    shipped = indian_pines_as_shipped(folder)
    stored = shipped.load().astype(np.uint16)
    values = cache.remember(
        "repair", [stored], partial(restore_carriage_returns, stored), [__name__]
    )
    count = (values != stored).sum()
    note = f"{REPAIRED} {count:,} values ({count / values.size:.1%}) were raised by {LOST}."
    image = _in_memory(shipped.path, values, wavelengths=shipped.wavelengths)
    return Product(image.noting(note), sensor="PRISMA")


def indian_pines_as_shipped(folder: Path) -> Raster:
    """With its damage, for comparisons with figures that were computed from those values."""
    # The centres are a list in a Python file, which is read as text and never run.
    listed = re.findall(r"\bwavelengths = \[([^\]]*)\]", (folder / "data_imports.py").read_text())
    centres = np.array(re.findall(r"[\d.]+", listed[0]), dtype=float)
    product = read_product(folder / "Indian_pines_corrected.npy", Request(bands=len(centres)))
    return replace(product.image, wavelengths=centres)


def suburb(folder: Path, _: Request) -> Product:
    path, arrays = _matlab(folder)
    return _site(path, arrays["hsi_img"], arrays["wavelengths"].ravel())


def jasper_ridge(folder: Path, _: Request) -> Product:
    path, arrays = _matlab(folder)
    cube = arrays["Y"].T.reshape(100, 100, -1, order="F")
    return _site(path, cube, _aviris(arrays["SlectBands"].ravel() - 1), inferred_up_to=2500.0)


def samson(folder: Path, _: Request) -> Product:
    path, arrays = _matlab(folder)
    cube = arrays["V"].T.reshape(95, 95, -1, order="F")
    return _site(path, cube, np.linspace(401, 889, cube.shape[2]), inferred_up_to=2500.0)


def abu(first_slot: int, folder: Path, _: Request) -> Product:
    """An Airport-Beach-Urban cube. Its makers removed bands without saying which.

    The oxygen and water lines place the bands up to 1270 nm. The others are spread evenly over
    AVIRIS's remaining slots, which keeps their order and no more.
    """
    path, arrays = _matlab(folder)
    cube, known = arrays["data"], np.arange(first_slot, 98)
    slots = np.concatenate([known, np.linspace(98, 221, cube.shape[2] - len(known))])
    centres = np.concatenate([_aviris(known), np.sort(_aviris(slots[len(known) :]))])
    return _site(path, cube, centres, inferred_up_to=1270.0)


def landsat(folder: Path, _: Request) -> Product:
    path = folder / "test.tar.bz2"
    # Chapters open a scene many times, and bzip2 takes seconds.
    bands = cache.remember("unpacked", [path], partial(_landsat_bands, path), [__name__])
    images = {band: (values, Affine(*grid), crs) for band, values, grid, crs in bands}
    pan, grid, crs = images.pop(8)
    cube = np.stack([images[band][0] for band in sorted(images)])
    # Measured on the images: MS pixel i is centred on PAN pixel 2i + 1.
    coarse = grid @ Affine.translation(0.5, 0.5) @ Affine.scale(2)
    hs = _in_memory(path, cube, wavelengths=np.array(_OLI_CENTRES), transform=coarse, crs=crs)
    hs = hs.crop(_CLEAR_ROWS[0], 0, _CLEAR_ROWS[1], cube.shape[2])
    image = _in_memory(path, pan[None], transform=grid, crs=crs)
    image = image.crop(2 * _CLEAR_ROWS[0], 0, 2 * _CLEAR_ROWS[1], pan.shape[1])
    hs = hs.noting("Only the rows without cloud are used.")
    return Product(hs, image, sensor="Landsat-8", phase=(1.0, 1.0))


def _landsat_bands(path: Path) -> list[tuple]:
    from rasterio import MemoryFile

    bands = []
    with tarfile.open(path) as archive:
        for member in archive:
            if (band := re.search(r"_B([1-8])\.tif$", member.name)) and (
                file := archive.extractfile(member)
            ):
                with MemoryFile(file.read()) as memory, memory.open() as image:
                    place = list(image.transform)[:6], image.crs.to_wkt()
                    bands.append((int(band[1]), image.read(1), *place))
    return bands


def paris(folder: Path, _: Request) -> Product:
    path = folder / "paris_data_hs_pan.mat"
    numbers = open_arrays(path)["non_del_bands"].load().ravel().astype(float)  # Hyperion's
    vnir, swir = 426.82 + 10.175 * (numbers - 8), 912.45 + 10.089 * (numbers - 77)
    product = read_product(path)
    image = replace(product.image, wavelengths=np.where(numbers <= 57, vnir, swir))
    return Product(image, product.pan, sensor="EO-1")


def neon_woodland(folder: Path, _: Request) -> Product:
    """Without the bands in which water vapour leaves no signal."""
    hs, guide = (read_product(folder / f"SJER_052{s}.tif").image for s in ("_hyperspectral", ""))
    centres = np.linspace(383.5, 2511.9, hs.shape[0])
    clear = (abs(centres - 1392) > 55) & (abs(centres - 1872) > 85) & (centres < 2400)
    hs = replace(hs, wavelengths=centres, crs=guide.crs).select(np.flatnonzero(clear))
    return Product(replace(hs, attrs=hs.attrs | {INFERRED_UP_TO: 2500.0}), guide)


def rotterdam(number: int, phase: tuple[float, float], folder: Path, _: Request) -> Product:
    """`phase` is measured: the files' grid is that of the enlargement, not of the samples."""
    hs, pan = (read_product(folder / f"{kind}{number}.tif").image for kind in ("ms", "pan"))
    hs = _in_memory(
        hs.path,
        hs.load()[:, ::2, ::2],
        wavelengths=np.array([480.0, 545.0, 660.0, 835.0]),
        colours=("blue", "green", "red", "undefined"),
        attrs={INFERRED_UP_TO: 2500.0},
    ).noting("The file repeats each pixel of the bands 2×2 times; one of the four is used.")
    return Product(hs, pan, sensor="WorldView-2", phase=phase)


def landsat7(folder: Path, _: Request) -> Product:
    (path, bands), (pan_path, pan) = _matlab(folder, "*_ms.mat"), _matlab(folder, "*_pan.mat")
    cube = bands["cropped_im"].transpose(2, 0, 1)[[2, 1, 0, 3, 4, 5]]  # stored with red first
    hs = _in_memory(
        path,
        cube[:, 1:, 1:],
        wavelengths=np.array([485.0, 560.0, 660.0, 830.0, 1650.0, 2215.0]),
        names=("B1", "B2", "B3", "B4", "B5", "B7"),
    )
    # The PAN was cut out one pixel later than the bands.
    image = _in_memory(pan_path, pan["cropped_gray"][None, 1:-1, 1:-1])
    return Product(hs, image, sensor="Landsat-7", phase=(0.5, 0.5))


def landsat8(part: tuple[int, int, int, int], why: str, folder: Path, request: Request) -> Product:
    """The PAN is of level 1. The bands are of level 2, if there is a second archive."""
    products = [read_product(path, request) for path in sorted(folder.glob("LC08_*"))]
    hs = products[-1].image.crop(*part).noting(f"Only a part is used, since the rest is {why}.")
    return replace(products[-1], image=hs, pan=products[0].pan or products[0].image)


# Each is given the folder that its entry in the manifest fetches.
OPEN_SCENES: dict[str, Callable[[Path, Request], Product]] = {
    "indian-pines": indian_pines,
    "landsat": landsat,
    "paris": paris,
    "neon-woodland": neon_woodland,
    "suburb": suburb,
    "jasper-ridge": jasper_ridge,
    "samson": samson,
    "los-angeles": partial(abu, 1),
    "gulfport": partial(abu, 0),
    "san-diego": partial(abu, 3),
    "bay-champagne": partial(abu, 0),
    "texas-coast": partial(abu, 0),
    "gainesville": partial(abu, 0),
    "rotterdam": partial(rotterdam, 1, (1.0, 0.3)),
    "rotterdam-2": partial(rotterdam, 2, (0.6, 2.8)),
    "rotterdam-3": partial(rotterdam, 3, (0.5, 1.5)),
    **{
        f"landsat7-{place}": landsat7
        for place in ("foothills", "forest", "crops", "reservoir", "lake", "city")
    },
    "liverpool": partial(landsat8, (0, 273, 267, 160), "sea"),
    "momotombo": partial(landsat8, (0, 100, 280, 250), "cloudy"),
}


# The data set that holds a scene's label map, and the name of its array.
OPEN_LABELS: dict[str, tuple[str, str | None]] = {
    "indian-pines": ("indian-pines-classes", None),
    **{n: (n, "map") for n, read in OPEN_SCENES.items() if getattr(read, "func", None) is abu},
}


def _matlab(folder: Path, pattern: str = "*.mat") -> tuple[Path, dict[str, np.ndarray]]:
    from scipy.io import loadmat

    path = next(folder.glob(pattern))
    return path, loadmat(path)


def _aviris(slots: np.ndarray) -> np.ndarray:
    """The centres in nm of AVIRIS's 224 slots, from 0. Its four spectrometers overlap."""
    knots = {0: 366, 31: 668, 32: 655, 63: 957, 95: 1263, 96: 1253, 158: 1871, 160: 1867, 223: 2496}
    return np.interp(slots, list(knots), list(knots.values()))


def _site(
    path: Path, cube: np.ndarray, centres: np.ndarray, inferred_up_to: float | None = None
) -> Product:
    """A (y, x, band) cube without its dark bands, in which ERGAS would measure only noise."""
    means = cube.mean(axis=(0, 1))
    kept = means >= _DARK_BAND * np.median(means)
    attrs = {INFERRED_UP_TO: inferred_up_to} if inferred_up_to else {}
    image = _in_memory(path, cube.transpose(2, 0, 1)[kept], wavelengths=centres[kept], attrs=attrs)
    if not kept.all():
        image = image.noting(
            f"{(~kept).sum()} of {len(kept)} bands were dropped as empty or dark: their mean is "
            f"below {_DARK_BAND:.0%} of the median band's."
        )
    return Product(image, sensor="PRISMA")


def _in_memory(path: Path, values: np.ndarray, **fields: object) -> Raster:
    def read(bands: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
        return values[bands, rows, columns].astype(np.float32)

    return replace(Raster(path, values.shape, read), **fields)  # type: ignore[arg-type]


def restore_carriage_returns(cube: np.ndarray) -> np.ndarray:
    """A (band, y, x) cube of uint16, with `LOST` added wherever the other bands call for it.

    A Gaussian over spectra predicts a pixel's suspect values from its sound ones alone, because
    neighbouring bands are often hit together and would vouch for each other.
    """
    stored = cube.reshape(len(cube), -1).T  # (pixel, band)
    suspect, raised = stored >> 8 == 0x0A, np.zeros(stored.shape, bool)
    counts = suspect.sum(axis=1)
    for _ in range(_ROUNDS):
        values = stored + float(LOST) * raised
        values -= values.mean(axis=0)
        precision = np.linalg.inv(values.T @ values / len(values) + np.eye(len(cube)))
        pull = values @ precision
        for count in np.unique(counts[counts > 0]):  # equal sizes are solved at once
            pixels = np.flatnonzero(counts == count)[:, None]
            bands = np.nonzero(suspect[pixels[:, 0]])[1].reshape(-1, count)
            block = precision[bands[:, :, None], bands[:, None]]
            excess = np.linalg.solve(block, pull[pixels, bands][..., None])[..., 0]
            raised[pixels, bands] = excess - LOST * raised[pixels, bands] < -LOST / 2
    return (stored + LOST * raised).T.astype(np.uint16).reshape(cube.shape)
