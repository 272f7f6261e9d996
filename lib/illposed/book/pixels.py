"""The edition's live images: the same values as in Bokeh's encoding, in two thirds of the room."""

import base64
import gzip
import json
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from illposed.plots.embedding import packed

_NO_STEP = np.uint32(0x80808080)  # from mid-byte, a small step down borrows from no other byte


def moved_out(document: str, hold: Callable[[str], int]) -> str:
    """A packed Bokeh document, whose images go to `hold` and leave the number that it returns."""

    def without_pixels(part: dict[str, Any]) -> dict[str, Any]:
        is_image = part.get("type") == "ndarray" and len(part["shape"]) == 2
        if is_image and part["dtype"] in ("float32", "uint32"):
            content = gzip.decompress(base64.b64decode(part["array"]["data"]))
            levels, steps = _as_steps(np.frombuffer(content, part["dtype"]))
            place = hold(packed(levels.tobytes() + steps.tobytes()))
            part["array"]["data"] = {"heldPixels": place, "levels": len(levels)}
        return part

    parts = json.loads(zlib.decompress(base64.b64decode(document)), object_hook=without_pixels)
    return packed(json.dumps(parts, separators=(",", ":")).encode())


def _as_steps(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours are alike, so their differences compress well. `figures.js` adds them up again.

    A grey image has few levels, and its pixels become their ranks. A colour is its own number.
    """
    levels = pixels[:0]
    if pixels.dtype == np.float32:
        levels, pixels = np.unique(pixels, return_inverse=True)
    steps = np.diff(pixels.astype(np.uint32), prepend=np.uint32(0)) + _NO_STEP
    return levels, steps.view(np.uint8).reshape(-1, 4).T  # (byte, pixel)
