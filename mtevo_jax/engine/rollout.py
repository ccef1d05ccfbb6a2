"""Run a controller in a world, and score a population on trials of a world.

A world is a pytree with `senses`, `actions`, `steps`, `start`, `sense`, `step` and `score`, and
perhaps `done`, `team`, `descriptors`, `describe` and `draw`. docs/extending.md describes each. Our
worlds and users' worlds both run through this module.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float32, Int32, Key, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core import pytree as trees
from mtevo_jax.core.arithmetic import at_least_32_bits, ordered_mean
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import choose, concatenate, copied, count_rows, pytree, static, take
from mtevo_jax.core.seeds import named_words
from mtevo_jax.engine.perturbations import Perturbations, PerturbedDriver, with_settings
from mtevo_jax.engine.teams import TeamDriver, team_of
from mtevo_jax.inputs.errors import ConformanceError, demanding, named_with_line, result_of
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.control import Driver, check_fit
from mtevo_jax.networks.files import MAX_NEURONS
from mtevo_jax.networks.ports import MAX_DIMENSIONS, Port, Ports, declared_ports, ports_of_problem

MEMBERS = ("senses", "actions", "steps", "start", "sense", "step", "score")
MAX_STEPS = 1_000_000

KeyAt = Callable[[Int32[Array, ""]], Key[Array, ""]]  # gives the key of each step


class Trace(NamedTuple):
    """What happened in a trial. After the trial is done, its last state repeats."""

    states: Any  # from the start on, so one more than there are steps
    memories: Any  # the controller's, before each step
    senses: Any
    actions: Any
    steps: Int32[Array | np.ndarray, "*trials"]  # that ran
    settings: Any = None  # of the world, that were drawn for this trial


def rollout(
    world: Any, driver: Any, state: Any, key_at: KeyAt, *, record: bool = False
) -> tuple[Any, Trace | None]:
    """Run one trial from that state. Returns the last state, and with `record` the trace."""

    @partial(jax.jit, inline=True)  # traced once, though the dtypes are found first
    def step(now: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, Any]]:
        time, state, memory = now
        senses = result_of(world.sense, state)
        senses = senses if isinstance(driver, _Policy) else _sense_numbers(world, senses)
        actions, memory = driver.act(senses, memory)
        later = result_of(world.step, key_at(time), copied(state), actions)
        shapes = jax.tree.map(jnp.shape, state)
        with _expecting(world.step, f"a state with the same keys and shapes as before, {shapes}"):
            chex.assert_trees_all_equal_shapes(state, jax.tree.map(jnp.asarray, later))
        return (time + 1, later, memory), (senses, actions)

    def continues(now: tuple[Any, ...]) -> Bool[Array, ""]:
        is_done = jnp.asarray(result_of(world.done, now[1]))
        with _expecting(world.done, "one boolean"):
            chex.assert_rank(is_done, 0)
            chex.assert_type(is_done, bool)
        return (now[0] < world.steps) & ~is_done

    def advance(now: tuple[Any, ...], _: None = None) -> tuple[Any, Any]:
        later, signals = step(now)
        later = trees.cast_like(now, later)
        if not record:
            return later, None
        return choose(continues(now), later, now) if can_end_early else later, (*now[1:], *signals)

    can_end_early = callable(getattr(world, "done", None))
    start = jnp.int32(0), state, driver.at_rest()
    start = trees.with_loop_dtypes(lambda now: step(now)[0], start)
    if can_end_early and not record:
        return lax.while_loop(continues, lambda now: advance(now)[0], start)[1], None
    (steps, end, _), records = lax.scan(advance, start, length=world.steps)
    if not record:
        return end, None
    states, memories, senses, actions = records
    return end, Trace(concatenate(states, take(end, None)), memories, senses, actions, steps)


@dataclass(frozen=True)
class Trials:
    """How many trials score a genome, and how their keys derive from an evaluation's key.

    By default all genomes get the same trials, and more trials begin with the same ones.
    """

    count: int = 1

    def labels(self, key: Key[Array, ""], genomes: int) -> Array:
        """What tells the trials apart: a vector, or a row for each genome if they differ."""
        return jnp.arange(self.count, dtype=jnp.int32)

    def keys(self, key: Key[Array, ""], label: Array) -> tuple[Key[Array, ""], KeyAt]:
        """One trial's key for `start`, and its keys for `step`."""
        start_key, steps_key = jax.random.split(jax.random.fold_in(key, label))
        return start_key, partial(jax.random.fold_in, steps_key)


