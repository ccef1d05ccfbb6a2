"""The grid as a Problem, on a fixed scenario or fresh ones, and a saved network's scores there."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.arithmetic import divide
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import program, pytree, static, take
from mtevo_jax.engine.problems import ProblemWrapper
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import nearest
from mtevo_jax.kernel.fusing import fuse, fuse_whole
from mtevo_jax.networks.control import Driver, check_fit
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.networks.ports import Port, Ports, ranges_of
from mtevo_jax.networks.threshold.network import Circuit, ThresholdNetworks, build_circuits, pack
from mtevo_jax.worlds.grid.network import MOTORS, STEPS, GridRules, Network, grid_ports
from mtevo_jax.worlds.grid.robot import BLOCK, DANGER_BLOCK, Arena, Walk, build_arena, walk
from mtevo_jax.worlds.grid.scenario import NEEDS_A_HILL, Scenario
from mtevo_jax.worlds.grid.tasks import Task, make_task

T = TypeVar("T")
Keep = Callable[[Task, Arena, Walk], T]  # what is kept of an episode
Recording = Bool[np.ndarray, "episodes steps neurons"]

# The mean move in a step, over all of a network's episodes.
DESCRIPTORS = (Port("east", -1.0), Port("south", -1.0))


@pytree
class GridProblem:
    """The grid as a Problem. With `fused` off, the same rules run under plain `vmap`."""

    arena: Arena
    task: Task
    updates_per_step: int = static(default=1)
    fused: bool = static(default=True)
    silent_inputs: int = static(default=0)  # the first ones, which are off all over the arena
    has_descriptor: bool = static(default=False)

    deterministic, descriptors = True, ranges_of(DESCRIPTORS)

    @property
    def ports(self) -> Ports:
        return grid_ports(self.arena.inputs)

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        return self.score(genomes), None

    def each_trial(self, key: Key[Array, ""], genomes: Genomes) -> dict[str, Array]:
        """Score a champion. The whole scenario counts as one trial."""
        scores = self.score(genomes)
        return take(scores.parts | {"fitness": scores.fitness}, np.s_[:, None])

    def score(self, networks: Genomes) -> Scores:
        if not self.has_descriptor:
            return self.task.score(self.observe(networks, _summary))
        summaries, moves = self.observe(networks, _summary_and_moves)
        steps = jnp.float32(moves.shape[1] * self.task.steps)
        drift = divide(moves.sum(axis=1, dtype=jnp.int32).astype(jnp.float32), steps)
        return replace(self.task.score(summaries), descriptor=drift)

    def observe(self, networks: Genomes, keep: Keep[T]) -> T:
        """Walk every network on every episode, and return what `keep` makes of each walk."""
        arena = self.arena
        rules = _fused_episode if self.fused else _episode
        episode: Callable[..., T] = partial(rules, keep, self.updates_per_step, self.task, arena)
        episodes = jax.vmap(jax.vmap(episode, (None, 0, 0)), (0, None, None))

        check_fit(networks, self.ports)
        if not isinstance(networks, ThresholdNetworks):
            return episodes(networks, arena.start_layouts, arena.start_cells)

        def everyone(width: int) -> T:
            circuits = build_circuits(networks, width, self.silent_inputs)
            return episodes(circuits, arena.start_layouts, arena.start_cells)

        # A CPU's vector holds more robots the narrower their words are. A GPU's are all 32 bits.
        on_a_cpu = partial(everyone, 8 if networks.sources < 256 else 16)
        return jax.lax.platform_dependent(cpu=on_a_cpu, default=partial(everyone, 32))


def _summary(task: Task, arena: Arena, walk: Walk) -> Any:
    return task.summarise(arena, walk)


def _summary_and_moves(task: Task, arena: Arena, walk: Walk) -> tuple[Any, Array]:
    """The moves are its net steps to the east and to the south, however often it wrapped around."""
    motors = walk.fired[:, -MOTORS:].sum(axis=0, dtype=jnp.int32)
    summary = task.summarise(arena, walk)
    return summary, motors.reshape(2, 2).sum(axis=1, dtype=jnp.int32) - walk.steps


def _episode(
    keep: Keep[T], updates: int, task: Task, arena: Arena, network: Genomes, *episode: Array
) -> T:
    """Walk one network from an episode's layout and start."""
    if not isinstance(network, Circuit):
        network = Driver.of(network, grid_ports(arena.inputs), updates)
    layout, start = episode
    return keep(task, arena, walk(arena, network, layout, start, task.steps, updates))


# Under `jit` it is traced once, for batches of any size.
_fused_episode = jax.jit(fuse(_episode), static_argnums=(0, 1))


