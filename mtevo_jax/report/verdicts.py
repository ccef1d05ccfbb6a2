"""The one rule by which a claim held, is contradicted, or is left inconclusive."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
from scipy import special

from mtevo_jax.report.statistics import Estimate


class Verdict(StrEnum):
    HELD = "held"
    CONTRADICTED = "contradicted"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Claim:
    """What is claimed of a quantity, as two ranges of its values."""

    allowed: tuple[float, float]  # the values that it has if the claim is true
    convincing: tuple[float, float]  # an interval must lie among these to support the claim

    @classmethod
    def between(cls, low: float, high: float) -> Self:
        return cls((low, high), (low, high))

    @classmethod
    def within(cls, margin: float) -> Self:
        """Claim that there is no difference that matters."""
        return cls.between(-margin, margin)

    @classmethod
    def above(cls, value: float = 0.0) -> Self:
        return cls.between(value, math.inf)

    @classmethod
    def below(cls, value: float = 0.0) -> Self:
        return cls.between(-math.inf, value)

    @classmethod
    def effect(cls, published: float) -> Self:
        """Claim an effect of this sign that is no smaller than the published one."""
        if published > 0:
            return cls((published, math.inf), (0, math.inf))
        return cls((-math.inf, published), (-math.inf, 0))


def judge(claim: Claim, estimate: Estimate | None) -> Verdict:
    """Judge a claim by an interval. A result that is merely not significant decides nothing."""
    if estimate is None or estimate.low is None or estimate.high is None:
        return Verdict.INCONCLUSIVE
    if estimate.high < claim.allowed[0] or estimate.low > claim.allowed[1]:
        return Verdict.CONTRADICTED
    if claim.convincing[0] < estimate.low and estimate.high < claim.convincing[1]:
        return Verdict.HELD
    return Verdict.INCONCLUSIVE


def jointly(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict on a claim with several parts, all of which must be true."""
    found = set(verdicts)
    if Verdict.CONTRADICTED in found:
        return Verdict.CONTRADICTED
    return Verdict.HELD if found == {Verdict.HELD} else Verdict.INCONCLUSIVE


def direction(estimate: Estimate | None, no_effect: float = 0.0) -> int:
    """1 or -1 for a value shown to lie above or below `no_effect`, and 0 if it is inconclusive."""
    signs = {Verdict.HELD: 1, Verdict.CONTRADICTED: -1, Verdict.INCONCLUSIVE: 0}
    return signs[judge(Claim.above(no_effect), estimate)]


POWER = 0.8
MAX_REPLICATES = 10_000
# Every number of two significant digits, since the answer is no more exact than that.
COUNTS = np.hstack([np.arange(2, 100), np.arange(100, 1000, 10), np.arange(1000, 10_001, 100)])


def replicates_to_settle(
    claim: Claim, mean: float, deviation: float, level: float, at_least: int = 2
) -> int | None:
    """The fewest with which Student's interval at that level would probably decide the claim.

    It supposes that the paired differences truly have that mean and standard deviation, and asks
    for a chance of `POWER`. None stands for more than `MAX_REPLICATES`.
    """
    if mean < claim.allowed[0]:
        low, high = -math.inf, claim.allowed[0]
    elif mean > claim.allowed[1]:
        low, high = claim.allowed[1], math.inf
    else:
        low, high = claim.convincing
    if not (low < mean < high and math.isfinite(deviation)):
        return None
    if deviation == 0:
        return at_least

    counts = COUNTS[at_least <= COUNTS]
    critical = special.stdtrit(counts - 1, 1 - level / 2)

    def chance_of_crossing(distance: float) -> np.ndarray:
        # Beyond 1,000 standard deviations the chance is nil, and the product could overflow.
        shift = min(distance / deviation, 1e3) * np.sqrt(counts)
        return special.stdtr(counts - 1, critical - shift)

    power = 1 - chance_of_crossing(mean - low) - chance_of_crossing(high - mean)
    enough = counts[power >= POWER]
    return int(enough[0]) if len(enough) else None


# How a sentence goes on after "That claim".
OUTCOMES = {verdict: f"is {verdict} here" for verdict in Verdict} | {Verdict.HELD: "held here"}
UNTESTABLE = "That is inconclusive here: these results cannot test it, as said below."


def outcome_of(obstacle: str | None, parts: Sequence[Verdict]) -> str:
    """The outcome of a claim with those parts, unless something keeps it from being tested."""
    return f"{OUTCOMES[Verdict.INCONCLUSIVE]}: {obstacle}" if obstacle else OUTCOMES[jointly(parts)]
