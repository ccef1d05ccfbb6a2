"""Whole generations of NEAT: validity, innovation numbers, growth and hard inputs."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mtevo_jax as mt
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Islands
from mtevo_jax.core.pytree import take
from mtevo_jax.evolvers.neat.algorithm import NEAT
from mtevo_jax.evolvers.neat.settings import NEATSettings
from mtevo_jax.evolvers.neat.species import rates_of
from mtevo_jax.networks.graph.growth import change_wanted
from mtevo_jax.networks.graph.network import Graphs
from tests.support.checks import assert_same
from tests.support.lineages import by_luck, genes_of, lineage, make_neat
from tests.support.networks import to_file_data

pytestmark = pytest.mark.xdist_group("neat")

ROOMY = 70
RATE = st.floats(0, 1)


def is_graphs(tree):
    return isinstance(tree, Graphs)


def files(state):
    genomes = state.population.genomes
    return [to_file_data(take(genomes, n)) for n in range(len(genomes.node_count))]


@settings(max_examples=10)
@given(link=RATE, node=RATE, crossover=RATE, threshold=st.floats(0, 2), seed=st.integers(0, 999))
@pytest.mark.slow
def test_genomes_stay_valid_and_one_change_has_one_number_on_all_islands(
    link, node, crossover, threshold, seed
):
    neat = make_neat(
        25,
        3,
        ROOMY,
        add_link_rate=link,
        add_node_rate=node,
        crossover_rate=crossover,
        compatibility_threshold=threshold,
    )
    seen = {}
    for state in lineage(neat, 60, by_luck, seed):
        assert state.population.genomes.node_count.shape == (25,)
        assert state.dropped == 0
        for index in range(25):
            for number, ends in genes_of(state.population.genomes, index)[0].items():
                assert seen.setdefault(number, ends) == ends
    assert len(set(seen.values())) == len(seen)


@pytest.mark.slow
def test_the_same_split_on_two_islands_gives_the_same_genes():
    neat = make_neat(25, 3, ROOMY, add_link_rate=0, add_node_rate=1, copy_best=False)
    *_, state = lineage(neat, 1, by_luck)
    genomes, islands_by_split = state.population.genomes, {}
    for index, island in enumerate(np.repeat(range(3), [9, 8, 8])):
        split = int(np.argmax(genomes.links.split[index]))
        genes = tuple(genes_of(genomes, index)[0].items())
        islands_by_split.setdefault((split, genes), set()).add(island)
    assert len({split for split, _ in islands_by_split}) == len(islands_by_split)
    assert max(map(len, islands_by_split.values())) > 1


@pytest.mark.slow
def test_arrays_grow_and_their_size_changes_nothing():
    changes = {"add_link_rate": 1, "add_node_rate": 1, "crossover_rate": 0.5, "copy_best": False}
    *_, tight = lineage(make_neat(25, 3, 1, **changes), 3, by_luck)
    *_, roomy = lineage(make_neat(25, 3, ROOMY, **changes), 3, by_luck)
    assert tight.population.genomes.node_slots > 3
    assert (tight.dropped, tight.population.genomes.node_count.tolist()) == (0, [5] * 25)
    assert files(tight) == files(roomy)


@pytest.mark.slow
def test_genomes_reach_the_originals_largest():
    *_, state = lineage(make_neat(25, 3, ROOMY, add_node_rate=1), 50, lambda g, _: g.node_count)
    assert state.population.genomes.node_count.max() > 43
    assert state.population.genomes.links.enabled.sum(axis=1).max() > 45


@pytest.mark.slow
def test_without_room_a_mutation_is_counted_and_the_genome_stays_valid():
    neat = make_neat(25, 3, 1, add_link_rate=0, add_node_rate=1, copy_best=False)
    state = neat.init(named_key(0))
    for _ in range(2):
        genomes, state = jax.jit(type(neat).ask)(neat, named_key(1), state)
        state = dataclasses.replace(
            state, population=dataclasses.replace(state.population, genomes=genomes)
        )
    assert neat.describe(state)["dropped"] == 25
    assert all(len(genes_of(jax.device_get(genomes), n)[1]) == 6 for n in range(25))


@pytest.mark.parametrize(
    ("changes", "fitness", "species"),
    [
        ({"max_stagnation": 2}, 1.0, None),
        ({"max_stagnation": 2}, 0.0, None),
        ({"max_stagnation": 1}, np.nan, None),
        ({"max_stagnation": 2}, -3.0, None),
        ({"compatibility_threshold": 1e9}, 1.0, [1, 1, 1]),
        (
            {
                "compatibility_threshold": 0,
                "threshold_step": 0,
                "mutation_rate": 1,
                "copy_best": False,
            },
            1.0,
            [9, 8, 8],
        ),
    ],
)
def test_constant_fitness_and_extreme_thresholds_leave_a_full_population(changes, fitness, species):
    for state in lineage(make_neat(25, 3, ROOMY, **changes), 12, lambda *_: np.full(25, fitness)):
        for index in range(25):
            genes_of(state.population.genomes, index)
    assert state.species.count.min() >= 1
    assert species in (None, state.species.count.tolist())


@pytest.mark.parametrize(("population", "robots"), [(2, 2), (100, 3)])
def test_an_island_breeds_from_its_own_members_and_its_migrant_only(population, robots):
    neat = make_neat(
        population, robots, mutation_rate=0, crossover_rate=0, add_node_rate=0, add_link_rate=0
    )
    before, after = (
        state.population for state in lineage(neat, 1, lambda g, _: g.links.weight[:, 0] + 1)
    )
    fitness, islands = before.scores.fitness, neat.islands.members
    assert after.scores.fitness.shape == (population,)
    for members in islands:
        outsiders = set(after.scores.fitness[members]) - set(fitness[members])
        assert len(outsiders) <= 1
        assert outsiders <= {fitness[others].max() for others in islands}


@pytest.mark.slow
def test_each_parameter_changes_a_run():
    base = {
        "max_stagnation": 4,
        "young_age_fraction": 0.6,
        "add_node_rate": 0.3,
        "add_link_rate": 0.3,
        "remove_link_rate": 0.3,
        "compatibility_threshold": 0.2,
        "threshold_step": 0.02,
    }

    def outcome(**changes):
        def last_weights(seed):
            # Fading scores leave the best genome ever in a species that then stagnates.
            scales = iter(0.9 ** np.arange(41))
            neat = make_neat(25, 3, ROOMY, **base | changes)
            *_, state = lineage(neat, 40, lambda _, rng: next(scales) * rng.random(25), seed)
            return state.population.genomes.links.weight.tobytes()

        return [last_weights(seed) for seed in range(3)]

    usual = NEATSettings(**base).model_dump(exclude={"population"})
    assert len(usual) == 21
    unchanged = outcome()
    assert outcome() == unchanged
    for name, value in usual.items():
        other = not value if isinstance(value, bool) else type(value)(value / 3)
        assert outcome(**{name: other}) != unchanged, name


@pytest.mark.slow
def test_twice_the_link_slots_take_about_twice_the_memory():
    neat = make_neat(50, 1, 6)
    first = neat.init(named_key(0))

    def bytes_needed(links):
        def widened(graphs):
            return graphs.with_slots(graphs.node_slots, links) if is_graphs(graphs) else graphs

        state = jax.tree.map(widened, first, is_leaf=is_graphs)
        compiled = jax.jit(type(neat).ask).lower(neat, named_key(0), state).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert 1.5 < bytes_needed(2000) / bytes_needed(1000) < 2.3


def test_arrays_stop_growing_at_the_most_nodes_that_a_file_may_have(monkeypatch):
    monkeypatch.setattr("mtevo_jax.networks.graph.growth.MAX_NODES", 3)
    neat = NEAT(rates_of(NEATSettings()), Islands(2), inputs=1, outputs=2, spare_nodes=0)
    state, _ = neat.make_room(jax.jit(neat.init)(named_key(0)))
    genomes = dataclasses.replace(state.population.genomes, node_count=jax.numpy.int32([3, 2]))
    population = dataclasses.replace(state.population, genomes=genomes)
    state, room = neat.make_room(dataclasses.replace(state, population=population))
    assert (state.population.genomes.node_slots, room > 0) == (3, True)


@pytest.mark.slow
def test_breeding_under_xla_gives_the_bits_of_the_kernel(monkeypatch):
    """A GPU breeds a large population that way. XLA fuses products into sums on a CPU too."""
    neat = mt.neat_evolver(
        3, 2, population=30, add_node_rate=0.5, max_perturbation=0.3, spare_nodes=6
    ).evolver

    def evolved(ask):
        def generation(state, key):
            genomes, state = ask(neat, key, state)
            scores = mt.Scores(jax.random.bits(key, (30,)).astype("float32"))
            return neat.tell(key, state, mt.Population(genomes, scores)), None

        keys = jax.random.split(mt.key(0), 6)
        return jax.lax.scan(generation, neat.init(keys[0]), keys)[0]

    in_a_kernel = jax.jit(lambda: evolved(type(neat).ask))()
    for module in ("networks.graph.growth", "evolvers.neat.algorithm"):
        monkeypatch.setattr(
            f"mtevo_jax.{module}.change_wanted", lambda _, change, *rows: change(*rows)
        )
    plain = jax.jit(lambda: evolved(type(neat).ask.__wrapped__))
    assert_same(plain(), in_a_kernel)
    assert not re.search(r"stablehlo.divide .*f32", plain.lower().as_text())


@pytest.mark.parametrize("count", [9, 200])
def test_just_the_wanted_rows_are_changed(count):
    rows, wanted = jax.numpy.arange(count), np.random.default_rng(0).random(count) < 0.3
    changed = change_wanted(jax.numpy.asarray(wanted), lambda own, more: own + more, rows, 2 * rows)
    np.testing.assert_array_equal(changed, np.where(wanted, 3 * rows, rows))
