"""The integration of every group of two to four binary series, all at once.

A group's joint distribution follows, by inclusion and exclusion, from how often each of its
subsets is all on. Those counts are population counts of bit-packed series.
"""

import itertools
import math

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import xlogy

LARGEST_GROUP = 4
WORDS_AT_ONCE = 2**16  # keeps the bit-packed series in cache


class Groups:
    """All groups of `series` series. `members[k]` lists those of size k, in sorted order."""

    def __init__(self, series: int) -> None:
        self.members = {
            size: np.array(list(itertools.combinations(range(series), size)))
            for size in range(1, min(LARGEST_GROUP, series) + 1)
        }
        # For each size, and each subset of a group's places, where that subset is listed.
        self._subsets = {
            size: {
                places: _position(members[:, places], series)
                for count in range(1, size + 1)
                for places in itertools.combinations(range(size), count)
            }
            for size, members in self.members.items()
        }

    def integration(self, states: Bool[np.ndarray, "samples series"]) -> dict[int, np.ndarray]:
        """By size from 2: the members' summed entropies minus their joint entropy, in nats."""
        samples = len(states)
        share = np.arange(samples + 1) / samples
        surprise = -xlogy(share, share)
        all_on = self._count_all_on(states)
        entropy = {
            size: surprise[self._joint_counts(size, all_on, samples)].sum(axis=0)
            for size in self.members
        }
        return {
            size: entropy[1][members].sum(axis=1) - entropy[size]
            for size, members in self.members.items()
            if size > 1
        }

    def _count_all_on(self, states: np.ndarray) -> dict[int, np.ndarray]:
        padded = np.pad(states.T, [(0, 0), (0, -len(states) % 64)])
        packed = {1: np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)}
        packed[2] = np.bitwise_and.reduce(packed[1][self.members[2]], axis=1)
        counts = {size: _count_bits(words) for size, words in packed.items()}
        for size in self.members.keys() - packed.keys():
            head, tail = (self._subsets[size][p] for p in ((0, 1), tuple(range(2, size))))
            step = max(WORDS_AT_ONCE // packed[1].shape[1], 1)
            counts[size] = np.concatenate(
                [
                    _count_bits(
                        packed[2][head[at : at + step]] & packed[size - 2][tail[at : at + step]]
                    )
                    for at in range(0, len(head), step)
                ]
            )
        return counts

    def _joint_counts(self, size: int, all_on: dict[int, np.ndarray], samples: int) -> np.ndarray:
        counts = np.full((2,) * size + (len(self.members[size]),), samples, np.int32)
        for places, position in self._subsets[size].items():
            counts[tuple(int(place in places) for place in range(size))] = all_on[len(places)][
                position
            ]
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
