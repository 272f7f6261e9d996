"""The chapters with the smoke profile's values. Those of a paper share one kernel's imports."""

import shutil

import nbformat
from illposed.book import chapters, jupytext_sync, settings

# Frozen, or the collector searches all that the chapters have imported.
RESET = "import gc\ngc.freeze()\n%reset -f"


def write_smoke_notebooks(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    given = {"scenes": "indian-pines,landsat"}  # Paris would need a server outside the tests
    given |= {"diffusion_model": "google/ddpm-cifar10-32", "vit": "facebook/dinov2-small"}  # tiny
    profile = settings.load_profile("smoke")
    joined = {}
    for chapter, values in settings.resolve(chapters.select([]), profile, None, given).items():
        notebook = nbformat.reads(jupytext_sync.paired_text(chapter), as_version=4)
        (cell,) = chapters.tagged(notebook, "parameters")
        cell.source = "\n".join(f"{name} = {value!r}" for name, value in values.items())
        cell.source += "\nimport gc\ngc.set_threshold(100_000)"  # as in conftest.py
        name = "trust" if chapters.part_of(chapter.name) == "TRUST" else "prismabench"
        cells = joined.setdefault(name, nbformat.v4.new_notebook(metadata=notebook.metadata)).cells
        cells += [nbformat.v4.new_code_cell(RESET), *notebook.cells]
    for name, notebook in joined.items():
        for number, cell in enumerate(notebook.cells):
            cell.id = str(number)
        nbformat.write(notebook, folder / f"{name}.ipynb")
