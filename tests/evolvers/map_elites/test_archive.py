import dataclasses
import json
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

import mtevo_jax as mt
from mtevo_jax.networks.graph.growth import with_spare_slots
from mtevo_jax.networks.vectors import ExactRandomVectors
from tests.support.samples import ROOT
from tests.support.toys import Arm

SQUARE = [(0, 1), (0, 1)]
GRID = mt.map_elites(SQUARE, 1, grid=[4, 3], batch=12)
tell = jax.jit(mt.tell)


def holders(search, fitness, descriptors, batch):
    """By cell, the number of the candidate that holds it after all have been offered."""
    state, key = jax.jit(mt.init)(mt.key(0), search), mt.key(0)
    numbers = np.arange(len(fitness), dtype="float32")[:, None]
    scores = mt.Scores(jnp.array(fitness, float), descriptor=jnp.array(descriptors, float))
    for first in range(0, len(fitness), batch):
        state = tell(key, search, state, *mt.take((numbers, scores), slice(first, first + batch)))
    elites = search.population(state)
    filled = np.flatnonzero(np.isfinite(elites.scores.fitness))
    return {int(cell): int(elites.genomes[cell, 0]) for cell in filled}


ODD = st.sampled_from([np.nan, np.inf, -np.inf])
COORDINATE = st.sampled_from([-3, 0, 0.1, 0.25, 0.5, 0.7, 1, 1e30]) | ODD
FITNESS = st.sampled_from([-1e38, -1, -0.0, 0.0, 1]) | ODD


@settings(max_examples=40)
@given(st.lists(st.tuples(FITNESS, COORDINATE, COORDINATE), min_size=24, max_size=24))
def test_a_batch_enters_as_its_members_would_one_by_one(candidates):
    expected = {}
    for number, (fitness, x, y) in enumerate(candidates):
        if np.isfinite([fitness, x, y]).all():
            cell = int(np.clip(4 * x, 0, 3)) * 3 + int(np.clip(3 * y, 0, 2))
            if cell not in expected or fitness > candidates[expected[cell]][0]:
                expected[cell] = number
    rows = np.array(candidates)
    assert holders(GRID, rows[:, 0], rows[:, 1:], 12) == expected


def test_archives_and_novelty_equal_those_that_pyribs_gave():
    case = json.loads((ROOT / "tests/cases/pyribs.json").read_text())
    fitness, points, batch = case["fitness"], np.array(case["descriptors"]), case["batch"]
    for name, cells in {"grid": {"grid": [50, 50]}, "cvt": {"cvt": 40}}.items():
        found = holders(mt.map_elites(SQUARE, 1, **cells), fitness, points, batch)
        assert found == dict(case[name])
    assert mt.novelty(points[:batch], points[batch:]) == pytest.approx(case["novelty"], rel=1e-5)


@pytest.mark.parametrize("dimensions", [1, 3])
def test_cvt_cells_are_even_and_hold_what_is_nearest_in_the_scaled_ranges(dimensions):
    ranges = [(-(10**n), 10**n) for n in range(dimensions)]
    cells = mt.map_elites(ranges, 1, cvt=20).cells
    shares = np.random.default_rng(0).random((4000, dimensions))
    found = jax.jit(type(cells).index)(cells, np.float32((2 * shares - 1) * np.array(ranges)[:, 1]))
    assert (found == KDTree(cells.centres).query(shares)[1]).mean() > 0.999
    assert np.bincount(found).min() > 4000 / 20 / 2


@pytest.mark.slow
def test_the_history_has_the_archives_coverage_and_qd_score():
    search = mt.map_elites(Arm.descriptors, 4, grid=[8, 8], batch=32, qd_offset=5, line_sd=0.2)
    mt.check_evolver(search, Arm())
    (result,) = mt.evolve(mt.key(0), search, [mt.Stage(Arm(), 60)])
    fitness, history = np.array(result.archive.scores.fitness), result.history.evolver
    assert history["coverage"][-1] == np.isfinite(fitness).mean() > history["coverage"][0]
    assert history["qd_score"][-1] == pytest.approx(np.nansum(fitness + 5), rel=1e-5)
    assert (np.diff(result.history.best.fitness) >= 0).all()
    assert result.champion.scores.fitness == np.nanmax(fitness)
    again, _ = Arm().evaluate(mt.key(0), result.archive.genomes, None)
    filled = np.flatnonzero(np.isfinite(fitness))
    assert (search.cells.index(again.descriptor)[filled] == filled).all()


def test_parents_are_drawn_evenly_from_the_filled_cells_alone():
    search = mt.map_elites(SQUARE, 1, grid=[4, 3], batch=3000, mutation_sd=0)
    scores = mt.Scores(jnp.array([9.0, 0, -9]), descriptor=jnp.array([[0, 0], [0.5, 0.5], [1, 1]]))
    state = mt.tell(mt.key(0), search, mt.init(mt.key(0), search), jnp.arange(3.0)[:, None], scores)
    children, _ = mt.ask(mt.key(1), search, state)
    values, counts = np.unique(children, return_counts=True)
    assert values.tolist() == [0, 1, 2]
    assert abs(counts - 1000).max() < 100


