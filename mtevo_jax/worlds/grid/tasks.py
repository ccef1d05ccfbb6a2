"""The three tasks: how long a robot walks, and what its walks are worth.

Scores are summed as integers and scaled once. So equal walks tie exactly, whatever the rollout,
the batch or the device.
"""

from typing import Any, ClassVar, Protocol, runtime_checkable

import jax.numpy as jnp
from jaxtyping import Array, Float32, Int32, ScalarLike

from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import pytree
from mtevo_jax.worlds.grid.arena import TOP_LEVEL, Arena
from mtevo_jax.worlds.grid.robot import Walk
from mtevo_jax.worlds.grid.rules import HIGHEST, LOWEST, STEPS, TaskWeights

Summaries = Int32[Array, "networks episodes"]

SCORED_CELLS = 5
DANGER_COST = 5
# Height 0 on the paper's scale.
EXHAUSTED_LEVEL = -LOWEST / (HIGHEST - LOWEST)


@runtime_checkable
class Task(Protocol):
    @property
    def steps(self) -> int: ...

    def summarise(self, arena: Arena, walk: Walk) -> Any:
        """What the task keeps of one episode. It runs inside the kernel."""

    def score(self, summaries: Any) -> Scores:
        """From all the summaries, with leading axes of networks and episodes."""


@pytree
class Climb:
    """End on high ground."""

    steps: ClassVar[int] = STEPS["climb"]

    def summarise(self, arena: Arena, walk: Walk) -> Int32[Array, ""]:
        return _last_levels(arena, walk)

    def score(self, summaries: Summaries) -> Scores:
        climb = _mean_level(summaries)
        return Scores(climb, {"climb": climb})


@pytree
class Avoid:
    """Keep moving onto new, safe cells."""

    steps: ClassVar[int] = STEPS["avoid"]

    def summarise(self, arena: Arena, walk: Walk) -> Int32[Array, ""]:
        return _energy(walk)

    def score(self, summaries: Summaries) -> Scores:
        avoid = _mean_energy(summaries, self.steps)
        return Scores(avoid, {"avoid": avoid})


@pytree
class Both:
    """The two at once, with weights that add up to 1. An exhausted robot counts as fallen."""

    climb_weight: ScalarLike = 0.5
    avoid_weight: ScalarLike = 0.5
    steps: ClassVar[int] = STEPS["both"]

    def summarise(self, arena: Arena, walk: Walk) -> tuple[Int32[Array, ""], Int32[Array, ""]]:
        energy, fallen = _energy(walk), round(EXHAUSTED_LEVEL * SCORED_CELLS * TOP_LEVEL)
        return jnp.where(energy > 0, _last_levels(arena, walk), fallen), energy

    def score(self, summaries: tuple[Summaries, Summaries]) -> Scores:
        climb, avoid = _mean_level(summaries[0]), _mean_energy(summaries[1], self.steps)
        # Added as integers: a float multiply-add is fused on some devices and not on others.
        shares = _fixed(climb, self.climb_weight) + _fixed(avoid, self.avoid_weight)
        return Scores(shares.astype(jnp.float32) * 2.0**-30, {"climb": climb, "avoid": avoid})


def make_task(name: str, weights: TaskWeights) -> Task:
    total = weights.climb + weights.avoid
    tasks: dict[str, Task] = {
        "climb": Climb(),
        "avoid": Avoid(),
        "both": Both(weights.climb / total, weights.avoid / total),
    }
    return tasks[name]


def _energy(walk: Walk) -> Int32[Array, ""]:
    return jnp.maximum(walk.steps - DANGER_COST * walk.danger_steps - walk.revisits, 0)


def _last_levels(arena: Arena, walk: Walk) -> Int32[Array, ""]:
    levels = jnp.ravel(arena.levels).at[walk.cells[-SCORED_CELLS:]]
    return levels.get(mode="clip", wrap_negative_indices=False).sum(dtype=jnp.int32)


def _mean_energy(energy: Summaries, steps: int) -> Float32[Array, " networks"]:
    return _share(energy.sum(axis=1, dtype=jnp.int32).astype(jnp.float32), energy.shape[1] * steps)


def _mean_level(levels: Summaries) -> Float32[Array, " networks"]:
    # In two halves, since the sum over many episodes would overflow.
    high = (levels >> 14).sum(axis=1, dtype=jnp.int32).astype(jnp.float32)
    low = (levels & 2**14 - 1).sum(axis=1, dtype=jnp.int32).astype(jnp.float32)
    return _share(jnp.maximum(high * 2.0**14 + low, 0), levels.shape[1] * SCORED_CELLS * TOP_LEVEL)


def _share(total: Float32[Array, " networks"], most: int) -> Float32[Array, " networks"]:
    """`total / most`, and exactly 1 at the top. Devices round a product alike, not a quotient."""
    return jnp.where(total >= float(most), 1, total * (1 / most))


def _fixed(score: Float32[Array, " networks"], weight: ScalarLike) -> Int32[Array, " networks"]:
    return (score * (jnp.float32(weight) * 2.0**30)).astype(jnp.int32)
