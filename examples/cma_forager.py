"""evosax's CMA-ES tunes the weights of a forager with a fixed topology."""

import jax.numpy as jnp
from evosax.algorithms import CMA_ES

import mtevo_jax as mt

decoder = mt.GraphDecoder(hidden=2)
problem = mt.Decoded(mt.foraging_problem(trials=4), decoder)
strategy = mt.Evosax(CMA_ES(population_size=32, solution=jnp.zeros(decoder.size)))

(stage,) = mt.evolve(mt.key(0), strategy, [mt.Stage(problem, 100)])
print(f"Mean pucks: {stage.history.mean[0]:.2f} at first, {stage.history.mean[-1]:.2f} at last")
mt.save_network(decoder(stage.champion.genomes), "forager.json", world="foraging")
