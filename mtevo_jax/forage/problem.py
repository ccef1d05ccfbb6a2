"""Foraging as a Problem, in its two modes."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Key

from mtevo_jax.core import draws
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import choose, pytree, static, take
from mtevo_jax.forage.trial import run_trials
from mtevo_jax.forage.world import Rules, World, fresh_world
from mtevo_jax.graph.genomes import Graphs


@pytree
class OnlineForaging:
    """Each island is a robot that tries its controllers in turn. Its world is the state."""

    rules: Rules
    robots: Islands = static()

    @property
    def deterministic(self) -> bool:
        return False

    def init(self, key: Key[Array, ""]) -> World:
        return fresh_world(key, self.rules, self.robots.count)

    def evaluate(self, key: Key[Array, ""], genomes: Graphs, state: World) -> tuple[Scores, World]:
        robots, rules = self.robots, self.rules

        def try_next(worlds: World, turn: Any) -> tuple[World, Array]:
            key, controllers, has_one = turn
            keys = draws.split(key, robots.count + 1)
            after, scores = run_trials(keys[1:], rules, worlds, take(genomes, controllers))
            at_a_wall = jnp.maximum(jnp.abs(after.x), jnp.abs(after.y)) > rules.restart_beyond
            afresh = dataclasses.replace(
                self.init(keys[0]), puck_x=after.puck_x, puck_y=after.puck_y
            )
            return choose(has_one, choose(at_a_wall, afresh, after), worlds), scores

        turns = draws.split(key, robots.present.shape[1]), robots.members.T, robots.present.T
        worlds, scores = lax.scan(try_next, state, turns)
        return Scores(robots.gather(scores.T).astype(jnp.float32), {}), worlds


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
        return Scores(total.astype(jnp.float32) / self.trials, {}), None

    def each_trial(self, key: Key[Array, ""], genomes: Graphs) -> Array:
        """Scores, by controller and trial."""
        count = len(genomes.node_count) * self.trials
        keys, worlds = fresh_starts(key, self.rules, count)
        repeated = take(genomes, jnp.arange(count) // self.trials)
        return run_trials(keys, self.rules, worlds, repeated)[1].reshape(-1, self.trials)


def fresh_starts(
    key: Key[Array, ""], rules: Rules, count: int
) -> tuple[Key[Array, " count"], World]:
    keys = draws.split(key, count + 1)
    return keys[1:], fresh_world(keys[0], rules, count)
