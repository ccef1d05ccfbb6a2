"""One MuJoCo model: its parts, its senses and their usual ranges, and its step in MJX."""

import io
import json
from contextlib import redirect_stdout
from copy import copy
from functools import cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import lazy_loader
import numpy as np
from jaxtyping import Array, Float32

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import nearest
from mtevo_jax.kernel.compiler import cached, kernel_name, source_digest
from mtevo_jax.kernel.routines import as_routine
from mtevo_jax.worlds.mujoco.models import ModelFile, Task, gymnasium_task, without_warnings

mujoco = lazy_loader.load("mujoco")  # an extra

State = dict[str, Any]
CARRIED = ("time", "qpos", "qvel", "act", "qacc_warmstart")  # the fields of MjData that steps need
MASSES = ("body_mass", "body_subtreemass", "body_inertia")
MAX_DOFS, MAX_CONTACTS = 100, 1000
CONTROL_SECONDS = 0.02
# MuJoCo's own defaults are for float64. In float32 its solver would go on chasing rounding errors.
SOLVER = {"tolerance": 1e-5, "ls_iterations": 5}
CALIBRATION_TRIALS, CALIBRATION_STEPS = 40, 50


class Body:
    def __init__(
        self, source: str | ModelFile, frame_skip: int | None, feet: tuple[str, ...] | None
    ) -> None:
        file, task = gymnasium_task(source) if isinstance(source, str) else (source, Task())
        self.label, self.task = file.label, task
        self.model = model = file.compile()
        if not (model.nu and 0 < model.nv <= MAX_DOFS):
            needs = f"A robot needs an actuator, and 1 to {MAX_DOFS} degrees of freedom."
            raise InputError(f"{file.label} has {model.nu} actuators and {model.nv} DOFs. {needs}")
        for name, value in SOLVER.items():
            if getattr(model.opt, name) == getattr(mujoco.MjOption(), name):
                setattr(model.opt, name, value)
        self._usual_skip = task.frame_skip or max(round(CONTROL_SECONDS / model.opt.timestep), 1)
        self.frame_skip = frame_skip or self._usual_skip
        self.seconds = self.frame_skip * model.opt.timestep  # of a control step

        # The robot is the tree with the most joints. Any other is something that it may push.
        self.torso = int(model.dof_bodyid[model.tree_dofadr[model.tree_dofnum.argmax()]])
        self.feet = self._feet(feet)
        self._sensed = np.setdiff1d(np.arange(model.nq), [*self._horizontal_positions()])
        self.at_rest = data = mujoco.MjData(model)
        if model.nkey:
            mujoco.mj_resetDataKeyframe(model, data, 0)
        mujoco.mj_kinematics(model, data)
        self.first_state = self.state_of(data)

        versions = version("mujoco-mjx"), mujoco.__version__, source_digest(Path(__file__).parent)
        self.identity = kernel_name(file.digest, task, self.frame_skip, self.feet, versions)
        self.advance = as_routine(self.plain_step, self.identity)

    @property
    def actions(self) -> dict[str, tuple[float, float]]:
        """An actuator with no `ctrlrange` takes -1 to 1."""
        model = self.model
        ranges = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1])
        return {model.actuator(n).name or f"actuator {n}": (*r,) for n, r in enumerate(ranges)}

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Each sense's range. Finding them the first time also checks that MJX runs the model."""

        def make() -> dict[str, bytes]:
            try:
                jax.eval_shape(self.plain_step, self.first_state, np.float32(self.at_rest.ctrl))
            except (NotImplementedError, ValueError) as error:
                raise InputError(f"MJX cannot simulate {self.label}: {error}") from None
            return {"ranges": json.dumps(self._calibrated()).encode()}

        ranges = json.loads(cached(self.identity, make)["ranges"])
        return dict(zip(self._sense_names(), map(tuple, ranges), strict=True))

    def state_of(self, data: Any) -> State:
        """The part of an `MjData` that a world's state holds."""
        state = {name: getattr(data, name) for name in (*CARRIED, "sensordata", "xpos", "cfrc_ext")}
        state |= {"xmat": data.xmat.reshape(-1, 3, 3), "x": data.xpos[self.torso, 0]}
        return jax.tree.map(np.float32, state) | {"touches": np.zeros(len(self.feet), bool)}

    def sense(self, state: State) -> Float32[Array | np.ndarray, " senses"]:
        if self.model.nsensor:
            return state["sensordata"]
        xp, most = state["qpos"].__array_namespace__(), self.task.max_sensed_speed
        forces = [state["cfrc_ext"][1:].ravel().clip(-1, 1)] if self.task.contact_cost else []
        return xp.concat([state["qpos"][self._sensed], state["qvel"].clip(-most, most), *forces])

    def has_fallen(self, state: State, task: Task) -> Any:
        height, up = state["xpos"][self.torso, 2], np.float32(self.at_rest.xmat[self.torso, 6:])
        uprightness = (state["xmat"][self.torso, 2] * up).sum()
        has_tilted = (task.max_tilt < 180) & (uprightness <= jnp.cos(jnp.radians(task.max_tilt)))
        largest = jnp.maximum(abs(state["qpos"][2:]).max(initial=0), abs(state["qvel"]).max())
        is_out = (height <= task.min_height) | (height >= task.max_height)
        return has_tilted | is_out | (largest >= task.max_state)

    def plain_step(self, state: State, actions: Float32[Array, " actions"], **scales: Any) -> State:
        """One control step in plain JAX. `advance` is the same, as a routine for kernels.

        `scales` may hold a factor for `mass` and for `friction`. The solver's weights stay fixed.
        """
        mjx, model, blank = self._mjx
        if (mass := scales.get("mass")) is not None:
            model = model.replace(**{name: mass * getattr(model, name) for name in MASSES})
        if (friction := scales.get("friction")) is not None:
            model = model.replace(geom_friction=model.geom_friction.at[:, 0].multiply(friction))
            model = model.replace(pair_friction=model.pair_friction.at[:, :2].multiply(friction))

        def physics_step(state: State, _: None) -> tuple[State, None]:
            data = mjx.step(model, blank.replace(ctrl=actions, **{k: state[k] for k in CARRIED}))
            later = {name: getattr(data, name) for name in (*CARRIED, "sensordata")}
            if self.task.contact_cost:
                later["cfrc_ext"] = mjx.rne_postconstraint(model, data)._impl.cfrc_ext
            is_active = data._impl.contact.dist < data._impl.contact.includemargin
            bodies = jnp.asarray(self.model.geom_bodyid)[data._impl.contact.geom]
            on_the_ground = (jnp.asarray(self.model.body_weldid)[bodies] == 0).any(axis=1)
            is_foot = (bodies == np.reshape(self.feet, (-1, 1, 1))).any(axis=2)
            later["touches"] = (is_foot & is_active & on_the_ground).any(axis=1)
            return state | later | {"x": data.xpos[self.torso, 0]}, None

        # By default a GPU multiplies matrices with only 10 bits of each entry.
        with jax.enable_x64(False), jax.default_matmul_precision("highest"):
            state = jax.lax.scan(physics_step, state, length=self.frame_skip)[0]
            # After a step, `xpos` lags behind `qpos`. Gymnasium's ant takes its reward from the
            # former, and the other tasks from the latter.
            data = mjx.kinematics(model, blank.replace(qpos=state["qpos"]))
            x = state["x"] if self.task.contact_cost else data.xpos[self.torso, 0]
            return state | {"xpos": data.xpos, "xmat": data.xmat, "x": x}

    @cached_property
    def _mjx(self) -> tuple[Any, Any, Any]:
        if self.model.nhistory or self.model.nplugin or self.model.opt.noslip_iterations:
            raise ValueError("it has delays, plugins or noslip_iterations, which MJX would ignore.")
        with redirect_stdout(io.StringIO()):  # it prints that its optional Warp is missing
            from mujoco import mjx
        with jax.ensure_compile_time_eval(), jax.enable_x64(False):
            model, blank = (f(self.model, impl="jax") for f in (mjx.put_model, mjx.make_data))
        if (count := len(blank._impl.contact.dist)) > MAX_CONTACTS:
            fault = f"it has {count:,} possible contacts, past the limit of {MAX_CONTACTS:,}"
            raise ValueError(f"{fault}. Let fewer geoms collide, with contype and conaffinity.")
        return mjx, model, blank

    def _calibrated(self) -> list[list[float]]:
        """Two standard deviations around each sense's mean, under random actions until a fall."""
        limits, random, seen = np.transpose([*self.actions.values()]), np.random.default_rng(0), []
        has_fallen = jax.jit(lambda state: self.has_fallen(state, self.task))
        for _ in range(CALIBRATION_TRIALS):
            data = copy(self.at_rest)
            for _ in range(CALIBRATION_STEPS):
                data.ctrl = random.uniform(*limits)
                with without_warnings():
                    mujoco.mj_step(self.model, data, self._usual_skip)
                state = self.state_of(data)
                seen.append(self.sense(state))
                if has_fallen(state):
                    break
        # Rounded, so that machines agree. A sense that stood still keeps its units.
        halves = [float(f"{2 * sd:.1g}") if sd > 1e-4 else 1 for sd in np.std(seen, 0, float)]
        centres = np.round(4 * np.mean(seen, 0, float) / halves) * halves / 4
        ranges = np.column_stack([centres - halves, centres + halves]).round(8)
        if self.task.contact_cost:  # the forces have a range of their own
            ranges[-6 * (self.model.nbody - 1) :] = -1, 1
        return ranges.tolist()

    def _sense_names(self) -> list[str]:
        def named(part: Any, sizes: Any, suffix: str = "") -> list[str]:
            names = [(part(n).name or f"{part.__name__} {n}") + suffix for n in range(len(sizes))]
            pairs = zip(names, sizes, strict=True)
            return [f"{name} {k}" if n > 1 else name for name, n in pairs for k in range(n)]

        model = self.model
        if model.nsensor:
            return named(model.sensor, model.sensor_dim)
        positions = named(model.joint, np.diff(model.jnt_qposadr, append=model.nq))
        speeds = named(model.joint, np.bincount(model.dof_jntid), " velocity")
        forces = [0] + [6] * (model.nbody - 1) if self.task.contact_cost else []
        return [positions[n] for n in self._sensed] + speeds + named(model.body, forces, " force")

    def _horizontal_positions(self) -> Any:
        """The entries of `qpos` that say where the robot is, which it should not depend on."""
        for joint in map(self.model.joint, np.flatnonzero(self.model.jnt_bodyid == self.torso)):
            if joint.type == mujoco.mjtJoint.mjJNT_FREE:
                yield from joint.qposadr + np.arange(2)
            elif joint.type == mujoco.mjtJoint.mjJNT_SLIDE and not (joint.axis[2] or joint.limited):
                yield from joint.qposadr

    def _feet(self, given: tuple[str, ...] | None) -> list[int]:
        model, names = self.model, [self.model.body(n).name for n in range(self.model.nbody)]
        if unknown := [name for name in given or () if name not in names]:
            hint = nearest(unknown[0], [*filter(None, names)])
            raise InputError(f"feet: {self.label} has no body {unknown[0]!r}. {hint}")
        solid = model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) > 0]
        own = set(solid[model.body_rootid[solid] == model.body_rootid[self.torso]].tolist())
        inner = set[int]()  # bodies with a solid one further along their limb
        for body in reversed(range(model.nbody)):
            inner |= {model.body_parentid[body]} if body in own | inner else set()
        return sorted(own - inner) if given is None else list(map(names.index, given))


body_of = lru_cache(maxsize=32)(Body)
