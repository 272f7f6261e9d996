"""The chapters as lessons: their rhythm, links, exercises, and a student's copy."""

import re
import shlex
import subprocess
import sys

import jupytext
import nbformat
import numpy as np
import pytest
from illposed import pansharpening, plots, recovery, report
from illposed._core import notation
from illposed._core.paths import PACKAGE, bundled
from illposed.book import chapters, commands, jupytext_sync, teaching
from illposed.plots import style
from illposed.report import prose
from illposed.report.parameters import declared

each_chapter = pytest.mark.parametrize("chapter", chapters.bundled_chapters(), ids=lambda c: c.name)
TERMS = re.findall(r"^## (.+)", (bundled("notebooks") / "terms.md").read_text(), re.MULTILINE)

# For each exercise, what a student typically writes in the place of a part of the solution.
MISTAKES = {
    "inverse-problems": ("-10 *", "-20 *"),
    "scene-selection": ("log2", "log"),
    "metrics": ("np.var", "np.std"),
    "baselines": ("E.mean(", "E.sum("),
    "diagnostics": ("delta.mean() ** 2 / np.mean(delta**2)", "(delta**2).mean() / delta.mean()**2"),
    "rank-collapse": ("(len(a) - 1)", "len(a)"),
    "stress-tests": ("argmin", "argmax"),
    "better-fusion": ("np.linalg.solve(D @ D.T, Y - D @ T)", "(Y - D @ T)"),
    "modern-methods": ("np.sqrt", ""),
    "downstream": (" > ordinary", " < ordinary"),
    "attention-bound": (" - np.eye(A.shape[1])", ""),
    "trust-model": (".swapaxes(1, 2)", ""),
    "trust-photos": ("np.abs(c)", "c"),
    "trust-mri": ("(columns,", "(~columns,"),
    "trust-optics": ("(x > 0.5) & (estimate <= 0.2)", "(estimate > 0.5) & (x <= 0.2)"),
    "trust-measured": ("!=", "=="),
    "trust-ablations": (", ddof=1", ""),
    "trust-full-size": ("9 * d", "6 * d"),
    "hallucination": ("np.linalg.pinv(A)", "A.T"),
    "better-recovery": ("X.conj()", "X"),
}


def tagged(chapter, tag):
    return [c.source for c in chapter.notebook().cells if tag in c.metadata.get("tags", ())]


def prose_of(chapter):
    return "\n\n".join(c.source for c in chapter.notebook().cells if c.cell_type == "markdown")


def checked_links(text, folder):
    links = re.findall(r"\]\(([^)#\s]+\.(?:md|ipynb))(?:#([^)]+))?\)", text)
    for file, anchor in links:
        target = (folder / file.replace(".ipynb", ".py")).read_text()
        assert not anchor or f"## {anchor}\n".replace("-", " ") in target.replace("-", " "), anchor
    return links


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr("IPython.display.display", lambda b, raw: outputs.append(b["text/html"]))
    return outputs


@each_chapter
def test_a_chapter_asks_a_question_and_keeps_its_bookkeeping_folded(chapter):
    text = prose_of(chapter)
    assert chapter.opening[0].endswith("?")
    assert "$" not in prose.markdown(text), "a formula was taken for text"
    assert re.search(r"\*\*The papers? says?\*\*", chapter.notebook().cells[1].source)
    assert "report.sum_up" in tagged(chapter, "opening")[-1]
    assert re.findall(r"^## (.+)", text, re.MULTILINE)[-2:] == ["What we found", "Exercises"]
    assert re.findall(r"\*\*\d\. (\w+)\.\*\*", text)[:3] == ["Predict", "Implement", "Explore"]
    for cell in chapter.notebook().cells:
        if cell.cell_type == "code" and not cell.metadata.get("tags"):
            assert len(cell.source.splitlines()) <= 25, cell.source
    assert all(code.startswith("with report.answer():") for code in tagged(chapter, "answer"))


@each_chapter
def test_links_lead_somewhere_and_abbreviations_are_linked_when_first_used(chapter):
    text = prose_of(chapter)
    links = checked_links(chapter.text, chapter.path.parent)
    assert any(file.endswith("references.md") for file, _ in links)
    assert any(file.endswith(".ipynb") for file, _ in links)
    body = re.sub(r"(?m)^#.*|`[^`]*`", "", text[text.index("> **The") :])
    body = re.sub(r"\$\$.*?\$\$|\$[^$]*\$", "", body, flags=re.DOTALL)
    for term in (term for term in TERMS if not term[1:].islower()):
        if first := re.search(rf"(?<![\w#-]){term}(?![\w-])(\]\()?", body):
            assert first[1], f"{term} is used before it is linked"


@each_chapter
def test_a_chapter_leads_with_a_few_parameters_and_suggests_a_valid_change(chapter):
    (main,), (suggestion,) = tagged(chapter, "main-parameters"), tagged(chapter, "rerun")
    assert main == next(c.source for c in chapter.notebook().cells if c.cell_type == "code")
    assert 5 <= len(names := declared(main, "")) <= 6
    line = commands.suggested({"name": chapter.name}, suggestion)
    _, _, _, flag, name, text, *_ = shlex.split(line)
    assert flag == "-p" and name in names and names[name].convert(text) != names[name].default


NUMBERED = {  # as the papers print them
    "PRISMABench": {
        "Fig.": [*range(1, 7), "A.7"],
        "Table": [*range(1, 6), "A.6", "A.7"],
        "Eq.": range(1, 5),
    },
    "TRUST": {"Fig.": range(1, 21), "Table": range(1, 7), "Eq.": range(1, 5)},
}


