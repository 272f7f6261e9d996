"""TRUST's rivals, from their papers' descriptions, and two controls of ours.

U-Net (Ronneberger et al. 2015), TransUNet (Chen et al. 2021) and Restormer (Zamir et al. 2022).
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from illposed.recovery.networks.frame import (
    PATCH,
    Shape,
    double_convolution,
    padded,
    shrink,
    silent,
)

_STEM_CHANNELS = 2  # for each channel of the image

BLOCKS, HEADS, REFINING = (4, 6, 6, 8), (1, 2, 4, 8), 4  # at depth 12
EXPANSION = 2.66


class UNet(nn.Module):
    """Four poolings down, four transposed convolutions up, and a skip at every scale."""

    def __init__(self, y_shape: Shape, x_shape: Shape, channels: int) -> None:
        super().__init__()
        self.size = (padded(x_shape[1]), padded(x_shape[2]))
        widths = [channels * 2**level for level in range(5)]
        inputs = [y_shape[0], *widths[:-1]]
        self.down = nn.ModuleList(map(double_convolution, inputs, widths))
        self.bottleneck: nn.Module = nn.Identity()
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[-2::-1])
        self.merge = nn.ModuleList(double_convolution(2 * n, n) for n in widths[-2::-1])
        self.head = silent(nn.Conv2d(channels, x_shape[0], 1))

    def forward(self, z: Tensor) -> Tensor:
        z, skips = shrink(z, self.size), []
        for level, block in enumerate(self.down):
            z = block(functional.max_pool2d(z, 2) if level else z)
            skips.append(z)
        z = self.bottleneck(skips.pop())
        for up, merge in zip(self.up, self.merge, strict=True):
            z = merge(torch.cat([up(z), skips.pop()], 1))
        return self.head(z)


class TokenMixer(nn.Module):
    """Transformer blocks over the positions of a feature map."""

    def __init__(self, width: int, tokens: int, blocks: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.02 * torch.randn(tokens, width))
        self.blocks = nn.Sequential()
        for _ in range(blocks):
            self.blocks.append(
                nn.TransformerEncoderLayer(
                    width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
                )
            )
        self.norm = nn.LayerNorm(width)

    def forward(self, z: Tensor) -> Tensor:
        tokens = self.blocks(z.flatten(2).mT + self.positions)  # (N, token, width)
        return self.norm(tokens).mT.reshape(z.shape)


class TransUNet(UNet):
    """A U-Net with a transformer at the bottleneck: nine blocks when TRUST's depth is twelve."""

    def __init__(self, y_shape: Shape, x_shape: Shape, channels: int, depth: int) -> None:
        super().__init__(y_shape, x_shape, channels)
        tokens = math.prod(self.size) // PATCH**2
        self.bottleneck = TokenMixer(16 * channels, tokens, max(1, math.ceil(0.75 * depth)))


class PatchMLP(nn.Module):
    """Each patch alone becomes a token, passes residual MLPs, and becomes pixels again."""

    def __init__(self, y_shape: Shape, x_shape: Shape, depth: int, width: int) -> None:
        super().__init__()
        self.grid = (padded(x_shape[1]) // PATCH, padded(x_shape[2]) // PATCH)
        self.embed = nn.Conv2d(y_shape[0], width, PATCH, PATCH)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 2 * width),
                nn.GELU(),
                silent(nn.Linear(2 * width, width)),
            )
            for _ in range(depth)
        )
        self.head = silent(nn.Linear(width, x_shape[0] * PATCH**2))

    def forward(self, z: Tensor) -> Tensor:
        tokens = shrink(self.embed(z), self.grid).movedim(1, -1)  # (N, y, x, width)
        for block in self.blocks:
            tokens = tokens + block(tokens)
        return nn.functional.pixel_shuffle(self.head(tokens).movedim(-1, 1), PATCH)


class StemUNet(nn.Module):
    """A U-Net behind one linear map from each patch of y to a patch of pixels."""

    def __init__(self, y_shape: Shape, x_shape: Shape, channels: int, width: int) -> None:
        super().__init__()
        planes = _STEM_CHANNELS * x_shape[0]
        self.stem = nn.Sequential(
            nn.Conv2d(y_shape[0], width, PATCH, PATCH),
            nn.Conv2d(width, planes * PATCH**2, 1),
            nn.PixelShuffle(PATCH),
        )
        self.unet = UNet((planes, *x_shape[1:]), x_shape, channels)

    def forward(self, z: Tensor) -> Tensor:
        return self.unet(self.stem(z))


