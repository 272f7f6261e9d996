"""Tables of the edition, the long run that ships with the book, for short runs to quote."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from illposed._core.paths import bundled
from illposed.report import image_licences
from illposed.report.display import PROFILE_VARIABLE, publish
from illposed.report.tables import table

if TYPE_CHECKING:
    import pandas as pd

_SCORES = ["standing", "PSNR", "SSIM", "FPR, %", "steps", "seconds", "converged"]
_DIRECTIONS = {"PSNR": True, "SSIM": True, "FPR, %": False}


def folder() -> Path:
    return bundled("reports") / "edition"


def is_quoted_by(profile: str | None) -> bool:
    return profile not in ("thorough", "paper") and not image_licences.is_edition()


def read(chapter: str, name: str, keys: int = 1) -> "pd.DataFrame | None":
    """A table with its times, if the edition has it. Its first `keys` columns name the rows."""
    import pandas as pd

    files = [folder() / kind / chapter / f"{name}.csv" for kind in ("tables", "timings")]
    parts = [pd.read_csv(file, index_col=list(range(keys))) for file in files if file.exists()]
    return pd.concat(parts, axis=1) if parts else None


def quote(chapter: str, name: str, what: str, keys: int = 1, **options: Any) -> None:
    """Show `what` the edition found, marked as not from this run. A long run quotes nothing.

    Args:
        chapter: The chapter's name.
        name: The table's.
        what: The end of the caption.
        keys: How many of its first columns name the rows.
        **options: Those of `table`.

    Examples:
        >>> report.quote("trust-mri", "scores", "every network, on MRI")
    """
    if not is_quoted_by(os.environ.get(PROFILE_VARIABLE)):
        return
    if (found := read(chapter, name, keys)) is None:
        line = f"Left to the thorough profile: {what}."
        publish(f"<p><small>{line}</small></p>", line)
        return
    if "standing" in found:  # the scores of a recovery task
        found, options = found.filter(_SCORES), {"higher_is_better": _DIRECTIONS}
    caption = "**From the edition, not from this run:** {what}."
    table(f"edition-{name}", found, caption, what=what, **options)
