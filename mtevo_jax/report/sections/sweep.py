"""Which settings matter, in a study of any world that varies some."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.data import PENALTY, ReportData, is_within
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.factor_plots import draw_curves, draw_heat_maps
from mtevo_jax.report.factorial import CROSSED_METHOD, Crossing, crossing_of
from mtevo_jax.report.factors import MAX_LEVELS, Factor
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short_names
from mtevo_jax.report.means import INVALID_HEADING
from mtevo_jax.report.paired import MAX_FOR_ALL_PAIRS
from mtevo_jax.report.plots import draw_estimates, drawable
from mtevo_jax.report.regression import Effect, main_effects
from mtevo_jax.report.scores import INVALID, percentile_ranks, valid_deviations, valid_means
from mtevo_jax.report.style import colour
from mtevo_jax.report.verdicts import Claim, Verdict, direction, judge
from mtevo_jax.report.wording import OUTCOMES, capitalised, inference_cells, listed, with_test
from mtevo_jax.study.keys import short_keys
from mtevo_jax.study.parts import TASK
from mtevo_jax.study.variation import varied_settings

MAX_MAPPED = 4  # settings, so six pairs
MAX_CHOICES = 4 * MAX_LEVELS
RANK_UNIT = "percentile rank"
REGRESSION_METHOD = (
    "Effects come from a linear regression on the settings that the conditions vary, each on the "
    "scale of its curve. An effect is the change from a setting's lowest level to its highest, so "
    "a peak between them shows in the curve alone. Its interval allows for curvature and "
    "interactions, and for the luck that runs of one replicate share. Holm's correction covers the "
    "effects on one measure."
)


def sweep_section(data: ReportData) -> Section:
    measures, unit = data.reported, data.unit
    section, names = Section("Which settings matter"), [c.name for c in data.screened]
    varied = {k: v for k, v in varied_settings(data.screened).items() if k != "setting"}
    keys = short_keys(list(varied))
    factors = [Factor(name, pd.Series(varied[key])) for key, name in keys.items()]
    drawn = [factor for factor in factors if factor.width < MAX_CHOICES]
    design = pd.concat([factor.columns() for factor in drawn], axis=1) if drawn else None
    if len(names) <= MAX_FOR_ALL_PAIRS and not _is_a_design(factors, design):
        return section

    tables = {m: data.measure(m)[names].dropna(axis="columns", how="all") for m in measures}
    tables = {measure: table for measure, table in tables.items() if not table.empty}
    differing = {measure: data.scoring_differences(measure, names) for measure in tables}
    # Scores of different tasks or net of different penalties cannot be averaged: see `add_means`.
    scores = {m: table for m, table in tables.items() if not {TASK, PENALTY} & {*differing[m]}}
    if any((table == INVALID).any(axis=None) for table in scores.values()):
        scores, unit = {m: percentile_ranks(table) for m, table in scores.items()}, RANK_UNIT
        section.blocks.append(
            "Some runs have no valid score. So the figures and the regression use each run's "
            "percentile rank among all the runs, in which those come last."
        )

    if design is not None and scores:
        found = {}
        crossing = crossing_of(data.screened) if data.runs.replicate.nunique() > 1 else None
        for measure, table in scores.items():
            scope = data.standing(measure) + (", as percentile ranks" if unit == RANK_UNIT else "")
            if crossing:
                effects = _crossed_effects(section, scope, crossing, table)
            else:
                effects = _fitted_effects(section, scope, design, table, data.shares_replicates)
            if effects:
                found[measure] = effects
                section.findings += _changed_tests(data.label(measure), keys, differing[measure])
        if data.paper and "directions" in data.paper.values and data.criterion in found:
            directions = data.paper.values["directions"]
            section.findings.append(_verdicts(found[data.criterion], directions, data))
        section.blocks += _figures(drawn, scores, unit, next(iter(found.values()), []))
        if found:
            section.method = CROSSED_METHOD if crossing else REGRESSION_METHOD
            section.blocks += [section.method, *_effect_blocks(found, unit, data)]
    caption = "Each condition's settings, and the mean of its valid scores."
    section.blocks.append(Table("sweep", caption, _rows(data, factors, tables)))
    return section


def _crossed_effects(
    section: Section, measure: str, crossing: Crossing, scores: pd.DataFrame
) -> list[Effect]:
    """Add what is found of them to the section, and give those that could be tested."""
    found = crossing.effects(drawable(scores))  # whose sums cannot overflow
    crossing.describe(section, measure, found)
    return [Effect(name, d.test, d.estimate) for name, d in found.items() if d.test and d.estimate]


def _fitted_effects(
    section: Section, measure: str, design: pd.DataFrame, scores: pd.DataFrame, are_shared: bool
) -> list[Effect]:
    """The like for a regression. `are_shared` says whether conditions share their replicates."""
    effects = main_effects(design.loc[scores.columns], scores, shared_replicates=are_shared)
    if isinstance(effects, str):
        section.gaps.append(f"Which settings matter: {effects}.")
        return []
    section.findings.append(_finding(measure, effects, are_shared and len(scores.dropna()) == 1))
    return effects


def _is_a_design(factors: list[Factor], design: pd.DataFrame | None) -> bool:
    """A few conditions that differ in everything at once, or in one choice, are just compared."""
    if design is None or len(design) < 3 or not (len(factors) > 1 or factors[0].is_number):
        return False
    return bool(np.linalg.matrix_rank(design - design.mean()) == design.shape[1])


def _figures(
    factors: list[Factor], scores: dict[str, pd.DataFrame], unit: str, effects: list[Effect]
) -> list[Plot]:
    scores = {measure: drawable(table) for measure, table in scores.items()}
    caption = (
        "The mean at each level of a setting, with its 95% interval over replicates. More than "
        f"{MAX_LEVELS} levels are grouped into bands, and each condition is then a dot."
    )
    plots = [Plot("curves", caption, partial(draw_curves, factors, scores, unit))]

    order = [effect.setting.partition(":")[0] for effect in effects] + [f.name for f in factors]
    mapped = sorted(factors, key=lambda factor: order.index(factor.name))[:MAX_MAPPED]
    if len(mapped) > 1:
        which = "settings"
        if len(mapped) < len(factors):
            which = "the settings with the largest effects" if effects else "the first settings"
        plots += [
            Plot(
                f"heat-map-{measure}",
                f"The mean {measure} score for each pair of {which}, over the values of any "
                "others. No condition has the values of a blank cell.",
                partial(draw_heat_maps, mapped, table, f"Mean {unit} ({measure})"),
            )
            for measure, table in scores.items()
        ]
    return plots


def _effect_blocks(
    found: dict[str, list[Effect]], unit: str, data: ReportData
) -> list[Table | Plot]:
    caption = "Effects, with the intervals of the findings: 95%, widened by Holm's correction."
    if any(effect.estimate.low is None for effects in found.values() for effect in effects):
        caption += " A ring has no interval, since there are too few replicates for a test."
    return [
        Plot("effects", caption, partial(_draw, found, unit)),
        *(
            Table(
                f"effects-{measure}",
                f"Effects on {measure}, in {unit}.",
                [_effect_row(effect, data) for effect in effects],
            )
            for measure, effects in found.items()
        ),
    ]


def _rows(
    data: ReportData, factors: list[Factor], tables: dict[str, pd.DataFrame]
) -> list[dict[str, Cell]]:
    columns = {factor.name: factor.values.map(str, na_action="ignore") for factor in factors}
    columns["Runs"] = data.runs.condition.value_counts()
    for measure, table in tables.items():
        columns[f"Mean {measure}"] = valid_means(table)
        columns[f"SD of {measure}"] = valid_deviations(table)
        if (failed := (table == INVALID).sum()).any():
            columns[f"{INVALID_HEADING} in {measure}"] = failed
    names = [condition.name for condition in data.screened]
    rows = pd.DataFrame({key: column.astype(object) for key, column in columns.items()}, names)
    return rows.where(rows.notna(), None).rename_axis("Condition").reset_index().to_dict("records")


def _effect_row(effect: Effect, data: ReportData) -> dict[str, Cell]:
    sign = data.published("directions", effect.setting) or 0
    return {
        "Parameter": effect.setting,
        "Effect": effect.test.value,
        **inference_cells(effect.test, effect.estimate),
        "Paper": {1: "helps", -1: "harms", 0: ""}[sign],
    }


def _finding(measure: str, effects: list[Effect], is_one_scenario: bool) -> str:
    clear, scope = [effect for effect in effects if direction(effect.estimate)], f"On {measure}"
    if is_one_scenario:
        scope += ", within the scenario of a single replicate"
    first = (clear or effects)[0]
    size = with_test(first.estimate)
    if len(effects) == 1:
        outcome = "is" if clear else "is inconclusive, at"
        text = f"{scope}, the straight-line effect of {first.setting} {outcome} {size}."
    elif clear:
        text = f"{scope}, a straight-line effect is shown for {listed([e.setting for e in clear])}"
        if rest := len(effects) - len(clear):
            text += f", and is inconclusive for {counted(rest, 'other')}"
        which = f"The largest, that of {first.setting}," if len(clear) > 1 else "That effect"
        text += f". {which} is {size}."
    else:
        text = (
            f"{scope}, every straight-line effect is inconclusive. The largest, "
            f"that of {first.setting}, is {size}."
        )
    return text


def _changed_tests(measure: str, names: Mapping[str, str], differing: list[str]) -> list[str]:
    """A warning of any settings, named by key, that also change the measure's task or arena."""
    found = [name for key, name in names.items() if any(is_within(key, one) for one in differing)]
    warning = (
        f"The test itself changes with {listed(found)}, so an effect of that on {measure} need not "
        "mean a better or a worse controller."
    )
    return [warning] if found else []


