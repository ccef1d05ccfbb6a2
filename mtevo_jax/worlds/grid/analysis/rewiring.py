"""Random networks in which every node keeps its numbers of incoming and outgoing links."""

import numpy as np
from jaxtyping import Bool

ROUNDS = 40


def rewire(
    links: Bool[np.ndarray, "nodes nodes"], count: int, rng: np.random.Generator
) -> Bool[np.ndarray, "count nodes nodes"]:
    """`links[target, source]`, shuffled by Curveball trades, with no self-loop made.

    In a round the targets are paired at random, and each pair deals out afresh the sources that
    only one of them has. Unlike swaps of single links, that mixes quickly in a dense network.
    """
    networks = np.tile(links, (count, 1, 1))
    targets = np.flatnonzero(links.any(axis=1))
    pairs, node = len(targets) // 2, np.arange(len(links))
    network = np.arange(count)[:, None]
    for _ in range(ROUNDS):
        paired = rng.permuted(np.tile(targets, (count, 1)), axis=1)
        one, other = paired[:, :pairs], paired[:, pairs : 2 * pairs]
        ones, others = networks[network, one], networks[network, other]
        in_play = (ones ^ others) & (node != one[..., None]) & (node != other[..., None])
        place = np.where(in_play, rng.random(in_play.shape), 1).argsort().argsort()
        dealt_to_one = place < (ones & in_play).sum(axis=2, keepdims=True)
        networks[network, one] = np.where(in_play, dealt_to_one, ones)
        networks[network, other] = np.where(in_play, ~dealt_to_one, others)
    return networks
