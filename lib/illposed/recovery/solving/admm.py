"""Plug-and-play ADMM: alternate between the measurements and a prior, and estimate the noise.

One number in ten is held out while the assumed noise falls step by step. What the image that
predicts them best leaves of the others is taken as the noise. The rounds then go on with all.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from illposed._core.progress import track
from illposed._core.solving import conjugate_gradients
from illposed.recovery.given import Function, transposed
from illposed.recovery.instruments.base import (
    cosine_response,
    from_cosines,
    sign_probes,
    to_cosines,
)
from illposed.recovery.networks.denoiser import denoised

Prior = Callable[[Tensor, Tensor], Tensor]  # from noisy images and their noise's deviation

HELD_OUT = 0.1
LOUDEST, QUIETEST = 0.25, 0.002  # noise, where the image's peak and the operator's gain are 1
LEVELS, WARM_UP, ROUNDS = 14, 5, 32
# These and the factors in `_rounds` were chosen on validation pictures.
_GENTLEST = 0.04  # the noise that the prior is told to remove, even from exact measurements
_FIRST = 5.0  # times that, in the first round
_MEMORY = 0.96  # of the dual variable; below 1 it cannot grow without bound


class Solution(NamedTuple):
    x: Tensor
    noise: Tensor  # the deviation that was assumed in the end, in y's units
    residual: Tensor  # ‖y − A·x‖ over ‖y‖
    unexplained: Tensor  # the share of y's variance
    pattern: Tensor  # the share that is unexplained, and is surely not white noise


def total_variation(images: Tensor, sigma: Tensor) -> Tensor:
    """The images nearest to these with a low total variation, by Chambolle's dual steps."""
    weight, dual = sigma / 2, images.new_zeros(2, *images.shape)
    ahead, x = dual, images
    for step in range(20):
        slopes = [pad(x.diff(dim=2), (0, 0, 0, 1)), pad(x.diff(dim=3), (0, 1))]
        moved = ahead + torch.stack(slopes) / 8
        length = moved.square().sum(dim=(0, 2), keepdim=True).div(images.shape[1]).sqrt()
        before, dual = dual, moved / (length / weight).clamp_min(1)
        ahead = dual + step / (step + 3) * (dual - before)
        x = images + pad(ahead[0], (0, 0, 1, 0)).diff(dim=2) + pad(ahead[1], (1, 0)).diff(dim=3)
    return x


PRIORS: dict[str, Prior] = {"denoiser": denoised, "TV": total_variation}


def _each(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1)


class _System:
    """An operator scaled to a gain of 1 on the detail of a typical picture."""

    def __init__(self, function: Function, like: Tensor) -> None:
        back, probes = transposed(function, like), sign_probes(like.shape[1:], 4).to(like.device)

        def normal(images: Tensor) -> Tensor:
            parts = images.split(len(like))
            filled = (torch.cat([part, like[len(part) :]]) for part in parts)
            return torch.cat([back(function(part)) for part in filled])[: len(images)]

        response = cosine_response(normal, probes)
        down, across = (torch.arange(n, device=like.device) / (2 * n) for n in like.shape[2:])
        frequency = down[:, None].hypot(across)
        detail = (frequency > 1 / 32) / frequency.clamp_min(1 / 32) ** 2
        self.gain = float((response.mean(dim=0) * detail).sum() / detail.sum()) ** 0.5 or 1.0
        self.response = response / self.gain**2
        self.A: Function = lambda x: function(x) / self.gain
        self.back: Function = lambda y: back(y) / self.gain
        typical = from_cosines(probes / (frequency + 1 / 256))
        power = sum(function(p.expand_as(like))[0].square() for p in typical)
        assert isinstance(power, Tensor)
        self.live = power > 0
        # Nothing else could predict a number as strong as k-space's centre, so that is kept.
        chance = torch.rand(len(power), generator=torch.Generator().manual_seed(0)).to(like.device)
        self.held_out = (chance < HELD_OUT) & self.live & (power < 6 * power[self.live].median())
        self.is_preconditioned = False

    def misfit(self, x: Tensor, y: Tensor, among: Tensor) -> Tensor:
        return (among * (self.A(x) - y)).square().sum(dim=1)

    def nearest(
        self, x: Tensor, y: Tensor, used: Tensor, guess: Tensor, pull: Tensor, steps: int = 8
    ) -> Tensor:
        """From x, towards the least ‖used·(A·x − y)‖² + pull·‖x − guess‖²."""

        def system(v: Tensor) -> Tensor:
            return self.back(used * self.A(v)) + pull * v

        def rough_inverse(v: Tensor) -> Tensor:
            if not self.is_preconditioned:
                return v
            return from_cosines(to_cosines(v) / (self.response + pull))

        right = self.back(used * (y - self.A(x))) + pull * (guess - x)
        return x + conjugate_gradients(system, right, rough_inverse, steps, 3, enough=0.1)


