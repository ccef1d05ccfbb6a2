"""What released versions stored still opens, whole. See `tests/stored/README.md`."""

import shutil
from importlib.util import find_spec

import pandas as pd
import pytest

import mtevo_jax
from mtevo_jax.api.loading import load_study
from mtevo_jax.api.reporting import report_on
from mtevo_jax.results.folder import ResultsFolder
from tests.support.samples import read
from tests.support.studies import STORED, Here, assert_same_results

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tiny studies")]

FOLDERS = sorted(STORED.glob("format-*/*"))


def label(folder):
    return f"{folder.parent.name}/{folder.name}"


@pytest.mark.newest
@pytest.mark.parametrize("stored", FOLDERS, ids=label)
def test_a_stored_folder_opens_and_is_extended(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "folder")
    before = mtevo_jax.load_results(folder)
    runs, history = before.runs, before.history()
    finished = history[history.finished] if len(runs) < 2 else history
    assert len(finished) == len(runs) * (26 if stored.name.startswith("grid") else 13) > 0
    assert history.replicate.unique().tolist() == [0, 1]  # a checkpoint has any other's so far

    study = load_study(STORED / f"{stored.name.partition('-')[0]}.toml")
    backend = Here().run_study(study, folder)
    assert backend.said == []
    assert (backend.counts["skipped"], backend.counts["resumed"]) == (len(runs), 2 - len(runs))
    after = mtevo_jax.load_results(folder)
    pd.testing.assert_frame_equal(after.runs[: len(runs)], runs)
    assert after.runs.replicate.tolist() == [0, 1]
    assert len(
        history.merge(after.history(), on=["replicate", "stage", "generation", "best"])
    ) == len(history)
    assert read(folder / "manifest.json")["versions"] == read(stored / "manifest.json")["versions"]
    if study.world == "grid":
        Here().run_study(study, tmp_path / "afresh")
        assert_same_results(folder, tmp_path / "afresh")


@pytest.mark.parametrize("world", ["grid", "foraging"])
def test_the_oldest_folders_get_their_report(world, tmp_path):
    folder = shutil.copytree(STORED / f"format-1/{world}-jax-0.10.2", tmp_path / "folder")
    page = mtevo_jax.write_report(folder, champions=1, workers=1).read_text()
    assert "2 runs of 1 condition" in page
    assert "could not be examined" not in page


WORLDS = STORED / "worlds"
needs_gymnax = pytest.mark.skipif(find_spec("gymnax") is None, reason="gymnax is not installed")


@pytest.mark.parametrize("name", ["closer", pytest.param("pendulum", marks=needs_gymnax)])
def test_a_folder_that_no_fix_changes_gains_runs(name, tmp_path):
    folder = shutil.copytree(WORLDS / "format-3" / name, tmp_path / "folder")
    study = load_study(WORLDS / f"{name}.toml").adjusted(replicates=2)
    assert Here().run_study(study, folder).counts["skipped"] == 1
    Here().run_study(study, tmp_path / "afresh")
    runs = (mtevo_jax.load_results(one).runs for one in (folder, tmp_path / "afresh"))
    pd.testing.assert_frame_equal(*runs, rtol=1e-5)


@pytest.mark.parametrize("name", ["maze", "noisy"])
def test_a_folder_whose_results_a_fix_changes_opens_but_takes_no_more_runs(name, tmp_path):
    folder = shutil.copytree(WORLDS / "format-3" / name, tmp_path / "folder")
    with pytest.raises(mtevo_jax.InputError, match="from before a fix that changes them"):
        Here().run_study(load_study(WORLDS / f"{name}.toml").adjusted(replicates=2), folder)
    results = mtevo_jax.load_results(folder)
    for run in results.runs.itertuples():
        assert len(results.history(run.condition)) == 4
        for network in [results.champion(run.condition), *results.archive(run.condition).network]:
            assert len(network.step([0] * len(network.senses))) == len(network.actions)
    assert "could not be examined" not in report_on(ResultsFolder(folder), Here()).read_text()
