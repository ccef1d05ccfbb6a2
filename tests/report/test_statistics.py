import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from mtevo_jax.core.formatting import formatted
from mtevo_jax.report.comparisons import paired_differences, pairs_to_compare
from mtevo_jax.report.document import shown, with_interval
from mtevo_jax.report.statistics import (
    INVALID,
    Estimate,
    clustered_correlation,
    corrected,
    correlation_test,
    friedman_test,
    mean_estimate,
    mean_test,
    ranking,
    sign_flip_test,
    unpaired_test,
)
from mtevo_jax.report.verdicts import Claim, Verdict, jointly, judge

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("claim", "interval", "verdict"),
    [
        (Claim.effect(0.15), (0.02, 0.2), "held"),
        (Claim.effect(0.15), (0.2, 0.3), "held"),
        (Claim.effect(0.15), (-0.1, 0.2), "inconclusive"),
        (Claim.effect(0.15), (-0.1, 0.1), "contradicted"),
        (Claim.effect(0.15), (0.01, 0.03), "contradicted"),
        (Claim.effect(-0.15), (-0.2, -0.02), "held"),
        (Claim.effect(-0.15), (-0.1, 0.1), "contradicted"),
        (Claim.above(), (-1.2, 0.4), "inconclusive"),
        (Claim.above(), (0, 0.4), "inconclusive"),
        (Claim.above(), (-1.2, -0.1), "contradicted"),
        (Claim.below(), (-1.2, -0.1), "held"),
        (Claim.between(-1, 1), (0.1, 0.9), "held"),
        (Claim.between(-1, 1), (-5, 5), "inconclusive"),
        (Claim.between(-1, 1), (-3, -2), "contradicted"),
        (Claim.above(), (None, None), "inconclusive"),
    ],
)
def test_a_verdict_comes_from_the_interval(claim, interval, verdict):
    assert judge(claim, Estimate(0.1, *interval)) == verdict


def test_a_claim_of_several_parts_holds_only_if_all_do():
    held, contradicted, inconclusive = Verdict
    assert jointly([held, held]) is held
    assert jointly([held, inconclusive]) is jointly([]) is inconclusive
    assert jointly([held, inconclusive, contradicted]) is contradicted


def test_a_worked_paired_comparison():
    base = np.linspace(0, 1, 8)
    gaps = np.array([-1, 2, 3, 4, 5, 6, 7, 8]) / 100
    scores = pd.DataFrame({"a": base, "b": base + gaps, "c": base + 1 + gaps[::-1] * 3})
    b_minus_a, c_minus_a, _ = paired_differences(scores)
    assert (b_minus_a.first, b_minus_a.second, *b_minus_a.tally) == ("b", "a", 7, 1)
    # Of 256 patterns of signs, two have as high a sum as b's, and one as c's.
    assert (b_minus_a.test.p, c_minus_a.test.p) == pytest.approx((4 / 256, 2 / 256))
    assert (b_minus_a.estimate.p, c_minus_a.estimate.p) == pytest.approx((6 / 256, 6 / 256))
    assert b_minus_a.mean == b_minus_a.estimate.value == pytest.approx(gaps.mean())


@pytest.mark.parametrize("pairs", [6, 11])
def test_the_permutation_test_is_scipys_and_its_interval_inverts_it(pairs):
    first, second = np.random.default_rng(pairs).poisson([[5], [3]], (2, pairs)).astype(float)

    def p(shift):
        sample = (first - second - shift,)
        return stats.permutation_test(sample, np.mean, permutation_type="samples").pvalue

    test = sign_flip_test(first, second)
    low, high = test.bounds(0.05)
    assert test.p == pytest.approx(p(0))
    assert max(p(low - 1e-6), p(high + 1e-6)) < 0.05 <= min(p(low + 1e-6), p(high - 1e-6))


def test_with_many_pairs_it_agrees_with_students_test():
    first, second = np.random.default_rng(0).normal([[0.2], [0]], 1, (2, 100))
    test, student = sign_flip_test(first, second), stats.ttest_rel(first, second)
    assert test.p == pytest.approx(student.pvalue, abs=0.005)
    assert test.bounds(0.05) == pytest.approx(tuple(student.confidence_interval()), abs=0.005)


@given(st.integers(0, 2**32), st.integers(2, 20), st.sampled_from([0, 0.2]))
def test_the_word_the_number_the_interval_and_p_agree(seed, replicates, failing):
    rng = np.random.default_rng(seed)
    scores = rng.poisson([1, 2, 4], (replicates, 3)) / 10 - 40 * (
        rng.random((replicates, 3)) < 0.03
    )
    scores[rng.random(scores.shape) < failing] = INVALID
    for found in paired_differences(pd.DataFrame(scores)):
        if found.estimate:
            no_effect = 0.5 if found.mean is None else 0
            side = np.sign(found.estimate.value - no_effect)
            assert found.direction == (side if found.estimate.p < 0.05 else 0)


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e307])
def test_no_result_depends_on_the_scale(scale):
    scores = pd.DataFrame(np.random.default_rng(0).integers(-9, 10, (12, 3)) / 10 + [0, 0.1, 1])
    for usual, scaled in zip(*map(paired_differences, (scores, scores * scale)), strict=True):
        assert (scaled.tally, scaled.test.p) == (
            usual.tally,
            usual.test.p,
        )
        assert scaled.estimate.high / scale == pytest.approx(usual.estimate.high)
    assert mean_estimate(scores[2] * scale).low / scale == pytest.approx(
        mean_estimate(scores[2]).low
    )
    assert ranking(scores * scale) == ranking(scores)
    usual, scaled = (correlation_test(scores[0] * by, scores[1] * by) for by in (1, scale))
    assert scaled.p == pytest.approx(usual.p)


