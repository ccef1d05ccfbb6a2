"""Say what was read from a user's file, and what in it was passed over."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path

from mtevo_jax.inputs.tables import Line

MAX_LISTED = 8
MAX_QUOTED = 40  # characters

_log = logging.getLogger("mtevo_jax.inputs")


def note_reading(path: Path, read: str, passed_over: Sequence[str] = ()) -> None:
    text = f"read {read}."
    if passed_over:
        text += f" Passed over {listed(passed_over)}."
    _log.info("%s: %s", path.name, text)


def warn_of(path: Path, text: str) -> None:
    """Unlike a notice, a warning is shown in Python too."""
    _log.warning("%s: %s", path.name, text)


def listed(items: Sequence[str]) -> str:
    more = f"; and {len(items) - MAX_LISTED:,} more" if len(items) > MAX_LISTED else ""
    return "; ".join(items[:MAX_LISTED]) + more


def quoted(text: str) -> str:
    return repr(text if len(text) <= MAX_QUOTED else f"{text[: MAX_QUOTED - 3]}...")


def described(lines: Sequence[Line]) -> list[str]:
    """Each line that is not blank. One of separators alone counts, since it may be an empty row."""
    return [
        f"line {line.number}, {quoted(line.text.strip())}" for line in lines if line.text.strip()
    ]


@contextmanager
def notices_on_stderr() -> Iterator[None]:
    """Print the notices once the block has succeeded, so that a refusal stands alone."""
    handler, level = BufferingHandler(capacity=sys.maxsize), _log.level
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    try:
        yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
    for record in handler.buffer:
        print(record.getMessage(), file=sys.stderr, flush=True)
