"""One cache of costly results, keyed on fingerprints of inputs and of our code.

A reader's code has none. It can read any file, variable or server, and no digest would show that.
"""

import ast
import atexit
import dataclasses
import enum
import functools
import hashlib
import json
import re
import shutil
import sys
import tempfile
import time
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from filelock import FileLock

from illposed import IMPORTED_AT
from illposed._core import atomic
from illposed._core.paths import PACKAGE, cache_root

# Plumbing that cannot change a computed number, so editing it keeps results valid.
_NEUTRAL = {
    f"_core.{n}" for n in ("atomic", "cache", "errors", "fingerprints", "paths", "progress")
}
_NEUTRAL |= {"__init__", "datasets.fetch", "datasets.manifest"}

Result = TypeVar("Result")

_FORMAT_VERSION = 3  # part of every key, so another version's entries are never read
_LIBRARIES = ("numpy", "pandas", "rasterio", "scikit-learn", "scipy", "torch", "transformers")
_ENTRY_NAME = re.compile(r"\.?[0-9a-f]{32}(\..+)?")

# An entry's costs are the processor seconds of each entry behind it, and its own without theirs.
Costs = dict[str, float]
_computed: Costs = {}  # by this process
_needed: ContextVar[Costs] = ContextVar("needed", default={})  # noqa: B039 (the whole process's)


class NoFingerprint(TypeError):
    """Two such values could differ and look alike, so what follows from one is not cached."""


