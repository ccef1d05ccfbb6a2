"""Senses on a grid of whole numbers, where rays lie along walls and pass through corners.

The right values come from exact arithmetic, since random floats never meet these cases.
"""

import math
from fractions import Fraction
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.worlds.common.geometry import Walls, bumpers, direction, survey

# Level, upright and slanted walls, with corners, a T and free ends.
WALLS = [(0, 0, 8, 0), (8, 0, 8, 8), (8, 8, 0, 8), (0, 8, 0, 0), (5, 4, 7, 4), (2, 1, 2, 3)]
WALLS += [(2, 3, 4, 5), (6, 4, 6, 6), (1, 7, 3, 6), (4, 2, 5, 1)]
COMPASS = [(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]
ANGLES = (-90, -45, 0, 45, 90, 180)
POSES = list(product(range(-1, 10), range(-1, 10), range(8)))


def exact_range(x, y, way):
    """A wall has no thickness, so one that is in line with the robot is not seen."""
    (dx, dy), nearest = COMPASS[way % 8], math.inf
    for x1, y1, x2, y2 in WALLS:
        wall_x, wall_y, east, north = x2 - x1, y2 - y1, x1 - x, y1 - y
        if determinant := dx * wall_y - dy * wall_x:
            steps = Fraction(east * wall_y - north * wall_x, determinant)
            if steps > 0 and 0 <= Fraction(east * dy - north * dx, determinant) <= 1:
                nearest = min(nearest, steps * math.hypot(dx, dy))
    return nearest


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (10, -40), (0.1, 0), (25, 1000)])
def test_ranges_are_exact_from_every_point_in_every_direction(unit, origin):
    def sense(x, y, heading):
        return survey(walls, (x, y), direction(heading), ANGLES)[0]

    walls, (x, y, way) = Walls.of(np.multiply(WALLS, unit) + origin, 12 * unit), np.transpose(POSES)
    headings = np.radians((45 * way + 180) % 360 - 180)
    poses = np.float32([x * unit + origin, y * unit + origin, headings])
    found = np.transpose(jax.jit(jax.vmap(mt.fuse(sense)))(*poses))
    right = [[exact_range(x, y, way + angle // 45) for angle in ANGLES] for x, y, way in POSES]
    np.testing.assert_allclose(found, unit * np.array(right, float), 2e-5)


def test_a_robot_in_line_with_a_far_wall_reads_the_true_ranges(tmp_path):
    box = "0,0,100,0\n100,0,100,100\n100,100,0,100\n0,100,0,0\n"
    (tmp_path / "m.csv").write_text(f"start,40,50,0\ngoal,20,20\n{box}70,50,90,50")
    world = mt.maze_problem(str(tmp_path / "m.csv")).world
    slant = 0.5 * 2**0.5
    np.testing.assert_allclose(
        world.sense(world.start(mt.key(0)))[:6], [0.5, slant, 0.6, slant, 0.5, 0.4], 1e-6
    )


def test_a_robot_whose_step_ends_on_a_wall_reads_zero_on_every_ray(tmp_path):
    (tmp_path / "m.csv").write_text("start,0.3,0.2,90\n0,0.25,1,0.25\n0,0.35,1,0.35")
    world = mt.maze_problem(str(tmp_path / "m.csv")).world
    robot = world.start(mt.key(0))
    for _ in range(2):
        assert world.sense(robot)[:3].min() > 0.02
        robot = world.step(mt.key(0), robot, jax.numpy.ones(2))
    assert world.sense(robot)[:3].tolist() == [0, 0, 0]


def test_a_goal_on_the_border_of_two_quarters_is_in_the_one_that_begins_there():
    world, cases = mt.maze_problem("medium").world, list(product(range(8), range(8)))

    def quarters(x, y, heading):
        return world.sense({"x": x, "y": y, "heading": heading})[6:]

    poses = [
        (*(np.array(world.goal) - 30 * np.array(COMPASS[bearing])), math.radians(45 * (way - 4)))
        for bearing, way in cases
    ]
    found = jax.jit(jax.vmap(mt.fuse(quarters)))(*np.float32(poses).T)
    right = [(bearing - (way - 4) + 1) % 8 // 2 for bearing, way in cases]
    np.testing.assert_array_equal(found, np.eye(4)[right])


@pytest.mark.parametrize("way", range(-4, 4))
def test_a_wall_dead_ahead_presses_both_bumpers_and_one_abreast_neither(way):
    walls, facing = Walls.of([(1, -5, 1, 5)], 9), direction(jnp.float32(math.radians(45 * way)))
    pressed = bumpers(walls, (jnp.float32(0), jnp.float32(0)), facing, 2)
    assert tuple(map(bool, pressed)) == (way in (0, 1), way in (-1, 0))
