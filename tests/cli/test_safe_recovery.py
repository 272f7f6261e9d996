"""`train` and `recover` give a right result, or refuse and write nothing."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
import torch
from helpers.instruments import blurred, pictures, psnr, spots, task_of
from illposed import recovery
from illposed._core.errors import InputError
from illposed.recovery.model import encoded
from illposed.recovery.operators import measure_patches, patch_matrix
from safetensors.numpy import load_file
from scipy import ndimage, signal

X, WHOLE = pictures(80, 32, 32, seed=5), pictures(1, 96, 128, seed=6)
KERNEL = np.outer(*[signal.windows.gaussian(7, 1)] * 2) / (2 * np.pi)


def soft(x):
    return ndimage.gaussian_filter(x, (0, 1, 1)) + np.random.default_rng(0).normal(0, 0.01, x.shape)


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.safetensors"
    recovery.save_model(recovery.fit(task_of(soft(X), X), "Ridge"), path)
    return path


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("one.npy", soft(X)[-1])


def test_commands_that_share_a_folder_keep_each_others_rows(model_file, command):
    # The first stops with its table in hand, and the second must then wait for it.
    slow = """
import sys, time
from illposed import cli
from illposed.recovery import image_files
table = image_files._as_csv
image_files._as_csv = lambda *rows: (print(flush=True), time.sleep(2), table(*rows))[2]
cli.main(sys.argv[1:])
"""
    np.save("two.npy", soft(X)[-2])
    arguments = [sys.executable, "-c", slow, "recover", model_file, "one.npy", "--out", "out"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert command("recover", model_file, "two.npy", "--out", "out")[0] == 0
        assert first.wait() == 0
    assert list(pd.read_csv("out/checks.csv").name) == ["one", "two"]


def test_an_old_error_map_never_stays_beside_a_new_image(model_file, command):
    recover = ("recover", model_file, "one.npy", "--out", "out")
    assert command(*recover, "--error-maps")[0] == 0
    Path("out/one.npy").unlink()
    assert "error-maps/one.npy already exists" in command(*recover)[2]
    assert command(*recover, "--overwrite")[0] == 0
    assert [path.name for path in Path("out").rglob("*.npy")] == ["one.npy"]


CALIBRATIONS = {
    "ImageJ": ({"imagej": True, "resolution": (8, 4), "metadata": {"unit": "um"}}, 1, "um"),
    "centimetres": ({"resolution": (8, 4), "resolutionunit": "CENTIMETER"}, 3, None),
    "OME": (
        {"ome": True, "metadata": {"PhysicalSizeX": 0.125, "PhysicalSizeY": 0.25}},
        None,
        "micron",
    ),
}


@pytest.mark.parametrize("kind", CALIBRATIONS)
def test_an_image_keeps_its_pixel_size(model_file, command, kind):
    options, code, unit = CALIBRATIONS[kind]
    tifffile.imwrite("one.tif", np.load("one.npy").astype("f4"), **options)
    assert command("recover", model_file, "one.tif", "--format", "tif", "--out", "out")[0] == 0
    with tifffile.TiffFile("out/one.tif") as file:
        assert file.pages[0].resolution == (8, 4) and code in (None, file.pages[0].resolutionunit)
        assert (file.imagej_metadata or {}).get("unit") == unit
    assert "pixel size is lost" in command("recover", model_file, "one.tif", "--out", "out")[1]


def test_an_image_keeps_its_place(model_file, command):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 5e5, 0, -2, 4e6)}
    with rasterio.open("one.tif", "w", "GTiff", 32, 32, 1, dtype="float32", **place) as file:
        file.write(np.load("one.npy")[None])
    assert command("recover", model_file, "one.tif", "--format", "tif", "--out", "out")[0] == 0
    with rasterio.open("out/one.tif") as file:
        assert (file.crs, file.transform) == tuple(place.values())


@pytest.mark.parametrize("factors", [[255], [1 / 255], [1, 1, 16]])
def test_measurements_in_other_units_are_refused(model_file, command, factors):
    y = soft(X)[: len(factors)] * np.array(factors)[:, None, None]
    np.save("other.npy", y)
    code, _, error = command("recover", model_file, "other.npy", "--out", "out")
    assert code == 2 and "Convert them" in error and not list(Path().glob("out/*"))
    with pytest.raises(InputError, match="Convert them"):
        recovery.load_model(model_file)(y)


def test_a_dark_frame_or_a_hot_pixel_is_not_other_units(model_file):
    y = soft(X)[:3]
    y[0] *= 0.01
    y[1, 4, 4] = 500
    model = recovery.load_model(model_file)
    assert psnr(model(y)[2:], X[2:3]) > 30 and not model.check(y).familiar[1]


@pytest.mark.parametrize("width, code", [(1, 0), (2, 2)])
def test_a_psf_that_is_clearly_worse_than_the_learned_one_is_refused(command, width, code):
    np.savez("pairs.npz", measurements=blurred(X, KERNEL), targets=X)
    np.save("psf.npy", np.outer(*[signal.windows.gaussian(7, width)] * 2))
    train = (
        "train",
        "pairs.npz",
        "--method",
        "Ridge",
        "--psf",
        "psf.npy",
        "--out",
        "m.safetensors",
    )
    result = command(*train)
    assert result[0] == code and len(list(Path().glob("m.*"))) == 2 - code
    assert ("Leave it out" in result[2]) == bool(code)


def in_span(tensor, target):
    """How much of the target lies among a matrix's rows or columns."""
    rows = tensor if tensor.shape[1] == target.size else tensor.T
    fit = np.linalg.lstsq(rows.T, target.ravel(), rcond=1e-5)[0] @ rows
    return np.linalg.norm(fit) / np.linalg.norm(target)


