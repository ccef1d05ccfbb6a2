"""Results folders with made-up scores, and what their reports say."""

import numpy as np
import pandas as pd

from mtevo_jax.api.loading import load_study, paper_of, stored_study
from mtevo_jax.report.assembly import build_report
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Table
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.results.records import FinishedRun, Outcome, StoredAnalysis
from tests.support.samples import ROOT

EXAMPLE = ROOT / "examples" / "own_problem.py"


def own_study(conditions, **settings):
    """`conditions` has each one's own settings by its name; a list of names stands for none."""
    table = conditions if isinstance(conditions, dict) else {name: {} for name in conditions}
    return load_study(
        {
            "world": "own",
            "generations": 2,
            "evolver": f"{EXAMPLE}:HillClimbers",
            "tasks": {"easy": f"{EXAMPLE}:Rastrigin", "hard": f"{EXAMPLE}:Rastrigin"},
            "conditions": [{"name": n, "stages": ["hard"], **own} for n, own in table.items()],
            **settings,
        }
    )


def plant(path, study, scores):
    """`scores` has each condition's runs by its name. Every column of a run gets its one score."""
    study = study.adjusted(replicates=max(map(len, scores.values())), only=list(scores))
    manifest = Manifest(study=study.model_dump(), versions={}, device="cpu")
    (path / "manifest.json").write_text(manifest.to_json())
    columns = score_columns(study)
    rows = [
        {"condition": name, "replicate": n} | dict.fromkeys(columns, float(score))
        for name, runs in scores.items()
        for n, score in enumerate(runs)
    ]
    runs = pd.DataFrame(rows)
    if study.world == "own":
        validated = [condition.name for condition in study.conditions if condition.world.validation]
        runs["validation"] = runs.validation.where(runs.condition.isin(validated))
    for condition in study.conditions:
        for number, stage in enumerate(condition.stages):
            if stage.until is not None:
                runs[f"stage_{number}_generations"] = stage.generations
    runs.to_csv(path / "runs.csv", index=False)
    return read_data(ResultsFolder(path), study)


def score_columns(study):
    """Those of the study's runs, with the grid's part scores."""
    columns = [name for name in study.columns if not name.startswith("stage_")]
    parts = [f"{name}_{part}" for name in columns for part in ("climb", "avoid")]
    return columns + parts * (study.world == "grid")


def read_data(folder, study=None):
    study = study or stored_study(folder)
    return ReportData.read(folder, study, paper_of(study))


def report_of(data):
    return build_report(data)


def add_history(folder, name, replicate, best, along=None, **others):
    """`best` has a row for each stage. Every other column of a history gets the same values.

    `others` are further columns, and `along` has those of its validation along the way.
    """
    columns = ["best", "mean", "species", "hidden_nodes", "links"]
    history = {
        "stage": np.repeat(np.arange(len(best)), list(map(len, best))),
        "generation": np.concatenate([np.arange(len(stage)) for stage in best]),
        **dict.fromkeys(columns, np.concatenate(best).astype(float)),
        **others,
    }
    folder.add([FinishedRun(name, replicate, Outcome({}, {}, {}), history, validation=along)], {})


def store(data, kind, condition, results):
    for replicate, result in enumerate(results):
        StoredAnalysis("", result).save(data.folder.analysis_path(kind, condition, replicate))


def said(*sections):
    """Their findings as one text, and their gaps as another."""
    return tuple(
        "\n".join(line for section in sections for line in getattr(section, part))
        for part in ("findings", "gaps")
    )


def answer_of(section):
    """What a paper's section says: its sentences for the opening, and then its findings."""
    return " ".join([*section.answer, *section.findings])


def verdicts(*sections):
    """Their rows in the table of all comparisons: each verdict by its measure and comparison."""
    rows = (row for section in sections for row in section.verdicts)
    return {(row["Measure"], row["Comparison"]): row["Verdict"] for row in rows}


def tables(*sections):
    blocks = (block for section in sections for block in section.blocks)
    return {b.name: pd.DataFrame(b.rows) for b in blocks if isinstance(b, Table) and b.rows}
