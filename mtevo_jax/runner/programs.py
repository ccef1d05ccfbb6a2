"""Keep lowered programs between commands, so that a later one need not trace them again.

JAX finds a compiled program in its cache only by tracing and lowering it. We name a program by its
function, the structure of its arguments and this package's source, which needs neither.
"""

import inspect
import io
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
from jax import export

from mtevo_jax.kernel import cpu
from mtevo_jax.kernel.compiler import KERNEL_NAME, LEAST_STORED, cached, kernel_name, source_digest
from mtevo_jax.kernel.episode import key_type, to_key, to_words

VERSIONED = {"mtevo_jax", "jax", "jaxlib", "numpy", "builtins", "functools"}


def stored(function: Callable[..., Any], *identity: object) -> Callable[..., Any]:
    """The same function, for use under `jit`. The `identity` and the arguments must determine it.

    It is traced as usual if they hold code from elsewhere, or on a GPU.
    """

    def call(*arguments: Any) -> Any:
        leaves, tree = jax.tree.flatten(arguments)
        if jax.default_backend() != "cpu" or not (description := _described((identity, tree))):
            return function(*arguments)
        # An exported program can take only the words of our kind of key.
        words, kinds = list(map(to_words, leaves)), list(map(key_type, leaves))
        flat = jax.jit(lambda *own: function(*jax.tree.unflatten(tree, map(to_key, own, kinds))))
        types = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in words]
        settings = jax.config.values | {LEAST_STORED: None}  # which a dry run changes
        versions = jax.__version__, source_digest(Path(__file__).parents[1]), settings
        name = kernel_name(description, types, kinds, versions, cpu.processor(), cpu.max_threads())
        if not (parts := cached(name, lambda: _exported(flat, types))):
            return flat(*words)
        program = export.deserialize(bytearray(parts.pop("program")))
        for kernel, code in parts.items():
            cpu.load(kernel, code)
        return program.call(*words)

    return call


def _exported(function: Any, types: list[jax.ShapeDtypeStruct]) -> dict[str, bytes]:
    """The program, and the machine code of its kernels. It is empty if it has none."""

    def loaded_kernels() -> Any:
        """JAX reads this after lowering, which has then loaded the program's kernels."""
        yield from map(export.DisabledSafetyCheck.custom_call, list(cpu.LOADED))

    with suppress(ValueError, KeyError, SyntaxError):  # for results that the format cannot hold
        program = export.export(function, disabled_checks=loaded_kernels())(*types)
        kernels = re.findall(KERNEL_NAME, program.mlir_module())
        content = program.serialize()
        export.deserialize(content)
        if kernels:
            return {"program": bytes(content)} | {name: cpu.LOADED[name] for name in kernels}
    return {}


class _Describer(pickle.Pickler):
    """Spells out an object, and refuses code that could change unseen. Nothing is unpickled."""

    def reducer_override(self, part: Any) -> Any:
        is_code = inspect.isclass(part) or inspect.isroutine(part)
        if is_code and str(part.__module__).partition(".")[0] not in VERSIONED:
            raise pickle.PicklingError(f"{part} is foreign code")
        return NotImplemented


def _described(value: object) -> bytes | None:
    try:
        text = io.BytesIO()
        _Describer(text).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):  # the last two, for local objects
        return None
    return text.getvalue()
