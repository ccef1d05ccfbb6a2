"""Several robots against one, paired by the condition that was run with both."""

import pandas as pd

from mtevo_jax.report.comparisons import count_cell, describe_size, to_settle
from mtevo_jax.report.document import Cell, Section
from mtevo_jax.report.paired import Difference, paired_differences
from mtevo_jax.report.wording import inference_cells


def against_one_robot(values: pd.DataFrame) -> dict[int, Difference]:
    """By number of robots: its difference from one robot, paired by condition.

    `values` has a row for each condition that was run again, and a column for each number.
    """
    pairs = {(str(n), "1"): n for n in values if n > 1 and 1 in values}
    found = paired_differences(values.rename(columns=str), pairs)
    return {pairs[difference.first, difference.second]: difference for difference in found}


def change_row(robots: int, change: Difference) -> dict[str, Cell]:
    row: dict[str, Cell] = {"Robots": robots, "Conditions": change.pairs, "Change": change.mean}
    row |= inference_cells(change.test, change.estimate)
    if change.test and not change.direction:
        row["Conditions to settle"] = count_cell(change.pairs_to_settle())
    return row


def add_change(section: Section, quantity: str, robots: int, change: Difference) -> None:
    """Say what that number of robots does to `quantity`, such as "the retest score"."""
    question = f"Whether {quantity} differs between {robots} robots and one"
    if not change.could_be_significant:
        section.gaps.append(
            f"{question}: a paired test needs {change.pairs_needed} conditions that do not tie."
        )
    elif change.direction:
        section.findings.append(
            f"With {robots} robots, {quantity} is {'higher' if change.direction > 0 else 'lower'} "
            f"than with one: {describe_size(change)}."
        )
    else:
        more = to_settle(change, unit="conditions")
        section.findings.append(f"{question} is inconclusive: {describe_size(change)}.{more}")
