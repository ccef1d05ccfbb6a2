"""A user's own grid task, and a weighted mix of any tasks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float32, Int32, ScalarLike

from mtevo_jax.core.bound import Bound, bind
from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.core.seeds import named_generator
from mtevo_jax.core.sums import ordered_sum
from mtevo_jax.grid.arena import Arena
from mtevo_jax.grid.robot import Walk, first_visits
from mtevo_jax.grid.rules import MOST_STEPS
from mtevo_jax.grid.scenario import Scenario
from mtevo_jax.grid.tasks import SCORED_CELLS, Task
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.kernel.fusing import fuse

Settings = Callable[[Callable[..., Any]], Mapping[str, Any]]  # those that a function takes


@dataclass(frozen=True)
class GridTask:
    """A task of your own. Each function may also take settings as keywords.

    - `maps(maps, rng)` gives more maps by name, beside `height` (0 to 1) and `danger`;
    - `senses(maps)` gives maps of booleans, each a new input of the robot on that cell;
    - `score(path)` gives one episode's score. `path` holds each map's values at the cells
      visited, from the start on, and `row`, `column` and `new` (a first visit).

    The first two get NumPy arrays, once for each layout. `score` is traced by JAX.
    """

    score: Callable[..., Any]
    senses: Callable[..., Any] | None = None
    maps: Callable[..., Any] | None = None
    steps: int = 20

    def __post_init__(self) -> None:
        if not SCORED_CELLS <= self.steps <= MOST_STEPS:
            raise InputError(f"a task has {SCORED_CELLS} to {MOST_STEPS} steps, not {self.steps}.")

    @property
    def functions(self) -> list[Callable[..., Any]]:
        return [function for function in (self.score, self.senses, self.maps) if function]


@pytree
class OwnTask:
    name: str = static()
    steps: int = static()
    columns: int = static()
    score_episode: Bound
    maps: dict[str, Float32[Array, "layouts cells"]]

    def summarise(
        self, arena: Arena, walk: Walk
    ) -> tuple[Int32[Array, ""], Int32[Array, " visits"]]:
        return walk.layout, walk.cells

    def score(self, summaries: tuple[Array, Array]) -> Scores:
        # A kernel of its own, so that the walks keep theirs if the user's score cannot have one.
        episodes = jax.vmap(jax.vmap(fuse(self._score_path)))(*summaries)
        mean = ordered_sum(episodes.T) * (1 / episodes.shape[1])
        return Scores(mean, {self.name: mean})

    def _score_path(
        self, layout: Int32[Array, ""], cells: Int32[Array, " visits"]
    ) -> Float32[Array, ""]:
        row, column = jnp.divmod(cells, self.columns)
        path = {"row": row, "column": column, "new": first_visits(cells)}
        path |= {name: values[layout, cells] for name, values in self.maps.items()}
        score = jnp.asarray(self.score_episode(path))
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

    @property
    def steps(self) -> int:
        return min(task.steps for task in self.tasks)

    def summarise(self, arena: Arena, walk: Walk) -> list[Any]:
        return [task.summarise(arena, walk) for task in self.tasks]

    def score(self, summaries: list[Any]) -> Scores:
        each = [task.score(own) for task, own in zip(self.tasks, summaries, strict=True)]
        parts = {name: part for one in each for name, part in one.parts.items()}

        def weighted(*scores: Array) -> Array:
            pairs = zip(self.weights, scores, strict=True)
            return ordered_sum(jnp.stack([jnp.float32(weight) * one for weight, one in pairs]))

        # As a kernel, since XLA fuses a product into a sum on some devices and not on others.
        return Scores(jax.vmap(fuse(weighted))(*(one.fitness for one in each)), parts)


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
            maps |= task.maps(dict(maps), rng, **settings(task.maps))
        sensed = np.asarray(task.senses(maps, **settings(task.senses)) if task.senses else [])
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
