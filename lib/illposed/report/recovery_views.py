"""What the recovery chapters all show: a task, and a comparison's scores, images and curves."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from illposed import plots
from illposed._core.errors import InputError
from illposed.evidence import counted
from illposed.io.images.pictures import find_pictures
from illposed.plots.pictures import spanning
from illposed.recovery.comparison import (
    FEWEST_STEPS,
    FLOOR,
    MATTERS,
    ONE_SEED,
    PLATEAU,
    TRIAL_SHARE,
    Comparison,
    at_equal_loss,
)
from illposed.recovery.inspection import attention_maps
from illposed.recovery.methods import METHODS
from illposed.recovery.model import save_model
from illposed.recovery.operators import from_blocks, to_blocks
from illposed.recovery.scores import BRIGHT, DARK, HIGHER_IS_BETTER, hallucinated, score
from illposed.recovery.tasks.crops import with_short_side
from illposed.recovery.tasks.photos import load_photos
from illposed.recovery.tasks.task import Task
from illposed.report import image_licences
from illposed.report.claims import printed
from illposed.report.display import figure, note, output_path
from illposed.report.showcase import pictured, telling
from illposed.report.tables import table

DIRECTIONS = HIGHER_IS_BETTER | {"FPR, %": False}
_WIDTH = 142  # six pictures fill a row of the page


def describe_task(task: Task) -> None:
    """Say what a task's pairs are.

    Args:
        task: Any task.

    Examples:
        >>> report.describe_task(task)
    """
    splits = (task.training, task.validation, task.test)
    note(
        "**{name}**: {what}. There are {pairs}. {notes}",
        name=task.name,
        what=task.description,
        pairs=[
            f"{len(split.x):,} {role} pairs from {counted(len(set(split.sources)), 'source')}"
            for role, split in zip(("training", "validation", "test"), splits, strict=True)
        ],
        notes=" ".join(task.notes),
    )


def show_scores(name: str, result: Comparison, label: str = "") -> None:
    """The table of a comparison, and its other scores, folded.

    Args:
        name: The name of its CSV file.
        result: From `recovery.compare`.
        label: What the caption begins with, such as the number of a paper's table.

    Examples:
        >>> report.show_scores("scores", result)
    """
    scores = result.table.rename(columns={"seed spread": "range over seeds"})
    better = [
        [result.beats(rival, row) for rival in scores.index.drop(row)] for row in scores.index
    ]
    scores["beaten by"] = [outcomes.count(True) for outcomes in better]
    shares = [f"{kind}{suffix}" for kind in ("FPR", "FNR") for suffix in ("", " sd")]
    scores[shares] *= 100
    scores["FPR, %"] = scores.FPR
    if "share converged" in scores:
        scores["converged"] = [None if np.isnan(s) else s == 1 for s in scores["share converged"]]
    main = ["PSNR", "PSNR sd", "beaten by", "range over seeds", "SSIM", "SSIM sd", "FPR, %"]
    main += ["steps", "epochs", "seconds", "converged"]
    seeds = {len(each) for row, each in result.scores.items() if result.curve(row)}
    table(
        name,
        scores.reindex(columns=main).dropna(axis=1, how="all"),
        label + " **{task}**: mean ± deviation over {count} test images from {sources}. The floor "
        "is the best trivial answer, here {floor}. “Beaten by” counts the rows whose PSNR is "
        "clearly higher: by {least} dB, and by more than the gap's 95% interval. {alone}{effort}",
        effort="Steps, epochs (passes over the training pairs) and seconds are those of one "
        "training, and each seed is another training." * bool(seeds),
        least=MATTERS["PSNR"],
        best=DIRECTIONS,
        task=result.task.name,
        count=len(result.task.test.x),
        sources=counted(len(set(result.task.test.sources)), "source picture"),
        floor=result.floor,
        alone=f"With one seed it is widened by {ONE_SEED['PSNR']} dB. " if 1 in seeds else "",
    )
    rest = [f"{s}{suffix}" for s in ("MSE", "RMSE", "MAE", "FPR", "FNR") for suffix in ("", " sd")]
    table(
        f"{name}-errors",
        scores.reindex(columns=[*rest, "parameters", "ms per image"]),
        "Errors are shares of the data range. "
        "FPR is the percentage of pixels above {bright} in the estimate and at most {dark} in the "
        "target. FNR is the reverse: what was missed.",
        digits=4,
        higher_is_better=False,
        folded="Other scores, sizes and speeds",
        bright=BRIGHT,
        dark=DARK,
    )
    show_origin(result)


def show_origin(*results: Comparison) -> None:
    """Say which networks came with the package, and which were trained for this run.

    Args:
        *results: From `recovery.compare`.

    Examples:
        >>> report.show_origin(result)
    """
    names: dict[str, dict[str, None]] = defaultdict(dict)  # each kept once, in order
    for result in results:
        for name in result.rows:
            if name in result.stored:
                names["stored"][name] = names["origins"][result.stored[name]] = None
                names["applied"] |= {name: None} if name in result.models else {}
            elif name not in result.table.index or result.curve(name):
                names["trained" if name in result.table.index else "absent"][name] = None
    sentences = {
        "trained": "**Trained for this run:** {trained}.",
        "stored": "**Trained before this run:** {stored}. They come with the package, and were "
        "trained on {origins}.",
        "applied": "This run applied the first of the stored trainings of {applied}.",
        "origins": "Any other scores are stored ones."
        if names["applied"]
        else "Their scores are stored ones.",
        "absent": "**Left out:** {absent}. The package has only their scores, on other test pairs.",
    }
    if said := " ".join(text for kind, text in sentences.items() if names[kind]):
        note(said, **{kind: list(each) for kind, each in names.items()})


def show_estimates(result: Comparison, examples: int = 3, label: str = "") -> None:
    """Each estimate above the map of its error, and the target above its measurement.

    Args:
        result: From `recovery.compare`.
        examples: How many test images the slider has.
        label: What the caption begins with, such as the number of a paper's figure.

    Examples:
        >>> report.show_estimates(result)
    """
    if image_licences.is_edition():  # which must stay small
        examples = 1 if result.task.shapes[1][1] > 128 else 2
    result = pictured(result)
    task, frames = result.task, {}
    names = [name for name in result.estimates if name != FLOOR] or [FLOOR]
    numbers = telling(task, examples)
    errors = {n: (result.estimates[n][numbers] - task.test.x[numbers]).abs().mean(1) for n in names}
    worst = max(float(torch.stack(list(errors.values())).flatten().quantile(0.99)), 1e-3)
    for place, number in enumerate(numbers):
        panels = [
            plots.image(task.test.x[number], "target", (0, 1), width=_WIDTH),
            _measurement(task, task.test.y[number]),
        ]
        for name in names:
            estimate = result.estimates[name][number]
            title, error = _scored(name, estimate, task, number), errors[name][place]
            panels.append(plots.image(estimate, title, (0, 1), width=_WIDTH))
            panels.append(plots.image(error, "its error", (0, worst), "magma", width=_WIDTH))
        frames[place + 1] = panels
    sliding = plots.slider("test image", frames)
    figure(
        list(zip(sliding[::2], sliding[1::2], strict=True)),
        label
        + " **{task}**: unseen images with their PSNR, chosen for their detail. In the maps of the "
        "error, black is 0 and the palest is {worst:.2g}.",
        taken_from=task,
        task=task.name,
        worst=worst,
    )


def show_row(
    task: Task,
    estimates: Mapping[str, Any],
    caption: str,
    /,
    *,
    with_measurement: bool = False,
    number: int = 0,
    **values: Any,
) -> None:
    """One test image and its estimates, each with its PSNR.

    Args:
        task: Its test pairs were estimated.
        estimates: (N, C, H, W) images, by name.
        caption: A template, as in `say`.
        with_measurement: Whether to show the measurement too.
        number: Which test image, from 0.
        **values: The fields of the caption.

    Examples:
        >>> report.show_row(task, result.estimates, "The first test image.")
    """
    width = min(200, 880 // (1 + with_measurement + len(estimates)) - 6)
    panels = [plots.image(task.test.x[number], "target", (0, 1), width=width)]
    if with_measurement:
        panels.append(_measurement(task, task.test.y[number], width))
    for name, given in estimates.items():
        x = given if isinstance(given, Tensor) else torch.from_numpy(np.array(given))
        title = _scored(name, x[number], task, number)
        panels.append(plots.image(x[number], title, (0, 1), width=width))
    figure(panels, caption, taken_from=task, **values)


def show_picture(
    result: Comparison, picture: str | Tensor, taken_from: Any = (), label: str = ""
) -> None:
    """A picture through the task's simulated instrument, and back through each model.

    Where the instrument never mixes patches, the picture is recovered tile by tile. Otherwise its
    middle square is resized to the task's size.

    Args:
        result: From `recovery.compare`.
        picture: A file, or (C, H, W) values from 0 to 1. An empty name shows nothing.
        taken_from: As in `figure`.
        label: What the caption begins with, such as the number of a paper's figure.

    Examples:
        >>> report.show_picture(result, report.free_photo("chelsea", 32, False))
    """
    task, (channels, size, _) = result.task, result.task.shapes[1]
    if isinstance(picture, str):
        if not picture:
            return
        picture = next(iter(load_photos(find_pictures(picture)[:1], size, channels == 3).values()))[
            0
        ]
    if task.measure is None:
        raise InputError("Your instrument is not simulated, so it cannot measure a picture.")
    if not task.patch_floor:
        picture = with_short_side(picture, size)
    grid = picture.shape[1] // size, picture.shape[2] // size
    grid = grid if task.patch_floor else (1, 1)
    top, left = ((side - size * n) // 2 for side, n in zip(picture.shape[1:], grid, strict=True))
    x = picture[:, top : top + grid[0] * size, left : left + grid[1] * size]
    y = task.measure(to_blocks(x[None], grid).view(-1, channels, size, size))
    images = {
        n: from_blocks(m.estimate(y).flatten(1), grid, x.shape) for n, m in result.models.items()
    }
    panels = {f"{n}: {score(image[0], x).PSNR:.1f} dB": image[0] for n, image in images.items()}
    figure(
        plots.images({"target": x} | panels, (0, 1), width=240),
        label + " A picture that no method has seen, and its PSNR.",
        taken_from=taken_from,
    )


def _measurement(task: Task, y: Tensor, width: int = _WIDTH) -> Any:
    """One that is a picture of its target shares the target's scale. Any other is stretched."""
    low, high = (0.0, task.y_scale) if task.aligned else spanning(y.numpy())
    return plots.image((y - low) / (high - low), "measurement", (0, 1), width=width)


