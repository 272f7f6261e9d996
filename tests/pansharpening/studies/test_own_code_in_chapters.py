"""Every chapter that takes methods takes a reader's, as objects and as FILE.py:NAME."""

import jupytext
import pytest
from illposed import pansharpening as ps
from illposed import report
from illposed._core.paths import bundled
from illposed.report import fusion_views

FILE = """
import numpy as np
import torch

class Net(torch.nn.Module):
    def __init__(self, bands):
        super().__init__()
        self.detail = torch.nn.Conv2d(1, bands, 3, padding=1)

    def forward(self, interpolated, pan):
        return interpolated + 0.1 * self.detail(pan)

def peak(fused, scene):
    return np.nanmax(fused)
"""
SCRIPTS = sorted((bundled("notebooks") / "prismabench").glob("*.py"))
TABLES = {
    "baselines": "average",
    "diagnostics": "scores",
    "rank-collapse": "scores",
    "stress-tests": "errors",
    "better-fusion": "stressed",
    "modern-methods": "errors",
    "downstream": "errors",
}


def MF(scene):
    return 1.5 * ps.fuse(scene, "MF").values


def test_no_chapter_with_methods_is_left_out():
    assert {script.stem for script in SCRIPTS if "{@fusion}" in script.read_text()} == set(TABLES)


@pytest.mark.parametrize("chapter", TABLES)
def test_a_chapter_gives_each_its_own_row(chapter, tmp_path, monkeypatch):
    (file := tmp_path / "mine.py").write_text(FILE)
    shown = {}
    for module in (report, fusion_views):
        monkeypatch.setattr(module, "table", lambda name, t, /, *_, **__: shown.update({name: t}))
    monkeypatch.setattr(report, "figure", lambda *_, **__: None)
    monkeypatch.setattr(report, "begin", lambda *_: None)
    lambdas = [lambda s: ps.fuse(s, "GSA"), lambda s: ps.fuse(s, "BT-H")]
    given = {"scenes": ["indian-pines"], "max_bands": 6, "network_steps": 3, "resamples": 99}
    given |= {"methods": ["MF", MF, *lambdas, f"{file}:Net"], "indices": [f"{file}:peak"]}
    given |= {"levels": 1, "rare_class": 2, "tile": 72, "strengths": [1]}
    given["full_index"] = f"{file}:peak"
    space = {}
    for cell in jupytext.read(next(s for s in SCRIPTS if s.stem == chapter)).cells:
        if cell.cell_type == "code":
            exec(cell.source, space)
            if "parameters" in cell.metadata.get("tags", ()):
                space |= {name: value for name, value in given.items() if name in space}

    table = shown[TABLES[chapter]]
    if chapter == "better-fusion":
        assert "MF (2)" not in set(table.which)
        table = space["trials"]["with ours"].loc["indian-pines"]
        assert table[["misfit", "rehearsal"]].notna().all(axis=None)
    errors = table["ideal" if chapter in ("stress-tests", "modern-methods") else "ERGAS"]
    names = ["MF", "MF (2)", "<lambda>", "<lambda> (2)", "Net"]
    assert errors[names].nunique() == 5 and errors["MF (2)"] > 2 * errors["MF"]
    assert table.steps["Net"] == 3
    if chapter == "rank-collapse":
        assert list(space["places"]) == [
            "rank in the simulated test, by ERGAS",
            "rank in the real test, by peak",
        ]
    if chapter in ("baselines", "diagnostics", "rank-collapse"):
        assert table.peak["MF (2)"] == pytest.approx(1.5 * table.peak["MF"])
    if chapter == "baselines":
        assert len(space["histories"]["FR", "indian-pines", "Net"]) == 3
