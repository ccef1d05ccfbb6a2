"""Simulate studies, and print how often each of the report's tests and intervals is wrong."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from mtevo_jax.report.comparisons import Comparison, paired_differences
from mtevo_jax.report.effects import Factor, crossed_effects, main_effects
from mtevo_jax.report.statistics import (
    INVALID,
    LEVEL,
    Estimate,
    clustered_change,
    clustered_correlation,
    correlation_test,
    friedman_test,
    mean_estimate,
    percentile_ranks,
    unpaired_test,
)
from mtevo_jax.report.verdicts import Claim, Verdict, direction, judge, replicates_to_settle

Generator = np.random.Generator
# From the shape and each condition's true mean, a table of scores.
Scores = Callable[[Generator, tuple[int, int], np.ndarray], np.ndarray]
# One simulated study: whether it found an effect that is not there, and whether its interval
# covers a true value. Either is None where the method has no such thing.
Outcome = tuple[bool | None, bool | None]

BASE, GAIN = 0.4, 0.3
FAILING = 0.3
CROSSED = {"x": "bd", "y": "cd"}  # the conditions in which each setting is on
PILOT, LARGEST_FOLLOW_UP = 10, 500

SCORES: dict[str, Scores] = {
    "normal, sharing each replicate's luck": lambda rng, shape, means: (
        rng.normal(means, 0.2, shape) + rng.normal(size=(shape[0], 1))
    ),
    "normal, sharing nothing": lambda rng, shape, means: rng.normal(means, 0.2, shape),
    "small counts": lambda rng, shape, means: rng.poisson(5 * means, shape) / 5,
    "0 or 1": lambda rng, shape, means: 1.0 * (rng.random(shape) < means),
    "log-normal": lambda rng, shape, means: means * rng.lognormal(-0.5, 1, shape),
}


def covers(estimate: Estimate | None, truth: float) -> bool | None:
    if estimate is None or estimate.low is None or estimate.high is None:
        return None
    return estimate.low <= truth <= estimate.high


def failing(rng: Generator, scores: np.ndarray, share: float | list[float]) -> pd.DataFrame:
    return pd.DataFrame(np.where(rng.random(scores.shape) < share, INVALID, scores))


def finds_a_difference(scores: pd.DataFrame) -> bool:
    return any(difference.direction for difference in paired_differences(scores))


def first_interval(scores: pd.DataFrame) -> Estimate | None:
    return paired_differences(scores)[0].estimate


def paired(draw: Scores, replicates: int, rng: Generator) -> Outcome:
    alike = pd.DataFrame(draw(rng, (replicates, 3), np.full(3, BASE)))
    apart = pd.DataFrame(draw(rng, (replicates, 2), np.array([BASE, BASE + GAIN])))
    return finds_a_difference(alike), covers(first_interval(apart), GAIN)


def paired_with_failures(replicates: int, rng: Generator) -> Outcome:
    alike = failing(rng, rng.normal(size=(replicates, 3)), FAILING)
    apart = failing(rng, rng.normal(size=(replicates, 2)), [0, 0.5])
    # The second wins half of the replicates in which it does not fail. If it never fails, the
    # interval is of another quantity.
    has_failed = bool((apart == INVALID).any(axis=None))
    return finds_a_difference(alike), covers(first_interval(apart), 0.25) if has_failed else None


def paired_with_rare_disasters(replicates: int, rng: Generator) -> Outcome:
    """The two have the same mean, but one gains 1 in 19 runs of 20 and loses 19 in the other."""
    scores = rng.normal(0, 0.2, (replicates, 2))
    scores[:, 1] += np.where(rng.random(replicates) < 0.05, -19, 1)
    table = pd.DataFrame(scores)
    return finds_a_difference(table), covers(first_interval(table), 0)


def equivalence(replicates: int, rng: Generator) -> Outcome:
    """The true difference is the margin itself, so neither verdict on it is true."""
    scores = pd.DataFrame(rng.normal([0, GAIN], 0.1, (replicates, 2)))
    return judge(Claim.within(GAIN), first_interval(scores)) is not Verdict.INCONCLUSIVE, None


def crossed(replicates: int, rng: Generator) -> Outcome:
    """The first setting has an effect, which is to be covered. The other two effects are nil."""
    factors = [Factor(k, k, pd.Series({c: c in on for c in "abcd"})) for k, on in CROSSED.items()]
    scores = rng.normal([0, GAIN, 0, GAIN], 0.2, (replicates, 4)) + rng.normal(size=(replicates, 1))
    table = pd.DataFrame(scores, columns=list("abcd"))
    real, *others = crossed_effects(factors, table).values()
    return any(effect.direction for effect in others), covers(real.estimate, GAIN)


def one_mean(draw: Scores, replicates: int, rng: Generator) -> Outcome:
    return None, covers(mean_estimate(draw(rng, (replicates, 1), np.array([BASE]))[:, 0]), BASE)


def by_ranks(conditions: int, is_paired: bool, replicates: int, rng: Generator) -> Outcome:
    scores = failing(rng, rng.poisson(2, (replicates, conditions)), FAILING)
    test = friedman_test(scores) if is_paired else unpaired_test([scores[[n]] for n in scores])
    return test.p is not None and test.p < LEVEL, None


def sweep(tilt: float, noise: float, failures: float, replicates: int, rng: Generator) -> Outcome:
    """One setting at five levels. Its slope in each replicate has the mean 0 and the SD `tilt`."""
    design = pd.DataFrame({"x": np.linspace(0, 1, 5)})
    scores = rng.normal(0, tilt, (replicates, 1)) * design.x.to_numpy()
    scores += rng.normal(0, noise, scores.shape)
    if failures:
        (effect,) = main_effects(design, percentile_ranks(failing(rng, scores, failures))).values()
        return direction(effect.estimate) != 0, None
    (effect,) = main_effects(design, pd.DataFrame(scores)).values()
    (sloping,) = main_effects(design, pd.DataFrame(scores + GAIN * design.x.to_numpy())).values()
    return direction(effect.estimate) != 0, covers(sloping.estimate, GAIN)


def ratio_and_rank(conditions: int, rng: Generator) -> Outcome:
    """Means of 20 counts, for conditions from good to poor, where more robots change nothing."""
    several, one = rng.poisson(np.linspace(8, 4, conditions), (2, 20, conditions)).mean(axis=1)
    test = correlation_test(np.arange(conditions), several / one)
    points = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], conditions)
    return direction(test.estimate()) != 0, covers(correlation_test(*points.T).estimate(), 0.6)


def lesions(champions: int, rng: Generator) -> Outcome:
    """A champion's 22 points share an offset and a size. Over all of them, r is 0.8."""
    covariance = [[1, 0.8], [0.8, 1]]
    offsets = 0.5 * rng.multivariate_normal([0, 0], covariance, (champions, 1))
    sizes = rng.uniform(0.5, 1.5, (champions, 1, 1))
    before, after = sizes * (
        offsets + rng.multivariate_normal([0, 0], covariance, (2, champions, 22))
    )
    change = clustered_change(list(before), list(after))
    return direction(change.estimate()) != 0, covers(clustered_correlation(list(before)), 0.8)


