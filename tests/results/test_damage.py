"""Each kind of file in a results folder, damaged in each way: it is made again, or it is named."""

import errno
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.api.reporting import report_on
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.checkpoints import Checkpoints
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.records import (
    FinishedRun,
    Outcome,
    StoredAnalysis,
    load_analysis,
    parse_history,
)
from mtevo_jax.results.table import read_runs
from mtevo_jax.runner.resuming import finished_rows
from tests.support.damage import change_a_digit, flipped
from tests.support.samples import read, snapshot
from tests.support.studies import STORED, Here, assert_same_results

pytestmark = pytest.mark.xdist_group("tiny studies")

STUDY = load_study(STORED / "grid.toml")
NAME = "two stages"
HOME = "runs/two-stages_ff2182b66b/000"
FILES = {
    "history": "history/two-stages_ff2182b66b.000.parquet",
    "champion": f"{HOME}/champion.json",
    "earlier champion": f"{HOME}/stage_0_champion.json",
    "scenario": "scenarios/a119af89ac2678b9.json",
    "record": f"{HOME}/run.json",
}
LOSSES = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": Path.unlink,
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    Here().run_study(STUDY, today := tmp_path_factory.mktemp("today"))
    return {"today": today, "released": STORED / "format-1/grid-jax-0.10.2"}


@pytest.fixture(params=["today", "released"])
def folder(request, originals, tmp_path):
    return shutil.copytree(originals[request.param], tmp_path / "out")


@pytest.fixture
def todays(originals, tmp_path):
    return shutil.copytree(originals["today"], tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("file", FILES)
def test_a_run_with_a_cut_or_missing_file_is_done_again(folder, originals, file, loss):
    LOSSES[loss](folder / FILES[file])
    assert Here().run_study(STUDY, folder).counts["runs"] == (2 if file == "scenario" else 1)
    assert (folder / FILES[file]).read_bytes() == (originals["today"] / FILES[file]).read_bytes()
    assert_same_results(folder, originals["today"])


@pytest.mark.slow
def test_a_dry_run_counts_such_a_run_and_changes_nothing(folder, mtevo):
    LOSSES["cut"](folder / FILES["history"])
    before = snapshot(folder)
    done = mtevo("run", STORED / "grid.toml", "--out", folder, "--dry-run")
    assert re.search(r"To do: +1\n", done.stdout)
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: [],
        lambda record: record | {"scores": None},
        lambda record: record | {"scores": {}},
        lambda record: record | {"scores": record["scores"] | {"train": "high"}},
        lambda record: record | {"files": {"champion": 3}},
        lambda record: record | {"files": {"champion": "manifest.json"}},
    ],
)
def test_json_that_is_no_record_does_not_mark_a_run_as_finished(folder, edit):
    path = folder / FILES["record"]
    path.write_text(json.dumps(edit(read(path))))
    assert list(finished_rows(STUDY, ResultsFolder(folder))) == [(NAME, 1)]


def test_a_changed_score_in_a_record_never_reaches_the_table(todays, originals):
    change_a_digit(todays / FILES["record"])
    assert mt.load_results(todays).runs.equals(mt.load_results(originals["today"]).runs)
    assert Here().run_study(STUDY, todays).counts["runs"] == 1
    assert_same_results(todays, originals["today"])


def test_a_damaged_scenario_is_written_again_by_a_run_that_shares_it(folder, originals):
    change_a_digit(folder / FILES["scenario"])
    shutil.rmtree(folder / HOME)
    Here().run_study(STUDY, folder)
    assert read(folder / FILES["scenario"]) == read(originals["today"] / FILES["scenario"])


def test_line_ends_that_git_has_changed_are_no_damage(folder):
    for path in [*folder.rglob("*.json"), folder / "runs.csv"]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert len(finished_rows(STUDY, ResultsFolder(folder))) == 2
    for name in ("champion", "scenario"):
        assert ResultsFolder(folder).file(FILES[name]) == folder / FILES[name]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_history_is_named_with_the_mend(folder, loss):
    LOSSES[loss](folder / FILES["history"])
    with pytest.raises(mt.InputError, match=r"000.parquet is (damaged|missing).*command again"):
        mt.load_results(folder).history()


def test_no_flipped_bit_gives_another_history(todays):
    path, folder = todays / FILES["history"], ResultsFolder(todays)
    content = path.read_bytes()
    for place in range(0, len(content), 7):
        path.write_bytes(flipped(content, place))
        with pytest.raises(InputError):
            folder.history(NAME, 0)


