from contextlib import nullcontext
from inspect import signature

import pytest
from illposed._core.errors import InputError
from illposed.book import chapters, settings
from illposed.recovery.tasks import TASKS
from illposed.report.parameters import TOGETHER, declared

CELL = """
rate: float = 0.1  # x = y {0..1}
steps: int = 3  # {1..}
fast = True
name: str = ""
# a comment above {a, b}
kinds: list[str] = [
    "a",
]  # fmt: skip
levels: list[float] = []
"""
PARAMETERS = declared(CELL, "test")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("rate", "1e-4", 1e-4),
        ("rate", "0,25", 0.25),
        ("rate", "1", 1.0),
        ("steps", "010", 10),
        ("steps", "1e3", 1000),
        ("fast", "false", False),
        ("fast", "No", False),
        ("name", "007", "007"),
        ("kinds", "A,b", ["a", "b"]),
        ("kinds", "['a', \"b\"]", ["a", "b"]),
        ("levels", "0,5; 1,5", [0.5, 1.5]),
        ("levels", "[]", []),
    ],
)
def test_values_arrive_as_what_they_mean(name, text, value):
    converted = PARAMETERS[name].convert(text)
    assert converted == value and type(converted) is type(value)


@pytest.mark.parametrize(
    ("name", "text", "allowed"),
    [
        ("rate", "2", "a number from 0 to 1"),
        ("rate", "nan", "a number"),
        ("steps", "2.5", "a whole number of at least 1"),
        ("steps", "1,000", "thousands"),
        ("fast", "maybe", "true or false"),
        ("kinds", "c", "a, b"),
    ],
)
def test_wrong_values_get_what_is_allowed(name, text, allowed):
    with pytest.raises(InputError, match=f"{name}.*{allowed}"):
        PARAMETERS[name].convert(text)


def test_derived_values_are_refused():
    with pytest.raises(InputError, match="below the parameters cell"):
        declared("a = 1\nb = 2 * a", "test")


def resolved(path, **given):
    (values,) = settings.resolve(
        chapters.select(["trust-mri"]), settings.load_profile("smoke"), path, given
    ).values()
    return values


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_parameter_file_and_what_wins(tmp_path, encoding):
    text = "# Mine\r\nsteps: 7\r\nseed: 1\r\nlearning_rate: 0,001\r\n"
    text += "chapters:\r\n  trust-mri:\r\n    seed: 2\r\n"
    (tmp_path / "p.yaml").write_bytes(text.encode(encoding))
    values = resolved(tmp_path / "p.yaml", steps="9")
    assert [values[name] for name in ("steps", "seed", "learning_rate", "size")] == [9, 2, 1e-3, 32]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("My title\nsteps: 7", "line 2.*title"),
        ("steps;7", "name: value"),
        ("steps: 7\nsteps: 8", "line 2.*twice"),
        ("stepps: 7", "Did you mean 'steps'"),
        ("version: 2", "version 2"),
    ],
)
def test_bad_parameter_files(tmp_path, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"p\.yaml.*{cause}"):
        resolved(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    ("chapter", "given", "cause"),
    [
        ("trust-photos", {"keep": "0.5"}, "must form a square"),
        ("trust-optics", {"channels": "3"}, "even number"),
        ("trust-photos", {"size": "50"}, "16-pixel patches"),
        ("trust-ablations", {"size": "50", "task_name": "photos"}, "16-pixel patches"),
        ("better-recovery", {"size": "50", "task_names": "optics,photos"}, "16-pixel patches"),
        ("trust-ablations", {"size": "50"}, None),
        ("trust-mri", {"size": "50"}, None),
        ("trust-mri", {"size": "8"}, "at least 16"),
        ("trust-mri", {"centre_fraction": "0.3"}, "no room for acceleration"),
        ("attention-bound", {"sparsity": "11"}, "22 out of 20"),
    ],
)
def test_values_that_would_fail_inside_a_chapter_are_refused_before(chapter, given, cause):
    with pytest.raises(InputError, match=cause) if cause else nullcontext():
        (values,) = settings.resolve(
            chapters.select([chapter]), settings.load_profile("quick"), None, given
        ).values()
        assert values["size"] == 50


def test_a_change_of_any_setting_that_a_task_checks_sets_that_check_off():
    checked = {name for kind in TASKS.values() for name in signature(kind.check).parameters}
    assert checked - {"_"} <= TOGETHER["@size"][1]


def test_a_folder_wins_over_a_data_set_of_its_name(tmp_path):
    scenes = chapters.select(["metrics"])[0].parameters["scenes"]
    (tmp_path / "prisma").mkdir()
    assert scenes.convert("prisma,paris", tmp_path) == [str(tmp_path / "prisma"), "paris"]


@pytest.mark.parametrize("name", settings.PROFILES)
def test_profiles_name_real_parameters(name):
    profile, book = settings.load_profile(name), chapters.select([])
    profile.overrides.check_names(book)
    assert len(settings.resolve(book, profile, None, {})) == len(chapters.ORDER)
