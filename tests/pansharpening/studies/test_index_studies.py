"""Agreement over sites and methods, the error of detail, and attacks at equal harm."""

import jupytext
import numpy as np
import pandas as pd
import pytest
from helpers.chapters import defined_in
from helpers.scenes import random_scene, rebuilt
from illposed import pansharpening as ps
from illposed import report
from illposed._core.paths import bundled
from illposed.datasets.manifest import expand
from illposed.pansharpening import studies
from illposed.pansharpening.scene_lists import SceneList, Source
from illposed.pansharpening.studies import index_validation, statistics
from illposed.pansharpening.studies.index_validation import (
    detail_error,
    high_pass,
    high_passed_d_rho_pan,
)
from illposed.report import claims
from scipy import stats


def table(**columns):
    sites, methods = np.shape(next(iter(columns.values())))
    index = pd.MultiIndex.from_product([[f"s{n}" for n in range(sites)], range(methods)])
    return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index)


def population(random, sites, methods, rho, spread):
    """Two scores that share a method's quality by `rho`; sites differ in how much it shows."""
    quality = random.normal(size=methods)
    other = rho * quality + np.sqrt(1 - rho**2) * random.normal(size=methods)
    noise = 0.3 * random.normal(size=(2, sites, methods))
    return quality + noise[0], (1 + spread * random.normal(size=(sites, 1))) * other + noise[1]


def test_both_ways_of_pooling_and_a_difference_equal_scipys():
    a, b, c = np.random.default_rng(0).normal(size=(3, 4, 7))
    each = np.array([stats.spearmanr(x, y)[0] for x, y in zip(a, b, strict=True)])
    other = np.array([stats.spearmanr(x, y)[0] for x, y in zip(c, b, strict=True)])
    loss = table(a=a, b=b, c=c)
    found = studies.rank_agreement(loss, ("a", "b"), resamples=99)
    assert found.values.tolist() == pytest.approx(each) and found.mean == pytest.approx(each.mean())
    assert found.text().endswith("4 sites and 7 methods)")
    of_means = studies.rank_agreement(loss, ("a", "b"), of_means=True, resamples=99)
    assert of_means.mean == pytest.approx(stats.spearmanr(a.mean(0), b.mean(0))[0])
    lead = studies.rank_agreement(loss, ("a", "b"), less=("c", "b"), resamples=99)
    assert lead.values.tolist() == pytest.approx(each - other)
    assert studies.rank_agreement(loss, ("a", "b"), less=("a", "b"), resamples=99).interval == (
        0,
        0,
    )

    merged = studies.rank_agreement(loss, ("a", "b"), {"s1": "s0"})
    assert merged.mean == pytest.approx((each[:2].mean() + each[2] + each[3]) / 3)
    assert merged.interval is None and merged.below(2) is None  # three sites are a tie
    assert studies.rank_agreement(loss, ("a", "b"), methods=range(4)).interval is None


def test_gaps_cost_a_scene_or_a_method_and_are_never_printed():
    a, b = np.random.default_rng(0).normal(size=(2, 4, 6))
    a[0], b[1], a[2, 5] = np.nan, 1.0, np.inf
    found = studies.rank_agreement(table(a=a, b=b), ("a", "b"))
    assert (found.scenes, found.methods) == (("s2", "s3"), (0, 1, 2, 3, 4))
    for nothing in ({"methods": [0, 1]}, {"methods": []}, {"less": ("a", "absent")}):
        found = studies.rank_agreement(table(a=a, b=b), ("a", "b"), **nothing)
        assert found.text() == "not measured on any site" and found.above(0) is None


@pytest.mark.parametrize("of_means", [False, True])
@pytest.mark.parametrize(("sites", "rho", "spread"), [(11, 0.3, 0), (5, 0.9, 1)])
def test_the_interval_covers_the_populations_value(sites, rho, spread, of_means):
    """In the first case the methods cause the spread, and in the second the sites."""
    random, methods, runs = np.random.default_rng(0), 15, 80
    if of_means:
        true = 6 / np.pi * np.arcsin(rho / 2)  # Spearman's ρ of a bivariate normal
    else:
        many = (population(random, 10, methods, rho, spread) for _ in range(500))
        true = np.mean([statistics.spearman(a, b) for a, b in many])
    found = [
        studies.rank_agreement(table(a=a, b=b), ("a", "b"), of_means=of_means, resamples=199)
        for a, b in (population(random, sites, methods, rho, spread) for _ in range(runs))
    ]
    covered = sum(each.low <= true <= each.high for each in found)
    assert covered >= stats.binom.ppf(0.01, runs, 0.95)
    assert np.median([each.high - each.low for each in found]) < 1.3  # of a possible 2


def test_the_detail_error_sees_only_fine_detail_in_the_pans_bands():
    scene = random_scene(bands=12)
    truth, seen = scene.reference.values, scene.pan_bands
    assert detail_error(0.7 * truth + 300, scene) == pytest.approx(0.3, rel=1e-4)
    assert detail_error(np.ones_like(truth), scene) == pytest.approx(1, rel=1e-4)
    spoiled = truth + 5.0 * np.arange(truth.shape[2], dtype=np.float32)  # a ramp is no detail
    spoiled[seen[-1] + 1 :] = 0
    spoiled[:, 20, 20] = np.nan
    assert ps.score(spoiled, scene, detail_error).iloc[0] < 0.01
    nameless = ps.simulate_scene(truth, ratio=3)
    assert np.isnan([detail_error(truth, nameless), high_passed_d_rho_pan(truth, nameless)]).all()


