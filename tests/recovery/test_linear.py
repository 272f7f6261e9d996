import numpy as np
import pytest
import torch
from illposed._core.errors import InputError
from illposed.recovery import linear, operators, sparse
from illposed.recovery.instruments.search import find_instrument
from illposed.recovery.tasks.task import Split, Task
from sklearn import linear_model

WHOLE = linear.Partition("whole image", (1, 1), False)


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def test_the_patch_operator_keeps_energy():
    x = randn(2, 3, 32, 48)
    torch.testing.assert_close(
        operators.measure_patches(x, operators.patch_matrix(1.0)).norm(), x.norm()
    )
    assert operators.measure_patches(x, operators.patch_matrix(0.25)).shape == (2, 3, 16, 24)


def test_masks_reach_fastmris_accelerations():
    reached = [
        operators.acceleration_reached(operators.column_mask(368, 4, 0.08, kind))
        for kind in operators.MASKS
    ]
    assert reached == pytest.approx([4, 3.23, 4.01], rel=0.1)
    assert operators.column_mask(368)[170:199].all()
    with pytest.raises(InputError, match=r"centre_fraction 0\.37.*acceleration 4"):
        operators.column_mask(451, 4, 0.37)


@pytest.mark.parametrize("count", [12, 60])
def test_ridge_and_its_held_out_predictions_equal_scikit_learns(count, monkeypatch):
    monkeypatch.setattr(linear, "PENALTIES", [0.01])
    y, x = randn(count, 1, 4, 5), randn(count, 1, 3, 3, seed=1)
    inverse, leverage = linear.ridge((y, x), (y, x), WHOLE)
    inputs, outputs = y.flatten(1).double().numpy(), x.flatten(1).double().numpy()
    theirs = linear_model.Ridge(0.01 * np.linalg.norm(inputs - inputs.mean(0), 2) ** 2)
    np.testing.assert_allclose(
        inverse(y).flatten(1), theirs.fit(inputs, outputs).predict(inputs), atol=1e-4
    )
    held_out = linear.held_out_predictions(inverse, (y, x), leverage)[:1].flatten(1)
    np.testing.assert_allclose(
        held_out, theirs.fit(inputs[1:], outputs[1:]).predict(inputs[:1]), atol=1e-3
    )


@pytest.mark.parametrize(("count", "noise"), [(12, 0.3), (60, 0.3), (60, 3), (30, 0.01)])
def test_ridges_penalty_is_the_best_on_the_validation_pairs(count, noise):
    x = randn(count + 9, 1, 4, 5) * torch.linspace(0.1, 2, 5)
    y = x @ randn(5, 5, seed=1) + noise * randn(*x.shape, seed=2)
    inverse, _ = linear.ridge((y[9:], x[9:]), (y[:9], x[:9]), WHOLE)
    inputs, outputs = y.flatten(1).double().numpy(), x.flatten(1).double().numpy()
    largest = np.linalg.norm(inputs[9:] - inputs[9:].mean(0), 2) ** 2
    fits = (linear_model.Ridge(p * largest).fit(inputs[9:], outputs[9:]) for p in linear.PENALTIES)
    least = min(np.mean((fit.predict(inputs[:9]) - outputs[:9]) ** 2) for fit in fits)
    assert float((inverse(y[:9]) - x[:9]).square().mean()) == pytest.approx(least, 1e-3)


def test_ridge_finds_the_layout_and_inverts_the_patch_operator():
    x = randn(90, 1, 32, 32)
    y = operators.measure_patches(x, operators.patch_matrix(1.0))
    training, validation = (y[:80], x[:80]), (y[80:], x[80:])
    splits = [Split(*pairs, []) for pairs in (training, validation, validation)]
    found = find_instrument(Task("", *splits, ""))
    assert found.operator.layout.name == "patches"
    torch.testing.assert_close(found.invert(y[80:]), x[80:], atol=1e-3, rtol=0)


def test_omp_and_fista_equal_scikit_learns():
    atoms, signals = (
        torch.nn.functional.normalize(randn(50, 30).double()),
        randn(6, 30, seed=1).double(),
    )
    gram, matches = atoms @ atoms.T, signals @ atoms.T
    pursued = linear_model.orthogonal_mp(atoms.T.numpy(), signals.T.numpy(), n_nonzero_coefs=7)
    np.testing.assert_allclose(sparse.omp(gram, matches, 7), pursued.T, atol=1e-9)
    lasso = linear_model.Lasso(0.5 / 30, fit_intercept=False, tol=1e-12, max_iter=10**5).fit(
        atoms.T, signals.T
    )
    np.testing.assert_allclose(sparse.fista(gram, matches, 0.5, 2000), lasso.coef_, atol=1e-5)


def test_the_isometry_constant_is_attained_and_never_exceeded():
    random = np.random.default_rng(0)
    matrix = random.standard_normal((12, 9)) / 12**0.5
    delta, extreme = sparse.isometry_constant(matrix, 3)
    vectors = random.standard_normal((5000, 9)) * (random.random((5000, 9)).argsort() < 3)
    energies = np.square(vectors @ matrix.T).sum(1) / np.square(vectors).sum(1)
    assert abs(np.sum((matrix @ extreme) ** 2) - 1) == pytest.approx(delta)
    assert 0.8 * delta < abs(energies - 1).max() <= delta
