"""A reader's own method goes wherever a built-in one does."""

import copy
import random
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.chapters import run_here
from illposed import recovery
from illposed._core.errors import InputError
from illposed.recovery.comparison import Entry, compare, entries
from PIL import Image
from release import stored
from torch import nn

TASK, DESIGN, SCHEDULE = stored.task(), stored.DESIGN, recovery.Schedule(4, 2)


class Dense(nn.Module):
    def __init__(self, y_shape, x_shape, hidden=3):
        super().__init__()
        self.mix, self.x_shape = nn.Conv2d(y_shape[0], hidden, 1), x_shape
        self.out = nn.Linear(hidden * y_shape[1] * y_shape[2], int(np.prod(x_shape)))

    def forward(self, y):  # `view` fails if the channels are put last
        return self.out(self.mix(y).view(len(y), -1)).view(-1, *self.x_shape)


class Fixed(Dense):
    def __init__(self):
        super().__init__(*TASK.shapes)


def guess(training, validation, noise=0.1):
    mean = training.x.mean(0).numpy() + noise * (np.random.rand() + random.random())
    training.x.zero_()
    return lambda y: np.stack([mean] * len(y.zero_()))


def compared(*methods):
    return compare(TASK, entries(methods, DESIGN, SCHEDULE), 2, "cpu")


@pytest.mark.parametrize(
    "method",
    [Fixed(), Fixed, Dense, partial(Dense), lambda: Fixed(), lambda y_shape, x_shape: Fixed()],
)
def test_a_module_gets_seeds_steps_a_curve_and_a_count(method):
    result = compared(method)
    row = result.table.iloc[-1]
    assert (row.steps, row.parameters) == (4, 3 + 3 + 48 * 256 + 256)
    assert row["seed spread"] > 0
    assert result.curves()[row.name].index.tolist() == [1, 2, 3, 4]
    assert row.PSNR == compared(method).table.PSNR.iloc[-1]


def test_a_module_is_copied():
    module = Fixed()
    before = copy.deepcopy(module.state_dict())
    for method in (module, lambda: module):
        trained = recovery.fit(TASK, method, schedule=SCHEDULE).module
        assert not torch.equal(trained.out.weight, before["out.weight"])
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)
    assert module.training


def test_a_function_gets_seeded_repeats_and_cannot_spoil_the_task():
    first, second = (compared(guess).table.loc["guess"] for _ in range(2))
    assert first["seed spread"] > 0 and first.PSNR == second.PSNR
    assert torch.equal(TASK.training.x, stored.task().training.x) and TASK.test.y.any()


def test_no_two_methods_share_a_row():
    methods = [lambda: 1, lambda: 2, partial(guess, noise=0), partial(guess, noise=1)]
    rows = entries([*methods, type("Restormer", (Fixed,), {}), "restormer"], DESIGN, SCHEDULE)
    assert {name: row.schedule.steps for name, row in list(rows.items())[1:]} == {
        "<lambda>": 4,
        "<lambda> (2)": 4,
        "guess(noise=0)": 4,
        "guess(noise=1)": 4,
        "Restormer (2)": 4,
        "Restormer": 1,
    }


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (nn.Conv2d(1, 1, 1), r"Conv2d returned shape \(2, 1, 4, 4\).*\(2, 1, 16, 16\)"),
        (nn.Conv2d(3, 1, 1), r"given measurements of shape \(2, 1, 4, 4\), failed: RuntimeError"),
        (nn.Upsample(16), "no weights to train"),
        (lambda training, validation: lambda y: y, r"returned shape \(4, 1, 4, 4\)"),
        (lambda training, validation: None, "must return a function"),
        (lambda training, validation: 1 / 0, r"ZeroDivisionError.*test_own_methods.py, line"),
        (lambda y: y, r"takes \(y\)"),
        (lambda: 3, "returned a int"),
        (3, "is no method"),
    ],
)
def test_a_wrong_method_is_explained(method, message):
    with pytest.raises(InputError, match=message):
        compare(TASK, {"mine": Entry(method, DESIGN, SCHEDULE)})


