"""The report states each condition's evaluations, and says where they differ."""

import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.report.figures import picture
from mtevo_jax.report.sections.learning import learning_section
from mtevo_jax.report.sections.scores import scores_section
from tests.report.planted import add_history, own_study, plant, said, tables
from tests.support.studies import needs_evosax


@pytest.mark.parametrize(("population", "total"), [(110, 550), (60, 300)])
def test_unequal_evaluations_are_said_and_drawn(tmp_path, population, total):
    neat = {"name": "neat", "evolver": "neat", "neat": {"population": population}}
    study = load_study({"stages": "both", "generations": 4, "conditions": [{"name": "ga"}, neat]})
    data = plant(tmp_path, study, {"ga": [0.1, 0.2], "neat": [0.3, 0.4]})
    for name in ("ga", "neat"):
        add_history(data.folder, name, 0, [[0, 0.1, 0.2, 0.3, 0.4]])
    scores, learning = scores_section(data), learning_section(data)
    plots = {block.name: block for block in learning.blocks if hasattr(block, "draw")}
    assert tables(scores)["evaluations"]["In a run"].tolist() == [540, total]
    assert ("from 300 for neat to 540 for ga" in said(learning)[0]) == (total == 300)
    assert ("learning-evaluations" in plots) == (total == 300)
    assert b"Hidden nodes" in picture(plots["growth"].figure(), "svg")
    assert "How 1 run of ga learnt: the history is missing or damaged." in data.unread


def test_a_stage_that_ends_early_counts_the_generations_that_ran(tmp_path):
    study = load_study({"name": "a", "stages": [{"task": "climb", "until": 1}, "both"]})
    data = plant(tmp_path, study.adjusted(generations=9), {"a": [0, 0]})
    data.runs["stage_0_generations"] = [1, 3]
    assert tables(scores_section(data))["evaluations"]["In a run"][0] == 2 * 100 + (2 + 9) * 110


def test_evaluations_that_were_never_recorded_are_not_guessed(tmp_path):
    section = scores_section(plant(tmp_path, own_study(["a"]), {"a": [1, 2]}))
    assert "evaluations" not in tables(section)
    assert "How many evaluations your own code made" in said(section)[1]


@needs_evosax
@pytest.mark.parametrize("preset", ["evolvers", "foraging-evolvers"])
def test_the_presets_of_evolvers_give_each_the_same_evaluations(preset):
    conditions = load_study(preset).conditions
    assert len({(c.evaluations.later, c.common.generations) for c in conditions}) == 1
