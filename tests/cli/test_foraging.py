"""A small study in two phases, from end to end."""

import json
import shutil

import pandas as pd
import pytest

import mtevo_jax as mt
from tests.report.boxes import faults
from tests.support.browser import opened, text_of
from tests.support.samples import read, run_mtevo, snapshot

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("foraging")]

RATES = [0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9]
STUDY = """
world = "foraging"
replicates = 3
generations = 6
arena = {steps = 400, reach = 0.3}
neat.population = 12
second_phase = {ranks = [1, 2, 4, 5, 99], robots = [1, 2]}
""" + "".join(
    f'[[conditions]]\nname = "rate-{n}"\nsetting = {n}\nneat.mutation_rate = {rate}\n'
    for n, rate in enumerate(RATES)
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("foraging")
    (home / "two-phases.toml").write_text(STUDY)
    run_mtevo("run", "two-phases.toml", "--out", "out", cwd=home)
    return home / "out"


@pytest.fixture
def folder(finished, tmp_path):
    shutil.copytree(finished.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / "out"


def test_the_second_phase_follows_the_ranking_with_fresh_seeds(finished):
    runs = pd.read_csv(finished / "runs.csv")
    assert list(runs) == [
        "condition",
        "replicate",
        "setting",
        "robots",
        "best",
        "mean",
        "retest",
        "champion",
    ]
    first = runs[~runs.condition.str.contains("robots")]
    ranking = (
        first.groupby("condition").best.mean().sort_values(ascending=False, kind="stable").index
    )
    chosen = {ranking[rank - 1]: rank for rank in (1, 2, 4, 5)}
    assert read(finished / "manifest.json")["chosen"] == chosen
    assert set(runs.condition) - set(ranking) == {
        f"{name}-robots-{n}" for name in chosen for n in (1, 2)
    }
    assert set(runs.query("condition.str.endswith('robots-2')").robots) == {2}
    assert (runs.setting == runs.condition.str[5].astype(int)).all()
    assert len({(finished / path).read_text() for path in runs.champion}) == len(runs) == 45


def test_rows_agree_with_the_history_and_with_mtevo_evaluate(finished, mtevo):
    runs = pd.read_csv(finished / "runs.csv").set_index(["condition", "replicate"])
    last = (
        pd.read_parquet(finished / "history")
        .query("generation == 6")
        .set_index(["condition", "replicate"])
    )
    assert last[["best", "mean"]].loc[runs.index].to_numpy() == pytest.approx(
        runs[["best", "mean"]].to_numpy()
    )
    run = runs.loc[runs.retest.idxmax()]
    again = json.loads(
        mtevo("evaluate", finished / run.champion, "--trials", 2000, "--json").stdout
    )
    assert run.retest > 0.3
    assert again["pucks"] == pytest.approx(run.retest, abs=4 * again["sd"] / 10)


def test_a_choice_once_made_stands_and_nothing_is_run_again(folder, mtevo):
    # Make the worst condition the best, as more replicates might.
    chosen = read(folder / "manifest.json")["chosen"]
    loser = next(f"rate-{n}" for n in range(7) if f"rate-{n}" not in chosen)
    record = read(folder / "runs" / loser / "000/run.json")
    record["scores"]["best"] = 99
    del record["checksum"]  # or the edit would be taken for damage
    (folder / "runs" / loser / "000/run.json").write_text(json.dumps(record))
    before = snapshot(folder)
    for only in ([], ["--only", f"{next(iter(chosen))}-robots-2"]):
        done = mtevo("run", "two-phases.toml", "--out", "out", "--no-report", *only)
        assert (done.returncode, "worker" in done.stderr) == (0, False)
    assert [
        path.name for path, content in snapshot(folder).items() if content != before.get(path)
    ] == ["runs.csv"]


def test_the_report_has_every_part_and_none_of_the_papers_values(finished):
    names = {path.stem for path in (finished / "figures").glob("*.pdf")}
    assert names == {
        "performance",
        "ranking",
        "curves",
        "effects",
        "ratios",
        "learning",
        "growth",
        "network",
        "trial",
    }
    assert (finished / "figures/trial.gif").exists()
    assert "paper" not in text_of(finished).lower()
    with opened(finished / "report.html", 360) as (page, trouble):
        assert all(page.evaluate("[...document.images].map(image => image.naturalWidth)"))
        assert trouble == []


def test_its_figures_hold_in_one_column(finished):
    results = mt.load_results(finished)
    for name in results.figure_names():
        assert (name, faults(results.figure(name, width=3.4))) == (name, [])


def test_one_replicate_of_zeros_with_no_files_supports_no_conclusion(folder, mtevo):
    runs = pd.read_csv(folder / "runs.csv").query("replicate == 0").assign(best=0, mean=0, retest=0)
    runs.to_csv(folder / "runs.csv", index=False)
    for lost in ("runs", "history"):
        shutil.rmtree(folder / lost)
    assert mtevo("report", folder).returncode == 0
    text = text_of(folder)
    for gap in [
        "baseline above 0",
        "no error to test",
        "history is missing",
        "champion.json is missing",
    ]:
        assert gap in text
    assert "p =" not in text
