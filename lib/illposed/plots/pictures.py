"""Images, alone, in rows and behind a slider."""

import base64
import html
import io
from collections.abc import Mapping
from functools import cache
from typing import Any

import holoviews as hv
import numpy as np
from holoviews.plotting.util import hex2rgb, process_cmap
from PIL import Image

from illposed.plots.style import finish, titled

LONGEST_SIDE = 320  # pixels embedded in a page; a larger image is averaged in blocks
Limits = tuple[float, float]
_OURS = "Picture"  # the group of the elements that a page shows as plain images
_OPTIONS = {
    "title", "frame_width", "frame_height", "xaxis", "yaxis", "hooks", "clim", "cmap", "colorbar"
}  # fmt: skip


def image(
    values: Any,
    title: str = "",
    limits: Limits | None = None,
    cmap: str = "gray",
    colorbar: bool = False,
    width: int = 200,
) -> hv.Element:
    """A (y, x) image, or a (channel, y, x) one: grey, or colour with values from 0 to 1.

    Args:
        values: An array or a tensor. NaN is left blank.
        title: Plain text.
        limits: The ends of the colour scale. By default, the 1st and the 99th percentile.
        cmap: The name of a colour map.
        colorbar: Whether the scale is shown.
        width: On the screen, in pixels.

    Examples:
        >>> report.figure(plots.image(scene.hs[0], "The first band", colorbar=True))
    """
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, np.float32)
    array = array if array.ndim == 2 or len(array) == 3 else array[0]
    rows, columns = array.shape[-2:]
    step = -(-max(rows, columns) // LONGEST_SIDE)
    array, bounds = _averaged(array, step), (0, 0, columns, rows)
    scale = min((width if columns <= 2 * rows else min(320, 2 * width)) / columns, 2 * width / rows)
    options = {
        "title": titled(title),
        "frame_width": max(1, round(scale * columns)),
        "frame_height": max(1, round(scale * rows)),
        "xaxis": None,
        "yaxis": None,
        "hooks": [finish],
    }
    if array.ndim == 3:
        opaque = np.isfinite(array).all(axis=0, keepdims=True)
        colour = np.concatenate([np.nan_to_num(array).clip(0, 1), opaque]).transpose(1, 2, 0)
        pixels = (255 * colour).round().astype(np.uint8)
        return hv.RGB(pixels, bounds=bounds, vdims=list("RGBA"), group=_OURS).opts(**options)
    options |= {"clim": limits or spanning(array), "cmap": cmap, "colorbar": colorbar}
    return hv.Image(array, bounds=bounds, vdims="value", group=_OURS).opts(**options)


def images(
    named: Mapping[str, Any], limits: Limits | None = None, **options: Any
) -> list[hv.Element]:
    """Titled images on one colour scale, the first one's unless `limits` is given.

    Args:
        named: The images by their titles.
        limits: The ends of the colour scale.
        **options: Those of `image`.

    Examples:
        >>> len(plots.images({"coarse": scene.hs[0], "truth": scene.reference[0]}))
        2
    """
    limits = limits or spanning(np.asarray(next(iter(named.values()))))
    return [image(values, title, limits, **options) for title, values in named.items()]


def slider(label: str, frames: Mapping[Any, list[hv.Element]]) -> list[hv.HoloMap]:
    """A row of panels for each position of a slider. Without scripts, the first is shown.

    Args:
        label: The slider's.
        frames: The panels, by the text of each position.

    Examples:
        >>> report.figure(plots.slider("band", {n: [plots.image(scene.hs[n])] for n in (0, 1)}))
    """
    panels = zip(*frames.values(), strict=True)
    keys = [str(key) for key in frames]
    return [
        hv.HoloMap(dict(zip(keys, panel, strict=True)), kdims=label, sort=False) for panel in panels
    ]


def is_picture(panel: Any) -> bool:
    """Whether it is from `image`, with no option of a reader's that only Bokeh can draw."""
    if not (isinstance(panel, hv.Image) and panel.group == _OURS):
        return False
    options = panel.opts.get(defaults=False).kwargs
    return {"title"} <= options.keys() <= _OPTIONS and isinstance(options.get("cmap", ""), str)


def as_html(picture: hv.Image) -> str:
    options, pixels, scale = picture.opts.get().kwargs, picture.data, ""
    if not isinstance(picture, hv.RGB):
        (low, high), palette = options["clim"], _palette(options["cmap"])
        shares = np.nan_to_num((pixels.astype(float) - low) / (high - low or 1.0)).clip(0, 1)
        colours = palette[(shares * len(palette)).astype(int).clip(max=len(palette) - 1)]
        pixels = np.dstack([colours, 255 * ~np.isnan(pixels)]).astype(np.uint8)
        if options["colorbar"]:
            stops = palette[np.linspace(0, len(palette) - 1, 9).astype(int)]
            steps = ",".join(f"#{bytes(stop).hex()}" for stop in stops)
            bar = f'<i style="background:linear-gradient(to right,{steps})"></i>'
            scale = f'<small class="ip-scale">{low:.3g}{bar}{high:.3g}</small>'
    return still_picture(pixels, options["title"], options["frame_width"], scale)


def still_picture(pixels: np.ndarray, title: str, width: int, below: str = "") -> str:
    """`pixels` is (y, x, RGBA) in bytes. Every pixel is kept, and stays a sharp square."""
    file, (rows, columns) = io.BytesIO(), pixels.shape[:2]
    Image.fromarray(pixels).save(file, "webp", lossless=True, quality=50, method=3)
    words = f"An image of {rows}×{columns} pixels" + (f": {title}" if title else "")
    image = image_tag("webp", file.getvalue(), words, width)
    heading = f"<b>{html.escape(title)}</b>" if title else ""
    return (
        f'<div class="ip-still" style="width:{width}px">{heading}<span>{image}</span>{below}</div>'
    )


def image_tag(kind: str, content: bytes, words: str, width: int) -> str:
    address = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img src="{address}" alt="{html.escape(words)}" width="{width}">'


@cache
def _palette(cmap: str) -> np.ndarray:
    """(colour, RGB) in bytes."""
    return np.array([hex2rgb(colour) for colour in process_cmap(cmap)], np.uint8)


def _averaged(array: np.ndarray, step: int) -> np.ndarray:
    """Leaving pixels out instead would turn fine detail into false patterns."""
    edges = [(0, 0)] * (array.ndim - 2) + [(0, -length % step) for length in array.shape[-2:]]
    whole = np.pad(array, edges, "edge")
    blocks = whole.reshape(*whole.shape[:-2], -1, step, whole.shape[-1] // step, step)
    return blocks.mean(axis=(-3, -1))


def spanning(array: np.ndarray) -> Limits:
    known = array[np.isfinite(array)].astype(float)
    low, high = np.percentile(known, [1, 99]) if known.size else (0.0, 1.0)
    return float(low), float(high if high > low else low + 1)
