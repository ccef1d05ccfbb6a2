"""Growing genomes inside a JAX transformation, where their arrays cannot follow them."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from mtevo_jax.core.protocols import Evolver, describe, make_room
from mtevo_jax.networks.graph.file import MAX_NODES
from mtevo_jax.networks.graph.genomes import Graphs

T = TypeVar("T")


def with_room_for(generations: int, evolver: Evolver, state: T) -> tuple[T, bool]:
    """The state in arrays for that many generations, and whether they are sure to hold them.

    The time to run a network grows with its arrays. So past 200 generations, they allow only for a
    node in every fourth one, which is eight times the default rate.
    """
    room = 0
    while room < min(generations, 150 + generations // 4):
        state, more = make_room(evolver, state)
        room += more
    return state, room >= generations


def refuse_overflow(evolver: Evolver, state: Any) -> None:
    """Raise an error when the program runs, if a mutation may have found no room."""
    genomes = evolver.population(state).genomes
    can_grow = isinstance(genomes, Graphs) and hasattr(evolver, "make_room")
    if can_grow and genomes.node_slots < MAX_NODES:
        is_full = genomes.node_count == genomes.node_slots
        is_full |= genomes.link_count + 2 > genomes.link_slots
        jax.debug.callback(_refuse, jnp.any(describe(evolver, state).get("dropped", is_full)))


def _refuse(has_overflowed: Any) -> None:
    if has_overflowed:
        raise OverflowError(
            "the genomes have outgrown their arrays, which cannot grow inside a JAX "
            "transformation. Call evolve or ask plainly, or give neat_evolver more spare_nodes."
        )
