"""The `Comparison`: one record of any test, with its verdict and its table row."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted, formatted
from mtevo_jax.report import statistics as stats
from mtevo_jax.report import verdicts
from mtevo_jax.report.document import Cell, Row, Section, listed, p_cell, shown, with_interval
from mtevo_jax.report.statistics import INVALID, LEVEL, Estimate, HypothesisTest
from mtevo_jax.report.verdicts import MAX_REPLICATES, Claim, Verdict, direction, judge
from mtevo_jax.study.study import ReportSettings

MAX_FOR_ALL_PAIRS = 6
MAX_NAMED = 3  # comparisons, in one sentence
EVEN_SHARE = 0.5

PAIRED = "Two-sided permutation tests, paired by replicate, with Holm's correction by measure."

# The claim that is judged is that a difference lies within the margin.
MARGIN_OUTCOMES = {Verdict.HELD: "equivalent", Verdict.CONTRADICTED: "beyond the margin"}
# How a sentence says that a value is above 0, or below it.
Sides = tuple[str, str]
AHEAD = ("ahead of", "behind")
HIGHER = ("higher than", "lower than")
SIGNS = ("positive", "negative")
Pair = tuple[str, str]
Margin = float | None  # differences below it do not matter
Family = Sequence["Comparison"]  # they share one correction
Families = Mapping[str, Family]  # by measure


@dataclass(frozen=True)
class Comparison:
    """A test of `first` minus `second`, or of the effect that `first` names if there is no second.

    A paired test is of the mean difference. If a run has no valid score there is no mean, and the
    test is of the share of replicates that `first` wins.
    """

    first: str
    second: str
    test: HypothesisTest | None  # None if there is nothing to test
    mean: float | None
    noun: str = "the mean difference"  # what a sentence calls its value
    count: int = 0  # of pairs, or of values in one sample
    deviation: float | None = None  # of those
    tally: tuple[int, int] | None = None  # the wins and losses of a paired test
    remarks: tuple[str, str] = ("", "")  # after the two names in a sentence
    estimate: Estimate | None = None  # the test's, after Holm's correction
    more: Row | None = None  # further cells of its row

    @classmethod
    def of(cls, first: str, second: str, test: HypothesisTest | None, noun: str) -> Self:
        return cls(first, second, test, test.value if test else None, noun)

    @classmethod
    def of_sample(cls, first: str, second: str, differences: pd.Series) -> Self:
        """Student's test of whether the mean of some differences is 0."""
        test, deviation = stats.mean_test(differences), stats.standard_deviation(differences)
        found = cls(first, second, test, stats.mean(differences))
        return replace(found, count=len(differences), deviation=deviation)

    @property
    def direction(self) -> int:
        """1 if it is shown to be positive, -1 if it is shown to be negative, and otherwise 0."""
        return direction(self.estimate, EVEN_SHARE if self.mean is None else 0)

    @property
    def obstacle(self) -> str:
        """Why its test could not have been significant, whatever the scores; or else nothing."""
        if self.tally is None:
            return "" if self.test else "there are too few values that differ"
        untied, needed = sum(self.tally), self._pairs_needed
        if self.count < 2:
            return stats.TOO_FEW
        if not untied:
            return "no run does better than its partner" if self.mean is None else stats.ALL_EQUAL
        if self.count < needed:
            return (
                f"a paired test needs at least {needed} replicates here, and has only {self.count}"
            )
        ties = f"they tie in {self.count - untied} of {self.count} replicates"
        return f"{ties}, and a paired test needs {needed} that differ" if untied < needed else ""

    @property
    def size(self) -> str:
        """Its value, interval and p-value in words. It must have been tested."""
        assert self.estimate is not None
        p = f", Holm's p = {shown(p_cell(self.estimate.p))}"
        if self.mean is None and self.tally:
            wins = f"{self.tally[0]} of the {counted(sum(self.tally), 'untied replicate')}"
            share = with_interval(self.estimate)
            return f"with such runs ranked last, {self.first} wins {wins}, a share of {share}{p}"
        return f"{self.noun} is {with_interval(self.estimate, '+')}{p}"

    def joined(self, word: str) -> str:
        """Its two names with that word between them, or else its one name."""
        first, second = self.first + self.remarks[0], self.second + self.remarks[1]
        return f"{first} {word} {second}" if second else first

    def on_margin(self, margin: Margin) -> Verdict | None:
        """Whether it lies within the margin. None if there is no margin, or no test of a mean."""
        is_judged = margin and self.mean is not None and not self.obstacle
        return judge(Claim.within(margin or 0), self.estimate) if is_judged else None

    def needed_to_settle(self, claim: Claim | None = None) -> Cell:
        """About how many pairs would decide that claim, or else its sign. None if it is decided."""
        settled = judge(claim, self.estimate) != Verdict.INCONCLUSIVE if claim else self.direction
        if settled or not (self.estimate and self.count):
            return None
        wins, losses = self.tally or (self.count, 0)
        at_least = max(self.count + 1, math.ceil(self._pairs_needed * self.count / (wins + losses)))
        mean, deviation = self.mean, self.deviation
        if mean is None or deviation is None:
            signs = np.repeat([1, -1, 0], [wins, losses, self.count - wins - losses])
            claim, mean, deviation = None, stats.mean(signs), stats.standard_deviation(signs)
        claim, level = claim or Claim.above(), self.estimate.level
        needed = verdicts.replicates_to_settle(claim, mean, deviation, level, at_least)
        return needed or f"> {MAX_REPLICATES}"

    def outcome(self, sides: Sides) -> str:
        """The difference that it shows, as in "b is ahead of a by 0.3"."""
        if not self.second:
            return f"{self.first} is {SIGNS[self.direction < 0]}"
        by = f" by {formatted([abs(self.mean)])[0]}" if self.mean else ""
        return self.joined(f"is {sides[self.direction < 0]}") + by

    def verdict(self, sides: Sides, margin: Margin) -> str:
        """Its result in a word or two."""
        side = (sides if self.second else SIGNS)[self.direction < 0].split()[0]
        words = [side] if self.direction else []
        if (within := self.on_margin(margin)) and within in MARGIN_OUTCOMES:
            words.append(MARGIN_OUTCOMES[within])
        return "not tested" if self.obstacle else ", ".join(words) or "inconclusive"

    def row(self, margin: Margin = None, value: str = "Mean") -> Row:
        """Its cells in a table, after those that name it. `value` is the heading of its value."""
        wins, losses = self.tally or (None, None)
        row: Row = {"Pairs": self.count or None, "Wins": wins, "Losses": losses}
        row[value] = self.mean
        if self.test and (holm := self.estimate):
            row["Share won"] = self.test.value if self.mean is None else None
            row |= self.test.estimate().cells | {"p": p_cell(self.test.p)}
            row |= {"Holm from": holm.low, "Holm to": holm.high, "p, Holm": p_cell(holm.p)}
            row["Replicates to settle"] = self.needed_to_settle()
        if margin and (verdict := self.on_margin(margin)):
            row["Against the margin"] = MARGIN_OUTCOMES.get(verdict, str(verdict))
            row["Replicates to settle that"] = self.needed_to_settle(Claim.within(margin))
        return row | {"Not tested": self.obstacle or None} | (self.more or {})

    @property
    def _pairs_needed(self) -> int:
        """The fewest pairs that could be significant at its level, if all went the same way."""
        return math.floor(math.log2(2 / (self.estimate.level if self.estimate else LEVEL))) + 1


