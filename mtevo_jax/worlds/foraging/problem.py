"""Foraging as a Problem, in its two modes."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Key

from mtevo_jax.core import draws
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import choose, concatenate, pytree, static, take
from mtevo_jax.core.sums import divide, ordered_mean
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.worlds.foraging.settings import PARTS
from mtevo_jax.worlds.foraging.state import Rules, World, fresh_world
from mtevo_jax.worlds.foraging.trial import Moment, fresh_trial, thrift, trial


@pytree
class OnlineForaging:
    """Each island is a robot that tries its controllers in turn. Its world is the state.

    With `has_parts` the scores have the parts `pucks` and `thrift`.
    """

    rules: Rules
    robots: int = static(default=1)
    has_parts: bool = static(default=False)

    @property
    def deterministic(self) -> bool:
        return False

    def init(self, key: Key[Array, ""]) -> World:
        keys = draws.split(key, self.robots)
        return jax.vmap(fuse(fresh_world), (0, None))(keys, self.rules)

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: World) -> tuple[Scores, World]:
        rules, *own = self._by_robot(key, genomes, state)
        generation = partial(_generation, self.has_parts)
        worlds, results = jax.vmap(generation, (None, 0, 0, 0, 0))(rules, *own)
        return _scores(self._shares(genomes), results), worlds

    @staticmethod
    def evaluate_together(
        calls: list[tuple["OnlineForaging", Any, Graphs, World]],
    ) -> list[tuple[Scores, World]]:
        """For batches of runs that differ in population or robots, in one kernel."""
        every_share = [Islands(one.node_count.shape[1], own.robots) for own, _, one, _ in calls]
        node_slots = max(genomes.node_slots for _, _, genomes, _ in calls)
        link_slots = max(genomes.link_slots for _, _, genomes, _ in calls)
        places = max(shares.present.shape[1] for shares in every_share)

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
        generation = partial(_generation, calls[0][0].has_parts)
        results, first, evaluated = jax.vmap(generation)(*robots), 0, []
        for shares, (*_, present) in zip(every_share, batches, strict=True):
            runs, (count, own_places) = len(present), shares.present.shape
            worlds, scores = take(results, first + np.arange(runs * count).reshape(runs, count))
            own = take(scores, np.s_[..., :own_places])
            evaluated.append((jax.vmap(partial(_scores, shares))(own), worlds))
            first += runs * count
        return evaluated

    def _by_robot(self, key: Key[Array, ""], genomes: Genomes, state: World) -> tuple[Any, ...]:
        """The rules, and then what each robot needs for its generation."""
        keys, shares = draws.split(key, self.robots), self._shares(genomes)
        return self.rules, keys, state, shares.spread(genomes), jnp.asarray(shares.present)

    def _shares(self, genomes: Genomes) -> Islands:
        return Islands(len(jax.tree.leaves(genomes)[0]), self.robots)


def _scores(shares: Islands, by_robot: tuple[Array, ...]) -> Scores:
    return _with_parts(*(one.astype(jnp.float32) for one in shares.gather(by_robot)))


def _with_parts(pucks: Array, *others: Array) -> Scores:
    return Scores(pucks, dict(zip(PARTS, (pucks, *others), strict=True)) if others else {})


def _result(has_parts: bool, rules: Rules, end: Moment, before: Moment) -> tuple[Array, ...]:
    """A trial's pucks, and its thrift if that is wanted."""
    return (end.score, thrift(rules, before)) if has_parts else (end.score,)


def _try_in_turn(
    has_parts: bool,
    rules: Rules,
    key: Key[Array, ""],
    world: World,
    genomes: Genomes,
    present: Bool[Array, " places"],
) -> tuple[World, tuple[Array, ...]]:
    """One robot's generation. It starts afresh after a trial that leaves it at a wall."""

    def try_next(world: World, turn: Any) -> tuple[World, tuple[Array, ...]]:
        key, genome, has_one = turn
        trial_key, restart_key = jax.random.split(key)
        end, before = trial(trial_key, rules, world, genome)
        after = end.world
        at_a_wall = jnp.maximum(jnp.abs(after.x), jnp.abs(after.y)) > rules.restart_beyond
        afresh = dataclasses.replace(
            fresh_world(restart_key, rules), puck_x=after.puck_x, puck_y=after.puck_y
        )
        world = choose(has_one, choose(at_a_wall, afresh, after), world)
        return world, _result(has_parts, rules, end, before)

    return lax.scan(try_next, world, (jax.random.split(key, len(present)), genomes, present))


# Under `jit` it is traced once, for batches of any size.
@partial(jax.jit, static_argnums=0)
def _generation(has_parts: bool, rules: Rules, key: Array, world: World, *turns: Any) -> Any:
    return fuse(_try_in_turn, cost=_cost_for(turns[0]))(has_parts, rules, key, world, *turns)


def _cost_for(genomes: Genomes) -> Callable[..., Array] | None:
    """Only graphs differ in how long they take."""
    return (lambda *_: genomes.node_count.sum()) if isinstance(genomes, Graphs) else None


@pytree
class FreshForaging:
    """Each controller gets trials of its own, from fresh starts. Fitness is their mean."""

    rules: Rules
    trials: int = static(default=1)
    has_parts: bool = static(default=False)

    @property
    def deterministic(self) -> bool:
        return False

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        pucks, *others = self._results(key, genomes)
        total = pucks.sum(axis=1, dtype=jnp.int32).astype(jnp.float32)
        means = [ordered_mean(one.T, self.trials) for one in others]
        return _with_parts(divide(total, jnp.float32(self.trials)), *means), None

    def each_trial(self, key: Key[Array, ""], genomes: Genomes) -> Array:
        """Pucks, by controller and trial."""
        return self._results(key, genomes)[0]

    def _results(self, key: Key[Array, ""], genomes: Genomes) -> tuple[Array, ...]:
        def result(key: Array, genome: Genomes) -> tuple[Array, ...]:
            return _result(self.has_parts, self.rules, *fresh_trial(key, self.rules, genome))

        def fused(key: Array, genome: Genomes) -> tuple[Array, ...]:
            return fuse(result, cost=_cost_for(genome))(key, genome)

        count = len(jax.tree.leaves(genomes)[0])
        keys = draws.split(key, count * self.trials).reshape(-1, self.trials)
        return jax.vmap(jax.vmap(fused, (0, None)))(keys, genomes)
