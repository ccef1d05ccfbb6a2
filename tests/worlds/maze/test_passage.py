"""A goal that the walls shut off is pointed out, and no other is."""

import numpy as np
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.worlds.maze.files import maze_text
from mtevo_jax.worlds.maze.mazes import STANDARD, Maze, is_shut_off


def two_rooms(door, side=100, degrees=0, is_open_behind=False):
    """The start is in one square room and the goal in the other, with a door between."""
    low, high = (side - door) / 2, (side + door) / 2
    walls = [(0, 0, 2, 0), (0, 1, 2, 1), *([] if is_open_behind else [(0, 0, 0, 1), (2, 0, 2, 1)])]
    walls = [*np.multiply(walls, side), (side, 0, side, low), (side, high, side, side)]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))

    def turned(points):
        return np.reshape(points, (-1, 2)) @ [[cos, sin], [-sin, cos]]

    start, goal = turned([(side / 2, side / 4), (1.5 * side, side / 4)]).tolist()
    return Maze(walls=turned(walls).reshape(-1, 4).tolist(), start=start, goal=goal)


@pytest.mark.parametrize("degrees", [0, 17, 45, 90])
@pytest.mark.parametrize("side", [100, 700])
def test_a_door_as_wide_as_the_robot_is_open_and_none_is_shut(side, degrees):
    assert not is_shut_off(two_rooms(15.8, side, degrees), 8, 5)
    assert is_shut_off(two_rooms(11 if side == 100 else 0, side, degrees), 8, 5)


def test_the_way_may_lead_round_the_outside():
    assert not is_shut_off(two_rooms(0, is_open_behind=True), 8, 5)


def test_the_standard_mazes_are_open_and_a_huge_one_is_not_judged():
    for maze in (STANDARD["medium"], STANDARD["hard"], two_rooms(16, side=40_000)):
        assert not is_shut_off(maze, 8, 5)


@pytest.mark.parametrize("door", [10, 30])
def test_a_study_says_so_and_goes_on(tmp_path, caplog, door):
    (tmp_path / "m.csv").write_text(maze_text(two_rooms(door)))
    assert load_study({"world": "maze", "maze": str(tmp_path / "m.csv")}).conditions
    assert ("m.csv: no run can solve it" in caplog.text) == (door == 10)


@pytest.mark.parametrize("degrees", [0, 30])
@pytest.mark.parametrize("side", [700, 3000])
def test_a_narrow_gap_in_a_large_maze_is_shut(side, degrees):
    assert is_shut_off(two_rooms(5, side, degrees), 8, 5)
    assert not is_shut_off(two_rooms(16, side, degrees), 8, 5)
