"""Assertions on trees and on distributions."""

import jax
import numpy as np
from scipy import stats

# The keys are fixed, so a test passes always or never; this only has to allow for their number.
UNLIKELY = 1e-4


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    jax.tree.map(np.testing.assert_array_equal, first, second)


def assert_follows(counts, probabilities):
    """A chi-squared test, with the rare outcomes pooled."""
    counts, probabilities = np.ravel(counts), np.ravel(probabilities)
    expected = probabilities / probabilities.sum() * counts.sum()
    assert not counts[expected == 0].any()
    common, rare = expected >= 10, (expected > 0) & (expected < 10)
    observed, wanted = list(counts[common]), list(expected[common])
    if expected[rare].sum() >= 10:
        observed, wanted = [*observed, counts[rare].sum()], [*wanted, expected[rare].sum()]
    else:
        observed[-1] += counts[rare].sum()
        wanted[-1] += expected[rare].sum()
    assert len(observed) > 1
    assert stats.chisquare(observed, wanted).pvalue > UNLIKELY


def assert_uniform(counts):
    assert_follows(counts, np.ones(np.size(counts)))


def assert_share(successes, trials, probability):
    assert stats.binomtest(int(successes), int(trials), probability).pvalue > UNLIKELY
