"""The generator and the two refiners of the deep-prior methods."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from illposed.pansharpening.methods.networks.architectures import Conv, Refiner, conv_relu, join
from illposed.pansharpening.methods.networks.windows import fill_by_tiles


def normalised(inputs: int, outputs: int, size: int, slope: float, stride: int = 1) -> nn.Module:
    layer = Conv(inputs, outputs, size, stride)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.LeakyReLU(slope, inplace=True))


def enlarge(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2, mode="bilinear")


def lanczos_shrink(maps: Tensor, factor: int) -> Tensor:
    """Shrink each channel with the two-lobe Lanczos kernel, pixel centres aligned."""
    size = 4 * factor + factor % 2
    position = (torch.arange(size, device=maps.device) - (size - 1) / 2) / factor
    taps = torch.sinc(position) * torch.sinc(position / 2)
    channels = maps.shape[1]
    taps = (taps / taps.sum()).to(maps.dtype).expand(channels, 1, 1, size)
    maps = F.pad(maps, ((size - factor) // 2,) * 4, mode="replicate")
    maps = F.conv2d(maps, taps, stride=(1, factor), groups=channels)
    return F.conv2d(maps, taps.transpose(2, 3), stride=(factor, 1), groups=channels)


class Level(nn.Module):
    """One level of the hourglass: shrink, visit the deeper levels, enlarge, and merge a skip."""

    def __init__(self, inputs: int, depth: int, slope: float, strided: bool) -> None:
        super().__init__()
        self.strided = strided
        self.skip = normalised(inputs, 4, 1, slope)
        self.enter = Conv(inputs, 128, 3, stride=2 if strided else 1)
        self.encode = nn.Sequential(
            nn.BatchNorm2d(128), nn.LeakyReLU(slope), normalised(128, 128, 3, slope)
        )
        self.deeper = Level(128, depth - 1, slope, strided) if depth > 1 else nn.Identity()
        self.decode = nn.Sequential(normalised(132, 128, 3, slope), normalised(128, 128, 1, slope))

    def forward(self, maps: Tensor) -> Tensor:
        small = self.enter(maps) if self.strided else lanczos_shrink(self.enter(maps), 2)
        return self.decode(join(self.skip(maps), enlarge(self.deeper(self.encode(small)))))


class Hourglass(nn.Module):
    """Five levels that turn fixed noise into a cube. Sides are multiples of `cell`, 2 at least."""

    cell = 32
    reach = 288
    tile = 608

    def __init__(self, noise_channels: int, bands: int, slope: float, strided: bool) -> None:
        super().__init__()
        self.levels = Level(noise_channels, 5, slope, strided)
        self.last = Conv(128, bands, 1)

    def forward(self, noise: Tensor) -> Tensor:
        return self.last(self.levels(noise)).float()


class AttentionBlock(nn.Module):
    """A residual block whose update is gated once per channel and once per pixel."""

    running_mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.update = nn.Sequential(conv_relu(64, 64, 3), Conv(64, 64, 3))
        self.by_channel = nn.Sequential(conv_relu(64, 4, 1), Conv(4, 64, 1), nn.Sigmoid())
        self.by_pixel = nn.Sequential(Conv(64, 1, 1), nn.Sigmoid())
        self.register_buffer("running_mean", torch.zeros(1, 64, 1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        update = self.update(maps)
        # A tile's own mean would leave seams, so inference uses the mean seen in training.
        mean = self.running_mean
        if self.training:
            mean = update.mean((2, 3), keepdim=True)
            self.running_mean.lerp_(mean.detach().float().mean(0, keepdim=True), 0.1)
        return maps + update * (self.by_channel(mean) + self.by_pixel(update))


class DARN(Refiner):
    """Zheng et al. 2020: four attention blocks."""

    reach = 10

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv_relu(bands + 1, 64, 3), *(AttentionBlock() for _ in range(4))
        )
        self.last = Conv(64, bands, 3)

    def forward(self, prior: Tensor, pan: Tensor) -> Tensor:
        return prior + self.last(self.body(join(pan, prior)))


class HyperKite(Refiner):
    """Bandara et al. 2022: an encoder that enlarges eightfold, to keep its view narrow."""

    reach = 5
    tile = 96

    def __init__(self, bands: int) -> None:
        super().__init__()
        widening = ((bands + 1, 32), (32, 64), (64, 128), (128, 128))
        narrowing = ((128 + 128, 64), (64 + 64, 32), (32 + 32, bands))
        self.encoder = nn.ModuleList(normalised(*pair, 3, 0.2) for pair in widening)
        self.decoder = nn.ModuleList(normalised(*pair, 3, 0.2) for pair in narrowing)
        self.last = Conv(bands, bands, 1)

    def forward(self, prior: Tensor, pan: Tensor) -> Tensor:
        first = self.encoder[0](join(pan, prior))
        second = self.encoder[1](enlarge(first))
        third = self.encoder[2](enlarge(second))
        maps = self.decoder[0](join(self.finest(third), third))
        for layer, skip in zip(self.decoder[1:], (second, first), strict=True):
            maps = layer(join(F.max_pool2d(maps, 2), skip))
        return prior + self.last(maps)

    def finest(self, maps: Tensor) -> Tensor:
        """To the eightfold grid and back. Inference goes in pieces, which spares gigabytes."""

        def visit(rows: slice, columns: slice) -> Tensor:
            return F.max_pool2d(self.encoder[3](enlarge(maps[..., rows, columns])), 2)

        if self.training:
            return visit(slice(None), slice(None))
        return fill_by_tiles(torch.empty_like(maps), visit, tile=72, reach=1)
