"""Exported C and Python give the engine's actions."""

import json
import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mtevo_jax as mt
from mtevo_jax.networks.threshold.network import build_circuits
from tests.support.exports import (
    CC,
    NAMES,
    WORLD,
    engine_actions,
    exported_actions,
    loaded,
    own_file,
    random_file,
    recorded_senses,
    run,
)
from tests.support.samples import ROOT

pytestmark = pytest.mark.slow
SEEKER = ROOT / "tests/cases/seeker.json"


def assert_as_the_engine(network, folder, steps=1000):
    senses = recorded_senses(network, steps)
    expected = engine_actions(network, senses)
    for actions in exported_actions(network, senses, folder):
        tolerance = 0 if network.kind == "threshold" else 2e-5
        np.testing.assert_allclose(actions, expected, rtol=0, atol=tolerance)
    return senses, expected


@pytest.mark.newest
@pytest.mark.parametrize("kind", ["threshold", "neat", "dense", "ctrnn"])
def test_the_code_and_the_step_give_the_engines_actions(kind, tmp_path):
    updates = {"updates_per_step": 3} if kind == "threshold" else {}
    network = loaded(tmp_path, random_file(kind) | WORLD | updates)
    senses, expected = assert_as_the_engine(network, tmp_path)
    assert np.ptp(expected[:, 0]) > 0.01
    network.step(senses[-1])
    network.reset()
    np.testing.assert_allclose([network.step(one) for one in senses], expected, atol=1e-6)
    written = runpy.run_path(str(tmp_path / "robot.py"))
    assert [*written["SENSES"], *written["ACTIONS"]] == NAMES
    assert "// senses[0] is '*/ #error /*': from 0.1 to 0.7\n" in (tmp_path / "robot.c").read_text()


def test_each_sense_turns_on_at_the_engines_very_float(tmp_path):
    relays = {"kind": "threshold", "weights": np.eye(4, 8, dtype=int).tolist()}
    world = WORLD | {"actions": [{"name": "relay"}] * 4}
    network = loaded(tmp_path, relays | {"thresholds": [1] * 4} | world)
    senses, expected = assert_as_the_engine(network, tmp_path)
    np.testing.assert_array_equal([network.step(one) for one in senses], expected)


def test_a_grid_network_gives_the_packed_circuits_motors(tmp_path):
    network = loaded(tmp_path, random_file("threshold", 17, 4, hidden=22, density=0.15))
    readings = np.random.default_rng(0).integers(2**17, size=1000, dtype=np.uint32)
    circuit = mt.take(build_circuits(mt.take(network.genome, None), 8, 0), 0)

    def step(state, reading):
        state = circuit.update(reading, state)
        return state, circuit.fired(state)[-4:]

    motors = lax.scan(step, circuit.at_rest(), readings)[1]
    senses = (readings[:, None] >> np.arange(17) & 1).astype(np.float32)
    assert 0.1 < motors.mean() < 0.9
    for actions in exported_actions(network, senses, tmp_path):
        np.testing.assert_array_equal(actions, motors)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("threshold", {"hidden": 0, "density": 0}),
        ("neat", {"hidden": 0, "density": 0, "inputs": 1, "outputs": 1}),
        ("dense", {"hidden": 0, "scale": 1e14}),
        ("ctrnn", {"hidden": 0, "scale": 1e-42, "inputs": 1, "outputs": 1}),
        ("threshold", {"hidden": 498, "density": 0.2}),
    ],
)
def test_extreme_networks(kind, options, tmp_path):
    assert_as_the_engine(loaded(tmp_path, random_file(kind, **options)), tmp_path, steps=10)


