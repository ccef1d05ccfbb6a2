"""A run on a user's own problems, and its champion's scores on them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Key, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core.formatting import mean_score, shortest
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.core.seeds import named_seed, named_words
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import ports_data
from mtevo_jax.networks.ports import MAX_DIMENSIONS, Ports, declared_ports, ports_of_problem
from mtevo_jax.results.records import Outcome
from mtevo_jax.runner.plan import FinalState, RunSetup


class OwnSetup(RunSetup):
    def prepare(self) -> None:
        own, condition, seed, replicate = self.world, self.condition, self.seed, self.replicate
        stages, updates = condition.stages, condition.network.updates

        def problem(task: str) -> Any:
            made = own.tasks[task].made(seed=named_seed(seed, "scenario", task, replicate))
            if ports_of_problem(made) and getattr(made, "updates", updates) != updates:
                cause = "decides how often a network is updated in a step"
                raise InputError(f"{type(made).__name__} {cause}. Leave out updates_per_step.")
            return made

        self.problems = [list(map(problem, stage.tasks)) for stage in stages]
        self.ports = {0: Ports.numbered(own.inputs or 0, own.outputs or 0)}
        self._last_tasks = [problem(stage.task) for stage in stages]
        last = self.problems[-1][0]
        if condition.needs_descriptors and hasattr(last, "descriptors"):
            owner = f"{type(last).__name__}.descriptors"
            self.descriptors = declared_ports(last.descriptors, owner, MAX_DIMENSIONS)
        self._tested = {"train": self._last_tasks[-1]}
        self.held_out = list(self.problems[-1])  # a longer cycle may end on any of them
        if own.validation:
            self._tested["validation"] = problem(own.validation)
            self.held_out.append(self._tested["validation"])

    def tests(self) -> dict[str, Any]:
        words = named_words(self.seed, "retest", self.condition.name, self.replicate)[:2]
        return {
            name: Retests(problem, words, 1 if problem.deterministic else self.world.retests)
            for name, problem in self._tested.items()
        }

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        data = self.condition.network.file_data(network)
        if self.condition.network.file is None:
            return data
        return data | ports_data(ports_of_problem(self._last_tasks[stage]) or self.ports[0])

    def mean(self, values: np.ndarray, is_valid: np.ndarray) -> float:
        return mean_score(values[is_valid] if is_valid.any() else values)

    def scores(self, results: dict[str, dict[str, np.ndarray]]) -> dict[str, Any]:
        return {"train": None, "validation": None} | super().scores(results)

    def outcome(self, scores: dict[str, Any], final: FinalState) -> Outcome:
        return Outcome({"best": shortest(final.champions[-1].scores.fitness)} | scores, {}, {})


@pytree
class Retests:
    """Makes trials of any Problem, by evaluating it several times with keys of their own."""

    problem: Any
    words: UInt32[np.ndarray | Array, "2"]
    count: int = static()

    def each_trial(self, key: Key[Array, ""], genomes: Genomes) -> dict[str, Array]:
        def once(key: Key[Array, ""]) -> dict[str, Array]:
            init_key, evaluate_key = draws.split(key, 2)
            scores, _ = self.problem.evaluate(evaluate_key, genomes, self.problem.init(init_key))
            return scores.parts | {"fitness": scores.fitness}

        keys = draws.split(draws.from_words(self.words), self.count)
        return jax.tree.map(jnp.transpose, jax.lax.map(once, keys))
