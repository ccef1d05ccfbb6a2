"""Paired comparisons of conditions, as rows of a table and as sentences."""

from collections.abc import Mapping, Sequence

import pandas as pd

from mtevo_jax.core.words import counted
from mtevo_jax.report.document import Cell, PValue, Section, Table
from mtevo_jax.report.statistics import Difference, paired_differences
from mtevo_jax.report.wording import interval_cells, p_cell, shown, with_interval

MOST_SENTENCES = 6


def add_paired_tests(section: Section, scores: Mapping[str, pd.DataFrame]) -> None:
    """`scores` has, for each measure, a row for each replicate and a column for each condition."""
    rows: list[dict[str, Cell]] = []
    for measure, table in scores.items():
        found = paired_differences(table)
        section.findings += describe_differences(found, measure)
        section.gaps += describe_gaps(found, measure)
        rows += [{"Measure": measure, **difference_row(difference)} for difference in found]
    if rows:
        caption = (
            "Wilcoxon's signed-rank tests by replicate, with Holm's correction for each measure."
        )
        section.blocks.append(Table("paired-tests", caption, rows))


def difference_row(difference: Difference) -> dict[str, Cell]:
    return {
        "Difference": f"{difference.first} less {difference.second}",
        "Pairs": difference.pairs,
        "Mean": difference.mean.value,
        **interval_cells(difference.mean),
        "Rank-biserial r": difference.rank_biserial,
        "p": p_cell(difference.test.p),
        "p, Holm": p_cell(difference.holm_p),
        "Not tested": difference.test.why_not,
    }


def describe_differences(differences: Sequence[Difference], measure: str) -> list[str]:
    """`measure` completes "On ...,"."""
    clear = sorted((d for d in differences if d.significant), key=lambda d: -abs(d.mean.value))
    sentences = [
        f"On {measure}, {d.first} is {'ahead of' if (d.rank_biserial or 0) > 0 else 'behind'} "
        f"{d.second}: the difference is {with_interval(d.mean, sign='+')}, "
        f"p = {shown(PValue(d.holm_p or 0))} after Holm's correction."
        for d in clear[:MOST_SENTENCES]
    ]
    if len(clear) > MOST_SENTENCES:
        sentences.append(f"Smaller differences on {measure} are significant too; see the table.")
    unclear = [d for d in differences if d.could_be_significant and not d.significant]
    if unclear and not clear:
        widest = max(unclear, key=lambda d: abs(d.mean.value))
        sentences.append(
            f"On {measure}, the paired tests show no difference between conditions. The largest, "
            f"{widest.first} less {widest.second}, is {with_interval(widest.mean, sign='+')}."
        )
    return sentences


def describe_gaps(differences: Sequence[Difference], measure: str) -> list[str]:
    reasons = dict.fromkeys(
        d.test.why_not
        or f"no result could be significant with only {counted(d.pairs, 'replicate')}"
        for d in differences
        if not d.could_be_significant and not d.significant
    )
    return [f"Whether conditions differ on {measure}: {reason}." for reason in reasons]
