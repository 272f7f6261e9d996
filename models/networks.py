"""The recovery networks. Their recipes are the chapters' own defaults, so the chapters are run."""

import runpy
import time
from collections.abc import Mapping
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any
from unittest.mock import patch

from illposed import recovery
from illposed._core.paths import bundled
from illposed.recovery import comparison, stored, tensor_files
from illposed.recovery.fitting import Fitting

CHAPTERS = ["hallucination"]


def store(fitting: Fitting, with_weights: bool) -> None:
    """Every seed is scored with its weights rounded as a first seed's are."""
    model = fitting.run()
    weights = stored.packed(model.module)
    tensor_files.restore(model.module, stored.unpacked(weights), whole=False)
    outcome = comparison.tested(fitting, model)[1]
    outcome["about"] = replace(model.about, seconds=None).record()
    fitting.stored_path.parent.mkdir(parents=True, exist_ok=True)
    stored.write(fitting.stored_path, fitting.task, outcome, weights if with_weights else {})


def make(chapter: str, log: Any) -> None:
    """Each comparison first stores the networks that it lacks, the first seeds first."""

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
        for seed, is_shown, fitting in sorted(wanted, key=lambda each: each[0]):
            start = time.process_time()
            store(fitting, is_shown and not seed)
            name = fitting.stored_path.relative_to(stored.FOLDER.parent)
            print(f"{name}: {time.process_time() - start:.0f} s", file=log, flush=True)
        return comparison.compare(task, rows, repeats, device, keep_models, retrain)

    script = next(bundled("notebooks").rglob(f"{chapter}.py"))
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        TemporaryFile("w") as page,
        redirect_stdout(page),
        patch.object(recovery, "compare", compare),
    ):
        runpy.run_path(str(script))
