"""Our problems and evolvers, from the same settings that a study takes."""

from pathlib import Path
from typing import Any, TypeVar

from jax.tree_util import Partial
from jaxtyping import Array

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.engine.migration import Migrating
from mtevo_jax.evolvers.ga.algorithm import GeneticAlgorithm
from mtevo_jax.evolvers.ga.selection import tournament
from mtevo_jax.evolvers.neat.algorithm import NEAT
from mtevo_jax.evolvers.neat.rates import rates_of
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.graph.conversion import to_file_data
from mtevo_jax.networks.graph.file import GraphNetwork
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.networks.threshold.genomes import Networks
from mtevo_jax.networks.vectors import RandomVectors, gaussian_mutation, uniform_crossover
from mtevo_jax.presets.forage_study import ForageCondition
from mtevo_jax.presets.grid_evolvers import make_ga
from mtevo_jax.presets.grid_runs import random_networks, training_problem
from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.presets.parts import topology
from mtevo_jax.results.writing import write_whole
from mtevo_jax.study.keys import full_key, nested
from mtevo_jax.study.settings import Condition
from mtevo_jax.worlds.foraging.network import Forager
from mtevo_jax.worlds.foraging.problem import FreshForaging, OnlineForaging
from mtevo_jax.worlds.foraging.settings import SENSES, WHEELS
from mtevo_jax.worlds.foraging.state import rules_of
from mtevo_jax.worlds.grid.evaluation import to_file_data as grid_file_data
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.suite import draw_suite

C = TypeVar("C", bound=Condition)


def key(seed: int) -> Array:
    """Any JAX key works. This kind draws fastest on a CPU."""
    return named_key(seed)


def grid_problem(
    task: str = "both", *, seed: int = 0, replicate: int = 0, **settings: Any
) -> Problem:
    """The problem that a study with this seed trains that replicate on.

    The settings are a study's, without their table: `rows=30`, `scenario="fresh"`, `heights=...`.
    """
    condition = _condition(GridCondition, "grid_problem", task, settings, FOR_A_GRID_PROBLEM)
    suite = draw_suite(condition.arena, seed, replicate)
    return training_problem(condition, suite, condition.stages[0].task)


def grid_ga(*, inputs: int = 17, noisy: bool = False, **settings: Any) -> Evolver:
    """The first paper's GA: `population=50`, `hidden=10`, `select="nsga-ii"`, `robots=4`.

    `inputs` is above 17 for a task with senses of its own. `noisy` suits fresh scenarios.
    """
    condition = _condition(GridCondition, "grid_ga", "both", settings, FOR_A_GA)
    sample = random_networks(condition, "both", inputs - 17)
    return make_ga(condition.ga, sample, condition.robots, condition.migration, noisy=noisy)


def foraging_problem(task: str = "deliver", **settings: Any) -> Problem:
    """Fresh trials: `trials=4`, `steps=500`. For `mode="on-line"`, give `population` too."""
    given = {"mode": "fresh"} | settings
    condition = _condition(ForageCondition, "foraging_problem", task, given, FOR_FORAGING)
    rules = rules_of(condition.arena, condition.stages[0].task)
    if condition.evaluation.mode == "fresh":
        return FreshForaging(rules, condition.evaluation.trials)
    return OnlineForaging(rules, Islands(condition.neat.population, condition.robots))


def neat_evolver(
    inputs: int = SENSES, outputs: int = WHEELS, *, spare_nodes: int = 22, **settings: Any
) -> Evolver:
    """The second paper's NEAT: `population=100`, `add_node_rate=0.05`, `robots=4`.

    Inside a JAX transformation a genome can gain only `spare_nodes` nodes.
    """
    condition = _condition(ForageCondition, "neat_evolver", "deliver", settings, FOR_NEAT)
    robots, rates = Islands(condition.neat.population, condition.robots), rates_of(condition.neat)
    room = {"spare_links": 3 * spare_nodes + 8, "spare_innovations": 2 * spare_nodes + 4}
    evolver = NEAT(rates, robots, inputs, outputs, spare_nodes, **room)
    return Migrating(evolver, robots, topology(condition.migration))


def vector_ga(
    length: int,
    *,
    population: int = 100,
    crossover_rate: float = 0.9,
    mutation_rate: float = 0.2,
    mutation_sd: float = 0.2,
    **operators: Any,
) -> GeneticAlgorithm:
    """A GA over real vectors. `operators` replace fields of `GeneticAlgorithm`."""
    usual: dict[str, Any] = {
        "sample": RandomVectors(length),
        "crossover": Partial(uniform_crossover, rate=crossover_rate),
        "mutate": Partial(gaussian_mutation, rate=mutation_rate, sd=mutation_sd),
        "select": tournament,
        "newcomers": 0,
    }
    return GeneticAlgorithm(size=population, **usual | operators)


def save_network(genome: Genomes, path: str | Path, **rules: Any) -> None:
    """One grid or NEAT network as a file. `rules` are its optional keys, where not the usual."""
    if not isinstance(genome, Networks | Graphs):
        raise InputError(
            f"save_network takes a grid or NEAT network, not a {type(genome).__name__}."
        )
    if (genome.thresholds.ndim - 1 if isinstance(genome, Networks) else genome.node_count.ndim) > 0:
        raise InputError("save_network takes one network, such as champion.genomes, not many.")
    if isinstance(genome, Networks):
        text = Network(**grid_file_data(genome), **rules).to_json()
    elif (genome.inputs, genome.outputs) == (SENSES, WHEELS):
        text = Forager(**to_file_data(genome), **rules).to_json()
    else:
        text = GraphNetwork(**to_file_data(genome)).model_dump_json(exclude_none=True)
    write_whole(Path(path), text)


FOR_A_GRID_PROBLEM = ("arena", "task_weights", "tasks", "mixes", "network.updates_per_step")
FOR_A_GA = ("ga", "network.hidden", "network.link_density", "robots", "migration")
FOR_FORAGING = ("arena", "evaluation.mode", "evaluation.trials", "neat.population", "robots")
FOR_NEAT = ("neat", "robots", "migration")


def _condition(
    model: type[C], caller: str, task: str, settings: dict[str, Any], takes: tuple[str, ...]
) -> C:
    flat = {}
    for given, value in settings.items():
        try:
            name = full_key(given, model)
        except ValueError as error:
            raise InputError(f"{caller}: {error}") from None
        if name not in takes and name.partition(".")[0] not in takes:
            raise InputError(f"{caller} takes no {given}, only settings of {', '.join(takes)}.")
        flat[name] = value
    table = nested(flat) | {"name": caller, "stages": [task]}
    return validate(model, table, caller, {"may_import": True})
