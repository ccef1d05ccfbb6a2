"""Do worse settings gain more from social learning? The analysis of `all-settings/study.toml`.

The plan, which was committed before the study was run:

- A setting's ratio is its mean with 2 or 4 robots over its mean in fresh one-robot runs. Its rank
  is that of the screening. The statistic is Pearson's r between the two, with Fisher's interval
  and Holm's correction for the two numbers of robots.
- The primary test is on `best`, over all 50 settings. The claim is that r is above 0 with both 2
  and 4 robots. The same on `retest` is secondary.
- The paper's own correlations are of the settings ranked 1 to 10 and 21 to 30 on `best`. Whether
  ours reach them is judged on that selection, and on all 50.
- The seed is the default, so the runs of that selection are those of the `social-learning` preset,
  whose results were known. The other 30 settings are new, and are also given alone.
- No setting or run is left out.
"""

from pathlib import Path

import pandas as pd

from mtevo_jax.papers.heinerman.verdict import RATIO_CORRELATION
from mtevo_jax.report.statistics import Estimate, corrected, correlation_test

# The report's table `ratios`: each setting's rank and means.
MEANS = Path(__file__).parent / "all-settings" / "ratios.csv"
PAPERS_RANKS = [*range(1, 11), *range(21, 31)]


def selections() -> dict[str, pd.DataFrame]:
    means = pd.read_csv(MEANS)
    on_best = means[means.Measure == "best"]
    in_paper = means.Condition.isin(on_best.Condition[on_best.Rank.isin(PAPERS_RANKS)])
    return {"all 50": means, "the paper's 20": means[in_paper], "the other 30": means[~in_paper]}


def trends(means: pd.DataFrame, measure: str) -> dict[int, Estimate]:
    """By number of robots, the correlation between a setting's rank and its ratio."""
    rows = means[means.Measure == measure]
    return corrected(
        {
            robots: correlation_test(rows.Rank, rows[f"{robots} robots"] / rows["1 robot"])
            for robots in RATIO_CORRELATION
        }
    )


if __name__ == "__main__":
    for name, means in selections().items():
        for measure in ("best", "retest"):
            for robots, r in trends(means, measure).items():
                interval = f"[{r.low:+.3f}, {r.high:+.3f}]"
                print(f"{name}, {measure}, {robots} robots: r = {r.value:+.3f} {interval}")
