"""One report for any world: the general sections, then the world's own, then the paper's."""

from collections.abc import Sequence

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.contents import WorldReport
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Cell, Report, Section, Table
from mtevo_jax.report.methods import methods_section, world_of
from mtevo_jax.report.sections.archive import archive_section
from mtevo_jax.report.sections.comparisons import comparisons_section
from mtevo_jax.report.sections.front import front_section
from mtevo_jax.report.sections.learning import learning_section
from mtevo_jax.report.sections.overfitting import overfitting_section
from mtevo_jax.report.sections.scores import scores_section
from mtevo_jax.report.sections.sweep import sweep_section
from mtevo_jax.study.variation import Value, settings_of, varied_settings

GENERAL = (
    scores_section,
    sweep_section,
    comparisons_section,
    front_section,
    archive_section,
    learning_section,
    overfitting_section,
)
MAX_GAPS = 8


def build_report(world: WorldReport, data: ReportData, unread: Sequence[str] = ()) -> Report:
    """`unread` says which analyses could not be made."""
    study, look = data.study, (data.settings.width, data.settings.font_size)
    summary = (
        f"{counted(len(data.runs), 'run')} of {counted(len(data.conditions), 'condition')} in "
        f"{world_of(data)}, with seed {study.seed}."
    )
    if data.unfinished:
        summary += f" {data.unfinished}"
    about, unread = _study_section(data), list(dict.fromkeys(unread))
    about.gaps += unread[:MAX_GAPS]
    if len(unread) > MAX_GAPS:
        about.gaps.append(f"And {len(unread) - MAX_GAPS} more could not be examined.")
    if data.runs.empty:
        return Report(study.name, summary, None, [about], *look)

    sections = [build(data) for build in GENERAL]
    sections += [one.build(one.given(data)) for one in world.sections]
    sections.sort(key=lambda section: not section.leads)
    sections += [build(data) for build in (data.paper.sections if data.paper else ())]
    verdict = data.paper.verdict(data) if data.paper else None
    sections += [methods_section(data, sections), about]
    return Report(study.name, summary, verdict, sections, *look)


def _study_section(data: ReportData) -> Section:
    conditions = data.study.first_phase or data.study.conditions
    varied = varied_settings(conditions)
    rows: list[dict[str, Cell]] = [
        {"Condition": c.name, **{key: _text(values[c.name]) for key, values in varied.items()}}
        for c in conditions
    ]
    shared: dict[str, Value] = {}
    for condition in {c.kinds: c for c in conditions}.values():
        shared |= settings_of(condition)
    common: list[dict[str, Cell]] = [
        {"Setting": key, "Value": _text(value)}
        for key, value in shared.items()
        if key not in varied and value is not None
    ]
    return Section(
        "The study",
        [
            Table("conditions", "The conditions, and what sets them apart.", rows),
            Table("settings", "What they share.", common),
            *_early_endings(data.featured),
        ],
    )


def _early_endings(data: ReportData) -> list[Table]:
    rows: list[dict[str, Cell]] = [
        {
            "Condition": condition.name,
            "Stage": number,
            "Ended early": f"{(ran < stage.generations).sum()} of {len(ran)}",
            "Median generations": f"{ran.median():g}",
        }
        for condition in data.conditions
        for number, stage in enumerate(condition.stages)
        if stage.until is not None
        for ran in [data.by_condition[condition.name][f"stage_{number}_generations"]]
    ]
    caption = (
        "Stages that end at a quality. A run that has ended stays at its last value in the curves."
    )
    return [Table("early-endings", caption, rows)] if rows else []


def _text(value: Value) -> str:
    return "" if value is None else str(value)
