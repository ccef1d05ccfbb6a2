"""The files that commands write outside a results folder, and `mtevo init`."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from mtevo_jax.api.loading import starter_files
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.access import check_writable, read_if_present, reading
from mtevo_jax.results.writing import write_whole


def check_outs(outs: list[Path], suffixes: Sequence[str], overwrite: bool) -> None:
    for out in outs:
        if out.suffix.lower() not in suffixes:
            raise InputError(f"--out {out}: give a name that ends in {', '.join(suffixes)}.")
        check_out(out)
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")


def check_out(out: Path) -> None:
    """Refuse a place where no file can be written, before any work is done for it."""
    check_writable(out.parent)
    with reading(out):
        if out.is_dir():
            raise InputError(f"{out} is a folder. Give a file's name with --out.")


def write_out(out: Path, content: str | bytes) -> None:
    try:
        write_whole(out, content)
    except OSError as error:
        raise InputError(f"{out}: cannot write there: {error.strerror}.") from None
    print(f"Wrote {out}")


def init_command(preset: str, out: Path | None) -> None:
    files = starter_files(preset, out)
    for path, text in files.items():
        check_out(path)
        if read_if_present(path) not in (None, text.encode()):
            raise InputError(f"{path} exists. Move it, or choose another place with --out.")
    for path, text in files.items():
        write_out(path, text)
    print(f"Edit it, then: {shlex.join(['mtevo', 'run', str(next(iter(files)))])}")
