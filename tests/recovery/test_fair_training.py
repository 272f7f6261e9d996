"""What makes training get somewhere, and comparisons of it fair."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from illposed import evidence, recovery
from illposed._core.errors import InputError
from illposed.recovery import comparison, optimisers, training
from illposed.recovery.comparison import Comparison, Entry, ablated, compare, entries, joined
from illposed.recovery.fitting import untrained
from illposed.recovery.networks.frame import Whitening
from illposed.recovery.tasks import measured
from illposed.report import recovery_claims, recovery_views
from release import stored
from torch import nn

SMALL, SHORT = recovery.Design(4, 1, 32), recovery.Schedule(8, 4, optimiser="muon", fresh=True)


@pytest.fixture(scope="module")
def task():
    return recovery.load_task("photos", size=32, pairs=40)


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_muon_agrees_with_torchs_own_on_a_matrix(shape):
    torch.manual_seed(0)
    ours = nn.Linear(*shape, bias=False)
    start, theirs = ours.weight.detach().clone(), nn.Parameter(ours.weight.detach().clone())
    first = optimisers.build(ours, "muon", 0.01, 0.01)
    second = torch.optim.Muon([theirs], 0.01, 0, 0.9, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(3, *start.shape):
        ours.weight.grad, theirs.grad = gradient.clone(), gradient.clone()
        first.step()
        second.step()
    assert (ours.weight - theirs).norm() < 0.05 * (theirs - start).norm()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_muon_moves_a_convolution_along_its_gradients_polar_factor(layout):
    torch.manual_seed(0)
    layer = nn.Conv2d(4, 8, 3).to(memory_format=layout)
    start, gradient = layer.weight.detach().clone(), torch.randn(8, 4, 3, 3)
    layer.weight.grad = torch.empty_like(layer.weight).copy_(gradient)
    optimisers.build(layer, "muon", 1, 1).step()
    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    moved = (start - layer.weight).flatten()
    assert torch.cosine_similarity(moved, (left @ right).flatten(), dim=0) > 0.97


def test_fresh_pairs_are_new_true_and_from_the_training_sources_alone(task):
    more = task.training.more
    assert set(more.pictures).isdisjoint([*task.validation.sources, *task.test.sources])
    batch = training.feed(task.training.pairs, SHORT, more)
    y, x = (torch.cat(side) for side in zip(*map(batch, range(20)), strict=True))
    assert len(x.flatten(1).unique(dim=0)) == 80 > len(task.training.x)
    torch.testing.assert_close(y, task.measure(x))
    assert torch.equal(training.feed(task.training.pairs, SHORT, more)(7)[1], batch(7)[1])
    other_seed = training.feed(task.training.pairs, replace(SHORT, seed=1), more)
    assert not torch.equal(other_seed(7)[1], batch(7)[1])
    assert task.with_pairs(8).training.more is None


@pytest.mark.parametrize("kind", ["photos", "mri", "optics"])
def test_the_data_seed_changes_the_instrument_and_not_the_split(kind):
    first, second = (recovery.load_task(kind, size=32, pairs=8, data_seed=n) for n in (0, 1))
    assert set(first.test.sources) == set(second.test.sources)
    assert not torch.allclose(first.measure(first.test.x), second.measure(first.test.x), atol=0.01)


def test_another_category_is_scaled_like_the_training_pictures(task):
    crops = replace(task.training.more, pictures={"small": [torch.zeros(1, 100, 150)]})
    small = replace(task, training=replace(task.training, more=crops))
    for like, side in ((small, 100), (task, 224), (small.with_pairs(2), 224)):
        ((picture,),) = recovery.other_photos(32, False, 1, like).values()
        assert min(picture.shape[1:]) == side


def test_an_offset_block_reaches_four_tokens():
    image = torch.zeros(1, 1, 32, 32)
    image[..., 10, 10] = 1
    for offset, tokens in ((0, 1), (8, 4)):
        y = recovery.load_task("photos", size=32, pairs=8, offset=offset).measure(image)
        assert nn.functional.max_pool2d(y.abs(), 8).count_nonzero() == tokens


def test_whitening_levels_the_strongest_directions_and_leaves_the_rest():
    torch.manual_seed(0)
    axes = torch.linalg.qr(torch.randn(200, 16))[0]
    rows = (axes * torch.tensor([90.0, 30, 10, 3, *[1] * 12])).view(200, 1, 4, 4)
    whitening = Whitening((1, 4, 4), 4)
    whitening.fit(rows)
    strengths = torch.linalg.svdvals(whitening(rows).flatten(1))
    np.testing.assert_allclose(strengths, [3] * 4 + [1] * 12, rtol=1e-3)


def test_a_whitened_network_that_does_not_pool_survives_saving(tmp_path):
    glass = replace(measured.simulated_diffuser(torch.rand(30, 1, 28, 28)), whitened=4)
    for method in ("U-Net", "TRUST-literal"):
        model = recovery.fit(glass, method, replace(SMALL, pool=False), SHORT)
        recovery.save_model(model, tmp_path / method)
        again = recovery.load_model(tmp_path / method)(glass.test.y)
        np.testing.assert_allclose(again, model(glass.test.y), atol=1e-4, rtol=0)
    assert model.module.body.pooled_grid == (4, 4)
    assert untrained(glass, "TRUST-literal", SMALL).body.pooled_grid == (2, 2)


@pytest.mark.parametrize("attention", [True, False])
def test_without_attention_no_token_sees_another(task, attention):
    network = recovery.fit(task, "TRUST-literal", replace(SMALL, attention=attention), SHORT).module
    seen = torch.randn(1, 1, 32, 32).repeat(2, 1, 1, 1)
    seen[1, :, 16:] += 1
    first_token = network.body.encode(seen)[0][:, 1]
    assert torch.allclose(*first_token, atol=1e-6) != attention


def test_the_rate_is_chosen_on_validation_pairs_with_equal_effort(task, monkeypatch):
    spoiled = replace(task, test=None)
    rows = entries(["Patch-MLP", "Restormer", "OMP"], SMALL, replace(SHORT, steps=40))
    steps, run = [], comparison.Fitting.run
    monkeypatch.setattr(
        comparison.Fitting, "run", lambda job: steps.append(job.schedule.steps) or run(job)
    )
    chosen = comparison.tuned(spoiled, rows, [1e-4, 2, 1e9])
    assert steps == [10] * 3 + [2] * 3 and chosen["OMP"] == rows["OMP"]
    assert chosen["Patch-MLP"].schedule == replace(
        SHORT, steps=40, learning_rate=4e-3, encoder_rate=2e-3
    )
    assert chosen["Patch-MLP"].trials[2e6] == -np.inf
    assert entries(["Restormer"], SMALL, SHORT, equal_steps=True)["Restormer"].schedule == SHORT


def curve(losses, scores):
    points = enumerate(zip(losses, scores, strict=True), 1)
    return [{"step": 100 * n, "loss": loss, "validation PSNR": s} for n, (loss, s) in points]


def test_a_plateau_and_equal_loss_by_hand():
    fast, slow = curve([8, 4, 2, 1], [10, 14, 16, 16.2]), curve([9, 7, 5, 3], [9, 10, 12, 13])
    flat, late = (curve(range(10), [9, 12, 15, 16, 16, 16, 16, 16, 16, db]) for db in (16.2, 16.4))
    brief = [point | {"step": 0.06 * point["step"]} for point in flat]
    assert [comparison.has_converged(c) for c in (flat, late, brief)] == [True, False, False]
    stopped = comparison.at_equal_loss({"fast": fast, "slow": slow})
    assert stopped.to_numpy().tolist() == [[250, 3, 15], [400, 3, 13]]


def made_up(task, psnr, seeds=2):
    task = replace(task, test=replace(task.test, sources=list("abcdef")))
    wobble = np.linspace(0, 0.01, 6)
    scores = {
        name: [pd.DataFrame({"PSNR": db + wobble, "SSIM": db / 40, "FPR": 1 / db})] * seeds
        for name, db in ({"Floor": 10} | psnr).items()
    }
    table = pd.DataFrame({name: each[0].mean() for name, each in scores.items()}).T
    trained = {name: curve([1], [db]) for name, db in psnr.items() if name != "Ridge"}
    return Comparison(task, table, {}, {}, "", trained, scores)


def test_the_table_counts_the_rows_that_are_clearly_better(task, monkeypatch):
    shown = {}
    monkeypatch.setattr(recovery_views, "table", lambda name, t, *_, **__: shown.update({name: t}))
    result = made_up(task, {"a": 20, "b": 20.03, "c": 15})
    result.table[["FNR", "FPR sd", "FNR sd"]] = 0.0
    recovery_views.show_scores("scores", result)
    assert shown["scores"]["beaten by"].to_dict() == {"Floor": 3, "a": 0, "b": 0, "c": 2}


def test_a_sure_but_tiny_lead_is_too_small_to_matter(task):
    result = made_up(task, {"a": 20, "b": 20.03})
    assert result.lead("b", "a") is result.lead("a", "b") is evidence.TOO_SMALL
    assert result.standings()[["a", "b"]].tolist() == ["1=", "1="]


@pytest.mark.parametrize("seeds", [1, 2, 3])
def test_a_comparisons_interval_covers_the_truth_when_seeds_lie_2_db_apart(task, seeds):
    random, result, covered = np.random.default_rng(0), made_up(task, {"a": 20, "b": 20}), []
    for _ in range(150):
        for name in "ab":
            pictures = random.normal(0, 0.3, 6)  # three seeds of deviation 0.7 span up to 2 dB
            draws = [pictures + random.normal(0, 0.7) for _ in range(seeds)]
            result.scores[name] = [pd.DataFrame({"PSNR": draw}) for draw in draws]
        covered.append(result.effect("a", "b").above(0) is None)
    assert np.mean(covered) >= 0.95


@pytest.mark.parametrize(
    ("design", "schedule", "said"),
    [
        ({}, {}, None),
        ({"skips": 0}, {}, "skips 0, not 3"),
        ({}, {"learning_rate": 1e-9}, "learning rate 1e-09, not 0.0001"),
        ({}, {"steps": 188}, "2.4 epochs, not 50"),
        ({"load_weights": False}, {}, "no pretrained encoder"),
    ],
)
def test_a_run_is_the_papers_experiment_only_with_all_its_settings(task, design, schedule, said):
    def split(count):
        images = torch.zeros(()).expand(count, 3, 224, 224)
        return replace(task.test, y=images, x=images, sources=list(range(count)), more=None)

    theirs = replace(task, training=split(10_000), test=split(1000), dataset="imagenet")
    entry = Entry(
        "TRUST-literal",
        replace(SMALL, **{"depth": 12, "pretrained": "vit"} | design),
        replace(type(SHORT)(3907, 128, 1e-4, 1e-4), **schedule),
    )
    rows = {"Restormer": Entry("Restormer"), "TRUST-literal": entry}
    table = pd.DataFrame({"steps": {name: row.schedule.steps for name, row in rows.items()}})
    result = Comparison(theirs, table, {}, {}, "", rows=rows)
    assert recovery_claims.recovery_basis(result)["departures"] == ([said] if said else [])
    fewer = replace(result, task=replace(theirs, test=split(256)))
    assert "256 test images, not 1,000" in recovery_claims.recovery_basis(fewer)["departures"]


def test_one_seed_decides_only_large_gaps(task):
    psnr = {"a": 20, "close": 20.4, "far": 23}
    assert [made_up(task, psnr, 2).beats(name, "a") for name in psnr] == [None, True, True]
    assert [made_up(task, psnr, 1).beats(name, "a") for name in psnr] == [None, None, True]
    assert made_up(task, psnr).beats("far", "a", "FPR") is True


@pytest.mark.parametrize(
    ("literal", "rivals", "holds"),
    [(19, 3, False), (21, 3, True), (21, 1, None), (19, 1, False)],
)
def test_a_lead_needs_every_rival_run_and_beaten(task, literal, rivals, holds, monkeypatch):
    said = []
    monkeypatch.setattr(recovery_claims, "claim", lambda text, **facts: said.append(facts))
    names = ["U-Net", "TransUNet", "Restormer"]
    psnr = dict.fromkeys(names[:rivals], 20) | {"TRUST-linear": 30, "TRUST-literal": literal}
    recovery_claims.claim_lead(made_up(task, psnr), "", "TRUST-literal", names)
    assert [facts["holds"] for facts in said] == [holds]


def test_a_lead_is_worded_once_and_a_tiny_gap_keeps_its_digits(task, monkeypatch):
    said = []
    monkeypatch.setattr(recovery_claims, "claim", lambda text, **facts: said.append(facts["ours"]))
    result = made_up(task, {"a": 20, "b": 20.1, "c": 8})
    recovery_claims.claim_lead(result, "", "a", ["b", "c", "d"], ["PSNR", "FPR"])
    assert said == [  # 1/20 − 1/20.1 = 0.000249, and 1/20 − 1/8 = −0.075
        "a against b: -0.10 dB (95% interval -0.10 to -0.10, 6 sources, 2 seeds) and "
        "+0.0249% in invented pixels (+0.0249% to +0.0249%); "
        "against c: +12.00 dB (+12.00 to +12.00) and -7.50% in invented pixels (-7.50% to -7.50%); "
        "c is below the floor; absent from this run: d."
    ]


def test_an_ablation_changes_one_thing():
    full = Entry("TRUST-linear", SMALL, SHORT)
    rows = ablated(full, ["l2", "one skip"])
    assert [(row.design.skips, row.schedule.loss) for row in rows.values()] == [
        (3, "l2"),
        (1, "l2+ssim"),
    ]
    with pytest.raises(InputError, match="Unknown ablation"):
        ablated(full, ["no luck"])


def test_every_picture_is_tested_once_and_never_beside_itself():
    torch.manual_seed(0)
    coarse = nn.functional.interpolate(torch.rand(4, 1, 24, 24), 264, mode="bilinear")
    pictures = dict(zip("abcd", coarse, strict=True))
    rounds = measured.folds(measured.simulated_block_camera(pictures), "")
    for fold in rounds:
        parts = [set(split.sources) for split in (fold.training, fold.validation, fold.test)]
        assert list(map(len, parts)) == [2, 1, 1] and set.union(*parts) == set("abcd")
    folds = [compare(fold, entries([], SMALL, SHORT)) for fold in rounds]
    whole = joined(folds)
    assert whole.task.test.x.sum() == pytest.approx(coarse.sum())
    gaps = [fold.gap("Ridge", "Floor") for fold in folds]
    assert whole.effect("Ridge", "Floor").values.tolist() == pytest.approx(gaps)
    assert whole.gap("Ridge", "Floor") == pytest.approx(np.mean(gaps)) and min(gaps) > 3
    shifted = rounds[0].changed(lambda split: replace(split, x=split.x.roll(-5, 0)))
    wrong = compare(shifted, entries([], SMALL, SHORT))
    assert wrong.gap("Ridge", "Floor") < 0.5


def test_errors_and_psnr_share_one_range():
    tiny = stored.task()
    ranged = replace(tiny, test=replace(tiny.test, data_range=torch.tensor([0.5, 1, 2, 4])))
    (scores,) = compare(ranged, entries([], SMALL, SHORT)).scores["Ridge"]
    np.testing.assert_allclose(scores.PSNR, -10 * np.log10(scores.MSE))
