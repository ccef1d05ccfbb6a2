"""The grid's tasks: our three, a user's own, and weighted mixes of any.

Our scores are summed as integers and scaled once. So equal walks tie exactly, whatever the rollout,
the batch or the device.

Every task has `steps` and two methods. `summarise` runs inside the kernel, and gives what the task
keeps of one episode. `score` turns the summaries, with axes of networks and episodes, into scores.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float32, Int32, ScalarLike

from mtevo_jax.core.arithmetic import ordered_sum
from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import Bound, bind, pytree, static
from mtevo_jax.core.seeds import named_generator
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, result_of
from mtevo_jax.worlds.grid.network import HIGHEST, LOWEST, MAX_OWN_SENSES, STEPS, TaskWeights
from mtevo_jax.worlds.grid.robot import TOP_LEVEL, Arena, Integer, OwnSenses, Walk, first_visits
from mtevo_jax.worlds.grid.scenario import Scenario

Summaries = Int32[Array, "networks episodes"]

MAX_STEPS = 300
SCORED_CELLS = 5  # at the end of a walk
DANGER_COST = 5
# The sum of levels that an exhausted robot gets: that of height 0 on the paper's scale.
FALLEN = round(-LOWEST / (HIGHEST - LOWEST) * SCORED_CELLS * TOP_LEVEL)


@pytree
class Climb:
    """End on high ground."""

    steps: ClassVar[int] = STEPS["climb"]

    def summarise(self, arena: Arena, walk: Walk) -> Integer:
        """The sum of the levels of its last cells."""
        levels = jnp.ravel(arena.levels).at[walk.cells[-SCORED_CELLS:]]
        return levels.get(mode="clip", wrap_negative_indices=False).sum(dtype=jnp.int32)

    def score(self, levels: Summaries) -> Scores:
        # In two halves, since the sum over many episodes would overflow.
        high, low = _total(levels >> 14), _total(levels & 2**14 - 1)
        most = levels.shape[1] * SCORED_CELLS * TOP_LEVEL
        climb = _share(jnp.maximum(high * 2.0**14 + low, 0), most)
        return Scores(climb, {"climb": climb})


@pytree
class Avoid:
    """Keep moving onto new, safe cells."""

    steps: int = static(default=STEPS["avoid"])

    def summarise(self, arena: Arena, walk: Walk) -> Integer:
        """The energy that it has left."""
        return jnp.maximum(walk.steps - DANGER_COST * walk.danger_steps - walk.revisits, 0)

    def score(self, energy: Summaries) -> Scores:
        avoid = _share(_total(energy), energy.shape[1] * self.steps)
        return Scores(avoid, {"avoid": avoid})


@pytree
class Both:
    """The two at once, with weights that add up to 1. An exhausted robot counts as fallen."""

    climb_weight: ScalarLike = 0.5
    avoid_weight: ScalarLike = 0.5
    steps: ClassVar[int] = STEPS["both"]

    def summarise(self, arena: Arena, walk: Walk) -> tuple[Integer, Integer]:
        energy = Avoid().summarise(arena, walk)
        return jnp.where(energy > 0, Climb().summarise(arena, walk), FALLEN), energy

    def score(self, summaries: tuple[Summaries, Summaries]) -> Scores:
        parts = Climb().score(summaries[0]).parts | Avoid(self.steps).score(summaries[1]).parts
        # Added as integers: a float multiply-add is fused on some devices and not on others.
        climb, avoid = map(_fixed, parts.values(), (self.climb_weight, self.avoid_weight))
        return Scores((climb + avoid).astype(jnp.float32) * 2.0**-30, parts)


def _total(summaries: Summaries) -> Float32[Array, " networks"]:
    return summaries.sum(axis=1, dtype=jnp.int32).astype(jnp.float32)


def _share(total: Float32[Array, " networks"], most: int) -> Float32[Array, " networks"]:
    """`total / most`, and exactly 1 at the top. It multiplies, since devices divide differently."""
    return jnp.where(total >= float(most), 1, total * (1 / most))


def _fixed(score: Float32[Array, " networks"], weight: ScalarLike) -> Int32[Array, " networks"]:
    return (score * (jnp.float32(weight) * 2.0**30)).astype(jnp.int32)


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
        """The functions among `score`, `senses` and `maps` that it has."""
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
        self, layout: Integer, cells: Int32[Array, " visits"], new: Bool[Array, " visits"]
    ) -> Float32[Array, ""]:
        row, column = jnp.divmod(cells, self.columns)
        path = {"row": row, "column": column, "new": new}
        path |= {name: values[layout, cells] for name, values in self.maps.items()}
        score = jnp.asarray(result_of(self.score_episode, path))
        if score.shape:
            fault = f"should be one number for an episode, not an array of shape {score.shape}"
            raise InputError(f"the score of {self.name} {fault}.")
        return score.astype(jnp.float32)


@pytree
class Mix:
    """Several tasks score the same walks, which are as long as the shortest task's."""

    tasks: list["Task"]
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
        parts = {name: part for scores in each for name, part in scores.parts.items()}
        counted = [number for number in range(len(each)) if number not in self.weightless]
        shares = [jnp.float32(self.weights[number]) * each[number].fitness for number in counted]
        return Scores(ordered_sum(jnp.stack(shares)), parts)


