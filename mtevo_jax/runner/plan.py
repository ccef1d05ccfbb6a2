"""One run: what its world gives the runner, how its parts are put together, and its files."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pkgutil import resolve_name
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from mtevo_jax.core import arithmetic, draws, pareto, seeds
from mtevo_jax.core.formatting import rounded_like, shortest
from mtevo_jax.core.population import Genomes, Population
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.core.pytree import program, take
from mtevo_jax.engine.conformance import first_genomes
from mtevo_jax.engine.evolving import Stage, as_genome, stacked
from mtevo_jax.engine.problems import Cycle, Decoded, LinkCost
from mtevo_jax.engine.stage import count_evaluations
from mtevo_jax.inputs.code import code_in
from mtevo_jax.inputs.errors import prefixed
from mtevo_jax.inputs.model import explained, validate_part
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.networks.ports import Port, Ports, ports_of_problem
from mtevo_jax.results.archives import ArchiveHeader, archive_file
from mtevo_jax.results.folder import Row
from mtevo_jax.results.records import INVALID_TRIALS, Outcome, Position
from mtevo_jax.study.condition import BuiltEvolver, Condition, Evaluations, EvolverContext

ByTrial = Mapping[str, np.ndarray]  # each score's value in each trial


@dataclass(frozen=True)
class FinalState:
    """How a run ended. What few worlds need is given as functions, and fetched on demand."""

    champions: list[Population]  # each stage's, as a network
    history: dict[str, np.ndarray]
    last_population: Callable[[], Population]
    evaluations: Callable[[], np.ndarray]  # so far, at the end of each row of the history


class RunSetup:
    """One replicate of one condition, in its world. Each world has a subclass."""

    problems: list[list[Any]]  # for each stage, one for each of its tasks. They take networks.
    ports: dict[int, Ports]  # by each stage that starts a new population, as stage 0 does
    descriptors: tuple[Port, ...] = ()
    qd_offset: float = 0.0  # that lifts any fitness above 0
    held_out: Sequence[Any] = ()  # problems in which a user's code runs, but not in training
    team_size: int | None = None
    lanes: int | None = None  # the robots that a run has at once, if too few to fill a vector
    shared_kernel: Any = None  # runs for which this pytree is alike can be scored together on a GPU

    def __init__(self, condition: Condition, seed: int, replicate: int) -> None:
        self.condition, self.seed, self.replicate = condition, seed, replicate
        self.world: Any = condition.world
        self.network = condition.network  # what a genome stands for, which may be a team of them
        self.prepare()

    def prepare(self) -> None:
        """Set the attributes above."""
        raise NotImplementedError

    def tests(self) -> dict[str, Any]:
        """What scores a champion, by column of runs.csv: pytrees with a method `each_trial`."""
        raise NotImplementedError

    def retests(self) -> list[Any]:
        """The tests whose mean is a retest's score. All conditions must share their trials."""
        return [test for name, test in self.tests().items() if name.startswith("validation")]

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        """The keys of the file of one of that stage's networks, with the world's rules."""
        raise NotImplementedError

    def world_settings(self) -> dict[str, Any]:
        """The settings of a world whose code holds their defaults, by their keys in a study."""
        return {}

    def champion(self, networks: list[Genomes]) -> Genomes:
        """The network to test, given each stage's champion."""
        return networks[-1]

    def mean(self, values: np.ndarray, is_valid: np.ndarray) -> float:
        """Average a score over the valid trials. Its rounding is part of a world's results."""
        return mean_of_trials(values, is_valid)

    def scores(self, results: dict[str, dict[str, np.ndarray]]) -> dict[str, Any]:
        """The columns for the tests' results: each test's fitness, and then all their parts."""
        means = {test: summary(trials, self.mean) for test, trials in results.items()}
        fitness = {test: scores.pop("fitness") for test, scores in means.items()}
        return fitness | {f"{t}_{part}": v for t in means for part, v in means[t].items()}

    def outcome(self, scores: dict[str, Any], final: FinalState) -> Outcome:
        """Add any columns and files that depend on the whole run."""
        return Outcome(scores, {}, {})


def setup_of(condition: Condition, seed: int, replicate: int) -> RunSetup:
    return resolve_name(condition.world.setup)(condition, seed, replicate)


def try_alone(test: Any, network: Genomes) -> dict[str, Array]:
    """One network's scores by name, in each trial of a test. A test has keys of its own."""
    return take(test.each_trial(draws.named_key(0), take(network, None)), 0)


def mean_of_trials(values: np.ndarray, is_valid: np.ndarray) -> float:
    """Average as a problem does in training, so that a champion's scores agree bit for bit."""
    if len(values) == 1 and is_valid[0] and values.dtype == np.float32:
        return shortest(values[0])
    return shortest(_ordered_mean(np.where(is_valid, values, 0), is_valid.sum(dtype=np.int32)))


