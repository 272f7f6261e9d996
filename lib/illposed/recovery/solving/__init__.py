"""Images from a known operator and no pairs."""

from typing import Any

import numpy as np
import torch
import xarray as xr

from illposed._core import devices
from illposed._core.errors import InputError, unknown
from illposed._core.windows import spans
from illposed.recovery.given import Operator
from illposed.recovery.model import DIMS, as_tensor
from illposed.recovery.solving.admm import PRIORS, Solution, solved
from illposed.recovery.solving.problems import problem_of

MOST_UNEXPLAINED, MOST_PATTERN = 0.5, 0.015  # of a measurement's variance
_PIXELS_AT_ONCE = 2**16
_COPIES = 150  # of an image, in the denoiser's layers and the solver


def solve(
    y: Any,
    operator: Any,
    shape: tuple[int, ...] | None = None,
    *,
    prior: str = "denoiser",
    binning: int = 0,
    device: str = "auto",
) -> xr.DataArray:
    """Recover images from a linear operator that you know. The noise is estimated, not given.

    An operator is refused if it leaves half of the measurements' variance, or a clear pattern.

    Args:
        y: A batch of measurements, real or complex, in any units. The first axis counts them.
        operator: An `Operator`, a linear function of (N, C, H, W) torch tensors, an object with
            such a method `A`, or what `find_instrument` has learned.
        shape: An image's (channels, height, width), if the measurements do not tell it.
        prior: "denoiser", our network trained on photographs, or "TV", total variation.
        binning: With a PSF, how many pixels a side to average first. With 0, only a large lensless
            capture is binned.
        device: Where torch computes.

    Returns:
        (image, channel, y, x). Along `image` lie the `noise` that was assumed, in y's units, the
        `residual` as a share of y's size, and whether each is `explained`. `attrs["notes"]` says
        what was done to the input.

    Examples:
        >>> recovery.solve(task.test.y[:1], task.measure, shape=(1, 32, 32)).shape
        (1, 1, 32, 32)
    """
    name = next((name for name in PRIORS if name.casefold() == str(prior).casefold()), None)
    if name is None:
        raise unknown("prior", prior, PRIORS)
    if shape is not None:
        if np.shape(shape) not in ((2,), (3,)) or any(n < 1 or n % 1 for n in shape):
            raise InputError(f"shape must be channels, height, width, not {shape}.")
        shape = (1, *map(int, shape))[-3:]
    values, operator = as_tensor(y).detach().cpu(), Operator.of(operator)
    values = values.to(torch.complex64 if values.is_complex() else torch.float32)
    if values.ndim < 2 or not values.numel() or not values.isfinite().all():
        raise InputError(
            f"The measurements, of {tuple(values.shape)}, must be a batch of finite numbers. For a "
            "single one, write y[None]; give missing pixels the value 0."
        )
    target, problem = devices.resolve(device), problem_of(values, operator, shape, binning)
    pixels = int(np.prod(problem.shape))
    job = f"Solving for images of {problem.shape}"
    devices.require_memory(4 * _COPIES * pixels, job, "Crop or bin the measurements.", target)
    with devices.exact_float32():
        parts = [
            solved(problem.A(rows), problem.y[rows].to(target), problem.shape, PRIORS[name])
            for rows in spans(len(values), max(1, _PIXELS_AT_ONCE // pixels))
        ]
    found = Solution(*(torch.cat(each).cpu() for each in zip(*parts, strict=True)))
    share, is_patterned = float(found.unexplained.median()), found.pattern.median() > MOST_PATTERN
    if share > MOST_UNEXPLAINED or is_patterned:
        how = ", in a pattern" if is_patterned else ""
        raise InputError(
            f"With your {operator.kind}, no plausible image explains the measurements: "
            f"{min(share, 1):.0%} of their variance is left{how}. "
            "Check that it is this instrument's, that it is not mirrored, inverted or transposed, "
            "and that they hold more than noise."
        )
    signs = {"noise": found.noise, "residual": found.residual}
    signs["explained"] = (found.unexplained <= MOST_UNEXPLAINED) & (found.pattern <= MOST_PATTERN)
    return xr.DataArray(
        problem.image(found.x).numpy(),
        {key: ("image", each.numpy()) for key, each in signs.items()},
        DIMS,
        attrs={"method": f"solve, with the prior {name}", "notes": problem.notes},
    )
