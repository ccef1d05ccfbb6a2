"""The report of a sweep, on made-up scores with planted effects."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mtevo_jax.api.loading import load_study
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Plot, Report, Table
from mtevo_jax.report.figures import picture, short
from mtevo_jax.report.page import write_page
from mtevo_jax.report.sections.differences import differences_section
from mtevo_jax.report.sections.sweep import sweep_section
from mtevo_jax.worlds.grid.report import REPORT
from tests.report.planted import own_study, plant, said, tables


def data_of(study, truth):
    study, rng = load_study(study), np.random.default_rng(0)
    rows = [
        {"condition": c.name, "replicate": n}
        | {score: truth(c) + rng.normal(0, 0.01) for score in study.columns}
        for c in study.conditions
        for n in range(study.replicates)
    ]
    return ReportData(None, study, pd.DataFrame(rows), REPORT)


def blocks_of(data):
    section = sweep_section(data)
    return {block.name: block for block in section.blocks if isinstance(block, Table | Plot)}


def test_planted_effects_are_found_on_each_settings_own_scale():
    sweep = {
        "mutation_rate": [0.001, 0.01, 0.1],
        "hidden": [10, 20, 30],
        "mutation_per": ["gene", "child"],
    }
    blocks = blocks_of(
        data_of(
            {"sweep": sweep},
            lambda c: (
                0.1 * np.log10(c.evolver.ga.mutation_rate)
                - 0.3 * (c.evolver.ga.mutation_per == "child")
            ),
        )
    )
    rows = blocks["effects-training"].rows
    assert {row["Parameter"]: row["Effect"] for row in rows} == pytest.approx(
        {"mutation_per: child minus gene": -0.3, "mutation_rate": 0.2, "hidden": 0}, abs=0.01
    )
    assert all(row["95% to"] - row["95% from"] < 0.015 for row in rows)
    assert b">-0.59" in picture(blocks["heat-map-training"].figure(), "svg")
    assert b">child<" in picture(blocks["curves"].figure(), "svg")


def test_a_large_sweep_features_a_few_conditions_and_keeps_its_page_short(tmp_path):
    sweep = {
        "design": "latin-hypercube",
        "points": 400,
        "hidden": [0, 50],
        "crossover_rate": [0, 1],
    }
    data = data_of({"replicates": 1, "sweep": sweep}, lambda c: 10 * c.evolver.ga.crossover_rate)
    featured = sorted(c.evolver.ga.crossover_rate for c in data.featured.conditions.values())
    assert featured == pytest.approx(np.linspace(0, 1, 6), abs=0.01)

    section = sweep_section(data)
    write_page(Report("", "", [section]), tmp_path / "report.html")
    assert len(pd.read_csv(tmp_path / "tables/sweep.csv")) == 400
    assert "100 more rows" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("preset", ["curriculum", "single-tasks", "juxtaposed"])
def test_a_few_named_conditions_are_no_sweep(preset):
    assert not blocks_of(data_of(preset, lambda c: 0))


def test_a_shortened_name_keeps_its_values():
    assert short("crossover_rate=0.5 mutation_rate=0.001", 28) == "crossov.=0.5 mutatio.=0.001"
    assert short("aaa=1 bbb=2 ccc=3 ddd=4", 10) == "1 2 3 4"


def test_qualities_under_different_weights_are_not_said_to_differ():
    data = data_of("trade-off", lambda c: c.world.task_weights.climb / 100)
    compared = tables(differences_section(data))["paired-tests"].Difference
    assert set(compared) == {"climb-50 minus nsga-ii"}
    assert differences_section(data_of("social-grid", lambda c: c.common.robots / 10)).findings


def swept(path, key, scores):
    """`scores` has a row for each of that setting's five levels, and a column a replicate."""
    study = own_study(["a"], sweep={key: [0.0, 0.25, 0.5, 0.75, 1.0]})
    names = [condition.name for condition in study.conditions]
    data = plant(path, study, dict(zip(names, scores, strict=True)))
    return sweep_section(data)


LEVELS = np.linspace(0, 1, 5)[:, None]
SLOPES = np.random.default_rng(0).normal(size=10)
NOISE = np.random.default_rng(1).normal(0, 0.02, (5, 10))


def test_the_luck_of_shared_replicates_is_no_effect(tmp_path):
    section = swept(tmp_path, "evolver.step", LEVELS * SLOPES + NOISE)
    assert "effect of raising step is inconclusive" in section.findings[0]
    effect = tables(section)["effects-training"].iloc[0]
    expected = stats.ttest_1samp(SLOPES, 0).confidence_interval()
    assert (effect["95% from"], effect["95% to"]) == pytest.approx(tuple(expected), abs=0.03)
    (row,) = swept(tmp_path, "evolver.step", LEVELS * (3 + SLOPES)).verdicts
    assert (row["Verdict"], row["Difference"]) == ("positive", pytest.approx(3 + SLOPES.mean()))


def test_one_replicate_speaks_for_its_own_scenario_alone(tmp_path):
    section = swept(tmp_path, "evolver.step", (LEVELS + NOISE)[:, :1])
    assert "within the scenario of a single replicate" in section.findings[0]


def test_a_setting_that_makes_runs_fail_harms_whatever_its_survivors_score(tmp_path):
    scores = np.where(np.arange(10) < 1 + 8 * LEVELS, np.nan, SLOPES + LEVELS / 100)
    section = swept(tmp_path, "evolver.step", scores)
    assert "as percentile ranks, the effect of raising step is negative" in section.findings[0]
    assert tables(section)["sweep"]["No valid score in training"].tolist() == [1, 3, 5, 7, 9]


def test_an_effect_of_the_tasks_own_setting_is_not_the_controllers(tmp_path):
    findings, _ = said(swept(tmp_path, "tasks.hard.ripple", LEVELS + NOISE))
    assert "The test itself changes with ripple" in findings
    assert "The test itself" not in said(swept(tmp_path, "tasks.easy.ripple", LEVELS + NOISE))[0]


def test_scores_of_different_tasks_get_no_regression():
    sweep = {"stages": ["climb", "avoid"], "hidden": [5, 10, 15, 20]}
    data = data_of({"sweep": sweep}, lambda c: c.network.hidden)
    section = sweep_section(data)
    assert set(tables(section)) == {"effects-validation", "sweep"}
