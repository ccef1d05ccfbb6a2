"""One replicate of the user's own problems, and the champion's scores on them."""

from typing import Any

import jax
import numpy as np

from mtevo_jax.core import draws
from mtevo_jax.core.compilation import program
from mtevo_jax.core.formatting import mean_score, shortest
from mtevo_jax.core.population import Genomes, Population, Scores, with_part
from mtevo_jax.core.pytree import take
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import ports_data
from mtevo_jax.networks.ports import MAX_DIMENSIONS, declared_ports, ports_of_problem
from mtevo_jax.results.run import INVALID_TRIALS, Outcome
from mtevo_jax.study.course import Conclusion, Course, Ending
from mtevo_jax.study.parts import Workload
from mtevo_jax.worlds.own.gymnax import Gymnax
from mtevo_jax.worlds.own.settings import OwnSettings


class OwnCourse(Course):
    is_scored_by_a_user = True

    def __init__(self, own: OwnSettings, workload: Workload, seed: int, replicate: int) -> None:
        def problem(task: str) -> Any:
            made = own.tasks[task].made(seed=named_seed(seed, "scenario", task, replicate))
            if isinstance(made, Gymnax) and workload.network.updates > 1:
                raise InputError(
                    "Gymnax updates a network once a step. Leave out updates_per_step."
                )
            return made

        self._network, self._retests = workload.network, own.retests
        self._key = draws.named_key(seed, "retest", workload.common.name, replicate)
        stages = workload.common.stages
        self.problems = [list(map(problem, stage.tasks)) for stage in stages]
        self.ports = {0: own.ports}
        self._last_tasks = [problem(stage.task) for stage in stages]
        last = self.problems[-1][0]
        if workload.needs_descriptors and hasattr(last, "descriptors"):
            owner = f"{type(last).__name__}.descriptors"
            self.descriptors = declared_ports(last.descriptors, owner, MAX_DIMENSIONS)
        self._tests = {"train": self._last_tasks[-1]}
        self.held_out = list(self.problems[-1])  # a longer cycle may end on any of them
        if own.validation:
            self._tests["validation"] = problem(own.validation)
            self.held_out.append(self._tests["validation"])

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        data = self._network.file_data(network)
        if self._network.file is None:
            return data
        return data | ports_data(ports_of_problem(self._last_tasks[stage]) or self.ports[0])

    def conclude(self, ending: Ending) -> Conclusion:
        """Each run is scored alone, since nothing says that a user's problem is cheap to map."""
        return Conclusion({}, lambda _: Outcome(self._scores(ending.champions[-1]), {}, {}))

    def _scores(self, champion: Population) -> dict[str, Any]:
        scores = {"best": shortest(champion.scores.fitness), "train": None, "validation": None}
        for name, problem in self._tests.items():
            keys = draws.split(self._key, 1 if problem.deterministic else self._retests)
            found = jax.device_get(_retest(keys, problem, champion.genomes))
            is_valid = np.isfinite(found.fitness[:, 0])
            if not is_valid.all() and is_valid.any():
                count: Any = np.full(is_valid.sum(), (~is_valid).sum(), np.float32)
                found = with_part(take(found, (is_valid, 0)), INVALID_TRIALS, count)
            named = {name: found.fitness} | {f"{name}_{p}": one for p, one in found.parts.items()}
            scores |= {column: mean_score(values) for column, values in named.items()}
        return scores


@program
def _retest(keys: Any, problem: Any, genome: Genomes) -> Scores:
    def once(key: Any) -> Scores:
        init_key, evaluate_key = draws.split(key, 2)
        return problem.evaluate(evaluate_key, take(genome, None), problem.init(init_key))[0]

    return jax.lax.map(once, keys)
