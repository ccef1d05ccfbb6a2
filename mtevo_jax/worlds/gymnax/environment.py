"""An environment with gymnax's `reset` and `step`, as a world and as a Problem."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Key

from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import fill_in_params, pytree, static
from mtevo_jax.engine.perturbations import with_fields
from mtevo_jax.engine.rollout import KeyAt, Trials, WorldProblem, check_world
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import nearest, plain_key
from mtevo_jax.networks.control import Networks, within
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.worlds.common.settings import check_installed
from mtevo_jax.worlds.common.trials import MAX_IN_A_LEGEND, plot_signals

State = dict[str, Any]


@pytree
class Environment:
    """A world whose fitness is an episode's return.

    The space's bounds may be traced, so an action is a network's output, which `step` scales.
    """

    environment: Any = static()
    params: Any
    limit: int = static(default=0)  # of steps. With 0, it is that of `params`.
    has_policy: bool = static(default=False)  # which gives the environment's own actions

    idle_action = 0.5  # the middle of a box

    def with_settings(self, values: Mapping[str, Any]) -> "Environment":
        return dataclasses.replace(self, params=with_fields(self.params, values))

    @property
    def senses(self) -> tuple[Port, ...]:
        """A range of -1 to 1 leaves an observation as it is."""
        observation, _ = jax.eval_shape(self.environment.reset, jax.random.key(0), self.params)
        count = sum(leaf.size for leaf in jax.tree.leaves(observation))
        return tuple(Port(f"observation {number}", -1.0) for number in range(count))

    @property
    def actions(self) -> tuple[Port, ...]:
        space = self._space
        count = int(space.n) if _is_discrete(space) else math.prod(space.shape)
        return tuple(Port(f"action {number}") for number in range(count))

    @property
    def ports(self) -> Ports | None:
        """The ports with which a `Driver` does what `action_of` does. None if they are traced."""
        senses, names = self.senses, [port.name for port in self.actions]
        with jax.ensure_compile_time_eval(), suppress(jax.errors.TracerArrayConversionError):
            if _is_discrete(space := self._space):
                return Ports(senses, tuple(Port(name, is_switch=True) for name in names), "highest")
            ends = (map(shortest, np.broadcast_to(end, space.shape).flat) for end in _bounds(space))
            is_real = jnp.issubdtype(getattr(space, "dtype", float), jnp.floating)
            return Ports(senses, tuple(map(Port, names, *ends)), None if is_real else "whole")
        return None

    @property
    def steps(self) -> Any:
        return self.limit or self.params.max_steps_in_episode

    @property
    def _space(self) -> Any:
        return self.environment.action_space(self.params)

    def start(self, key: Key[Array, ""]) -> State:
        observation, inner = self.environment.reset(key, self.params)
        return {"observation": observation, "inner": inner, "return": jnp.float32(0), "done": False}

    def sense(self, state: State) -> Any:
        return state["observation"] if self.has_policy else jax.tree.leaves(state["observation"])

    def step(self, key: Key[Array, ""], state: State, actions: Any) -> State:
        action = actions if self.has_policy else action_of(actions, self._space)
        result = self.environment.step(key, state["inner"], action, self.params)
        # gymnax gives one flag for an episode's end before version 1.1, and two since.
        observation, inner, reward, *ends, _ = result
        total, is_done = state["return"] + jnp.reshape(reward, ()), jnp.stack(ends).any()
        return {"observation": observation, "inner": inner, "return": total, "done": is_done}

    def done(self, state: State) -> Bool[Array, ""]:
        return state["done"]

    def score(self, state: State) -> Float[Array, ""]:
        return state["return"]

    def draw(self, axes: Any, states: State) -> None:
        """Plot the observations. gymnax resets at an episode's end, so the last is left out."""
        leaves = jax.tree.leaves(states["observation"])
        values = np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves])
        names = [f"observation {number}" for number in range(min(values.shape[1], MAX_IN_A_LEGEND))]
        plot_signals(axes, names, values[~states["done"]])
        axes.set(xlabel="Step", title=f"Return: {states['return'][-1]:.5g}")


