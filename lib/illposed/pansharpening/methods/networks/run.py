"""What all fusion networks share: options, scaling, patches, tiles and the record of training."""

import functools
import inspect
import json
import numbers
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from illposed._core import atomic
from illposed._core.atomic import write_bytes
from illposed._core.devices import fast_precision
from illposed._core.errors import InputError
from illposed._core.progress import track
from illposed.pansharpening.observation import Fusion, Observation

Window = tuple[slice, slice]

Network = TypeVar("Network", bound=nn.Module)

FULL_SCALE = 65536  # of PRISMA's digital numbers
LARGEST_REFLECTANCE = 10  # anything above is taken for digital numbers

FORMAT = "illposed-pansharpening-weights"
VERSION = 1


class Patches:
    """Draws windows of at most `side` pixels around the pixels that a mask marks."""

    def __init__(self, run: "Run", mask: Tensor, side: int) -> None:
        self.run, self.image = run, mask.shape
        self.shape = [min(side, length) for length in mask.shape]
        self.centres = mask.nonzero().cpu().numpy()
        self.whole = side >= max(mask.shape)
        self.per_epoch = max(1, len(self.centres) // (self.shape[0] * self.shape[1]))

    def draw(self, count: int = 1) -> list[Window]:
        picks = self.run.draw(len(self.centres), count)
        return [(self.span(self.centres[k], 0), self.span(self.centres[k], 1)) for k in picks]

    def spread(self, count: int) -> list[Window]:
        """The same windows at every call, all over the mask; fewer if they would cover it."""
        count = 1 if self.whole else min(count, self.per_epoch)
        # Steps of the golden ratio never fall into line with the image's rows.
        picks = ((0.5 + 0.618034 * np.arange(count)) % 1 * len(self.centres)).astype(int)
        return [(self.span(self.centres[k], 0), self.span(self.centres[k], 1)) for k in picks]

    def span(self, centre: np.ndarray, axis: int) -> slice:
        length = self.shape[axis]
        start = min(max(int(centre[axis]) - length // 2, 0), self.image[axis] - length)
        return slice(start, start + length)


def cut(image: Tensor, windows: Sequence[Window], zoom: int = 1, margin: int = 0) -> Tensor:
    """Stack the windows of an image that is `zoom` times finer, and padded by `margin`."""
    spans = [[slice(s.start * zoom, s.stop * zoom + 2 * margin) for s in w] for w in windows]
    return torch.stack([image[..., rows, columns] for rows, columns in spans])


def reflect(image: Tensor, rows: tuple[int, int], columns: tuple[int, int]) -> Tensor:
    """Pad by reflection, even by more than the image's own size."""
    for axis, widths in ((-2, rows), (-1, columns)):
        index = np.pad(np.arange(image.shape[axis]), widths, mode="reflect")
        image = image.index_select(axis, torch.as_tensor(index, device=image.device))
    return image


@torch.no_grad()
def fill_by_tiles(
    out: Tensor, compute: Callable[[slice, slice], Tensor], tile: int, reach: int, label: str = ""
) -> Tensor:
    """Fill `out` from `compute(rows, columns)`. Tiles overlap by `reach`, so there are no seams."""

    def spans(length: int) -> list[tuple[slice, slice, slice]]:
        side = length if length <= tile + 2 * reach else tile
        result = []
        for start in range(0, length, side):
            stop, first = min(start + side, length), max(start - reach, 0)
            wide = slice(first, min(stop + reach, length))
            result.append((slice(start, stop), wide, slice(start - first, stop - first)))
        return result

    tiles = [(rows, columns) for rows in spans(out.shape[-2]) for columns in spans(out.shape[-1])]
    for rows, columns in track(tiles, label) if label else tiles:
        out[..., rows[0], columns[0]] = compute(rows[1], columns[1])[..., rows[2], columns[2]]
    return out


class Run:
    """One network's work on one scene. `scaled` is the observation in the network's units."""

    def __init__(
        self,
        name: str,
        observation: Observation,
        steps: int,
        published: bool,
        loaded: "Weights | None" = None,
        saves: bool = False,
    ) -> None:
        self.name, self.observation, self.steps = name, observation, steps
        self.published, self.loaded, self.saves = published, loaded, saves
        self.trains = steps > 0 and loaded is None
        self.device = observation.device
        self.generator = torch.Generator().manual_seed(observation.seed)
        self.kept: dict[str, Tensor] = {}
        self.rows: list[dict[str, Any]] = []
        self.doubts: list[str] = []  # why it has not converged

        hs, pan = observation.hs, observation.pan
        self.peak = float(hs.abs().max()) or 1.0
        if published:
            self.peak = FULL_SCALE if self.peak > LARGEST_REFLECTANCE else 1
            self.offset, self.scale = (
                hs.new_full((len(hs), 1, 1), value) for value in (0, self.peak)
            )
            pan = pan / (FULL_SCALE if pan.max() > LARGEST_REFLECTANCE else 1)
        else:
            self.offset, self.scale = moments(hs, observation.valid_hs)
            mean, deviation = moments(pan, observation.valid)
            pan = (pan - mean) / deviation
        self.scaled = replace(observation, hs=(hs - self.offset) / self.scale, pan=pan)

    def build(self, make: Callable[[], Network]) -> Network:
        """A seeded network. On a budget it starts as the identity, that is, from interpolation."""
        with torch.random.fork_rng(devices=[]):
            network = make()
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                bound = layer.weight[0].numel() ** -0.5  # torch's default, from our generator
                silent = layer is getattr(network, "last", None) and not self.published
                for values in layer.parameters():
                    nn.init.uniform_(values, -bound, bound, generator=self.generator)
                    if silent:
                        nn.init.zeros_(values)
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def precision(self) -> torch.autocast:
        """bfloat16 where the hardware has it. Uncentred, published inputs need float32."""
        return fast_precision(self.device, not self.published)

    def draw(self, limit: int, count: int = 1) -> list[int]:
        """Random integers below `limit`, drawn on the host so that no device is waited for."""
        return torch.randint(limit, (count,), generator=self.generator).tolist()

    def descend(self, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        if not self.published:  # one odd patch must not stall Adam for the rest of a short run
            nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
        optimiser.step()

    def record(self, stage: str, **values: Tensor | float) -> None:
        """Note one optimiser step. Tensors stay on their device until `history` is called."""
        kept = {k: v.detach() if isinstance(v, Tensor) else v for k, v in values.items()}
        self.rows.append({"step": len(self.rows) + 1, "stage": stage, **kept})

    def history(self) -> pd.DataFrame:
        for row in self.rows:
            row.update({k: v.item() for k, v in row.items() if isinstance(v, Tensor)})
        return pd.DataFrame(self.rows, columns=None if self.rows else ["step", "stage", "loss"])

    def checkpoint(self, key: str, network: nn.Module) -> None:
        """Load this network from the reader's weights if there are any, and keep it for saving."""
        if self.loaded is not None:
            self.loaded.restore(key, network)
        if self.saves:  # only then: small copies for each band pin gigabytes of freed heap
            for name, values in network.state_dict().items():
                self.kept[f"{key}/{name}"] = values.detach().clone()

    def restore_units(self, cube: Tensor) -> Tensor:
        return torch.addcmul(self.offset, cube, self.scale, out=cube)


def network_method(name: str) -> Callable[[Callable[..., Fusion]], Callable[..., Fusion]]:
    """Turn a function of a `Run` into a method with the options that all networks share.

    steps: the budget, in optimiser steps on small patches. A network that converges stops sooner.
        0 asks for the untrained network.
    published: use the published scaling, learning rates and schedule instead of the budget.
    weights: a file written through `save_weights`, used instead of training.
    overwrite: whether `save_weights` may replace a file.
    """

    def decorate(function: Callable[..., Fusion]) -> Callable[..., Fusion]:
        def method(
            observation: Observation,
            *,
            steps: int = 500,
            published: bool = False,
            weights: str | Path | None = None,
            save_weights: str | Path | None = None,
            overwrite: bool = False,
            **own: Any,
        ) -> Fusion:
            if isinstance(steps, bool) or not isinstance(steps, numbers.Integral) or steps < 0:
                raise InputError(f"{name}: steps must be a whole number from 0 up, not {steps!r}.")
            if save_weights and not Path(save_weights).expanduser().parent.is_dir():
                raise InputError(f"{save_weights}: the folder does not exist. Create it first.")
            if save_weights:
                atomic.check_writable(Path(save_weights).expanduser(), overwrite)
            loaded = read_weights(weights, name, observation) if weights else None
            if loaded is not None:
                steps, published = loaded.budget, loaded.published
            published = bool(published) or steps == 0
            run = Run(name, observation, int(steps), published, loaded, saves=bool(save_weights))
            with torch.enable_grad():
                fusion = function(run, **own)
            history = run.history()
            if not history["loss"].astype(float).abs().lt(float("inf")).all():
                raise InputError(f"{name}: training diverged. Check the scene for extreme values.")
            converged = run.trains and not run.doubts
            trained = loaded or Weights(run.kept, run.steps, len(history), run.published, converged)
            if save_weights:
                write_weights(save_weights, name, observation, trained, overwrite)
            details = {**fusion.details, "steps": trained.steps}
            if run.trains and run.doubts:
                details["why_not_converged"] = "; ".join(run.doubts)
            return Fusion(fusion.cube, history, trained.converged, details)

        shared = list(inspect.signature(method).parameters.values())[:-1]
        own = list(inspect.signature(function).parameters.values())[1:]
        functools.update_wrapper(method, function)
        method.__signature__ = inspect.Signature(shared + own)  # type: ignore[attr-defined]
        return method

    return decorate


def moments(images: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's mean and deviation over valid pixels, shaped to broadcast against it."""
    values = images.flatten(-2) if valid.all() else images[..., valid]
    deviation, mean = torch.std_mean(values, dim=-1, correction=0)
    floor = (1e-5 * mean.abs()).clamp_min(1e-30)  # a constant band stays constant
    return mean[..., None, None], deviation.maximum(floor)[..., None, None]


def adam(parameters: Iterable[Tensor], rate: float, decay: float = 0) -> torch.optim.Adam:
    # Unlike clipping, Adam takes `foreach` on any device: MPS falls back to a loop.
    return torch.optim.Adam(parameters, rate, weight_decay=decay, foreach=True)


@dataclass(frozen=True)
class Weights:
    tensors: dict[str, Tensor]  # "<network>/<parameter>"; band-wise methods have one per band
    budget: int
    steps: int
    published: bool
    converged: bool
    source: str = ""
    trained_on: Sequence[int] = ()  # the `checksum` of each cube, if it learned from others

    def restore(self, key: str, network: nn.Module) -> None:
        try:
            state = {name: self.tensors[f"{key}/{name}"] for name in network.state_dict()}
            network.load_state_dict(state)
        except (KeyError, RuntimeError) as error:
            raise InputError(
                f"{self.source}: the weights of '{key}' are missing or do not fit this scene's "
                "bands. Train again, without `weights`."
            ) from error


def checksum(hs: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(np.nan_to_num(hs), np.float32).tobytes())


def purpose(method: str, observation: Observation) -> str:
    return f"{method} on {len(observation.hs)} bands at ratio {observation.ratio}"


def write_weights(
    path: str | Path, method: str, observation: Observation, kept: Weights, overwrite: bool
) -> None:
    training = {key: getattr(kept, key) for key in ("budget", "steps", "published", "converged")}
    header = {"version": VERSION, "for": purpose(method, observation), "training": training}
    header |= {"trained_on": kept.trained_on} if kept.trained_on else {}
    tensors = {name: values.cpu().contiguous() for name, values in kept.tensors.items()}
    write_bytes(
        Path(path).expanduser(), save(tensors, metadata={FORMAT: json.dumps(header)}), overwrite
    )


def read_weights(path: str | Path, method: str, observation: Observation) -> Weights:
    """Never falls back to random weights: a missing or unfit file is an error."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such file. Write one with `save_weights`, or omit `weights`.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[FORMAT])
            if header["version"] != VERSION:
                raise InputError(
                    f"{path}: weights of format version {header['version']}, but this release "
                    f"reads version {VERSION}. Upgrade illposed, or train again."
                )
            if header["for"] != purpose(method, observation):
                raise InputError(
                    f"{path}: these weights are for {header['for']}, "
                    f"not {purpose(method, observation)}. Train again, without `weights`."
                )
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        seen = header.get("trained_on", ())
        return Weights(tensors, **header["training"], source=str(path), trained_on=seen)
    except (SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path}: damaged, or not a weights file written through `save_weights`. Train again."
        ) from error