class Busy:
    """It uses every family of operations, and arrays whose names are C's own words."""

    def shapes(self, inputs, outputs):
        return {"int": (4, 6), "step": (2, 3, 2), "*/ 1": (6,)}

    def start(self, arrays):
        return {"a": arrays["*/ 1"], "b": jnp.zeros(6), "time": 0, "was": False, "no": jnp.zeros(0)}

    def step(self, arrays, inputs, memory):
        x = jax.nn.gelu(inputs @ arrays["int"]) + jax.nn.softplus(memory["b"]) / 4
        x = lax.fori_loop(0, 2, lambda _, x: jnp.sin(x) + jnp.roll(x, 1) / 3, x)
        x = x.at[1].set(jax.nn.sigmoid(x[0])) * jnp.exp(-jnp.abs(arrays["*/ 1"]))
        x = lax.cond(memory["time"] % 3 == 1, lambda: x[::-1], lambda: jax.nn.relu(x) ** 2)
        x += jnp.pad(x[jnp.array([4, 0, 1])], (1, 2)) / jnp.sqrt(1 + x.var()) - x.max() / 9
        y = jnp.einsum("bi,bio->ob", x.reshape(2, 3), arrays["step"]).mean(axis=1)
        y += jnp.where(memory["was"], 0.1 * jnp.argmax(inputs + 1), jnp.floor(inputs[0] + 0.3) / 7)
        y += 1 / (1 + jnp.exp(1e4 * (inputs[1] - 0.3))) + ((memory["time"] + 3) // 4 % 2) / 5
        later = {"a": jnp.tanh(x), "b": memory["a"], "time": memory["time"] + 1}
        was = (inputs > 0.5).any() & ~memory["was"]
        return jax.nn.softmax(y * jnp.array([1, -1])), memory | later | {"was": was}


@pytest.mark.newest
def test_a_users_kinds(tmp_path):
    elman = own_file({"into": (9, 4), "out": (4, 2)}) | WORLD
    kind = f"{ROOT}/examples/elman.py:Elman"
    assert_as_the_engine(loaded(tmp_path, elman, kind=kind), tmp_path)
    assert_as_the_engine(loaded(tmp_path, own_file(Busy().shapes(4, 2)), kind=Busy), tmp_path)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("jnp.sort(x)[:2]", "the operation sort,"),
        ("x[jnp.argmax(x)] * a['w']", "dynamic_slice at an index that changes"),
        ("x @ a['missing']", "failed in step, at line 4 of k.py: KeyError"),
    ],
)
def test_a_step_that_cannot_be_written_is_refused(formula, message, mtevo, tmp_path):
    step = f"    def step(self, a, x, memory): return {formula}, None\n"
    (tmp_path / "k.py").write_text(f"import jax.numpy as jnp\nclass K:\n    shapes = 0\n{step}")
    (tmp_path / "n.json").write_text(json.dumps(own_file({"w": (2,)})))
    done = mtevo("export", "n.json", "--kind", "k.py:K", "--out", "r.c", "--out", "r.svg")
    assert done.returncode == 2
    assert message in done.stderr
    assert not list(tmp_path.glob("r.*"))


def test_two_robots_link_into_one_program(mtevo, tmp_path):
    assert mtevo("export", SEEKER, "--out", "2 Left-Arm.c", "--out", "int.c").returncode == 0
    (tmp_path / "main.c").write_text(
        '#include "int.c"\n#define ROBOT_2_LEFT_ARM_HEADER_ONLY\n#include "2 Left-Arm.c"\n'
        "int main(void) { int_state a; robot_2_left_arm_state b;\n"
        "int_reset(&a); robot_2_left_arm_reset(&b); return 0; }\n"
    )
    run(tmp_path, *CC, "main.c", "2 Left-Arm.c", "-lm")
    assert "--overwrite" in mtevo("export", SEEKER, "--out", "int.c").stderr
    assert mtevo("export", SEEKER, "--out", "int.c", "--overwrite").returncode == 0
    assert "ends in .c, .py" in mtevo("export", SEEKER, "--out", "robot.rs").stderr


