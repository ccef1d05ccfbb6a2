"""One robot's trial: at each step it senses, updates its network, drives and handles pucks."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree
from mtevo_jax.networks.graph.circuit import build_circuit
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.worlds.foraging.motion import drive, handle_pucks, wheel_speeds
from mtevo_jax.worlds.foraging.senses import build_sensors
from mtevo_jax.worlds.foraging.settings import WHEELS
from mtevo_jax.worlds.foraging.state import Rules, World, direction, fresh_world


@pytree
class Moment:
    """Everything at the start of a step."""

    world: World
    wheels: Float32[Array, "*moments 2"]
    values: Float32[Array, "*moments nodes"]  # in the order of updates
    score: Int32[Array, "*moments"]


def trial(key: Key[Array, ""], rules: Rules, world: World, genome: Graphs) -> tuple[Moment, Moment]:
    """The last moment, and all those before it, which cost nothing unless they are used."""
    circuit, sensors = build_circuit(genome), build_sensors(rules)
    stream = jax.random.bits(key, (2,), jnp.uint32)

    def step(state: tuple[Array, Moment], _: None) -> tuple[tuple[Array, Moment], Moment]:
        time, now = state
        random_word, facing = draws.nth_word(stream, time), direction(now.world.heading)
        values = circuit.update(2 * sensors.read(now.world, facing) - 1, now.values)
        world = drive(now.world, facing, now.wheels, rules)
        world, scores = handle_pucks(world, random_word, rules)
        wheels = wheel_speeds(circuit.outputs(values), random_word, rules)
        return (time + 1, Moment(world, wheels, values, now.score + scores)), now

    start = Moment(world, jnp.zeros(WHEELS, jnp.float32), circuit.at_rest(), jnp.int32(0))
    (_, end), before = lax.scan(step, (jnp.int32(0), start), length=rules.steps)
    return end, before


def fresh_trial(key: Key[Array, ""], rules: Rules, genome: Graphs) -> tuple[Moment, Moment]:
    world_key, trial_key = jax.random.split(key)
    return trial(trial_key, rules, fresh_world(world_key, rules), genome)
