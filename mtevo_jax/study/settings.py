"""The settings that every condition has, whatever its world, network and evolver."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from mtevo_jax.inputs import model
from mtevo_jax.inputs.code import Code, or_code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Attachment, Model, Number, Whole, nearest, plain_key, plain_keys
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.results.folder import ResultsFolder, stopped_runs

MAX_FILES = 1000


class StartingNetworks(Attachment):
    """The contents of the files that `start_from` names. A results folder keeps a copy."""

    names: list[str]  # for messages, without paths since a folder gets shared
    networks: Annotated[list[dict[str, Any]], Field(min_length=1)]
    origin: str | None = None  # a folder's name, if these are its champions, one for each replicate

    @property
    def label(self) -> str:
        return self.origin or ", ".join(self.names)

    @property
    def count(self) -> int:
        """How many each run starts from."""
        return 1 if self.origin else len(self.networks)

    def of_replicate(self, replicate: int) -> list[tuple[str, dict[str, Any]]]:
        """The names and contents of the networks that one replicate starts from."""
        own = slice(replicate, replicate + 1) if self.origin else slice(None)
        return list(zip(self.names[own], self.networks[own], strict=True))

    def check_kind(self, wanted: str) -> None:
        """Raise a `ValueError` for a network of another kind. A worker checks their sizes."""
        for name, data in zip(self.names, self.networks, strict=True):
            if (kind := SavedNetwork(name, data).kind) != wanted:
                cause = f"{name} is of the kind {kind[:40]!r}, but this condition's are {wanted!r}"
                raise ValueError(f"start_from: {cause}; change network.kind or the evolver")

    def gives_the_same_as(self, earlier: "StartingNetworks") -> bool:
        """A file may have been renamed since, and a folder may have gained replicates."""
        compared = self.networks[: len(earlier.networks)] if self.origin else self.networks
        return bool(self.origin) == bool(earlier.origin) and compared == earlier.networks


def _read_starting_networks(value: Any, info: ValidationInfo) -> Any:
    """Read the files that `start_from` names. A stored study holds the networks instead."""
    is_read = value is None or isinstance(value, StartingNetworks)
    if is_read or not (info.context or {}).get("may_import"):
        return value
    if isinstance(value, dict):
        table = plain_keys(value)
        if "folder" not in table or table.keys() - {"folder", "condition"}:
            raise ValueError("its table has the keys folder and condition")
        name = None if table.get("condition") is None else str(table["condition"])
        return model.read_named(str(table["folder"]), info, _champions, name)
    given = value if isinstance(value, list | tuple) else [value]
    if len(given) > MAX_FILES:
        raise ValueError(f"it names {len(given):,} files, past the limit of {MAX_FILES:,}")
    every = [_from_source(source, number, info) for number, source in enumerate(given)]
    if len(every) < 2:
        return next(iter(every), None)
    if any(given.origin for given in every):
        raise ValueError("a results folder stands alone; in a list, name its champions' files")
    names, networks = [own.names[0] for own in every], [own.networks[0] for own in every]
    return StartingNetworks(names=names, networks=networks)


StartFrom = Annotated[StartingNetworks | None, BeforeValidator(_read_starting_networks)]


def _from_source(source: Any, number: int, info: ValidationInfo) -> StartingNetworks:
    if hasattr(source, "__saved_network__"):  # what `load_network` gives
        table = source.__saved_network__().table
        return StartingNetworks(names=[f"network {number}"], networks=[table])
    if not isinstance(source, str | Path):
        raise ValueError("should be a network's file, a list of them, or a results folder")
    return model.read_named(str(source), info, _file_or_folder)


def _file_or_folder(path: Path) -> StartingNetworks:
    if path.is_dir():
        return _champions(path, None)
    return StartingNetworks(names=[path.name], networks=[SavedNetwork.load(path).table])


def _champions(path: Path, condition: str | None) -> StartingNetworks:
    """Read a condition's champions, from replicate 0 up to the first that is unfinished."""
    folder = ResultsFolder(path)
    if not folder.manifest_path.is_file() or (manifest := folder.manifest()) is None:
        raise InputError(f"{path} is not a results folder: it has no manifest.json.")
    names = list(manifest.lengths)
    if condition is None and len(names) > 1:
        example = f"start_from = {{ folder = {path.name!r}, condition = {names[0]!r} }}"
        raise InputError(f"{path} has {len(names)} conditions. Name one, as in {example}.")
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
    return StartingNetworks(names=champions, networks=networks, origin=origin)


