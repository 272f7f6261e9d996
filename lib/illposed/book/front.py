"""The front page's summary of each paper: what it claims, what a run found, and a picture."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from illposed.report.claims import OUTCOMES

_STILL = re.compile(r'<div class="ip-still" style.*?</div>')
_CREDIT = re.compile(r'<p class="ip-credit">.*?</p>')


def papers(found: list[dict[str, Any]], notebooks: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Those of `front.yaml` on which the run has a claim, each headline with its outcomes."""
    summaries = []
    for paper in stated():
        for side in ("theirs", "ours"):
            judged = (_judged(words, pattern, found) for words, pattern in paper[side].items())
            paper[side] = [line for line in judged if line["outcomes"]]
        if any(claim["owner"] == paper["name"] for claim in found):
            summaries.append(paper | {"picture": _picture(paper["pictures"], notebooks)})
    return summaries


def stated() -> list[dict[str, Any]]:
    return yaml.safe_load(Path(__file__).with_name("front.yaml").read_text(encoding="utf-8"))


def _judged(words: str, pattern: str, found: list[dict[str, Any]]) -> dict[str, Any]:
    """Each outcome comes with its count and the first claim that had it."""
    own = [claim for claim in found if re.search(pattern, claim["claim"])]
    counts = Counter(claim["outcome"] for claim in own)
    firsts = {claim["outcome"]: claim for claim in reversed(own)}
    outcomes = [(firsts[outcome], counts[outcome]) for outcome in OUTCOMES if counts[outcome]]
    return {"words": words, "outcomes": outcomes, "total": len(own)}


def _picture(wanted: Mapping[str, str], notebooks: Mapping[str, Any]) -> dict[str, str] | None:
    for chapter, caption in wanted.items():
        cells = notebooks[chapter].cells if chapter in notebooks else ()
        for output in (output for cell in cells for output in cell.get("outputs", ())):
            data = output.get("data", {})
            if caption in data.get("text/plain", "") and (
                stills := _STILL.findall(markup := data.get("text/html", ""))
            ):
                credit = "".join(_CREDIT.findall(markup))
                return {"chapter": chapter, "stills": "".join(stills[:3]), "credit": credit}
    return None
