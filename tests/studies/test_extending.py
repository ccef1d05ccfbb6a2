"""A finished run that is given more generations is the longer run."""

import shutil

import pandas as pd
import pytest

import mtevo_jax as mt
from examples.own_problem import HillClimbers, Rastrigin
from mtevo_jax.api.loading import load_study
from mtevo_jax.inputs.errors import OtherResults
from mtevo_jax.report.data import ReportData
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner.batches import keeps_a_state
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.study.study import unfinished
from tests.support.samples import read
from tests.support.studies import (
    STORED,
    Here,
    assert_same_results,
    do_job,
    needs_evosax,
    stopping_after,
)

OWN = {"world": "own", "tasks": {"t": Rastrigin}, "evolver": HillClimbers, "stages": "t"}
GRID = {"stages": "both", "ga": {"population": 8}, "network": {"hidden": 2}}


def study(keys, generations, replicates=2):
    return load_study(keys | {"name": "s", "generations": generations, "replicates": replicates})


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def slow(keys, name, *marks):
    return pytest.param(keys, id=name, marks=[pytest.mark.slow, *marks])


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param(OWN, id="own"),
        slow(OWN | {"stages": [{"task": "t", "until": -55.0}], "validate_every": 3}, "until"),
        slow(GRID | {"stages": [{"task": "climb", "generations": 2}, "both"]}, "two-stages"),
        slow(
            GRID | {"stages": [{"cycle": ["climb", "avoid"], "every": 5}], "validate_every": 4},
            "cycle",
        ),
        slow(
            GRID | {"evolver": {"evosax": "CMA_ES", "population": 8}, "ga": None},
            "es",
            needs_evosax,
        ),
    ],
)
def test_the_folder_is_that_of_the_longer_study(keys, tmp_path):
    keys = {key: value for key, value in keys.items() if value is not None}
    keys |= {"network": {"layers": []}} if "evosax" in str(keys.get("evolver")) else {}
    Here(batch_size=2).run_study(study(keys, 7), tmp_path / "extended")
    backend = Here(batch_size=2).run_study(study(keys, 13), tmp_path / "extended")
    assert backend.counts["resumed"] == 2
    assert backend.said == ["Extending 2 shorter runs."]
    Here(batch_size=2).run_study(study(keys, 13), tmp_path / "afresh")
    carried, afresh = (files_of(tmp_path / name) for name in ("extended", "afresh"))
    assert {path.parts[0] for path in carried.keys() ^ afresh.keys()} <= {"scenarios"}
    differing = {path.parts[0] for path in afresh if afresh[path] != carried[path]}
    assert differing <= {"manifest.json", "states"}
    manifests = [read(tmp_path / name / "manifest.json") for name in ("extended", "afresh")]
    assert manifests[0]["study"] == manifests[1]["study"]


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [2, 4])
def test_a_stop_in_the_middle_loses_nothing(jobs, tmp_path, brief_jobs):
    Here().run_study(study(OWN, 2), tmp_path / "extended")
    before = mt.load_results(tmp_path / "extended").runs
    with pytest.raises(KeyboardInterrupt):
        Here(stopping_after(jobs)).run_study(study(OWN, 4), tmp_path / "extended")
    runs = mt.load_results(tmp_path / "extended").runs
    if jobs == 2:  # no longer run is finished, so it is still the shorter study's folder
        pd.testing.assert_frame_equal(runs, before)
        assert Here().run_study(study(OWN, 2), tmp_path / "extended").jobs == []
    else:
        assert runs.stopped_at.fillna(0).tolist() == [0, 2]
        assert runs.best[1] == before.best[1]
        data = ReportData.read(ResultsFolder(tmp_path / "extended"), study(OWN, 4))
        assert data.runs.replicate.tolist() == [0]
        assert "1 of its 2 runs have their full length" in unfinished(data.study, data.folder, 1)
    backend = Here().run_study(study(OWN, 4), tmp_path / "extended")
    assert len(backend.jobs) < 6
    Here().run_study(study(OWN, 4), tmp_path / "afresh")
    assert_same_results(tmp_path / "extended", tmp_path / "afresh")


@pytest.mark.slow
def test_a_table_that_a_kill_left_out_of_date_still_opens(tmp_path, monkeypatch):
    Here().run_study(study(OWN, 2), tmp_path)
    tables, add = [], ResultsFolder.add

    def adding(folder, *given):
        tables.append((tmp_path / "runs.csv").read_bytes())
        return add(folder, *given)

    monkeypatch.setattr(ResultsFolder, "add", adding)
    Here().run_study(study(OWN, 9), tmp_path)
    finished = mt.load_results(tmp_path).runs
    (tmp_path / "runs.csv").write_bytes(tables[0])
    pd.testing.assert_frame_equal(mt.load_results(tmp_path).runs, finished)


