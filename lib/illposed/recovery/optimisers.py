"""AdamW, and Muon for the matrices of a network."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from illposed._core.devices import has_bfloat16

OPTIMISERS = ("adamw", "muon")
_MOMENTUM = 0.9
_THINNEST = 8  # rows or columns of a matrix that Muon takes
_QUINTIC = (3.4445, -4.7750, 2.0315)


def orthogonalised(matrices: Tensor) -> Tensor:
    """For each U·S·Vᵀ in (N, rows ≤ columns), about U·Vᵀ: five Newton–Schulz steps."""
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    # A dead unit's momentum decays into subnormal numbers, on which a CPU is many times slower.
    x = nn.functional.hardshrink(x, 1e-9)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    a, b, c = _QUINTIC
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.AdamW):
    """Groups marked `muon` get its step, scaled to be as large as AdamW's; the rest get AdamW's.

    torch's own Muon refuses convolutions, and uses bfloat16 even where that is emulated.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in (group for group in self.param_groups if group.get("muon")):
            alike = defaultdict(list)  # matrices of one shape are worked on together
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state = self.state[weight]
                if not state:  # AdamW expects a step in every state that it loads
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                ahead = weight.grad.lerp_(
                    state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM
                )
                alike[_as_matrix(weight).shape].append((_as_matrix(weight), _as_matrix(ahead)))
                weight.grad = None
            for shape, pairs in alike.items():
                steps = orthogonalised(torch.stack([ahead for _, ahead in pairs]))
                for (matrix, _), step in zip(pairs, steps, strict=True):
                    matrix.addcmul_(step, group["lr"], value=-0.2 * shape[1] ** 0.5)
        super().step()


def build(model: nn.Module, kind: str, rate: float, encoder_rate: float) -> torch.optim.AdamW:
    """Each group holds its `peak` rate, and the current one as a tensor that a replay can read."""
    layers = (part for part in model.modules() if isinstance(part, nn.Linear | nn.Conv2d))
    matrices = {
        id(layer.weight)
        for layer in layers
        if kind == "muon" and min(len(layer.weight), layer.weight[0].numel()) >= _THINNEST
    }
    grouped = defaultdict(list)
    for name, weight in model.named_parameters():
        grouped[".vit." not in name, id(weight) in matrices].append(weight)
    groups: list[dict[str, Any]] = [
        {"params": weights, "peak": rate if outside else encoder_rate, "muon": muon}
        for (outside, muon), weights in sorted(grouped.items())
    ]
    device = next(model.parameters()).device
    is_replayed = device.type == "cuda"
    for group in groups:
        group["lr"] = torch.full((), group["peak"], device=device if is_replayed else "cpu")
    rule = Muon if matrices else torch.optim.AdamW
    return rule(groups, betas=(0.9, 0.99), fused=True, capturable=is_replayed)


def _as_matrix(weight: Tensor) -> Tensor:
    """A view with no more rows than columns, whether or not the channels come last."""
    matrix = (weight if weight.is_contiguous() else weight.movedim(1, -1)).view(len(weight), -1)
    return matrix if len(matrix) <= matrix.shape[1] else matrix.T
