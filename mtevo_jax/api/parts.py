"""Our problems and evolvers, from the same settings that a study takes."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from jax.tree_util import Partial
from jaxtyping import Array
from pydantic_core import to_jsonable_python

from mtevo_jax.api.network_files import encoding_of, read_network, world_of
from mtevo_jax.api.networks import LoadedNetwork, file_data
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
from mtevo_jax.networks.files import SavedNetwork, ports_data
from mtevo_jax.networks.graph.encoding import Graph
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.networks.ports import Ports, ports_of_problem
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
from mtevo_jax.worlds.foraging.settings import SENSES, WHEELS
from mtevo_jax.worlds.grid.rules import grid_ports
from mtevo_jax.worlds.maze.problem import MazeProblem
from mtevo_jax.worlds.maze.settings import MazeRules


def key(seed: int) -> Array:
    """Make a random key of the kind that draws fastest on a CPU.

    Any other JAX key works wherever this one does.

    Args:
        seed: A whole number. The same seed always gives the same key.

    Returns:
        A JAX random key.
    """
    return named_key(seed)


def grid_problem(
    task: str = "both", *, seed: int = 0, replicate: int = 0, **settings: Any
) -> Problem:
    """Make the grid problem that one replicate of a study trains on.

    It scores any kind of network (threshold, graph, dense or CTRNN) that has 4 outputs, and 17
    inputs plus any senses of your own tasks. docs/model.md describes the tasks.

    Args:
        task: `"climb"`, `"avoid"`, `"both"`, or a name from `tasks` or `mixes`.
        seed: The study's seed.
        replicate: The replicate's number, from 0. With `seed` it decides the scenario.
        **settings: The keys of the grid's `arena` and `task_weights` tables, without the table's
            name, such as `rows=30` or `scenario="fresh"`; also `tasks`, `mixes` and
            `updates_per_step`. docs/settings.md lists them. With `descriptors=True` its scores
            have a descriptor.

    Returns:
        A `Problem`, which is deterministic unless the scenario is fresh.

    Raises:
        InputError: The task or a setting is unknown, or a value is out of range.

    Examples:
        >>> import mtevo_jax as mt
        >>> mt.grid_problem("climb", rows=10, columns=10).deterministic
        True
        >>> mt.grid_problem("climb", scenario="fresh").deterministic
        False
    """
    condition = _condition("grid", "grid_problem", task, settings, FOR_A_GRID_PROBLEM)
    return condition.world.course(condition.workload, seed, replicate).problems[0][0]


def grid_ga(*, inputs: int = 17, noisy: bool = False, **settings: Any) -> Evolver:
    """Make the genetic algorithm of Nicolay et al., which breeds threshold networks for the grid.

    By default a roulette wheel picks the parents, a pair swaps all its genes after one cut, and the
    children mutate. The best of parents and children survive, and random newcomers replace the
    worst tenth.

    Args:
        inputs: The number of a network's inputs. It is above 17 for a task with senses of its own.
        noisy: Whether the problem's scores are noisy. If so, only the elites outlive a generation
            and are scored again, as in a study of fresh scenarios.
        **settings: The keys of a study's `ga` table, such as `population=50` or `select="nsga-ii"`;
            also `hidden`, `link_density`, `robots` and `migration`. docs/settings.md lists them.

    Returns:
        An `Evolver` whose genomes are threshold networks.

    Raises:
        InputError: A setting is unknown, or a value is out of range.
    """
    condition = _condition("grid", "grid_ga", "both", settings, FOR_A_GA)
    brief = Brief(condition.common, condition.network, grid_ports(inputs), noisy, seed=0)
    return condition.algorithm.build(brief).evolver


def foraging_problem(task: str = "deliver", **settings: Any) -> Problem:
    """Make the foraging problem of Heinerman et al., in which a robot brings pucks to a nest.

    It scores any kind of network (threshold, graph, dense or CTRNN) that has 11 inputs and 2
    outputs. Every trial has a fresh start, unless `mode="on-line"`. Then the population, of any
    size, is shared out among the `robots`, and each robot tries its controllers in turn.
    docs/foraging.md describes the world.

    Args:
        task: `"deliver"` or `"pick-up"`.
        **settings: The keys of foraging's `arena` table, such as `steps=500`; also `mode`,
            `trials`, `robots` and `updates_per_step`. docs/settings.md lists them. With
            `descriptors=True` its scores have a descriptor.

    Returns:
        A `Problem` that is not deterministic.

    Raises:
        InputError: The task or a setting is unknown, or a value is out of range.
    """
    # The problem takes any number of genomes, so NEAT's default must not limit its robots.
    is_sized = any(str(key).endswith("population") for key in settings) or "robots" not in settings
    given = {"mode": "fresh"} | ({} if is_sized else {"population": settings["robots"]}) | settings
    updates = {"kind": "threshold", "updates_per_step": given.pop("updates_per_step", 1)}
    condition = _condition("foraging", "foraging_problem", task, given, FOR_FORAGING)
    workload = replace(condition.workload, network=validate(Threshold, updates, "foraging_problem"))
    return condition.world.course(workload, 0, 0).problems[0][0]


def maze_problem(maze: str | Path = "kheperax", **settings: Any) -> Problem:
    """Make a maze, in which a two-wheeled robot finds its way among line segments.

    It scores any kind of network that has 2 outputs, and 5 inputs under Kheperax's rules or 10
    under Lehman and Stanley's. Its descriptor is where the robot ends, and its attribute
    `descriptors` gives the ranges of x and y. docs/maze.md describes the world.

    Args:
        maze: `"kheperax"`, `"medium"`, `"hard"`, or the path of a CSV file.
        **settings: The keys of the maze's `arena` table, such as `steps=1000`; also
            `updates_per_step`. docs/settings.md lists them.

    Returns:
        A deterministic `Problem`.

    Raises:
        InputError: The maze or a setting is not valid.
    """
    updates = {"kind": "threshold", "updates_per_step": settings.pop("updates_per_step", 1)}
    rules = validate(
        MazeRules, {"maze": maze, "arena": settings}, "maze_problem", {"may_import": True}
    )
    return MazeProblem.of(rules, validate(Threshold, updates, "maze_problem").updates)


def neat_evolver(
    inputs: int = SENSES, outputs: int = WHEELS, *, spare_nodes: int = 22, **settings: Any
) -> Evolver:
    """Make NEAT as Heinerman et al. use it, which evolves networks' weights and shapes.

    A first genome links every input to every output. In each generation the genomes are sorted into
    species of similar ones, and each species gets children in proportion to its mean fitness. A
    child may gain a link or a node. docs/foraging.md gives every step.

    The genomes' arrays grow as needed in a study, and in plain calls of `evolve` or `ask`. Inside a
    JAX transformation `evolve` sizes them from the run's length, and outgrowing them is an error.

    Args:
        inputs: The number of a network's inputs. The default is a forager's.
        outputs: The number of its outputs. The default is a forager's.
        spare_nodes: The nodes that a genome can gain before its arrays must grow.
        **settings: The keys of a study's `neat` table, such as `population=100` or
            `add_node_rate=0.05`; also `robots` and `migration`. docs/settings.md lists them. With
            `objective=True`, parents are picked by their Pareto front over the part scores.

    Returns:
        An `Evolver` whose genomes are graph networks.

    Raises:
        InputError: A setting is unknown, or a value is out of range.
    """
    condition = _condition("foraging", "neat_evolver", "deliver", settings, FOR_NEAT)
    room = {"spare_links": 3 * spare_nodes + 8, "spare_innovations": 2 * spare_nodes + 4}
    neat: Any = condition.algorithm
    ports = Ports.numbered(inputs, outputs)
    return neat.evolver_for(condition.common, ports, spare_nodes=spare_nodes, **room)


def network_decoder(kind: str, inputs: int, outputs: int, **settings: Any) -> Any:
    """Make a decoder, which turns vectors of real numbers into networks of one kind and shape.

    With `Decoded`, it lets any evolver of vectors train networks on any of our problems.

    Args:
        kind: `"threshold"`, `"graph"`, `"dense"` or `"ctrnn"`.
        inputs: The number of a network's inputs: 17 in the grid, and 11 in foraging.
        outputs: The number of its outputs: 4 in the grid, and 2 in foraging.
        **settings: The keys of that kind's `network` table, such as `layers=[16, 16]` or
            `hidden=4`. docs/settings.md lists them.

    Returns:
        A callable pytree, which takes an array with a vector in each row and gives a network for
        each. Its `size` is the length of a vector.

    Raises:
        InputError: The kind or a setting is unknown, or a value is out of range.

    Examples:
        >>> import mtevo_jax as mt
        >>> decoder = mt.network_decoder("dense", 11, 2, layers=[4])
        >>> decoder.size  # (11 + 1) * 4 + (4 + 1) * 2 weights and biases
        58
        >>> problem = mt.Decoded(mt.foraging_problem(), decoder)
        >>> evolver = mt.vector_ga(decoder.size)
    """
    try:
        model = CATALOGUE.encoding(kind)
    except ValueError as error:
        raise InputError(f"network_decoder: {error}") from None
    if model.file is None:
        raise InputError(f"network_decoder: the kind {kind!r} is no network.")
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
    """Make a genetic algorithm over vectors of real numbers.

    The first genes are drawn from a standard normal distribution. Tournaments of four pick the
    parents, which undergo uniform crossover and Gaussian mutation. The best of parents and children
    survive, and there are no newcomers.

    Args:
        length: The number of genes in a vector.
        population: The number of vectors.
        crossover_rate: The probability that a pair of parents is crossed. If it is, the two swap
            each gene with probability one half.
        mutation_rate: The probability that each gene of a child takes a normal step.
        mutation_sd: The standard deviation of that step.
        **operators: Fields of `GeneticAlgorithm` to replace, such as `select=roulette` or
            `elites=10`.

    Returns:
        A `GeneticAlgorithm` whose genomes are one array, of shape `(population, length)`.
    """
    usual: dict[str, Any] = {
        "sample": RandomVectors(length),
        "crossover": Partial(uniform_crossover, rate=crossover_rate),
        "mutate": Partial(gaussian_mutation, rate=mutation_rate, sd=mutation_sd),
        "select": tournament,
        "newcomers": 0,
    }
    return GeneticAlgorithm(size=population, **usual | operators)


def save_network(
    genome: Genomes, path: str | Path, *, problem: Problem | None = None, **rules: Any
) -> None:
    """Write one network as a JSON file, which `load_network` opens.

    The file is like a champion's in a results folder. docs/files.md gives its format. A genome
    does not know its world, so give `problem` or `world`. Otherwise its senses and actions are
    numbered, with senses from -1 to 1 and actions from 0 to 1.

    Args:
        genome: One threshold, graph, dense or CTRNN network with no leading axis, such as
            `result.champion.genomes`; or a `LoadedNetwork` of any kind, which keeps its `rules`.
        path: The file to write. One that exists is replaced.
        problem: One of our problems or a `Gymnax`, whose senses and actions the file then states.
        **rules: The file's optional keys, which say what the network was evolved under where that
            is not the default: `task_weights`, `updates_per_step` and `own_senses` in the grid, or
            `task` and `arena` in foraging, or `maze` and `arena` in a maze.
            `world` is `"grid"`, `"foraging"` or `"maze"`.

    Raises:
        InputError: `genome` is not one network, or does not fit the problem or the rules.
    """
    if isinstance(genome, LoadedNetwork):
        data = file_data(genome) | rules
    else:
        encoding, axes = _encoding_of(genome)
        if axes > 0:
            raise InputError("save_network takes one network, such as champion.genomes, not many.")
        data = encoding.file_data(genome) | rules
    if problem is not None:
        if (ports := ports_of_problem(problem)) is None:
            raise InputError(f"{type(problem).__name__} states no senses. Leave out problem.")
        SavedNetwork("the network", data).check_fits(ports)
        data |= ports_data(ports)
    saved = SavedNetwork("save_network", data)
    if (model := encoding_of(saved).file) is not None:
        is_bare = not isinstance(genome, LoadedNetwork) and data.keys() <= model.model_fields.keys()
        # Under the name of the world that has no rules, its sizes suggest no other.
        saved = SavedNetwork(saved.source, data | {"world": "own"}) if is_bare else saved
        data |= ports_data(read_network(saved, model)[1])
        if not is_bare and (world := world_of(saved, model)):
            data["world"] = world.name
    write_whole(
        Path(path), json.dumps(data, separators=(",", ":"), default=to_jsonable_python) + "\n"
    )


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


FOR_A_GRID_PROBLEM = (
    "arena",
    "task_weights",
    "tasks",
    "mixes",
    "network.updates_per_step",
    "descriptors",
)
FOR_A_GA = ("ga", "network.hidden", "network.link_density", "robots", "migration")
FOR_FORAGING = (
    "arena",
    "evaluation.mode",
    "evaluation.trials",
    "neat.population",
    "robots",
    "descriptors",
)
FOR_NEAT = ("neat", "robots", "migration", "links.objective")


def _condition(
    world: str, caller: str, task: str, settings: dict[str, Any], takes: tuple[str, ...]
) -> Condition:
    schema = Schema(CATALOGUE, CATALOGUE.world(world))
    model = schema.flat_model(schema.algorithms_of({}))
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
