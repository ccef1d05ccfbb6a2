"""Topological modularity: is a network's wiring more modular than its degrees explain?"""

from dataclasses import dataclass

import networkx as nx
import numpy as np
from jaxtyping import Bool, Int
from numpy.random import Generator

from mtevo_jax.core.seeds import named_generator
from mtevo_jax.worlds.grid.network import DANGER_SENSES, HEIGHT_SENSES, Network

Links = Bool[np.ndarray, "nodes nodes"]  # by target and source
Measures = dict[str, float]
ROUNDS = 40  # of trades, in a rewiring


@dataclass(frozen=True)
class AgainstNull:
    """One measure of a network, beside its values in the rewired networks.

    Attributes:
        observed: The network's own value.
        null_mean: The mean over the rewired networks.
        null_sd: The standard deviation over them.
        p: The p-value of a value at least this high in a rewired network.
    """

    observed: float
    null_mean: float
    null_sd: float
    p: float


@dataclass(frozen=True)
class Topology:
    """What `topological_modularity` gives.

    Nodes are numbered from 0: the senses, then the hidden neurons, then the outputs. The links'
    signs are ignored. The measures are:

    - `modularity`: Q of the Louvain communities of the directed graph;
    - `sense_separation`: how much more often two senses of one kind share a community than a height
      sense and a danger sense do;
    - `centrality`: the highest betweenness of any node, which a bridge between modules raises;
    - `similarity`: a neuron's highest Jaccard overlap in sources with another, averaged over the
      neurons.

    Attributes:
        links: The number of links.
        communities: The nodes of each Louvain community.
        betweenness: Each node's betweenness centrality.
        measures: Each measure by its name, as an `AgainstNull`.
    """

    links: int
    communities: list[list[int]]
    betweenness: list[float]
    measures: dict[str, AgainstNull]


def topological_modularity(network: Network, nulls: int = 39, seed: int = 0) -> Topology | None:
    """Test whether a network's wiring is more modular than its nodes' degrees explain.

    The network is compared with random rewirings, in which every node keeps its numbers of incoming
    and outgoing links.

    Args:
        network: The network to analyse.
        nulls: The number of rewirings. The lowest p-value is 1 / (nulls + 1).
        seed: The seed of the rewirings, and of the search for communities.

    Returns:
        The `Topology`, or None if the network has no links.
    """
    links = np.pad(np.array(network.weights) != 0, [(network.inputs, 0), (0, 0)])
    if not links.any():
        return None
    rewired = rewire(links, nulls, named_generator(seed, "rewiring"))
    communities, betweenness, observed = _measure(links, network.inputs, seed)
    by_chance = [_measure(null, network.inputs, seed)[2] for null in rewired]

    def against_null(name: str) -> AgainstNull:
        null = np.array([measures[name] for measures in by_chance])
        p = (1 + np.sum(null >= observed[name] - 1e-12)) / (1 + nulls)
        return AgainstNull(observed[name], float(null.mean()), float(null.std()), float(p))

    measures = {name: against_null(name) for name in observed}
    return Topology(int(links.sum()), communities, betweenness, measures)


def _measure(links: Links, inputs: int, seed: int) -> tuple[list[list[int]], list[float], Measures]:
    """Give the communities, each node's betweenness, and the measures."""
    graph = nx.empty_graph(len(links), nx.DiGraph)
    graph.add_edges_from(np.argwhere(links.T).tolist())
    communities = sorted(map(sorted, nx.community.louvain_communities(graph, seed=seed)))
    membership = np.zeros(len(links), int)
    for number, members in enumerate(communities):
        membership[members] = number
    betweenness = list(nx.betweenness_centrality(graph).values())
    measures = {
        "modularity": nx.community.modularity(graph, communities),
        "sense_separation": _sense_separation(membership),
        "centrality": max(betweenness),
        "similarity": _similarity(links[inputs:]),
    }
    return communities, betweenness, measures


def _sense_separation(membership: Int[np.ndarray, " nodes"]) -> float:
    together = membership[:, None] == membership
    kinds = HEIGHT_SENSES, DANGER_SENSES
    alike = [together[np.ix_(kind, kind)][np.triu_indices(len(kind), 1)] for kind in kinds]
    return float(np.concatenate(alike).mean() - together[np.ix_(*kinds)].mean())


def _similarity(sources: Bool[np.ndarray, "neurons nodes"]) -> float:
    shared = sources.astype(float) @ sources.T
    either = shared.diagonal()[:, None] + shared.diagonal() - shared
    overlap = shared / np.maximum(either, 1)
    np.fill_diagonal(overlap, 0)
    return float(overlap.max(axis=1).mean())


def rewire(links: Links, count: int, rng: Generator) -> Bool[np.ndarray, "count nodes nodes"]:
    """Shuffle `links[target, source]` by Curveball trades, without making a self-loop.

    In a round the targets are paired at random, and each pair deals out afresh the sources that
    only one of them has. Unlike swaps of single links, that mixes quickly in a dense network.
    """
    networks = np.tile(links, (count, 1, 1))
    targets = np.flatnonzero(links.any(axis=1))
    pairs, node = len(targets) // 2, np.arange(len(links))
    network = np.arange(count)[:, None]
    for _ in range(ROUNDS):
        paired = rng.permuted(np.tile(targets, (count, 1)), axis=1)
        first, second = paired[:, :pairs], paired[:, pairs : 2 * pairs]
        firsts, seconds = networks[network, first], networks[network, second]
        in_play = (firsts ^ seconds) & (node != first[..., None]) & (node != second[..., None])
        place = np.where(in_play, rng.random(in_play.shape), 1).argsort().argsort()
        to_first = place < (firsts & in_play).sum(axis=2, keepdims=True)
        networks[network, first] = np.where(in_play, to_first, firsts)
        networks[network, second] = np.where(in_play, ~to_first, seconds)
    return networks
