"""Scores, their differences and learning curves, for any problem."""

from functools import partial

from matplotlib.figure import Figure

from mtevo_jax.core.formatting import counted
from mtevo_jax.presets.frame import frame_report
from mtevo_jax.presets.front_section import front_section
from mtevo_jax.presets.own_report.evidence import Evidence
from mtevo_jax.presets.score_findings import add_comparisons, add_means, summary_cells
from mtevo_jax.presets.sweep_section import sweep_section
from mtevo_jax.report.comparisons import paired_table
from mtevo_jax.report.document import Cell, Plot, Report, Section, Table
from mtevo_jax.report.plots import curve_label, draw_band, draw_boxes
from mtevo_jax.report.style import colour, legend_below, panels
from mtevo_jax.results.curves import StageCurves, read_curves


def build_report(evidence: Evidence, unread: list[str]) -> Report:
    sweep = partial(sweep_section, measures=evidence.measured, unit="fitness")
    sections = [_scores_section, sweep, _learning_section, front_section]
    return frame_report(evidence, sections, lambda _: None, unread)  # type: ignore[arg-type]


def _scores_section(evidence: Evidence) -> Section:
    section, shown = Section("Fitness of the champions"), evidence.featured
    names, differences = list(evidence.by_condition), {}
    for measure in evidence.measured:
        label = f"{measure} fitness"
        add_means(section, evidence, measure, label, names)
        if shown is evidence:
            differences[label] = add_comparisons(section, evidence, measure, label, names)
    if evidence.validation_repeats_training:
        section.gaps.append(
            "How the champions do on a task that they were not trained on: validation names the "
            "last stage's task, with the same seed, so it only repeats the training fitness."
        )
    rows: list[dict[str, Cell]] = [
        {"Measure": measure, "Condition": name, **summary_cells(scores)}
        for measure in evidence.measured
        for name, scores in shown.measure(measure).items()
        if scores.count()
    ]
    height = 1.1 + 0.45 * len(shown.conditions)
    section.blocks += [
        "A champion is chosen on the last stage's task alone. It is then scored afresh there, for "
        "its training fitness, and on the validation task if there is one.",
        Table("fitness", "Means over the runs with a valid score, with 95% intervals.", rows),
        Plot(
            "fitness",
            "Each run's champion.",
            partial(_draw_scores, shown, evidence.measured),
            height,
        ),
    ]
    section.blocks += paired_table(differences)
    if shown is not evidence:
        section.blocks.append("These conditions span the ranking, from the best to the worst.")
    return section


def _learning_section(evidence: Evidence) -> Section:
    section = Section("Learning")
    by_task: dict[str, list[tuple[int, str, StageCurves]]] = {}
    for number, condition in enumerate(evidence.featured.conditions):
        replicates = evidence.featured.by_condition[condition.name].replicate.tolist()
        lengths = [stage.generations for stage in condition.stages]
        curves, unread = read_curves(evidence.folder, condition.name, replicates, lengths)
        for stage, one in zip(condition.stages, curves, strict=False):
            label = curve_label(condition.name, curves[-1].best)
            by_task.setdefault(stage.task, []).append((number, label, one))
        if unread:
            section.gaps.append(
                f"How {counted(unread, 'run')} of {condition.name} learnt: the history is missing "
                "or damaged."
            )
    if by_task:
        caption = (
            "The best fitness in each stage: the median over the runs with a valid score, and the "
            "middle half of them."
        )
        height = 0.8 + 2 * -(-len(by_task) // 4)
        section.blocks.append(Plot("learning", caption, partial(_draw_learning, by_task), height))
    return section


def _draw_scores(evidence: Evidence, measures: list[str], figure: Figure) -> None:
    for axes, measure in zip(panels(figure, len(measures), sharey=True), measures, strict=True):
        draw_boxes(axes, dict(evidence.measure(measure).items()))
        axes.set_xlabel(f"{measure.capitalize()} fitness")


def _draw_learning(by_task: dict[str, list[tuple[int, str, StageCurves]]], figure: Figure) -> None:
    legend = {}
    for axes, (task, stages) in zip(panels(figure, len(by_task)), by_task.items(), strict=True):
        for number, label, curves in stages:
            line = draw_band(axes, curves.generations, curves.best, colour(number), "-")
            legend[number] = line, label
        axes.set(title=task, xlim=(0, None))
    figure.axes[0].set_ylabel("Best fitness")
    legend_below(figure, [legend[number] for number in sorted(legend)])
