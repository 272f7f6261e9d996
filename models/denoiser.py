"""The denoiser of `solve`, trained on the open photographs of the training authors."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from illposed._core import devices
from illposed._core.seeds import seeded
from illposed.recovery.networks.denoiser import WEIGHTS, Denoiser
from illposed.recovery.tasks.crops import random_crops
from illposed.recovery.tasks.photos import photos_by_author
from illposed.recovery.training import Schedule, train
from safetensors.torch import save_file
from torch import Tensor

SCHEDULE = Schedule(18_000, 8, 3e-3, loss="log-l2", optimiser="muon", fresh=True)
SIDE, QUIETEST, LOUDEST = 64, 0.006, 0.3
GREY, ON_BLACK = 0.6, 0.1  # shares of the crops


def jobs() -> Iterator[tuple[Path, Callable[[Path], object]]]:
    yield WEIGHTS, make


def noisy_pairs(pictures: list[Tensor], count: int, seed: int) -> tuple[Tensor, Tensor]:
    random = torch.Generator().manual_seed(seed)

    def uniform() -> Tensor:
        return torch.rand(count, 1, 1, 1, generator=random)

    x = random_crops({"all": pictures}, count, SIDE, seed, turn=True)[0]
    is_grey = uniform() < GREY
    x = x.mean(dim=1, keepdim=True).where(is_grey, x)
    # Microscopes and scanners show things on an empty background, which photographs seldom do.
    x = (x - x.mean(dim=(1, 2, 3), keepdim=True)).relu().mul(2).where(uniform() < ON_BLACK, x)
    sigma = QUIETEST * (LOUDEST / QUIETEST) ** uniform()
    noise = torch.randn(x.shape, generator=random)
    noisy = x + sigma * noise[:, :1].where(is_grey, noise)
    return torch.cat([noisy, sigma.expand(-1, 1, SIDE, SIDE)], dim=1), x


def make(out: Path) -> None:
    training, validation, _ = (
        partial(noisy_pairs, [picture for each in part.values() for picture in each])
        for part in photos_by_author()
    )
    with seeded(0):
        network = Denoiser()
    checkpoint, pairs = (
        out.with_suffix(".unfinished.checkpoint"),
        (training(8, 0), validation(128, 0)),
    )
    curve = train(network, *pairs, SCHEDULE, devices.resolve(), checkpoint, more=training)
    tensors = {
        name: values.cpu().half().contiguous() for name, values in network.state_dict().items()
    }
    facts = {"version": "1", "steps": str(SCHEDULE.steps), "seconds": f"{curve[-1]['seconds']:.0f}"}
    save_file(tensors, out, facts)
    checkpoint.unlink(missing_ok=True)