class _Policy(NamedTuple):
    """Drives with a user's function of a genome and the senses. It has no memory."""

    function: Callable[..., Any]
    genome: Genomes

    def at_rest(self) -> None:
        return None

    def act(self, senses: Any, memory: None) -> tuple[Any, None]:
        return result_of(self.function, self.genome, senses), None


@pytree
class WorldProblem:
    """Scores each genome by its mean over trials of a world. All the trials run in one kernel."""

    world: Any
    trials: Trials = static()
    # The key of trials that are the same at every evaluation. With None they are new each time.
    words: UInt32[np.ndarray | Array, "2"] | None = None
    updates: int = static(default=1)  # of the network, in each step
    has_descriptor: bool = static(default=False)
    policy: Callable[..., Any] | None = static(default=None)
    perturbations: Perturbations | None = None

    @property
    def deterministic(self) -> bool:
        return self.words is not None

    @property
    def ports(self) -> Ports:
        """What the networks' inputs and outputs stand for, as their files state it."""
        return ports_of_problem(self.world) or ports_of(self.world)

    @property
    def descriptors(self) -> Any:
        return self.world.descriptors

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        def mean(values: Array) -> Array:
            if self.trials.count == 1:
                return at_least_32_bits(values[:, 0])
            return ordered_mean(values.swapaxes(0, 1), self.trials.count)

        return as_scores(*jax.tree.map(mean, self._results(key, genomes))), None

    def each_trial(self, key: Key[Array, ""], genomes: Genomes) -> dict[str, Array]:
        """The fitness and the part scores by name, with axes of genomes and trials."""
        return self._results(key, genomes)[0]

    def record(self, key: Key[Array, ""], label: Array, genome: Genomes) -> Trace:
        """Run one trial, and keep all that happens. The world's `steps` must not be traced."""
        return fuse(partial(self.trial, record=True))(key, label, genome)

    def perturbed(self, settings: Any) -> "WorldProblem":
        """Apply a study's `perturb` table."""
        return replace(self, perturbations=Perturbations.of(settings, self.world))

    def for_trial(self, key: Key[Array, ""], genome: Genomes) -> tuple["WorldProblem", Any, Any]:
        """The problem with one trial's world, the driver, and the settings that were drawn."""
        team, sizes = team_of(self.world), self.perturbations
        if self.policy is None:
            driver_of: Any = partial(Driver.of, ports=ports_of(self.world), updates=self.updates)
        else:
            driver_of = partial(_Policy, self.policy)
        driver = TeamDriver.of(genome, driver_of, team.size) if team else driver_of(genome)
        if sizes is None:
            return self, driver, {}
        drawn, robots = sizes.drawn(key), (team.size,) if team else ()
        idle = getattr(self.world, "idle_action", 0.0)
        driver = PerturbedDriver(driver, sizes, ports_of(self.world), key, robots, idle)
        return replace(self, world=with_settings(self.world, drawn)), driver, drawn

    def results_of(self, end: Any) -> tuple[dict[str, Array], Array | None]:
        """The scores by name of a trial's last state, and any descriptor."""
        world = self.world
        given = result_of(world.score, end)
        scores = dict(given) if isinstance(given, Mapping) else {"fitness": given}
        with _expecting(world.score, "one number, or a dict of numbers with 'fitness' among them"):
            scores = {name: jnp.asarray(score) for name, score in scores.items()}
            chex.assert_rank([scores.get("fitness", jnp.zeros(0)), *scores.values()], 0)
        if not self.has_descriptor:
            return scores, None
        return scores, _numbers(world.describe, result_of(world.describe, end), world.descriptors)

    def _results(self, key: Key[Array, ""], genomes: Genomes) -> tuple[dict[str, Array], Any]:
        if self.policy is None:
            check_fit(genomes, ports_of(self.world))
        key = key if self.words is None else draws.from_words(self.words)
        labels = self.trials.labels(key, count_rows(genomes))
        # Under `jit` the trial is traced once for all batches, but its fields must be arrays.
        is_traced = all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(self))
        trial = partial(_jitted_trial if is_traced else _trial, labels.shape[-1] == labels.size > 1)
        axis = 0 if labels.ndim == 2 else None
        return jax.vmap(jax.vmap(partial(trial, self, key), (0, None)), (axis, 0))(labels, genomes)

    def trial(self, key: Array, label: Array, genome: Genomes, record: bool = False) -> Any:
        """One trial's results, or with `record` its trace."""
        start_key, key_at = self.trials.keys(key, label)
        own, driver, drawn = self.for_trial(start_key, genome)
        start = result_of(own.world.start, start_key)
        end, trace = rollout(own.world, driver, start, key_at, record=record)
        return trace._replace(settings=drawn) if trace else own.results_of(end)


