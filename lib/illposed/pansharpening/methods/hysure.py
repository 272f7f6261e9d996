"""HySURE: a few spectral signatures, whose maps fit both observations and have little variation.

The sensor's blur and spectral response are estimated from the pair. Borders wrap, so that the
linear step of ADMM is a division in the Fourier domain.
"""

import torch
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import avg_pool2d

from illposed.errors import InputError
from illposed.pansharpening.memory import allocate
from illposed.pansharpening.observation import Observation

_SMOOTHNESS = 10.0  # of the estimated response and blur
_PENALTY = 0.05
_BASIS_TRIALS = 20


def hysure(
    observation: Observation, signatures: int = 10, variation: float = 5e-4, iterations: int = 100
) -> Tensor:
    """Minimise |Y - M·sample(b * Z)|² + |P - rᵀM·Z|² + 2·variation·TV(Z), and return M·Z."""
    scale = float(observation.hs.abs().max()) or 1.0
    hs, pan = observation.hs / scale, observation.pan / (float(observation.pan.abs().max()) or 1.0)
    # The PAN may have units of its own; the two terms weigh alike if both are as bright.
    pan = pan * (hs.abs().mean() / pan.abs().mean().clamp_min(1e-30))
    spectra = hs[:, observation.valid_hs].cpu().double()
    basis = _signatures(spectra, min(signatures, *spectra.shape))
    first = tuple(min(max(round(start), 0), observation.ratio - 1) for start in observation.phase)
    response, blur = _sensor_model(observation, hs, pan, first)
    start = torch.tensordot(torch.linalg.pinv(basis, rtol=1e-4).float().to(hs.device), hs, 1)
    maps = _solve(
        observation.interpolate(start), hs, pan, basis, response, blur, first, variation, iterations
    )
    fused = allocate(observation.shape, hs.device)
    torch.mm((scale * basis).float().to(hs.device), maps.flatten(1), out=fused.flatten(1))
    return fused


def _solve(
    maps: Tensor,
    hs: Tensor,
    pan: Tensor,
    basis: Tensor,
    response: Tensor,
    blur: Tensor,
    first: tuple[int, ...],
    variation: float,
    iterations: int,
) -> Tensor:
    """ADMM with one split variable v, and one multiplier d, for each of b*Z, Z and ∇Z."""
    shape, ratio = pan.shape, len(pan) // hs.shape[1]
    sampled = (..., slice(first[0], None, ratio), slice(first[1], None, ratio))
    inverse = torch.linalg.inv(basis.T @ basis + _PENALTY * torch.eye(basis.shape[1]))
    from_hs = torch.tensordot((inverse @ basis.T).float().to(hs.device), hs, 1)
    keep = (_PENALTY * inverse).float().to(hs.device)
    to_pan = (basis.T @ response).float().to(hs.device)
    pan_step = (to_pan / (to_pan @ to_pan + _PENALTY))[:, None, None]

    transfer = _transfer(blur.float().to(hs.device), shape)
    rows = torch.fft.fftfreq(shape[0], device=hs.device)[:, None]
    columns = torch.fft.rfftfreq(shape[1], device=hs.device)
    laplacian = 4 * (torch.sin(torch.pi * rows) ** 2 + torch.sin(torch.pi * columns) ** 2)
    normal = transfer.abs().square() + 1 + laplacian

    # Each step of Z is solved as a change, whose right side is the sum of Aᵀ(2·d_new - d_old).
    spectrum = rfft2(maps)
    hs_dual, pan_dual = torch.zeros_like(from_hs), torch.zeros_like(pan)
    duals = maps.new_zeros(2, *maps.shape)
    gradient, spread = torch.empty_like(duals), torch.zeros_like(maps)
    for _ in range(iterations):
        target = irfft2(spectrum * transfer, s=shape)[sampled] - hs_dual
        dual = from_hs + torch.tensordot(keep, target, 1) - target
        spread[sampled], hs_dual = 2 * dual - hs_dual, dual

        dual = pan - torch.tensordot(to_pan, maps, 1) + (to_pan @ pan_step[:, 0, 0]) * pan_dual
        side, pan_dual = pan_step * (2 * dual - pan_dual), dual

        for axis in (0, 1):
            torch.sub(maps.roll(-1, axis + 1), maps, out=gradient[axis])
        size = gradient.sub_(duals).square().sum(dim=(0, 1)).sqrt_()
        gradient *= -(variation / _PENALTY / size.clamp_min_(1e-20)).clamp_max_(1)
        change = duals.neg_().add_(gradient, alpha=2)
        for axis in (0, 1):
            side.add_(change[axis].roll(1, axis + 1)).sub_(change[axis])
        duals, gradient = gradient, duals

        spectrum += rfft2(spread).mul_(transfer.conj()).add_(rfft2(side)).div_(normal)
        maps = irfft2(spectrum, s=shape)
    return maps


