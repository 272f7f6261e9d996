"""Which weights to keep, how to share out a budget, and when training has converged."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

TOLERANCE = 0.05  # a loss that falls by less than this from one quarter to the next has settled
FEWEST_STEPS = 8  # in a curve that can show as much


class Best:
    """The weights with the lowest loss so far, chosen on the device, without waiting for it."""

    def __init__(self, network: nn.Module) -> None:
        self.live = list(network.state_dict().values())
        self.kept = [values.clone() for values in self.live]
        self.loss = self.live[0].new_tensor(torch.inf)

    def update(self, loss: Tensor) -> None:
        better = loss.detach() < self.loss
        self.loss = torch.where(better, loss.detach(), self.loss)
        for kept, live in zip(self.kept, self.live, strict=True):
            torch.where(better, live, kept, out=kept)

    def load(self) -> None:
        torch._foreach_copy_(self.live, self.kept)


class Average:
    """An exponential moving average of the weights.

    A `hasty` one forgets its start at once, as a band that gets only a few steps needs.
    """

    def __init__(self, network: nn.Module, hasty: bool, decay: float = 0.95) -> None:
        self.live = [values.detach() for values in network.parameters()]
        self.kept = [values.clone() for values in self.live]
        self.hasty, self.decay, self.count = hasty, decay, 0

    def update(self) -> None:
        self.count += 1
        weight = max(1 - self.decay, 2 / (self.count + 1) if self.hasty else 0)
        torch._foreach_lerp_(self.kept, self.live, weight)

    def load(self) -> None:
        torch._foreach_copy_(self.live, self.kept)


def share_out(total: int, weights: ArrayLike) -> list[int]:
    """Whole numbers that add up to `total`, in proportion to `weights`."""
    running = np.cumsum(weights, dtype=float)
    return np.diff(np.rint(total * running / running[-1]), prepend=0).astype(int).tolist()


def has_settled(curves: Iterable[Sequence[float]]) -> bool:
    """Whether the losses, pooled, fell by under 5% from their third quarter to their last."""
    curves = list(curves)
    if not curves or np.median([len(curve) for curve in curves]) < FEWEST_STEPS:
        return False
    before = after = 0.0
    for curve in curves:
        if quarter := len(curve) // 4:
            before += sum(curve[-2 * quarter : -quarter])
            after += sum(curve[-quarter:])
    return after >= (1 - TOLERANCE) * before
