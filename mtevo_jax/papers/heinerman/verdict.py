"""What Heinerman et al. (2017) print, and what a preset's results say about their claims.

Published values are text, to keep every digit.
"""

from typing import Any

import numpy as np

from mtevo_jax.report.comparisons import MAX_FOR_ALL_PAIRS
from mtevo_jax.report.data import Paper, ReportData
from mtevo_jax.report.document import Row, Section
from mtevo_jax.report.statistics import correlation, valid_means
from mtevo_jax.report.verdicts import UNTESTABLE, Claim, judge, outcome_of
from mtevo_jax.worlds.foraging.social import all_ratios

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


def verdict(data: ReportData) -> Section:
    section = Section("The paper's claims")
    if data.study.second_phase:
        _judge_the_trend(section, data)
    if len(data.screened) <= MAX_FOR_ALL_PAIRS:
        return section
    rows: list[Row] = []
    for measure in data.reported:
        ranks = measure.ranks(data.screened)
        r = correlation(np.column_stack([ranks, valid_means(measure.scores)[ranks.index]]))
        rows.append({"Measure": measure.name, "r": r, "Paper's r": RANK_CORRELATION})
    caption = (
        "Pearson's correlation between rank and mean. Any sorted means correlate with their ranks, "
        "so r has no interval; the Kruskal-Wallis test says whether the conditions differ."
    )
    section.table("rank-correlation", caption, rows)
    return section


def _judge_the_trend(section: Section, data: ReportData) -> None:
    claim = "better settings gain less from social learning, with the published correlations"
    section.answer.append(f"{CITATION} claim that {claim}.")
    found = all_ratios(data, "best")
    fresh = {r.robots: r.trend for r in found if r.baseline == "fresh" and r.trend.test}
    ours = {n: fresh[n].estimate if n in fresh else None for n in RATIO_CORRELATION}
    in_size = [judge(Claim.effect(float(r)), ours[n]) for n, (r, _) in RATIO_CORRELATION.items()]
    outcome = outcome_of(data.unlike_the_paper, in_size)
    section.answer.append(f"That {outcome}." if fresh else UNTESTABLE)
    if fresh and not data.unlike_the_paper:
        at_all = outcome_of(None, [judge(Claim.above(), own) for own in ours.values()])
        section.answer.append(f"That there is any such trend {at_all}.")
    for robots, trend in fresh.items():
        paper = f"the paper's, over its screening, is {RATIO_CORRELATION[robots][0]}"
        ratio = f"With {robots} robots and over fresh one-robot runs"
        section.findings.append(f"{ratio}, {trend.size}; {paper}.")
    section.say("The paper gives few settings, so this is a result about our reading of it.")


PAPER = Paper(VALUES, NOTES, verdict)
