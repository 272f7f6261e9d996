"""A report's record: what was run, with what and where, and whether that still stands."""

import functools
import glob
import json
import platform
import re
import subprocess
from contextlib import AbstractContextManager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
from dask.system import CPU_COUNT

from illposed._core import atomic
from illposed._core.cache import fingerprint
from illposed._core.errors import InputError
from illposed._core.paths import PACKAGE, bundled, cache_root
from illposed.book import folder
from illposed.book.chapters import Chapter
from illposed.datasets import fetch, manifest, pretrained
from illposed.report.provenance import stamp

VERSION = 2
TABLE_FOLDERS = ("tables", "timings")
_ASSETS_OF_VERSION_1 = ("bokeh*.min.js", "book.css", "book.js", "code.css", "outputs.css")
_LIBRARIES = (
    "illposed",
    "torch",
    "numpy",
    "scipy",
    "pandas",
    "xarray",
    "rasterio",
    "transformers",
    "holoviews",
    "bokeh",
)


def read(out: Path) -> dict[str, Any]:
    path = out / "run.json"
    if not path.exists():
        return {"version": VERSION, "chapters": {}, "failures": {}, "written": {}}
    run = read_json(path, chapters=dict, failures=dict)
    if run["version"] == 1:
        names = [*run["chapters"], *run["failures"]]
        patterns = ["claims.json", "findings.md"]
        for name in map(glob.escape, names):
            patterns += [f"{name}.html", f"notebooks/{name}.ipynb", f"failed/{name}.ipynb"]
            outputs = map(glob.escape, run["chapters"].get(name, {}).get("outputs", ()))
            patterns += [f"files/{name}/{file}{rest}" for file in outputs for rest in ("", "/**/*")]
        run["written"] = written_by_version_1(out, names, patterns)
    return run | {"version": VERSION}


def read_json(path: Path, **fields: type) -> dict[str, Any]:
    """A record of ours, which has a version and these fields."""
    try:
        content = json.loads(path.read_bytes())
        is_ours = all(
            isinstance(content[k], kind) for k, kind in (fields | {"version": int}).items()
        )
        if is_ours and content["version"] > VERSION:
            raise InputError(
                f"{path} was written by a later illposed. Upgrade, or use another --out."
            )
        if is_ours and (content["version"] == 1 or all(map(folder.is_inside, content["written"]))):
            return content
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        pass
    raise InputError(f"{path} is not the record of a report. Choose another --out.")


def written_by_version_1(out: Path, chapters: list[str], patterns: list[str]) -> dict[str, str]:
    """That version kept no list. These are the places where it wrote."""
    patterns = [*patterns, "index.html", *(f"assets/{name}" for name in _ASSETS_OF_VERSION_1)]
    patterns += [f"{kind}/{glob.escape(name)}/*.csv" for kind in TABLE_FOLDERS for name in chapters]
    found = (path for pattern in filter(folder.is_inside, patterns) for path in out.glob(pattern))
    return {path.relative_to(out).as_posix(): folder.UNKNOWN for path in found if path.is_file()}


def changing(out: Path) -> AbstractContextManager[folder.Change]:
    return folder.changing(out, "run.json", read)


def paths_in(values: dict[str, Any]) -> list[Path]:
    items = [item for v in values.values() for item in (v if isinstance(v, list) else [v])]
    return [Path(item) for item in items if isinstance(item, str) and Path(item).is_absolute()]


def inputs(chapter: Chapter, values: dict[str, Any], profile: str) -> dict[str, Any]:
    """All that is known, before it runs, to decide a chapter's results."""
    return {
        "profile": profile,
        "parameters": values,
        "source": fingerprint(chapter.text)[:16],
        "library": _library(),
        "versions": {"python": platform.python_version()}
        | {n: metadata.version(n) for n in _LIBRARIES},
        "paths": {str(path): stamp(path) for path in paths_in(values)},
    }


def why_run(out: Path, name: str, now: dict[str, Any]) -> str | None:
    """The reason to execute a chapter, or None if its last run still stands."""
    run = read(out)
    if name in run["failures"]:
        return "its last run failed"
    if (last := run["chapters"].get(name)) is None:
        return "it has not run here yet"
    for file in (f"notebooks/{name}.ipynb", *(f"files/{name}/{n}" for n in last["outputs"])):
        if (known := run["written"].get(file)) and folder.digest(out / file) != known:
            return f"{file} is missing or has changed"
    if last.get("crashed") or last.get("refused"):
        return "part of its last run did not finish"
    old, new = last["parameters"], now["parameters"]
    if last["source"] != now["source"]:
        return "its notebook changed"
    if changed := [key for key in new if old.get(key) != new[key]]:
        return f"{', '.join(changed)} changed"
    reasons = {
        "profile": "the profile",
        "library": "the library",
        "versions": "a package's version",
        "paths": "its data",
    }
    for key, reason in reasons.items():
        if last[key] != now[key]:
            return f"{reason} changed"
    if last["files"] and not (kept := _stamps_file(last.get("read", ""))).is_file():
        return "its files were read elsewhere, or the cache was cleared"
    for path, known in json.loads(kept.read_bytes()).items() if last["files"] else ():
        if stamp(Path(path)) != known:
            return f"{path} changed"
    if last.get("own_code"):
        return "it runs code of yours, whose results are never reused"
    arrived = [data for data, checksum in last["data"].items() if not checksum and _arrives(data)]
    return f"{arrived[0]} is now available" if arrived else None


def keep_stamps(stamps: dict[str, str]) -> str:
    """The full paths of the files that a run read stay in the cache. Its record gets this key."""
    key = fingerprint(stamps)[:16]
    if stamps:
        atomic.write_text(_stamps_file(key), json.dumps(stamps))
    return key


def _stamps_file(key: str) -> Path:
    return cache_root() / "read" / f"{Path(key).name}.json"


@functools.cache
def _arrives(name: str) -> bool:
    try:
        return bool(fetch.fetch(name) if name in manifest.datasets() else pretrained.locate(name))
    except InputError:
        return False


@functools.cache
def _library() -> str:
    code = [p.read_bytes() for p in sorted(PACKAGE.rglob("*.py")) if "_bundled" not in p.parts]
    manifests = [path.read_bytes() for path in sorted(bundled("data_manifest").glob("*.yaml"))]
    return fingerprint([code, manifests])[:16]


def commit() -> str | None:
    """None for an installed package, which its version describes."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=root, text=True).strip()

    root = PACKAGE.parents[1]
    with suppress(OSError, subprocess.CalledProcessError):
        if (root / ".git").exists():
            is_edited = git("status", "--porcelain", "lib", "notebooks", "data_manifest")
            return git("rev-parse", "--short=10", "HEAD") + (", with edits" if is_edited else "")
    return None


def machine() -> str:
    """It names no host and no user, since reports are passed on."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):  # on Linux, `platform` knows only the architecture
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory = psutil.virtual_memory().total / 2**30
    return f"{CPU_COUNT} cores of {processor}, {memory:.0f} GB, {platform.system()}"
