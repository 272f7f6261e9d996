"""The recipes of the recovery networks. The profile `thorough` asks for just these trainings."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from illposed import recovery
from illposed.recovery import Design, Entry, Schedule, Task, comparison, stored, tensor_files
from illposed.recovery.fitting import Fitting

SEEDS = 3
TRUST, VIT = "TRUST-literal", "google/vit-base-patch16-224"
PAPERS = ("U-Net", "TransUNet", "Restormer", TRUST)
ABLATIONS = ("l2", "l2+l1", "two skips", "one skip", "no skips", "no gate", "no attention")
SMALL = Design(8, 2, 128)
PHOTOS = Schedule(6000, 8, 0.003, 0.0015, optimiser="muon", fresh=True, loss_weight=0.01)
MRI = replace(PHOTOS, batch_size=2)
OPTICS = replace(PHOTOS, learning_rate=0.006, encoder_rate=0.003)
DIFFUSER = replace(OPTICS, steps=2000, fresh=False)
DIGITS = replace(DIFFUSER, steps=1500, batch_size=16)
GENTLE = replace(OPTICS, learning_rate=1e-3, encoder_rate=1e-4, optimiser="adamw")


class Recipe(NamedTuple):
    """An entry that does not `keep_model` leaves only its scores and curves."""

    task: Callable[..., Task]
    entries: list[Entry]
    has_stand_in: bool = True  # a task from PyPI's data alone, to which the weights also apply


def each(names: tuple[str, ...], schedule: Schedule, **options: Any) -> list[Entry]:
    return [Entry(name, SMALL, schedule, **options) for name in names]


def unrolled(schedule: Schedule, **options: Any) -> Entry:
    return Entry("Unrolled", SMALL, replace(schedule, learning_rate=0.005), **options)


def ablated(schedule: Schedule, *changes: str) -> list[Entry]:
    return list(recovery.ablated(Entry(TRUST, SMALL, schedule), changes).values())


def digits() -> Task:
    """As the chapter `hallucination` makes it, step by step."""
    images, labels = recovery.labelled_digits()
    order = torch.randperm(5000, generator=torch.Generator().manual_seed(0))
    images, is_known = images[order], ~torch.isin(labels[order], torch.tensor([2, 4]))
    parts = images[:3500][is_known[:3500]], images[3500:4250][is_known[3500:4250]][:128]
    matrix = torch.randn(16, 784, generator=torch.Generator().manual_seed(0))
    variances, axes = torch.linalg.eigh(torch.cov(matrix @ parts[0].flatten(1).T))
    matrix = axes / variances.clamp_min(1e-4 * variances.max()).sqrt() @ axes.T @ matrix

    def split(x: torch.Tensor) -> recovery.Split:
        y = (x.flatten(1) @ matrix.T).view(len(x), 1, 4, -1)
        return recovery.Split(y, x, [f"digit {n}" for n in range(len(x))])

    training, validation, test = map(split, (*parts, images[4250:]))
    return Task("16 projections", training, validation, test, "MNIST")


RECIPES = {
    "16-projections": Recipe(digits, each(PAPERS, DIGITS), False),
    "photos-25": Recipe(
        partial(recovery.standard_task, "photos"),
        [
            *each(PAPERS, PHOTOS),
            Entry("Patch-MLP", SMALL, PHOTOS, keep_model=False),
            unrolled(PHOTOS),
            *(unrolled(replace(PHOTOS, steps=n), keep_model=False, repeats=1) for n in (375, 1500)),
        ],
    ),
    "photos-100": Recipe(
        partial(recovery.standard_task, "photos", keep=1.0), each(PAPERS, PHOTOS, keep_model=False)
    ),
    "mri": Recipe(
        partial(recovery.standard_task, "mri", size=128), [*each(PAPERS, MRI), unrolled(MRI)]
    ),
    "optics": Recipe(
        partial(recovery.standard_task, "optics"),
        [
            *each(PAPERS, OPTICS),
            unrolled(OPTICS),
            *ablated(OPTICS, *ABLATIONS),
        ],
    ),
    "diffuser-1": Recipe(
        lambda: recovery.measured_tasks("diffuser")[0],
        [
            Entry("U-Net", replace(SMALL, pool=False), DIFFUSER),
            Entry(TRUST, SMALL, DIFFUSER),
            *ablated(DIFFUSER, "no attention", "no pooling"),
            unrolled(replace(DIFFUSER, fresh=True)),
        ],
        False,
    ),
    "pretraining": Recipe(
        partial(recovery.standard_task, "optics"),
        [
            Entry(TRUST, replace(SMALL, pretrained=VIT, load_weights=loaded), GENTLE, False)
            for loaded in (True, False)
        ],
    ),
}


def store(fitting: Fitting, with_weights: bool, stand_in: Task | None = None) -> None:
    """Every seed is scored with its weights rounded as a first seed's are."""
    model, device = fitting.run(), fitting.device
    weights = stored.packed(model.module)
    tensor_files.restore(model.module, stored.unpacked(weights), whole=False)
    outcome = comparison.tested(fitting, model)[1] | {
        "about": replace(model.about, seconds=None).record(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "a CPU",
    }
    tasks = [fitting.task, *filter(None, [stand_in])]
    stored.write(fitting.stored_path, tasks, outcome, weights if with_weights else {})


def make(name: str) -> None:
    """Store what a recipe still lacks."""
    recipe = RECIPES[name]
    task = recipe.task()
    if missing := [note for note in task.notes if "could not be fetched" in note]:
        raise SystemExit(f"{name} needs all its data. {missing[0]}")
    stand_in = recipe.task(more_data=False) if recipe.has_stand_in else None
    for entry in recipe.entries:
        for seed, fitting in enumerate(comparison.fittings(task, entry, SEEDS, "auto")):
            if not fitting.find_stored():
                start = time.perf_counter()
                store(fitting, entry.keep_model and not seed, stand_in)
                path = fitting.stored_path.relative_to(stored.FOLDER.parent)
                print(f"{path}: {time.perf_counter() - start:.0f} s", flush=True)
