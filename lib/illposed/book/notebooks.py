"""Executed notebooks: kept in a report's folder, and offered as downloads.

From `file://` a browser shows an .ipynb file as text, but it downloads a zip or a data address.
"""

import base64
import copy
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import nbformat

from illposed.book.chapters import PARAMETER_TAGS, tagged
from illposed.book.folder import Change
from illposed.report.parameters import with_values

_OF_A_RUN = ("papermill", "execution")


def put(change: Change, name: str, notebook: Any) -> None:
    """The edition keeps the zip alone, which is a fraction of the size."""
    text, archive = nbformat.writes(notebook), io.BytesIO()
    with zipfile.ZipFile(
        archive, "w"
    ) as zipped:  # undated, so the same notebook gives the same bytes
        zipped.writestr(zipfile.ZipInfo(f"{name}.ipynb"), text, zipfile.ZIP_DEFLATED)
    change.put(f"notebooks/{name}.zip", archive.getvalue())
    if not change.record.get("edition"):
        change.put(f"notebooks/{name}.ipynb", text)


def read(out: Path, name: str) -> Any:
    """None if it is missing or damaged."""
    folder = out / "notebooks"
    try:
        if (plain := folder / f"{name}.ipynb").exists():
            return nbformat.v4.reads(plain.read_bytes())
        with zipfile.ZipFile(folder / f"{name}.zip") as zipped:
            return nbformat.v4.reads(zipped.read(f"{name}.ipynb"))
    except (OSError, ValueError, AttributeError, KeyError, zipfile.BadZipFile):
        return None


def without_results(notebook: Any, values: dict[str, Any]) -> str:
    """The address of the notebook before any run, with `values` in the place of its defaults.

    No later cell overrides those, so a reader's edit of the first cell counts.
    """
    fresh, added = copy.copy(notebook), tagged(notebook, "provenance", "injected-parameters")
    fresh.cells = [copy.copy(cell) for cell in notebook.cells if cell not in added]
    for cell in fresh.cells:
        cell.metadata = {k: v for k, v in cell.metadata.items() if k not in _OF_A_RUN}
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    for cell in tagged(fresh, *PARAMETER_TAGS):
        cell.source = with_values(cell.source, values)
    return address("application/x-ipynb+json", json.dumps(fresh, ensure_ascii=False))


def address(kind: str, text: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(text.encode()).decode()}"
