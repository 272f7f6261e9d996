"""Training a supervised fusion network on many scenes, so that it can be tested on others."""

import functools
import json
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from illposed._core import atomic, devices
from illposed._core.errors import InputError, unknown
from illposed._core.progress import track
from illposed._core.seeds import seed_all, seeded
from illposed.io.arrays import is_hdf5, open_arrays
from illposed.io.cubes.array_scenes import roles
from illposed.io.cubes.raster import Request
from illposed.io.guards import first_bytes, note_input
from illposed.pansharpening.fusion import fuse
from illposed.pansharpening.indices import losses
from illposed.pansharpening.methods import METHODS, AnyMethod, Method, find_method
from illposed.pansharpening.methods.networks.convergence import FRESH, TOLERANCE
from illposed.pansharpening.methods.networks.run import (
    Run,
    Weights,
    checksum,
    read_weights,
    write_weights,
)
from illposed.pansharpening.observation import Observation, observe
from illposed.pansharpening.scene import SMALLER_SCENE, Scene
from illposed.pansharpening.scene_lists import load_scenes
from illposed.pansharpening.sensor import Sensor, find_sensor
from illposed.pansharpening.simulation import reduce_scene

PATCH = 64  # PAN pixels a side, as in PanCollection
CHECKPOINT, CHECKPOINT_SECONDS = "illposed-fusion-checkpoint-1", 30.0

Sample = tuple[Observation, Tensor]  # a pair, and its truth with NaN for nodata


class Patch(NamedTuple):
    """Part of a sample or, stacked, a batch. Only the first two are in the network's units."""

    smooth: Tensor
    guide: Tensor
    offset: Tensor
    scale: Tensor
    hs: Tensor
    pan: Tensor
    truth: Tensor


def _relative_error(fused: Tensor, batch: Patch) -> Tensor:
    return (fused - batch.truth) / batch.truth.abs().mean((1, 2, 3), True).clamp_min(1e-20)


LOSSES: dict[str, Callable[[Tensor, Patch, Observation], Tensor]] = {
    "L1": lambda fused, batch, _: _relative_error(fused, batch).abs().mean(),
    "L2": lambda fused, batch, _: _relative_error(fused, batch).square().mean(),
    "ERGAS": lambda fused, batch, pair: losses.ergas_loss(fused, batch.truth, pair.ratio),
    "SAM": lambda fused, batch, _: losses.sam_loss(fused, batch.truth),
    "D_lambda": lambda fused, batch, pair: losses.d_lambda_loss(fused, batch.hs, pair.sensor),
    "D_rho": lambda fused, batch, pair: losses.d_rho_loss(fused, batch.pan, pair.ratio),
}


