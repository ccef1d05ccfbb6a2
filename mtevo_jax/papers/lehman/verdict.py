"""What Lehman and Stanley (2011) report, and what the preset's results say about each claim.

Their figures are second-hand, from other people's notes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from mtevo_jax.report.comparisons import paired_differences
from mtevo_jax.report.data import Paper, ReportData
from mtevo_jax.report.document import Section, with_interval
from mtevo_jax.report.sections.solving import capped_times, share_differences
from mtevo_jax.report.statistics import Estimate, mean_estimate, share_of
from mtevo_jax.report.verdicts import OUTCOMES, Claim, Verdict, judge, outcome_of

CITATION = "Lehman and Stanley (2011)"
RUNS = 40
SOLVED = {"medium-novelty": 40, "medium-fitness": 40, "hard-novelty": 39, "hard-fitness": 3}
MEAN_EVALUATIONS = {"medium-novelty": 18_274, "medium-fitness": 56_334, "hard-novelty": 35_109}
# The paper gives no margins, so these are ours.
SHARE_MARGIN, TIME_FACTOR = 0.2, 2
MAPS = ("medium", "hard")  # in the preset's order, which breaks a tie in Holm's correction


@dataclass(frozen=True)
class Judged:
    text: str
    published: float
    claim: Claim
    estimate: Estimate | None
    is_a_difference: bool = False

    @property
    def verdict(self) -> Verdict:
        return judge(self.claim, self.estimate)


def claims(runs: pd.DataFrame) -> list[Judged]:
    """Judge the claims that these rows of `runs.csv` can test, with the main ones first."""
    by_name = dict(iter(runs.groupby("condition")))
    return [*_leads(by_name), *_figures(by_name)]


def _leads(by_name: dict[str, pd.DataFrame]) -> Iterator[Judged]:
    """Their intervals are the report's own, which are corrected for the two maps."""
    pairs = {name: (f"{name}-novelty", f"{name}-fitness") for name in MAPS}
    pairs = {name: pair for name, pair in pairs.items() if set(pair) <= set(by_name)}
    if "hard" in pairs:
        shares = share_differences(pd.concat(by_name.values()), list(pairs.values()))
        lead = (SOLVED["hard-novelty"] - SOLVED["hard-fitness"]) / RUNS
        yield from _both("Novelty solves the hard map more often", lead, shares[-1].estimate)
    if "medium" in pairs:
        each = [capped_times(pd.concat(map(by_name.get, pair))) for pair in pairs.values()]
        tested = paired_differences(pd.concat(each, axis="columns"), list(pairs.values()))
        estimate = next((c.estimate for c in tested if c.first == "medium-novelty"), None)
        lead = MEAN_EVALUATIONS["medium-novelty"] - MEAN_EVALUATIONS["medium-fitness"]
        yield from _both("Novelty solves the medium map in fewer evaluations", lead, estimate)


def _both(text: str, lead: float, ours: Estimate | None) -> Iterator[Judged]:
    """Judge two claims: that there is any such lead, and that it has the published size."""
    at_all = Claim.above() if lead > 0 else Claim.below()
    yield Judged(f"{text} than fitness", lead, at_all, ours, is_a_difference=True)
    yield Judged("The same, by the published lead", lead, Claim.effect(lead), ours, True)


def _figures(by_name: dict[str, pd.DataFrame]) -> Iterator[Judged]:
    for name in filter(by_name.__contains__, SOLVED):
        share = SOLVED[name] / RUNS
        near = Claim.between(share - SHARE_MARGIN, share + SHARE_MARGIN)
        yield Judged(f"The share solved by {name}", share, near, share_of(by_name[name].solved))
    for name in filter(by_name.__contains__, MEAN_EVALUATIONS):
        mean, ours = MEAN_EVALUATIONS[name], mean_estimate(capped_times(by_name[name])[name])
        near = Claim.between(mean / TIME_FACTOR, mean * TIME_FACTOR)
        yield Judged(f"The mean evaluations of {name}", mean, near, ours)


def verdict(data: ReportData) -> Section:
    section, judged = Section("The paper's claims"), claims(data.runs)
    if leads := [claim for claim in judged if claim.is_a_difference]:
        section.answer = [f"{CITATION} claim that a search for novelty beats one for the goal."]
    if reason := data.unlike_the_paper:
        if leads:
            section.answer.append(f"That {outcome_of(reason, [])}.")
        return section
    for at_all, in_size in zip(leads[::2], leads[1::2], strict=True):
        size = f"the size of the published lead {OUTCOMES[in_size.verdict]}"
        section.answer.append(f"{at_all.text}: that {OUTCOMES[at_all.verdict]}, and {size}.")
    rows = []
    for claim in judged:
        sign = "+" if claim.is_a_difference else ""
        ours = claim.estimate and with_interval(claim.estimate, sign)
        row = {"Claim": claim.text, "The paper": claim.published, "Ours": ours}
        rows.append(row | {"Verdict": str(claim.verdict)})
    caption = (
        "The paper's figures are second-hand, and its NEAT was steady-state, with other settings. "
        f"Our margins are {SHARE_MARGIN} for a share, and a factor of {TIME_FACTOR} for a mean."
    )
    section.table("claims", caption, rows)
    return section


PAPER = Paper({}, {}, verdict)