def test_every_numbered_item_of_the_papers_is_mapped_and_captions_carry_its_number():
    folder = bundled("notebooks")
    guide = (folder / "papers.md").read_text()
    sections = dict(re.findall(r"^## (.+)\n\n([^#](?:.|\n(?!\n))*)", guide, re.MULTILINE))
    assert list(sections) == [
        f"{paper} {kind} {number}"
        for paper, kinds in NUMBERED.items()
        for kind, numbers in kinds.items()
        for number in numbers
    ]
    checked_links((folder / "terms.md").read_text(), folder)
    for item, text in sections.items():
        files = [file.replace(".ipynb", ".py") for file, _ in checked_links(text, folder)]
        sources = [*(folder / file for file in files), *(PACKAGE / "report").glob("*.py")]
        chapter = re.sub(r'["#\s]+', " ", " ".join(path.read_text() for path in sources))
        has_none = re.search(r"no version|no measurement|show none|further example", text)
        assert has_none or re.search(rf"{re.escape(item)}(?!\d)", chapter), item


@each_chapter
def test_the_check_passes_the_answer_and_has_a_hint_for_the_stub_and_a_mistake(chapter, shown):
    (solution,), (check,) = tagged(chapter, "exercise"), tagged(chapter, "check")

    def verdict(code):
        names = {"np": np, "report": report}
        exec(f"{code}\n{teaching.stubbed(check)}", names)
        return names["passed"], shown.pop()

    assert verdict(solution)[0]
    passed, said = verdict(teaching.stubbed(solution))
    assert not passed and "Not written yet" in said
    passed, said = verdict(solution.replace(*MISTAKES[chapter.name]))
    assert not passed and "Not yet" in said and "For the example" not in said


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: None, "returned nothing"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: "<b>", "&lt;b&gt;"),
        (lambda: [1, 1], "gave [1.0, 1.0], where 1.0 is right. Think."),
        (lambda: np.nan, "gave nan"),
    ],
)
def test_a_check_never_stops_the_notebook(attempt, words, shown):
    assert not report.check(attempt, 1, hint="Think.") and words in shown[0]


def test_an_answer_is_one_folded_output(shown):
    with report.answer():
        report.say("first")
        report.say("second")
    report.say("after")
    assert re.fullmatch(r"<details [^>]*>.*first.*second.*</details>", shown[0], re.DOTALL)
    assert "details" not in shown[1]


def test_a_students_copy_has_no_answers_and_needs_none(tmp_path, command):
    assert command("init", tmp_path, "--student")[0] == 0
    for chapter, copy in zip(
        chapters.bundled_chapters(), chapters.select([str(tmp_path)]), strict=True
    ):
        notebook = nbformat.read(copy.path.with_suffix(".ipynb"), 4)
        sources = [cell.source for cell in notebook.cells]
        assert sources == [cell.source for cell in jupytext.read(copy.path).cells]
        assert len(sources) == len(chapter.notebook().cells)
        solution = tagged(chapter, "exercise")[0].splitlines()[-2].strip()
        assert not re.search(rf"SOLUTION|HIDDEN|report\.answer|{re.escape(solution)}", copy.text)
        mine = [c for c in notebook.cells if c.metadata.get("nbgrader", {}).get("solution")]
        assert len(mine) >= 3 and not any("jupyter" in cell.metadata for cell in mine)
    undefined = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F821", tmp_path]
    assert subprocess.run(undefined, capture_output=True).returncode == 0
    assert (tmp_path / "terms.md").exists()


def test_nbconvert_makes_a_deck_without_the_bookkeeping():
    from nbconvert import SlidesExporter

    notebook = nbformat.reads(jupytext_sync.paired_text(chapters.select(["metrics"])[0]), 4)
    deck = SlidesExporter().from_notebook_node(notebook)[0]
    assert deck.count("<section") > 25 and "gaussian_filter" in deck
    assert "best_gains" not in deck and "band_preset: str" not in deck


def test_a_method_has_its_own_colour_in_any_company():
    for table in (pansharpening.METHODS, recovery.METHODS):
        assert len(set(style.colours(table).values())) == len(table)
    alone, among = style.colours(["GSA", "mine"]), style.colours(["MF", "mine", "EXP", "GSA"])
    assert alone == {name: among[name] for name in alone}


def test_an_index_has_one_spelling_but_code_keeps_its_own():
    markup = '<p title="D_rho">D_rho_PAN, D_ρ^PAN, rho-PNN, <code>D_lambda</code>, my_D_rho</p>'
    assert "D_s" in notation.typeset(prose.markdown("$D_s$"))
    twice = "D<sub>ρ</sub><sup>PAN</sup>, " * 2
    assert notation.typeset(markup) == (
        f'<p title="D_rho">{twice}ρ-PNN, <code>D_lambda</code>, my_D_rho</p>'
    )


def test_a_large_picture_is_averaged_and_a_thin_one_keeps_square_pixels():
    checkerboard = np.indices((640, 640)).sum(axis=0) % 2
    assert np.allclose(plots.image(checkerboard, limits=(0, 1)).data, 0.5, atol=0.01)
    for shape in ((20, 400), (400, 20)):
        options = plots.image(np.ones(shape)).opts.get().kwargs
        assert options["frame_height"] / options["frame_width"] == shape[0] / shape[1]
