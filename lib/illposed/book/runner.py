"""Running chapters side by side, and keeping the report's folder in step."""

import os
import queue
import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import nbformat
from dask.system import CPU_COUNT

from illposed._core import atomic, user_code
from illposed._core.errors import InputError
from illposed._core.progress import STATUS_VARIABLE, TOLD
from illposed.book import (
    body,
    edition,
    edition_figures,
    execution,
    notebooks,
    pages,
    privacy,
    record,
)
from illposed.book.chapters import TOOLS, Chapter
from illposed.book.folder import Change
from illposed.book.settings import Profile
from illposed.report.display import FILES_VARIABLE, PROFILE_VARIABLE
from illposed.report.image_licences import EDITION_VARIABLE

_MOST_JOBS = 4
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass
class Job:
    """One chapter, with its values, bound for one folder."""

    chapter: Chapter
    values: dict[str, Any]
    out: Path
    label: str
    failure: str | None = None
    is_written: bool = False  # whether its page stands for these values, perhaps with a failure
    cell: str = field(default="starting", repr=False)
    is_edition: bool = False


def run_jobs(
    jobs: Sequence[Job],
    profile: Profile,
    *,
    at_once: int | None = None,
    force: bool = False,
    log: Callable[[str], None] = print,
    show_progress: Callable[[str], None] = lambda _: None,
) -> None:
    """Execute what has changed, set each job's `failure`, and write the pages."""
    folders = list(dict.fromkeys(job.out for job in jobs))
    before: dict[Path, list[str]] = {}  # the contents of the folders whose assets were current
    atomic.protect(*(path for job in jobs for path in record.paths_in(job.values)))
    for out in folders:
        with record.changing(out) as change:
            names = [job.chapter.name for job in jobs if job.out == out]
            edition.check_kind(change, any(job.is_edition for job in jobs if job.out == out))
            kinds = ("{}.html", "notebooks/{}.ipynb", "notebooks/{}.zip", "failed/{}.ipynb")
            change.check(kind.format(name) for name in names for kind in kinds)
            change.check(["index.html", "claims.json", "findings.md"])
            pages.put_assets(change)
            if not change.moves:
                before[out] = pages.contents(change.record)
    due: deque[tuple[Job, str, dict[str, Any]]] = deque()
    for job in jobs:
        inputs = record.inputs(job.chapter, job.values, profile.name)
        if reason := "--force was given" if force else _why_run(job, inputs):
            due.append((job, reason, inputs))
        else:
            job.is_written = True
            log(f"{job.label}: unchanged since its last run, so it is not run again")
    are_all_due = len(due) == len(jobs)
    # The threads depend on the machine alone, because their number changes the last digits.
    workers = at_once or profile.jobs or min(_MOST_JOBS, CPU_COUNT)
    with tempfile.TemporaryDirectory(prefix="illposed") as scratch:
        pool = _Pool(due, profile, max(1, CPU_COUNT // workers), Path(scratch))
        try:
            pool.run(workers, log, show_progress)
        except KeyboardInterrupt:
            _write_reports(folders)
            raise
    # A chapter that ran wrote its own page. The others change with the contents and the assets.
    if are_all_due and not any(job.failure or job.is_edition for job in jobs):
        folders = [out for out in folders if before.get(out) != pages.contents(record.read(out))]
    _write_reports(folders)


def _why_run(job: Job, inputs: dict[str, Any]) -> str | None:
    if job.is_edition:
        return edition.why_stale(record.read(job.out), job.chapter, job.values)
    if not job.chapter.is_bundled:  # its code can read anything
        return "a chapter of yours always runs"
    return record.why_run(job.out, job.chapter.name, _scrubber(job)(inputs))


def _scrubber(job: Job, *more: Path) -> Callable[[Any], Any]:
    known = [job.chapter.path, job.out.absolute(), *record.paths_in(job.values)]
    return privacy.scrubber([*known, *more])


def _write_reports(folders: list[Path]) -> None:
    """Once more, so that every page's contents list the later chapters too."""
    for out in folders:
        pages.write_report(out)


class _Pool:
    def __init__(
        self,
        due: deque[tuple[Job, str, dict[str, Any]]],
        profile: Profile,
        threads: int,
        scratch: Path,
    ) -> None:
        self.due, self.profile, self.threads, self.scratch = due, profile, threads, scratch
        self.running: dict[Path, Job] = {}  # by the file that each reports its progress in
        self.messages: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.stopping = False
        self.error: InputError | None = None  # a failure to write, which stops the whole run

    def run(
        self, workers: int, log: Callable[[str], None], show_progress: Callable[[str], None]
    ) -> None:
        threads = [
            threading.Thread(target=self._work, args=(n,), daemon=True) for n in range(workers)
        ]
        try:
            for thread in threads:
                thread.start()
            while not self.error and (
                any(thread.is_alive() for thread in threads) or not self.messages.empty()
            ):
                try:
                    log(self.messages.get(timeout=0.2))
                except queue.Empty:
                    self._pass_on_news()
                    show_progress(self._progress())
            if self.error:
                raise self.error
        finally:
            self.stopping = True
            while any(thread.is_alive() for thread in threads):  # one may be starting a kernel
                execution.kill_kernels()
                time.sleep(0.1)

    def _work(self, worker: int) -> None:
        status = self.scratch / str(worker)
        while not self.stopping:
            try:  # from both ends, since neighbouring chapters would wait for the same results
                job, reason, inputs = self.due.pop() if worker % 2 else self.due.popleft()
            except IndexError:
                return
            self.messages.put(f"{job.label}: running, because {reason}")
            self.running[status], started = job, time.monotonic()
            # As deep as its final place, so that relative paths in saved files stay true.
            files = atomic.partial_name(job.out.absolute() / "files" / job.chapter.name)
            atomic.remove_abandoned(files.parent)
            try:
                self._execute(job, inputs, status, files)
            except OSError as error:
                self.error = atomic.unwritable(job.out, error)
            except InputError as error:
                self.error = error
            except Exception as error:  # a kernel that does not start, say: the others go on
                job.failure = f"{type(error).__name__}: {error}"
            finally:
                shutil.rmtree(files, ignore_errors=True)
            if self.error:
                return
            del self.running[status]
            done = f"done in {time.monotonic() - started:.0f} s"
            self.messages.put(f"{job.label}: {f'FAILED in {job.failure}' if job.failure else done}")

    def _execute(self, job: Job, inputs: dict[str, Any], status: Path, files: Path) -> None:
        """The chapter saves its files aside, in `files`, so that they appear with its page."""
        threads = os.environ.get(_THREAD_VARIABLES[0], str(self.threads))  # torch obeys MKL's first
        environment = dict.fromkeys(_THREAD_VARIABLES, threads) | dict(os.environ)
        environment |= {STATUS_VARIABLE: str(status), FILES_VARIABLE: str(files)}
        environment |= {PROFILE_VARIABLE: inputs["profile"], "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        environment[EDITION_VARIABLE] = job.chapter.name if job.is_edition else ""

        def tell(cell: str) -> None:
            job.cell = cell
            status.write_text("")

        started, clock, commit = datetime.now(UTC), time.monotonic(), record.commit()
        result = execution.execute(job.chapter, job.values, environment, tell)
        if self.stopping:
            return
        name, defaults = job.chapter.name, job.chapter.parameters
        preset = {key: p.default for key, p in defaults.items()} | self.profile.overrides.of(
            job.chapter
        )
        entry = inputs | {
            "changed": {key: value for key, value in job.values.items() if value != preset[key]},
            "threads": int(environment[_THREAD_VARIABLES[0]]),
            "commit": commit,
            "machine": record.machine(),
            "started": started.isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - clock, 1),
        }
        read = {} if result.failure else execution.records(result.notebook)[-1]["files"]
        if job.chapter.is_bundled and not result.failure:
            entry["read"] = record.keep_stamps({path: read[path]["stamp"] for path in read})
        if not job.chapter.is_bundled:
            entry["path"] = str(job.chapter.path)
        scrub = _scrubber(job, *map(Path, read))
        entry = scrub(entry) | {key: _scrubber(job)(entry[key]) for key in inputs}
        privacy.scrub_notebook(result.notebook, scrub)
        for text in files.glob("*.txt") if job.chapter.is_bundled else ():
            text.write_text(scrub(text.read_text("utf-8")), "utf-8")
        with record.changing(job.out) as change:
            if result.failure:
                job.failure = change.record["failures"][name] = scrub(result.failure)
                if not job.is_edition:
                    change.put(f"failed/{name}.ipynb", nbformat.writes(result.notebook))
            else:
                _put_chapter(change, job, entry, result.notebook, files)
        job.is_written = not result.failure

    def _pass_on_news(self) -> None:
        for status, job in list(self.running.items()):
            if (told := status.with_suffix(TOLD)).exists():
                self.messages.put(f"{job.label}: {told.read_text(encoding='utf-8')}")
                told.unlink()

    def _progress(self) -> str:
        parts = []
        for status, job in list(self.running.items()):
            loop = status.read_text(encoding="utf-8", errors="replace") if status.exists() else ""
            parts.append(f"{job.label}: {job.cell}" + (f", {loop}" if loop else ""))
        return " | ".join(parts)


def _put_chapter(
    change: Change, job: Job, entry: dict[str, Any], notebook: Any, files: Path
) -> None:
    chapter, name = job.chapter, job.chapter.name
    provenance = {k: v for k, v in execution.records(notebook)[-1].items() if k != "kind"}
    if chapter.is_bundled:  # the functions in its own cells are ours
        provenance["own_code"] = list(filter(user_code.is_reference, provenance["own_code"]))
    if crashed := provenance["crashed"]:
        job.failure = "; ".join(f"{', '.join(tasks)}: {why}" for why, tasks in crashed.items())
    body.attach(notebook, chapter.path.parent)
    saved = {p.relative_to(files).as_posix(): p for p in sorted(files.rglob("*")) if p.is_file()}
    if job.is_edition:
        edition_figures.slim(change, name, notebook)
        provenance |= {"files": {}, "code": edition.code_digest(chapter)}
        provenance["scripts"] = edition_figures.scripts()
    title, summary = chapter.opening
    change.record["failures"].pop(name, None)
    change.record["chapters"][name] = (
        entry
        | provenance
        | {
            "title": title,
            "is_tool": chapter.is_bundled and name in TOOLS,
            "summary": summary,
            "descriptions": {key: p.description for key, p in chapter.parameters.items()},
            "seed": job.values.get("seed"),
            "outputs": list(saved),
        }
    )
    notebooks.put(change, name, notebook)
    change.put_all(f"files/{name}", saved)
    change.remove(f"failed/{name}.ipynb")
    pages.put_pages(change, [name], {name: notebook})