def _rounds(
    system: _System,
    prior: Prior,
    y: Tensor,
    used: Tensor,
    z: Tensor,
    levels: list[tuple[Tensor, float]],
    steps: int,
) -> Iterator[Tensor]:
    """From z on. Each level is the measurements' noise, and a factor on the prior's strength."""
    x, dual = z, torch.zeros_like(z)
    for turn, (noise, factor) in enumerate(levels):
        sigma = factor * (_GENTLEST**2 + (1.2 * noise) ** 2).sqrt()
        x = system.nearest(x, y, used, z - sigma * dual, 0.42 * (noise / sigma) ** 2, steps)
        axes = [3] * (turn // 4 % 2)  # turned and mirrored, so the prior's quirks average out
        seen = (x + sigma * dual).flip(axes).rot90(turn, (2, 3))
        z = prior(seen, sigma).rot90(-turn, (2, 3)).flip(axes)
        dual = _MEMORY * (dual + (x - z) / sigma)
        yield z


def _first_look(system: _System, y: Tensor, zeros: Tensor) -> tuple[Tensor, Tensor]:
    """The best flat image and a smooth fit. It also settles whether preconditioning helps."""
    white = system.A(zeros + 1)
    flat = zeros + _each((white * y).sum(dim=1) / white.square().sum(dim=1).clamp_min(1e-30))
    fits, pull = [], y.new_tensor(0.02)
    for system.is_preconditioned in (False, True):
        x = system.nearest(flat, y, system.live, flat, pull)
        x = system.nearest(x, y, system.live, flat, pull)
        cost = system.misfit(x, y, system.live).sum() + pull * (x - flat).square().sum()
        fits.append((cost, x))
    system.is_preconditioned = bool(1.02 * fits[1][0] < fits[0][0])
    return flat, fits[system.is_preconditioned][1]


def _estimated_noise(
    system: _System, prior: Prior, y: Tensor, start: Tensor
) -> tuple[Tensor, Tensor]:
    """The image that predicts the held-out numbers best, and what it leaves of the others."""
    used, ones = system.live & ~system.held_out, torch.ones_like(start[:, :1, :1, :1])
    noises = [LOUDEST] * WARM_UP + np.geomspace(LOUDEST, QUIETEST, LEVELS).tolist()
    search = _rounds(system, prior, y, used, start, [(ones * n, 1.0) for n in noises], steps=6)
    best, least = start, torch.inf * ones
    for z in track(search, "Estimating the noise", total=len(noises)):
        error = _each(system.misfit(z, y, system.held_out))
        is_better = 1.025 * error <= least  # a lower level must earn its place
        best, least = z.where(is_better, best), error.where(is_better, least)
        if (error > 1.2 * least).all():
            break
    return best, _each(system.misfit(best, y, used) / used.sum()).sqrt().clamp_min(QUIETEST / 10)


@torch.no_grad()
def solved(function: Function, y: Tensor, shape: tuple[int, ...], prior: Prior) -> Solution:
    """For (N, numbers) measurements of images of that shape."""
    zeros = y.new_zeros(len(y), *shape)
    system = _System(function, zeros)
    size = y.abs().amax(dim=1, keepdim=True).clamp_min(1e-30)
    y = y / size * system.live
    flat, x = _first_look(system, y, zeros)
    peak = x.abs().flatten(1).kthvalue(max(1, round(0.999 * x[0].numel())))[0].clamp_min(1e-12)
    is_signed = x.clamp_max(0).square().sum(dim=(1, 2, 3)) > 0.25 * x.square().sum(dim=(1, 2, 3))
    is_signed &= y.amin(dim=1) < -0.1  # or a wrong PSF could explain any light
    lowest = _each(torch.where(is_signed, -torch.inf, 0))
    y, flat = y / peak[:, None], flat / _each(peak)

    def bounded(images: Tensor, sigma: Tensor) -> Tensor:
        return prior(images, sigma).maximum(lowest)

    best, noise = _estimated_noise(system, bounded, y, flat)
    falling = [(noise, _FIRST ** max(0, 1 - 1.25 * n / ROUNDS)) for n in range(ROUNDS)]
    rounds = _rounds(system, bounded, y, system.live, best, falling, steps=14)
    x = torch.stack([*deque(track(rounds, "Solving", total=ROUNDS), ROUNDS // 2)]).mean(dim=0)
    left, measured = system.misfit(x, y, system.live), y[:, system.live]
    variance = (measured - measured.mean(dim=1, keepdim=True)).square().sum(dim=1)
    total, scale = measured.square().sum(dim=1).clamp_min(1e-30), size[:, 0] * peak
    # Noise is independent from one number to the next, and a wrong operator's misfit is not.
    missed = (system.A(x) - y)[:, system.live]
    pattern = (missed[:, 1:] * missed[:, :-1]).sum(dim=1) - 3 * left / missed.shape[1] ** 0.5
    return Solution(
        x * _each(scale / system.gain),
        noise.flatten() * scale,
        (left / total).sqrt(),
        left / variance.maximum(1e-4 * total),
        pattern / variance.maximum(1e-2 * total),
    )
