"""A trial: each robot runs one network for the trial's steps. Robots are vector lanes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Int32, Key

from mtevo_jax.core.fusion import apart
from mtevo_jax.core.lanes import in_tiles, lanewise
from mtevo_jax.core.pytree import pytree
from mtevo_jax.forage.angles import direction
from mtevo_jax.forage.motion import drive, handle_pucks, wheel_speeds
from mtevo_jax.forage.senses import build_sensors
from mtevo_jax.forage.settings import WHEELS
from mtevo_jax.forage.world import Rules, World
from mtevo_jax.graph.circuit import build_circuit
from mtevo_jax.graph.genomes import Graphs

VECTOR = 16  # floats in 512 bits
TILE = 128  # robots whose networks stay in a core's cache


@pytree
class Moment:
    """Everything at the start of a step. The axis of robots is last."""

    world: World
    wheels: Float32[Array, "2 robots"]
    values: Float32[Array, "nodes robots"]  # in the order of updates
    score: Int32[Array, " robots"]


def run_trials(
    keys: Key[Array, " robots"], rules: Rules, worlds: World, genomes: Graphs
) -> tuple[World, Int32[Array, " robots"]]:
    """The worlds as the trials leave them, and the scores."""
    return _in_lanes(keys, _for_each(rules, len(keys)), worlds, genomes)


def trace_trials(
    keys: Key[Array, " robots"], rules: Rules, worlds: World, genomes: Graphs
) -> Moment:
    """The same trials, with a first axis of every moment from the start to the end."""
    end, before = _simulate(
        keys, _for_each(rules, len(keys)), worlds, genomes, lambda moment: moment
    )
    return jax.tree.map(lambda most, last: jnp.concatenate([most, last[None]]), before, end)


@lanewise
def _in_lanes(*arguments: Any) -> tuple[World, Array]:
    def to_the_end(*arguments: Any) -> tuple[World, Array]:
        end, _ = _simulate(*arguments, watch=lambda moment: None)  # type: ignore[misc]
        return _transposed(end.world), end.score

    return lax.platform_dependent(
        cpu=lambda: in_tiles(to_the_end, VECTOR, TILE, arguments[-1].node_count, *arguments),
        default=lambda: to_the_end(*arguments),
    )


def _simulate(
    keys: Array, rules: Rules, worlds: World, genomes: Graphs, watch: Callable[[Moment], Any]
) -> tuple[Moment, Any]:
    circuit, sensors = build_circuit(genomes), build_sensors(rules)

    def step(now: Moment, random_words: Array) -> tuple[Moment, Any]:
        facing = apart(direction, now.world.heading)
        values = circuit.update(sensors.read(now.world, facing), now.values)
        world = drive(now.world, facing, now.wheels, rules)
        world, scores = handle_pucks(world, random_words, rules)
        wheels = apart(wheel_speeds, circuit.outputs(values), random_words, rules)
        return Moment(world, wheels, values, now.score + scores), watch(now)

    still = jnp.zeros((WHEELS, len(keys)), jnp.float32)
    start = Moment(_transposed(worlds), still, circuit.at_rest(), jnp.zeros(len(keys), jnp.int32))
    draw = jax.vmap(lambda key: jax.random.bits(key, (rules.steps,), jnp.uint32), out_axes=1)
    # Two steps to a turn spare XLA a copy of the state in every other one.
    return lax.scan(step, start, draw(keys), unroll=2)


def _for_each(rules: Rules, robots: int) -> Rules:
    return jax.tree.map(lambda value: jnp.full(robots, value, jnp.float32), rules)


def _transposed(world: World) -> World:
    return dataclasses.replace(world, puck_x=world.puck_x.T, puck_y=world.puck_y.T)
