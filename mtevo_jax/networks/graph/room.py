"""Keep the arrays of growing genomes large enough for the generations to come."""

from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from mtevo_jax.networks.graph.file import MAX_NODES
from mtevo_jax.networks.graph.genomes import Graphs

T = TypeVar("T")
BLIND_GENERATIONS = 10  # that the arrays grow by when their contents are traced


class Need(NamedTuple):
    """How full one kind of array is."""

    counts: Any  # of the slots in use, in each of its rows
    slots: int
    most: int  # that one generation can add


def with_room(tree: T, genomes: Graphs, *others: Need) -> tuple[T, list[int], int]:
    """`tree`, with all its graphs in larger arrays if those of `genomes` are full.

    Also gives the sizes that the other arrays should then have, and the number of generations that
    are sure to fit.
    """
    needs = [
        Need(genomes.node_count, genomes.node_slots, 1),
        Need(genomes.link_count, genomes.link_slots, 3),
        *others,
    ]
    is_blind = isinstance(genomes.node_count, jax.core.Tracer)  # then they are taken to be full
    wanted = [(need.slots if is_blind else int(np.max(need.counts))) + need.most for need in needs]
    # Each new size is compiled, so once one array must grow, all that are over half full do.
    full = [count > need.slots for count, need in zip(wanted, needs, strict=True)]
    is_full = any(full[1:] if genomes.node_slots == MAX_NODES else full)
    sizes = [
        max(2 * need.slots, count) if is_full and 2 * count > need.slots else need.slots
        for count, need in zip(wanted, needs, strict=True)
    ]
    if is_blind:
        sizes = [need.slots + BLIND_GENERATIONS * need.most for need in needs]
    # Past this a network could not be saved. A full genome gets no more nodes.
    sizes[0] = min(sizes[0], MAX_NODES)
    if sizes[:2] != [genomes.node_slots, genomes.link_slots]:
        tree = jax.tree.map(
            lambda part: part.with_slots(*sizes[:2]) if isinstance(part, Graphs) else part,
            tree,
            is_leaf=lambda part: isinstance(part, Graphs),
        )
    room = [
        1 + (size - count) // need.most
        for size, count, need in zip(sizes, wanted, needs, strict=True)
    ]
    return tree, sizes[2:], min(room[1:] if sizes[0] == MAX_NODES else room)