def train(
    data: Any,
    method: AnyMethod,
    out: str | os.PathLike,
    *,
    steps: int = 2000,
    batch_size: int = 16,
    learning_rate: float = 2e-3,
    loss: str = "L1",
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    **reading: Any,
) -> pd.DataFrame:
    """Train a network on patches of many scenes, save its weights, and return each step's loss.

    The method "METHOD@FILE" then applies them. A run that was stopped goes on from the checkpoint
    beside `out`. Under `torchrun` or `accelerate launch`, the processes share each batch.

    Args:
        data: A PanCollection HDF5 file, which is read a batch at a time; or a list of scenes, or
            anything that `load_scenes` takes, which is held in memory. A scene without a truth is
            degraded by Wald's protocol. All must have the same bands and ratio.
        method: "HSpeNet", "HyperPNN", "Hyper-DSNet", "ViT-head" or your own `nn.Module`.
        out: The file for the weights.
        steps: Of Adam. The rate rises over the first 5% of them, and then falls to 0.
        batch_size: Patches in each step, of at most 64 PAN pixels a side.
        learning_rate: At its peak.
        loss: "L1", "L2", "ERGAS", "SAM", "D_lambda" or "D_rho"; or a sum, as in "ERGAS+SAM".
        seed: Of the first weights and of the batches.
        device: Where torch computes.
        overwrite: Whether `out` may be replaced.
        **reading: Options of `open_scene`, such as `sensor` and `max_bands`.

    Examples:
        >>> ps.train("indian-pines", "HSpeNet", "w", steps=2, max_bands=8).step.tolist()
        [1, 2]
    """
    from accelerate import Accelerator

    entry, out, target = find_method(method), Path(out).expanduser(), devices.resolve(device)
    build, terms = _builder(entry), [_loss(name) for name in loss.split("+")]
    several = int(os.environ.get("WORLD_SIZE", "1")) > 1
    team = Accelerator(
        cpu=several and target.type == "cpu", device_placement=False, mixed_precision="no"
    )
    target = team.device if several else target
    if min(steps, batch_size) < 1 or batch_size % team.num_processes or not learning_rate > 0:
        raise InputError(
            "steps, batch_size and learning_rate must be above 0, and batch_size a multiple of "
            f"the number of processes, which is {team.num_processes}."
        )
    if team.is_main_process:
        atomic.check_writable(out, overwrite)
    samples = _Samples(data, reading)
    first = samples.get(0)[0]
    with seeded(seed, target):
        network, _, make_guide = build(Run(entry.name, replace(first, seed=seed), steps, False))
        optimiser = torch.optim.Adam(network.to(target).train().parameters(), learning_rate)
        settings = [entry.name, steps, batch_size, learning_rate, loss, seed, samples.checksums]
        checkpoint = _Checkpoint(out, network, optimiser, settings)
        curve, shared, draw = (
            checkpoint.resume(),
            team.prepare_model(network),
            samples.drawer(make_guide),
        )
        for step in track(range(len(curve), steps), f"{entry.name}: training"):
            # A step's draws follow from its number, so no generator's state need be saved.
            seeds = np.random.SeedSequence([seed % 2**64, step]).generate_state(batch_size)
            own = seeds[team.process_index :: team.num_processes].tolist()
            seed_all(own[0])
            batch = Patch(
                *(torch.stack(each).to(target) for each in zip(*map(draw, own), strict=True))
            )
            with devices.fast_precision(target):
                fused = shared(batch.smooth, batch.guide)
            fused = fused * batch.scale + batch.offset
            value = torch.stack([term(fused, batch, first) for term in terms]).sum()
            team.backward(value)
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.param_groups[0]["lr"] = (
                learning_rate * min(20 * (step + 1), steps - step) / steps
            )
            optimiser.step()
            optimiser.zero_grad()
            curve.append(float(team.reduce(value.detach(), "mean")))
            if not math.isfinite(curve[-1]):
                raise InputError(f"{entry.name} diverged at step {step + 1}. Lower learning_rate.")
            if team.is_main_process:
                checkpoint.save_if_due(curve)
    if team.is_main_process:
        tensors = {f"network/{name}": values for name, values in network.state_dict().items()}
        weights = Weights(
            tensors, steps, steps, False, _has_converged(curve), "", samples.checksums
        )
        write_weights(out, network_name(entry), first, weights, overwrite)
        checkpoint.path.unlink(missing_ok=True)
    team.wait_for_everyone()
    return pd.DataFrame({"step": range(1, steps + 1), "loss": curve})


def with_weights(method: str, file: str) -> Callable[..., Any]:
    """The method "METHOD@FILE". It refuses its training scenes, where its scores would flatter."""
    entry, path = find_method(method), Path(file).expanduser().absolute()
    if not entry.is_network:
        raise InputError(f"{entry.name} is not a network, so it takes no weights.")
    note_input(path)

    def apply(scene: Scene, device: str = "auto") -> Any:
        if (
            checksum(scene.hs.values)
            in read_weights(path, network_name(entry), observe(scene)).trained_on
        ):
            raise InputError(
                f"{path.name} was trained on this scene. Test it on others, or apply it anyway "
                f"with the option `weights` of {entry.name}."
            )
        return fuse(scene, entry, device=device, align=False, weights=path)

    apply.__name__ = f"{entry.name}@{path.stem}"
    return apply


