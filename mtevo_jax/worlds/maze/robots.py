"""A two-wheeled robot in a maze under two sets of rules, and a run that evolves one."""

import json
import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float32, Key

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.pytree import choose, program, pytree, static, take
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.engine.rollout import Trials, WorldProblem, trial_words
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.networks.ports import Port
from mtevo_jax.results.records import Outcome
from mtevo_jax.runner.plan import FinalState, RunSetup
from mtevo_jax.worlds.common.geometry import SLACK, Walls, bumpers, direction, survey, wrapped
from mtevo_jax.worlds.maze.settings import GOAL_RADIUS, KHEPERAX, LEHMAN, PORTS, RADIUS, MazeRules

State = dict[str, Array]
SIGHT = {KHEPERAX: 0.2, LEHMAN: 100}  # the range of a ray
QD_OFFSET_A_STEP = 0.002  # Kheperax's 0.5 for 250 steps
TOP_TRAVEL = 0.025  # of one of Kheperax's wheels, in a step
TOP_RATE = 3  # of Lehman's robot, in a step: degrees of turn, and units of length
LEAST_FITNESS = 0.1
MAX_ENDS = 5000  # that a run stores, of a larger population


@pytree
class Robot:
    walls: Walls
    first_pose: dict[str, ArrayLike]  # x, y and the heading in radians
    descriptors: dict[str, Any]  # the ranges of x and y
    steps: int = static()


@pytree
class Kheperax(Robot):
    """The rules of Grillotti and Cully (2023). Fitness is minus the energy that the wheels use."""

    no_hit: ArrayLike

    senses, actions = PORTS[KHEPERAX].senses, PORTS[KHEPERAX].actions

    def start(self, key: Key[Array, ""]) -> State:
        """A maze whose start touches a wall is refused, so no bumper is pressed."""
        pose = jax.tree.map(jnp.asarray, self.first_pose)
        released = {"is_stuck": jnp.array(False), "bumpers": jnp.full(2, -1, jnp.float32)}
        return self._looking(pose, pose) | released | {"energy": jnp.float32(0)}

    def sense(self, state: State) -> Float32[Array, "5"]:
        return jnp.concatenate([state["ranges"], state["bumpers"]])

    def step(self, key: Key[Array, ""], state: State, actions: Float32[Array, "2"]) -> State:
        """Walls are felt at the old pose, so a robot may end a move inside one. It then sticks."""
        pose, is_stuck = {name: state[name] for name in self.first_pose}, state["is_touching"]

        def feel() -> Array:
            place, facing = (pose["x"], pose["y"]), direction(pose["heading"])
            pressed = bumpers(self.walls, place, facing, RADIUS[KHEPERAX])
            return jnp.where(jnp.stack(pressed), jnp.float32(1), -1)

        # Its bumpers change only once, which spares the other steps a look at every wall.
        pressed = lax.cond(is_stuck & ~state["is_stuck"], feel, lambda: state["bumpers"])
        left, right = actions * TOP_TRAVEL
        energy = state["energy"] + (left * left + right * right)
        later = self._looking(choose(is_stuck, pose, _along_an_arc(pose, left, right)), pose)
        return later | {"is_stuck": is_stuck, "bumpers": pressed, "energy": energy}

    def score(self, state: State) -> Float32[Array, ""]:
        return 0 - state["energy"]  # never -0.0

    def describe(self, state: State) -> Float32[Array, "2"]:
        """Its place before the last step."""
        return state["last_place"]

    def _looking(self, pose: State, last: State) -> State:
        """Add what its rays read and whether it touches a wall, from one pass over the walls."""
        x, y, sight = pose["x"], pose["y"], SIGHT[KHEPERAX]
        distances, squared = survey(self.walls, (x, y), direction(pose["heading"]), (-45, 0, 45))
        # A step can end right on a wall, which every ray then meets at once.
        slack = 2 * SLACK * (jnp.abs(x) + jnp.abs(y) + sight)
        rays = jnp.where(squared <= slack * slack, 0, jnp.stack(distances))
        return pose | {
            "ranges": jnp.where(rays <= sight, rays, self.no_hit),
            "is_touching": squared < RADIUS[KHEPERAX] ** 2,
            "last_place": jnp.stack([last["x"], last["y"]]),
        }


