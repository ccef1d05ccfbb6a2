"""A first population that starts from known solutions."""

import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from examples.own_problem import HillClimbers, Rastrigin
from mtevo_jax.api.loading import load_study
from mtevo_jax.inputs.errors import OtherResults
from mtevo_jax.networks.graph.network import FREE
from mtevo_jax.networks.graph.settings import GraphFile
from tests.support.samples import ROOT, read
from tests.support.studies import Here, needs_evosax

LIGHT = {
    "world": f"{ROOT}/examples/light.py:LightSeeker",
    "evaluation": {"trials": 2, "validation_trials": 2},
}
GRID = {"stages": "both", "arena": {"layouts": 1, "starts_per_layout": 4}}
OWN = {"world": "own", "tasks": {"t": Rastrigin}, "evolver": HillClimbers, "stages": "t"}
GA = {"ga": {"population": 12}}
NSGA = {"ga": {"population": 12, "select": "nsga-ii"}}
NEAT = {"evolver": "neat", "neat": {"population": 12, "add_node_rate": 0.2, "add_link_rate": 0.2}}
ES = {"evolver": {"evosax": "Sep_CMA_ES", "population": 8}}
THRESHOLD = {"network": {"kind": "threshold", "hidden": 3}}
CTRNN = {"network": {"kind": "ctrnn"}}
GRAPH = {"network": {"kind": "graph", "hidden": 2}}


def run(keys, folder, **more):
    Here(batch_size=2).run_study(load_study({"name": "s", "replicates": 2} | keys | more), folder)
    return mt.load_results(folder)


def slow(earlier, later, name, *marks):
    return pytest.param(earlier, later, id=name, marks=[pytest.mark.slow, *marks])


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        pytest.param(OWN, OWN, id="own"),
        slow(GRID | GA | THRESHOLD, GRID | GA | THRESHOLD | {"robots": 2}, "ga-on-islands"),
        slow(GRID | GA | THRESHOLD, GRID | ES | THRESHOLD, "ga-to-es", needs_evosax),
        slow(GRID | NEAT, GRID | NEAT, "neat"),
        slow(GRID | GA | THRESHOLD, GRID | NSGA | THRESHOLD, "nsga-ii"),
        slow(LIGHT | GA | CTRNN, LIGHT | GA | CTRNN, "ctrnn"),
        slow(LIGHT | GA | GRAPH, LIGHT | {"evolver": HillClimbers} | GRAPH, "graph-to-own"),
    ],
)
def test_each_replicate_starts_at_its_own_champions_score(earlier, later, tmp_path):
    source = run(earlier, tmp_path / "source", generations=25)
    scores, first = source.runs.train.to_numpy("float32"), source.history().query("generation == 0")
    assert (scores > first.best).any()
    seeded = run(later, tmp_path / "seeded", generations=2, start_from=str(source.path))
    start = seeded.history().query("generation == 0").best
    np.testing.assert_array_equal(start, scores)

    shutil.rmtree(source.path)
    stored = json.dumps(read(seeded.path / "manifest.json"))
    assert str(tmp_path) not in stored
    assert len(next(iter(json.loads(stored)["attachments"].values()))["networks"]) == 2
    assert len(mt.load_results(seeded.path).runs) == 2


@pytest.mark.slow
def test_a_source_may_gain_replicates_but_not_change(tmp_path):
    keys = OWN | {"generations": 1, "start_from": {"folder": tmp_path / "source", "condition": "s"}}
    run(OWN, tmp_path / "source", generations=3, replicates=1)
    with pytest.raises(
        mt.InputError, match=r"which has 1\. Run more there, or give --replicates 1"
    ):
        run(keys, tmp_path / "seeded")
    assert not (tmp_path / "seeded").exists()
    run(keys, tmp_path / "seeded", replicates=1)
    run(OWN, tmp_path / "source", generations=3)
    assert len(run(keys, tmp_path / "seeded").runs) == 2
    run(OWN, tmp_path / "source", generations=30)
    with pytest.raises(OtherResults, match="start_from had other networks there"):
        run(keys, tmp_path / "seeded")