def _scored(name: str, estimate: Tensor, task: Task, number: int) -> str:
    span = torch.as_tensor(task.test.data_range).expand(len(task.test.x))[number]
    error = ((estimate.detach() - task.test.x[number]) / span).square().mean()
    return f"{name}: {-10 * float(error.clamp_min(1e-20).log10()):.1f} dB"


def show_curves(result: Comparison) -> None:
    """Each network's validation PSNR, step by step.

    Args:
        result: From `recovery.compare`.

    Examples:
        >>> report.show_curves(result)
    """
    if not (curves := result.curves()).empty:
        figure(
            plots.lines(curves, "validation PSNR (dB)", result.task.name),
            "The score during training, on the validation pairs, which may be harder or easier "
            "than the test pairs. A network has *converged* if it had at least {steps:,} steps, "
            "and their second half gained at most {least} dB. Otherwise the table compares "
            "learning speed, not final quality.",
            steps=FEWEST_STEPS,
            least=PLATEAU,
        )


def show_training(name: str, result: Comparison) -> None:
    """The curves, how the learning rates were chosen, and the comparison of the paper's App. C.

    Args:
        name: The start of the names of its CSV files.
        result: From `recovery.compare`.

    Examples:
        >>> report.show_training("scores", result)
    """
    show_curves(result)
    networks = {row: result.rows[row] for row in result.curves()}
    if trials := {row: entry.trials for row, entry in networks.items() if entry.trials}:
        table(
            f"{name}-rates",
            pd.DataFrame(trials).T.rename(columns="{:g}".format).rename_axis("method"),
            "Validation PSNR by learning rate, after {share:.0%} of a network's steps. Each then "
            "trains at its best rate.",
            higher_is_better=True,
            folded="How the learning rates were chosen",
            share=TRIAL_SHARE,
        )
    if len(networks) > 1:
        stopped = at_equal_loss({row: result.curve(row) for row in networks})
        table(
            f"{name}-equal-loss",
            stopped.assign(step=stopped.step.round()),
            "The paper stops its networks at nearly equal loss (App. C). Ours, stopped so, lie "
            "within {close:.1f} dB of each other; trained to the end, within {far:.1f}.",
            digits=4,
            higher_is_better={"validation PSNR": True},
            folded="If all networks are stopped at the same training error, as in the paper",
            close=np.ptp(stopped["validation PSNR"]),
            far=np.ptp(result.curves().max()),
        )


