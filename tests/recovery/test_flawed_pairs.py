"""Flaws in a reader's pairs neither flatter a score nor spoil a model."""

import numpy as np
import pytest
import torch
from helpers.instruments import pictures, psnr, task_of
from illposed import recovery
from illposed._core import spilling
from illposed._core.errors import InputError
from illposed.cli.training_report import appraise
from illposed.recovery.comparison import trivial_floor
from illposed.recovery.tasks import cleaning
from PIL import Image
from scipy import ndimage

RANDOM = np.random.default_rng(0)
X = pictures(50, 16, 16)
SCRAMBLER = RANDOM.standard_normal((256, 256)) / 16


def blurred(x):
    noise = np.random.default_rng(1).normal(0, 0.005, x.shape)
    return ndimage.gaussian_filter(x, (0, 1, 1)) + noise


def scrambled(x):
    return (x.reshape(len(x), -1) @ SCRAMBLER).reshape(x.shape)


@pytest.fixture
def load(tmp_path):
    def task(y, x, **more):
        np.savez(tmp_path / "pairs.npz", measurements=y, targets=x, **more)
        return recovery.load_task("photos", tmp_path / "pairs.npz")

    return task


def ridge_and_floor(task):
    scores = appraise(recovery.fit(task, "Ridge"), task).scores
    return scores["Ridge"].PSNR.mean(), scores["Floor"].PSNR.mean()


def held_out_copies(task, originals):
    """How many held-out targets show an original that training has too."""

    def shown(split):
        rows = split.x.flatten(1).numpy()
        return np.corrcoef(rows, originals.reshape(len(originals), -1))[: len(rows), len(rows) :]

    trained = set(shown(task.training).argmax(axis=1))
    return sum(n in trained for s in (task.validation, task.test) for n in shown(s).argmax(axis=1))


COPIES = {
    "exact": lambda x, n: x,
    "noisy": lambda x, n: x + np.random.default_rng(n).normal(0, 0.03, x.shape),
    "exposed": lambda x, n: x * (1 + n / 4) + n / 50,
    "moved": lambda x, n: ndimage.shift(x, (0, n / 4, -n / 5), mode="nearest"),
}


@pytest.mark.parametrize("count", [5, 20])
@pytest.mark.parametrize("kind", COPIES)
def test_copies_of_a_target_stay_on_one_side(load, kind, count):
    x = np.concatenate([COPIES[kind](X[:count], n) for n in range(4)])
    task = load(scrambled(x), x)
    assert held_out_copies(task, X[:count]) == 0
    assert (
        len({s for part in (task.training, task.validation, task.test) for s in part.sources})
        == count
    )
    assert f"{3 * count} targets are copies" in " ".join(task.notes)


def test_mirrored_and_turned_copies_are_found_and_unrelated_targets_are_not():
    x = torch.from_numpy(np.concatenate([X, X[:, ::-1], np.rot90(X, 1, (1, 2))]))[:, None]
    found = cleaning.families(cleaning.thumbnails(x)).reshape(3, -1)
    assert (found == found[0]).all() and len(set(found[0])) == 50


def test_a_film_is_split_into_stretches(load):
    film = ndimage.gaussian_filter1d(pictures(200, 16, 16), 6, axis=0)
    task = load(scrambled(film), film)
    assert 3 <= len({*task.training.sources, *task.validation.sources, *task.test.sources}) < 30


def test_groups_that_repeat_every_target_are_split_by_target(load):
    x = np.concatenate([X[:20]] * 3)
    assert held_out_copies(load(scrambled(x), x, groups=np.repeat([0, 1, 2], 20)), X[:20]) == 0