LONGEST_NAME = 200
MAX_ROBOTS = 2000
MAX_GENERATIONS = 10_000_000
MAX_STAGES = 100
MAX_TRIALS = 100_000  # that score one genome
MAX_VALIDATIONS = 10_000  # along one run

Generations = Annotated[Whole, Field(ge=0, le=MAX_GENERATIONS)]


def _task_key(name: str) -> str:
    """A task's name becomes part of columns' names, and a key in the study file."""
    if not re.fullmatch(r"[a-z]\w{0,39}", key := plain_key(name), re.ASCII):
        raise ValueError(f"a task's name is up to 40 letters, digits or hyphens, not {name[:50]!r}")
    return key


T = TypeVar("T")
PlainKeys = BeforeValidator(lambda table: plain_keys(table) if isinstance(table, dict) else table)
TaskKey = Annotated[str, AfterValidator(_task_key)]
Named = Annotated[dict[TaskKey, T], PlainKeys]


def check_task(task: str, known: Sequence[str]) -> None:
    if task not in known:
        raise ValueError(f"there is no task {task!r}. {nearest(task, known)}")


def _task_name(name: str, info: ValidationInfo) -> str:
    """Spell a stage's task as its world does."""
    key, tasks = _task_key(name), (info.context or {}).get("tasks", ())
    return next((task for task in tasks if plain_key(task) == key), key)


TaskName = Annotated[str, AfterValidator(_task_name)]


class StageSettings(Model):
    """A stage trains on one task or a cycle of them, and hands its population to the next stage."""

    task: TaskName
    """The name of one of the world's tasks, or of your own. A cycle needs none."""
    generations: Generations
    """The number of generations to breed. By default it is the condition's `generations`."""
    until: Annotated[Number, Field(ge=-1e38, le=1e38)] | None = None
    """The stage ends early once the champion's fitness reaches this."""

    cycle: Annotated[list[TaskName], Field(min_length=2, max_length=MAX_STAGES)] | None = None
    """Tasks that alternate. The champion is that of the last turn, and is scored on its task."""

    every: Annotated[Whole, Field(ge=1, le=MAX_GENERATIONS)] | None = None
    """The generations in each turn of a cycle."""

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(table.get("task"), list):
            raise ValueError("for tasks that alternate, write cycle = [...] and every = 20")
        cycle = table.get("cycle")
        return {"task": cycle[0]} | table if isinstance(cycle, list) and cycle else table

    @model_validator(mode="after")
    def _ends_on_its_task(self) -> Self:
        if (self.cycle is None) != (self.every is None):
            raise ValueError("cycle and every go together, as in cycle = ['a', 'b'], every = 20")
        if self.cycle is None:
            return self
        if self.task not in self.cycle:
            raise ValueError("a stage has a task or a cycle; keep one")
        if self.until is not None:
            raise ValueError("a cycle cannot end early, since its tasks differ; leave out until")
        return self.with_generations(self.generations)

    def with_generations(self, generations: int) -> Self:
        """Change the length. A cycle's `task` becomes the one that it then ends on."""
        task = self.cycle[self.task_in(np.array(generations))] if self.cycle else self.task
        return self.model_copy(update={"generations": generations, "task": task})

    @property
    def tasks(self) -> list[str]:
        return self.cycle or [self.task]

    def switches_by(self, generations: np.ndarray) -> np.ndarray:
        """How often its task has changed by each generation. A change rescores the population."""
        if self.every is None:
            return np.zeros_like(generations)
        return np.maximum(generations - 1, 0) // self.every

    def task_in(self, generations: np.ndarray) -> np.ndarray:
        """The index in `tasks` of each of those generations' task."""
        return self.switches_by(generations) % len(self.tasks)

    def is_on(self, task: str, generations: np.ndarray) -> np.ndarray:
        """Whether each of those generations trains on that task."""
        return np.array(self.tasks)[self.task_in(generations)] == task

    @property
    def label(self) -> str:
        return f"{'/'.join(self.cycle)} every {self.every:,}" if self.cycle else self.task


class LinkSettings(Model):
    """`links` puts a cost on links, in threshold networks and in NEAT's graphs.

    The scores in training then have the parts `performance`, which is the task's own fitness, and
    `minus_links`. A champion's scores in `runs.csv` are those of the task alone.
    """

    penalty: Annotated[Number, Field(ge=0, le=1e9)] = 0.0
    """What each link takes from a network's fitness."""

    objective: bool = False
    """Whether few links are an objective of their own, for NEAT or `ga.select = "nsga-ii"`."""

    @property
    def parts(self) -> list[str]:
        """The part scores that it adds. There are none unless links cost."""
        return ["performance", "minus_links"] if self.penalty or self.objective else []


