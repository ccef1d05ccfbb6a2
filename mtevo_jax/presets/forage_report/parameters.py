"""Which of NEAT's parameters matter."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.presets.forage_report import paper
from mtevo_jax.presets.forage_report.evidence import MEASURES, Evidence
from mtevo_jax.report.document import Cell, Plot, PValue, Section, Table
from mtevo_jax.report.plots import draw_forest
from mtevo_jax.report.regression import Effect, main_effects
from mtevo_jax.report.statistics import LEVEL
from mtevo_jax.report.style import colour, panels
from mtevo_jax.report.wording import interval_cells, listed, with_interval


def parameters_section(evidence: Evidence) -> Section:
    section, found = Section("Which parameters matter"), {}
    design = pd.DataFrame({c.name: c.neat.model_dump() for c in evidence.screened}).T
    if len(design.drop_duplicates()) < 2:
        return section
    alike = {c.model_dump_json(exclude={"name", "setting", "neat"}) for c in evidence.screened}
    for measure in MEASURES:
        effects = main_effects(design, evidence.measure(measure))
        if len(alike) > 1:
            effects = "the conditions differ in other ways too"
        if isinstance(effects, str):
            section.gaps.append(f"Which of NEAT's parameters matter: {effects}.")
        else:
            found[measure] = effects
    if not found:
        return section

    section.blocks += [
        "A linear regression on the parameters that the conditions vary. An effect is the change "
        "in pucks from a parameter's lowest level to its highest. Its interval and p take each "
        "condition's mean as one observation, which allows for curvature and interactions. "
        "p by run takes each run as one, and overstates where those are strong.",
        Plot(
            "effects",
            "Effects, with 95% intervals.",
            partial(_draw, found),
            0.9 + 0.17 * max(map(len, found.values())),
        ),
    ]
    for measure, effects in found.items():
        rows = [_row(effect, evidence.has_paper) for effect in effects]
        section.blocks.append(Table(f"effects-{measure}", f"Effects on {measure}.", rows))
        section.findings.append(_finding(measure, effects, evidence.has_paper))
    return section


def _row(effect: Effect, has_paper: bool) -> dict[str, Cell]:
    direction = paper.DIRECTIONS.get(effect.setting, 0) * has_paper
    return {
        "Parameter": effect.setting,
        "Effect": effect.change.value,
        **interval_cells(effect.change),
        "p": PValue(effect.p),
        "p, Holm": PValue(effect.holm_p),
        "p by run": PValue(effect.p_by_run),
        "Paper": {1: "helps", -1: "harms", 0: ""}[direction],
    }


def _finding(measure: str, effects: list[Effect], has_paper: bool) -> str:
    clear = [effect for effect in effects if effect.p < LEVEL]
    text = (
        f"On {measure}, {len(clear)} of {len(effects)} parameters have a significant effect "
        f"({sum(e.holm_p < LEVEL for e in effects)} after Holm's correction, and "
        f"{sum(e.p_by_run < LEVEL for e in effects)} with each run as an observation)"
    ) + (f"; the paper finds {paper.SIGNIFICANT}." if has_paper else ".")
    if clear:
        text += (
            f" The largest is that of {clear[0].setting}, {with_interval(clear[0].change, 2, '+')}."
        )
    if has_paper:
        signs = {effect.setting: 1 if effect.change.value > 0 else -1 for effect in clear}
        groups = {
            "held": [n for n, sign in paper.DIRECTIONS.items() if signs.get(n) == sign],
            "was reversed": [n for n, sign in paper.DIRECTIONS.items() if signs.get(n) == -sign],
            "was not shown": [n for n in paper.DIRECTIONS if n not in signs],
        }
        outcomes = [f"{outcome} for {listed(names)}" for outcome, names in groups.items() if names]
        text += f" The direction that the paper names {'; it '.join(outcomes)}."
    return text


def _draw(found: dict[str, list[Effect]], figure: Figure) -> None:
    order = [effect.setting for effect in next(iter(found.values()))]
    for axes, (measure, effects) in zip(
        panels(figure, len(found), sharex=True, sharey=True), found.items(), strict=True
    ):
        changes = {effect.setting: effect.change for effect in effects}
        draw_forest(axes, [(name, changes[name]) for name in order], colour(0))
        axes.set(title=measure, xlabel="Pucks, from lowest level to highest")
