"""A maze as a Problem: every network's episode, in one kernel."""

from typing import Any

import jax
from jax import lax
from jaxtyping import Array, Key

from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import pytree, take
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.control import Driver, check_fit, cost_of
from mtevo_jax.networks.ports import Ports
from mtevo_jax.worlds.maze import kheperax, lehman
from mtevo_jax.worlds.maze.scene import Scene, scene_of
from mtevo_jax.worlds.maze.settings import KHEPERAX, LEHMAN, PORTS, MazeRules

# Each has `start`, `sense`, `step` and `outcome`.
RULES: dict[str, Any] = {KHEPERAX: kheperax, LEHMAN: lehman}


@pytree
class MazeProblem:
    """Its descriptor is the place where the robot ends."""

    scene: Scene
    extent: Any  # the ranges of x and y

    @classmethod
    def of(cls, rules: MazeRules, updates: int = 1) -> "MazeProblem":
        return cls(scene_of(rules, updates), rules.maze.extent)

    @property
    def deterministic(self) -> bool:
        return True

    @property
    def descriptors(self) -> dict[str, tuple[float, float]]:
        return dict(zip("xy", self.extent, strict=True))

    @property
    def ports(self) -> Ports:
        return PORTS[self.scene.rules]

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        return self.score(genomes), None

    def score(self, networks: Genomes) -> Scores:
        check_fit(networks, self.ports.inputs, self.ports.outputs)
        fitness, descriptor = jax.vmap(_fused_outcome, (None, 0))(self.scene, networks)
        return Scores(fitness, {}, descriptor)


def score_alone(problem: MazeProblem, network: Genomes) -> Scores:
    return take(problem.score(take(network, None)), 0)


def episode(scene: Scene, network: Genomes) -> tuple[Any, Any]:
    """The last state, and each step's state, senses and actions, which cost nothing unless used."""
    rules = RULES[scene.rules]
    driver = Driver.of(network, PORTS[scene.rules], scene.updates)

    def step(now: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], tuple[Any, Array, Array]]:
        robot, memory = now
        senses = rules.sense(scene, robot)
        actions, memory = driver.act(senses, memory)
        return (rules.step(scene, robot, actions), memory), (robot, senses, actions)

    (end, _), records = lax.scan(step, (rules.start(scene), driver.at_rest()), length=scene.steps)
    return end, records


def outcome(scene: Scene, network: Genomes) -> tuple[Array, Array]:
    return RULES[scene.rules].outcome(scene, episode(scene, network)[0])


# Under `jit` it is traced once, for batches of any size.
@jax.jit
def _fused_outcome(scene: Scene, network: Genomes) -> tuple[Array, Array]:
    return fuse(outcome, cost=cost_of(network))(scene, network)
