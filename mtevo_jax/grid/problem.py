"""The grid world as a Problem: every network's robot on every episode, in one kernel."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
from jaxtyping import Array, Key

from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.grid.arena import Arena
from mtevo_jax.grid.robot import Walk, walk
from mtevo_jax.grid.tasks import Task
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.threshold.circuit import Circuit, build_circuits
from mtevo_jax.threshold.genomes import Networks

T = TypeVar("T")


@pytree
class GridProblem:
    """With `fused` off, the same rules run under plain `vmap`."""

    arena: Arena
    task: Task
    updates_per_step: int = static(default=1)
    fused: bool = static(default=True)

    @property
    def deterministic(self) -> bool:
        return True

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Networks, state: None) -> tuple[Scores, None]:
        return self.score(genomes), None

    def score(self, networks: Networks) -> Scores:
        return self.task.score(self.observe(networks, partial(self.task.summarise, self.arena)))

    def observe(self, networks: Networks, summarise: Callable[[Walk], T]) -> T:
        """What `summarise` makes of each walk, with leading axes of networks and episodes."""
        arena, compiled = self.arena, fuse if self.fused else lambda function: function
        if networks.inputs != arena.inputs:
            raise ValueError(
                f"the networks have {networks.inputs} inputs, "
                f"but the arena gives {arena.inputs} senses"
            )

        def episode(circuit: Circuit, layout: Array, start: Array) -> T:
            return summarise(
                walk(arena, circuit, layout, start, self.task.steps, self.updates_per_step)
            )

        def everyone(width: int) -> T:
            circuits = build_circuits(networks, width)
            episodes = jax.vmap(compiled(episode), (None, 0, 0))
            return jax.vmap(episodes, (0, None, None))(
                circuits, arena.start_layouts, arena.start_cells
            )

        # A CPU's vector holds more robots the narrower their words are. A card's are all 32 bits.
        narrowest = 8 if networks.sources < 256 else 16
        return jax.lax.platform_dependent(
            cpu=partial(everyone, narrowest), default=partial(everyone, 32)
        )
