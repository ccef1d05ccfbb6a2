"""One robot's trial: at each step it senses, updates its network, drives and handles pucks."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.angles import direction
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.pytree import pytree
from mtevo_jax.networks.control import Driver
from mtevo_jax.worlds.foraging.motion import drive, handle_pucks, wheel_speeds
from mtevo_jax.worlds.foraging.senses import build_sensors
from mtevo_jax.worlds.foraging.settings import PORTS, WHEELS
from mtevo_jax.worlds.foraging.state import Rules, World, fresh_world


@pytree
class Moment:
    """Everything at the start of a step."""

    world: World
    wheels: Float32[Array, "*moments 2"]
    memory: Any  # the network's
    score: Int32[Array, "*moments"]


def trial(
    key: Key[Array, ""], rules: Rules, world: World, genome: Genomes
) -> tuple[Moment, Moment]:
    """The last moment, and all those before it, which cost nothing unless they are used."""
    driver, sensors = Driver.of(genome, PORTS, rules.updates), build_sensors(rules)
    stream = jax.random.bits(key, (2,), jnp.uint32)

    def step(state: tuple[Array, Moment], _: None) -> tuple[tuple[Array, Moment], Moment]:
        time, now = state
        random_word, facing = draws.nth_word(stream, time), direction(now.world.heading)
        actions, memory = driver.act(sensors.read(now.world, facing), now.memory)
        world = drive(now.world, facing, now.wheels, rules)
        world, scores = handle_pucks(world, random_word, rules)
        wheels = wheel_speeds(actions, random_word, rules)
        return (time + 1, Moment(world, wheels, memory, now.score + scores)), now

    start = Moment(world, jnp.zeros(WHEELS, jnp.float32), driver.at_rest(), jnp.int32(0))
    (_, end), before = lax.scan(step, (jnp.int32(0), start), length=rules.steps)
    return end, before


def fresh_trial(key: Key[Array, ""], rules: Rules, genome: Genomes) -> tuple[Moment, Moment]:
    world_key, trial_key = jax.random.split(key)
    return trial(trial_key, rules, fresh_world(world_key, rules), genome)


def thrift(rules: Rules, moments: Moment) -> Float32[Array, ""]:
    """1 minus the wheels' mean speed, as a share of the top speed."""
    return 1 - jnp.abs(moments.wheels).mean() / rules.top_speed


def behaviour(rules: Rules, moments: Moment) -> tuple[Float32[Array, ""], Float32[Array, ""]]:
    """The two dimensions of its descriptor."""
    speed = jnp.abs(moments.wheels.sum(axis=1)).mean() / (2 * jnp.asarray(rules.top_speed))
    out = jnp.maximum(jnp.abs(moments.world.x), jnp.abs(moments.world.y))
    return speed, out.mean() / rules.wall
