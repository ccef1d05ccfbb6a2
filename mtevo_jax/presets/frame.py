"""What every report has round its world's sections: a summary, and the study's settings."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from mtevo_jax.core.formatting import counted
from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.report.document import Cell, Report, Section, Table
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.study.variation import Value, settings_of, varied_settings

E = TypeVar("E", bound=FolderEvidence)

MAX_GAPS = 8


def frame_report(
    evidence: E,
    sections: Sequence[Callable[[E], Section]],
    verdict: Callable[[E], str | None],
    unread: list[str],
) -> Report:
    """`unread` says which analyses lacked a file."""
    study, done = evidence.study, len(evidence.runs)
    summary = (
        f"{counted(done, 'run')} of {counted(len(evidence.conditions), 'condition')} in the "
        f"{study.world} world, with seed {study.seed}."
    )
    about = _study_section(evidence)
    if evidence.unfinished:
        summary += f" {evidence.unfinished}"
    unread = list(dict.fromkeys(unread))
    about.gaps += unread[:MAX_GAPS]
    if len(unread) > MAX_GAPS:
        about.gaps.append(f"And {len(unread) - MAX_GAPS} more could not be examined.")
    if not done:
        return Report(study.name, summary, None, [about])
    return Report(study.name, summary, verdict(evidence), [*(s(evidence) for s in sections), about])


def _study_section(evidence: FolderEvidence) -> Section:
    manifest = Manifest.load(evidence.folder.manifest_path)
    conditions = evidence.study.first_phase or evidence.study.conditions
    varied = varied_settings(conditions)
    rows: list[dict[str, Cell]] = [
        {"Condition": c.name} | {key: _text(values[c.name]) for key, values in varied.items()}
        for c in conditions
    ]
    common: list[dict[str, Cell]] = [
        {"Setting": key, "Value": _text(value)}
        for key, value in settings_of(conditions[0]).items()
        if key not in varied and value is not None
    ]
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return Section(
        "The study",
        [
            Table("conditions", "The conditions, and what sets them apart.", rows),
            Table("settings", "What they share.", common),
            *_early_endings(evidence.featured),
            f"Run with {versions} ({manifest.device}).",
        ],
    )


def _early_endings(evidence: FolderEvidence) -> list[Table]:
    rows: list[dict[str, Cell]] = [
        {
            "Condition": condition.name,
            "Stage": number,
            "Ended early": f"{(ran < stage.generations).sum()} of {len(ran)}",
            "Median generations": f"{ran.median():g}",
        }
        for condition in evidence.conditions
        for number, stage in enumerate(condition.stages)
        if stage.until is not None
        for ran in [evidence.by_condition[condition.name][f"stage_{number}_generations"]]
    ]
    caption = "Stages that end at a quality. Learning curves hold them at their last value."
    return [Table("early-endings", caption, rows)] if rows else []


def _text(value: Value) -> str:
    return "" if value is None else str(value)
