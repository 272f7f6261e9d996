"""One cache of costly results for all chapters, keyed on inputs, parameters and code."""

import json
import re
import zipfile
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from filelock import FileLock

from illposed import atomic
from illposed.fingerprints import code_fingerprint, fingerprint
from illposed.paths import cache_root

__all__ = ["fingerprint", "folder", "remember"]

Result = TypeVar("Result")

_FORMAT_VERSION = 1  # part of every key, so another version's entries are never read


def remember(
    label: str, inputs: Any, compute: Callable[[], Result], code: Iterable[Any] = ()
) -> Result:
    """Return `compute()`, from disk if these inputs and this code have produced it before.

    Results are nested dicts, lists, tuples, scalars, arrays, Series and DataFrames. A damaged
    entry is computed again, and two processes never compute the same one at once.
    """
    entry = _entry(label, inputs, code).with_suffix(".npz")
    with FileLock(entry.with_suffix(".lock")):
        try:
            return _load(entry)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            pass
        arrays: dict[str, Any] = {}
        layout = json.dumps(_encode(compute(), arrays))
        with atomic.writing(entry) as temporary:
            np.savez(temporary, layout=np.frombuffer(layout.encode(), np.uint8), **arrays)
        return _decode(json.loads(layout), arrays)  # a miss returns what a hit would


def folder(label: str, inputs: Any, code: Iterable[Any] = ()) -> Path:
    """A folder that belongs to these inputs and this code, for checkpoints."""
    path = _entry(label, inputs, code)
    path.mkdir(exist_ok=True)
    return path


def _entry(label: str, inputs: Any, code: Iterable[Any]) -> Path:
    key = [_FORMAT_VERSION, metadata.version("torch"), label, inputs, code_fingerprint(code)]
    parent = cache_root() / "results" / re.sub(r"[^\w-]+", "_", label)[:80]
    try:
        parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise atomic.unwritable(parent, error) from error
    return parent / fingerprint(key)[:32]


def _load(entry: Path) -> Any:
    with entry.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return _decode(json.loads(arrays["layout"].tobytes()), arrays)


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
