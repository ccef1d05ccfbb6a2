"""Keep another library's evolver, or a user's, from rounding differently in a batch of runs."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array

from mtevo_jax.core.pytree import pytree
from mtevo_jax.engine.wrapper import Wrapper

T = TypeVar("T")


@pytree
class OneByOne(Wrapper):
    """On a CPU its runs breed one after another, while their rollouts still share a kernel.

    XLA picks the order of a sum by the whole array's shape, so under a plain `vmap` a run's last
    bits would depend on how many runs were batched with it.
    """

    evolver: Any

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        return _alone(function, self.evolver, *arguments)


def unwrapped(evolver: Any) -> Any:
    """The same evolver, in a form whose data flow can be followed and whose faults are its own."""
    return evolver.evolver if isinstance(evolver, OneByOne) else evolver


def _alone(function: Callable[..., T], *arguments: Any) -> T:
    def isolated(*given: Any) -> Any:
        """XLA compiles a branch by itself, so no neighbour's arithmetic is fused into it."""
        shapes = jax.eval_shape(function, *given)
        return jax.lax.cond(
            _always(given),
            lambda: function(*given),
            lambda: jax.tree.map(lambda one: jnp.zeros_like(one), shapes),
        )

    call = custom_vmap(isolated)

    @call.def_vmap
    def _over_runs(count: int, batched: Any, *given: Any) -> tuple[Any, Any]:
        def spread(has_axis: bool, leaf: Any) -> Any:
            return leaf if has_axis else jax.lax.broadcast(leaf, (count,))

        results = jax.lax.platform_dependent(
            jax.tree.map(spread, tuple(batched), given),
            cpu=lambda every: jax.lax.map(lambda one: isolated(*one), every),
            default=lambda every: jax.vmap(function)(*every),
        )
        return results, jax.tree.map(lambda _: True, results)

    return call(*arguments)


def _always(arguments: Any) -> Array:
    """True, in a way that XLA cannot see until it runs."""
    leaf = next(one for one in reversed(jax.tree.leaves(arguments)) if jnp.size(one))
    is_key = jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)
    word = jnp.ravel(jax.random.key_data(leaf) if is_key else leaf)[0].astype(jnp.uint32)
    return word | 1 > 0
