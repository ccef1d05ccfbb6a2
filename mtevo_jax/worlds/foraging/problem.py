"""Foraging as a Problem, on fresh trials or on-line, and a run that evolves foragers."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, Key

from mtevo_jax.core import draws
from mtevo_jax.core.arithmetic import at_least_32_bits
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Islands, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import choose, concatenate, count_rows, program, pytree, static, take
from mtevo_jax.core.seeds import named_words
from mtevo_jax.engine.problems import ProblemWrapper
from mtevo_jax.engine.rollout import KeyAt, Trials, WorldProblem, as_scores, rollout
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.control import check_fit
from mtevo_jax.networks.files import NetworkFile, ports_data
from mtevo_jax.networks.graph.network import Graphs
from mtevo_jax.results.records import Outcome
from mtevo_jax.runner.plan import FinalState, RunSetup
from mtevo_jax.worlds.foraging.forager import DESCRIPTORS, PLACE, Forager, State
from mtevo_jax.worlds.foraging.settings import PORTS, ForagingArena, ForagingRules, ForagingWorld

Presence = Bool[Array, " turns"]  # whether a robot has a controller to try in each turn
BATCH = 112  # trials of a saved network, in one call
SHARED = "test arena"  # names the seed of the trials that all conditions share


class OwnTrials(Trials):
    """Each controller gets trials of its own."""

    def labels(self, key: Key[Array, ""], genomes: int) -> Key[Array, "genomes trials"]:
        return draws.split(key, genomes * self.count).reshape(-1, self.count)

    def keys(self, key: Key[Array, ""], label: Key[Array, ""]) -> tuple[Key[Array, ""], KeyAt]:
        return label, lambda time: label


@pytree
class OnlineForaging(ProblemWrapper):
    """Each island is a robot that tries its controllers in turn. Its place is the state."""

    problem: WorldProblem
    robots: int = static(default=1)

    def init(self, key: Key[Array, ""]) -> State:
        keys = draws.split(key, self.robots)
        return jax.vmap(fuse(Forager.fresh_place), (None, 0))(self.problem.world, keys)

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: State) -> tuple[Scores, State]:
        check_fit(genomes, PORTS)
        generation = jax.vmap(_generation, (None, 0, 0, 0, 0))
        places, results = generation(self.problem, *self._by_robot(key, genomes, state))
        return _scores(Islands(count_rows(genomes), self.robots), results), places

    @staticmethod
    def evaluate_together(
        calls: list[tuple["OnlineForaging", Any, Graphs, State]],
    ) -> list[tuple[Scores, State]]:
        """Score batches of runs that differ in population or in robots, in one kernel."""
        graphs = [genomes for _, _, genomes, _ in calls]
        every_share = [Islands(own.node_count.shape[1], call.robots) for call, _, own, _ in calls]
        slots = max(own.node_slots for own in graphs), max(own.link_slots for own in graphs)
        turns = max(shares.present.shape[1] for shares in every_share)

        def lay_out(online: OnlineForaging, key: Array, genomes: Graphs, state: State) -> Any:
            keys, places, own, present = online._by_robot(key, genomes.with_slots(*slots), state)
            # An added turn holds the last genome again, and is marked as empty.
            source = np.minimum(np.arange(turns), present.shape[1] - 1)
            present = present[:, source] & (source == np.arange(turns))
            problem = jax.tree.map(lambda value: jnp.full(len(keys), value), online.problem)
            return problem, keys, places, take(own, np.s_[:, source]), present

        batches = [jax.vmap(lay_out)(*call) for call in calls]
        robots = concatenate(*jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batches))
        results, first, evaluated = jax.vmap(_generation)(*robots), 0, []
        for shares, (*_, present) in zip(every_share, batches, strict=True):
            runs, (count, own_turns) = len(present), shares.present.shape
            places, scores = take(results, first + np.arange(runs * count).reshape(runs, count))
            own = take(scores, np.s_[:, :, :own_turns])
            evaluated.append((jax.vmap(partial(_scores, shares))(own), places))
            first += runs * count
        return evaluated

    def _by_robot(self, key: Key[Array, ""], genomes: Genomes, state: State) -> tuple[Any, ...]:
        """Each robot's key, place and controllers, and which of those are present."""
        keys, shares = draws.split(key, self.robots), Islands(count_rows(genomes), self.robots)
        return keys, state, shares.spread(genomes), jnp.asarray(shares.present)


def _scores(shares: Islands, by_robot: Any) -> Scores:
    return as_scores(*jax.tree.map(at_least_32_bits, shares.gather(by_robot)))


def _try_in_turn(
    problem: WorldProblem, key: Key[Array, ""], place: State, genomes: Genomes, present: Presence
) -> tuple[State, Any]:
    """Run one robot's generation. It starts afresh after a trial that leaves it at a wall."""

    def try_next(place: State, turn: Any) -> tuple[State, Any]:
        key, genome, is_present = turn
        trial_key, restart_key = jax.random.split(key)
        own, driver, _ = problem.for_trial(trial_key, genome)
        world = own.world
        end, _ = rollout(world, driver, world.start_at(trial_key, place), lambda time: key)
        after = {name: end[name] for name in PLACE}
        at_a_wall = jnp.maximum(jnp.abs(end["x"]), jnp.abs(end["y"])) > world.restart_beyond
        afresh = world.fresh_place(restart_key) | {"puck_x": end["puck_x"], "puck_y": end["puck_y"]}
        return choose(is_present, choose(at_a_wall, afresh, after), place), own.results_of(end)

    return lax.scan(try_next, place, (jax.random.split(key, len(present)), genomes, present))


