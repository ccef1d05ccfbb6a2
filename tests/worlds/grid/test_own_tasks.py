import dataclasses

import jax
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.worlds.grid.robot import DANGER_BIT, build_arena
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.suite import ArenaSettings, draw_suite
from tests.support.checks import assert_same


def gold(maps, rng):
    return {"gold": rng.random(maps["height"].shape)}


def glitter(maps, above=0.5):
    return mt.around(maps["gold"]) > above


def dug(path, depth=1.0):
    return depth * (path["gold"] * path["new"]).sum()


TASK = mt.GridTask(dug, glitter, gold, steps=25)
SMALL = {"rows": 5, "columns": 7, "layouts": 2, "starts_per_layout": 2}


def test_an_own_task_senses_and_scores_as_a_plain_loop_does():
    problem = mt.grid_problem(
        "dig", tasks={"dig": {"code": TASK, "above": 0.7, "depth": 2.0}}, **SMALL
    )
    maps = np.array(problem.task.maps["gold"])
    assert (problem.arena.inputs, (maps[0] == maps[1]).any()) == (26, False)
    north_west = np.roll(maps.reshape(2, 5, 7), (1, 1), (1, 2)) > 0.7
    np.testing.assert_array_equal(problem.arena.readings >> 17 & 1, north_west)

    networks = mt.ThresholdDecoder(3, 26)(0.8 * jax.random.normal(mt.key(0), (9, 7 * 34)))
    networks = dataclasses.replace(networks, thresholds=networks.thresholds / 4)
    walks = problem.observe(networks, lambda task, arena, walk: walk)
    expected = [
        np.mean([2 * maps[e // 2, list(set(walks.cells[n, e].tolist()))].sum() for e in range(4)])
        for n in range(9)
    ]
    assert len(set(expected)) > 5
    np.testing.assert_allclose(
        jax.jit(type(problem).score)(problem, networks).fitness, expected, rtol=1e-5
    )


def test_a_mix_is_the_weighted_mean_and_other_tasks_senses_are_off():
    settings = {
        "tasks": {"dig": TASK},
        "mixes": {"all": {"climb": 1, "avoid": 2, "dig": 5}},
        **SMALL,
    }
    mix, climb = (mt.grid_problem(task, **settings) for task in ("all", "climb"))
    assert (mix.task.steps, climb.arena.inputs) == (20, 26)
    assert not (climb.arena.readings >> 17).any()
    networks = mt.ThresholdDecoder(0, 26)(jax.random.normal(mt.key(0), (3, 4 * 31)))
    scores = jax.jit(type(mix).score)(dataclasses.replace(mix, fused=False), networks)
    climbed, avoided, found = (scores.parts[name] for name in ("climb", "avoid", "dig"))
    np.testing.assert_allclose(scores.fitness, (climbed + 2 * avoided + 5 * found) / 8, rtol=1e-6)


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (mt.GridTask(dug, lambda maps: maps["height"]), "a sense is true or false"),
        (mt.GridTask(dug, lambda maps: maps["danger"][1:]), r"senses has the shape \(19, 20\)"),
        (mt.GridTask(dug, lambda maps: [maps["danger"]] * 15), "15 senses, past the limit of 14"),
        ({"code": TASK, "abve": 1.0}, "Did you mean 'above'"),
        (3, "should be a GridTask"),
    ],
)
def test_a_faulty_task_is_told_its_fault(task, cause):
    with pytest.raises(mt.InputError, match=cause):
        mt.grid_problem("dig", tasks={"dig": task})


def test_a_fresh_arena_is_what_the_host_builds_from_its_danger():
    problem = mt.grid_problem(scenario="fresh", rows=5, columns=7, fresh_episodes=400)
    arena = jax.jit(type(problem).draw)(problem, mt.key(0))
    danger = np.array(arena.readings >> DANGER_BIT)
    layouts = [
        {"danger": one.tolist(), "starts": [start.tolist()]}
        for one, start in zip(danger, np.array(arena.start_cells), strict=True)
    ]
    heights = draw_suite(ArenaSettings(rows=5, columns=7), 0, 0).training("both").heights
    assert_same(arena, build_arena(Scenario(heights=heights, layouts=layouts)))
    assert danger.mean() == pytest.approx(0.375 * 34 / 35, abs=0.012)
    assert not danger[np.arange(400), *arena.start_cells.T].any()
    assert len(np.unique(arena.start_cells, axis=0)) == 35


def test_fresh_training_holds_nothing_of_the_validation_sets():
    arena = mt.grid_problem(scenario="fresh").problem.arena
    assert (arena.start_cells.size, int((arena.readings >> 9).max())) == (0, 0)
    suite = draw_suite(ArenaSettings(scenario="fresh"), 0, 0)
    assert suite.validation == draw_suite(ArenaSettings(), 0, 0).validation
    assert (arena.levels != build_arena(suite.validation[2]).levels).any()