def test_the_high_pass_is_the_complement_of_the_sensors_gain():
    scene = random_scene(width=120)
    wave = np.broadcast_to(np.cos(np.pi / scene.ratio * np.arange(120)), (48, 120))  # at Nyquist
    kept = high_pass(1000 + wave, scene).numpy()
    np.testing.assert_allclose(kept[:, 30:90], 0.7 * wave[:, 30:90], atol=0.025)


def test_the_high_passed_index_ignores_what_is_smooth():
    scene = random_scene()
    copies = np.broadcast_to(scene.pan.values, scene.shape)
    tilted = copies + 200 * np.sin(np.arange(scene.shape[2]) / 10, dtype=np.float32)
    assert high_passed_d_rho_pan(-copies, scene) == pytest.approx(2, abs=1e-4)
    assert high_passed_d_rho_pan(tilted, scene) < 0.3 * ps.score(tilted, scene).D_rho_PAN


def test_an_attack_stops_at_the_stated_harm_or_at_its_end():
    def error(cube):
        return float(np.abs(cube).max() + 1)  # no parabola, so the search must run

    zeros = np.zeros((1, 2, 2), np.float32)
    assert index_validation.at_harm((zeros, zeros + 8), error, 3).max() == pytest.approx(
        2, rel=2e-3
    )
    assert index_validation.at_harm((zeros, zeros + 1), error, 3).max() == 1
    assert index_validation.at_harm((zeros + 4, zeros + 8), error, 3) is None


@pytest.mark.parametrize("with_hole", [False, True])
def test_gains_are_those_of_cubes_that_are_worse_by_the_stated_share(with_hole):
    scene = random_scene(bands=12)
    if with_hole:
        hs = scene.hs.values.copy()
        hs[:, 7, 7] = np.nan
        scene = rebuilt(scene, hs=hs)
    errors = {"ERGAS": lambda cube, scene: ps.score(cube, scene, "ERGAS").ERGAS}
    attack, _ = defined_in("metrics", "attack", "shortfall", ERRORS=errors, harm=0.2, device="cpu")
    rows = pd.DataFrame(attack(studies.Trial(scene, "MF"))["rows"])
    assert rows.harm.between(-0.001, 0.202).all()
    row = rows.set_index(["error", "attack"]).loc["ERGAS", "hide a checkerboard"]

    honest = ps.fuse(scene, "MF").values
    before = ps.score(honest, scene)
    path = index_validation.hide(honest, scene)
    worse = index_validation.at_harm(
        path, lambda c: ps.score(c, scene, "ERGAS").ERGAS, 1.2 * before.ERGAS
    )
    after = ps.score(worse, scene)
    assert after.ERGAS == pytest.approx(1.2 * before.ERGAS, rel=2e-3)
    assert row.QNR == pytest.approx((after.QNR - before.QNR) / (1 - before.QNR), abs=1e-3)
    assert row.QNR > 0.9 and row.D_rho < 0


@pytest.mark.parametrize(
    ("rho", "published", "outcome", "verdict"),
    [
        (-0.5, True, "held", "supported"),
        (0.99, True, "did not hold", "inconclusive"),  # our networks lack the toolbox's weights
    ],
)
def test_the_central_claim_can_go_either_way(rho, published, outcome, verdict, monkeypatch):
    """The chapter itself, up to that claim, on made-up scores for the paper's scenes."""
    names, methods = expand("prisma"), [name for name in ps.METHODS if name != "Consistent"]
    facts = dict.fromkeys(names, (False, 6, 159, 2400, 2400, False))
    scenes = SceneList([Source(n, n) for n in names], {}, facts)
    reduced, full = population(np.random.default_rng(0), len(names), len(methods), rho, 0)
    index = pd.MultiIndex.from_product([names, methods], names=["scene", "method"])
    runs = {"RR": {"ERGAS": reduced.ravel()}, "FR": {"D_lambda": full.ravel()}}
    runs = pd.concat({k: pd.DataFrame(v, index) for k, v in runs.items()}, names=["condition"])
    grid, records = studies.Results(runs.assign(converged=True)), {}
    monkeypatch.delenv(claims.PROFILE_VARIABLE, raising=False)
    monkeypatch.setattr(claims, "publish", lambda *_, **r: records.update({r["claim"]: r}))
    monkeypatch.setattr(ps, "load_scenes", lambda *_, **__: scenes)
    monkeypatch.setattr(studies, "run", lambda *_, **__: grid)
    monkeypatch.setattr(report, "describe_scenes", lambda *_: None)
    for shown in ("begin", "figure", "effects"):
        monkeypatch.setattr(report, shown, lambda *_, **__: None)

    space, central = {}, "A method's RR rank is a poor predictor of its FR rank."
    for cell in jupytext.read(bundled("notebooks") / "prismabench/rank-collapse.py").cells:
        if cell.cell_type == "code" and central not in records:
            exec(cell.source, space)
            space |= {"methods": methods, "published": published, "resamples": 499}
    assert (records[central]["outcome"], records[central]["verdict"]) == (outcome, verdict)
