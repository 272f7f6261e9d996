"""Claims: what the papers print, what happened here, and what that means for the paper."""

import html
import os
import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd
import yaml

from illposed._core.errors import unknown
from illposed._core.paths import bundled
from illposed._core.run_record import this_run
from illposed.datasets.manifest import expand
from illposed.evidence import TOO_SMALL, Outcome
from illposed.report import prose
from illposed.report.display import PROFILE_VARIABLE, publish

VERSION = 3  # version 1 has no owner, outcome or departures, and 2 no outcome "too small"
PROJECT = "this project"
OWNERS = ("PRISMABench", "TRUST", PROJECT)
OUTCOMES = ("held", "did not hold", "too small", "tie", "not tested")
HELD, FAILED, SMALL, TIE, UNTESTED = OUTCOMES
SUPPORTED, CONTRADICTED = "supported", "contradicted"
INCONCLUSIVE, NOT_TESTABLE = "inconclusive", "not testable here"
VERDICTS = (SUPPORTED, CONTRADICTED, INCONCLUSIVE, NOT_TESTABLE)
_IN_A_TALLY = {
    SMALL: "came out too small to matter",
    TIE: "stayed undecided",
    UNTESTED: "could not be tested in this run",
}
EVIDENCE = {
    "arithmetic": "arithmetic",
    "experiment": "an experiment that tests the claim as it stands",
    "stand-in": "stand-in data or a small budget, which cannot contradict the paper",
    "none": "nothing that can be run here",
}


def verdict(holds: bool | None, evidence: str, smoke: bool = False) -> str:
    """`holds` is None where the numbers do not decide."""
    if evidence not in EVIDENCE:
        raise unknown("kind of evidence", evidence, EVIDENCE)
    if evidence == "none":
        return NOT_TESTABLE
    if holds is None or (smoke and evidence != "arithmetic"):
        return INCONCLUSIVE
    if holds:
        return SUPPORTED
    return INCONCLUSIVE if evidence == "stand-in" else CONTRADICTED


def claim(
    text: str,
    *,
    source: str,
    ours: str,
    holds: Outcome = None,
    evidence: str = "stand-in",
    theirs: str = "",
    data: str = "",
    budget: str = "",
    owner: str = "",
    departures: Sequence[str] = (),
) -> None:
    """Record a claim, and show it with its verdict. All of it is plain text.

    Args:
        text: What is claimed.
        source: The paper and the section.
        ours: This run's value, with its uncertainty.
        holds: The outcome, computed from that value. None is a tie, and `TOO_SMALL` a difference
            that does not matter.
        evidence: "arithmetic", "experiment", "stand-in" or "none". A stand-in cannot contradict.
        theirs: What the paper reports.
        data: What the value was measured on.
        budget: How long anything was trained.
        owner: By default the paper with whose name `source` begins, or else this project.
        departures: How the run differs from the paper's experiment.

    Examples:
        >>> gain = evidence.effect({"a": 1.0, "b": 1.2, "c": 0.9, "d": 1.1})
        >>> report.claim("Mine gains.", source="my notes", ours=gain.text(), holds=gain.above(0))
    """
    is_small = holds is TOO_SMALL
    holds = None if holds is None or is_small or evidence == "none" else bool(holds)
    record = {
        "claim": text,
        "verdict": verdict(holds, evidence, os.environ.get(PROFILE_VARIABLE) == "smoke"),
        "source": source,
        "theirs": theirs,
        "ours": ours,
        "holds": holds,
        "evidence": evidence,
        "data": data,
        "budget": budget,
    }
    record |= {"outcome": SMALL} if is_small else {}
    record = completed(record | {"owner": owner, "departures": list(departures)})
    plain = f"{record['outcome']}, {record['verdict']}: {text} ({ours})"
    this_run.claims[text] = record
    publish(as_html(record), plain, kind="claim", **record)


def sum_up(*sentences: str, **values: Any) -> None:
    """The chapter's answer. Without sentences, it counts the outcomes of the claims.

    Args:
        *sentences: Templates, as in `say`. One is left out if a field of it is None or NaN, as
            when this run did not measure it.
        **values: Their fields.

    Examples:
        >>> report.sum_up("GSA errs {a:.0%} less.", "TV errs {b:.0%} less.", a=0.2, b=None)
    """
    absent = {name for name, value in values.items() if pd.isna(value) is True}
    said = [prose.fill(text, values) for text in sentences if not absent & prose.fields(text)]
    for owner, counts in tallies([] if sentences else list(this_run.claims.values())).items():
        tally = ", ".join(f"{counts[n]} {_IN_A_TALLY.get(n, n)}" for n in OUTCOMES if counts[n])
        said.append(f"Of the claims of {prose.literal(owner)}, {tally}.")
    text = " ".join(said) or "This run measured too little for an answer."
    publish(f'<div class="ip-summary">{prose.markdown(text)}</div>', html.unescape(text))


def completed(record: dict[str, Any]) -> dict[str, Any]:
    """A record of any version, with the fields that follow from the others."""
    paper = re.match(rf"\s*({'|'.join(OWNERS)})\b", record["source"])
    outcome = record.get("outcome") or {True: HELD, False: FAILED, None: TIE}[record["holds"]]
    return record | {
        "owner": record.get("owner") or (paper[1] if paper else PROJECT),
        "outcome": UNTESTED if record["evidence"] == "none" else outcome,
        "departures": record.get("departures", []),
    }


