"""Distance, speciation, sharing and the choice of parents, and the parameters that govern them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.pytree import take
from mtevo_jax.evolvers.neat import species as speciation
from mtevo_jax.evolvers.neat.species import (
    Species,
    choose_parents,
    moved_threshold,
    no_achievements,
)
from mtevo_jax.networks.graph.growth import first_genomes
from tests.support.checks import assert_follows, assert_share
from tests.support.lineages import by_luck, genes_of, lineage, make_neat, rates
from tests.support.networks import to_file_data

KEY = named_key(0, "species")
judge, share_out = jax.jit(speciation.judge), jax.jit(speciation.share_out)
speciate = jax.jit(speciation.speciate, static_argnums=4)
distances = jax.jit(speciation.distances, static_argnums=3)


def on_a_line(*places):
    """Genomes whose distance, with a weight coefficient of 3, is the gap between their places."""
    genomes = first_genomes(KEY, len(places), 1, 1)
    weight = jnp.array(places, jnp.float32)[:, None]
    return dataclasses.replace(genomes, links=dataclasses.replace(genomes.links, weight=weight))


def species_at(*places, count, threshold=1.0):
    shape = (len(places),)
    return Species(
        on_a_line(*places), jnp.zeros(shape, jnp.int32), no_achievements(shape), jnp.int32(count),
        jnp.float32(threshold), jnp.float32(-np.inf),
    )  # fmt: skip


def history(fitnesses, **changes):
    """Three species of two members each, through these generations: (species, score, lives)."""
    species, genomes = species_at(0, 0, 0, 0, 0, 0, count=3), on_a_line(0, 1, 2, 3, 4, 5)
    membership = jnp.array([0, 0, 1, 1, 2, 2], jnp.int32)
    for fitness in fitnesses:
        species, score, lives = judge(
            species, genomes, jnp.array(fitness, jnp.float32), membership, rates(**changes)
        )
        yield species, score[:3].tolist(), lives[:3].tolist()


@pytest.mark.xdist_group("neat")
@pytest.mark.parametrize("coefficients", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1.5, 0.5, 0.7)])
def test_excess_disjoint_and_weight_coefficients(coefficients):
    *_, state = lineage(make_neat(100, 3, add_link_rate=0.4, add_node_rate=0.4), 8, by_luck)
    genomes = state.population.genomes

    def plain(one, other):
        (links, nodes), (other_links, other_nodes) = (
            genes_of(genomes, one),
            genes_of(genomes, other),
        )
        own, theirs = {*links, *nodes}, {*other_links, *other_nodes}
        excess = sum(number > min(max(own), max(theirs)) for number in own ^ theirs)
        weights = [
            dict(zip(genomes.links.innovation[n], genomes.links.weight[n], strict=True))
            for n in (one, other)
        ]
        gap = sum(
            abs(weights[0][number] - weights[1][number]) for number in links.keys() & other_links
        )
        size = max(len(own), len(theirs))
        return np.dot(
            coefficients,
            [excess / size, (len(own ^ theirs) - excess) / size, gap / len(own & theirs)],
        )

    names = ["excess_coefficient", "disjoint_coefficient", "weight_coefficient"]
    fast = distances(
        genomes, take(genomes, 50), rates(**dict(zip(names, coefficients, strict=True))), 5000
    )
    assert fast == pytest.approx([plain(n, 50) for n in range(100)], abs=2e-5)
    assert len(set(fast.tolist())) > 5


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [(1.0, [0, 1, 2, 2, 3, -1]), (0.4, [0, 1, 2, 3, 4, -1]), (99.0, [0] * 5 + [-1])],
)
def test_compatibility_threshold_and_the_oldest_species_first(threshold, expected):
    # The first genome is nearer the third species, but within the first's threshold of 1.
    species = species_at(0, 50, 1.2, 0, 0, 0, count=3, threshold=threshold)
    present = jnp.arange(6) < 5
    after, membership = speciate(
        species, on_a_line(0.9, 2, 9, 9.9, 10.5, 7), present, rates(weight_coefficient=3), 9
    )
    assert (membership.tolist(), after.count) == (expected, max(expected) + 1)
    if threshold == 1:
        assert after.representatives.links.weight[:2, 0].tolist() == pytest.approx([0, 1.2])


def test_a_run_starts_at_the_compatibility_threshold():
    assert make_neat(compatibility_threshold=0.75).init(KEY).species.threshold.tolist() == [0.75]


@pytest.mark.parametrize(
    ("target", "step", "moved"),
    [(2, 0.1, 0.6), (2, 0.3, 0.8), (3, 0.1, 0.5), (4, 0.1, 0.4), (4, 0.5, 0.5)],
)
def test_target_species_and_threshold_step(target, step, moved):
    species = species_at(0, 0, 0, count=3, threshold=0.5)
    assert moved_threshold(
        species, rates(target_species=target, threshold_step=step)
    ) == pytest.approx(moved)


@pytest.mark.parametrize(
    ("changes", "factors"),
    [
        ({}, [1.5] * 3 + [1] * 5 + [0.5] * 2),
        ({"young_boost": 2}, [2] * 3 + [1] * 5 + [0.5] * 2),
        ({"old_penalty": 0.25}, [1.5] * 3 + [1] * 5 + [0.25] * 2),
        ({"young_age_fraction": 0.1}, [1.5] + [1] * 7 + [0.5] * 2),
        ({"old_age_fraction": 0.4}, [1.5] * 3 + [1] * 2 + [0.5] * 5),
    ],
)
def test_the_age_fractions_young_boost_and_old_penalty(changes, factors):
    base = {
        "max_stagnation": 10,
        "young_age_fraction": 0.3,
        "old_age_fraction": 0.7,
        "young_boost": 1.5,
        "old_penalty": 0.5,
    }
    scores = [score for _, score, _ in history([[1, 3, 0, 0, 5, 5]] * 10, **base | changes)]
    assert scores == [[2 * factor, 0, 5 * factor] for factor in factors]


@pytest.mark.parametrize("limit", [2, 4])
def test_max_stagnation_spares_the_generations_best_and_any_species_that_improves(limit):
    generations = [[9, 9, 1, 1, 5, n / 2] for n in range(6)]
    lives = [
        lives
        for *_, lives in history(generations, max_stagnation=limit, young_boost=1, old_penalty=1)
    ]
    assert lives == [[True, n < limit, True] for n in range(6)]


@pytest.mark.parametrize("protect", [True, False])
def test_protect_best_ever_and_a_representative_is_the_best_so_far(protect):
    generations = [[1, 1, 0, 20, 1, 1]] + [[1, 1, 0, 0, 5, 1]] * 3
    *_, (species, _, lives) = history(generations, max_stagnation=2, protect_best_ever=protect)
    assert lives == [False, protect, True]
    assert species.representatives.links.weight[:3, 0].tolist() == [0, 3, 4]


@pytest.mark.parametrize(
    ("scores", "lives", "children"),
    [
        ([1, 2, 7, 0], [1, 1, 1, 1], [1, 2, 7, 0]),
        ([1, 1, 1.1, 9], [1, 1, 1, 0], [3, 3, 4, 0]),
        ([0, 0, 0, 0], [1, 0, 1, 1], [4, 0, 3, 3]),
    ],
)
def test_children_are_shared_in_proportion_or_else_evenly(scores, lives, children):
    assert (
        share_out(jnp.int32(10), jnp.array(scores, jnp.float32), jnp.array(lives, bool)).tolist()
        == children
    )


@jax.jit
def many_choices(rates):
    """Ten individuals of one species, fitter with their index, then two of another."""
    membership, children = (
        jnp.array([0] * 10 + [1] * 2, jnp.int32),
        jnp.array([9, 3] + [0] * 10, jnp.int32),
    )
    return jax.vmap(lambda key: choose_parents(key, jnp.arange(12.0), membership, children, rates))(
        jax.random.split(KEY, 2000)
    )


@pytest.mark.parametrize(("fraction", "pool"), [(0.3, 3), (0.45, 5), (1, 10)])
def test_survival_fraction_and_the_tournament(fraction, pool):
    parents = many_choices(rates(survival_fraction=fraction, crossover_rate=1, copy_best=False))
    wins = np.array([0] * (10 - pool) + [2 * n + 1 for n in range(pool)], float)
    for chosen in (parents.mother, parents.father):
        assert_follows(np.bincount(chosen[:, :9].ravel()), wins)
        assert chosen[:, 9:].min() >= 10


@pytest.mark.parametrize("rate", [0, 0.05, 0.35])
def test_crossover_rate(rate):
    parents = many_choices(rates(survival_fraction=1, crossover_rate=rate, copy_best=False))
    same_by_chance = sum(((2 * n + 1) / 100) ** 2 for n in range(10))
    assert_share(
        (parents.mother != parents.father)[:, :9].sum(), 18_000, rate * (1 - same_by_chance)
    )


@pytest.mark.xdist_group("neat")
@pytest.mark.parametrize("copy", [True, False])
def test_copy_best(copy):
    parents = many_choices(rates(copy_best=copy, crossover_rate=1))
    assert np.flatnonzero(parents.elite.all(axis=0)).tolist() == [0, 9] * copy
    assert set(parents.father[parents.elite].tolist()) == ({9, 11} if copy else set())

    neat = make_neat(100, 3, copy_best=copy, mutation_rate=1, add_link_rate=1, add_node_rate=1)
    before, after = (
        state.population for state in lineage(neat, 1, lambda g, _: g.links.weight[:, 0] + 1)
    )
    best = to_file_data(take(before.genomes, np.argmax(before.scores.fitness)))
    assert (best in [to_file_data(take(after.genomes, n)) for n in range(100)]) == copy
