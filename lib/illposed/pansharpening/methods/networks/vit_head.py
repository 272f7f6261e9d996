"""A self-supervised baseline: a small fusion head on a frozen Vision Transformer's features."""

import functools
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from illposed._core.errors import InputError
from illposed.datasets import pretrained as hub
from illposed.pansharpening.methods.networks.architectures import (
    FusionNetwork,
    ToBands,
    ToFeatures,
    conv_relu,
    join,
)
from illposed.pansharpening.methods.networks.run import Run, fill_by_tiles
from illposed.pansharpening.methods.networks.supervised import Supervised, supervised

MODEL = "facebook/dinov2-small"
TOKEN = 4  # PAN pixels a side: the PAN is enlarged until a patch of the ViT covers this many
FEATURES = 16  # the principal components of the tokens that the head is given
_TILE, _OVERLAP = 96, 8


class Head(FusionNetwork):
    reach = 3
    axes: Tensor
    centre: Tensor
    signature: Tensor

    def __init__(self, bands: int, tokens: Tensor, signature: Tensor) -> None:
        super().__init__()
        flat = tokens.flatten(1).cpu()
        variances, axes = torch.linalg.eigh(torch.cov(flat, correction=0))
        axes = axes.T[-FEATURES:] / variances[-FEATURES:].mean().clamp_min(1e-12).sqrt()
        self.register_buffer("axes", axes)
        self.register_buffer("centre", flat.mean(1))
        self.register_buffer("signature", signature.clone())
        self.spectral = nn.Sequential(ToFeatures(bands, 32), nn.ReLU())
        self.mix = nn.Sequential(
            conv_relu(32 + 1 + len(axes), 32, 3), conv_relu(32, 32, 3), conv_relu(32, 32, 3)
        )
        self.last = ToBands(32, bands)

    def forward(self, cube: Tensor, guide: Tensor) -> Tensor:
        return cube + self.last(self.mix(join(guide, self.spectral(cube))))


@supervised("ViT-head")
def vit_head(run: Run, *, model: str | Path = MODEL, shuffled: bool = False) -> Supervised:
    """`shuffled` is the control: the ViT's weights change places at random, within each tensor."""
    vit = _encoder(hub.locate(model, "config.json"), bool(shuffled)).to(run.device)
    # What the ViT makes of one fixed picture tells it from any other.
    probe = torch.arange(256.0, device=run.device).square().sin().view(16, 16)
    signature = _tokens(vit, probe).flatten()[:16]
    tokens = _tokens(vit, run.scaled.pan[:_TILE, :_TILE])
    head = run.build(lambda: Head(len(run.scaled.hs), tokens, signature))
    if run.loaded:
        theirs = run.loaded.tensors.get("network/signature", 0 * signature).to(signature)
        if (theirs - signature).norm() > 0.02 * signature.norm():
            raise InputError(
                f"{run.loaded.source} was trained on the features of another ViT. Give the same "
                "`model` and `shuffled`, or train again."
            )
        run.loaded.restore("network", head)

    def make_guide(pan: Tensor) -> Tensor:
        def features(rows: slice, columns: slice) -> Tensor:
            part = pan[rows, columns]
            centred = _tokens(vit, part).to(head.axes) - head.centre[:, None, None]
            maps = torch.tensordot(head.axes, centred, 1)[None]
            return F.interpolate(maps, part.shape, mode="bilinear")[0]

        maps = fill_by_tiles(pan.new_empty(len(head.axes), *pan.shape), features, _TILE, _OVERLAP)
        return torch.cat([pan[None], maps])

    return Supervised(head, make_guide=make_guide)


def _tokens(vit: Any, pan: Tensor) -> Tensor:
    """The (feature, y, x) tokens of a PAN with mean 0 and deviation 1."""
    return _remembered(vit, tuple(map(tuple, pan.tolist()))).to(pan.device)


@functools.lru_cache(maxsize=100)  # a study meets one PAN under many conditions
@torch.no_grad()
def _remembered(vit: Any, rows: tuple) -> Tensor:
    pan = torch.tensor(rows)
    grid = [-(-length // TOKEN) for length in pan.shape]
    sides = [count * vit.config.patch_size for count in grid]
    picture = F.interpolate(pan[None, None].to(vit.device), sides, mode="bicubic")
    found = vit(picture.expand(-1, vit.config.num_channels, -1, -1), interpolate_pos_encoding=True)
    tokens = found.last_hidden_state[0, -grid[0] * grid[1] :]  # less the class token and registers
    if "ids_restore" in found:  # a masked autoencoder shuffles its patches
        tokens = tokens[found.ids_restore[0]]
    return tokens.T.unflatten(1, grid).cpu()


@functools.lru_cache(maxsize=2)
def _encoder(folder: Path, shuffled: bool) -> Any:
    from transformers import AutoModel
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        vit = AutoModel.from_pretrained(folder, use_safetensors=True, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} cannot be read as a model of transformers: {error}") from error
    if not isinstance(getattr(vit.config, "patch_size", None), int):
        raise InputError(f"{folder} is not a Vision Transformer with square patches.")
    vit.config.mask_ratio = 0.0
    for values in vit.requires_grad_(False).parameters() if shuffled else ():
        order = torch.randperm(values.numel(), generator=torch.Generator().manual_seed(0))
        values.copy_(values.flatten()[order].view_as(values))
    return vit
