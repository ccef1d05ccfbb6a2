"""What a preset's results say about the paper's claim, and about its ranking of settings."""

from mtevo_jax.papers.heinerman.values import (
    CITATION,
    NOTES,
    RANK_CORRELATION,
    RATIO_CORRELATION,
    VALUES,
)
from mtevo_jax.report.correlations import correlation_test
from mtevo_jax.report.data import Paper
from mtevo_jax.report.document import Cell, Section, Table
from mtevo_jax.report.paired import MAX_FOR_ALL_PAIRS
from mtevo_jax.report.scores import valid_means
from mtevo_jax.report.verdicts import Claim, judge
from mtevo_jax.report.wording import UNTESTABLE, outcome_of, with_test
from mtevo_jax.worlds.foraging.report.data import ForagingData
from mtevo_jax.worlds.foraging.report.ratios import all_ratios, trends


def verdict(data: ForagingData) -> str | None:
    if data.paper is None or data.study.second_phase is None:
        return None
    opening = (
        f"{CITATION} claim that the better the settings, the less social learning adds: its "
        "ratio to one robot rises with rank, with the correlations that they publish."
    )
    fresh = trends(all_ratios(data, "best"), "best", "fresh")
    if not fresh:
        return f"{opening} {UNTESTABLE}"

    pairs = [(float(r), fresh.get(robots)) for robots, (r, _) in RATIO_CORRELATION.items()]
    outcome = outcome_of(data.unlike_the_paper, [judge(Claim.effect(r), ours) for r, ours in pairs])
    at_all = outcome_of(data.unlike_the_paper, [judge(Claim.above(), ours) for _, ours in pairs])
    each = [
        f"With {robots} robots, the correlation over fresh one-robot runs is {with_test(r)}; the "
        f"paper's, over its screening, is {RATIO_CORRELATION[robots][0]}."
        for robots, r in fresh.items()
    ]
    closing = "The paper gives few settings, so this is a result about our reading of it."
    return " ".join([opening, f"That {outcome}. That it rises at all {at_all}.", *each, closing])


def ranking_section(data: ForagingData) -> Section:
    section = Section("Rank against mean")
    if len(data.screened) > MAX_FOR_ALL_PAIRS:
        rows = [_trend(data, measure) for measure in data.reported]
        section.blocks += [
            "Any sorted means correlate with their own ranks, so it is the Kruskal-Wallis test "
            "above that says whether the conditions differ.",
            Table("rank-correlation", "Pearson's correlation between rank and mean.", rows),
        ]
    return section


def _trend(data: ForagingData, measure: str) -> dict[str, Cell]:
    ranks = data.ranks(measure)
    # Sorted means are no independent sample, so their r has no interval.
    correlation = correlation_test(ranks, valid_means(data.measure(measure))[ranks.index])
    r = correlation.value if correlation else None
    return {"Measure": measure, "r": r, "Paper's r": RANK_CORRELATION}


PAPER = Paper(CITATION, VALUES, NOTES, verdict, [ranking_section])
