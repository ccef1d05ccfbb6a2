"""A study can be watched as it runs: by its display, a callback, its history and its report."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.api.reporting import report_on
from mtevo_jax.results.checkpoints import Checkpoint, Checkpoints
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.records import Position
from tests.support.browser import text_of
from tests.support.samples import ROOT
from tests.support.studies import Here, assert_same_results, do_job

pytestmark = [
    pytest.mark.usefixtures("brief_jobs"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

EXAMPLE = ROOT / "examples/own_problem.py"
STUDY = {
    "world": "own",
    "replicates": 2,
    "generations": 3,
    "evolver": f"{EXAMPLE}:HillClimbers",
    "tasks": {"easy": f"{EXAMPLE}:Rastrigin", "hard": f"{EXAMPLE}:Rastrigin"},
    "conditions": [
        {"name": "[b]old", "stages": ["hard"]},
        {"name": "early", "stages": [{"task": "easy", "until": -1e9}, "hard"]},
    ],
}
KEY = ["condition", "replicate", "stage", "generation"]


def in_order(table):
    return table.sort_values(KEY).reset_index(drop=True)


@pytest.mark.parametrize("batch_size", [None, 2])
def test_the_callback_gets_each_generation_once_even_across_a_stop(tmp_path, batch_size):
    stretches = []

    def callback(condition, replicate, rows):
        assert {*zip(rows.condition, rows.replicate, strict=True)} == {(condition, replicate)}
        stretches.append(rows)
        if len(stretches) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Here(batch_size=batch_size).run_study(load_study(STUDY), tmp_path / "a", callback)
    Here(batch_size=batch_size).run_study(load_study(STUDY), tmp_path / "a", callback)
    whole = mt.load_results(tmp_path / "a").history()
    assert len(stretches) == len(whole)
    pd.testing.assert_frame_equal(in_order(pd.concat(stretches)), in_order(whole))
    Here(batch_size=batch_size).run_study(load_study(STUDY), tmp_path / "b")
    assert_same_results(tmp_path / "a", tmp_path / "b")


def test_a_callback_that_is_no_function_is_refused_before_any_work(tmp_path):
    with pytest.raises(mt.InputError, match="callback should be a function"):
        Here().run_study(load_study(STUDY), tmp_path / "out", "print")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("is_terminal", [False, True])
def test_the_display_shows_each_conditions_best_and_mean(tmp_path, monkeypatch, is_terminal):
    screen = io.StringIO()
    monkeypatch.setattr("mtevo_jax.runner.progress.LOG_SECONDS", 0)
    monkeypatch.setattr("mtevo_jax.runner.progress.LIVE_SECONDS", 0)
    monkeypatch.setattr(
        "mtevo_jax.runner.progress.Console",
        lambda **options: Console(file=screen, force_terminal=is_terminal, width=99, **options),
    )
    printed = "\n".join(Here().run_study(load_study(STUDY), tmp_path).printed) + screen.getvalue()
    history = mt.load_results(tmp_path).history()
    ends = history.groupby(KEY[:2]).tail(1).groupby("condition")[["best", "mean"]].mean()
    for name, stage in {"[b]old": "", "early": "stage 1, "}.items():
        best, mean = ends.loc[name]
        assert f"{name}: best {best:.4g}, mean {mean:.4g} (2 runs, {stage}generation 3)" in printed


def test_the_history_and_the_report_of_a_running_study_say_that_it_is_unfinished(tmp_path, capsys):
    seen, pages, opened = [], [], []

    def look_then_work(job):
        opened[:] = opened or [mt.load_results(tmp_path)]
        seen.append(opened[0].history())
        if len(seen) in (3, 10):
            report_on(ResultsFolder(tmp_path), Here())
            pages.append(text_of(tmp_path))
        return do_job(job)

    Here(look_then_work).run_study(load_study(STUDY), tmp_path)
    assert "The study is unfinished: 1 of its 4 runs is finished." in capsys.readouterr().err
    whole = opened[0].history()
    assert (capsys.readouterr().err, "finished" in whole) == ("", False)
    assert [*dict.fromkeys(map(len, seen))] == list(range(len(whole)))
    for table in filter(len, seen):
        assert len(table.merge(whole, on=[*KEY, "best", "mean"])) == len(table)
    assert seen[9].groupby("finished").replicate.nunique().to_dict() == {False: 1, True: 1}
    for page, finished in zip(pages, "01", strict=True):
        assert f"The study is unfinished: {finished} of its 4 runs" in page
        assert re.search("The best fitness so far in 1 run", page)


def test_the_history_follows_runs_that_are_being_extended(tmp_path):
    Here().run_study(load_study(STUDY), tmp_path)
    seen = []

    def look_then_work(job):
        seen.append(mt.load_results(tmp_path).history())
        return do_job(job)

    longer = [{"name": "[b]old", "stages": [{"task": "hard", "generations": 6}]}]
    Here(look_then_work).run_study(load_study(STUDY | {"conditions": longer}), tmp_path)
    last = seen[-1].query("condition == '[b]old'")
    assert not last.duplicated(KEY).any()
    ends = last.groupby("finished").generation.max()
    assert ends[True] == 6 and ends[False] > 3


def test_a_run_whose_files_are_being_replaced_is_not_taken_for_damaged(tmp_path, monkeypatch):
    old, new = tmp_path / "old", tmp_path / "new"
    Here().run_study(load_study(STUDY), old)
    Here().run_study(load_study(STUDY).adjusted(generations=6), new)
    name = "early"
    record, history = f"runs/{name}/000/run.json", f"history/{name}.000.parquet"
    # The writer has replaced the history, and has yet to rename the record's draft.
    shutil.copy(new / history, old / history)
    draft = Path(shutil.copy(new / record, (old / record).with_name(".run.json.draft")))
    monkeypatch.setattr("time.sleep", lambda _: draft.replace(old / record))
    assert ResultsFolder(old).history(name, 0).equals(ResultsFolder(new).history(name, 0))
    assert not draft.exists()


@pytest.mark.parametrize("has_finished", [False, True])
def test_a_checkpoint_may_go_while_it_is_being_read(tmp_path, has_finished):
    def save(generation):
        stage = np.zeros((1, generation + 1), np.int32)
        writer.save(Checkpoint.pack([("a", 0)], Position(0, generation), {"history/stage": stage}))
        writer.release([])

    writer = Checkpoints(tmp_path, (), {})
    save(0)
    reader = Checkpoints(tmp_path, (), {})
    save(1)
    save(2)
    writer.release([("a", 0)] * has_finished)
    assert len(reader.history()) == (0 if has_finished else 3)
