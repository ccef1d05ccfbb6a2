"""A user's own grid task, and a weighted mix of any tasks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float32, Int32, ScalarLike

from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import Bound, bind, pytree, static
from mtevo_jax.core.seeds import named_generator
from mtevo_jax.core.sums import ordered_sum
from mtevo_jax.inputs.blame import result_of
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.worlds.grid.arena import Arena
from mtevo_jax.worlds.grid.robot import Walk, first_visits
from mtevo_jax.worlds.grid.rules import MAX_STEPS
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.tasks import SCORED_CELLS, Task

Settings = Callable[[Callable[..., Any]], Mapping[str, Any]]  # those that a function takes


@dataclass(frozen=True)
class GridTask:
    """A grid task of your own, which may add maps to the arena and senses to the robot.

    List it under `tasks` in a study or in `grid_problem`. Each of its functions may also take
    settings as keywords. `maps` and `senses` are given NumPy arrays, once for each layout, and
    `score` is traced by JAX. docs/extending.md says more.

    Attributes:
        score: `score(path)` gives one number for an episode. Higher is better, and 0 to 1 mixes
            well with our tasks. `path` is a dict of arrays over the cells visited, from the start
            on: `row`, `column`, `new` (whether it is a first visit), and each map's values.
        senses: `senses(maps)` is given all the maps, and gives a map of booleans for each new input
            of the robot. An input is on where the robot's cell is true. See `around`.
        maps: `maps(maps, rng)` gives more maps, by name. It is given `height` (0 to 1) and
            `danger`, and a NumPy generator that the scenario seeds.
        steps: The number of steps in an episode, from 5 to 300.
    """

    score: Callable[..., Any]
    senses: Callable[..., Any] | None = None
    maps: Callable[..., Any] | None = None
    steps: int = 20

    def __post_init__(self) -> None:
        if not SCORED_CELLS <= self.steps <= MAX_STEPS:
            raise InputError(f"a task has {SCORED_CELLS} to {MAX_STEPS} steps, not {self.steps}.")

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """Those of `score`, `senses` and `maps` that it has."""
        return [function for function in (self.score, self.senses, self.maps) if function]


@pytree
class OwnTask:
    name: str = static()
    steps: int = static()
    columns: int = static()
    score_episode: Bound
    maps: dict[str, Float32[Array, "layouts cells"]]

    def summarise(self, arena: Arena, walk: Walk) -> tuple[Array, Array, Array]:
        return walk.layout, walk.cells, first_visits(walk.cells)

    def score(self, summaries: tuple[Array, Array, Array]) -> Scores:
        layouts, cells, new = summaries
        # Outside the kernel, so that a score rounds as it does in the folders that users have.
        each = jax.vmap(jax.vmap(self._score_path, (None, 1, 1)), (0, 1, 1))
        mean = _mean(each(layouts[0], cells.T, new.T))
        return Scores(mean, {self.name: mean})

    def _score_path(
        self, layout: Int32[Array, ""], cells: Int32[Array, " visits"], new: Bool[Array, " visits"]
    ) -> Float32[Array, ""]:
        row, column = jnp.divmod(cells, self.columns)
        path = {"row": row, "column": column, "new": new}
        path |= {name: values[layout, cells] for name, values in self.maps.items()}
        score = jnp.asarray(result_of(self.score_episode, path))
        if score.shape:
            raise InputError(
                f"the score of {self.name} should be one number for an episode, not an array "
                f"of shape {score.shape}."
            )
        return score.astype(jnp.float32)


@pytree
class Mix:
    """Several tasks score the same walks, which are as long as the shortest task's."""

    tasks: list[Task]
    weights: list[ScalarLike]  # which add up to 1
    # The tasks whose weight is 0. They play no part, even where their score is invalid.
    weightless: tuple[int, ...] = static(default=())

    @property
    def steps(self) -> int:
        return min(task.steps for task in self.tasks)

    def summarise(self, arena: Arena, walk: Walk) -> list[Any]:
        return [task.summarise(arena, walk) for task in self.tasks]

    def score(self, summaries: list[Any]) -> Scores:
        each = [task.score(own) for task, own in zip(self.tasks, summaries, strict=True)]
        parts = {name: part for one in each for name, part in one.parts.items()}
        shares = [
            jnp.float32(weight) * one.fitness
            for number, (weight, one) in enumerate(zip(self.weights, each, strict=True))
            if number not in self.weightless
        ]
        return Scores(ordered_sum(jnp.stack(shares)), parts)


def _mean(scores: Float32[Array, "episodes networks"]) -> Float32[Array, " networks"]:
    """The mean over the episodes, which is finite if their scores are.

    It scales only by constants, since any other factor would change how XLA rounds a mix.
    """
    count = len(scores)
    room = 2 ** count.bit_length()
    total = ordered_sum(scores * (1 / room))
    limit = float(np.finfo(np.float32).max) * (1 - 2**-22) * count / room
    return jnp.where(jnp.isinf(total), total, total.clip(-limit, limit)) * (room / count)


def lay_out(
    name: str, task: GridTask, scenario: Scenario, settings: Settings
) -> tuple[OwnTask, Bool[np.ndarray, "layouts senses rows columns"]]:
    """The task on that scenario, and its senses. The same scenario always gets the same maps."""
    heights, every, senses = np.array(scenario.heights), [], []
    for number, layout in enumerate(scenario.layouts):
        maps = {
            "height": (heights - heights.min()) / (np.ptp(heights) or 1),
            "danger": np.array(layout.danger, bool),
        }
        if task.maps:
            rng = named_generator(0, "maps", name, scenario.digest, number)
            maps |= result_of(task.maps, dict(maps), rng, **settings(task.maps))
        sensed = np.asarray(
            result_of(task.senses, maps, **settings(task.senses)) if task.senses else []
        )
        for what, values in [*maps.items(), *([("senses", sensed)] if task.senses else [])]:
            if np.shape(values)[-2 if what == "senses" else 0 :] != scenario.shape:
                raise InputError(
                    f"{name}: {what} has the shape {np.shape(values)}, but the arena is "
                    f"{scenario.shape}."
                )
        if not np.isin(sensed, (0, 1)).all():
            raise InputError(f"{name}: a sense is true or false. Compare the map with a level.")
        every.append(maps)
        senses.append(sensed.reshape(-1, *scenario.shape).astype(bool))

    stacked = {
        key: jnp.asarray(np.array([np.ravel(maps[key]) for maps in every], np.float32))
        for key in every[0]
    }
    score = bind(task.score, settings(task.score))
    return OwnTask(name, task.steps, scenario.shape[1], score, stacked), np.array(senses)
