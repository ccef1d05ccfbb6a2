"""Paired comparisons of conditions, as rows of a table and as sentences."""

from collections.abc import Mapping, Sequence

import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.document import Cell, Section, Table
from mtevo_jax.report.paired import (
    EVEN_SHARE,
    MAX_FOR_ALL_PAIRS,
    Difference,
    paired_differences,
    pairs_to_compare,
    sign_test,
)
from mtevo_jax.report.scores import named
from mtevo_jax.report.settling import MAX_REPLICATES, POWER
from mtevo_jax.report.statistics import ALL_EQUAL, TOO_FEW
from mtevo_jax.report.verdicts import Claim, Verdict, direction, judge
from mtevo_jax.report.wording import inference_cells, listed, with_test
from mtevo_jax.study.report_settings import ReportSettings

MAX_SENTENCES = 6
PAIRED_CAPTION = (
    "Permutation tests of the mean difference, paired by replicate and two-sided. Holm's "
    "correction covers the comparisons of one measure, and widens their intervals to match."
)
SETTLING = (
    f"The replicates needed to settle a comparison are those that give it an {POWER:.0%} chance of "
    "a result, if the true difference and its spread are as measured here. Both are uncertain, so "
    "the number is a rough guide for a new study."
)
# The claim that is judged is that a difference lies within the margin.
MARGIN_OUTCOMES = {
    Verdict.HELD: "equivalent",
    Verdict.CONTRADICTED: "beyond the margin",
    Verdict.INCONCLUSIVE: "inconclusive",
}

Pair = tuple[str, str]


def chosen_pairs(questions: ReportSettings, groups: Sequence[Sequence[str]]) -> list[Pair]:
    """The pairs to test, of conditions in one group: those that the study names, or the usual."""
    if not questions.names_its_pairs:
        return [pair for group in groups for pair in pairs_to_compare(group)]
    homes = {name: number for number, group in enumerate(groups) for name in group}
    return [
        (first, second)
        for first, second in questions.planned_pairs(list(homes))
        if first in homes and homes[first] == homes.get(second)
    ]


def compare(
    section: Section,
    measure: str,
    scores: pd.DataFrame,
    groups: Sequence[Sequence[str]],
    questions: ReportSettings,
    sides: tuple[str, str] = ("ahead of", "behind"),
) -> list[Difference]:
    """Test the conditions within each group, and add what is found to the section.

    `measure` completes "On ...,", and `sides` say that a condition's value is higher or lower.
    """
    pairs = chosen_pairs(questions, groups)
    differences = paired_differences(scores, pairs)
    if questions.names_its_pairs:
        others = f"the control, {questions.control}"
        if questions.contrasts:
            others = "one that it is tested against"
    else:
        firsts = [group[0] for group in groups if len(group) > MAX_FOR_ALL_PAIRS]
        others = listed(firsts) if firsts else "another"
        section.gaps += [
            f"How conditions other than {first} compare on {measure}: of more than "
            f"{MAX_FOR_ALL_PAIRS}, each is tested against the first alone. report.control and "
            "report.contrasts choose other pairs."
            for first in firsts
        ]
    section.findings += _findings(differences, measure, scores, others, questions.margin, sides)
    if questions.margin is not None:
        section.findings += _margin_findings(differences, measure, questions.margin)
    section.gaps += _gaps(differences, measure)
    if pairs and not differences:
        section.gaps.append("How conditions compare: no two have a replicate in common.")
    return differences


def paired_table(
    name: str, differences: Mapping[str, Sequence[Difference]], margin: float | None = None
) -> list[Table]:
    """The table of the differences on each measure, if there are any."""
    rows = [
        {"Measure": measure, **difference_row(difference), **_margin_cells(difference, margin)}
        for measure, found in differences.items()
        for difference in found
    ]
    caption = PAIRED_CAPTION
    if any(d.mean is None for found in differences.values() for d in found):
        caption += (
            " A run with no valid score loses to any other. There is then no mean, and the "
            "interval and p are the sign test's, of the share of wins."
        )
    return [Table(name, caption, rows)] if rows else []


def difference_row(difference: Difference) -> dict[str, Cell]:
    return {
        "Difference": f"{difference.first} minus {difference.second}",
        **paired_cells(difference),
    }


def paired_cells(difference: Difference) -> dict[str, Cell]:
    test = difference.test
    is_open = test is not None and not difference.direction
    return {
        "Pairs": difference.pairs,
        "Wins": difference.wins,
        "Losses": difference.losses,
        "Mean": difference.mean,
        "Share won": test.value if test and difference.mean is None else None,
        **inference_cells(test, difference.estimate),
        "Replicates to settle": count_cell(difference.pairs_to_settle()) if is_open else None,
        "Not tested": None if test else why_undecidable(difference),
    }


def to_settle(difference: Difference, claim: Claim | None = None, unit: str = "replicates") -> str:
    """A sentence, after a space, on what would decide that claim or else which is ahead.

    It is empty if that is decided already.
    """
    if claim is None and difference.direction:
        return ""
    if claim is not None and judge(claim, difference.estimate) is not Verdict.INCONCLUSIVE:
        return ""
    return settling_sentence(difference.pairs_to_settle(claim), unit)


def settling_sentence(count: int | None, unit: str) -> str:
    amount = f"more than {MAX_REPLICATES:,}" if count is None else f"about {count:,}"
    return f" Settling that would take {amount} {unit}, if the difference is as measured."


def count_cell(count: int | None) -> Cell:
    return f"> {MAX_REPLICATES}" if count is None else count


def _on_margin(difference: Difference, margin: float | None) -> Verdict | None:
    """Whether it lies within the margin; None if there is none, or no test of a mean."""
    if margin is None or difference.mean is None or not difference.could_be_significant:
        return None
    return judge(Claim.within(margin), difference.estimate)


