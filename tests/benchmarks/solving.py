"""`solve` with no tuning, beside TV and Wiener filters that are tuned on validation pictures.

make .venv/deepinv && python tests/benchmarks/solving.py [PICTURES [SIDE [NOISE]]]
python tests/benchmarks/solving.py time
"""

import ast
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from helpers.instruments import manual_example
from illposed import recovery
from illposed.evidence import effect
from illposed.recovery.psf import convolving
from illposed.recovery.tasks.crops import random_crops
from illposed.recovery.tasks.photos import photos_by_author


def crops(part, count, side):
    """Grey crops, each by another validation (1) or test (2) author."""
    return random_crops(photos_by_author()[part], count, side, 0)[0].mean(dim=1, keepdim=True)


def gaussian(sigma=1.6):
    line = torch.exp(-(torch.arange(-6.0, 7) ** 2) / (2 * sigma**2))
    return line[:, None] * line / line.sum() ** 2


def operators(side):
    """Each as the function that simulates it, and as `solve` is told it."""
    pixels = torch.rand(side, side, generator=torch.Generator().manual_seed(0)) < 0.3
    matrix, columns = recovery.patch_matrix(0.25), recovery.column_mask(side, 4, 0.08)
    radon = manual_example("CT")["scanner"](side, side // 4)

    blur = convolving(gaussian()[None], (1, side, side), (side, side))

    def kspace(x):
        return torch.fft.fftshift(torch.fft.fft2(x, norm="ortho"), (-2, -1)) * columns

    def patches(x):
        return recovery.measure_patches(x, matrix)

    def views(x):
        return radon(x) / side**0.5

    return {
        "blur": (blur, blur),
        "missing pixels": (lambda x: x * pixels, recovery.Operator(mask=pixels)),
        "patches": (patches, recovery.Operator(matrix=matrix)),
        "Fourier mask": (kspace, kspace),
        "sparse CT": (views, views),
    }


def measured(A, x, noise):
    y, random = A(x), torch.Generator().manual_seed(1)
    return y + noise * torch.randn(y.shape, dtype=y.dtype, generator=random) * (A(x + 1) != 0)


def psnr(estimate, x):
    return -10 * (estimate - x).square().mean(dim=(1, 2, 3)).log10()


def adjoint_of(A, x):
    back = torch.func.vjp(A, x)[1]
    return lambda y: back(y)[0]


def norm_of(A, x):
    back, v = adjoint_of(A, x), torch.rand_like(x)
    for _ in range(20):
        v = back(A(v / v.norm()))
    return float(v.norm()) ** 0.5


def total_variation(A, y, like, weight, steps=600):
    """½‖Ax − y‖² + weight·TV(x) with x ≥ 0, by Chambolle and Pock's method."""

    def slopes(x):
        pad = torch.nn.functional.pad
        return torch.stack([pad(x.diff(dim=2), (0, 0, 0, 1)), pad(x.diff(dim=3), (0, 1))])

    back, gathered, size = adjoint_of(A, like), adjoint_of(slopes, like), norm_of(A, like[:1])
    rate = 0.1 / weight
    x = ahead = torch.full_like(like, 0.5)
    p, q, of_data, of_slopes = 0 * y, 0 * slopes(x), 0.45 / rate / size**2, 0.45 / rate / 8
    for _ in range(steps):
        p = (p + of_data * (A(ahead) - y)) / (1 + of_data)
        q = q + of_slopes * slopes(ahead)
        q = q / (q[0].hypot(q[1]) / weight).clamp_min(1)
        before, x = x, (x - rate * (back(p) + gathered(q))).clamp_min(0)
        ahead = 2 * x - before
    return x


def deepinvs_tv(A, y, like, weight):
    from helpers.real_deepinv import deepinv

    def real(x):
        return torch.view_as_real(A(x)) if y.is_complex() else A(x)

    physics = deepinv.physics.LinearPhysics(real, adjoint_of(real, like))
    solver = deepinv.optim.FISTA(
        data_fidelity=deepinv.optim.L2(),
        prior=deepinv.optim.TVPrior(n_it_max=10),
        lambda_reg=weight,
        stepsize=0.95 / norm_of(A, like[:1]) ** 2,
        max_iter=500,
    )
    start = torch.full_like(like, 0.5)
    return solver(torch.view_as_real(y) if y.is_complex() else y, physics, init=(start, start))


def wiener(_, y, like, balance):
    from skimage.restoration import wiener

    wide = np.pad(y[:, 0], ((0, 0), (6, 6), (6, 6)), "linear_ramp")
    found = np.stack([wiener(each, gaussian().numpy(), balance, clip=False) for each in wide])
    return torch.from_numpy(found[:, None, 6:-6, 6:-6])


def compare(count=24, side=64, noise=0.01):
    validation, test, gains = crops(1, 8, side), crops(2, count, side), []
    for name, (A, given) in operators(side).items():
        known, y = measured(A, validation, noise), measured(A, test, noise)

        def best(method, settings, A=A, known=known):
            scores = [psnr(method(A, known, validation, s), validation).mean() for s in settings]
            return settings[np.argmax(scores)]

        weight = best(total_variation, noise * np.geomspace(0.03, 1.5, 7))
        runs = {
            "solve": (recovery.solve, y, given, test.shape[1:]),
            "solve with TV": (partial(recovery.solve, prior="TV"), y, given, test.shape[1:]),
            "tuned TV": (total_variation, A, y, test, weight),
            "deepinv's TV": (
                deepinvs_tv,
                A,
                y,
                test,
                best(deepinvs_tv, weight * 2.0 ** np.arange(3)),
            ),
        }
        if name == "blur":
            runs["Wiener"] = wiener, A, y, test, best(wiener, np.geomspace(1e-3, 1, 10))
        scores = {}
        for method, (function, *arguments) in runs.items():
            started = time.perf_counter()
            scores[method] = psnr(torch.as_tensor(np.asarray(function(*arguments))), test)
            took = (time.perf_counter() - started) / count
            print(f"{name:15}{method:14}{scores[method].mean():6.2f} dB{took:6.2f} s", flush=True)
        rival = max(("tuned TV", "deepinv's TV"), key=lambda each: scores[each].mean())
        gains.append((scores["solve"] - scores[rival]).numpy())
        print(
            f"  over {rival}, {weight:.2g}:",
            effect(dict(enumerate(gains[-1])), unit="picture").text(),
        )
    print("Mean gain:", effect(dict(enumerate(np.mean(gains, axis=0))), unit="picture").text())


def times(side=256):
    x = torch.nn.functional.interpolate(crops(2, 1, 128), side, mode="bicubic")
    for name, (A, given) in operators(side).items():
        y, started = measured(A, x, 0.01), time.perf_counter()
        recovery.solve(y, given, x.shape[1:])
        print(f"{name:15}{time.perf_counter() - started:6.1f} s", flush=True)


if __name__ == "__main__":
    times() if sys.argv[1:] == ["time"] else compare(*map(ast.literal_eval, sys.argv[1:]))
