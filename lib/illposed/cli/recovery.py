"""`illposed train`, `illposed recover` and `illposed solve`."""

import os
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from illposed._core import atomic, user_code
from illposed._core.errors import InputError, unknown
from illposed.cli.options import Device, Overwrite, Pairs, literal_values

if TYPE_CHECKING:
    from illposed.recovery.given import Operator

Psf = Annotated[Path | None, typer.Option(help="Your instrument's PSF, as a picture or an array.")]
Mask = Annotated[Path | None, typer.Option(help="Or its mask: 0 where nothing is measured.")]
Matrix = Annotated[Path | None, typer.Option(help="Or its matrix.")]
Forward = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.py:NAME", help="Or a linear function of (N, C, H, W) torch tensors."
    ),
]
Adjoint = Annotated[
    str | None,
    typer.Option(metavar="FILE.py:NAME", help="With this, both are functions of one NumPy array."),
]
Measurements = Annotated[
    Path, typer.Argument(help="A folder, a picture or stack, or an array file.")
]
Images = Annotated[Path, typer.Option(help="The folder for the images.")]
Format = Annotated[
    str, typer.Option("--format", help="npy or tif keep every value; png is scaled to be seen.")
]


def train(
    data: Annotated[
        str,
        typer.Argument(help="Your pairs; pictures, with an operator; or photos, mri or optics."),
    ],
    out: Annotated[Path, typer.Option(help="The model's file, ending in .safetensors.")],
    method: Annotated[
        str, typer.Option(help="Such as Ridge, U-Net or TRUST-linear; or your FILE.py:NAME.")
    ] = "Unrolled",
    parameter: Pairs = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    structure: Annotated[
        str | None, typer.Option(help="Such as convolution. By default, the pairs decide.")
    ] = None,
    psf: Psf = None,
    mask: Mask = None,
    matrix: Matrix = None,
    forward: Forward = None,
    adjoint: Adjoint = None,
) -> None:
    """Fit a recovery model, score it on held-out pairs and save it. Works under torchrun."""
    from illposed import recovery
    from illposed.cli import training_report
    from illposed.cli.training_report import appraise
    from illposed.recovery.instruments.search import find_instrument
    from illposed.recovery.methods import find_method
    from illposed.recovery.model import encoded
    from illposed.recovery.tasks import TASKS, pictures, settings
    from illposed.recovery.tasks.own_pairs import pairs_task

    _protect(psf, mask, matrix, method=None)
    operator = _operator(forward, adjoint, psf=psf, mask=mask, matrix=matrix)
    if operator and structure:
        raise InputError("A known operator has its own structure. Leave out --structure.")
    has_pictures = operator and data not in TASKS and pictures.are_unpaired(data)
    simulated = settings(data) if data in TASKS else pictures.SETTINGS if has_pictures else {}
    entry, structures = find_method(method), (structure,) if structure else ()
    defaults = [asdict(recovery.Design()), asdict(entry.schedule), simulated]
    sizes, steps, instrument = _shared_out(literal_values(parameter), defaults)
    design, schedule = recovery.Design(**sizes), replace(entry.schedule, **steps)
    _protect(instrument.get("data", data), design.pretrained, method=method)
    out = out.expanduser()
    picture = out.with_name(f"{out.name.removesuffix('.safetensors')}.png")
    is_first = not int(os.environ.get("RANK", "0"))  # of the processes that share the work
    if is_first:
        atomic.claim(out, overwrite=overwrite)
        atomic.claim(picture, overwrite=overwrite or training_report.is_ours(picture))
    if operator and has_pictures:
        task = pictures.pictures_task(data, operator, **simulated | instrument)
    elif simulated:
        task = replace(recovery.load_task(data, **instrument), operator=operator)
        task = replace(task, structures=structures or task.structures)
    else:
        task = pairs_task(data, operator, structures)
    found = find_instrument(task)  # first, since it may refuse the operator
    model = recovery.fit(task, entry, design, schedule, device=device)
    if not is_first:
        return
    appraisal = appraise(model, task)
    with atomic.writing(picture) as drawn:
        drawn.write_bytes(training_report.drawn(appraisal))
        if model.has_weights:
            atomic.write_bytes(out, encoded(model), overwrite)
    unexplained = min(1, found.unexplained(*task.scaled.validation.pairs))
    print(*task.notes, f"Structure: {found.name}.", sep="\n", end=" ")
    print(f"It explains {1 - unexplained:.1%} of the validation measurements' variance.")
    print(*appraisal.lines(), sep="\n")
    if not model.has_weights:
        print(f"{out} was not written: {entry.name} is a plain function, with no weights to save.")
    elif model.about.code or forward:
        again = ["--method"] if model.about.code else []
        again += [name for name, given in (("--forward", forward), ("--adjoint", adjoint)) if given]
        print(f"Wrote {out}. It holds no code, so give `recover` the same {' and '.join(again)}.")
    else:
        print(f"Wrote {out}.")
    if model.caution:
        print(f"Warning: {model.caution}")
    print(f"{picture} shows held-out results, the operator and the learning curve.")


