"""The champions' quality: the paper's Tables 2 to 5 and its Figure 4."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.agenda import baseline_condition
from mtevo_jax.presets.grid_report.evidence import MAX_COMPARED, MEASURES, VALIDATION, Evidence
from mtevo_jax.presets.score_findings import add_means, summary_cells
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.plots import UNIT_AXIS, draw_boxes
from mtevo_jax.report.scores import valid
from mtevo_jax.report.style import legend_below, panels

# Each table's name, the number of the paper's, its columns of runs.csv, their part, and a caption.
TABLES = [
    ("training", 2, ["train"], None, "Quality on the training task and scenario."),
    ("validation", 3, VALIDATION, None, "Quality on the validation sets."),
    ("validation-climb", 4, VALIDATION, "climb", "The climb part of that quality."),
    ("validation-avoid", 5, VALIDATION, "avoid", "The avoid part of that quality."),
]


def quality_section(evidence: Evidence) -> Section:
    section = Section("Quality of the champions")
    for measure in ("training", "validation"):
        add_means(section, evidence, measure, f"{measure} quality", list(evidence.by_condition))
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
        "Means and SD are over the runs with a valid score, and the interval is that of the mean."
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
    tabled = evidence if count <= MAX_COMPARED else featured
    own = [
        (f"validation-{part}", 0, VALIDATION, part, f"The {part} part of that quality.")
        for part in sorted({name for condition in tabled.conditions for name in condition.tasks})
    ]
    for name, number, columns, part, caption in TABLES + own:
        rows = [row for column in columns for row in _rows(tabled, column, part, baseline)]
        in_paper = any(row.get("Paper's mean") for row in rows)
        if rows:
            caption += f" The paper's Table {number}." * in_paper
            section.blocks.append(Table(name, caption, rows))

    caption = "Each run's training quality, and its validation scores pooled."
    if evidence.has_paper:
        caption += " The paper's Figure 4 shows the second."
    height = 1.1 + 0.45 * len(featured.conditions)
    section.blocks.append(Plot("quality", caption, partial(_draw, featured), height))
    return section


def _rows(
    evidence: Evidence, headline: str, part: str | None, baseline: list[Any]
) -> list[dict[str, Cell]]:
    column = f"{headline}_{part}" if part else headline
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
        rows[label] = summary_cells(pd.Series(means)) | {"n": count, "SD": float(sd)}
    for name, scores in evidence.scores_of([headline], part).items():
        # A failed run says nothing of whether its condition has that part.
        if len(valid(scores) if part else scores.dropna()):
            rows[name] = summary_cells(scores)

    place = {"Set": int(column.split("_")[1])} if column != "train" else {}
    published = paper.QUALITY if evidence.has_paper else {}
    return [
        place
        | {"Condition": name}
        | row
        | dict(zip(("Paper's mean", "Paper's SD"), published.get((column, name), ()), strict=False))
        for name, row in rows.items()
    ]


def _draw(evidence: Evidence, figure: Figure) -> None:
    marks = []
    for axes, measure in zip(
        panels(figure, 2, sharey=True), ("training", "validation"), strict=True
    ):
        pooled = pd.concat([evidence.scores_of([column]) for column in MEASURES[measure]])
        draw_boxes(axes, dict(pooled.items()))
        axes.set_xlabel(f"{measure.capitalize()} quality")
        if not any(condition.tasks for condition in evidence.conditions):
            axes.set_xlim(*UNIT_AXIS)
        for row, name in enumerate(pooled if evidence.has_paper else []):
            if (mean := paper.mean_of(name, MEASURES[measure])) is not None:
                marks += axes.plot(mean, row, "D", color="black", markersize=4)
    if marks:
        legend_below(figure, [(marks[0], "The paper's mean")])
