"""The prior of `solve`: one small U-Net that removes Gaussian noise from photographs."""

from functools import cache
from itertools import pairwise

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from illposed._core.paths import bundled
from illposed.recovery.networks.frame import silent

WEIGHTS = bundled("models") / "denoiser.safetensors"
_WIDTHS, _BLOCKS = (48, 64, 96), (1, 2, 2)  # at a half, a quarter and an eighth of the size


def _convolution(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)


class _Block(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(_convolution(width, width), nn.ReLU(True), _convolution(width, width))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class Denoiser(nn.Module):
    """From (N, 4, H, W), three colours and the noise's deviation, to the three colours.

    It has no biases, so scaling the input scales the result, and units do not matter.
    """

    def __init__(self) -> None:
        super().__init__()

        def blocks(level: int) -> nn.Module:
            return nn.Sequential(*(_Block(_WIDTHS[level]) for _ in range(_BLOCKS[level])))

        self.first, self.last = _convolution(16, _WIDTHS[0]), silent(_convolution(_WIDTHS[0], 12))
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, 2, bias=False) for a, b in pairwise(_WIDTHS))
        self.up = nn.ModuleList(_convolution(b, 4 * a, 1) for a, b in pairwise(_WIDTHS))
        self.before = nn.ModuleList(map(blocks, range(3)))
        self.after = nn.ModuleList(map(blocks, range(2)))

    def forward(self, seen: Tensor) -> Tensor:
        height, width = seen.shape[2:]
        padded = functional.pad(seen, (0, -width % 8, 0, -height % 8), mode="replicate")
        # Without the local brightness, so that bfloat16 keeps the fine detail in training.
        level = functional.avg_pool2d(padded[:, :3], 9, 1, 4, count_include_pad=False)
        inputs = 4 * torch.cat([padded[:, :3] - level, padded[:, 3:]], dim=1)
        inputs = functional.pixel_unshuffle(inputs, 2).contiguous(memory_format=torch.channels_last)
        maps = [self.before[0](self.first(inputs))]
        for down, before in zip(self.down, self.before[1:], strict=True):
            maps.append(before(down(maps[-1])))
        for up, after in zip(self.up[::-1], self.after[::-1], strict=True):
            maps.append(after(functional.pixel_shuffle(up(maps.pop()), 2) + maps.pop()))
        change = functional.pixel_shuffle(self.last(maps[0]), 2).float() / 4
        return seen[:, :3] + change[..., :height, :width]


@torch.no_grad()
def denoised(images: Tensor, sigma: Tensor) -> Tensor:
    """(N, C, H, W), with a `sigma` of (N, 1, 1, 1). Unless C is 3, each channel is a grey image."""
    _, channels, *size = images.shape
    colours = images if channels == 3 else images.reshape(-1, 1, *size).expand(-1, 3, -1, -1)
    level = sigma.repeat_interleave(len(colours) // len(images), 0).expand(-1, 1, *size)
    clean = _trained(images.device)(torch.cat([colours, level], dim=1))
    return clean if channels == 3 else clean.mean(dim=1).view(images.shape)


@cache
def _trained(device: torch.device) -> Denoiser:
    with torch.device("meta"):
        network = Denoiser()
    network.load_state_dict(load_file(WEIGHTS), assign=True)
    return network.to(device, torch.float32, memory_format=torch.channels_last)  # type: ignore[call-overload]
