"""About how many replicates would settle a comparison that is inconclusive."""

import math

import numpy as np
from scipy import special

from mtevo_jax.report.verdicts import Claim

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
    if not (math.isfinite(mean) and math.isfinite(deviation)):
        return None
    if mean < claim.allowed[0]:
        low, high = -math.inf, claim.allowed[0]
    elif mean > claim.allowed[1]:
        low, high = claim.allowed[1], math.inf
    else:
        low, high = claim.convincing
    if not low < mean < high:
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
