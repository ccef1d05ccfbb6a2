"""The champions' quality on each validation set and each task, beside random networks'."""

from typing import Any

import numpy as np
import pandas as pd

from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.data import MAX_COMPARED
from mtevo_jax.report.document import Cell, Section, Table
from mtevo_jax.report.means import summary_cells
from mtevo_jax.report.paired import pairs_to_compare
from mtevo_jax.report.rank_tests import unpaired_test
from mtevo_jax.report.scores import valid
from mtevo_jax.report.sections.comparisons import group_label
from mtevo_jax.report.wording import p_cell
from mtevo_jax.worlds.grid.report.data import JOBS, GridData
from mtevo_jax.worlds.grid.settings import VALIDATION

# Each table's name, its columns of runs.csv, their part, and a caption.
TABLES = [
    ("training", ("train",), None, "Quality on the training task and scenario."),
    ("validation", VALIDATION, None, "Quality on the validation sets."),
    ("validation-climb", VALIDATION, "climb", "The climb part of that quality."),
    ("validation-avoid", VALIDATION, "avoid", "The avoid part of that quality."),
]
RANDOM = "random networks"


def add_baseline_jobs(data: GridData, jobs: AnalysisJobs) -> None:
    if reference := _baseline_condition(data.featured):
        for run in jobs.first_runs(reference.name):
            with jobs.noting(f"Random networks on replicate {run.replicate}"):
                scenarios = {name: data.scenario(run, name) for name in VALIDATION}
                given = reference.world, reference.network, scenarios, jobs.seed(run.replicate)
                jobs.add("baseline", run, f"{JOBS}:baseline", *given)


def _baseline_condition(data: GridData) -> Any:
    """Random networks are drawn, and scored, as in the first condition that has all the senses."""
    return next((c for c in data.analysable if not c.world.is_juxtaposed), None)


def validation_section(data: GridData) -> Section:
    section, featured = Section("Quality on each set"), data.featured
    reference = _baseline_condition(featured)
    baseline = list(featured.analyses("baseline", reference.name).values()) if reference else []
    section.blocks.append(
        "Means and SD are over the runs with a valid score, and the interval is that of the mean."
    )
    if reference and baseline:
        section.blocks.append(
            f"The random networks have the size and density that {reference.name} sets, and are "
            f"scored on the scenarios of {len(baseline)} of its replicates. Their SD is over "
            "single networks."
        )
    if any(condition.world.is_juxtaposed for condition in data.conditions):
        section.blocks.append(
            "A juxtaposed champion is two networks, one evolved to climb with the height senses "
            "and one to avoid with the danger senses. Both run unchanged, and each motor fires "
            "when the summed input of their two outputs reaches the sum of their cut-offs. It is "
            "never trained on the two tasks together, though its training quality is scored so."
        )
    tabled = data if len(data.conditions) <= MAX_COMPARED else featured
    own = [
        (f"validation-{part}", VALIDATION, part, f"The {part} part of that quality.")
        for part in sorted(
            {name for condition in tabled.conditions for name in condition.world.tasks}
        )
    ]
    for name, columns, part, caption in [*TABLES, *own]:
        if rows := [row for column in columns for row in _rows(tabled, column, part, baseline)]:
            in_paper = any(row.get("Paper's mean") for row in rows)
            section.blocks.append(
                Table(name, caption + (data.note(name) if in_paper else ""), rows)
            )
    if tabled is data:
        _add_pooled_tests(section, data)
    return section


def _rows(
    data: GridData, headline: str, part: str | None, baseline: list[Any]
) -> list[dict[str, Cell]]:
    column = f"{headline}_{part}" if part else headline
    rows: dict[str, dict[str, Cell]] = {}
    label = RANDOM
    while label in data.by_condition:
        label += "*"
    if samples := [replicate[column] for replicate in baseline if column in replicate]:
        means, sds = (np.array([sample[key] for sample in samples]) for key in ("mean", "sd"))
        count, sd = (
            sum(sample["networks"] for sample in samples),
            (means.var() + np.mean(sds**2)) ** 0.5,
        )
        rows[label] = summary_cells(pd.Series(means)) | {"n": count, "SD": float(sd)}
    for name, scores in data.scores_of([headline], part).items():
        # A failed run says nothing of whether its condition has that part.
        if len(valid(scores) if part else scores.dropna()):
            rows[name] = summary_cells(scores)

    place = {"Set": int(column.split("_")[1])} if column != "train" else {}
    return [
        place
        | {"Condition": name}
        | row
        | dict(
            zip(
                ("Paper's mean", "Paper's SD"),
                data.published("scores", (column, name)) or (),
                strict=False,
            )
        )
        for name, row in rows.items()
    ]


def _add_pooled_tests(section: Section, data: GridData) -> None:
    names = [condition.name for condition in data.screened]
    groups = [(m, one) for m in data.measures for one in data.comparable(m, names) if len(one) > 1]
    if rows := [row for measure, group in groups for row in _pooled_rows(data, measure, group)]:
        who = "The paper seems to pool" if data.paper else "The unpaired tests below pool"
        section.blocks += [
            f"{who} a run's three validation scores as if they were independent. They come from "
            "one network, so such p-values tend to be too small. They are given for comparison "
            "only.",
            Table("pooled-tests", "Unpaired tests on pooled scores, uncorrected.", rows),
        ]


def _pooled_rows(data: GridData, measure: str, names: list[str]) -> list[dict[str, Cell]]:
    by_set = [data.scores_of([column]) for column in data.measures[measure]]
    scores = {name: pd.concat([table[name] for table in by_set], axis=1) for name in names}
    rows: list[dict[str, Cell]] = []
    for group in ([tuple(names)] if len(names) > 2 else []) + pairs_to_compare(names):
        test = unpaired_test([scores[name] for name in group])
        published = data.published("tests", (measure, frozenset(group)))
        rows.append(
            {
                "Measure": measure,
                "Test": "Wilcoxon rank-sum" if len(group) == 2 else "Kruskal-Wallis",
                "Conditions": group_label(data, group),
                "U or H": test.statistic,
                "p": p_cell(test.p),
                "Paper's p": published,
                "Not tested": test.why_not,
            }
        )
    return rows