@pytree
class FreshGrid(ProblemWrapper):
    """Draws a danger layout and a start for each episode, on `problem`'s bare ground.

    The hill need not move: the arena is a torus, and a robot does not know where it is.
    """

    problem: GridProblem
    danger_share: ScalarLike
    episodes: int = static()

    deterministic = False

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        return replace(self.problem, arena=self.draw(key)).score(genomes), None

    @fuse_whole
    def draw(self, key: Key[Array, ""]) -> Arena:
        """Draw the episodes.

        Each cell but the start is dangerous with probability `danger_share`.
        """
        ground, (rows, columns) = self.problem.arena, self.problem.arena.shape
        cells = rows * columns
        random_words = draws.words(key, self.episodes, 1 + -(-cells // 2))
        start = draws.below(random_words[:, 0], cells)
        chance = jnp.concatenate(draws.halves(random_words[:, 1:]), axis=1)[:, :cells]
        danger = (chance < jnp.float32(self.danger_share)) & (jnp.arange(cells) != start[:, None])

        wrapped = jnp.pad(danger.reshape(-1, rows, columns), [(0, 0), (1, 1), (1, 1)], "wrap")
        readings = jnp.asarray(ground.readings)
        for (top, left), bit in zip(BLOCK, DANGER_BLOCK, strict=True):
            near = wrapped[:, top : top + rows, left : left + columns]
            readings |= near.astype(jnp.uint32) << bit
        layouts = jnp.arange(self.episodes, dtype=jnp.int32)
        starts = jnp.stack(jnp.divmod(start, columns), axis=1)
        return replace(ground, readings=readings, start_layouts=layouts, start_cells=starts)


# A saved network on a scenario


def evaluate(network: NetworkFile, rules: GridRules, **options: Any) -> dict[str, Any]:
    return score_saved(network, *_scenario_and_task(**options), rules)


def replay(network: NetworkFile, rules: GridRules, **options: Any) -> Any:
    from mtevo_jax.worlds.grid.drawing import GridReplay  # training does not need matplotlib

    scenario, task = _scenario_and_task(**options)
    found = score_saved(network, scenario, task, rules)
    title = f"{task}: quality {found['quality']:.4f}"
    return GridReplay(scenario, np.array(found["paths"])).replay(title)


def _scenario_and_task(scenario: Path | None = None, task: str = "") -> tuple[Scenario, str]:
    """Read the options of `mtevo evaluate` and `mtevo replay`."""
    if scenario is None or task not in STEPS:
        remedy = "Give a scenario file after it, and --task climb, avoid or both."
        raise InputError(f"this is a grid network. {remedy}")
    if not (loaded := Scenario.load(scenario)).suits(task):
        raise InputError(f"{scenario}: {NEEDS_A_HILL.format(task)}.")
    return loaded, task


def score_saved(
    network: NetworkFile, scenario: Scenario, task: str, rules: GridRules | None = None
) -> dict[str, Any]:
    """Score a network under the rules that it was evolved under. A `Network` holds its own.

    Gives the `quality`, each part, and `paths`: each episode's rows and columns, from the start on.
    """
    problem = problem_for(network, scenario, task, rules)
    scores, cells = jax.device_get(_score_and_walk(problem, network.genome()))
    parts = {name: shortest(scores.parts[name]) for name in sorted(scores.parts, reverse=True)}
    paths = np.stack(np.divmod(cells, scenario.shape[1]), axis=-1)
    return {"quality": shortest(scores.fitness), **parts, "paths": paths.tolist()}


def record_states(network: Network, scenario: Scenario, task: str = "both") -> Recording:
    """Record which of a network's neurons fire as its robot walks.

    Args:
        network: The network to record.
        scenario: The scenario whose episodes it walks.
        task: `"climb"`, `"avoid"` or `"both"`, which sets the number of steps.

    Returns:
        Whether each neuron fired before each move, as episodes x steps x neurons. The hidden
        neurons come first, and then the outputs.
    """
    return np.asarray(_record(problem_for(network, scenario, task), to_genomes(network)))


def problem_for(
    network: NetworkFile, scenario: Scenario, task: str, rules: GridRules | None = None
) -> GridProblem:
    rules = rules or (network if isinstance(network, GridRules) else GridRules())
    if task not in STEPS:
        raise InputError(f"there is no task {task!r}. {nearest(task, list(STEPS))}")
    scenario.check_suits(task)
    # The senses of a user's own tasks are off, as they are in a stage of this task.
    arena = replace(build_arena(scenario), inputs=rules.inputs)
    return GridProblem(arena, make_task(task, rules.task_weights), network.updates)


def to_genomes(*networks: Network) -> ThresholdNetworks:
    weights = np.array([network.weights for network in networks])
    return pack(weights, np.array([network.thresholds for network in networks]))


@program
def _score_and_walk(problem: GridProblem, network: Genomes) -> tuple[Scores, Array]:
    summaries, cells = problem.observe(
        take(network, None), lambda task, arena, walk: (_summary(task, arena, walk), walk.cells)
    )
    return take(problem.task.score(summaries), 0), cells[0]


@program
def _record(problem: GridProblem, genome: ThresholdNetworks) -> Array:
    return problem.observe(genome, lambda task, arena, walk: walk.fired)[0]
