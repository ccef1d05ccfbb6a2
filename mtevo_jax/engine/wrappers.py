"""Evolvers that wrap another: the base class, and the two that adapt code from outside."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from operator import attrgetter
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Genomes, Population
from mtevo_jax.core.protocols import Evolver, leading_with
from mtevo_jax.core.pytree import copied, count_rows, pytree, take
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.kernel.episode import to_words

T = TypeVar("T")


class Wrapper(Evolver):
    """Forwards every method and property to `evolver`. Subclasses override what they change."""

    evolver: Any

    def _call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.evolver, method)(*arguments)


def _forwarding(method: Callable[..., T]) -> Callable[..., T]:
    """Make the method of `Wrapper` that forwards this method of `Evolver`."""

    @wraps(method)
    def forward(self: Wrapper, *arguments: Any, **named: Any) -> T:
        positional = inspect.signature(method).bind(self, *arguments, **named).args
        return self._call(method.__name__, *positional[1:])

    return forward


for _name, _member in vars(Evolver).items():
    if isinstance(_member, property):
        setattr(Wrapper, _name, property(attrgetter(f"evolver.{_name}")))
    elif not _name.startswith("_"):
        setattr(Wrapper, _name, _forwarding(_member))


def as_evolver(evolver: Any) -> Evolver:
    """Adapt a user's evolver, unless it is an `Evolver` already."""
    return evolver if isinstance(evolver, Evolver) else DuckTyped(evolver)


def unwrapped(evolver: Any) -> Any:
    """The object that the user wrote, without this module's adapters."""
    return unwrapped(evolver.evolver) if type(evolver) in (DuckTyped, SequentialRuns) else evolver


@pytree
class DuckTyped(Wrapper):
    """Adapts a class that has an evolver's methods, but does not inherit from `Evolver`.

    A missing method gets the default. Such a class need not declare its survivors or have `adopt`,
    so this is the one place where an evolver's behaviour is found by trying it.
    """

    evolver: Any

    can_grow = is_retested = False

    def _call(self, method: str, *arguments: Any) -> Any:
        if hasattr(self.evolver, method):
            return getattr(self.evolver, method)(*arguments)
        return getattr(Evolver, method)(self, *arguments)

    @property
    def name(self) -> str:
        return type(self.evolver).__name__

    @property
    def has_archive(self) -> bool:
        return hasattr(self.evolver, "archived")

    def has_survivors(self, state: Any) -> bool:
        if hasattr(self.evolver, "has_survivors"):
            return self.evolver.has_survivors(state)
        return self._outlives_a_generation("fitness", state)

    def keeps_descriptors(self, state: Any) -> bool:
        return not self.has_survivors(state) or self._outlives_a_generation("descriptor", state)

    def start_from(self, state: Any, genomes: Genomes) -> Any:
        if hasattr(self.evolver, "start_from"):
            return self.evolver.start_from(state, genomes)

        def next_candidates(genomes: Genomes) -> Genomes:
            started = self._with_first_genomes(state, genomes)
            return self.ask(named_key(0), self.rescore(started, self.population(started).scores))[0]

        started = self._with_first_genomes(state, genomes)
        if not _depends_on_its_argument(next_candidates, genomes):
            cause = f"{self.name} does not breed from the population in its state"
            raise InputError(f"{cause}. Give it a method start_from(state, genomes).")
        return started

    def _with_first_genomes(self, state: Any, genomes: Genomes) -> Any:
        """Most states hold the very arrays that `population` returns, so those are replaced."""
        old = self.population(state).genomes
        swaps = list(zip(*map(jax.tree.leaves, (old, leading_with(genomes, old))), strict=True))
        if all(any(leaf is held for held in jax.tree.leaves(state)) for leaf, _ in swaps):
            return jax.tree.map(lambda held: next((b for a, b in swaps if a is held), held), state)
        return Evolver.start_from(self, state, genomes) if hasattr(self.evolver, "adopt") else state

    def _outlives_a_generation(self, field: str, state: Any) -> bool:
        """Whether that field of the population's scores can still be there after `tell`."""
        key, held = named_key(0), self.population(state).scores

        def surviving(old: Array) -> Array:
            changes: Any = {field: old}
            _, asked = self.ask(key, self.refresh(copied(state), replace(held, **changes)))
            children = self.ask(key, copied(state))[0]
            scores = take(held, jnp.zeros(count_rows(children), jnp.int32))
            told = self.tell(key, asked, Population(children, scores))
            return getattr(self.population(self.recall(told)).scores, field)

        return _depends_on_its_argument(surviving, getattr(held, field))


def _depends_on_its_argument(function: Callable[[Any], Any], argument: Any) -> bool:
    """Find out whether a function's result depends on its argument.

    `vmap` with `out_axes=None` fails if the result depends on the mapped argument.

    Any other failure counts as a dependence too, and shows again when the evolver runs.
    """
    try:
        jax.eval_shape(lambda: jax.vmap(function, out_axes=None)(take(argument, None)))
    except Exception:
        return True
    return False


@pytree
class SequentialRuns(Wrapper):
    """Makes a batch's runs breed one after another on a CPU. Their rollouts still share a kernel.

    XLA chooses the order of a sum by the shape of the whole array. Under plain `vmap`, the last
    bits of a library's or a user's evolver would depend on the size of the batch.
    """

    evolver: Evolver

    def _call(self, method: str, *arguments: Any) -> Any:
        if method not in ("init", "start_from", "rescore", "refresh", "ask", "tell", "describe"):
            return super()._call(method, *arguments)
        return _unbatched(lambda own, *rest: getattr(own, method)(*rest), self.evolver, *arguments)


def _unbatched(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function so that `vmap` turns it into a loop on a CPU."""

    def isolated(*given: Any) -> Any:
        """XLA compiles a branch separately, so it fuses nothing else into the function."""
        zeros = partial(jax.tree.map, jnp.zeros_like, jax.eval_shape(function, *given))
        return jax.lax.cond(_always(given), lambda: function(*given), zeros)

    call = custom_vmap(isolated)

    @call.def_vmap
    def _over_runs(count: int, batched: Any, *given: Any) -> tuple[Any, Any]:
        def spread(has_axis: bool, leaf: Any) -> Any:
            return leaf if has_axis else jax.lax.broadcast(leaf, (count,))

        results = jax.lax.platform_dependent(
            jax.tree.map(spread, tuple(batched), given),
            cpu=lambda every: jax.lax.map(lambda run: isolated(*run), every),
            default=lambda every: jax.vmap(function)(*every),
        )
        return results, jax.tree.map(lambda _: True, results)

    return call(*arguments)


def _always(arguments: Any) -> Array:
    """A condition that is always true, but that XLA cannot fold away."""
    leaf = next(leaf for leaf in reversed(jax.tree.leaves(arguments)) if jnp.size(leaf))
    return (jnp.ravel(to_words(leaf))[0].astype(jnp.uint32) | 1) > 0
