"""A reader's notebook: the one that was named runs, shows all it holds, and leaks no path."""

import json
import os
import zipfile

import nbformat
import pytest
from bs4 import BeautifulSoup
from helpers.browser import needs_browser, new_page
from helpers.chapters import CHAPTER, write_chapter
from illposed._core.paths import bundled, shareable
from illposed.book import body, chapters, required_data, settings
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook


def write_notebook(path, *code):
    cells = [new_markdown_cell("# Lab"), new_code_cell("n = 7", metadata={"tags": ["parameters"]})]
    nbformat.write(new_notebook(cells=[*cells, *map(new_code_cell, code)]), path)
    return path


def test_the_file_that_is_named_is_taken_and_of_a_folder_the_newer(tmp_path):
    script, notebook = write_chapter(tmp_path, "lab"), write_notebook(tmp_path / "lab.ipynb")
    alone = write_notebook(tmp_path / "other.ipynb")
    (tmp_path / "report/notebooks").mkdir(parents=True)
    (tmp_path / "report/run.json").touch()
    write_notebook(tmp_path / "report/notebooks/lab.ipynb")
    for older, newer in ((script, notebook), (notebook, script)):
        os.utime(older, (1, 1))
        os.utime(newer)
        (named,) = chapters.select([str(older)])
        assert named.path == older and f"{newer.name} differs" in named.note
        assert [chapter.path for chapter in chapters.select([str(tmp_path)])] == [newer, alone]


def test_fresh_copies_have_nothing_to_note(tmp_path, command):
    command("init", tmp_path)
    found = chapters.select([str(tmp_path)])
    assert len(found) == len(chapters.ORDER) and not any(chapter.note for chapter in found)


@pytest.mark.parametrize(
    "text, displayed",
    [
        ("With noise we have\n$$\n y = A x_1\n + n_1,\n$$\nand so on.", True),
        ("\\begin{align}\na_1 &= b_1 \\\\\nc_1 &= d_1\n\\end{align}", True),
        ("So\n\\begin{eqnarray*}\na_1 &=& b_1\n\\end{eqnarray*}", True),
        ("Here $$z_1 = 3$$ stands in a line.", True),
        ("$$z_1 = 3$$ starts a line.", True),
        ("- An item\n  $$\n  z_1 *a* b_2\n  $$", True),
        ("> $$\n> z_1\n> $$", True),
        ("As \\\\[ z_1 \\\\] shows", True),
        ("As \\\\( z_1 \\\\) shows", False),
    ],
)
def test_mathematics_is_typeset_wherever_jupyter_finds_it(text, displayed):
    page = BeautifulSoup(body.of_guide(text, ()).markup, "html.parser")
    (formula,) = page("math")
    assert (formula.get("display") == "block") == displayed and formula.find("msub")
    assert not set("$\\_>") & set(page.text)
    assert all(word in page.text for word in ("so on", "a line", "shows") if word in text)


def test_dollars_in_code_stay_text():
    assert (
        "<math" not in body.of_guide("`$$a$$` and\n\n```\n$$\na\n$$\n```\n\n    $$a$$", ()).markup
    )


@needs_browser
def test_plain_plots_and_formulas_appear_offline(tmp_path, command):
    notebook = write_notebook(
        tmp_path / "lab.ipynb",
        "import holoviews as hv, numpy as np\nhv.extension('bokeh')",
        "(curve := hv.Curve([(0, 1), (1, 3), (2, 2)]))",
        "curve * hv.Scatter(curve) + hv.Image(np.eye(4))",
        "hv.HoloMap({n: hv.Curve([0, n]) for n in (1, 2)})",
        "hv.Table(curve)",
        "hv.GridSpace({(0, n): curve for n in (1, 2)})",
        "from IPython.display import Latex, Math, display\n"
        r"display(Math(r'\frac{p}{q}'), Latex(r'$\sqrt{w}$'))",
    )
    assert command("run", notebook, "--out", tmp_path / "out")[0] == 0
    with new_page(offline=True) as page:
        trouble = []
        page.on("pageerror", trouble.append)
        page.on("requestfailed", trouble.append)
        page.goto((tmp_path / "out/lab.html").as_uri())
        for figure in page.locator(".ip-figure").all():
            figure.locator("canvas, .slick-cell").first.wait_for()
        assert page.locator(".ip-figure").count() == 5 and not trouble
        assert page.locator(".outputs mfrac, .outputs msqrt").count() == 2
        assert not page.locator(".logo-block").count()


