"""What users are told: errors in their input, notices of what was read, and faults in code."""

import inspect
import logging
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, TypeVar

MAX_LISTED = 8
MAX_QUOTED = 40  # characters

_log = logging.getLogger("mtevo_jax.inputs")

R = TypeVar("R")

# How the file names of library code begin: where it is installed, this package, and made-up names.
INSTALLED = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
INSTALLED += [*site.getsitepackages(), site.getusersitepackages()]
LIBRARIES = (*INSTALLED, f"{Path(__file__).parents[1]}/", "<frozen", "<@beartype")
TRACING_HINT = " Use jax.numpy and jnp.where on traced values; what sets a shape is static()."


class InputError(ValueError):
    """A `ValueError` for a setting, file or argument that is not valid.

    Its message names the cause and how to fix it. The command line prints the message, and exits
    with status 2.
    """


class ConformanceError(InputError):
    """An `InputError` for your own code, when it fails or breaks a rule of its role."""


class OtherResults(InputError):
    """A folder holds runs that were made another way than the study's would be."""

    def __init__(self, folder: object, difference: str) -> None:
        remedy = "Nothing was changed. Choose another folder with --out, or in Python with out=."
        super().__init__(f"{folder} holds other results: {difference}. {remedy}")


@contextmanager
def prefixed(subject: str) -> Iterator[None]:
    """Say what an `InputError` from inside the block is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def sentence(cause: Exception) -> str:
    text = str(cause)
    return text if text.endswith((".", "?")) else f"{text}."


# Notices


def note_reading(path: Path, read: str, passed_over: Sequence[str] = ()) -> None:
    rest = f" Passed over {listed(passed_over)}." if passed_over else ""
    _log.info("%s: read %s.%s", path.name, read, rest)


def warn_of(path: Path, text: str) -> None:
    """Log a warning about a file. Unlike a notice, it is shown in Python too."""
    _log.warning("%s: %s", path.name, text)


def listed(items: Sequence[str]) -> str:
    more = f"; and {len(items) - MAX_LISTED:,} more" if len(items) > MAX_LISTED else ""
    return "; ".join(items[:MAX_LISTED]) + more


def quoted(text: str) -> str:
    return repr(text if len(text) <= MAX_QUOTED else f"{text[: MAX_QUOTED - 3]}...")


@contextmanager
def captured(logger: logging.Logger, level: int) -> Iterator[list[logging.LogRecord]]:
    """Collect the records of at least that level that are logged inside the block."""
    handler, old_level = BufferingHandler(capacity=sys.maxsize), logger.level
    logger.addHandler(handler)
    logger.setLevel(level)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
        logger.setLevel(old_level)


@contextmanager
def notices_on_stderr() -> Iterator[None]:
    """Print the notices once the block has succeeded, so that a refusal stands alone."""
    with captured(_log, logging.INFO) as records:
        yield
    for record in records:
        print(record.getMessage(), file=sys.stderr, flush=True)


# Faults in a user's code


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
    """Describe an error, with the user's last line, to follow its subject in a sentence."""
    frames = traceback.extract_tb(error.__traceback__)
    place = ""
    if own := next((frame for frame in frames[::-1] if not is_library(frame.filename)), None):
        function = "" if own.name == "<module>" else f" in {own.name},"
        place = f"{function} at line {own.lineno} of {Path(own.filename).name}"
    if isinstance(error, SystemExit):
        return f"called exit{place}."
    kind, cause = type(error).__name__, str(error).strip().partition("\n")[0].rstrip(".")
    hint = TRACING_HINT if "Tracer" in f"{kind} {error}" or "traced array" in cause else ""
    return f"failed{place}: {kind}: {cause}.{hint}"


def result_of(function: Callable[..., R], /, *arguments: Any, **named: Any) -> R:
    """Call a function that may be a user's, and refuse a missing `return`."""
    if (result := function(*arguments, **named)) is None:
        raise ConformanceError(f"{named_with_line(function)} returned nothing. Add a return.")
    return result


def named_with_line(function: Any) -> str:
    """Name the function that the user wrote, with its line, even if it is wrapped."""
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


@contextmanager
def demanding(fault: str) -> Iterator[None]:
    """Turn a failed assertion of chex into a `ConformanceError` with that message."""
    try:
        yield
    except (AssertionError, ValueError):
        raise ConformanceError(fault) from None
