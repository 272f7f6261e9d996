"""The one rule by which numbers decide a claim: a paired interval over independent units.

A unit is a site, a subject or a source picture, never a pixel or a crop.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
import pandas as pd
from scipy.special import stdtrit

__all__ = ["FEWEST_UNITS", "TOO_SMALL", "Effect", "all_of", "counted", "effect", "opposite"]

FEWEST_UNITS = 4
"""With fewer units, nothing says whether their spread is typical, so there is no interval."""
CONFIDENCE = 0.95


class _Small(Enum):
    TOO_SMALL = "too small to matter"

    def __bool__(self) -> bool:
        return False


TOO_SMALL = _Small.TOO_SMALL
"""The outcome of a difference that is known to be smaller than the least one that matters."""
Outcome = bool | _Small | None  # None is a tie: there is too little evidence


@dataclass(frozen=True, eq=False)
class Effect:
    """A quantity at each unit, and pooled. Without enough units the interval is unbounded.

    Args:
        values: One for each unit.
        mean: The pooled value.
        low: The lower end of its 95% interval.
        high: The upper end.
        unit: What one value belongs to.
        seeds: How many seeds each value is the mean of.

    Examples:
        >>> gain = evidence.effect({"a": 1, "b": 2, "c": 3, "d": 4})
        >>> gain.above(0), gain.above(2), gain.above(5)
        (True, None, False)
    """

    values: pd.Series
    mean: float
    low: float
    high: float
    unit: str = "site"
    seeds: int = 1

    def __len__(self) -> int:
        return len(self.values)

    @property
    def interval(self) -> tuple[float, float] | None:
        return (self.low, self.high) if math.isfinite(self.high) else None

    def above(self, threshold: float = 0.0) -> bool | None:
        """True if the whole interval lies above, False if below, and None for a tie."""
        return True if self.low > threshold else False if self.high < threshold else None

    def below(self, threshold: float = 0.0) -> bool | None:
        return None if (above := self.above(threshold)) is None else not above

    def exceeds(self, threshold: float, matters: float) -> Outcome:
        """As `above`, but a difference counts only if it is at least `matters` in size.

        It is `TOO_SMALL` if the whole interval lies that near to the threshold.
        """
        if threshold - matters < self.low and self.high < threshold + matters:
            return TOO_SMALL
        return self.above(threshold) if abs(self.mean - threshold) >= matters else None

    def within(self, lowest: float, highest: float) -> "Effect":
        """With its interval cut to what the quantity can be, such as 0 to 1 for a share."""
        if not self.interval:
            return self
        return replace(self, low=max(self.low, lowest), high=min(self.high, highest))

    def text(self, form: str = ".2f", suffix: str = "") -> str:
        """Such as "+0.31 dB (95% interval +0.12 to +0.50, 10 sites)"."""
        if not len(self):
            return f"not measured on any {self.unit}"
        basis = counted(len(self), self.unit) + (f", {self.seeds} seeds" if self.seeds > 1 else "")
        if self.interval:
            basis = f"{CONFIDENCE:.0%} interval {self.low:{form}} to {self.high:{form}}, {basis}"
        else:
            basis += ", too few for an interval"
        return f"{self.mean:{form}}{suffix} ({basis})"

    def brief(self, form: str = ".2f", suffix: str = "") -> str:
        """Such as "+0.31 dB (+0.12 to +0.50)", for a list in which `text` would be too long."""
        ends = f" ({self.low:{form}} to {self.high:{form}})" if self.interval else ""
        return f"{self.mean:{form}}{suffix}{ends}" if len(self) else self.text()


def effect(
    values: pd.Series | pd.DataFrame | Mapping,
    units: Mapping | None = None,
    *,
    unit: str = "site",
    ratio: bool = False,
) -> Effect:
    """The mean of paired differences, or of any quantity, with Student's interval.

    Args:
        values: A row for each scene or picture and, in a frame, a column for each seed. Rows with
            one label are averaged first. Rows with a value that is not finite are left out.
        units: The unit of each row, such as its site, where several share one.
        unit: What a unit is called.
        ratio: Pool by the logarithm, which gives the geometric mean.

    Examples:
        >>> evidence.effect({"a": 1, "b": 2, "c": 3, "d": 4}).text()
        '2.50 (95% interval 0.45 to 4.55, 4 sites)'
    """
    table = values if isinstance(values, pd.DataFrame) else pd.Series(values).to_frame()
    table = table.astype(float)
    table = np.log(table.where(table > 0)) if ratio else table
    table = table[np.isfinite(table).all(axis=1) & (table.shape[1] > 0)]
    table = table.groupby([(units or {}).get(row, row) for row in table.index], sort=False).mean()
    each = table.mean(axis=1).rename_axis(unit)
    mean, reach = float(each.mean()), _half_width(each, table.mean(axis=0))
    low, high = (mean - reach, mean + reach) if len(each) else (-math.inf, math.inf)
    if ratio:
        each, (mean, low, high) = np.exp(each), np.exp([mean, low, high]).tolist()
    return Effect(each, mean, low, high, unit, table.shape[1])


def all_of(*outcomes: Outcome) -> Outcome:
    """The worst of them: a failure, then a difference that is too small, then a tie.

    Args:
        *outcomes: True, False, `TOO_SMALL`, or None for a tie. Without any, it is a tie.

    Examples:
        >>> evidence.all_of(True, None), evidence.all_of(False, None)
        (None, False)
    """
    if lost := [outcome for outcome in outcomes if outcome is not None and not outcome]:
        return TOO_SMALL if all(outcome is TOO_SMALL for outcome in lost) else False
    return True if outcomes and all(outcomes) else None


def opposite(outcome: Outcome) -> Outcome:
    """The negation, in which a tie and `TOO_SMALL` stay as they are.

    Args:
        outcome: True, False, or None for a tie.

    Examples:
        >>> evidence.opposite(True), evidence.opposite(None)
        (False, None)
    """
    return outcome if outcome is None or outcome is TOO_SMALL else not outcome


def counted(number: int, noun: str) -> str:
    """A number with its noun.

    Args:
        number: How many.
        noun: In the singular.

    Examples:
        >>> evidence.counted(1200, "step")
        '1,200 steps'
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _half_width(by_unit: pd.Series, by_seed: pd.Series) -> float:
    """Units and seeds each give a half-width, and these add as squares.

    Satterthwaite's pooled degrees of freedom cover too seldom when there are few seeds.
    """
    if len(by_unit) < FEWEST_UNITS:
        return math.inf
    level, means = (1 + CONFIDENCE) / 2, (m for m in (by_unit, by_seed) if len(m) > 1)
    return math.hypot(*(stdtrit(len(m) - 1, level) * m.sem() for m in means))