def tidy_name(name: str) -> str:
    """Normalise a name. It seeds its runs, so names that look the same must be the same."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _printable(name: str) -> str:
    has_controls = any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    if has_controls or not 0 < len(name) <= LONGEST_NAME:
        raise ValueError(f"a name is 1 to {LONGEST_NAME} printable characters, not {name[:40]!r}")
    return name


Text = Annotated[str, Field(coerce_numbers_to_str=True)]
Name = Annotated[Text, AfterValidator(tidy_name), AfterValidator(_printable)]
Migration = Annotated[str | Code, or_code("random-peer", "ring", "all-to-all", "none")]
Robots = Annotated[Whole, Field(ge=1, le=MAX_ROBOTS)]


class IslandSettings(Model):
    robots: Robots = 1
    """Islands that share the population. Each needs a controller, or two unless it is NEAT's."""
    islands: Annotated[Whole, Field(ge=1, le=10_000)] = 1
    """Islands that each have a whole population. Your own evolver needs `adopt` for them."""
    migration: Migration = "random-peer"
    """Who sends their best to whom: `random-peer`, `ring`, `all-to-all`, `none`, or your code."""

    @model_validator(mode="after")
    def _has_one_kind_of_island(self) -> Self:
        if self.robots > 1 and self.islands > 1:
            raise ValueError("robots splits a population, and islands copies it; set only one")
        return self

    @property
    def island_count(self) -> int:
        return self.robots * self.islands


class CommonSettings(IslandSettings):
    generations: Generations
    """The length of each stage that gives none."""
    stages: Annotated[list[StageSettings], Field(min_length=1, max_length=MAX_STAGES)]
    """The world's tasks, in order, or a table of a stage's keys for each."""
    front: dict[str, Number] = Field(default={})
    """Part scores and their reference values. Each run then stores its last front over them."""

    descriptors: bool = False
    """Whether scores have the world's descriptor, for an evolver of your own that needs it."""
    links: LinkSettings = LinkSettings()

    start_from: StartFrom = None
    """Networks for the first population: a file, a list of files, or a results folder.

    A folder gives each replicate the champion of its own. If it has several conditions, name one,
    as in `{ folder = "results/curriculum", condition = "joint" }`. `[]` is none.
    """

    validate_every: Annotated[Whole, Field(ge=1, le=MAX_GENERATIONS)] | None = None
    """The champion so far is also validated in every generation that is a multiple of this."""

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A stage may be just a task's name; it then runs for the condition's generations."""
        if not isinstance(stages := table.get("stages"), list | str):
            return table
        usual = {"generations": table.get("generations")}
        named = [stages] if isinstance(stages, str) else stages
        tables = [{"task": stage} if isinstance(stage, str) else stage for stage in named]
        return table | {"stages": [inherit(usual, stage) for stage in tables]}

    def check_validations(self) -> Self:
        every = self.validate_every
        if every and sum(stage.generations for stage in self.stages) > every * MAX_VALIDATIONS:
            cause = f"a run may be validated {MAX_VALIDATIONS:,} times at most"
            raise InputError(f"{cause}. Raise validate_every.")
        return self

    _validates_within_the_limit = model_validator(mode="after")(check_validations)

    @property
    def trained_on(self) -> list[str]:
        """All the tasks that its stages train on, each once."""
        return list(dict.fromkeys(task for stage in self.stages for task in stage.tasks))


def inherit(shared: Any, own: Any, depth: int = 4) -> Any:
    """Merge a condition's own value into the study's, table by table.

    Settings may be added to the study's code, but other code or a map replaces it whole.
    """
    if depth == 0 or shared is None or not isinstance(own, dict):
        return own
    own = plain_keys(own)
    if own.keys() & {"code", "attachment"}:
        return own
    if not isinstance(shared, dict):
        is_plain = isinstance(shared, Model | int | float | list | str)
        names_code = isinstance(shared, str) and ":" in shared
        return {"code": shared} | own if names_code or not is_plain else own
    shared = plain_keys(shared)
    return shared | {key: inherit(shared.get(key), value, depth - 1) for key, value in own.items()}
