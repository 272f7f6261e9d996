"""A real chapter, on a reader's own file, in a real browser with no network."""

import io
import shlex
import zipfile

import h5py
import numpy as np
from helpers.browser import needs_browser, new_page
from helpers.files import write_prisma
from helpers.scenes import random_cube
from PIL import Image


@needs_browser
def test_a_page_works_offline(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the page's command gives paths from the working folder
    pattern = random_cube(1, 162, 180)[0] / 1000
    pattern[:12, :18] = 0
    product = write_prisma(
        tmp_path / "<img src=x onerror=alert(1)> $a$.he5", 27, 30, pattern=pattern
    )
    with h5py.File(product, "r+") as file:  # bands that are not all copies of the PAN
        swir = file["HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/SWIR_Cube"]
        swir[2:] = swir[2:] * np.random.default_rng(0).uniform(0.5, 1.5, swir[2:].shape)
        vnir = swir.parent["VNIR_Cube"]
        vnir[2:] = vnir[2:] * np.random.default_rng(1).uniform(0.9, 1.1, vnir[2:].shape)
    out = tmp_path / "out"
    code, said, _ = command(
        "run", "metrics", "--profile", "smoke", "-p", "scenes", product, "--out", out
    )
    assert code == 0, said
    assert (out / "metrics.html").stat().st_size < 4e6

    with new_page(offline=True) as page:
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
        page.goto((out / "index.html").as_uri())
        page.click(".card")
        page.wait_for_url("**/metrics.html")
        figures = page.locator(".ip-figure:has([data-root])").count()
        page.wait_for_function(
            f"Bokeh.documents.length == {figures} && Bokeh.documents.every(d => d.is_idle)"
        )
        assert product.stem in page.text_content(".ip-table")
        assert not page.locator(".ip-chart img:visible, img[src=x]").count()
        assert page.locator(".math:has(math)").count() == page.locator(".math").count() > 5
        assert not page.locator("mark, .stream").count()

        with_slider = page.locator(".ip-figure", has=page.locator(".ip-steps")).first
        picture = with_slider.locator(".ip-frames").first
        before = picture.screenshot()
        inside = (40, 60, 180, 180)  # below the title, which changes too
        middle = Image.open(io.BytesIO(before)).crop(inside)
        assert len(middle.getcolors(maxcolors=10**5)) > 10
        with_slider.get_by_role("slider").press("End")
        redrawn = (Image.open(io.BytesIO(picture.screenshot())).crop(inside) for _ in range(50))
        assert any(after.tobytes() != middle.tobytes() for after in redrawn)

        with page.expect_download() as download:
            page.get_by_role("link", name="with its results").click()
        with zipfile.ZipFile(download.value.path()) as zipped:
            assert zipped.read("metrics.ipynb") == (out / "notebooks/metrics.ipynb").read_bytes()
        command = page.text_content(".provenance .command")
        assert shlex.split(command)[-3:] == ["-p", "scenes", product.name]

        page.click("#fold")
        assert not page.locator("details.main[open]").count()
        page.set_viewport_size({"width": 390, "height": 800})
        page.wait_for_function("document.documentElement.scrollWidth <= 390")
        page.locator("a.term", has_text="ERGAS").first.click()
        assert page.inner_text("h2:target") == "ERGAS"
        assert not problems


def test_pictures_keep_their_values_and_their_gaps():
    from illposed import plots

    values = np.array([[1234.5, np.nan], [-0.001, 0]])
    np.testing.assert_allclose(plots.image(values, limits=(0, 10)).data, values, atol=0.02)
