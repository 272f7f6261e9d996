"""The structural similarity index (Wang et al. 2004), as a score and as a loss."""

from torch import Tensor

WINDOW = 7


def _window_sum(images: Tensor, dim: int) -> Tensor:
    """Sum 7 neighbours in four additions: 7 = 4 + 2 + 1."""
    n = images.shape[dim] - WINDOW + 1
    twos = images.narrow(dim, 0, n + 4) + images.narrow(dim, 1, n + 4)
    fours = twos.narrow(dim, 0, n) + twos.narrow(dim, 2, n)
    return fours.add_(twos.narrow(dim, 4, n)).add_(images.narrow(dim, 6, n))


def _window_mean(images: Tensor) -> Tensor:
    return _window_sum(_window_sum(images, -2), -1).div_(WINDOW**2)


def ssim(estimate: Tensor, target: Tensor, data_range: float = 1.0) -> Tensor:
    """SSIM of each image in (N, C, H, W): uniform 7×7 windows, as in scikit-image and fastMRI."""
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    # With s = a + b and d = a − b: 2ab = (s² − d²)/2 and a² + b² = (s² + d²)/2.
    total, gap = estimate + target, estimate - target
    total_mean2, gap_mean2 = _window_mean(total).square(), _window_mean(gap).square()
    total_variance = _window_mean(total.square()) - total_mean2
    gap_variance = _window_mean(gap.square()) - gap_mean2
    brightness = 1 - 2 * gap_mean2 / (total_mean2 + gap_mean2 + 2 * c1)
    structure = 1 - 2 * gap_variance / (total_variance + gap_variance + 2 * c2 / unbiased)
    return (brightness * structure).mean((1, 2, 3))
