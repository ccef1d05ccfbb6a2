"""Numbers and lists as they read in a sentence or a table."""

import math
from collections.abc import Sequence

from mtevo_jax.report.document import Cell, PValue, Table
from mtevo_jax.report.numbers import formatted
from mtevo_jax.report.statistics import Estimate, HypothesisTest
from mtevo_jax.report.verdicts import Verdict, jointly

ABSENT = "\N{EN DASH}"
MAX_LISTED = 6
# How a sentence goes on after "That claim".
OUTCOMES = {
    Verdict.HELD: "held here",
    Verdict.CONTRADICTED: "is contradicted here",
    Verdict.INCONCLUSIVE: "is inconclusive here",
}
UNTESTABLE = "That is inconclusive here: these results cannot test it, as said below."


def outcome_of(obstacle: str | None, parts: Sequence[Verdict]) -> str:
    """The outcome of a claim with those parts, unless something keeps it from being tested."""
    return f"{OUTCOMES[Verdict.INCONCLUSIVE]}: {obstacle}" if obstacle else OUTCOMES[jointly(parts)]


def shown(cell: Cell) -> str:
    match cell:
        case PValue(value):
            return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}"
        case float() if math.isfinite(cell):
            has_four_decimals = cell == 0 or 1e-3 <= abs(cell) < 100
            return f"{cell:z.4f}" if has_four_decimals else formatted([cell], abs(cell) / 1e3)[0]
        case int():
            return f"{cell:,}"
        case str():
            return cell
    return ABSENT


def shown_rows(table: Table) -> list[tuple[str, ...]]:
    """Its cells as text, under `table.headings`."""
    columns = ([row.get(heading) for row in table.rows] for heading in table.headings)
    return list(zip(*map(_shown_column, columns), strict=True))


def _shown_column(cells: Sequence[Cell]) -> list[str]:
    """Numbers that lie close together get the digits that tell them apart."""
    numbers = sorted({cell for cell in cells if isinstance(cell, float) and math.isfinite(cell)})
    closer: dict[Cell, str] = {}
    if numbers and 0 < (spread := numbers[-1] - numbers[0]) < abs(numbers[0]) / 100:
        closer = dict(zip(numbers, formatted(numbers, spread / 10), strict=True))
    return [closer.get(cell) or shown(cell) for cell in cells]


def p_cell(p: float | None) -> PValue | None:
    return None if p is None else PValue(p)


def interval_cells(estimate: Estimate) -> dict[str, Cell]:
    return {"95% from": estimate.low, "95% to": estimate.high}


def inference_cells(test: HypothesisTest | None, corrected: Estimate | None) -> dict[str, Cell]:
    """A test's interval and p, before and after any correction by Holm's method."""
    cells = interval_cells(test.estimate()) | {"p": PValue(test.p)} if test else {}
    return cells | holm_cells(corrected)


def holm_cells(corrected: Estimate | None) -> dict[str, Cell]:
    if corrected is None:
        return {}
    return {"Holm from": corrected.low, "Holm to": corrected.high, "p, Holm": p_cell(corrected.p)}


def with_interval(estimate: Estimate, sign: str = "") -> str:
    if estimate.low is None or estimate.high is None:
        return formatted([estimate.value], sign=sign)[0]
    numbers = [estimate.value, estimate.low, estimate.high]
    value, low, high = formatted(numbers, estimate.high / 10 - estimate.low / 10, sign)
    return f"{value} ({round(100 * (1 - estimate.level), 2):g}% interval {low} to {high})"


def with_test(estimate: Estimate, sign: str = "+") -> str:
    """A corrected estimate, with the interval and the p of its one test."""
    return f"{with_interval(estimate, sign)}, Holm's p = {shown(p_cell(estimate.p))}"


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c". Of very many, the first few."""
    if len(items) > MAX_LISTED + 1:
        items = [*items[:MAX_LISTED], f"{len(items) - MAX_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def setting_text(value: object) -> str:
    """A setting's value, as a study file spells it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters alone."""
    return text[:1].upper() + text[1:]
