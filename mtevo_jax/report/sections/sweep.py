"""Which settings matter, in a study that varies some: a table, curves, heat maps and effects."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.text import Text

from mtevo_jax.core.formatting import formatted
from mtevo_jax.report import effects as fits
from mtevo_jax.report import figures, plots
from mtevo_jax.report import statistics as stats
from mtevo_jax.report.comparisons import MAX_FOR_ALL_PAIRS, Comparison, conclude
from mtevo_jax.report.data import PENALTY, Measure, Measures, ReportData, is_within
from mtevo_jax.report.document import Plot, Section, capitalised, listed
from mtevo_jax.report.effects import MAX_LEVELS, Factor, Factors
from mtevo_jax.report.figures import INK, ReportFigure, dashes, level_colour, short, short_names
from mtevo_jax.report.sections.scores import INVALID_HEADING
from mtevo_jax.report.statistics import INVALID
from mtevo_jax.report.verdicts import OUTCOMES, Verdict
from mtevo_jax.study.condition import TASK

MAX_MAPPED = 4  # settings, so six pairs
MAX_CHOICES = 4 * MAX_LEVELS
RANK_UNIT = "percentile rank"

MARKERS = "osD^v"
BANDS = 8
MAP_BANDS = 5
MAX_CELLS_LABELLED = 36
TICK_LETTERS = 30
TICK_WIDTH = 1.0  # inches


def sweep_section(data: ReportData, measures: Measures = ()) -> Section:
    """Show each setting's effect. By default the measures are the champions' scores."""
    section, names = Section("Which settings matter"), list(data.screened)
    measures = [measure for measure in measures or data.reported if not measure.of(names).empty]
    factors = fits.factors_of(list(data.screened.values()))
    drawn = [factor for factor in factors if factor.width < MAX_CHOICES]
    design = pd.concat([pd.DataFrame(), *(factor.columns() for factor in drawn)], axis=1)
    if len(names) <= MAX_FOR_ALL_PAIRS and not _is_a_design(factors, design):
        return section
    # Scores of different tasks, or net of different penalties, cannot be averaged.
    usable = [m for m in measures if drawn and not {TASK, PENALTY} & {*m.differing(names)}]
    usable = [replace(measure, scores=measure.of(names)) for measure in usable]
    if any((measure.scores == INVALID).any(axis=None) for measure in usable):
        ranks = [(measure, stats.percentile_ranks(measure.scores)) for measure in usable]
        usable = [replace(measure, scores=table, unit=RANK_UNIT) for measure, table in ranks]
        section.say("Runs with no valid score rank last. Figures and effects use percentile ranks.")
    if usable:
        _add_effects(section, data, usable, drawn, design)
    caption = "Each condition's settings, and the mean of its valid scores."
    section.table("sweep", caption, _rows(data, factors, measures))
    return section


def _is_a_design(factors: Factors, design: pd.DataFrame) -> bool:
    """A few conditions that differ in everything at once, or in one choice, are just compared."""
    if len(design) < 3 or not (len(factors) > 1 or factors[0].is_number):
        return False
    return bool(np.linalg.matrix_rank(design - design.mean()) == design.shape[1])


def _add_effects(
    section: Section, data: ReportData, measures: Measures, factors: Factors, design: pd.DataFrame
) -> None:
    found, is_shared, unit = {}, data.world.shares_replicates, measures[0].unit
    is_crossed = fits.are_crossed(factors) and data.runs.replicate.nunique() > 1
    for measure in measures:
        scope = measure.standing + (", as percentile ranks" if unit == RANK_UNIT else "")
        if is_shared and len(measure.scores.dropna()) == 1:
            scope += ", within the scenario of a single replicate"
        if is_crossed:
            effects = fits.crossed_effects(factors, plots.drawable(measure.scores))  # no overflow
        elif isinstance(fitted := fits.main_effects(design, measure.scores, is_shared), str):
            section.gap("Which settings matter", fitted)
            continue
        else:
            effects = fitted
        gist = conclude(section, scope, list(effects.values()))
        leads = measure.name == data.lead.name
        if leads or len(measures) == 1:
            section.answer += gist
        if tested := {name: effect for name, effect in effects.items() if effect.test}:
            found[measure.name] = tested
            differing = measure.differing(measure.scores)
            if changing := [f.name for f in factors if any(is_within(f.key, k) for k in differing)]:
                subject = f"The test itself changes with {listed(changing)}, so its effect on"
                caveat = f"{subject} {measure.label} need not mean a better controller."
                section.findings.append(caveat)
                if leads:
                    section.answer.append(caveat)
    directions = data.paper.values.get("directions", {}) if data.paper else {}
    if directions and data.criterion.name in found:
        section.answer.insert(0, _verdicts(data, found[data.criterion.name], directions))
        section.findings.append(section.answer[0])
    is_swept = is_crossed or bool(data.points) or all("=" in name for name in data.screened)
    section.leads = is_swept and not data.followed
    _add_figures(section, factors, measures, [*next(iter(found.values()), ())])
    if not found:
        return
    section.method = fits.CROSSED_METHOD if is_crossed else fits.REGRESSION_METHOD
    caption = "Effects, with 95% intervals after Holm's correction. Hollow marks are untested."
    # The curves of many settings are too much for a main figure.
    effects_plot = Plot("effects", caption, partial(_draw_effects, found, unit))
    section.blocks.insert(0 if len(factors) > MAX_MAPPED else len(section.blocks), effects_plot)
    section.say(section.method)
    claims = {name: "helps" if sign > 0 else "harms" for name, sign in directions.items()}
    for name, effects in found.items():
        rows = [
            {"Parameter": setting, **effect.row(value="Effect"), "Paper": claims.get(setting)}
            for setting, effect in effects.items()
        ]
        section.table(f"effects-{name}", f"Effects on {name}, in {unit}.", rows)


def _add_figures(section: Section, factors: Factors, measures: Measures, order: list[str]) -> None:
    bands = f"More than {MAX_LEVELS} levels are grouped into bands, with a dot for each condition."
    caption = f"The mean at each level of a setting, with its 95% interval over replicates. {bands}"
    section.plot("curves", caption, _draw_curves, factors, measures)
    if len(factors) < 2:
        return
    names = [name.partition(":")[0] for name in order] + [factor.name for factor in factors]
    mapped = sorted(factors, key=lambda factor: names.index(factor.name))[:MAX_MAPPED]
    which = "the settings with the largest effects" if order else "the first settings"
    which = which if len(mapped) < len(factors) else "settings"
    for measure in measures:
        caption = f"The mean {measure.name} score for each pair of {which}, over any others."
        caption += " A blank cell was not run."
        section.plot(f"heat-map-{measure.name}", caption, _draw_maps, mapped, measure)


def _rows(data: ReportData, factors: Factors, measures: Measures) -> list[dict[str, Any]]:
    columns = {factor.name: factor.values.map(str, na_action="ignore") for factor in factors}
    columns["Runs"] = data.runs.condition.value_counts()
    for measure in measures:
        table = measure.of(data.screened)
        columns[f"Mean {measure.name}"] = stats.valid_means(table)
        columns[f"SD of {measure.name}"] = stats.valid_means(table, pd.DataFrame.std)
        if (failed := (table == INVALID).sum()).any():
            columns[f"{INVALID_HEADING} in {measure.name}"] = failed
    rows = pd.DataFrame({key: own.astype(object) for key, own in columns.items()}, [*data.screened])
    return rows.where(rows.notna(), None).rename_axis("Condition").reset_index().to_dict("records")


def _verdicts(data: ReportData, effects: dict[str, Comparison], signs: Mapping[str, int]) -> str:
    if reason := data.unlike_the_paper:
        return f"The paper's claims on single settings are inconclusive here: {reason}."
    ours = {name: effect.direction for name, effect in effects.items()}
    outcomes = [
        f"{OUTCOMES[verdict]} for {listed(names)}"
        for verdict, side in zip(Verdict, (1, -1, 0), strict=True)
        if (names := [name for name in signs if ours.get(name, 0) * signs[name] == side])
    ]
    return f"On {data.criterion.label}, the paper's direction of effect {'; it '.join(outcomes)}."


def _draw_effects(found: dict[str, dict[str, Comparison]], unit: str, figure: ReportFigure) -> None:
    labels = short_names(name for effects in found.values() for name in effects)
    rows = [[labels[name] for name in labels if name in effects] for effects in found.values()]
    every = figure.row_panels(rows, 0.2, sharex=True)
    for axes, (measure, effects) in zip(every, found.items(), strict=True):
        plots.draw_comparisons(axes, [effects[name] for name in labels if name in effects])
        axes.set(title=capitalised(measure), xlabel=f"Effect, in {unit}")


def _draw_curves(factors: Factors, measures: Measures, figure: ReportFigure) -> None:
    """Of two settings, one lies along the axis and the other has a line for each level."""
    if len(factors) != 2:
        every = figure.panels(len(factors), height=1.4, aspect=0.75, min_width=1.35, sharey=True)
        for axes, factor in zip(every, factors, strict=True):
            for n, measure in enumerate(measures):
                look = {"color": INK, "linestyle": dashes(n), "marker": MARKERS[n % len(MARKERS)]}
                figure.key[measure.label] = _draw_curve(axes, factor, measure.scores, look)
    else:
        across, other = sorted(factors, key=lambda f: (not f.is_number, -f.values.nunique()))
        levels = other.levels(MAP_BANDS)
        every = figure.panels(len(measures), height=2.1, aspect=0.9, min_width=2, sharey=True)
        for axes, measure in zip(every, measures, strict=True):
            labels = _ticks(levels.cat.categories)
            for n, level in enumerate(labels):
                look = {"color": level_colour(n, len(labels)), "marker": MARKERS[n % len(MARKERS)]}
                scores = measure.scores.filter(levels.index[levels.cat.codes == n])
                figure.key[f"{other.name} = {level}"] = _draw_curve(axes, across, scores, look)
            axes.set_title(capitalised(measure.label))
    figure.label_left(capitalised(measures[0].unit))


def _draw_curve(axes: Axes, factor: Factor, scores: pd.DataFrame, look: dict[str, Any]) -> Any:
    levels, table = factor.levels(BANDS), plots.drawable(scores)
    known = levels.cat.categories
    places = known.to_numpy(float) if factor.is_number else np.arange(len(known))
    # Runs of one replicate share its luck, so they count as one observation.
    by_level = table.T.groupby(levels.cat.codes[table.columns].to_numpy()).mean()
    mean, low, high = plots.mean_bounds(row for _, row in by_level.iterrows())
    if factor.is_number and len(known) < factor.values.nunique():
        plots.draw_dots(axes, factor.values[table.columns], table.mean(), look["color"], 5, 0.3)
    axes.vlines(places[by_level.index], low, high, color=look["color"], linewidth=1)
    axes.set(xlabel=short(factor.name), xscale="log" if factor.is_log else "linear")
    axes.xaxis.set_major_formatter("{x:g}")
    if not factor.is_number:
        axes.set(xlim=(-0.5, len(known) - 0.5), xticks=places, xticklabels=_ticks(known))
    elif len(known) <= MAP_BANDS:
        axes.set_xticks(places)
    return axes.plot(places[by_level.index], mean, markersize=3.5, linewidth=1, **look)[0]


def _draw_maps(factors: Factors, measure: Measure, figure: ReportFigure) -> None:
    """A heat map for each pair of factors, all on one scale of colour."""
    runs = plots.drawable(measure.scores).T.stack().dropna().droplevel(1)
    levels = {factor.name: factor.levels(MAP_BANDS) for factor in factors}
    codes = pd.DataFrame({name: runs.index.map(own.cat.codes) for name, own in levels.items()})
    maps = {
        (across, up): pd.crosstab(codes[up], codes[across], runs.to_numpy(), aggfunc="mean")
        for across, up in itertools.combinations(levels, 2)
    }
    cells = pd.concat(means.stack() for means in maps.values())
    low, high, height = cells.min(), cells.max(), 2 if len(maps) == 1 else 1.3
    every = figure.panels(len(maps), height=height, min_width=1.9, beside=figure.bar_room)
    for axes, (names, means) in zip(every, maps.items(), strict=True):
        image = axes.pcolormesh(means.to_numpy(), cmap="viridis", vmin=low, vmax=high)
        for axis, name, used in zip((axes.xaxis, axes.yaxis), names, means.T.axes, strict=True):
            axis.set_ticks(np.arange(len(used)) + 0.5, _ticks(levels[name].cat.categories[used]))
            axis.set_label_text(short(name))
        if means.size <= MAX_CELLS_LABELLED:
            figure.optional.append(_label_cells(axes, means.to_numpy(), low, high))
    figure.colour_bar(image, f"Mean {measure.unit} ({measure.name})")


def _label_cells(axes: Axes, means: np.ndarray, low: float, high: float) -> list[Text]:
    texts = []
    for row, column in np.argwhere(~np.isnan(means)):
        mean = means[row, column]
        ink = "white" if mean - low <= 0.6 * (high - low) else "black"
        text = formatted([mean, low, high], (high - low) / 10)[0]
        middle = column + 0.5, row + 0.5
        texts.append(axes.text(*middle, text, ha="center", va="center", color=ink, size="small"))
    return texts


def _ticks(levels: pd.Index) -> list[str]:
    texts = [f"{x:.3g}" if isinstance(x, float) and x < 100 else str(x) for x in levels]
    room = TICK_WIDTH if len(levels) <= MAP_BANDS else math.inf  # many have one line each
    labels = short_names(texts, TICK_LETTERS)
    return [figures.wrapped(labels[text], room) for text in texts]
