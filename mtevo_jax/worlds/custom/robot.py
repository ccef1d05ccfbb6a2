"""One trial of a user's robot, with any network at its controls."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Key

from mtevo_jax.core.compilation import in_types_of, widened
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.pytree import copied
from mtevo_jax.inputs.blame import named_with_line, result_of
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import ConformanceError
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.files import MAX_NEURONS
from mtevo_jax.networks.ports import MAX_DIMENSIONS, Port, Ports, declared_ports

MEMBERS = ("senses", "actions", "steps", "start", "sense", "step", "score")
MAX_STEPS = 1_000_000


def make_robot(code: Code) -> Any:
    """The user's object, checked as far as it can be without tracing it."""
    robot = code.made_with(MEMBERS, "a world")
    if any(leaf is robot for leaf in jax.tree.leaves(robot)):
        raise ConformanceError(f"{code.code} is not a pytree. Decorate its class with @mt.pytree.")
    steps = jax.tree.map(lambda _: None, robot).steps
    if type(steps) is not int or not 1 <= steps <= MAX_STEPS:
        raise ConformanceError(
            f"the steps of {code.code} should be a whole number from 1 to {MAX_STEPS:,}: a plain "
            "class attribute, or mt.static(default=...)."
        )
    ports_of(robot)
    return robot


def ports_of(robot: Any) -> Ports:
    return Ports(_declared(robot, "senses"), _declared(robot, "actions"))


def descriptors_of(robot: Any) -> tuple[Port, ...]:
    name = type(robot).__name__
    if not (hasattr(robot, "descriptors") and hasattr(robot, "describe")):
        raise ConformanceError(
            f"the evolver needs a descriptor. Give {name} the dict descriptors, such as "
            "{'x': (0, 1), 'y': (0, 1)}, and a method describe(state) that gives those numbers."
        )
    return declared_ports(robot.descriptors, f"{name}.descriptors", MAX_DIMENSIONS)


def run_trial(robot: Any, updates: int, key: Key[Array, ""], network: Genomes) -> tuple[Any, Any]:
    """The last state, and each step's state, senses and actions, which cost nothing unless used."""
    ports = ports_of(robot)
    driver = Driver.of(network, ports, updates)
    start_key, steps_key = jax.random.split(key)

    def step(now: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        time, state, memory = now
        senses = _numbers(robot.sense, state, ports.senses)
        actions, memory = driver.act(senses, memory)
        later = result_of(robot.step, jax.random.fold_in(steps_key, time), copied(state), actions)
        _check_alike(robot, state, later)
        return (time + 1, later, memory), (state, senses, actions)

    def in_a_loop(now: tuple[Any, ...], _: None) -> tuple[Any, Any]:
        later, record = step(now)
        return in_types_of(now, later), record

    start = jnp.int32(0), result_of(robot.start, start_key), driver.at_rest()
    start = widened(lambda now: step(now)[0], start)
    (_, end, _), records = lax.scan(in_a_loop, start, length=robot.steps)
    return end, records


def scores_of(robot: Any, state: Any) -> dict[str, Array]:
    """A trial's `fitness`, and any part scores."""
    given = result_of(robot.score, state)
    scores = dict(given) if isinstance(given, Mapping) else {"fitness": given}
    if "fitness" not in scores or any(jnp.shape(one) != () for one in scores.values()):
        raise ConformanceError(
            f"{named_with_line(robot.score)} should give one number, or a dict of numbers with "
            "'fitness' among them."
        )
    return {name: jnp.asarray(score) for name, score in scores.items()}


def descriptor_after(robot: Any, state: Any) -> Float32[Array, " dimensions"]:
    return _numbers(robot.describe, state, descriptors_of(robot))


def _declared(robot: Any, member: str) -> tuple[Port, ...]:
    return declared_ports(getattr(robot, member), f"{type(robot).__name__}.{member}", MAX_NEURONS)


def _numbers(method: Any, state: Any, ports: tuple[Port, ...]) -> Float32[Array, " ports"]:
    """What that method of the robot gives for those ports, in their order."""
    given, names = result_of(method, state), [port.name for port in ports]
    if isinstance(given, Mapping):
        given = [given[name] for name in names] if given.keys() == set(names) else []
    values = [jnp.ravel(jnp.asarray(one, jnp.float32)) for one in jax.tree.leaves(given)]
    if sum(map(len, values)) != len(ports):
        raise ConformanceError(
            f"{named_with_line(method)} should give {len(ports)} numbers, one for each of "
            f"{', '.join(names[:20])}."
        )
    return jnp.concatenate(values)


def _check_alike(robot: Any, state: Any, later: Any) -> None:
    old, new = (
        (jax.tree.structure(one), list(map(jnp.shape, jax.tree.leaves(one))))
        for one in (state, later)
    )
    if old != new:
        raise ConformanceError(
            f"{named_with_line(robot.step)} should give a state with the same keys and shapes as "
            f"the one that it takes, {jax.tree.map(jnp.shape, state)}."
        )