def network_name(entry: Method) -> str:
    """Which network a file of weights is for: a variant's are its method's."""
    return next((m.name for m in METHODS.values() if m.target == entry.target), entry.name)


def _builder(entry: Any) -> Callable[[Run], Any]:
    method, options = entry.load(), dict(entry.options)
    if isinstance(method, functools.partial):  # a reader's class, with its options
        options, method = method.keywords, method.func
    if build := getattr(method, "build", None):
        return functools.partial(build, **options)
    raise InputError(
        f"{entry.name} cannot be trained across scenes. Choose HSpeNet, HyperPNN, Hyper-DSNet, "
        "ViT-head or your own nn.Module with `forward(interpolated, pan)`."
    )


def _loss(name: str) -> Callable[[Tensor, Patch, Observation], Tensor]:
    for known, function in LOSSES.items():
        if known.casefold() == name.strip().casefold():
            return function
    raise unknown("loss", name, LOSSES)


def _has_converged(curve: Sequence[float]) -> bool:
    """As for a single scene: the second half of enough steps lowered the loss by little."""
    if len(curve) < FRESH.shortest:
        return False
    tenths = [part.mean() for part in np.array_split(curve, 10)]
    return bool(tenths[9] > (1 - TOLERANCE) * tenths[4])


class _Samples:
    """The pairs with their truths: `get(n)` gives one, and `checksums` names each."""

    def __init__(self, data: Any, reading: dict[str, Any]) -> None:
        reading = {key: value for key, value in reading.items() if value not in (None, "all")}
        self.get: Callable[[int], Sample]
        self.checksums: list[int] = []
        self.kept = None  # how many samples stay in memory: all
        if reading.keys() <= {"sensor", "variable"} and (arrays := _collection(data, reading)):
            hs, sensor = arrays[0], find_sensor(reading.get("sensor", "generic"))
            self.get = functools.partial(_stored, arrays, sensor.of_bands(hs.shape[1]))
            self.checksums = [checksum(hs.part(n).load()) for n in range(hs.shape[0])]
            self.side, self.kept = min(hs.shape[2:]), 0
            return
        held: list[Sample] = []
        is_open = isinstance(data, list) and data and all(isinstance(s, Scene) for s in data)
        scenes = data if is_open else load_scenes(data, **reading)
        for scene in scenes:
            scene = scene if scene.reference is not None else reduce_scene(scene)
            kind = len(scene.hs), scene.ratio
            if held and kind != (len(held[0][0].hs), held[0][0].ratio):
                raise InputError(
                    f"{scene.name} has {kind[0]} bands at ratio {kind[1]}, unlike "
                    "the first. One network needs the same of both in every scene."
                )
            held.append((observe(scene), torch.tensor(np.asarray(scene.reference))))
            self.checksums.append(checksum(scene.hs.values))
            smooth = sum(truth.nbytes for _, truth in held)  # `drawer` will keep as much again
            devices.require_memory(smooth, "Holding the training scenes", SMALLER_SCENE)
        if not is_open and scenes.missing:
            raise InputError(" ".join(f"{name}: {why}" for name, why in scenes.missing.items()))
        self.get, self.side = held.__getitem__, min(min(pair.hs.shape[1:]) for pair, _ in held)

    def drawer(self, make_guide: Callable[[Tensor], Tensor]) -> Callable[[int], Patch]:
        """A function from a seed to a patch without nodata, of a random sample."""
        ratio = self.get(0)[0].ratio
        side = min(self.side, max(2, PATCH // ratio))

        @functools.lru_cache(self.kept)
        def whole(number: int) -> tuple[Patch, Tensor]:
            pair, truth = self.get(number)
            run = Run("", pair, 1, False)  # scaled as it will be when the network is applied
            gaps = ~(pair.valid & truth.isfinite().all(dim=0))
            corners = (max_pool2d(gaps[None].float(), side * ratio, ratio)[0] == 0).nonzero()
            if not len(corners):
                raise InputError(
                    f"Training scene {number + 1} has no {side * ratio}×{side * ratio} PAN pixels "
                    "without nodata. Leave it out."
                )
            inputs = run.scaled.interpolate(), make_guide(run.scaled.pan), run.offset, run.scale
            return Patch(*inputs, pair.hs, pair.pan[None], truth), corners

        def draw(seed: int) -> Patch:
            random = np.random.default_rng(seed)
            sample, corners = whole(int(random.integers(len(self.checksums))))
            top, left = corners[random.integers(len(corners))].tolist()

            def cut(name: str, zoom: int = ratio) -> Tensor:
                rows, columns = (slice(zoom * n, zoom * (n + side)) for n in (top, left))
                return getattr(sample, name)[:, rows, columns]

            fine = {name: cut(name) for name in ("smooth", "guide", "pan", "truth")}
            return sample._replace(hs=cut("hs", 1), **fine)

        return draw


def _collection(data: Any, reading: dict[str, Any]) -> list[Any]:
    """The cubes, PANs and truths of an HDF5 file that stacks its samples, if `data` is one."""
    path = Path(str(data[0] if isinstance(data, list) and len(data) == 1 else data)).expanduser()
    if not (os.path.isfile(path) and is_hdf5(first_bytes(path))):  # noqa: PTH113 (never raises)
        return []
    arrays = {name: array for name, array in open_arrays(path).items() if len(array.shape) == 4}
    shapes = {name: array.shape for name, array in arrays.items()}
    if (
        len(arrays) < 3
        or len(found := roles(path, shapes, Request(variable=reading.get("variable")))) < 3
    ):
        return []
    hs, pan, truth = (arrays[found[role]] for role in ("image", "pan", "reference"))
    count, bands, height, width = hs.shape
    ratio = max(2, pan.shape[2] // max(1, height))
    fine = ratio * height, ratio * width
    fits = pan.shape == (count, 1, *fine) and truth.shape == (count, bands, *fine)
    return [hs, pan, truth] if fits else []


def _stored(arrays: list[Any], sensor: Sensor, number: int) -> Sample:
    hs, pan, truth = (torch.from_numpy(a.part(number).load().astype(np.float32)) for a in arrays)
    if not (hs.isfinite().all() and pan.isfinite().all()):
        raise InputError(
            f"{arrays[0].path}: sample {number} has NaN or infinite values. Remove it."
        )
    masks = (torch.ones(image.shape[1:], dtype=torch.bool) for image in (pan, hs))
    return Observation(hs, pan[0], next(masks), next(masks), sensor, degraded=True), truth


class _Checkpoint:
    """The network, Adam's moments and the losses so far, beside the file that is to be written."""

    def __init__(self, out: Path, network: nn.Module, optimiser: Any, settings: list[Any]) -> None:
        self.path = out.with_name(f"{out.name}.checkpoint")
        self.network, self.optimiser, self.settings = network, optimiser, settings
        self.saved_at = time.monotonic()

    def save_if_due(self, curve: list[float]) -> None:
        if time.monotonic() - self.saved_at < CHECKPOINT_SECONDS:
            return
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for number, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{kind}": value for kind, value in moments.items()}
        tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
        record = {CHECKPOINT: json.dumps([self.settings, curve])}
        atomic.write_bytes(self.path, save(tensors, record), overwrite=True)
        self.saved_at = time.monotonic()

    def resume(self) -> list[float]:
        if not self.path.exists():
            return []
        parts: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                settings, curve = json.loads(file.metadata()[CHECKPOINT])
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    part, name = key.split("/", 1)
                    parts.setdefault(part, {})[name] = file.get_tensor(key)
            if settings != self.settings:
                raise ValueError("other settings")
            self.network.load_state_dict(parts.pop("network"))
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{self.path} is damaged, or is from a run with other data or settings. "
                "Delete it to start afresh."
            ) from error
        moments = {int(number): values for number, values in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        return curve
