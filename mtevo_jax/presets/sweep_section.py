"""Which settings matter, in a study of any world that varies some."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.report.document import Cell, Plot, PValue, Section, Table
from mtevo_jax.report.factor_plots import CURVES_ACROSS, MAPS_ACROSS, draw_curves, draw_heat_maps
from mtevo_jax.report.factors import MOST_LEVELS, Factor
from mtevo_jax.report.plots import draw_forest
from mtevo_jax.report.regression import Effect, main_effects
from mtevo_jax.report.statistics import LEVEL, MOST_FOR_ALL_PAIRS
from mtevo_jax.report.style import colour, panels, short
from mtevo_jax.report.wording import interval_cells, listed, with_interval
from mtevo_jax.study.keys import short_keys
from mtevo_jax.study.variation import varied_settings

MOST_MAPPED = 4  # settings, so six pairs
MOST_CHOICES = 4 * MOST_LEVELS


@dataclass(frozen=True)
class Published:
    """What a paper says of the same design."""

    significant: int
    directions: dict[str, int]


def sweep_section(
    evidence: FolderEvidence, measures: Sequence[str], unit: str, paper: Published | None = None
) -> Section:
    section, names = Section("Which settings matter"), [c.name for c in evidence.screened]
    varied = {k: v for k, v in varied_settings(evidence.screened).items() if k != "setting"}
    factors = [
        Factor(name, pd.Series(varied[key])) for key, name in short_keys(list(varied)).items()
    ]
    drawn = [factor for factor in factors if factor.width < MOST_CHOICES]
    design = pd.concat([factor.columns() for factor in drawn], axis=1) if drawn else None
    if len(names) <= MOST_FOR_ALL_PAIRS and not _is_a_design(factors, design):
        return section

    tables = {measure: evidence.measure(measure)[names] for measure in measures}
    scores = {m: runs for m, t in tables.items() if len(runs := t.T.stack().dropna().droplevel(1))}
    if design is not None and scores:
        found = {}
        for measure in scores:
            effects = main_effects(design, tables[measure])
            if isinstance(effects, str):
                section.gaps.append(f"Which settings matter: {effects}.")
            else:
                found[measure] = effects
        section.blocks += _figures(drawn, scores, unit, next(iter(found.values()), []))
        if found:
            _add_effects(section, found, unit, paper)
    section.blocks.append(
        Table("sweep", "Each condition's settings and mean scores.", _rows(factors, tables))
    )
    return section


def _is_a_design(factors: list[Factor], design: pd.DataFrame | None) -> bool:
    """A few conditions that differ in everything at once, or in one choice, are just compared."""
    if design is None or len(design) < 3 or not (len(factors) > 1 or factors[0].is_number):
        return False
    return bool(np.linalg.matrix_rank(design - design.mean()) == design.shape[1])


def _figures(
    factors: list[Factor], scores: dict[str, pd.Series], unit: str, effects: list[Effect]
) -> list[Plot]:
    caption = (
        "The mean over all the runs at each level of a setting, with its 95% interval. More than "
        f"{MOST_LEVELS} levels are grouped into bands, and each condition is then a dot."
    )
    height = 0.9 + 1.7 * math.ceil(len(factors) / CURVES_ACROSS)
    plots = [Plot("curves", caption, partial(draw_curves, factors, scores, unit), height)]

    order = [effect.setting.partition(":")[0] for effect in effects] + [f.name for f in factors]
    mapped = sorted(factors, key=lambda factor: order.index(factor.name))[:MOST_MAPPED]
    if pairs := math.comb(len(mapped), 2):
        which = (
            "the settings with the largest effects" if len(mapped) < len(factors) else "settings"
        )
        plots += [
            Plot(
                f"heat-map-{measure}",
                f"Mean {measure} for each pair of {which}, over the values of any others.",
                partial(draw_heat_maps, mapped, runs, f"Mean {measure}"),
                2.8 if pairs == 1 else 0.2 + 2 * math.ceil(pairs / MAPS_ACROSS),
            )
            for measure, runs in scores.items()
        ]
    return plots


def _add_effects(
    section: Section, found: dict[str, list[Effect]], unit: str, paper: Published | None
) -> None:
    height = 0.9 + 0.17 * max(map(len, found.values()))
    section.blocks += [
        "A linear regression on the settings that the conditions vary, each on the scale of its "
        f"curve. An effect is the change in {unit} from a setting's lowest level to its highest, "
        "so a peak between them shows in the curve alone. Its interval and p take each condition's "
        "mean as one observation, which allows for curvature and interactions. p by run takes "
        "each run as one, and overstates where those are strong.",
        Plot("effects", "Effects, with 95% intervals.", partial(_draw, found, unit), height),
    ]
    for measure, effects in found.items():
        rows = [_effect_row(effect, paper) for effect in effects]
        section.blocks.append(Table(f"effects-{measure}", f"Effects on {measure}.", rows))
        section.findings.append(_finding(measure, effects, paper))


def _rows(factors: list[Factor], tables: dict[str, pd.DataFrame]) -> list[dict[str, Cell]]:
    columns = {factor.name: factor.values.map(str, na_action="ignore") for factor in factors}
    columns["Runs"] = next(iter(tables.values())).count()
    for measure, table in tables.items():
        columns |= {f"Mean {measure}": table.mean(), f"SD of {measure}": table.std()}
    rows = pd.DataFrame(columns).reindex(table.columns).rename_axis("Condition").reset_index()
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def _effect_row(effect: Effect, paper: Published | None) -> dict[str, Cell]:
    direction = paper.directions.get(effect.setting, 0) if paper else 0
    return {
        "Parameter": effect.setting,
        "Effect": effect.change.value,
        **interval_cells(effect.change),
        "p": PValue(effect.p),
        "p, Holm": PValue(effect.holm_p),
        "p by run": PValue(effect.p_by_run),
        "Paper": {1: "helps", -1: "harms", 0: ""}[direction],
    }


def _finding(measure: str, effects: list[Effect], paper: Published | None) -> str:
    clear = [effect for effect in effects if effect.p < LEVEL]
    text = (
        f"On {measure}, a straight-line effect is significant for {len(clear)} of the "
        f"{len(effects)} settings varied ({sum(e.holm_p < LEVEL for e in effects)} after Holm's "
        f"correction, and {sum(e.p_by_run < LEVEL for e in effects)} with each run as an "
        "observation)"
    ) + (f"; the paper finds {paper.significant}." if paper else ".")
    if clear:
        largest = with_interval(clear[0].change, sign="+")
        text += f" The largest is that of {clear[0].setting}, {largest}."
    if paper:
        signs = {effect.setting: 1 if effect.change.value > 0 else -1 for effect in clear}
        groups = {
            "held": [n for n, sign in paper.directions.items() if signs.get(n) == sign],
            "was reversed": [n for n, sign in paper.directions.items() if signs.get(n) == -sign],
            "was not shown": [n for n in paper.directions if n not in signs],
        }
        outcomes = [f"{outcome} for {listed(names)}" for outcome, names in groups.items() if names]
        text += f" The direction that the paper names {'; it '.join(outcomes)}."
    return text


def _draw(found: dict[str, list[Effect]], unit: str, figure: Figure) -> None:
    order = [effect.setting for effect in next(iter(found.values()))]
    for axes, (measure, effects) in zip(
        panels(figure, len(found), sharex=True, sharey=True), found.items(), strict=True
    ):
        changes = {effect.setting: effect.change for effect in effects}
        draw_forest(axes, [(short(n, 40), changes[n]) for n in order if n in changes], colour(0))
        axes.set(title=measure, xlabel=f"{unit.capitalize()}, from lowest level to highest")
