"""What happens along a run: cycles, the cost of links, seeds and overfitting."""

import numpy as np
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.report.curves import read_curves
from mtevo_jax.report.sections.along import along_section
from mtevo_jax.report.sections.learning import learning_section
from mtevo_jax.report.sections.scores import scores_section
from mtevo_jax.worlds.grid.report.landscape import schemes_of
from mtevo_jax.worlds.grid.report.scores import single_tasks_section
from tests.report.boxes import faults
from tests.report.planted import add_history, own_study, plant, said, tables
from tests.support.samples import ROOT

pytestmark = pytest.mark.filterwarnings("error")

CYCLE = {"cycle": ["climb", "avoid"], "every": 20}
LUCK = np.random.default_rng(0).normal(0, 2, 10)


def grid_data(path, generations=4, **settings):
    study = load_study({"name": "a", "generations": generations, **settings})
    return plant(path, study, {"a": [0.5]})


def test_a_cycle_has_a_curve_for_each_task_at_the_ends_of_its_turns(tmp_path):
    data = grid_data(tmp_path, 10_000, stages=[CYCLE])
    turn, place = np.divmod(np.arange(10_000), 20)
    sawtooth = np.where(turn % 2, 0.5, 1) * (place + 1) / 20
    add_history(data.folder, "a", 0, [np.hstack([0, sawtooth])])
    climb, avoid = read_curves(data)
    assert (climb.task, set(climb.columns["best"][0, 1:]), *climb.perfect_at) == (
        "climb",
        {1},
        20,
    )
    assert (avoid.task, set(avoid.columns["best"][0])) == ("avoid", {0.5})
    assert avoid.generations[[0, -1]].tolist() == [40, 10_000]
    assert tables(scores_section(data))["evaluations"]["In a run"][0] == 500 * 100 + 10_000 * 110
    assert single_tasks_section(data).findings == list(schemes_of(data)) == []


def test_a_task_that_never_had_its_turn_has_no_curve(tmp_path):
    data = grid_data(tmp_path, stages=[CYCLE])
    add_history(data.folder, "a", 0, [np.zeros(5)])
    assert tables(learning_section(data))["learning"].Task.tolist() == ["climb"]


def test_a_curve_has_no_penalty_taken_and_no_generation_that_never_ran(tmp_path):
    data = grid_data(tmp_path, stages=[{"task": "climb", "until": 0.5}], links={"penalty": 0.01})
    data.runs["stage_0_generations"] = 1
    parts = {"best_performance": np.array([0.3, 0.8]), "best_minus_links": np.array([-20.0, -30])}
    add_history(data.folder, "a", 0, [[0.1, 0.5]], **parts)
    assert read_curves(data)[0].columns["best"].tolist() == [[0.3, 0.8]]
    mean, links = learning_section(data).blocks[-1].figure().axes
    assert mean.get_title() == "Mean quality, minus 0.01 a link"
    assert links.lines[0].get_ydata().tolist() == [20, 30]


def test_a_seeded_run_is_not_said_to_start_from_random_networks(tmp_path):
    data = grid_data(
        tmp_path, stages="climb", start_from=str(ROOT / "tests/cases/both/network.json")
    )
    add_history(data.folder, "a", 0, [np.ones(5)])
    assert single_tasks_section(data).findings == []
    assert list(schemes_of(data)) == ["climb"]
    assert "were seeded with saved networks" in scores_section(data).blocks[0]


def validated(path, train, validation, stage="hard"):
    """Both give a run's scores in the generations 0, 10, ... 100, before its luck and noise."""
    study = own_study(
        {"a": {"stages": [stage]}}, generations=100, validate_every=10, validation="easy"
    )
    runs = LUCK[:, None] + np.random.default_rng(1).normal(0, 0.05, (2, 10, 11))
    runs += np.array([train, validation])[:, None]
    data = plant(path, study, {"a": runs[0, :, -1]})
    data.runs["validation"] = runs[1, :, -1]
    places = {"stage": np.zeros(11, int), "generation": np.arange(0, 101, 10)}
    for n in range(10):
        along = places | {"train": runs[0, n], "validation": runs[1, n]}
        add_history(data.folder, "a", n, [np.zeros(101)], along)
    return data


RISING, FLAT = np.linspace(0, 1, 11), np.zeros(11)
PEAKED = np.hstack([0, np.linspace(1, 0.4, 10)])


@pytest.mark.parametrize(
    ("train", "validation", "finding"),
    [
        (RISING, PEAKED, "The runs of a overfit: validation fitness falls while training"),
        (FLAT, PEAKED, "the end of a is lower than generation 10 of a"),
        (RISING, RISING, "the end of a is higher than generation 50 of a"),
        (RISING, FLAT, "is inconclusive"),
    ],
)
def test_overfitting_is_a_fall_in_validation_while_training_rises(
    tmp_path, train, validation, finding
):
    section = along_section(validated(tmp_path, train, validation))
    assert finding in section.findings[-1]
    assert bool(section.answer) == ("overfit" in finding)


def test_no_score_has_a_part_in_choosing_the_generations_that_are_tested(tmp_path):
    section = along_section(validated(tmp_path, RISING, 1.0 * (np.arange(11) == 4)))
    tested = tables(section)["overfitting"].Difference
    assert set(tested) == {f"the end of a minus generation {n} of a" for n in (10, 20, 50)}
    assert faults(section.blocks[0].figure(3.4)) == []


def test_a_cycles_swing_is_no_overfitting(tmp_path):
    cycle = {"cycle": ["easy", "hard"], "every": 10}
    section = along_section(validated(tmp_path, RISING, np.arange(11) % 2, cycle))
    assert tables(section)["along"].Generation.tolist() == [0, 20, 40, 60, 80, 100]
    assert "inconclusive" in said(section)[0]


def test_a_cycle_that_is_never_validated_at_the_place_of_its_end_is_not_tested(tmp_path):
    cycle = {"cycle": ["easy", "hard"], "every": 7, "generations": 101}
    section = along_section(validated(tmp_path, RISING, PEAKED, cycle))
    assert section.findings == []
    assert "make it a multiple of the length of all its turns" in section.gaps[0]
    assert faults(section.blocks[0].figure()) == []


def test_a_lost_validation_file_is_named(tmp_path):
    data = validated(tmp_path, RISING, PEAKED)
    next((tmp_path / "validation").iterdir()).unlink()
    section = along_section(data)
    assert "How 1 run of a scored along the way" in next(iter(data.unread))
    assert set(tables(section)["overfitting"].Pairs) == {9}
