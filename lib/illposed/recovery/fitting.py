"""Fitting a method to a task's pairs, remembered in the cache so that chapters share the work."""

import os
import time
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from illposed._core import cache, devices
from illposed._core.errors import InputError
from illposed._core.paths import shareable
from illposed._core.seeds import seeded
from illposed.recovery import stored, tensor_files
from illposed.recovery.checkpoint import UnusableCheckpoint
from illposed.recovery.checks import Checks, taking_measurements, units_of
from illposed.recovery.given import Operator
from illposed.recovery.instruments.base import Instrument
from illposed.recovery.instruments.search import find_instrument
from illposed.recovery.methods import BUILT_IN, About, Design, Method, MethodLike, find_method
from illposed.recovery.model import Model, rebuild
from illposed.recovery.networks import trust
from illposed.recovery.tasks.task import Split, Task
from illposed.recovery.training import (
    Schedule,
    place,
    predict,
    step_seconds,
    train,
)
from illposed.recovery.user_methods import Plain, blamed


def fit(
    task: Task,
    method: MethodLike,
    design: Design | None = None,
    schedule: Schedule | None = None,
    *,
    device: str = "auto",
    operator: Any = None,
    structure: str = "",
) -> Model:
    """Learn from the training pairs, and choose among settings or steps on the validation pairs.

    A built-in method is cached, and a run that was stopped goes on from its last checkpoint.

    Args:
        task: The pairs, from `Task.from_arrays` or `load_task`.
        method: A name in `METHODS`, or your own, which is never cached: an `nn.Module` from y to
            x; a class or function that builds one, from no arguments or from
            `(y_shape, x_shape)`; a function `(training, validation) -> (y -> x)`; or
            "FILE.py:NAME" for any of these. A module that is already built is copied with its
            weights, so the seed sets only its batches and dropout.
        design: A network's size.
        schedule: How it trains. By default, as suits that network.
        device: Where torch computes.
        operator: An `Operator`, a linear torch function, or an object with such a method `A`.
            Without one, the methods that use an operator learn it.
        structure: That of the operator to be learned: "convolution", "Fourier", "patches", "rows",
            "columns" or "whole image". By default, the pairs decide.

    Examples:
        >>> model = recovery.fit(task, "Ridge")
        >>> model(task.test.y).dims
        ('image', 'channel', 'y', 'x')
    """
    entry = find_method(method)
    task = replace(task, structures=(structure,)) if structure else task
    if operator is not None:
        task = replace(task, operator=Operator.of(operator), is_through_operator=False)
    fitting = Fitting(
        task, entry, design or Design(), schedule or entry.schedule, devices.resolve(device)
    )
    return checked(fitting.kept(), task)


def checked(model: Model, task: Task) -> Model:
    """The model, with what it needs to judge new measurements."""
    if not model.has_weights:
        return model
    scaled = task.scaled

    def estimate(y: Tensor) -> Tensor:
        return predict(model.module, y * task.y_scale)

    instrument, pairs = find_instrument(task), (scaled.training.pairs, scaled.validation.pairs)
    holds = model.about.holds_targets or (instrument.holds_targets and bool(model.about.instrument))
    checks = Checks.calibrated(instrument.slim(), estimate, *pairs)
    return replace(model, about=replace(model.about, holds_targets=holds), checks=checks)


