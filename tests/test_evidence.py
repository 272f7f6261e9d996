from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from illposed.evidence import TOO_SMALL, all_of, effect, opposite
from scipy import stats


def test_the_interval_is_that_of_a_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 9))
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert effect(pd.Series(first - second)).interval == pytest.approx(expected)


def test_a_worked_example():
    found = effect({"a": 1, "b": 2, "c": 3, "d": 6})  # 3 ± 3.182 √(14 / 3 / 4)
    assert found.text("+.2f", " dB") == "+3.00 dB (95% interval -0.44 to +6.44, 4 sites)"
    assert [found.above(t) for t in (-0.5, 0, 6, 6.5)] == [True, None, None, False]
    assert [found.below(t) for t in (-0.5, 0, 6, 6.5)] == [False, None, None, True]


def test_an_interval_is_cut_to_the_possible_and_too_few_units_still_tie():
    found = effect({"a": 1, "b": 2, "c": 3, "d": 6}).within(0, 10)
    assert found.text() == "3.00 (95% interval 0.00 to 6.44, 4 sites)"
    assert effect({"a": 1}).within(0, 1).interval is None


def test_crops_of_one_site_are_no_more_evidence_than_one():
    crops = pd.Series(np.random.default_rng(0).normal(5, 0.1, 300), ["a", "b", "c"] * 100)
    assert effect(crops).above(0) is None
    assert effect(crops).text(".0f") == "5 (3 sites, too few for an interval)"
    tiles = effect({"a1": 1, "a2": 3, "b": 5}, {"a1": "a", "a2": "a"})
    assert tiles.values.to_dict() == {"a": 2, "b": 5} and tiles.mean == 3.5


def test_ratios_pool_alike_in_both_directions():
    ratios = pd.Series([0.5, 0.8, 0.9, 0.7, 0.6])
    forward, back = effect(ratios, ratio=True), effect(1 / ratios, ratio=True)
    assert forward.mean == pytest.approx(stats.gmean(ratios))
    assert forward.interval == pytest.approx((1 / back.high, 1 / back.low))
    assert forward.below(1) is True and back.below(1) is False


def test_seeds_that_disagree_undo_what_the_units_agree_on():
    steady = pd.DataFrame(np.linspace(0.9, 1.1, 40)[:, None] + [0, 0, 0])
    assert effect(steady).above(0) is True
    assert effect(steady + np.array([-1.5, 0, 1.5])).above(0) is None


@pytest.mark.parametrize(
    ("units", "seeds", "spread"), [(4, 1, 0), (8, 2, 1), (30, 2, 0.5), (10, 3, 0.5), (30, 3, 1)]
)
def test_the_interval_covers_the_truth_nineteen_times_in_twenty(units, seeds, spread):
    random = np.random.default_rng(1)
    draws = (
        random.normal(size=(units, 1)) + random.normal(0, spread, seeds) for _ in range(400)
    )  # fmt: skip
    misses = sum(effect(pd.DataFrame(d)).above(0) is not None for d in draws)
    assert misses <= stats.binom.ppf(0.95, 400, 0.05)


@pytest.mark.parametrize(
    ("mean", "reach", "outcome"),
    [
        (0.03, 0.01, TOO_SMALL),
        (0, 0.19, TOO_SMALL),
        (0, 0.21, None),
        (0.15, 0.1, None),
        (0.25, 0.1, True),
        (0.25, 0.3, None),
        (-0.25, 0.1, False),
    ],
)
def test_a_difference_counts_only_if_it_matters(mean, reach, outcome):
    found = replace(effect({}), mean=1 + mean, low=1 + mean - reach, high=1 + mean + reach)
    assert found.exceeds(1, matters=0.2) is outcome


@pytest.mark.parametrize("values", [{}, {"a": np.nan}, {"a": np.inf}, pd.DataFrame(index=["a"])])
@pytest.mark.parametrize("ratio", [False, True])
def test_nothing_measured_is_a_tie_in_plain_words(values, ratio):
    found = effect(values, ratio=ratio)
    assert (found.above(1), found.text()) == (None, "not measured on any site")


def test_a_conjunction_fails_on_one_failure_and_needs_every_success():
    cases = [(True, np.True_), (True, None), (None, np.False_), ()]
    assert [all_of(*case) for case in cases] == [True, None, False, None]
    assert all_of(True, None, TOO_SMALL) is opposite(TOO_SMALL) is TOO_SMALL
    assert all_of(TOO_SMALL, False) is False
