"""`illposed solve`, and `train` from an operator and pictures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers.instruments import pictures, spots
from illposed import recovery
from PIL import Image
from recovery.test_solve import COMET, KEPT, X, error
from scipy import ndimage, signal


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_lensless_capture_with_a_dark_level_gives_its_object_on_black(command):
    x, psf = np.pad(X[8:32, 8:32], 20), np.pad(spots(40), 12)
    noise = np.random.default_rng(0).normal(100, 2, (2, 64, 64))
    y = signal.fftconvolve(x, psf)[32:96, 32:96]
    tifffile.imwrite("psf.tif", (noise[0] + 3e4 * psf / psf.max()).astype(np.uint16))
    tifffile.imwrite("=shot.tif", (noise[1] + 1e4 * y).astype(np.uint16))
    arguments = "solve", "=shot.tif", "--psf", "psf.tif", "--out", "images"
    code, said, errors = command(*arguments)
    assert code == 0 and "and from the measurements" in said + errors, errors
    found = np.load("images/=shot.npy").squeeze() / 1e4
    assert error(found, x) < 0.005
    checks = pd.read_csv("images/checks.csv")
    assert checks.name[0] == "'=shot" and checks.familiar[0] and checks.residual[0] < 0.03
    assert "already exists" in command(*arguments)[2]


def test_a_folder_of_pictures_with_a_mask_keeps_its_names_and_levels(command):
    Path("seen").mkdir()
    for name, x in (("a", X), ("b", X.T)):
        Image.fromarray((255 * x * KEPT).round().astype(np.uint8)).save(f"seen/{name}.png")
    Image.fromarray(KEPT).save("mask.png")
    code, _, errors = command(
        "solve", "seen", "--mask", "mask.png", "--out", "o", "--format", "png"
    )
    assert code == 0, errors
    assert error(np.array(Image.open("o/b.png")) / 255, X.T) < 0.09


def test_a_function_in_a_file_needs_the_shape_of_vectors(command):
    Path("mine.py").write_text("def rows(x):\n    return x[..., ::2, :].flatten(1)\n")
    np.save("y.npy", np.stack([X[::2].ravel(), X.T[::2].ravel()]))
    arguments = "solve", "y.npy", "--forward", "mine.py:rows", "--out", "o", "--prior", "TV"
    code, _, errors = command(*arguments, "--shape", "48x48")
    assert code == 0, errors
    first, second = sorted(Path("o").glob("*.npy"))
    assert error(np.load(first), X) < 0.1 and error(np.load(second), X.T) < 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "Name the operator"),
        (["--psf", "p.npy", "--mask", "p.npy"], "Give one operator"),
        (["--psf", "p.npy", "--shape", "big"], "--shape takes"),
        (["--psf", "p.npy", "--prior", "wavelets"], "denoiser"),
        (["--psf", "missing.npy"], "missing.npy"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(command, options, cause):
    np.save("y.npy", X), np.save("p.npy", COMET)
    code, _, errors = command("solve", "y.npy", "--out", "o", *options)
    assert code == 2 and cause in errors and not list(Path().glob("o/*"))


@pytest.mark.parametrize("frame", [0, ((1, 18), (15, 2))])  # a bead may lie anywhere in its picture
def test_train_simulates_pairs_from_pictures_and_an_operator(command, frame):
    Path("pictures").mkdir()
    for n, x in enumerate(pictures(11, 40, 40)):
        Image.fromarray((255 * x).astype(np.uint8)).save(f"pictures/{n}.png")
    psf = np.outer(*[[1, 4, 6, 4, 1]] * 2) / 256 if frame else COMET
    np.save("psf.npy", np.pad(psf, frame))
    options = "--psf", "psf.npy", "--method", "Ridge", "-p", "size", "24", "-p", "pairs", "60"
    code, said, errors = command("train", "pictures", "--out", "m.safetensors", *options)
    assert code == 0 and "simulated with 1.0% noise" in said + errors, errors
    x = pictures(1, 24, 24, seed=5)[0]
    y = ndimage.convolve(x, psf, mode="constant")
    assert error(recovery.load_model("m.safetensors")(y), x) < error(y, x) / 4
