"""A forager's trial, drawn and animated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from mtevo_jax.report.animation import Show, record_gif
from mtevo_jax.report.style import colour
from mtevo_jax.worlds.foraging.settings import WorldSettings

FRAMES = 100
ANIMATION_SECONDS = 10
SEARCHING, CARRYING, PUCK = colour(0), colour(3), colour(2)


@dataclass(frozen=True)
class ForagingReplay:
    arena: WorldSettings
    trial: dict[str, Any]  # lists, with an entry for each moment
    size: tuple[float, float] = (4.4, 4.2)

    def draw(self, figure: Figure) -> Show:
        show = self.draw_on(axes := figure.subplots())
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4)
        return show

    def draw_on(self, axes: Axes) -> Show:
        trial = {name: np.array(values) for name, values in self.trial.items()}
        wall, radius = self.arena.wall, self.arena.robot_radius
        axes.set(xlim=(-wall, wall), ylim=(-wall, wall), aspect="equal", xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
        axes.add_patch(Circle((0, 0), self.arena.nest_radius, color="#e4e4e4", label="nest"))
        laden = trial["carried"] >= 0
        (searching,) = axes.plot([], [], color=SEARCHING, linewidth=1, label="searching")
        (carrying,) = axes.plot([], [], color=CARRYING, linewidth=1.6, label="carrying")
        (pucks,) = axes.plot([], [], "o", color=PUCK, markersize=5, label="puck")
        (nose,) = axes.plot([], [], color="black", linewidth=1.2)
        body = Circle((0, 0), radius, facecolor="white", edgecolor="black", zorder=3)
        axes.add_patch(body)
        count = axes.set_title("")  # outside the arena, where it covers no puck

        def show(step: int) -> list[Artist]:
            x, y = trial["x"][: step + 1], trial["y"][: step + 1]
            searching.set_data(np.where(laden[: step + 1], np.nan, x), y)
            carrying.set_data(np.where(laden[: step + 1], x, np.nan), y)
            free = np.arange(self.arena.pucks) != trial["carried"][step]
            pucks.set_data(trial["puck_x"][step][free], trial["puck_y"][step][free])
            ahead, heading = np.array([0, 2.5 * radius]), trial["heading"][step]
            nose.set_data(x[-1] + ahead * np.cos(heading), y[-1] + ahead * np.sin(heading))
            body.set_center((x[-1], y[-1]))
            count.set_text(f"Score: {trial['score'][step]}")
            return [searching, carrying, pucks, nose, body, count]

        show(len(laden) - 1)
        return show

    def gif(self) -> bytes:
        steps = np.unique(np.linspace(0, len(self.trial["x"]) - 1, FRAMES + 1).round().astype(int))
        return record_gif(self.draw, self.size, steps.tolist(), ANIMATION_SECONDS)