class Formulas:
    """Each output is one operation on two inputs, brought into the range of an output."""

    shapes = None

    def step(self, arrays, inputs, memory):
        a, b = inputs * 3
        m, n = (inputs * 9).astype(jnp.int32)
        of_one = [
            "expm1",
            "tan",
            "arctan",
            "ceil",
            "round",
            "sign",
            "exp2",
            "square",
            "isfinite",
            "cos",
            "negative",
        ]
        results = [getattr(jnp, name)(a) for name in of_one]
        results += [jnp.log(a * a), jnp.log1p(b * b), jnp.arctan2(a, b), jnp.abs(a) ** b, a / b]
        results += [lax.erf(a), lax.erfc(a), lax.rsqrt(a * a), lax.round(a), lax.rem(a, b + 9)]
        results += [lax.clamp(-a * a, b, a * a), a - (b - a), a / (b * 2 + 7), jnp.prod(inputs)]
        results += [lax.div(m + 1, n), lax.rem(m - 2, n), m * (n + 1), abs(m), -m, m**2]
        results += [jnp.clip(m, -2, n), (a > 0) ^ (b > 0), inputs.argmin(), (inputs > 0).all()]
        results += [lax.switch(m, [lambda: a, lambda: b, lambda: a * b]), 1 / (a * 0)]
        return 0.5 + jnp.arctan(jnp.array(results, jnp.float32)) / 4, None


def test_each_operation(tmp_path):
    outputs = len(Formulas().step({}, jnp.ones(2), None)[0])
    network = loaded(tmp_path, own_file({}, 2, outputs), kind=Formulas)
    senses = np.random.default_rng(0).uniform(-1, 1, (200, 2)).astype(np.float32)
    expected = jax.jit(jax.vmap(lambda inputs: Formulas().step({}, inputs, None)[0]))(senses)
    for actions in exported_actions(network, senses, tmp_path):
        np.testing.assert_allclose(actions, expected, rtol=0, atol=1e-5)


class Edges:
    """Its senses are finite, but it makes NaN and infinities, and overflows its integers."""

    shapes = None

    def start(self, arrays):
        return jnp.int32(7)

    def step(self, arrays, inputs, seed):
        seed = seed * 1103515245 + 12345
        root, huge = jnp.sqrt(inputs[0]), inputs[1] * 1e30 * 1e30
        both, lowest = jnp.stack([0.1, root, 0.5]), seed * 0 + np.int32(-(2**31))
        reals = [jnp.maximum(root, 0.1), jnp.minimum(0.1, root), jnp.clip(root, 0.1, 0.2)]
        reals += [jax.nn.relu(root), both.max(), both.min(), both.argmax(), both.argmin()]
        reals += [jnp.floor(root), jnp.ceil(huge), huge - huge, jnp.sign(root), (0 * root) ** -1.0]
        wholes = [seed, -seed, seed**3, abs(lowest), lax.div(lowest, -1), lax.rem(lowest, -1)]
        wholes += [root.astype(int), huge.astype(int), jnp.stack([seed] * 3).sum()]
        wholes += [jnp.stack([seed, 3]) @ jnp.stack([seed, seed])]
        results = jnp.array([*reals, *(whole % 7 + 7 * (whole > 0) for whole in wholes)], float)
        return jnp.nan_to_num(results / 20, nan=0.9, posinf=0.8, neginf=0.7), seed


def test_nan_and_overflow_come_out_as_in_the_engine(tmp_path):
    outputs = len(Edges().step({}, jnp.ones(2), jnp.int32(0))[0])
    network = loaded(tmp_path, own_file({}, 2, outputs), kind=Edges)
    senses = np.random.default_rng(0).uniform(-1, 1, (50, 2)).astype(np.float32)
    expected = engine_actions(network, senses)
    assert (expected[:, 0] == np.float32(0.9)).tolist() == (senses[:, 0] < 0).tolist()
    for actions in exported_actions(network, senses, tmp_path):
        np.testing.assert_allclose(actions, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", ["neat", "dense", "ctrnn", "threshold"])
@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_a_sense_that_is_not_finite_acts_as_in_the_engine(kind, odd, tmp_path):
    network = loaded(tmp_path, random_file(kind, hidden=12, density=0.1) | WORLD)
    senses = recorded_senses(network, 6)
    senses[2, 1] = odd
    for actions in exported_actions(network, senses, tmp_path):
        np.testing.assert_allclose(actions, engine_actions(network, senses), rtol=0, atol=2e-5)
