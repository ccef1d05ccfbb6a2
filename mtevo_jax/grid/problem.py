"""The grid world as a Problem."""

from collections.abc import Callable

from jaxtyping import Array, Key

from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.grid.arena import Arena
from mtevo_jax.grid.packed import packed_rollout
from mtevo_jax.grid.tasks import Task
from mtevo_jax.grid.walks import Walks
from mtevo_jax.threshold.genomes import Networks


@pytree
class GridProblem:
    arena: Arena
    task: Task
    updates_per_step: int = static(default=1)
    rollout: Callable[[Arena, Networks, int, int], Walks] = static(default=packed_rollout)

    @property
    def deterministic(self) -> bool:
        return True

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Networks, state: None) -> tuple[Scores, None]:
        return self.score(genomes), None

    def score(self, networks: Networks) -> Scores:
        return self.task.score(self.arena, self.walk(networks))

    def walk(self, networks: Networks) -> Walks:
        if networks.inputs != self.arena.inputs:
            raise ValueError(
                f"the networks have {networks.inputs} inputs, "
                f"but the arena gives {self.arena.inputs} senses"
            )
        return self.rollout(self.arena, networks, self.task.steps, self.updates_per_step)
