"""Each benchmark runs at a tiny size. Nothing is timed."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import rasterio
from illposed.datasets.fetch import fetch_if_possible


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module


def test_speed(load, tmp_path):
    cases = load("speed").cases(tmp_path, side=144)
    assert all(prepare()() is not None for _, prepare in cases.values()) and len(cases) > 15


def test_steps(load):
    assert np.isfinite(load("steps").parts("TRUST", 32, repeats=1)).sum() == 3


def test_scale(load, tmp_path, capsys):
    scale = load("scale")
    scale.one_tile("BT-H", 144)
    scale.one_strip(64, 32)
    scale.write_inputs(tmp_path, 144)
    assert len(capsys.readouterr().out.split()) == 3 and len(list(tmp_path.iterdir())) == 2


def test_rivals(load, tmp_path, command):
    rivals = load("rivals")
    rivals.write_pair(tmp_path, 400)
    files = [tmp_path / f"{name}.tif" for name in ("ms", "pan", "out")]
    assert command(*rivals.commands(*files, "none")["illposed GSA"][3:])[0] == 0
    with rasterio.open(files[2]) as file:
        assert file.shape == (400, 400)


def test_stresses(load):
    if not fetch_if_possible("samson"):
        pytest.skip("samson is not on PyPI, and could not be fetched")
    table = load("stresses").measure("samson", [0], align=True, fast=True)
    assert len(table) == 8 and (table["over EXP"] < 1).all()


def test_gpu(load):
    gpu = load("gpu")
    assert np.isfinite(
        gpu.milliseconds("U-Net", *gpu.SMALL[:3], (2, 1, 16, 16), gpu.torch.device("cpu"))
    )
