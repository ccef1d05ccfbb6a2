"""Our problems and evolvers, with a study's settings as keywords.

Each function validates its keywords with the models that a study uses, and calls the same builder.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from jax.tree_util import Partial
from jaxtyping import Array

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.engine.rollout import Trials, WorldProblem, check_world, descriptors_of, trial_words
from mtevo_jax.evolvers.ga.algorithm import GeneticAlgorithm, tournament
from mtevo_jax.evolvers.ga.settings import GA
from mtevo_jax.evolvers.map_elites.algorithm import MapElites
from mtevo_jax.evolvers.map_elites.settings import MapElitesEvolver, MapElitesSettings
from mtevo_jax.evolvers.neat.algorithm import build_neat
from mtevo_jax.evolvers.neat.settings import NEATEvolver
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Model, explained, plain_key, validate, validate_part
from mtevo_jax.networks.custom import Bare
from mtevo_jax.networks.files import NetworkSettings
from mtevo_jax.networks.graph.settings import Graph
from mtevo_jax.networks.ports import Ports
from mtevo_jax.networks.team import TeamOf
from mtevo_jax.networks.threshold.settings import Threshold
from mtevo_jax.networks.vectors import RandomVectors, gaussian_mutation, uniform_crossover
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.study.condition import EvolverContext, EvolverSettings
from mtevo_jax.study.keys import Keys, nested, setting_fields
from mtevo_jax.study.settings import MAX_TRIALS, CommonSettings, IslandSettings, check_task
from mtevo_jax.worlds.common.settings import PerturbSettings, TeamSettings
from mtevo_jax.worlds.foraging import problem as foraging
from mtevo_jax.worlds.foraging.settings import SENSES, WHEELS, ForagingRules, ForagingWorld
from mtevo_jax.worlds.grid import setup as grid_setup
from mtevo_jax.worlds.grid.network import grid_ports
from mtevo_jax.worlds.grid.settings import GridWorld
from mtevo_jax.worlds.grid.suite import draw_suite
from mtevo_jax.worlds.maze.robots import problem_in
from mtevo_jax.worlds.maze.settings import MazeRules

M = TypeVar("M", bound=Model)


def key(seed: int) -> Array:
    """Make a random key of the kind that draws fastest on a CPU.

    Any other JAX key works wherever this one does.

    Args:
        seed: A whole number. The same seed always gives the same key.

    Returns:
        A JAX random key.
    """
    return named_key(seed)


def world_problem(
    world: Any,
    trials: int = 16,
    *,
    seed: int | None = 0,
    descriptors: bool = False,
    policy: Callable[..., Any] | None = None,
    perturb: Mapping[str, Any] | None = None,
) -> Problem:
    """Make a `Problem` of any world, such as the one in `examples/light.py`.

    A genome's scores are its means over some trials, which are the same for a whole population.
    All the trials run in one kernel. docs/extending.md says how to write a world.

    Args:
        world: An instance of the world's class.
        trials: The number of trials that score each genome.
        seed: The seed of the trials, which are then the same at every evaluation. With None, each
            evaluation has new trials and the problem is not deterministic.
        descriptors: Whether the scores have the world's descriptor, for MAP-Elites and novelty
            search.
        policy: `policy(genome, senses)` gives the actions, for genomes that are not networks.
        perturb: The keys of a study's `perturb` table, such as `{"sense_noise": 0.1}`.
            docs/robustness.md describes them.

    Returns:
        A `Problem` that takes any kind of network with an input for each sense and an output for
        each action.

    Raises:
        InputError: The world lacks a member, or `trials` or `perturb` is not valid.
    """
    check_world(world, getattr(world, "__name__", type(world).__name__))
    if type(trials) is not int or not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"trials should be a whole number from 1 to {MAX_TRIALS:,}.")
    if descriptors:
        descriptors_of(world)
    words = None if seed is None else trial_words(seed)
    settings = validate(PerturbSettings, dict(perturb or {}), "world_problem: perturb")
    if policy and settings.in_use:
        raise InputError("perturb needs networks, whose senses and actions have known ranges.")
    problem = WorldProblem(world, Trials(trials), words, has_descriptor=descriptors, policy=policy)
    return problem.perturbed(settings)


def grid_problem(
    task: str = "both",
    *,
    seed: int = 0,
    replicate: int = 0,
    updates_per_step: int = 1,
    descriptors: bool = False,
    **settings: Any,
) -> Problem:
    """Make the grid problem that one replicate of a study trains on.

    It scores any kind of network (threshold, graph, dense or CTRNN) that has 4 outputs, and 17
    inputs plus any senses of your own tasks. docs/model.md describes the tasks.

    Args:
        task: `"climb"`, `"avoid"`, `"both"`, or a name from `tasks` or `mixes`.
        seed: The study's seed.
        replicate: The replicate's number, from 0. With `seed` it decides the scenario.
        updates_per_step: How often a network is updated between two moves.
        descriptors: Whether its scores have a descriptor.
        **settings: The keys of the grid's `arena` and `task_weights` tables, without the table's
            name, such as `rows=30` or `scenario="fresh"`; also `tasks` and `mixes`.
            docs/settings.md lists them.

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
    table = _tables("grid_problem", settings, GridWorld, only="arena task_weights tasks mixes")
    grid, task = _read(GridWorld, table, "grid_problem"), plain_key(task)
    with explained("grid_problem"):
        check_task(task, list(grid.task_parts))
        grid.check_hill(task)
    suite = draw_suite(grid.arena, seed, replicate)
    updates = _updates(updates_per_step, "grid_problem")
    return grid_setup.training_problem(grid, suite, task, updates, descriptors)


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
    only = "ga hidden link_density robots migration"
    table = _tables("grid_ga", settings, GA, Threshold, IslandSettings, only=only)
    ga = _read(GA, table, "grid_ga")
    network = _read(Threshold, table | {"kind": "threshold"}, "grid_ga")
    islands = _islands(ga, network, table, "grid_ga")
    return ga.build(EvolverContext(network, grid_ports(inputs), islands, is_noisy=noisy)).evolver


