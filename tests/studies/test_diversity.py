"""MAP-Elites and novelty search in studies, in every world and with every kind of network."""

import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study, stored_study
from mtevo_jax.cli.run import summary_table
from mtevo_jax.engine.conformance import check_shapes
from mtevo_jax.engine.stage import count_evaluations
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner import training
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.runner.preflight import Preflight
from tests.report.boxes import faults_of
from tests.report.planted import read_data, report_of, said, tables
from tests.support.samples import ROOT
from tests.support.studies import (
    STORED,
    Here,
    assert_same_results,
    condition_of,
    stopping_after,
)
from tests.support.toys import Arm

LIGHT = {"world": f"{ROOT}/examples/light.py:LightSeeker"}
ARM = {"world": "own", "tasks": {"task": "tests.support.toys:Arm"}, "network": {"genes": 4}}
ELITES, NOVELTY = {"evolver": "MAP-Elites"}, {"evolver": "novelty"}
BOTH = NOVELTY | {"novelty": {"objective": True}}


def kind(name, **more):
    return {"network": {"kind": name, **more}}


@pytest.mark.parametrize(
    "keys",
    [
        ELITES | {"stages": "both", "links": {"penalty": 0.1}},
        ELITES | {"world": "foraging", "map_elites": {"graphs": "fixed"}} | kind("graph", hidden=2),
        ELITES | LIGHT | kind("ctrnn") | {"map_elites": {"cvt": 9, "line_sd": 0.1}},
        BOTH | {"stages": "avoid", "arena": {"scenario": "fresh"}, "robots": 2},
        NOVELTY | {"world": "maze"} | kind("threshold"),
    ],
)
def test_a_pair_conforms_and_its_evaluations_are_known(keys):
    condition = condition_of(generations=1, **keys)
    plan = RunPlan.of(condition, 0, 0)
    check_shapes(plan.evolvers[0], plan.stages[0].problem)
    assert count_evaluations(plan.evolvers[0], plan.stages[0].problem) == condition.evaluations


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (ELITES | {"islands": 2}, "no islands"),
        (ELITES | {"map_elites": {"grid": [3, 3, 3]}}, "the descriptor has 2 dimensions"),
        (ELITES | {"map_elites": {"grid": [999, 999]}} | kind("dense", layers=[99]), "archive's"),
        (ELITES | {"ga": {"population": 9}}, "ga is set, but no condition has that evolver"),
        (NOVELTY | {"neat": {"population": 9}}, "set world = 'foraging' or breeder = 'neat'"),
        (NOVELTY | {"breeder": "map-elites"}, "map_elites cannot be a breeder"),
        (NOVELTY | {"breeder": "neat"} | kind("dense"), "'neat' cannot breed network.kind"),
        (NOVELTY | {"ga": {"select": "nsga-ii"}}, "set novelty.objective = true"),
        (NOVELTY | {"links": {"penalty": 1}} | kind("threshold"), "ignores links.penalty"),
        (NOVELTY | {"novelty": {"archive": 2}}, "additions is above archive"),
        (BOTH | {"ga": {"select": "tournament"}}, "needs ga.select = 'nsga-ii'"),
        (ELITES | {"map_elites": {"cells": 9}}, "for its cells, set grid"),
        ({"tasks": {"navigate": "hard"}}, "the key maze gives the task 'navigate'"),
        ({"ga": {"select": "nsga-ii"}}, "this world has none"),
        ({"breeder": "neat"}, "evolver = 'novelty'"),
    ],
)
def test_a_bad_condition_is_refused(keys, message):
    with pytest.raises(mt.InputError, match=message):
        study = load_study({"world": "maze", **keys})
        Preflight(study, Here()).shapes(study.conditions)


