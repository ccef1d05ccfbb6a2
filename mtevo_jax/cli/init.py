"""`mtevo init`."""

import shlex
from pathlib import Path

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.presets.catalogue import starter_files
from mtevo_jax.results.writing import write_whole


def init_command(preset: str, out: Path | None) -> None:
    files = starter_files(preset, out)
    for path, text in files.items():
        if path.exists() and (not path.is_file() or path.read_bytes() != text.encode()):
            raise InputError(f"{path} exists. Move it, or choose another place with --out.")
    for path, text in files.items():
        try:
            write_whole(path, text)
        except OSError as error:
            raise InputError(f"{path}: cannot write there: {error.strerror}.") from None
        print(f"Wrote {path}")
    print(f"Edit it, then: {shlex.join(['mtevo', 'run', str(next(iter(files)))])}")