def test_a_small_difference_between_large_scores_is_no_tie():
    (found,) = paired_differences(pd.DataFrame({"a": [1e9] * 8, "b": 1e9 + np.arange(1, 9) / 100}))
    assert (found.tally[0], found.direction) == (8, 1)


def test_runs_are_paired_by_replicate_and_unmatched_ones_left_out():
    scores = pd.DataFrame(
        {"a": pd.Series({0: 5.0, 1: 1, 2: 2}), "b": pd.Series({2: 4.0, 1: 2, 7: 9})}
    )
    (difference,) = paired_differences(scores)
    assert (difference.count, difference.mean) == (2, 1.5)
    assert "has only 2" in difference.obstacle


def test_a_run_with_no_valid_score_ranks_last():
    scores = pd.DataFrame(
        {"lucky": [9, 9] + [INVALID] * 10, "poor": [-1e30] * 11 + [INVALID], "dead": [INVALID] * 12}
    )
    assert ranking(scores) == ["poor", "lucky", "dead"]
    poor_minus_lucky = paired_differences(scores)[0]
    assert (*poor_minus_lucky.tally, poor_minus_lucky.mean) == (9, 2, None)
    assert poor_minus_lucky.test.p == pytest.approx(stats.binomtest(9, 11).pvalue)
    lowest = scores.replace(INVALID, -1e40)
    assert friedman_test(scores) == friedman_test(lowest)
    assert unpaired_test([scores[[n]] for n in scores]) == unpaired_test(
        [lowest[[n]] for n in scores]
    )


@pytest.mark.parametrize(
    ("rows", "why"),
    [
        ([[0.1, 0.2, 0.3]], "fewer than two"),
        ([[0.5] * 3] * 9, "equal"),
        ([[INVALID] * 3] * 9, "equal"),
    ],
)
def test_no_p_value_is_invented(rows, why):
    scores = pd.DataFrame(rows, columns=list("abc"))
    groups = [scores[[name] * 3] for name in scores]
    for test in [unpaired_test(groups), unpaired_test(groups[:2]), friedman_test(scores)]:
        assert test.p is None
        assert why in test.why_not
    assert [difference.test for difference in paired_differences(scores)] == [None] * 3
    assert mean_estimate([0.3]).low is mean_estimate([0.3] * 9).low is None


def test_pooled_and_friedman_tests_are_scipys():
    groups = [pd.DataFrame(np.random.default_rng(n).random((6, 3))) for n in range(3)]
    pooled = [group.to_numpy().ravel() for group in groups]
    assert unpaired_test(groups).p == stats.kruskal(*pooled).pvalue
    assert unpaired_test(groups[:2]).p == stats.mannwhitneyu(*pooled[:2]).pvalue
    assert friedman_test(pd.DataFrame([[1, 2, 3]] * 4)).statistic == pytest.approx(8)


def test_many_conditions_are_compared_with_the_first_only():
    assert len(pairs_to_compare(list("abcdef"))) == 15
    assert pairs_to_compare(list("abcdefg")) == [(name, "a") for name in "bcdefg"]


def test_a_correlations_interval_is_fishers():
    x, y = np.random.default_rng(0).random((2, 20))
    expected = stats.pearsonr(x, y).confidence_interval()
    assert correlation_test(x, y).bounds(0.05) == pytest.approx(tuple(expected))


def test_repeating_a_clusters_rows_does_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    clusters = [rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 20) for _ in range(10)]
    once = clustered_correlation(clusters)
    assert once.value == pytest.approx(np.corrcoef(np.concatenate(clusters).T)[0, 1])
    assert once.low < 0.6 < once.high
    repeated = clustered_correlation([np.tile(rows, (50, 1)) for rows in clusters])
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))
    assert clustered_correlation(clusters[:2]).low is None
    assert clustered_correlation(clusters[:1]).low is None
    assert clustered_correlation([np.array([[0.1, 1], [0.1, 2], [0.1, 4]])]) is None


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.166, -0.171, 0.437), "0.166 (95% interval -0.171 to 0.437)"),
        ((1.66e-31, -1.71e-31, 4.37e-31), "1.66e-31 (95% interval -1.71e-31 to 4.37e-31)"),
        ((1.66e30, -1.71e30, 4.37e30), "1.66e+30 (95% interval -1.71e+30 to 4.37e+30)"),
        ((1000.002, 1000.001, 1000.003), "1000.0020 (95% interval 1000.0010 to 1000.0030)"),
        ((5.0, 0.0002, 12.0), "5.0 (95% interval 0.0002 to 12.0)"),
        ((0.0, None, None), "0.00"),
    ],
)
def test_numbers_keep_their_digits_at_any_scale(numbers, text):
    assert with_interval(Estimate(*numbers)) == text


def test_a_tables_cell_keeps_its_digits_at_any_scale():
    cells = [0.12346, 1.2346e-30, -1.2346e30, 1234.56, 0.0]
    assert list(map(shown, cells)) == ["0.1235", "1.235e-30", "-1.235e+30", "1235", "0.0000"]
    assert formatted([0.1 + 0.2, 0.3], 0.1 + 0.2 - 0.3) == ["0.300", "0.300"]


def test_holms_p_is_statsmodels():
    samples = np.random.default_rng(0).normal(np.linspace(0, 1.5, 9), 1, (12, 9)).T
    tests = dict(enumerate(map(mean_test, samples)))
    expected = multipletests([test.p for test in tests.values()], method="holm")[1]
    assert [estimate.p for estimate in corrected(tests).values()] == pytest.approx(expected)
