"""Claims about a comparison of recovery methods, and what they rest on."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from illposed.evidence import TOO_SMALL, Effect, all_of, counted
from illposed.recovery.comparison import FLOOR, Comparison
from illposed.report import claims
from illposed.report.claims import claim, sum_up
from illposed.report.recovery_views import show_row
from illposed.report.showcase import pictured, telling

_ANSWERS = {True: "Yes", False: "No", None: "This run cannot tell", TOO_SMALL: "It is a draw"}
_FORMS = {
    "PSNR": ("+.2f", " dB"),
    "SSIM": ("+.3f", " in SSIM"),
    "FPR": ("+.2%", " in invented pixels"),
}


def recovery_basis(result: Comparison) -> dict[str, Any]:
    """What a claim rests on, and how that differs from TRUST's experiment, for `claim`.

    Args:
        result: The comparison that the claim is about.

    Examples:
        >>> report.recovery_basis(result)["evidence"]
        'stand-in'
    """
    task, steps = result.task, result.table.get("steps", pd.Series()).dropna()
    facts: dict[str, Any] = {"pixels a side": min(task.shapes[1][1:])}
    facts |= {"test images": len(task.test.x), "test sources": len(set(task.test.sources))}
    if len(steps):  # the paper's network, or else the first; its ablations come after it
        entry = result.rows.get("TRUST-literal") or result.rows[steps.index[0]]
        design, schedule, pairs = entry.design, entry.schedule, len(task.training.x)
        facts |= {
            "training pairs": pairs,
            "epochs": round(schedule.steps * schedule.batch_size / pairs, 1),
            "encoder layers": design.depth,
            "pretrained encoder": bool(design.pretrained) and design.load_weights,
            "learning rate": schedule.learning_rate,
            "encoder rate": schedule.encoder_rate,
            "batch size": schedule.batch_size,
            "loss": schedule.loss,
            "skips": design.skips,
            "attention": design.attention,
            "gate": design.gate,
            "pooling": design.pool,
            "fixed training set": not (schedule.fresh and task.training.more),
        }
    differences = claims.departures("trust", task.dataset or "optics", [task.dataset], facts)
    counts = " to ".join(f"{n:,.0f}" for n in steps.agg(["min", "max"]).dropna().unique())
    budget = f"{counts or 'no'} training steps"
    if seeds := max((len(result.scores.get(name, ())) for name in steps.index), default=0):
        budget += f", {counted(seeds, 'seed')}"
    return claims.basis(task.description, budget, differences)


def _gaps_text(result: Comparison, first: str, others: Sequence[str], scores: Sequence[str]) -> str:
    """Only the first gap spells out what its interval is and rests on."""
    said: list[str] = []
    for other in others:
        gaps: list[str] = []
        for score in scores:
            gaps.append(_gap(result.effect(first, other, score), score, not (said or gaps)))
        said.append(f"against {other.removeprefix(first + ', ')}: {' and '.join(gaps)}")
    low = [name for name in (first, *others) if name != FLOOR and result.gap(name, FLOOR) <= 0]
    return f"{first} {'; '.join(said)}" + "".join(f"; {name} is below the floor" for name in low)


def _gap(found: Effect, score: str, in_full: bool) -> str:
    form, suffix = _FORMS[score]
    if score == "FPR" and max(map(abs, found.interval or [found.mean])) < 1e-3:
        form = "+.4%"  # few pixels are ever invented, and two decimals would show only zeros
    return found.text(form, suffix) if in_full else found.brief(form, suffix)


def claim_lead(
    result: Comparison,
    text: str,
    first: str,
    others: Sequence[str],
    scores: Sequence[str] = ("PSNR",),
    **facts: Any,
) -> None:
    """Claim that one method beats others, by paired intervals over sources and seeds.

    It holds if `result.lead` says so for every rival and score. It cannot hold unless all of them
    were run, and is not tested if none was.

    Args:
        result: The comparison.
        text: The claim, as one sentence.
        first: The row that should win.
        others: Its rivals.
        scores: Any of "PSNR", "SSIM" and "FPR".
        **facts: Further arguments of `claim`, such as `source` and `theirs`.

    Examples:
        >>> report.claim_lead(result, "Ridge beats the floor.", "Ridge", ["Floor"], source="ours")
    """
    ran = [name for name in others if {first, name} <= set(result.table.index)]
    said = [_gaps_text(result, first, ran, scores)] if ran else []
    if absent := [name for name in (first, *others) if name not in result.table.index]:
        said.append(f"absent from this run: {' and '.join(absent)}")
    claim(
        text,
        ours="; ".join(said) + ".",
        holds=all_of(*(result.lead(first, name, score) for name in others for score in scores)),
        **recovery_basis(result) | ({} if ran else {"evidence": "none"}) | facts,
    )


def sum_up_comparison(result: Comparison, first: str, caveat: str) -> None:
    """A chapter's answer: one picture, and how a network compares with its rivals and with ridge.

    Args:
        result: The comparison.
        first: The network that the chapter asks about.
        caveat: The last sentence, as Markdown.

    Examples:
        >>> report.sum_up_comparison(result, "U-Net", "The instrument is simulated.")
    """
    psnr, seen = result.table.PSNR, pictured(result)
    rivals = psnr[[name for name in psnr.index if name != first and result.curve(name)]]
    rival = rivals.idxmax() if len(rivals) else None
    shown = {n: seen.estimates[n] for n in (first, rival or "", "Ridge") if n in seen.estimates}
    caption = "An unseen image, what was measured of it, and what was recovered. The scores "
    caption += "below are means over all test images."
    show_row(seen.task, shown, caption, with_measurement=True, number=telling(seen.task)[0])
    ahead = result.lead(first, rival) if rival and first in psnr else None
    settled = result.table.get("share converged", pd.Series()).dropna()
    learning = int((settled < 1).sum())
    sum_up(
        "{answer}: on {task}, {first} has a [PSNR](../terms.md#PSNR) of {own:.1f} dB, where higher "
        "is better, and the best other network, {rival}, has {theirs:.1f} dB.",
        "[Ridge regression](../terms.md#Ridge-regression), a linear formula that needs no network, "
        "has {ridge:.1f} dB{unfinished}.",
        caveat,
        answer=_ANSWERS[ahead],
        task=f"the task “{result.task.name}”",
        unfinished=f", and {learning} of the {len(settled)} networks had not finished learning"
        * bool(learning),
        first=first.removesuffix("-literal"),
        own=psnr.get(first),
        rival=rival,
        theirs=rivals.max(),
        ridge=psnr.get("Ridge"),
    )