def _verdicts(effects: list[Effect], directions: Mapping[str, int], data: ReportData) -> str:
    if reason := data.unlike_the_paper:
        return f"The paper's claims on single settings are inconclusive here: {reason}."
    estimates = {effect.setting: effect.estimate for effect in effects}
    verdicts = {
        name: judge(Claim.above() if sign > 0 else Claim.below(), estimates.get(name))
        for name, sign in directions.items()
    }
    outcomes = [
        f"{OUTCOMES[verdict]} for {listed(names)}"
        for verdict in Verdict
        if (names := [name for name in verdicts if verdicts[name] is verdict])
    ]
    label = data.label(data.criterion)
    return f"On {label}, the direction that the paper names {'; it '.join(outcomes)}."


def _draw(found: dict[str, list[Effect]], unit: str, figure: ReportFigure) -> None:
    labels = short_names([effect.setting for effects in found.values() for effect in effects])
    changes = {m: {one.setting: one.estimate for one in effects} for m, effects in found.items()}
    rows = [[labels[name] for name in labels if name in some] for some in changes.values()]
    every = figure.row_panels(rows, 0.2, sharex=True)
    for axes, (measure, some) in zip(every, changes.items(), strict=True):
        draw_estimates(axes, [some[name] for name in labels if name in some], colour(0))
        axes.set(title=capitalised(measure), xlabel=f"Effect, in {unit}")
