"""`mtevo init`."""

import shlex
from pathlib import Path

from mtevo_jax.api.loading import starter_files
from mtevo_jax.cli.outputs import check_out, write_out
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.access import read_if_present


def init_command(preset: str, out: Path | None) -> None:
    files = starter_files(preset, out)
    for path, text in files.items():
        check_out(path)
        if read_if_present(path) not in (None, text.encode()):
            raise InputError(f"{path} exists. Move it, or choose another place with --out.")
    for path, text in files.items():
        write_out(path, text)
    print(f"Edit it, then: {shlex.join(['mtevo', 'run', str(next(iter(files)))])}")
