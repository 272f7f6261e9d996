"""A fitted model, and its file: safetensors, with the description as JSON in the header."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from illposed import atomic
from illposed.data.guards import first_bytes
from illposed.errors import InputError
from illposed.recovery.linear import Layout, LinearMap
from illposed.recovery.methods import Design, build_network
from illposed.recovery.networks.unrolled import Unrolled
from illposed.recovery.sparse import SparseSolver
from illposed.recovery.tasks.task import as_images
from illposed.recovery.training import predict

FORMAT, VERSION = "illposed-model", 1


@dataclass(frozen=True, eq=False)
class Model:
    """Call it on measurements to get images. `about` is all that is needed to rebuild `module`."""

    module: nn.Module
    about: dict[str, Any]
    curve: list[dict[str, float]] = field(default_factory=list)

    def __call__(self, measurements: Any) -> Tensor:
        """(N, C, H, W) images, in the targets' units, from N measurements shaped as in training."""
        values = measurements if isinstance(measurements, Tensor) else np.array(measurements)
        y, expected = as_images(torch.as_tensor(values).float()), tuple(self.about["y_shape"])
        if y.shape[1:] != expected:
            raise InputError(
                f"The measurements have shape {tuple(values.shape)}, but the model was trained on "
                f"(N, channel, y, x) = (N, {str(expected)[1:]}. Give it the same instrument's."
            )
        if not y.isfinite().all():
            raise InputError("The measurements have NaN or infinite values. Fill them.")
        return predict(self.module, y) * self.about["x_scale"]

    @property
    def parameters(self) -> int:
        """The numbers that were learned: a network's weights and the entries of any matrix."""
        maps = [part for part in self.module.modules() if isinstance(part, LinearMap)]
        matrices = sum(part.left.numel() + part.right.numel() for part in maps)
        return matrices + sum(weight.numel() for weight in self.module.parameters())


def save_model(model: Model, path: str | os.PathLike, overwrite: bool = False) -> None:
    tensors = {k: v.detach().cpu().contiguous() for k, v in model.module.state_dict().items()}
    record = {"version": VERSION, "about": model.about, "curve": model.curve}
    with atomic.writing(Path(path).expanduser(), overwrite) as temporary:
        save_file(tensors, temporary, {FORMAT: json.dumps(record)})


def load_model(path: str | os.PathLike) -> Model:
    """A saved model, on the CPU. Nothing is downloaded, and no code is run."""
    path = Path(path).expanduser()
    first_bytes(path)
    try:
        with safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {})[FORMAT])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if record["version"] > VERSION:
            raise InputError(f"{path} was written by a later illposed. Upgrade to read it.")
        with torch.random.fork_rng(devices=[]):
            module = _rebuild(record["about"], tensors)
        module.load_state_dict(tensors)
    except (SafetensorError, KeyError, RuntimeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is not a recovery model of illposed, or is damaged. "
            "Name a .safetensors file that `illposed train` or a chapter wrote."
        ) from error
    return Model(module.eval(), record["about"], record["curve"])


def _rebuild(about: dict[str, Any], tensors: dict[str, Tensor]) -> nn.Module:
    name, y_shape, x_shape = about["method"], tuple(about["y_shape"]), tuple(about["x_shape"])

    def linear(prefix: str, shape: tuple[int, ...]) -> LinearMap:
        label, grid, by_channel = about["layout"]
        own = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
        return LinearMap(Layout(label, tuple(grid), by_channel), shape, **own)

    if name == "Ridge":
        return linear("", x_shape)
    if name in ("OMP", "FISTA"):
        return SparseSolver(linear("operator.", y_shape), x_shape, name, about["setting"])
    design = Design(**about["design"])
    if name == "Unrolled":
        maps = linear("refiner.inverse.", x_shape), linear("refiner.operator.", y_shape)
        return Unrolled(*maps, design.channels)
    return build_network(name, (y_shape, x_shape), about["aligned"], design, about["encoder"])
