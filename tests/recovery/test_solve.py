"""`recovery.solve`, on real photographs that its denoiser has never seen."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.instruments import manual_example, psnr, spots, task_of
from illposed import recovery
from illposed.recovery import Operator, solve
from illposed.recovery.networks.denoiser import WEIGHTS, denoised
from illposed.recovery.psf import convolving
from scipy import ndimage, signal
from skimage import data, restoration, transform

CAMERA = transform.downscale_local_mean(data.camera() / 255, 4).astype(np.float32)
X = CAMERA[20:68, 40:88]
COLOUR = np.moveaxis(data.astronaut()[40:188:4, 150:314:4] / 255, 2, 0)  # 3×37×41
KEPT = np.random.default_rng(0).random(X.shape) < 0.5
COMET = np.outer([1, 4, 6, 2, 0], [0, 1, 3, 6, 5, 2, 1]) / 234  # neither symmetric nor square


def noisy(y, deviation=0.01):
    return y + deviation * np.random.default_rng(1).standard_normal(y.shape)


def tensor(x):
    return torch.tensor(x, dtype=torch.float32).view(1, -1, *x.shape[-2:])


def test_the_denoiser_is_small_and_beats_the_best_total_variation():
    assert WEIGHTS.stat().st_size < 2e6
    seen = noisy(COLOUR, 0.1)
    tv = [restoration.denoise_tv_chambolle(seen, w, channel_axis=0) for w in (0.05, 0.1, 0.2)]
    clean = denoised(tensor(seen), torch.full((1, 1, 1, 1), 0.1))
    assert psnr(clean, COLOUR) > max(psnr(each, COLOUR) for each in tv) + 1.5


@pytest.mark.parametrize(("mode", "sensor"), [("same", (48, 48)), ("full", (52, 54))])
def test_a_psf_convolves_as_scipys_does(mode, sensor):
    found = convolving(tensor(COMET)[0], (1, 48, 48), sensor)(tensor(X))
    np.testing.assert_allclose(found[0, 0], signal.convolve2d(X, COMET, mode), atol=1e-5)


def test_a_blurred_crop_beats_the_best_wiener_filter_and_its_noise_is_found():
    y = noisy(ndimage.convolve(CAMERA, COMET)[20:68, 40:88])
    wide = np.pad(y, 12, "reflect")
    filters = [restoration.wiener(wide, COMET, b)[12:-12, 12:-12] for b in (0.003, 0.01, 0.03)]
    x = solve(y[None], Operator(psf=500 * COMET))
    assert x.dims == ("image", "channel", "y", "x") and x.shape == (1, 1, 48, 48)
    assert error(x, X) < 0.8 * min(error(each, X) for each in filters)
    assert float(x.noise[0]) == pytest.approx(0.01, rel=0.3) and x.explained.all()


@pytest.mark.parametrize("place", [(0, 0), (9, -7), (24, 24)])
def test_a_bead_anywhere_in_a_noisy_frame_serves_as_the_psf(place):
    bead = np.outer(*[signal.windows.gaussian(9, 1.2)] * 2)
    y, frame = ndimage.convolve(X, bead / bead.sum()), np.pad(bead, ((20, 19), (20, 19)))
    measured = noisy(np.roll(frame, place, (0, 1)), 3e-4) + 0.02
    x = solve(y[None] + 0.02, Operator(psf=np.stack([measured] * 3, axis=2)))
    assert error(x, X) < 0.7 * error(y, X)


@pytest.mark.parametrize("side", [9, 21])
def test_a_psf_that_is_too_wide_is_refused(side):
    with pytest.raises(ValueError, match="in a pattern"):
        solve(CAMERA[None, 30:94, 30:94], Operator(psf=np.ones((side, side))))


def error(estimate, x):
    return float(np.sqrt(np.mean((np.squeeze(np.asarray(estimate)) - x) ** 2)))


def test_units_do_not_matter_and_pictures_of_a_batch_do_not_meet():
    y = noisy(X) * KEPT
    x = solve(np.stack([y, 6e4 * y, 1e-9 * y, 0 * y]), lambda x: 8 * x * torch.tensor(KEPT)).values
    assert error(8 * x[0], X) < 0.9 * error(restoration.inpaint_biharmonic(y, ~KEPT), X)
    assert error(x[1] / 6e4, x[0, 0]) < 1e-3 and error(x[2] * 1e9, x[0, 0]) < 1e-3
    assert abs(x[3]).max() < 1e-20


def test_colour_at_an_odd_size_with_channels_last():
    y = np.moveaxis(noisy(COLOUR), 0, 2) * KEPT[:37, :41, None]
    x = solve(y[None], Operator(mask=KEPT[:37, :41]))
    smooth = restoration.inpaint_biharmonic(y, ~KEPT[:37, :41], channel_axis=2)
    assert error(x, COLOUR) < error(np.moveaxis(smooth, 2, 0), COLOUR)


@pytest.mark.parametrize("centred", [False, True])
def test_kspace_with_a_phase_gives_the_magnitude(centred):
    columns = np.fft.ifftshift(recovery.column_mask(48, 2, 0.25).numpy())
    y = np.fft.fft2(X * np.exp(1j * (2 + np.linspace(0, 0.5, 48))), norm="ortho") * columns
    x = solve((np.fft.fftshift(y) if centred else y)[None], Operator(mask=columns))
    assert error(x, X) < 0.8 * error(abs(np.fft.ifft2(y, norm="ortho")), X)


def test_a_matrix_a_function_and_a_numpy_pair_are_one_operator():
    small, A = X[8:32, 8:32], np.random.default_rng(0).standard_normal((288, 576))
    y, shape = (A @ small.ravel())[None], (1, 24, 24)
    pair = Operator(forward=lambda x: A @ x.ravel(), adjoint=lambda y: (A.T @ y).reshape(24, 24))
    x = solve(y, Operator(matrix=A))
    assert error(x, small) < 0.2 * error((np.linalg.pinv(A) @ y[0]).reshape(24, 24), small)
    for same in (pair, lambda x: x.flatten(1) @ torch.tensor(A).T):  # in float64
        assert error(solve(y, same, shape), x.values[0, 0]) < 0.005


def test_a_learned_instrument_is_an_operator_too():
    crops = data.moon()[:480, :480].reshape(20, 24, 20, 24).swapaxes(1, 2).reshape(-1, 24, 24)[:60]
    crops = noisy(crops / 255, 0.1)
    task = task_of(signal.fftconvolve(crops, spots(8)[None], axes=(1, 2)), crops)
    y = signal.fftconvolve(X[8:32, 8:32], spots(8))
    assert error(solve(y[None], recovery.find_instrument(task)), X[8:32, 8:32]) < 0.02


@pytest.mark.parametrize("prior", ["denoiser", "tv"])
def test_the_manuals_ct_is_a_radon_transform_and_beats_filtered_back_projection(prior):
    head = transform.resize(data.shepp_logan_phantom(), (49, 49), anti_aliasing=True)
    radon, angles = manual_example("CT")["scanner"](49, 16), np.arange(16) * 180 / 16
    head *= np.hypot(*np.mgrid[-24:25, -24:25]) < 24
    y, theirs = radon(tensor(head)), transform.radon(head, angles)
    np.testing.assert_allclose(y.sum(3), head.sum(), rtol=1e-4)
    np.testing.assert_allclose(y[0, 0].square().sum(1), (theirs**2).sum(0), rtol=0.03)
    x = solve(y, radon, (1, 49, 49), prior=prior)
    assert error(x, head) < 0.6 * error(transform.iradon(theirs, angles), head) and x.min() >= 0


def test_the_manuals_coils_unfold_what_one_coil_cannot():
    across = torch.linspace(-1, 1, 48).expand(48, 48)
    maps = torch.stack([(-((across - c) ** 2) + 2j * c * across.T).exp() for c in (-1, 0, 1)])
    mask = (torch.arange(48) % 2 == 0) | (abs(torch.arange(48) - 24) < 3)
    errors = []
    for some in (maps, torch.ones_like(maps[:1])):
        kspace = manual_example("MRI with several coils")["coils"](some, mask)
        errors.append(error(solve(kspace(tensor(X)), kspace, (1, 48, 48)), X))
    assert errors[0] < min(0.01, errors[1] / 2)


def test_deepinvs_own_operators_are_taken_as_they_are():
    script = """
