"""What users stored with any release opens whole, and gives the values that it gave then."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.chapters import write_chapter
from illposed import pansharpening as ps
from illposed import recovery
from illposed.pansharpening.loading import open_fused
from illposed.pansharpening.saving import reduced_images
from illposed.recovery.sparse import FISTA_STEPS
from release import stored

FILES, LATEST = RELEASES = [Path(__file__).with_name(f"version-{n}") for n in (1, 2)]
PAIR = LATEST / "hs.tif", LATEST / "pan.tif"
MODELS = [path for release in RELEASES for path in sorted(release.glob("models/*"))]


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def files(request):
    return request.param


def values(release, name):
    return np.load(release / "values.npz")[name]


def rounding(method, expected):
    """Processors round differently. FISTA's momentum turns a rounding error that recurs in each of
    k steps into one k²/8 times as large. The other methods do not iterate with momentum.
    """
    one = np.finfo(np.float32).eps * np.abs(expected).max()
    return FISTA_STEPS**2 / 8 * one if method == "FISTA" else 1e-4


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_model_gives_the_same_images_and_can_be_saved_again(path, tmp_path):
    model, y = recovery.load_model(path), stored.task().test.y
    expected = values(path.parents[1], path.stem)
    np.testing.assert_allclose(model(y), expected, atol=rounding(path.stem, expected))
    recovery.save_model(model, tmp_path / "again.safetensors")
    again = recovery.load_model(tmp_path / "again.safetensors")
    np.testing.assert_array_equal(again(y), model(y))
    assert again.curve == model.curve


@pytest.mark.parametrize("name", sorted(recovery.METHODS.keys() - {"Dictionary"}))  # it is newer
def test_a_model_keeps_its_checks_and_error_maps(name):
    model, y = recovery.load_model(LATEST / f"models/{name}.safetensors"), stored.task().test.y
    signs, errors = values(LATEST, f"{name} checks"), values(LATEST, f"{name} errors")
    np.testing.assert_allclose(model.check(y).to_numpy(float), signs, atol=1e-3)
    np.testing.assert_allclose(model.error_map(model(y)), errors, atol=1e-3)


@pytest.mark.parametrize("name, task", stored.instruments().items())
def test_every_structure_of_an_instrument_opens(name, task):
    model = recovery.load_model(LATEST / f"instruments/{name}.safetensors", None, task.operator)
    images, y = model(task.test.y), task.test.y
    # A given matrix's solver magnifies the last bit of y, which processors round differently.
    rounding = float(abs(model(y.nextafter(2 * y)) - images).max())
    assert rounding < 0.01
    np.testing.assert_allclose(images, values(LATEST, name), atol=1e-3 + 2 * rounding)


def test_recovered_images_keep_their_checks_when_others_join_them(tmp_path, command):
    out = Path(shutil.copytree(LATEST / "recovered", tmp_path / "out"))
    np.save(tmp_path / "later.npy", stored.task().test.y[0, 0])
    model = LATEST / "models/Ridge.safetensors"
    assert command("recover", model, tmp_path / "later.npy", "--out", out)[0] == 0
    *old, new = (out / "checks.csv").read_text().splitlines()
    assert old == (LATEST / "recovered/checks.csv").read_text().splitlines()
    assert new.startswith("later,")


def test_a_sensor_file_and_a_reduced_pair_open():
    expected = ps.Sensor("Mine", 0.25, 0.1, (450, 650))
    assert ps.open_scene(*PAIR, sensor=LATEST / "sensor.yaml").sensor == replace(
        expected, phase=(1, 1)
    )
    scene = ps.load_scenes(LATEST / "reduced").first()
    assert scene.sensor == replace(expected, phase=(1, 1))
    np.testing.assert_array_equal(scene.reference, ps.open_scene(*PAIR).hs)
    assert reduced_images(LATEST / "reduced") == set(LATEST.glob("reduced/*.tif"))


def test_a_checkpoint_resumes_to_the_same_network(files, tmp_path, monkeypatch):
    first_steps = []

    def noting(steps, label):
        first_steps.append(steps[0])
        return steps

    monkeypatch.setattr(stored.training, "track", noting)
    resumed = stored.train(Path(shutil.copy(files / "checkpoint.safetensors", tmp_path)))
    assert first_steps == [8]
    np.testing.assert_allclose(resumed, values(files, "checkpoint"), atol=1e-3)


def test_fusion_weights_give_the_same_cube(files, monkeypatch):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)  # as when written
    fused = ps.fuse(stored.scene(1), stored.FUSION_NETWORK, weights=files / "weights.safetensors")
    np.testing.assert_allclose(fused, values(files, "weights"), rtol=1e-4)


@pytest.mark.parametrize("suffix", ["tif", "img", "nc"])
def test_a_selection_and_its_fused_cubes_open(files, suffix):
    scene = ps.load_scenes(files / "selection.yaml", wavelengths=[500, 600, 800]).first()
    assert (scene.name, scene.shape) == ("tiny", (3, 24, 24))
    np.testing.assert_allclose(
        open_fused(files / f"fused.{suffix}", scene), values(files, "fused"), 1e-5
    )
    alone = ps.open_scene(files / f"fused.{suffix}", ratio=2)
    assert alone.wavelengths.tolist() == [500, 600, 800]
    assert alone.transform == (5, 0, 500_000, 0, -5, 4_000_000)


def test_a_run_keeps_its_chapter_when_another_joins_it(files, tmp_path, command):
    out = Path(shutil.copytree(files / "run", tmp_path / "run"))
    other = write_chapter(tmp_path, "other")
    assert command("run", other, "--out", out)[0] == 0
    (old,) = json.loads((files / "run" / "claims.json").read_text())
    (kept,) = [c for c in json.loads((out / "claims.json").read_text()) if c["chapter"] == "tiny"]
    assert {key: kept[key] for key in old} | {"version": old["version"]} == old
    assert (kept["owner"], kept["outcome"], kept["version"]) == ("this project", "held", 3)
    table = "tables/tiny/numbers.csv"
    assert (out / table).read_bytes() == (files / "run" / table).read_bytes()
    assert "no is large" in (out / "tiny.html").read_text()


def test_a_parameter_file_and_a_sweep_can_be_used_again(files, tmp_path, command):
    out = Path(shutil.copytree(files / "sweep", tmp_path / "sweep"))
    given = ("--params", files / "parameters.yaml", "-p", "factor", "1,5")
    assert command("sweep", write_chapter(tmp_path), *given, "--out", out)[0] == 0
    rows = (out / "tables/tiny/numbers.csv").read_text().splitlines()
    assert rows[1:] == ["no,1,3.0", "no,5,15.0"]
    assert (out / "factor-3" / "tiny.html").exists()
