"""Tell a fault in a user's code in one sentence, with the function's name and line."""

import inspect
import site
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from mtevo_jax.inputs.errors import ConformanceError, InputError

R = TypeVar("R")

LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]) + "/",
    "<frozen",
    "<@beartype",
)
TRACING_HINT = " Use jax.numpy and jnp.where on traced values; what sets a shape is static()."


def is_library(file: str) -> bool:
    return file.startswith(LIBRARIES)


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Turn an error or an exit into a `ConformanceError` that gives the user's last line."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise ConformanceError(f"{subject} {what_happened(error)}") from error


def what_happened(error: BaseException) -> str:
    """As in "failed in score, at line 3: KeyError: 'x'."."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not is_library(frame.filename)]
    place = ""
    if own:
        function = "" if own[-1].name == "<module>" else f" in {own[-1].name},"
        place = f"{function} at line {own[-1].lineno} of {Path(own[-1].filename).name}"
    if isinstance(error, SystemExit):
        return f"called exit{place}."
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    hint = (
        TRACING_HINT
        if "Tracer" in f"{type(error).__name__} {error}" or "traced array" in cause
        else ""
    )
    return f"failed{place}: {type(error).__name__}: {cause}.{hint}"


def result_of(function: Callable[..., R], /, *arguments: Any, **named: Any) -> R:
    """Call a function that may be a user's, and may lack its `return`."""
    result = function(*arguments, **named)
    if result is None:
        raise ConformanceError(f"{named_with_line(function)} returned nothing. Add a return.")
    return result


def named_with_line(function: Any) -> str:
    """The function that the user wrote, inside whatever binds its settings."""
    function = innermost(function)
    if code := getattr(function, "__code__", None):
        return f"{function.__qualname__.rpartition('<locals>.')[2]}, at line {code.co_firstlineno},"
    return getattr(function, "__name__", type(function).__name__)


def innermost(function: Any) -> Any:
    while inner := getattr(function, "func", None):
        function = inner
    if not inspect.isroutine(function) and not isinstance(function, type):
        function = getattr(function, "__wrapped__", type(function).__call__)
    return inspect.unwrap(function)
