"""NEAT under scores that a test makes up."""

import jax
import jax.numpy as jnp
import numpy as np

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Islands, Population, Scores
from mtevo_jax.core.pytree import take
from mtevo_jax.engine.islands import Migrating
from mtevo_jax.evolvers.neat.algorithm import NEAT
from mtevo_jax.evolvers.neat.settings import NEATSettings
from mtevo_jax.evolvers.neat.species import rates_of
from mtevo_jax.networks.graph.network import FREE

_ask, _init = jax.jit(Migrating.ask), jax.jit(Migrating.init)
_fold_in = jax.jit(jax.random.fold_in)


def rates(**changes):
    return rates_of(NEATSettings(**changes))


def make_neat(population=40, robots=1, spare_nodes=22, **changes):
    islands = Islands(population, robots)
    removes = "remove_link_rate" in changes
    return Migrating(NEAT(rates(**changes), islands, 3, 2, spare_nodes, removes), islands)


def lineage(neat, generations, fitness, seed=0):
    """The state after each generation, on the host. `fitness(genomes, rng)` scores them."""
    key, rng = named_key(seed, "lineage"), np.random.default_rng(seed)
    state = _init(neat, key)
    genomes = state.population.genomes
    for generation in range(generations + 1):
        if generation:
            genomes, state = _ask(neat, _fold_in(key, generation), neat.make_room(state)[0])
        scores = Scores(jnp.asarray(np.float32(fitness(jax.device_get(genomes), rng))), {})
        state = neat.tell(key, state, Population(genomes, scores))
        yield jax.device_get(state)


def by_luck(genomes, rng):
    return rng.integers(0, 4, len(genomes.node_count))


def genes_of(genomes, index):
    """Checks that a genome is valid. Gives {number: (from id, to id)} and its nodes' ids."""
    genome = take(genomes, index)
    nodes, links = (
        take(genome.nodes, slice(genome.node_count)),
        take(genome.links, slice(genome.link_count)),
    )
    assert (genome.nodes.innovation[genome.node_count :] == FREE).all()
    assert (genome.links.innovation[genome.link_count :] == FREE).all()
    assert not genome.links.enabled[genome.link_count :].any()
    assert sorted(nodes.rank) == list(range(genome.node_count))
    assert (np.diff(links.innovation) > 0).all()
    assert np.isfinite([*links.weight, *nodes.bias, *nodes.slope]).all()

    ids = [*range(genome.inputs), *nodes.innovation.tolist()]
    assert ids[: genome.inputs + genome.outputs] == list(range(genome.inputs + genome.outputs))
    assert min(links.source.min(), links.target.min()) >= 0
    ends = [
        (ids[s], ids[genome.inputs + t]) for s, t in zip(links.source, links.target, strict=True)
    ]
    assert len(set(ends)) == len(ends)
    assert len({*ids, *links.innovation.tolist()}) == len(ids) + len(ends)
    assert FREE not in {*ids, *links.innovation.tolist()}
    assert links.split.sum() == genome.node_count - genome.outputs
    return dict(zip(links.innovation.tolist(), ends, strict=True)), ids
