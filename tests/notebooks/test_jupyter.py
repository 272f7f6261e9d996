"""The chapters as JupyterLab meets them."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
import pytest
import requests
from helpers.browser import needs_browser, new_page
from illposed._core.errors import InputError
from illposed._core.paths import bundled
from illposed.book import chapters
from illposed.report.parameters import checked
from jupyter_server.serverapp import list_running_servers
from nbclient import NotebookClient

NO_UPDATES = "jupyterlab.NeverCheckForUpdate"


@contextmanager
def serving(module, root, scratch):
    """The address and the token of a real Jupyter server."""
    folders = {f"JUPYTER_{kind}_DIR": str(scratch) for kind in ("RUNTIME", "CONFIG", "DATA")}
    start = [sys.executable, "-m", module, "--allow-root", "--ip=127.0.0.1", "--port=0"]
    start += [f"--ServerApp.root_dir={root}", "--log-level=ERROR", "--no-browser"]
    start += ["--LabApp.news_url=None", f"--LabApp.check_for_updates_class={NO_UPDATES}"]
    with subprocess.Popen(start, env=os.environ | folders) as server:
        try:
            while not (running := list(list_running_servers(str(scratch)))):
                assert server.poll() is None
                time.sleep(0.2)
            yield running[0]["url"], running[0]["token"]
        finally:
            server.terminate()


@pytest.fixture
def contents(tmp_path):
    """Asks a server that was started in notebooks/ for a path."""
    with (
        serving("jupyter_server", bundled("notebooks"), tmp_path) as (url, token),
        requests.Session() as session,
    ):
        session.trust_env, session.params = False, {"token": token}
        yield lambda path: session.get(f"{url}api/contents/{path}", timeout=60)


@needs_browser
def test_a_students_run_all_reaches_the_end(tmp_path, command):
    assert command("init", tmp_path / "course", "--student")[0] == 0
    with (
        serving("jupyterlab", tmp_path / "course", tmp_path) as (url, token),
        new_page(
            viewport={"width": 1300, "height": 14000}  # JupyterLab draws only the cells in view
        ) as page,
    ):
        page.set_default_timeout(180_000)
        page.goto(f"{url}lab?token={token}")
        page.locator(".jp-DirListing-item", has_text="inverse-problems.ipynb").dblclick()
        page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        page.locator(".ip-check", has_text="Not written yet").wait_for()
        page.locator(".ip-chart canvas").first.wait_for()
        figure = page.locator(".ip-figure:has(.ip-steps)")
        before = figure.inner_text()
        figure.get_by_role("slider").press("End")
        assert figure.inner_text() != before
        assert not page.locator(
            "[data-mime-type='application/vnd.jupyter.stderr'] .ansi-red-fg"
        ).count()
        assert page.locator(".jp-InputPlaceholder:visible").count() >= 4
        assert page.get_by_text("YOUR CODE HERE").is_visible()
        assert not page.locator(".ip-answer").count()


def test_the_file_browser_reaches_and_opens_every_chapter(contents):
    opened, folders = [], [""]
    while folders:
        listing = contents(folder := folders.pop())
        assert listing.ok, f"{folder}: {listing.status_code}"
        for entry in listing.json()["content"]:
            if entry["type"] == "directory":
                folders.append(entry["path"])
            elif entry["name"].endswith(".ipynb"):
                assert contents(entry["path"]).json()["content"]["cells"], entry["path"]
                opened.append(entry["name"].removesuffix(".ipynb"))
    assert sorted(opened) == sorted([*chapters.ORDER, *chapters.TOOLS])


def test_a_part_is_still_named_trust():
    assert [chapter.name for chapter in chapters.select(["trust"])] == chapters.BOOK["TRUST"]


def test_a_live_kernel_checks_the_parameters_before_any_work():
    cells = ["channels: int = 3  # {@channels}", "from illposed import report\nreport.begin()"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
    NotebookClient(notebook, allow_errors=True).execute()
    assert "channels must be an even" in notebook.cells[1].outputs[0].evalue


def test_live_parameters_are_read_as_on_the_command_line():
    cell = "# {@fusion}\nmethods: list[str] = ['bt_h', len]\nkeep: float = 0.25  # {@keep}"
    history = ["", "keep: float = 1  # {5..}", cell, "x = 1", "report.begin()"]
    values = {"methods": ["bt_h", len], "keep": 0.25}
    assert checked(history, values) == {"methods": ["BT-H", len], "keep": 0.25}
    with pytest.raises(InputError, match=r"keep.*must form a square"):
        checked(history, values | {"keep": 0.5})
    assert checked(["", "import os"], values) == {}
    two_cells = ["methods: list[str] = []  # {@fusion}", "keep: float = 0.25  # {@keep}"]
    assert checked(two_cells, values) == checked(history, values)
