"""Progress of long work: for a person, for a log, or for the runner that started us."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from illposed._core import atomic

Item = TypeVar("Item")

STATUS_VARIABLE = "ILLPOSED_PROGRESS_FILE"  # set by the runner, which polls that file
TOLD = ".told"  # the suffix of the file beside it, whose line the runner prints
FIRST_SECONDS, LATER_SECONDS = 3.0, 20.0  # between the lines of a command that is still at work
_DELAY_SECONDS = 1.0  # short loops stay silent

_doing: dict[object, str] = {}  # the steps under way, outermost first; "" shows its own progress


@contextmanager
def step(label: str) -> Iterator[object]:
    """Name the work that is under way. Without a label, the work shows its progress itself."""
    _doing[key := object()] = label
    try:
        yield key
    finally:
        del _doing[key]


@contextmanager
def reporting() -> Iterator[None]:
    """Print a line now and then, so that no command seems to hang, whatever it spends time on."""
    ended, started = threading.Event(), time.monotonic()

    def report() -> None:
        pause = FIRST_SECONDS
        while not ended.wait(pause):
            if all(labels := list(_doing.values())):
                work, seconds = ", ".join(labels) or "Working", time.monotonic() - started
                sys.stderr.write(f"[{seconds:.0f} s] {work}\n")
            pause = LATER_SECONDS

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def tell(text: str) -> None:
    """A line for whoever is waiting. It is no part of a page."""
    if status := os.environ.get(STATUS_VARIABLE):
        atomic.write_text(Path(status).with_suffix(TOLD), text)
    else:
        print(text, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{seconds:.0f} s"


def track(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    if total is None and isinstance(items, Sized):
        total = len(items)
    status = os.environ.get(STATUS_VARIABLE)
    if not status and ("ipykernel" in sys.modules or sys.stderr.isatty()):
        from tqdm import tqdm

        with step(""):
            yield from tqdm(items, label, total, leave=False, delay=_DELAY_SECONDS)
        return
    told = time.monotonic()
    with step(label) as key:
        for done, item in enumerate(items):
            _doing[key] = f"{label} {done}/{total}" if total else f"{label} {done}"
            if status and time.monotonic() - told > _DELAY_SECONDS:
                told = time.monotonic()
                Path(status).write_text(_doing[key], encoding="utf-8")
            yield item