def show_hallucinations(result: Comparison) -> None:
    """Where FPR and FNR fire, on the test image where they fire most.

    Args:
        result: From `recovery.compare`.

    Examples:
        >>> report.show_hallucinations(result)
    """
    result = pictured(result)
    x, names = result.task.test.x, [name for name in result.estimates if name != FLOOR]
    spans = torch.as_tensor(result.task.test.data_range).expand(len(x))

    def marks(name: str, number: int) -> tuple[Tensor, Tensor]:
        estimate, target = (each[number] / spans[number] for each in (result.estimates[name], x))
        return hallucinated(estimate, target).any(dim=0), hallucinated(target, estimate).any(dim=0)

    marked = [sum(int(m.sum()) for name in names for m in marks(name, n)) for n in range(len(x))]
    worst = int(np.argmax(marked))
    panels = [plots.image(x[worst], "target", (0, 1), width=_WIDTH)]
    for name in names:
        invented, missed = marks(name, worst)
        picture = (0.7 * result.estimates[name][worst].mean(dim=0).clamp(0, 1)).repeat(3, 1, 1)
        picture[:, invented] = torch.tensor([[1.0], [0.4], [0.0]])
        picture[:, missed] = torch.tensor([[0.2], [0.7], [1.0]])
        panels.append(plots.image(picture, name, width=_WIDTH))
    caption = "Orange marks an invented pixel (FPR), and blue a missed one (FNR). This image has "
    caption += "the most, with {count} in all its panels together. The estimates are dimmed."
    figure(panels, caption, taken_from=result.task, count=counted(marked[worst], "mark"))


