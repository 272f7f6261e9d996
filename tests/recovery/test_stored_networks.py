"""The networks that come with the package, and when they stand in for a training."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import torch
from helpers.instruments import pictures, task_of
from illposed import recovery
from illposed._core.paths import bundled
from illposed.recovery import comparison, stored, tensor_files
from illposed.recovery.methods import About

X = pictures(40, 16, 16)
TASK = task_of(X[:, ::2, ::2], X)
ENTRY = recovery.Entry("U-Net", recovery.Design(8), recovery.Schedule(3, 2))
UNSHOWN = replace(ENTRY, method="Patch-MLP", keep_model=False, repeats=1)
STAND_IN = task_of(X[:, ::2, ::2] ** 2, X**2)
FILES = sorted(stored.FOLDER.rglob("*.safetensors"))


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored, "FOLDER", tmp_path_factory.mktemp("stored"))
        patch.syspath_prepend(bundled("models"))
        from networks import store

        for seed, fitting in enumerate(comparison.fittings(TASK, ENTRY, 2, "cpu")):
            store(fitting, with_weights=not seed, stand_in=STAND_IN)
        store(*comparison.fittings(TASK, UNSHOWN, 1, "cpu"), False, STAND_IN)
        yield


def compared(task=TASK, entry=ENTRY, **options):
    return recovery.compare(task, {"net": entry}, 2, "cpu", **options)


def test_a_stored_training_gives_what_a_new_one_would(shelf, monkeypatch):
    anew = compared(retrain=True)
    monkeypatch.setattr("illposed.recovery.fitting.train", None)
    found = compared()
    assert (list(found.stored), anew.stored) == (["net"], {})
    for ours, theirs in zip(found.scores["net"], anew.scores["net"], strict=True):
        np.testing.assert_allclose(ours.PSNR, theirs.PSNR, atol=0.01)
    np.testing.assert_allclose(found.estimates["net"], anew.estimates["net"], atol=1e-3)


def test_the_encoders_rate_concerns_no_network_without_one(shelf):
    assert compared(entry=replace(ENTRY, schedule=replace(ENTRY.schedule, encoder_rate=1))).stored


def test_on_other_test_pairs_only_the_weights_count(shelf):
    noisy = TASK.with_noise(0.1)
    assert float((noisy.test.y - TASK.test.y).std() / TASK.test.y.std()) == pytest.approx(0.1, 0.1)
    found = compared(noisy)
    assert "net" in found.stored and len(found.scores["net"]) == 1


def test_on_the_stand_in_the_weights_are_applied_and_mere_scores_left_out(shelf, monkeypatch):
    monkeypatch.setattr("illposed.recovery.fitting.train", None)
    rows = {"net": ENTRY, "unshown": UNSHOWN}
    assert list(recovery.compare(TASK, rows, 2, "cpu").stored) == ["net", "unshown"]
    found = recovery.compare(STAND_IN, rows, 2, "cpu")
    assert list(found.table.index) == ["Floor", "net"] and len(found.scores["net"]) == 1


def test_a_training_is_announced_with_its_time_but_a_stored_or_cached_one_is_not(
    shelf, monkeypatch, capsys
):
    monkeypatch.setattr(comparison, "_WORTH_AN_ESTIMATE", 1)
    monkeypatch.setattr("illposed.recovery.fitting.step_seconds", lambda *_: 45.0)
    longer = replace(ENTRY, schedule=replace(ENTRY.schedule, steps=4))
    for entry, is_told in ((ENTRY, False), (longer, True), (longer, False)):
        compared(entry=entry)
        told = "Training 2 networks on pairs takes about 6 minutes".replace("pairs", TASK.name)
        assert (told in capsys.readouterr().err) == is_told


@pytest.mark.parametrize(
    "change",
    [
        {"entry": replace(ENTRY, schedule=replace(ENTRY.schedule, steps=2))},
        {"entry": replace(ENTRY, design=recovery.Design(2))},
        {"task": TASK.with_pairs(27)},
        {"task": TASK.changed(lambda split: replace(split, y=split.y.mT))},
        {"task": TASK.changed(lambda split: replace(split, y=1.01 * split.y))},
    ],
)
def test_any_other_training_is_made_anew(shelf, change):
    assert not compared(**change).stored


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_packages_weights_fit_their_network(path):
    found = stored.Stored.read(path)
    about = About.of_record(found.record["about"])
    assert found.record["curve"][-1]["step"] == about.schedule["steps"]
    if found.weights and not about.instrument:  # which must be fitted: see the test of Unrolled
        network = recovery.build_network(about.method, about.shapes, about.aligned, about.design)
        shapes = {tensor_files.stored_name(n): p.shape for n, p in network.named_parameters()}
        assert shapes == {name: weight.shape for name, weight in found.weights.items()}


def cells_of(chapter, *marks):
    """The variables after the parameters, the set-up and the cells that hold these marks."""
    marks = 'parameters"]', "report.begin", *marks
    text, space = next(bundled("notebooks").rglob(f"{chapter}.py")).read_text("utf-8"), {}
    for cell in text.split("\n# %%"):
        if any(mark in cell for mark in marks):
            exec(cell.partition("\n")[2].replace("report.begin(seed)", ""), space)
    return space


@pytest.fixture
def recipes(monkeypatch):
    monkeypatch.setattr(stored, "FOLDER", bundled("models") / "recovery")
    monkeypatch.syspath_prepend(bundled("models"))
    return import_module("networks").RECIPES


def test_the_packages_weights_still_give_their_stored_scores(recipes, monkeypatch):
    monkeypatch.setattr("illposed.recovery.fitting.train", None)
    space = cells_of("hallucination", "def random_matrix", "def task_of")
    assert torch.allclose(recipes["16-projections"].task().test.y, space["result"].task.test.y)
    result = space["result"]
    assert set(result.stored) == set(space["methods"])
    for name in result.stored:
        first = comparison.fittings(result.task, result.rows[name], 1, "cpu")[0]
        then = first.find_stored().outcome(result.task.test)["scores"]
        np.testing.assert_allclose(result.scores[name][0].PSNR, then.PSNR, atol=0.02)


def test_the_packages_unrolled_still_beats_ridge_on_other_photographs(recipes, monkeypatch):
    monkeypatch.setattr("illposed.recovery.fitting.train", None)
    recipe = recipes["photos-25"]
    entry = next(entry for entry in recipe.entries if entry.method == "Unrolled")
    task = recipe.task(more_data=False)
    task = replace(task, test=recovery.Split(task.test.y[:16], task.test.x[:16], ["any"] * 16))
    result = recovery.compare(task, {"Ridge": recovery.Entry("Ridge"), "Unrolled": entry})
    assert result.gap("Unrolled", "Ridge") > 1


@pytest.mark.parametrize(
    ("chapter", "recipe"),
    [
        ("trust-photos", "photos-25"),
        ("better-recovery", "photos-25"),
        ("trust-mri", "mri"),
        ("trust-optics", "optics"),
        ("trust-ablations", "optics"),
        ("trust-measured", "diffuser-1"),
    ],
)
def test_a_chapters_defaults_ask_only_for_stored_trainings(chapter, recipe):
    space = cells_of(chapter)
    whole = recovery.Entry("TRUST-literal", space["design"], space["schedule"])
    rows = recovery.entries(space.get("methods", []), whole.design, whole.schedule, True)
    rows |= {"whole": whole} | recovery.ablated(whole, space.get("changes", []))
    if chapter == "trust-measured":
        rows["U-Net"] = replace(rows["U-Net"], design=replace(whole.design, pool=False))
    for share in (*space["shares"], 1) if "shares" in space else ():
        own = {"steps": round(share * space["steps"]), "learning_rate": space["unrolled_rate"]}
        schedule = replace(whole.schedule, **own)
        rows[share] = recovery.Entry("Unrolled", whole.design, schedule, repeats=1)
    folders = [f"photos-{100 * share:.0f}" for share in space.get("keep", [])] or [recipe]
    for folder in folders:
        assert trainings(rows.values(), space["repeats"]) <= held(folder)


def trainings(entries, seeds):
    return {
        (e.method, method.counted(e.design), method.followed(replace(e.schedule, seed=seed)))
        for e in entries
        if (method := recovery.METHODS[e.method]).is_network
        for seed in range(e.repeats or seeds)
    }


def held(folder):
    records = (stored.Stored.read(path).record for path in FILES if path.parent.name == folder)
    abouts = (About.of_record(record["about"]) for record in records)
    return {
        (a.method, a.design, recovery.METHODS[a.method].followed(recovery.Schedule(**a.schedule)))
        for a in abouts
    }


def test_every_stored_file_has_a_recipe(recipes):
    known = trainings([entry for recipe in recipes.values() for entry in recipe.entries], 3)
    assert set().union(*(held(path.name) for path in {p.parent for p in FILES})) <= known


def test_the_packages_models_stay_within_20_megabytes():
    files = [p for p in bundled("models").rglob("*.safetensors") if "fusion" not in p.parts]
    quick = ("indian-pines-*/*", "landsat-*/*")  # `make models` adds others
    files += {path for each in quick for path in (bundled("models") / "fusion").glob(each)}
    assert sum(path.stat().st_size for path in files) < 20e6
