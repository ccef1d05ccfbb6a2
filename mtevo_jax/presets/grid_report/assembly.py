"""Put a grid study's report together."""

from typing import Any

from mtevo_jax.presets.grid_report.damage import damage_section
from mtevo_jax.presets.grid_report.differences import differences_section
from mtevo_jax.presets.grid_report.dynamics import dynamics_section
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.presets.grid_report.gallery import paths_section, setting_section
from mtevo_jax.presets.grid_report.learning import learning_section
from mtevo_jax.presets.grid_report.quality import quality_section
from mtevo_jax.presets.grid_report.ruggedness import ruggedness_section
from mtevo_jax.presets.grid_report.verdict import verdict
from mtevo_jax.presets.grid_report.wiring import wiring_section
from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.report.document import Cell, Report, Section, Table
from mtevo_jax.report.wording import counted
from mtevo_jax.results.manifest import Manifest

SECTIONS = [
    quality_section,
    differences_section,
    learning_section,
    setting_section,
    paths_section,
    ruggedness_section,
    damage_section,
    wiring_section,
    dynamics_section,
]
MOST_GAPS = 8


def build_report(evidence: Evidence, unread: list[str]) -> Report:
    """`unread` says which analyses lacked a file."""
    study, done = evidence.study, len(evidence.runs)
    summary = (
        f"{counted(done, 'run')} of {counted(len(evidence.conditions), 'condition')} in the grid "
        f"world, with seed {study.seed}."
    )
    about = _study_section(evidence)
    if done < (planned := len(study.conditions) * study.replicates):
        about.gaps.append(
            f"The study is unfinished: runs.csv has {done} of its {counted(planned, 'run')}."
        )
    unread = list(dict.fromkeys(unread))
    about.gaps += unread[:MOST_GAPS]
    if len(unread) > MOST_GAPS:
        about.gaps.append(f"Nor could {len(unread) - MOST_GAPS} more, for the like reasons.")
    if not done:
        return Report(study.name, summary, None, [about])
    sections = [*(build(evidence) for build in SECTIONS), about]
    return Report(study.name, summary, verdict(evidence), sections)


def _study_section(evidence: Evidence) -> Section:
    manifest, conditions = Manifest.load(evidence.folder.manifest_path), evidence.study.conditions
    settings = [_settings(condition) for condition in conditions]
    shared = {k: v for k, v in settings[0].items() if all(other[k] == v for other in settings)}
    rows: list[dict[str, Cell]] = [
        {
            "Condition": condition.name,
            "Stages": ", then ".join(f"{s.task} for {s.generations:,}" for s in condition.stages),
            **{key: value for key, value in own.items() if key not in shared},
        }
        for condition, own in zip(conditions, settings, strict=True)
    ]
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return Section(
        "The study",
        [
            Table(
                "conditions",
                "The conditions, their generations, and what else sets them apart.",
                rows,
            ),
            Table(
                "settings",
                "What they share.",
                [{"Setting": k, "Value": v} for k, v in shared.items()],
            ),
            f"Run with {versions} ({manifest.device}).",
        ],
    )


def _settings(condition: GridCondition) -> dict[str, str]:
    def text(value: Any) -> str:
        return "from a file" if isinstance(value, dict) else str(value)

    tables = {
        name: table for name, table in condition.model_dump().items() if isinstance(table, dict)
    }
    return {"method": condition.method} | {
        f"{name}.{key}": text(value)
        for name, table in tables.items()
        for key, value in table.items()
    }