def test_a_history_shows_a_flipped_value_even_without_its_record(todays):
    content = (todays / FILES["history"]).read_bytes()
    mean = parse_history(content)["mean"].to_numpy()
    assert parse_history(flipped(content, content.index(mean.tobytes()))) is None


def test_a_history_without_checksums_is_read_or_refused_but_never_raises(originals):
    content = (originals["released"] / FILES["history"]).read_bytes()
    tables = [parse_history(flipped(content, place)) for place in range(len(content))]
    stages = [table["stage"].to_numpy() for table in tables if table is not None]
    assert 0 < len(stages) < len(tables)
    assert all(np.array_equal(stage, np.repeat([0, 1], 13)) for stage in stages)


@pytest.mark.parametrize("file", ["champion", "earlier champion", "scenario"])
def test_a_changed_network_or_scenario_is_never_handed_to_the_report(todays, file):
    change_a_digit(todays / FILES[file])
    with pytest.raises(mt.InputError, match=f"{FILES[file]} is damaged. Delete it and run"):
        ResultsFolder(todays).file(FILES[file])


@pytest.mark.parametrize("damage", [*LOSSES.values(), change_a_digit])
def test_a_damaged_analysis_counts_as_absent(tmp_path, damage):
    (analysis := StoredAnalysis("digest", {"mean": [0.25, None]})).save(path := tmp_path / "a.json")
    assert load_analysis(path) == analysis
    damage(path)
    assert load_analysis(path) is None


@pytest.mark.parametrize(
    "loss",
    [Path.unlink, lambda path: path.write_text("".join(path.read_text().splitlines(True)[:2]))],
    ids=["deleted", "cut at a line's end"],
)
def test_rows_that_the_table_has_lost_come_from_the_runs_own_files(folder, loss):
    whole = mt.load_results(folder).runs
    loss(folder / "runs.csv")
    before = snapshot(folder)
    pd.testing.assert_frame_equal(mt.load_results(folder).runs, whole)
    assert snapshot(folder) == before


def test_a_table_cut_anywhere_is_refused_or_gives_the_same_runs(todays):
    whole, content = mt.load_results(todays).runs, (todays / "runs.csv").read_bytes()
    refused = 0
    for end in range(0, len(content), 29):
        (todays / "runs.csv").write_bytes(content[:end])
        try:
            pd.testing.assert_frame_equal(mt.load_results(todays).runs, whole)
        except mt.InputError as error:
            refused += "runs.csv" in str(error) and "Delete" in str(error)
    assert refused > 20


def test_a_table_alone_is_read_unless_its_last_row_is_cut(todays):
    shutil.rmtree(todays / "runs")
    assert mt.load_results(todays).runs.train[0] == 0.375
    text = (todays / "runs.csv").read_text()
    (todays / "runs.csv").write_text(text[: text.index("0.375") + 3])
    with pytest.raises(mt.InputError, match="its last row is cut short"):
        mt.load_results(todays)
    (todays / "runs.csv").write_text(text.replace("0.375", "0,375", 1))
    with pytest.raises(mt.InputError, match="Length of header"):
        mt.load_results(todays)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",0.375,", ",0.275,", r"row 1: train is 0.275, but .*000/run.json has 0.375"),
        (",0.375,", ",,", "row 1: train is empty, but"),
        ("000/champion", "001/champion", "row 1: champion is '.*001/champion.json', but"),
        ("stages,1,", "stages,3,", "row 2: champion is .*, which is another run's"),
        ("train_scenario", "Champion", "its header has the column 'champion' twice"),
    ],
)
def test_a_table_that_differs_from_the_runs_is_refused(folder, old, new, cause):
    table = folder / "runs.csv"
    table.write_text(table.read_text().replace(old, new, 1))
    with pytest.raises(mt.InputError, match=cause):
        mt.load_results(folder)


@pytest.mark.parametrize("has_records", [True, False])
def test_a_spreadsheet_may_change_the_marks_round_and_add_notes(todays, has_records):
    whole = mt.load_results(todays).runs
    if not has_records:
        shutil.rmtree(todays / "runs")
    table = whole.assign(train_notes=["odd, this", None], validation_food=[-9.836293, 2])
    digits = "%.3g" if has_records else None
    table.to_csv(todays / "runs.csv", index=False, sep=";", decimal=",", float_format=digits)
    runs = mt.load_results(todays).runs
    pd.testing.assert_frame_equal(runs[whole.columns], whole, check_exact=True)
    assert runs.train_notes[0] == "odd, this"
    assert runs.validation_food.tolist() == pytest.approx([-9.836293, 2], abs=0.01)


