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
from mtevo_jax.report.statistics import ALL_EQUAL, TOO_FEW
from mtevo_jax.report.verdicts import direction
from mtevo_jax.report.wording import inference_cells, listed, with_test

MAX_SENTENCES = 6
PAIRED_CAPTION = (
    "Permutation tests of the mean difference, paired by replicate and two-sided. Holm's "
    "correction covers the comparisons of one measure, and widens their intervals to match."
)


def compare(
    section: Section, measure: str, scores: pd.DataFrame, groups: Sequence[Sequence[str]]
) -> list[Difference]:
    """Test the conditions within each group, and add what is found to the section.

    `measure` completes "On ...,".
    """
    pairs = [pair for group in groups for pair in pairs_to_compare(group)]
    differences = paired_differences(scores, pairs)
    controls = [group[0] for group in groups if len(group) > MAX_FOR_ALL_PAIRS]
    section.findings += _findings(differences, measure, scores, controls)
    section.gaps += _gaps(differences, measure)
    section.gaps += [
        f"How conditions other than {control} compare on {measure}: of more than "
        f"{MAX_FOR_ALL_PAIRS}, each is tested against the first alone."
        for control in controls
    ]
    if pairs and not differences:
        section.gaps.append("How conditions compare: no two have a replicate in common.")
    return differences


def paired_table(differences: Mapping[str, Sequence[Difference]]) -> list[Table]:
    """The table of the differences on each measure, if there are any."""
    rows = [
        {"Measure": measure, **difference_row(difference)}
        for measure, found in differences.items()
        for difference in found
    ]
    caption = PAIRED_CAPTION
    if any(d.mean is None for found in differences.values() for d in found):
        caption += (
            " A run with no valid score loses to any other. There is then no mean, and the "
            "interval and p are the sign test's, of the share of wins."
        )
    return [Table("paired-tests", caption, rows)] if rows else []


def difference_row(difference: Difference) -> dict[str, Cell]:
    test = difference.test
    return {
        "Difference": f"{difference.first} minus {difference.second}",
        "Pairs": difference.pairs,
        "Wins": difference.wins,
        "Losses": difference.losses,
        "Mean": difference.mean,
        "Share won": test.value if test and difference.mean is None else None,
        **inference_cells(test, difference.estimate),
        "Not tested": None if test else why_undecidable(difference),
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
    differences: Sequence[Difference], measure: str, scores: pd.DataFrame, controls: Sequence[str]
) -> list[str]:
    tested = sorted((d for d in differences if d.could_be_significant), key=_p_of)
    clear, unclear = [d for d in tested if d.direction], [d for d in tested if not d.direction]
    sentences = [
        f"On {measure}, {named(scores[d.first])} is {'ahead of' if d.direction > 0 else 'behind'} "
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
        elif clear or len(tested) < len(differences):
            text = f"{len(unclear)} comparisons are inconclusive. The nearest to a result is {pair}"
        else:
            others = listed(controls) if len(controls) == 1 else "those that it is tested against"
            text = (
                "the comparisons are inconclusive: no condition is shown to differ from "
                f"{others if controls else 'another'}. The nearest to a result is {pair}"
            )
        sentences.append(f"On {measure}, {text}: {describe_size(nearest)}.")
    return sentences + _against_the_mean(tested, measure)[:MAX_SENTENCES]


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