@pytest.mark.slow
@pytest.mark.parametrize("harm", ["deleted", "cut", "history"])
def test_a_run_with_no_sound_state_starts_again(harm, tmp_path):
    Here().run_study(study(OWN, 2, 1), tmp_path / "extended")
    (path,) = (tmp_path / "extended" / ("history" if harm == "history" else "states")).iterdir()
    if harm == "deleted":
        path.unlink()
    else:
        content = path.read_bytes()
        path.write_bytes(content[:50] if harm == "cut" else content[:50] + bytes(9) + content[59:])
    backend = Here().run_study(study(OWN, 4, 1), tmp_path / "extended")
    assert backend.jobs[0].checkpoint is None
    Here().run_study(study(OWN, 4, 1), tmp_path / "afresh")
    assert_same_results(tmp_path / "extended", tmp_path / "afresh")


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_releases_runs_start_again_and_stay_until_they_are_replaced(version, tmp_path):
    folder = shutil.copytree(STORED / f"format-{version}/grid-jax-0.10.2", tmp_path / "old")
    longer = load_study(STORED / "grid.toml")
    (condition,) = longer.conditions
    longer = longer.replaced("", conditions=[condition.with_last_length(condition.last_length + 5)])
    before, seen = (folder / "runs.csv").read_bytes(), []

    def watching(job):
        seen.append(([*backend.said], (folder / "runs.csv").read_bytes()))
        return do_job(job)

    (backend := Here(watching)).run_study(longer, folder)
    assert seen[0][0][0].startswith("No last state was kept of")
    assert seen[0][1] == before
    Here().run_study(longer, tmp_path / "afresh")
    assert_same_results(folder, tmp_path / "afresh")


@pytest.mark.parametrize(
    ("keys", "generations", "replicates", "error", "cause"),
    [
        ({"stages": ["t", "t"]}, 3, 2, mt.InputError, "stage 0 of s had 2 generations, and would"),
        ({}, 3, 1, mt.InputError, "Give --replicates 2"),
        ({}, 1, 2, OtherResults, "generations is 2 there, and 1 here"),
    ],
)
def test_what_cannot_be_exact_is_refused(keys, generations, replicates, error, cause, tmp_path):
    Here().run_study(study(OWN | keys, 2), tmp_path)
    before = files_of(tmp_path)
    with pytest.raises(error, match=cause):
        Here().run_study(study(OWN | keys, generations, replicates), tmp_path)
    assert files_of(tmp_path) == before


@pytest.mark.slow
def test_a_second_phase_that_has_been_chosen_is_not_extended(tmp_path):
    keys = OWN | {"second_phase": {"ranks": [1], "robots": [1]}}
    Here().run_study(study(keys, 1), tmp_path)
    with pytest.raises(mt.InputError, match="longer ones might choose otherwise"):
        Here().run_study(study(keys, 2), tmp_path)


def test_only_a_folder_that_is_named_is_extended(tmp_path, capsys):
    Here().run_study(study(OWN, 1), tmp_path / "s")
    assert Preflight(study(OWN, 1), Here()).default_folder(tmp_path).path.name == "s"
    assert Preflight(study(OWN, 2), Here()).default_folder(tmp_path).path.name == "s-2"
    assert "To extend them, name it with --out" in capsys.readouterr().out


@pytest.mark.slow
def test_the_analyses_of_a_replaced_champion_go(tmp_path):
    Here().run_study(study(OWN, 1), tmp_path)
    stale = ResultsFolder(tmp_path).analysis_path("topology", "s", 1)
    stale.parent.mkdir(parents=True)
    stale.write_text("{}")
    Here().run_study(study(OWN, 2), tmp_path)
    assert not stale.exists()


def test_only_many_short_runs_keep_no_state():
    brief, long = (study({"stages": "both"}, n).conditions[0] for n in (1, 47))
    assert (keeps_a_state(brief, 64), keeps_a_state(long, 64)) == (False, True)
    assert keeps_a_state(brief, 63)


@pytest.mark.slow
def test_the_command_gives_the_states_size_and_drops_them(mtevo, tmp_path):
    command = "run", "curriculum", "--only", "joint", "--replicates", 2, "--out", "r", "--no-report"
    assert "Last states:  about 0.1 MB" in mtevo(*command, "--generations", 47, "--dry-run").stdout
    assert mtevo(*command, "--generations", 47).returncode == 0
    assert "Extending 2 shorter" in mtevo(*command, "--generations", 130, "--dry-run").stdout
    done = mtevo(*command, "--generations", 130, "--drop-states")
    assert "2 of them from a checkpoint" in done.stderr
    assert not (tmp_path / "r/states").exists()
    Here().run_study(
        load_study("curriculum").adjusted(only=["joint"], replicates=2, generations=130),
        tmp_path / "afresh",
    )
    assert_same_results(tmp_path / "r", tmp_path / "afresh")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["grid", "neat"])
@pytest.mark.parametrize("version", [3, 4])
def test_a_stored_last_state_extends_its_run(version, name, tmp_path):
    """With the stored seeds, and the validation so far."""
    folder = shutil.copytree(STORED / f"last-states/format-{version}/{name}", tmp_path / "stored")
    longer = load_study(STORED / f"last-states/{name}.toml").adjusted(generations=9)
    backend = Here().run_study(longer, folder)
    assert backend.said == ["Extending 1 shorter run."]
    Here().run_study(longer, tmp_path / "afresh")
    assert_same_results(folder, tmp_path / "afresh")
    carried, afresh = (mt.load_results(one).validation() for one in (folder, tmp_path / "afresh"))
    pd.testing.assert_frame_equal(carried, afresh)
