"""What the recovery chapters all show: a task, and a comparison's scores, images and curves."""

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
from illposed.report.display import figure, note, output_path, say
from illposed.report.showcase import pictured
from illposed.report.tables import table

DIRECTIONS = HIGHER_IS_BETTER | {"FPR, %": False}


def describe_task(task: Task, examples: int = 3) -> None:
    """Say what a task's pairs are, and show some.

    Args:
        task: Any task.
        examples: How many test pairs to show.

    Examples:
        >>> report.describe_task(task)
    """
    splits = (task.training, task.validation, task.test)
    note(
        "**{name}**: {what}. Training, validation and test have {pairs} pairs, from {sources} "
        "separate sources. {notes}",
        name=task.name,
        what=task.description,
        pairs=[len(split.x) for split in splits],
        sources=[len(set(split.sources)) for split in splits],
        notes=" ".join(task.notes),
    )
    if not examples:
        return
    panels, task = [], pictured(task)
    for y, x in zip(task.test.y[:examples], task.test.x, strict=False):
        panels.append((plots.image(x, "target x", (0, 1)), _measurement(task, y, "measurement y")))
    caption = "**{name}**: test images, each above its measurement."
    figure(panels, caption, taken_from=task, name=task.name)


def show_scores(name: str, result: Comparison) -> None:
    """The table of a comparison, with each method's standing; and its other scores, folded.

    Args:
        name: The name of its CSV file.
        result: From `recovery.compare`.

    Examples:
        >>> report.show_scores("scores", result)
    """
    scores = result.table.assign(standing=result.standings())
    shares = [f"{kind}{suffix}" for kind in ("FPR", "FNR") for suffix in ("", " sd")]
    scores[shares] *= 100
    scores["FPR, %"] = scores.FPR
    if "share converged" in scores:
        scores["converged"] = [None if np.isnan(s) else s == 1 for s in scores["share converged"]]
    main = ["standing", "PSNR", "PSNR sd", "seed spread", "SSIM", "SSIM sd", "FPR, %", "steps"]
    seeds = {len(each) for row, each in result.scores.items() if result.curve(row)}
    table(
        name,
        scores.reindex(columns=[*main, "epochs", "seconds", "converged"]).dropna(axis=1, how="all"),
        "**{task}**: mean ± deviation over {count} test images from {sources}. The floor is "
        "{floor}. Methods are tied (=) unless the paired 95% interval of PSNR, over sources and "
        "seeds, separates them and they differ by {least} dB. {alone}Seconds are those of one "
        "training. An epoch is as many pairs as the training set has.",
        least=MATTERS["PSNR"],
        best=DIRECTIONS,
        task=result.task.name,
        count=len(result.task.test.x),
        sources=counted(len(set(result.task.test.sources)), "source"),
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


def show_origin(result: Comparison) -> None:
    """Say which networks came with the package, and which were trained for this run.

    Args:
        result: From `recovery.compare`.

    Examples:
        >>> report.show_origin(result)
    """
    networks = [name for name in result.table.index if result.curve(name)]
    if trained := [name for name in networks if name not in result.stored]:
        note("**Trained for this run:** {names}.", names=trained)
    if result.stored:
        applied = [name for name in result.stored if name in result.models]
        note(
            "**Not trained in this run:** {names}. They come with the package, and were trained on "
            "{origins}. {how}",
            names=list(result.stored),
            origins=list(dict.fromkeys(result.stored.values())),
            how=f"This run applied the first seed of {'; '.join(applied)}. Any other scores are "
            "stored ones."
            if applied
            else "Their scores are stored ones.",
        )
    if absent := [name for name in result.rows if name not in result.table.index]:
        note(
            "**Left out:** {names}. The package has only their scores, on other test pairs.",
            names=absent,
        )


def show_estimates(result: Comparison, examples: int = 3) -> None:
    """Each estimate above the map of its error, and the target above its measurement.

    Args:
        result: From `recovery.compare`.
        examples: How many test images the slider has.

    Examples:
        >>> report.show_estimates(result)
    """
    if image_licences.is_edition():  # which must stay small
        examples = 1 if result.task.shapes[1][1] > 128 else 2
    result = pictured(result)
    task, frames = result.task, {}
    names = [name for name in result.estimates if name != FLOOR] or [FLOOR]
    errors = {
        n: (result.estimates[n][:examples] - task.test.x[:examples]).abs().mean(dim=1)
        for n in names
    }
    worst = max(float(torch.stack(list(errors.values())).flatten().quantile(0.99)), 1e-3)
    for number, target in enumerate(task.test.x[:examples]):
        panels = [
            plots.image(target, f"{task.name}: target", (0, 1)),
            _measurement(task, task.test.y[number]),
        ]
        for name in names:
            estimate = result.estimates[name][number]
            panels.append(plots.image(estimate, _scored(name, estimate, task, number), (0, 1)))
            panels.append(plots.image(errors[name][number], "its error", (0, worst), "magma"))
        frames[number + 1] = panels
    sliding = plots.slider("test image", frames)
    figure(
        list(zip(sliding[::2], sliding[1::2], strict=True)),
        "**{task}**: {which}, not the best ones, with their PSNR. In the maps of the error, black "
        "is 0 and the palest is {worst:.2g}.",
        taken_from=task,
        which="unseen images" if image_licences.is_edition() else "the first test images",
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
    **values: Any,
) -> None:
    """The first test image and its estimates, each with its PSNR.

    Args:
        task: Its test pairs were estimated.
        estimates: (N, C, H, W) images, by name.
        caption: A template, as in `say`.
        with_measurement: Whether to show the measurement too.
        **values: The fields of the caption.

    Examples:
        >>> report.show_row(task, result.estimates, "The first test image.")
    """
    target = task.test.x[0]
    panels = [plots.image(target, "target", (0, 1), width=200)]
    if with_measurement:
        panels.append(_measurement(task, task.test.y[0]))
    for name, given in estimates.items():
        x = given if isinstance(given, Tensor) else torch.from_numpy(np.array(given))
        panels.append(plots.image(x[0], _scored(name, x[0], task, 0), (0, 1), width=200))
    figure(panels, caption, taken_from=task, **values)


def show_picture(result: Comparison, picture: str | Tensor, taken_from: Any = ()) -> None:
    """A picture through the task's simulated instrument, and back through each model.

    Where the instrument never mixes patches, the picture is recovered tile by tile. Otherwise its
    middle square is resized to the task's size.

    Args:
        result: From `recovery.compare`.
        picture: A file, or (C, H, W) values from 0 to 1. An empty name shows nothing.
        taken_from: As in `figure`.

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
    caption = "A picture that no method has seen, and its PSNR."
    figure(plots.images({"target": x} | panels, (0, 1), width=240), caption, taken_from=taken_from)


def _measurement(task: Task, y: Tensor, title: str = "measurement") -> Any:
    """One that is a picture of its target shares the target's scale. Any other is stretched."""
    low, high = (0.0, task.y_scale) if task.aligned else spanning(y.numpy())
    return plots.image((y - low) / (high - low), title, (0, 1))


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
            "A network has *converged* if it had at least {steps:,} steps, and their second half "
            "gained at most {least} dB. Otherwise the table compares learning speed, not final "
            "quality.",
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
    elif networks:
        rates = sorted({entry.schedule.learning_rate for entry in networks.values()})
        say("The learning rate is {rates:g}; `rate_factors` tries others.", rates=rates)
    if len(networks) > 1:
        stopped = at_equal_loss({row: result.curve(row) for row in networks})
        table(
            f"{name}-equal-loss",
            stopped.assign(step=stopped.step.round()),
            "The paper stops its networks at nearly equal loss (App. C). Ours, stopped so, lie "
            "within {close:.1f} dB of each other; trained to the end, within {far:.1f}.",
            digits=4,
            higher_is_better={"validation PSNR": True},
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

    worst = max(range(len(x)), key=lambda n: sum(m.sum() for name in names for m in marks(name, n)))
    panels = [plots.image(x[worst], "target", (0, 1))]
    for name in names:
        invented, missed = marks(name, worst)
        picture = (0.7 * result.estimates[name][worst].mean(dim=0).clamp(0, 1)).repeat(3, 1, 1)
        picture[:, invented] = torch.tensor([[1.0], [0.4], [0.0]])
        picture[:, missed] = torch.tensor([[0.2], [0.7], [1.0]])
        panels.append(plots.image(picture, name))
    caption = "Orange is invented (FPR), and blue is missed (FNR), on the image with most of both."
    figure(panels, caption, taken_from=result.task)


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
        say(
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
        "{label}. The data differ, so compare the order. Our TRUST is TRUST-literal, and a dash "
        "was not run.",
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
    y, x = task.test.y[:5], task.test.x[:5]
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
    caption = "Our Fig. 3. An equal share is 1, and yellow is 3."
    figure(plots.slider("test image", frames), caption, taken_from=task)
