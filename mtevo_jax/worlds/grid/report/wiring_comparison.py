"""Do the conditions' champions differ in modularity, beside their links and their quality?"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mtevo_jax.report.comparisons import PAIRED_CAPTION, compare, paired_cells, paired_table
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.factorial import CROSSED_METHOD, Crossing, crossing_of
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short_names
from mtevo_jax.report.means import summary_cells
from mtevo_jax.report.plots import RUNS_KEY, RUNS_ROW, draw_runs
from mtevo_jax.report.wording import capitalised
from mtevo_jax.worlds.grid.report.data import GridData

EXCESS, LINKS, QUALITY = "excess modularity", "the number of links", "validation quality"
SIDES = "higher than", "lower than"  # neither is better
DENSITY = (
    "Excess modularity depends on the number of links: a sparse network has a high Q even when it "
    "is rewired, and a dense one has little room for any excess. So where conditions differ in "
    "links, a difference in excess modularity may come from that alone."
)


def excess_of(measure: str, champion: dict[str, Any]) -> float:
    """Over the mean of its rewired networks."""
    found = champion["measures"][measure]
    return round(found["observed"] - found["null_mean"], 12)


def add_comparison(section: Section, data: GridData, found: dict[str, dict[int, Any]]) -> None:
    """`found` has the topology of each condition's analysed champions, by replicate."""
    tables, names = _tables(data, found), list(found)
    rows = [
        {"Measure": measure, "Condition": name, **summary_cells(table[name])}
        for measure, table in tables.items()
        for name in names
    ]
    section.blocks += [
        DENSITY,
        Plot(
            "modularity",
            f"The analysed champions' modularity, links and quality. {RUNS_KEY}",
            partial(_draw, data, tables),
        ),
        Table("modularity", "The means in that figure, with 95% intervals.", rows),
    ]
    if len(names) < 2:
        return

    # The general sections have the findings on quality, which they take from all the runs.
    unsaid, questions = Section(""), data.settings.model_copy(update={"margin": None})
    groups = {EXCESS: [names], LINKS: [names], QUALITY: data.comparable("validation", names)}
    crossing = crossing_of(list(map(data.condition, names)))
    differences = {}
    for measure, table in tables.items():
        is_said = measure == EXCESS or (measure == LINKS and not crossing)
        differences[measure] = compare(
            section if is_said else unsaid, measure, table, groups[measure], questions, SIDES
        )
    section.blocks += paired_table("modularity-tests", differences)
    if crossing:
        _add_effects(section, crossing, {m: t for m, t in tables.items() if len(groups[m]) == 1})
    if any(difference.direction for difference in differences[LINKS]):
        section.findings.append(DENSITY)


def _tables(data: GridData, found: dict[str, dict[int, Any]]) -> dict[str, pd.DataFrame]:
    """Tables of scores. A champion with no links has no modularity."""

    def table(value: Callable[[Any], float]) -> pd.DataFrame:
        columns = {name: {n: value(one) for n, one in some.items()} for name, some in found.items()}
        return pd.DataFrame(columns, dtype=float)

    links = table(lambda one: one.get("links", 0))
    return {
        EXCESS: table(lambda one: excess_of("modularity", one) if "measures" in one else np.nan),
        LINKS: links,
        QUALITY: data.measure("validation").reindex_like(links).where(links.notna()),
    }


def _add_effects(section: Section, crossing: Crossing, tables: dict[str, pd.DataFrame]) -> None:
    rows: list[dict[str, Cell]] = []
    for measure, table in tables.items():
        effects = crossing.effects(table)
        rows += [{"Measure": measure, "Effect": n} | paired_cells(e) for n, e in effects.items()]
        if measure != QUALITY:
            crossing.describe(section, measure, effects)
    if rows:
        one, other = crossing.switches
        caption = f"The effects of changing {one.change}, and {other.change}. {PAIRED_CAPTION}"
        section.blocks += [CROSSED_METHOD, Table("modularity-effects", caption, rows)]


def _draw(data: GridData, tables: dict[str, pd.DataFrame], figure: ReportFigure) -> None:
    labels = short_names(list(tables[LINKS]))
    every = figure.row_panels([list(labels.values())] * len(tables), RUNS_ROW)
    for axes, (measure, table) in zip(every, tables.items(), strict=True):
        for row, (name, values) in enumerate(table.items()):
            draw_runs(axes, row, values, data.colour_of(name))
        axes.set_xlabel(capitalised(measure.removeprefix("the ")))
    every[0].axvline(0, color="black", linewidth=0.5, zorder=0)
