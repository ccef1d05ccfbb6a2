"""Each kind of network steps as the manual says, and its file holds it exactly."""

import json
from functools import partial

import jax
import numpy as np
import pytest
from scipy.special import expit

import mtevo_jax as mt
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.dense import DenseFile
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.networks.vectors import ExactRandomVectors, perturb_each_gene, perturb_one_gene
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.worlds.grid import problem as grid_problem
from mtevo_jax.worlds.grid.network import grid_ports
from tests.support.checks import assert_same

PORTS = Ports(
    (Port("near", 0, 4), Port("tilt", -1, 1), Port("touch", is_switch=True)),
    (Port("speed", -2, 6), Port("grip", is_switch=True)),
)
RNG = np.random.default_rng(0)
SENSES = (RNG.random((12, 3)) * [4, 2, 1] - [0, 1, 0]).astype(np.float32)
INPUTS = SENSES * [0.5, 1, 2] - [1, 0, 1]
KINDS = {
    "threshold": {"hidden": 3},
    "graph": {"hidden": 2},
    "dense": {"layers": [4, 3]},
    "ctrnn": {},
}


@jax.jit
@mt.fuse
def actions_of(network):
    driver = Driver.of(network, PORTS)
    return jax.lax.scan(
        lambda memory, senses: driver.act(senses, memory)[::-1], driver.at_rest(), SENSES
    )[1]


def as_actions(outputs):
    outputs = np.array(outputs)
    return np.column_stack([8 * outputs[:, 0] - 2, outputs[:, 1] > 0.5])


def drawn(kind):
    encoding = CATALOGUE.network(kind)(kind=kind, **KINDS[kind])
    genes = np.random.default_rng(1).normal(0, 1.5, encoding.length(PORTS)).astype(np.float32)
    network = jax.jit(lambda genes: encoding.decoder(PORTS)(genes))(genes)
    return encoding, network, json.loads(encoding.file_text(encoding.file_data(network)))


@pytest.mark.newest
@pytest.mark.parametrize(
    ("activations", "to_output"),
    [
        (["relu", "tanh"], lambda y: (y + 1) / 2),
        (["tanh", "sigmoid"], lambda y: y),
        (["sigmoid", "linear"], lambda y: (y.clip(-1, 1) + 1) / 2),
        (["linear", "relu"], lambda y: y.clip(0, 1)),
    ],
)
def test_a_dense_network_steps_as_its_file_says(activations, to_output, caplog):
    functions = {
        "relu": partial(np.maximum, 0),
        "tanh": np.tanh,
        "sigmoid": expit,
        "linear": np.array,
    }
    rng, values, layers = np.random.default_rng(2), INPUTS, []
    for size, activation in zip((5, 2), activations, strict=True):
        weights, biases = rng.normal(0, 0.6, (values.shape[1], size)), rng.normal(0, 0.3, size)
        layers.append(
            {"weights": weights.tolist(), "biases": biases.tolist(), "activation": activation}
        )
        values = functions[activation](values @ weights + biases)
    found = actions_of(DenseFile(kind="dense", layers=layers).genome())
    assert found == pytest.approx(as_actions(to_output(values)), abs=1e-5)
    assert np.ptp(found[:, 0]) > 0.5
    assert "plain vmap" not in caplog.text


def test_a_ctrnn_takes_one_euler_step_in_each(caplog):
    _, network, data = drawn("ctrnn")
    own, given, biases, times = (
        np.array(data[key]) for key in ("weights", "input_weights", "biases", "time_constants")
    )
    states, outputs = np.zeros(6), []
    for inputs in INPUTS:
        states = states + (expit(states + biases) @ own + inputs @ given - states) / times
        outputs.append(expit(states + biases)[-2:])
    assert actions_of(network) == pytest.approx(as_actions(outputs), abs=1e-5)
    assert 1 < times.min() < times.max() / 2
    assert "plain vmap" not in caplog.text


