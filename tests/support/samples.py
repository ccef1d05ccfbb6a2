"""Inputs that several test files share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "cases"


def read(path):
    return json.loads(Path(path).read_text())


def random_network(rng, hidden, density):
    neurons = hidden + 4
    shape = (neurons, 17 + neurons)
    weights = rng.choice([-1, 1], shape) * (rng.random(shape) < density)
    weights *= 1 - np.eye(*shape, k=17, dtype=int)
    links = np.maximum(np.abs(weights).sum(axis=1), 1)
    # Thresholds near 0 keep the robot moving, and those on a tie test the rounding.
    on_a_tie = np.clip(rng.integers(-2, 3, neurons) / links, -1, 1)
    kinds = [rng.uniform(-1, 1, neurons), rng.uniform(-1, 1, neurons) / links, on_a_tie]
    thresholds = np.choose(rng.choice(3, neurons, p=[0.2, 0.4, 0.4]), kinds)
    return {"kind": "threshold", "weights": weights.tolist(), "thresholds": thresholds.tolist()}


def random_scenario(rng, rows, columns, starts=(2, 1), danger_share=0.1):
    """Terraced, so that some blocks are flat. A start may be on danger."""
    heights = rng.integers(0, 20, (rows, columns)) * (rng.random((rows, columns)) < 0.6) * 0.37 - 2
    heights[0, 0] = 9
    layouts = [
        {
            "danger": (rng.random((rows, columns)) < danger_share).astype(int).tolist(),
            "starts": rng.integers(0, (rows, columns), (count, 2)).tolist(),
        }
        for count in starts
    ]
    return {"heights": heights.tolist(), "layouts": layouts}


def run_mtevo(*arguments, cwd):
    """The command as a user runs it, in a process of its own."""
    command = [sys.executable, "-m", "mtevo_jax", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def random_forager(rng, hidden, density=0.3):
    """Its nodes are in any order, with links forward, backward and to themselves."""
    ids = rng.permutation([11, 12, *range(20, 20 + hidden)]).tolist()
    return {
        "kind": "neat",
        "inputs": 11,
        "outputs": 2,
        "nodes": [{"id": n, "bias": rng.uniform(-1, 1), "slope": rng.uniform(-2, 2)} for n in ids],
        "links": [
            {"from": source, "to": target, "weight": rng.uniform(-1, 1)}
            for target in ids
            for source in [*range(11), *ids]
            if rng.random() < density
        ],
    }


def constant_forager(left, right):
    """Wheels as fractions of the top speed."""
    biases = [-2 * np.arctanh(np.clip(wheel, -1 + 1e-12, 1 - 1e-12)) for wheel in (left, right)]
    nodes = [{"id": 11 + n, "bias": bias, "slope": -1} for n, bias in enumerate(biases)]
    return {"kind": "neat", "inputs": 11, "outputs": 2, "nodes": nodes, "links": []}
