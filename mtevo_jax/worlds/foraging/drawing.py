"""Draw a forager's trial."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from mtevo_jax.report.animation import Replay, redrawn
from mtevo_jax.report.figures import GREY, INK, RED
from mtevo_jax.worlds.foraging.settings import ForagingArena, ForagingRules

SEARCHING, CARRYING, PUCK = GREY, RED, INK


def draw_trial(axes: Axes, arena: ForagingArena, states: Mapping[str, Any]) -> None:
    """Draw the path through those states, and the robot and the pucks as they are in the last."""
    x, y, is_laden = states["x"], states["y"], np.greater_equal(states["carried"], 0)
    last = {name: np.array(values[-1]) for name, values in states.items()}
    arena = arena.model_copy(update={name: float(last[name]) for name, _ in arena if name in last})
    wall = arena.wall
    axes.set(xlim=(-wall, wall), ylim=(-wall, wall), aspect="equal", xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    axes.set_title(f"Score: {last['score']}")  # outside the arena, where it covers no puck
    axes.add_patch(Circle((0, 0), arena.nest_radius, color="#e4e4e4", label="nest"))
    axes.plot(np.where(is_laden, np.nan, x), y, color=SEARCHING, linewidth=1, label="searching")
    axes.plot(np.where(is_laden, x, np.nan), y, color=CARRYING, linewidth=1.6, label="carrying")
    free = np.arange(arena.pucks) != last["carried"]
    axes.plot(last["puck_x"][free], last["puck_y"][free], "o", color=PUCK, ms=5, label="puck")
    ahead, heading = np.array([0, 2.5 * arena.robot_radius]), last["heading"]
    axes.plot(x[-1] + ahead * np.cos(heading), y[-1] + ahead * np.sin(heading), "k", linewidth=1.2)
    axes.add_patch(Circle((x[-1], y[-1]), arena.robot_radius, fc="white", ec="black", zorder=3))


def replay_of(rules: ForagingRules, states: Mapping[str, Any]) -> Replay:
    def paint(figure: Figure, step: int) -> None:
        so_far = {name: values[: step + 1] for name, values in states.items()}
        axes = figure.subplots()
        draw_trial(axes, rules.arena, so_far)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4)

    steps = len(states["x"]) - 1
    title = f"One fresh trial of {rules.task}"
    return Replay(title, redrawn(paint, steps), steps, (4.4, 4.2), frames=100, seconds=10)