def fingerprint(value: Any) -> str:
    """A digest that is equal for equal values, in any process. Paths count by size and times."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part if isinstance(part, memoryview) else part.encode())
        digest.update(b"\0")
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[str | memoryview]:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | int | float | complex | enum.Enum):
        yield repr(value)
    elif type(value) in (np.ndarray, np.memmap) and value.dtype != object:
        yield f"{value.dtype}{value.shape}"
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    else:
        yield f"({type(value).__name__}"
        for member in _members(value):
            yield from _parts(member)
        yield ")"


def _members(value: Any) -> Iterable[Any]:
    """What a composite value consists of. Libraries are recognised without importing them."""
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, Path):
        files = sorted(value.rglob("*")) if value.is_dir() else [value]
        # A copy can bring its source's mtime along, but not its ctime.
        stats = ((str(file), file.stat()) for file in files if file.is_file())
        return [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: repr(item[0]))
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, list | tuple | range):
        return value
    if type(value) is np.ndarray:
        return value.tolist()
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.FunctionType | type):
        cells = getattr(value, "__closure__", None) or ()
        return [value.__qualname__, code_fingerprint([value]), [c.cell_contents for c in cells]]
    if library == "illposed" and dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if library == "torch" and hasattr(value, "detach"):
        flat = value.detach().cpu().resolve_conj().contiguous().reshape(-1)
        return [str(value.dtype), tuple(value.shape), flat.view(sys.modules["torch"].uint8).numpy()]
    if library == "xarray" and hasattr(value, "coords") and hasattr(value, "dtype"):
        coordinates = {name: (c.values, c.attrs) for name, c in value.coords.items()}
        return [value.dims, value.values, coordinates, value.attrs]
    if library == "pandas" and hasattr(value, "to_numpy"):
        return [[list(axis) for axis in getattr(value, "axes", [])], value.to_numpy()]
    raise NoFingerprint(f"A {type(value).__name__} has no fingerprint.")


def code_fingerprint(code: Iterable[Any]) -> str:
    """A digest of our modules (named, or by a function in them), and all of ours that they import.

    A package stands for every module in it. Comments, docstrings and layout do not count.
    """
    files: set[Path] = set()
    for item in code:
        home = getattr(item, "__name__" if isinstance(item, types.ModuleType) else "__module__", "")
        # functools.wraps lends a reader's function our module's name, but not its globals.
        runs_in = getattr(item, "__globals__", {}).get("__name__", "illposed")
        file = _module_file(item if isinstance(item, str) else home or "")
        if file is None or _module_file(runs_in) is None:
            raise NoFingerprint(f"{item!r} is not code of illposed.")
        files.update(file.parent.rglob("*.py") if file.stem == "__init__" else [file])
    digests = module_digests(files)
    for name in digests:
        edited = PACKAGE.joinpath(*name.split(".")).with_suffix(".py").stat().st_mtime_ns
        if IMPORTED_AT < edited <= time.time_ns():
            raise NoFingerprint(f"{name} was edited while this process ran.")
    return fingerprint(digests)


def module_digests(files: Iterable[Path]) -> dict[str, str]:
    digests: dict[str, str] = {}
    pending = set(files)
    while pending:
        file = pending.pop()
        if (name := _module_name(file)) not in digests and name not in _NEUTRAL:
            digests[name], imported = _read_module(file, file.stat().st_mtime_ns)
            pending.update(imported)
    return digests


@functools.cache
def _module_name(file: Path) -> str:
    return ".".join(file.relative_to(PACKAGE).with_suffix("").parts)


def own_digests(modules: Iterable[str]) -> dict[str, str]:
    """A short digest of each of these modules that is ours, without those that it imports."""
    files = {name: _module_file(name) for name in sorted(modules)}
    return {
        name: _read_module(file, file.stat().st_mtime_ns)[0][:8]
        for name, file in files.items()
        if file and (name.partition(".")[2] or "__init__") not in _NEUTRAL
    }


@functools.cache
def _module_file(name: str) -> Path | None:
    package, *parts = name.split(".")
    base = PACKAGE.joinpath(*parts)
    files = (base.with_name(f"{base.name}.py"), base / "__init__.py")
    return next((file for file in files if package == "illposed" and file.is_file()), None)


@functools.cache
def _read_module(file: Path, _modified: int) -> tuple[str, frozenset[Path]]:
    tree = ast.parse(file.read_text(encoding="utf-8"))
    package = ["illposed", *file.relative_to(PACKAGE).parts[:-1]]
    imported: set[Path | None] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported.update(_module_file(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = package[: len(package) - node.level + 1] if node.level else []
            base = ".".join([*prefix, *([node.module] if node.module else [])])
            imported.update(
                _module_file(f"{base}.{alias.name}") or _module_file(base) for alias in node.names
            )
        elif isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef):
            node.body = node.body[1:] if ast.get_docstring(node) is not None else node.body
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), frozenset(filter(None, imported))


def remember(
    label: str, inputs: Any, compute: Callable[[], Result], code: Iterable[Any] = ()
) -> Result:
    """Return `compute()`, from disk if these inputs and this code have produced it before.

    Results are nested dicts, lists, tuples, scalars, arrays, Series and DataFrames. A damaged
    entry is computed again, and two processes never compute the same one at once. Where the
    inputs or the code have no fingerprint, nothing is read or kept.
    """
    if (place := _place(label, inputs, code)) is None:
        return compute()
    entry = place.with_suffix(".npz")
    with FileLock(entry.with_suffix(".lock")):
        with suppress(Exception):  # absent or damaged, for which zip and NumPy raise many kinds
            result, costs = _load(entry)
            _needed.get().update(costs)
            return result
        arrays: dict[str, Any] = {}
        result, costs = _costed(entry.stem, compute)
        layout = json.dumps(_encode(result, arrays))
        header = json.dumps([layout, fingerprint([entry.stem, layout, arrays]), costs])
        with atomic.writing(entry) as temporary:
            np.savez(temporary, header=np.frombuffer(header.encode(), np.uint8), **arrays)
        return _decode(json.loads(layout), arrays)  # a miss returns what a hit would


def holds(label: str, inputs: Any, code: Iterable[Any] = ()) -> bool:
    place = _place(label, inputs, code)
    return place is not None and place.with_suffix(".npz").exists()


def reused_seconds() -> float:
    """The processor time that other processes spent on the results that this one has used."""
    return sum(seconds for key, seconds in _needed.get().items() if key not in _computed)


def folder(label: str, inputs: Any, code: Iterable[Any] = ()) -> Path:
    """A folder for checkpoints of these inputs and this code; without a fingerprint, a new one."""
    if (place := _place(label, inputs, code)) is None:
        place = Path(tempfile.mkdtemp(prefix="illposed"))
        atexit.register(shutil.rmtree, place, ignore_errors=True)
    place.mkdir(exist_ok=True)
    return place


def entries() -> dict[str, list[Path]]:
    """Our files and folders under each label. Anything else that lies there is not listed."""
    found: dict[str, list[Path]] = {}
    for path in sorted((cache_root() / "results").glob("*/*")):
        if _ENTRY_NAME.fullmatch(path.name):
            found.setdefault(path.parent.name, []).append(path)
    return found


def _place(label: str, inputs: Any, code: Iterable[Any]) -> Path | None:
    try:
        key = fingerprint([_FORMAT_VERSION, _versions(), label, inputs, code_fingerprint(code)])
    except (NoFingerprint, RecursionError):
        return None
    parent = cache_root() / "results" / re.sub(r"[^\w-]+", "_", label)[:80]
    try:
        parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise atomic.unwritable(parent, error) from error
    return parent / key[:32]


@functools.cache
def _versions() -> list[str]:
    return [metadata.version(name) for name in _LIBRARIES]


def _costed(key: str, compute: Callable[[], Result]) -> tuple[Result, Costs]:
    def clock() -> float:
        return time.process_time() - sum(_computed.values())

    costs: Costs = {}
    token, started = _needed.set(costs), clock()
    try:
        result = compute()
    finally:
        _needed.reset(token)
    costs[key] = _computed[key] = clock() - started
    _needed.get().update(costs)
    return result, costs


def _load(entry: Path) -> tuple[Any, Costs]:
    with entry.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        arrays = dict(stored)
    layout, checksum, costs = json.loads(arrays.pop("header").tobytes())
    if checksum != fingerprint([entry.stem, layout, arrays]):
        raise ValueError(f"{entry} is damaged")
    return _decode(json.loads(layout), arrays), costs


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON for `value`, as a scalar or [kind, members]; numeric arrays move into `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        name = f"array{len(arrays)}"
        arrays[name] = value
        return ["array", name]
    members: Iterable[Any]
    if isinstance(value, pd.DataFrame):
        columns = [column.to_numpy() for _, column in value.items()]
        kind, members = "frame", [value.index, value.columns, columns]
    elif isinstance(value, pd.Series):
        kind, members = "series", [value.to_numpy(), value.index, value.name]
    elif isinstance(value, pd.Index):
        kind, members = "index", [value.tolist(), list(value.names)]
    elif isinstance(value, dict):
        kind, members = "dict", value.items()
    elif isinstance(value, list | tuple | np.ndarray):
        kind, members = "tuple" if isinstance(value, tuple) else "list", value
    else:
        raise TypeError(f"The cache cannot store a {type(value).__name__}.")
    return [kind, [_encode(member, arrays) for member in members]]


def _decode(layout: Any, arrays: Any) -> Any:
    if not isinstance(layout, list):
        return layout
    kind, content = layout
    if kind == "array":
        return arrays[content]
    members = [_decode(member, arrays) for member in content]
    if kind == "frame":
        index, names, columns = members
        return pd.DataFrame(dict(enumerate(columns)), index=index).set_axis(names, axis=1)
    if kind == "series":
        return pd.Series(members[0], index=members[1], name=members[2])
    if kind == "index":
        labels, names = members
        if len(names) > 1:
            return pd.MultiIndex.from_tuples(labels, names=names)
        return pd.Index(labels, name=names[0], tupleize_cols=False)
    return {"dict": dict, "tuple": tuple, "list": list}[kind](members)
