"""Foraging as a Problem, in its two modes."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import choose, concatenate, pytree, static, take
from mtevo_jax.core.sums import divide
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.worlds.foraging.state import Rules, World, fresh_world
from mtevo_jax.worlds.foraging.trial import fresh_trial, trial


@pytree
class OnlineForaging:
    """Each island is a robot that tries its controllers in turn. Its world is the state."""

    rules: Rules
    robots: Islands = static()

    @property
    def deterministic(self) -> bool:
        return False

    def init(self, key: Key[Array, ""]) -> World:
        keys = draws.split(key, self.robots.count)
        return jax.vmap(fuse(fresh_world), (0, None))(keys, self.rules)

    def evaluate(self, key: Key[Array, ""], genomes: Graphs, state: World) -> tuple[Scores, World]:
        rules, *own = self._by_robot(key, genomes, state)
        worlds, scores = jax.vmap(_generation, (None, 0, 0, 0, 0))(rules, *own)
        return self._scores(scores), worlds

    @staticmethod
    def evaluate_together(
        calls: list[tuple["OnlineForaging", Any, Graphs, World]],
    ) -> list[tuple[Scores, World]]:
        """For batches of runs that differ in population or robots, in one kernel."""
        node_slots = max(genomes.node_slots for _, _, genomes, _ in calls)
        link_slots = max(genomes.link_slots for _, _, genomes, _ in calls)
        places = max(problem.robots.present.shape[1] for problem, *_ in calls)

        def lay_out(problem: OnlineForaging, key: Array, genomes: Graphs, state: World) -> Any:
            rules, keys, worlds, own, present = problem._by_robot(
                key, genomes.with_slots(node_slots, link_slots), state
            )
            # A place that is added holds the last genome again, and is marked as empty.
            source = np.minimum(np.arange(places), present.shape[1] - 1)
            present = present[:, source] & (source == np.arange(places))
            rules = jax.tree.map(lambda value: jnp.full(len(keys), value), rules)
            return rules, keys, worlds, take(own, np.s_[:, source]), present

        batches = [jax.vmap(lay_out)(*call) for call in calls]
        robots = concatenate(*jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batches))
        results, first, evaluated = jax.vmap(_generation)(*robots), 0, []
        for (problem, *_), (*_, present) in zip(calls, batches, strict=True):
            runs, (count, own_places) = len(present), problem.robots.present.shape
            worlds, scores = take(results, first + np.arange(runs * count).reshape(runs, count))
            evaluated.append((jax.vmap(problem._scores)(scores[..., :own_places]), worlds))
            first += runs * count
        return evaluated

    def _by_robot(self, key: Key[Array, ""], genomes: Graphs, state: World) -> tuple[Any, ...]:
        """The rules, and then what each robot needs for its generation."""
        keys, present = draws.split(key, self.robots.count), jnp.asarray(self.robots.present)
        return self.rules, keys, state, self.robots.spread(genomes), present

    def _scores(self, by_robot: Int32[Array, "robots places"]) -> Scores:
        return Scores(self.robots.gather(by_robot).astype(jnp.float32), {})


def _try_in_turn(
    rules: Rules,
    key: Key[Array, ""],
    world: World,
    genomes: Graphs,
    present: Bool[Array, " places"],
) -> tuple[World, Int32[Array, " places"]]:
    """One robot's generation. It starts afresh after a trial that leaves it at a wall."""

    def try_next(world: World, turn: Any) -> tuple[World, Array]:
        key, genome, has_one = turn
        trial_key, restart_key = jax.random.split(key)
        end, _ = trial(trial_key, rules, world, genome)
        after = end.world
        at_a_wall = jnp.maximum(jnp.abs(after.x), jnp.abs(after.y)) > rules.restart_beyond
        afresh = dataclasses.replace(
            fresh_world(restart_key, rules), puck_x=after.puck_x, puck_y=after.puck_y
        )
        return choose(has_one, choose(at_a_wall, afresh, after), world), end.score

    return lax.scan(try_next, world, (jax.random.split(key, len(present)), genomes, present))


# Under `jit` it is traced once, for batches of any size.
_generation = jax.jit(
    fuse(_try_in_turn, cost=lambda rules, key, world, own, _: own.node_count.sum())
)


@pytree
class FreshForaging:
    """Each controller gets trials of its own, from fresh starts. Fitness is their mean."""

    rules: Rules
    trials: int = static(default=1)

    @property
    def deterministic(self) -> bool:
        return False

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Graphs, state: None) -> tuple[Scores, None]:
        total = self.each_trial(key, genomes).sum(axis=1, dtype=jnp.int32)
        return Scores(divide(total.astype(jnp.float32), jnp.float32(self.trials)), {}), None

    def each_trial(self, key: Key[Array, ""], genomes: Graphs) -> Array:
        """Scores, by controller and trial."""

        def score(key: Array, genome: Graphs) -> Array:
            return fresh_trial(key, self.rules, genome)[0].score

        keys = draws.split(key, len(genomes.node_count) * self.trials).reshape(-1, self.trials)
        fused = fuse(score, cost=lambda key, genome: genome.node_count)
        return jax.vmap(jax.vmap(fused, (0, None)))(keys, genomes)
