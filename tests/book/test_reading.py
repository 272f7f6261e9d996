"""The committed edition, as its reader uses it in Chromium: from a folder, and offline."""

import json

import nbformat
import pytest
from helpers.browser import needs_browser, new_page
from illposed._core.paths import bundled

pytestmark = needs_browser
EDITION = bundled("reports") / "edition"
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 844}
WIDTHS = pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
CONTRAST = """element => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((v) => v / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, n) => sum + v * [0.2126, 0.7152, 0.0722][n], 0.05);
  const ground = getComputedStyle(element).backgroundColor;
  const ratios = [...element.children].map((e) => light(getComputedStyle(e).color) / light(ground));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def address(name):
    return (EDITION / f"{name}.html").as_uri()


@WIDTHS
def test_without_scripts_a_chapter_is_whole(viewport):
    with new_page(offline=True, java_script_enabled=False, viewport=viewport) as page:
        page.goto(address("metrics"))
        assert page.locator("math:visible").count() > 20
        figures = page.locator("figure:not(.ip-table):visible")
        assert figures.count() == figures.filter(has=page.locator("img:visible")).count() > 5
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        assert not page.locator("button:visible, input:visible").count()
        if viewport is PHONE:
            page.click(".menu > summary")
        page.get_by_role("link", name="References", exact=True).click()
        assert page.inner_text("h1") == "References"


@WIDTHS
def test_each_paper_fits_a_screen_and_its_claims_filter_and_lead_to_their_evidence(viewport):
    claims = json.loads((EDITION / "claims.json").read_bytes())
    wanted = [c["claim"] for c in claims if (c["owner"], c["outcome"]) == ("TRUST", "held")]
    with new_page(offline=True, java_script_enabled=False, viewport=viewport) as page:
        page.goto(address("index"))
        papers = page.locator(".paper:has(img)").all()
        assert [p.bounding_box()["height"] <= viewport["height"] for p in papers] == [True, True]
        assert page.locator(".listed:visible").count() == len(claims)
        page.get_by_role("radio", name="TRUST").check()
        page.get_by_role("radio", name="held").check()
        assert page.locator(".listed:visible").count() == len(wanted)
        page.locator(".listed:visible a").last.click()
        assert page.inner_text(".ip-claim:target > p") == wanted[-1]


@WIDTHS
def test_search_finds_a_term_and_a_section_of_another_page(viewport):
    with new_page(offline=True, viewport=viewport) as page:
        page.goto(address("references.md"))
        page.get_by_role("searchbox").fill("<nowhere>")
        page.get_by_text("Nothing found.").wait_for()
        page.get_by_role("searchbox").fill("ergas")
        page.get_by_role("searchbox").press("Enter")
        assert page.inner_text("h2:target") == "ERGAS"
        page.get_by_role("searchbox").fill("checkerboard D_rho")
        page.locator("#found a", has_text="cheated").click()
        assert page.inner_text("h2:target") == "Can the indices be cheated?"


def test_a_table_sorts_best_first_keeps_its_names_and_downloads():
    with new_page(offline=True, viewport=PHONE) as page:
        page.goto(address("baselines"))
        table = page.locator(".ip-table", has_text="The error as a share").first
        head = table.locator("thead th", has_text="error, real PAN")
        column = head.evaluate("th => th.cellIndex") + 1
        cells = table.locator(f"tbody tr > :nth-child({column})")
        before, orders = cells.all_inner_texts(), []
        for _ in range(3):
            head.get_by_role("button").click()
            orders.append(cells.all_inner_texts())
        assert "↓" in head.inner_text()
        assert orders == [sorted(before, key=float), sorted(before, key=float)[::-1], before]

        name = table.locator("tbody th").first
        assert table.locator(".ip-scroll").evaluate("e => (e.scrollLeft = 999, e.scrollLeft)") > 100
        assert name.bounding_box()["x"] == table.bounding_box()["x"]
        for label, start in (("CSV", "method,"), ("LaTeX", "% Needs")):
            with page.expect_download() as download:
                table.get_by_role("link", name=label).click()
            assert download.value.path().read_text("utf-8").startswith(start)


def test_the_notebook_downloads_with_the_quick_defaults():
    with new_page(offline=True, java_script_enabled=False) as page:
        page.goto(address("metrics"))
        assert "illposed run metrics --profile thorough" in page.text_content(".provenance")
        with page.expect_download() as download:
            page.get_by_role("link", name="the notebook").click()
        assert download.value.suggested_filename == "metrics.ipynb"
        notebook = nbformat.read(download.value.path(), 4)
    nbformat.validate(notebook)
    first = next(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert 'scenes: list[str] = ["indian-pines"' in first
    assert not any('["sites", "pairs"]' in cell.source for cell in notebook.cells)


def test_the_theme_and_the_folded_code_follow_the_reader():
    ground = "getComputedStyle(document.body).backgroundColor"
    with new_page(offline=True, color_scheme="dark") as page:
        page.goto(address("inverse-problems"))
        dark = page.evaluate(ground)
        for _ in range(3):
            contrasts = page.locator(".highlight pre").evaluate_all(f"all => all.map({CONTRAST})")
            assert min(contrasts) >= 4.5
            page.click("#theme")
        page.click("#fold")
        page.goto(address("attention-bound"))
        assert dark != page.evaluate(ground) == "rgb(255, 255, 255)"
        assert page.inner_text("#fold") == "Show code"
        assert not page.locator("details.main[open]").count()


@pytest.mark.parametrize("name", ["baselines", "better-recovery", "trust-photos"])
def test_on_paper_nothing_lies_beyond_the_margin(name):
    sheet = {"width": 703, "height": 1000}  # A4, less its margins
    with new_page(offline=True, viewport=sheet) as page:
        page.emulate_media(media="print")
        page.goto(address(name))
        cut = page.locator("main :is(table, img, pre, math, svg)").evaluate_all(
            """all => all.filter((e) => e.checkVisibility())
              .filter((e) => e.getBoundingClientRect().right > 704 || e.scrollWidth > 704)
              .map((e) => e.outerHTML.slice(0, 200))"""
        )
        assert not cut
        assert page.locator(".ip-numbers table").first.evaluate("e => e.checkVisibility()")
