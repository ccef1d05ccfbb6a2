"""End long work with a sentence, and not a traceback, when the cause lies outside the program."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mtevo_jax.inputs.errors import sentence
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.writing import WriteError
from mtevo_jax.study.workers import WorkError


@contextmanager
def plain_failures(folder: ResultsFolder) -> Iterator[None]:
    carry_on = f"The work so far is kept. To carry on: {shlex.join(['mtevo', *sys.argv[1:]])}"
    try:
        yield
    except KeyboardInterrupt:
        print(f"Stopped. {carry_on}", file=sys.stderr)
        sys.exit(130)
    except WorkError as error:
        sys.exit(f"error: {error} {carry_on}")
    except BrokenPipeError:  # whoever read our output has stopped, which typer deals with
        raise
    except WriteError as error:
        sys.exit(f"error: cannot write to {error.filename}: {error.strerror}. {carry_on}")
    except MemoryError:
        sys.exit(f"error: out of memory. Free some, or use fewer --workers. {carry_on}")
    except OSError as error:
        sys.exit(f"error: the work on {folder.path} stopped: {sentence(error)} {carry_on}")