def stored(record: dict[str, Any], chapter: str) -> dict[str, Any]:
    """A claim that a notebook holds, as `claims.json` does."""
    fields = {key: value for key, value in record.items() if key != "kind"}
    return {"chapter": chapter, **completed(fields), "version": VERSION}


def tallies(records: Sequence[dict[str, Any]]) -> dict[str, dict[str, int]]:
    """How many claims had each outcome and verdict, for each owner. Owners are never added up."""
    counts: dict[str, dict[str, int]] = {}
    for owner in dict.fromkeys([*OWNERS, *(record["owner"] for record in records)]):
        if own := [(r["outcome"], r["verdict"]) for r in records if r["owner"] == owner]:
            counts[owner] = {n: sum(n in pair for pair in own) for n in (*OUTCOMES, *VERDICTS)}
    return counts


def meaning(record: dict[str, Any]) -> str:
    """One sentence: what happened here, and what that means for the claim's owner."""
    plain = {
        SMALL: "The difference is too small to matter.",
        TIE: "There is too little evidence to decide.",
        UNTESTED: "It could not be tested in this run.",
    }
    if record["outcome"] in plain:
        return plain[record["outcome"]]
    said = f"It {record['outcome']} here"
    if record["evidence"] == "stand-in" and record["owner"] != PROJECT:
        said += ", on other data or with other settings than the paper's"
        return f"{said}." if record["holds"] else f"{said}, so the paper is not contradicted."
    is_trial = record["verdict"] == INCONCLUSIVE and record["evidence"] != "stand-in"
    return f"{said}, in a run that is too small to count." if is_trial else f"{said}."


def grounds(record: dict[str, Any]) -> str:
    parts = "; ".join(filter(None, [record["data"], record["budget"]]))
    if record["departures"] and record["owner"] != PROJECT:
        parts += f"{'. ' if parts else ''}Unlike the paper: {'; '.join(record['departures'])}"
    return parts


def anchor(record: dict[str, Any]) -> str:
    return f"claim-{zlib.crc32(record['claim'].encode()):08x}"


def as_html(record: dict[str, Any]) -> str:
    facts = {"Paper": record["theirs"], "Here": record["ours"]}
    listed = "".join(f"<dt>{k}</dt><dd>{html.escape(v)}</dd>" for k, v in facts.items() if v)
    basis = html.escape(grounds(record))
    basis = basis and f"<details><summary>What it rests on</summary>{basis}</details>"
    owner, source = record["owner"], record["source"]
    source = source if source.startswith(owner) else f"{owner}; {source}"
    return (
        f'<aside class="ip-claim" id="{anchor(record)}">'
        f"<header>{_badge(record)} <span>{html.escape(meaning(record))}</span> "
        f"<cite>{html.escape(source)}</cite></header>"
        f"<p>{html.escape(record['claim'])}</p><dl>{listed}</dl>{basis}</aside>"
    )


def _badge(record: dict[str, Any]) -> str:
    return f'<span class="ip-verdict {record["outcome"].split()[0]}">{record["outcome"]}</span>'


def printed(paper: str, name: str) -> Any:
    """What a paper prints, so that no page retypes it. A table is a frame with a row per method.

    Args:
        paper: "prismabench" or "trust".
        name: A key of that paper's file in `data_manifest/`, such as "table_2".

    Examples:
        >>> report.printed("prismabench", "rank_collapse")["spearman"]
        0.22
    """
    path = bundled("data_manifest") / f"{paper}.yaml"
    figures = yaml.safe_load(path.read_text(encoding="utf-8"))
    if name not in figures:
        raise unknown("printed figure", name, figures)
    if not name.startswith("table"):
        return figures[name]
    table = pd.DataFrame.from_dict(figures[name]["rows"], "index", columns=figures[name]["columns"])
    return table.rename_axis("method")


def departures(
    paper: str, experiment: str, data: Collection[str], facts: Mapping[str, Any]
) -> list[str]:
    """How a run falls short of an experiment in the paper's file; empty if it does not.

    `data` names data sets of the manifest. `facts` holds the run's value of each size or part of
    the budget that bears on the claim. A run may exceed the paper's sizes, but not change its
    settings.
    """
    theirs = printed(paper, "experiments")[experiment]
    wanted = {name for group in theirs["data"] for name in expand(group)}
    found = []
    if not wanted or set(data) - wanted or not data:
        found.append("other data")
    elif set(data) != wanted:
        found.append(f"{len(set(data))} of its {len(wanted)} data sets")
    for name, value in facts.items():
        if name in theirs.get("exactly", {}):
            if value != (stated := theirs["exactly"][name]):
                found.append(f"no {name}" if stated is True else f"{name} {value}, not {stated}")
        elif not value >= (least := theirs["at_least"][name]):
            shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
            found.append(f"no {name}" if least is True else f"{shown} {name}, not {least:,}")
    return found


def basis(data: str, budget: str, differences: Collection[str]) -> dict[str, Any]:
    """The arguments of `claim` that say what it rests on."""
    evidence = "stand-in" if differences else "experiment"
    return {"data": data, "budget": budget, "evidence": evidence, "departures": list(differences)}
