import math

import numpy as np
import pytest

from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.suite import ArenaSettings, draw_layout, draw_suite, hill
from tests.support.checks import assert_uniform
from tests.support.samples import CASES


def peak_of(scenario):
    return divmod(int(np.argmax(scenario.heights)), scenario.shape[1])


def test_the_hill_falls_with_torus_distance_on_the_papers_scale():
    heights = hill((20, 20), (1, 18), 200.0)
    assert (heights[1, 18], heights[11, 8]) == pytest.approx((9.98, 3.93))
    level = (math.exp(-25 / 200) - math.exp(-1)) / (1 - math.exp(-1))
    assert heights[18, 2] == pytest.approx(3.93 + 6.05 * level)  # 3 up and 4 across, both wrapped


def test_danger_and_starts_are_uniform_and_starts_are_safe():
    rng = np.random.default_rng(0)
    layouts = [draw_layout(rng, (4, 6), 0.375, 5) for _ in range(1000)]
    starts = np.zeros((4, 6), int)
    for layout in layouts:
        assert np.sum(layout.danger) == 9
        assert len({tuple(start) for start in layout.starts}) == 5
        for row, column in layout.starts:
            assert not layout.danger[row][column]
            starts[row, column] += 1
    assert_uniform(starts)
    assert_uniform(np.sum([layout.danger for layout in layouts], axis=0))


def test_a_crowded_arena_keeps_a_safe_cell_for_its_starts():
    layout = draw_layout(np.random.default_rng(0), (3, 3), 0.99, 5)
    assert layout.starts == [np.argwhere(np.equal(layout.danger, 0))[0].tolist()] * 5


def test_each_task_and_validation_set_changes_only_what_it_should():
    suite = draw_suite(ArenaSettings(), seed=0, replicate=0)
    climb, avoid, both = (suite.training(task) for task in ("climb", "avoid", "both"))
    new_layouts, new_hill, new_both = suite.validation

    assert [len(layout.starts) for layout in both.layouts] == [5, 5, 5]
    assert (climb.heights, climb.episodes, np.sum(climb.layouts[0].danger)) == (both.heights, 10, 0)
    assert (avoid.layouts, np.ptp(avoid.heights)) == (both.layouts, 0)
    assert new_layouts.heights == both.heights
    assert not any(layout in both.layouts for layout in new_layouts.layouts)
    assert new_hill.layouts == both.layouts
    assert new_hill.heights == hill((20, 20), peak_of(new_hill), 80.0).tolist()
    assert (new_both.heights, new_both.layouts) == (new_hill.heights, new_layouts.layouts)


def test_the_validation_peak_is_never_the_training_peak():
    suites = [draw_suite(ArenaSettings(rows=3, columns=3), 0, n) for n in range(60)]
    assert all(peak_of(s.training("both")) != peak_of(s.validation[1]) for s in suites)


def test_scenarios_follow_the_seed_and_the_replicate_unless_fixed():
    own, fixed = ArenaSettings(), ArenaSettings(scenario="fixed")

    def drawn(*arguments):
        suite = draw_suite(*arguments)
        return suite.training("both"), suite.training("climb"), suite.validation

    assert drawn(own, 0, 1) == drawn(own, 0, 1)
    assert drawn(own, 0, 1) not in (drawn(own, 0, 2), drawn(own, 1, 1))
    assert drawn(fixed, 0, 1) == drawn(fixed, 0, 2) != drawn(fixed, 1, 1)


def test_a_suite_that_is_in_use_is_shared_only_by_equal_settings():
    maps = [np.eye(3, dtype=int) * n for n in (0, 1)]
    suite = draw_suite(ArenaSettings(danger=maps[0]), 0, 1)
    assert draw_suite(ArenaSettings(danger=maps[0]), 0, 1) is suite
    others = [{"danger": maps[1]}, {"danger": maps[0], "hill_width": 3}, {"heights": maps[1]}]
    assert all(draw_suite(ArenaSettings(**other), 0, 1) is not suite for other in others)


def test_a_users_scenario_is_trained_on_as_it_is():
    own = Scenario.load(CASES / "both-terraced-9x31" / "scenario.json")
    suite = draw_suite(ArenaSettings(scenario=own), 0, 3)
    assert suite.training("both") == own
    assert suite.training("climb").episodes == own.episodes
    assert {scenario.shape for scenario in suite.validation} == {(9, 31)}
