"""Foraging as a Problem, in its two modes."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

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
from mtevo_jax.networks.control import cost_of
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.networks.ports import ranges_of
from mtevo_jax.worlds.foraging.settings import DESCRIPTORS, PARTS, PORTS
from mtevo_jax.worlds.foraging.state import Rules, World, fresh_world
from mtevo_jax.worlds.foraging.trial import Moment, behaviour, fresh_trial, thrift, trial


class Wanted(NamedTuple):
    """What the scores have besides the fitness. Each makes a trial look back on every step."""

    parts: bool = False  # `pucks` and `thrift`
    descriptor: bool = False


# By name, the pucks of some trials, and anything else that is wanted of them.
Results = dict[str, Array]


class _Foraging:
    deterministic = False
    ports = PORTS

    @property
    def descriptors(self) -> dict[str, tuple[float, float]]:
        return ranges_of(DESCRIPTORS)


@pytree
class OnlineForaging(_Foraging):
    """Each island is a robot that tries its controllers in turn. Its world is the state."""

    rules: Rules
    robots: int = static(default=1)
    wanted: Wanted = static(default=Wanted())

    def init(self, key: Key[Array, ""]) -> World:
        keys = draws.split(key, self.robots)
        return jax.vmap(fuse(fresh_world), (0, None))(keys, self.rules)

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: World) -> tuple[Scores, World]:
        rules, *own = self._by_robot(key, genomes, state)
        generation = partial(_generation, self.wanted)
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
        generation = partial(_generation, calls[0][0].wanted)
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


def _scores(shares: Islands, by_robot: Results) -> Scores:
    return _as_scores(
        {name: one.astype(jnp.float32) for name, one in shares.gather(by_robot).items()}
    )


def _as_scores(results: Results) -> Scores:
    parts = {name: results[name] for name in PARTS} if "thrift" in results else {}
    descriptor = [results[port.name] for port in DESCRIPTORS if port.name in results]
    return Scores(results["pucks"], parts, jnp.stack(descriptor, axis=1) if descriptor else None)


def _result(wanted: Wanted, rules: Rules, end: Moment, before: Moment) -> Results:
    results = {"pucks": end.score}
    if wanted.parts:
        results["thrift"] = thrift(rules, before)
    if wanted.descriptor:
        results |= zip(ranges_of(DESCRIPTORS), behaviour(rules, before), strict=True)
    return results


def _try_in_turn(
    wanted: Wanted,
    rules: Rules,
    key: Key[Array, ""],
    world: World,
    genomes: Genomes,
    present: Bool[Array, " places"],
) -> tuple[World, Results]:
    """One robot's generation. It starts afresh after a trial that leaves it at a wall."""

    def try_next(world: World, turn: Any) -> tuple[World, Results]:
        key, genome, has_one = turn
        trial_key, restart_key = jax.random.split(key)
        end, before = trial(trial_key, rules, world, genome)
        after = end.world
        at_a_wall = jnp.maximum(jnp.abs(after.x), jnp.abs(after.y)) > rules.restart_beyond
        afresh = dataclasses.replace(
            fresh_world(restart_key, rules), puck_x=after.puck_x, puck_y=after.puck_y
        )
        world = choose(has_one, choose(at_a_wall, afresh, after), world)
        return world, _result(wanted, rules, end, before)

    return lax.scan(try_next, world, (jax.random.split(key, len(present)), genomes, present))


# Under `jit` it is traced once, for batches of any size.
@partial(jax.jit, static_argnums=0)
def _generation(wanted: Wanted, rules: Rules, key: Array, world: World, *turns: Any) -> Any:
    return fuse(_try_in_turn, cost=cost_of(turns[0]))(wanted, rules, key, world, *turns)


@pytree
class FreshForaging(_Foraging):
    """Each controller gets trials of its own, from fresh starts. Fitness is their mean."""

    rules: Rules
    trials: int = static(default=1)
    wanted: Wanted = static(default=Wanted())

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        results = self._results(key, genomes)
        total = results.pop("pucks").sum(axis=1, dtype=jnp.int32).astype(jnp.float32)
        means = {name: ordered_mean(one.T, self.trials) for name, one in results.items()}
        return _as_scores(means | {"pucks": divide(total, jnp.float32(self.trials))}), None

    def each_trial(self, key: Key[Array, ""], genomes: Genomes) -> Array:
        """Pucks, by controller and trial."""
        return self._results(key, genomes)["pucks"]

    def _results(self, key: Key[Array, ""], genomes: Genomes) -> Results:
        def result(key: Array, genome: Genomes) -> Results:
            return _result(self.wanted, self.rules, *fresh_trial(key, self.rules, genome))

        def fused(key: Array, genome: Genomes) -> Results:
            return fuse(result, cost=cost_of(genome))(key, genome)

        count = len(jax.tree.leaves(genomes)[0])
        keys = draws.split(key, count * self.trials).reshape(-1, self.trials)
        return jax.vmap(jax.vmap(fused, (0, None)))(keys, genomes)
