"""A digest of what a user's code does, so that a folder never mixes two versions of it.

It follows functions into the globals, closures and classes that they use. Comments, line numbers
and paths play no part. An installed library's code counts by its name alone.
"""

import dis
import functools
import hashlib
import re
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]) + "/",
    "<frozen",
    "<@beartype",
)


def is_library(file: str) -> bool:
    return file.startswith(LIBRARIES)


def fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value, {}):
        digest.update(piece if isinstance(piece, bytes) else piece.encode() + b"\0")
    return digest.hexdigest()[:16]


def _pieces(value: Any, open_: dict[int, Any]) -> Iterator[str | bytes]:
    if isinstance(value, str | bytes | int | float | complex | types.NoneType):
        yield repr(value)
    elif id(value) in open_:
        yield "again"
    else:
        open_[id(value)] = value
        label, inside = _contents(value)
        yield label
        for part in inside:
            yield from _pieces(part, open_)
        yield "end"
        if not isinstance(value, types.FunctionType | type):  # which are told once
            del open_[id(value)]


def _contents(value: Any) -> tuple[str | bytes, list[Any]]:
    match value:
        case types.ModuleType():
            file = getattr(value, "__file__", None)
            return value.__name__ if not file or is_library(file) else Path(file).read_bytes(), []
        case types.CodeType():
            return value.co_code, [value.co_names, value.co_consts]
        case types.FunctionType():
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            if is_library(value.__code__.co_filename):
                return f"{value.__module__}.{value.__qualname__}", cells
            used = [value.__globals__.get(name) for name in _names(value.__code__)]
            return "function", [
                value.__code__,
                value.__defaults__,
                value.__kwdefaults__,
                cells,
                used,
            ]
        case type():
            home = sys.modules.get(value.__module__)
            is_found = home is not None and value.__module__ != "__main__"
            if is_found and is_library(getattr(home, "__file__", None) or "<frozen"):
                return f"{value.__module__}.{value.__qualname__}", []
            own = {k: v for k, v in vars(value).items() if k[0] != "_" or _is_written(v)}
            return "class", [own, value.__bases__]
        case types.MethodType():
            return "method", [value.__func__, value.__self__]
        case functools.partial():
            return "partial", [value.func, value.args, value.keywords]
        case property():
            return "property", [value.fget]
        case Mapping():
            return "table", list(value.items())
        case set() | frozenset():
            return "set", sorted(map(fingerprint, value))
        case list() | tuple():
            return "list", list(value)
    if hasattr(value, "__wrapped__"):
        return "wrapper", [value.__wrapped__]
    if hasattr(value, "__array__") and not str(getattr(value, "dtype", "")).startswith("key"):
        array = np.asarray(value)
        return (array.tobytes(), [array.shape]) if array.dtype != object else ("", array.tolist())
    if hasattr(value, "__dict__") and not hasattr(value, "dtype"):
        return "object", [type(value), vars(value)]
    return re.sub(r"0x[0-9a-f]+", "", repr(value)), []


def _is_written(member: Any) -> bool:
    """A method in the user's source, unlike those that a decorator adds."""
    file = member.__code__.co_filename if isinstance(member, types.FunctionType) else "<string>"
    return file != "<string>" and not is_library(file)


def _names(code: types.CodeType) -> list[str]:
    inner = [name for c in code.co_consts if isinstance(c, types.CodeType) for name in _names(c)]
    return list(dict.fromkeys([*_globals(code), *inner]))


def _globals(code: types.CodeType) -> list[str]:
    return [
        i.argval for i in dis.get_instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    ]
