"""y = exposure · vignette · crop(PSF ∗ x) + dark level, fitted to a few pairs.

The PSF has about four times as many unknowns as a measurement has pixels. What pins it down is
that light is never negative. So ADMM finds it, as it would a lensless picture, with the roles of
PSF and image swapped.
"""

import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.fft import irfft2, rfft2

_STEPS = 150
_TO_PREDICTION, _TO_POSITIVE = 0.3, 0.2  # ADMM's weights


def fitted_camera(y: Tensor, x: Tensor, grid: list[int]) -> dict[str, Tensor]:
    """Each channel's `psf` on that grid, `vignette` and `offset`. The exposures average 1."""
    count, channels, height, width = y.shape
    sensor, spectra = (..., slice(height), slice(width)), rfft2(x, grid)
    power = spectra.abs().square().sum(dim=0)
    pull = _TO_POSITIVE * power.mean(dim=(1, 2), keepdim=True) + 1e-30
    down, across = torch.meshgrid(*(torch.linspace(-1, 1, n) for n in y.shape[2:]), indexing="ij")
    smooth = [down**0, down, across, down**2, down * across, across**2, (down**2 + across**2) ** 2]
    shapes = torch.stack(smooth)

    vignette, dark = torch.ones_like(y[0]), 0.8 * y.amin(dim=(0, 2, 3))[:, None, None]
    exposure, psf = y.new_ones(count, 1, 1, 1), y.new_zeros(channels, *grid)
    gains, psf_debt, light_debt = rfft2(psf), torch.zeros_like(psf), torch.zeros_like(y)
    for step in range(_STEPS):
        if step >= 10 and step % 5 == 0:
            light = irfft2(spectra * rfft2(psf), grid)[sensor]
            vignette, dark = _shading(exposure * light, y, shapes)
            light = light * vignette
            exposure = ((y - dark) * light).sum((1, 2, 3), True)
            exposure = exposure / light.square().sum((1, 2, 3), True).clamp_min(1e-30)
            exposure = (exposure / exposure.mean()).nan_to_num(1).clamp(0.1, 10)
        # Beside the sensor the light is whatever was predicted; on it, it leans towards y.
        everywhere, factor = irfft2(spectra * gains, grid), exposure * vignette
        predicted = everywhere[sensor] + light_debt
        light = (factor * (y - dark) + _TO_PREDICTION * predicted) / (factor**2 + _TO_PREDICTION)
        light_debt = predicted - light
        everywhere[sensor] = light - light_debt
        matched = (spectra.conj() * rfft2(everywhere)).sum(dim=0)
        gains = (matched + pull * rfft2(psf - psf_debt)) / (power + pull)
        free = irfft2(gains, grid) + psf_debt
        psf, psf_debt = free.clamp_min(0), free.clamp_max(0)
    return {"psf": psf, "vignette": vignette, "offset": dark}


def _shading(light: Tensor, y: Tensor, shapes: Tensor) -> tuple[Tensor, Tensor]:
    """By least squares, for each channel: a sum of the smooth `shapes`, and a constant."""
    terms = torch.cat([light[:, :, None] * shapes, torch.ones_like(light[:, :, None])], dim=2)
    terms, y = terms.permute(1, 2, 0, 3, 4).flatten(2), y.movedim(1, 0).flatten(1)[..., None]
    weights = (torch.linalg.pinv((terms @ terms.mT).double()) @ (terms @ y).double()).float()
    return torch.tensordot(weights[:, :-1, 0], shapes, 1), weights[:, -1:]


def support_of(x: Tensor) -> Tensor:
    """1 where the targets vary, and nearly 0 where they do not. It shows no picture."""
    variance = x.var(dim=0, correction=0).mean(dim=0).numpy()
    spread = torch.from_numpy(gaussian_filter(variance, 0.7)).sqrt()
    return (1.5 * spread / spread.mean().clamp_min(1e-30)).clamp(0.05, 1)[None]