def _signatures(spectra: Tensor, count: int) -> Tensor:
    """Vertex component analysis: of several random trials, the spectra that span most volume."""
    spectra = spectra[:, :: max(1, spectra.shape[1] // 20_000)]
    mean = spectra.mean(dim=1, keepdim=True)
    centred = spectra - mean
    axes = torch.linalg.eigh(centred @ centred.T)[1].flip(1)[:, : count - 1]
    projected = axes.T @ centred
    height = projected.norm(dim=0).max().expand(1, spectra.shape[1])
    points = torch.cat([projected, height])

    def trial() -> Tensor:
        corners, chosen = points.new_zeros(count, count), []
        corners[-1, 0] = 1
        for column in range(count):
            direction = torch.rand(count, dtype=points.dtype)
            direction -= corners @ (torch.linalg.pinv(corners) @ direction)
            chosen.append(int((direction @ points).abs().argmax()))
            corners[:, column] = points[:, chosen[-1]]
        return mean + axes @ projected[:, chosen]

    trials = [trial() for _ in range(_BASIS_TRIALS)]
    return max(trials, key=lambda basis: float(torch.linalg.slogdet(basis.T @ basis)[1]))


def _sensor_model(
    observation: Observation, hs: Tensor, pan: Tensor, first: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    """The PAN's weight for each band, and the blur between the two grids."""
    ratio = observation.ratio
    bands = torch.from_numpy(observation.sensor.stand_ins_for_pan(observation.wavelengths, len(hs)))
    # After a strong blur of both images, the unknown one no longer matters.
    smooth_pan = _box_mean(pan[None], 9)[0, first[0] :: ratio, first[1] :: ratio]
    smooth = _box_mean(hs[bands], 2 * round(4 / ratio) + 1)
    response = torch.zeros(len(hs), dtype=torch.float64)
    valid = observation.valid_hs
    response[bands] = _smooth_fit(smooth[:, valid].T, smooth_pan[valid], _differences(len(bands)))

    reach = max(ratio - 1, 2)
    side = 2 * reach + 1
    padded = torch.nn.functional.pad(pan[None], (reach,) * 4, mode="replicate")[0]
    windows = padded[first[0] :, first[1] :].unfold(0, side, ratio).unfold(1, side, ratio)
    coarse = torch.tensordot(response.float().to(hs.device), hs, 1)
    steps, identity = _differences(side), torch.eye(side, dtype=torch.float64)
    roughness = torch.cat([torch.kron(steps, identity), torch.kron(identity, steps)])
    blur = _smooth_fit(windows[valid].flatten(1), coarse[valid], roughness)
    if not blur.sum() > 0:
        raise InputError("HySURE finds no relation between the PAN and the cube. Check the pair.")
    return response / blur.sum(), (blur / blur.sum()).view(side, side)


def _smooth_fit(inputs: Tensor, target: Tensor, roughness: Tensor) -> Tensor:
    matrix, values = inputs.cpu().double(), target.cpu().double()
    normal = matrix.T @ matrix + _SMOOTHNESS * roughness.T @ roughness
    return torch.linalg.pinv(normal, hermitian=True) @ (matrix.T @ values)


def _differences(size: int) -> Tensor:
    return torch.eye(size, dtype=torch.float64).diff(dim=0)


def _box_mean(images: Tensor, side: int) -> Tensor:
    return avg_pool2d(images, side, stride=1, padding=side // 2, count_include_pad=False)


def _transfer(blur: Tensor, shape: torch.Size) -> Tensor:
    """The Fourier transform of correlating with the kernel, which is how it was fitted."""
    offsets = len(blur) // 2 - torch.arange(len(blur), device=blur.device)
    places = torch.meshgrid(offsets % shape[0], offsets % shape[1], indexing="ij")
    return rfft2(blur.new_zeros(shape).index_put_(places, blur, accumulate=True))
