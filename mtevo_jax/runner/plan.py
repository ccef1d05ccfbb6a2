"""Put one run together from its condition's parts, and make its files when it has ended."""

import dataclasses
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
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
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.engine.decoding import Decoded
from mtevo_jax.inputs.validation import validate
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.course import Conclusion, Course, Ending
from mtevo_jax.study.parts import Breeder, Brief


@dataclass(frozen=True)
class RunPlan:
    condition: Condition
    course: Course
    breeders: dict[int, Breeder]  # by each stage that starts with a new population

    @classmethod
    def of(cls, condition: Condition, seed: int, replicate: int) -> "RunPlan":
        course = condition.world.course(condition.workload, seed, replicate)
        # A user's problem may lack the attribute, which the preflight then tells them.
        is_noisy = any(getattr(one, "deterministic", True) is False for one in course.problems)
        own_seed = named_seed(seed, "evolver", replicate)
        breeders = {
            stage: condition.algorithm.build(
                Brief(condition.common, condition.network, ports, is_noisy, own_seed)
            )
            for stage, ports in course.ports.items()
        }
        return cls(condition, course, breeders)

    @property
    def evolvers(self) -> list[Evolver]:
        """That of each stage."""
        return [self._breeder(stage).evolver for stage in range(len(self.course.problems))]

    @cached_property
    def stages(self) -> list[Stage]:
        """Their problems take the evolver's own genomes."""
        pairs = zip(self.course.problems, self.condition.stages, strict=True)
        return [
            Stage(self._for_genomes(problem, number), stage.generations, stage.until)
            for number, (problem, stage) in enumerate(pairs)
        ]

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
    ) -> Conclusion:
        networks = [
            Population(self.network(best.genomes, stage), best.scores)
            for stage, best in enumerate(champions)
        ]
        judged = self.course.conclude(Ending(networks, history))

        def outcome(results: dict[str, Any]) -> Outcome:
            found = judged.outcome(results)
            *earlier, last = (self._file_text(one.genomes, n) for n, one in enumerate(networks))
            files = {"champion": last} | {f"stage_{n}_champion": t for n, t in enumerate(earlier)}
            files, scores = files | found.networks, dict(found.scores)
            # A run that began anew in a later stage has no one population to make a front of.
            if self.condition.has_front and len(self.breeders) == 1:
                scores["hypervolume"], files["front"] = self._front(last_population())
            return dataclasses.replace(found, scores=scores, networks=files)

        return Conclusion(judged.calls, outcome)

    def _breeder(self, stage: int) -> Breeder:
        return self.breeders[max(start for start in self.breeders if start <= stage)]

    def _for_genomes(self, problem: Problem, stage: int) -> Problem:
        decode = self._breeder(stage).decode
        return problem if decode is None else Decoded(problem, decode)

    def _networks(self, genomes: Genomes, stage: int) -> Genomes:
        decode = self._breeder(stage).decode
        return genomes if decode is None else jax.device_get(_decoded(decode, genomes))

    def _file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        data, world = self.course.file_data(network, stage), self.condition.world
        return data if data["kind"] == world.home_of else data | {"world": world.name}

    def _file_text(self, network: Genomes, stage: int) -> str:
        data, encoding = self._file_data(network, stage), self.condition.network
        # Our own evolvers' networks are sound, and checking one takes as long as a short run.
        if self.condition.algorithm.own_code and encoding.variation(self.course.ports[0]):
            assert encoding.file is not None
            own = {key: data[key] for key in encoding.file.model_fields if key in data}
            validate(encoding.file, own, "the champion that your code made")
        return encoding.file_text(data)

    def _front(self, population: Population) -> tuple[float, str]:
        """The hypervolume of its front, and the text of the front's file."""
        stage, parts = len(self.course.problems) - 1, population.scores.parts
        names = [
            name for name in dict.fromkeys([*self.condition.world.parts, *parts]) if name in parts
        ]
        reference = self.condition.common.front or dict.fromkeys(names, 0.0)
        networks = Population(self._networks(population.genomes, stage), population.scores)
        return front_of(networks, reference, partial(self._file_data, stage=stage))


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