def _along_an_arc(pose: State, left: Float32[Array, ""], right: Float32[Array, ""]) -> State:
    half_turn = (right - left) * (0.5 / (2 * RADIUS[KHEPERAX]))
    # sin(a) / a by its series, which is good to a float32's last bit for any turn of one step.
    squared, chord = half_turn * half_turn, jnp.float32(1)
    for divisor in (72, 42, 20, 6):
        chord = 1 - squared * (1 / divisor) * chord
    travel, (east, north) = (left + right) * 0.5 * chord, direction(pose["heading"] + half_turn)
    heading = wrapped(pose["heading"] + 2 * half_turn)
    return {"x": pose["x"] + travel * east, "y": pose["y"] + travel * north, "heading": heading}


@pytree
class Lehman(Robot):
    """The rules of Lehman and Stanley (2011). Fitness falls with the last distance to the goal."""

    goal: tuple[ArrayLike, ArrayLike]
    top_fitness: ArrayLike
    is_disabled_by_walls: bool = static()

    senses, actions = PORTS[LEHMAN].senses, PORTS[LEHMAN].actions
    idle_action = 0.5

    def start(self, key: Key[Array, ""]) -> State:
        """The state's `rates` are its rate of turn and its speed."""
        at_rest = {"rates": jnp.zeros(2, jnp.float32), "is_disabled": jnp.array(False)}
        return jax.tree.map(jnp.asarray, self.first_pose) | at_rest

    def sense(self, state: State) -> Float32[Array, "10"]:
        (cos, sin), sight = direction(state["heading"]), SIGHT[LEHMAN]
        place, angles = (state["x"], state["y"]), (-90, -45, 0, 45, 90, 180)
        distances = jnp.stack(survey(self.walls, place, (cos, sin), angles)[0])
        east, north = self.goal[0] - state["x"], self.goal[1] - state["y"]
        ahead, left = east * cos + north * sin, north * cos - east * sin
        # A quarter includes the bearing at which it begins, but not that at which it ends. A goal
        # on a border is turned a little past it, so that rounding cannot put it in the wrong one.
        ahead, left = ahead - SLACK * left, left + SLACK * ahead
        quarters = [
            (left >= -ahead) & (left < ahead),
            (left >= ahead) & (left > -ahead),
            (left <= -ahead) & (left > ahead),
            (left <= ahead) & (left < -ahead),
        ]
        readings = jnp.where(distances < sight, distances * (1 / sight), 1)
        return jnp.concatenate([readings, jnp.stack(quarters).astype(jnp.float32)])

    def step(self, key: Key[Array, ""], state: State, actions: Float32[Array, "2"]) -> State:
        """A move into a wall is dropped, but the turn is kept."""
        cos, sin = direction(state["heading"])
        turn, speed = rates = jnp.clip(state["rates"] + (actions - 0.5), -TOP_RATE, TOP_RATE)
        place = state["x"] + speed * cos, state["y"] + speed * sin
        _, squared_clearance = survey(self.walls, place, (cos, sin))
        is_held = (squared_clearance < RADIUS[LEHMAN] ** 2) | state["is_disabled"]
        x, y = choose(is_held, (state["x"], state["y"]), place)
        pose = {"x": x, "y": y, "heading": wrapped(state["heading"] + turn * (math.pi / 180))}
        return pose | {"rates": rates, "is_disabled": is_held & self.is_disabled_by_walls}

    def done(self, state: State) -> Bool[Array, ""]:
        return self._squared_distance(state) < GOAL_RADIUS**2

    def score(self, state: State) -> Float32[Array, ""]:
        distance = jnp.sqrt(self._squared_distance(state))
        return jnp.maximum(self.top_fitness - distance, LEAST_FITNESS)

    def describe(self, state: State) -> tuple[Array, Array]:
        return state["x"], state["y"]

    def _squared_distance(self, state: State) -> Float32[Array, ""]:
        east, north = self.goal[0] - state["x"], self.goal[1] - state["y"]
        return east * east + north * north


def problem_in(rules: MazeRules, updates: int = 1) -> WorldProblem:
    """Only perturbations make a maze random. Without them, any key gives the same trial."""
    maze, heading = rules.maze, math.remainder(math.radians(rules.heading), math.tau)
    (x, y, heading), (across, up) = np.array([*maze.start, heading], np.float32), maze.extent
    walls, pose = Walls.of(maze.walls, SIGHT[rules.rules]), {"x": x, "y": y, "heading": heading}
    shared: tuple[Any, Any, Any, int] = walls, pose, {"x": across, "y": up}, rules.steps
    world: Robot = Kheperax(*shared, np.float32(rules.no_hit))
    if maze.goal and rules.has_a_goal:
        goal_x, goal_y, top = np.array([*maze.goal, rules.top_fitness], np.float32)
        world = Lehman(*shared, (goal_x, goal_y), top, bool(maze.is_disabled_by_walls))
    words = None if rules.perturb.is_random else np.zeros(2, np.uint32)
    return WorldProblem(world, Trials(), words, updates, True).perturbed(rules.perturb)


