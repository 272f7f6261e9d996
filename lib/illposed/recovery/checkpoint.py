"""The file from which a training resumes."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from illposed._core.errors import InputError
from illposed.recovery import tensor_files

FORMAT, FIRST_FORMAT = "illposed-checkpoint-2", "illposed-checkpoint-1"
_UNSTATED = {"optimiser": "adamw", "fresh": False, "loss_weight": 0.1}  # in version 1


class UnusableCheckpoint(InputError):
    """It is damaged, or belongs to another run."""


@dataclass
class Checkpoint:
    """All that a run needs to go on from where it stopped."""

    model: nn.Module
    optimiser: torch.optim.Optimizer
    best: dict[str, Tensor] = field(default_factory=dict)
    curve: list[dict[str, float]] = field(default_factory=list)
    first_loss: float = math.inf

    def weights(self) -> dict[str, Tensor]:
        return tensor_files.state(self.model, matrices=False)

    def save(self, path: Path, schedule: dict[str, Any]) -> None:
        tensors = {f"model/{name}": value for name, value in self.weights().items()}
        tensors |= {f"best/{name}": value for name, value in self.best.items()}
        for name, parameter in self._parameters().items():
            moments = self.optimiser.state.get(parameter, {})
            tensors |= {f"optimiser/{name}/{kind}": value for kind, value in moments.items()}
        record = {"schedule": schedule, "curve": self.curve, "first_loss": self.first_loss}
        tensor_files.write(path, tensors, {"format": FORMAT, "record": json.dumps(record)})

    def load(self, path: Path, schedule: dict[str, Any]) -> None:
        try:
            tensors, header = tensor_files.read(path)
            record = json.loads(header["record"])
            if header["format"] == FIRST_FORMAT:
                tensors = self._migrated(tensors)
            elif header["format"] != FORMAT or "checksum" not in header:
                raise tensor_files.Damaged
            if _UNSTATED | record["schedule"] != schedule:
                raise ValueError("another schedule")
            self._restore(tensors)
            self.curve, self.first_loss = record["curve"], record["first_loss"]
        except (ValueError, LookupError, RuntimeError) as error:
            raise UnusableCheckpoint(
                f"{path} is damaged or is the checkpoint of another run: delete it to start afresh."
            ) from error

    def _parameters(self) -> dict[str, Tensor]:
        """By our names, in the optimiser's order."""
        names = {id(p): tensor_files.stored_name(n) for n, p in self.model.named_parameters()}
        return {names[id(p)]: p for group in self.optimiser.param_groups for p in group["params"]}

    def _restore(self, tensors: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {"model": {}, "best": {}, "optimiser": {}}
        for key, value in tensors.items():
            part, name = key.split("/", 1)
            parts[part][name] = value
        tensor_files.restore(self.model, parts["model"], whole=False)
        self.best = parts["best"]
        state, parameters = self.optimiser.state_dict(), self._parameters()
        for key, value in parts["optimiser"].items():
            name, kind = key.rsplit("/", 1)
            if value.ndim:  # the fused optimiser needs its parameter's memory layout
                value = torch.empty_like(parameters[name]).copy_(value)
            state["state"].setdefault(list(parameters).index(name), {})[kind] = value
        self.optimiser.load_state_dict(state)

    def _migrated(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Version 1 numbered the optimiser's entries, in an order that transformers chose."""
        names = tensor_files.in_writers_order(self._parameters(), tensors)
        result = {}
        for key, value in tensors.items():
            if key.startswith("optimiser/"):
                _, number, kind = key.split("/")
                key = f"optimiser/{names[int(number)]}/{kind}"
            result[key] = value
        return result
