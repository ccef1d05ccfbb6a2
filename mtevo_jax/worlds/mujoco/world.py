"""The world in which a MuJoCo model travels forward."""

from dataclasses import field, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Key

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import validate
from mtevo_jax.worlds.common.trials import RobotSetup
from mtevo_jax.worlds.mujoco.body import State, body_of
from mtevo_jax.worlds.mujoco.models import Task, read_model, task_named
from mtevo_jax.worlds.mujoco.settings import BodySettings

BLOWN_UP = 1e10  # MuJoCo's own limit for a position, a velocity or an acceleration


@pytree
class Mujoco:
    """A MuJoCo model as a world, whose task is to travel along x. It needs the extra `mujoco`.

    Give it to `world_problem`. For another task, subclass it and replace `reward`, `score` or
    `has_fallen`. docs/bodies.md lists what a state holds. A setting that is None gets the value
    of Gymnasium's task, or else the default that docs/settings.md gives under `body`.

    Attributes:
        model: One of Gymnasium's ids, such as `"HalfCheetah-v5"`, or the path of an MJCF file.
        steps: The most control steps in a trial.
        frame_skip: Steps of the physics in each control step.
        control_cost: What the sum of the squared actions takes from each step's reward.
        healthy_reward: The reward for each step after which the robot has not fallen.
        reset_noise: The size of the noise in a trial's first positions and velocities.
        min_height: The robot has fallen once its torso is below this height, in metres.
        max_tilt: It has also fallen once its torso tilts by this many degrees.
        descriptor: `"feet"` or `"position"`.
        feet: The names of the bodies that are feet.
        reach: How far the descriptor `position` reaches from the origin, in metres.
        ranges: A `(low, high)` for each sense, in place of those that are measured.
        mass_scale: Multiplies every body's mass and inertia.
        friction_scale: Multiplies the sliding friction of every contact.
    """

    model: Any = static()
    steps: int = static(default=1000)
    frame_skip: int | None = static(default=None)
    control_cost: Any = None
    healthy_reward: Any = None
    reset_noise: Any = None
    min_height: Any = None
    max_tilt: Any = None
    descriptor: str | None = static(default=None)
    feet: tuple[str, ...] | None = static(default=None)
    reach: float = static(default=20.0)
    ranges: Any = static(default=None)
    mass_scale: Any = None
    friction_scale: Any = None
    # So that no compiled program outlives the model's files or MuJoCo's version.
    _identity: str = field(default="", init=False, repr=False, metadata={"static": True})

    def __post_init__(self) -> None:
        if isinstance(self.model, str | Path):
            vars(self)["model"] = task_named(str(self.model)) or read_model(Path(self.model))
        keys = [k for k in BodySettings.model_fields if not isinstance(vars(self)[k], jax.Array)]
        checked = validate(BodySettings, {k: vars(self)[k] for k in keys}, type(self).__name__)
        vars(self).update({key: getattr(checked, key) for key in keys})
        ranges = None if self.ranges is None else tuple(map(tuple, self.ranges))
        vars(self).update(ranges=ranges, _identity=self.body.identity)
        if len(self.body.ranges) != len(ranges or self.body.ranges):
            raise InputError(f"{self.body.label} has {len(self.body.ranges)} senses to scale.")
        if self.descriptor == "feet" and not self.body.feet:
            raise InputError(f"{self.body.label} has no feet. Name some, or use 'position'.")

    @property
    def body(self) -> Any:
        """The robot. Its `model` is the `MjModel`, and `torso` the number of its first body."""
        return body_of(self.model, self.frame_skip, self.feet)

    @property
    def senses(self) -> dict[str, tuple[float, float]]:
        """The model's sensors, or else its joints, with the ranges that are scaled to -1 to 1."""
        return dict(zip(self.body.ranges, self.ranges or self.body.ranges.values(), strict=True))

    @property
    def actions(self) -> dict[str, tuple[float, float]]:
        """The model's actuators."""
        return self.body.actions

    @property
    def descriptors(self) -> dict[str, tuple[float, float]]:
        """The names and ranges of what `describe` gives."""
        if self.descriptor == "position" or not self.body.feet:
            return dict.fromkeys("xy", (-self.reach, self.reach))
        return {self.body.model.body(n).name or f"body {n}": (0, 1) for n in self.body.feet}

    def start(self, key: Key[Array, ""]) -> State:
        """Begin at the model's first keyframe, or else its own pose, with noise.

        Args:
            key: A JAX random key, for the noise.

        Returns:
            The first state.
        """
        body, task, (position_key, speed_key) = self.body, self._task, jax.random.split(key)
        state = jax.tree.map(jnp.asarray, body.first_state)
        uniform, noise = partial(jax.random.uniform, minval=-1), jnp.float32(task.reset_noise)
        push = jax.random.normal if task.has_normal_noise else uniform
        state["qpos"] += noise * uniform(position_key, (body.model.nq,), jnp.float32)
        state["qvel"] += noise * push(speed_key, (body.model.nv,), jnp.float32)
        if task.file:
            state["x"] = state["qpos"][0]
        else:  # so that its sensors have readings
            state = body.advance(state, np.float32(body.at_rest.ctrl), **self._scales)
        totals = dict.fromkeys(("steps", "return", "effort"), jnp.float32(0))
        return state | totals | {"first_x": state["x"], "touched": jnp.zeros(len(body.feet))}

    def sense(self, state: State) -> Float32[Array, " senses"]:
        """Give the senses, which in one of Gymnasium's tasks are its observation.

        Args:
            state: The world's state.

        Returns:
            A number for each sense, not yet scaled.
        """
        return self.body.sense(state)

    def step(self, key: Key[Array, ""], state: State, actions: Array) -> State:
        """Simulate one control step. If that blows up, all the state's floats become NaN.

        Args:
            key: A JAX random key, which is not used.
            state: The world's state.
            actions: Each actuator's control.

        Returns:
            The next state.
        """
        physics = {name: state[name] for name in self.body.first_state}
        later = state | self.body.advance(physics, jnp.float32(actions), **self._scales)
        later["steps"] += 1
        later["touched"] += later["touches"]
        later["effort"] += (actions**2).sum()
        later["return"] += self.reward(state, actions, later)
        motion = jnp.concatenate([later[name] for name in ("qpos", "qvel", "qacc_warmstart")])
        is_valid = (abs(motion) < BLOWN_UP).all()
        floats = (name for name, leaf in later.items() if jnp.result_type(leaf).kind == "f")
        return later | {name: jnp.where(is_valid, later[name], jnp.nan) for name in floats}

    def reward(self, before: State, actions: Array, after: State) -> Float[Array, ""]:
        """Give one step's reward: the speed along x and `healthy_reward`, less the costs.

        Args:
            before: The state before the step.
            actions: Each actuator's control.
            after: The state after it.

        Returns:
            What the step adds to the return.
        """
        task, speed = self._task, (after["x"] - before["x"]) / self.body.seconds
        costs = task.control_cost * (actions**2).sum()
        if task.contact_cost:
            costs += task.contact_cost * (after["cfrc_ext"].clip(-1, 1) ** 2).sum()
        return speed + jnp.where(self.has_fallen(after), 0, task.healthy_reward) - costs

    def has_fallen(self, state: State) -> Bool[Array, ""]:
        """Say whether the robot has fallen, which ends its trial.

        Args:
            state: The world's state.

        Returns:
            True if its torso is too low or tilts too far, or Gymnasium would call it unhealthy.
        """
        return self.body.has_fallen(state, self._task)

    def done(self, state: State) -> Bool[Array, ""]:
        """End a trial when the robot falls, or the simulation blows up.

        Args:
            state: The world's state.

        Returns:
            Whether the trial is over.
        """
        return jnp.isnan(state["steps"]) | ((state["steps"] > 0) & self.has_fallen(state))

    def score(self, state: State) -> dict[str, Array]:
        """Give the return as fitness. The parts are the distance along x, and minus the effort.

        Args:
            state: The trial's last state.

        Returns:
            A dict of `fitness`, `distance` and `minus_effort`.
        """
        distance = state["x"] - state["first_x"]
        return {"fitness": state["return"], "distance": distance, "minus_effort": -state["effort"]}

    def describe(self, state: State) -> Float[Array, " descriptors"]:
        """Give each foot's share of time on the ground, or the torso's final position.

        Args:
            state: The trial's last state.

        Returns:
            A number for each of `descriptors`.
        """
        if self.descriptor == "position" or not self.body.feet:
            return state["xpos"][self.body.torso, :2]
        return state["touched"] / state["steps"]

    def draw(self, axes: Any, states: State) -> None:
        """Draw the last of the states so far on matplotlib axes.

        Args:
            axes: The axes.
            states: The states, with a leading axis of steps.
        """
        from mtevo_jax.worlds.mujoco.drawing import draw_body

        draw_body(axes, self.body, states)

    @property
    def _scales(self) -> Any:
        """One that is None stays a constant of the compiled step."""
        return jax.tree.map(jnp.float32, {"mass": self.mass_scale, "friction": self.friction_scale})

    @property
    def _task(self) -> Task:
        given = {k: v for k, v in vars(self).items() if k in Task._fields and v is not None}
        return self.body.task._replace(**given)


class MujocoSetup(RobotSetup):
    """Training leaves out a task's own `healthy_reward`, which a robot earns by standing still."""

    def prepare(self) -> None:
        super().prepare()
        for problems in self.problems:
            for number, problem in enumerate(problems):
                paid = replace(problem.world, healthy_reward=problem.world.healthy_reward or 0)
                problems[number] = replace(problem, world=paid)
