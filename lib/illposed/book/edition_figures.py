"""The edition's figures, each stored once."""

import base64
import json
import re
from collections import Counter
from typing import Any

from illposed.book.folder import Change, digest
from illposed.report.display import RECORD

_PUBLISHED = "https://cdn.bokeh.org/bokeh/release/"
_PACKED = re.compile(r'data-packed="([^"]*)"')
_CHART = re.compile(r'(data-name="([\w-]+)"><img src=")data:image/svg\+xml;base64,([^"]*)')
_PICTURE = re.compile(r"data:image/webp;base64,([\w+/=]+)")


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

    def data(found: re.Match) -> str:
        return f'data-held="{held.setdefault(found[1], len(held))}"'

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
