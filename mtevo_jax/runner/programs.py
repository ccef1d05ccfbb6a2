"""Keep lowered programs between commands, so that a later one need not trace them again.

JAX finds a compiled program in its cache only by tracing and lowering it. We name a program by its
function, the structure of its arguments and this package's source, which needs neither.
"""

import ast
import inspect
import io
import pickle
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jax
from jax import export

from mtevo_jax.core.pytree import REGISTERED, is_key, pytree, static
from mtevo_jax.kernel import cpu
from mtevo_jax.kernel.compiler import KERNEL_NAME, cached, kernel_name, source_digest

VERSIONED = {"mtevo_jax", "jax", "jaxlib", "numpy", "builtins", "functools"}


def stored(function: Callable[..., Any], *identity: object) -> Callable[..., Any]:
    """The same function, for use under `jit`. The `identity` and the arguments must determine it.

    It is traced as usual if they hold code from elsewhere, or on a GPU.
    """

    def call(*arguments: Any) -> Any:
        leaves, tree = jax.tree.flatten(_as_words(arguments))
        if jax.default_backend() != "cpu" or not (description := _described((identity, tree))):
            return function(*arguments)
        types = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
        versions = jax.__version__, source_digest(Path(__file__).parents[1]), jax.config.values
        name = kernel_name(description, types, versions, cpu.processor(), cpu.max_threads())
        flat = jax.jit(lambda *leaves: _as_words(function(*_as_keys(tree.unflatten(leaves)))))
        for cls in REGISTERED:
            _make_storable(cls)
        parts = cached(name, lambda: _exported(flat, types))
        program = export.deserialize(bytearray(parts.pop("program")))
        for kernel, code in parts.items():
            cpu.load(kernel, code)
        return _as_keys(program.call(*leaves))

    return call


def _exported(function: Any, types: list[jax.ShapeDtypeStruct]) -> dict[str, bytes]:
    """The program, and the machine code of each kernel that it calls."""
    kernels = set(re.findall(KERNEL_NAME, function.lower(*types).as_text()))
    allowed = list(map(export.DisabledSafetyCheck.custom_call, kernels))
    program = export.export(function, disabled_checks=allowed)(*types)
    return {"program": bytes(program.serialize())} | {name: cpu.LOADED[name] for name in kernels}


@pytree
class _Key:
    """An exported program can take and give only the words of our kind of key."""

    words: jax.Array
    kind: str = static()


def _as_words(tree: Any) -> Any:
    def convert(leaf: Any) -> Any:
        if not is_key(leaf):
            return leaf
        return _Key(jax.random.key_data(leaf), str(jax.random.key_impl(leaf)))

    return jax.tree.map(convert, tree)


def _as_keys(tree: Any) -> Any:
    def convert(node: Any) -> Any:
        if not isinstance(node, _Key):
            return node
        return jax.random.wrap_key_data(node.words, impl=node.kind)

    return jax.tree.map(convert, tree, is_leaf=lambda node: isinstance(node, _Key))


@cache
def _make_storable(cls: type) -> None:
    """Let results hold that class. Its static fields are stored as Python's literals."""
    if cls.__module__.startswith("mtevo_jax."):
        export.register_pytree_node_serialization(
            cls,
            serialized_name=f"{cls.__module__}.{cls.__qualname__}",
            serialize_auxdata=lambda fields: repr(fields).encode(),
            deserialize_auxdata=lambda text: ast.literal_eval(text.decode()),
        )


class _Describer(pickle.Pickler):
    """Spells out an object, and refuses code that could change unseen. Nothing is unpickled."""

    def reducer_override(self, part: Any) -> Any:
        is_code = inspect.isclass(part) or inspect.isroutine(part)
        if is_code and str(part.__module__).partition(".")[0] not in VERSIONED:
            raise pickle.PicklingError(f"{part} is foreign code")
        return NotImplemented


def _described(value: object) -> bytes | None:
    try:
        _Describer(text := io.BytesIO()).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):  # the last two, for local objects
        return None
    return text.getvalue()
