"""The edition's figures, each stored once."""

import base64
import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from illposed.book.folder import Change, digest
from illposed.report.display import RECORD

_PUBLISHED = "https://cdn.bokeh.org/bokeh/release/"
_PACKED = re.compile(r'(<ip-live )?data-packed="([^"]*)"')
_CHART = re.compile(r'(data-name="([\w-]+)"><img src=")data:image/svg\+xml;base64,([^"]*)')
_PICTURE = re.compile(r"data:image/webp;base64,([\w+/=]+)")

_NO_STEP = np.uint32(0x80808080)  # from mid-byte, a small step down borrows from no other byte


def file_name(name: str, seen: Counter[str]) -> str:
    """A chart is known by its title and axes, and by how many like it were `seen` before."""
    seen[name] += 1
    return f"{name}.svg" if seen[name] == 1 else f"{name}.{seen[name]}.svg"


def slim(change: Change, name: str, notebook: Any) -> None:
    """Move the figures from a notebook into files, to which it then links as its page does."""
    held: dict[str, int] = {}
    files: dict[str, dict[str, bytes]] = {"charts": {}, "pictures": {}}
    seen: Counter[str] = Counter()

    def saved(kind: str, file: str, content: str) -> str:
        files[kind][file] = base64.b64decode(content)
        return f"{kind}/{name}/{file}"

    def hold(content: str) -> int:
        return held.setdefault(content, len(held))

    def data(found: re.Match) -> str:
        figure, content = found.groups("")
        return f'{figure}data-held="{hold(moved_out(content, hold) if figure else content)}"'

    def chart(found: re.Match) -> str:
        return found[1] + saved("charts", file_name(found[2], seen), found[3])

    def picture(found: re.Match) -> str:
        return saved("pictures", f"{digest(found[1].encode())}.webp", found[1])

    for shown in (o.get("data", {}) for cell in notebook.cells for o in cell.get("outputs", ())):
        if (kind := shown.get(RECORD, {}).get("kind")) in ("setup", "provenance"):
            shown.update({"text/html": "", RECORD: {"kind": kind}})  # scripts, and local paths
        elif "text/html" in shown:
            for pattern, moved in ((_PACKED, data), (_CHART, chart), (_PICTURE, picture)):
                shown["text/html"] = pattern.sub(moved, shown["text/html"])
    change.put(f"data/{name}.js", f"window.illposedHeld = {json.dumps([*held], indent=0)};\n")
    for kind, contents in files.items():
        change.put_all(f"{kind}/{name}", contents)


def scripts() -> list[dict[str, str]]:
    """Where this version of Bokeh is published, with the hashes that a browser then checks."""
    import bokeh
    from bokeh.resources import get_sri_hashes_for_version

    hashes = get_sri_hashes_for_version(bokeh.__version__)
    files = (f"{name}-{bokeh.__version__}.min.js" for name in ("bokeh", "bokeh-widgets"))
    return [{"src": _PUBLISHED + file, "integrity": f"sha384-{hashes[file]}"} for file in files]


def moved_out(document: str, hold: Callable[[str], int]) -> str:
    """A packed Bokeh document, whose images go to `hold` and leave the number that it returns.

    They keep their values, in two thirds of the room that Bokeh's encoding takes.
    """

    from illposed.plots.embedding import packed  # HoloViews is slow to import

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
