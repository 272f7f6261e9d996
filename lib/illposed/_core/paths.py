"""Where things are: the cache, the reader's own data, and the files that ship with the package."""

import os
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[1]


def cache_root() -> Path:
    if moved := os.environ.get("ILLPOSED_CACHE"):
        return Path(moved).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "illposed"


def manual_data_root() -> Path:
    """The folder for data sets that readers obtain themselves."""
    if moved := os.environ.get("ILLPOSED_DATA"):
        return Path(moved).expanduser().absolute()
    return cache_root() / "manual"


def bundled(folder: str) -> Path:
    """A folder such as `notebooks` or `models`: in an installed package, or beside `lib`."""
    installed = PACKAGE / "_bundled" / folder
    return installed if installed.is_dir() else PACKAGE.parents[1] / folder


def shareable(value: Any) -> Any:
    """An absolute path as a page or a record may show it. Any other value stays as it is.

    It starts from the working folder or from ~ where that names no more of the machine, and is
    otherwise only the file's name.
    """
    if not isinstance(value, str | Path) or not (path := Path(value)).is_absolute():
        return value
    here, home = Path.cwd(), Path.home()
    shared = next((folder for folder in (here, *here.parents) if path.is_relative_to(folder)), None)
    if shared and shared != shared.parent and shared not in home.parents:
        return os.path.relpath(path, here)
    return str("~" / path.relative_to(home)) if path.is_relative_to(home) else path.name
