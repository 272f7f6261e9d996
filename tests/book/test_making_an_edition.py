"""An edition of one tiny chapter: what it may show, what it holds, and when it is out of date."""

import json
import shutil
from pathlib import Path

import pytest
from bokeh.util.paths import static_path
from helpers.browser import needs_browser, new_page
from helpers.chapters import write_chapter
from illposed._core.paths import PACKAGE
from illposed.book import edition, pages, record, runner, settings
from illposed.book.chapters import Chapter

CHAPTER = """# %% [markdown]
# # Pictures
#
# The first wording, with $x^2$.

# %% tags=["parameters"]
side: int = 8

# %%
import numpy as np
import pandas as pd
from illposed import plots, report

report.begin()
ramp = np.arange(side**2.0).reshape(side, side)
for origin in ("landsat", "photos", ["landsat", "ixi"], None):
    report.figure(plots.image(ramp, f"of {origin}"), taken_from=origin)
report.figure(plots.lines(pd.DataFrame({"rise": [1, 4]}), "height"), "A chart needs no licence.")
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edition")
    chapter = Chapter(write_chapter(folder, text=CHAPTER))
    job = runner.Job(chapter, {"side": 8}, folder / "edition", "tiny", is_edition=True)
    runner.run_jobs([job], settings.load_profile("smoke"))
    assert not job.failure
    return job.out


def test_only_licensed_data_are_pictured_and_they_are_credited(made):
    page = (made / "tiny.html").read_text()
    assert page.count("no licence clearly allows") == page.count("illposed run tiny</code>") == 3
    assert page.count("<img") == 2 and "USGS and NASA" in page
    assert len([*made.glob("pictures/tiny/*")]) == len([*made.glob("charts/tiny/*")]) == 1
    assert (made / "data" / "tiny.js").read_text().count('"') == 2  # the chart's
    assert not [*made.rglob("bokeh*")]


def test_a_run_and_an_edition_never_share_a_folder(made, command, tmp_path):
    before = (made / "run.json").read_bytes()
    code, _, error = command("run", "attention-bound", "--out", made)
    assert code == 2 and "holds an edition" in error
    assert (made / "run.json").read_bytes() == before
    (tmp_path / "run.json").write_text(json.dumps(json.loads(before) | {"edition": False}))
    code, _, error = command("edition", "attention-bound", "--out", tmp_path)
    assert code == 2 and "holds a report" in error


def test_a_page_is_older_than_its_code_but_not_than_its_text(made, tmp_path):
    def why(text=CHAPTER, side=8, **recorded):
        run = record.read(made)
        run["chapters"]["tiny"] |= recorded
        return edition.why_stale(run, Chapter(write_chapter(tmp_path, text=text)), {"side": side})

    assert why() is None
    assert why(CHAPTER.replace("first wording", "second").replace("int = 8", "int = 9")) is None
    assert why(CHAPTER.replace("[1, 4]", "[1, 5]")) == "its code cells changed"
    assert why(side=9) == "side changed"
    modules = record.read(made)["chapters"]["tiny"]["modules"]
    assert "illposed.plots.charts" in modules and "illposed.book.pages" not in modules
    assert why(modules=modules | {"illposed.plots.charts": "0"}) == "illposed.plots.charts changed"
    assert why(data={"ixi": None}) == "it ran without ixi"
    assert why(data={"ixi": "0"}) == "the data set ixi changed"


def test_the_check_names_what_must_run(made, command):
    code, said, _ = command("edition", "metrics", "--check", "--out", made)
    assert code == 1 and "metrics" in said and "not in the edition yet" in said


@pytest.mark.parametrize("is_same_code", [True, False])
def test_restyling_takes_new_text_only_for_the_code_that_ran(
    made, tmp_path, monkeypatch, is_same_code
):
    out = shutil.copytree(made, tmp_path / "edition")
    text = CHAPTER.replace("first wording", "second wording") + "print(1)\n" * (not is_same_code)
    chapters = [Chapter(write_chapter(tmp_path, text=text))]
    monkeypatch.setattr(edition, "bundled_chapters", lambda: chapters)
    (out / "tiny.html").unlink()
    pages.write_report(out)
    expected = (made / "tiny.html").read_text().count("<img")
    page = (out / "tiny.html").read_text()
    assert ("second wording" in page) == is_same_code and page.count("<img") == expected


@needs_browser
@pytest.mark.parametrize("source", ["published", "tampered", "a quick run"])
def test_figures_come_to_life_only_with_the_true_scripts(made, tmp_path, source):
    out = shutil.copytree(made, tmp_path / "edition")
    names = ("bokeh.min.js", "bokeh-widgets.min.js")
    scripts = {name: (static_path() / "js" / name).read_bytes() for name in names}
    if source == "a quick run":
        (assets := tmp_path / "quick" / "assets").mkdir(parents=True)
        for name, script in scripts.items():
            (assets / name).write_bytes(script)

    def answer(route):
        if source == "a quick run":
            return route.abort()
        script = scripts[route.request.url.split("/")[-1].rsplit("-", 1)[0] + ".min.js"]
        body = script + b";" * (source == "tampered")
        route.fulfill(body=body, headers={"Access-Control-Allow-Origin": "*"})

    with new_page() as page:
        page.route("https://cdn.bokeh.org/**", answer)
        if source == "tampered":
            with page.expect_event("requestfailed", lambda request: "quick" in request.url):
                page.goto((out / "tiny.html").as_uri())
            assert page.evaluate("window.Bokeh") is None
            assert page.locator("main img:visible").count() == 2
        else:
            page.goto((out / "tiny.html").as_uri())
            page.locator(".ip-chart canvas").first.wait_for()
            assert page.locator("main img:visible").count() == 1
            assert page.get_by_role("figure", name="from 1 at 0 to 4 at 1").count()


@needs_browser
def test_a_live_image_in_a_stored_edition_keeps_its_values():
    stored = Path(__file__).parents[1] / "release" / "version-2" / "edition-figure.html"
    scripts = [static_path() / "js" / name for name in ("bokeh.min.js", "bokeh-widgets.min.js")]
    with new_page(offline=True) as page:
        page.goto(stored.as_uri())
        for script in (*scripts, PACKAGE / "report" / "static" / "figures.js"):
            page.add_script_tag(path=script)
        page.wait_for_function("Bokeh.documents[0]?.is_idle")
        image = "Bokeh.documents[0].roots()[0].renderers[0].data_source.data.image[0]"
        assert page.evaluate(f"[...{image}]") == [255, 102, 0, 51]  # from the bottom row up
