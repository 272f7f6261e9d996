"""The one training loop, on Accelerate."""

import functools
import math
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from illposed._core.devices import exact_float32, fast_precision
from illposed._core.errors import InputError, unknown
from illposed._core.progress import track
from illposed._core.seeds import seed_all, seeded
from illposed.recovery import tensor_files
from illposed.recovery.checkpoint import Checkpoint
from illposed.recovery.optimisers import OPTIMISERS, build
from illposed.recovery.replay import Replayed
from illposed.recovery.scores import ssim

LOSSES = ("l2", "l2+l1", "l2+ssim", "log-l2")
PIXELS_AT_ONCE = 2**18  # larger batches are accumulated in parts, which bounds the memory
_PART_BYTES = 4 * 10**9  # the most that a part keeps for its backward pass
_GPU_BYTES = 8 * 10**9  # a GPU takes one such part for each share of its memory
DIVERGED = 1000  # times the first loss
Pairs = tuple[Tensor, Tensor]
Supply = Callable[[int, int], Pairs]  # so many new pairs, from this seed


class Lesson(NamedTuple):
    """What is trained, and on which pairs."""

    network: nn.Module
    training: Pairs
    validation: Pairs
    more: Supply | None = None


class Diverged(InputError):
    """The learning rate was too high."""


@dataclass(frozen=True)
class Schedule:
    """How a network is trained. The batch is shared among the processes, if there are several.

    Args:
        steps: The number of batches.
        batch_size: The pairs in each.
        learning_rate: Its peak, after a warm-up. It then falls linearly to 0.
        encoder_rate: The same for a Vision Transformer alone.
        loss: "l2", "l2+l1", "l2+ssim", or "log-l2", the logarithm of each image's MSE.
        seed: The seed of the first weights and of the batches.
        mixed_precision: Whether to use bfloat16, where the hardware has it.
        optimiser: "adamw" or "muon".
        fresh: Whether a simulated instrument measures new crops for every step, and `Unrolled`
            makes new pairs from measured ones.
        loss_weight: The weight of the term that is added to ℓ2.

    Examples:
        >>> recovery.fit(task, "U-Net", schedule=recovery.Schedule(steps=2)).curve[-1]["step"]
        2
    """

    steps: int = 300
    batch_size: int = 8
    learning_rate: float = 2e-3
    encoder_rate: float = 1e-3
    loss: str = "l2+ssim"
    seed: int = 0
    mixed_precision: bool = True
    optimiser: str = "adamw"
    fresh: bool = False
    loss_weight: float = 0.1

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise unknown("loss", self.loss, LOSSES)
        if self.optimiser not in OPTIMISERS:
            raise unknown("optimiser", self.optimiser, OPTIMISERS)
        for name in ("steps", "batch_size", "learning_rate", "encoder_rate", "loss_weight"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"{name} is {getattr(self, name)}: give a number above 0.")


def loss_of(estimate: Tensor, target: Tensor, kind: str, weight: float = 0.1) -> Tensor:
    """The three losses of the paper's Table 2, which gives no weights, and one of ours."""
    error = estimate - target
    if kind == "log-l2":  # smooth images count as much as busy ones, up to 80 dB
        return (1 + 1e8 * error.square().mean(dim=(1, 2, 3))).log().mean()
    loss = error.square().mean()
    if kind == "l2+l1":
        return loss + weight * error.abs().mean()
    if kind == "l2+ssim":
        return loss + weight * (1 - ssim(estimate, target).mean())
    return loss


