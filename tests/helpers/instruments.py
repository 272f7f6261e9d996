"""Smooth pictures, and instruments in plain NumPy and SciPy."""

from pathlib import Path

import numpy as np
import torch
from illposed.recovery.tasks.task import Split, Task, as_images
from scipy import ndimage, signal


def pictures(count, height, width, seed=0):
    noise = np.random.default_rng(seed).standard_normal((count, height, width))
    x = ndimage.gaussian_filter(noise, (0, 2, 2)) + 0.1 * ndimage.gaussian_filter(
        noise, (0, 0.6, 0.6)
    )
    return (0.5 + 0.15 * x / x.std()).clip(0, 1)


def spots(side, seed=0):
    psf = np.random.default_rng(seed).random((side, side)) ** 20
    return psf / psf.sum()


def blurred(x, psf, noise=1e-3, seed=0):
    y = signal.fftconvolve(x, psf[None], axes=(1, 2))
    return y + noise * np.random.default_rng(seed).standard_normal(y.shape)


def kspace(x):
    """Half of the columns, of images with a phase that is random and smooth."""
    random, width = np.random.default_rng(0), x.shape[2]
    columns = (random.random(width) < 0.35) | (abs(np.fft.fftfreq(width, 1 / width)) < 4)
    offset, slope = random.uniform(-3, 3, (2, len(x), 1, 1))
    phase = offset + 0.3 * slope * np.sin(2 * np.pi * np.arange(width) / width)
    return np.fft.fft2(x * np.exp(1j * phase)) * columns, columns


def task_of(y, x):
    """The last fifth is tested, and the tenth before it validates."""
    length = y.shape[1] if y.ndim == 2 else None
    y, x = (as_images(torch.from_numpy(np.ascontiguousarray(side))).float() for side in (y, x))
    first, second = round(0.7 * len(x)), round(0.8 * len(x))
    names = list(map(str, range(len(x))))
    parts = (slice(first), slice(first, second), slice(second, None))
    return Task("made up", *(Split(y[p], x[p], names[p]) for p in parts), "", y_length=length)


def psnr(estimate, x):
    errors = (np.asarray(estimate).squeeze() - np.asarray(x).squeeze()) ** 2
    return float(-10 * np.log10(errors.reshape(len(errors), -1).mean(axis=1)).mean())


def manual_example(heading):
    """What the first code under that heading of docs/solving.md defines."""
    text = (Path(__file__).parents[2] / "docs/solving.md").read_text("utf-8")
    space = {}
    exec(text.partition(f"# {heading}\n")[2].partition("```python")[2].partition("```")[0], space)
    return space
