"""The edition: a report that is published, so it stays until its own code changes."""

from collections.abc import Iterator
from typing import Any

from illposed._core.cache import fingerprint, own_digests
from illposed._core.errors import InputError
from illposed.book import notebooks, teaching
from illposed.book.chapters import PARAMETER_TAGS, Chapter, bundled_chapters, tagged
from illposed.book.folder import Change
from illposed.datasets import manifest

_ADDED = {"injected-parameters", "provenance"}  # the tags of cells that a run adds


def check_kind(change: Change, is_edition: bool) -> None:
    """Another run's pictures and scripts may not be published, so the two never share a folder."""
    if change.record["chapters"] and change.record.get("edition", False) != is_edition:
        kind, command = ("a report", "run") if is_edition else ("an edition", "edition")
        raise InputError(
            f"{change.out} holds {kind}, which `illposed {command}` renews. Choose another --out."
        )
    if is_edition:
        change.record["edition"] = True


def why_stale(run: dict[str, Any], chapter: Chapter, values: dict[str, Any]) -> str | None:
    """Why a page no longer stands for today's code. Text and style do not count: see `reword`."""
    if (last := run["chapters"].get(chapter.name)) is None:
        return "it is not in the edition yet"
    if chapter.name in run["failures"] or last["crashed"] or last["refused"]:
        return "its last run did not finish"
    if last["code"] != code_digest(chapter):
        return "its code cells changed"
    if changed := [key for key, value in values.items() if last["parameters"].get(key) != value]:
        return f"{', '.join(changed)} changed"
    now = own_digests(last["modules"])
    if edited := [name for name, digest in last["modules"].items() if now.get(name) != digest]:
        return f"{', '.join(edited[:3])}{' and more' if len(edited) > 3 else ''} changed"
    for name, checksum in last["data"].items():
        entry = manifest.datasets().get(name)
        if not checksum:
            return f"it ran without {name}"
        if entry and entry.access != "manual" and checksum != entry.checksum:
            return f"the data set {name} changed"
    return None


def code_digest(chapter: Chapter) -> str:
    """Without the parameters' defaults: a run's own values are recorded."""
    notebook = chapter.notebook()
    defaults = tagged(notebook, *PARAMETER_TAGS)
    return fingerprint([cell.source for cell in _code_cells(notebook) if cell not in defaults])[:16]


def reword(change: Change) -> None:
    """Give each page its chapter's present text, if the code is still that which ran."""
    for chapter in bundled_chapters():
        if chapter.name in change.record["chapters"]:
            _reword(change, chapter)


def _reword(change: Change, chapter: Chapter) -> None:
    last = change.record["chapters"][chapter.name]
    executed = notebooks.read(change.out, chapter.name)
    if executed is None or last["code"] != code_digest(chapter):
        return
    ran, today = iter(_code_cells(executed)), chapter.notebook()
    cells, before = [], _wording(executed.cells)
    for number, cell in enumerate(today.cells):
        cell.id = f"text-{number}"
        if cell.cell_type == "code":
            cell, tags = next(ran), cell.metadata.get("tags", [])
            cell.metadata["tags"] = tags
        cells.append(cell)
        if "parameters" in cell.metadata.get("tags", ()):
            cells += tagged(executed, "injected-parameters")
    cells += tagged(executed, "provenance")
    if _wording(cells) != before:
        executed.cells = cells
        teaching.annotate(executed)
        notebooks.put(change, chapter.name, executed)
        last["title"], last["summary"] = chapter.opening


def _wording(cells: list[Any]) -> list[tuple[str, list[str]]]:
    return [(cell.source, cell.metadata.get("tags", [])) for cell in cells]


def _code_cells(notebook: Any) -> Iterator[Any]:
    code = (cell for cell in notebook.cells if cell.cell_type == "code")
    return (cell for cell in code if not _ADDED & set(cell.metadata.get("tags", ())))
