"""The still pictures show what the live figures do."""

import base64
import io
from xml.etree import ElementTree

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from illposed import plots, recovery
from illposed.evidence import effect
from illposed.plots.embedding import embed
from illposed.plots.stills import still
from illposed.report import recovery_views
from PIL import Image

FRAME = pd.DataFrame({"<a> $x$": [0.25, 0.5, 1], "b": [1, 0.125, 0.5]}, index=[1, 10, 100])


def drawn(panel):
    image = BeautifulSoup(embed(panel, with_stills=True), "html.parser").img
    return base64.b64decode(image["src"].partition(",")[2]), image["alt"]


def test_an_image_keeps_its_pixels_its_way_up_and_its_gaps():
    content, words = drawn(plots.image(np.array([[0, 2, 4], [np.nan, 9, 1]]), "ramp", (0, 4)))
    pixels = np.asarray(Image.open(io.BytesIO(content)), int)
    assert abs(pixels[..., 0] - [[0, 128, 255], [0, 255, 64]]).max() <= 1
    assert pixels[..., 3].tolist() == [[255, 255, 255], [0, 255, 255]]
    assert words == "An image of 2×3 pixels: ramp"


def test_a_colour_image_keeps_its_channels():
    colours = np.random.default_rng(0).integers(256, size=(3, 4, 5))
    pixels = np.asarray(Image.open(io.BytesIO(drawn(plots.image(colours / 255))[0])))
    assert np.array_equal(pixels[..., :3].transpose(2, 0, 1), colours)


@pytest.mark.parametrize(
    "chart, texts, words",
    [
        (plots.lines(FRAME, "gain", logx=True), ["<a> $x$", "100"], "b: from 1 at 1 to 0.5 at 100"),
        (plots.bars(FRAME.b), ["10"], "1 1, 10 0.125, 100 0.5"),
        (plots.scatter(FRAME, "b", "<a> $x$"), ["b"], "0.125 to 1 across, and 0.25 to 1 up"),
        (plots.heatmap(FRAME), ["0.25", "b"], "0.12"),
        (plots.radar(FRAME.T), ["100", "b"], "1, 10, 100"),
        (plots.slopes(FRAME.rank()), ["rank", "10"], "1, 10, 100"),
        (
            plots.forest({"e": effect(FRAME.b)}, "lead", threshold=0),
            ["e", "lead"],
            "3 marks, 0.125",
        ),
    ],
)
def test_every_kind_of_chart_is_drawn_and_put_into_words(chart, texts, words):
    svg, alternative = drawn(chart)
    assert set(texts) <= {text.strip() for text in ElementTree.fromstring(svg).itertext()}
    assert words in alternative and drawn(chart)[0] == svg


def test_a_line_runs_through_its_values():
    svg, _ = drawn(plots.lines(FRAME[["b"]], "gain", logx=True))
    paths = ElementTree.fromstring(svg).iterfind(".//{*}path[@clip-path]")
    (line,) = (path for path in paths if "#0072b2" in path.get("style"))
    x, y = np.array(line.get("d").split()).reshape(3, 3)[:, 1:].astype(float).T
    assert x[1] - x[0] == pytest.approx(x[2] - x[1], abs=0.1)
    assert (y[1] - y[0]) / (y[2] - y[0]) == pytest.approx(0.875 / 0.5, abs=0.01) and y[1] > y[0]


def test_a_readers_own_kind_of_plot_has_no_still_and_no_error():
    assert still(hv.render(hv.Histogram(np.histogram([1, 2, 2])))) == ""
    assert still(hv.render(hv.Curve([1, 2]) + hv.Curve([2, 1]))) == ""


def test_a_colour_measurement_shows_its_negative_values(monkeypatch):
    shown = []
    monkeypatch.setattr(recovery_views, "figure", lambda panels, *_, **__: shown.extend(panels))
    task = recovery.load_task("photos", size=32, pairs=8, colour=True)
    recovery_views.show_row(task, {}, "", with_measurement=True)
    assert (task.test.y[0] < 0).float().mean() > 0.3
    assert (shown[1].data[..., :3] == 0).mean() < 0.02


@pytest.mark.parametrize(
    "options, is_live",
    [({}, False), ({"cmap": "magma"}, False), ({"logz": True}, True), ({"cmap": ["red"]}, True)],
)
def test_a_picture_keeps_a_readers_options(options, is_live):
    picture = plots.image(np.arange(1.0, 5).reshape(2, 2)).opts(**options)
    assert ("data-root" in embed(picture)) == is_live
    assert "data-root" not in embed(plots.image(np.ones((3, 2, 2))))


def test_a_long_name_on_a_radar_breaks_at_its_hyphen():
    merit = pd.DataFrame([[1, 0.5, 0]], ["GSA"], ["landsat7-city", "paris", "a-b-c"])
    names = plots.radar(merit).Labels.I["text"]
    assert list(names) == ["landsat7-\ncity", "paris", "a-\nb-c"]


@pytest.mark.parametrize("ratios", [[0.72, 1.2, 2], [1.05, 3, 40], [0.1, 0.3, 0.9]])
def test_an_axis_of_ratios_has_a_tick_at_one(ratios):
    chart = plots.forest({"e": effect(pd.Series(ratios))}, "ratio", threshold=1, logx=True)
    assert "1" in {text.strip() for text in ElementTree.fromstring(drawn(chart)[0]).itertext()}