def test_the_grids_packed_circuit_equals_the_controller_for_any_world():
    problem = mt.grid_problem("both", updates_per_step=2)
    networks = mt.grid_ga(population=20, link_density=0.3).init(mt.key(0)).genomes

    def plain(network, layout, start):
        arena, task = problem.arena, problem.task
        return grid_problem.walk(
            arena, Driver.of(network, grid_ports(), 2), layout, start, task.steps, 2
        ).cells

    episodes = jax.vmap(jax.vmap(mt.fuse(plain), (None, 0, 0)), (0, None, None))
    found = jax.jit(episodes)(networks, problem.arena.start_layouts, problem.arena.start_cells)
    packed = jax.jit(lambda: problem.observe(networks, lambda task, arena, walk: walk.cells))()
    np.testing.assert_array_equal(found, packed)
    assert len(np.unique(found)) > 100


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_holds_its_network_exactly(kind):
    encoding, network, data = drawn(kind)
    assert_same(actions_of(encoding.read(data, network)), actions_of(network))


def test_real_genes_mutate_at_their_rate_by_normal_steps():
    genes = jax.jit(lambda: ExactRandomVectors(500)(mt.key(0), 200))()
    assert (genes.mean(), genes.std(), (genes**4).mean()) == pytest.approx((0, 1, 3), abs=0.05)
    steps = jax.jit(partial(perturb_each_gene, rate=0.2, sd=0.5))(mt.key(1), genes) - genes
    assert ((steps != 0).mean(), steps[steps != 0].std()) == pytest.approx((0.2, 0.5), abs=0.01)
    changed = (jax.jit(partial(perturb_one_gene, rate=0.5, sd=1))(mt.key(1), genes) != genes).sum(1)
    assert (changed.max(), changed.mean()) == pytest.approx((1, 0.5), abs=0.1)


def test_a_problem_refuses_genomes_that_do_not_fit_it():
    problem, decode = mt.foraging_problem(), mt.network_decoder("dense", 3, 2, layers=[])
    with pytest.raises(InputError, match="needs 11 inputs and 2 outputs, but the networks have 3"):
        mt.check_problem(problem, decode(np.zeros((2, decode.size), np.float32)))
    with pytest.raises(InputError, match="Wrap it in Decoded"):
        mt.check_problem(problem, np.zeros((2, 5), np.float32))


def layer(rows, columns, **changes):
    return {
        "weights": [[0] * columns] * rows,
        "biases": [0] * columns,
        "activation": "relu",
    } | changes


CTRNN = {"kind": "ctrnn", "outputs": 2, "input_weights": [[0, 0]] * 11, "weights": [[0, 0]] * 2}
CTRNN |= {"biases": [0, 0], "time_constants": [1, 1]}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"layers": [layer(11, 3), layer(4, 2)]}, "layers[1].weights has 4 rows; it needs 3"),
        ({"layers": [layer(11, 2, biases=[0])]}, "weights[0] has 2 entries; it needs 1"),
        ({"layers": [layer(11, 2, activation="gelu")]}, "activation is 'gelu'"),
        ({"layers": [layer(11, 2, biases=[0, float("inf")])]}, "biases[1]"),
        ({"layers": []}, "layers has 0 entries"),
        ({"layers": [layer(2, 11)]}, "2 inputs and 11 outputs, and names no world"),
        ({"layers": [layer(17, 4)]}, "is a grid network. Give a scenario"),
        ({"layers": [layer(9, 2)], "world": "foraging"}, "inputs is 9, but a forager has 11"),
        ({"layers": [layer(9, 2)], "world": "evil.py:run"}, "a file never runs code"),
        ({"layers": [layer(11, 2)], "world": "forage"}, "Did you mean 'foraging'?"),
        (CTRNN | {"time_constants": [1, 0.5]}, "time_constants[1] is 0.5"),
        (CTRNN | {"weights": [[0, 0]]}, "weights has 1 entries; it needs 2"),
        (CTRNN | {"outputs": 3}, "there are only 2 neurons"),
        ({"kind": "arrays", "arrays": {}}, "mtevo evaluate --study"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(mtevo, tmp_path, data, cause):
    (tmp_path / "n.json").write_text(json.dumps({"kind": "dense"} | data))
    done = mtevo("evaluate", "n.json")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
