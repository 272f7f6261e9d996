"""Each structure is found, and its way back is as good as the textbook's, in plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.instruments import blurred, kspace, pictures, psnr, spots, task_of
from illposed import recovery
from illposed._core.errors import InputError
from illposed._core.solving import conjugate_gradients
from illposed.recovery import Operator, operators
from illposed.recovery.fitting import untrained
from illposed.recovery.instruments import search
from illposed.recovery.instruments.search import find_instrument
from illposed.recovery.tasks import simulated
from scipy import signal

X = pictures(120, 24, 32)
RANDOM = np.random.default_rng(0)
SMALL, SHORT = recovery.Design(2), recovery.Schedule(4, 2, loss="log-l2", fresh=True)


def ridge(task, **options):
    model = recovery.fit(task, "Ridge", **options)
    return model.module.instrument, psnr(model(task.test.y), task.test.x)


def by_patch(x, matrix, height, width):
    """(N, patches down, patches across, numbers)."""
    cut = x.reshape(len(x), x.shape[1] // height, height, -1, width).swapaxes(2, 3)
    return cut.reshape(*cut.shape[:3], -1) @ matrix.T


@pytest.mark.parametrize(("height", "width"), [(4, 4), (4, 8), (12, 2), (1, 32), (24, 1)])
def test_blocks_of_any_grid_are_found(height, width):
    matrix = RANDOM.standard_normal((height * width,) * 2)
    y = np.moveaxis(by_patch(X + 0.1 * RANDOM.random(X.shape), matrix, height, width), 3, 1)
    x = np.moveaxis(y, 1, 3) @ np.linalg.inv(matrix).T
    x = x.reshape(*x.shape[:3], height, width).swapaxes(2, 3).reshape(X.shape)
    found, quality = ridge(task_of(y[:14], x[:14]))
    assert found.layout.block_shape((1, 24, 32)) == (1, height, width) and quality > 60


@pytest.mark.parametrize("shape", [(-1,), (12, 32)])
def test_patches_may_be_listed_one_after_another(shape):
    y = by_patch(X, RANDOM.standard_normal((32, 64)), 8, 8).reshape(len(X), *shape)
    assert ridge(task_of(y, X))[0].name == "one matrix on all 8×8 patches"


def test_shifted_patches_are_found():
    task = recovery.load_task("photos", size=48, pairs=60, offset=8)
    assert ridge(task)[0].name == "one matrix on all 16×16 patches, half a patch off"


@pytest.mark.parametrize("pairs", [10, 120])
@pytest.mark.parametrize("sensor", [(24, 32), (50, 57)])
def test_a_convolution_is_as_good_as_one_gain_for_each_frequency(pairs, sensor):
    padded = np.pad(X, ((0, 0), (sensor[0] - 24, 0), (0, sensor[1] - 32)))
    y = np.fft.ifft2(np.fft.fft2(padded) * np.fft.fft2(spots(20), sensor)).real + 5
    y += 1e-3 * RANDOM.standard_normal(y.shape)
    task = task_of(y, X).with_pairs(pairs)
    Y, Z = (np.fft.fft2(side[: len(task.training.x)]) for side in (y - 5, padded))
    gains = (Z * Y.conj()).sum(axis=0) / (abs(Y) ** 2).sum(axis=0)
    by_hand = np.fft.ifft2(gains * np.fft.fft2(task.test.y.numpy() - 5)).real[..., -24:, :32]
    found, quality = ridge(task)
    assert found.name == "a convolution" and quality > psnr(by_hand, task.test.x) - 0.5


@pytest.mark.parametrize("crop", [np.s_[:, 5:-5, 4:-6], np.s_[:, 9:-10, 9:-10]])
def test_a_cropped_convolution_is_learned_nearly_as_well_as_it_is_known(crop):
    task = task_of(blurred(X, spots(20))[crop], X)
    (found, learned), (given, known) = ridge(task), ridge(task, operator=Operator(psf=spots(20)))
    assert found.name == "a convolution, cropped by the sensor" and given.name == "your PSF"
    assert learned > known - 1 > ridge(replace(task, structures=("whole image",)))[1]
    assert max(each.unexplained(*task.test.pairs) for each in (found, given)) < 0.01


def test_the_picture_of_a_psf_is_the_psf():
    title, picture = ridge(task_of(blurred(X, spots(9)), X))[0].picture()
    brightest = np.sort(picture.numpy().ravel())[-10:]
    assert title == "the PSF"
    np.testing.assert_allclose(brightest, np.sort(spots(9).ravel())[-10:], atol=0.01)


def test_colours_have_a_psf_each():
    x = np.stack([X, X[::-1], X[:, ::-1]], axis=1)[:30]
    y = np.stack([blurred(x[:, n], spots(9, n)) for n in range(3)], axis=1)
    found, quality = ridge(task_of(y, x))
    assert "convolution" in found.name and quality > 35


def test_speckle_is_linear_in_its_root():
    x = pictures(500, 12, 12) / 2 + 0.5
    matrix = RANDOM.standard_normal((144, 400)) + 1j * RANDOM.standard_normal((144, 400))
    y = np.abs(x.reshape(500, -1) @ matrix) ** 2
    task = task_of(y / y.max(), x)
    found, quality = ridge(task)
    plain = recovery.fit(task_of(y / y.max() - 1, x), "Ridge")
    assert found.name == "a dense matrix, on √y"
    assert quality > psnr(plain(task.test.y - 1), task.test.x) + 1


CONVENTIONS = {
    "plain": lambda k: k,
    "centred": lambda k: np.fft.fftshift(k, (1, 2)),
    "centred image": lambda k: np.fft.fft2(np.fft.fftshift(np.fft.ifft2(k), (1, 2))).round(9),
    "inverse": lambda k: np.fft.ifft2(np.fft.ifft2(k)).round(12),
    "two coils": lambda k: np.stack([0.6 * k, 0.8j * k], axis=1),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_kspace_with_a_phase_is_as_good_as_its_zero_filled_image(convention):
    y, columns = kspace(X)
    task = task_of(CONVENTIONS[convention](y), X)
    found, quality = ridge(task)
    assert found.name == "a mask in the Fourier domain"
    assert quality > psnr(np.abs(np.fft.ifft2(y))[-len(task.test.x) :], task.test.x) - 0.5
    assert found.picture()[1].mean() == pytest.approx(columns.mean(), abs=0.02)


def test_the_correction_puts_measured_frequencies_back_and_leaves_the_others():
    y, columns = kspace(X)
    task = task_of(y, X)
    found = find_instrument(task)
    evidence, z = found.evidence(task.test.y[:1]), torch.rand(1, 2, 24, 32)
    phase = evidence[0, 2] + 1j * evidence[0, 3]
    before, after, start = (
        np.fft.fft2((v[0, 0] + 1j * v[0, 1]) * phase)
        for v in (z, z + found.correction(evidence, z), evidence)
    )
    np.testing.assert_allclose(after, np.where(columns, start, before), atol=1e-3)


def test_conjugate_gradients_solve_each_system_of_a_batch():
    half = torch.randn(6, 6, generator=torch.Generator().manual_seed(0)).double()
    matrix, right = half @ half.T + torch.eye(6), torch.arange(12.0).double().view(2, 1, 1, 6)
    solved = conjugate_gradients(lambda u: u @ matrix, right, lambda u: u / matrix.diag(), 6)
    torch.testing.assert_close(solved, right @ matrix.inverse())


def known_cases():
    matrix, small = RANDOM.standard_normal((500, 24 * 32)), RANDOM.standard_normal((32, 64))
    y, columns = kspace(X)
    transform = Operator(
        forward=lambda x: np.fft.fft2(x, norm="ortho") * columns,
        adjoint=lambda k: np.fft.ifft2(k * columns, norm="ortho"),
    )
    return {
        "psf": (40 * blurred(X, spots(9)) + 3, Operator(psf=spots(9))),
        "mask": (y, Operator(mask=np.fft.fftshift(columns))),
        "matrix": (X.reshape(len(X), -1) @ matrix.T, Operator(matrix=matrix)),
        "patch matrix": (np.moveaxis(by_patch(X, small, 8, 8), 3, 1), Operator(matrix=small)),
        "functions": (np.fft.fft2(X) * columns, transform),
    }


KNOWN = known_cases()


@pytest.mark.parametrize("method", ["Ridge", "OMP", "FISTA", "Unrolled"])
@pytest.mark.parametrize("case", KNOWN)
def test_every_method_takes_a_known_operator_and_survives_saving(case, method, tmp_path):
    y, operator = KNOWN[case]
    task = task_of(y[:20], X[:20]).with_pairs(3)
    model = recovery.fit(task, method, SMALL, replace(SHORT, fresh=False), operator=operator)
    assert model.about.instrument["name"] == f"your {operator.kind}"
    assert psnr(model(task.test.y), task.test.x) > psnr(X.mean(axis=0), task.test.x) + 5
    recovery.save_model(model, path := tmp_path / "model")
    again = recovery.load_model(path, operator=operator if operator.forward else None)
    np.testing.assert_allclose(again(task.test.y), model(task.test.y), atol=1e-3, rtol=0)
    if operator.forward:
        with pytest.raises(InputError, match="--forward and --adjoint"):
            recovery.load_model(path)


def test_a_mask_serves_magnitude_images_too():
    columns = operators.column_mask(32, 2, 0.2)
    y = operators.zero_filled(operators.to_kspace(torch.from_numpy(X)), columns).numpy()
    task = task_of(y, X).with_pairs(4)
    assert ridge(task, operator=Operator(mask=columns))[1] > psnr(task.test.y, task.test.x)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda: Operator(), "Give one operator"),
        (lambda: Operator(psf=spots(9), mask=np.ones(3)), "Give one operator"),
        (lambda: Operator(forward=abs), "not linear"),
        (lambda: Operator(psf=np.full((3, 3), np.nan)), "finite numbers"),
        (lambda: Operator(psf=np.ones(5)), "one image or table"),
        (lambda: Operator(matrix=np.ones((7, 9))), r"shape \(7, 9\), which cannot"),
        (lambda: Operator(mask=np.ones((3, 3))), "size of a measurement"),
        (lambda: Operator(psf=spots(20, seed=5)), "stays unexplained"),
        (lambda: Operator(forward=lambda x: x, adjoint=lambda y: y), "must return measurements of"),
        (lambda: Operator(forward=lambda x: 1 / 0, adjoint=abs), "forward failed: ZeroDivision"),
        (
            lambda: Operator(
                forward=lambda x: blurred(x[None], spots(20))[0], adjoint=lambda y: y[:24, :32]
            ),
            "not the adjoint",
        ),
    ],
)
def test_a_wrong_operator_is_refused(given, message):
    x = RANDOM.random((20, 24, 32))
    with pytest.raises(InputError, match=message):
        recovery.fit(task_of(blurred(x, spots(20)), x), "Ridge", operator=given())


@pytest.mark.parametrize("pairs", [10, 80])
def test_unrolled_starts_at_ridge_and_learns_from_imagined_pairs(pairs):
    photos = recovery.load_task("photos", size=32, pairs=128)
    camera = simulated.lensless(simulated.caustic(32), 64)
    task = photos.through("", camera).with_pairs(pairs)
    network = untrained(task, "Unrolled", recovery.Design(4))
    assert psnr(network(task.test.y).detach(), task.test.x) > ridge(task)[1] - 0.2
    lesson = recovery.METHODS["Unrolled"].lesson(network, task)
    (evidence, x), (real, targets) = lesson.more(32, 0), lesson.training
    assert 8 < (torch.cdist(x.flatten(1), targets.flatten(1)).amin(dim=1) > 0.1).sum() < 32
    assert psnr(evidence[:, 0], x) == pytest.approx(psnr(real[:, 0], targets), abs=2)


def test_unrolled_learns_what_ridge_cannot():
    task = recovery.load_task("photos", size=32, pairs=256)
    schedule = replace(recovery.METHODS["Unrolled"].schedule, steps=150)
    model = recovery.fit(task, "Unrolled", recovery.Design(4), schedule)
    assert psnr(model(task.test.y), task.test.x) > ridge(task)[1] + 0.2


def camera_pairs(count):
    """A sensor that crops the pattern, darkens towards its corners and has a dark level."""
    x = np.pad(pictures(count, 24, 24) ** 2, ((0, 0), (4, 4), (4, 4)))
    line = np.linspace(-1, 1, 32)
    light = blurred(x, spots(25), noise=0)[:, 12:44, 12:44] * np.exp(
        -0.4 * np.add.outer(line**2, line**2)
    )
    return 0.05 + light + np.random.default_rng(0).normal(0, 5e-4, light.shape), x


def test_nine_pairs_of_a_camera_beat_a_fitted_wiener_filter():
    y, x = camera_pairs(13)
    task = task_of(y, x)
    assert len(task.training.x) == 9 and "convolution" in recovery.find_instrument(task).name
    Y, X = (np.fft.fft2(side - side[:9].mean(axis=0), (64, 64)) for side in (y, x))
    cross, power = (X[:9] * Y[:9].conj()).sum(axis=0), (abs(Y[:9]) ** 2).sum(axis=0)
    filters = [cross / (power + share * power.mean()) for share in np.geomspace(1e-4, 1, 9)]
    wiener = [np.fft.ifft2(Y[10:] * f).real[:, :32, :32] + x[:9].mean(axis=0) for f in filters]
    ours = psnr(recovery.fit(task, "Ridge")(task.test.y), x[10:])
    assert ours > max(psnr(each, x[10:]) for each in wiener) + 1


@pytest.mark.parametrize("pairs", [(X[:, ::2, ::2], X), camera_pairs(20), (kspace(X)[0], X)])
def test_an_instrument_from_the_cache_is_the_one_that_the_search_finds(pairs, monkeypatch):
    task = task_of(*pairs).scaled
    searched = search._search(task)
    find_instrument(task)
    monkeypatch.setattr(search, "_search", None)
    cached, (y, x) = find_instrument(replace(task)), task.training.pairs
    assert cached.name == searched.name
    for use in ("training_evidence", "training_residual", "residual"):
        ours, theirs = (getattr(each, use)(y, x) for each in (cached, searched))
        torch.testing.assert_close(ours, theirs)


def test_large_matrices_stay_out_of_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ILLPOSED_CACHE", str(tmp_path))
    monkeypatch.setattr(search, "_MOST_CACHED", 1000)
    task = replace(task_of(X[:, ::2, ::2], X), structures=("whole image",))
    assert [find_instrument(each).name for each in (task, replace(task))] == ["a dense matrix"] * 2
    assert 0 < sum(path.stat().st_size for path in tmp_path.rglob("*.npz")) < 1000


def test_the_structure_can_be_named():
    task = task_of(*camera_pairs(13))
    assert "columns" in recovery.fit(task, "Ridge", structure="columns").about.instrument["name"]
    with pytest.raises(ValueError, match="Fourier cannot turn"):
        recovery.fit(task, "Ridge", structure="Fourier")


def test_a_learned_dictionary_finds_atoms_that_cosines_lack(tmp_path):
    random = np.random.default_rng(0)
    atoms, matrix = random.standard_normal((40, 256)), random.standard_normal((16, 256))
    x = 0.5 + 0.1 * atoms[random.integers(40, size=700)] * random.uniform(-1, 1, (700, 1))
    task = task_of(x @ matrix.T, x.reshape(-1, 16, 16))
    learned, cosines = (recovery.fit(task, name) for name in ("Dictionary", "OMP"))
    assert psnr(learned(task.test.y), task.test.x) > psnr(cosines(task.test.y), task.test.x) + 6
    with pytest.warns(UserWarning, match="gives its training pictures away"):
        recovery.save_model(learned, tmp_path / "m.safetensors")
    again = recovery.load_model(tmp_path / "m.safetensors")
    np.testing.assert_allclose(again(task.test.y), learned(task.test.y), atol=1e-5)


def test_fit_takes_a_torch_function_as_its_operator():
    x, kernel = pictures(40, 24, 24), torch.tensor(spots(5), dtype=torch.float32)[None, None]

    def blur(images):
        return torch.conv2d(images, kernel)

    task = task_of(blur(torch.tensor(x, dtype=torch.float32)[:, None]).numpy(), x)
    model = recovery.fit(task, "Ridge", operator=blur)
    assert model.about.instrument["name"] == "your function"
    pair = Operator(
        forward=lambda x: signal.correlate2d(x, spots(5), "valid"),
        adjoint=lambda y: signal.convolve2d(y, spots(5)),
    )
    same = recovery.fit(task, "Ridge", operator=pair)
    np.testing.assert_allclose(model(task.test.y), same(task.test.y), atol=2e-3)
