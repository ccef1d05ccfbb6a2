"""A user's own code in a study: it is swept, resumed and reported, and never run from a folder."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.runner import training
from mtevo_jax.worlds.grid.network import Network
from tests.support import oracle
from tests.support.browser import text_of
from tests.support.samples import ROOT, read
from tests.support.studies import Here, stopping_after


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


@pytest.mark.slow
def test_the_third_task_script_runs_outside_the_checkout(examples, mtevo):
    text = (examples / "third_task.py").read_text()
    assert len(text.splitlines()) <= 40
    assert [line for line in text.splitlines() if "import" in line] == ["import mtevo_jax as mt"]
    shorter = text.replace(
        '"generations": 1000,', '"generations": 200, "report": {"champions": 2},'
    )
    (examples / "third_task.py").write_text(shorter)
    subprocess.run([sys.executable, "third_task.py"], cwd=examples, check=True)

    folder = examples / "results/third-task"
    runs = mt.load_results(folder).runs
    assert runs.groupby("condition").size().tolist() == [10] * 3
    assert runs.train.to_numpy() == pytest.approx(
        (runs.train_climb + runs.train_avoid + runs.train_eat) / 3, abs=1e-6
    )
    eating = mt.load_results(folder).history("eat-first").query("stage == 0").groupby("generation")
    assert eating.best_eat.mean().iloc[-1] > 2 * eating.best_eat.mean().iloc[0]
    assert "eat-first minus together" in text_of(folder)
    assert (folder / "tables/validation-eat.csv").exists()

    # With the smell off, the champion is an ordinary network, which needs no code.
    run = runs.query("condition == 'eat-last'").iloc[0]
    network = Network.load(folder / run.stage_0_champion)
    assert (network.own_senses, len(network.weights[0])) == ({"eat": 8}, 51)
    done = mtevo(
        "evaluate", folder / run.stage_0_champion, folder / run.stage_0_scenario, "--task", "both"
    )
    history = mt.load_results(folder).history("eat-last").query("replicate == 0 and stage == 0")
    assert float(done.stdout.split()[1]) == pytest.approx(history.best.iloc[-1], abs=1e-6)


@pytest.mark.slow
def test_an_own_problem_is_swept_resumed_and_reported_without_its_code(examples, mtevo, request):
    study = load_study(examples / "own-problem.toml").adjusted(replicates=2, generations=40)
    Here().run_study(study, examples / "whole")
    request.getfixturevalue("brief_jobs")
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            Here(stopping_after(45), batch_size=2).run_study(study, examples / "parts")
        training._in_progress.clear()
    Here().run_study(study, examples / "parts")
    whole, parts = (mt.load_results(examples / name) for name in ("whole", "parts"))
    pd.testing.assert_frame_equal(whole.runs, parts.runs, rtol=1e-5)
    pd.testing.assert_frame_equal(whole.history(), parts.history(), rtol=1e-5)

    early = whole.runs.query("condition == 'smooth-first step=0.3'").iloc[0]
    first = whole.history(early.condition).query("replicate == 0 and stage == 0").best
    assert len(first) - 1 == early.stage_0_generations < 40
    assert first.iloc[-2] < -0.5 <= first.iloc[-1]
    assert early["evolver.step"] == 0.3

    (examples / "own_problem.py").write_text("open('ran', 'w')")
    assert mtevo("report", examples / "whole").returncode == 0
    assert "Stages that end at a score" in text_of(examples / "whole")
    assert not list(examples.parent.rglob("ran"))
    assert str(examples) not in (examples / "whole/manifest.json").read_text()


def test_a_fault_in_own_code_is_found_before_a_folder_is_made(examples, mtevo):
    code = examples / "own_problem.py"
    code.write_text(code.read_text().replace("(genomes**2)", "(genoms**2)"))
    done = mtevo("run", examples / "own-problem.toml", "--out", "out", "--workers", 1)
    assert done.returncode == 2
    assert "failed in evaluate, at line 18 of own_problem.py: NameError" in done.stderr
    assert not (examples.parent / "out").exists()


@pytest.mark.slow
def test_own_operators_are_swept_on_uneven_islands(examples):
    study = examples / "own-operators.toml"
    text = study.read_text().replace("[ga]", "network.hidden = 1\n[ga]\npopulation = 10")
    study.write_text(text)
    backend = Here().run_study(
        load_study(study).adjusted(replicates=1, generations=60), examples / "out"
    )
    assert len({job.batch.programs for job in backend.jobs}) == 1
    best = mt.load_results(examples / "out").history().groupby("condition").best
    assert (best.last() > best.first()).all()
    assert best.last().nunique() == 3


@pytest.mark.slow
def test_the_front_is_stored_with_its_networks_and_reported(tmp_path, mtevo):
    study = {
        "replicates": 2,
        "generations": 100,
        "stages": "both",
        "conditions": [{"name": "front", "ga": {"select": "NSGA-II"}}, {"name": "weighted"}],
    }
    Here().run_study(load_study(study), tmp_path / "out")
    run = mt.load_results(tmp_path / "out").runs.iloc[0]
    members, scenario = (
        read(tmp_path / "out" / run.front)["members"],
        read(tmp_path / "out" / run.train_scenario),
    )
    points = [[one["scores"][part] for part in ("climb", "avoid")] for one in members]
    assert len(points) > 1
    assert run.hypervolume == pytest.approx(mt.hypervolume(points))
    for member, point in zip(members, points, strict=True):
        expected = oracle.evaluate(member["genome"], scenario, "both")
        assert point == pytest.approx([expected["climb"], expected["avoid"]], abs=1e-6)
    assert mtevo("report", "out", "--champions", 1).returncode == 0
    table = pd.read_csv(tmp_path / "out/tables/hypervolume.csv")
    assert table["Points of"].tolist() == ["front", "the other champions together"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ga.select = 'turnament'", "Did you mean 'tournament'"),
        ("ga.select = 'absent.py:f'", "there is no file"),
        ("ga.select = 'own_operators.py:truncaton'", "Did you mean 'truncation'"),
        ("ga.select = 'no_such_package:f'", "cannot be imported"),
        ("ga.mutate = {rate = 0.1}", "names no code"),
        ("tasks.climb = 'own_operators.py:star'", "the name 'climb' is taken"),
        ("mixes.m = {climb = 1, eat = 1}", "there is no task 'eat'"),
        ("mixes.m = {climb = 0}", "every weight"),
        ("robots = 51", "two controllers each"),
    ],
)
def test_a_bad_reference_is_refused(examples, text, cause):
    (examples / "s.toml").write_text(f"stages = 'both'\n{text}")
    with pytest.raises(mt.InputError, match=cause):
        load_study(examples / "s.toml")
