"""Turn a foraging condition into an evolver, its stages, and a row of results."""

from functools import partial
from typing import Any

from jaxtyping import Array

from mtevo_jax.core.draws import from_words
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import take
from mtevo_jax.core.seeds import named_words
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.engine.migration import Migrating
from mtevo_jax.evolvers.neat.algorithm import NEAT
from mtevo_jax.evolvers.neat.rates import rates_of
from mtevo_jax.networks.graph.conversion import to_file_data
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.presets.forage_study import ForageCondition
from mtevo_jax.presets.parts import topology
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.plan import Call, Conclusion, Ending, RunPlan
from mtevo_jax.worlds.foraging.network import Forager
from mtevo_jax.worlds.foraging.problem import FreshForaging, OnlineForaging
from mtevo_jax.worlds.foraging.settings import SENSES, WHEELS
from mtevo_jax.worlds.foraging.state import rules_of


def plan_run(condition: ForageCondition, seed: int, replicate: int) -> RunPlan:
    robots = Islands(condition.neat.population, condition.robots)

    def problem(task: str) -> Problem:
        rules = rules_of(condition.arena, task)
        if condition.evaluation.mode == "fresh":
            return FreshForaging(rules, condition.evaluation.trials)
        return OnlineForaging(rules, robots)

    return RunPlan(
        Migrating(
            NEAT(rates_of(condition.neat), robots, SENSES, WHEELS),
            robots,
            topology(condition.migration),
        ),
        [Stage(problem(stage.task), stage.generations, stage.until) for stage in condition.stages],
        partial(_conclude, condition, seed, replicate),
    )


def _conclude(condition: ForageCondition, seed: int, replicate: int, ending: Ending) -> Conclusion:
    rules = rules_of(condition.arena, condition.stages[-1].task)
    problem = FreshForaging(rules, condition.evaluation.retest_trials)
    key_words = named_words(seed, "retest", condition.name, replicate)[:2]
    retest = Call(_retest, (key_words, problem, ending.champions[-1].genomes))
    return Conclusion({"retest": retest}, partial(_outcome, condition, ending))


def _retest(key_words: Array, problem: FreshForaging, genome: Graphs) -> Array:
    return problem.each_trial(from_words(key_words), take(genome, None))


def _outcome(condition: ForageCondition, ending: Ending, results: dict[str, Any]) -> Outcome:
    *earlier, champion = (
        Forager(**to_file_data(best.genomes), task=stage.task, arena=condition.arena)
        for best, stage in zip(ending.champions, condition.stages, strict=True)
    )
    scores = {
        "setting": condition.setting,
        "robots": condition.robots,
        "best": shortest(ending.history["best"][-1]),
        "mean": shortest(ending.history["mean"][-1]),
        "retest": float(results["retest"].mean()),
    }
    networks = {"champion": champion} | {
        f"stage_{n}_champion": one for n, one in enumerate(earlier)
    }
    return Outcome(scores, {column: network.to_json() for column, network in networks.items()}, {})
