"""The grid world as a Problem: every network's robot on every episode, in one kernel."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Key

from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.core.sums import divide
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.control import Driver, check_fit
from mtevo_jax.networks.ports import Ports, ranges_of
from mtevo_jax.networks.threshold.circuit import Circuit, build_circuits
from mtevo_jax.networks.threshold.genomes import Networks
from mtevo_jax.worlds.grid.arena import Arena
from mtevo_jax.worlds.grid.robot import Walk, walk
from mtevo_jax.worlds.grid.rules import DESCRIPTORS, MOTORS, grid_ports
from mtevo_jax.worlds.grid.tasks import Task

T = TypeVar("T")


@pytree
class GridProblem:
    """With `fused` off, the same rules run under plain `vmap`."""

    arena: Arena
    task: Task
    updates_per_step: int = static(default=1)
    fused: bool = static(default=True)
    silent_inputs: int = static(default=0)  # the first ones, which are off all over the arena
    has_descriptor: bool = static(default=False)

    @property
    def deterministic(self) -> bool:
        return True

    @property
    def descriptors(self) -> dict[str, tuple[float, float]]:
        return ranges_of(DESCRIPTORS)

    @property
    def ports(self) -> Ports:
        return grid_ports(self.arena.inputs)

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        return self.score(genomes), None

    def score(self, networks: Genomes) -> Scores:
        if not self.has_descriptor:
            return self.task.score(self.observe(networks, summary))
        summaries, moves = self.observe(networks, _summary_and_moves)
        steps = jnp.float32(moves.shape[1] * self.task.steps)
        drift = divide(moves.sum(axis=1, dtype=jnp.int32).astype(jnp.float32), steps)
        return dataclasses.replace(self.task.score(summaries), descriptor=drift)

    def observe(self, networks: Genomes, keep: Callable[[Task, Arena, Walk], T]) -> T:
        """What `keep` makes of each walk, with leading axes of networks and episodes."""
        arena = self.arena
        rules = _fused_episode if self.fused else _episode
        episode = partial(rules, keep, self.updates_per_step, self.task, arena)
        episodes = jax.vmap(jax.vmap(episode, (None, 0, 0)), (0, None, None))

        check_fit(networks, arena.inputs, MOTORS)
        if not isinstance(networks, Networks):
            return episodes(networks, arena.start_layouts, arena.start_cells)

        def everyone(width: int) -> T:
            circuits = build_circuits(networks, width, self.silent_inputs)
            return episodes(circuits, arena.start_layouts, arena.start_cells)

        # A CPU's vector holds more robots the narrower their words are. A card's are all 32 bits.
        narrowest = 8 if networks.sources < 256 else 16
        return jax.lax.platform_dependent(
            cpu=partial(everyone, narrowest), default=partial(everyone, 32)
        )


def summary(task: Task, arena: Arena, walk: Walk) -> Any:
    return task.summarise(arena, walk)


def _summary_and_moves(task: Task, arena: Arena, walk: Walk) -> tuple[Any, Array]:
    """The moves are its net steps to the east and to the south, however often it wrapped round."""
    motors = walk.fired[:, -MOTORS:].sum(axis=0, dtype=jnp.int32)
    return task.summarise(arena, walk), motors.reshape(2, 2).sum(
        axis=1, dtype=jnp.int32
    ) - walk.steps


def _episode(
    keep: Callable[..., Any],
    updates: int,
    task: Task,
    arena: Arena,
    network: Circuit | Genomes,
    layout: Array,
    start: Array,
) -> Any:
    if not isinstance(network, Circuit):
        network = Driver.of(network, grid_ports(arena.inputs), updates)
    return keep(task, arena, walk(arena, network, layout, start, task.steps, updates))


# Under `jit` it is traced once, for batches of any size.
_fused_episode = jax.jit(fuse(_episode), static_argnums=(0, 1))
