"""Turn a foraging condition into an evolver, its stages, and a row of results."""

from functools import partial

import numpy as np

from mtevo_jax.core.decimals import shortest
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Population
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.engine.migration import Migrating
from mtevo_jax.forage.evaluation import fresh_scores
from mtevo_jax.forage.network import Forager
from mtevo_jax.forage.problem import FreshForaging, OnlineForaging
from mtevo_jax.forage.settings import SENSES, WHEELS
from mtevo_jax.forage.world import rules_of
from mtevo_jax.graph.conversion import to_file_data
from mtevo_jax.neat.algorithm import NEAT
from mtevo_jax.neat.rates import rates_of
from mtevo_jax.presets.forage_study import ForageCondition
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.plan import RunPlan


def plan_run(condition: ForageCondition, seed: int, replicate: int) -> RunPlan:
    robots = Islands(condition.neat.population, condition.robots)

    def problem(task: str) -> Problem:
        rules = rules_of(condition.arena, task)
        if condition.evaluation.mode == "fresh":
            return FreshForaging(rules, condition.evaluation.trials)
        return OnlineForaging(rules, robots)

    return RunPlan(
        Migrating(NEAT(rates_of(condition.neat), robots, SENSES, WHEELS), robots),
        [Stage(problem(stage.task), stage.generations) for stage in condition.stages],
        partial(_conclude, condition, named_seed(seed, "retest", condition.name, replicate)),
    )


def _conclude(
    condition: ForageCondition,
    seed: int,
    champions: list[Population],
    history: dict[str, np.ndarray],
) -> Outcome:
    *earlier, champion = (
        Forager(**to_file_data(best.genomes), task=stage.task, arena=condition.arena)
        for best, stage in zip(champions, condition.stages, strict=True)
    )
    scores = {
        "setting": condition.setting,
        "robots": condition.robots,
        "best": shortest(history["best"][-1]),
        "mean": shortest(history["mean"][-1]),
        "retest": float(fresh_scores(champion, condition.evaluation.retest_trials, seed).mean()),
    }
    networks = {"champion": champion} | {
        f"stage_{n}_champion": one for n, one in enumerate(earlier)
    }
    return Outcome(scores, {column: network.to_json() for column, network in networks.items()}, {})
