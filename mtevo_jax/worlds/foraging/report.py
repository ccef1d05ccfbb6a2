"""Foraging in a report: how it is scored, and its best champion's network and trial."""

from typing import Any

from mtevo_jax.report.data import PENALTY, TEST, ReportData, WorldReport, champion_of
from mtevo_jax.report.document import Section, shown
from mtevo_jax.report.figures import ReportFigure
from mtevo_jax.report.networks import network_plot
from mtevo_jax.study.condition import TASK, Scoring
from mtevo_jax.worlds.foraging.drawing import draw_trial, replay_of
from mtevo_jax.worlds.foraging.settings import ForagingRules
from mtevo_jax.worlds.foraging.social import learning_speed_section, social_section

TRACE = "mtevo_jax.worlds.foraging.problem:trace"


def scoring(condition: Any, measure: str) -> Scoring:
    settings: Scoring = {TASK: condition.stages[-1].task}
    if measure != TEST:
        settings |= {f"arena.{key}": value for key, value in condition.world.arena}
        settings |= condition.world.perturb.in_use
    if measure == "best":  # the best of single trials is luckier than the best of means
        evaluation = condition.world.evaluation
        settings |= {"evaluation.mode": evaluation.mode, "evaluation.trials": evaluation.trials}
        settings[PENALTY] = condition.common.links.penalty
    return settings


def champion_section(data: ReportData) -> Section:
    section, runs = Section("A champion"), data.featured.runs if data.chosen else data.runs
    run = runs.loc[runs.retest.fillna(0).idxmax()]
    if data.conditions[run.condition].network.code:
        section.gap("A trial of the best champion", "its network is the study's own code")
        return section
    with data.examining(champion_of(run)):
        network, rules = data.champion(run)
        whose = f"{run.condition}, replicate {run.replicate}"
        section.say(f"The highest retest, {shown(float(run.retest))}, is that of {whose}.")
        section.blocks.append(network_plot("That champion's network", network.wiring(rules.ports)))
        if trial := data.analysis("trial", run, TRACE, lambda _: (network, rules, data.study.seed)):
            caption = "That champion's path in one fresh trial, and where the pucks ended."
            section.plot("trial", caption, _draw_trial, rules, trial)
            section.animate("trial", "Play that trial.", replay_of(rules, trial).gif)
    return section


def _draw_trial(rules: ForagingRules, trial: dict[str, Any], figure: ReportFigure) -> None:
    (axes,) = figure.panels(1, height=3.4, aspect=1)
    draw_trial(axes, rules.arena, trial)
    figure.key |= {str(mark.get_label()): mark for mark in axes.get_legend_handles_labels()[0]}


REPORT = WorldReport(
    "Performance is counted in pucks. We took the highest score in a run's last generation, over "
    "all the robots and net of any penalty on links (best); in MAP-Elites that is the champion's "
    "latest score. The best of many noisy trials flatters a large population, so we also took the "
    "champion's mean over fresh trials (retest).",
    scoring,
    [social_section, learning_speed_section, champion_section],
    score_name="performance",
    unit="pucks",
    shares_replicates=False,
)
