"""Which data a page may picture. A reader's run may show any, but the edition is published."""

import html
import os
from typing import Any

from illposed.datasets.manifest import datasets

EDITION_VARIABLE = "ILLPOSED_EDITION"  # the runner sets it to the chapter's name


def is_edition() -> bool:
    return bool(os.environ.get(EDITION_VARIABLE))


def may_picture(origin: Any) -> bool:
    """Whether this run may show pictures of some data. Only the edition is restricted.

    Args:
        origin: A scene, a task, a data set's name or a list of these. None is unknown.

    Examples:
        >>> report.may_picture(scene)
        True
    """
    allowed = {name for name, entry in datasets().items() if entry.pictured}
    return not is_edition() or _names(origin) <= allowed


def why_withheld() -> str:
    """Markdown for the place of a figure."""
    return (
        "A figure is left out of this published edition, because no licence clearly allows "
        f"pictures of its data. `illposed run {os.environ[EDITION_VARIABLE]}` shows it to you."
    )


def credit(origin: Any) -> str:
    """HTML for a caption in the edition. Other pages credit their data under *Provenance*."""
    sets = [datasets()[name] for name in sorted(_names(origin))] if is_edition() else []
    credits = " ".join(f"{s.title}: {s.credit}; {s.licence}." for s in sets)
    return credits and f'<p class="ip-credit">Data: {html.escape(credits)}</p>'


def _names(origin: Any) -> set[str]:
    if isinstance(origin, list | tuple):
        return set().union(*map(_names, origin))
    if hasattr(origin, "test"):  # a task
        return {*origin.training.sources, *origin.test.sources}
    return {str(getattr(origin, "name", origin))}
