"""An operator that the reader knows: in the end, a linear function of batched torch tensors."""

import itertools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from illposed._core import user_code
from illposed._core.errors import InputError
from illposed.io.images.pairs import read_array

Function = Callable[[Tensor], Tensor]
_TYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)
_CONVENTION = (
    "An operator takes a tensor of (N, channel, y, x), and returns a tensor of N measurements that "
    "torch can differentiate. A function of one NumPy array needs its adjoint too."
)


@dataclass(frozen=True, eq=False)
class Operator:
    """What you know of your instrument: a `psf`, a `mask` or a `matrix`, as an array or a file; or
    a linear function `forward`.

    Wherever an operator is asked for, a function will do as it is, and so will an object with a
    method `A`, such as deepinv's.

    Args:
        psf: The point-spread function.
        mask: Which frequencies were measured: of a measurement's size, or one row of it; centred
            or not. For `solve`, with real measurements, it is which pixels were.
        matrix: A row for each number of y, and a column for each pixel of an image or a patch.
        forward: From a tensor of (N, C, H, W) images to N measurements, real or complex.
        adjoint: If it is given, both are functions of one NumPy array instead.

    Examples:
        >>> known = recovery.Operator(matrix=recovery.patch_matrix(0.25))
        >>> known.kind
        'matrix'
    """

    psf: Any = None
    mask: Any = None
    matrix: Any = None
    forward: Any = None
    adjoint: Callable[[np.ndarray], Any] | None = None

    def __post_init__(self) -> None:
        if len(self._given) != 1 or (self.adjoint is not None and self.forward is None):
            raise InputError("Give one operator: a PSF, a mask, a matrix or a forward function.")
        if self.kind == "function" and not callable(getattr(self.forward, "A", self.forward)):
            raise InputError(
                f"A {type(self.forward).__name__} is not an operator. Give a function, or say what "
                "it is, as in Operator(psf=...)."
            )

    @classmethod
    def of(cls, given: Any) -> "Operator":
        """Anything that stands for an operator, as one."""
        return given if isinstance(given, Operator) else cls(forward=given)

    @property
    def _given(self) -> dict[str, Any]:
        kinds = {"PSF": self.psf, "mask": self.mask, "matrix": self.matrix}
        kinds["function"] = self.forward
        return {kind: value for kind, value in kinds.items() if value is not None}

    @property
    def kind(self) -> str:
        """One of PSF, mask, matrix and function."""
        return next(iter(self._given))

    def values(self) -> Tensor:
        """Those of a PSF, a mask or a matrix."""
        given = self._given[self.kind]
        if isinstance(given, str | os.PathLike):
            given = read_array(Path(given).expanduser(), self.kind.lower())
        given = given.detach().cpu() if isinstance(given, Tensor) else given
        array = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
        is_numbers = array.dtype.kind in "uifbc" and np.isfinite(array).all() and array.any()
        if not is_numbers or not (self.kind != "mask") < array.ndim <= 3:
            raise InputError(
                f"Your {self.kind} holds {array.dtype} of shape {array.shape}. Give one image or "
                "table of finite numbers, not all of them 0."
            )
        return torch.from_numpy(array.astype(_numpy_type(array), "C"))

    def function(self, shape: tuple[int, ...]) -> Function:
        """`forward` for float32 images of that shape on any device, once it has proved linear."""
        x = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
        if self.adjoint is None:
            function = _as_it_accepts(getattr(self.forward, "A", self.forward), x)
        else:
            function = partial(_with_adjoint, self.forward, self.adjoint)
        _check_linear(function, x)
        return function


def transposed(function: Function, like: Tensor) -> Function:
    """The adjoint of a linear function of tensors like that one: its gradient."""
    with torch.enable_grad():
        x = torch.zeros_like(like, requires_grad=True)
        y = function(x)

    def adjoint(values: Tensor) -> Tensor:
        return torch.autograd.grad(y, x, values, retain_graph=True)[0]

    return lambda values: _Linear.apply(values, adjoint, function)


class _Linear(torch.autograd.Function):
    """The gradient of a linear function is its adjoint."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, function: Function, adjoint: Function) -> Tensor:
        ctx.adjoint = adjoint
        return function(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.adjoint(gradient), None, None


def _as_it_accepts(forward: Function, x: Tensor) -> Function:
    """Torch multiplies only tensors of one type and device, and those of `forward` are unknown."""

    def function(images: Tensor, device: str, kind: torch.dtype) -> Tensor:
        return _single(forward(images.to(device, kind, copy=True))).to(images.device)

    causes = []
    for way in itertools.product(["cpu", *["cuda"] * torch.cuda.is_available()], _TYPES):
        try:
            with torch.enable_grad():
                y = function(x.clone().requires_grad_(), *way)
        except Exception as error:
            causes.append(user_code.cause(error))
            continue
        if y.requires_grad and y.ndim > 1 and len(y) == len(x):
            return partial(function, device=way[0], kind=way[1])
        causes.append(f"it returned {tuple(y.shape)}{'' if y.requires_grad else ', detached'}")
    raise InputError(f"Your function failed on {tuple(x.shape)}: {causes[0]}. {_CONVENTION}")


def _with_adjoint(forward: Callable, adjoint: Callable, x: Tensor) -> Tensor:
    def each(role: str, function: Callable, batch: Tensor) -> Tensor:
        try:
            arrays = np.stack([function(one.copy()) for one in batch.numpy(force=True)])
            return torch.from_numpy(arrays.astype(_numpy_type(arrays))).to(x.device)
        except Exception as error:
            raise InputError(f"The operator's {role} failed: {user_code.cause(error)}") from error

    def back(y: Tensor) -> Tensor:
        images = each("adjoint", adjoint, y).real
        if images.squeeze().shape != x.squeeze().shape:
            raise InputError(
                f"The operator's adjoint must return an image of {tuple(x.shape[1:])} (channel, y, "
                f"x), and gave {tuple(images.shape[1:])}."
            )
        return images.view(x.shape)

    return _Linear.apply(x, lambda images: each("forward", forward, images.squeeze(1)), back)


def _check_linear(function: Function, x: Tensor) -> None:
    y, mixed = function(x), function(2 * x[:1] - 3 * x[1:])
    if not (y.isfinite().all() and y.any()):
        raise InputError("Your function must return finite values, and not only 0.")
    if (miss := float((mixed - (2 * y[:1] - 3 * y[1:])).norm() / mixed.norm())) > 0.01:
        raise InputError(
            f"Your function is not linear: for random images, A(2a − 3b) and 2·A(a) − 3·A(b) "
            f"differ by {miss:.0%}. Leave out noise, offsets, clipping and magnitudes, and treat "
            "each image of a batch on its own."
        )
    there, back = float(y.abs().square().sum()), float((transposed(function, x)(y) * x).sum())
    if not math.isclose(there, back, rel_tol=0.05):
        raise InputError(
            f"Your function's adjoint or gradient is not the adjoint of it: for a random x, "
            f"⟨Ax, Ax⟩ is {there:.4g} but ⟨x, AᵀAx⟩ is {back:.4g}. Check their scale too."
        )


def _numpy_type(array: np.ndarray) -> type:
    return np.complex64 if np.iscomplexobj(array) else np.float32


def _single(values: Tensor) -> Tensor:
    return values.to(torch.complex64 if values.is_complex() else torch.float32)
