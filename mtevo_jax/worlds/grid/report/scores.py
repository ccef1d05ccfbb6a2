"""The champions' quality on each validation set and each task, beside random networks'."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.comparisons import pairs_to_compare
from mtevo_jax.report.curves import read_curves
from mtevo_jax.report.data import MAX_COMPARED, TEST, ReportData
from mtevo_jax.report.document import Row, Section, p_cell
from mtevo_jax.report.sections.differences import group_label
from mtevo_jax.report.sections.scores import summary_cells
from mtevo_jax.report.statistics import unpaired_test, valid
from mtevo_jax.study.condition import TASK, Scoring, scoring_of_code
from mtevo_jax.worlds.grid.network import STEPS
from mtevo_jax.worlds.grid.report.data import JOBS, analysable, scenario_of, seed_of
from mtevo_jax.worlds.grid.settings import VALIDATION

# The arena's settings that play no part in scoring a task. Its shape is compared as a whole.
ALWAYS_UNUSED = {"rows", "columns", "fresh_episodes"}
UNUSED = {
    "climb": {"danger_share", "danger", "layouts", "starts_per_layout"},
    "avoid": {"climb_starts", "hill_width", "heights"},
}


RANDOM = "random networks"

MAX_SENTENCES = 4


def is_share(condition: Any, task: str) -> bool:
    return condition.world.shares(task).keys() <= STEPS.keys()


def scoring(condition: Any, measure: str) -> Scoring:
    grid, is_training = condition.world, measure == "training"
    task = (grid.final_task if is_training else grid.validation_task)(condition.common)
    shares, weights = grid.shares(task), grid.task_weights
    mixes = tuple(round(share, 9) for share in shares.values())
    settings: Scoring = {TASK: tuple(shares), "mixes": mixes, "is held out": not is_training}
    if "both" in shares:
        settings["task_weights"] = round(weights.climb / (weights.climb + weights.avoid), 9)
    if measure != TEST:
        settings["arena.rows"], settings["arena.columns"] = grid.arena.shape
        unused = ALWAYS_UNUSED | UNUSED.get(task, {"climb_starts"})
        settings |= {f"arena.{k}": _identity(value) for k, value in grid.arena if k not in unused}
    for name in shares.keys() & grid.tasks.keys():
        settings |= scoring_of_code(f"tasks.{name}", grid.tasks[name])
    return settings


def _identity(setting: Any) -> Hashable:
    """An arena's setting, with a digest in place of each map."""
    if isinstance(setting, list):
        return tuple(map(_identity, setting))
    # A champion of fresh scenarios is scored on its replicate's, like any other.
    return "per-replicate" if setting == "fresh" else getattr(setting, "digest", setting)


def single_tasks_section(data: ReportData) -> Section:
    """How hard each task is alone, from random networks with all the senses. It has no blocks."""
    section, names = Section("The tasks alone"), []
    for name, condition in data.featured.conditions.items():
        is_from_scratch = not (condition.common.start_from or condition.world.is_juxtaposed)
        if is_from_scratch and condition.stages[0].tasks in (["climb"], ["avoid"]):
            names.append(name)
    if not 0 < len(names) <= MAX_SENTENCES:
        return section
    for curve in (curve for curve in read_curves(data.of(names)) if curve.stage == 0):
        solved, name = int(np.isfinite(curve.perfect_at).sum()), curve.condition.name
        where = "" if name == curve.task else f", as the first stage of {name},"
        # A stage with `until` may have ended sooner than its curve does.
        after = "after" if curve.settings.until is None else "after at most"
        length, runs = counted(int(curve.generations[-1]), "generation"), len(curve.perfect_at)
        quality = f"a mean quality of {curve.last_best.mean():.3f} {after} {length}"
        text = f"The task {curve.task}{where} ends at {quality}"
        text += f", and is solved in {solved} of {counted(runs, 'run')}"
        if (limit := data.published("solved within", curve.task)) and solved:
            text += f", {(curve.perfect_at < limit).sum()} of them in under {limit} generations"
        section.findings.append(f"{text}.{data.note(curve.task)}")
    return section


