"""Finding chapters: the bundled ones by name, and the reader's own by path."""

import copy
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from illposed._core.errors import InputError, unknown
from illposed._core.paths import bundled
from illposed.io.guards import is_hidden, read_text
from illposed.report.parameters import Parameter, declared

BOOK = {
    "Primer": ["inverse-problems"],
    "PRISMABench": [
        "scene-selection", "metrics", "baselines", "diagnostics", "rank-collapse", "stress-tests",
        "better-fusion", "modern-methods", "downstream",
    ],
    "TRUST": [
        "attention-bound", "trust-model", "trust-photos", "trust-mri", "trust-optics",
        "trust-measured", "trust-ablations", "trust-full-size", "better-recovery", "hallucination",
    ],
}  # fmt: skip
ORDER = [name for names in BOOK.values() for name in names]
GUIDES = {  # pages without code
    "papers.md": "Read beside the papers",
    "terms.md": "Terms and notation",
    "references.md": "References",
}
# Papermill adds its values after the cell tagged `parameters`, so the main ones come before it.
PARAMETER_TAGS = ("main-parameters", "parameters")
OWN_PART = "Your chapters"
# Bundled notebooks behind a command. They are no part of the book, and run only when named.
TOOLS, TOOL_PART = ("compare",), "Your results"


@dataclass(frozen=True)
class Chapter:
    path: Path
    note: str = field(default="", compare=False)  # if its twin in the other format differs

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def is_bundled(self) -> bool:
        return self.path.is_relative_to(bundled("notebooks"))

    @cached_property
    def text(self) -> str:
        return read_text(self.path).replace("\r\n", "\n")

    def notebook(self) -> Any:
        try:
            return copy.deepcopy(_parsed(self.text, self.path.suffix))
        except Exception as error:  # its YAML, JSON and schema errors share no base
            raise InputError(f"{self.path} cannot be read as a notebook: {error}") from error

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        notebook = self.notebook()
        if (count := len(tagged(notebook, "parameters"))) != 1:
            raise InputError(
                f"{self.path} has {count} cells tagged `parameters`, and needs exactly one. "
                'Start that cell with: # %% tags=["parameters"]'
            )
        cells = tagged(notebook, *PARAMETER_TAGS)
        if "parameters" not in cells[-1].metadata.tags:
            raise InputError(f"{self.path}: put the `main-parameters` before the `parameters`.")
        return declared("\n".join(cell.source for cell in cells), str(self.path))

    @cached_property
    def opening(self) -> tuple[str, str]:
        """The title, and the paragraph that follows it."""
        text = "\n\n".join(c.source for c in self.notebook().cells if c.cell_type == "markdown")
        found = re.search(r"^# (.+)\n*((?:(?!#).+\n?)*)", text, re.MULTILINE)
        return (found[1].strip(), " ".join(found[2].split())) if found else (self.name, "")


def tagged(notebook: Any, *tags: str) -> list[Any]:
    """The cells that have any of these tags."""
    return [cell for cell in notebook.cells if {*tags} & {*cell.metadata.get("tags", ())}]


@lru_cache(64)
def _parsed(text: str, suffix: str) -> Any:
    import jupytext

    return jupytext.reads(text, "ipynb" if suffix == ".ipynb" else "py:percent")


def part_of(name: str) -> str:
    parts = BOOK | {TOOL_PART: list(TOOLS)}
    return next((part for part, names in parts.items() if name in names), OWN_PART)


def position(name: str) -> tuple[int, str]:
    return ORDER.index(name) if name in ORDER else len(ORDER), name


def in_folder(folder: Path) -> list[Chapter]:
    """The Python files with `# %%` cells under a folder, in the book's order."""
    scripts = (
        path
        for path in folder.rglob("*.py")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and re.search(rb"^# %%", path.read_bytes(), re.MULTILINE)
    )
    return sorted(map(Chapter, scripts), key=lambda chapter: position(chapter.name))


def _of_a_reader(folder: Path) -> list[Chapter]:
    """Scripts and notebooks. Of a pair, the one that was edited last is taken."""
    notebooks = [
        path
        for path in folder.rglob("*.ipynb")
        if not is_hidden(relative := path.relative_to(folder))
        and not any((folder / above / "run.json").exists() for above in relative.parents[:-1])
        and b'"parameters"' in path.read_bytes()
    ]
    pairs: dict[Path, list[Path]] = {}
    for path in (*(chapter.path for chapter in in_folder(folder)), *notebooks):
        pairs.setdefault(path.with_suffix(""), []).append(path)
    newest = (max(pair, key=lambda path: path.stat().st_mtime) for pair in pairs.values())
    return [_beside_its_twin(path, "is newer") for path in newest]


def _beside_its_twin(path: Path, why: str) -> Chapter:
    twin = path.with_suffix(".py" if path.suffix == ".ipynb" else ".ipynb")

    def cells(file: Path) -> list[str]:
        return [text for cell in Chapter(file).notebook().cells if (text := cell.source.strip())]

    with suppress(InputError):  # it has no twin, or none that is a notebook
        if twin.is_file() and cells(twin) != cells(path):
            return Chapter(path, f"{twin.name} differs from {path.name}, which {why}, and is run.")
    return Chapter(path)


def bundled_chapters() -> list[Chapter]:
    return [chapter for chapter in in_folder(bundled("notebooks")) if chapter.name not in TOOLS]


def tool(name: str) -> Chapter:
    return Chapter(bundled("notebooks") / f"{name}.py")


def select(requests: Sequence[str]) -> list[Chapter]:
    """Each request is a chapter's name, a part's name, a notebook or a folder. None means all."""
    known, chosen = bundled_chapters(), []
    for request in requests:
        path = Path(request).expanduser().absolute()
        named = [c for c in known if request.casefold() in (c.name, part_of(c.name).casefold())]
        if named:
            chosen += named
        elif request in TOOLS and not path.exists():
            chosen.append(tool(request))
        elif path.is_file():
            chosen.append(_beside_its_twin(path, "was named"))
        elif path.is_dir():
            if not (found := _of_a_reader(path)):
                raise InputError(f"{path} holds no chapter: no .ipynb, or .py with `# %%` cells.")
            chosen += found
        else:
            raise unknown(
                "chapter or file", request, [*(c.name for c in known), "prismabench", "trust"]
            )
    chosen = list(dict.fromkeys(chosen)) if requests else known
    names = [chapter.name for chapter in chosen]
    for chapter in chosen:
        if names.count(chapter.name) > 1 or chapter.name == "index":
            raise InputError(f"{chapter.path}: another page is named {chapter.name}. Rename one.")
    return sorted(chosen, key=lambda chapter: position(chapter.name))
