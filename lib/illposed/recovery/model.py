"""A fitted model, and its file: safetensors, with the description as JSON in the header."""

import json
import os
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor, nn

from illposed._core import atomic
from illposed._core.errors import InputError
from illposed._core.seeds import seeded
from illposed.io.guards import first_bytes
from illposed.io.images.pairs import Expected, as_measurements
from illposed.recovery import tensor_files
from illposed.recovery.checks import Checks, check_units, taking_measurements
from illposed.recovery.given import Operator
from illposed.recovery.instruments.base import Instrument
from illposed.recovery.instruments.blocks import Blocks
from illposed.recovery.instruments.search import rebuilt
from illposed.recovery.linear import Fitted
from illposed.recovery.methods import METHODS, About, Method, MethodLike, find_method
from illposed.recovery.networks import unrolled_v1
from illposed.recovery.tasks.task import as_images
from illposed.recovery.tiling import Tiling
from illposed.recovery.training import predict
from illposed.recovery.user_methods import Plain

FORMAT, VERSION = "illposed-model", 5
DIMS = ("image", "channel", "y", "x")
_CHECKS = "illposed-checks."  # no network of a reader has such a name
_HOLDS_TARGETS = (
    "The model's file gives its training pictures away: with so few pairs, its matrix is made of "
    "them. Share it only with those who may see them. A network such as U-Net holds no such matrix."
)


@dataclass(frozen=True, eq=False)
class Model:
    """What `fit` and `load_model` return. Call it on measurements to get images.

    Args:
        module: The torch module from measurements to images, on the scale of the task's targets.
        about: Its method, shapes, units and sizes, such as `about.x_shape`.
        curve: The loss and the validation PSNR during training.
        checks: What it keeps of the validation pairs, for `check` and `error_map`.

    Examples:
        >>> model = recovery.fit(task, "Ridge")
        >>> model(task.test.y[0]).shape, model.about.method
        ((1, 1, 32, 32), 'Ridge')
    """

    module: nn.Module
    about: About
    curve: list[dict[str, float]] = field(default_factory=list)
    checks: Checks | None = None

    def __call__(self, measurements: Any) -> xr.DataArray:
        """(image, channel, y, x) in the targets' units, from measurements in the units of training.

        Only their numbers count, not their type. One measurement gives one image.
        """
        y = self._batch(measurements)
        check_units([y], self.about)
        return self._labelled(self.estimate(y))

    def _labelled(self, images: Tensor) -> xr.DataArray:
        values = images.detach().cpu().numpy()
        return xr.DataArray(values, dims=DIMS, attrs={"method": self.about.method})

    def estimate(self, y: Tensor) -> Tensor:
        """The same from tensor to tensor, (N, C, H, W), without a check of the units."""
        if tiling := self._tiling(y):
            images = [tiling.apply(self._scaled, each) for each in y / self.about.y_scale]
            return torch.stack(images) * self.about.x_scale
        # A reader's function gets all measurements at once, and may need gradients.
        x = predict(self.module, y) if self.has_weights else self.module(y)
        return x * self.about.x_scale

    def check(self, measurements: Any, images: Any = None) -> pd.DataFrame:
        """For each measurement, whether it is `familiar`, and the signs that decide it.

        Pass the model's `images` of them, if you have those already. A measurement that is
        recovered in tiles gets the median of its tiles' signs.
        """
        y = self._batch(measurements).detach().cpu()
        checks, images = (
            self._checks,
            self.estimate(y) if images is None else as_tensor(images).cpu(),
        )
        y, images = y / self.about.y_scale, images / self.about.x_scale
        if not (tiling := self._tiling(y)):
            return checks.table(checks.signs(y, images))
        tiled = (
            torch.cat([checks.signs(part, self._scaled(part)) for _, part in tiling.tiles(*pair)])
            for pair in zip(y, images, strict=True)
        )
        return checks.table(torch.stack([signs.median(dim=0).values for signs in tiled]))

    def _scaled(self, y: Tensor) -> Tensor:
        return self.estimate(y * self.about.y_scale) / self.about.x_scale

    def _tiling(self, y: Tensor) -> Tiling | None:
        if self.expected.fits(y):
            return None
        return Tiling.of(y.shape[2:], self.checks.instrument if self.checks else None)

    def error_map(self, images: Any) -> xr.DataArray:
        """For each pixel of the model's images, a bound that 90% of validation errors stayed in."""
        scale = self.about.x_scale
        return self._labelled(scale * self._checks.error_map(as_tensor(images).cpu() / scale))

    def weights(self) -> dict[str, Tensor]:
        """A copy of the module's tensors, under the names that its file gives them."""
        return tensor_files.state(self.module)

    @property
    def _checks(self) -> Checks:
        if self.checks is None:
            raise InputError("This model holds no checks. Train it again to get them.")
        return self.checks

    def _batch(self, measurements: Any) -> Tensor:
        values = as_tensor(measurements)
        # Axes are only moved, so that gradients and the device are kept.
        y = as_images(as_measurements("The input", values, self.expected)[0]).float().contiguous()
        if not y.isfinite().all():
            raise InputError("The measurements have NaN or infinite values. Fill them.")
        return y

    @property
    def expected(self) -> Expected:
        """The shape of the measurements that it takes."""
        return Expected(self.about.y_shape, self.about.y_length)

    @property
    def caution(self) -> str:
        """What must be said when its file is written, if anything."""
        return _HOLDS_TARGETS if self.about.holds_targets else ""

    @property
    def has_weights(self) -> bool:
        """False for a reader's plain function, whose state only its own code knows."""
        return not isinstance(self.module, Plain)

    @property
    def parameters(self) -> int:
        """The numbers that were learned: a network's weights and the entries of any matrix."""
        maps = [part for part in self.module.modules() if isinstance(part, Fitted)]
        held = [item for part in maps for item in part.named_buffers(recurse=False)]
        matrices = sum(value.numel() for name, value in held if name in ("left", "right", "psf"))
        return matrices + sum(weight.numel() for weight in self.module.parameters())


