"""What a study asks of a world and of an evolver. A network's `Encoding` is the third part.

Each is validated settings, whose fields are keys of a study file. Reading a study must not wait
for JAX, so a part imports what needs it only when a run is built.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import Model
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.networks.files import WorldRules
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.study.course import Course
from mtevo_jax.study.settings import CommonSettings, NamedStage, StageSettings

# The task and the arena of one measure in one condition: a value under `TASK`, and others under
# the key of their setting or table in a study file. Only scores that agree in it are compared.
Scoring = dict[str, Hashable]
TASK = "task"


class Evaluations(NamedTuple):
    """How many genomes are scored in generation 0, and in each later one."""

    first: int
    later: int
    afresh: int  # when the population is handed to a later stage, or to a cycle's next task

    def in_stage(self, number: int) -> "Evaluations":
        """With `first` as that stage's own generation 0."""
        return self._replace(first=self.afresh) if number else self

    def by(self, generation: ArrayLike, stage: StageSettings) -> np.ndarray:
        """The stage's evaluations up to the end of that generation, or of each of several."""
        bred = np.asarray(generation, float)
        return self.first + self.afresh * stage.switches_by(bred) + self.later * bred


@dataclass(frozen=True)
class Workload:
    """What a condition asks of its world."""

    common: CommonSettings
    network: Encoding
    update: Footprint  # of one network
    population: int  # over all its islands
    candidates: int  # roughly, that are scored in a generation
    population_key: str  # of the setting that changes that number
    has_front: bool  # over the world's own part scores
    has_own_code: bool
    grows_networks: bool
    needs_descriptors: bool = False

    def check_size(self, each: int, noun: str, limit: int, other_key: str = "") -> None:
        """Refuse a generation that is too large, if each genome takes that many trials."""
        if (count := self.population * each) > limit:
            keys = " or ".join(filter(None, [self.population_key, other_key]))
            raise ValueError(
                f"a generation has {count:,} {noun}, past the limit of {limit:,}; lower {keys}"
            )


class World(Model):
    """A robot's rules, which give a Problem for each task and judge a champion."""

    name: ClassVar[str]
    # Its `WorldReport` and its `open_network`, as `module:name`, since both are slow to import.
    report: ClassVar[str]
    viewer: ClassVar[str | None]
    # Its `sketch`, named likewise, if `mtevo draw` can draw its arenas.
    sketcher: ClassVar[str | None] = None
    rules: ClassVar[type[WorldRules] | None]  # what its networks' files say of it
    # The columns of runs.csv that hold scores, and those of them that the closing table shows.
    scores: ClassVar[tuple[str, ...]]
    headline: ClassVar[tuple[str, ...]]
    ranked_by: ClassVar[str] = "train"  # for a second phase
    # Headline columns that a section of its own tests, with the words for each.
    more_measures: ClassVar[Mapping[str, str]] = {}

    stage_model: ClassVar[type[StageSettings]] = NamedStage
    usual_task: ClassVar[str] = "task"
    needs_stages: ClassVar[bool] = False  # whether a condition must name them
    usual_generations: ClassVar[int] = 100
    usual_replicates: ClassVar[int] = 10
    usual_evolver: ClassVar[str | None] = "ga"
    # Kinds of network, best first. A condition takes the first that suits its evolver.
    usual_networks: ClassVar[tuple[str, ...]] = ("dense", "graph")
    # A command takes a network of this kind for this world's, unless something names another.
    home_of: ClassVar[str | None] = None
    # Whether its size is unknown until its code runs, so that a condition batches with no other.
    is_opaque: ClassVar[bool] = False
    # Whether its histories have the column `best_so_far`, the champion's score on the task.
    tracks_champion: ClassVar[bool] = False
    # The first format of a folder whose version gave today's results. Older ones take no more runs.
    since_format: ClassVar[int] = 1

    @property
    def descriptors(self) -> tuple[Port, ...]:
        """Each dimension of its descriptor. It is empty if only a user's code knows."""
        return ()

    @property
    def ports(self) -> Ports:
        """For estimates. Where a user's code decides them, only the course knows."""
        raise NotImplementedError

    @property
    def is_noisy(self) -> bool:
        """For estimates: whether a network's score changes from one evaluation to the next."""
        return False

    @property
    def parts(self) -> list[str]:
        """Every part score of its tasks, so that all histories have the same columns."""
        return []

    @property
    def more_scores(self) -> list[str]:
        """Its numbers in runs.csv, besides `scores`."""
        return []

    @property
    def test_columns(self) -> list[str]:
        """The column of the score in the study's test arena, if it has one."""
        return [] if getattr(self, "test_arena", None) is None else ["test"]

    @classmethod
    def basis_of_the_test_arena(cls, shared: dict[str, Any]) -> Any:
        """The settings, from the top of the study, to which `test_arena` adds its own."""
        return shared.get("arena")

    def parts_of(self, task: str) -> list[str] | None:
        """That task's part scores, or None if only a user's code knows."""
        return None

    def scored_columns(self, common: CommonSettings) -> Sequence[str]:
        """The headline columns that its runs fill. In those, an empty cell is a failed run."""
        return self.headline

    def own_code(self, common: CommonSettings) -> list[Code]:
        return []

    def check(self, workload: Workload) -> None:
        """Raise a `ValueError` for a condition that it cannot run."""
        if workload.network.file is None:
            raise ValueError("a robot needs a network; leave out network.kind = 'arrays'")

    def course(self, workload: Workload, seed: int, replicate: int) -> Course:
        raise NotImplementedError

    def footprint(self, workload: Workload, task: str) -> Footprint:
        raise NotImplementedError

    def shared_kernel(self, workload: Workload) -> Hashable:
        """Unless it is None, conditions with equal values can be scored together on a card."""
        return None

    def runs_on_a_core(self, workload: Workload, runs: int, seconds: float) -> int:
        """How many a core takes as one batch, of that many runs that each take so long."""
        return 1

    def runs_in_a_vector(self, workload: Workload) -> int:
        """The number of runs that fill one SIMD vector; a smaller batch takes just as long."""
        return 1


