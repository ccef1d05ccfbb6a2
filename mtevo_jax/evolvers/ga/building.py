"""The GA that a study's settings describe, for any kind of network."""

from collections.abc import Callable
from typing import Any

from jax.tree_util import Partial

from mtevo_jax.core.islands import Islands
from mtevo_jax.core.pytree import bind
from mtevo_jax.engine.archipelago import split_among
from mtevo_jax.engine.user_code import operator, topology
from mtevo_jax.evolvers.ga.algorithm import GeneticAlgorithm
from mtevo_jax.evolvers.ga.nsga2 import crowded_tournament, keep_fronts
from mtevo_jax.evolvers.ga.selection import keep_best, roulette, tournament
from mtevo_jax.evolvers.ga.settings import GASettings
from mtevo_jax.inputs.code import Code
from mtevo_jax.networks import vectors
from mtevo_jax.networks.encoding import Variation
from mtevo_jax.study.parts import Breeder, Brief


def build_ga(ga: GASettings, brief: Brief) -> Breeder:
    """It breeds the networks themselves if their kind has operators, and else real vectors."""
    common, network, ports = brief.common, brief.network, brief.ports
    variation, decode, rates = network.variation(ports), None, {"rate": ga.mutation_rate}
    if variation is None:
        variation, decode = (
            _of_vectors(vectors.random_vectors(network, ports)),
            network.decoder(ports),
        )
        rates["sd"] = ga.mutation_sd
    usual = variation.mutate_each_gene if ga.mutation_per == "gene" else variation.mutate_one_gene

    def of_size(size: int) -> GeneticAlgorithm:
        return GeneticAlgorithm(
            sample=variation.sample,
            crossover=Partial(variation.crossover, rate=ga.crossover_rate),
            mutate=operator(ga.mutate) if isinstance(ga.mutate, Code) else Partial(usual, **rates),
            select=_selection(ga),
            survive=keep_fronts if ga.select == "nsga-ii" else keep_best,
            size=size,
            newcomers=ga.newcomers_of(size),
            elites=ga.elites_of(size) if brief.is_noisy else None,
        )

    islands = Islands(ga.population * common.islands, common.island_count)
    return Breeder(split_among(of_size, islands, topology(common.migration)), decode)


def _of_vectors(sample: Callable[..., Any]) -> Variation:
    return Variation(
        sample,
        vectors.uniform_crossover,
        vectors.perturb_each_gene,
        vectors.perturb_one_gene,
    )


def _selection(ga: GASettings) -> Callable[..., Any]:
    if isinstance(ga.select, Code):
        return operator(ga.select)
    if ga.select == "tournament":
        return bind(tournament, {"size": ga.tournament_size})
    return crowded_tournament if ga.select == "nsga-ii" else roulette