def save_model(model: Model, path: str | os.PathLike, overwrite: bool = False) -> None:
    """Write a model as one safetensors file, which holds no code.

    Args:
        model: From `fit`.
        path: The file.
        overwrite: Whether to replace one that is there.

    Examples:
        >>> recovery.save_model(recovery.fit(task, "Ridge"), "ridge.safetensors")
    """
    atomic.write_bytes(Path(path).expanduser(), encoded(model), overwrite)
    if model.caution:
        warnings.warn(model.caution, stacklevel=2)


def encoded(model: Model) -> bytes:
    if not model.has_weights:
        raise InputError(
            f"{model.about.method} is a plain function, so it has no weights to save. "
            "Write it as an nn.Module."
        )
    record = {"version": VERSION, "about": model.about.record(), "curve": model.curve}
    tensors = tensor_files.state(model.module)
    if model.checks:
        record["checks"] = model.checks.instrument.form
        tensors |= model.checks.state_dict(prefix=_CHECKS)
    return tensor_files.encoded(tensors, {FORMAT: json.dumps(record)})


def load_model(
    path: str | os.PathLike, method: MethodLike | None = None, operator: Any = None
) -> Model:
    """A saved model, on the CPU. Nothing is downloaded, and no code in or named by the file is run.

    Args:
        path: A file that `save_model` or `illposed train` wrote, in any release.
        method: Your own network again, since the file holds only its weights.
        operator: Likewise, an operator that was a function.

    Examples:
        >>> recovery.save_model(recovery.fit(task, "Ridge"), "model.safetensors")
        >>> recovery.load_model("model.safetensors").about.x_shape
        (1, 32, 32)
    """
    path, operator = Path(path).expanduser(), None if operator is None else Operator.of(operator)
    first_bytes(path)
    refusal = InputError(
        f"{path} is not a recovery model of illposed, or is damaged. "
        "Name a .safetensors file that `illposed train` or a chapter wrote."
    )
    try:
        tensors, header = tensor_files.read(path)
        record = json.loads(header[FORMAT])
        if record["version"] > VERSION:
            raise InputError(f"{path} was written by a later illposed. Upgrade to read it.")
        if record["version"] > 1 and "checksum" not in header:
            raise refusal
        about = About.of_record(record["about"])
        entry = _method_of(path, about, method)
        checks = _checks(record, tensors, operator)
        tensors = {k: value for k, value in tensors.items() if not k.startswith(_CHECKS)}
        if about.layout:
            module, about, tensors = _from_matrices(entry, about, tensors)
        else:
            held = _under("instrument.", tensors) or _under("refiner.instrument.", tensors)
            instrument = rebuilt(about.instrument or {}, held, operator) if entry.maps else None
            module = rebuild(entry, about, instrument)
    except (tensor_files.Damaged, KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise refusal from error
    try:
        tensor_files.restore(module, tensors)
    except RuntimeError as error:
        if entry.code is None:
            raise refusal from error
        raise InputError(
            f"The weights in {path} do not fit {entry.name}. Name {about.code} as it was in "
            f"training, or train again. {' '.join(str(error).split())[:300]}"
        ) from error
    return Model(module.eval(), about, record["curve"], checks)


def rebuild(method: Method, about: About, instrument: Instrument | None) -> nn.Module:
    """The module that `about` describes, before it gets its weights."""
    assert method.build
    with seeded(0):
        module = method.build(about, instrument)
    return taking_measurements(module, about.y_scale)


def as_tensor(measurements: Any) -> Tensor:
    if isinstance(measurements, Tensor):
        return measurements
    values = np.asarray(measurements)
    if values.dtype.kind not in "uifbc":
        raise InputError(f"The measurements hold {values.dtype}. Give numbers.")
    kind = np.complex64 if np.iscomplexobj(values) else np.float32
    return torch.from_numpy(values.astype(kind, order="C"))


def _method_of(path: Path, about: About, given: MethodLike | None) -> Method:
    if about.code is None:
        if not isinstance(about.method, str) or about.method not in METHODS:
            raise InputError(f"{path} holds {about.method}, a method that this illposed lacks.")
        method = METHODS[about.method]
        if given is not None and find_method(given) is not method:
            raise InputError(f"{path} holds the built-in {method.name}. Name no other method.")
        return method
    if given is not None and (method := find_method(given)).code is not None and method.build:
        return method
    raise InputError(
        f"{path} holds the weights of your own network {about.method}, but not its code. Name "
        f"that again: --method {about.code}, or in Python load_model(path, method=...)."
    )


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): value for k, value in tensors.items() if k.startswith(prefix)}


def _checks(
    record: dict[str, Any], tensors: dict[str, Tensor], given: Operator | None
) -> Checks | None:
    if "checks" not in record:
        return None
    held = _under(_CHECKS, tensors)
    return Checks(rebuilt(record["checks"], _under("instrument.", held), given), held)


def _from_matrices(
    method: Method, about: About, tensors: dict[str, Tensor]
) -> tuple[nn.Module, About, dict[str, Tensor]]:
    """Before version 5 every instrument was a matrix on blocks, and `Unrolled` had three stages."""
    form = {"layout": about.layout, "y_shape": list(about.y_shape), "x_shape": list(about.x_shape)}
    if method.is_network:
        blocks = Blocks(form, _under("refiner.", tensors))
        module = unrolled_v1.UnrolledV1(blocks.inverse, blocks.operator, about.design.channels)
        return taking_measurements(module, about.y_scale), about, tensors
    blocks = Blocks(form, {k if "." in k else f"inverse.{k}": v for k, v in tensors.items()})
    about = replace(about, instrument=blocks.form, layout=None)
    return rebuild(method, about, blocks), about, blocks.state_dict(prefix="instrument.")
