"""A tiny chapter for testing the runner, and a quick way to run a real one."""

import ast

import jupytext
from illposed._core.paths import bundled
from illposed._core.run_record import this_run
from illposed.report.display import RECORD

CHAPTER = """# %% [markdown]
# # A tiny chapter
#
# It has a formula, $x^2$.

# %% tags=["parameters"]
factor: float = 2.0  # {0..}
label: str = "plain"
action: str = "none"
file: str = ""  # {@path}

# %%
import sys
import time


import pandas as pd

import ast
from illposed._core.paths import bundled
from illposed import report

# %% [markdown]
# ## Results

# %%
if action == "fail":
    raise ValueError("on purpose")
if action == "exit":
    sys.exit(0)
if action == "die":
    __import__("os")._exit(1)
if action == "wait":
    report.output_path("started").touch()
    time.sleep(300)
frame = pd.DataFrame({"value": [3 * factor], "seconds": [time.time()]}, index=[label])
report.table("numbers", frame, "For {label}.", label=label)
report.say("The label is {label}.", label=label)
large = factor > 2
report.claim(f"{label} is large.", source="test", ours=label, holds=large, evidence="arithmetic")
"""


def write_chapter(folder, name="tiny", text=CHAPTER):
    (folder / f"{name}.py").write_text(text)
    return folder / f"{name}.py"


def run_here(script, given, monkeypatch):
    """A chapter's variables and its (HTML, record) outputs, with no kernel and no drawing."""
    outputs, space = [], {}

    def display(bundle, raw):
        outputs.append((bundle["text/html"], bundle.get(RECORD, {})))

    monkeypatch.setattr("IPython.display.display", display)
    monkeypatch.setattr("illposed.plots.embedding.embed", lambda *_: "")
    monkeypatch.setattr("illposed.report.begin", lambda *_: this_run.start_page())
    for cell in jupytext.read(script).cells:
        if cell.cell_type == "code":
            exec(cell.source, space)
            if "parameters" in cell.metadata.get("tags", ()):
                space |= {name: value for name, value in given.items() if name in space}
    return space, outputs


def defined_in(chapter, *names, **given):
    """Functions that a chapter defines, to be tried on values worked by hand."""
    tree = ast.parse(next(bundled("notebooks").rglob(f"{chapter}.py")).read_text("utf-8"))
    space = dict(given)
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom) or getattr(node, "name", "") in names:
            exec(ast.unparse(node), space)
    return [space[name] for name in names]
