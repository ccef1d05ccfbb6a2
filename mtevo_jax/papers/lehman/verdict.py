"""What the preset's results say about each of the paper's claims."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from mtevo_jax.papers.lehman.values import CITATION, MEAN_EVALUATIONS, RUNS, SOLVED
from mtevo_jax.report.data import Paper
from mtevo_jax.report.document import Cell, Section, Table
from mtevo_jax.report.paired import paired_differences
from mtevo_jax.report.shares import share_difference
from mtevo_jax.report.statistics import Estimate, corrected, mean_estimate
from mtevo_jax.report.verdicts import Claim, Verdict, judge
from mtevo_jax.report.wording import OUTCOMES, outcome_of, with_interval
from mtevo_jax.worlds.maze.report.data import MazeData
from mtevo_jax.worlds.maze.report.times import capped_times, share_solved, solved_counts

# The paper gives no margins, so these are ours.
SHARE_MARGIN, TIME_FACTOR = 0.2, 2
MAPS = ("medium", "hard")  # in the preset's order, which breaks a tie in Holm's correction
SECOND_HAND = "The paper's figures are second-hand, from other people's notes on it."


@dataclass(frozen=True)
class Judged:
    text: str
    published: float
    claim: Claim
    estimate: Estimate | None
    is_a_difference: bool = False

    @property
    def sign(self) -> str:
        return "+" if self.is_a_difference else ""

    @property
    def verdict(self) -> Verdict:
        return judge(self.claim, self.estimate)


def claims(runs: pd.DataFrame) -> list[Judged]:
    """Those that these rows of `runs.csv` can test, with the paper's main ones first."""
    by_name = dict(iter(runs.groupby("condition")))
    return [*_leads(by_name), *_figures(by_name)]


def _leads(by_name: dict[str, pd.DataFrame]) -> Iterator[Judged]:
    """Their intervals are the report's own, which are corrected for the two maps."""
    pairs = {name: (f"{name}-novelty", f"{name}-fitness") for name in MAPS}
    pairs = {name: pair for name, pair in pairs.items() if set(pair) <= set(by_name)}
    if "hard" in pairs:
        shares = corrected(
            {
                name: share_difference(*(solved_counts(by_name[one]) for one in pair))
                for name, pair in pairs.items()
            }
        )
        lead = (SOLVED["hard-novelty"] - SOLVED["hard-fitness"]) / RUNS
        yield from _both("Novelty solves the hard map more often", lead, shares["hard"])
    if "medium" in pairs:
        each = [capped_times(pd.concat([by_name[one] for one in pair])) for pair in pairs.values()]
        tested = paired_differences(pd.concat(each, axis="columns"), list(pairs.values()))
        estimate = next((one.estimate for one in tested if one.first == "medium-novelty"), None)
        lead = MEAN_EVALUATIONS["medium-novelty"] - MEAN_EVALUATIONS["medium-fitness"]
        yield from _both("Novelty solves the medium map in fewer evaluations", lead, estimate)


def _both(text: str, lead: float, ours: Estimate | None) -> Iterator[Judged]:
    """That there is any such lead, and that it has the published size."""
    at_all = Claim.above() if lead > 0 else Claim.below()
    yield Judged(f"{text} than fitness", lead, at_all, ours, is_a_difference=True)
    yield Judged("The same, by the published lead", lead, Claim.effect(lead), ours, True)


def _figures(by_name: dict[str, pd.DataFrame]) -> Iterator[Judged]:
    for name in filter(by_name.__contains__, SOLVED):
        share = SOLVED[name] / RUNS
        near = Claim.between(share - SHARE_MARGIN, share + SHARE_MARGIN)
        yield Judged(f"The share solved by {name}", share, near, share_solved(by_name[name]))
    for name in filter(by_name.__contains__, MEAN_EVALUATIONS):
        mean, ours = MEAN_EVALUATIONS[name], mean_estimate(capped_times(by_name[name])[name])
        near = Claim.between(mean / TIME_FACTOR, mean * TIME_FACTOR)
        yield Judged(f"The mean evaluations of {name}", mean, near, ours)


def verdict(data: MazeData) -> str | None:
    leads = [one for one in claims(data.runs) if one.is_a_difference]
    if not leads:
        return None
    opening = f"{CITATION} claim that a search for novelty beats a search for the goal."
    if reason := data.unlike_the_paper:
        return f"{opening} That {outcome_of(reason, [])}."
    sentences = [opening]
    for at_all, in_size in zip(leads[::2], leads[1::2], strict=True):
        sentences += [f"{one.text}: that {OUTCOMES[one.verdict]}." for one in (at_all, in_size)]
        if in_size.estimate:
            ours = with_interval(in_size.estimate, "+")
            sentences.append(f"The difference is {ours}, and the paper's {in_size.published:+,g}.")
    return " ".join([*sentences, SECOND_HAND])


def claims_section(data: MazeData) -> Section:
    section = Section("Beside the paper")
    if data.unlike_the_paper:
        return section
    rows: list[dict[str, Cell]] = [
        {
            "Claim": one.text,
            "The paper": one.published,
            "Ours": with_interval(one.estimate, one.sign) if one.estimate else None,
            "Verdict": str(one.verdict),
        }
        for one in claims(data.runs)
    ]
    caption = (
        f"{SECOND_HAND} A share holds within {SHARE_MARGIN} of the paper's, and a mean within a "
        f"factor of {TIME_FACTOR}; those margins are ours. Its NEAT was steady-state, and had "
        "other settings."
    )
    section.blocks.append(Table("claims", caption, rows))
    return section


PAPER = Paper(CITATION, {}, {}, verdict, [claims_section])
