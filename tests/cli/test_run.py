"""`mtevo run` from end to end, on a short version of the curriculum preset."""

import shutil

import pandas as pd
import pytest

from mtevo_jax.results.folder import ResultsFolder
from tests.support import oracle
from tests.support.samples import read, run_mtevo, snapshot

SHORT = ["run", "curriculum", "--replicates", 2, "--generations", 40, "--no-report"]
SETS = ["train", "validation_1", "validation_2", "validation_3"]

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("short curriculum")]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("run")
    return run_mtevo(*SHORT, "--workers", 2, cwd=home), home / "results" / "curriculum"


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[1], tmp_path / "results" / "curriculum")


def test_the_table_goes_to_stdout_and_progress_to_stderr(finished):
    done, folder = finished
    train = pd.read_csv(folder / "runs.csv").query("condition == 'joint'").train
    (line,) = (line for line in done.stdout.splitlines() if line.startswith("joint"))
    assert line.split()[1:4] == ["2", f"{train.mean():.3f}", f"({train.std():.3f})"]
    assert "6 runs on 2 workers" in done.stderr
    assert not (folder / "report.html").exists()
    assert not (folder / "analyses").exists()


def test_the_oracle_confirms_every_figure_from_the_stored_files(folder):
    runs = pd.read_csv(folder / "runs.csv")
    names = ["avoid-first", "climb-first", "joint"]
    assert list(zip(runs.condition, runs.replicate, strict=True)) == [
        (c, n) for c in names for n in (0, 1)
    ]
    for _, run in runs.iterrows():
        for name in SETS:
            files = read(folder / run.champion), read(folder / run[f"{name}_scenario"])
            expected = oracle.evaluate(*files, "both")
            assert [run[name], run[f"{name}_climb"], run[f"{name}_avoid"]] == pytest.approx(
                [expected["quality"], expected["climb"], expected["avoid"]], abs=1e-6
            )


def test_the_history_ends_each_stage_on_its_stored_champion(folder):
    runs, history = pd.read_csv(folder / "runs.csv"), pd.read_parquet(folder / "history")
    stages = history.groupby(["condition", "replicate", "stage"])
    assert stages.generation.apply(list).tolist() == [list(range(41))] * 10
    best = stages.best.last()
    for _, run in runs.query("condition != 'joint'").iterrows():
        files = read(folder / run.stage_0_champion), read(folder / run.stage_0_scenario)
        first = oracle.evaluate(*files, run.condition.removesuffix("-first"))["quality"]
        assert best[run.condition, run.replicate].tolist() == pytest.approx(
            [first, run.train], abs=1e-6
        )


def test_a_replicates_conditions_share_its_scenario_files(folder):
    runs = pd.read_csv(folder / "runs.csv")
    assert runs.groupby("replicate").train_scenario.nunique().tolist() == [1, 1]
    assert runs.train_scenario.nunique() == 2


def test_the_manifest_has_every_default_filled_in(folder):
    manifest = read(folder / "manifest.json")
    assert manifest["format_version"] == 4
    assert {"mtevo-jax", "jax", "jaxlib"} <= manifest["versions"].keys()
    joint = manifest["study"]["conditions"][0]
    assert joint["stages"] == [
        {"task": "both", "generations": 40, "until": None, "cycle": None, "every": None}
    ]
    assert (joint["ga"]["mutation_rate"], joint["arena"]["danger_share"]) == (0.01, 0.375)


def test_one_worker_and_piecemeal_commands_give_the_same_results(finished, mtevo, tmp_path):
    one = "--workers", 1, "--out", "parts"
    assert mtevo(*SHORT, *one, "--only", "joint", "--replicates", 1).returncode == 0
    assert "5 runs on 1 worker" in mtevo(*SHORT, *one).stderr
    assert (tmp_path / "parts/runs.csv").read_bytes() == (finished[1] / "runs.csv").read_bytes()
    assert pd.read_parquet("parts/history").equals(pd.read_parquet(finished[1] / "history"))


@pytest.mark.parametrize("extra", [[], ["--only", "joint", "--replicates", 1]])
def test_running_again_is_no_error_and_changes_nothing(folder, mtevo, extra):
    before = snapshot(folder)
    done = mtevo(*SHORT, *extra)
    assert done.returncode == 0
    assert "already holds" in done.stderr
    assert "worker" not in done.stderr
    assert snapshot(folder) == before


def test_a_run_that_lost_a_file_is_done_again(folder, mtevo):
    before = snapshot(folder)
    (folder / "runs/joint/001/champion.json").unlink()
    assert "1 run on 1 worker" in mtevo(*SHORT).stderr
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ([*SHORT, "--seed", 1], "seed is 0 there, and 1 here"),
        ([*SHORT, "--generations", 39], "generations is 40 there, and 39 here"),
        ([*SHORT, "--generations", 41], "Only a last stage can be extended"),
        (["run", "single-tasks"], "name is 'curriculum' there, and 'single-tasks' here"),
        (["run", "curriculum.toml"], "conditions.joint.ga.population is 100 there, and 9 here"),
    ],
)
def test_other_results_are_never_overwritten(folder, mtevo, tmp_path, command, cause):
    (tmp_path / "curriculum.toml").write_text(
        'generations = 40\nconditions = [{name = "joint", stages = ["both"], ga.population = 9}]'
    )
    before = snapshot(folder)
    done = mtevo(*command, "--out", folder)
    assert done.returncode == 2
    assert cause in done.stderr
    assert snapshot(folder) == before


def test_a_folder_of_other_files_is_left_alone(mtevo, tmp_path):
    (tmp_path / "runs.csv").write_text("precious")
    for out, cause in [
        (".", "holds no manifest.json"),
        ("runs.csv", "is a file"),
        ("runs.csv/x", "cannot write"),
    ]:
        done = mtevo(*SHORT, "--out", out)
        assert done.returncode == 2
        assert cause in done.stderr
    assert snapshot(tmp_path) == {tmp_path / "runs.csv": b"precious"}


def test_a_folder_in_use_is_refused(folder, mtevo):
    with ResultsFolder(folder).locked():
        done = mtevo(*SHORT, "--out", folder)
    assert done.returncode == 2
    assert "in use" in done.stderr


def test_a_different_study_takes_the_next_default_folder_and_its_names_stay_text(
    folder, mtevo, tmp_path
):
    (tmp_path / "curriculum.toml").write_text(
        "replicates = 1\ngenerations = 2\nnetwork.hidden = 0\nga.population = 3\n"
        'conditions = [{name = "=1+1", stages = "climb"}, {name = "../x, y", stages = "climb"}]'
    )
    before = snapshot(folder)
    assert mtevo("run", "curriculum.toml", "--workers", 1, "--no-report").returncode == 0
    assert snapshot(folder) == before
    second = folder.with_name("curriculum-2")
    runs = pd.read_csv(second / "runs.csv")
    assert runs.condition.tolist() == ["../x, y", "'=1+1"]
    assert all((second / path).resolve().is_relative_to(second / "runs") for path in runs.champion)
    assert runs.train_avoid.isna().all()
    assert set(pd.read_parquet(second / "history").condition) == {"../x, y", "=1+1"}
    assert (
        "already holds 1 run"
        in mtevo("run", "curriculum.toml", "--only", "../x, y", "--no-report").stderr
    )
