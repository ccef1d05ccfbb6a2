"""An environment with gymnax's `reset` and `step`, as a Problem."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Key

from mtevo_jax.core.compilation import in_types_of, widened
from mtevo_jax.core.defaults import fill_in_params
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import copied, pytree, static
from mtevo_jax.core.sums import ordered_mean
from mtevo_jax.inputs.blame import result_of
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.control import NETWORKS, controller_of
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.worlds.own.spaces import action_of, action_ports, output_count


@pytree
class Gymnax:
    """An environment with the `reset` and `step` of the library gymnax, as a `Problem`.

    Fitness is the mean return of some episodes, which are the same for all of a generation. Each
    runs in a kernel if `fuse` can compile it.

    Any kind of network (threshold, graph, dense or CTRNN) drives it as it is, fed the flattened
    observation. In a `Discrete` space the highest output picks the action. In a `Box` each output
    `p` is scaled to its bounds. With no bound the action is the logit of `p`, and with only a lower
    bound it is `low + p / (1 - p)`.

    Attributes:
        environment: The environment.
        params: Its parameters. By default they are its `default_params`.
        episodes: The number of episodes that score each genome.
        policy: `policy(genome, observation)` gives an action. It is needed for genomes that are not
            networks, and for any other kind of space.
        steps: The most steps in an episode. With 0, it is `params.max_steps_in_episode`.
        defaults_of: Leave this out. It notes whose defaults `params` are, so that they follow the
            environment if `dataclasses.replace` changes it.
    """

    environment: Any = static()
    params: Any = None
    episodes: int = static(default=1)
    policy: Callable[..., Any] | None = static(default=None)
    steps: int = static(default=0)
    defaults_of: Any = static(default=None)

    def __post_init__(self) -> None:
        fill_in_params(self, self.environment)
        if self.episodes < 1 or self.steps < 0:
            raise InputError("Gymnax needs 1 or more episodes, and steps that are not negative.")
        if not self.steps and not hasattr(self.params, "max_steps_in_episode"):
            raise InputError("the params have no max_steps_in_episode, so give Gymnax steps.")

    @property
    def inputs(self) -> int:
        """The number of inputs that a network needs: the size of the flattened observation."""
        observation, _ = jax.eval_shape(self.environment.reset, jax.random.key(0), self.params)
        return sum(leaf.size for leaf in jax.tree.leaves(observation))

    @property
    def outputs(self) -> int:
        """The number of outputs that a network needs: one for each discrete action or box entry."""
        return output_count(self.environment.action_space(self.params))

    @property
    def ports(self) -> Ports | None:
        """What a network's inputs and outputs stand for, which `save_network` stores.

        It is None with a `policy`, or while the action space's bounds are traced.
        """
        if self.policy:
            return None
        # A range of -1 to 1 leaves a sense as it is.
        senses = tuple(Port(f"observation {number}", -1.0) for number in range(self.inputs))
        with jax.ensure_compile_time_eval(), suppress(jax.errors.TracerArrayConversionError):
            return Ports(senses, *action_ports(self.environment.action_space(self.params)))
        return None

    @property
    def deterministic(self) -> bool:
        """Always False, since each generation has new episodes."""
        return False

    def init(self, key: Key[Array, ""]) -> None:
        """Give no state, since every episode begins with a reset.

        Args:
            key: A JAX random key, which is not used.
        """
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        """Run every genome on the same episodes.

        Args:
            key: A JAX random key, which decides the episodes.
            genomes: A population of networks, or of the genomes that `policy` takes.
            state: None.

        Returns:
            `Scores` whose fitness is each genome's mean return, and None.
        """
        numbers = jnp.arange(self.episodes, dtype=jnp.int32)
        returns = jax.vmap(jax.vmap(fuse(partial(self._episode, key)), (None, 0)), (0, None))(
            genomes, numbers
        )
        return Scores(ordered_mean(returns.T, self.episodes), {}), None

    def _episode(self, key: Key[Array, ""], genome: Genomes, number: Array) -> Array:
        act, memory = self._actor(genome)

        def key_at(time: int | Array) -> Array:
            return jax.random.fold_in(jax.random.fold_in(key, time), number)

        def step(now: tuple[Any, ...]) -> tuple[Any, ...]:
            time, _, total, observation, world, memory = now
            action, memory = act(observation, memory)
            # gymnax gives one flag for an episode's end before version 1.1, and two since.
            observation, world, reward, *ends, _ = self.environment.step(
                key_at(time), copied(world), action, self.params
            )
            total += jnp.reshape(reward, ())
            return time + 1, jnp.stack(ends).any(), total, observation, world, memory

        reset = self.environment.reset(key_at(0), self.params)
        start = widened(step, (jnp.int32(1), jnp.array(False), jnp.float32(0), *reset, memory))
        last = self.steps or self.params.max_steps_in_episode
        return lax.while_loop(
            lambda now: (now[0] <= last) & ~now[1], lambda now: in_types_of(now, step(now)), start
        )[2]

    def _actor(self, genome: Genomes) -> tuple[Callable[[Any, Any], tuple[Any, Any]], Any]:
        if policy := self.policy:
            return lambda observation, _: (result_of(policy, genome, observation), None), None
        if not isinstance(genome, NETWORKS):
            raise TypeError("these genomes are no networks, so Gymnax needs a policy")
        controller = controller_of(genome, self.inputs, self.outputs)
        space = self.environment.action_space(self.params)

        def act(observation: Any, memory: Any) -> tuple[Array, Any]:
            inputs = jnp.concatenate([jnp.ravel(one) for one in jax.tree.leaves(observation)])
            outputs, memory = controller.respond(inputs.astype(jnp.float32), memory)
            return action_of(outputs, space), memory

        return act, controller.at_rest()