def validation_section(data: ReportData) -> Section:
    text = "Means and SD are over the runs with a valid score, and the interval is the mean's."
    section, baseline = Section("Quality on each set", [text]), {}
    # Random networks are drawn, and scored, as in the first condition that has all the senses.
    if like := next((c for c in analysable(data) if not c.world.is_juxtaposed), None):

        def given(run: pd.Series) -> Any:
            scenarios = {name: scenario_of(data, run, name) for name in VALIDATION}
            return like.world, like.network, scenarios, seed_of(data, run.replicate)

        if baseline := data.analyses("baseline", like.name, f"{JOBS}:baseline", given):
            section.say(
                f"The random networks have the size and density of {like.name}, and scenarios from "
                f"{len(baseline)} of its replicates. Their SD is over single networks."
            )
    if any(condition.world.is_juxtaposed for condition in data.conditions.values()):
        section.say(
            "A juxtaposed champion joins a network evolved to climb on the height senses to one "
            "evolved to avoid on the danger senses. A motor fires when their summed input reaches "
            "their summed cut-offs. It is scored on both tasks together, but never trained so."
        )
    tabled = data if len(data.conditions) <= MAX_COMPARED else data.featured
    own = sorted({name for c in tabled.conditions.values() for name in c.world.tasks})
    parts = {"training": None, "validation": None}
    for name, part in (parts | {f"validation-{p}": p for p in ("climb", "avoid", *own)}).items():
        columns = ["train"] if name == "training" else VALIDATION
        if rows := [row for column in columns for row in _rows(tabled, column, part, baseline)]:
            caption = f"The {part} part of that quality." if part else f"Quality in {name}."
            caption += data.note(name) if any(row["Paper's mean"] for row in rows) else ""
            section.table(name, caption, rows)
    if tabled is data and (rows := list(_pooled_rows(data))):
        who = "The paper seems to pool" if data.paper else "The unpaired tests below pool"
        caveat = "They are not independent, so these p-values tend to be too small."
        section.say(
            f"{who} a run's three validation scores. {caveat} They are for comparison only."
        )
        section.table("pooled-tests", "Unpaired tests on pooled scores, uncorrected.", rows)
    return section


def _rows(
    data: ReportData, headline: str, part: str | None, baseline: dict[int, Any]
) -> Iterator[Row]:
    column, rows = f"{headline}_{part}" if part else headline, []
    if samples := [replicate[column] for replicate in baseline.values() if column in replicate]:
        random = pd.DataFrame(samples)
        sd = float(random["mean"].var(ddof=0) + (random.sd**2).mean()) ** 0.5
        pooled = {"n": int(random.networks.sum()), "SD": sd}
        rows.append((RANDOM, summary_cells(random["mean"]) | pooled))
    for name, scores in data.scores_of([headline], part).items():
        # A failed run says nothing of whether its condition has that part.
        if len(valid(scores) if part else scores.dropna()):
            rows.append((name, summary_cells(scores)))
    for name, row in rows:
        mean, sd = data.published("scores", (column, name)) or (None, None)
        number = int(headline[-1]) if headline in VALIDATION else None
        yield {"Set": number, "Condition": name, **row, "Paper's mean": mean, "Paper's SD": sd}


def _pooled_rows(data: ReportData) -> Iterator[Row]:
    for measure in (measure for measure in data.measures.values() if measure.name != TEST):
        by_set = [data.scores_of([column]) for column in measure.columns]
        for names in measure.groups(data.screened):
            all_together = [names] if len(names) > 2 else []
            for group in [*all_together, *pairs_to_compare(names)]:
                test = unpaired_test([pd.concat([t[n] for t in by_set], axis=1) for n in group])
                yield {
                    "Measure": measure.name,
                    "Test": "Wilcoxon rank-sum" if len(group) == 2 else "Kruskal-Wallis",
                    "Conditions": group_label(data, group),
                    "U or H": test.statistic,
                    "p": p_cell(test.p),
                    "Paper's p": data.published("tests", (measure.name, frozenset(group))),
                    "Not tested": test.why_not,
                }
