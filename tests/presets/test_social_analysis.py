"""The foraging report's statistics, on synthetic data with a planted effect and with none."""

import numpy as np
import pandas as pd
import pytest

from mtevo_jax.presets.catalogue import load_study
from mtevo_jax.presets.forage_report.assembly import parameters_section
from mtevo_jax.presets.forage_report.evidence import Evidence
from mtevo_jax.presets.forage_report.learning import learning_section
from mtevo_jax.presets.forage_report.ratios import all_ratios
from mtevo_jax.presets.forage_report.social import verdict
from mtevo_jax.report.regression import main_effects
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.run import FinishedRun, Outcome

STUDY = load_study("social-learning")
DESIGN = pd.DataFrame({c.name: c.neat.model_dump() for c in STUDY.conditions}).T.astype(float)


def simulate(seed, true_mean, folder=None, replicates=20):
    """Both phases, as the runner does them. `true_mean(setting, robots)` is before the noise."""
    rng = np.random.default_rng(seed)

    def rows(conditions):
        return [
            {"condition": c.name, "replicate": n, "mean": 0.0}
            | {
                name: true_mean(c.setting, c.robots) + rng.normal(0, 1.5)
                for name in ("best", "retest")
            }
            for c in conditions
            for n in range(replicates)
        ]

    first = rows(STUDY.conditions)
    later = STUDY.later_conditions(list(STUDY.choose(first)))
    study = STUDY.model_copy(update={"conditions": [*STUDY.conditions, *later]})
    return Evidence(folder, study, pd.DataFrame(first + rows(later)))


def rises(evidence):
    return {(r.robots, r.baseline): r.rises for r in all_ratios(evidence, "best")}


def test_the_second_phase_takes_the_top_ten_and_the_middle_ten():
    evidence = simulate(0, lambda setting, robots: 1000 - 10 * setting)
    expected = [f"setting-{n:02d}" for n in [*range(1, 11), *range(21, 31)]]
    assert {robots: list(later) for robots, later in evidence.followed.items()} == dict.fromkeys(
        (1, 2, 4), expected
    )
    assert evidence.followed[4]["setting-09"] == "setting-09-robots-4"
    assert evidence.ranks("retest")["setting-21"] == 21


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
    assert "with the paper's baseline, but is not significant against fresh" in verdict(fooled)


def test_a_planted_effect_shows_against_both_baselines():
    def closes_the_gap(setting, robots):
        alone = 9 - setting / 8
        return alone if robots == 1 else alone + 0.7 * (9 - alone)

    evidence = simulate(0, closes_the_gap)
    assert all(found for (robots, _), found in rises(evidence).items() if robots > 1)
    assert "That held here." in verdict(evidence)
    assert len(all_ratios(evidence, "retest")) == 5


def test_an_even_gain_is_measured_and_is_no_rise():
    evidence = simulate(0, lambda setting, robots: (90 - setting) * (1.2 if robots == 4 else 1))
    means = {(r.robots, r.baseline): r.values.mean() for r in all_ratios(evidence, "best")}
    assert (means[2, "fresh"], means[4, "fresh"]) == pytest.approx((1, 1.2), abs=0.01)
    assert "not reproduced" in verdict(evidence)


def test_the_regression_finds_planted_effects_in_their_own_units():
    planted = 0.025 * DESIGN.population - 3 * DESIGN.weight_reset_rate - 3 * DESIGN.mutation_rate
    evidence = simulate(0, lambda setting, robots: planted[f"setting-{setting:02d}"])
    effects = main_effects(DESIGN, evidence.measure("best"))
    assert len(effects) == 21
    assert {e.setting: e.change.value for e in effects if e.holm_p < 0.05} == pytest.approx(
        {"population": 2, "weight_reset_rate": -1.5, "mutation_rate": -0.9}, abs=0.3
    )
    assert (
        "held for weight_reset_rate and population; it was reversed for mutation_rate; "
        "it was not shown for survival_fraction"
    ) in parameters_section(evidence).findings[0]


def test_the_regression_is_not_fooled_by_what_a_line_misses(monkeypatch):
    monkeypatch.setattr("gc.collect", int)  # statsmodels calls it in every correction
    rng, by_mean, by_run = np.random.default_rng(0), [], []
    for _ in range(30):
        scores = pd.DataFrame(rng.normal(size=(20, 50)) + rng.normal(size=50), columns=DESIGN.index)
        for effect in main_effects(DESIGN, scores):
            by_mean.append(effect.p < 0.05)
            by_run.append(effect.p_by_run < 0.05)
    assert 0.02 < np.mean(by_mean) < 0.09
    assert np.mean(by_run) > 0.4


def test_a_design_that_cannot_separate_its_parameters_says_so():
    scores = pd.DataFrame(np.ones((3, 50)), columns=DESIGN.index)
    assert "5 conditions cannot separate" in main_effects(DESIGN.head(5), scores)
    assert "no error" in main_effects(DESIGN, scores)


def test_planted_faster_learning_is_measured(tmp_path):
    folder = ResultsFolder(tmp_path)
    evidence = simulate(0, lambda setting, robots: 8, folder, replicates=1)
    evidence.runs["best"] = 8.0
    generation = np.arange(201)
    for condition in evidence.conditions[50:]:
        reaches_six_at = {1: 100, 2: 70, 4: 300}[condition.robots] + condition.setting
        columns = dict.fromkeys(
            ["best", "mean", "species", "hidden_nodes", "links"],
            6.0 * (generation >= reaches_six_at),
        )
        history = {"stage": 0 * generation, "generation": generation, **columns}
        folder.add([FinishedRun(condition.name, 0, Outcome({}, {}, {}), history)], {})
    section = learning_section(evidence)
    assert "first scores 6. Social learning changes that by -30.0 " in section.findings[0]
    assert [
        (row["Got there"], row["Median generation"] is None) for row in section.blocks[1].rows
    ] == [(20, False), (20, False), (0, True)]
    assert section.gaps == ["How 50 runs learnt: the history is missing or damaged."]
