"""Writes the random models that stand in for the pretrained ones in all tests."""

from pathlib import Path

import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from transformers import Dinov2Config, Dinov2Model

HERE = Path(__file__).parent

torch.manual_seed(0)
unet = UNet2DModel(
    block_out_channels=(4, 4),
    down_block_types=("DownBlock2D",) * 2,
    up_block_types=("UpBlock2D",) * 2,
    layers_per_block=1,
    norm_num_groups=2,
    add_attention=False,
)
DDPMPipeline(unet, DDPMScheduler()).save_pretrained(HERE / "google--ddpm-cifar10-32")
sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "mlp_ratio": 1}
vit = Dinov2Model(Dinov2Config(**sizes, image_size=16, patch_size=4))
vit.save_pretrained(HERE / "facebook--dinov2-small")
