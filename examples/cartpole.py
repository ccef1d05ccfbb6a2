"""NEAT balances gymnax's CartPole."""

import gymnax

import mtevo_jax as mt

problem = mt.Gymnax(*gymnax.make("CartPole-v1"), episodes=20)
neat = mt.neat_evolver(problem.inputs, problem.outputs, population=100)

(stage,) = mt.evolve(mt.key(0), neat, [mt.Stage(problem, 200, until=500)])
champion = mt.take(stage.champion.genomes, None)  # a population of one
test = mt.Gymnax(*gymnax.make("CartPole-v1"), episodes=100)
scores, _ = test.evaluate(mt.key(1), champion, None)
print(f"After {stage.generations} generations, 100 new episodes return {scores.fitness[0]:.1f}")