class LocalProjection(nn.Module):
    """Layer normalisation, a 1×1 convolution, then a 3×3 one on each channel alone."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(inputs)
        self.mix = nn.Linear(inputs, outputs, bias=False)
        self.local = nn.Conv2d(outputs, outputs, 3, padding=1, groups=outputs, bias=False)

    def forward(self, z: Tensor, parts: int) -> Iterator[Tensor]:
        """(N, y, x, channel) to equal parts, (N, pixel, channel). Slices of one result are slow."""
        z, mixes, filters = self.norm(z), self.mix.weight, self.local.weight
        for mix, local in zip(mixes.chunk(parts), filters.chunk(parts), strict=True):
            mixed = functional.linear(z, mix).permute(0, 3, 1, 2)
            filtered = functional.conv2d(mixed, local, padding=1, groups=len(local))
            yield filtered.permute(0, 2, 3, 1).flatten(1, 2)


def _cosines(first: Tensor, second: Tensor) -> Tensor:
    """Between their columns. Dividing the small result is faster than normalising the maps."""
    rows, columns = ((z.mT @ z).diagonal(0, -2, -1).clamp_min(1e-24) for z in (first, second))
    return first.mT @ second * rows.rsqrt()[..., None] * columns.rsqrt()[..., None, :]


class ChannelTransformer(nn.Module):
    """Attention between channels, whose cost is linear in the pixels, then a gated layer."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        hidden = 8 * math.ceil(EXPANSION * width / 8)
        self.query_key_value = LocalProjection(width, 3 * width)
        self.sharpness = nn.Parameter(torch.ones(heads, 1, 1))
        self.after_attention = nn.Linear(width, width, bias=False)
        self.gate_and_signal = LocalProjection(width, 2 * hidden)
        self.after_gate = nn.Linear(hidden, width, bias=False)

    def forward(self, z: Tensor) -> Tensor:
        z = z.permute(0, 2, 3, 1)
        query, key, value = (  # (N, head, pixel, channel)
            part.unflatten(2, (len(self.sharpness), -1)).transpose(1, 2)
            for part in self.query_key_value(z, 3)
        )
        attended = value @ (self.sharpness * _cosines(query, key)).softmax(-1).mT
        z = z + self.after_attention(attended.transpose(1, 2).flatten(2)).view(z.shape)
        gate, signal = self.gate_and_signal(z, 2)
        z = z + self.after_gate(functional.gelu(gate) * signal).view(z.shape)
        return z.permute(0, 3, 1, 2)


class Restormer(nn.Module):
    """Four scales of blocks, joined by pixel shuffles. `depth` 12 gives the published counts."""

    def __init__(self, y_shape: Shape, x_shape: Shape, channels: int, depth: int) -> None:
        super().__init__()
        self.size = (padded(x_shape[1]), padded(x_shape[2]))

        def stage(width: int, heads: int, blocks: int) -> nn.Sequential:
            count = max(1, math.ceil(blocks * depth / 12))
            return nn.Sequential(*(ChannelTransformer(width, heads) for _ in range(count)))

        def convolution(inputs: int, outputs: int) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)

        widths = [channels * 2**level for level in range(4)]
        self.embed = convolution(y_shape[0], channels)
        self.encode = nn.ModuleList(map(stage, widths, HEADS, BLOCKS))
        self.down = nn.ModuleList(convolution(n, n // 2) for n in widths[:3])
        self.up = nn.ModuleList(convolution(2 * n, 4 * n) for n in widths[:3])
        # The finest scale keeps both halves of its concatenation; the others are narrowed again.
        self.narrow = nn.ModuleList(
            [nn.Identity(), *(nn.Conv2d(2 * n, n, 1, bias=False) for n in widths[1:3])]
        )
        self.decode = nn.ModuleList(map(stage, [2 * channels, *widths[1:3]], HEADS, BLOCKS))
        self.refine = stage(2 * channels, HEADS[0], REFINING)
        self.head = silent(convolution(2 * channels, x_shape[0]))

    def forward(self, z: Tensor) -> Tensor:
        z, skips = self.embed(shrink(z, self.size)), []
        for level in range(3):
            skips.append(self.encode[level](z))
            z = functional.pixel_unshuffle(self.down[level](skips[-1]), 2)
        z = self.encode[3](z)
        for level in (2, 1, 0):
            z = torch.cat([functional.pixel_shuffle(self.up[level](z), 2), skips[level]], 1)
            z = self.decode[level](self.narrow[level](z))
        return self.head(self.refine(z))