def evaluate(network: NetworkFile, rules: MazeRules) -> dict[str, Any]:
    """A network's scores, and its path: x, y and the heading at each moment."""

    @program
    def run(problem: WorldProblem, genome: Genomes) -> Any:
        states = problem.record(named_key(0), jnp.int32(0), genome).states
        return states, fuse(problem.results_of)(take(states, -1))

    problem = problem_in(rules, network.updates)
    states, (scores, end) = jax.device_get(run(problem, network.genome()))
    x, y = map(shortest, end)
    found = {"fitness": shortest(scores["fitness"]), "x": x, "y": y}
    if rules.has_a_goal:
        found["solved"] = int(scores["fitness"] >= rules.solving_fitness)
    path = np.column_stack([states["x"], states["y"], states["heading"]])
    return found | {"descriptor": [x, y], "path": path.astype(str).astype(float).tolist()}


def replay(network: NetworkFile, rules: MazeRules) -> Any:
    from mtevo_jax.worlds.maze.drawing import replay_of  # training does not need matplotlib

    return replay_of(rules, evaluate(network, rules))


class MazeSetup(RunSetup):
    def prepare(self) -> None:
        condition, stages, self._rules = self.condition, self.condition.stages, self.world.by_task
        self._last = last = self._rules[stages[-1].task]
        name = "fresh" if condition.measures.is_noisy else "train"
        self.problems = [[self._problem(task, name) for task in stage.tasks] for stage in stages]
        self.ports = {0: last.ports}
        self.qd_offset = 0.0 if last.has_a_goal else QD_OFFSET_A_STEP * last.steps
        # The descriptor's ranges cover all the mazes that it trains in.
        extents = np.array([self._rules[task].maze.extent for task in condition.common.trained_on])
        lows, highs = extents.min(axis=(0, 2)).tolist(), extents.max(axis=(0, 2)).tolist()
        self.descriptors = tuple(map(Port, "xy", lows, highs))

    def _problem(self, task: str | None, name: str) -> WorldProblem:
        problem = problem_in(self._rules[task], self.condition.network.updates)
        if problem.deterministic:
            return problem
        words = trial_words(named_seed(self.seed, "scenario", name, self.replicate))
        own = self.world.trials
        trials = Trials(own.validation_trials if name == "validation" else own.trials)
        return replace(problem, trials=trials, words=None if name == "fresh" else words)

    def tests(self) -> dict[str, Any]:
        last, wanted = self.condition.stages[-1].task, self.condition.measures.headline
        tasks = {"train": last, "validation": last, "test": None}
        return {name: self._problem(task, name) for name, task in tasks.items() if name in wanted}

    def retests(self) -> list[Any]:
        return [self._problem(self.condition.stages[-1].task, "validation")]

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        rules = self._rules[self.condition.stages[stage].task]
        return self.condition.network.file_data(network) | rules.rules_data()

    def outcome(self, scores: dict[str, Any], final: FinalState) -> Outcome:
        """Add whether and when the maze was solved, and where the last population ended."""
        spent, history, stage = final.evaluations(), final.history, self.condition.stages[-1]
        scores["evaluations"], files = int(spent[-1]), {}
        if self._last.has_a_goal:
            scores["solved"] = int(scores["train"] >= self._last.solving_fitness)
        if scores.get("solved"):
            counts = history["stage"] == history["stage"][-1]
            counts &= stage.is_on(stage.task, history["generation"])
            solving = counts & (history["best_so_far"] >= self._last.solving_fitness)
            scores["evaluations"] = int(min(spent[solving], default=spent[-1]))
        if (ends := final.last_population().scores.descriptor) is not None:
            places = np.asarray(ends)[np.isfinite(ends).all(axis=1)]
            kept = places[:: max(-(-len(places) // MAX_ENDS), 1)].astype(str).astype(float)
            files["ends"] = json.dumps({"places": kept.tolist()}, separators=(",", ":")) + "\n"
        return Outcome(scores, files, {})