def images_at_once(images: Tensor) -> int:
    return max(1, PIXELS_AT_ONCE // (images.shape[-2] * images.shape[-1]))


@torch.no_grad()
def predict(model: nn.Module, y: Tensor) -> Tensor:
    """Apply a model to many measurements, in float32 and in its evaluation mode.

    The result lies where `y` does.
    """
    device = next(iter(model.state_dict().values()), y).device
    modes = {part: part.training for part in model.modules()}
    model.eval()
    try:
        with exact_float32():
            parts = y.split(images_at_once(y))
            return torch.cat([model(part.to(device, copy=True)).to(y.device) for part in parts])
    finally:
        for layer, mode in modes.items():
            layer.training = mode


def place(model: nn.Module, device: torch.device) -> None:
    """Our networks are faster with channels last. A reader's may rely on the usual layout."""
    model.to(device)
    if _is_ours(model):
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _is_ours(model: nn.Module) -> bool:
    return type(model).__module__.startswith("illposed.")


def batches(pairs: int, schedule: Schedule) -> Tensor:
    """The pairs of every step, (steps, batch): shuffled passes, fixed by the seed alone."""
    generator = torch.Generator().manual_seed(schedule.seed)
    needed = schedule.steps * schedule.batch_size
    passes = [torch.randperm(pairs, generator=generator) for _ in range(-(-needed // pairs))]
    return torch.cat(passes)[:needed].view(schedule.steps, -1)


def feed(training: Pairs, schedule: Schedule, more: Supply | None) -> Callable[[int], Pairs]:
    """The batch of each step. It depends on the step and the seed alone, so a run can resume."""
    y, x = training
    if more is None or not schedule.fresh:
        order = batches(len(x), schedule)
        return lambda step: (y[order[step]], x[order[step]])
    together = max(1, 4 * images_at_once(x) // schedule.batch_size)  # steps drawn in one call

    @functools.lru_cache(1)
    def drawn(lot: int) -> list[Pairs]:
        seed = np.random.SeedSequence([schedule.seed % 2**64, lot]).generate_state(1, np.uint64)
        sides = more(together * schedule.batch_size, int(seed[0]))
        return list(zip(*(side.chunk(together) for side in sides), strict=True))

    return lambda step: drawn(step // together)[step % together]


def _rate_factor(step: int, steps: int) -> float:
    """Warm up over the first twentieth of the steps, then decay linearly."""
    warm_up = max(1, steps // 20)
    return min((step + 1) / warm_up, (steps - step) / max(1, steps - warm_up))


def validation_psnr(model: nn.Module, y: Tensor, x: Tensor) -> float:
    errors = (predict(model, y) - x).square().mean((1, 2, 3))
    return float(-10 * errors.clamp_min(1e-12).log10().mean())


def _kept_bytes(model: nn.Module, y: Tensor) -> int:
    """What a forward pass keeps for the backward one, besides the model's own tensors."""
    kept: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model(y)
    own = {tensor.untyped_storage().data_ptr() for tensor in model.state_dict().values()}
    return sum(storage.nbytes() for place, storage in kept.items() if place not in own)


def part_size(model: nn.Module, pairs: Pairs, device: torch.device) -> int:
    """How many pairs are learned from at once. A reader's network may change by being tried."""
    room = max(1, torch.cuda.mem_get_info(device)[1] // _GPU_BYTES) if device.type == "cuda" else 1
    count = room * images_at_once(pairs[1])
    if _is_ours(model):
        each = _kept_bytes(model, pairs[0][:1].to(device, copy=True))
        count = min(count, room * _PART_BYTES // each)
    return max(1, count)


def _step(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    schedule: Schedule,
    device: torch.device,
    count: int,
) -> Callable[[Tensor, Tensor], Tensor]:
    """A function that learns from one batch, in parts of `count` pairs, and returns its loss."""

    def take(y: Tensor, x: Tensor) -> Tensor:
        total = torch.zeros((), device=device)
        for measured, target in zip(y.split(count), x.split(count), strict=True):
            with fast_precision(device, schedule.mixed_precision):
                estimate = model(measured.to(device, non_blocking=True))
            target = target.to(device, non_blocking=True)
            loss = loss_of(estimate.float(), target, schedule.loss, schedule.loss_weight)
            loss = loss * (len(target) / len(x))
            loss.backward()
            total += loss.detach()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=device.type != "mps")
        optimiser.step()
        optimiser.zero_grad()
        return total

    return take


def step_seconds(lesson: Lesson, schedule: Schedule, device: torch.device) -> float:
    """The time of one step, with the network changed by three."""
    place(lesson.network, device)
    optimiser = build(lesson.network, schedule.optimiser, 1e-9, 1e-9)
    count = part_size(lesson.network, lesson.training, device)
    take_step, times = _step(lesson.network, optimiser, schedule, device, count), []
    batch = feed(lesson.training, replace(schedule, steps=1), None)(0)
    for _ in range(3):
        started = time.perf_counter()
        take_step(*batch).item()  # which waits for a GPU
        times.append(time.perf_counter() - started)
    return min(times)


@exact_float32()
@seeded(0)  # gives the caller's generators back
def train(
    model: nn.Module,
    training: tuple[Tensor, Tensor],
    validation: tuple[Tensor, Tensor],
    schedule: Schedule,
    device: torch.device,
    checkpoint: Path | None = None,
    checkpoint_seconds: float = 30.0,
    label: str = "Training",
    more: Supply | None = None,
) -> list[dict[str, float]]:
    """Train on (y, x) pairs, and leave the model in evaluation mode at its best validation PSNR.

    Returns the learning curve. A run that finds its `checkpoint` goes on from there with the same
    batches and random draws. On the CPU it ends exactly as if it had never stopped. CUDA adds some
    gradients in no fixed order, so there even two whole runs drift apart.
    """
    from accelerate import Accelerator

    several = int(os.environ.get("WORLD_SIZE", "1")) > 1
    accelerator = Accelerator(
        cpu=several and device.type == "cpu", device_placement=False, mixed_precision="no"
    )
    if schedule.batch_size % accelerator.num_processes:
        raise InputError(
            f"batch_size is {schedule.batch_size}, which {accelerator.num_processes} processes "
            "cannot share equally: choose a multiple of their number."
        )
    if several and device.type != "cpu":
        device = accelerator.device
    place(model, device)
    model.train()
    optimiser = build(model, schedule.optimiser, schedule.learning_rate, schedule.encoder_rate)
    state = Checkpoint(model, optimiser)
    if checkpoint is not None and checkpoint.exists():
        state.load(checkpoint, asdict(schedule))
    shared = accelerator.prepare_model(model)
    batch = feed(training, schedule, more)
    share = slice(accelerator.process_index, None, accelerator.num_processes)
    take_step = _step(shared, optimiser, schedule, device, part_size(model, training, device))
    if device.type == "cuda" and _is_ours(model) and not several:  # a reader's may branch on values
        take_step = Replayed(take_step, device)
    interval = min(200, math.ceil(schedule.steps / 8))
    done = int(state.curve[-1]["step"]) if state.curve else 0
    seconds = state.curve[-1]["seconds"] if state.curve else 0.0
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    started, saved_at = clock() - seconds, time.monotonic()
    losses: list[Tensor] = []  # stay on the device until the next check

    for step in track(range(done, schedule.steps), label):
        if step % interval == 0:  # where a run may resume, so no generator's state need be saved
            stream = np.random.SeedSequence(
                [schedule.seed % 2**64, step, accelerator.process_index]
            )
            seed_all(int(stream.generate_state(1)[0]))
        for group in optimiser.param_groups:
            group["lr"].fill_(group["peak"] * _rate_factor(step, schedule.steps))
        losses.append(take_step(*(side[share] for side in batch(step))))
        if (step + 1) % interval and step + 1 < schedule.steps:
            continue

        recent = accelerator.reduce(torch.stack(losses), "mean").cpu().numpy()
        losses.clear()
        if not state.curve:
            state.first_loss = float(recent[0])
        psnr = validation_psnr(model, *validation)
        if not (np.median(recent) < DIVERGED * max(state.first_loss, 0.01) and math.isfinite(psnr)):
            raise Diverged(
                f"{label} diverged by step {step + 1}: the loss went from {state.first_loss:.3g} "
                f"to {recent[-1]:.3g}. Lower the learning rate (now {schedule.learning_rate:g})."
            )
        if all(psnr > point["validation PSNR"] for point in state.curve):
            state.best = state.weights()
        state.curve.append(
            {
                "step": step + 1,
                "loss": float(recent.mean()),
                "validation PSNR": psnr,
                "seconds": clock() - started,
            }
        )
        due = time.monotonic() - saved_at >= checkpoint_seconds and step + 1 < schedule.steps
        if checkpoint is not None and due and accelerator.is_main_process:
            state.save(checkpoint, asdict(schedule))
            saved_at = time.monotonic()

    tensor_files.restore(model, state.best, whole=False)
    model.eval()
    accelerator.wait_for_everyone()
    return state.curve