@dataclass(frozen=True, eq=False)
class Fitting:
    """One method on one task, with one seed."""

    task: Task
    method: Method
    design: Design
    schedule: Schedule
    device: torch.device

    @cached_property
    def key(self) -> list[Any] | None:
        """What the result depends on besides our code. None for a reader's, which has no key."""
        given = self.task.operator if self.method.maps else None
        if self.method not in BUILT_IN or (given and given.kind == "function"):
            return None
        design = self.method.counted(self.design)
        key = [self.task.identity, self.method.name, design]
        if given:
            key += [given.kind, given.values().numpy()]
        if self.method.is_network:
            key += [self.schedule, self.device.type]
        if design.pretrained:
            key += trust.digests(trust.locate(design.pretrained))
        return key

    @property
    def is_cached(self) -> bool:
        """The processes of one run must all train, so none may wait for another's entry."""
        return self.key is not None and int(os.environ.get("WORLD_SIZE", "1")) == 1

    @property
    def cache_entry(self) -> tuple[str, Any, list[Any]]:
        return "recovery", self.key, [fit]

    @property
    def stored_path(self) -> Path:
        design, schedule = self.method.counted(self.design), self.method.followed(self.schedule)
        return stored.path_of(self.task, self.method.name, design, schedule)

    def find_stored(self) -> stored.Stored | None:
        """The result of this very training, if it comes with the package."""
        is_ours = self.method in BUILT_IN and self.task.operator is None
        if not (is_ours and self.stored_path.exists()):
            return None
        found = stored.Stored.read(self.stored_path)
        return found if found.suits(self.task) else None

    def applying(self, found: stored.Stored) -> Model:
        with seeded(self.schedule.seed):
            about = _described(self.task, self.method)
            module, about = _started(self.task.scaled, self.method, self.design, about)
        tensor_files.restore(module, found.weights, whole=False)
        place(module, self.device)
        about, curve = replace(about, schedule=asdict(self.schedule)), found.record["curve"]
        return Model(taking_measurements(module, self.task.y_scale).eval(), about, curve)

    def seconds_needed(self) -> float:
        """From a trial of a few steps."""
        with seeded(self.schedule.seed):
            task, about = self.task.scaled, _described(self.task, self.method)
            lesson = self.method.lesson(_started(task, self.method, self.design, about)[0], task)
            return self.schedule.steps * step_seconds(lesson, self.schedule, self.device)

    def kept(self) -> Model:
        """The model, by way of the cache."""
        if not self.is_cached:
            return self.run()

        def compute() -> dict[str, Any]:
            model = self.run()
            weights = tensor_files.state(model.module, matrices=False)
            arrays = {name: value.cpu().contiguous().numpy() for name, value in weights.items()}
            return {"about": model.about.record(), "curve": model.curve, "weights": arrays}

        label, inputs, code = self.cache_entry
        saved = cache.remember(label, inputs, compute, code)
        about = About.of_record(saved["about"])
        module = rebuild(self.method, about, _instrument(self.task, self.method))
        weights = {name: torch.tensor(value) for name, value in saved["weights"].items()}
        tensor_files.restore(module, weights, whole=False)
        place(module, self.device)
        return Model(module.eval(), about, saved["curve"])

    def run(self) -> Model:
        """The model, fitted now."""
        if self.key is None or not self.method.is_network:
            with blamed(self.method.name) if self.key is None else nullcontext():
                return self._fit(None)
        checkpoint = cache.folder("checkpoints", self.key, [fit]) / "checkpoint.safetensors"
        try:
            model = self._fit(checkpoint)
        except UnusableCheckpoint:
            checkpoint.unlink(missing_ok=True)
            model = self._fit(checkpoint)
        checkpoint.unlink(missing_ok=True)
        with suppress(OSError):  # another process is using it, or has removed it
            checkpoint.parent.rmdir()
        return model

    def _fit(self, checkpoint: Path | None) -> Model:
        task, method, schedule = self.task.scaled, self.method, self.schedule
        about = _described(self.task, method)
        with seeded(schedule.seed):
            if not method.build:
                recover = method.code(_copied(task.training), _copied(task.validation))
                if isinstance(recover, Model):
                    return recover
                plain = Plain(method.name, recover, about.x_shape).eval()
                return Model(taking_measurements(plain, self.task.y_scale), about)
            module, about = _started(task, method, self.design, about)
        curve = []
        if method.is_network:
            started, label = time.perf_counter(), f"{method.name} on {task.name}"
            network, training, validation, more = method.lesson(module, task)
            curve = train(
                network,
                training,
                validation,
                schedule,
                self.device,
                checkpoint,
                label=label,
                more=more,
            )
            about = replace(about, schedule=asdict(schedule), seconds=time.perf_counter() - started)
        place(module, self.device)
        taking_measurements(module, self.task.y_scale)
        return Model(module.eval(), about, curve)


def untrained(task: Task, name: MethodLike, design: Design) -> nn.Module:
    """A network as `fit` would start it.

    Args:
        task: Its training pairs set the network's scales.
        name: A network, as in `fit`.
        design: Its size.

    Examples:
        >>> recovery.untrained(task, "U-Net", recovery.Design())(task.test.y[:2]).shape
        torch.Size([2, 1, 32, 32])
    """
    method = find_method(name)
    if not method.is_network:
        raise InputError(f"{method.name} is not a network: use `fit`.")
    network, _ = _started(task.scaled, method, design, _described(task, method))
    return taking_measurements(network, task.y_scale)


def _copied(split: Split) -> Split:
    """A reader's function might change it. A deep copy would take its tensors' whole storage."""
    return replace(split, y=split.y.clone(), x=split.x.clone(), sources=list(split.sources))


def _described(task: Task, method: Method) -> About:
    y_shape, x_shape = task.shapes
    code = None if method.code is None else method.reference or "FILE.py:NAME"
    facts: dict[str, Any] = {"task": task.name, "whitened": task.whitened, "code": code}
    return About(method.name, y_shape, x_shape, task.aligned, **facts | units_of(task))


def _started(task: Task, method: Method, design: Design, about: About) -> tuple[nn.Module, About]:
    """The module before any training, and what its file must say to build it again."""
    assert method.build
    design, instrument = method.counted(design), _instrument(task, method)
    folder = trust.locate(design.pretrained) if design.pretrained else None
    about = replace(
        about,
        design=replace(design, pretrained=shareable(design.pretrained)),
        encoder=trust.encoder_settings(folder, design.depth) if folder else None,
        instrument=instrument.form if instrument else None,
    )
    module = method.build(about, instrument)
    return module, replace(about, **method.start(module, task, design) or {})


def _instrument(task: Task, method: Method) -> Instrument | None:
    return find_instrument(task).keep(method.maps) if method.maps else None
