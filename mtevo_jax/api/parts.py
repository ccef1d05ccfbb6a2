"""Our problems and evolvers, from the same settings that a study takes."""

from pathlib import Path
from typing import Any

from jax.tree_util import Partial
from jaxtyping import Array

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.evolvers.ga.algorithm import GeneticAlgorithm
from mtevo_jax.evolvers.ga.selection import tournament
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.arrays import ArrayNetworks
from mtevo_jax.networks.ctrnn.encoding import CTRNN
from mtevo_jax.networks.ctrnn.rule import LeakyIntegrators
from mtevo_jax.networks.dense.encoding import Dense
from mtevo_jax.networks.dense.rule import Perceptron
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.networks.graph.encoding import Graph
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.networks.ports import Ports
from mtevo_jax.networks.threshold.encoding import Threshold
from mtevo_jax.networks.threshold.genomes import Networks
from mtevo_jax.networks.vectors import RandomVectors, gaussian_mutation, uniform_crossover
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.results.writing import write_whole
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.keys import full_key, nested
from mtevo_jax.study.parts import Brief
from mtevo_jax.study.reading import read_condition
from mtevo_jax.study.schema import Schema
from mtevo_jax.worlds.foraging.settings import ROBOT as FORAGER
from mtevo_jax.worlds.foraging.settings import SENSES, WHEELS, ForagingRules
from mtevo_jax.worlds.grid.network import ROBOT as GRID_ROBOT
from mtevo_jax.worlds.grid.network import GridRules
from mtevo_jax.worlds.grid.rules import grid_ports


def key(seed: int) -> Array:
    """Any JAX key works. This kind draws fastest on a CPU."""
    return named_key(seed)


def grid_problem(
    task: str = "both", *, seed: int = 0, replicate: int = 0, **settings: Any
) -> Problem:
    """The problem that a study with this seed trains that replicate on.

    The settings are a study's, without their table: `rows=30`, `scenario="fresh"`, `heights=...`.
    """
    condition = _condition("grid", "grid_problem", task, settings, FOR_A_GRID_PROBLEM)
    return condition.world.course(condition.workload, seed, replicate).problems[0]


def grid_ga(*, inputs: int = 17, noisy: bool = False, **settings: Any) -> Evolver:
    """The first paper's GA: `population=50`, `hidden=10`, `select="nsga-ii"`, `robots=4`.

    `inputs` is above 17 for a task with senses of its own. `noisy` suits fresh scenarios.
    """
    condition = _condition("grid", "grid_ga", "both", settings, FOR_A_GA)
    brief = Brief(condition.common, condition.network, grid_ports(inputs), noisy, seed=0)
    return condition.algorithm.build(brief).evolver


def foraging_problem(task: str = "deliver", **settings: Any) -> Problem:
    """Fresh trials: `trials=4`, `steps=500`. Or `mode="on-line"`, with `robots=4`."""
    given = {"mode": "fresh"} | settings
    condition = _condition("foraging", "foraging_problem", task, given, FOR_FORAGING)
    return condition.world.course(condition.workload, 0, 0).problems[0]


def neat_evolver(
    inputs: int = SENSES, outputs: int = WHEELS, *, spare_nodes: int = 22, **settings: Any
) -> Evolver:
    """The second paper's NEAT: `population=100`, `add_node_rate=0.05`, `robots=4`.

    Inside a JAX transformation a genome can gain only `spare_nodes` nodes.
    """
    condition = _condition("foraging", "neat_evolver", "deliver", settings, FOR_NEAT)
    room = {"spare_links": 3 * spare_nodes + 8, "spare_innovations": 2 * spare_nodes + 4}
    neat: Any = condition.algorithm
    ports = Ports.numbered(inputs, outputs)
    return neat.evolver_for(condition.common, ports, spare_nodes=spare_nodes, **room)


def network_decoder(kind: str, inputs: int, outputs: int, **settings: Any) -> Any:
    """Vectors of its `size` as networks of that kind: `layers=[16, 16]`, `hidden=4`."""
    try:
        model = CATALOGUE.encoding(kind)
    except ValueError as error:
        raise InputError(f"network_decoder: {error}") from None
    encoding = validate(model, {"kind": kind} | settings, "network_decoder", {"may_import": True})
    return encoding.decoder(Ports.numbered(inputs, outputs))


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
    """One network as a file. `rules` are its optional keys, where not the usual."""
    encoding, axes = _encoding_of(genome)
    if axes > 0:
        raise InputError("save_network takes one network, such as champion.genomes, not many.")
    assert encoding.file is not None
    data = encoding.file_data(genome) | rules
    if (genome.inputs, getattr(genome, "outputs", WHEELS)) == (SENSES, WHEELS):
        SavedNetwork("save_network", data).read(encoding.file, ForagingRules, FORAGER)
        data |= {"world": "foraging"} if isinstance(genome, Networks) else {}
    elif isinstance(genome, Networks) or rules:
        SavedNetwork("save_network", data).read(encoding.file, GridRules, GRID_ROBOT)
    write_whole(Path(path), encoding.file_text(data))


def _encoding_of(genome: Genomes) -> tuple[Encoding, int]:
    """Its kind, and how many axes of networks it has."""
    if isinstance(genome, Networks):
        return Threshold(kind="threshold"), genome.thresholds.ndim - 1
    if isinstance(genome, Graphs):
        return Graph(kind="graph"), genome.node_count.ndim
    if isinstance(genome, ArrayNetworks) and isinstance(genome.rule, Perceptron):
        return Dense(kind="dense"), genome.arrays["biases_0"].ndim - 1
    if isinstance(genome, ArrayNetworks) and isinstance(genome.rule, LeakyIntegrators):
        return CTRNN(kind="ctrnn"), genome.arrays["biases"].ndim - 1
    raise InputError(
        "save_network takes a threshold, graph, dense or CTRNN network, not a "
        f"{type(genome).__name__}."
    )


FOR_A_GRID_PROBLEM = ("arena", "task_weights", "tasks", "mixes", "network.updates_per_step")
FOR_A_GA = ("ga", "network.hidden", "network.link_density", "robots", "migration")
FOR_FORAGING = ("arena", "evaluation.mode", "evaluation.trials", "neat.population", "robots")
FOR_NEAT = ("neat", "robots", "migration")


def _condition(
    world: str, caller: str, task: str, settings: dict[str, Any], takes: tuple[str, ...]
) -> Condition:
    schema = Schema(CATALOGUE, CATALOGUE.world(world))
    model = schema.flat_model([schema.algorithm_of({})])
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
    return read_condition(schema, table, caller)
