"""The recovery networks. Their recipes are the chapters' cells at the profile `thorough`."""

import time
from collections.abc import Mapping
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any
from unittest.mock import patch

import jupytext
from illposed import recovery, report
from illposed.book import chapters, settings
from illposed.recovery import comparison, stored, tensor_files
from illposed.recovery.fitting import Fitting

CHAPTERS = ["hallucination", "trust-photos", "trust-optics", "trust-mri"]


def store(fitting: Fitting, with_weights: bool) -> None:
    """Every seed is scored with its weights rounded as a first seed's are."""
    model = fitting.run()
    weights = stored.packed(model.module)
    tensor_files.restore(model.module, stored.unpacked(weights), whole=False)
    outcome = comparison.tested(fitting, model)[1]
    outcome["about"] = replace(model.about, seconds=None).record()
    fitting.stored_path.parent.mkdir(parents=True, exist_ok=True)
    stored.write(fitting.stored_path, fitting.task, outcome, weights if with_weights else {})


def make(name: str, log: Any) -> None:
    """Each comparison first stores the networks that it lacks, the quick ones first."""

    def compare(
        task: recovery.Task,
        rows: Mapping[str, recovery.Entry],
        repeats: int = 1,
        device: str = "auto",
        keep_models: bool = True,
        retrain: bool = False,
    ) -> recovery.Comparison:
        wanted = [
            (seed, keep_models and entry.keep_model, fitting)
            for entry in rows.values()
            for seed, fitting in enumerate(comparison.fittings(task, entry, repeats, device))
            if fitting.method.is_network and not fitting.find_stored()
        ]
        for seed, is_shown, fitting in sorted(wanted, key=lambda w: (w[2].method.step_cost, w[0])):
            start = time.process_time()
            store(fitting, is_shown and not seed)
            path = fitting.stored_path.relative_to(stored.FOLDER.parent)
            print(f"{path}: {time.process_time() - start:.0f} s", file=log, flush=True)
        return comparison.compare(task, rows, repeats, device, keep_models, retrain)

    thorough = settings.resolve(
        chapters.select([name]), settings.load_profile("thorough"), None, {}
    )
    ((chapter, values),), space = thorough.items(), dict[str, Any]()
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        TemporaryFile("w") as page,
        redirect_stdout(page),
        patch.object(recovery, "compare", compare),
        patch.object(report, "begin"),
    ):
        for cell in jupytext.read(chapter.path).cells:
            if cell.cell_type == "code":
                exec(cell.source, space)
                space |= values if "parameters" in cell.metadata.get("tags", ()) else {}
