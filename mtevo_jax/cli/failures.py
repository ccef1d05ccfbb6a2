"""End long work with a sentence, and not a traceback, when the cause lies outside the program."""

import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

from mtevo_jax.results.folder import ResultsFolder

CARRY_ON = "Finished work is kept, and the same command carries on."


@contextmanager
def plain_failures(folder: ResultsFolder) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(f"Stopped. {CARRY_ON}", file=sys.stderr)
        sys.exit(130)
    except BrokenExecutor:
        sys.exit(f"error: a worker was killed, perhaps for memory; try fewer --workers. {CARRY_ON}")
    except OSError as error:
        sys.exit(f"error: cannot write to {folder.path}: {error.strerror}. {CARRY_ON}")
