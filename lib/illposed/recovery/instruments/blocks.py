"""One matrix on every patch, row or column, or on the whole image."""

import math
from dataclasses import astuple
from typing import Any

import torch
from torch import Tensor

from illposed.recovery.instruments.base import Instrument, shapes_of
from illposed.recovery.linear import LinearMap, Pairs, Partition, held_out_predictions, ridge

_SLIM_NUMBERS = 2**20
_MIXED = 4  # training blocks for each direction of a slim copy, so that it spans none of them
_SHOWN = 256  # rows and columns of a matrix


class Blocks(Instrument):
    """Two ridge regressions: `inverse` from y to x, and `operator` from x to y.

    If `listed`, the first so many numbers of y hold the blocks' measurements one after another.
    """

    unsaved = ("leverage", "operator_leverage")  # of each training block, in the two regressions
    leverage: Tensor | None = None
    operator_leverage: Tensor | None = None

    def __init__(self, form: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super().__init__(form, tensors)
        name, grid, *rest = form["layout"]
        layout = Partition(name, tuple(grid), *rest)
        self.form["name"] = _describe(layout, self.x_shape)

        def one(role: str, shape: tuple[int, ...]) -> LinearMap:
            held = {k.removeprefix(role): v for k, v in tensors.items() if k.startswith(role)}
            return LinearMap(layout, shape, **held)

        self._round_trips: dict[torch.device, Pairs] = {}
        self.inverse = one("inverse.", self.x_shape)
        listed = form.get("listed", 0)
        self.operator = one(
            "operator.", (listed // math.prod(grid), *grid) if listed else self.y_shape
        )

    @classmethod
    def fit(cls, training: Pairs, validation: Pairs, layout: Partition, **view: Any) -> "Blocks":
        """Only the way back, which is all that a choice between structures needs."""
        blocks = cls(shapes_of(*training) | view | {"layout": astuple(layout)}, {})
        training, validation = ((blocks.seen(y), x) for y, x in (training, validation))
        blocks.inverse, blocks.leverage = ridge(training, validation, layout)
        return blocks

    def completed(self, training: Pairs, validation: Pairs) -> "Blocks":
        training, validation = ((x, self.seen(y)) for y, x in (training, validation))
        self.operator, self.operator_leverage = ridge(training, validation, self.layout)
        return self

    def seen(self, y: Tensor) -> Tensor:
        if count := self.form.get("listed"):
            y = y.flatten(1)[:, :count].reshape(len(y), *self.layout.grid, -1).movedim(3, 1)
        return super().seen(y)

    def predict(self, x: Tensor) -> Tensor:
        return self.operator(x)

    def invert(self, y: Tensor) -> Tensor:
        return self.inverse(self.seen(y))

    evidence = invert

    def training_evidence(self, y: Tensor, x: Tensor) -> Tensor:
        assert self.leverage is not None
        return held_out_predictions(self.inverse, (self.seen(y), x), self.leverage)

    def training_residual(self, y: Tensor, x: Tensor) -> Tensor:
        assert self.operator_leverage is not None
        predicted = held_out_predictions(self.operator, (x, self.seen(y)), self.operator_leverage)
        return (predicted - self.seen(y)).square().mean((1, 2, 3)).sqrt()

    @property
    def holds_targets(self) -> bool:
        """Ridge's matrix is a sum over its training blocks. If they are few, it spans just them."""
        numbers = max(len(self.operator.input_mean), len(self.operator.output_mean))
        return self.leverage is not None and len(self.leverage) <= numbers

    def correction(self, evidence: Tensor, z: Tensor) -> Tensor:
        return evidence - self.imagined(z)

    def imagined(self, x: Tensor) -> Tensor:
        """R·Â, as one matrix where that is the smaller."""
        pixels, maps = len(self.operator.left), (self.operator, self.inverse)
        if pixels**2 > sum(each.left.numel() + each.right.numel() for each in maps):
            return self.inverse(self.operator(x))
        if x.device not in self._round_trips:
            black = self.inverse(self.operator(x.new_zeros(1, *self.x_shape)))
            matrix = self.inverse.times(self.times(torch.eye(pixels, device=x.device)))
            self._round_trips[x.device] = matrix, black
        matrix, black = self._round_trips[x.device]
        return self.layout.images(self.layout.rows(x) @ matrix, self.x_shape) + black

    def picture(self) -> tuple[str, Tensor]:
        pixels = len(self.operator.left)
        first = max(0, pixels // 2 - _SHOWN // 2)
        points = torch.eye(pixels, min(pixels, _SHOWN)).roll(first, 0).T.to(self.operator.left)
        matrix = self.times(points).T
        whole = matrix.shape[0] <= _SHOWN >= pixels
        middle = matrix[max(0, len(matrix) // 2 - _SHOWN // 2) :][:_SHOWN]
        return "the matrix" if whole else "a part of the matrix", middle

    def keep(self, roles: tuple[str, ...]) -> "Blocks":
        for role in {"inverse", "operator"} - set(roles):
            setattr(self, role, LinearMap(self.layout, getattr(self, role).shape))
        return self

    def slim(self) -> "Blocks":
        tensors = dict(self.operator.state_dict())
        left, right = tensors["left"], tensors["right"]
        outputs = len(tensors["output_mean"])
        rank = min(max(8, _SLIM_NUMBERS // (len(left) + outputs)), len(left), outputs)
        if self.leverage is not None and self.holds_targets:
            rank = min(rank, max(1, len(self.leverage) // _MIXED))
        if self.holds_targets or left.numel() + right.numel() > _SLIM_NUMBERS:
            # Keep its strongest directions.
            probes = torch.randn(rank, len(left), generator=torch.Generator().manual_seed(0))
            basis = torch.linalg.qr(self.times(probes.to(left)).T)[0]
            tensors |= {
                "left": left @ (right @ basis if right.numel() else basis),
                "right": basis.T,
            }
        return Blocks(self.form, {f"operator.{k}": v.clone() for k, v in tensors.items()})

    @property
    def layout(self) -> Partition:
        return self.operator.layout

    def centre(self) -> tuple[Tensor, Tensor]:
        return self.operator.input_mean, self.operator.output_mean

    def times(self, rows: Tensor) -> Tensor:
        return self.operator.times(rows)


def _describe(layout: Partition, x_shape: tuple[int, ...]) -> str:
    if layout.grid == (1, 1):
        return "a dense matrix"
    if layout.name != "patches":
        return f"one matrix on all {layout.name}"
    _, height, width = layout.block_shape(x_shape)
    name = f"one matrix on all {height}×{width} patches"
    return f"{name}, half a patch off" if layout.shifted else name