def foraging_problem(
    task: str = "deliver", *, updates_per_step: int = 1, descriptors: bool = False, **settings: Any
) -> Problem:
    """Make the foraging problem of Heinerman et al., in which a robot brings pucks to a nest.

    It scores any kind of network (threshold, graph, dense or CTRNN) that has 11 inputs and 2
    outputs. Every trial has a fresh start, unless `mode="on-line"`. Then the population, of any
    size, is shared out among the `robots`, and each robot tries its controllers in turn.
    docs/foraging.md describes the world.

    Args:
        task: `"deliver"` or `"pick-up"`.
        updates_per_step: How often a network is updated in each step.
        descriptors: Whether its scores have a descriptor.
        **settings: The keys of foraging's `arena` table, such as `steps=500`; also `mode`,
            `trials`, `robots` and `perturb`, which is a dict. docs/settings.md lists them.

    Returns:
        A `Problem` that is not deterministic.

    Raises:
        InputError: The task or a setting is unknown, or a value is out of range.
    """
    caller, only = "foraging_problem", "arena evaluation.mode evaluation.trials robots"
    perturb, settings = {"perturb": settings.pop("perturb", {})}, {"mode": "fresh"} | settings
    table = _tables(caller, settings, ForagingWorld, IslandSettings, only=only) | perturb
    world, robots = _read(ForagingWorld, table, caller), _read(IslandSettings, table, caller).robots
    task = _read(ForagingRules, {"task": task}, caller).task
    updates = _updates(updates_per_step, caller)
    return foraging.training_problem(world, task, robots, updates, False, descriptors)


def maze_problem(
    maze: str | Path = "kheperax", *, updates_per_step: int = 1, **settings: Any
) -> Problem:
    """Make a maze, in which a two-wheeled robot finds its way among line segments.

    It scores any kind of network that has 2 outputs, and 5 inputs under Kheperax's rules or 10
    under Lehman and Stanley's. Its descriptor is where the robot ends, and its attribute
    `descriptors` gives the ranges of x and y. docs/maze.md describes the world.

    Args:
        maze: `"kheperax"`, `"medium"`, `"hard"`, or the path of a CSV file.
        updates_per_step: How often a network is updated in each step.
        **settings: The keys of the maze's `arena` table, such as `steps=1000`; also `perturb`,
            which is a dict. docs/settings.md lists them.

    Returns:
        A `Problem`. It is deterministic, unless `perturb` makes each evaluation a new trial.

    Raises:
        InputError: The maze or a setting is not valid.
    """
    table = {"maze": maze, "perturb": settings.pop("perturb", {}), "arena": settings}
    rules = _read(MazeRules, table, "maze_problem")
    return problem_in(rules, _updates(updates_per_step, "maze_problem"))