Task = Climb | Avoid | Both | OwnTask | Mix


def make_task(name: str, weights: TaskWeights) -> Task:
    """Make one of our three tasks."""
    total = weights.climb + weights.avoid
    both = Both(weights.climb / total, weights.avoid / total)
    return Climb() if name == "climb" else Avoid() if name == "avoid" else both


def _mean(scores: Float32[Array, "episodes networks"]) -> Float32[Array, " networks"]:
    """The mean over the episodes, which is finite if their scores are.

    It scales only by constants, since any other factor would change how XLA rounds a mix.
    """
    count = len(scores)
    room = 2 ** count.bit_length()
    total = ordered_sum(scores * (1 / room))
    limit = float(np.finfo(np.float32).max) * (1 - 2**-22) * count / room
    return jnp.where(jnp.isinf(total), total, total.clip(-limit, limit)) * (room / count)


def own_tasks(codes: Mapping[str, Code], scenario: Scenario) -> dict[str, tuple[Task, OwnSenses]]:
    """Make each of a user's tasks for a scenario, with its senses, in the order of their names."""
    own = {name: _lay_out(name, code, scenario) for name, code in sorted(codes.items())}
    if (count := sum(len(senses) for _, senses in own.values())) > MAX_OWN_SENSES:
        raise InputError(f"the tasks add {count} senses, past the limit of {MAX_OWN_SENSES}.")
    return own


def _lay_out(name: str, code: Code, scenario: Scenario) -> tuple[Task, OwnSenses]:
    """Load a task, and make its maps and senses. A scenario always gets the same maps."""
    task = GridTask(loaded) if callable(loaded := code.load()) else loaded
    if not isinstance(task, GridTask):
        raise InputError(f"tasks.{name} should be a GridTask, not a {type(task).__name__}.")
    code.check_settings(*task.functions)
    heights, every, senses = np.array(scenario.heights), [], []
    for number, layout in enumerate(scenario.layouts):
        levels = (heights - heights.min()) / (np.ptp(heights) or 1)
        maps, sensed = {"height": levels, "danger": np.array(layout.danger, bool)}, np.zeros(0)
        if task.maps:
            rng = named_generator(0, "maps", name, scenario.digest, number)
            maps |= result_of(task.maps, dict(maps), rng, **code.settings_for(task.maps))
        if task.senses:
            sensed = np.asarray(result_of(task.senses, maps, **code.settings_for(task.senses)))
        for what, values in [*maps.items(), *([("senses", sensed)] if task.senses else [])]:
            if np.shape(values)[-2 if what == "senses" else 0 :] != scenario.shape:
                fault = f"{what} has the shape {np.shape(values)}"
                raise InputError(f"{name}: {fault}, but the arena is {scenario.shape}.")
        if not np.isin(sensed, (0, 1)).all():
            raise InputError(f"{name}: a sense is true or false. Compare the map with a level.")
        every.append({key: np.ravel(values) for key, values in maps.items()})
        senses.append(sensed.reshape(-1, *scenario.shape).astype(bool))

    stacked = {k: jnp.asarray(np.array([maps[k] for maps in every], np.float32)) for k in every[0]}
    score = bind(task.score, code.settings_for(task.score))
    return OwnTask(name, task.steps, scenario.shape[1], score, stacked), list(np.stack(senses, 1))
