"""Consistent: accurate where the observation model holds, and safe where it does not."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.scenes import random_scene, rebuilt
from illposed import pansharpening as ps
from illposed._core.solving import conjugate_gradients
from illposed.pansharpening import filters, observation, resampling
from illposed.pansharpening.methods import consistent
from illposed.pansharpening.observation import observe
from illposed.pansharpening.registration.calibration import calibration
from illposed.pansharpening.studies.recommendation import Checker
from illposed.pansharpening.studies.stress import Stress, stressed
from scipy import fft, ndimage, stats


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(np.asarray(values, float)))))


def error(scene, method="Consistent", **options):
    return rms((ps.fuse(scene, method, **options) - scene.reference)[:, 9:-9, 9:-9])


@pytest.fixture(scope="module")
def fields():
    """Indian Pines in eight bands, at ratio 3."""
    scene = ps.open_scene("indian-pines", max_bands=8)
    return ps.simulate_scene(scene.reference.values, scene.wavelengths, ratio=3)


def test_conjugate_gradients_solve_each_image_as_numpy_does():
    rng = np.random.default_rng(0)
    root, right = rng.normal(size=(12, 12)), rng.normal(size=(2, 3, 4))
    matrix = torch.from_numpy(root @ root.T + np.eye(12))
    found = conjugate_gradients(
        lambda x: (x.flatten(1) @ matrix).view(x.shape), torch.from_numpy(right), lambda x: x, 30
    )
    expected = np.linalg.solve(matrix, right.reshape(2, -1).T).T
    np.testing.assert_allclose(found.flatten(1), expected, atol=1e-8)


def test_the_filters_are_scipys():
    image, response = torch.rand(20, 30), torch.rand(7, 9)
    kept = fft.dctn(image.numpy(), norm="ortho") * np.pad(response, ((0, 13), (0, 21)))
    pairs = [
        (filters.filtered(image, response), fft.idctn(kept, norm="ortho")),
        (filters.gaussian(image, 2), ndimage.gaussian_filter(image, 2, truncate=3)),
        *((filters.box(image, n), ndimage.uniform_filter(image, n)) for n in (3, 4)),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_phase_next_to_a_whole_number_samples_the_same_pixels():
    image = torch.rand(60, 60)
    nearly, exactly = (resampling.degrade(image, 6, 0.3, (p, p)) for p in (3 - 4e-16, 3))
    np.testing.assert_allclose(nearly, exactly, atol=1e-5)


def test_it_beats_a_classical_method_and_returns_the_observed_cube(fields):
    assert error(fields) < error(fields, nonlinear=False) < error(fields, "MTF-GLP-FS")
    again = resampling.degrade(torch.from_numpy(ps.fuse(fields, "Consistent").values), 3)
    assert rms(again.numpy() - fields.hs.values) < 1e-3 * float(fields.hs.mean())


def test_it_leaves_about_the_noise_unexplained():
    clean = random_scene(height=192, width=192)
    noisy = rebuilt(clean, clean.hs.values + np.random.default_rng(0).normal(0, 40, clean.hs.shape))
    fused = ps.fuse(noisy, "Consistent", calibrated=False)
    left = resampling.degrade(torch.from_numpy(fused.values), 3).numpy() - noisy.hs.values
    assert 20 < left.std() < 44


def test_a_faint_wide_tint_outlives_the_noise():
    clean, random = random_scene(height=192, width=192), np.random.default_rng(0)
    tint = 15 * np.cos(np.arange(64) / 64 * 6 * np.pi)
    hs = clean.hs.values + random.normal(0, 40, clean.hs.shape)
    plain = ps.fuse(rebuilt(clean, hs), "Consistent", calibrated=False)
    hs[2] += tint
    kept = (ps.fuse(rebuilt(clean, hs), "Consistent", calibrated=False) - plain)[2, :, 1::3]
    assert np.polyfit(tint, kept.mean("y"), 1)[0] > 0.95


@pytest.mark.parametrize("repeated", [False, True])
def test_rotterdam_neither_rings_nor_goes_negative(repeated):
    scene = ps.open_scene("rotterdam").window(0, 0, 60, 60)
    if repeated:  # as it was delivered
        scene = ps.Scene.from_arrays(scene.hs.values.repeat(2, 1).repeat(2, 2), scene.pan.values)
    fused = ps.fuse(scene, "Consistent")
    assert Checker(scene).ripple(fused) <= 1.3 and fused.min() >= 0
    assert any("resampling" in note for note in fused.attrs.get("notes", ())) == repeated


def test_only_bands_that_are_never_negative_get_a_floor(fields):
    offsets = np.eye(len(fields.hs))[0] * float(fields.hs[0].mean())
    fused = ps.fuse(rebuilt(fields, fields.hs.values - offsets[:, None, None]), "Consistent")
    assert (fused[0] < 0).mean() > 0.2 and fused[1:].min() > 0


def test_a_shifted_band_is_found_and_moved_back(fields):
    hs, band = fields.hs.values.copy(), 6
    hs[band] = resampling.degrade(torch.tensor(fields.reference.values[band]), 3, 0.3, (2.2, 0.1))
    shifted = rebuilt(fields, hs)
    fused = ps.fuse(shifted, "Consistent")
    before = ps.fuse(fields, "Consistent").attrs.get("band_shifts", 0)
    expected = before + np.outer(np.eye(len(hs))[band], (-1.2, 0.9))
    np.testing.assert_allclose(fused.attrs["band_shifts"], expected, atol=0.25)
    assert "1 of 8 bands" in fused.attrs["notes"][0]
    believed = ps.fuse(shifted, "Consistent", calibrated=False)
    assert rms((fused - fields.reference)[band]) < 0.8 * rms((believed - fields.reference)[band])


def test_under_walds_protocol_a_pan_that_is_a_little_off_costs_little():
    scene = ps.reduce_scene(ps.open_scene("rotterdam"))
    off = rebuilt(scene, pan=resampling.shift(torch.tensor(scene.pan.values), (0.6, 0)).numpy())
    assert error(off) < 1.05 * error(scene)
    assert "follows the cube" in ps.fuse(off, "Consistent").attrs["notes"][0]


def test_a_saturated_band_is_restored_and_does_not_spoil_the_rest(fields):
    hs = fields.hs.values.copy()
    hs[1] = hs[1].clip(max=np.quantile(hs[1], 0.9))
    clipped, sound = (ps.fuse(s, "Consistent") for s in (rebuilt(fields, hs), fields))
    for band in range(len(hs)):
        errors = [rms((fused - fields.reference)[band]) for fused in (clipped, sound)]
        assert errors[0] < 1.1 * errors[1]
    assert "saturates in 1 of" in clipped.attrs["notes"][0]
    repeated = (
        np.tile(image.values[..., :n, :n], (4, 4))
        for image, n in ((fields.hs, 8), (fields.pan, 24))
    )
    assert "saturates" not in str(ps.fuse(ps.Scene.from_arrays(*repeated), "Consistent").attrs)


def test_a_calibration_that_fails_or_stops_at_a_bound_says_so(fields):
    unrelated = rebuilt(fields, pan=np.random.default_rng(0).uniform(1, 2, fields.pan.shape))
    cases = {
        "edges unexplained": unrelated,
        "too few valid pixels": fields.window(0, 0, 8, 8),
        "an MTF gain of 0.005": rebuilt(
            fields, resampling.degrade(torch.tensor(fields.reference.values), 3, 1e-3)
        ),
    }
    for cause, scene in cases.items():
        assert cause in ps.fuse(scene, "Consistent", align=False).attrs["notes"][0]
    assert not calibration(observe(fields)).problem


@pytest.mark.parametrize("tile", [60, None])
@pytest.mark.parametrize("blur", [0, 0.5])
def test_a_pan_that_sees_beyond_its_stated_range_does_not_mislead_the_calibration(tile, blur):
    clean = ps.open_scene("indian-pines", max_bands=34, tile=tile)
    scene = stressed(clean, Stress(blur=blur, leak=0.5))
    found = calibration(observe(scene)).sensor
    np.testing.assert_allclose(found.phase_at(6), clean.phase, atol=0.1)
    # A Gaussian's gain falls with the square of its width.
    assert found.mtf_gain == pytest.approx(0.3 ** (1 + blur) ** 2, rel=0.1)
    assert error(scene, align=False) < min(error(scene, m, align=False) for m in ("EXP", "GSA"))


def test_tiles_and_strips_leave_no_seams(monkeypatch):
    truth = ps.open_scene("indian-pines", max_bands=10).reference.values
    scene = ps.simulate_scene(np.concatenate([truth, truth[:, ::-1]], axis=1), ratio=2)
    monkeypatch.setattr(consistent, "TILE", 300)
    whole = ps.fuse(scene, "Consistent")
    monkeypatch.setattr(consistent, "TILE", 64)
    monkeypatch.setattr(observation, "STRIP_SAMPLES", 1)
    assert len(observation.Strips(scene, torch.device("cpu")).cores) > 1
    difference = np.abs(ps.fuse(scene, "Consistent") - whole)
    assert rms(difference) < 0.02 * rms(whole - scene.reference)
    assert difference.max() < 0.5 * rms(whole - scene.reference)


@pytest.mark.parametrize("side", [2, 3, 5, 8])
def test_a_tiny_cube_still_beats_interpolation(side):
    scene = ps.open_scene("indian-pines", max_bands=12).window(4, 4, side, side)
    scene = ps.simulate_scene(scene.reference.values, scene.wavelengths)
    errors = [rms(ps.fuse(scene, method) - scene.reference) for method in ("Consistent", "EXP")]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 30, 30), (3, 1, 200), (12, 2, 3), (5, 300, 4)])
def test_any_shape_gives_numbers(shape):
    bands, height, width = shape
    scene = random_scene(bands, 3 * height, 3 * width)
    assert np.isfinite(ps.fuse(scene, "Consistent")).all()
    assert np.isfinite(ps.error_map(scene)).all()


def test_empty_and_repeated_bands_stay_so(fields):
    hs = fields.hs.values.copy()
    hs[0], hs[1], hs[3] = 0, 7, hs[2]
    fused = ps.fuse(replace(fields, hs=fields.hs.copy(data=hs)), "Consistent").values
    assert not fused[0].any()
    np.testing.assert_allclose(fused[1], 7, rtol=5e-3)
    np.testing.assert_allclose(fused[3], fused[2], rtol=1e-3)


def test_the_error_map_ranks_the_errors_and_has_their_size():
    scene = ps.reduce_scene(ps.open_scene("landsat"))
    true = np.sqrt(np.square(ps.fuse(scene, "Consistent") - scene.reference).mean("band"))
    expected = ps.error_map(scene)
    assert stats.spearmanr(expected.values, true.values, axis=None).statistic > 0.3
    assert 0.5 < rms(expected) / rms(true) < 2
