"""Pairs that are too many for the memory."""

import torch
from illposed import recovery
from illposed._core import spilling
from illposed.recovery import linear


def test_pairs_in_a_file_are_the_same_and_leave_nothing_behind(monkeypatch, tmp_path):
    usual = recovery.load_task("photos", size=32, pairs=20)
    crops = usual.training.more
    monkeypatch.setattr(spilling, "MOST_VALUES", 3 * 32**2)
    monkeypatch.setattr(spilling, "cache_root", lambda: tmp_path)
    spilled = crops.split(20, 0)
    assert not spilled.x.untyped_storage().resizable()  # it is NumPy's mapping
    torch.testing.assert_close(spilled.pairs, usual.training.pairs)
    assert not list(tmp_path.iterdir())


def test_ridge_takes_only_as_many_pairs_as_fit(monkeypatch):
    x = torch.rand(30, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    first = linear.ridge((2 * x[:20], x[:20]), (2 * x, x), linear.WHOLE)[0]
    monkeypatch.setattr(linear, "_MOST_NUMBERS", 20 * 16)
    limited, leverage = linear.ridge((2 * x, x), (2 * x, x), linear.WHOLE)
    assert len(leverage) == 20
    torch.testing.assert_close(limited.state_dict(), first.state_dict())
