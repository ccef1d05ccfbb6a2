"""Put known solutions, the seeds, into an evolver's first population."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mtevo_jax.core.compilation import depends_on_first
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Genomes, Population
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.core.pytree import take
from mtevo_jax.engine.cycles import each_problem
from mtevo_jax.engine.decoding import Decoded
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.control import NETWORKS
from mtevo_jax.networks.graph.genomes import Graphs, with_equal_slots
from mtevo_jax.networks.ports import ports_of_problem
from mtevo_jax.networks.threshold.genomes import Networks

T = TypeVar("T")


def seeded(evolver: Evolver, state: T, seeds: Genomes) -> T:
    """A first state, with the seeds in the first places of its population."""
    if hasattr(evolver, "start_from"):
        return evolver.start_from(state, seeds)

    def next_candidates(seeds: Genomes) -> Genomes:
        placed = _placed(evolver, state, seeds)
        scored = evolver.rescore(placed, evolver.population(placed).scores)
        return evolver.ask(named_key(0), scored)[0]

    placed = _placed(evolver, state, seeds)
    try:
        breeds_from_them = depends_on_first(next_candidates, seeds)
    except Exception:
        # It may select on part scores or descriptors, which a first population lacks. Any other
        # fault shows again when it runs.
        breeds_from_them = _has_only_its_population(evolver, state)
    if not breeds_from_them:
        raise InputError(
            f"{type(evolver).__name__} is not seen to breed from the population in its state, so "
            "it cannot be told where to start. Give it a method start_from(state, genomes)."
        )
    return placed


def _has_only_its_population(evolver: Evolver, state: Any) -> bool:
    """Whether nothing else in the state is large enough to breed from."""
    own = set(map(id, jax.tree.leaves(evolver.population(state))))
    return all(id(leaf) in own or jnp.ndim(leaf) == 0 for leaf in jax.tree.leaves(state))


def _placed(evolver: Evolver, state: T, seeds: Genomes) -> T:
    """Most states hold their population's very arrays, which can then be swapped."""
    held = evolver.population(state)
    genomes = leading_with(seeds, held.genomes)
    swaps = dict(zip(map(id, jax.tree.leaves(held.genomes)), jax.tree.leaves(genomes), strict=True))
    if swaps.keys() <= set(map(id, jax.tree.leaves(state))):
        return jax.tree.map(lambda leaf: swaps.get(id(leaf), leaf), state)
    if hasattr(evolver, "adopt"):
        return evolver.adopt(state, Population(genomes, held.scores))
    return state


def leading_with(seeds: Genomes, genomes: Genomes) -> Genomes:
    """The genomes, with the seeds in place of the first ones."""
    count = check_room(seeds, len(jax.tree.leaves(genomes)[0]))
    return jax.tree.map(lambda own, one: jnp.asarray(one).at[:count].set(own), seeds, genomes)


def check_room(seeds: Genomes, places: int) -> int:
    """The number of seeds, unless a population or an island of that size cannot hold them."""
    if (count := len(jax.tree.leaves(seeds)[0])) > places:
        raise InputError(
            f"there are {count} solutions to start from, but a population, or an island of it, has "
            f"room for {places}."
        )
    return count


def as_seeds(given: Any, evolver: Evolver, problem: Problem | None) -> Genomes:
    """What a caller gave as `start_from`, as a population of the evolver's genomes, or None."""
    if given is None:
        return None
    like = jax.eval_shape(lambda key: evolver.population(evolver.init(key)), named_key(0)).genomes
    first = each_problem(problem)[0]
    decode = first.decode if isinstance(first, Decoded) else None
    if isinstance(given, str | Path):
        raise InputError("start_from takes genomes or networks. Open a file with load_network.")
    if isinstance(given, list | tuple) and given and all(map(np.isscalar, jax.tree.leaves(given))):
        given = jnp.asarray(given)
    if isinstance(given, Population):
        given = given.genomes
    is_a_list = type(given) in (list, tuple) and type(given) is not type(like)
    genomes = []
    for solution in given if is_a_list else [given]:
        if hasattr(solution, "__saved_network__"):
            solution.__saved_network__().check_fits(ports_of_problem(first))
        genome = getattr(solution, "genome", solution)
        if _axes(genome) == _axes(like) and _are_alike(genome, like):
            genomes += [take(genome, n) for n in range(len(jax.tree.leaves(genome)[0]))]
        else:
            genomes.append(genome)
    try:
        return stacked([as_genome(one, like, decode) for one in genomes]) if genomes else None
    except InputError as error:
        raise InputError(f"start_from: {error}") from None


def as_genome(solution: Genomes, like: Genomes, decode: Any) -> Genomes:
    """One solution, in the form of one of the genomes `like`, which `decode` makes networks of."""
    if isinstance(solution, NETWORKS) and not _are_alike(solution, like):
        if hasattr(decode, "encode"):
            solution = decode.encode(solution)
        elif not isinstance(like, NETWORKS):
            raise InputError(
                "it is a network, but the evolver's genomes are not, and no decoder of ours says "
                "how they stand for one."
            )
    wanted = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), like)
    if _described(solution) != _described(wanted) or not _are_alike(solution, wanted):
        raise InputError(
            f"it is {_described(solution)}, but the evolver breeds {_described(wanted)}."
        )
    return jax.tree.map(_in_the_type_of, wanted, solution)


def _in_the_type_of(model: jax.ShapeDtypeStruct, leaf: Any) -> jax.Array:
    has_fractions = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
    if has_fractions and not jnp.issubdtype(model.dtype, jnp.floating):
        raise InputError(f"it holds floats, which would be cut to the evolver's {model.dtype}.")
    return jnp.asarray(leaf, model.dtype)


def stacked(genomes: Sequence[Genomes]) -> Genomes:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *with_equal_slots(genomes))


def _are_alike(genome: Genomes, other: Genomes) -> bool:
    return len({jax.tree.structure(genome), jax.tree.structure(other)}) == 1


def _shape(leaf: Any) -> tuple[int, ...]:
    return getattr(leaf, "shape", ())


def _axes(genome: Genomes) -> list[int]:
    return [len(_shape(leaf)) for leaf in jax.tree.leaves(genome)]


def _described(genome: Genomes) -> str:
    """All that must agree. Graphs may differ in size."""
    if isinstance(genome, Graphs):
        return f"a graph with {genome.inputs} inputs and {genome.outputs} outputs"
    if isinstance(genome, Networks):
        return f"a threshold network with {genome.inputs} inputs and {genome.neurons} neurons"
    return f"a genome of shape {', '.join(str(_shape(one)) for one in jax.tree.leaves(genome))}"
