"""One of Brax's environments as a world.

Brax is no dependency of mtevo-jax. Version 0.14 needs `mujoco` and `mujoco-mjx` 3.6, so give it an
environment without the extra `mujoco`.
"""

import functools

import jax
from brax import envs

import mtevo_jax as mt

environment = functools.cache(envs.get_environment)


@mt.pytree
class Brax:
    name: str = mt.static(default="hopper")
    backend: str = mt.static(default="positional")
    steps: int = mt.static(default=1000)

    @property
    def env(self):
        with jax.ensure_compile_time_eval():  # this may first be called under `jit`
            return environment(self.name, backend=self.backend)

    @property
    def senses(self):
        return {f"observation {n}": (-1, 1) for n in range(self.env.observation_size)}

    @property
    def actions(self):
        return {f"action {n}": (-1, 1) for n in range(self.env.action_size)}

    def start(self, key):
        return {"brax": self.env.reset(key), "return": 0.0}

    def sense(self, state):
        return state["brax"].obs

    def step(self, key, state, actions):
        later = self.env.step(state["brax"], actions)
        return {"brax": later, "return": state["return"] + later.reward}

    def done(self, state):
        return state["brax"].done > 0

    def score(self, state):
        return state["return"]


if __name__ == "__main__":
    world = Brax()
    decoder = mt.network_decoder("dense", len(world.senses), len(world.actions), layers=[])
    problem = mt.Decoded(mt.world_problem(world, trials=1), decoder)
    (stage,) = mt.evolve(mt.key(0), mt.vector_ga(decoder.size), [mt.Stage(problem, 50)])
    print(f"The champion's return is {stage.champion.scores.fitness:.0f}")
