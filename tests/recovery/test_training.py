from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from illposed import recovery
from illposed._core.errors import InputError
from illposed.recovery import comparison, training
from illposed.recovery.comparison import Comparison
from illposed.recovery.fitting import untrained
from illposed.recovery.methods import build_network
from torch import nn

SMALL, SHORT, CPU = (
    recovery.Design(4, 1, 32),
    recovery.Schedule(steps=16, batch_size=4),
    torch.device("cpu"),
)


@pytest.fixture(scope="module")
def task():
    return recovery.load_task("photos", size=32, pairs=40)


@pytest.mark.parametrize("kind", ["photos", "mri", "optics"])
def test_no_source_is_in_two_splits(kind):
    task = recovery.load_task(kind, size=32, pairs=24)
    sources = [set(split.sources) for split in (task.training, task.validation, task.test)]
    assert all(sources) and len(set.union(*sources)) == sum(map(len, sources))


@pytest.mark.parametrize("method", recovery.METHODS)
def test_every_method_learns_and_survives_saving(task, method, tmp_path):
    model = recovery.fit(task, method, SMALL, SHORT)
    y, x = task.training.pairs
    assert (model.estimate(y) - x).square().mean() < (x - x.mean(0)).square().mean()
    recovery.save_model(model, tmp_path / "m.safetensors")
    np.testing.assert_allclose(
        recovery.load_model(tmp_path / "m.safetensors")(y), model(y), atol=1e-4, rtol=0
    )


def noisy():
    middle = [nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Dropout(0.5)]
    return nn.Sequential(nn.Upsample(32), *middle, nn.Conv2d(4, 1, 1))


def test_the_best_step_is_judged_and_kept_in_evaluation_mode(task, monkeypatch):
    torch.manual_seed(0)
    network, (y, x) = noisy().eval(), task.validation.pairs
    # Climbing the loss from the sixth step on makes an early step the best.
    monkeypatch.setattr(training, "_rate_factor", lambda step, _: 5 if step < 6 else -5)
    curve = training.train(network, task.training.pairs, (y, x), SHORT, CPU)
    best = max(curve, key=lambda point: point["validation PSNR"])
    assert network[2].num_batches_tracked == best["step"] < SHORT.steps
    psnr = -10 * (network(y) - x).square().mean((1, 2, 3)).log10().mean()
    assert psnr.item() == pytest.approx(best["validation PSNR"], abs=1e-4)
    expected = network(y)
    torch.testing.assert_close(training.predict(network.train(), y), expected)
    assert network.training


@pytest.mark.parametrize("schedule", [SHORT, replace(SHORT, optimiser="muon", fresh=True)])
@pytest.mark.parametrize("method", ["TRUST-linear", noisy])
def test_a_killed_run_resumes_to_the_same_result(task, method, schedule, tmp_path, monkeypatch):
    def run(checkpoint):
        torch.manual_seed(0)
        network = untrained(task, method, SMALL)
        pairs = task.training.pairs, task.validation.pairs
        training.train(network, *pairs, schedule, CPU, checkpoint, 0, more=task.training.more)
        return network.state_dict()

    def interrupted(steps, label):
        yield from steps[:9]
        raise KeyboardInterrupt

    whole = run(None)
    monkeypatch.setattr(training, "track", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "checkpoint")
    resumed_at = []
    monkeypatch.setattr(
        training, "track", lambda steps, label: resumed_at.append(steps[0]) or steps
    )
    torch.testing.assert_close(run(tmp_path / "checkpoint"), whole, atol=0, rtol=0)
    assert resumed_at == [8]


def test_divergence_is_explained(task):
    with pytest.raises(InputError, match=r"diverged.*learning rate"):
        recovery.fit(task, "U-Net", SMALL, replace(SHORT, learning_rate=1e3))


def test_the_papers_configuration_takes_a_step():
    shapes, base = ((3, 112, 112), (3, 224, 224)), {"hidden_size": 768, "intermediate_size": 3072}
    network = build_network("TRUST-linear", shapes, False, recovery.Design(16, 12), base)
    assert sum(p.numel() for p in network.body.vit.parameters()) == 85_798_656
    pairs = tuple(torch.rand(1, *shape) for shape in shapes)
    last_layer = [p for p in network.body.vit.parameters() if p.ndim == 2][-1]
    before = last_layer.detach().clone()
    curve = training.train(network, pairs, pairs, recovery.Schedule(2, 1, 1e-4, 1e-4), CPU)
    assert curve[1]["loss"] < curve[0]["loss"] and (last_layer - before).abs().max() > 1e-5


def test_a_pretrained_encoder_sees_grey_as_repeated_colour(task, tmp_path):
    from transformers import ViTConfig, ViTModel

    config = ViTConfig(
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=48,
        image_size=32,
    )
    source = ViTModel(config, add_pooling_layer=False).eval()
    source.save_pretrained(tmp_path)
    network = untrained(task, "TRUST-linear", replace(SMALL, pretrained=str(tmp_path)))
    grey = task.test.x
    theirs = source(grey.expand(-1, 3, -1, -1)).last_hidden_state
    torch.testing.assert_close(network.body.encode(grey)[0], theirs, atol=1e-4, rtol=0)