@dataclass(frozen=True)
class Brief:
    """What an evolver is built for."""

    common: CommonSettings
    network: Encoding
    ports: Ports
    is_noisy: bool
    seed: int  # for a user's evolver that takes one
    descriptors: tuple[Port, ...] = ()
    qd_offset: float = 0.0
    by_fronts: bool = False  # whether it must select on the part scores, though links do not ask


class Breeder(NamedTuple):
    evolver: Any
    decode: Callable[[Any], Any] | None  # makes networks of its genomes, unless they are
    layout: Mapping[str, Any] = {}  # what a stored archive says of its cells


class Algorithm(Model):
    """Settings that build an Evolver for a kind of network."""

    name: ClassVar[str]
    title: ClassVar[str | None] = None  # in a sentence, unless `evolver` names it
    population_key: ClassVar[str]
    # The kinds of network that it takes by default, and all that it can take, or None for any.
    usual_networks: ClassVar[tuple[str, ...]] = ("dense", "arrays")
    only_networks: ClassVar[tuple[str, ...] | None] = None
    # The titles of the columns that it adds to a history.
    history_columns: ClassVar[Mapping[str, str]] = {}
    # The like for those that score its archive. Their last values go into runs.csv.
    archive_scores: ClassVar[Mapping[str, str]] = {}
    needs_descriptors: ClassVar[bool] = False
    # Whether it runs code from outside this package, which is traced before a study begins.
    is_foreign: ClassVar[bool] = False
    # Whether its size is unknown until its code runs, so that a condition batches with no other.
    is_opaque: ClassVar[bool] = False

    evolver: Any

    @property
    def chain(self) -> tuple["Algorithm", ...]:
        """Itself, and then any evolver that it wraps."""
        return (self,)

    def settings(self) -> dict[str, Any]:
        """By their keys in a study file."""
        return dict(self)

    @property
    def own_code(self) -> list[Code]:
        return []

    @property
    def is_multi_objective(self) -> bool:
        """Whether it selects on part scores, so that a run leaves a front."""
        return False

    @property
    def takes_objectives(self) -> bool:
        """Whether it can select on the number of links as an objective of its own."""
        return self.is_multi_objective

    @property
    def population(self) -> int:
        """Of one copy of it; a guess if it is opaque."""
        raise NotImplementedError

    @property
    def archive_size(self) -> int:
        """Roughly the genomes that it keeps in an archive."""
        return 0

    @property
    def archive_settings(self) -> Scoring:
        """Those in which two conditions must agree for their `archive_scores` to be compared."""
        return {}

    def since_format(self, is_noisy: bool) -> int:
        """As for a world. Format 4 changed the grid's cells, and every archive under noise."""
        return 4 if self.archive_scores or (is_noisy and self.archive_size) else 1

    def with_objectives(self, asked_by: str) -> Self:
        """Itself, made to select on the part scores, as that key asks. Else a `ValueError`."""
        if not self.takes_objectives:
            raise ValueError(
                f"{asked_by} needs an evolver that selects on several objectives, such as 'ga' or "
                "'neat'"
            )
        return self

    def check_dimensions(self, dimensions: int) -> None:
        """Raise a `ValueError` if it does not suit a descriptor with that many."""

    def grown_nodes(self, generations: int, network: Encoding) -> float | None:
        """Roughly how many nodes a network gains, or None if it never changes their shape."""
        return None

    def evaluations(self, common: CommonSettings, is_noisy: bool) -> Evaluations:
        """Exact, unless it is foreign; then tracing it gives the true numbers."""
        count = self.population * common.islands
        return Evaluations(count, count, count)

    def check(self, common: CommonSettings, network: Encoding) -> None:
        """Raise a `ValueError` for a condition that it cannot run."""

    def build(self, brief: Brief) -> Breeder:
        raise NotImplementedError

    def footprint(self, workload: Workload) -> Footprint:
        raise NotImplementedError


def scoring_of_code(key: str, code: Code) -> Scoring:
    """What makes a task of the user's own: its code, and that code's settings."""
    return {f"{key}.code": code.code} | {f"{key}.{k}": value for k, value in code.settings.items()}
