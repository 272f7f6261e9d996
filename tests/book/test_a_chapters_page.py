"""A fresh page of the book as a student uses it: the answer, search, exercises and the notebook."""

import shlex
import subprocess
import sys

import nbformat
import pytest
from helpers.browser import needs_browser, new_page
from helpers.chapters import CHAPTER, write_chapter
from illposed import InputError
from illposed.book import chapters
from illposed.report.parameters import with_values
from nbclient import NotebookClient

WIDTHS = pytest.mark.parametrize("width", [1280, 390])


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """The profile changes `unknowns` and `trials`, and the reader `seed`."""
    folder = tmp_path_factory.mktemp("page")
    run = ["run", "attention-bound", "--profile", "smoke", "-p", "seed", "3", "--out", folder]
    subprocess.run([sys.executable, "-m", "illposed", *run], check=True, capture_output=True)
    return folder


@needs_browser
@WIDTHS
def test_it_opens_with_a_picture_and_the_answer_and_states_each_claim_once(out, width):
    with new_page(offline=True, viewport={"width": width, "height": 800}) as page:
        page.goto((out / "attention-bound.html").as_uri())
        parts = ("h1", ".ip-figure", ".ip-summary", "main h2")
        tops = [page.locator(part).first.bounding_box()["y"] for part in parts]
        assert tops == sorted(tops) and tops[2] < (800 if width > 900 else 1600)
        text = page.inner_text("main")
        for claim in page.locator(".ip-claim > p").all_inner_texts():
            assert text.count(claim) == 1
        assert "{@" not in text and "What we found" not in text
        assert shlex.split(page.inner_text(".rerun .command"))[3:6] == ["-p", "sparsity", "1"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@needs_browser
@WIDTHS
def test_search_finds_the_papers_numbers_and_the_glossary_first(out, width):
    def found(words):
        page.get_by_role("searchbox").fill("nothingatall")
        page.get_by_text("Nothing found.").wait_for()
        page.get_by_role("searchbox").fill(words)
        page.locator("#found a").first.wait_for()
        return [text.split(" · ")[0] for text in page.locator("#found b").all_inner_texts()]

    with new_page(offline=True, viewport={"width": width, "height": 800}) as page:
        page.goto((out / "index.html").as_uri())
        for words in ("Figure 6", "Fig. 6", "fig 6"):
            assert sorted(found(words)[:2]) == ["PRISMABench Fig. 6", "TRUST Fig. 6"]
        assert sorted(found("Table 1")[:2]) == ["PRISMABench Table 1", "TRUST Table 1"]
        assert "TRUST Fig. 12" not in found("trust figure 1")
        assert found("table A6")[0] == "PRISMABench Table A.6"
        assert found("D_ρ^PAN")[0] == found("d_rho_pan")[0] == "DρPAN"
        assert found("rerun")[0] == "Rerun" and found("attention")[0] == "Attention"
        found("Figure 12")
        page.get_by_role("searchbox").press("Enter")
        page.locator("h2:target + p a").click()
        assert page.inner_text("h2:target") == "How tight is the bound?"


@needs_browser
@WIDTHS
def test_an_answer_is_shown_and_printed_only_once_it_is_opened(out, width):
    with new_page(offline=True, viewport={"width": width, "height": 800}) as page:
        page.goto((out / "attention-bound.html").as_uri())
        solution = "unit = A / np.linalg.norm"
        for media in ("print", "screen"):
            page.emulate_media(media=media)
            assert solution not in page.inner_text("main") and "YOUR CODE" in page.inner_text(
                "main"
            )
        page.locator(".answer > summary").nth(1).click()
        for media in ("screen", "print"):
            page.emulate_media(media=media)
            text = page.inner_text("main")
            assert solution in text and "SOLUTION" not in text and "It grows" not in text


@needs_browser
def test_the_downloaded_notebook_runs_alone_and_obeys_its_first_cell(out, tmp_path):
    with new_page(offline=True) as page:
        page.goto((out / "attention-bound.html").as_uri())
        with page.expect_download() as download:
            page.get_by_role("link", name="the notebook").click()
        notebook = nbformat.read(download.value.path(), 4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    assert "unknowns: int = 20  #" in first.source and "seed: int = 3  #" in first.source
    first.source = first.source.replace("= 20", "= 9").replace("= 100", "= 2")
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert "Matrices with 9 columns" in nbformat.writes(notebook)


def test_values_take_the_place_of_defaults_and_the_comments_stay():
    cell = 'é: str = "ü"  # a {@path}\nnames = [\n    "a",\n]  # b\nn: int = 1\n'
    assert with_values(cell, {"é": "it's", "names": ["x", "y"], "other": 2}) == (
        "é: str = \"it's\"  # a {@path}\nnames = ['x', 'y']  # b\nn: int = 1\n"
    )


def test_main_parameters_that_would_override_the_command_line_are_refused(tmp_path):
    late = write_chapter(tmp_path, text=CHAPTER + '\n# %% tags=["main-parameters"]\nn = 1\n')
    with pytest.raises(InputError, match="before the `parameters`"):
        _ = chapters.Chapter(late).parameters
