"""Executing one chapter with papermill, in a kernel of this very Python."""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
import psutil
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from nbclient.exceptions import DeadKernelError

from illposed.book import teaching
from illposed.book.chapters import Chapter
from illposed.report.display import RECORD

KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
_PLAIN_PLOTS = "__import__('illposed.report.display').report.display.show_plain_plots()"
# What imports make lasts, so the collector need not search it, then or later.
_IMPORTS = "import gc; gc.disable(); import torch, illposed.plots; gc.freeze(); gc.enable()"
_LAST_CELL = "from illposed.report.display import finish\n\nfinish(globals().get('device', 'auto'))"
_INPUT_ERRORS = ("InputError", "DataUnavailable")

for _name in ("papermill", "traitlets"):  # failures are reported once, by the runner
    logging.getLogger(_name).setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Execution:
    """The notebook as far as it ran, and why it stopped if it did not finish."""

    notebook: Any
    failure: str | None


def execute(
    chapter: Chapter,
    values: dict[str, Any],
    environment: dict[str, str],
    tell: Callable[[str], None],
) -> Execution:
    notebook = chapter.notebook()
    notebook.metadata["kernelspec"] = KERNEL
    notebook.cells.append(nbformat.v4.new_code_cell(_LAST_CELL, metadata={"tags": ["provenance"]}))
    changed = {k: v for k, v in values.items() if v != chapter.parameters[k].default}

    begun = nbformat.v4.new_notebook(metadata=notebook.metadata)  # all that a dead kernel leaves

    def starting(cell: Any, cell_index: int) -> None:
        begun.cells.append(cell)
        tell(f"cell {cell_index + 1} of {len(notebook.cells) + bool(changed)}")

    with tempfile.TemporaryDirectory(prefix="illposed") as folder:
        path, cause = Path(folder, "executed.ipynb"), "it ended early, as sys.exit() makes it do"
        try:
            papermill.execute_notebook(
                notebook,
                path,
                changed,
                progress_bar=False,
                request_save_on_cell_execute=False,
                autosave_cell_every=0,
                start_timeout=300,
                kernel_manager_class=_manager(environment, chapter, Path(folder)),
                on_cell_start=starting,
            )
        except papermill.PapermillExecutionError as error:
            cause = (
                error.evalue if error.ename in _INPUT_ERRORS else f"{error.ename}: {error.evalue}"
            )
        except DeadKernelError:
            cause = "the kernel died, probably for lack of memory"
        executed = nbformat.read(path, as_version=4) if path.exists() else begun
    teaching.annotate(executed)
    executed.metadata.pop("papermill", None)  # it repeats the input, and names a temporary file
    finished = any(record["kind"] == "provenance" for record in records(executed))
    return Execution(executed, None if finished else f"{_last_cell_run(executed)}: {cause}")


def records(notebook: Any) -> list[dict[str, Any]]:
    """The tables, claims and provenance that an executed notebook holds."""
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return [output.data[RECORD] for output in outputs if RECORD in output.get("data", ())]


def kill_kernels() -> None:
    kernels = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if "ipykernel_launcher" in child.cmdline():
                kernels += [*child.children(recursive=True), child]
    for process in kernels:
        with suppress(psutil.Error):
            process.kill()


def _manager(
    environment: dict[str, str], chapter: Chapter, scratch: Path
) -> type[AsyncKernelManager]:
    command = [
        sys.executable,
        "-Xfrozen_modules=off",
        "-m",
        "ipykernel_launcher",
        "-f",
        "{connection_file}",
    ]
    # Progress has a channel of its own, and a history file would be shared between kernels.
    command += ["--HistoryManager.enabled=False", "--IPKernelApp.log_level=CRITICAL"]
    command.append(f"--IPKernelApp.code_to_run={_IMPORTS if chapter.is_bundled else _PLAIN_PLOTS}")
    folder = chapter.path.parent

    class Manager(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            return KernelSpec(argv=command, language="python")

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            if sys.platform != "win32":  # no port is opened
                self.transport, self.ip = "ipc", str(scratch / "kernel")
            # What a cell writes there is in the notebook; the rest is ZeroMQ's noise at shutdown.
            options |= {"env": environment, "cwd": str(folder), "stderr": subprocess.DEVNULL}
            await super().start_kernel(**options)

    return Manager


def _last_cell_run(notebook: Any) -> str:
    """By its place among the chapter's own code cells, its section, and its first line."""
    found, number, section = "the start", 0, ""
    for cell in notebook.cells:
        tags, lines = cell.metadata.get("tags", ()), cell.source.splitlines() or [""]
        if cell.cell_type == "markdown":
            section = next((t.lstrip("# ") for t in reversed(lines) if t.startswith("#")), section)
        elif cell.cell_type == "code" and "injected-parameters" not in tags:
            number += 1
            if cell.metadata.get("papermill", {}).get("start_time"):
                found = f"code cell {number} (`{lines[0][:60]}`, under “{section}”)"
                if any(output.output_type == "error" for output in cell.outputs):
                    break
    return found
