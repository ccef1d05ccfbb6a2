"""The one rule by which a claim held, is contradicted, or is left inconclusive."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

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
        """There is no difference that matters."""
        return cls.between(-margin, margin)

    @classmethod
    def above(cls, value: float = 0.0) -> Self:
        return cls.between(value, math.inf)

    @classmethod
    def below(cls, value: float = 0.0) -> Self:
        return cls.between(-math.inf, value)

    @classmethod
    def effect(cls, published: float) -> Self:
        """There is an effect of this sign, and it is no smaller than the published one."""
        if published > 0:
            return cls((published, math.inf), (0, math.inf))
        return cls((-math.inf, published), (-math.inf, 0))


def judge(claim: Claim, estimate: Estimate | None) -> Verdict:
    """Only an interval can decide a claim: a result that is not significant decides nothing."""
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
