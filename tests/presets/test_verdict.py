"""The findings follow the data: planted effects, in folders with nothing but a table."""

import numpy as np
import pandas as pd
import pytest

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.presets.catalogue import is_preset, load_study
from mtevo_jax.presets.grid_report.differences import differences_section
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.presets.grid_report.verdict import verdict
from mtevo_jax.presets.grid_study import GridStudy
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.manifest import Manifest


@pytest.fixture
def planted(tmp_path):
    def plant(effects, replicates=10, preset="curriculum"):
        rng = np.random.default_rng(0)
        study = load_study(preset).adjusted(replicates=replicates, only=list(effects))
        manifest = Manifest(study=study.model_dump(), versions={}, device="cpu")
        (tmp_path / "manifest.json").write_text(manifest.to_json())
        luck = rng.uniform(0.2, 0.7, replicates)  # far larger than the effects, but shared
        rows = [
            {"condition": name, "replicate": n}
            | dict.fromkeys(GridStudy.scores, luck[n] + effect + rng.normal(0, 0.005))
            for name, effect in effects.items()
            for n in range(replicates)
        ]
        pd.DataFrame(rows).to_csv(tmp_path / "runs.csv", index=False)
        return Evidence.read(ResultsFolder(tmp_path))

    return plant


@pytest.mark.parametrize(
    ("effects", "replicates", "outcome"),
    [
        ((0, 0, 0.05), 10, "That held here."),
        ((0, 0.05, 0.05), 10, "only in part: avoid-first is shown to beat joint alone"),
        ((0, 0, 0), 10, "not reproduced"),
        ((0.05, 0, 0), 10, "did not hold here: avoid-first is significantly behind joint."),
        ((0, 0, 0.05), 6, "cannot test that"),
        ((0, 0, 0.05), 1, "cannot test that"),
    ],
)
def test_the_verdict_on_the_papers_claim(planted, effects, replicates, outcome):
    names = ["joint", "climb-first", "avoid-first"]
    assert outcome in verdict(planted(dict(zip(names, effects, strict=True)), replicates))


def test_the_verdict_on_juxtaposition(planted):
    text = verdict(planted({"juxtaposed": -0.1, "joint": 0}, preset="juxtaposed"))
    assert "That held here. In validation, joint less juxtaposed is +0.1" in text


def test_findings_name_the_direction_and_gaps_name_the_reason(planted):
    effects = {"joint": 0.1, "avoid-first": 0}
    assert "avoid-first is behind joint" in differences_section(planted(effects)).findings[0]
    few = differences_section(planted(effects, 3))
    assert few.findings == []
    assert "no result could be significant with only 3 replicates" in few.gaps[0]


def test_only_a_presets_own_settings_count_as_the_preset():
    study = load_study("curriculum").adjusted(generations=7, replicates=2, seed=9, only=["joint"])
    assert is_preset(study)
    assert not is_preset(study.model_copy(update={"name": "mine"}))
    changed = study.model_dump()
    changed["conditions"][0]["ga"]["population"] = 50
    assert not is_preset(GridStudy.model_validate(changed))


@pytest.mark.parametrize("marks", [{}, {",": " ;", ".": ","}, {",": "\t"}])
def test_a_table_saved_by_a_spreadsheet_reads_the_same(planted, tmp_path, marks):
    clean = planted({"joint": 0, "avoid-first": 0})
    header, *rows = (tmp_path / "runs.csv").read_text().splitlines()
    lines = ["My runs", header.upper(), "", *reversed(rows), "," * header.count(",")]
    (tmp_path / "runs.csv").write_text(
        "\r\n".join(lines).translate(str.maketrans(marks)), "utf-8-sig"
    )
    assert Evidence.read(clean.folder).runs.equals(clean.runs)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("train,", "trained,", "its header has no column 'train'"),
        ("joint,1,", "joint,0,", "row 2: replicate is 0, which its condition has twice"),
        ("joint,1,", "jont,1,", "row 2: condition is 'jont'"),
        ("joint,1,0.", "joint,1,x", "row 2: train is 'x"),
        ("joint,1,0.", "joint,1,0,", "not a UTF-8 table"),
    ],
)
def test_a_damaged_table_is_refused_with_the_cause(planted, tmp_path, old, new, cause):
    folder = planted({"joint": 0}).folder
    folder.table_path.write_text(folder.table_path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        Evidence.read(folder)