def test_code_without_descriptors_is_refused_before_a_folder_is_made(tmp_path):
    light = (ROOT / "examples/light.py").read_text().replace("def describe", "def other")
    (tmp_path / "w.py").write_text(light)
    rastrigin = ARM | {"tasks": {"task": f"{ROOT}/examples/own_problem.py:Rastrigin"}}
    for keys, message in [
        (ELITES | {"world": f"{tmp_path}/w.py:LightSeeker"}, "a method describe"),
        (ELITES | rastrigin, "needs the range of each dimension"),
        (NOVELTY | rastrigin | {"breeder": "ga"}, "novelty search needs descriptors"),
    ]:
        with pytest.raises(mt.InputError, match=message):
            Here().run_study(load_study(keys), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_sweep_sets_the_search_and_its_breeder_apart():
    sweep = {"evolver": ["neat", "novelty"], "population": [10, 20]}
    study = load_study({"world": "maze", "breeder": "neat", "sweep": sweep})
    names = [(c.evolver.name, c.evolver.breeding.name) for c in study.conditions[1:3]]
    assert names == [("neat", "neat"), ("novelty", "neat")]
    assert [c.evolver.breeding.neat.population for c in study.conditions] == [10, 20, 10, 20]


def test_mazes_and_grids_can_be_swept(tmp_path):
    (tmp_path / "m.csv").write_text("start,0.5,0.5\n0,0,1,0\n0,1,1,1")
    (tmp_path / "rows.csv").write_text("maze,grid\nHard,10x10\nm.csv,20 5\n")
    (tmp_path / "s.toml").write_text(
        "world = 'maze'\nevolver = 'map-elites'\nsweep.file = 'rows.csv'"
    )
    conditions = load_study(tmp_path / "s.toml").conditions
    assert [(c.world.maze.name, c.evolver.map_elites.grid) for c in conditions] == [
        ("hard", [10, 10]),
        ("m.csv", [20, 5]),
    ]
    study = load_study({"world": "maze", "sweep": {"maze": ["medium", "hard"]}})
    assert [condition.name for condition in study.conditions] == ["maze=medium", "maze=hard"]
    with pytest.raises(mt.InputError, match="add world = 'maze'"):
        load_study({"maze": "hard"})


def test_the_grid_and_foraging_describe_what_their_robots_do(tmp_path):
    def described(problem, inputs, *biases):
        layer = {"weights": [[0] * len(biases)] * inputs, "biases": biases, "activation": "linear"}
        (tmp_path / "n.json").write_text(json.dumps({"kind": "dense", "layers": [layer]}))
        return mt.load_network(tmp_path / "n.json").evaluate(problem).descriptor

    assert described(mt.grid_problem("both"), 17, 1, 1, 1, 1) is None
    grid = mt.grid_problem("both", descriptors=True)
    assert described(grid, 17, 1, 1, -1, -1).tolist() == [1, -1]
    assert described(grid, 17, 1, -1, 1, 1).tolist() == [0, 1]
    foraging = mt.foraging_problem(descriptors=True, trials=8)
    spinning, driving = (described(foraging, 11, -side, 1) for side in (1, -1))
    assert spinning[0] < 0.05 < 0.95 < driving[0]
    assert 0.1 < spinning[1] < 0.9 < driving[1] < 1


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["deceptive-maze", "illumination"])
def test_a_preset_that_is_stopped_or_extended_ends_with_the_same_archives(
    tmp_path, brief_jobs, preset
):
    only = ["medium-novelty"] if preset == "deceptive-maze" else None
    study = load_study(preset).adjusted(replicates=1, generations=12, only=only)
    Here().run_study(study, tmp_path / "whole")
    Here().run_study(study.adjusted(generations=4), tmp_path / "out")
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            Here(stopping_after(3)).run_study(study, tmp_path / "out")
        training._in_progress.clear()
    assert Here().run_study(study, tmp_path / "out").counts["resumed"] == 1
    assert_same_results(tmp_path / "out", tmp_path / "whole")
    assert Here().run_study(study, tmp_path / "out").jobs == []

    results = mt.load_results(tmp_path / "out")
    (run,), last = results.runs.itertuples(), results.history().iloc[-1]
    archive = results.archive(run.condition)
    if preset == "illumination":
        assert run.coverage == pytest.approx(len(archive) / 2500)
        assert run.qd_score == pytest.approx((archive.fitness + 0.5).sum(), rel=1e-5)
        assert run.evaluations == 13 * 2048
        assert (archive.cell == 50 * (50 * archive.x // 1) + 50 * archive.y // 1).mean() > 0.99
    else:
        assert (run.solved, run.evaluations, len(archive), last.archived) == (0, 3250, 13, 13)
    member = archive.iloc[len(archive) // 2]
    scores = member.network.evaluate(mt.maze_problem(member.network.rules["maze"]))
    assert [scores.fitness, *scores.descriptor] == [member.fitness, member.x, member.y]


@pytest.mark.slow
@pytest.mark.newest
def test_a_maze_is_solved_in_the_generation_that_its_row_says(tmp_path):
    """With a cycle before it, growing graphs, and a batch of runs."""
    (tmp_path / "m.csv").write_text("start,20,20\ngoal,90,30\n0,0,99,0\n0,0,0,50\n0,50,99,50")
    keys = {
        "world": "maze",
        "maze": str(tmp_path / "m.csv"),
        "tasks": {"far": "medium"},
        "test_arena": "hard",
        "arena": {"steps": 60},
        "replicates": 3,
        "stages": [{"cycle": ["far", "navigate"], "every": 2, "generations": 3}, "navigate"],
        "generations": 40,
        "map_elites": {"batch": 16, "grid": [20, 10]},
    }
    study = load_study(keys | ELITES | kind("graph"))
    Here(batch_size=3).run_study(study, tmp_path / "out")
    (tmp_path / "m.csv").unlink()
    assert stored_study(ResultsFolder(tmp_path / "out")).conditions == study.conditions
    results = mt.load_results(tmp_path / "out")
    assert results.runs.solved.any()
    for run in results.runs.itertuples():
        rows = results.history().query(f"replicate == {run.replicate} and stage == 1")
        generation = min([*rows.generation[rows.best >= 295], 40])
        assert run.solved == (run.train >= 295) == (rows.best.max() >= 295)
        assert run.evaluations == (16 + 3 * 16 + 200) + 200 + 16 * generation
        assert run.test < 250
    assert results.champion(run.condition).rules["maze"]["goal"] == [90, 30]


@pytest.mark.slow
def test_a_problems_archives_are_reported_and_compared(tmp_path):
    conditions = [
        {"name": "still", "map_elites": {"mutation_sd": 0.0}},
        {"name": "bold", "map_elites": {"mutation_sd": 0.5}},
        {"name": "cvt", "map_elites": {"cvt": 30, "qd_offset": 9}},
        {"name": "novel", "evolver": "novelty", "breeder": "ga", "ga": {"population": 8}},
    ]
    keys = {"replicates": 7, "generations": 20, "stages": ["task"], "map_elites": {"batch": 8}}
    Here().run_study(load_study(ELITES | ARM | keys | {"conditions": conditions}), tmp_path)
    report = report_of(read_data(ResultsFolder(tmp_path)))
    findings, gaps = said(*report.sections)
    assert "On coverage, bold is ahead of still" in findings
    assert "Which condition is best on coverage: they differ in map_elites.cvt" in gaps
    assert tables(*report.sections)["archive"].Condition.tolist() == ["still", "bold", "cvt"] * 2
    assert {"archive", "archive-growth", "qd-score-differences"} <= report.plots.keys()
    assert faults_of(report, 3.4, 8.5) == {}

    asked = mt.load_results(tmp_path)._report(primary="qd_score", margin=1e6)
    findings, gaps = said(*asked.sections)
    assert findings.startswith("Mean QD score (primary) is")
    assert "On coverage (secondary), bold is ahead of still" in findings
    judged = {
        row["Measure"] for s in asked.sections for row in s.verdicts if "equiv" in row["Verdict"]
    }
    assert judged == {"QD score (primary)"}
    assert "the primary measure" not in gaps
    assert "We took QD score as the primary measure" in asked.sections[-2].blocks[0]
    archive = mt.load_results(tmp_path).archive("novel")
    assert list(archive) == ["place", "fitness", "x", "y", "novelty", "reach", "network"]
    assert archive.network[0].genome.shape == (4,)


@pytest.mark.slow
def test_a_stored_folder_of_archives_opens_and_is_reported(tmp_path):
    folder = shutil.copytree(STORED / "archives/format-3", tmp_path / "folder")
    results, maze = mt.load_results(folder), mt.maze_problem("hard", steps=60)
    for name in ("elites", "novel"):
        archive = results.archive(name)
        genomes = jax.tree.map(
            lambda *rows: jax.numpy.stack(rows), *(n.genome for n in archive.network)
        )
        assert (
            maze.evaluate(mt.key(0), genomes, None)[0].fitness.tolist() == archive.fitness.tolist()
        )
    mt.write_report(folder, workers=1)
    assert {"solved", "archive", "ends", "paths"} <= set(results.figure_names())
    assert faults_of(report_of(read_data(ResultsFolder(folder))), 7, 8.5) == {}
    assert pd.read_csv(folder / "tables/solved.csv").Solved.tolist() == [0, 0]

    path = folder / results.runs.archive[0]
    path.write_bytes(path.read_bytes().replace(b"fitness", b"fatness"))
    with pytest.raises(mt.InputError, match="parquet is damaged"):
        results.archive("elites")


@pytest.mark.slow
def test_with_a_cost_for_its_fitness_the_fuller_archive_has_the_higher_qd_score(tmp_path):
    conditions = [{"name": "searching"}, {"name": "frozen", "map_elites": {"mutation_sd": 0.0}}]
    keys = {"replicates": 8, "generations": 20, "stages": ["task"], "map_elites": {"batch": 8}}
    keys |= {"tasks": {"task": Arm(bonus=-10.0)}, "conditions": conditions}
    Here().run_study(study := load_study(ELITES | ARM | keys), tmp_path)
    results, folder = mt.load_results(tmp_path), ResultsFolder(tmp_path)
    archives = [results.archive(run.condition, run.replicate) for run in results.runs.itertuples()]
    lowest = min(archive.fitness.min() for archive in archives)
    right = [(archive.fitness - lowest).sum() for archive in archives]
    np.testing.assert_allclose(results.runs.qd_score, right, 1e-5)
    findings, _ = said(*report_of(read_data(folder)).sections)
    assert "On QD score, frozen is behind searching" in findings
    rows = folder.recorded_rows(["searching", "frozen"])
    assert f"qd_offset is raised by {-lowest:.4g}" in summary_table(rows, study, folder)
    by_run = results.runs.set_index(["condition", "replicate"]).qd_score.sort_index()
    listed = pd.read_csv(tmp_path / "runs.csv", index_col=["condition", "replicate"])
    last = results.history().groupby(["condition", "replicate"]).qd_score.last()
    np.testing.assert_allclose(listed.qd_score.sort_index(), by_run)
    np.testing.assert_allclose(last, by_run, 1e-4)


@pytest.mark.slow
def test_a_retest_is_advised_for_champions_and_not_for_archives(tmp_path):
    conditions = [{"name": "clean"}, {"name": "late", "perturb": {"delay": 1}}]
    keys = {"world": {"code": f"{ROOT}/examples/light.py:LightSeeker", "steps": 5}}
    keys |= {"evolver": "map-elites", "replicates": 2, "generations": 1, "conditions": conditions}
    Here().run_study(load_study(keys), tmp_path)
    sections = report_of(read_data(ResultsFolder(tmp_path))).sections
    gaps = [gap for section in sections for gap in section.gaps if "they differ in" in gap]
    advice = {gap.split(":")[0].split(" on ")[1]: "A retest can" in gap for gap in gaps}
    assert advice.items() >= {("validation fitness", True), ("QD score", False)}