def recover(
    model: Annotated[Path, typer.Argument(help="A model that `train` or a chapter saved.")],
    measurements: Measurements,
    out: Images,
    suffix: Format = "npy",
    method: Annotated[
        str | None, typer.Option(help="FILE.py:NAME again, if the model is your own network.")
    ] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    error_maps: Annotated[
        bool, typer.Option("--error-maps", help="Also write a bound on each pixel's error.")
    ] = False,
    forward: Forward = None,
    adjoint: Adjoint = None,
) -> None:
    """Apply a trained model to new measurements, and check that they are familiar to it."""
    from illposed.evidence import counted
    from illposed.recovery.applying import recover_files

    _protect(model, method=method)
    places, operator = _places(measurements, out, suffix), _operator(forward, adjoint)
    count = recover_files(
        model, *places, suffix, device, overwrite, method, _say, operator, error_maps
    )
    print(f"Wrote {counted(count, 'image')} to {out}.")


def solve(
    measurements: Measurements,
    out: Images,
    psf: Psf = None,
    mask: Mask = None,
    matrix: Matrix = None,
    forward: Forward = None,
    adjoint: Adjoint = None,
    shape: Annotated[
        str | None,
        typer.Option(metavar="C,H,W", help="An image's size, if the measurements do not tell it."),
    ] = None,
    prior: Annotated[str, typer.Option(help="denoiser, or TV for total variation.")] = "denoiser",
    binning: Annotated[
        int, typer.Option(min=0, help="With a PSF; 1 for none. 0 bins a large lensless capture.")
    ] = 0,
    suffix: Format = "npy",
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Recover images from an operator that you know, with no pairs and no training."""
    from illposed.evidence import counted
    from illposed.recovery.applying import solve_files

    _protect(psf, mask, matrix, method=None)
    if not (operator := _operator(forward, adjoint, psf=psf, mask=mask, matrix=matrix)):
        raise InputError("Name the operator with --psf, --mask, --matrix or --forward.")
    if shape and not re.fullmatch(r"[1-9]\d*([,x× ]+[1-9]\d*){1,2}", shape.strip()):
        raise InputError(f"--shape takes channels, height and width, as in 1,256,256, not {shape}.")
    size = (1, *map(int, re.findall(r"\d+", shape)))[-3:] if shape else None
    source, folder = _places(measurements, out, suffix)
    options = {"prior": prior, "binning": binning, "device": device}
    count = solve_files(source, operator, folder, suffix, overwrite, _say, size, **options)
    print(f"Wrote {counted(count, 'image')} to {out}.")


def _places(measurements: Path, out: Path, suffix: str) -> tuple[Path, Path]:
    if suffix not in ("npy", "tif", "png"):
        raise unknown("format", suffix, ["npy", "tif", "png"])
    _protect(measurements, method=None)
    atomic.check_not_input(out.expanduser())
    return measurements.expanduser(), out.expanduser()


def _operator(forward: str | None, adjoint: str | None, **files: Path | None) -> "Operator | None":
    from illposed.recovery.given import Operator

    if not any([forward, adjoint, *files.values()]):
        return None
    functions = [
        user_code.load(reference) if reference else None for reference in (forward, adjoint)
    ]
    return Operator(**files, forward=functions[0], adjoint=functions[1])


def _say(note: str) -> None:
    print(note, file=sys.stderr if note.startswith("Warning") else sys.stdout)


def _protect(*inputs: Path | str | None, method: str | None) -> None:
    """What a folder holds is named too, since a link elsewhere may lead to it."""
    atomic.protect((method or "").rpartition(":")[0])
    for path in (Path(given).expanduser() for given in inputs if given):
        atomic.protect(path, *path.glob("*"), *path.glob("*/**/*"))


def _shared_out(given: dict[str, Any], groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each value to the group that has a default of that name, if it is of that kind."""
    defaults = {name: value for group in groups for name, value in group.items()}
    for name, value in given.items():
        if name not in defaults:
            raise unknown("parameter", name, defaults)
        kind = type(defaults[name])
        if kind is not str and type(value) is not kind and (type(value), kind) != (int, float):
            raise InputError(f"{name} must be a value like {defaults[name]}, not {value!r}.")
    return [{n: type(group[n])(given[n]) for n in group if n in given} for group in groups]
