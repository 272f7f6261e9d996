"""Label maps as people hold them, and the tasks that they score."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from helpers.chapters import defined_in
from helpers.files import write_pair
from helpers.scenes import random_scene
from illposed import pansharpening as ps
from illposed._core.errors import InputError
from illposed.pansharpening import studies
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

LABELS = (np.arange(48)[:, None] // 7 + np.arange(60) // 11) % 4


def labelled(labels, ratio=2):
    height, width = labels.shape
    scene = ps.Scene.from_arrays(
        np.ones((1, height // ratio, width // ratio)), np.ones(labels.shape)
    )
    return replace(scene, labels=xr.DataArray(labels, dims=("y", "x")))


@pytest.fixture
def pair(tmp_path):
    return write_pair(tmp_path, random_scene(3, 48, 60, ratio=2))


def palette_picture(path):
    picture = Image.fromarray(LABELS.astype(np.uint8), "P")
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255])
    picture.save(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("map.npy", lambda path: np.save(path, LABELS)),
        ("map.npy", lambda path: np.save(path, np.where(LABELS, LABELS, np.nan))),
        ("map.mat", lambda path: savemat(path, {"gt": LABELS.astype(np.uint8)})),
        ("map.tif", lambda path: Image.fromarray(LABELS.astype(np.uint8)).save(path)),
        ("map.tif", palette_picture),
        ("map.png", palette_picture),
    ],
)
def test_a_label_map_follows_the_window(name, save, pair, tmp_path):
    save(tmp_path / name)
    scene = ps.open_scene(*pair, label_map=tmp_path / name, window=(2, 5, 10, 12))
    np.testing.assert_array_equal(scene.labels, LABELS[4:24, 10:34])


def test_a_larger_georeferenced_map_is_cut_to_the_scene(tmp_path):
    def write(name, values, size, west):
        place = {"transform": rasterio.Affine(size, 0, west, 0, -size, 500), "crs": "EPSG:32633"}
        shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
        with rasterio.open(tmp_path / name, "w", dtype=values.dtype, **shape, **place) as file:
            file.write(values)

    scene = random_scene(3, 48, 48, ratio=2)
    write("rome_hs.tif", scene.hs.values, 2, 107)
    write("rome_pan.tif", scene.pan.values[None], 1, 107)
    write("rome_labels.tif", LABELS[None].astype(np.uint8), 1, 100)
    scenes = ps.load_scenes(tmp_path)
    assert scenes.names == ["rome"]
    np.testing.assert_array_equal(scenes.first().labels, LABELS[:, 7:55])
    scenes.save(tmp_path / "chosen.yaml")
    assert ps.load_scenes(tmp_path / "chosen.yaml").first().labels.shape == (48, 48)


@pytest.mark.parametrize(
    ("values", "words"), [(LABELS[::2, ::2], "48×60 pixels"), (LABELS / 2, "fractions")]
)
def test_a_map_on_another_grid_or_with_fractions_is_refused(values, words, pair, tmp_path):
    np.save(tmp_path / "map.npy", values)
    with pytest.raises(InputError, match=words):
        ps.open_scene(*pair, label_map=tmp_path / "map.npy")
    with pytest.raises(InputError, match="for one scene"):
        ps.load_scenes(["indian-pines", "landsat"], label_map=tmp_path / "map.npy")


def test_indian_pines_has_its_published_classes_and_no_method_sees_them():
    scene = ps.open_scene("indian-pines", max_bands=4, label_map=True)
    assert [(scene.labels == n).sum() for n in (1, 9, 16)] == [46, 20, 93]
    part = ps.open_scene("indian-pines", max_bands=4, label_map=True, window=(7, 30, 50, 62))
    np.testing.assert_array_equal(part.labels, scene.labels[7:55, 30:90])
    seen = []
    ps.fuse(scene, lambda given: seen.append(given.labels) or ps.fuse(given, "EXP"))
    assert seen == [None]


def test_blocks_give_nothing_for_a_cube_that_only_says_where_a_pixel_lies():
    random = np.random.default_rng(0)
    scene = labelled(random.integers(1, 3, (20, 20)).repeat(4, 0).repeat(4, 1), ratio=4)
    cube = ndimage.gaussian_filter(random.standard_normal((12, 80, 80)), (0, 2, 2))
    assert abs(studies.accuracy(cube, scene) - 0.5) < 0.08
    assert np.mean(studies.classify(cube, scene, in_blocks=False) == scene.labels) > 0.65
    assert studies.accuracy(cube + scene.labels.values, scene) > 0.99


def test_rx_ranks_by_distance_in_units_of_the_covariance():
    """Along x the spread is large, so (0, 1) is further out than (3, 0). (9, 0) is the furthest."""
    points = np.array([[3, 0], [-3, 0], [9, 0], [-9, 0], [0, 1], [0, -1], [0, 0.9], [0, -0.9]])
    cube = points.T.reshape(2, 2, 4)
    for marked, expected in ([2, 3], 1), ([4, 5], 4 / 6), ([0, 1], 0):
        labels = np.isin(np.arange(8), marked).reshape(2, 4).astype(int)
        assert studies.anomaly_auc(cube, labelled(labels)) == pytest.approx(expected)
    assert np.isnan(studies.anomaly_auc(cube, labelled(np.arange(8).reshape(2, 4))))


def test_unmixing_recovers_the_abundances_of_an_exact_mixture():
    pure, unmix = defined_in("downstream", "pure_spectra", "unmix", seed=0, materials=3)
    random = np.random.default_rng(0)
    spectra, a = np.eye(5, 3) + 0.2, random.dirichlet([0.05] * 3, (30, 30)).transpose(2, 0, 1)
    cube = np.tensordot(spectra, a, 1)
    np.testing.assert_allclose(unmix(cube, spectra), a, atol=1e-9)
    found = pure(cube)
    np.testing.assert_allclose(found[:, found.argmax(axis=0).argsort()], spectra, atol=0.02)


def test_compare_ranks_methods_by_a_readers_labels(tmp_path, command):
    scene = ps.open_scene("indian-pines", max_bands=6, label_map=True, ratio=4)
    np.save(tmp_path / "map.npy", scene.labels.values)
    np.save(tmp_path / "cube.npy", scene.reference.values)
    options = "--ratio", 4, "--method", "EXP", "--method", "GSA", "-p", "pictured", 0
    arguments = tmp_path / "cube.npy", "--label-map", tmp_path / "map.npy", *options
    code, _, error = command("compare", *arguments, "--out", tmp_path / "out")
    assert code == 0, error
    table = pd.read_csv(tmp_path / "out/tables/compare/fr-pooled.csv", index_col=0)
    expected = studies.accuracy(ps.fuse(scene, "EXP"), scene)
    assert table.accuracy.EXP == pytest.approx(expected, abs=0.01) and "anomaly_auc" not in table
