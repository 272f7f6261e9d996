"""TRUST: a Vision Transformer, adaptive pooling, attention-guided skips and a U-Net decoder."""

import hashlib
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from illposed._core.errors import InputError
from illposed.datasets import pretrained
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


FILES = ("config.json", "model.safetensors")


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


def locate(model: str) -> Path:
    return pretrained.locate(model, *FILES)


def digests(folder: Path) -> list[str]:
    """Of the sizes and of the weights, for the cache's keys."""
    result = []
    for name in FILES:
        with (folder / name).open("rb") as file:
            result.append(hashlib.file_digest(file, "sha256").hexdigest())
    return result


def encoder_settings(folder: Path, depth: int) -> dict[str, Any]:
    """The sizes that an encoder needs in order to take the weights in `folder`."""
    from transformers import ViTConfig

    try:
        config = ViTConfig.get_config_dict(folder)[0]
    except OSError as error:
        raise InputError(f"{folder / FILES[0]} is not valid JSON: fetch it again.") from error
    if config.get("model_type") != "vit" or config.get("patch_size") != PATCH:
        raise InputError(f"{folder} is not a ViT with {PATCH}-pixel patches, which TRUST needs.")
    if depth > config["num_hidden_layers"]:
        raise InputError(
            f"depth is {depth}, but {folder} has {config['num_hidden_layers']} layers: lower it."
        )
    names = ("hidden_size", "intermediate_size", "num_attention_heads", "hidden_act", "qkv_bias")
    return {name: config[name] for name in (*names, "layer_norm_eps") if name in config}


@torch.no_grad()
def load_encoder(network: Trust, folder: Path) -> None:
    """Copy the first layers, and adapt the embedding to the network's channels and size."""
    from safetensors import SafetensorError
    from transformers import ViTModel
    from transformers.utils import logging

    config = network.vit.config
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # the classifier and the deeper layers are left out on purpose
    logging.disable_progress_bar()
    try:
        source, outcome = ViTModel.from_pretrained(  # type: ignore[misc]
            folder,
            num_hidden_layers=config.num_hidden_layers,
            add_pooling_layer=False,
            use_safetensors=True,
            output_loading_info=True,
        )
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{folder / FILES[1]} cannot be read: fetch it again.") from error
    finally:
        logging.set_verbosity(verbosity)
    if outcome["missing_keys"]:  # type: ignore[has-type]
        raise InputError(f"{folder / FILES[1]} lacks weights of the encoder: fetch it again.")
    weights = source.state_dict()  # type: ignore[has-type]
    name = "embeddings.patch_embeddings.projection.weight"
    if weights[name].shape[1] != config.num_channels:  # as if grey were repeated in each colour
        grey = weights[name].sum(1, keepdim=True) / config.num_channels
        weights[name] = grey.expand(-1, config.num_channels, -1, -1)
    name = "embeddings.position_embeddings"
    side = round((weights[name].shape[1] - 1) ** 0.5)
    grid = weights[name][:, 1:].mT.unflatten(-1, (side, side))
    grid = functional.interpolate(grid, network.token_grid, mode="bicubic")
    weights[name] = torch.cat([weights[name][:, :1], grid.flatten(2).mT], 1)
    network.vit.load_state_dict(weights)
