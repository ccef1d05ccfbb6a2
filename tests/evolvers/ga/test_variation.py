"""The distributions of random networks, mutation and crossover, read from unpacked genes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import mtevo_jax as mt
from mtevo_jax.core.draws import named_key
from mtevo_jax.networks.threshold.network import (
    RandomNetworks,
    mutate_each_gene,
    mutate_one_gene,
    one_point_crossover,
    pack,
)
from mtevo_jax.networks.vectors import fold_over_sites
from tests.support.checks import UNLIKELY, assert_follows, assert_same, assert_share, assert_uniform
from tests.support.kernels import simulated_gpu

KEY, OTHER_KEY = named_key(0, "variation"), named_key(1, "variation")
NEURONS, SOURCES, COUNT = 26, 43, 4000
IS_LINK = ~np.eye(NEURONS, SOURCES, k=17, dtype=bool)
GENES = NEURONS * SOURCES
IS_THRESHOLD = np.arange(GENES) % SOURCES == SOURCES - 1

sample = jax.jit(lambda density: RandomNetworks(17, NEURONS, density)(KEY, COUNT))
each_gene, one_gene, cross = map(jax.jit, (mutate_each_gene, mutate_one_gene, one_point_crossover))


def genes_of(networks):
    """A row for each network, in genome order. Also checks that the packing is sound."""
    weights = np.asarray(networks.weights())
    assert not weights[:, ~IS_LINK].any()
    assert_same(pack(weights, np.asarray(networks.thresholds)), networks)
    links = weights[:, IS_LINK].reshape(len(weights), NEURONS, -1)
    return np.concatenate([links, np.asarray(networks.thresholds)[..., None]], -1).reshape(
        -1, GENES
    )


def assert_binomial(counts, trials, rate):
    outcomes = np.arange(trials + 1)
    assert_follows(
        np.bincount(counts, minlength=trials + 1), stats.binom.pmf(outcomes, trials, rate)
    )


def assert_signed_uniform(values):
    assert stats.kstest(np.ravel(values), stats.uniform(-1, 2).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize("rate", [1e-5, 1e-3, 0.01, 0.5])
def test_sites_are_picked_as_by_one_draw_each(rate):
    sites = int(20_000 / rate) if rate < 1e-4 else 4_000_000
    sites = min(sites, 400_000_000)
    bins = 40

    def count(totals, picked, _):
        return totals.at[picked // (sites // bins)].add(1, mode="drop")

    totals = jax.jit(
        lambda: fold_over_sites(KEY, rate, sites, count, jnp.zeros(bins, int), usual_rate=0.001)
    )()
    assert_share(totals.sum(), sites, rate)
    assert_uniform(np.asarray(totals))


@pytest.mark.parametrize("density", [0.1, 2 / 3])
def test_random_networks(density):
    genes = genes_of(sample(density))
    weights = genes[:, ~IS_THRESHOLD]
    assert_binomial((weights != 0).sum(axis=1), weights.shape[1], density)
    assert_binomial((weights != 0).sum(axis=0), COUNT, density)
    assert_share((weights > 0).sum(), (weights != 0).sum(), 0.5)
    assert_signed_uniform(genes[:, IS_THRESHOLD])


@pytest.mark.parametrize("density", [0.0, 1.0])
def test_no_links_or_all(density):
    assert (np.abs(genes_of(sample(density))[:, ~IS_THRESHOLD]) == density).all()


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.3])
def test_each_gene_mutates_independently(rate):
    before = sample(2 / 3)
    changed = genes_of(before) != genes_of(each_gene(OTHER_KEY, before, rate=rate))
    assert_binomial(changed.sum(axis=1), GENES, rate)
    assert_binomial(changed.sum(axis=0), COUNT, rate)
    assert_share(changed[:, IS_THRESHOLD].sum(), COUNT * NEURONS, rate)
    assert_share((changed[:, 0::2] & changed[:, 1::2]).sum(), changed.size // 2, rate**2)


@pytest.mark.parametrize("mutate", [each_gene, one_gene])
def test_a_weight_takes_either_other_value_and_a_threshold_is_redrawn(mutate):
    networks = sample(2 / 3)
    before, after = genes_of(networks), genes_of(mutate(OTHER_KEY, networks, rate=1.0))
    changed = before != after
    for old, new in [(0, 1), (1, -1), (-1, 0)]:
        outcomes = after[changed & ~IS_THRESHOLD & (before == old)]
        assert_share((outcomes == new).sum(), len(outcomes), 0.5)
    assert_signed_uniform(after[changed & IS_THRESHOLD])
    assert set(changed.sum(axis=1)) == {GENES if mutate is each_gene else 1}


@pytest.mark.parametrize("mutate", [each_gene, one_gene])
def test_rate_zero_changes_nothing(mutate):
    assert_same(mutate(OTHER_KEY, sample(0.1), rate=0.0), sample(0.1))


def test_mutation_per_child_changes_one_uniform_gene_in_that_share_of_children():
    networks = sample(0.1)
    changed = genes_of(networks) != genes_of(one_gene(OTHER_KEY, networks, rate=0.4))
    assert changed.sum(axis=1).max() == 1
    assert_share(changed.sum(), COUNT, 0.4)
    by_gene = changed.sum(axis=0).reshape(NEURONS, SOURCES)
    assert_uniform(by_gene.sum(axis=0))
    assert_uniform(by_gene.sum(axis=1))


def test_crossover_swaps_the_tails_at_a_uniform_cut():
    pairs = 20_000
    mothers, fathers = (
        pack(
            np.tile(sign * IS_LINK.astype(np.int8), (pairs, 1, 1)),
            np.full((pairs, NEURONS), sign * 1.0),
        )
        for sign in (1, -1)
    )
    daughters, sons = map(genes_of, cross(KEY, mothers, fathers, rate=0.9))
    cuts = (daughters == 1).sum(axis=1)
    np.testing.assert_array_equal(daughters, np.where(np.arange(GENES) < cuts[:, None], 1, -1))
    np.testing.assert_array_equal(sons, -daughters)
    at_cut = np.bincount(cuts, minlength=GENES + 1)
    assert_follows(at_cut, np.array([0] + [0.9 / (GENES - 1)] * (GENES - 1) + [0.1]))
    assert at_cut[1:].all()


def test_crossover_moves_absent_links_too():
    mothers, fathers = sample(0.0), sample(1.0)
    daughters, _ = map(genes_of, cross(KEY, mothers, fathers, rate=1.0))
    from_father = np.maximum.accumulate(daughters != genes_of(mothers), axis=1)
    expected = np.where(from_father, genes_of(fathers), genes_of(mothers))
    np.testing.assert_array_equal(daughters, expected)


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_a_gpu_mutates_the_same_genes_without_a_loop_that_waits_for_the_host(rate):
    networks = RandomNetworks(17, 9, 0.4)(jax.random.key(0), 20)
    keys = jax.random.split(mt.key(1), 3)

    def mutated(mutate):
        return jax.jit(jax.vmap(lambda key, rate: mutate(key, networks, rate=rate), (0, None)))

    with simulated_gpu():
        lowered = mutated(mutate_each_gene).lower(keys, rate)
        assert "stablehlo.while" not in lowered.as_text()
        on_a_gpu = lowered.compile()(keys, rate)
    assert_same(on_a_gpu, mutated(mutate_each_gene)(keys, rate))
