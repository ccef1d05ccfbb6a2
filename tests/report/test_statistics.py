import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mtevo_jax.report.statistics import (
    clustered_correlation,
    friedman_test,
    mean_estimate,
    paired_differences,
    pairs_to_compare,
    unpaired_test,
)


def test_a_worked_paired_comparison():
    base = np.linspace(0, 1, 8)
    gaps = np.array([-1, 2, 3, 4, 5, 6, 7, 8]) / 100
    scores = pd.DataFrame({"a": base, "b": base + gaps, "c": base + 1 + gaps[::-1] * 3})
    b_less_a, c_less_a, _ = paired_differences(scores)
    assert (b_less_a.first, b_less_a.second, b_less_a.pairs) == ("b", "a", 8)
    # Of 256 patterns of signs, two have a negative rank sum of 1 or less, and one of 0.
    assert (b_less_a.test.p, c_less_a.test.p) == pytest.approx((4 / 256, 2 / 256))
    assert (b_less_a.holm_p, c_less_a.holm_p) == pytest.approx((6 / 256, 6 / 256))
    assert b_less_a.rank_biserial == pytest.approx(34 / 36)
    interval = stats.ttest_rel(scores.b, scores.a).confidence_interval()
    assert (b_less_a.mean.low, b_less_a.mean.high) == pytest.approx(tuple(interval))
    back = b_less_a.reversed()
    assert (back.first, back.mean.high, back.rank_biserial) == ("a", -b_less_a.mean.low, -34 / 36)


def test_runs_are_paired_by_replicate_and_unmatched_ones_left_out():
    scores = pd.DataFrame(
        {"a": pd.Series({0: 5.0, 1: 1, 2: 2}), "b": pd.Series({2: 4.0, 1: 2, 7: 9})}
    )
    (difference,) = paired_differences(scores)
    assert (difference.pairs, difference.mean.value) == (2, 1.5)
    assert not difference.could_be_significant


def test_with_no_effect_a_study_seldom_finds_one(monkeypatch):
    monkeypatch.setattr("gc.collect", int)  # statsmodels calls it in every correction
    rng = np.random.default_rng(0)
    studies = (
        pd.DataFrame(rng.normal(size=(10, 3)) + rng.normal(size=(10, 1)), columns=list("abc"))
        for _ in range(300)
    )
    alarms = sum(any(d.significant for d in paired_differences(scores)) for scores in studies)
    assert 0 < alarms <= 24  # at most 15 are expected


@pytest.mark.parametrize(
    ("rows", "why"), [([[0.1, 0.2, 0.3]], "fewer than two"), ([[0.5] * 3] * 9, "equal")]
)
def test_no_p_value_is_invented(rows, why):
    scores = pd.DataFrame(rows, columns=list("abc"))
    groups = [scores[[name] * 3] for name in scores]
    tests = [unpaired_test(groups), unpaired_test(groups[:2]), friedman_test(scores)[0]]
    for test in tests + [difference.test for difference in paired_differences(scores)]:
        assert test.p is None
        assert why in test.why_not
    assert mean_estimate([0.3]).low is None


def test_pooled_and_friedman_tests_are_scipys():
    groups = [pd.DataFrame(np.random.default_rng(n).random((6, 3))) for n in range(3)]
    pooled = [group.to_numpy().ravel() for group in groups]
    assert unpaired_test(groups).p == stats.kruskal(*pooled).pvalue
    assert unpaired_test(groups[:2]).p == stats.mannwhitneyu(*pooled[:2]).pvalue
    test, agreement = friedman_test(pd.DataFrame([[1, 2, 3]] * 4))
    assert (test.statistic, agreement) == pytest.approx((8, 1))


def test_many_conditions_are_compared_with_the_first_only():
    assert len(pairs_to_compare(list("abcdef"))) == 15
    assert pairs_to_compare(list("abcdefg")) == [(name, "a") for name in "bcdefg"]


def test_repeating_a_clusters_rows_does_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    clusters = [rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 20) for _ in range(10)]
    once = clustered_correlation(clusters)
    assert once.value == pytest.approx(np.corrcoef(np.concatenate(clusters).T)[0, 1])
    assert once.low < 0.6 < once.high
    repeated = clustered_correlation([np.tile(rows, (50, 1)) for rows in clusters])
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))
    assert clustered_correlation(clusters[:2]).low is None
    assert clustered_correlation([np.array([[0.1, 1], [0.1, 2], [0.1, 4]])]) is None
