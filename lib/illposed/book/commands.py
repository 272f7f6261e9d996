"""The commands that a page offers: the one that made it, and one for a reader's own data."""

import re
import shlex
from typing import Any

from illposed.book.chapters import ORDER

_SUGGESTED = re.compile(r"`(\w+)` to `([^`]+)`")
# For each parameter that takes a reader's data: an example, and what it holds.
_OWN_DATA = {
    "scenes": (
        "my-scenes/",
        "With your own pair, put the coarse cube and its PAN in a folder, with names such as "
        "`rome_hs.tif` and `rome_pan.tif`. A cube alone gets a simulated PAN.",
    ),
    "picture": ("my-picture.png", "Send a picture of yours through the trained networks."),
    "data": (
        "my-data/",
        "With your own data, name a folder of pictures, which are measured by the simulated "
        "instrument. Where a chapter trains networks, the folder may instead hold your measured "
        "pairs, in `measurements/` and `targets/`.",
    ),
}


def rerun(chapter: dict[str, Any], verb: str = "run", texts: dict[str, str] | None = None) -> str:
    """`texts` are more values, as they are typed."""
    # A release that did not record the changes gets every parameter spelled out.
    values = {k: _typed(v) for k, v in chapter.get("changed", chapter["parameters"]).items()}
    pairs = [word for pair in (values | (texts or {})).items() for word in ("-p", *pair)]
    notebook = chapter.get("path", chapter["name"])
    return shlex.join(["illposed", verb, notebook, "--profile", chapter["profile"], *pairs])


def rerun_all(chapters: list[dict[str, Any]]) -> str:
    """One command if the chapters share their settings, and else a line for each."""
    first = chapters[0]
    if any(c.get("changed") != {} or c["profile"] != first["profile"] for c in chapters):
        return "\n".join(map(rerun, chapters))
    names = [chapter.get("path", chapter["name"]) for chapter in chapters]
    named = [] if names == ORDER else names
    return shlex.join(["illposed", "run", *named, "--profile", first["profile"]])


def suggested(chapter: dict[str, Any], text: str) -> str:
    """The command for a text such as "Set `noise` to `0.02`"."""
    return _changed(chapter, dict(_SUGGESTED.findall(text)))


def with_own_data(chapter: dict[str, Any]) -> dict[str, str]:
    """Each command, by its explanation. A chapter that takes no data points to one that does."""
    return {
        words: _changed(chapter, {name: example})
        for name, (example, words) in _OWN_DATA.items()
        if name in chapter["parameters"]
    } or {
        "This chapter reads no data of yours. This fits a model to your own pairs.": (
            "illposed train my-pairs/ --out model.safetensors"
        )
    }


def _changed(chapter: dict[str, Any], texts: dict[str, str]) -> str:
    pairs = [word for pair in texts.items() for word in ("-p", *pair)]
    notebook = chapter.get("path", chapter["name"])
    return shlex.join(["illposed", "run", notebook, *pairs, "--out", "my-report"])


def _typed(value: Any) -> str:
    if isinstance(value, list):
        items = [_typed(item) for item in value]
        quoted = (f'"{item}"' if set(item) & set(",;[]") else item for item in items)
        return ("; " if any(";" in item for item in items) else ",").join(quoted)
    return str(value).lower() if isinstance(value, bool) else str(value)
