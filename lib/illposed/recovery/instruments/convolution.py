"""Every point of the image casts the same pattern, the PSF, onto a sensor of any size."""

from typing import Any

import torch
from scipy.fft import next_fast_len
from scipy.ndimage import gaussian_filter, uniform_filter
from torch import Tensor
from torch.fft import fft2, ifft, irfft, irfft2, rfft2
from torch.nn.functional import interpolate

from illposed._core.solving import conjugate_gradients
from illposed._core.spilling import MOST_VALUES
from illposed.recovery.instruments.base import Solver, in_parts, shapes_of, to_cosines
from illposed.recovery.instruments.camera import fitted_camera, support_of
from illposed.recovery.linear import Pairs

_PIXELS_TO_FIT = 2**23  # of all the pairs that a cropped PSF is fitted on


class Convolution(Solver):
    """y is the first rows and columns of a circular convolution on the grid of `psf`.

    On the sensor's own grid, light that leaves it wraps around. On a larger one it is lost. A
    camera's y is also multiplied by its `vignette`.
    """

    psf: Tensor  # (C, y, x)

    @classmethod
    def fit(cls, training: Pairs, cropped: bool, rough: bool = False, **view: Any) -> "Convolution":
        """The PSF by least squares, without a way back yet."""
        name = "a convolution, cropped by the sensor" if cropped else "a convolution"
        found = cls(shapes_of(*training) | view | {"name": name}, {})
        y, x = found.seen(training[0]), training[1]
        means = y.mean(dim=0), x.mean(dim=0, keepdim=True)
        grid = lossless_grid(x.shape[2:], y.shape[2:]) if cropped else list(y.shape[2:])
        count = max(8, _PIXELS_TO_FIT // (16 if rough else 1) // (grid[0] * grid[1] * y.shape[1]))
        count = count if cropped or rough else max(count, MOST_VALUES // y[0].numel())
        psf = _fitted_psf(y[:count] - means[0], x[:count] - means[1], grid, 10 if rough else 60)
        found.register_buffer("psf", psf)
        found.register_buffer("offset", means[0] - found.A(means[1])[0])
        return found

    @classmethod
    def of_camera(cls, training: Pairs) -> "Convolution":
        """For a few pairs of real light, which least squares alone would fit with noise."""
        grid = lossless_grid(*(side.shape[2:] for side in training))
        count = min(32, max(8, _PIXELS_TO_FIT // 16 // (grid[0] * grid[1] * training[0].shape[1])))
        tensors = fitted_camera(training[0][:count], training[1][:count], grid)
        form = shapes_of(*training) | {"name": "a convolution, cropped and vignetted"}
        return cls(form, tensors | {"support": support_of(training[1][:256])})

    def residual(self, y: Tensor, estimate: Tensor) -> Tensor:
        """A camera's exposure may differ from frame to frame."""
        if "vignette" in self._buffers:
            light, axes = self.A(estimate), (1, 2, 3)
            shared, own = ((light * each).sum(axes, True) for each in (y - self.offset, light))
            estimate = estimate * (shared / own.clamp_min(1e-30)).clamp(1 / 3, 3)
        return super().residual(y, estimate)

    def _noise(self, residuals: Tensor) -> Tensor:
        """What a camera's model misses is mostly smooth, so slow cosines are trusted less."""
        white = super()._noise(residuals)
        if "vignette" not in self._buffers:
            return white
        power = to_cosines(residuals).square().mean(dim=(0, 1)).clamp_min(1e-30).log()
        power = torch.from_numpy(gaussian_filter(power.numpy(), 2))
        return (white * interpolate(power[None, None], self.x_shape[1:])[0].exp()).sqrt()

    def A(self, x: Tensor) -> Tensor:
        y = _filtered(x, rfft2(self.psf), self.psf.shape[1:], self.y_shape)
        return self._factor("vignette") * y

    def adjoint(self, y: Tensor) -> Tensor:
        y = self._factor("vignette") * y
        return _filtered(y, rfft2(self.psf).conj(), self.psf.shape[1:], self.x_shape)

    def back(self, y: Tensor) -> Tensor:
        """Wiener's filter, with zeros for what the sensor misses."""
        gains, grid = rfft2(self.psf), self.psf.shape[1:]
        down, across = (
            (2 * length * frequencies(side).abs()).round().clamp_max(length - 1).long().to(y.device)
            for length, side, frequencies in zip(
                self.x_shape[1:], grid, (torch.fft.fftfreq, torch.fft.rfftfreq), strict=True
            )
        )
        power = gains.abs().square().unflatten(0, (self.x_shape[0], -1)).sum(dim=1)
        wiener = gains.conj() / (power + self.penalty[:, down][:, :, across])
        return _filtered(y, wiener, grid, self.x_shape)

    def picture(self) -> tuple[str, Tensor]:
        energy = self.psf.square().sum(dim=0)
        waves = fft2(energy)  # the first wave along each axis points at the centre of the light
        turns = [0.5 + float(wave.angle()) / (2 * torch.pi) for wave in (waves[1, 0], waves[0, 1])]
        shift = [round(turn * side) for turn, side in zip(turns, energy.shape, strict=True)]
        return "the PSF", self.psf.mean(dim=0).roll(shift, (0, 1))


def can_be_convolved(y_shape: tuple[int, ...], x_shape: tuple[int, ...]) -> bool:
    return x_shape[0] in (1, y_shape[0]) and y_shape[0] <= 4 and min(y_shape[1:]) > 1


def lossless_grid(*sizes: Any) -> list[int]:
    """On which no two points of these meet by wrapping around."""
    return [next_fast_len(sum(lengths) - 1, real=True) for lengths in zip(*sizes, strict=True)]


def _filtered(images: Tensor, gains: Tensor, grid: Any, shape: tuple[int, ...]) -> Tensor:
    spectra = rfft2(images, grid) * gains
    spectra = spectra.sum(dim=1, keepdim=True) if spectra.shape[1] > shape[0] else spectra
    return irfft(ifft(spectra, dim=2)[:, :, : shape[1]], grid[1])[..., : shape[2]]


def _fitted_psf(y: Tensor, x: Tensor, grid: list[int], steps: int) -> Tensor:
    """H = Σ conj(X)·Y / Σ |X|² at each frequency, which a crop turns into a system to solve."""
    parts = in_parts(y)
    spectra = [rfft2(part, grid) for part in x.split(len(parts[0]))]
    power = sum(part.abs().square().sum(dim=0) for part in spectra)
    assert isinstance(power, Tensor)
    least = 1e-3 * power.median() + 1e-9 * power.mean() + 1e-30

    def matched(measured: Any) -> Tensor:
        pairs = zip(spectra, measured, strict=True)
        return irfft2(sum((X.conj() * rfft2(part, grid)).sum(dim=0) for X, part in pairs), grid)[
            None
        ]

    def system(psf: Tensor) -> Tensor:
        gains = rfft2(psf)
        predicted = (irfft2(X * gains, grid)[..., : y.shape[2], : y.shape[3]] for X in spectra)
        return matched(predicted) + least * psf

    def divided(psf: Tensor) -> Tensor:
        return irfft2(rfft2(psf) / (power + least), grid)

    if grid == list(y.shape[2:]):
        psf = divided(matched(parts))
    else:
        psf = conjugate_gradients(system, matched(parts), divided, steps, axes=3)
    misfit = parts[0] - _filtered(x[: len(parts[0])], rfft2(psf), grid, y.shape[1:])
    noise = misfit.square().sum(dim=(2, 3)).mean(dim=0) * len(y) / max(1, len(y) - 2)
    return _denoised(psf[0], noise[:, None, None] / (power + least))


def _denoised(psf: Tensor, doubt: Tensor) -> Tensor:
    """Drop the frequencies at which the fit is only noise, or the way back would believe them."""
    gains = rfft2(psf)
    share = (gains.abs().square() / doubt.clamp_min(1e-30)).clamp_max(1e6).numpy()
    smooth = torch.from_numpy(uniform_filter(share, (1, 5, 5), mode=("wrap", "wrap", "mirror")))
    return irfft2(gains * (1 - 1.5 / smooth.clamp_min(1.5)), psf.shape[1:])
