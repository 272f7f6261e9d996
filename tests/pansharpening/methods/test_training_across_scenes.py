from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers.scenes import random_scene
from illposed import InputError
from illposed import pansharpening as ps
from illposed.pansharpening import studies, training
from illposed.report import parameters
from safetensors.torch import load_file

NET = """from torch import cat, nn
class Net(nn.Module):
    def __init__(self, bands):
        super().__init__()
        self.layers = nn.Sequential(nn.Dropout(0.01), nn.Conv2d(bands + 1, bands, 3, padding=1))
    def forward(self, interpolated, pan):
        return interpolated + 0.1 * self.layers(cat([interpolated, pan], 1))
"""
SHORT = {"steps": 6, "batch_size": 2}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(NET)
    Path("folder").mkdir()
    scenes = [random_scene(4, 32, 32, ratio=4, seed=seed) for seed in range(5)]
    for name, scene in zip("abcdz", scenes, strict=True):
        path = "test.npz" if name == "z" else f"folder/{name}.npz"
        np.savez(path, hs=scene.hs, pan=scene.pan, gt=scene.reference)
    with h5py.File("train.h5", "w") as file:
        file["gt"] = file["lms"] = np.stack([scene.reference for scene in scenes[:4]]).astype(float)
        file["ms"] = np.stack([scene.hs for scene in scenes[:4]]).astype(float)
        file["pan"] = np.stack([scene.pan for scene in scenes[:4]]).astype(float)[:, None]


def test_the_command_trains_a_network_that_is_ranked_only_on_other_scenes(command):
    options = ["--steps", 80, "--batch-size", 4, "--learning-rate", 0.1, "--method", "mine.py:Net"]
    code, said, _ = command("train-fusion", "train.h5", "--out", "w.safetensors", *options)
    assert code == 0 and "--method mine.py:Net@w.safetensors" in said
    method = parameters.apply("@candidate", "mine.py:Net@w.safetensors", Path())
    found = studies.run(ps.load_scenes(["test.npz", "folder/a.npz"]), ["EXP", method])
    errors = found.table("ERGAS")
    assert errors.loc["test", "Net@w"] < 0.9 * errors.loc["test", "EXP"]
    assert "was trained on this scene" in found.failures["Net@w on a"]
    assert command("train-fusion", "train.h5", "--out", "w.safetensors")[0] == 2
    assert command("train-fusion", "train.h5", "--out", "train.h5", "--overwrite")[0] == 2


@pytest.mark.parametrize(
    "method, loss",
    [("HSpeNet", "L2"), ("HyperPNN", "ERGAS+sam"), ("Hyper-DSNet", "D_lambda+D_rho")],
)
def test_a_file_and_a_folder_of_the_same_samples_give_the_same_weights(method, loss):
    one, two = (
        ps.train(data, method, data[0], loss=loss, **SHORT) for data in ("train.h5", "folder")
    )
    assert one.equals(two) and one.loss.nunique() > 4
    fused = ps.fuse(ps.open_scene("test.npz"), f"{method}@t")
    assert fused.attrs["steps"] == 6 and not fused.attrs["converged"] and np.isfinite(fused).all()


@pytest.mark.parametrize("method", ["mine.py:Net", "HSpeNet"])
def test_a_stopped_run_resumes_to_the_same_weights(method, monkeypatch):
    def stopping(steps, _):
        yield from steps[:4]
        raise KeyboardInterrupt

    whole = ps.train("train.h5", method, "whole", **SHORT)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "track", stopping)
    with pytest.raises(KeyboardInterrupt):
        ps.train("train.h5", method, "parts", **SHORT)
    with pytest.raises(InputError, match="other data or settings"):
        ps.train("train.h5", method, "parts", loss="L2", **SHORT)
    left = []
    monkeypatch.setattr(training, "track", lambda steps, _: left.extend(steps) or steps)
    assert ps.train("train.h5", method, "parts", **SHORT).equals(whole) and left == [4, 5]
    torch.testing.assert_close(load_file("parts"), load_file("whole"))
    assert not Path("parts.checkpoint").exists()


def test_patches_avoid_nodata():
    scene = random_scene(4, 128, 64, ratio=4)
    truth = scene.reference.values.copy()
    truth[:, :50] = np.nan
    np.savez("holed.npz", hs=scene.hs, pan=scene.pan, gt=truth)
    assert np.isfinite(ps.train("holed.npz", "mine.py:Net", "w", **SHORT).loss).all()


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"method": "GSA"}, "cannot be trained across scenes"),
        ({"method": "R-PNN"}, "cannot be trained across scenes"),
        ({"loss": "Q2n"}, "Unknown loss"),
        ({"steps": 0}, "above 0"),
        ({"data": ["test.npz", "other.npz"]}, "3 bands at ratio 4, unlike the first"),
    ],
)
def test_what_cannot_be_trained_is_refused(changes, words):
    other = random_scene(3, 32, 32, ratio=4)
    np.savez("other.npz", hs=other.hs, pan=other.pan, gt=other.reference)
    with pytest.raises(InputError, match=words):
        ps.train(**{"data": "train.h5", "method": "HSpeNet", "out": "w"} | SHORT | changes)
    assert not Path("w").exists()


@pytest.mark.parametrize("options", [{}, {"bands": 4}])
def test_a_partial_of_a_class_trains_as_the_class_does(options):
    names = {}
    exec(NET, names)
    plain = ps.train("train.h5", names["Net"], "plain", **SHORT)
    assert ps.train("train.h5", partial(names["Net"], **options), "w", **SHORT).equals(plain)
