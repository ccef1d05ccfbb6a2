"""Put one run together from its condition's parts, and make its files when it has ended."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any

import jax
import numpy as np

from mtevo_jax.core.compilation import program
from mtevo_jax.core.formatting import rounded_like, shortest
from mtevo_jax.core.pareto import hypervolume, non_dominated
from mtevo_jax.core.population import Genomes, Population
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.core.pytree import take
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.engine.conformance import first_genomes
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.engine.cycles import Cycle
from mtevo_jax.engine.decoding import Decoded
from mtevo_jax.engine.link_cost import LinkCost
from mtevo_jax.engine.noise import count_evaluations
from mtevo_jax.engine.one_by_one import unwrapped
from mtevo_jax.engine.seeding import as_genome, stacked
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.networks.ports import ports_of_problem
from mtevo_jax.results.archives import ArchiveHeader, archive_file
from mtevo_jax.results.run import Outcome, Position
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.course import Conclusion, Course, Ending
from mtevo_jax.study.parts import Breeder, Brief, Evaluations

CHAMPIONS_SCORES = ("train", "validation", "retest", "test")  # as their columns begin


@dataclass(frozen=True)
class RunPlan:
    condition: Condition
    course: Course
    breeders: dict[int, Breeder]  # by each stage that starts with a new population
    seed: int
    replicate: int
    _courses: dict[str, Course] = field(default_factory=dict)  # by the task that they end on

    @classmethod
    def of(cls, condition: Condition, seed: int, replicate: int) -> "RunPlan":
        course = condition.world.course(condition.workload, seed, replicate)
        # A user's problem may lack the attribute, which the preflight then tells them.
        every = chain.from_iterable(course.problems)
        is_noisy = any(getattr(one, "deterministic", True) is False for one in every)
        own_seed = named_seed(seed, "evolver", replicate)
        for_archives = course.descriptors, course.qd_offset
        breeders = {
            stage: condition.algorithm.build(
                Brief(condition.common, condition.network, ports, is_noisy, own_seed, *for_archives)
            )
            for stage, ports in course.ports.items()
        }
        return cls(condition, course, breeders, seed, replicate)

    @property
    def evolvers(self) -> list[Evolver]:
        """That of each stage."""
        return [self._breeder(stage).evolver for stage in range(len(self.course.problems))]

    @cached_property
    def stages(self) -> list[Stage]:
        """Their problems take the evolver's own genomes."""
        stages = []
        for number, stage in enumerate(self.condition.stages):
            problems = [self._for_genomes(one, number) for one in self.network_problems(number)]
            problem = Cycle(problems, stage.every) if stage.every else problems[0]
            stages.append(Stage(problem, stage.generations, stage.until))
        return stages

    def network_problems(self, stage: int) -> list[Problem]:
        """One for each of that stage's tasks, which takes networks and charges for their links."""
        links, problems = self.condition.common.links, self.course.problems[stage]
        return [LinkCost(one, links.penalty) for one in problems] if links.parts else problems

    @cached_property
    def seeds(self) -> Genomes:
        """The genomes that its first population begins with, or None."""
        if (given := self.condition.common.start_from) is None:
            return None
        evolver, decode, _ = self.breeders[0]
        like, genomes = first_genomes(unwrapped(evolver)), []
        for name, data in given.of_replicate(self.replicate):
            try:
                SavedNetwork("it", data).check_fits(ports_of_problem(self.course.problems[0][0]))
                genomes.append(
                    as_genome(self.condition.network.read_seed(data, like), like, decode)
                )
            except InputError as error:
                raise InputError(
                    f"{self.condition.name} cannot start from {name}: {error}"
                ) from None
        return stacked(genomes)

    @property
    def held_out(self) -> list[Problem]:
        last = len(self.course.problems) - 1
        return [self._for_genomes(problem, last) for problem in self.course.held_out]

    def network(self, genome: Genomes, stage: int) -> Genomes:
        """The network that one of that stage's genomes stands for."""
        return take(self._networks(take(genome, None), stage), 0)

    def conclude(
        self,
        champions: list[Population],
        history: dict[str, np.ndarray],
        last_population: Callable[[], Population],
        last_archive: Callable[[], Population | None],
    ) -> Conclusion:
        networks = [
            Population(self.network(best.genomes, stage), best.scores)
            for stage, best in enumerate(champions)
        ]
        spent = partial(self._evaluations_by, history)
        judged = self.course.conclude(Ending(networks, history, last_population, spent))

        def outcome(results: dict[str, Any]) -> Outcome:
            found = judged.outcome(results)
            *earlier, last = (self._file_text(one.genomes, n) for n, one in enumerate(networks))
            files = {"champion": last} | {f"stage_{n}_champion": t for n, t in enumerate(earlier)}
            files, scores = files | found.networks, dict(found.scores)
            # A run that began anew in a later stage has no one population to make a front of.
            if self.condition.has_front and len(self.breeders) == 1:
                scores["hypervolume"], files["front"] = self._front(last_population())
            for name in self.condition.algorithm.archive_scores:
                scores[name] = shortest(history[name][-1])
            tables = {}
            if hasattr(self.evolvers[-1], "archived"):
                tables["archive"] = self._archive(archive := last_archive())
                offset = self._breeder(len(champions) - 1).layout.get("qd_offset")
                if offset is not None and archive and (archive.scores.fitness < -offset).any():
                    scores["qd_score"] = None  # it waits for an offset that the runs share
            return Outcome(scores, files, found.scenarios, tables)

        return Conclusion(judged.calls, outcome)

    def validate(self, champion: Population, position: Position) -> Conclusion:
        """How the champion so far would be scored, if the run ended with it."""
        network = Population(self.network(champion.genomes, position.stage), champion.scores)
        return judged_alone(self._course_until(position), network)

    def _course_until(self, position: Position) -> Course:
        """A last stage that cycles would end on the task of that moment, however long it is."""
        stages = self.condition.stages
        if stages[-1].cycle is None:
            return self.course
        is_last = position.stage == len(stages) - 1
        shorter = self.condition.with_last_length(position.generation if is_last else 0)
        if (task := shorter.stages[-1].task) not in self._courses:
            self._courses[task] = shorter.world.course(shorter.workload, self.seed, self.replicate)
        return self._courses[task]

    def _breeder(self, stage: int) -> Breeder:
        return self.breeders[max(start for start in self.breeders if start <= stage)]

    def _for_genomes(self, problem: Problem, stage: int) -> Problem:
        decode = self._breeder(stage).decode
        return problem if decode is None else Decoded(problem, decode)

    def _networks(self, genomes: Genomes, stage: int) -> Genomes:
        decode = self._breeder(stage).decode
        return genomes if decode is None else jax.device_get(_decoded(decode, genomes))

    def _file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        return self.course.file_data(network, stage) | {"world": self.condition.world.name}

    def _file_text(self, network: Genomes, stage: int) -> str:
        data, encoding = self._file_data(network, stage), self.condition.network
        # Our own evolvers' networks are sound, and checking one takes as long as a short run.
        if self.condition.algorithm.own_code and encoding.variation(self.course.ports[0]):
            assert encoding.file is not None
            own = {key: data[key] for key in encoding.file.model_fields if key in data}
            validate(encoding.file, own, "the champion that your code made")
        return encoding.file_text(data)

    def _evaluations_by(self, history: dict[str, np.ndarray]) -> np.ndarray:
        """The evaluations so far, at the end of each of its rows."""
        spent = []
        for number, stage in enumerate(self.condition.stages):
            counts = self.condition.evaluations
            if self.condition.algorithm.is_foreign:
                problem = self.stages[number].problem
                counts = Evaluations(*count_evaluations(self.evolvers[number], problem))
            generations = history["generation"][history["stage"] == number]
            spent.append(np.diff(counts.in_stage(number).by(generations, stage), prepend=0))
        return np.cumsum(np.concatenate(spent))

    def _archive(self, archive: Any) -> bytes:
        """The content of its file."""
        stage, scores = len(self.course.problems) - 1, archive.scores
        places = np.flatnonzero(np.isfinite(scores.fitness))
        networks, encoding = self._networks(archive.genomes, stage), self.condition.network
        leaves, structure = jax.tree.flatten(networks)
        members = (jax.tree.unflatten(structure, [leaf[n] for leaf in leaves]) for n in places)
        first = take(networks, 0)
        shared = self._file_data(first, stage)
        return archive_file(
            places,
            take(scores.fitness, places),
            take(scores.descriptor, places),
            take(scores.parts, places),
            [encoding.file_text(encoding.file_data(member)).rstrip() for member in members],
            ArchiveHeader(
                descriptors=[port.name for port in self.course.descriptors],
                rules={k: v for k, v in shared.items() if k not in encoding.file_data(first)},
                **self._breeder(stage).layout,
            ),
        )

    def _front(self, population: Population) -> tuple[float, str]:
        """The hypervolume of its front, and the text of the front's file."""
        stage, parts = len(self.course.problems) - 1, population.scores.parts
        names = [
            name for name in dict.fromkeys([*self.condition.world.parts, *parts]) if name in parts
        ]
        common, reference = self.condition.common, dict.fromkeys(names, 0.0)
        if common.links.objective:
            genes = self.condition.network.length(self.course.ports[0])
            reference = {"performance": 0.0, "minus_links": -float(genes)}
        reference = common.front or reference
        networks = Population(self._networks(population.genomes, stage), population.scores)
        return front_of(networks, reference, partial(self._file_data, stage=stage))


