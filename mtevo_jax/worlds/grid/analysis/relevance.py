"""Functional modularity: groups of neurons whose states are integrated."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import xlogy

from mtevo_jax.core.seeds import named_generator
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.worlds.grid.network import MAX_CELLS
from mtevo_jax.worlds.grid.problem import Recording
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.suite import draw_layout

LEVEL = 0.05
MAX_CHANGING = 64  # they make 679,056 groups


@dataclass(frozen=True)
class Group:
    """A group of neurons that `functional_modularity` tried.

    Attributes:
        neurons: The numbers of its members.
        integration: I, the sum of the members' entropies minus their joint entropy, in nats.
        mutual_information: M, between the group and all the other neurons, in nats.
        relevance: I / M, or None where M is 0.
        z: zI, the integration as a z-score against independent neurons and samples.
        null_z: The mean of its zI in the shuffled recordings.
        p: Its p-value, which allows for every group having been tried.
    """

    neurons: list[int]
    integration: float
    mutual_information: float
    relevance: float | None
    z: float
    null_z: float
    p: float


@dataclass(frozen=True)
class Relevance:
    """What `functional_modularity` gives.

    Attributes:
        samples: The number of episodes times the number of steps.
        changing: The neurons that ever change. The others are left out.
        groups_tried: The number of groups of 2 to 4 of those.
        groups_significant: The number of groups whose p-value is at most 0.05.
        top: The groups with the highest zI, significant or not, each as a `Group`.
        modules: Significant groups in order of zI, each sharing no neuron with one before it.
    """

    samples: int
    changing: list[int]
    groups_tried: int
    groups_significant: int
    top: list[Group]
    modules: list[Group]


def functional_modularity(
    states: Recording, shuffles: int = 99, top: int = 5, seed: int = 0
) -> Relevance:
    """Find groups of neurons that act together, by trying every group of 2 to 4.

    A group's integration is the sum of its members' entropies minus their joint entropy, and zI is
    that as a z-score. Steps of one episode are not independent, so zI is judged against recordings
    in which each neuron's episodes are shuffled. That keeps a neuron's own time series, and
    whatever it owes only to the time since the start. A group's excess over its mean zI is compared
    with each shuffled recording's largest excess.

    Args:
        states: Any boolean array of episodes x steps x neurons, such as `record_states` gives.
        shuffles: The number of shuffled recordings. The lowest p-value is 1 / (shuffles + 1).
        top: How many of the groups with the highest zI to describe.
        seed: The seed of the shuffles.

    Returns:
        The `Relevance`, which has no groups if fewer than two neurons ever change.

    Raises:
        InputError: More than 64 neurons change, which would make too many groups.
    """
    episodes, steps, _ = states.shape
    samples = episodes * steps
    changing = np.flatnonzero(states.any(axis=(0, 1)) & ~states.all(axis=(0, 1)))
    if len(changing) < 2:
        return Relevance(samples, changing.tolist(), 0, 0, [], [])
    if len(changing) > MAX_CHANGING:
        limit = f"trying every group of more than {MAX_CHANGING}"
        raise InputError(f"{len(changing)} neurons change, and {limit} would take too long")
    series, groups = np.moveaxis(states[..., changing], 2, 0), Groups(len(changing))

    def all_z(series: np.ndarray) -> np.ndarray:
        by_size = groups.integration(series.reshape(-1, samples).T)
        return np.concatenate([z_score(each, size, samples) for size, each in by_size.items()])

    rng = named_generator(seed, "shuffles")
    shuffled = (np.stack([rng.permutation(neuron) for neuron in series]) for _ in range(shuffles))
    z = np.stack([all_z(series), *map(all_z, shuffled)])
    excess = z - z.mean(axis=0)
    largest = np.sort(excess[1:].max(axis=1))
    p = (1 + shuffles - np.searchsorted(largest, excess[0] - 1e-6)) / (1 + shuffles)

    members = [group for size in [*groups.members][1:] for group in groups.members[size].tolist()]
    recording = series.reshape(-1, samples).T
    whole = entropy(recording)

    def describe(index: int) -> Group:
        own = entropy(recording[:, members[index]])
        integration = sum(entropy(recording[:, [n]]) for n in members[index]) - own
        shared = max(own + entropy(np.delete(recording, members[index], axis=1)) - whole, 0.0)
        relevance = integration / shared if shared > 1e-9 else None
        test = float(z[0, index]), float(z[1:, index].mean()), float(p[index])
        return Group(changing[members[index]].tolist(), integration, shared, relevance, *test)

    ranked = np.argsort(-z[0].round(6), kind="stable")
    significant = ranked[p[ranked] <= LEVEL].tolist()
    modules, taken = [], set[int]()
    for index in significant:
        if taken.isdisjoint(members[index]):
            modules.append(describe(index))
            taken.update(members[index])
    best = [describe(index) for index in ranked[:top].tolist()]
    return Relevance(samples, changing.tolist(), len(members), len(significant), best, modules)


FRESH_LAYOUTS = 60


def fresh_episodes(like: Scenario, episodes: int = 300, seed: int = 0) -> Scenario:
    """Draw new episodes on a scenario's ground, as for a long recording of a network's states.

    Args:
        like: The scenario whose heights and share of danger are kept.
        episodes: The least number of episodes. They are spread evenly over up to 60 new layouts.
        seed: The seed of the layouts and starts.

    Returns:
        A `Scenario` with at least that many episodes.
    """
    rng = named_generator(seed, "fresh episodes")
    share = float(np.mean([layout.danger for layout in like.layouts]))
    count = min(FRESH_LAYOUTS, episodes, MAX_CELLS // (like.shape[0] * like.shape[1]))
    layouts = [draw_layout(rng, like.shape, share, -(-episodes // count)) for _ in range(count)]
    return Scenario(heights=like.heights, layouts=layouts)


LARGEST_GROUP = 4
WORDS_AT_ONCE = 2**16  # keeps the bit-packed series in cache


class Groups:
    """The integration of every group of two to four binary series, all at once.

    A group's joint distribution follows, by inclusion and exclusion, from how often each of its
    subsets is all on. Those counts are population counts of bit-packed series. `members[k]` lists
    the groups of size k, in sorted order.
    """

    def __init__(self, series: int) -> None:
        sizes = range(1, min(LARGEST_GROUP, series) + 1)
        self.members = {size: np.array(list(combinations(range(series), size))) for size in sizes}
        # For each size, and each subset of a group's places, where that subset is listed.
        self._subsets: dict[int, dict[tuple[int, ...], np.ndarray]] = {}
        for size, members in self.members.items():
            subsets = (places for count in sizes for places in combinations(range(size), count))
            self._subsets[size] = {own: _position(members[:, own], series) for own in subsets}

    def integration(self, states: Bool[np.ndarray, "samples series"]) -> dict[int, np.ndarray]:
        """For each size from 2, each group's summed entropies minus its joint entropy, in nats."""
        samples, all_on = len(states), self._count_all_on(states)
        share = np.arange(samples + 1) / samples
        surprise = -xlogy(share, share)
        joint = {k: surprise[self._joint_counts(k, all_on, samples)].sum(axis=0) for k in all_on}
        return {k: joint[1][self.members[k]].sum(axis=1) - joint[k] for k in [*self.members][1:]}

    def _count_all_on(self, states: np.ndarray) -> dict[int, np.ndarray]:
        padded = np.pad(states.T, [(0, 0), (0, -len(states) % 64)])
        packed = {1: np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)}
        packed[2] = np.bitwise_and.reduce(packed[1][self.members[2]], axis=1)
        counts = {size: _count_bits(words) for size, words in packed.items()}
        for size in self.members.keys() - packed.keys():
            head, tail = (self._subsets[size][p] for p in ((0, 1), tuple(range(2, size))))
            step = max(WORDS_AT_ONCE // packed[1].shape[1], 1)
            chunks = [slice(first, first + step) for first in range(0, len(head), step)]
            words = (packed[2][head[chunk]] & packed[size - 2][tail[chunk]] for chunk in chunks)
            counts[size] = np.concatenate(list(map(_count_bits, words)))
        return counts

    def _joint_counts(self, size: int, all_on: dict[int, np.ndarray], samples: int) -> np.ndarray:
        counts = np.full((2,) * size + (len(self.members[size]),), samples, np.int32)
        for places, position in self._subsets[size].items():
            corner = tuple(int(place in places) for place in range(size))
            counts[corner] = all_on[len(places)][position]
        for axis in range(size):
            either, on = np.moveaxis(counts, axis, 0)
            either -= on  # which leaves the samples where that member is off
        return counts.reshape(2**size, -1)


def entropy(states: Bool[np.ndarray, "samples series"]) -> float:
    """The joint entropy in nats, by counting each pattern."""
    if states.shape[1] == 0:
        return 0.0
    packed = np.ascontiguousarray(np.packbits(states, axis=1))
    share = np.unique(packed.view(f"V{packed.shape[1]}"), return_counts=True)[1] / len(states)
    return float(-xlogy(share, share).sum())


def z_score(integration: Float[np.ndarray, " groups"], size: int, samples: int) -> np.ndarray:
    """zI. Were the series and the samples independent, 2 n I would be chi-squared."""
    freedom = 2**size - 1 - size
    return (2 * samples * integration - freedom) / math.sqrt(2 * freedom)


def _count_bits(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words).sum(axis=1, dtype=np.int32)


def _position(groups: np.ndarray, series: int) -> np.ndarray:
    """Each sorted group's index among all the groups of its size, in lexicographic order."""
    size = groups.shape[1]
    choose = np.array([[math.comb(n, k) for k in range(size + 1)] for n in range(series + 1)])
    later = choose[series - 1 - groups, size - np.arange(size)].sum(axis=1)
    return choose[series, size] - 1 - later
