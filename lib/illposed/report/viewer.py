"""A viewer that swipes between fusions on one spot, and plots the spectrum of a clicked pixel."""

import html
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from illposed._core.notation import spelled
from illposed.pansharpening.scene import Scene
from illposed.plots.embedding import packed
from illposed.plots.pictures import still_picture
from illposed.plots.style import colours
from illposed.report import image_licences, prose
from illposed.report.display import publish, withhold

TRUTH = "the truth"
# The most pixels a side and values that a viewer carries. It keeps every band.
_LIMITS, _EDITION_LIMITS = (320, 6_000_000), (96, 1_200_000)
_MOST_STILLS = 4


def compare_cubes(
    cubes: Mapping[str, Any], scene: Scene, caption: str = "", /, **values: Any
) -> None:
    """Show cubes on the scene's PAN grid, pixel for pixel. Its truth joins them, if it has one.

    The reader swipes between two of them or takes their difference, zooms and pans, and clicks a
    pixel for its spectrum. It opens with the first and the last.

    Args:
        cubes: (band, y, x) cubes, by name.
        scene: The pair that they were made from.
        caption: A template, as in `say`.
        **values: Its fields.

    Examples:
        >>> report.compare_cubes({"GSA": ps.fuse(scene, "GSA")}, scene)
    """
    if not image_licences.may_picture(scene):
        return withhold()
    longest, most_values = _EDITION_LIMITS if image_licences.is_edition() else _LIMITS
    cubes = dict(cubes) | ({} if scene.reference is None else {TRUTH: scene.reference})
    count, height, width = scene.shape
    natural = scene.nearest_bands()
    bands = list(range(count))
    if scene.wavelengths is not None:
        bands.sort(key=scene.wavelengths.__getitem__)
    side = min(longest, math.isqrt(most_values // (len(cubes) * len(bands))))
    rows, columns = (
        slice(max(0, n - side) // 2, max(0, n - side) // 2 + side) for n in (height, width)
    )
    parts = {name: np.asarray(cube)[:, rows, columns][bands] for name, cube in cubes.items()}
    stack = np.stack(list(parts.values()))  # (cube, band, y, x)
    known = np.where(np.isfinite(stack), stack, np.nan)
    known[:, :, 0, 0][np.isnan(known).all(axis=(2, 3))] = 0
    low, high = np.nanpercentile(known, [0.02, 99.98], axis=(2, 3))
    low, high = (
        np.median(low, axis=0),
        np.median(high, axis=0),
    )  # a wild cube must not set the scale
    margin = 0.25 * (high - low) + 1e-30
    low, step = low - margin, (high - low + 2 * margin) / 254
    levels = ((stack - low[:, None, None]) / step[:, None, None]).round().clip(0, 254)
    levels = np.nan_to_num(levels + 1).astype(np.uint8)  # 0 is nodata
    dark, bright = np.nanpercentile(known[-1], [0.5, 99.5], axis=(1, 2))
    settings: dict[str, Any] = {
        "names": [spelled(name) for name in cubes],
        "colours": list(colours(cubes).values()),
        "hasTruth": TRUTH in cubes and list(cubes).index(TRUTH),
        "shape": stack.shape,
        "corner": [rows.start, columns.start],
        "natural": [bands.index(band) for band in natural],
        "labels": [scene.band_label(band) for band in bands],
        "places": [
            float(b + 1 if scene.wavelengths is None else scene.wavelengths[b]) for b in bands
        ],
        "axis": "band" if scene.wavelengths is None else "wavelength (nm)",
        "units": scene.units or "the cube's units",
        "low": low.tolist(),
        "step": step.tolist(),
        "dark": ((dark - low) / step + 1).tolist(),
        "bright": ((bright - low) / step + 1).tolist(),
    }
    # Neighbouring bands are alike, so their differences compress well.
    differences = packed(np.diff(levels, axis=1, prepend=np.uint8(0)).tobytes())
    part = "All" if stack.shape[2:] == (height, width) else "The middle"
    text = prose.fill(caption, values) + (
        f" {part} {stack.shape[2]}×{stack.shape[3]} pixels are shown, rounded to 254 levels."
    )
    described = html.escape(json.dumps(settings))
    publish(
        f'<figure class="ip-compare"><ip-viewer data-settings="{described}" '
        f'data-packed="{differences}">{_stills(levels, settings)}</ip-viewer>'
        f"<figcaption>{prose.markdown(text)}{image_licences.credit(scene)}</figcaption></figure>",
        text,
    )


def _stills(levels: np.ndarray, settings: dict[str, Any]) -> str:
    """The first cubes and the last, in the colours that `viewer.js` gives them."""
    natural, names = settings["natural"], settings["names"]
    dark, bright = (np.array(settings[end])[natural] for end in ("dark", "bright"))
    stills = []
    for number in dict.fromkeys([*range(len(names))[: _MOST_STILLS - 1], len(names) - 1]):
        level = levels[number, natural].transpose(1, 2, 0)
        colour = np.nan_to_num(15 + 225 * (level - dark) / np.maximum(bright - dark, 1e-9))
        pixels = np.dstack([colour.clip(0, 255), 255 * level.all(axis=2)]).astype(np.uint8)
        stills.append(still_picture(pixels, names[number], 200))
    return "".join(stills)
