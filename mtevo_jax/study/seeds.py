"""`start_from`: the networks that seed a condition's first populations."""

from collections.abc import Callable
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo

from mtevo_jax.inputs.attachments import Attachment, read_named
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import plain_keys
from mtevo_jax.inputs.validation import nearest
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.lengths import stopped_runs

MAX_FILES = 1000


class Seeds(Attachment):
    """The keys of networks' files. A results folder keeps them, so it needs the files no more."""

    names: list[str]  # of each, for messages; with no path, since a folder gets shared
    networks: Annotated[list[dict[str, Any]], Field(min_length=1)]
    origin: str | None = None  # of the champions of a folder, one for each replicate

    @property
    def label(self) -> str:
        return self.origin or ", ".join(self.names)

    @property
    def count(self) -> int:
        """In one run."""
        return 1 if self.origin else len(self.networks)

    def of_replicate(self, replicate: int) -> list[tuple[str, dict[str, Any]]]:
        """Each with its name."""
        own = slice(replicate, replicate + 1) if self.origin else slice(None)
        return list(zip(self.names[own], self.networks[own], strict=True))

    def gives_the_same_as(self, earlier: "Seeds") -> bool:
        """A file may have been renamed since, and a folder may have gained replicates."""
        if self.origin and earlier.origin:
            return self.networks[: len(earlier.networks)] == earlier.networks
        return not (self.origin or earlier.origin) and self.networks == earlier.networks


def _read(value: Any, info: ValidationInfo) -> Any:
    """Only a study that the user runs names files. A stored one holds the networks."""
    if value is None or isinstance(value, Seeds) or not (info.context or {}).get("may_import"):
        return value
    if isinstance(value, dict):
        table = plain_keys(value)
        if "folder" not in table or table.keys() - {"folder", "condition"}:
            raise ValueError("its table has the keys folder and condition")
        name = None if table.get("condition") is None else str(table["condition"])
        return read_named(str(table["folder"]), info, _reader_of(name))
    given = value if isinstance(value, list | tuple) else [value]
    if len(given) > MAX_FILES:
        raise ValueError(f"it names {len(given):,} files, past the limit of {MAX_FILES:,}")
    every = [_one(source, number, info) for number, source in enumerate(given)]
    if len(every) < 2:
        return next(iter(every), None)
    if any(one.origin for one in every):
        raise ValueError("a results folder stands alone; in a list, name its champions' files")
    return Seeds(names=[one.names[0] for one in every], networks=[one.networks[0] for one in every])


StartFrom = Annotated[Seeds | None, BeforeValidator(_read)]


def _one(source: Any, number: int, info: ValidationInfo) -> Seeds:
    if hasattr(source, "__saved_network__"):  # what `load_network` gives
        return Seeds(names=[f"network {number}"], networks=[source.__saved_network__().table])
    if not isinstance(source, str | Path):
        raise ValueError("should be a network's file, a list of them, or a results folder")
    return read_named(str(source), info, _file_or_folder)


def _file_or_folder(path: Path) -> Seeds:
    if path.is_dir():
        return _champions(None, path)
    return Seeds(names=[path.name], networks=[SavedNetwork.load(path).table])


@cache
def _reader_of(condition: str | None) -> Callable[[Path], Seeds]:
    """The same function each time, so that a study reads a folder once."""
    return partial(_champions, condition)


def _champions(condition: str | None, path: Path) -> Seeds:
    """Those of its replicates from 0 on, as far as they are finished."""
    folder = ResultsFolder(path)
    if not folder.manifest_path.is_file() or (manifest := folder.manifest()) is None:
        raise InputError(f"{path} is not a results folder: it has no manifest.json.")
    names = list(manifest.lengths)
    if condition is None and len(names) > 1:
        raise InputError(
            f"{path} has {len(names)} conditions. Name one, as in start_from = "
            f"{{ folder = {path.name!r}, condition = {names[0]!r} }}."
        )
    if (condition := condition or names[0]) not in names:
        raise InputError(f"{path} has no condition {condition!r}. {nearest(condition, names)}")
    shorter, networks = stopped_runs(folder, manifest), []
    for replicate in count():
        row = folder.finished_row(condition, replicate)
        if row is None or (condition, replicate) in shorter:
            break
        networks.append(SavedNetwork.load(folder.file(row["champion"])).table)
    if not networks:
        raise InputError(f"{path} has not finished replicate 0 of {condition}. Finish it first.")
    origin = f"{condition} in {path.resolve().name}"
    champions = [f"champion {replicate} of {origin}" for replicate in range(len(networks))]
    return Seeds(names=champions, networks=networks, origin=origin)