def summary(trials: ByTrial, mean: Callable[..., float] = mean_of_trials) -> dict[str, float]:
    """Each score's mean over the trials with a valid fitness, and the number of any others."""
    is_valid = np.isfinite(trials["fitness"])
    means = {name: mean(values, is_valid) for name, values in trials.items()}
    if not is_valid.all():
        if INVALID_TRIALS in means:
            means[f"part_{INVALID_TRIALS}"] = means[INVALID_TRIALS]
        means[INVALID_TRIALS] = float((~is_valid).sum())
    return {"fitness": means.pop("fitness")} | dict(sorted(means.items()))


_ordered_mean = program(arithmetic.ordered_mean)


@dataclass(frozen=True)
class RunPlan:
    condition: Condition
    setup: RunSetup
    built: dict[int, BuiltEvolver]  # by each stage that starts a new population
    _setups: dict[str, RunSetup] = field(default_factory=dict)  # by the task that they end on

    @classmethod
    def of(cls, condition: Condition, seed: int, replicate: int) -> "RunPlan":
        setup, common = setup_of(condition, seed, replicate), condition.common
        # A user's problem may lack the attribute, which the preflight then tells them.
        is_noisy = any(getattr(p, "deterministic", True) is False for p in chain(*setup.problems))
        with explained(condition.name):
            condition.check_genes(setup.network, setup.ports[0])
        own_seed, built = seeds.named_seed(seed, "evolver", replicate), {}
        shared = common, is_noisy, common.links.objective, own_seed
        for stage, ports in setup.ports.items():
            own = EvolverContext(setup.network, ports, *shared, setup.descriptors, setup.qd_offset)
            built[stage] = condition.evolver.build(own)
        return cls(condition, setup, built)

    @property
    def evolvers(self) -> list[Evolver]:
        """Each stage's evolver."""
        return [self._built_for(stage).evolver for stage in range(len(self.setup.problems))]

    @cached_property
    def stages(self) -> list[Stage]:
        """The stages, with problems that take the evolver's own genomes."""
        stages = []
        for number, stage in enumerate(self.condition.stages):
            problems = [self._for_genomes(task, number) for task in self.network_problems(number)]
            problem = Cycle(problems, stage.every) if stage.every else problems[0]
            stages.append(Stage(problem, stage.generations, stage.until))
        return stages

    @property
    def pairs(self) -> list[tuple[Evolver, Problem]]:
        """Each stage's evolver and problem."""
        return [(self._built_for(n).evolver, stage.problem) for n, stage in enumerate(self.stages)]

    def network_problems(self, stage: int) -> list[Problem]:
        """That stage's problems, which take networks and charge for their links."""
        links, problems = self.condition.common.links, self.setup.problems[stage]
        return [LinkCost(task, links.penalty) for task in problems] if links.parts else problems

    @cached_property
    def solutions(self) -> Genomes:
        """The genomes that its first population begins with, or None."""
        if (given := self.condition.common.start_from) is None:
            return None
        (evolver, decode, _), condition = self.built[0], self.condition
        like, genomes = first_genomes(evolver), []
        for name, data in given.of_replicate(self.setup.replicate):
            with prefixed(f"{condition.name} cannot start from {name}"):
                SavedNetwork("it", data).check_fits(ports_of_problem(self.setup.problems[0][0]))
                genomes.append(as_genome(condition.network.read_solution(data, like), like, decode))
        return stacked(genomes)

    @property
    def held_out(self) -> list[Problem]:
        return [self._for_genomes(test, len(self.stages) - 1) for test in self.setup.held_out]

    def network(self, genome: Genomes, stage: int) -> Genomes:
        """The network that one of that stage's genomes stands for."""
        return take(self._networks(take(genome, None), stage), 0)

    def networks(self, champions: list[Population]) -> list[Population]:
        """Decode each stage's champion."""
        return [Population(self.network(c.genomes, n), c.scores) for n, c in enumerate(champions)]

    def outcome(self, tested: Row, final: FinalState, archive: Population | None) -> Outcome:
        """Make a finished run's row and files, given its champion's scores in the tests."""
        found = self.setup.outcome(tested, final)
        *earlier, last = (self._file_text(c.genomes, n) for n, c in enumerate(final.champions))
        files = {"champion": last} | {f"stage_{n}_champion": t for n, t in enumerate(earlier)}
        files, scores, tables = files | found.networks, dict(found.scores), {}
        # A run that began again in a later stage has no one population to make a front of.
        if self.condition.has_front and len(self.built) == 1:
            scores["hypervolume"], files["front"] = self._front(final.last_population())
        for name in self.condition.evolver.archive_scores:
            scores[name] = shortest(final.history[name][-1])
        if archive is not None:
            tables["archive"] = self._archive(archive)
            offset = self._built_for(len(earlier)).layout.get("qd_offset")
            if offset is not None and (archive.scores.fitness < -offset).any():
                scores["qd_score"] = None  # it is computed later, with an offset that runs share
        return Outcome(scores, files, found.scenarios, tables)

    def setup_until(self, position: Position) -> RunSetup:
        """The setup of a run that ends there. A last stage that cycles may end on another task."""
        stages = self.condition.stages
        if stages[-1].cycle is None:
            return self.setup
        is_last = position.stage == len(stages) - 1
        shorter = self.condition.with_last_length(position.generation if is_last else 0)
        if (task := shorter.stages[-1].task) not in self._setups:
            self._setups[task] = setup_of(shorter, self.setup.seed, self.setup.replicate)
        return self._setups[task]

    def _built_for(self, stage: int) -> BuiltEvolver:
        return self.built[max(start for start in self.built if start <= stage)]

    def _for_genomes(self, problem: Problem, stage: int) -> Problem:
        decode = self._built_for(stage).decode
        return problem if decode is None else Decoded(problem, decode)

    def _networks(self, genomes: Genomes, stage: int) -> Genomes:
        decode = self._built_for(stage).decode
        return genomes if decode is None else jax.device_get(_decoded(decode, genomes))

    def _file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        return self.setup.file_data(network, stage) | {"world": self.condition.world.name}

    def _file_text(self, network: Genomes, stage: int) -> str:
        data, settings = self._file_data(network, stage), self.condition.network
        # Our own evolvers' networks are valid, and checking one takes as long as a short run.
        if code_in(self.condition.evolver.breeding) and settings.variation(self.setup.ports[0]):
            assert settings.file is not None
            validate_part(settings.file, data, "the champion that your code made")
        return settings.file_text(data)

    def evaluations_by(self, history: dict[str, np.ndarray]) -> np.ndarray:
        """The evaluations so far, at the end of each of its rows."""
        spent = []
        for number, stage in enumerate(self.condition.stages):
            counts = self.condition.evaluations
            if self.condition.evolver.breeding.is_foreign:
                counts = Evaluations(*count_evaluations(*self.pairs[number]))
            generations = history["generation"][history["stage"] == number]
            spent.append(np.diff(counts.in_stage(number).by(generations, stage), prepend=0))
        return np.cumsum(np.concatenate(spent))

    def _archive(self, archive: Any) -> bytes:
        """The content of an archive's file."""
        stage, scores = len(self.setup.problems) - 1, archive.scores
        places = np.flatnonzero(np.isfinite(scores.fitness))
        networks, settings = self._networks(archive.genomes, stage), self.setup.network
        leaves, structure = jax.tree.flatten(networks)
        members = (jax.tree.unflatten(structure, [leaf[n] for leaf in leaves]) for n in places)
        texts = [self.condition.network.file_text(settings.file_data(m)).rstrip() for m in members]
        first = take(networks, 0)
        own, names = settings.file_data(first), [port.name for port in self.setup.descriptors]
        rules = {k: v for k, v in self._file_data(first, stage).items() if k not in own}
        header = ArchiveHeader(descriptors=names, rules=rules, **self._built_for(stage).layout)
        fitness, descriptor, parts = take((scores.fitness, scores.descriptor, scores.parts), places)
        return archive_file(places, fitness, descriptor, parts, texts, header)

    def _front(self, population: Population) -> tuple[float, str]:
        """The hypervolume of its front, and the text of the front's file."""
        stage, parts = len(self.setup.problems) - 1, population.scores.parts
        names = [name for name in (*self.condition.measures.parts, *parts) if name in parts]
        common, reference = self.condition.common, dict.fromkeys(names, 0.0)
        if common.links.objective:
            genes = self.condition.network.length(self.setup.ports[0])
            reference = {"performance": 0.0, "minus_links": -float(genes)}
        networks = Population(self._networks(population.genomes, stage), population.scores)
        return front_of(networks, common.front or reference, partial(self._file_data, stage=stage))


def front_of(
    population: Population, reference: dict[str, float], describe: Callable[[Any], Any]
) -> tuple[float, str]:
    """The hypervolume of its front over those parts, and the text of the front's file."""
    points = np.column_stack([population.scores.parts[name] for name in reference])
    valid = np.flatnonzero(np.isfinite(population.scores.fitness))
    members = []
    for index in valid[pareto.non_dominated(points[valid])]:
        scores = dict(zip(reference, map(shortest, points[index]), strict=True))
        members.append({"scores": scores, "genome": describe(take(population.genomes, index))})
    volume = pareto.hypervolume([[*m["scores"].values()] for m in members], [*reference.values()])
    text = json.dumps({"reference": reference, "members": members}, separators=(",", ":"))
    return rounded_like(volume, points), text + "\n"


@program
def _decoded(decode: Callable[[Genomes], Genomes], genomes: Genomes) -> Genomes:
    return decode(genomes)
