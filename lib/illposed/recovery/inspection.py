"""Looking inside a recovery model, and using it beyond the size that it was trained at."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import stats
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d

from illposed.recovery.networks.frame import Frame
from illposed.recovery.networks.trust import Trust
from illposed.recovery.operators import from_blocks, to_blocks
from illposed.recovery.scores import BRIGHT


@torch.no_grad()
def attention_maps(network: Frame, y: Tensor) -> Tensor:
    """(N, head, y, x): the attention that each patch receives in TRUST's last layer."""
    assert isinstance(network.body, Trust)
    parts = y.to(network.y_mean.device).split(4)
    return torch.cat([network.body.encode(network.prepare(part))[2] for part in parts]).cpu()


@torch.no_grad()
def decoder_stages(network: Frame, y: Tensor) -> list[Tensor]:
    """The (N, channel, y, x) feature maps of TRUST's four decoder stages."""
    assert isinstance(network.body, Trust)
    stages = network.body.decode(network.prepare(y.to(network.y_mean.device)))[:-1]
    return [stage.cpu() for stage in stages]


def separation(flagged: ArrayLike, others: ArrayLike) -> float:
    """The chance that a flagged value exceeds another (the AUC): 0.5 is guessing, 1 is perfect."""
    first, second = np.ravel(flagged), np.ravel(others)
    if not first.size or not second.size:
        return np.nan
    return float(stats.mannwhitneyu(first, second).statistic) / (first.size * second.size)


def support_found(maps: Tensor, x: Tensor) -> np.ndarray:
    """For each (y, x) map: how well it separates the patches that hold structure from the rest."""
    peaks = adaptive_max_pool2d(x.mean(dim=1), (maps.shape[1], maps.shape[2]))
    support = peaks > BRIGHT * peaks.amax(dim=(1, 2), keepdim=True)
    return np.array([separation(m[s], m[~s]) for m, s in zip(maps, support, strict=True)])


def explained_by(features: Tensor, x: Tensor) -> float:
    """The share of x's variance that a linear read-out of the enlarged feature maps gives back."""
    enlarged = torch.nn.functional.interpolate(features, x.shape[2:], mode="bilinear")
    inputs, outputs = (t.movedim(1, -1).flatten(0, 2)[::3].double() for t in (enlarged, x))
    inputs, outputs = inputs - inputs.mean(dim=0), outputs - outputs.mean(dim=0)
    weights = torch.linalg.pinv(inputs.T @ inputs, hermitian=True) @ (inputs.T @ outputs)
    return float(1 - (outputs - inputs @ weights).square().sum() / outputs.square().sum())


def tile_by_tile(recover: Callable[[Tensor], Tensor], picture: Tensor, size: int) -> Tensor:
    """Apply a function of (N, C, size, size) images to a (C, H, W) picture of whole tiles."""
    grid = (picture.shape[1] // size, picture.shape[2] // size)
    tiles = to_blocks(picture[None], grid).view(-1, len(picture), size, size)
    return from_blocks(recover(tiles).flatten(1), grid, picture.shape)[0]