# By method and kind of scores. Each takes the number of replicates, conditions or champions.
SIMULATIONS: dict[tuple[str, str], Callable[[int, Generator], Outcome]] = {
    **{("Paired tests", name): partial(paired, draw) for name, draw in SCORES.items()},
    ("Paired tests", "30% of runs invalid"): paired_with_failures,
    ("Paired tests", "equal means, but one has rare disasters"): paired_with_rare_disasters,
    ("Equivalence", "normal, a margin apart"): equivalence,
    ("Two crossed settings", "normal, one with an effect"): crossed,
    **{("One mean", name): partial(one_mean, SCORES[name]) for name in list(SCORES)[1:]},
    ("Friedman", "small counts, 30% invalid"): partial(by_ranks, 3, True),
    ("Kruskal-Wallis", "small counts, 30% invalid"): partial(by_ranks, 7, False),
    ("Rank-sum", "small counts, 30% invalid"): partial(by_ranks, 2, False),
    ("Sweep effect", "slopes of SD 1, noise of SD 0.02"): partial(sweep, 1, 0.02, 0),
    ("Sweep effect", "slopes of SD 1, noise of SD 1"): partial(sweep, 1, 1, 0),
    ("Sweep effect", "noise alone"): partial(sweep, 0, 1, 0),
    ("Sweep effect", "slopes of SD 1, 30% invalid"): partial(sweep, 1, 0.3, FAILING),
    ("Correlation", "ratios of counts; normal points"): ratio_and_rank,
    ("Lesions", "points clustered by champion"): lesions,
}


# By name: the true difference, in standard deviations of the differences, and the claim to decide.
QUESTIONS = {
    "Which is ahead, by 0.8 SD": (0.8, Claim.above()),
    "Which is ahead, by 0.4 SD": (0.4, Claim.above()),
    "Equal, with a margin of 0.5 SD": (0.0, Claim.within(0.5)),
    "1 SD apart, with a margin of 0.5 SD": (1.0, Claim.within(0.5)),
}


def settling_rates(question: str, studies: int, from_a_pilot: bool) -> float:
    """The share of studies that decide the claim, with the replicates that the report advises.

    The advice comes from the true difference and spread, or from an inconclusive pilot's estimates.
    """
    (truth, claim), rng = QUESTIONS[question], np.random.default_rng(0)

    def study(replicates: int) -> Comparison:
        scores = pd.DataFrame({"a": 0.0, "b": rng.normal(truth, 1, replicates)})
        return paired_differences(scores)[0]

    def is_settled(found: Comparison) -> bool:
        return judge(claim, found.estimate) is not Verdict.INCONCLUSIVE

    def advice() -> int:
        if not from_a_pilot:
            return replicates_to_settle(claim, truth, 1, LEVEL)
        while is_settled(pilot := study(PILOT)):
            continue
        needed = pilot.needed_to_settle(claim)
        return min(needed, LARGEST_FOLLOW_UP) if isinstance(needed, int) else LARGEST_FOLLOW_UP

    return float(np.mean([is_settled(study(advice())) for _ in range(studies)]))


def rates(case: tuple[str, str], size: int, studies: int) -> tuple[float, float]:
    """The share of false positives, and of intervals that cover; NaN where there are none."""
    rng = np.random.default_rng(0)
    outcomes = pd.DataFrame([SIMULATIONS[case](size, rng) for _ in range(studies)], dtype=float)
    false_positives, coverage = outcomes.mean()
    return false_positives, coverage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    studies = parser.parse_args().studies
    print("| Method | Scores | False positives | Coverage |\n|---|---|--:|--:|")
    for case in SIMULATIONS:
        by_size = np.array([rates(case, size, studies) for size in (10, 30)])
        cells = [
            "" if np.isnan(shares).all() else " / ".join(f"{share:.1%}" for share in shares)
            for shares in by_size.T
        ]
        print(f"| {' | '.join([*case, *cells])} |", flush=True)
    print("\n| Question | Advised from the true values | From a pilot of 10 |\n|---|--:|--:|")
    for question in QUESTIONS:
        shares = [f"{settling_rates(question, studies, pilot):.0%}" for pilot in (False, True)]
        print(f"| {' | '.join([question, *shares])} |", flush=True)


if __name__ == "__main__":
    main()
