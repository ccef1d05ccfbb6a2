"""What every report has round its world's sections: a summary, and the study's settings."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.report.document import Cell, Report, Section, Table
from mtevo_jax.report.wording import counted
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.study.settings import Condition

E = TypeVar("E", bound=FolderEvidence)

MOST_GAPS = 8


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
    if done < (planned := len(study.conditions) * study.replicates):
        about.gaps.append(
            f"The study is unfinished: runs.csv has {done} of its {counted(planned, 'run')}."
        )
    unread = list(dict.fromkeys(unread))
    about.gaps += unread[:MOST_GAPS]
    if len(unread) > MOST_GAPS:
        about.gaps.append(f"And {len(unread) - MOST_GAPS} more could not be examined.")
    if not done:
        return Report(study.name, summary, None, [about])
    return Report(study.name, summary, verdict(evidence), [*(s(evidence) for s in sections), about])


def _study_section(evidence: FolderEvidence) -> Section:
    manifest, conditions = Manifest.load(evidence.folder.manifest_path), evidence.study.first_phase
    settings = [_settings(condition) for condition in conditions or evidence.study.conditions]
    shared = {k: v for k, v in settings[0].items() if all(other[k] == v for other in settings)}
    shared.pop("Condition", None)
    rows: list[dict[str, Cell]] = [
        {k: v for k, v in own.items() if k not in shared} for own in settings
    ]
    common: list[dict[str, Cell]] = [
        {"Setting": key, "Value": value} for key, value in shared.items()
    ]
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return Section(
        "The study",
        [
            Table("conditions", "The conditions, and what sets them apart.", rows),
            Table("settings", "What they share.", common),
            f"Run with {versions} ({manifest.device}).",
        ],
    )


def _settings(condition: Condition) -> dict[str, str]:
    def text(value: Any) -> str:
        return "from a file" if isinstance(value, dict) else "" if value is None else str(value)

    stages = ", then ".join(f"{stage.task} for {stage.generations:,}" for stage in condition.stages)
    settings = {"Condition": condition.name, "stages": stages}
    for name, value in condition.model_dump(exclude={"name", "generations", "stages"}).items():
        table = (
            {f"{name}.{key}": v for key, v in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
        settings |= {key: text(one) for key, one in table.items()}
    return settings
