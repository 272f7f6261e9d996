"""The book's trained networks, which stand in for a training with the same pairs and settings.

A file holds one seed's curve and test scores, and for a first seed its weights in eight bits.
What follows from the training pairs, such as means and ridge's matrices, is fitted again.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from illposed._core.paths import bundled
from illposed.recovery import tensor_files
from illposed.recovery.methods import Design
from illposed.recovery.scores import HIGHER_IS_BETTER
from illposed.recovery.tasks.task import Split, Task
from illposed.recovery.training import Schedule

FOLDER = bundled("models") / "recovery"
FORMAT, VERSION = "illposed-stored-training", 1
_STEP, _TRAINED_ON, _TESTED_ON, _SCORES = ".step", "/trained on", "/tested on", "/scores"


@dataclass(frozen=True)
class Stored:
    record: dict[str, Any]  # "about", "curve", "parameters", "ms", "device" and "data"
    tensors: dict[str, Tensor]

    @classmethod
    def read(cls, path: Path) -> "Stored":
        tensors, header = tensor_files.read(path)
        return cls(json.loads(header[FORMAT]), tensors)

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """Empty, if only scores were kept."""
        return unpacked({k: v for k, v in self.tensors.items() if not k.startswith("/")})

    @property
    def origin(self) -> str:
        return f"{self.record['device']}, with {self.record['data']}"

    def suits(self, task: Task) -> bool:
        """Whether it trained on these pairs, or they stand in for those where data are missing."""
        marks = _training_marks(task)
        return any(_agree(known, marks) for known in self.tensors[_TRAINED_ON])

    def outcome(self, test: Split) -> dict[str, Any] | None:
        """What a table needs, if these are the pairs that it was scored on."""
        if not _agree(self.tensors[_TESTED_ON], _marks(test)):
            return None
        scores = pd.DataFrame(self.tensors[_SCORES].double().numpy(), columns=[*HIGHER_IS_BETTER])
        return self.record | {"scores": scores}


def path_of(task: Task, method: str, design: Design, schedule: Schedule) -> Path:
    hints = [task.shapes, task.aligned, task.whitened, task.structures]
    settings = json.dumps([hints, asdict(design), asdict(schedule) | {"seed": 0}])
    name = f"{_slug(method)}-{hashlib.sha256(settings.encode()).hexdigest()[:8]}"
    return FOLDER / _slug(task.name) / f"{name}-{schedule.seed}.safetensors"


def found_instrument(task: Task) -> dict[str, Any] | None:
    """The form of what the search found in these pairs, if `Unrolled` was trained on them."""
    files = (FOLDER / _slug(task.name)).glob("unrolled-*-0.safetensors")
    found = next((each for each in map(Stored.read, files) if each.suits(task)), None)
    return found.record["about"]["instrument"] if found else None


def write(
    path: Path, tasks: Sequence[Task], outcome: dict[str, Any], weights: dict[str, Tensor]
) -> None:
    """The first task is that of the training, and any other a stand-in. `weights` are packed."""
    record = {key: value for key, value in outcome.items() if key != "scores"}
    record["data"] = tasks[0].description
    path.parent.mkdir(parents=True, exist_ok=True)
    tensors = {_TRAINED_ON: torch.stack([*map(_training_marks, tasks)])}
    tensors[_TESTED_ON] = _marks(tasks[0].test)
    tensors[_SCORES] = torch.tensor(outcome["scores"][[*HIGHER_IS_BETTER]].to_numpy()).float()
    tensor_files.write(path, tensors | weights, {FORMAT: json.dumps(record | {"version": VERSION})})


def packed(network: nn.Module) -> dict[str, Tensor]:
    """Each row of a matrix becomes whole multiples of a step of its own."""
    tensors = {}
    for name, weight in network.named_parameters():
        name, values = tensor_files.stored_name(name), weight.detach().cpu()
        if values.ndim > 1 and values.numel() > 4096:
            step = values.abs().amax(list(range(1, values.ndim)), True).clamp_min(1e-30) / 127
            tensors[name + _STEP], values = step, (values / step).round().to(torch.int8)
        tensors[name] = values
    return tensors


def unpacked(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k: v * tensors.get(k + _STEP, 1) for k, v in tensors.items() if not k.endswith(_STEP)}


def _marks(split: Split) -> Tensor:
    """A few numbers that tell pairs apart, and that another processor's rounding does not move."""
    rows = torch.linspace(0, len(split.x) - 1, 8).long()
    sides = [side[rows].flatten(1) for side in split.pairs]
    parts = [part for side in sides for part in (side, side.diff(dim=1), side[:, 1::3])]
    return torch.cat([torch.tensor([len(split.x) / 1.0]), *(part.norm(dim=1) for part in parts)])


def _training_marks(task: Task) -> Tensor:
    is_endless = torch.tensor([float(task.training.more is not None)])
    return torch.cat([_marks(task.training), _marks(task.validation), is_endless])


def _agree(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=2e-4, atol=0)


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-")
