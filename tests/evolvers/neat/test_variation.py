"""Mutation and crossover, and the parameters that govern them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.pytree import concatenate, take
from mtevo_jax.evolvers.neat import algorithm
from mtevo_jax.evolvers.neat.species import Parents
from mtevo_jax.networks.graph import growth
from mtevo_jax.networks.graph.growth import first_genomes, new_register
from tests.support.checks import UNLIKELY, assert_share, assert_uniform
from tests.support.lineages import by_luck, genes_of, lineage, make_neat, rates
from tests.support.networks import to_file_data

KEY, OTHER_KEY, COUNT = named_key(0, "variation"), named_key(1, "variation"), 3000
FIRST = first_genomes(KEY, COUNT, 3, 2).with_slots(5, 14)
REGISTER, ALL = new_register(11, 20_000), jnp.ones(COUNT, bool)
add_links, add_nodes = jax.jit(growth.add_links), jax.jit(growth.add_nodes)
perturb, cross = jax.jit(algorithm.perturb), jax.jit(algorithm.cross)


def assert_between(values, low, high):
    assert stats.kstest(np.ravel(values), stats.uniform(low, high - low).cdf).pvalue > UNLIKELY


def copies(genomes, index):
    return take(genomes, jnp.full(COUNT, index))


def test_the_first_genomes():
    assert set(genes_of(jax.device_get(FIRST), 0)[0].values()) == {
        (s, t) for s in range(3) for t in (3, 4)
    }
    assert_between(FIRST.links.weight[:, :6], -1, 1)
    assert_between(FIRST.nodes.slope[:, :2], -1, 1)
    assert_between(FIRST.nodes.bias[:, :2], 0, 1)


@pytest.mark.parametrize(("rate", "step", "reset"), [(0.1, 0.25, 0.0), (0.4, 0.75, 0.5)])
def test_mutation_rate_max_perturbation_and_weight_reset_rate(rate, step, reset):
    links = dataclasses.replace(FIRST.links, weight=jnp.full_like(FIRST.links.weight, 5))
    before = dataclasses.replace(FIRST, links=links)
    after = perturb(
        OTHER_KEY, before, rates(mutation_rate=rate, max_perturbation=step, weight_reset_rate=reset)
    )
    weights = np.asarray(after.links.weight[:, :6])
    changed = weights[weights != 5]
    assert_share(len(changed), weights.size, rate)
    assert_share((changed < 2).sum(), len(changed), reset)
    assert_between(changed[changed > 2], 5 - step, 5 + step)
    if reset:
        assert_between(changed[changed < 2], -1, 1)
    for name in ("bias", "slope"):
        steps = np.asarray(getattr(after.nodes, name) - getattr(before.nodes, name))[:, :2]
        assert_share((steps != 0).sum(), steps.size, rate)
        assert_between(steps[steps != 0], -step, step)


@pytest.mark.xdist_group("neat")
@pytest.mark.parametrize(("link", "node"), [(0.1, 0.5), (0.6, 0.05), (0, 0)])
def test_add_link_rate_and_add_node_rate(link, node):
    neat = make_neat(100, 3, add_link_rate=link, add_node_rate=node, copy_best=False)
    children = [list(lineage(neat, 1, by_luck, seed))[-1].population.genomes for seed in range(20)]
    nodes = sum(int((genomes.node_count - 2).sum()) for genomes in children)
    assert_share(nodes, 2000, node)
    assert_share(
        sum(int((genomes.link_count - 6).sum()) for genomes in children) - 2 * nodes, 2000, link
    )


def test_a_new_link_is_uniform_among_the_missing_ones_until_none_is():
    split, register, _ = add_nodes(KEY, FIRST, ALL, REGISTER)
    have, ids = genes_of(jax.device_get(split), 0)
    grown = jax.device_get(add_links(OTHER_KEY, copies(split, 0), ALL, register)[0])
    added = [
        ends for n in range(COUNT) for k, ends in genes_of(grown, n)[0].items() if k not in have
    ]
    kinds, counts = np.unique(added, axis=0, return_counts=True)
    assert set(map(tuple, kinds.tolist())) == {(s, t) for s in ids for t in ids[3:]} - set(
        have.values()
    )
    assert_uniform(counts)
    assert_between(grown.links.weight[:, 8], -1, 1)

    full, register = FIRST, REGISTER
    for turn in range(6):
        full, register, dropped = add_links(named_key(turn), full, ALL, register)
    assert (set(full.link_count.tolist()), dropped, register.count) == ({10}, 0, 15)


def test_a_split_keeps_the_old_link_disabled_and_puts_the_node_just_before_its_target():
    split = jax.device_get(add_nodes(OTHER_KEY, FIRST, ALL, REGISTER)[0])
    assert_uniform(split.links.split[:, :6].sum(axis=0))
    assert_between(split.nodes.bias[:, 2], -1, 1)
    for index in range(20):
        before, after = to_file_data(take(FIRST, index)), to_file_data(take(split, index))
        (old,) = (link for link in before["links"] if link not in after["links"])
        order = [node["id"] for node in after["nodes"]]
        node = order[order.index(old["to"]) - 1]
        assert after["links"][-2:] == [old | {"to": node, "weight": 1}, old | {"from": node}]
        assert split.link_count[index] == 8


def test_a_link_whose_node_is_there_is_not_split_again():
    split, register, _ = add_nodes(KEY, FIRST, ALL, REGISTER)
    revived = dataclasses.replace(split.links, enabled=split.links.enabled | split.links.split)
    again = add_nodes(OTHER_KEY, dataclasses.replace(split, links=revived), ALL, register)[0]
    assert (again.links.split.sum(axis=1) == 2).all()


@pytest.mark.parametrize(
    ("fitness", "lead"), [([2, 1], 0), ([1, 2], 1), ([1, 1], 1), ([np.nan, -9], 1)]
)
def test_matching_genes_come_from_either_parent_and_the_rest_from_the_fitter(fitness, lead):
    # Two genomes that made the same split, in other slots; the first also has an earlier one.
    once, register, _ = add_nodes(KEY, FIRST, ALL, REGISTER)
    twice = add_nodes(OTHER_KEY, once, ALL, register)[0]
    first = int(np.argmax(twice.links.split[:, :6].sum(axis=1) == 2))
    second = int(np.argmax(once.nodes.innovation[:, 2] == twice.nodes.innovation[first, 3]))
    pair = jax.device_get(
        concatenate(take(twice, slice(first, first + 1)), take(once, slice(second, second + 1)))
    )
    parents = Parents(jnp.zeros(COUNT, jnp.int32), jnp.ones(COUNT, jnp.int32), ~ALL)
    children = jax.device_get(cross(KEY, pair, jnp.array(fitness, jnp.float32), parents))

    assert genes_of(children, 0) == genes_of(children, COUNT - 1) == genes_of(pair, lead)
    for kind, value in [
        ("links", "weight"),
        ("links", "enabled"),
        ("nodes", "bias"),
        ("nodes", "slope"),
    ]:
        genes, inherited = getattr(pair, kind), getattr(getattr(children, kind), value)
        theirs = dict(zip(genes.innovation[1 - lead], getattr(genes, value)[1 - lead], strict=True))
        for slot, (number, own) in enumerate(
            zip(genes.innovation[lead], getattr(genes, value)[lead], strict=True)
        ):
            other = theirs.get(number, own)
            assert set(inherited[:, slot]) == {own, other}
            assert_share((inherited[:, slot] == own).sum(), COUNT, 1.0 if own == other else 0.5)