def local_paths_in(report, *folders):
    texts = {
        p: p.read_bytes() for p in report.rglob("*") if p.is_file() and p.parent.name != "assets"
    }
    for path in report.rglob("*.zip"):
        with zipfile.ZipFile(path) as zipped:
            texts[path] = zipped.read(zipped.namelist()[0])
    return [path.name for path, text in texts.items() for f in folders if os.fsencode(f) in text]


@pytest.mark.parametrize("verb, action", [("run", "none"), ("run", "fail"), ("sweep", "a,b")])
def test_no_page_or_record_holds_an_absolute_path(tmp_path, command, monkeypatch, verb, action):
    (tmp_path / "work").mkdir()
    (data := tmp_path / "my_data & more.txt").write_text("1")
    monkeypatch.chdir(tmp_path / "work")
    says = "report.say('Read {file}.', file=file)\nprint(file)\nif action =="
    chapter = write_chapter(tmp_path, text=CHAPTER.replace("if action ==", says, 1))
    command(verb, chapter, "-p", "file", data, "-p", "action", action, "--out", "out")
    assert not local_paths_in(tmp_path / "work/out", tmp_path.parent, os.sys.prefix)
    if action == "none":
        assert "../tiny.py --profile quick -p file &#39;../my_data &amp; more.txt&#39;" in (
            (tmp_path / "work/out/tiny.html").read_text()
        )


def test_a_path_is_shown_from_here_or_from_home_or_as_a_name(monkeypatch, tmp_path):
    (tmp_path / "ann/work").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "ann"))
    monkeypatch.chdir(tmp_path / "ann/work")
    assert shareable(tmp_path / "ann/work/a/b.tif") == "a/b.tif"
    assert shareable(tmp_path / "bob/b.tif") == "b.tif" and shareable("b/c") == "b/c"
    monkeypatch.chdir("/")
    assert shareable(tmp_path / "ann/b.tif") == "~/b.tif"


def test_missing_data_are_reported_before_any_chapter_starts(tmp_path, command, monkeypatch):
    monkeypatch.setenv("ILLPOSED_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("ILLPOSED_OFFLINE", "1")
    monkeypatch.delenv("ILLPOSED_MIRROR", raising=False)
    code, said, error = command("run", "metrics", "trust-photos", "--out", tmp_path / "out")
    assert code == 2 and not said and not (tmp_path / "out").exists()
    assert "For metrics: indian-pines" in error and "For trust-photos: photos" in error
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda *_, **how: asked.append(how) or 1 / 0
    )
    error = command("run", "trust-photos", "--profile", "paper", "--out", tmp_path / "out")[2]
    assert "imagenet" in error and "vit-base-patch16-224 is no folder" in error
    assert asked[0]["local_files_only"] and len(asked[0]["revision"]) == 40


def test_a_readers_parameters_ask_for_no_data_by_their_names(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        '# %% tags=["parameters"]\nscenes: list[str] = ["indian-pines"]  # where {@scenes}\n'
        'simulated: bool = True  # a\nphoto_steps: int = 5  # b\nlabel_map: str = ""  # c\n'
    )
    values = {"scenes": ["indian-pines"], "simulated": True, "photo_steps": 5, "label_map": ""}
    assert required_data.needed(chapters.Chapter(path), values) == ["indian-pines"]


def test_the_data_that_are_checked_are_those_that_the_edition_read():
    ran = json.loads((bundled("reports") / "edition" / "run.json").read_bytes())["chapters"]
    values = settings.resolve(
        chapters.bundled_chapters(), settings.load_profile("thorough"), None, {}
    )
    for chapter, own in values.items():
        known = required_data.manifest.datasets()
        read = {name for name in ran[chapter.name]["data"] if not known[name].optional}
        spare = {"free-photos", *required_data.OPEN_DATA["mri"]}  # for pictures; or without IXI
        assert set(required_data.needed(chapter, own)) - spare == read - spare, chapter.name
