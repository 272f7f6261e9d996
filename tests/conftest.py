"""Tests share the reader's downloads, and nothing else of the cache."""

import atexit
import compileall
import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from illposed._core.paths import PACKAGE, cache_root
from illposed.datasets.pretrained import REVISIONS

for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[name] = "1"  # the tests themselves run side by side
os.environ["HF_HUB_OFFLINE"] = "1"
gc.set_threshold(100_000)  # or the collector keeps searching all that torch has imported

if "PYTEST_XDIST_WORKER" not in os.environ:
    downloads, scratch = cache_root() / "data", Path(tempfile.mkdtemp(prefix="illposed-tests"))
    downloads.mkdir(parents=True, exist_ok=True)
    (scratch / "data").symlink_to(downloads)
    os.environ.update(ILLPOSED_CACHE=str(scratch), ILLPOSED_DATA=str(scratch / "manual"))
    os.environ["HF_HUB_CACHE"] = str(scratch / "hub")
    for tiny in (Path(__file__).parent / "tiny-models").glob("*--*"):  # in the real ones' places
        revision = REVISIONS[tiny.name.replace("--", "/")]
        shutil.copytree(tiny, scratch / "hub" / f"models--{tiny.name}" / "snapshots" / revision)
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)


def pytest_configure(config):
    """Write the notebooks that nbval runs: the chapters at the smoke profile."""
    if not hasattr(config, "workerinput"):
        from helpers.smoke import write_smoke_notebooks

        compileall.compile_dir(PACKAGE, quiet=1)  # once, not in each of a hundred kernels
        write_smoke_notebooks(Path(__file__).parent / "notebooks" / "smoke")


def pytest_sessionfinish():
    gc.freeze()  # or pytest's last collections take seconds


@pytest.fixture(scope="session")
def pines():
    from helpers.scenes import reference_scene

    return reference_scene()


@pytest.fixture
def command(capsys):
    """Runs `illposed` in this process, and returns its exit code, output and errors."""
    import signal

    from illposed.cli import main

    def run(*arguments):
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        signal.signal(signal.SIGTERM, handler)
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def as_if_ours(monkeypatch):
    """A tiny chapter is skipped as one of the book would be."""
    monkeypatch.setattr("illposed.book.chapters.Chapter.is_bundled", True)
    monkeypatch.setattr("illposed.book.execution._IMPORTS", "pass")  # it needs no torch
