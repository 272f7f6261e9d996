"""ρ-PNN (Guarino et al. 2025): sharpen only while the spectral error stays low."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from illposed.errors import unknown
from illposed.pansharpening.memory import allocate
from illposed.pansharpening.methods.networks.architectures import PNN
from illposed.pansharpening.methods.networks.run import Run, adam, moments, network_method
from illposed.pansharpening.methods.networks.training import Average, share_out
from illposed.pansharpening.methods.networks.windows import Window
from illposed.pansharpening.methods.networks.zero_shot import (
    PATCH,
    RATE,
    Losses,
    Sharpening,
    patches_of,
)
from illposed.pansharpening.observation import Fusion
from illposed.progress import track


@dataclass(frozen=True)
class Settings:
    gamma: float  # the spectral loss allowed, as a share of interpolation's
    beta: float  # the largest weight of the spatial loss
    growth: float  # how much two steps may raise the spectral loss
    spatial_steps: int  # a band is done after this many steps with the spatial loss on
    warm_up_patch: int


SETTINGS = {"FR": Settings(0.65, 2, 1.007, 20, 120), "RR": Settings(0.62, 1, 1.003, 5, 90)}
CALIBRATION_STEPS = 6  # at most


@network_method("rho-PNN")
def rho_pnn(run: Run, *, patch: int = PATCH, protocol: str = "FR") -> Fusion:
    """Warm up on the first band, then tune band after band under the hysteresis rule.

    `protocol` chooses between the two published sets of thresholds.
    """
    if protocol not in SETTINGS:
        raise unknown("protocol", protocol, SETTINGS)
    scene, settings = run.scaled, SETTINGS[protocol]
    network = run.build(lambda: PNN(1, (7, 7, 5)))
    optimiser = adam(network.parameters(), 1e-5 if run.published else RATE)
    tuner = Tuner(run, optimiser, settings, patch)
    caps = step_caps(scene.hs, scene.valid_hs, 4 * settings.spatial_steps)
    first_steps = math.ceil(run.steps / 4)
    if run.published:
        first_steps = 300 * math.ceil(tuner.warm_up_patches.per_epoch / 4)
    # Half of a budget is shared evenly, as the caps alone would leave most bands a step or two.
    shares = np.add(caps, np.mean(caps))

    fused, finished = allocate(scene.shape, run.device), 0
    for band in track(range(len(scene.hs)), "ρ-PNN: bands"):
        task = Sharpening(run, network, scene.hs[band, None], thresholded=False)
        if run.trains and band == 0:
            tuner.warm_up(task, first_steps)
        if run.trains:
            left = run.steps - len(run.rows)
            cap = caps[band] if run.published else share_out(left, shares[band:])[0]
            finished += tuner.tune(task, band, cap) == settings.spatial_steps
        run.checkpoint(f"band {band}", network)
        task.apply(fused[band, None])
    # Converged: nine bands in ten were stopped by the method's own rule, not by their cap.
    converged = finished >= 0.9 * len(scene.hs)
    details = {"switch_on": 0.9 * settings.gamma, "switch_off": settings.gamma}
    return Fusion(run.restore_units(fused), converged=converged, details=details)


def hysteresis(on: Tensor, spectral: Tensor, baseline: Tensor, gamma: float) -> Tensor:
    """The spatial loss goes on below 0.9 γ L₀ and off above γ L₀; between them nothing changes."""
    return (spectral < 0.9 * gamma * baseline) | (on & (spectral <= gamma * baseline))


def step_caps(cube: Tensor, valid: Tensor, fewest: int, eta: int = 30) -> list[int]:
    """The most steps for each band: the less it resembles the band before, the more."""
    mean, deviation = moments(cube, valid)
    standard = ((cube - mean) / deviation)[:, valid]
    novelty = (1 - (standard[1:] * standard[:-1]).mean(1)).clamp_min(1e-6).cpu().numpy()
    if len(novelty) == 0:
        return [fewest * (1 + eta)]
    caps = fewest + np.floor(eta * fewest * novelty / novelty.mean()).astype(int)
    return [int(caps[0]), *caps.tolist()]


class Tuner:
    """Carries Adam's state and the weight β of the spatial loss from band to band."""

    def __init__(
        self, run: Run, optimiser: torch.optim.Optimizer, settings: Settings, patch: int
    ) -> None:
        self.run, self.optimiser, self.settings = run, optimiser, settings
        self.beta = settings.beta / 8
        self.warm_up_patches = patches_of(run, patch, settings.warm_up_patch)
        self.patches = patches_of(run, patch, 300)
        self.tiles = self.patches.draw(min(4, self.patches.per_epoch)) if run.published else []
        self.off = torch.tensor(False, device=run.device)

    def switch(self, on: Tensor, losses: Losses) -> Tensor:
        return hysteresis(on, losses.spectral, losses.baseline, self.settings.gamma)

    def step(self, losses: Losses, on: Tensor, beta: float, stage: str, band: int) -> None:
        values = losses.describe(beta * on)
        self.run.record(stage, band=band, **values, weight=beta * on, spatial_on=on)
        self.run.descend(self.optimiser, values["loss"])

    def warm_up(self, task: Sharpening, steps: int) -> None:
        on, average = self.off, None
        batch = min(4, self.warm_up_patches.per_epoch) if self.run.published else 1
        for _ in track(range(steps), "ρ-PNN: warm-up"):
            losses = task.losses(self.warm_up_patches.draw(batch))
            on = self.switch(on, losses)
            self.step(losses, on, 0.5, "warm-up", 0)
            if average is not None:
                average.update()
            elif on:
                average = Average(task.network, hasty=not self.run.published)
        if average is not None:
            average.load()

    def tune(self, task: Sharpening, band: int, cap: int) -> int:
        """Tune one band, and return the number of steps taken with the spatial loss on."""
        run, on, average, spatial_steps = self.run, self.off, None, 0
        last = len(run.rows) + cap
        while len(run.rows) < last and spatial_steps < self.settings.spatial_steps:
            windows = self.tiles or self.patches.draw()
            losses = task.losses(windows)
            on = self.switch(on, losses)
            sharpening = bool(on)  # the stopping rule makes this one wait for the device needful
            if sharpening and average is None:
                # A band with few steps left keeps the last β, rather than spend them on trials.
                if last - len(run.rows) >= 4 * CALIBRATION_STEPS:
                    self.beta = self.calibrate(task, band, windows, losses.spectral.detach())
                    losses = task.losses(windows)
                average = Average(task.network, hasty=not run.published)
            self.step(losses, on, self.beta, "tuning", band)
            spatial_steps += sharpening
            if average is not None:
                average.update()
        if average is not None:
            average.load()
        return spatial_steps

    def calibrate(
        self, task: Sharpening, band: int, windows: Sequence[Window], spectral: Tensor
    ) -> float:
        """The largest β with which two trial steps hardly raise the spectral loss."""
        snapshot = copy.deepcopy((task.network.state_dict(), self.optimiser.state_dict()))
        for beta in (self.settings.beta / divisor for divisor in (1, 2, 4)):
            for _ in range(2):
                self.step(task.losses(windows), ~self.off, beta, "calibration", band)
            with torch.no_grad():
                passed = task.losses(windows).spectral <= self.settings.growth * spectral
            task.network.load_state_dict(snapshot[0])
            self.optimiser.load_state_dict(copy.deepcopy(snapshot[1]))
            if passed:
                return beta
        return self.settings.beta / 8
