"""The champions' scores along their runs, which `validate_every` stores. Do held-out ones fall?"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.report import plots
from mtevo_jax.report import statistics as stats
from mtevo_jax.report.comparisons import HIGHER, comparison_table, conclude, paired_differences
from mtevo_jax.report.curves import generations_run
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Row, Section, capitalised, listed
from mtevo_jax.report.figures import INK, ReportFigure, short, short_names

STYLES: Any = ["--", "-", ":"]  # of training, validation and the test
MAX_EARLIER = 3  # generations that are tested against the end

OVERFITTING_METHOD = (
    f"To test for overfitting, the last stage's end is paired with up to {MAX_EARLIER} generations "
    "of its first half, spread logarithmically and not picked by score, with Holm's correction."
)


class Along(NamedTuple):
    """One stage of one condition."""

    condition: Any
    stage: int
    scores: dict[str, pd.DataFrame]  # by measure, with a column for each generation
    generations: list[int]


def along_section(data: ReportData) -> Section:
    section, data = Section("Along the run"), data.featured
    validated = [c for c in data.conditions.values() if c.common.validate_every]
    if not (stages := [along for condition in validated for along in _read(data, condition)]):
        return section
    caption = "The champion so far, on the tests of the run's end: mean scores and 95% intervals."
    if any(along.condition.stages[along.stage].cycle for along in stages):
        caption += " A cycle is drawn only at the place in its turns at which it ends."
    rows: list[Row] = []
    for condition, stage, scores, _ in stages:
        means = pd.DataFrame({f"Mean {m}": stats.valid_means(table) for m, table in scores.items()})
        own = means.rename_axis("Generation").reset_index().to_dict("records")
        rows += [{"Condition": condition.name, "Stage": stage} | row for row in own]
    section.plot("along", caption, _draw, data, stages)
    section.table("along", "The means in that figure.", rows)
    last = [a for a in stages if a.stage == len(a.condition.stages) - 1 and _earlier(a.generations)]
    if untested := [c.name for c in validated if all(along.condition is not c for along in last)]:
        why = "no score from within the last stage can be set against its end. Lower validate_every"
        cycles = "for a cycle, make it a multiple of the length of all its turns"
        section.gap(f"Whether there is overfitting in {listed(untested)}", f"{why}; {cycles}")
    if last:
        _add_tests(section, data, last)
    return section


def _read(data: ReportData, condition: Any) -> Iterator[Along]:
    replicates, tables = data.by_condition[condition.name].replicate.tolist(), []
    for replicate in replicates:
        with suppress(InputError):
            tables.append(data.folder.validation(condition.name, replicate).to_pandas())
    if lost := len(replicates) - len(tables):
        runs = f"{counted(lost, 'run')} of {condition.name}"
        data.unread[f"How {runs} scored along the way: the file is missing or damaged."] = None
    if not tables:
        return
    for number, rows in pd.concat(tables).groupby("stage"):
        stage, end = condition.stages[number], generations_run(data, condition, number).max()
        if stage.cycle:  # a champion's scores swing with each turn, so only like places are kept
            rows = rows[(end - rows.generation) % (stage.every * len(stage.cycle)) == 0]
        scores = {}
        for measure in data.reported:
            columns = [name for name in measure.columns if name in condition.measures.headline]
            if not columns or not {*columns} <= {*rows}:
                continue
            values = rows[columns].astype(float).mean(axis=1, skipna=False)
            values = rows.assign(value=values.where(np.isfinite(values), stats.INVALID))
            table = values.pivot(index="replicate", columns="generation", values="value")
            if is_last := number == len(condition.stages) - 1:
                table[end] = measure.scores[condition.name]
            # A run that ended early keeps its champion.
            scores[measure.name] = table.bfill(axis=1) if is_last else table.ffill(axis=1)
        if scores and len(table.columns):
            yield Along(condition, number, scores, table.columns.tolist())


def _earlier(generations: list[int]) -> list[int]:
    """The generations to set against the end. No score has a part in choosing them.

    They are spread on a logarithmic scale, from the first after 0 to half way.
    """
    later = [generation for generation in generations[:-1] if generation > 0]
    early = [generation for generation in later if generation <= generations[-1] / 2] or later[:1]
    aims: Any = np.log(np.geomspace(early[0], early[-1], MAX_EARLIER)) if early else []
    return sorted({early[np.abs(np.log(early) - aim).argmin()] for aim in aims})


def _add_tests(section: Section, data: ReportData, last: list[Along]) -> None:
    families = {}
    for measure in data.reported:
        columns, pairs = {}, []
        for along in (along for along in last if measure.name in along.scores):
            table, name = along.scores[measure.name], along.condition.name
            end = f"the end of {name}"
            columns[end] = table[along.generations[-1]]
            for generation in _earlier(along.generations):
                earlier = f"generation {generation:,} of {name}"
                columns[earlier] = table[generation]
                pairs.append((end, earlier))
        families[measure.name] = paired_differences(pd.DataFrame(columns), pairs)
    section.method = OVERFITTING_METHOD
    section.say(OVERFITTING_METHOD)
    comparison_table(section, "overfitting", families)
    rises = {c.second for c in families[data.criterion.name] if c.direction > 0}
    for measure in (measure for measure in data.reported if measure is not data.criterion):
        for end, family in groupby(families[measure.name], lambda change: change.first):
            # The largest fall that is shown, or else the change that is nearest to one.
            change = min(family, key=lambda c: (bool(c.obstacle), c.direction, c.mean or 0.0))
            conclude(section, measure.standing, [change], HIGHER)
            if change.direction < 0 and change.second in rises:
                trends = f"{measure.label} falls while {data.criterion.label} rises"
                name = end.removeprefix("the end of ")
                section.answer.append(f"The runs of {name} overfit: {trends}.")
    section.findings += section.answer


def _draw(data: ReportData, stages: list[Along], figure: ReportFigure) -> None:
    every = figure.panels(len(stages), height=1.4, min_width=1.7, sharey=True)
    labels = short_names(along.condition.name for along in stages)
    for axes, (condition, stage, scores, generations) in zip(every, stages, strict=True):
        for name, table in scores.items():
            shade, style = data.colour_of(condition.name), STYLES[[*data.measures].index(name)]
            means, lows, highs = plots.mean_bounds(table[n] for n in table)
            axes.fill_between(generations, lows, highs, color=shade, alpha=0.18, linewidth=0)
            axes.plot(generations, means, color=shade, linestyle=style, marker=".", markersize=3)
            figure.key[data.measures[name].label] = Line2D([], [], color=INK, linestyle=style)
        within = f"\nin its stage {short(condition.stages[stage].label, 24)}"
        axes.set_title(labels[condition.name] + (within if len(condition.stages) > 1 else ""))
        first = min(condition.common.validate_every, generations[-1] or 1)
        plots.count_generations(axes, data.study.report.generation_axis, first)
    figure.label_left(capitalised(data.world.unit))