SOURCE = """
import torch
from pathlib import Path
from levels import LEVEL

Path(__file__).with_name("ran").touch()

class Net(torch.nn.Module):
    def __init__(self, y_shape, x_shape):
        super().__init__()
        self.image = torch.nn.Parameter(torch.full(x_shape, LEVEL))
        self.tied, self.norm = self.image, torch.nn.BatchNorm2d(y_shape[0])

    def forward(self, y):
        return self.image + 0.01 * self.norm(y).mean((1, 2, 3), keepdim=True)

class Other(Net):
    def __init__(self, y_shape, x_shape):
        super().__init__(y_shape, x_shape)
        self.more = torch.nn.Linear(1, 1)

def flat(training, validation):
    return lambda y: torch.full((len(y), *training.x.shape[1:]), LEVEL)
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "levels.py").write_text("LEVEL = 0.25")
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


@pytest.mark.parametrize("name", ["Net", "flat"])
def test_an_edit_gives_a_fresh_result_and_nothing_is_cached(file, name, monkeypatch):
    monkeypatch.setenv("ILLPOSED_CACHE", str(file.with_name("cache")))
    for level in (0.25, 0.75):
        file.with_name("levels.py").write_text(f"LEVEL = {level}")
        result = compare(TASK, {"mine": Entry(f"{file}:{name}", DESIGN, SCHEDULE)}, 2)
        assert result.estimates["mine"].mean() == pytest.approx(level, abs=0.03)
    assert not file.with_name("cache").exists()


def test_a_network_is_trained_saved_and_used_again_by_command(file, command, monkeypatch):
    monkeypatch.chdir(file.parent)
    np.savez("pairs.npz", measurements=TASK.training.y, targets=TASK.training.x)
    np.save("new.npy", TASK.test.y)
    train = ("train", "pairs.npz", "--out", "m.safetensors", "-p", "steps", "4", "--method")
    code, out, _ = command(*train, "mine.py:flat")
    assert code == 0 and "flat: PSNR" in out and "not written" in out
    assert not Path("m.safetensors").exists()
    assert command(*train, "mine.py:Net")[0] == 0

    Path("ran").unlink()
    recover = ("recover", "m.safetensors", "new.npy", "--out", "images")
    assert "--method mine.py:Net" in command(*recover)[2]
    assert not Path("ran").exists()
    assert "do not fit Other" in command(*recover, "--method", "mine.py:Other")[2]
    assert command(*recover, "--method", "mine.py:Net")[0] == 0
    assert len(list(Path("images").rglob("*.npy"))) == 4


def test_a_saved_network_gives_the_same_images(file):
    model, path = recovery.fit(TASK, f"{file}:Net", schedule=SCHEDULE), file.with_name("m")
    recovery.save_model(model, path)
    assert recovery.load_model(path, f"{file}:Net")(TASK.test.y).equals(model(TASK.test.y))
    with pytest.raises(InputError, match="no weights to save"):
        recovery.save_model(recovery.fit(TASK, guess), path, overwrite=True)


@pytest.mark.parametrize(
    "name", ["trust-photos", "trust-mri", "trust-optics", "trust-measured", "better-recovery"]
)
def test_a_chapter_takes_own_methods_noise_and_pictures(name, file, monkeypatch):
    from illposed.book import chapters, settings

    monkeypatch.chdir(file.parent)
    given = {"methods": "mine.py:Net,mine.py:flat", "repeats": "2", "steps": "1"}
    smoke = settings.load_profile("smoke")
    ((chapter, values),) = settings.resolve(chapters.select([name]), smoke, None, given).items()
    values |= {"keep": [0.25], "task_names": ["photos"], "rate_factors": [1]}  # enough
    values |= {"changes": [], "noise": 0.1, "photons": 1e4, "picture": "mine.png"}
    Image.radial_gradient("L").save("mine.png")
    dense = partial(Dense, hidden=1)
    values["methods"] = [*values["methods"], dense, lambda training, validation: guess(training, 0)]
    names, outputs = run_here(chapter.path, values, monkeypatch)
    result = names["results"]["photos"] if name == "better-recovery" else names["result"]
    table = result.table
    if "picture" in chapter.parameters:
        assert re.search("10% of noise|the test has 10000", result.task.notes[-1])
        assert sum("no method has seen" in text for text, _ in outputs) == 1 + ("cats" in names)
    yours = ["Net", "flat", "Dense(hidden=1)", "<lambda>"]
    assert [row for row in table.index if row in yours] == yours
    assert (table["seed spread"][yours[-2:]] > 0).all()
    assert {"Net", "Dense(hidden=1)"} <= set(result.curves())


def test_a_function_gets_a_copy_of_its_own_pairs_and_of_no_others():
    task, held = recovery.load_task("photos", size=32, pairs=40), []

    def greedy(training, validation):
        held.append(training.x.untyped_storage().nbytes())
        training.x.zero_()
        return lambda y: training.x[:1].expand(len(y), -1, -1, -1)

    recovery.fit(task.with_pairs(4), greedy)
    assert held == [4 * 32 * 32 * 4] and task.training.x[:4].any()
