"""`make models`: train what the book applies, one file after another.

A file that exists is kept, and a training that was stopped goes on. Arguments choose the files
whose paths contain any of them, or name recipes, so two processes can share the work.
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import denoiser
import fusion
import networks
from safetensors import safe_open
from safetensors.torch import save_file

HERE = Path(__file__).resolve().parent


def jobs() -> Iterator[tuple[Path, Callable[[Path], object]]]:
    yield from denoiser.jobs()
    yield from fusion.jobs()


def store_halved(source: Path, target: Path) -> None:
    """In float16, which changes no score in its third digit."""
    with safe_open(source, "pt") as file:
        names, metadata = file.keys(), file.metadata()
        tensors = {name: file.get_tensor(name) for name in names}
    halved = {name: t.half() if t.is_floating_point() else t for name, t in tensors.items()}
    save_file(halved, source, metadata)
    source.rename(target)


def main(wanted: list[str]) -> None:
    for path, train in jobs():
        name = path.relative_to(HERE).as_posix()
        if path.exists() or (wanted and not any(part in name for part in wanted)):
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        start, unfinished = time.perf_counter(), path.with_suffix(".unfinished")
        unfinished.unlink(missing_ok=True)
        train(unfinished)
        store_halved(unfinished, path)
        print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)
    for name in networks.RECIPES:
        if name in wanted or not wanted:
            networks.make(name)


if __name__ == "__main__":
    main(sys.argv[1:])
