"""A saved model, or a known operator, applied to files of new measurements."""

import math
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import torch

from illposed._core import devices
from illposed._core.errors import InputError
from illposed.io.arrays import is_hdf5
from illposed.io.guards import files_under, first_bytes, reading
from illposed.io.images import pictures
from illposed.io.images import volumes as mri
from illposed.io.images.pairs import read_measurements, read_unpaired
from illposed.recovery.checks import SIGNS, check_units
from illposed.recovery.given import Operator
from illposed.recovery.image_files import CHECKS, Batch, Recovered, write_images
from illposed.recovery.model import Model, load_model
from illposed.recovery.solving import solve
from illposed.recovery.tasks.crops import resized
from illposed.recovery.tasks.mri import own_acceleration, undersampled_images
from illposed.recovery.tasks.task import as_images


def recover_files(
    model_path: Path,
    measurements: Path,
    out: Path,
    suffix: str,
    device: str,
    overwrite: bool,
    method: str | None = None,
    say: Callable[[str], object] = print,
    operator: Operator | None = None,
    error_maps: bool = False,
) -> int:
    """Returns the number of images."""
    model = load_model(model_path, method, operator)
    model.module.to(devices.resolve(device))
    volumes = [path for path in files_under(measurements, (".h5", ".hdf5")) if _has_kspace(path)]
    batches = [_from_kspace(model, path, say) for path in volumes]
    batches = batches or _from_files(model, measurements, say)
    check_units([batch.y for batch in batches], model.about)

    def recover(batch: Batch) -> Recovered:
        x, (low, high) = model.estimate(batch.y), model.about.x_range or (0, 1)
        images = [x.numpy(), *([model.error_map(x).values] if error_maps else [])]
        return Recovered(
            [each * np.float32(batch.divisor) for each in images],
            model.check(batch.y, x) if model.checks else pd.DataFrame(index=batch.names),
            # Every image of a model gets one scaling, which is that of its targets.
            (min(0, low) * batch.divisor, max(model.about.x_scale, high) * batch.divisor),
        )

    checks = write_images(batches, recover, out, suffix, overwrite, say, error_maps)
    say(_verdict(checks, model))
    return len(checks)


def solve_files(
    measurements: Path,
    operator: Operator,
    out: Path,
    suffix: str,
    overwrite: bool,
    say: Callable[[str], object],
    shape: tuple[int, ...] | None,
    **options: Any,
) -> int:
    """`options` are those of `solve`. Returns the number of images."""
    one: tuple[int, ...] = shape if shape and operator.kind in ("PSF", "mask") else ()
    if operator.kind == "matrix":
        rows, columns = operator.values().shape[-2:]
        one = (rows,) if not shape or math.prod(shape) == columns else ()
    elif operator.kind == "function" and shape:
        one = tuple(operator.function(shape)(torch.zeros(1, *shape)).shape)
    sides = read_unpaired(measurements, one)
    notes = [note for side in sides for note in side.notes]

    def recover(batch: Batch) -> Recovered:
        x = solve(batch.y, operator, shape, **options)
        notes.extend(x.attrs["notes"])
        checks = pd.DataFrame({"residual": x.residual, "familiar": x.explained, "noise": x.noise})
        peak, lowest = float(x.max()), float(x.min())
        white = next((top for top in (1, 255, 65535) if top / 2 <= peak <= 1.25 * top), peak or 1)
        return Recovered([x.values], checks, (min(0, lowest), white))

    batches = [Batch(s.names, torch.from_numpy(s.values.copy()), file=s.path) for s in sides]
    checks = write_images(batches, recover, out, suffix, overwrite, notes.append)
    for note in dict.fromkeys(notes):
        say(note)
    say(f"The noise, with any error of the operator, was taken to be {checks.noise.median():,.4g}.")
    if len(strange := checks.index[~checks.familiar]):
        say(
            f"Warning: your operator does not explain {len(strange)} of {len(checks)} "
            f"measurements, such as {strange[0]}. Do not trust their images. See {CHECKS}."
        )
    return len(checks)


def _verdict(checks: pd.DataFrame, model: Model) -> str:
    if not model.checks:
        return (
            f"This model holds no checks, so {CHECKS} has only names. Train it again to get them."
        )
    strange = checks[~checks.familiar]
    if strange.empty:
        return f"All measurements look like those that the model was validated on; see {CHECKS}."
    limits = dict(zip(SIGNS, model.checks.limits.tolist(), strict=True))
    reasons = [meaning for sign, meaning in SIGNS.items() if (strange[sign] > limits[sign]).any()]
    return (
        f"Warning: {len(strange)} of {len(checks)} measurements are unfamiliar, such as "
        f"{strange.index[0]}: {'; '.join(reasons)}. Their images may be wrong, however plausible. "
        f"If the instrument has changed, train on new pairs. See {CHECKS}."
    )


def _has_kspace(path: Path) -> bool:
    if not is_hdf5(first_bytes(path)):
        return False
    with reading(path), h5py.File(path) as file:
        return "kspace" in file


def _from_files(model: Model, path: Path, say: Callable[[str], object]) -> list[Batch]:
    """Neighbouring files of one shape and one pixel size make one batch."""
    sides, batches = read_measurements(path, model.expected), []
    for note in (note for side in sides for note in side.notes):
        say(note)
    is_scaled = model.about.y_range is None and any(side.whites[0] > 1 for side in sides)
    if is_scaled:
        say("This model records no units, so integers count as shares of 255 or 65,535.")
    for _, alike in groupby(sides, lambda s: (s.values.shape[1:], pictures.calibration(s.path))):
        some = list(alike)
        values = [side.values / side.whites[0] if is_scaled else side.values for side in some]
        y = as_images(torch.from_numpy(np.ascontiguousarray(np.concatenate(values))))
        batches.append(Batch([name for side in some for name in side.names], y, 1.0, some[0].path))
    return batches


def _from_kspace(model: Model, path: Path, say: Callable[[str], object]) -> Batch:
    """The k-space is taken as it was measured: nothing is masked."""
    volume, size = mri.read_volume(path), model.about.y_shape[-1]
    assert volume.kspace is not None
    if model.expected.shape != (1, size, size):
        raise InputError(f"{path} holds k-space, but the model was trained on other measurements.")
    if model.about.y_range:
        y = undersampled_images(volume, size, None)
        reached = own_acceleration(volume, size)
        say(f"{path.name}: its k-space, cut to {size} pixels, has acceleration {reached:.2f}.")
    else:  # such a model learned from images that were shrunk
        whole = torch.from_numpy(mri.to_image(volume.kspace, volume.crop))
        y = resized(whole, (size, size))[:, None]
    divisor = float(y.max().clamp_min(torch.finfo(y.dtype).tiny)) / model.about.y_scale
    return Batch([f"{path.stem}/{number:03}" for number in range(len(y))], y / divisor, divisor)
