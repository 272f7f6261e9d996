"""Every call that worked against the release still binds, and means the same."""

import json
from pathlib import Path

import pytest
from release import surface

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())
_BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def broken_calls(old, new):
    """Why some call of the old signature would fail or change its meaning under the new."""
    by_name = {name: (kind, default) for name, kind, default in new}
    problems = []
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR"):
            if kind not in [k for _, k, _ in new]:
                problems.append(f"*{name} is gone")
        elif name not in by_name:
            problems.append(f"{name} is gone")
        elif kind in _BY_POSITION and (new[place:][:1] or [[""]])[0][0] != name:
            problems.append(f"{name} moved")
        elif by_name[name][0] not in (kind, "POSITIONAL_OR_KEYWORD"):
            problems.append(f"{name} is now {by_name[name][0]}")
        elif default not in ("required", by_name[name][1]):
            problems.append(f"{name} now defaults to {by_name[name][1]}")
    known = [name for name, _, _ in old]
    needed = [n for n, kind, default in new if default == "required" and not kind.startswith("VAR")]
    return problems + [f"{name} is now required" for name in needed if name not in known]


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, None),
        (lambda a: 0, "b is gone"),
        (lambda a, c=0, b=1: 0, "b moved"),
        (lambda a, *, b=1: 0, "b is now KEYWORD_ONLY"),
        (lambda a, b=2: 0, "b now defaults to 2"),
        (lambda a, b=1, *, c: 0, "c is now required"),
    ],
)
def test_the_check_tells_a_break_from_an_addition(changed, problem):
    found = broken_calls(surface.parameters(lambda a, b=1: 0), surface.parameters(changed))
    assert found == ([problem] if problem else [])


def check_members(old, new):
    assert old.keys() <= new.keys()
    for name, call in old.items():
        assert not (call and broken_calls(call, new[name])), name


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_keeps_its_calls(name):
    old, new = RELEASED["names"][name], surface.describe(surface.resolve(name))
    assert not broken_calls(old.get("call") or [], new.get("call") or [])
    check_members(old.get("members", {}), new.get("members", {}))


@pytest.mark.parametrize("name", RELEASED["tables"])
def test_a_released_table_keeps_its_entries(name):
    old, table = RELEASED["tables"][name], surface.resolve(f"illposed.{name}")
    for key in old["keys"]:
        assert not [member for member in old["members"] if not hasattr(table[key], member)]


def test_commands_keep_their_arguments_and_flags():
    now = surface.commands()
    for name, old in RELEASED["commands"].items():
        assert old["arguments"] == now[name]["arguments"][: len(old["arguments"])], name
        for flag, default in old["flags"].items():
            assert default in ("required", now[name]["flags"][flag]), (name, flag)
        added = [
            default for flag, default in now[name]["flags"].items() if flag not in old["flags"]
        ]
        assert "required" not in added + now[name]["arguments"][len(old["arguments"]) :], name


def test_chapters_keep_their_parameters_or_the_changelog_says_how_to_upgrade():
    now = surface.chapter_parameters()
    rows = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8").splitlines()
    for name, old in RELEASED["chapters"].items():
        for lost, _ in old.items() - now[name].items():
            assert any(f"`{name}`" in row and f"`{lost}`" in row for row in rows), (name, lost)