def test_a_chart_that_every_group_has_does_not_join_them(load):
    x = X.copy()
    x[::5] = X[0]
    task = load(scrambled(x), x, groups=np.arange(50) // 5)
    assert held_out_copies(task, X) == 0 and len(set(task.test.sources)) == 2


@pytest.mark.parametrize("labels", [np.arange(50) // 10, np.repeat(list("abcde"), 10)])
def test_groups_beside_the_arrays_are_used(tmp_path, labels):
    for name, values in {"measurements": blurred(X), "targets": X, "groups": labels}.items():
        np.save(tmp_path / f"{name}.npy", values)
    task = recovery.load_task("photos", tmp_path)
    assert len(set(task.test.sources)) == 1 and len(task.test.x) == 10
    (tmp_path / "groups.npy").rename(tmp_path / "groups.csv")
    with pytest.raises(InputError, match=r"groups\.npy"):
        recovery.load_task("photos", tmp_path)


def test_a_copied_picture_and_a_black_one_do_not_reach_the_test(tmp_path):
    for n, picture in enumerate(pictures(6, 64, 80)):
        for copy in ("png", "jpg"):
            Image.fromarray((255 * picture).astype("u1")).save(tmp_path / f"{n}.{copy}")
    task = recovery.load_task("photos", tmp_path, size=32, pairs=20)
    assert "of 6 pictures" in task.description
    for n in range(6):
        Image.new("L", (80, 64)).save(tmp_path / f"{n}-black.png")
    task = recovery.load_task("photos", tmp_path, size=32, pairs=20)
    assert all(split.x.std(dim=(1, 2, 3)).min() > 0.01 for split in (task.validation, task.test))


@pytest.mark.parametrize("level, noise", [(0, 0), (1, 0), (0.1, 0.001)])
@pytest.mark.parametrize("blanks", [10, 80])
def test_blank_frames_change_no_score(load, level, noise, blanks):
    x = np.concatenate([X, RANDOM.normal(level, noise, (blanks, 16, 16))])
    task = load(blurred(x), x, groups=np.arange(len(x)) + 100)
    assert f"{blanks} of {50 + blanks} pairs have a blank target" in task.notes[0]
    assert ridge_and_floor(task) == pytest.approx(ridge_and_floor(load(blurred(X), X)))


HOT = {
    "in three frames": (np.s_[:3, 5, 5], 65535, 3),
    "in every frame": (np.s_[:, 0, 15], 4095, 50),
    "a cluster": (np.s_[7, 3:5, 8:10], 16383, 4),
    "cosmic rays": ((np.arange(50), np.arange(50) % 16, np.arange(50) // 4), 65535, 50),
    "negative": (np.s_[4, 9, 9], -9999, 1),
}


@pytest.mark.parametrize("kind", HOT)
def test_hot_pixels_change_neither_the_range_nor_the_score(load, kind):
    where, value, count = HOT[kind]
    x = 1000 * X
    clean = load(blurred(X), x)
    x[where] = value
    task = load(blurred(X), x)
    assert task.notes[0].startswith(f"{count} hot pixel")
    assert task.x_scale == pytest.approx(clean.x_scale, rel=0.02)
    assert ridge_and_floor(task) == pytest.approx(ridge_and_floor(clean), abs=0.7)


@pytest.mark.parametrize("background", [0 * X, RANDOM.normal(0, 0.01, X.shape), 0.2 * X])
def test_point_sources_are_not_hot_pixels(load, background):
    x = background.copy()
    x[np.arange(50), *divmod(RANDOM.permutation(256)[:50], 16)] = 1
    task = load(blurred(x), x)
    assert (task.training.x.amax(dim=(1, 2, 3)) == 1).all()


@pytest.mark.parametrize("measure, count", [(blurred, 50), (scrambled, 150)])
def test_swapped_pairs_are_named_and_cost_nothing(load, measure, count):
    x = pictures(count, 16, 16)
    order = np.arange(count)
    order[[7, 21, 33, 48]] = 21, 33, 48, 7
    good, task = load(measure(x), x), load(measure(x), x[order])
    named = " ".join(note.rpartition(":")[2] for note in task.notes if "not explained" in note)
    assert sorted(int(name.strip(",.")) for name in named.split()) == [7, 21, 33, 48]
    assert not any("Warning" in note for note in good.notes)
    assert ridge_and_floor(task)[0] == pytest.approx(ridge_and_floor(good)[0], abs=1)


def test_no_trivial_answer_beats_the_floor():
    x = X.copy()
    x[35:40] *= 0.05  # on the validation pairs alone, black is the best answer
    task = task_of(scrambled(x), x)
    trivial = [
        0 * x[40:],
        x[:35].mean(axis=0) + 0 * x[40:],
        x[40:].mean((1, 2), keepdims=True) + 0 * x[40:],
    ]
    floor = psnr(trivial_floor(task)[1], x[40:])
    assert floor == pytest.approx(max(psnr(answer, x[40:]) for answer in trivial), abs=1e-3)
    name, answer = trivial_floor(task_of(7 * X - 3, X))
    assert name == "the measurement, rescaled" and psnr(answer, X[40:]) > 100


def test_a_task_that_cannot_fit_in_memory_is_refused_before_it_is_made(monkeypatch):
    monkeypatch.setattr("illposed._core.devices.available_memory", lambda _: 24e9)
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GB of memory, and 24.0"):
        recovery.load_task("photos", size=8192, pairs=10_000, colour=True)
    with pytest.raises(InputError, match=r"need about 4,000,000.0 GB in"):
        spilling.gathered([torch.zeros(1, 1000, 1000)], 10**9)
