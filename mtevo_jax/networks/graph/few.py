"""Change the few children of a generation that want it, and spend no time on the others."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

T = TypeVar("T")

# On a card, one thread breeds a whole run of up to this size, and never waits for the host.
MAX_BRED_BY_ONE_THREAD = 128


def change_wanted(
    wanted: Bool[Array, " children"], change: Callable[..., T], rows: T, *arguments: Any
) -> T:
    """`change(rows, *arguments)`, which must leave each row that is not wanted as it is.

    A CPU, or one thread of a card, visits only the wanted rows. A card changes a large
    population's all at once.
    """

    def change_one(child: Array, rows: T) -> T:
        own = jax.tree.map(lambda one: lax.dynamic_slice_in_dim(one, child, 1), (rows, *arguments))
        return jax.tree.map(
            lambda every, one: lax.dynamic_update_slice_in_dim(every, one, child, 0),
            rows,
            change(*own),
        )

    def change_next(state: tuple[Array, T]) -> tuple[Array, T]:
        waiting, rows = state
        child = lax.argmax(waiting, 0, jnp.int32)
        return waiting.at[child].set(False), change_one(child, rows)

    def from_a_list() -> T:
        """Seeking each one anew would take a time that grows with the square of their number."""
        so_far = jnp.cumsum(wanted, dtype=jnp.int32)

        def change_nth(number: Array, rows: T) -> T:
            return change_one(jnp.searchsorted(so_far, number + 1).astype(jnp.int32), rows)

        return lax.fori_loop(jnp.int32(0), so_far[-1], change_nth, rows)

    if len(wanted) <= MAX_BRED_BY_ONE_THREAD:
        return lax.while_loop(lambda state: state[0].any(), change_next, (wanted, rows))[1]
    return lax.platform_dependent(cpu=from_a_list, default=lambda: change(rows, *arguments))