def test_a_problems_own_part_scores_keep_their_names_and_every_digit(tmp_path):
    folder, history = ResultsFolder(tmp_path), {"generation": np.arange(2)}
    scores = {"train": -9.836293000000001, "train_Food": 0.30000000000000004, "train_rest": None}
    rows = folder.add([FinishedRun("001", 0, Outcome(scores, {}, {}), history)], {})
    folder.write_table(list(rows.values()))
    folder.table_path.write_text(folder.table_path.read_text().replace(",", ";").replace(".", ","))
    runs = read_runs(folder, ["001"], ["train"], [])
    expected = pd.DataFrame(rows.values()).astype({"train_rest": float})
    pd.testing.assert_frame_equal(runs, expected, check_exact=True)


def test_the_report_rebuilds_the_table_names_lost_files_and_is_never_emptied(tmp_path, capsys):
    folder = shutil.copytree(STORED / "format-1/foraging-jax-0.10.2", tmp_path / "out")
    table, history = (folder / "runs.csv").read_bytes(), folder / "history/pair.001.parquet"
    (folder / "runs.csv").unlink()
    LOSSES["cut"](history)
    page = report_on(ResultsFolder(folder), Here()).read_text()
    assert "2 runs of 1 condition" in page
    assert (folder / "runs.csv").read_bytes() == table
    assert f"{history} is damaged. Delete it and run" in capsys.readouterr().err

    (folder / "runs.csv").unlink()
    shutil.rmtree(folder / "runs")
    with pytest.raises(mt.InputError, match="holds no finished run"):
        report_on(ResultsFolder(folder), Here())
    assert (folder / "report.html").read_text() == page


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_manifest_is_named_by_every_command(folder, mtevo, loss):
    LOSSES[loss](folder / "manifest.json")
    before, run = snapshot(folder), ["run", STORED / "grid.toml", "--out", folder]
    for command in (run, [*run, "--dry-run"], ["report", folder]):
        done = mtevo(*command)
        assert (done.returncode, "manifest.json" in done.stderr) == (2, True)
    with pytest.raises(mt.InputError, match=r"manifest\.json"):
        mt.load_results(folder)
    assert snapshot(folder) == before


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_manifest_does_not_send_the_study_to_a_new_folder(todays, mtevo, tmp_path, loss):
    folder = shutil.copytree(todays, tmp_path / "results/grid")
    LOSSES[loss](folder / "manifest.json")
    done = mtevo("run", STORED / "grid.toml", "--dry-run")
    assert (done.returncode, "Put back a copy of the manifest" in done.stderr) == (2, True)


def bar(monkeypatch, barred):
    """As `chmod 000` does, which would not stop a test that runs as root."""
    opened = Path.open

    def guarded(path, *arguments, **options):
        if path == barred:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return opened(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", guarded)


@pytest.mark.parametrize("options", [["--dry-run"], ["--no-report"]])
def test_an_unreadable_record_is_named_and_its_run_not_redone(todays, mtevo, monkeypatch, options):
    bar(monkeypatch, todays / FILES["record"])
    done = mtevo("run", STORED / "grid.toml", "--out", todays, *options)
    assert done.returncode == 2
    assert f"{todays / FILES['record']} cannot be read: Permission denied" in done.stderr


@pytest.mark.parametrize("name", ["runs.csv", "manifest.json", FILES["record"], FILES["history"]])
def test_an_unreadable_file_is_named_to_a_program(todays, monkeypatch, name):
    bar(monkeypatch, todays / name)
    with pytest.raises(mt.InputError, match=f"{name}:? cannot be read: Permission denied"):
        mt.load_results(todays).history()


def test_an_unreadable_checkpoint_is_not_deleted_as_a_damaged_one(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "format-2/grid-jax-0.10.2/checkpoints", tmp_path / "kept")
    bar(monkeypatch, last := max(folder.iterdir()))
    with pytest.raises(mt.InputError, match=f"{last.name} cannot be read"):
        Checkpoints(folder, (), {}).tidy()
    assert last.exists()
