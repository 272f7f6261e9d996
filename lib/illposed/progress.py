"""Progress of long loops: a bar for a person, or a message to the runner that started us."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")

STATUS_VARIABLE = "ILLPOSED_PROGRESS_FILE"  # set by the runner, which polls that file
_DELAY_SECONDS = 1.0  # short loops stay silent


def track(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    if total is None and isinstance(items, Sized):
        total = len(items)
    if status := os.environ.get(STATUS_VARIABLE):
        yield from _tell_runner(items, label, total, Path(status))
        return
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or sys.stderr.isatty()
    yield from tqdm(items, label, total, leave=False, delay=_DELAY_SECONDS, disable=not watched)


def _tell_runner(
    items: Iterable[Item], label: str, total: int | None, status: Path
) -> Iterator[Item]:
    told = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - told > _DELAY_SECONDS:
            told = time.monotonic()
            count = f"{done}/{total}" if total else str(done)
            status.write_text(f"{label} {count}", encoding="utf-8")
        yield item