def neat_evolver(
    inputs: int = SENSES,
    outputs: int = WHEELS,
    *,
    spare_nodes: int = 22,
    objective: bool = False,
    **settings: Any,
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
        objective: Whether parents are picked by their Pareto front over the part scores.
        **settings: The keys of a study's `neat` table, such as `population=100` or
            `add_node_rate=0.05`; also `robots` and `migration`. docs/settings.md lists them.

    Returns:
        An `Evolver` whose genomes are graph networks.

    Raises:
        InputError: A setting is unknown, or a value is out of range.
    """
    caller, ports = "neat_evolver", Ports.numbered(inputs, outputs)
    table = _tables(caller, settings, NEATEvolver, IslandSettings, only="neat robots migration")
    neat, network = _read(NEATEvolver, table, caller), Graph(kind="graph")
    islands = _islands(neat, network, table, caller)
    context = EvolverContext(network, ports, islands, by_fronts=objective)
    return build_neat(neat, context, spare_nodes=spare_nodes).evolver


def network_decoder(
    kind: str, inputs: int, outputs: int, *, team_size: int | None = None, **settings: Any
) -> Any:
    """Make a decoder, which turns vectors of real numbers into networks of one kind and shape.

    With `Decoded`, it lets any evolver of vectors train networks on any of our problems.

    Args:
        kind: `"threshold"`, `"graph"`, `"dense"` or `"ctrnn"`.
        inputs: The number of a network's inputs: 17 in the grid, and 11 in foraging.
        outputs: The number of its outputs: 4 in the grid, and 2 in foraging.
        team_size: For a team in which each robot has its own network, the number of robots. A
            vector then holds all their networks. Leave it out for a shared controller.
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
    with explained("network_decoder"):
        if (model := CATALOGUE.network(kind)).file is None:
            raise ValueError(f"the kind {kind!r} is not a network")
    network = validate(model, {"kind": kind} | settings, "network_decoder", {"may_import": True})
    if size := validate(TeamSettings, {"size": team_size}, "network_decoder: team").size:
        network = TeamOf(kind=network, robots=size)
    return network.decoder(Ports.numbered(inputs, outputs))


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
    usual: dict[str, Any] = {"sample": RandomVectors(length), "select": tournament, "newcomers": 0}
    usual["crossover"] = Partial(uniform_crossover, rate=crossover_rate)
    usual["mutate"] = Partial(gaussian_mutation, rate=mutation_rate, sd=mutation_sd)
    return GeneticAlgorithm(size=population, **usual | operators)


def map_elites(
    ranges: Mapping[str, Sequence[float]] | Sequence[Sequence[float]],
    length: int | None = None,
    *,
    kind: str | None = None,
    inputs: int | None = None,
    outputs: int | None = None,
    **settings: Any,
) -> MapElites:
    """Make MAP-Elites, which keeps the fittest genome of each cell of a space of descriptors.

    It breeds vectors of a `length`, or else a `kind` of network. Threshold networks and growing
    graphs are bred as they are. Any other kind is bred as the vectors that `network_decoder` takes.
    docs/diversity.md gives every rule.

    Args:
        ranges: The low and high end of each dimension of the descriptor. Our problems have theirs
            as `descriptors`.
        length: The number of genes in a vector. The first are standard normal.
        kind: `"threshold"`, `"graph"`, `"dense"` or `"ctrnn"`, in place of a length.
        inputs: The number of such a network's inputs.
        outputs: The number of its outputs.
        **settings: The keys of a study's `map_elites` table, such as `grid=[50, 50]`, `cvt=500` or
            `batch=2048`, and those of that kind's `network` table. docs/settings.md lists them.

    Returns:
        A `MapElites`.

    Raises:
        InputError: A setting is unknown, or a value is out of range.

    Examples:
        >>> import mtevo_jax as mt
        >>> maze = mt.maze_problem("hard")
        >>> search = mt.map_elites(maze.descriptors, kind="graph", inputs=10, outputs=2, cvt=200)
        >>> search.cells.count
        200
    """
    if (length is None) == (kind is None) or (kind is None) != (None in (inputs, outputs)):
        raise InputError("map_elites takes a length, or else a kind with its inputs and outputs.")
    with explained("map_elites"):
        network: NetworkSettings
        if kind is None:
            network = _read(Bare, {"kind": "arrays", "genes": length}, "map_elites")
        else:
            network = _read(CATALOGUE.network(kind), settings | {"kind": kind}, "map_elites")
            settings = {k: v for k, v in settings.items() if k not in type(network).model_fields}
        spans = list(ranges.values() if isinstance(ranges, Mapping) else ranges)
        own = validate(MapElitesSettings, settings | {"ranges": spans}, "map_elites")
        own.check_network(network)
    context = EvolverContext(network, Ports.numbered(inputs or 0, outputs or 0))
    return MapElitesEvolver(map_elites=own).build(context).evolver


def _tables(caller: str, keywords: dict[str, Any], *models: type[Model], only: str) -> Any:
    """Sort keywords into their tables. `only` lists the keys and tables that the caller takes."""
    every = {key: field for model in models for key, field in setting_fields(model).items()}
    taken = {k: f for k, f in every.items() if {k, k.partition(".")[0]} & set(only.split())}
    with explained(caller):
        return nested({Keys(taken).full(key): value for key, value in keywords.items()})


def _read(model: type[M], table: dict[str, Any], caller: str) -> M:
    """Validate the keys of `table` that the model has."""
    return validate_part(model, table, caller, {"may_import": True})


def _updates(updates_per_step: int, caller: str) -> int:
    table = {"kind": "threshold", "updates_per_step": updates_per_step}
    return _read(Threshold, table, caller).updates


def _islands(
    evolver: EvolverSettings, network: NetworkSettings, table: Any, caller: str
) -> IslandSettings:
    """Read the settings of the islands, and check the evolver against them."""
    islands = _read(IslandSettings, table, caller)
    with explained(caller):
        evolver.check(CommonSettings.model_construct(**dict(islands)), network)
    return islands
