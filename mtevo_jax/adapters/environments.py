"""An environment with gymnax's `reset` and `step`, as a Problem."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Key

from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.core.sums import divide, ordered_sum
from mtevo_jax.graph.circuit import build_circuit
from mtevo_jax.graph.genomes import Graphs
from mtevo_jax.kernel.fusing import fuse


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
        numbers = jnp.arange(self.episodes, dtype=jnp.int32)
        returns = jax.vmap(jax.vmap(fuse(partial(self._episode, key)), (None, 0)), (0, None))(
            genomes, numbers
        )
        return Scores(divide(ordered_sum(returns.T), jnp.float32(self.episodes)), {}), None

    def _episode(self, key: Key[Array, ""], genome: Genomes, number: Array) -> Array:
        act, memory = self._actor(genome)

        def key_at(time: int | Array) -> Array:
            return jax.random.fold_in(jax.random.fold_in(key, time), number)

        def step(now: tuple[Any, ...]) -> tuple[Any, ...]:
            time, _, total, observation, world, memory = now
            action, memory = act(observation, memory)
            # gymnax gives one flag for an episode's end before version 1.1, and two since.
            observation, world, reward, *ends, _ = self.environment.step(
                key_at(time), world, action, self.params
            )
            total += jnp.reshape(reward, ()).astype(jnp.float32)
            # An environment may change a type in its first step, which a loop cannot carry.
            carried = jax.tree.map(
                lambda new, old: jnp.asarray(new, old.dtype), (observation, world), now[3:5]
            )
            return time + 1, jnp.stack(ends).any(), total, *carried, memory

        reset = self.environment.reset(key_at(0), self.params)
        start = jnp.int32(1), jnp.array(False), jnp.float32(0), *reset, memory
        return lax.while_loop(lambda now: (now[0] <= self.steps) & ~now[1], step, start)[2]

    def _actor(self, genome: Genomes) -> tuple[Callable[[Any, Any], tuple[Any, Any]], Any]:
        if policy := self.policy:
            return lambda observation, _: (policy(genome, observation), None), None
        if not isinstance(genome, Graphs):
            raise TypeError("these genomes are no NEAT networks, so Gymnax needs a policy")
        if (genome.inputs, genome.outputs) != (self.inputs, self.outputs):
            raise ValueError(
                f"the environment needs {self.inputs} inputs and {self.outputs} outputs, but the "
                f"networks have {genome.inputs} and {genome.outputs}"
            )
        circuit, space = build_circuit(genome), self.environment.action_space(self.params)

        def act(observation: Any, values: Array) -> tuple[Array, Array]:
            inputs = jnp.concatenate([jnp.ravel(one) for one in jax.tree.leaves(observation)])
            values = circuit.update(inputs.astype(jnp.float32), values)
            outputs = circuit.outputs(values)
            if hasattr(space, "n"):
                return outputs.argmax(), values
            return space.low + outputs.reshape(space.shape) * (space.high - space.low), values

        return act, circuit.at_rest()
