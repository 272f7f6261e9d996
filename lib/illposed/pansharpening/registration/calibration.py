"""Estimating the cube's blur and registration from the pair itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage, optimize
from torch import Tensor

from illposed.pansharpening import resampling
from illposed.pansharpening.filters import gaussian
from illposed.pansharpening.observation import Observation
from illposed.pansharpening.registration.clouds import find_clouds, rough_shift
from illposed.pansharpening.sensor import Sensor

_SIDE = 64  # HS pixels of the window that is used
_RIM = 2  # HS pixels
_FEWEST_COMPONENTS, _COMPONENTS, _EDGES_PER_COMPONENT = 5, 12, 8
_GAINS = (0.005, 0.8)
_MOST_UNEXPLAINED = 0.7
_BEYOND_CHANCE = 6.0
_NOISY = 0.22  # unexplained
_NEGLIGIBLE = 0.001  # unexplained
_BEYOND_RANGE = 3.0  # all bands explain a PAN this many times better only if it sees them
_LEAST_NOISY_GAIN = 0.05
_UNKNOWN = 0.1  # the unexplained share where none can be measured: that of a good real pair
_STOPPED = "Calibration stopped at its limit, {}. Check the pair's ratio and registration."
_ROUGH = "The pair has few valid pixels. Its shift is a rough one, and the stated blur is used."
_FAILED = "Calibration failed, as {}. The stated blur and registration are used."


@dataclass(frozen=True)
class Calibration:
    """`unexplained` is the share of the PAN's edges that the bands do not account for."""

    sensor: Sensor
    unexplained: float
    problem: str = ""  # a sentence, if it failed or stopped at a bound
    is_measured: bool = True


def calibrate(observation: Observation) -> Sensor:
    """The sensor that `calibration` finds."""
    height, width = observation.valid_hs.shape
    pair = (
        observation
        if max(height, width) <= 128
        else observation.window(*_busiest_window(observation))
    )
    clouds = find_clouds([pair])
    return calibration(clouds.hidden(pair) if clouds else pair).sensor


def calibration(
    observation: Observation, view: Callable[[Tensor], Tensor] = Tensor.detach
) -> Calibration:
    """The MTF gain and phase under which the bands best explain the degraded PAN's edges.

    A pair that is too small, or whose images are unrelated, keeps the sensor that it came with.
    Both are compared through the linear filter `view`, on the HS grid.
    """
    found = _calibration(observation, view)
    if found.unexplained < _NOISY:
        return found
    # Noise rules the finest edges, and a shift can fit those by chance.
    calmer = _calibration(observation, lambda images: gaussian(view(images), 1))
    if calmer.unexplained > 0.6 * found.unexplained:
        return found
    sensor = replace(calmer.sensor, mtf_gain=max(calmer.sensor.mtf_gain, _LEAST_NOISY_GAIN))
    return replace(calmer, sensor=sensor, unexplained=found.unexplained)


def _calibration(observation: Observation, view: Callable[[Tensor], Tensor]) -> Calibration:
    """Bands beyond the PAN's stated range add noise, and may lie elsewhere. But if the PAN does
    see them, a wrong blur and shift can make up for their absence.
    """
    bands = np.arange(len(observation.hs))
    stated = bands[observation.bands_like_pan(observation.wavelengths)]
    found = _fitted(observation, view, stated)
    if len(stated) == len(bands) or not found.is_measured or found.unexplained < _NEGLIGIBLE:
        return found
    wider = _fitted(observation, view, bands)
    if _BEYOND_RANGE * wider.unexplained > found.unexplained:
        return found
    return replace(wider, unexplained=found.unexplained)  # the pair is still not as stated