@pytest.mark.slow
def test_under_noise_a_lucky_score_does_not_hold_its_cell():
    """Every genome is worth 0, so an archive that kept its luck would hold scores near +3."""

    @mt.pytree
    class Luck:
        deterministic = False

        def init(self, key):
            return None

        def evaluate(self, key, genomes, state):
            luck = jax.random.normal(key, (len(genomes),))
            return mt.Scores(luck, descriptor=genomes[:, :1] % 1), None

    search = mt.map_elites([(0, 1)], 1, grid=[200], batch=20, mutation_sd=1)
    (result,) = mt.evolve(mt.key(0), search, [mt.Stage(Luck(), 3000)])
    scores = result.archive.scores
    assert np.nanmean(scores.fitness) < 0.6
    assert np.nanmedian(scores.parts["samples"]) > 5
    assert np.isfinite(scores.fitness).all()


@pytest.mark.slow
def test_a_new_stage_fills_the_archive_anew_from_the_elites():
    search = mt.map_elites(Arm.descriptors, 4, grid=[8, 8], batch=32)
    first, second = mt.evolve(mt.key(0), search, [mt.Stage(Arm(), 30), mt.Stage(Arm(bonus=-50), 0)])
    before, after = (np.array(one.archive.scores.fitness) for one in (first, second))
    assert np.nanmax(after) < -49
    assert (after[np.isfinite(before)] >= before[np.isfinite(before)] - 50.001).all()


@mt.pytree
class TightGraphs:
    """Samples the usual graphs, into arrays with room for nine more nodes."""

    decoder: object

    def __call__(self, key, count):
        graphs = self.decoder(ExactRandomVectors(self.decoder.size)(key, count))
        return with_spare_slots(graphs, 9)


@pytest.mark.slow
def test_graphs_grow_and_the_size_of_their_arrays_changes_nothing():
    search = mt.map_elites(
        [(0, 1)], kind="graph", inputs=2, outputs=1, grid=[16], batch=8, add_node_rate=0.9
    )
    tight = dataclasses.replace(search, sample=TightGraphs(search.sample.decoder))
    roomy, grown = (mt.evolve(mt.key(0), one, [mt.Stage(Size(), 12)])[0] for one in (search, tight))
    assert grown.archive.genomes.node_slots > 10
    np.testing.assert_array_equal(roomy.archive.scores.fitness, grown.archive.scores.fitness)
    genome = mt.take(grown.archive.genomes, int(np.argmax(grown.archive.genomes.node_count)))
    numbers = [
        *genome.nodes.innovation[: genome.node_count],
        *genome.links.innovation[: genome.link_count],
    ]
    assert len(set(map(int, numbers))) == len(numbers) > 20


@mt.pytree
class Size:
    deterministic = True

    def init(self, key):
        return None

    def evaluate(self, key, graphs, state):
        descriptor = graphs.node_count[:, None] / 16
        return mt.Scores(graphs.links.weight.max(axis=1), descriptor=descriptor), None


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((SQUARE,), {}, "takes a length, or else a kind"),
        ((SQUARE, 3), {"grid": [5]}, "grid has 1 entries, but the descriptor has 2"),
        ((SQUARE, 3), {"grid": 5}, r"as in grid = \[5, 5\]"),
        ((SQUARE, 3), {"grid": [5, 5], "cvt": 9}, "keep one"),
        ((SQUARE, 3), {"grid": [5000, 5000]}, "past the limit of 1,000,000"),
        (([(1, 0)], 3), {}, "a low end and then a higher one"),
        (([(1e9, 1e9 + 1)], 3), {}, "too narrow for 32 bits"),
        ((SQUARE * 20, 3), {}, "set map_elites.cvt"),
        ((SQUARE,), {"kind": "graph", "inputs": 2, "outputs": 1, "line_sd": 1}, "line_sd needs"),
    ],
)
def test_bad_settings_are_refused(arguments, settings, message):
    with pytest.raises(mt.InputError, match=message):
        mt.map_elites(*arguments, **settings)


def test_scores_without_descriptors_are_refused():
    with pytest.raises(ValueError, match="MAP-Elites needs descriptors"):
        mt.tell(mt.key(0), GRID, mt.init(mt.key(0), GRID), jnp.zeros((2, 1)), jnp.zeros(2))


@pytest.mark.parametrize(
    ("low", "high", "cells"),
    [(0, 100, 100), (0, 1, 10), (-0.3, 0.7, 50), (1000, 1100, 100), (0, 3, 3000), (-7, 0.7, 77)],
)
def test_a_border_belongs_to_the_cell_above_and_the_float_below_it_does_not(low, high, cells):
    low, high = Fraction(str(low)), Fraction(str(high))
    borders = np.float32([low + (high - low) * n / cells for n in range(cells)])
    grid = mt.map_elites([(float(low), float(high))], 1, grid=[cells]).cells
    index = jax.jit(type(grid).index)
    assert index(grid, borders[:, None]).tolist() == list(range(cells))
    below = np.minimum(np.nextafter(borders, np.float32(-np.inf)), borders - np.float32(1e-30))
    assert index(grid, below[:, None]).tolist() == [0, *range(cells - 1)]
