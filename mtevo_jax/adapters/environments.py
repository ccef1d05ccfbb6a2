"""An environment with gymnax's `reset` and `step`, as a Problem."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Key

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import pytree, static, take
from mtevo_jax.graph.circuit import build_circuit
from mtevo_jax.graph.genomes import Graphs


@pytree
class Gymnax:
    """Fitness is the mean return of `episodes`, which are the same for all of a generation.

    A NEAT network is fed the flattened observation. Its highest output picks a discrete action,
    and a continuous one is scaled to its bounds. Other genomes need `policy(genome, observation)`.
    """

    environment: Any = static()
    params: Any = None
    episodes: int = static(default=1)
    policy: Callable[..., Any] | None = static(default=None)
    steps: int = static(default=0)  # at most; by default, what the params say

    def __post_init__(self) -> None:
        if self.params is None:
            object.__setattr__(self, "params", self.environment.default_params)
        if not self.steps:
            object.__setattr__(self, "steps", int(self.params.max_steps_in_episode))

    @property
    def inputs(self) -> int:
        observation, _ = jax.eval_shape(self.environment.reset, jax.random.key(0), self.params)
        return sum(leaf.size for leaf in jax.tree.leaves(observation))

    @property
    def outputs(self) -> int:
        space = self.environment.action_space(self.params)
        return space.n if hasattr(space, "n") else math.prod(space.shape)

    @property
    def deterministic(self) -> bool:
        return False

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        lane = jnp.arange(len(jax.tree.leaves(genomes)[0]) * self.episodes)
        act, memory = self._actor(take(genomes, lane // self.episodes))

        def keys(time: Array) -> Array:
            return draws.split(jax.random.fold_in(key, time), self.episodes)[lane % self.episodes]

        def step(now: tuple[Any, ...]) -> tuple[Any, ...]:
            time, over, total, observations, worlds, memory = now
            actions, memory = act(observations, memory)
            # gymnax gives one flag for an episode's end before version 1.1, and two since.
            observations, worlds, rewards, *ends, _ = jax.vmap(
                self.environment.step, (0, 0, 0, None)
            )(keys(time), worlds, actions, self.params)
            total += jnp.where(over, 0, rewards.reshape(-1)).astype(jnp.float32)
            over |= jnp.stack(ends).any(axis=0).reshape(-1)
            # An environment may change a type in its first step, which a loop cannot carry.
            carried = jax.tree.map(
                lambda new, old: new.astype(old.dtype), (observations, worlds), now[3:5]
            )
            return time + 1, over, total, *carried, memory

        reset = jax.vmap(self.environment.reset, (0, None))(keys(jnp.int32(0)), self.params)
        start = jnp.int32(1), jnp.zeros(len(lane), bool), jnp.zeros(len(lane), jnp.float32)
        end = lax.while_loop(
            lambda now: (now[0] <= self.steps) & ~now[1].all(), step, (*start, *reset, memory)
        )
        return Scores(end[2].reshape(-1, self.episodes).mean(axis=1), {}), None

    def _actor(self, genomes: Genomes) -> tuple[Callable[[Any, Any], tuple[Any, Any]], Any]:
        if policy := self.policy:
            return lambda observations, _: (jax.vmap(policy)(genomes, observations), None), None
        if not isinstance(genomes, Graphs):
            raise TypeError("these genomes are no NEAT networks, so Gymnax needs a policy")
        if (genomes.inputs, genomes.outputs) != (self.inputs, self.outputs):
            raise ValueError(
                f"the environment needs {self.inputs} inputs and {self.outputs} outputs, but the "
                f"networks have {genomes.inputs} and {genomes.outputs}"
            )
        circuit, space = build_circuit(genomes), self.environment.action_space(self.params)

        def act(observations: Any, values: Array) -> tuple[Array, Array]:
            flat = jnp.hstack([one.reshape(len(one), -1) for one in jax.tree.leaves(observations)])
            values = circuit.update((flat.T.astype(jnp.float32) + 1) / 2, values)  # it undoes this
            outputs = circuit.outputs(values).T
            if hasattr(space, "n"):
                return outputs.argmax(axis=1), values
            return space.low + outputs.reshape(-1, *space.shape) * (space.high - space.low), values

        return act, circuit.at_rest()