def make_environment(name: str, parameters: Mapping[str, Any]) -> Environment:
    environment, params = _registered(name)
    fields = {plain_key(field.name): field.name for field in dataclasses.fields(params)}
    changes = {}
    for key, value in parameters.items():
        if key not in fields:
            raise InputError(f"{name} has no parameter {key!r}. {nearest(key, list(fields))}")
        usual = np.asarray(getattr(params, fields[key]))
        if usual.shape or (usual.dtype.kind != "f" and value != usual.dtype.type(value)):
            raise InputError(f"{name}: {key} cannot be {value!r}. Its default is {usual}.")
        changes[fields[key]] = usual.dtype.type(value).item()
    params = dataclasses.replace(params, **changes)
    world = Environment(environment, params, int(params.max_steps_in_episode))
    check_world(world, name)
    return world


@cache
def _registered(name: str) -> tuple[Any, Any]:
    """Make an environment once, since a new object would compile everything again."""
    check_installed("gymnax", "gymnax")
    import gymnax

    for known in gymnax.registered_envs:
        if plain_key(known) == plain_key(name):
            return gymnax.make(known)
    hint = nearest(name, [known.lower() for known in gymnax.registered_envs])
    raise InputError(f"gymnax has no environment {name!r}. {hint}")


class Episodes(Trials):
    """The keys of a `Gymnax` problem's episodes."""

    def keys(self, key: Key[Array, ""], label: Array) -> tuple[Key[Array, ""], KeyAt]:
        def key_at(time: Any) -> Key[Array, ""]:
            return jax.random.fold_in(jax.random.fold_in(key, time + 1), label)

        return key_at(-1), key_at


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

    updates: ClassVar[int] = 1  # of a network, in each step

    def __post_init__(self) -> None:
        fill_in_params(self, self.environment)
        if self.episodes < 1 or self.steps < 0:
            raise InputError("Gymnax needs 1 or more episodes, and steps that are not negative.")
        if not self.steps and not hasattr(self.params, "max_steps_in_episode"):
            raise InputError("the params have no max_steps_in_episode, so give Gymnax steps.")

    @property
    def inputs(self) -> int:
        """The number of inputs that a network needs: the size of the flattened observation."""
        return len(self._world.senses)

    @property
    def outputs(self) -> int:
        """The number of outputs that a network needs: one for each discrete action or box entry."""
        return len(self._world.actions)

    @property
    def ports(self) -> Ports | None:
        """What a network's inputs and outputs stand for, which `save_network` stores.

        It is None with a `policy`, or while the action space's bounds are traced.
        """
        return None if self.policy else self._world.ports

    @property
    def deterministic(self) -> bool:
        """Always False, since each generation has new episodes."""
        return False

    def init(self, key: Key[Array, ""]) -> None:
        """Give no state, since every episode begins with a reset.

        Args:
            key: A JAX random key, which is not used.
        """

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        """Run every genome on the same episodes.

        Args:
            key: A JAX random key, which decides the episodes.
            genomes: A population of networks, or of the genomes that `policy` takes.
            state: None.

        Returns:
            `Scores` whose fitness is each genome's mean return, and None.
        """
        if not (self.policy or isinstance(genomes, Networks)):
            raise TypeError("these genomes are not networks, so Gymnax needs a policy")
        problem = WorldProblem(self._world, Episodes(self.episodes), policy=self.policy)
        return problem.evaluate(key, genomes, state)

    @property
    def _world(self) -> Environment:
        return Environment(self.environment, self.params, self.steps, self.policy is not None)


def action_of(outputs: Float32[Array, " outputs"], space: Any) -> Array:
    """The highest output picks a discrete action. In a box, each is scaled to its bounds."""
    dtype = jnp.result_type(getattr(space, "dtype", int if _is_discrete(space) else float))
    if _is_discrete(space):
        return outputs.argmax().astype(dtype)
    action = within(outputs.reshape(space.shape), *_bounds(space))
    return action if jnp.issubdtype(dtype, jnp.floating) else jnp.round(action).astype(dtype)


def _bounds(box: Any) -> tuple[Array, Array]:
    """Many environments write the largest float for a bound that they do not have."""
    limit = jnp.finfo(jnp.float32).max / 2
    has_low, has_high = jnp.abs(box.low) < limit, jnp.abs(box.high) < limit
    return jnp.where(has_low, box.low, -jnp.inf), jnp.where(has_high, box.high, jnp.inf)


def _is_discrete(space: Any) -> bool:
    """Tell a discrete space from a box, and refuse any other."""
    if hasattr(space, "n") and not getattr(space, "shape", ()):
        return True
    if all(hasattr(space, name) for name in ("low", "high", "shape")):
        return False
    cause = f"a network can act in a Discrete or a Box space, but this is a {type(space).__name__}"
    raise InputError(f"{cause}. Give Gymnax a policy(genome, observation) that makes the action.")