def _trial(shared: bool, problem: WorldProblem, key: Array, label: Array, genome: Genomes) -> Any:
    """Run a trial in a kernel. Shared trials already run side by side, so they need no cost."""
    cost = None if shared or problem.policy else genome.cost
    return fuse(WorldProblem.trial, cost=cost)(problem, key, label, genome)


_jitted_trial = jax.jit(_trial, static_argnums=0)


def as_scores(named: Mapping[str, Array], descriptor: Array | None = None) -> Scores:
    parts = {name: values for name, values in named.items() if name != "fitness"}
    return Scores(named["fitness"], parts, descriptor)


def trial_words(seed: int) -> UInt32[np.ndarray, "2"]:
    """The key of that seed's trials, as words."""
    return named_words(seed, "trials")[:2]


def check_world(world: Any, name: str) -> None:
    """Check a user's world as far as is possible without tracing it."""
    if isinstance(world, type):
        raise ConformanceError(f"{name} is a class. Give an instance, {name}(...).")
    if missing := [member for member in MEMBERS if not hasattr(world, member)]:
        raise ConformanceError(f"{name} lacks {', '.join(missing)}, which a world needs.")
    if any(leaf is world for leaf in jax.tree.leaves(world)):
        raise ConformanceError(f"{name} is not a pytree. Decorate its class with @mt.pytree.")
    steps = jax.tree.map(lambda _: None, world).steps
    if type(steps) is not int or not 1 <= steps <= MAX_STEPS:
        wanted = f"a whole number from 1 to {MAX_STEPS:,}: a plain class attribute, or mt.static()"
        raise ConformanceError(f"the steps of {name} should be {wanted}.")
    ports_of(world)
    team_of(world)


def ports_of(world: Any) -> Ports:
    name = type(world).__name__
    senses = declared_ports(world.senses, f"{name}.senses", MAX_NEURONS)
    return Ports(senses, declared_ports(world.actions, f"{name}.actions", MAX_NEURONS))


def descriptors_of(world: Any) -> tuple[Port, ...]:
    name = type(world).__name__
    members = {
        "descriptors": "a dict descriptors of ranges",
        "describe": "a method describe(state)",
    }
    if wanted := " and ".join(text for key, text in members.items() if not hasattr(world, key)):
        raise ConformanceError(f"the evolver needs a descriptor. Give {name} {wanted}.")
    return declared_ports(world.descriptors, f"{name}.descriptors", MAX_DIMENSIONS)


def _sense_numbers(world: Any, senses: Any) -> Float32[Array, "*robots senses"]:
    """Flatten what `sense` gave into a number for each sense, in a row for each robot of a team."""
    numbers = partial(_numbers, world.sense, names=[port.name for port in ports_of(world).senses])
    if (team := team_of(world)) is None:
        return numbers(senses)
    with _expecting(world.sense, "a row for each robot of its team"):
        chex.assert_tree_shape_prefix(jax.tree.map(jnp.asarray, senses), (team.size,))
    return jax.vmap(numbers)(senses)


def _numbers(method: Any, given: Any, names: Collection[str]) -> Float32[Array, " names"]:
    """Flatten what a world's method gave into a number for each name, in their order."""
    if isinstance(given, Mapping):
        given = [given[name] for name in names] if given.keys() == set(names) else []
    values = [jnp.ravel(jnp.asarray(leaf, jnp.float32)) for leaf in jax.tree.leaves(given)]
    numbers = jnp.concatenate(values or [jnp.zeros(0)])
    listed = ", ".join(map(str, list(names)[:20]))
    with _expecting(method, f"{len(names)} numbers, one for each of {listed}, not {numbers.size}"):
        chex.assert_shape(numbers, (len(names),))
    return numbers


def _expecting(method: Any, wanted: str) -> AbstractContextManager[None]:
    """Turn a failed assertion about a method's result into a `ConformanceError`."""
    return demanding(f"{named_with_line(method)} should give {wanted}.")