def save_network(result: Comparison, name: str) -> None:
    """Save a TRUST with the report; or, in a run without one, the first built-in network.

    Args:
        result: From `recovery.compare`.
        name: The file's, without a suffix.

    Examples:
        >>> report.save_network(result, "photos")
    """
    if image_licences.is_edition():  # which publishes no weights
        return
    networks = [row for row in result.models if row in METHODS and result.curve(row)]
    if saved := next(
        (row for row in ("TRUST-linear", "TRUST-literal", *networks) if row in result.models), None
    ):
        model = result.with_checks(saved)
        save_model(model, output_path(f"{name}.safetensors"), overwrite=True)
        note(
            "The trained {saved} is saved as {file}, under *Provenance*. "
            "`illposed recover` applies it to new measurements.",
            saved=saved,
            file=f"{name}.safetensors",
        )


def show_beside_paper(name: str, result: Comparison) -> pd.DataFrame:
    """Our PSNR and SSIM beside those that TRUST prints. It returns the paper's table.

    Args:
        name: "photos_100", "photos_25", "mri" or "optics".
        result: From `recovery.compare`.

    Examples:
        >>> report.show_beside_paper("photos_25", result).index.name
        'method'
    """
    theirs, scores = printed("trust", f"table_{name}"), ["PSNR", "SSIM"]
    ours = result.table.rename({"TRUST-literal": "TRUST"}).reindex(theirs.index)
    table(
        f"{name}-paper",
        theirs[scores].add_prefix("paper's ").join(ours[scores].add_prefix("our ")),
        "**TRUST Table 1** beside ours, for {label}. The data differ, so compare the order. A dash "
        "was not run.",
        folded=f"TRUST Table 1 beside ours: {result.task.name}",
        higher_is_better=True,
        label=result.task.name,
    )
    return theirs


def show_attention(network: Any, task: Task) -> None:
    """The attention of a trained TRUST on a few test pairs, as in the paper's Fig. 3.

    Args:
        network: A TRUST, as `model.module`.
        task: Its task.

    Examples:
        >>> network = recovery.untrained(task, "TRUST-literal", recovery.Design())
        >>> report.show_attention(network, task)
    """
    task = pictured(task)
    y, x = (side[telling(task, 5)] for side in task.test.pairs)
    heads = attention_maps(network, y)
    frames = {
        n + 1: [
            plots.image(y[n], "y"),
            plots.image(heads[n, 0], "one head", (0, 3), "viridis"),
            plots.image(heads[n].mean(dim=0), "all heads", (0, 3), "viridis"),
            plots.image(x[n], "x", (0, 1)),
        ]
        for n in range(len(x))
    }
    caption = (
        "**Our TRUST Fig. 3.** The attention that each patch of y receives. Dark is none, and "
    )
    caption += "yellow is three times an equal share."
    figure(plots.slider("test image", frames), caption, taken_from=task)
