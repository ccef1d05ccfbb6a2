"""What Heinerman et al. (2017) print. Values are text, to keep every digit."""

from typing import Any

CITATION = "Heinerman et al. (2017)"

# Figure 1: Pearson's r between a setting's rank and its mean performance.
RANK_CORRELATION = "-0.9754128"
# Figure 2, by number of robots: r between rank and ratio, and its p-value.
RATIO_CORRELATION = {2: ("0.56", "< 0.011"), 4: ("0.63", "< 0.003")}
# Section 2: the sign of four parameters' effects.
DIRECTIONS = {"weight_reset_rate": -1, "population": 1, "mutation_rate": 1, "survival_fraction": -1}

VALUES: dict[str, Any] = {"ratio correlations": RATIO_CORRELATION, "directions": DIRECTIONS}
NOTES = {
    "ranking": "The paper's Figure 1 shows the ranking on best.",
    "ratios": "The paper's Figure 2 is like the first panel.",
}
