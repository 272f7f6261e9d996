"""Fitting a method to a task's pairs, remembered in the cache so that chapters share the work."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from illposed import cache, devices
from illposed.errors import InputError
from illposed.recovery import linear
from illposed.recovery.linear import LinearMap
from illposed.recovery.methods import Design, build_network, find_method
from illposed.recovery.networks import pretrained
from illposed.recovery.networks.trust import Trust
from illposed.recovery.networks.unrolled import Unrolled
from illposed.recovery.sparse import tuned_solver
from illposed.recovery.storage import Model, load_model, save_model
from illposed.recovery.tasks.task import Task
from illposed.recovery.training import Schedule, train

Linear = tuple[LinearMap, LinearMap, Tensor]  # y to x, x to y, and the leverage of each block


def fit(
    task: Task,
    method: str,
    design: Design | None = None,
    schedule: Schedule | None = None,
    *,
    device: str = "auto",
) -> Model:
    """Learn from the training pairs, and choose among settings or steps on the validation pairs.

    The result is cached. A run that was stopped goes on from its last checkpoint.
    """
    entry, target = find_method(method), devices.resolve(device)
    design, schedule = design or Design(), schedule or Schedule()
    if not entry.name.startswith("TRUST"):
        design = Design(design.channels, design.depth)
    settings = [design, schedule, target.type] if entry.is_network else []
    if design.pretrained:
        settings.append(pretrained.locate(design.pretrained) / pretrained.FILES[0])
    folder = cache.folder("recovery", [task.identity, entry.name, settings], [fit])
    finished, checkpoint = folder / "model.safetensors", folder / "checkpoint.safetensors"
    with _alone(folder):
        model = None
        with suppress(InputError):  # absent or damaged
            model = load_model(finished)
        if model is None:
            model = _fit(task, entry.name, design, schedule, target, checkpoint)
            if int(os.environ.get("RANK", "0")) == 0:
                save_model(model, finished, overwrite=True)
                checkpoint.unlink(missing_ok=True)
    # One memory layout, so that a cached model gives the same digits as a fresh one.
    model.module.to(target).to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    return model


def linear_maps(task: Task) -> Linear:
    """Ridge regression in both directions: the recovery, and the estimate of the operator."""

    def compute() -> dict[str, Any]:
        training, validation = task.training.pairs, task.validation.pairs
        layout = linear.choose_layout(training, validation)
        inverse, leverage = linear.ridge(training, validation, layout)
        operator, _ = linear.ridge(training[::-1], validation[::-1], layout)
        maps = [{k: v.numpy() for k, v in m.state_dict().items()} for m in (inverse, operator)]
        return {"layout": astuple(layout), "maps": maps, "leverage": leverage.numpy()}

    saved = cache.remember("linear-maps", task.identity, compute, [linear])
    inverse, operator = (
        LinearMap(
            linear.Layout(*saved["layout"]), shape, **{k: torch.from_numpy(v) for k, v in m.items()}
        )
        for shape, m in zip(task.shapes[::-1], saved["maps"], strict=True)
    )
    return inverse, operator, torch.from_numpy(saved["leverage"])


def untrained(task: Task, name: str, design: Design) -> tuple[nn.Module, dict[str, Any] | None]:
    """A network at its starting point, and the sizes that its pretrained encoder has, if any."""
    if name == "Unrolled":
        unrolled = Unrolled(*linear_maps(task)[:2], design.channels)
        unrolled.refiner.level.copy_(task.training.x.mean())
        unrolled.refiner.spread.copy_(task.training.x.std().clamp_min(1e-12))
        return unrolled, None
    uses_vit = design.pretrained and name.startswith("TRUST")
    folder = pretrained.locate(design.pretrained) if uses_vit else None
    encoder = pretrained.encoder_settings(folder, design.depth) if folder else None
    network = build_network(name, task.shapes, task.aligned, design, encoder)
    network.calibrate(*task.training.pairs)
    if folder and design.load_weights and isinstance(network.body, Trust):
        pretrained.load_encoder(network.body, folder)
    return network, encoder


def operations(network: Callable[[Tensor], Tensor], y: Tensor) -> int:
    """The floating-point operations of one forward and backward pass, per image."""
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        network(y[:1]).sum().backward()
    return counter.get_total_flops()


def _fit(
    task: Task,
    name: str,
    design: Design,
    schedule: Schedule,
    device: torch.device,
    checkpoint: Path,
) -> Model:
    y_shape, x_shape = task.shapes
    about: dict[str, Any] = {"method": name, "task": task.name, "x_scale": task.x_scale}
    about |= {"y_shape": list(y_shape), "x_shape": list(x_shape), "aligned": task.aligned}
    if name in ("Ridge", "OMP", "FISTA", "Unrolled"):
        inverse, operator, leverage = linear_maps(task)
        about["layout"] = astuple(inverse.layout)
    if name == "Ridge":
        return Model(inverse, about)
    if name in ("OMP", "FISTA"):
        solver = tuned_solver(operator, task.validation.pairs, name)
        return Model(solver, about | {"setting": solver.setting})

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(schedule.seed)
        network, encoder = untrained(task, name, design)
    learner, training, validation = network, task.training.pairs, task.validation.pairs
    if isinstance(network, Unrolled):
        # Ridge has seen the training pairs, so the denoiser learns from held-out predictions.
        learner = network.refiner
        training = linear.held_out_predictions(inverse, training, leverage), training[1]
        validation = inverse(validation[0]), validation[1]
    started = time.perf_counter()
    label = f"{name} on {task.name}"
    curve = train(learner, training, validation, schedule, device, checkpoint, label=label)
    about |= {"design": asdict(design), "encoder": encoder, "schedule": asdict(schedule)}
    return Model(network, about | {"seconds": time.perf_counter() - started}, curve)


def _alone(folder: Path) -> AbstractContextManager:
    """Two chapters must not train the same model at once; the ranks of one run must."""
    return (
        nullcontext() if int(os.environ.get("WORLD_SIZE", "1")) > 1 else FileLock(folder / "lock")
    )
