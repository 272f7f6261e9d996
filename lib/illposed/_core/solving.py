"""Conjugate gradients, for the large linear systems of both papers."""

from collections.abc import Callable

import torch
from torch import Tensor

Operator = Callable[[Tensor], Tensor]


def conjugate_gradients(
    system: Operator,
    right: Tensor,
    preconditioner: Operator,
    steps: int,
    axes: int = 2,
    enough: float = 0,
) -> Tensor:
    """Solve system(u) = right. One u fills the last `axes`; each of a stack is solved on its own.

    The `preconditioner` is a rough inverse of the system. The steps end early once every residual
    has fallen to the share `enough` of its first size.
    """

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(dim=tuple(range(-axes, 0)), keepdim=True)

    solution, residual = torch.zeros_like(right), right
    direction = preconditioner(residual)
    first = energy = dot(residual, direction)
    for _ in range(steps):
        moved = system(direction)
        length = energy / dot(direction, moved).clamp_min(1e-30)
        solution, residual = solution + length * direction, residual - length * moved
        guessed, before = preconditioner(residual), energy
        energy = dot(residual, guessed)
        if enough and (energy <= enough**2 * first).all():
            break
        direction = guessed + energy / before.clamp_min(1e-30) * direction
    return solution
