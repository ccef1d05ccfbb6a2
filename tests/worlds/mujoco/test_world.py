"""The MuJoCo world, against MuJoCo's C library and Gymnasium."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

import mtevo_jax as mt
from mtevo_jax.worlds.mujoco.models import TASKS, without_warnings
from tests.support.bodies import model_in
from tests.support.kernels import run_fused

mujoco = pytest.importorskip("mujoco")
gymnasium = pytest.importorskip("gymnasium")
pytestmark = pytest.mark.xdist_group("mujoco")


@pytest.fixture(scope="module")
def leg(tmp_path_factory):
    return mt.Mujoco(model_in(tmp_path_factory.mktemp("leg")), steps=60)


def networks_for(world, count):
    decoder = mt.network_decoder("dense", len(world.senses), len(world.actions), layers=[])
    return decoder(jax.random.normal(mt.key(0), (count, decoder.size)))


def scores_in(world, networks, **options):
    problem = mt.world_problem(world, trials=1, **options)
    return jax.jit(lambda own: problem.evaluate(mt.key(0), own, None)[0])(networks)


def trace_in(world):
    network = mt.take(networks_for(world, 1), 0)
    return jax.device_get(jax.jit(mt.world_problem(world).record)(mt.key(0), 0, network))


def steps_in_c(world, path, count, mass=1, friction=1):
    """States that the C library visits with the file's own settings, each with its next one."""
    model, random, steps = mujoco.MjModel.from_xml_path(str(path)), np.random.default_rng(0), []
    for values in (model.body_mass, model.body_subtreemass, model.body_inertia):
        values *= mass
    model.geom_friction[:, 0] *= friction
    for number in range(count):
        if number % 40 == 0:
            data = mujoco.MjData(model)
        before = world.body.state_of(data)
        data.ctrl = random.uniform(-1, 2, model.nu)
        mujoco.mj_step(model, data, 4)
        touches = np.array([data.ncon > 0])
        mujoco.mj_kinematics(model, data)
        after = world.body.state_of(data) | {"touches": touches}
        steps.append((before, np.float32(data.ctrl), after))
    return jax.tree.map(lambda *leaves: np.array(leaves), *steps)


def assert_close(found, expected):
    for name in expected:
        tolerance = {"qacc_warmstart": 0.1, "sensordata": 0.02}.get(name, 1e-3)
        np.testing.assert_allclose(found[name], expected[name], 1e-4, tolerance, err_msg=name)


@pytest.mark.slow
def test_a_step_is_the_c_librarys_and_that_of_mjx_under_vmap(leg, tmp_path):
    before, actions, after = steps_in_c(leg, model_in(tmp_path), 200)
    assert 0.2 < after["touches"].mean() < 0.99
    found = run_fused(leg.body.advance, (before, actions))
    assert_close(found, after)
    assert_close(found, jax.jit(jax.vmap(leg.body.plain_step))(before, actions))


@pytest.mark.slow
def test_each_robot_may_have_its_own_masses_and_friction(leg, tmp_path):
    scales = np.float32([[2, 1], [1, 0.1], [0.5, 3]])
    each = [steps_in_c(leg, model_in(tmp_path), 80, *pair) for pair in scales]
    before, actions, after = jax.tree.map(lambda *leaves: np.concatenate(leaves), *each)

    def step(state, actions, pair):
        world = dataclasses.replace(leg, mass_scale=pair[0], friction_scale=pair[1])
        return world.step(mt.key(0), world.start(mt.key(0)) | state, actions)

    assert_close(run_fused(step, (before, actions, scales.repeat(80, axis=0))), after)
    errors = abs(run_fused(leg.body.advance, (before, actions))["qvel"] - after["qvel"])
    assert (errors.reshape(3, -1).max(axis=1) > 0.05).all()  # so each scale matters


