"""A generative baseline: a diffusion model of photographs as the prior of a low-rank fusion.

It follows the idea of PLRDiff (Rui et al. 2024). Three bands are sampled as a colour picture, and
the others are mixtures of those.
"""

import functools
from pathlib import Path
from typing import Any

import scipy.linalg
import torch
from torch import Tensor

from illposed._core.devices import fast_precision
from illposed._core.errors import InputError
from illposed._core.progress import track
from illposed._core.solving import conjugate_gradients
from illposed.datasets import pretrained
from illposed.pansharpening.methods.networks.run import fill_by_tiles, moments, reflect
from illposed.pansharpening.observation import Observation
from illposed.pansharpening.resampling import degrader

MODEL = "google/ddpm-cifar10-32"
CONTRAST = 0.3  # a band's deviation, in a picture that runs from -1 to 1
FIRST_NOISE, LAST_NOISE = 0.15, 0.015
TRUSTED = 0.01  # how closely the picture should agree with the cube and the PAN
_TILE, _OVERLAP = 96, 8  # the cost of attention grows with the square of the area


def diffusion(
    observation: Observation, *, model: str | Path = MODEL, levels: int = 10, prior: bool = True
) -> Tensor:
    """At each of the `levels` of noise: add it, denoise, and return to the two observations.

    Each seed gives another sample. Without the `prior`, only the last of those steps is taken.
    """
    if not isinstance(levels, int) or levels < 1:
        raise InputError(f"Diffusion: levels must be a whole number from 1 up, not {levels!r}.")
    hs, valid = observation.hs, observation.valid_hs
    mean, deviation = moments(hs, valid)
    bands = CONTRAST * (hs - mean) / deviation
    pivots = scipy.linalg.qr(bands[:, valid].T.cpu(), mode="r", pivoting=True)[1]
    coarse = bands[sorted((int(pivots[k % len(pivots)]) for k in range(3)), reverse=True)]

    # The PAN, less what the three bands cannot explain of it, is a mixture of them.
    seen = observation.degrade(observation.pan)
    level, contrast = moments(seen, valid)
    pan, seen = (CONTRAST * (image - level) / contrast for image in (observation.pan, seen))
    weights = _regression(seen[None], coarse, valid)[0, :, None, None]
    pan = pan - observation.interpolate(seen - (weights * coarse).sum(0))
    degrade = degrader(pan.shape, observation.ratio, observation.sensor.mtf_gain, observation.phase)

    def agreeing(guess: Tensor, sigma: float) -> Tensor:
        """The picture near `guess` whose degradation is `coarse`, and whose mixture is `pan`."""

        def misfit(x: Tensor, y: Tensor | float, p: Tensor | float) -> Tensor:
            cube_part = observation.ratio**2 * degrade.T(degrade(x) - y)
            return cube_part + weights * ((weights * x).sum(0) - p)

        def system(x: Tensor) -> Tensor:
            return misfit(x, 0, 0) + (TRUSTED / sigma) ** 2 * x

        return guess - conjugate_gradients(system, misfit(guess, coarse, pan), lambda r: r, 20, 3)

    smooth = observation.interpolate(coarse)
    picture = agreeing(smooth, FIRST_NOISE)
    random = torch.Generator().manual_seed(observation.seed)
    sigmas = FIRST_NOISE * (LAST_NOISE / FIRST_NOISE) ** torch.linspace(0, 1, levels)
    for sigma in track(sigmas.tolist(), "Diffusion: noise levels"):
        if prior:
            noise = torch.randn(picture.shape, generator=random).to(picture)
            with fast_precision(picture.device):
                picture = denoise(picture + sigma * noise, sigma, model)
        picture = agreeing(picture, sigma)
    mixtures = _regression(hs - mean, coarse, valid)
    return observation.interpolate().add_(torch.tensordot(mixtures, picture - smooth, 1))


def denoise(picture: Tensor, sigma: float, model: str | Path = MODEL) -> Tensor:
    """A diffusion model's estimate of a picture without its Gaussian noise.

    Args:
        picture: A (3, y, x) tensor of any size, whose clean values lie between -1 and 1.
        sigma: The noise's standard deviation.
        model: A `DDPMPipeline` that predicts the noise: its name on Hugging Face, or its folder.

    Examples:
        >>> ps.denoise(0.1 * torch.randn(3, 20, 20), 0.1).shape
        torch.Size([3, 20, 20])
    """
    pipeline = _pipeline(pretrained.locate(model, "model_index.json"))
    unet, kept = pipeline.unet.to(picture.device), pipeline.scheduler.alphas_cumprod
    step = int((((1 - kept) / kept).sqrt() - sigma).abs().argmin())
    multiple = 2 ** (len(unet.config.block_out_channels) - 1)

    def cleaned(rows: slice, columns: slice) -> Tensor:
        part = picture[:, rows, columns]
        _, height, width = part.shape
        padded = reflect(part, (0, -height % multiple), (0, -width % multiple))[None]
        scaled = (padded / (1 + sigma**2) ** 0.5).contiguous(memory_format=torch.channels_last)
        return part - sigma * unet(scaled, step).sample[0, :, :height, :width]

    return fill_by_tiles(torch.empty_like(picture), cleaned, _TILE, _OVERLAP)


@functools.lru_cache(maxsize=1)
def _pipeline(folder: Path) -> Any:
    from diffusers import DDPMPipeline
    from diffusers.utils import logging

    logging.disable_progress_bar()
    try:
        pipeline = DDPMPipeline.from_pretrained(folder, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} cannot be read as a DDPMPipeline: {error}") from error
    unet = pipeline.unet.config
    if (unet.in_channels, unet.out_channels) != (3, 3) or (
        pipeline.scheduler.config.prediction_type != "epsilon"
    ):
        raise InputError(f"{folder} must predict the noise in a picture of three colours.")
    pipeline.unet.to(memory_format=torch.channels_last)
    return pipeline


def _regression(images: Tensor, on: Tensor, valid: Tensor) -> Tensor:
    """The (image, regressor) weights of least squares; small ones, where regressors are alike."""
    x, y = on[:, valid], images[:, valid]
    ridge = 1e-3 * CONTRAST**2 * x.shape[1] * torch.eye(len(x), device=x.device)
    return torch.linalg.solve(x @ x.T + ridge, x @ y.T).T
