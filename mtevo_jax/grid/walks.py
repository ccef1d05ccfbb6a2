"""What a rollout hands to a task."""

from jaxtyping import Array, Int32, UInt

from mtevo_jax.core.pytree import pytree


@pytree
class Walks:
    cells: UInt[Array, "visits episodes networks"]  # row * columns + column, from the start on
    danger_steps: Int32[Array, "episodes networks"]  # steps that ended on danger
    revisits: Int32[Array, "episodes networks"]  # steps that ended on a cell visited before

    @property
    def steps(self) -> int:
        return len(self.cells) - 1