@pytest.mark.slow
def test_sensors_are_the_senses_and_contacts_may_be_capped(tmp_path):
    """A cap on the contacts needs `top_k`, and the actuator has a state of its own."""
    path = model_in(
        tmp_path,
        ('<motor name="swing"', '<general dyntype="filter" dynprm="0.1" name="swing"'),
        ('0.2 0 0"/>', '0.2 0 0" conaffinity="1"/>'),
        extra="""<sensor><touch name="load" site="sole"/><gyro site="sole"/></sensor>
        <custom><numeric name="max_contact_points" data="2"/></custom>""",
    )
    world = mt.Mujoco(path)
    assert list(world.senses) == ["load", "sensor 1 0", "sensor 1 1", "sensor 1 2"]
    before, actions, after = mt.take(steps_in_c(world, path, 20), slice(None))
    del after["cfrc_ext"]
    assert after["sensordata"][:, 0].max() > 1
    assert_close(run_fused(world.body.advance, (before, actions)), after)


def test_its_senses_are_its_joints_less_its_place_and_are_normalised(leg):
    speeds = [f"{joint} velocity" for joint in ("x", "z", "pitch", "hip")]
    assert list(leg.senses) == ["z", "pitch", "hip", *speeds]
    assert leg.actions == {"swing": (-1, 2)}
    trace = trace_in(leg)
    low, high = np.transpose([*leg.senses.values()])
    inputs = (2 * trace.senses[: trace.steps] - low - high) / (high - low)
    assert 0.1 < abs(inputs).max(axis=0).min() < abs(inputs).max() < 10
    assert dataclasses.replace(leg, frame_skip=4, max_tilt=5).senses == leg.senses


def test_a_trial_ends_when_the_robot_falls_and_is_scored_by_its_speed(leg):
    world = dataclasses.replace(leg, max_tilt=20, healthy_reward=2, control_cost=0.5)
    states, _, _, actions, steps, _ = trace_in(world)
    tilts = np.degrees(abs(states["qpos"][: steps + 1, 2]))
    assert steps < 60
    assert tilts[:-1].max() < 20 < tilts[-1]

    scores = scores_in(world, networks_for(world, 1), descriptors=True)
    end = jax.device_put(mt.take(states, -1))
    distance, effort = end["qpos"][0] - states["qpos"][0, 0], (actions[:steps] ** 2).sum()
    expected = distance / 0.02 + 2 * (steps - 1) - 0.5 * effort
    assert jax.tree.map(float, world.score(end)) == pytest.approx(
        jax.tree.map(float, {"fitness": expected, "distance": distance, "minus_effort": -effort}),
        abs=1e-3,
    )
    assert list(world.descriptors) == ["foot"]
    np.testing.assert_allclose(world.describe(end), states["touches"][1 : steps + 1].mean(0), 1e-6)
    assert 0 < scores.descriptor[0, 0] <= 1
    placed = dataclasses.replace(world, descriptor="position", reach=3)
    assert placed.descriptors == {"x": (-3, 3), "y": (-3, 3)}
    np.testing.assert_allclose(placed.describe(end), [end["qpos"][0], 0], atol=1e-6)


def test_a_robots_score_does_not_depend_on_the_others(leg):
    networks = networks_for(leg, 70)
    together = scores_in(leg, networks).fitness
    assert len(set(together.tolist())) > 60
    np.testing.assert_array_equal(scores_in(leg, mt.take(networks, slice(3))).fitness, together[:3])


def test_on_a_gpu_it_is_mjx_under_vmap_at_full_precision(leg, caplog):
    problem = mt.world_problem(leg)
    traced = jax.jit(problem.evaluate).trace(mt.key(0), networks_for(leg, 3), None)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert ("stablehlo.while" in text, "HIGHEST" in text, caplog.text) == (True, True, "")


