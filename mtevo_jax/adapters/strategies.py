"""An evosax strategy as an Evolver."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Key

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.pytree import pytree, static


@pytree
class EvosaxState:
    strategy: Any
    population: Population  # the last candidates
    key: Array  # with which a population-based strategy starts each stage


@pytree
class Evosax:
    """evosax minimises and we maximise, so the sign flips here, and nowhere else.

    A distribution starts at the strategy's `solution`, and a population one deviation round it.
    """

    strategy: Any = static()
    params: Any = None

    def __post_init__(self) -> None:
        if self.params is None:
            object.__setattr__(self, "params", self.strategy.default_params)

    def init(self, key: Key[Array, ""]) -> EvosaxState:
        strategy, (init_key, ask_key) = self.strategy, draws.split(key, 2)
        if self._keeps_a_population:
            centre, unravel = ravel_pytree(strategy.solution)
            noise = jax.random.normal(
                ask_key, (strategy.population_size, len(centre)), centre.dtype
            )
            genomes = jax.vmap(unravel)(centre + noise)
            state = strategy.init(init_key, genomes, jnp.full(len(noise), jnp.inf), self.params)
        else:
            means = strategy.solution
            if count := getattr(strategy, "num_populations", 0):
                means = jax.tree.map(lambda leaf: jnp.stack([leaf] * count), means)
            state = strategy.init(init_key, means, self.params)
            genomes, _ = strategy.ask(ask_key, state, self.params)
        unscored = jnp.full(len(jax.tree.leaves(genomes)[0]), jnp.nan, jnp.float32)
        return EvosaxState(state, Population(genomes, Scores(unscored, {})), init_key)

    def population(self, state: EvosaxState) -> Population:
        return state.population

    def rescore(self, state: EvosaxState, scores: Scores) -> EvosaxState:
        genomes, own = state.population.genomes, state.strategy
        if self._keeps_a_population:
            own = _like(own, self.strategy.init(state.key, genomes, _cost(scores), self.params))
        return EvosaxState(own, Population(genomes, scores), state.key)

    def ask(self, key: Key[Array, ""], state: EvosaxState) -> tuple[Genomes, EvosaxState]:
        genomes, own = self.strategy.ask(key, state.strategy, self.params)
        return genomes, EvosaxState(_like(state.strategy, own), state.population, state.key)

    def tell(self, key: Key[Array, ""], state: EvosaxState, candidates: Population) -> EvosaxState:
        cost = _cost(candidates.scores)
        own, _ = self.strategy.tell(key, candidates.genomes, cost, state.strategy, self.params)
        return EvosaxState(_like(state.strategy, own), candidates, state.key)

    @property
    def _keeps_a_population(self) -> bool:
        return hasattr(self.strategy, "get_population")


def _cost(scores: Scores) -> Array:
    """An invalid score costs a little more than any other: some strategies average the costs."""
    valid = jnp.isfinite(scores.fitness)
    worst = jnp.where(valid.any(), jnp.where(valid, -scores.fitness, -jnp.inf).max(), 0)
    return jnp.where(valid, -scores.fitness, worst + 1e-3 * (1 + jnp.abs(worst)))


def _like(before: Any, after: Any) -> Any:
    """With the same types, which a loop needs, and which 64-bit mode would otherwise change."""
    return jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), before, after)
