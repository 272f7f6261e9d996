"""Writes that either happen whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from illposed.errors import InputError


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write {path}: {error.strerror or error}. Choose a place that you can write to."
    )


def check_writable(path: Path, overwrite: bool = True) -> Path:
    """Fail now, not after the work. Returns an unused name beside `path`."""
    # The suffix stays last because some writers choose the format by it.
    temporary = path.with_name(f".{path.stem[:100]}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
        if not overwrite and path.exists():
            raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
        temporary.unlink()
    except OSError as error:
        raise unwritable(path, error) from error
    return temporary


@contextlib.contextmanager
def writing(path: str | os.PathLike[str], overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block ends without an error."""
    temporary = check_writable(Path(path), overwrite)
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with writing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
