"""The GA that a study's settings describe, on one island or several."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from jax.tree_util import Partial

from mtevo_jax.core.islands import Islands
from mtevo_jax.core.protocols import Evolver
from mtevo_jax.core.pytree import bind
from mtevo_jax.engine.archipelago import Archipelago
from mtevo_jax.engine.migration import Migrating
from mtevo_jax.evolvers.ga.algorithm import GeneticAlgorithm
from mtevo_jax.evolvers.ga.nsga2 import crowded_tournament, keep_fronts
from mtevo_jax.evolvers.ga.selection import keep_best, roulette, tournament
from mtevo_jax.evolvers.ga.settings import GASettings
from mtevo_jax.inputs.code import Code
from mtevo_jax.networks.threshold.crossover import one_point_crossover
from mtevo_jax.networks.threshold.mutation import mutate_each_gene, mutate_one_gene
from mtevo_jax.networks.threshold.sampling import RandomNetworks
from mtevo_jax.presets.parts import operator, topology

MUTATIONS = {"gene": mutate_each_gene, "child": mutate_one_gene}


def make_ga(
    ga: GASettings,
    sample: RandomNetworks,
    robots: int = 1,
    migration: str | Code = "random-peer",
    *,
    noisy: bool = False,
) -> Evolver:
    def of_size(size: int) -> GeneticAlgorithm:
        return GeneticAlgorithm(
            sample=sample,
            crossover=Partial(one_point_crossover, rate=ga.crossover_rate),
            mutate=_mutation(ga),
            select=_selection(ga),
            survive=keep_fronts if ga.select == "nsga-ii" else keep_best,
            size=size,
            newcomers=ga.newcomers_of(size),
            elites=round(ga.elite_share * size) if noisy else None,
        )

    if robots == 1:
        return of_size(ga.population)
    islands = Islands(ga.population, robots)
    sizes = Counter(islands.sizes.tolist())
    apart = Archipelago([of_size(size) for size in sizes], tuple(sizes.values()))
    return Migrating(apart, islands, topology(migration))


def _mutation(ga: GASettings) -> Callable[..., Any]:
    if isinstance(ga.mutate, Code):
        return operator(ga.mutate)
    return Partial(MUTATIONS[ga.mutation_per], rate=ga.mutation_rate)


def _selection(ga: GASettings) -> Callable[..., Any]:
    if isinstance(ga.select, Code):
        return operator(ga.select)
    if ga.select == "tournament":
        return bind(tournament, {"size": ga.tournament_size})
    return crowded_tournament if ga.select == "nsga-ii" else roulette