SEEKER, BOTH = str(ROOT / "tests/cases/seeker.json"), str(ROOT / "tests/cases/both/network.json")
FORAGING = {"world": "foraging", "start_from": SEEKER}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (GRID | {"start_from": SEEKER}, "seeker.json is of the kind 'neat', but this condition's"),
        (GRID | {"start_from": "nowhere.json"}, "nowhere.json"),
        (GRID | {"start_from": str(ROOT / "tests")}, "is not a results folder"),
        (
            GRID | {"start_from": BOTH, "network": {"hidden": 1}},
            "breeds a threshold network with 17 inputs and 5",
        ),
        (GRID | {"start_from": BOTH, "network": {"updates_per_step": 2}}, "updates_per_step = 1"),
        (GRID | NEAT | {"start_from": SEEKER}, "it is a graph with 11 inputs and 2 outputs, but"),
        (
            FORAGING | {"start_from": [SEEKER] * 3, "neat": {"population": 4}, "robots": 2},
            "room for 2",
        ),
    ],
)
def test_a_seed_that_does_not_fit_is_refused_before_anything_is_written(keys, cause, tmp_path):
    with pytest.raises(mt.InputError, match=cause):
        run(keys, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["dense", "ctrnn", "graph", "threshold"])
def test_a_decoder_finds_the_vector_of_its_own_network(kind):
    decoder = mt.network_decoder(kind, 3, 2, **({"hidden": 3} if kind == "graph" else {}))
    network = decoder(3 * jax.random.normal(mt.key(0), (decoder.size,)))
    again = decoder(jnp.asarray(decoder.encode(network)))
    if kind == "threshold":
        links = np.count_nonzero(network.weights(), axis=1)
        network, again = ((n.weights(), np.ceil(n.thresholds * links)) for n in (network, again))
    jax.tree.map(np.testing.assert_array_equal, again, network)


def test_a_decoder_says_why_a_network_has_no_vector():
    dense = mt.network_decoder("dense", 3, 2)
    network = dense(jnp.ones(dense.size))
    for keys, cause in [({"layers": [4]}, "its arrays are"), ({"activation": "relu"}, "relu")]:
        with pytest.raises(mt.InputError, match=cause):
            mt.network_decoder("dense", 3, 2, **keys).encode(network)
    looped = read(SEEKER)
    looped["links"].append({"from": 11, "to": 11, "weight": 1})
    with pytest.raises(mt.InputError, match="a link starts at an output"):
        mt.GraphDecoder(hidden=9).encode(GraphFile(**looped).genome())


@pytest.mark.slow
def test_neat_numbers_a_seeds_genes_as_its_own():
    network = read(SEEKER)
    network["nodes"].insert(0, {"id": 500, "bias": 0.5})
    network["links"] += [
        {"from": a, "to": b, "weight": 1} for a, b in [(0, 500), (500, 11), (12, 12)]
    ]
    seed, neat = GraphFile(**network).genome(), mt.neat_evolver(population=4)
    state = jax.device_get(mt.init(mt.key(0), neat, start_from=[seed, seed]))
    genomes, register, meanings = state.population.genomes, state.register, {}
    for genome in (mt.take(genomes, n) for n in range(4)):
        links, ids = (
            mt.take(genome.links, slice(genome.link_count)),
            [*range(11), *genome.nodes.innovation],
        )
        assert (np.diff(links.innovation) > 0).all()
        assert (genome.links.innovation[genome.link_count :] == FREE).all()
        for number, source, target in zip(
            links.innovation, links.source, links.target, strict=True
        ):
            ends = ids[source], ids[11 + target]
            assert meanings.setdefault(number, ends) == ends
            assert number < 35 or (register.first[number], register.second[number]) == ends
    assert max(meanings) < register.count
    assert genomes.link_count.tolist() == [len(network["links"])] * 2 + [22] * 2


