import csv
import json
import signal
import subprocess
import sys
import time

import psutil
from helpers.chapters import CHAPTER, write_chapter


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_a_chapter_of_ours_runs_only_when_something_changed(tmp_path, command, as_if_ours):
    chapter, out, data = write_chapter(tmp_path), tmp_path / "out", tmp_path / "data.txt"
    data.write_text("a")
    start = ("run", chapter, "--out", out, "-p", "file", data)
    code, said, _ = command(*start)
    assert code == 0 and "has not run here yet" in said
    assert rows(out / "tables/tiny/numbers.csv") == [["", "value"], ["plain", "6.0"]]
    (claim,) = json.loads((out / "claims.json").read_text())
    assert (claim["chapter"], claim["claim"], claim["verdict"]) == (
        "tiny",
        "plain is large.",
        "contradicted",
    )
    assert (
        json.loads((out / "run.json").read_text())["chapters"]["tiny"]["parameters"]["factor"] == 2
    )
    assert "not run again" in command(*start)[1]
    table = (out / "tables/tiny/numbers.csv").read_bytes()
    data.write_text("bb")
    assert "its data changed" in command(*start)[1]
    assert (out / "tables/tiny/numbers.csv").read_bytes() == table
    assert "factor changed" in command(*start, "-p", "factor", "1e-4")[1]
    (out / "notebooks/tiny.ipynb").write_text("{")
    assert "tiny.ipynb is missing or has changed" in command(*start)[1]


def test_a_failure_names_its_cell_and_spoils_nothing(tmp_path, command):
    tiny, out = write_chapter(tmp_path), tmp_path / "out"
    other = write_chapter(tmp_path, "other", CHAPTER.replace('action == "fail"', "False"))
    command("run", tiny, "--out", out)
    page = (out / "tiny.html").read_bytes()
    code, said, _ = command("run", tiny, other, "--out", out, "-p", "action", "fail")
    assert (
        code == 1
        and "code cell 3" in said
        and "Results" in said
        and "ValueError: on purpose" in said
    )
    assert (out / "tiny.html").read_bytes() == page and (out / "other.html").exists()
    assert "on purpose" in (out / "index.html").read_text()
    code, said, _ = command("run", tiny, "--out", out, "-p", "action", "exit")
    assert code == 1 and "ended early" in said
    code, said, _ = command("run", tiny, "--out", out, "-p", "action", "die")
    assert code == 1 and "Results”): the kernel died" in said


def test_every_page_lists_a_chapter_that_joins_or_is_renamed(tmp_path, command):
    tiny, out = write_chapter(tmp_path), tmp_path / "out"
    command("run", tiny, "--out", out)
    for title in ("A second one", "Its new name"):
        other = write_chapter(tmp_path, "other", CHAPTER.replace("A tiny chapter", title))
        command("run", other, "--out", out)
        assert title in (out / "tiny.html").read_text()


def test_mistakes_stop_the_run_before_it_starts(tmp_path, command):
    out, untagged = (
        tmp_path / "out",
        write_chapter(tmp_path, "untagged", CHAPTER.replace(' tags=["parameters"]', "")),
    )
    for arguments, cause in (
        (["metrics", "-p", "max_band", "3"], "Did you mean 'max_bands'"),
        (["metrix"], "Did you mean 'metrics'"),
        (["baselines", "-p", "methods", "BTH"], "Did you mean 'BT-H'"),
        (["metrics", "-p", "scenes", "no/such.tif"], "no/such.tif"),
        (["metrics", "-p", "seed"], "a name and then a value"),
        ([untagged], "tagged `parameters`"),
    ):
        code, _, errors = command("run", "--out", out, *arguments)
        assert code == 2 and cause in errors and not out.exists()


def test_the_paper_profile_lists_what_is_missing(tmp_path, command):
    code, said, errors = command("run", "--profile", "paper", "--out", tmp_path / "out")
    assert code == 2 and "Time estimate" in said and not (tmp_path / "out").exists()
    assert errors.count("prisma-") == 10 and "fastmri:" in errors and "imagenet:" in errors


def test_a_folder_that_is_not_a_report_is_left_alone(tmp_path, command):
    (tmp_path / "index.html").write_text("mine")
    assert command("run", write_chapter(tmp_path), "--out", tmp_path)[0] == 2
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_sweep_compares_tables_and_text_stays_text(tmp_path, command):
    label, out = "=<b>*x*</b> $y$ {z}", tmp_path / "out"
    arguments = ("sweep", write_chapter(tmp_path), "-p", "label", label, "-p", "factor", "1,3")
    assert command(*arguments, "--out", out)[0] == 0
    assert rows(out / "tables/tiny/numbers.csv")[1:] == [
        [f"'{label}", "1", "3.0"],
        [f"'{label}", "3", "9.0"],
    ]
    for page in ("index.html", "factor-3/index.html", "factor-3/tiny.html"):
        text = (out / page).read_text()
        assert (
            "=&lt;b&gt;*x*&lt;/b&gt; $y$ {z}" in text
            and "<b>*x" not in text
            and "<em>x" not in text
        )


def test_ctrl_c_leaves_no_kernel(tmp_path):
    arguments = ["run", write_chapter(tmp_path), "--out", tmp_path / "out", "-p", "action", "wait"]
    with subprocess.Popen(
        [sys.executable, "-m", "illposed", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        # As in a terminal. A shell starts background jobs, such as `make test &`, ignoring it.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while not list(tmp_path.glob("out/files/*/started")):
            assert run.poll() is None
            time.sleep(0.1)
        kernels = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGINT)
        errors = run.communicate(timeout=60)[1]
    assert run.returncode == 130 and "Traceback" not in errors
    assert kernels and not psutil.wait_procs(kernels, timeout=10)[1]
    assert not list(tmp_path.rglob("started"))