def judged_alone(course: Course, champion: Population) -> Conclusion:
    """Its outcome has just the scores that depend on that network, and not on the run's history."""
    judged = course.conclude(
        Ending([champion], dict.fromkeys(("best", "mean"), np.full(1, np.nan)))
    )

    def outcome(results: dict[str, Any]) -> Outcome:
        scores = judged.outcome(results).scores
        return Outcome({k: v for k, v in scores.items() if k.startswith(CHAMPIONS_SCORES)}, {}, {})

    return Conclusion(judged.calls, outcome)


def front_of(
    population: Population, reference: dict[str, float], describe: Callable[[Any], Any]
) -> tuple[float, str]:
    """The hypervolume of its front over those parts, and the text of the front's file."""
    points = np.column_stack([population.scores.parts[name] for name in reference])
    valid = np.flatnonzero(np.isfinite(population.scores.fitness))
    members = [
        {
            "scores": dict(zip(reference, map(shortest, points[index]), strict=True)),
            "genome": describe(take(population.genomes, index)),
        }
        for index in valid[non_dominated(points[valid])]
    ]
    volume = hypervolume([list(one["scores"].values()) for one in members], [*reference.values()])
    text = json.dumps({"reference": reference, "members": members}, separators=(",", ":"))
    return rounded_like(volume, points), text + "\n"


@program
def _decoded(decode: Callable[[Genomes], Genomes], genomes: Genomes) -> Genomes:
    return decode(genomes)
