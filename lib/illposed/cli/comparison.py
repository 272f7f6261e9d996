"""`illposed compare`, and `illposed reduce`, which lets another tool take part in it."""

import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from illposed._core import atomic
from illposed._core.errors import InputError
from illposed._core.paths import shareable
from illposed.cli import reports
from illposed.cli.options import (
    CUBE_HELP,
    PAN_HELP,
    Device,
    Overwrite,
    Pairs,
    Reading,
    named_values,
    tell,
    with_reading,
)

Folder = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")]


@with_reading
def compare(
    reading: Reading,
    scenes: Annotated[
        list[str],
        typer.Argument(metavar="SCENE...", help="Files, folders, selections or data sets."),
    ],
    out: Folder,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE.py:FUNCTION",
            help="May be repeated. `fast`, the default, stands for all the fast ones.",
        ),
    ] = None,
    fused: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=DIR", help="Cubes that another tool made; may be repeated."),
    ] = None,
    pan: Annotated[
        Path | None, typer.Option(help="The PAN of a single scene, if no name pairs it.")
    ] = None,
    reference: Annotated[Path | None, typer.Option(help="The truth of a single scene.")] = None,
    label_map: Annotated[
        Path | None,
        typer.Option(help="Classes or anomalies on the PAN's grid of a single scene; 0 is none."),
    ] = None,
    parameter: Pairs = None,
    device: Device = "auto",
    seed: int = 0,
    force: Annotated[bool, typer.Option("--force", help="Run even if nothing changed.")] = False,
) -> None:
    """Benchmark methods on your scenes: tables, tests, crops and a recommendation."""
    from illposed.book import chapters, settings
    from illposed.book.runner import Job
    from illposed.pansharpening.studies.comparison import ADVICE_FILE

    labels, folders = _labelled(fused or [])
    options = {
        "scenes": scenes,
        "methods": method,
        "labels": labels,
        "fused": folders,
        "pan": pan,
        "reference": reference,
        "label_map": label_map,
        **asdict(reading),
        "device": device,
        "seed": seed,
    }
    given = {name: value for name, value in options.items() if value is not None}
    chapter, profile, out = (
        chapters.tool("compare"),
        settings.load_profile("quick"),
        out.expanduser(),
    )
    values = settings.resolve([chapter], profile, None, given | named_values(parameter))[chapter]
    _check_inputs(values, out)
    job = Job(chapter, values, out, chapter.name)
    reports.execute([job], profile, 1, force)
    page = out / f"{chapter.name}.html"
    if job.is_written:
        print("\n" + (out / "files" / chapter.name / ADVICE_FILE).read_text(encoding="utf-8"))
        print(f"Report: {page.absolute()}")
    if job.failure:
        print(f"Error: the comparison is incomplete: {job.failure}", file=sys.stderr)
        raise typer.Exit(1)


@with_reading
def reduce(
    reading: Reading,
    hs: Annotated[str, typer.Argument(help=CUBE_HELP)],
    out: Folder,
    pan: Annotated[Path | None, typer.Argument(help=PAN_HELP)] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the degraded pair and its truth, so that another tool can be scored under RR."""
    from illposed.pansharpening.saving import claim_reduction, write_reduction
    from illposed.pansharpening.scene_lists import name_of_pair

    atomic.protect(hs, pan)
    reading.protect()
    name, out = name_of_pair(hs, pan, reading.sample), out.expanduser()
    scene, _ = reading.open(hs, pan, name=name)
    tell(scene.notes)
    claim_reduction(out, name, overwrite)
    if scene.simulated_pan:
        print(_SIMULATION, file=sys.stderr)
    elif scene.reference is not None:
        print("Note: The scene has a truth, so its pair is written as it is.", file=sys.stderr)
    origin = {"hs": hs, "pan": pan} | asdict(reading)
    origin = {key: shareable(value) for key, value in origin.items() if value is not None}
    files = write_reduction(scene.in_memory(), out, origin, overwrite)
    quoted = {role: shlex.quote(str(path)) for role, path in files.items()}
    print(f"Wrote {', '.join(path.name for path in files.values())} to {out}.")
    print(
        f"Fuse {quoted['hs']} with {quoted['pan']}, and keep the scene's name, {name}, in the "
        "result's. Then give its folder to `illposed compare --fused LABEL=DIR`, or run:\n"
        f"  illposed score RESULT --hs {quoted['hs']} --pan {quoted['pan']} "
        f"--reference {quoted['truth']}"
    )


_SIMULATION = (
    "SIMULATION: no PAN was given, so the cube is the truth, and the PAN is made from its own "
    "bands. To reduce a real pair, name the PAN after the cube."
)


def _labelled(entries: list[str]) -> tuple[list[str], list[str]]:
    labels, folders = [], []
    for entry in entries:
        label, _, folder = entry.partition("=")
        if not label.strip() or not folder:
            raise InputError(f"--fused takes LABEL=DIR, as in gdal=results/gdal, not {entry!r}.")
        labels.append(label.strip())
        folders.append(folder)
    return labels, folders


def _check_inputs(values: dict[str, Any], out: Path) -> None:
    """Read all that the notebook will, so that bad input is refused before any work."""
    from illposed.book import record
    from illposed.pansharpening.fused_folder import check_labels
    from illposed.pansharpening.loading import is_dataset
    from illposed.pansharpening.plausibility import brightnesses, other_units
    from illposed.pansharpening.registration.alignment import remarks
    from illposed.pansharpening.studies.comparison import candidates, scenes_of

    check_labels(values["labels"], len(values["fused"]), ())
    atomic.protect(*record.paths_in(values))
    atomic.check_not_input(out / "run.json")
    chosen = scenes_of(values)
    files = {source.name for source in chosen.sources if not is_dataset(source.hs)}
    simulated = [scene.name for scene in chosen if scene.simulated_pan and scene.name in files]
    tell(f"{name} is left out. {why}" for name, why in chosen.missing.items())
    for scene in chosen:
        tell(f"{scene.name}: {note}" for note in remarks(scene))
        truth = scene.reference
        if truth is not None and other_units("It", *brightnesses(truth.values, scene)):
            raise InputError(
                f"{scene.name}: the reference is in other units than the cube, so no ranking "
                "would mean anything. Convert it."
            )
    if chosen.missing and simulated and len(values["scenes"]) == 2:
        raise InputError("Each SCENE is a scene of its own. Name a cube's PAN with --pan.")
    if simulated:
        print(
            f"SIMULATION: no PAN was found for {', '.join(simulated)}, so the cube is the truth of "
            "a simulated pair. NAME_hs.tif is paired with NAME_pan.tif; or give --pan.",
            file=sys.stderr,
        )
    candidates(chosen, values["methods"], values["labels"], values["fused"])
