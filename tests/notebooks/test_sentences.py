"""What the chapters say stays true under every legal choice of parameters."""

import re

import numpy as np
import pytest
from helpers.chapters import run_here
from helpers.files import write_pairs
from helpers.scenes import random_scene
from illposed._core.paths import bundled
from illposed.book import chapters, settings

SCRIPTS = sorted((bundled("notebooks") / "prismabench").glob("*.py"))
SMALL = {"max_bands": 4, "tile": 72, "network_steps": 2, "resamples": 49, "strengths": [1]}
SMALL["levels"] = 1
SMALL["methods"] = ["EXP", "GSA", "MF", "BT-H"]
NONSENSE = re.compile(
    r"(?i:\b(nan|inf)\b)|\bNone\b(?! of)|\b0 of 0\b|\b1 (sites|scenes|methods|pairs)\b"
)
OUR_SCENES = re.compile(r"indian.pines|rotterdam|paris", re.IGNORECASE)


def own_pairs(folder, count, bands):
    """Real pairs, as far as a chapter can tell, and without wavelengths."""
    for number in range(count):
        scene = random_scene(bands, 64, 64, ratio=2, seed=number)
        np.savez(folder / f"mine-{number}.npz", hs=scene.hs.values, pan=scene.pan.values)
    return {"scenes": [str(folder)], "tile": 0}


def texts_of(outputs):
    return [re.sub(r"<[^>]*>", " ", markup) for markup, _ in outputs if "ip-source" not in markup]


CASES = {
    "one method": lambda _: {"scenes": ["indian-pines"], "methods": ["EXP"]},
    "one band": lambda folder: own_pairs(folder, 1, bands=1) | {"wavelengths": "550"},
    "own data": lambda folder: own_pairs(folder, 4, bands=3),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_no_sentence_is_nonsense_or_overreaches(script, case, tmp_path, monkeypatch):
    (folder := tmp_path / "scenes").mkdir()
    monkeypatch.chdir(tmp_path)
    given = SMALL | CASES[case](folder)
    _, outputs = run_here(script, given, monkeypatch)
    texts = texts_of(outputs)
    assert len(texts) > 3 and sum("ip-summary" in markup for markup, _ in outputs) == 1
    assert not [text for text in texts if NONSENSE.search(text)]
    if case != "one method":
        assert not [text for text in texts if OUR_SCENES.search(text)]
    for claim in (record for _, record in outputs if record.get("kind") == "claim"):
        if claim["evidence"] == "arithmetic":
            continue
        assert claim["owner"] == "this project" or claim["verdict"] != "contradicted", claim
        assert case == "own data" or claim["holds"] is None, "one site decides nothing"


def test_the_hand_made_methods_agree_with_the_library_on_a_real_pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"scenes": ["landsat"], "methods": ["EXP"], "network_steps": 2}
    _, outputs = run_here(bundled("notebooks") / "prismabench/baselines.py", given, monkeypatch)
    assert any("The methods of this run" in text for text in texts_of(outputs))  # past the asserts


@pytest.mark.parametrize(
    "name",
    [
        "trust-model",
        "trust-photos",
        "trust-mri",
        "trust-optics",
        "trust-ablations",
        "better-recovery",
    ],
)
def test_a_recovery_chapter_makes_sense_of_own_pairs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pairs(tmp_path / "mine.npz")
    smoke, given = settings.load_profile("smoke"), {"data": "mine.npz"}
    ((chapter, values),) = settings.resolve(chapters.select([name]), smoke, None, given).items()
    values |= {"methods": ["TRUST-linear"]}
    texts = texts_of(run_here(chapter.path, values, monkeypatch)[1])
    assert any("measured pairs in mine" in text for text in texts)
    assert not [text for text in texts if NONSENSE.search(text)]
