"""Fusion where the scene is not clear and well registered: clouds, drift and bright objects."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.scenes import random_cube, rmse
from illposed import pansharpening as ps
from illposed.datasets import open_scenes
from illposed.datasets.fetch import fetch_if_possible
from illposed.pansharpening import resampling
from illposed.pansharpening.methods.consistent.correction import denoised, noise_variances
from illposed.pansharpening.observation import observe
from illposed.pansharpening.registration.alignment import aligned, displacement
from illposed.pansharpening.studies.stress import Stress, stressed
from scipy import ndimage
from torch import tensor

TRUTH = random_cube(6, 192, 192)
Y, X = np.indices(TRUTH.shape[1:])
DRIFTS = {
    "shear": (0 * Y, 4 * (Y / 95.5 - 1)),
    "turn and offset": (0.03 * (X - 96) + 2, -0.03 * (Y - 96) - 5),
    "jitter": (0 * Y, 2 * np.sin(Y / 30)),
}


def drifting(down, across):
    seen = np.stack(
        [ndimage.map_coordinates(b, [Y + down, X + across], mode="reflect") for b in TRUTH]
    )
    return ps.Scene.from_arrays(resampling.degrade(tensor(seen), 4), TRUTH[1:5].mean(axis=0))


def ergas(scene, method="Consistent"):
    return ps.score(ps.fuse(scene, method), scene, "ERGAS").ERGAS


@pytest.mark.parametrize("method", ["Consistent", "MTF-GLP-FS"])
@pytest.mark.parametrize("drift", DRIFTS)
def test_a_drift_costs_little(drift, method):
    fused, steady = (ps.fuse(drifting(*s), method) for s in (DRIFTS[drift], (0, 0)))
    inner = np.s_[:, 12:-12, 12:-12]
    assert rmse(fused[inner], TRUTH[inner]) < 1.3 * rmse(steady[inner], TRUTH[inner])
    assert "drifts" in fused.attrs["notes"][0] and steady.attrs["shift"] == (0, 0)


def test_the_field_is_the_true_one():
    down, across = DRIFTS["turn and offset"]
    places = np.stack([Y, X], axis=-1)[24:-24:16, 24:-24:16]
    found = displacement(drifting(down, across))(places)
    expected = np.stack([down, across], axis=-1)[24:-24:16, 24:-24:16]
    np.testing.assert_allclose(found, expected, atol=0.2)


def test_a_part_of_a_warped_cube_equals_that_part_of_the_whole():
    scene = aligned(drifting(*DRIFTS["shear"]))
    part = scene.window(20, 3, 6, 30).hs.values
    np.testing.assert_allclose(part, scene.hs.values[:, 20:26, 3:33], rtol=1e-4)


def test_the_clear_rows_of_landsat_do_not_suffer_from_its_clouds(monkeypatch):
    monkeypatch.setattr(open_scenes, "_CLEAR_ROWS", (302, 300))
    whole = ps.open_scene("landsat", window=(0, 0, 300, 300))
    for scene in (whole, ps.reduce_scene(whole)):
        fused = ps.fuse(scene, "Consistent")
        assert "clouds" in str(fused.attrs["notes"]) and "band_shifts" not in fused.attrs
    assert ps.score(fused.values[:, 208:], scene.window(104, 0, 46, 150), "ERGAS").ERGAS <= 0.85


@pytest.mark.parametrize("ratio, share", [(2, 0.4), (4, 0.2), (6, 0.05)])
def test_ground_between_moving_clouds_is_no_worse_than_by_a_classical_method(ratio, share):
    clear = ps.simulate_scene(TRUTH, ratio=ratio)
    cloudy = replace(stressed(clear, Stress(clouds=share)), shift=None)
    assert ergas(cloudy) <= ergas(cloudy, "MTF-GLP-FS")
    assert aligned(cloudy).shift == (0, 0)
    assert "clouds" not in str(ps.fuse(clear, "Consistent").attrs["notes"])


@pytest.mark.parametrize("kind", ["clouds", "drift", "all four", "all six"])
def test_under_stress_it_stays_near_the_classical_methods(kind):
    stress = Stress(0.2, 0.5, 0.5, 0.5, 0.2, 0.5).each_and_all()[kind]
    scene = stressed(ps.open_scene("indian-pines", max_bands=34), stress)
    ours = ergas(scene)
    assert ours < ergas(scene, "EXP")
    assert ours < 1.1 * min(ergas(scene, m) for m in ("GSA", "BT-H", "MF", "MTF-GLP-HPM-R"))


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("name", ["indian-pines", "samson", "suburb"])
def test_a_small_cube_is_not_registered_on_its_clouds(name, align):
    if not fetch_if_possible(name):
        pytest.skip(f"{name} is not on PyPI, and could not be fetched")
    scene = stressed(ps.open_scene(name, max_bands=34), Stress(clouds=0.2), seed=1)
    fused = ps.fuse(replace(scene, shift=None), "Consistent", align=align)
    np.testing.assert_allclose(fused.attrs["phase"], scene.phase, atol=0.5)
    assert fused.attrs["shift"] == (0, 0) and ergas(scene) < 0.8 * ergas(scene, "EXP")


def test_clouds_are_found_beside_ground_that_is_brighter():
    scene = stressed(ps.simulate_scene(TRUTH, ratio=2), Stress(clouds=0.2))
    snow = np.zeros_like(TRUTH)
    snow[:, 150:180, 10:70] = 8 * TRUTH.max() * (np.sin(Y / 2) * np.sin(X / 3) > 0)[150:180, 10:70]
    hs = scene.hs.values + resampling.degrade(tensor(snow), 2).numpy()
    fused = ps.fuse(ps.Scene.from_arrays(hs, scene.pan.values + snow[0]), "Consistent")
    assert "clouds" in str(fused.attrs["notes"])
    np.testing.assert_allclose(fused.attrs["phase"], scene.phase, atol=0.2)


def test_bright_ground_under_a_drift_is_no_cloud():
    scene = stressed(ps.open_scene("indian-pines", max_bands=34), Stress(drift=0.5))
    assert "clouds" not in str(ps.fuse(scene, "Consistent", align=False).attrs["notes"])


def test_the_noise_of_a_pan_is_measured_and_its_texture_is_kept():
    clear = ps.open_scene("indian-pines", max_bands=34)
    pair, noisy = observe(clear), observe(stressed(clear, Stress(noise=0.2)))
    found = noise_variances([noisy])
    assert noise_variances([pair]) is None
    assert float(found.sqrt()) == pytest.approx(0.2 * float(pair.pan.std()), rel=0.1)
    assert (denoised(noisy.sharp, found) - pair.pan).std() < 0.75 * (noisy.pan - pair.pan).std()
    np.testing.assert_allclose(
        denoised(pair.sharp[:, :51, :77], 0 * found)[0], pair.pan[:51, :77], 1e-5
    )


def test_a_few_glints_do_not_pass_for_a_soft_pan():
    random, cube = np.random.default_rng(3), random_cube(12, 96, 96) / 20
    for row, column in random.integers(12, 84, (6, 2)):
        cube[:, row : row + 2, column : column + 2] += random.uniform(500, 3000, (12, 1, 1))
    scene = ps.simulate_scene(cube, np.linspace(420, 2200, 12)).select_bands([0, 3, 5, 8, 11])
    believed = ps.fuse(scene, "Consistent", calibrated=False)
    assert ergas(scene) < 1.05 * ps.score(believed, scene, "ERGAS").ERGAS


def test_bright_objects_get_no_black_halo_and_no_wild_peak():
    scene = ps.open_scene("rotterdam")
    fused, hs = ps.fuse(scene, "Consistent").values, scene.hs.values
    assert fused.max() <= 2 * hs.max()

    def halo(cube):
        """Far darker than any neighbour in the cube, though the PAN is no darker than those."""
        low = resampling.degrade(tensor(scene.pan.values), 4, 0.3, scene.phase).numpy()
        least, darkest = (
            ndimage.minimum_filter(x, 5, axes=(-2, -1)).repeat(4, -2).repeat(4, -1)
            for x in (hs, low)
        )
        return ((cube < least / 2) & (ndimage.minimum_filter(scene.pan, 3) > darkest)).sum()

    assert halo(fused) < halo(ps.fuse(scene, "MTF-GLP-FS").values) / 100