from helpers.real_deepinv import deepinv
from recovery.test_solve import COMET, X, error, solve, tensor

x, physics = tensor(X[8:40, 8:40]), deepinv.physics
for each in (
    physics.Blur(tensor(COMET), padding="valid"),
    physics.Inpainting((1, 32, 32), 0.6),
    physics.CompressedSensing(512, (1, 32, 32)),
):
    y = each(x)
    print(error(solve(y, each, (1, 32, 32)), x.numpy()), error(each.A_dagger(y), x.numpy()))
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    errors = np.array(done.stdout.split()[-6:], float).reshape(3, 2)
    assert (errors[:, 0] < errors[:, 1] / 2).all(), errors


@pytest.mark.parametrize(
    ("operator", "cause"),
    [
        (lambda x: x.abs(), "not linear"),
        (lambda x: x + 1, "not linear"),
        (lambda x: x - x.mean(dim=0), "not linear"),
        (lambda x: x.detach(), "detached"),
        (lambda x: np.fft.fft2(x), "needs its adjoint too"),
        (lambda x: x[..., ::2], "but these are real, of (48, 48)"),
        (Operator(forward=lambda x: x, adjoint=lambda y: 2 * y), "not the adjoint"),
        (Operator(mask=KEPT), "not a mask of missing pixels"),
        (Operator(mask=KEPT[:9]), "must have its size"),
        (Operator(psf=np.zeros((3, 3))), "not all of them 0"),
        (COMET, "say what it is, as in Operator(psf=...)"),
    ],
)
def test_a_wrong_operator_is_refused_with_its_cause(operator, cause):
    with pytest.raises(ValueError) as refusal:
        solve(X[None], operator)
    assert cause in str(refusal.value)


def test_an_operator_that_cannot_explain_the_measurement_is_refused():
    ours, another = np.random.default_rng(0).standard_normal((2, 800, 256))
    with pytest.raises(ValueError, match="no plausible image explains"):
        solve((ours @ X[::3, ::3].ravel())[None], Operator(matrix=another))


@pytest.mark.parametrize("y", [X[0], X[None] * np.nan, X[None, :0]])
def test_measurements_must_be_a_batch_of_numbers(y):
    with pytest.raises(ValueError, match="a batch of finite numbers"):
        solve(y, Operator(psf=COMET))
