"""Pick each of many sites with one probability, at a cost that follows the number picked.

One draw for each gene would take longer than evaluating the population. The gaps between picked
sites are geometric, so drawing those gives the same distribution from far fewer numbers.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Int32, Key, ScalarLike, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import choose
from mtevo_jax.kernel.fusing import fuse

T = TypeVar("T")

GAP_BITS = 10
LONGEST_GAP = 2**GAP_BITS - 1
# An estimate of the round that takes one thread of a card as long as a wait for the host.
MAX_SERIAL_ROUND = 4096


def fold_over_sites(
    key: Key[Array, ""],
    rate: ScalarLike,
    sites: int,
    visit: Callable[[T, Int32[Array, " round"], UInt32[Array, " round"]], T],
    initial: T,
    *,
    usual_rate: float,
) -> T:
    """Call `visit(carry, picked, words)` in rounds, until every site has had its chance.

    `words` holds a random word for each entry of `picked`. An entry equal to `sites` is padding.
    `usual_rate` only sizes the rounds, so that one is nearly always enough at that rate.
    """
    expected = sites * usual_rate
    per_round = min(int(expected + 4 * expected**0.5) + 1, 2**30 // LONGEST_GAP)

    @jax.jit
    def one_round(state: tuple[Array, Array, T]) -> tuple[Array, Array, T]:
        key, passed, carry = state
        next_key, round_key = draws.split(key, 2)
        gap_words, spare_words = draws.words(round_key, 2, per_round)
        gaps = _gaps(draws.unit(gap_words), rate)
        # A gap cut off at the longest picks nothing; the geometric law has no memory.
        ends_in_pick = gaps < LONGEST_GAP
        reached = passed + jnp.cumsum(gaps + ends_in_pick, dtype=jnp.int32)
        picked = jnp.where(ends_in_pick, jnp.minimum(reached - 1, sites), sites)
        return next_key, reached[-1], visit(carry, picked, spare_words)

    def every_round(state: tuple[Array, Array, T]) -> T:
        return lax.while_loop(lambda state: state[1] < sites, one_round, state)[2]

    def later_rounds(state: tuple[Array, Array, T]) -> T:
        def nothing(state: tuple[Array, Array, T]) -> T:
            return jax.tree.map(lambda leaf: lax.empty(leaf.shape, leaf.dtype), state[2])

        return lax.cond(state[1] < sites, every_round, nothing, state)

    def without_waiting(state: tuple[Array, Array, T]) -> T:
        """A card asks the host before each turn of a loop, unless the loop is in a kernel."""
        state = one_round(state)
        return choose(state[1] < sites, fuse(later_rounds, lanes=1)(state), state[2])

    on_a_card = without_waiting if per_round <= MAX_SERIAL_ROUND else every_round
    start = (key, jnp.int32(0), initial)
    return lax.platform_dependent(start, cuda=on_a_card, default=every_round)


def _gaps(uniform: Float32[Array, " round"], rate: ScalarLike) -> Int32[Array, " round"]:
    """The largest g with (1 - rate)^g > uniform, found bit by bit.

    A logarithm would be shorter, but devices round it differently.
    """
    any_picked = [jnp.asarray(rate, jnp.float32)]  # among 1, 2, 4, ... sites
    for _ in range(GAP_BITS - 1):
        # The minimum also keeps a compiler from fusing this product into the next subtraction.
        any_picked.append(jnp.minimum(any_picked[-1] * (2 - any_picked[-1]), 1))

    gaps = jnp.zeros(uniform.shape, jnp.int32)
    none_picked = jnp.ones_like(uniform)
    for bit in reversed(range(GAP_BITS)):
        further = none_picked * (1 - any_picked[bit])
        gaps += jnp.where(further > uniform, jnp.int32(1 << bit), 0)
        none_picked = jnp.where(further > uniform, further, none_picked)
    return gaps