def holm(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """Give a family of comparisons their estimates, with Holm's correction for all of them."""
    family = list(comparisons)
    estimates = stats.corrected({n: member.test for n, member in enumerate(family) if member.test})
    return [replace(member, estimate=estimates.get(n)) for n, member in enumerate(family)]


def pairs_to_compare(conditions: Sequence[str]) -> list[tuple[str, str]]:
    """Pair each later condition with each earlier one, or if there are many, with the first."""
    if len(conditions) > MAX_FOR_ALL_PAIRS:
        return [(other, conditions[0]) for other in conditions[1:]]
    return [(later, earlier) for earlier, later in itertools.combinations(conditions, 2)]


def chosen_pairs(questions: ReportSettings, groups: Sequence[Sequence[str]]) -> list[Pair]:
    """The pairs to test, of conditions in one group: those that the study names, or the usual."""
    if not questions.names_its_pairs:
        return [pair for group in groups for pair in pairs_to_compare(group)]
    homes = {name: number for number, group in enumerate(groups) for name in group}
    planned = questions.planned_pairs(list(homes))
    return [pair for pair in planned if pair[0] in homes and homes[pair[0]] == homes.get(pair[1])]


def paired_differences(
    scores: pd.DataFrame, pairs: Iterable[Pair] | None = None, about: Mapping[str, str] = {}
) -> list[Comparison]:
    """Compare those pairs of a table's columns, or by default all that `pairs_to_compare` gives.

    A pair with no replicate in common is left out. Holm's correction covers all the tests.
    `about` has a remark for any column whose name does not say what it is.
    """
    pairs = pairs_to_compare(list(scores.columns)) if pairs is None else pairs
    tables = (scores[list(pair)] for pair in pairs)
    return holm(_paired(both, about) for both in tables if len(both.dropna()))


def failures(scores: pd.Series) -> str:
    """Count the failed runs, as in "14 of 20 runs have no valid score". Empty if none failed."""
    count, runs = int((scores == INVALID).sum()), counted(int(scores.count()), "run")
    return f"{count:,} of {runs} {'has' if count == 1 else 'have'} no valid score" if count else ""


def _paired(both: pd.DataFrame, about: Mapping[str, str]) -> Comparison:
    first, second = both.dropna().to_numpy(float).T
    is_valid, differs = (first != INVALID) & (second != INVALID), first != second
    differs[is_valid] = ~stats.are_tied(first[is_valid], second[is_valid])
    tally = int((differs & (first > second)).sum()), int((differs & (first < second)).sum())
    test, mean, deviation = None, None, None
    if is_valid.all():
        mean = stats.mean(first / 2 - second / 2) * 2 if any(tally) else 0.0
        deviation = stats.standard_deviation(first / 2 - second / 2) * 2
    if len(first) > 1 and any(tally):
        test = stats.sign_flip_test(first, second) if is_valid.all() else stats.sign_test(*tally)
    names = map(str, both.columns)
    texts = ("; ".join(filter(None, [about.get(name), failures(both[name])])) for name in both)
    remarks: Any = tuple(text and f" ({text})" for text in texts)
    found = Comparison(next(names), next(names), test, mean, tally=tally, remarks=remarks)
    return replace(found, count=len(first), deviation=deviation)


def conclude(
    section: Section, measure: str, family: Family, sides: Sides = AHEAD, margin: Margin = None
) -> list[str]:
    """Add what a family of comparisons shows to a section, and what it could not have shown.

    Returns their `gist`.
    """
    for c in family:
        if c.estimate and not c.obstacle:
            name = c.joined("minus") + (", as a share of wins" if c.mean is None else "")
            row = {"Comparison": name, "Verdict": c.verdict(sides, margin), "Measure": measure}
            section.verdicts.append(row | {"Difference": c.estimate.value} | c.estimate.cells)
    sentences = gist(measure, family, sides, margin)
    if any(not c.obstacle for c in family):
        section.findings += sentences
    section.findings += [*filter(None, (_disagreement(measure, c) for c in family))][:MAX_NAMED]
    for reason in dict.fromkeys(c.obstacle for c in family if c.obstacle):
        subjects = listed([c.joined("against") for c in family if c.obstacle == reason])
        section.gap(f"On {measure}, {subjects}", reason)
    return sentences


def gist(measure: str, family: Family, sides: Sides = AHEAD, margin: Margin = None) -> list[str]:
    """One plain sentence on a family of comparisons, with the largest differences first."""
    kind, result = ("pair", "difference") if family and family[0].second else ("effect", "effect")
    if all(c.obstacle for c in family):
        return [f"On {measure}, no {kind} can be tested: {c.obstacle}." for c in family[:1]]
    if len(family) == 1 and not (only := family[0]).direction:
        return [f"On {measure}, {only.joined('against')} is {only.verdict(sides, margin)}."]
    clear = sorted((c for c in family if c.direction), key=lambda c: -abs(c.mean or 0))
    named = [c.outcome(sides) for c in clear[: 1 if len(clear) > MAX_NAMED else None]]
    others = Counter({"significant too": len(clear) - len(named)})
    others.update(c.verdict(sides, margin) for c in family if not c.direction)
    noun = "comparison" if kind == "pair" else kind
    noun = f"other {noun}" if named else noun
    rest = [f"{counted(n, noun)} {'are' if n > 1 else 'is'} {v}" for v, n in others.items() if n]
    opening = f"On {measure}, {listed(named) or f'no {result} is shown'}"
    return [f"{opening}; {listed(rest)}." if rest else f"{opening}."]


def comparison_table(
    section: Section, name: str, families: Families, caption: str = PAIRED, margin: Margin = None
) -> None:
    """Add a table of the comparisons on each measure."""
    rows = [
        {"Measure": measure, "Difference": " minus ".join(filter(None, (c.first, c.second)))}
        | c.row(margin)
        for measure, family in families.items()
        for c in family
    ]
    if any(row.get("Share won") is not None for row in rows):
        caption += " Runs with no valid score lose, and the share of wins then gets the sign test."
    section.table(name, caption, rows)


def _disagreement(measure: str, comparison: Comparison) -> str:
    """A sentence if a few extreme scores pull the mean against the majority of wins."""
    if comparison.obstacle or not (comparison.tally and comparison.mean):
        return ""
    usual = direction(stats.sign_test(*comparison.tally).estimate(), EVEN_SHARE)
    if usual * comparison.mean >= 0:
        return ""
    names = comparison.first, comparison.second
    winner, loser = names if usual > 0 else names[::-1]
    record = f"{winner} beats {loser} in {max(comparison.tally)} of {comparison.count} replicates"
    return f"On {measure}, the wins and the mean disagree: {record}, but loses by more in the rest."