def test_a_subclass_changes_the_score_and_a_simulation_that_blows_up_is_invalid(leg):
    @mt.pytree
    class Backwards(mt.Mujoco):
        def score(self, state):
            return state["first_x"] - state["x"]

    networks = networks_for(leg, 3)
    backwards = scores_in(Backwards(leg.model, steps=60), networks).fitness
    np.testing.assert_array_equal(backwards, -scores_in(leg, networks).parts["distance"])
    wild = Backwards(leg.model, steps=60, reset_noise=1e12)
    assert np.isnan(scores_in(wild, networks).fitness).all()


def test_each_kind_of_geom_is_drawn_where_it_is(tmp_path):
    kinds = {"box": ".1 .1 .1", "cylinder": ".1 .1", "ellipsoid": ".1 .2 .1", "sphere": ".1"}
    geoms = "".join(f'<geom type="{kind}" size="{size}"/>' for kind, size in kinds.items())
    world = mt.Mujoco(model_in(tmp_path, ('<body name="foot">', f'{geoms}<body name="foot">')))
    state = world.body.first_state | {"steps": np.float32(0)}
    state["qpos"] = np.float32([5, 0, 0, 0])
    world.draw(axes := Figure().subplots(), mt.take(state, None))
    outlines = [path.vertices[:, 0] for path in axes.collections[0].get_paths()]
    widths = sorted((np.ptp(outline) for outline in outlines), reverse=True)
    assert widths == pytest.approx([0.48, 0.2, 0.2, 0.2, 0.2, 0.08], abs=0.01)
    assert [(x.min() + x.max()) / 2 for x in outlines] == pytest.approx([5] * 6, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_the_rules_of_each_task_are_gymnasiums(name):
    """Gymnasium supplies the physics here. `bench/throughput.py bodies` compares whole steps."""
    world, random, steps = mt.Mujoco(name), np.random.default_rng(0), []
    with without_warnings():
        env = gymnasium.make(name).unwrapped

    def state_now():
        state = world.body.state_of(env.data)
        mujoco.mj_kinematics(env.model, data := env.data.__copy__())
        fresh = world.body.state_of(data)
        return fresh | {"x": state["x"]} if name == "Ant-v5" else fresh

    starts = []
    for seed in range(300):
        starts.append(env.reset(seed=seed)[0])
        for _ in range(100 if seed < 12 else 0):
            before, actions = state_now(), np.float32(random.uniform(-1, 1, env.model.nu))
            senses, reward, is_over, *_ = env.step(actions)
            steps.append((before, actions, state_now(), senses, reward, is_over))
            if is_over:
                break
    before, actions, after, senses, rewards, ends = jax.tree.map(lambda *x: np.array(x), *steps)
    assert ends.any() == bool(TASKS[name].healthy_reward)
    np.testing.assert_allclose(jax.vmap(world.sense)(after), senses, atol=1e-5)
    np.testing.assert_allclose(jax.vmap(world.reward)(before, actions, after), rewards, atol=1e-4)
    np.testing.assert_array_equal(jax.vmap(world.has_fallen)(after), ends)

    ours = jax.vmap(lambda key: world.sense(world.start(key)))(jax.random.split(mt.key(0), 300))
    np.testing.assert_allclose(ours.std(axis=0), np.std(starts, axis=0), rtol=0.2)
    np.testing.assert_allclose(ours.mean(0), np.mean(starts, 0), atol=TASKS[name].reset_noise / 3)
    assert (world.steps, world.body.seconds) == (env.spec.max_episode_steps or 1000, env.dt)
    space = env.action_space
    np.testing.assert_array_equal([*world.actions.values()], np.c_[space.low, space.high])


def test_64_bit_mode_leaves_the_physics_in_float32(leg):
    with jax.enable_x64():
        state = jax.eval_shape(lambda: leg.step(mt.key(0), leg.start(mt.key(0)), jnp.ones(1)))
        before, actions = mt.take(leg.body.first_state, None), np.ones((1, 1), np.float32)
        wide = run_fused(leg.body.advance, (before, actions))
    assert state["qpos"].dtype == np.float32
    np.testing.assert_array_equal(
        wide["qvel"], run_fused(leg.body.advance, (before, actions))["qvel"]
    )
