"""Quick versions of the simulations whose rates the manual gives."""

import math

import pytest

from experiments.error_rates import QUESTIONS, SIMULATIONS, rates, settling_rates

STUDIES = 200
# A rate of 5% passes this in fewer than 1 in 300 seeds.
TOLERATED = 0.05 + 3 * math.sqrt(0.05 * 0.95 / STUDIES)
# No interval of a mean covers as it should if a sample often lacks the scores that decide it.
SKEWED = {
    ("Paired tests", "equal means, but one has rare disasters"),
    ("Paired tests", "log-normal"),
    ("One mean", "log-normal"),
}


@pytest.mark.parametrize("case", [c for c in SIMULATIONS if c not in SKEWED], ids=": ".join)
def test_a_method_is_wrong_no_more_often_than_it_says(case):
    false_positives, coverage = rates(case, 10, STUDIES)
    errors = [rate for rate in (false_positives, 1 - coverage) if not math.isnan(rate)]
    assert max(errors) < TOLERATED


def test_skewed_scores_of_conditions_that_are_alike_raise_no_more_false_alarms():
    assert 0 < rates(("Paired tests", "log-normal"), 10, STUDIES)[0] < TOLERATED


def test_drawn_patterns_of_signs_are_as_sound_as_all_of_them():
    false_positives, coverage = rates(("Paired tests", "small counts"), 20, STUDIES)
    assert max(false_positives, 1 - coverage) < TOLERATED


@pytest.mark.slow
@pytest.mark.parametrize("question", QUESTIONS)
def test_the_replicates_that_are_advised_settle_four_studies_in_five(question):
    assert settling_rates(question, STUDIES, from_a_pilot=False) == pytest.approx(0.8, abs=0.09)
