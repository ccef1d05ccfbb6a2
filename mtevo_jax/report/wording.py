"""Numbers and lists as they read in a sentence or a table."""

import math
from collections.abc import Sequence

from mtevo_jax.report.document import Cell, PValue
from mtevo_jax.report.statistics import Estimate

ABSENT = "\N{EN DASH}"


def shown(cell: Cell) -> str:
    match cell:
        case PValue(value):
            return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}"
        case float() if math.isfinite(cell):
            return f"{cell:z.4f}" if abs(cell) < 100 else f"{cell:.1f}"
        case int():
            return f"{cell:,}"
        case str():
            return cell
    return ABSENT


def p_cell(p: float | None) -> PValue | None:
    return None if p is None else PValue(p)


def interval_cells(estimate: Estimate) -> dict[str, Cell]:
    return {"95% from": estimate.low, "95% to": estimate.high}


def with_interval(estimate: Estimate, digits: int = 3, sign: str = "") -> str:
    form = f"{sign}.{digits}f"  # a bound just below 0 keeps its minus
    if estimate.low is None:
        return f"{estimate.value:{form}}"
    return f"{estimate.value:{form}} (95% interval {estimate.low:{form}} to {estimate.high:{form}})"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
