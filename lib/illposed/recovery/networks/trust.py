"""TRUST: a Vision Transformer, adaptive pooling, attention-guided skips and a U-Net decoder."""

import math
from typing import Any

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

SKIP_SCALES = (4, 8, 16)  # pixels per token side, from the first skip to the last
SKIP_CHANNELS = (8, 4, 2)  # per image channel


class Skip(nn.Module):
    """Carries tokens to a finer scale of the decoder, each weighted by the attention it receives.

    The literal kind enlarges the grid of tokens bilinearly, so it holds no detail finer than a
    patch. The other kind, our addition, maps each token linearly to a block of pixels.
    """

    def __init__(self, width: int, channels: int, scale: int, literal: bool, gated: bool) -> None:
        super().__init__()
        self.scale, self.literal = scale, literal
        self.project = (
            nn.Conv2d(width, channels, 1)
            if literal
            else silent(nn.Conv2d(width, channels * scale**2, 1))
        )
        self.gate = nn.Parameter(torch.zeros(2)) if gated else None

    def forward(self, tokens: Tensor, received: Tensor) -> Tensor:
        z = self.project(tokens)
        if self.gate is not None:
            slope, offset = self.gate
            z = z * (2 * torch.sigmoid(slope * received.clamp_min(1e-6).log() + offset)).to(z.dtype)
        if self.literal:
            return functional.interpolate(z, scale_factor=self.scale, mode="bilinear")
        return functional.pixel_shuffle(z, self.scale)


class Trust(nn.Module):
    """`skips` counts the connections kept; they are removed from the coarsest on."""

    def __init__(
        self,
        y_shape: Shape,
        x_shape: Shape,
        channels: int,
        depth: int,
        width: int,
        literal: bool = False,
        skips: int = 3,
        gate: bool = True,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        from transformers import ViTConfig, ViTModel

        super().__init__()
        seen = [padded(max(y_shape[axis], x_shape[axis])) for axis in (1, 2)]
        self.token_grid = (seen[0] // PATCH, seen[1] // PATCH)
        self.pooled_grid = (padded(x_shape[1]) // PATCH, padded(x_shape[2]) // PATCH)
        settings: dict[str, Any] = {
            "num_attention_heads": math.gcd(width, max(1, width // 64)),
            "intermediate_size": 2 * width,
            "hidden_size": width,
            "num_hidden_layers": depth,
            "image_size": seen,
            "num_channels": y_shape[0],
            "attn_implementation": "eager",  # the other kinds do not return the attention
        }
        self.vit = ViTModel(ViTConfig(**settings | (encoder or {})), add_pooling_layer=False)
        widths = [channels * 2**level for level in range(4, -1, -1)]
        self.bottleneck = nn.Conv2d(width, widths[0], 1)
        self.sources = {1: 2 * depth // 3, 2: depth // 3, 3: 0}  # decoder stage: encoder layer
        self.skips = nn.ModuleDict()
        extra = [0, 0, 0, 0]
        for stage in range(4 - skips, 4):
            extra[stage] = widths[stage + 1] if literal else SKIP_CHANNELS[stage - 1] * x_shape[0]
            self.skips[str(stage)] = Skip(
                width, extra[stage], SKIP_SCALES[stage - 1], literal, gate and depth > 0
            )
        self.stages = nn.ModuleList(
            double_convolution(widths[stage] + extra[stage], widths[stage + 1])
            for stage in range(4)
        )
        self.head = silent(nn.Conv2d(channels, x_shape[0], 1))
        self.direct = skips > 0 and not literal

    def encode(self, z: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
        """The last tokens, those of every layer, and the last layer's attention.

        Attention is (N, head, y, x): what each patch receives, with 1 for an equal share.
        """
        if not self.vit.config.num_hidden_layers:
            tokens = self.vit.embeddings(z)
            return self.vit.layernorm(tokens), [tokens], z.new_ones(len(z), 1, *self.token_grid)
        output = self.vit(z, output_hidden_states=True, output_attentions=True)
        received = output.attentions[-1][..., 1:, 1:].float().mean(2)  # without the class token
        received = received / received.mean(-1, keepdim=True).clamp_min(1e-12)
        return (
            output.last_hidden_state,
            list(output.hidden_states),
            received.unflatten(-1, self.token_grid),
        )

    def pool(self, tokens: Tensor) -> Tensor:
        """Lay (N, 1 + token, width) out as a map, pooled to one position per output patch."""
        return shrink(tokens[:, 1:].mT.unflatten(-1, self.token_grid), self.pooled_grid)

    def decode(self, z: Tensor) -> list[Tensor]:
        """The feature maps of the four decoder stages, then the output."""
        last, layers, attention = self.encode(z)
        received = shrink(attention.mean(1, keepdim=True), self.pooled_grid)
        z, maps = self.bottleneck(self.pool(last)), []
        for stage, block in enumerate(self.stages):
            z = functional.interpolate(z, scale_factor=2, mode="bilinear")
            if str(stage) in self.skips:
                skip = self.skips[str(stage)](self.pool(layers[self.sources[stage]]), received)
                z = torch.cat([z, skip], 1)
            z = block(z.contiguous(memory_format=torch.channels_last))
            maps.append(z)
        output = self.head(z)
        if self.direct:  # the last skip also reaches the output, by a path that is linear
            output = output + skip[:, : output.shape[1]]
        return [*maps, output]

    def forward(self, z: Tensor) -> Tensor:
        return self.decode(z)[-1]
