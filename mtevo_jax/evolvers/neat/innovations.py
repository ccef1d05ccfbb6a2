"""The register that gives one structural change one number, for all the islands of a run."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int32

from mtevo_jax.core.pytree import pytree

NOTHING = -2
# A child takes at most one number for a link, and three for a node with its two links.
MAX_FOR_A_CHILD = 4


@pytree
class Register:
    """Entry n says what innovation n is: (source id, target id), or (SPLIT, a link's number).

    The three numbers from a node's on are the node, its link in and its link out. Those links are
    in every genome that has the node, so they are never looked up and need no entries. Nor do the
    genes that every genome starts with.
    """

    first: Int32[Array, "*runs entries"]
    second: Int32[Array, "*runs entries"]
    count: Int32[Array, "*runs"]

    @property
    def capacity(self) -> int:
        return self.first.shape[-1]

    def with_capacity(self, capacity: int) -> "Register":
        padding = [(0, 0)] * (self.first.ndim - 1) + [(0, capacity - self.capacity)]
        first, second = (
            jnp.pad(x, padding, constant_values=NOTHING) for x in (self.first, self.second)
        )
        return Register(first, second, self.count)

    def has_room(self, numbers: int) -> Bool[Array, ""]:
        return self.count + numbers <= self.capacity

    def number(
        self, wanted: Array, first: Array, second: Array, span: int
    ) -> tuple["Register", Int32[Array, " children"]]:
        return number_changes(self, wanted, first, second, span)


def new_register(taken: int, capacity: int) -> Register:
    empty = jnp.full(capacity, NOTHING, jnp.int32)
    return Register(empty, empty, jnp.int32(taken))


def number_changes(
    register: Register,
    wanted: Bool[Array, " children"],
    first: Int32[Array, " children"],
    second: Int32[Array, " children"],
    span: int,
) -> tuple[Register, Int32[Array, " children"]]:
    """Each wanted change's number. One that is new takes the next `span` numbers."""
    entry = jnp.arange(register.capacity, dtype=jnp.int32)

    # Few children change in a generation, so their changes are looked up one at a time.
    def look_up(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        waiting, numbers, count = state
        child = jnp.argmax(waiting)
        matches = (register.first == first[child]) & (register.second == second[child])
        known = jnp.max(jnp.where(matches, entry, -1))
        alike = waiting & (first == first[child]) & (second == second[child])
        numbers = jnp.where(alike, jnp.where(known < 0, count, known), numbers)
        return waiting & ~alike, numbers, jnp.where(known < 0, count + span, count)

    start = wanted, jnp.full(wanted.shape, register.capacity, jnp.int32), register.count
    _, numbers, count = lax.while_loop(lambda state: state[0].any(), look_up, start)
    entries = (
        column.at[numbers].set(values, mode="drop")
        for column, values in ((register.first, first), (register.second, second))
    )
    return Register(next(entries), next(entries), count), numbers
