"""Networks' files of every kind, and their exported code run on recorded senses."""

import json
import subprocess
import sys

import jax
import numpy as np

import mtevo_jax as mt
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.ports import Ports

CC = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]
NAMES = ["*/ #error /*", "why??/", 'a "b" \\', "two\nlines\r\0", "\u202eé光 $x^$", "'''" + "W" * 90]
WORLD = {
    "world": "custom",
    "robot": {"code": "nowhere.py:Robot"},
    "senses": [
        {"name": NAMES[0], "low": 0.1, "high": 0.7},
        {"name": NAMES[1], "low": -1, "high": 1},
        {"name": NAMES[2], "is_switch": True},
        {"name": NAMES[3], "low": -273.15, "high": 1000.3},
    ],
    "actions": [
        {"name": NAMES[4], "low": -0.3, "high": 1.9},
        {"name": NAMES[5], "low": 2, "high": 5, "is_switch": True},
    ],
}
MAIN = """
#include <stdio.h>
#define ROBOT_HEADER_ONLY
#include "robot.c"
int main(void) {
    robot_state state;
    float senses[ROBOT_SENSES], actions[ROBOT_ACTIONS];
    robot_reset(&state);
    while (fread(senses, sizeof senses, 1, stdin)) {
        robot_step(&state, senses, actions);
        fwrite(actions, sizeof actions, 1, stdout);
    }
    return 0;
}
"""
SCRIPT = """
import json, runpy, sys
robot = runpy.run_path("robot.py")["Robot"]()
senses = json.load(sys.stdin)
robot.step(senses[-1])
robot.reset()
print(json.dumps([robot.step(one) for one in senses]))
"""


def loaded(folder, data, **options):
    (folder / "network.json").write_text(json.dumps(data))
    return mt.load_network(folder / "network.json", **options)


def random_file(kind, inputs=4, outputs=2, hidden=5, scale=0.5, density=0.5):
    rng, neurons = np.random.default_rng(0), hidden + outputs

    def normal(*shape):
        return rng.normal(0, scale, shape).tolist()

    if kind == "threshold":
        shape = neurons, inputs + neurons
        weights = rng.choice([-1, 1], shape) * (rng.random(shape) < density)
        np.fill_diagonal(weights[:, inputs:], 0)
        # Thirds times three links lie on the edge between two cut-offs.
        levels = rng.choice([-1 / 3, 0, 1e-42, 0.1, 0.2, 1 / 3], neurons).tolist()
        return {"kind": kind, "weights": weights.tolist(), "thresholds": levels}
    if kind == "dense":
        sizes = [(inputs, hidden, "relu"), (hidden, hidden, "sigmoid"), (hidden, outputs, "tanh")]
        layers = [
            {"weights": normal(rows, columns), "biases": normal(columns), "activation": name}
            for rows, columns, name in (sizes if hidden else [(inputs, outputs, "linear")])
        ]
        return {"kind": kind, "layers": layers}
    if kind == "ctrnn":
        arrays = {"input_weights": normal(inputs, neurons), "weights": normal(neurons, neurons)}
        arrays |= {"biases": normal(neurons), "time_constants": rng.uniform(1, 4, neurons).tolist()}
        return {"kind": kind, "outputs": outputs, **arrays}
    ids = (inputs + rng.permutation(neurons)).tolist()
    nodes = [
        {"id": n, "bias": normal()} | ({"slope": -1.5} if n < inputs + outputs else {}) for n in ids
    ]
    pairs = [(a, b) for a in range(inputs + neurons) for b in ids if rng.random() < density]
    links = [{"from": a, "to": b, "weight": normal()} for a, b in pairs]
    return {"kind": "neat", "inputs": inputs, "outputs": outputs, "nodes": nodes, "links": links}


def own_file(arrays, inputs=4, outputs=2):
    rng = np.random.default_rng(0)
    lists = {name: rng.normal(0, 0.5, shape).tolist() for name, shape in arrays.items()}
    sizes = {"inputs": inputs, "outputs": outputs}
    return {"kind": "custom", "code": {"code": "nowhere.py:Kind"}, **sizes, "arrays": lists}


def recorded_senses(network, steps=1000):
    """Half of them lie within a few float32 steps of the middle of their range."""
    rng, (_, low, high, _) = (
        np.random.default_rng(1),
        map(np.array, zip(*network.senses, strict=True)),
    )
    shape, middle = (steps, len(low)), ((low + high) / 2).astype(np.float32)
    near = middle + rng.integers(-3, 4, shape) * np.spacing(middle)
    return np.where(rng.random(shape) < 0.5, near, rng.uniform(low, high, shape)).astype(np.float32)


def engine_actions(network, senses):
    """As in a world: the whole episode is one kernel."""
    ports, updates = (
        Ports(network.senses, network.actions),
        network.rules.get("updates_per_step", 1),
    )

    def episode(genome, senses):
        driver = Driver.of(genome, ports, updates)
        return jax.lax.scan(lambda old, now: driver.act(now, old)[::-1], driver.at_rest(), senses)[
            1
        ]

    return np.asarray(jax.jit(mt.fuse(episode))(network.genome, senses))


def run(folder, *command, given=b""):
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()[:3000]
    return done.stdout


def exported_actions(network, senses, folder):
    """Those of the C, and those of the Python."""
    network.export(folder / "robot.c")
    network.export(folder / "robot.py")
    (folder / "main.c").write_text(MAIN)
    run(folder, *CC, "robot.c", "main.c", "-lm", "-o", "robot")
    from_c = np.frombuffer(run(folder, folder / "robot", given=senses.tobytes()), np.float32)
    text = json.dumps(senses.tolist()).encode()
    from_python = json.loads(run(folder, sys.executable, "-I", "-S", "-c", SCRIPT, given=text))
    return from_c.reshape(len(senses), -1), np.array(from_python)