def _fitted(
    observation: Observation, view: Callable[[Tensor], Tensor], used: np.ndarray
) -> Calibration:
    ratio, sensor = observation.ratio, observation.sensor
    rows, columns = _busiest_window(observation)
    fine = (slice(part.start * ratio, part.stop * ratio) for part in (rows, columns))
    hs, pan = observation.hs[:, rows, columns].cpu(), observation.pan[tuple(fine)].cpu().double()
    valid = observation.valid_hs[rows, columns].cpu().numpy()
    # The blur of the outermost pixels reaches beyond the window, and that of others into nodata.
    inner = ndimage.binary_erosion(np.ones_like(valid), iterations=_RIM) & ndimage.binary_erosion(
        valid
    )
    down, across = inner[1:] & inner[:-1], inner[:, 1:] & inner[:, :-1]
    components = min(_COMPONENTS, (down.sum() + across.sum()) // _EDGES_PER_COMPONENT)
    if components < _FEWEST_COMPONENTS:
        if (shift := rough_shift(observation)).any():
            row, column = (observation.phase + shift).tolist()
            return Calibration(replace(sensor, phase=(row, column)), _UNKNOWN, _ROUGH, False)
        cause = "the pair has too few valid pixels"
        return Calibration(sensor, _UNKNOWN, _FAILED.format(cause), False)

    def edges(coarse: Tensor) -> np.ndarray:
        images = view(coarse).numpy()
        steps = np.diff(images, axis=-2)[..., down], np.diff(images, axis=-1)[..., across]
        return np.concatenate(steps, axis=-1)

    bands = edges(hs[used].double())
    _, sizes, basis = np.linalg.svd(bands, full_matrices=False)
    basis = basis[sizes > 1e-6 * sizes[0]][:components]

    def unexplained(settings: np.ndarray) -> np.ndarray:
        row, column, log_gain = settings.tolist()
        target = edges(resampling.degrade(pan, ratio, math.exp(log_gain), (row, column)))
        return (target - (basis @ target) @ basis) / (np.linalg.norm(target) or 1.0)

    stated = np.array([*observation.phase, math.log(np.clip(sensor.mtf_gain, *_GAINS))])
    starts = [stated + 0.75 * ratio * np.array([i, j, 0]) for i in (0, -1, 1) for j in (0, -1, 1)]
    lowest, highest = (
        [*(stated[:2] + way * 2 * ratio), math.log(gain)]
        for way, gain in zip((-1, 1), _GAINS, strict=True)
    )
    start = min(starts, key=lambda settings: np.linalg.norm(unexplained(settings)))
    found = optimize.least_squares(
        unexplained, start, bounds=(lowest, highest), xtol=1e-3, ftol=1e-3, max_nfev=12
    )
    left = 2 * float(found.cost)
    if not 0 < left < _MOST_UNEXPLAINED:
        cause = f"the bands leave {left:.0%} of the PAN's edges unexplained"
        cause = cause if left else "the PAN has no edges"
        return Calibration(sensor, min(left, _MOST_UNEXPLAINED) or _UNKNOWN, _FAILED.format(cause))
    # At ratio 6, a gain that is 5% off would pass for a PAN of half the sharpness.
    row, column, log_gain = found.x.tolist()
    if not _is_worse(unexplained(np.array([row, column, stated[2]])), found.fun):
        log_gain = stated[2]
    room = np.minimum(found.x - lowest, highest - found.x)
    limits = []
    if room[:2].min() < 0.05:
        limits.append("a shift of two HS pixels")
    if room[2] < 0.05:
        limits.append(f"an MTF gain of {math.exp(log_gain):.2g}")
    sensor = replace(sensor, mtf_gain=math.exp(log_gain), phase=(row, column))
    return Calibration(sensor, left, _STOPPED.format(" and ".join(limits)) if limits else "")


def _is_worse(errors: np.ndarray, best: np.ndarray) -> bool:
    """Beyond chance. A few bright objects can hold most of the error, and then only they count."""
    squares = np.square(best)
    counted = squares.sum() ** 2 / np.square(squares).sum()
    return counted * math.log(np.square(errors).sum() / squares.sum()) > _BEYOND_CHANCE


def _busiest_window(observation: Observation) -> tuple[slice, slice]:
    ratio, valid = observation.ratio, observation.valid_hs
    coarse = observation.pan[ratio // 2 :: ratio, ratio // 2 :: ratio]
    activity = (coarse - coarse.roll(1, 0)).abs().sqrt() * valid
    side = [min(_SIDE, length) for length in valid.shape]
    totals = torch.nn.functional.avg_pool2d(activity[None], side, stride=8)[0]
    top, left = (8 * int(n) for n in np.unravel_index(int(totals.argmax()), totals.shape))
    return slice(top, top + side[0]), slice(left, left + side[1])