@jax.jit  # so that it is traced once, for batches of any size
def _generation(problem: WorldProblem, key: Array, place: State, *turns: Any) -> Any:
    return fuse(_try_in_turn, cost=turns[0].cost)(problem, key, place, *turns)


def training_problem(
    world: ForagingWorld, task: str, robots: int, updates: int, parts: bool, descriptors: bool
) -> Problem:
    forager, evaluation = Forager.of(world.arena, task, parts), world.evaluation
    problem = WorldProblem(forager, OwnTrials(evaluation.trials), None, updates, descriptors)
    problem = problem.perturbed(world.perturb)
    return OnlineForaging(problem, robots) if evaluation.mode == "on-line" else problem


class ForagingSetup(RunSetup):
    def prepare(self) -> None:
        world, condition, robots = self.world, self.condition, self.condition.common.island_count
        needs = condition.network.updates, condition.needs_parts, condition.needs_descriptors
        self.problems = [
            [training_problem(world, task, robots, *needs) for task in stage.tasks]
            for stage in condition.stages
        ]
        self.ports, self.descriptors = {0: PORTS}, DESCRIPTORS
        if world.evaluation.mode == "on-line":
            # A robot's trials follow one another, so a GPU has room for many runs' robots.
            self.lanes = robots
            if condition.growth is not None and not condition.needs_descriptors:
                self.shared_kernel = [tasks[0].problem for tasks in self.problems]

    def tests(self) -> dict[str, Any]:
        world, condition = self.world, self.condition
        own = self._test(world.arena, "retest", condition.name).perturbed(world.perturb)
        arena = {"test": self._test(world.test_arena, SHARED)} if world.test_arena else {}
        return {"retest": own} | arena

    def retests(self) -> list[Any]:
        return [self._test(self.world.arena, SHARED).perturbed(self.world.perturb)]

    def _test(self, arena: ForagingArena, *names: str) -> WorldProblem:
        forager = Forager.of(arena, self.condition.stages[-1].task)
        trials = OwnTrials(self.world.evaluation.retest_trials)
        words = named_words(self.seed, *names, self.replicate)[:2]
        return WorldProblem(forager, trials, words, self.condition.network.updates)

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        task: Any = self.condition.stages[stage].task
        rules = ForagingRules(task=task, arena=self.world.arena, perturb=self.world.perturb)
        own = ports_data(PORTS) | rules.model_dump(exclude_defaults=True)
        return self.condition.network.file_data(network) | own

    def mean(self, values: np.ndarray, is_valid: np.ndarray) -> float:
        return float(values.mean())

    def outcome(self, scores: dict[str, Any], final: FinalState) -> Outcome:
        labels = {"setting": self.world.setting, "robots": self.condition.common.island_count}
        last = {name: shortest(final.history[name][-1]) for name in ("best", "mean")}
        return Outcome(labels | last | scores, {}, {})


def fresh_scores(
    network: NetworkFile, rules: ForagingRules, trials: int, seed: int
) -> Int[np.ndarray, " trials"]:
    """A saved network's pucks in fresh trials. More trials begin with the same ones."""
    problem, genomes = _problem_for(network, rules), take(network.genome(), None)
    keys = (named_key(seed, "trials", first) for first in range(0, trials, BATCH))
    batches = [_each_trial(problem, key, genomes)["fitness"] for key in keys]
    return np.concatenate(jax.device_get(batches), axis=None)[:trials]


def evaluate(
    network: NetworkFile, rules: ForagingRules, trials: int = 1000, seed: int = 0
) -> dict[str, float]:
    pucks = fresh_scores(network, rules, trials, seed)
    return {"pucks": float(pucks.mean()), "sd": float(pucks.std(ddof=min(len(pucks) - 1, 1)))}


def replay(network: NetworkFile, rules: ForagingRules, seed: int = 0) -> Any:
    from mtevo_jax.worlds.foraging.drawing import replay_of  # training does not need matplotlib

    return replay_of(rules, trace(network, rules, seed))


def trace(network: NetworkFile, rules: ForagingRules, seed: int) -> dict[str, Any]:
    """One fresh trial's states and drawn settings, as lists with an entry for each moment."""
    key = named_key(seed, "replay")
    found = program(WorldProblem.record)(_problem_for(network, rules), key, key, network.genome())
    columns = jax.device_get({name: found.states[name] for name in (*PLACE, "score")})
    columns |= {name: np.full(len(columns["x"]), value) for name, value in found.settings.items()}
    floats = {name: v.astype(float).round(3) for name, v in columns.items() if v.dtype.kind == "f"}
    return {name: values.tolist() for name, values in (columns | floats).items()}


def _problem_for(network: NetworkFile, rules: ForagingRules) -> WorldProblem:
    forager = Forager.of(rules.arena, rules.task)
    return WorldProblem(forager, OwnTrials(BATCH), None, network.updates).perturbed(rules.perturb)


_each_trial = program(WorldProblem.each_trial)
