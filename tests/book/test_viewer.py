"""The viewer of cubes, and figures under a finger."""

import re
import subprocess
import sys

import numpy as np
import pytest
from helpers.browser import needs_browser, new_page

pytestmark = needs_browser
CHAPTER = """# %% [markdown]
# # Cubes

# %% tags=["parameters"]
seed: int = 0

# %%
import numpy as np
from illposed import pansharpening as ps
from illposed import plots, report
from illposed.report.viewer import compare_cubes

report.begin()
truth = np.random.default_rng(0).uniform(100, 200, (5, 40, 40)).astype("float32")
scene = ps.simulate_scene(truth, [450, 550, 650, 850, 1600], ratio=2)
compare_cubes({"<b>dark</b>": truth * 0 + 110, "bright": truth * 0 + 190}, scene)
report.figure(plots.image(truth[0], width=300))
frames = {
    f"<i>{n}": [plots.image(truth[n], f"band {n}"), plots.image(2 * truth[n], f"twice {n}")]
    for n in range(3)
}
report.figure([plots.image(truth[0], "target"), *plots.slider("band", frames)])
for _ in range(40):
    report.say("Room to scroll.")
"""
TRUTH = np.random.default_rng(0).uniform(100, 200, (5, 40, 40))
ROW = (
    "c => [...c.getContext('2d').getImageData(0, 0, c.width, 1).data].filter((_, n) => n % 4 == 0)"
)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    (folder / "cubes.py").write_text(CHAPTER)
    run = [sys.executable, "-m", "illposed", "run", "cubes.py", "--out", "out"]
    subprocess.run(run, cwd=folder, check=True, capture_output=True)
    return (folder / "out" / "cubes.html").as_uri()


def test_the_viewer_swipes_flips_zooms_and_plots_the_clicked_spectrum(address):
    with new_page(offline=True, viewport={"width": 1300, "height": 1300}) as page:
        page.goto(address)
        viewer, canvas = page.locator("ip-viewer"), page.locator("ip-viewer canvas")
        viewer.get_by_label("Left").select_option("<b>dark</b>")
        viewer.get_by_label("Right").select_option("bright")

        def dark_pixels():
            return sum(level < 128 for level in canvas.evaluate(ROW))

        box = canvas.bounding_box()
        assert len(canvas.evaluate(ROW)) == 40 and dark_pixels() == 20
        assert box["width"] == box["height"] >= 400

        def place(row, column):
            return box["x"] + (column + 0.5) * box["width"] / 40, box["y"] + (row + 0.5) * box[
                "height"
            ] / 40

        page.mouse.move(*place(5, 20))
        page.mouse.down()
        page.mouse.move(*place(5, 9.5), steps=3)
        page.mouse.up()
        assert dark_pixels() == 10
        for expected in (40, 0):
            viewer.get_by_text("Flip").click()
            assert dark_pixels() == expected

        page.mouse.click(*place(7, 31))
        assert "Row 7, column 31" in viewer.inner_text()
        plotted = viewer.locator("polyline").last.get_attribute("data-values").split(",")
        np.testing.assert_allclose(np.array(plotted, float), TRUTH[:, 7, 31], atol=1)
        assert "value, in" in viewer.locator("svg").text_content()
        viewer.get_by_label("Show").select_option("850 nm")
        written = viewer.locator(".keys span").last.inner_text().removeprefix("the truth: ")
        assert float(written) == pytest.approx(TRUTH[3, 7, 31], abs=1)

        viewer.get_by_label("Zoom").select_option("4×")
        assert len(canvas.evaluate(ROW)) == 10 and canvas.bounding_box() == box
        page.mouse.move(*place(21.5, 9.5))
        page.mouse.down()
        page.mouse.move(*place(9.5, 29.5), steps=3)  # 3 pixels up and 5 to the right, at 4×
        page.mouse.up()
        page.mouse.click(*place(21.5, 21.5))
        assert "Row 10, column 26" in viewer.inner_text()


def test_the_viewer_shows_a_difference_with_its_scale(address):
    with new_page(offline=True, viewport={"width": 390, "height": 800}) as page:
        page.goto(address)
        viewer = page.locator("ip-viewer")
        viewer.get_by_label("Right").select_option("bright")
        viewer.get_by_label("View").select_option("difference")
        assert re.search(r"red (79\.[6-9]|80)", viewer.inner_text())  # 190 − 110, in every band
        viewer.get_by_label("Show").select_option("450 nm")
        assert set(viewer.locator("canvas").evaluate(ROW)) == {0}, "darker on the left is blue"
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("target", ["ip-viewer canvas", ".ip-picture"])
def test_a_swipe_that_starts_on_a_picture_scrolls_the_page(address, target):
    with new_page(has_touch=True, is_mobile=True, viewport={"width": 390, "height": 700}) as page:
        page.goto(address)
        page.locator(target).first.evaluate("e => e.scrollIntoView({block: 'center'})")
        before, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
        for step in range(11):
            kind = "touchMove" if step else "touchStart"
            points = [{"x": 150, "y": 400 - 15 * step}]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function(f"scrollY > {before + 80}", timeout=5000)


@pytest.mark.parametrize("width", [1280, 390])
def test_a_slider_steps_through_its_frames_offline_and_print_shows_the_chosen_one(address, width):
    with new_page(offline=True, viewport={"width": width, "height": 800}) as page:
        page.goto(address)
        figure = page.locator(".ip-figure:has(.ip-steps)")
        for band in range(3):
            titles = figure.locator("b:visible").all_inner_texts()
            assert titles == ["target", f"band {band}", f"twice {band}"]
            assert figure.locator("output").inner_text() == f"<i>{band}"
            figure.get_by_role("slider").press("ArrowRight")
        boxes = [image.bounding_box() for image in figure.locator("img:visible").all()]
        assert len({box["y"] for box in boxes}) == 1, "they lie side by side"
        page.emulate_media(media="print")
        assert not figure.get_by_role("slider").count() and "band 2" in figure.inner_text()


def test_a_click_zooms_all_pictures_of_a_figure_in_on_one_spot(address):
    with new_page(offline=True) as page:
        page.goto(address)
        frames = page.locator(".ip-figure:has(.ip-steps) .ip-picture span:visible").all()
        for scale in (3, 1):
            frames[0].click(position={"x": 50, "y": 100})
            for frame in frames:
                outer, inner = frame.bounding_box(), frame.locator("img").bounding_box()
                assert inner["width"] == inner["height"] == pytest.approx(scale * 200)
                assert outer["x"] - inner["x"] == pytest.approx((scale - 1) * 50, abs=2)