def test_an_unknown_name_is_an_error(task):
    for call in (
        lambda: build_network("Mine", task.shapes, False, SMALL),
        lambda: untrained(task, "Mine", SMALL),
        lambda: recovery.entries(["U-Net", "Mine"], SMALL, SHORT),
    ):
        with pytest.raises(InputError, match="Unknown recovery method 'Mine'"):
            call()
    with pytest.raises(InputError, match="Unknown setting of mri 'keep'"):
        recovery.load_task("mri", keep=1)


def test_ties_and_the_floor(task):
    task = replace(task, test=replace(task.test, sources=list("uvwxyz")))
    means, wobble = {"Floor": 20, "a": 26, "b": 25.5, "c": 23, "d": 19}, np.tile([1, -1], 3)
    scores = {n: [pd.DataFrame({"PSNR": m + wobble * (n == "b")})] for n, m in means.items()}
    result = Comparison(task, pd.DataFrame({"PSNR": means}), {}, {}, "", scores=scores)
    assert result.standings().tolist() == ["the floor", "1=", "1=", "3", "below the floor"]
    assert [result.beats("a", other) for other in "bcd"] == [None, True, True]


def test_a_gap_counts_only_if_the_sources_agree(task):
    sources = [f"picture {n // 2}" for n in range(10)]
    task = replace(task, test=replace(task.test, sources=sources))
    base = np.arange(20.0, 30)
    psnr = {"Floor": base - 9, "a": base, "steady": base + 0.3, "erratic": base + 20 * (base > 27)}
    scores = {name: [pd.DataFrame({"PSNR": values})] for name, values in psnr.items()}
    table = pd.DataFrame({"PSNR": {name: values.mean() for name, values in psnr.items()}})
    result = Comparison(task, table, {}, {}, "", scores=scores)
    assert result.effect("erratic", "a").values.tolist() == [0, 0, 0, 0, 20]
    assert [result.beats(name, "a") for name in psnr] == [False, None, True, None]


def test_entries_with_unequal_numbers_of_seeds_are_compared_on_those_they_share(task):
    task = replace(task, test=replace(task.test, sources=list("uvwxyz")))
    psnr = {"three": [21, 23, 90], "two": [20, 20], "one": [19]}
    scores = {n: [pd.DataFrame({"PSNR": [v] * 6}) for v in seeds] for n, seeds in psnr.items()}
    result = Comparison(task, pd.DataFrame(), {}, {}, "", scores=scores)
    assert [result.effect("two", other).mean for other in ("three", "one")] == [-2, 1]


def test_a_network_that_keeps_much_learns_from_fewer_images_at_once(monkeypatch):
    layer, pairs = nn.Sequential(nn.Linear(32, 7), nn.Tanh()), (torch.ones(9, 1, 32, 32),) * 2
    assert training._kept_bytes(layer, torch.ones(32, 32)) == 4 * (32 * 32 + 32 * 7)  # in and out
    names, shapes = ("U-Net", "Restormer"), ((1, 32, 32),) * 2
    networks = [build_network(name, shapes, False, recovery.Design(16, 12)) for name in names]
    monkeypatch.setattr(training, "_PART_BYTES", 4 * 10**9 * 32**2 // 224**2)  # as at 224 pixels
    light, heavy = (training.part_size(network, pairs, CPU) for network in networks)
    assert light > 10 and heavy == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", recovery.METHODS)
def test_cuda_agrees_with_the_cpu(task, method):
    exact = replace(SHORT, mixed_precision=False)
    cpu, cuda = (
        recovery.fit(task, method, SMALL, exact, device=d)(task.test.y) for d in ("cpu", "cuda")
    )
    assert abs(cuda - cpu).mean() < 0.01


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("instrument", ["camera", "cropped", "speckle", "scanner"])
def test_a_replayed_step_learns_what_a_launched_one_does(task, instrument, monkeypatch):
    measure = {
        "camera": recovery.lensless(recovery.caustic(32), 64),
        "cropped": recovery.lensless(recovery.caustic(32), 48),
        "speckle": recovery.speckle(32, 20),
        "scanner": recovery.scanner(recovery.column_mask(32)),
    }[instrument]
    task, exact = task.through(instrument, measure), replace(SHORT, mixed_precision=False)
    rows = {"Unrolled": recovery.Entry("Unrolled", SMALL, replace(exact, optimiser="muon"))}
    (fitting,) = comparison.fittings(task, rows["Unrolled"], 1, "cuda")
    replayed = [point["loss"] for point in fitting.run().curve]
    monkeypatch.setattr(training, "Replayed", lambda step, device: step)
    assert replayed == pytest.approx([point["loss"] for point in fitting.run().curve], rel=0.02)


def test_arrays_make_a_task_whose_model_answers_with_labels_in_the_targets_units():
    random = np.random.default_rng(0)
    x = 4000 * random.random((200, 8, 8))
    y = x.reshape(200, -1) @ random.standard_normal((64, 64))
    pairs = recovery.Task.from_arrays(y, x, groups=np.arange(200) // 4)
    parts = pairs.training, pairs.validation, pairs.test
    assert sum(len(set(part.sources)) for part in parts) == 50 and len(pairs.test.x) == 40
    images = recovery.fit(pairs, "Ridge")(y[:3])
    assert images.sizes == {"image": 3, "channel": 1, "y": 8, "x": 8}
    assert abs(images[:, 0] - x[:3]).mean() < 200  # guessing the mean would miss by 1,000
    with pytest.raises(InputError, match="199"):
        recovery.Task.from_arrays(y[1:], x)
