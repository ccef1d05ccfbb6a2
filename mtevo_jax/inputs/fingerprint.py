"""Identify a user's Python function by its bytecode, and by the code and data that it names."""

import dataclasses
import inspect
from hashlib import sha256
from pathlib import PurePath
from typing import Any

import numpy as np

from mtevo_jax.inputs.errors import is_library

# Where a bound, partial or decorated function keeps its parts.
WRAPPED = ("__func__", "__self__", "__wrapped__", "func", "args", "keywords", "fget", "pyfunc")


def fingerprint(root: Any) -> str:
    """Comments and line numbers play no part. A library's objects count by their names alone."""
    digest, waiting, seen = sha256(), [root], dict[int, tuple[int, Any]]()
    while waiting:
        value = waiting.pop()
        if isinstance(value, int | float | complex | str | bytes | PurePath | np.generic | None):
            label = repr(value)
        elif id(value) in seen:
            label = f"object {seen[id(value)][0]}"
        else:
            seen[id(value)] = len(seen), value  # the value is kept, so that no other takes its id
            parts = _parts(value)
            waiting += parts
            label = f"{len(parts)} of {getattr(value, '__name__', type(value).__name__)}"
        digest.update(f"{label}\n".encode())
    return digest.hexdigest()


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        return [*value] if isinstance(value, list | tuple) else sorted(value, key=fingerprint)
    if hasattr(type(value), "__array__"):
        array = np.asarray(value)
        content = array.tolist() if array.dtype == object else sha256(array.tobytes()).digest()
        return [array.shape, content]
    if inspect.iscode(value):
        return [value.co_code, value.co_consts, value.co_names]
    if inspect.isfunction(value) and not is_library(value.__code__.co_filename):
        named = [value.__globals__.get(name) for name in _names(value.__code__)]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, named, cells]
    if inspect.ismodule(value) or inspect.isclass(value):
        if not _is_user_code(value):
            return []
        members = vars(value).items()
        own: Any = {k: v for k, v in members if not k.startswith("__") or inspect.isfunction(v)}
        return [own, getattr(value, "__bases__", ())]
    if dataclasses.is_dataclass(value):  # as is what JAX wraps a callback in
        return [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))]
    own = getattr(value, "__dict__", None) if _is_user_code(type(value)) else None
    return [type(value), own, *(getattr(value, name, None) for name in WRAPPED)]


def _is_user_code(owner: Any) -> bool:
    """A class that is defined in a study's file has no module, and counts as the user's."""
    if (module := inspect.getmodule(owner)) is None or module.__name__ == "__main__":
        return True
    return not is_library(getattr(module, "__file__", None) or "<frozen")


def _names(code: Any) -> list[str]:
    inner = filter(inspect.iscode, code.co_consts)
    return [*code.co_names, *(name for function in inner for name in _names(function))]
