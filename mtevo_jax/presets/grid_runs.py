"""Turn a grid condition into an evolver, its stages, and a row of results."""

from functools import partial

from jax.tree_util import Partial

from mtevo_jax.core.population import Population
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.ga.algorithm import GeneticAlgorithm
from mtevo_jax.ga.crossover import one_point_crossover
from mtevo_jax.ga.mutation import mutate_each_gene, mutate_one_gene
from mtevo_jax.ga.sampling import RandomNetworks
from mtevo_jax.grid.arena import build_arena
from mtevo_jax.grid.evaluation import evaluate, to_network
from mtevo_jax.grid.juxtaposition import juxtapose
from mtevo_jax.grid.problem import GridProblem
from mtevo_jax.grid.rules import DANGER_SENSES, HEIGHT_SENSES, MOTORS, SENSES
from mtevo_jax.grid.scenario import Scenario
from mtevo_jax.grid.suite import Suite, draw_suite
from mtevo_jax.grid.tasks import make_task
from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.plan import RunPlan

MUTATIONS = {"gene": mutate_each_gene, "child": mutate_one_gene}
OWN_SENSES = {"climb": HEIGHT_SENSES, "avoid": DANGER_SENSES}


def plan_run(condition: GridCondition, seed: int, replicate: int) -> RunPlan:
    suite = draw_suite(condition.arena, seed, replicate)
    tasks = [stage.task for stage in condition.stages]
    stages = [
        Stage(make_problem(condition, suite.training[stage.task], stage.task), stage.generations)
        for stage in condition.stages
    ]
    restarts = {1: _evolver(condition, tasks[1])} if condition.method == "juxtaposed" else {}
    conclude = partial(_conclude, condition, suite)
    return RunPlan(_evolver(condition, tasks[0]), stages, conclude, restarts)


def make_problem(condition: GridCondition, scenario: Scenario, task: str) -> GridProblem:
    return GridProblem(
        build_arena(scenario, _senses(condition, task)),
        make_task(task, condition.task_weights),
        condition.network.updates_per_step,
    )


def random_networks(condition: GridCondition, task: str) -> RandomNetworks:
    inputs, network = len(_senses(condition, task)), condition.network
    return RandomNetworks(inputs, network.hidden + MOTORS, network.link_density)


def _senses(condition: GridCondition, task: str) -> range:
    return OWN_SENSES.get(task, SENSES) if condition.method == "juxtaposed" else SENSES


def _evolver(condition: GridCondition, task: str) -> GeneticAlgorithm:
    ga = condition.ga
    return GeneticAlgorithm(
        sample=random_networks(condition, task),
        crossover=Partial(one_point_crossover, rate=ga.crossover_rate),
        mutate=Partial(MUTATIONS[ga.mutation_per], rate=ga.mutation_rate),
        size=ga.population,
        newcomers=ga.newcomers,
    )


def _conclude(
    condition: GridCondition, suite: Suite, champions: list[Population], history: object
) -> Outcome:
    rules = condition.network.updates_per_step, condition.task_weights
    earlier_tasks = [stage.task for stage in condition.stages]
    earlier = [
        to_network(best.genomes, _senses(condition, task), *rules)
        for best, task in zip(champions, earlier_tasks, strict=True)
    ]
    if condition.method == "juxtaposed":
        champion = juxtapose(*earlier)
    else:
        champion, earlier_tasks = earlier.pop(), earlier_tasks[:-1]

    tests = {"train": (suite.training[condition.final_task], condition.final_task)} | {
        f"validation_{number}": (scenario, "both")
        for number, scenario in enumerate(suite.validation, 1)
    }
    # Only a user's own flat map can lack the hill that `both` needs.
    results = {
        name: evaluate(champion, scenario, task)
        for name, (scenario, task) in tests.items()
        if scenario.suits(task)
    }
    scores = {name: results[name].quality if name in results else None for name in tests} | {
        f"{name}_{part}": results[name].parts.get(part) if name in results else None
        for name in tests
        for part in condition.parts
    }
    networks = {"champion": champion} | {
        f"stage_{number}_champion": network for number, network in enumerate(earlier)
    }
    scenarios = {f"{name}_scenario": scenario for name, (scenario, _) in tests.items()} | {
        f"stage_{number}_scenario": suite.training[task]
        for number, task in enumerate(earlier_tasks)
    }
    return Outcome(
        scores,
        {column: network.to_json() for column, network in networks.items()},
        {column: scenario.to_json() for column, scenario in scenarios.items()},
    )
