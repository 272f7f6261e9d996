"""The chapters as files. nbval runs their smoke copies, which conftest.py writes to smoke/."""

import ast
import re
from importlib import import_module

import jupytext
import pytest
from illposed import PUBLIC
from illposed.book import chapters

BOOK = chapters.bundled_chapters()
each_chapter = pytest.mark.parametrize("chapter", BOOK, ids=lambda chapter: chapter.name)


def cells(notebook):
    return [(cell.cell_type, cell.source, cell.metadata.get("tags")) for cell in notebook.cells]


@each_chapter
def test_the_pair_is_in_step_and_has_no_outputs(chapter):
    paired = jupytext.read(chapter.path.with_suffix(".ipynb"))
    assert cells(paired) == cells(chapter.notebook()), "run `make pairs`"
    assert not any(cell.get("outputs") for cell in paired.cells)


@each_chapter
def test_a_chapter_teaches_and_checks_itself(chapter):
    assert "You will learn" in chapter.text and "Running" in chapter.text
    assert chapter.text.count("assert ") > chapter.text.count("assert passed")
    assert {"device", "seed"} <= chapter.parameters.keys()
    assert all(parameter.description for parameter in chapter.parameters.values())


def test_init_copies_the_book_and_overwrites_nothing(tmp_path, command):
    assert command("init", tmp_path)[0] == 0
    assert [chapter.name for chapter in chapters.select([str(tmp_path)])] == chapters.ORDER
    (tmp_path / "inverse-problems.py").write_text("edited")
    assert command("init", tmp_path)[0] == 2
    assert (tmp_path / "inverse-problems.py").read_text() == "edited"


def nodes(source):
    return ast.walk(ast.parse(source))


@each_chapter
def test_a_chapter_uses_only_the_names_that_packages_export(chapter):
    code = "\n".join(cell.source for cell in chapter.notebook().cells if cell.cell_type == "code")
    packages = {}
    for node in nodes(code):
        assert not (isinstance(node, ast.Import) and "illposed" in ast.unparse(node))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("illposed"):
            for alias in node.names:
                if (name := f"{node.module}.{alias.name}") in PUBLIC:
                    packages[alias.asname or alias.name] = import_module(name)
                else:
                    assert (
                        node.module in PUBLIC and alias.name in import_module(node.module).__all__
                    )
    for node in nodes(code):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in packages:
            assert node.attr in packages[node.value.id].__all__, ast.unparse(node)


@each_chapter
def test_no_experiment_and_no_verdict_is_folded_away(chapter):
    for cell in chapter.notebook().cells:
        if "bookkeeping" in cell.metadata.get("tags", ()):
            hidden = re.findall(
                r"studies\.run\(|recovery\.(?:fit|compare)\(|holds=|claim_lead", cell.source
            )
            assert not hidden, cell.source