@pytest.mark.slow
@needs_evosax
@pytest.mark.parametrize("name", ["Sep_CMA_ES", "SimpleGA", "SimulatedAnnealing"])
def test_a_strategy_searches_round_its_seed(name):
    from evosax import algorithms

    evolver = mt.Evosax(getattr(algorithms, name)(population_size=8, solution=jnp.zeros(2)))
    seed = jnp.array([100.0, -50.0])
    state = jax.jit(lambda: mt.init(mt.key(0), evolver, start_from=seed))()
    np.testing.assert_array_equal(evolver.population(state).genomes[0], seed)
    assert jnp.abs(jax.jit(mt.ask)(mt.key(1), evolver, state)[0] - seed).max() < 10
    if hasattr(state.strategy, "mean"):
        np.testing.assert_array_equal(state.strategy.mean, seed)


def test_an_evolver_that_would_ignore_its_seed_is_refused():
    @mt.pytree
    class Restarts(HillClimbers):
        def ask(self, key, state):
            return self.init(key).genomes, state

    with pytest.raises(mt.InputError, match="Give it a method start_from"):
        mt.init(mt.key(0), Restarts(), start_from=jnp.zeros(5))


def test_an_evolver_that_selects_on_parts_is_seeded_unless_it_may_breed_from_elsewhere():
    @mt.pytree
    class ByParts(HillClimbers):
        def ask(self, key, state):
            return state.genomes + state.scores.parts["a"][:, None], state

    @mt.pytree
    class WithAMean(ByParts):
        def init(self, key):
            return HillClimbers.init(self, key), jnp.zeros(5)

        def population(self, state):
            return state[0]

        def rescore(self, state, scores):
            return mt.Population(state[0].genomes, scores), state[1]

        def ask(self, key, state):
            return state[1] + jnp.zeros_like(state[0].genomes), state

    assert mt.init(mt.key(0), ByParts(), start_from=jnp.ones(5)).genomes[0].tolist() == [1] * 5
    with pytest.raises(mt.InputError, match="Give it a method start_from"):
        mt.init(mt.key(0), WithAMean(), start_from=jnp.ones(5))


def test_evolve_takes_a_population_and_maps_over_seeds():
    def first_best(seeds):
        (result,) = mt.evolve(mt.key(0), HillClimbers(), [mt.Stage(Rastrigin(), 0)], seeds)
        return result.champion.genomes

    seeds = jnp.array([[[9.0] * 5, [0.0] * 5], [[0.01] * 5, [9.0] * 5]])
    np.testing.assert_array_equal(jax.jit(jax.vmap(first_best))(seeds), seeds[[0, 1], [1, 0]])
    with pytest.raises(mt.InputError, match=r"start_from: it is a genome of shape \(4,\)"):
        first_best(jnp.zeros(4))


@pytest.mark.slow
def test_a_loaded_network_seeds_a_study_and_an_evolver_of_vectors(tmp_path):
    loaded = mt.load_network(SEEKER)
    (condition,) = load_study(FORAGING | {"start_from": [loaded, SEEKER]}).conditions
    assert condition.common.start_from.networks == [read(SEEKER)] * 2

    @mt.pytree
    class FirstBias(Rastrigin):
        def evaluate(self, key, networks, state):
            return mt.Scores(networks.arrays["biases_0"][:, 0]), state

    decoder = mt.network_decoder("dense", 11, 2, layers=[])
    mt.save_network(decoder(jnp.arange(24.0)), tmp_path / "dense.json")
    ga, problem = mt.vector_ga(decoder.size, population=2), mt.Decoded(FirstBias(), decoder)
    state = mt.init(mt.key(0), ga, problem, mt.load_network(tmp_path / "dense.json"))
    assert (state.genomes[0].tolist(), state.scores.fitness[0]) == (list(range(24)), 22)


def test_a_list_of_numbers_is_one_genome_and_fractions_are_never_cut():
    ga = mt.vector_ga(2, population=2)
    assert mt.init(mt.key(0), ga, start_from=[1, 2.5]).genomes[0].tolist() == [1, 2.5]
    whole = mt.vector_ga(2, population=2, sample=lambda key, n: jnp.zeros((n, 2), int))
    with pytest.raises(mt.InputError, match="would be cut to the evolver's int32"):
        mt.init(mt.key(0), whole, start_from=[1, 2.5])
