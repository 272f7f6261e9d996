"""How close a recovered image is to its target."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from illposed._core.errors import InputError

# Shares of the data range. The paper defines FPR with two thresholds and states neither.
DARK, BRIGHT = 0.2, 0.5
_VALUES_AT_ONCE = 2**17  # SSIM makes a dozen copies, which should stay in the processor's cache
HIGHER_IS_BETTER = {
    name: name in ("PSNR", "SSIM") for name in ("MSE", "RMSE", "MAE", "PSNR", "SSIM", "FPR", "FNR")
}

WINDOW = 7


def score(
    estimate: Any,
    target: Any,
    data_range: float = 1.0,
    *,
    dark: float = DARK,
    bright: float = BRIGHT,
) -> pd.Series:
    """MSE, RMSE, MAE, PSNR, SSIM, FPR and FNR of one image; channels come first or last.

    FPR is the share of pixels that are bright in the estimate and dark in the target. FNR is the
    reverse: structure that was missed. `attrs["data_range"]` is the range that was used.

    Args:
        estimate: A (y, x), (channel, y, x) or (y, x, channel) array.
        target: The true image, of the same shape.
        data_range: The span of the values, such as 255, for PSNR (in dB) and SSIM.
        dark: The share of that range up to which a pixel is dark.
        bright: The share above which it is bright.

    Examples:
        >>> round(float(recovery.score(np.full((8, 8), 0.1), np.zeros((8, 8))).PSNR), 3)
        20.0
    """
    ours, theirs = _image(estimate, "estimate"), _image(target, "target")
    if ours.shape != theirs.shape:
        raise InputError(
            f"The estimate has shape {tuple(np.shape(estimate))} and the target "
            f"{tuple(np.shape(target))}. Score two images of one shape."
        )
    if not 0 < data_range < math.inf:
        raise InputError(f"data_range is {data_range}. Give the span of the values, such as 255.")
    if not dark <= bright:
        raise InputError(f"dark ({dark}) must not be above bright ({bright}).")
    scores = score_each(ours[None], theirs[None], data_range, dark, bright).iloc[0].rename(None)
    scores.attrs["data_range"] = data_range
    return scores


def score_each(
    estimates: Any,
    targets: Any,
    data_range: float | Tensor = 1.0,
    dark: float = DARK,
    bright: float = BRIGHT,
) -> pd.DataFrame:
    """One row of scores for each image of (N, C, H, W). Each may have a range of its own.

    Args:
        estimates: A tensor or an array.
        targets: The true images.
        data_range: As in `score`: one number, or one for each image.
        dark: As in `score`.
        bright: As in `score`.

    Examples:
        >>> recovery.score_each(task.test.x, task.test.x).MSE.max()
        np.float64(0.0)
    """
    span = torch.as_tensor(data_range, dtype=torch.float64).expand(len(targets))
    sides = [
        torch.as_tensor(x if isinstance(x, Tensor) else np.array(x)) for x in (estimates, targets)
    ]
    at_once = max(1, _VALUES_AT_ONCE // math.prod(sides[1].shape[1:]))
    parts = zip(*(v.split(at_once) for v in (*torch.broadcast_tensors(*sides), span)), strict=True)
    tables = [_scores(ours, theirs, each, dark, bright) for ours, theirs, each in parts]
    return pd.concat(tables, ignore_index=True)


def _scores(
    estimates: Tensor, targets: Tensor, span: Tensor, dark: float, bright: float
) -> pd.DataFrame:
    ours, theirs = (x.cpu().double() / span[:, None, None, None] for x in (estimates, targets))
    error, pixels = ours - theirs, (1, 2, 3)
    relative = error.square().mean(pixels)
    columns = {
        "MSE": relative * span**2,
        "RMSE": relative.sqrt() * span,
        "MAE": error.abs().mean(pixels) * span,
        "PSNR": -10 * relative.log10(),
        "SSIM": ssim(ours, theirs),
        "FPR": hallucinated(ours, theirs, dark, bright).double().mean(pixels),
        "FNR": hallucinated(theirs, ours, dark, bright).double().mean(pixels),
    }
    return pd.DataFrame({name: values.numpy() for name, values in columns.items()})


def hallucinated(
    estimate: Tensor, target: Tensor, dark: float = DARK, bright: float = BRIGHT
) -> Tensor:
    """Where the estimate shows something and the target shows nothing."""
    return (estimate > bright) & (target <= dark)


def _image(array: Any, name: str) -> Tensor:
    values = np.asarray(array.detach().cpu().double() if isinstance(array, Tensor) else array)
    if values.dtype.kind not in "fiub":
        raise InputError(f"The {name} holds {values.dtype}. Give real numbers, such as magnitudes.")
    if values.ndim == 2:
        values = values[None]
    elif values.ndim == 3 and values.shape[2] < WINDOW <= values.shape[0]:
        values = values.transpose(2, 0, 1)
    if values.ndim != 3 or min(values.shape[1:]) < WINDOW:
        raise InputError(
            f"The {name} has shape {np.shape(array)}. Give one image of at least "
            f"{WINDOW}×{WINDOW} pixels, the size of SSIM's window."
        )
    if not np.isfinite(values).all():
        raise InputError(f"The {name} has NaN or infinite values. Fill or crop them.")
    return torch.from_numpy(values.astype(np.float64))


def _window_sum(images: Tensor, dim: int) -> Tensor:
    """Sum 7 neighbours in four additions: 7 = 4 + 2 + 1."""
    n = images.shape[dim] - WINDOW + 1
    twos = images.narrow(dim, 0, n + 4) + images.narrow(dim, 1, n + 4)
    fours = twos.narrow(dim, 0, n) + twos.narrow(dim, 2, n)
    return fours.add_(twos.narrow(dim, 4, n)).add_(images.narrow(dim, 6, n))


def _window_mean(images: Tensor) -> Tensor:
    return _window_sum(_window_sum(images, -2), -1).div_(WINDOW**2)


def ssim(estimate: Tensor, target: Tensor, data_range: float = 1.0) -> Tensor:
    """SSIM of each image in (N, C, H, W): uniform 7×7 windows, as in scikit-image and fastMRI."""
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    # With s = a + b and d = a − b: 2ab = (s² − d²)/2 and a² + b² = (s² + d²)/2.
    total, gap = estimate + target, estimate - target
    total_mean2, gap_mean2 = _window_mean(total).square(), _window_mean(gap).square()
    total_variance = _window_mean(total.square()) - total_mean2
    gap_variance = _window_mean(gap.square()) - gap_mean2
    brightness = 1 - 2 * gap_mean2 / (total_mean2 + gap_mean2 + 2 * c1)
    structure = 1 - 2 * gap_variance / (total_variance + gap_variance + 2 * c2 / unbiased)
    return (brightness * structure).mean((1, 2, 3))
