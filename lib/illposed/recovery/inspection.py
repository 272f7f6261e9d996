"""Measures of a model's inner workings: where TRUST attends, and how well an error map holds."""

import numpy as np
import pandas as pd
import scipy  # which loads a subpackage only when it is used
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d

from illposed.recovery.checks import COVERAGE
from illposed.recovery.model import Model
from illposed.recovery.networks.frame import Frame
from illposed.recovery.networks.trust import Trust
from illposed.recovery.scores import BRIGHT, hallucinated
from illposed.recovery.tasks.task import Split, Task


@torch.no_grad()
def attention_maps(network: Frame, y: Tensor) -> Tensor:
    """(N, head, y, x): the attention that each patch receives in TRUST's last layer.

    Args:
        network: A TRUST, as `model.module` or from `untrained`.
        y: An (N, C, H, W) tensor of measurements. An equal share of the attention is 1.

    Examples:
        >>> network = recovery.untrained(task, "TRUST-literal", recovery.Design(width=32))
        >>> len(recovery.attention_maps(network, task.test.y[:2]))
        2
    """
    assert isinstance(network.body, Trust)
    parts = y.to(network.y_mean.device).split(4)
    return torch.cat([network.body.encode(network.prepare(part))[2] for part in parts]).cpu()


def _separation(flagged: ArrayLike, others: ArrayLike) -> float:
    """The chance that a flagged value exceeds another (the AUC): 0.5 is guessing, 1 is perfect."""
    first, second = np.ravel(flagged), np.ravel(others)
    if not first.size or not second.size:
        return np.nan
    return float(scipy.stats.mannwhitneyu(first, second).statistic) / (first.size * second.size)


def support_found(maps: Tensor, test: Split) -> pd.DataFrame:
    """How well maps tell the patches that hold structure from the rest, with a row for each image.

    `AUC` is the chance that an occupied patch gets the higher value. `control` is that of the
    other images' mean map, and `gain` the difference. The rows are labelled by their source.

    Args:
        maps: An (N, y, x) value for each patch of each image, as from `attention_maps`.
        test: The pairs, whose targets say which patches are occupied.

    Examples:
        >>> recovery.support_found(torch.ones(len(task.test.x), 2, 2), task.test).columns.tolist()
        ['AUC', 'control', 'gain']
    """
    peaks = adaptive_max_pool2d(test.x.mean(dim=1), (maps.shape[1], maps.shape[2]))
    support = peaks > BRIGHT * peaks.amax(dim=(1, 2), keepdim=True)
    others = (maps.sum(dim=0) - maps) / max(1, len(maps) - 1)
    own, control = (
        np.array([_separation(m[s], m[~s]) for m, s in zip(each, support, strict=True)])
        for each in (maps, others)
    )
    return pd.DataFrame({"AUC": own, "control": control, "gain": own - control}, test.sources)


def error_map_scores(model: Model, task: Task) -> pd.Series:
    """On the test pairs: the share of pixels within their bound, and what the bound singles out.

    An AUC is the chance that such a pixel has a larger bound than another. Invented pixels are
    bright, so they are set against the other bright ones.

    Args:
        model: From `fit`.
        task: The task that it was fitted to.

    Examples:
        >>> float(recovery.error_map_scores(recovery.fit(task, "Ridge"), task).coverage) > 0.5
        True
    """
    estimate = model.estimate(task.test.y) / task.x_scale
    bounds = torch.from_numpy(model.error_map(estimate * task.x_scale).values) / task.x_scale
    errors = (estimate - task.test.x).abs()
    worst = errors > np.quantile(errors.numpy(), COVERAGE)
    invented, bright = (hallucinated(estimate, x) for x in (task.test.x, 0 * estimate))
    return pd.Series(
        {
            "coverage": float((errors <= bounds).float().mean()),
            "AUC, worst tenth": _separation(bounds[worst], bounds[~worst]),
            "invented pixels": int(invented.sum()),
            "AUC, invented": _separation(bounds[invented], bounds[bright & ~invented]),
        }
    )
