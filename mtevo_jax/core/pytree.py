"""Frozen dataclasses that JAX can trace, and functions on pytrees of arrays."""

import ast
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field of a `@pytree` class that sets a shape or picks code, and so is not traced.

    Its value must be hashable, and each new value means a new compilation.

    Args:
        default: The field's default. Without one, the field is required.

    Returns:
        A dataclass field.
    """
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass that can pass through `jit`, `vmap` and `scan`.

    Its fields are traced data, unless they are marked with `static()`.

    Args:
        cls: A class with annotated fields, as for `dataclasses.dataclass`.

    Returns:
        The same class, registered with JAX.

    Examples:
        >>> import jax
        >>> import mtevo_jax as mt
        >>> @mt.pytree
        ... class Noise:
        ...     sd: float
        ...     length: int = mt.static(default=3)
        >>> jax.tree.leaves(Noise(0.5))
        [0.5]
    """
    dataclasses.dataclass(frozen=True, eq=False)(cls)
    cls.__new__ = staticmethod(_new)  # type: ignore[method-assign]
    _register(cls)
    return cls


_registered: set[type] = set()


def _new(cls: type[T], *arguments: Any, **named: Any) -> T:
    """Register a user's class on first use, since a worker receives an unregistered copy."""
    if cls not in _registered:
        _register(cls)
    return object.__new__(cls)


def _register(cls: type[T]) -> None:
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]

    def flatten(node: T) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(node, name)) for name in traced]
        return children, tuple(getattr(node, name) for name in fixed)

    def unflatten(constants: tuple[Any, ...], children: Iterable[Any]) -> T:
        # JAX rebuilds trees around placeholders, which checks in __init__ would refuse.
        node = object.__new__(cls)
        vars(node).update(zip(fixed + traced, (*constants, *children), strict=True))
        return node

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    _registered.add(cls)
    if cls.__module__.startswith("mtevo_jax."):  # so that a stored program can give one
        jax.export.register_pytree_node_serialization(
            cls,
            serialized_name=f"{cls.__module__}.{cls.__qualname__}",
            serialize_auxdata=lambda constants: repr(constants).encode(),
            deserialize_auxdata=lambda text: ast.literal_eval(text.decode()),
        )


def path_name(path: Any) -> str:
    """A leaf's name in a file, such as `links/weight`."""
    return jax.tree_util.keystr(path, simple=True, separator="/")


def take(tree: T, index: Any) -> T:
    """Index every leaf of a pytree, as when picking individuals from a population.

    Args:
        tree: A pytree of arrays that share their first axis.
        index: Anything that indexes an array, such as a number, a slice or an array of indices.

    Returns:
        A pytree of the same structure, with `leaf[index]` for each leaf.
    """
    return jax.tree.map(lambda leaf: leaf[index], tree)


def copied(tree: T) -> T:
    """Copy the containers but not the arrays, since a user's function may mutate a dict."""
    return jax.tree.map(lambda leaf: leaf, tree)


def concatenate(*trees: T) -> T:
    """Join trees of one structure along the first axis of every leaf."""
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *trees)


def choose(condition: Any, if_true: T, if_false: T) -> T:
    """Pick from one of two pytrees, as `jax.numpy.where` does from two arrays.

    Args:
        condition: An array of booleans that has the leaves' leading axes, or no axes.
        if_true: The pytree to pick from where the condition holds.
        if_false: A pytree of the same structure, to pick from elsewhere.

    Returns:
        A pytree of that structure.
    """

    def pick(first: Any, second: Any) -> Any:
        spare = (1,) * (first.ndim - condition.ndim)
        return jnp.where(condition.reshape(*condition.shape, *spare), first, second)

    return jax.tree.map(pick, if_true, if_false)


@pytree
class Bound:
    """A function with its settings.

    Floats are traced, so a sweep over them compiles once. Other settings are static.
    """

    func: Callable[..., Any] = static()  # as `functools.partial` names it
    fixed: tuple[tuple[str, str, Any], ...] = static()  # key, type and value, since True == 1
    traced: dict[str, Any]

    def __call__(self, *arguments: Any) -> Any:
        fixed = {key: value for key, _, value in self.fixed}
        return self.func(*arguments, **fixed, **self.traced)


def bind(function: Callable[..., Any], settings: Mapping[str, Any]) -> Bound:
    traced = {key: np.float32(value) for key, value in settings.items() if isinstance(value, float)}
    fixed = [(k, type(v).__name__, v) for k, v in settings.items() if k not in traced]
    return Bound(function, tuple(sorted(fixed)), traced)


# XLA stops at 256-bit vectors unless asked. Processors without wider ones ignore this.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


def program(function: Callable[..., Any]) -> Any:
    """Jit an outermost function. JAX accepts compiler options only there."""
    return jax.jit(function, compiler_options=COMPILER_OPTIONS)


def with_loop_dtypes(step: Callable[[T], T], start: T) -> T:
    """Promote the dtypes of `start` until `step` no longer changes them.

    A compiled loop must keep its dtypes, but users often start a float at the integer `0`.
    """

    def promoted(old: Any, new: Any) -> Any:
        return old if old.dtype == new.dtype else old.astype(jnp.result_type(old.dtype, new.dtype))

    start = jax.tree.map(jnp.asarray, start)
    wider = jax.tree.map(promoted, start, jax.eval_shape(step, start))
    is_settled = jax.tree.all(jax.tree.map(lambda old, new: old.dtype == new.dtype, start, wider))
    return start if is_settled else with_loop_dtypes(step, wider)


def cast_like(model: T, tree: T) -> T:
    """Cast each leaf of `tree` to the dtype of the same leaf of `model`."""
    return jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), model, tree)


def fill_in_params(adapter: Any, owner: Any) -> None:
    """Default an adapter's `params` to those of `owner`, its strategy or environment.

    After `dataclasses.replace` changes the owner, the old owner's defaults are replaced too.
    """
    last = adapter.defaults_of
    has_moved = last is not None and last is not owner
    if adapter.params is None or (has_moved and _equal(adapter.params, last.default_params)):
        object.__setattr__(adapter, "params", owner.default_params)
        object.__setattr__(adapter, "defaults_of", owner)


def _equal(given: Any, defaults: Any) -> bool:
    (ours, shape), (theirs, other_shape) = map(jax.tree.flatten, (given, defaults))
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in ours)
    is_alike = str(shape) == str(other_shape)
    return is_alike and not is_traced and all(map(np.array_equal, ours, theirs))


def as_pytree(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a plain function, so that it can be an argument of a jitted one."""
    return jax.tree_util.Partial(function) if inspect.isfunction(function) else function


def count_rows(tree: Any) -> int:
    """The length of the first axis, which all the leaves share."""
    return jax.tree.leaves(tree)[0].shape[0]
