"""The foraging report's statistics, on synthetic data with a planted effect and with none."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from mtevo_jax.api.loading import load_study, paper_of
from mtevo_jax.papers.heinerman import verdict as paper
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.effects import main_effects
from mtevo_jax.report.sections.sweep import sweep_section
from mtevo_jax.report.verdicts import direction
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.worlds.foraging.report import REPORT
from mtevo_jax.worlds.foraging.social import all_ratios, learning_speed_section, social_section
from tests.report.planted import add_history, answer_of, plant, said, tables, verdicts

STUDY = load_study("social-learning")
PAPER = paper_of(STUDY)
DESIGN = pd.DataFrame({c.name: c.evolver.neat.model_dump() for c in STUDY.conditions}).T.astype(
    float
)


def verdict(data):
    return answer_of(paper.verdict(data))


def simulate(seed, true_mean, folder=None, replicates=20):
    """Both phases, as the runner does them. `true_mean(setting, robots)` is before the noise."""
    rng = np.random.default_rng(seed)

    def rows(conditions):
        return [
            {"condition": c.name, "replicate": n, "mean": 0.0}
            | {
                name: true_mean(c.world.setting, c.common.robots) + rng.normal(0, 1.5)
                for name in ("best", "retest")
            }
            for c in conditions
            for n in range(replicates)
        ]

    first = rows(STUDY.conditions)
    later = STUDY.later_conditions(list(STUDY.choose(first)))
    study = STUDY.model_copy(update={"conditions": [*STUDY.conditions, *later]})
    return ReportData(folder, study, pd.DataFrame(first + rows(later)), REPORT, PAPER)


def rises(data):
    found = all_ratios(data, "best")
    return {(r.robots, r.baseline): direction(r.trend.test.estimate()) > 0 for r in found}


def test_the_second_phase_takes_the_top_ten_and_the_middle_ten():
    data = simulate(0, lambda setting, robots: 1000 - 10 * setting)
    expected = [f"setting-{n:02d}" for n in [*range(1, 11), *range(21, 31)]]
    assert {robots: list(later) for robots, later in data.followed.items()} == dict.fromkeys(
        (1, 2, 4), expected
    )
    assert data.followed[4]["setting-09"] == "setting-09-robots-4"
    assert data.measures["retest"].ranks(data.screened)["setting-21"] == 21


def test_with_no_effect_only_the_papers_baseline_shows_a_rise():
    studies = [simulate(seed, lambda setting, robots: 6 + setting / 100) for seed in range(20)]
    counts = pd.DataFrame(map(rises, studies)).sum()
    assert min(counts[robots, "screening"] for robots in (1, 2, 4)) >= 12
    assert max(counts[robots, "fresh"] for robots in (2, 4)) <= 2
    fooled = next(
        e
        for e in studies
        if rises(e)[2, "screening"] and not any(rises(e)[n, "fresh"] for n in (2, 4))
    )
    assert "held" not in verdict(fooled)


def test_a_planted_effect_shows_against_both_baselines():
    def closes_the_gap(setting, robots):
        alone = 9 - setting / 8
        return alone if robots == 1 else alone + 0.7 * (9 - alone)

    data = simulate(0, closes_the_gap)
    assert all(found for (robots, _), found in rises(data).items() if robots > 1)
    assert "That held here." in verdict(data)
    assert len(all_ratios(data, "retest")) == 5


def test_an_even_gain_is_measured_and_is_no_rise():
    data = simulate(0, lambda setting, robots: (90 - setting) * (1.2 if robots == 4 else 1))
    means = {(r.robots, r.baseline): r.values.mean() for r in all_ratios(data, "best")}
    assert (means[2, "fresh"], means[4, "fresh"]) == pytest.approx((1, 1.2), abs=0.01)
    found = verdicts(social_section(data))
    assert found["best performance", "4 robots minus 1 robot"] == "higher"
    assert found["best performance", "2 robots minus 1 robot"] == "inconclusive"
    assert "held" not in verdict(data)


def test_a_rise_with_one_number_of_robots_does_not_hold_the_claim():
    def true_mean(setting, robots):
        alone = 9 - setting / 8
        return alone + {1: 0, 2: -0.7, 4: 0.7}[robots] * (9 - alone)

    assert "That is contradicted here." in verdict(simulate(0, true_mean))


def test_a_trend_that_allows_both_none_and_the_papers_is_inconclusive():
    data = simulate(0, lambda setting, robots: 1000 - setting * (1 if robots == 1 else 0.99))
    for _, row in tables(social_section(data))["ratio-correlations"].iloc[3:5].iterrows():
        assert row["Holm from"] < 0 < 0.63 < row["Holm to"]
    assert "That is inconclusive here." in verdict(data)


def test_ranks_among_different_arenas_give_no_trend():
    data = simulate(0, lambda setting, robots: 9 - setting / 8 / robots)
    assert "4 robots to fresh one-robot runs is positive" in said(social_section(data))[0]
    first, *others = data.study.conditions
    longer = dataclasses.replace(first, world=type(first.world)(arena={"steps": 2000}))
    study = data.study.model_copy(update={"conditions": [longer, *others]})
    findings, gaps = said(social_section(ReportData(None, study, data.runs, REPORT)))
    assert "the trend with rank" not in findings
    assert "a rank among different tasks or arenas" in gaps


def test_noisy_ratios_of_equal_means_average_one():
    data = simulate(0, lambda setting, robots: 4)
    later = data.runs.condition.str.contains("robots")
    # With each number of robots, half of the conditions score 2 and the others 8, in turn.
    names = data.runs.condition[later]
    is_high = (names.str[-1] == "1") == (pd.factorize(names.str[:10])[0] % 2 == 0)
    data.runs.loc[later, "best"] = np.where(is_high, 8.0, 2.0)
    means = tables(social_section(data))["ratio-means"].query("Over == 'fresh'")
    assert means.query("Measure == 'best'").Mean.prod() == pytest.approx(1)


def test_the_regression_finds_planted_effects_in_their_own_units():
    planted = 0.025 * DESIGN.population - 3 * DESIGN.weight_reset_rate - 3 * DESIGN.mutation_rate
    data = simulate(0, lambda setting, robots: planted[f"setting-{setting:02d}"])
    effects = main_effects(DESIGN, data.measures["best"].scores)
    assert len(effects) == 21
    assert {name: e.mean for name, e in effects.items() if e.direction} == pytest.approx(
        {"population": 2, "weight_reset_rate": -1.5, "mutation_rate": -0.9}, abs=0.3
    )
    assert (
        "held here for weight_reset_rate and population; it is contradicted here for "
        "mutation_rate; it is inconclusive here for survival_fraction"
    ) in sweep_section(data).findings[-1]


def test_a_direction_that_fails_holms_correction_has_not_held():
    small = 0.025 * DESIGN.population - 0.5 * DESIGN.survival_fraction
    section = sweep_section(simulate(0, lambda setting, _: small[f"setting-{setting:02d}"]))
    row = tables(section)["effects-best"].set_index("Parameter").loc["survival_fraction"]
    assert row["p"].value < 0.05 < row["p, Holm"].value
    assert "held here for population; it is inconclusive" in section.findings[-1]


def test_the_regression_is_not_fooled_by_what_a_line_misses():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(30):
        scores = pd.DataFrame(rng.normal(size=(20, 50)) + rng.normal(size=50), columns=DESIGN.index)
        alarms += [effect.test.p < 0.05 for effect in main_effects(DESIGN, scores).values()]
    assert 0.02 < np.mean(alarms) < 0.09


def test_a_design_that_cannot_separate_its_parameters_says_so():
    scores = pd.DataFrame(np.ones((3, 50)), columns=DESIGN.index)
    assert "5 conditions cannot separate" in main_effects(DESIGN.head(5), scores)
    assert "no error" in main_effects(DESIGN, scores)


def test_faster_learning_is_timed_only_where_most_runs_get_there(tmp_path):
    data = simulate(0, lambda setting, robots: 8, ResultsFolder(tmp_path), replicates=1)
    data.runs["best"] = 8.0
    for condition in list(data.conditions.values())[50:]:
        reaches_six_at = {1: 100, 2: 70, 4: 300}[condition.common.robots] + condition.world.setting
        add_history(data.folder, condition.name, 0, [6 * (np.arange(201) >= reaches_six_at)])
    section = learning_speed_section(data)
    findings, gaps = said(section)
    assert "20 of 20 runs with 2 robots and 0 of 20 runs with 4 robots" in findings
    assert "below a score of 6, 2 robots is lower than 1 robot" in findings
    assert tables(section)["learning-speed"].Mean.tolist() == [-30]
    assert tables(section)["time-to-level"]["Median generation"].isna().tolist() == [
        False,
        False,
        True,
    ]
    assert "How soon a score of 6 is reached" in gaps


def test_a_level_is_reached_on_the_last_task_in_the_generations_that_ran(tmp_path):
    stages = [{"task": "pick-up", "until": 9}, "deliver"]
    conditions = [{"name": "a", "stages": stages}]
    study = load_study({"world": "foraging", "generations": 5, "conditions": conditions})
    data = plant(tmp_path, study, {"a": [0]})
    data.runs["stage_0_generations"] = 1
    add_history(data.folder, "a", 0, [[4, 9], [0, 0, 0, 1, 0, 0]])
    table = learning_speed_section(data).blocks[0]
    assert table.rows[0]["Median generation"] == "5"
    assert "three quarters" not in table.caption  # of a median of 0