def _margin_cells(difference: Difference, margin: float | None) -> dict[str, Cell]:
    if margin is None or (verdict := _on_margin(difference, margin)) is None:
        return {}
    is_open = verdict is Verdict.INCONCLUSIVE
    return {
        "Against the margin": MARGIN_OUTCOMES[verdict],
        "Replicates to settle that": (
            count_cell(difference.pairs_to_settle(Claim.within(margin))) if is_open else None
        ),
    }


def describe_size(difference: Difference) -> str:
    """The number, the interval and the p of a difference that was tested."""
    assert difference.estimate is not None
    if difference.mean is not None:
        return f"the mean difference is {with_test(difference.estimate)}"
    return (
        f"with such runs ranked last, {difference.first} wins {difference.wins} of the "
        f"{counted(difference.wins + difference.losses, 'untied replicate')}, a share of "
        f"{with_test(difference.estimate, sign='')}"
    )


def why_undecidable(difference: Difference) -> str:
    """Why its test could not have been significant, however the pairs had fallen."""
    pairs, untied = difference.pairs, difference.wins + difference.losses
    if pairs < 2:
        return TOO_FEW
    if not untied:
        return ALL_EQUAL if difference.mean is not None else "no run does better than its partner"
    if pairs < difference.pairs_needed:
        return (
            f"no paired test could be significant with only {counted(pairs, 'replicate')}; it "
            f"would take {difference.pairs_needed}"
        )
    return (
        f"they tie in {pairs - untied} of {pairs} replicates, and a paired test needs "
        f"{difference.pairs_needed} that differ"
    )


def _findings(
    differences: Sequence[Difference],
    measure: str,
    scores: pd.DataFrame,
    others: str,
    margin: float | None,
    sides: tuple[str, str],
) -> list[str]:
    """`others` says what each condition was tested against."""
    tested = sorted((d for d in differences if d.could_be_significant), key=_p_of)
    clear = [d for d in tested if d.direction]
    # Which of two equivalent conditions is ahead no longer matters.
    unclear = [d for d in tested if not d.direction and _on_margin(d, margin) is not Verdict.HELD]
    sentences = [
        f"On {measure}, {named(scores[d.first])} is {sides[0] if d.direction > 0 else sides[1]} "
        f"{named(scores[d.second])}: {describe_size(d)}."
        for d in clear[:MAX_SENTENCES]
    ]
    if len(clear) > MAX_SENTENCES:
        sentences.append(f"In all, {len(clear)} comparisons on {measure} show a difference.")
    if unclear:
        nearest = unclear[0]
        pair = f"{named(scores[nearest.first])} against {named(scores[nearest.second])}"
        if len(unclear) == 1:
            text = f"{pair} is inconclusive"
        elif len(unclear) < len(differences):
            text = f"{len(unclear)} comparisons are inconclusive. The nearest to a result is {pair}"
        else:
            text = (
                f"the comparisons are inconclusive: no condition is shown to differ from {others}. "
                f"The nearest to a result is {pair}"
            )
        sentences.append(f"On {measure}, {text}: {describe_size(nearest)}.{to_settle(nearest)}")
    return sentences + _against_the_mean(tested, measure)[:MAX_SENTENCES]


def _margin_findings(differences: Sequence[Difference], measure: str, margin: float) -> list[str]:
    claim, within = Claim.within(margin), f"the margin of \N{PLUS-MINUS SIGN}{margin:g}"
    openings = {
        Verdict.HELD: f"equivalence within {within} is shown",
        Verdict.CONTRADICTED: f"a difference beyond {within} is shown",
        Verdict.INCONCLUSIVE: f"equivalence within {within} is inconclusive",
    }
    sentences = []
    for verdict, opening in openings.items():
        if not (some := [d for d in differences if _on_margin(d, margin) is verdict]):
            continue
        pairs = listed([f"{d.first} against {d.second}" for d in some])
        text = f"On {measure}, {opening} for {pairs}"
        text += f": {describe_size(some[0])}." if len(some) == 1 else "."
        if verdict is Verdict.INCONCLUSIVE:
            soonest = min(some, key=lambda d: d.pairs_to_settle(claim) or MAX_REPLICATES + 1)
            if len(some) > 1:
                text += f" The nearest to a result is {soonest.first} against {soonest.second}."
            text += to_settle(soonest, claim)
        sentences.append(text)
    return sentences


def _against_the_mean(differences: Sequence[Difference], measure: str) -> list[str]:
    """Say so where a few extreme scores pull the mean against the run of wins."""
    sentences = []
    for d in differences:
        usual = direction(sign_test(d.wins, d.losses).estimate(), EVEN_SHARE)
        if d.mean is not None and usual * d.mean < 0:
            winner, loser = (d.first, d.second) if usual > 0 else (d.second, d.first)
            sentences.append(
                f"On {measure}, the wins and the mean disagree: {winner} beats {loser} in "
                f"{max(d.wins, d.losses)} of {d.pairs} replicates, but loses by more in the rest."
            )
    return sentences


def _p_of(difference: Difference) -> float:
    return difference.test.p if difference.test else 1.0


def _gaps(differences: Sequence[Difference], measure: str) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for d in differences:
        if not d.could_be_significant:
            by_reason.setdefault(why_undecidable(d), []).append(
                f"{d.first} differs from {d.second}"
            )
    return [
        f"Whether conditions differ on {measure}: {reason}."
        if len(pairs) == len(differences)
        else f"Whether {listed(pairs)} on {measure}: {reason}."
        for reason, pairs in by_reason.items()
    ]
