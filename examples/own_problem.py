"""A Problem and an Evolver written from nothing. `own-problem.toml` makes a study of them."""

import jax
import jax.numpy as jnp

import mtevo_jax as mt


@mt.pytree
class Rastrigin:
    ripple: float = 10.0  # traced, so a sweep over it compiles once
    deterministic = True

    def init(self, key):
        return None

    def evaluate(self, key, genomes, state):
        bowl = -(genomes**2).sum(axis=1)
        ripples = self.ripple * (jnp.cos(2 * jnp.pi * genomes) - 1).sum(axis=1)
        return mt.Scores(bowl + ripples, {"bowl": bowl}), state


@mt.pytree
class HillClimbers:
    """Its state is its population. Each member keeps a step that does no harm."""

    step: float = 0.5
    size: int = mt.static(default=32)
    length: int = mt.static(default=5)

    def init(self, key):
        genomes = 3 * jax.random.normal(key, (self.size, self.length))
        return mt.Population(genomes, mt.Scores(jnp.full(self.size, jnp.nan)))

    def population(self, state):
        return state

    def rescore(self, state, scores):
        return mt.Population(state.genomes, scores)

    def ask(self, key, state):
        return state.genomes + self.step * jax.random.normal(key, state.genomes.shape), state

    def tell(self, key, state, candidates):
        no_worse = mt.merit(candidates.scores.fitness) >= mt.merit(state.scores.fitness)
        return mt.choose(no_worse, candidates, state)


if __name__ == "__main__":
    mt.check_evolver(HillClimbers(), Rastrigin())
    print("Both conform.")
