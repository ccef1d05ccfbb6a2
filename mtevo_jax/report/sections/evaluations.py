"""How many genomes each condition's runs had scored, and whether those numbers are equal."""

from typing import Any

from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Cell, Section, Table
from mtevo_jax.report.wording import listed
from mtevo_jax.study.parts import Evaluations


def add_evaluations(section: Section, data: ReportData) -> None:
    rows: list[dict[str, Cell]] = []
    for condition in map(data.condition, data.tabled):
        if stages := evaluations_of(data, condition):
            rows.append(
                {
                    "Condition": condition.name,
                    "In generation 0": stages[0].first,
                    "In each later one": listed([*dict.fromkeys(f"{s.later:,}" for s in stages)]),
                    "In a run": round(sum(spent_by_stage(data, condition))),
                }
            )
    if len(rows) < len(data.tabled):
        section.gaps.append(
            "How many evaluations your own code made: the folder is from before they were recorded."
        )
    if rows:
        caption = (
            "Evaluations: the times that a genome was scored in training, however many trials that "
            "took. Where a stage may end early, a run's number is the mean."
        )
        if any(stage.switches for name in data.tabled for stage in data.condition(name).stages):
            caption += " At each switch of a cycle's task, the population is scored again."
        section.blocks.append(Table("evaluations", caption, rows))
    if totals := unequal_totals(data):
        fewest, most = min(totals, key=totals.__getitem__), max(totals, key=totals.__getitem__)
        section.findings.append(
            f"The conditions had unequal numbers of evaluations, from {totals[fewest]:,.0f} a run "
            f"for {fewest} to {totals[most]:,.0f} for {most}. So the learning curves are also "
            "drawn against evaluations."
        )


def evaluations_of(data: ReportData, condition: Any) -> list[Evaluations]:
    """Of each stage; empty if they are unknown."""
    if (program := data.manifest.programs.get(condition.name)) and program.evaluations:
        return [Evaluations(*one).in_stage(n) for n, one in enumerate(program.evaluations)]
    is_known = not condition.algorithm.is_foreign
    return [*map(condition.evaluations.in_stage, range(len(condition.stages)))] if is_known else []


def spent_by_stage(data: ReportData, condition: Any) -> list[float]:
    """A run's mean number of evaluations in each stage; empty if they are unknown."""

    def generations(number: int) -> float:
        if condition.stages[number].until is None:
            return condition.stages[number].generations
        return data.by_condition[condition.name][f"stage_{number}_generations"].mean()

    return [
        float(counts.by(generations(number), condition.stages[number]))
        for number, counts in enumerate(evaluations_of(data, condition))
    ]


def unequal_totals(data: ReportData) -> dict[str, float]:
    """Each condition's evaluations in a run, if any two differ by more than a generation's."""
    known = [condition for condition in data.conditions if evaluations_of(data, condition)]
    totals = {condition.name: sum(spent_by_stage(data, condition)) for condition in known}
    if len(totals) < 2:
        return {}
    generation = min(stage.later for c in known for stage in evaluations_of(data, c))
    return totals if max(totals.values()) - min(totals.values()) >= generation else {}
