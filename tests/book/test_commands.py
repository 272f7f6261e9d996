"""The command on a page gives the values of its run again."""

import shlex

import pytest
from illposed.book import chapters, commands, settings
from illposed.cli.options import join_pairs, named_values


def values_of(line, chapter):
    _, _, name, _, profile, *rest = shlex.split(line)
    pairs = [word.removeprefix("--parameter=") for word in join_pairs(rest)]
    assert name == chapter.name
    preset = settings.load_profile(profile)
    return settings.resolve([chapter], preset, None, named_values(pairs))[chapter]


@pytest.mark.parametrize("name", ["baselines", "trust-photos", "stress-tests", "better-recovery"])
def test_every_kind_of_value_survives(name):
    (chapter,) = chapters.select([name])
    values = settings.resolve([chapter], settings.load_profile("thorough"), None, {})[chapter]
    line = commands.rerun({"name": name, "profile": "smoke", "parameters": values})
    assert values_of(line, chapter) == values


@pytest.mark.parametrize("file", ["a b.tif", "it's $(x).tif", "a,b.tif", "a;b.tif", "[a].tif"])
def test_odd_file_names_survive(tmp_path, file):
    (chapter,) = chapters.select(["metrics"])
    (tmp_path / file).touch()
    for scenes in ([str(tmp_path / file)], ["landsat", str(tmp_path / file)]):
        run = {"name": "metrics", "profile": "quick", "parameters": {}}
        line = commands.rerun(run | {"changed": {"scenes": scenes}})
        assert values_of(line, chapter)["scenes"] == scenes


def test_a_book_has_one_command_only_if_its_chapters_ran_alike():
    book = [
        {"name": n, "profile": "quick", "changed": {}, "parameters": {}} for n in chapters.ORDER
    ]
    assert commands.rerun_all(book) == "illposed run --profile quick"
    book[1]["changed"] = {"seed": 2}
    assert commands.rerun_all(book[:2]).splitlines() == [
        "illposed run inverse-problems --profile quick",
        "illposed run scene-selection --profile quick -p seed 2",
    ]
