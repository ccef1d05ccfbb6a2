"""The champions' quality: the paper's Tables 2 to 5 and its Figure 4."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.agenda import baseline_condition
from mtevo_jax.presets.grid_report.evidence import MEASURES, MOST_COMPARED, VALIDATION, Evidence
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.plots import covering, draw_boxes
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.style import legend_below, panels
from mtevo_jax.report.wording import interval_cells

MOST_NAMED = 6
TABLES = [
    ("training", 2, ["train"], "Quality on the training task and scenario."),
    ("validation", 3, VALIDATION, "Quality on the validation sets."),
    ("validation-climb", 4, [f"{v}_climb" for v in VALIDATION], "The climb part of that quality."),
    ("validation-avoid", 5, [f"{v}_avoid" for v in VALIDATION], "The avoid part of that quality."),
]


def quality_section(evidence: Evidence) -> Section:
    section = Section("Quality of the champions", findings=[_finding(evidence)])
    featured, count = evidence.featured, len(evidence.conditions)
    reference = baseline_condition(featured)
    baseline = list(featured.analyses("baseline", reference.name).values()) if reference else []
    if featured is not evidence:
        section.findings.append(
            f"Of the {count:,} conditions, {len(featured.conditions)} are examined closely. They "
            "span the ranking on training quality, from the best to the worst."
        )
    section.blocks.append(
        "A run's champion is chosen on training quality alone. Validation set 1 has new danger "
        "layouts and starts, set 2 a new hill, and set 3 both; all are scored on the two tasks "
        "together, or on the last stage's task if that is the study's own. "
        "SD is over runs, and the interval is that of the mean."
    )
    if reference and baseline:
        section.blocks.append(
            f"The random networks are drawn as in {reference.name}, and scored on the scenarios of "
            f"{len(baseline)} of its replicates. Their SD is over single networks."
        )
    if any(condition.method == "juxtaposed" for condition in evidence.conditions):
        section.blocks.append(
            "A juxtaposed champion is two networks, one evolved to climb with the height senses "
            "and one to avoid with the danger senses. Both run unchanged, and each motor fires "
            "when the summed input of their two outputs reaches the sum of their cut-offs. It is "
            "never trained on the two tasks together, though its training quality is scored so."
        )
    tabled = evidence if count <= MOST_COMPARED else featured
    own = [
        (
            f"validation-{part}",
            0,
            [f"{v}_{part}" for v in VALIDATION],
            f"The {part} part of that quality.",
        )
        for part in sorted({name for condition in tabled.conditions for name in condition.tasks})
    ]
    for name, number, columns, caption in TABLES + own:
        rows = [row for column in columns for row in _rows(tabled, column, baseline)]
        in_paper = any(row.get("Paper's mean") for row in rows)
        if rows:
            caption += f" The paper's Table {number}." * in_paper
            section.blocks.append(Table(name, caption, rows))
    if not evidence.on_one_scale:
        section.gaps.append(
            "Which condition is best: they weigh the tasks differently, so their qualities are not "
            "one measure. Compare the part scores."
        )

    caption = "Each run's training quality, and its validation scores pooled."
    if evidence.has_paper:
        caption += " The paper's Figure 4 shows the second."
    height = 1.1 + 0.45 * len(featured.conditions)
    section.blocks.append(Plot("quality", caption, partial(_draw, featured), height))
    return section


def _finding(evidence: Evidence) -> str:
    training, validation = (evidence.measure(name).mean() for name in ("training", "validation"))
    names = list(validation.index)
    if len(names) > MOST_NAMED:
        names = list(validation.fillna(0).sort_values(ascending=False).index[[0, -1]])
    each = [
        f"for {name}, {training[name]:.3f} in training and {validation[name]:.3f} in validation"
        for name in names
        if pd.notna(training[name] + validation[name])
    ]
    if not each:
        return "No run has both a training and a validation score."
    extremes = " Those are the best and the worst in validation." * (len(names) < len(validation))
    return f"The champions' mean quality is, {'; '.join(each)}.{extremes}"


def _rows(evidence: Evidence, column: str, baseline: list[Any]) -> list[dict[str, Cell]]:
    rows: dict[str, dict[str, Cell]] = {}
    label = paper.RANDOM
    while label in evidence.by_condition:
        label += "*"
    if samples := [replicate[column] for replicate in baseline if column in replicate]:
        means, sds = (np.array([sample[key] for sample in samples]) for key in ("mean", "sd"))
        count, sd = (
            sum(sample["networks"] for sample in samples),
            (means.var() + np.mean(sds**2)) ** 0.5,
        )
        rows[label] = _summary(count, means, float(sd))
    for name, runs in evidence.by_condition.items():
        if len(scores := runs[column].dropna()):
            rows[name] = _summary(len(scores), scores.to_numpy(), float(scores.std()))

    place = {"Set": int(column.split("_")[1])} if column != "train" else {}
    published = paper.QUALITY if evidence.has_paper else {}
    return [
        place
        | {"Condition": name}
        | row
        | dict(zip(("Paper's mean", "Paper's SD"), published.get((column, name), ()), strict=False))
        for name, row in rows.items()
    ]


def _summary(count: int, scores: np.ndarray, sd: float) -> dict[str, Cell]:
    mean = mean_estimate(scores)
    return {"n": count, "Mean": mean.value, "SD": sd if count > 1 else None, **interval_cells(mean)}


def _draw(evidence: Evidence, figure: Figure) -> None:
    marks = []
    for axes, measure in zip(
        panels(figure, 2, sharey=True), ("training", "validation"), strict=True
    ):
        pooled = {
            n: runs[MEASURES[measure]].to_numpy(float) for n, runs in evidence.by_condition.items()
        }
        draw_boxes(axes, {name: scores[~np.isnan(scores)] for name, scores in pooled.items()})
        axes.set(xlabel=f"{measure.capitalize()} quality", xlim=covering(*pooled.values()))
        for row, name in enumerate(pooled if evidence.has_paper else []):
            if (mean := paper.mean_of(name, MEASURES[measure])) is not None:
                marks += axes.plot(mean, row, "D", color="black", markersize=4)
    if marks:
        legend_below(figure, [(marks[0], "The paper's mean")])
