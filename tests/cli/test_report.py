"""The report, from end to end."""

import io
import json
import re
import shutil
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import mtevo_jax as mt
from mtevo_jax.results.records import StoredAnalysis
from tests.report.boxes import faults
from tests.support.browser import opened, text_of
from tests.support.samples import read, run_mtevo, snapshot

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]

ODD_NAMES = ["<b>x</b><script>alert(1)</script>", "=$\\frac{a$ & _b"]
OWN_STUDY = f"""
name = "<i>mine</i>"
replicates = 1
generations = 0
arena = {{rows = 3, columns = 7, layouts = 1}}
network = {{hidden = 0, link_density = 0}}
ga.population = 2
conditions = [
  {{name = '{ODD_NAMES[0]}', stages = "both"}},
  {{name = '{ODD_NAMES[1]}', stages = ["both", "both"]}},
]
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    done = run_mtevo("run", "curriculum", "--replicates", 2, "--generations", 60, cwd=home)
    return done, home / "results" / "curriculum"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    home = tmp_path_factory.mktemp("own")
    (home / "own.toml").write_text(OWN_STUDY)
    run_mtevo("run", "own.toml", "--out", "out", "--workers", 1, "--no-report", cwd=home)
    run_mtevo("report", "out", "--workers", 1, cwd=home)
    return home / "out"


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[1], tmp_path / "moved")


def test_a_run_ends_with_the_reports_path(finished):
    assert finished[0].stdout.splitlines()[-1] == "Report: results/curriculum/report.html"


def test_the_papers_values_appear_with_all_their_digits_at_any_size(finished):
    text = text_of(finished[1])
    for value in [
        "0.7295",
        "0.1520",
        "0.0120",
        "0.2240",
        "0.4010",
        "3.8281e-4",
        "0.0033",
        "0.1232",
    ]:
        assert value in text
    assert all(value in text for value in ["0.9717", "0.9253", "0.8138"])


def test_the_tables_hold_the_runs_figures(finished):
    runs, tables = pd.read_csv(finished[1] / "runs.csv"), finished[1] / "tables"
    table = pd.read_csv(tables / "validation-avoid.csv").set_index(["Set", "Condition"])
    scores = runs.query("condition == 'climb-first'").validation_2_avoid
    row = table.loc[2, "climb-first"]
    assert (row.Mean, row.SD, row["Paper's mean"]) == pytest.approx(
        (scores.mean(), scores.std(), 0.2453)
    )
    assert 0 < table.loc[2, "random networks"].Mean < 0.05

    landscape = pd.read_csv(tables / "landscape.csv")
    assert landscape.Scheme.tolist() == ["climb", "avoid", "joint", "climb-first", "avoid-first"]
    assert landscape.From.tolist() == ["random"] * 3 + ["champion"] * 2
    assert (landscape.Walks == 10).all()
    assert read(finished[1] / "analyses/landscape/joint.json")["result"]["steps"] == 10_000
    lesions = pd.read_csv(tables / "lesions.csv").query("Condition == 'joint'")
    assert lesions.Removals.tolist() == [2 * 22, 2 * 10 * 19, 2 * 10 * 17]
    learning = pd.read_csv(tables / "learning.csv").query("Task == 'both'").set_index("Condition")
    assert learning.Mean.to_dict() == pytest.approx(
        runs.groupby("condition").train.mean().to_dict()
    )


def test_walks_of_one_replicate_count_as_one(finished):
    walks = read(finished[1] / "analyses/landscape/joint.json")["result"]["walks"]
    by_replicate = np.reshape([walk[0] for walk in walks], (5, 2)).mean(axis=0)
    row = pd.read_csv(finished[1] / "tables/landscape.csv").set_index("Scheme").loc["joint"]
    interval = stats.ttest_1samp(by_replicate, 0).confidence_interval()
    assert (row["95% from"], row["95% to"]) == pytest.approx(tuple(interval))
    assert "joint against avoid: a paired test needs at least" in text_of(finished[1])


def test_each_champion_has_an_unevolved_network_of_its_own(finished):
    table = pd.read_csv(finished[1] / "tables/relevance.csv")
    assert table.groupby("Kind").Networks.sum().to_dict() == {"evolved": 6, "unevolved": 6}
    stored = [read(path)["result"] for path in finished[1].glob("analyses/unevolved/*")]
    assert len({str(result) for result in stored}) == 6


def test_every_figure_and_table_is_saved_in_both_forms(finished):
    figures, tables = finished[1] / "figures", finished[1] / "tables"
    names = {path.stem for path in figures.glob("*.svg")}
    assert names >= {"arenas", "network", "learning", "quality", "landscape", "lesions", "topology"}
    assert len(names) == (finished[1] / "report.html").read_text().count("data:image/svg")
    assert all((figures / f"{name}.pdf").read_bytes().startswith(b"%PDF") for name in names)
    assert (
        {p.stem for p in tables.glob("*.csv")}
        == {p.stem for p in tables.glob("*.tex")}
        > {"relevance"}
    )
    with Image.open(figures / "paths-avoid-first-median.gif") as animation:
        assert animation.n_frames == 21


@pytest.mark.parametrize("width", [1280, 360])
def test_a_browser_shows_it_with_no_error_and_no_request(finished, own, tmp_path, width):
    for source in (finished[1], own):
        alone = shutil.copy(source / "report.html", tmp_path / "alone.html")
        with opened(alone, width) as (page, trouble):
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert len(widths) >= 8
            assert all(widths)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("b, i, script").count() == 0
            assert trouble == []


@pytest.mark.parametrize("width", [7, 3.4])
def test_every_figure_comes_from_python_with_all_its_text_in_the_clear(finished, width):
    results = mt.load_results(finished[1])
    names = results.figure_names(show="joint")
    assert {path.stem for path in finished[1].glob("figures/*.svg")} == set(results.figure_names())
    assert "paths-avoid-first" not in names
    for name in set(results.figure_names()) - {"paths-climb-first", "paths-avoid-first"}:
        figure = results.figure(name, width=width)
        assert (name, figure.get_figwidth(), faults(figure)) == (name, width, [])


def test_a_figure_is_saved_as_the_reports_whatever_the_users_settings(finished):
    odd = {"font.size": 30, "font.family": "serif", "svg.fonttype": "path", "savefig.bbox": "tight"}
    with matplotlib.rc_context(odd):
        figure = mt.load_results(finished[1]).figure("learning")
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
        assert matplotlib.rcParams["font.size"] == 30
    assert file.getvalue() == (finished[1] / "figures/learning.svg").read_bytes()


def test_python_draws_no_analysis_of_a_champion_that_has_since_changed(folder):
    assert "topology" in mt.load_results(folder).figure_names()
    for path in folder.glob("analyses/topology/*"):
        StoredAnalysis("of another champion", read(path)["result"]).save(path)
    with pytest.raises(mt.InputError, match=r"no figure 'topology'.*needs write_report"):
        mt.load_results(folder).figure("topology")


def test_options_set_the_figures_and_leave_the_tests_and_the_study_alone(folder, mtevo):
    kept = [folder / "tables/paired-tests.csv", folder / "manifest.json"]
    before = [path.read_text() for path in kept]
    options = "--width", 3.4, "--font-size", 7, "--show", "joint", "--champions", 1
    assert mtevo("report", folder, *options).returncode == 0
    drawn = (folder / "figures/quality.svg").read_text()
    assert ('width="244.8pt"' in drawn, "7px" in drawn, "avoid-first" in drawn) == (
        True,
        True,
        False,
    )
    assert set(pd.read_csv(folder / "tables/modularity.csv").n) == {1}
    assert [path.read_text() for path in kept] == before


@pytest.mark.parametrize(
    ("options", "fix"),
    [(["--show", "joint,avoid-frist"], "'avoid-first'?"), (["--width", 2.5], "width to 2.8")],
)
def test_a_wrong_option_is_refused_with_the_mend(finished, mtevo, options, fix):
    done = mtevo("report", finished[1], *options)
    assert (done.returncode, fix in done.stderr) == (2, True)


def test_it_is_rebuilt_the_same_from_a_moved_folder(folder, mtevo):
    before = snapshot(folder)
    for made in ("figures", "tables", "analyses/lesions"):
        shutil.rmtree(folder / made)
    (folder / "analyses/topology/joint.000.json").write_text("{")
    assert "Analysing: 7 to do" in mtevo("report", folder).stderr
    assert snapshot(folder) == before


def test_with_missing_files_and_equal_scores_it_says_what_it_cannot_conclude(folder, mtevo):
    runs = pd.read_csv(folder / "runs.csv").iloc[1:]
    runs[runs.select_dtypes(float).columns] = 0.5
    runs.loc[runs.index[-1], "champion"] = "../elsewhere.json"
    runs.to_csv(folder / "runs.csv", index=False)
    for lost in ("analyses", "scenarios"):
        shutil.rmtree(folder / lost)
    shutil.rmtree(folder / "runs/climb-first")
    for record in folder.glob("runs/*/*/run.json"):  # or the table would be held against them
        record.unlink()
    (folder / "history/joint.000.parquet").write_text("damaged")
    assert mtevo("report", folder).returncode == 0

    text = text_of(folder)
    for gap in [
        "these results cannot test it",
        "On validation quality, climb-first against joint: the scores are equal",
        "unfinished: 5 of its 6 runs are finished",
        "How 1 run of joint learnt",
        ".json is missing",
    ]:
        assert gap in text
    assert str(folder) not in text
    assert "p" not in pd.read_csv(folder / "tables/paired-tests.csv")


def test_a_users_study_has_no_papers_values_and_its_names_stay_text(own):
    text = text_of(own)
    assert "paper" not in text.lower()
    assert all(name in text for name in [*ODD_NAMES, "<i>mine</i>"])
    labels = [node.text for node in ElementTree.parse(own / "figures/quality.svg").iter()]
    assert ODD_NAMES[1] in labels
    assert pd.read_csv(own / "tables/training.csv").Condition[1] == f"'{ODD_NAMES[1]}"


def test_one_replicate_of_empty_networks_supports_no_conclusion(own):
    text = text_of(own)
    for gap in ["fewer than two runs", "they have no links", "that needs hidden neurons"]:
        assert gap in text
    assert "p" not in pd.read_csv(own / "tables/pooled-tests.csv")


def test_flat_walks_are_said_to_have_no_autocorrelation(folder, mtevo):
    path = folder / "analyses/landscape/avoid.json"
    flat = json.loads(re.sub(r"\[[-\d.,e]+\]", "null", path.read_text()))
    StoredAnalysis(flat["inputs"], flat["result"]).save(path)
    assert mtevo("report", folder).returncode == 0
    assert "landscape of avoid is: every walk was flat" in text_of(folder)


def test_a_folder_with_no_finished_run_or_no_manifest(folder, mtevo):
    shutil.rmtree(folder / "runs")
    for name in ("runs.csv", "report.html"):
        (folder / name).unlink()
    assert mtevo("report", folder).returncode == 0
    assert "0 of its 6 runs are finished" in (folder / "report.html").read_text()
    done = mtevo("report", "absent")
    assert done.returncode == 2
    assert "absent is not a results folder" in done.stderr
