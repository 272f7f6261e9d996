"""What a cell's tags mean to JupyterLab, nbgrader and a slide show, and a student's copy."""

import re
from typing import Any

from illposed.book.chapters import PARAMETER_TAGS, tagged

FOLDED = {"setup", "bookkeeping", "opening", "exercise", "check", "answer"}
_MARKS = re.compile(r"\n *### (?:BEGIN|END) SOLUTION")
_SOLUTION = re.compile(r"^( *)### BEGIN SOLUTION\n.*?### END SOLUTION$", re.DOTALL | re.MULTILINE)
_HIDDEN_TESTS = re.compile(r"\n *### BEGIN HIDDEN TESTS\n.*?### END HIDDEN TESTS", re.DOTALL)
_ANSWER_CELL = re.compile(
    r'^# %% tags=\["answer"\]\n.*?(?=\n+^# %%|\n*\Z)', re.DOTALL | re.MULTILINE
)


def stubbed(code: str) -> str:
    """Without solutions and hidden tests, as nbgrader releases it."""
    code = _SOLUTION.sub(r"\1# YOUR CODE HERE\n\1raise NotImplementedError()", code)
    return _HIDDEN_TESTS.sub("", code)


def solved(code: str) -> str:
    return _MARKS.sub("", code)


def for_student(script: str) -> str:
    """A chapter's text with a stub for each solution, and an empty cell for each answer."""
    return _ANSWER_CELL.sub('# %% tags=["answer"]\n# YOUR ANSWER HERE', stubbed(script))


def annotate(notebook: Any, is_student: bool = False) -> None:
    """Fold the cells that do not teach, and give each its place in a deck and in the grading."""
    folded = FOLDED | ({"parameters"} if tagged(notebook, "main-parameters") else set())
    for number, cell in enumerate(notebook.cells):
        tags = set(cell.metadata.get("tags", ()))
        to_write = tags & {"exercise", "answer"}
        if tags & folded and cell.cell_type == "code" and not (is_student and to_write):
            cell.metadata["jupyter"] = {"source_hidden": True}
        cell.metadata["slideshow"] = {"slide_type": _slide_type(cell, tags)}
        if tags & {"bookkeeping", "opening"} and cell.cell_type == "code":
            cell.metadata["transient"] = {"remove_source": True}  # nbconvert shows only results
        if to_write or "check" in tags:
            is_graded = "exercise" not in tags
            cell.metadata["nbgrader"] = {
                "schema_version": 3,
                "grade_id": f"cell-{number}",
                "solution": bool(to_write),
                "grade": is_graded,
                "locked": not to_write,
                "task": False,
            } | ({"points": 1} if is_graded else {})


def _slide_type(cell: Any, tags: set[str]) -> str:
    if cell.cell_type == "markdown":
        return "slide" if cell.source.startswith("#") else "subslide"
    if "setup" in tags:  # a skipped cell would take the figures' scripts with it
        return "notes"
    if tags & {*PARAMETER_TAGS, "injected-parameters", "provenance", "check"}:
        return "skip"
    if tags & {"exercise", "answer"}:
        return "fragment"  # it appears at the next key
    return "-" if tags & {"bookkeeping", "opening"} else "subslide"  # a result joins its words