@pytest.mark.parametrize("method", ["Ridge", "U-Net"])
def test_a_model_holds_no_training_picture_or_says_so(command, method):
    x = np.random.default_rng(0).random((40, 32, 32))
    y = (x.reshape(40, -1) @ np.random.default_rng(1).normal(0, 0.03, (1024, 1024))).reshape(
        x.shape
    )
    np.savez("pairs.npz", measurements=y, targets=x)
    task = recovery.load_task("photos", "pairs.npz")
    task = replace(task, structures=("whole image",))
    model = recovery.fit(task, method, recovery.Design(2), recovery.Schedule(2))
    Path("m").write_bytes(encoded(model))
    matrices = [t for t in load_file("m").values() if t.ndim == 2 and 1024 in t.shape]
    hidden = [(side - side.mean(dim=0))[0].numpy() for side in task.training.pairs]
    most = max(in_span(matrix, picture) for matrix in matrices for picture in hidden)
    assert most > 0.999 if method == "Ridge" else most < 0.8
    assert bool(model.caution) == (method == "Ridge")


def test_train_says_when_its_file_holds_the_pictures(command):
    y = X.reshape(80, -1) @ np.random.default_rng(1).normal(0, 0.03, (1024, 100))
    for measurements, is_said in ((y, True), (soft(X), False)):
        np.savez("pairs.npz", measurements=measurements, targets=X)
        said = command("train", "pairs.npz", "--method", "Ridge", "--out", "m", "--overwrite")[1]
        assert ("gives its training pictures away" in said) == is_said


INSTRUMENTS = {
    "blur": soft,
    "wrapping": lambda x: ndimage.gaussian_filter(x, (0, 1, 1), mode="wrap").round(3),
    "larger sensor": lambda x: blurred(x, KERNEL),
    "smaller sensor": lambda x: blurred(x, KERNEL)[:, 6:-6, 6:-6],
    "patches": lambda x: measure_patches(torch.tensor(x).float()[:, None], patch_matrix())[
        :, 0
    ].numpy(),
}


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_a_larger_measurement_is_recovered_without_seams(name):
    measure = INSTRUMENTS[name]
    task = task_of(measure(X), X)
    model = recovery.fit(task, "Ridge")
    image = model(measure(WHOLE)[0])
    assert image.shape == (1, 1, 96, 128) == model.error_map(image).shape
    assert psnr(image, WHOLE) > psnr(model(task.test.y), task.test.x) - 1
    if name != "patches":  # whose own edges are the instrument's
        steps = np.square(np.diff(image[0, 0].values - WHOLE[0]))[8:-8, 8:-8].mean(axis=0)
        assert steps.max() < 2 * np.median(steps)
    assert model.check(measure(WHOLE)[0]).familiar.all()


def test_files_of_several_sizes_are_recovered(model_file, command):
    Path("new").mkdir()
    for height, width in ((32, 32), (45, 70), (96, 33)):
        np.save(f"new/{height}.npy", soft(WHOLE[:, :height, :width])[0])
    assert command("recover", model_file, "new", "--out", "out")[0] == 0
    error = np.load("out/45.npy") - WHOLE[:, :45, :70]
    assert error.std() < 0.9 * (soft(WHOLE) - WHOLE).std()


@pytest.mark.parametrize(
    "measure",
    [
        lambda x: blurred(x, spots(32))[:, 16:-15, 16:-15],
        lambda x: x @ np.random.default_rng(0).standard_normal((x.shape[2],) * 2),
    ],
)
def test_an_instrument_that_tiles_would_get_wrong_is_refused(measure):
    model = recovery.fit(task_of(measure(X), X), "Ridge")
    with pytest.raises(InputError, match="cannot be recovered in tiles of 32×32"):
        model(measure(WHOLE)[0])
