"""Functional modularity: groups of neurons whose states are integrated."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from mtevo_jax.core.seeds import named_generator
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.worlds.grid.analysis.integration import Groups, entropy, z_score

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
    states: Bool[np.ndarray, "episodes steps neurons"],
    shuffles: int = 99,
    top: int = 5,
    seed: int = 0,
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
        raise InputError(
            f"{len(changing)} neurons change, and trying every group of more than "
            f"{MAX_CHANGING} would take too long"
        )
    series, groups = np.moveaxis(states[..., changing], 2, 0), Groups(len(changing))

    def all_z(series: np.ndarray) -> np.ndarray:
        by_size = groups.integration(series.reshape(-1, samples).T)
        return np.concatenate([z_score(each, size, samples) for size, each in by_size.items()])

    rng = named_generator(seed, "shuffles")
    shuffled = (np.stack([rng.permutation(one) for one in series]) for _ in range(shuffles))
    z = np.stack([all_z(series), *map(all_z, shuffled)])
    excess = z - z.mean(axis=0)
    largest = np.sort(excess[1:].max(axis=1))
    p = (1 + shuffles - np.searchsorted(largest, excess[0] - 1e-6)) / (1 + shuffles)

    members = [
        group for size, listed in groups.members.items() if size > 1 for group in listed.tolist()
    ]
    recording = series.reshape(-1, samples).T
    whole = entropy(recording)

    def describe(index: int) -> Group:
        own = entropy(recording[:, members[index]])
        integration = sum(entropy(recording[:, [one]]) for one in members[index]) - own
        shared = max(own + entropy(np.delete(recording, members[index], axis=1)) - whole, 0.0)
        return Group(
            neurons=changing[members[index]].tolist(),
            integration=integration,
            mutual_information=shared,
            relevance=integration / shared if shared > 1e-9 else None,
            z=float(z[0, index]),
            null_z=float(z[1:, index].mean()),
            p=float(p[index]),
        )

    ranked = np.argsort(-z[0].round(6), kind="stable")
    significant = ranked[p[ranked] <= LEVEL].tolist()
    modules, taken = [], set[int]()
    for index in significant:
        if taken.isdisjoint(members[index]):
            modules.append(describe(index))
            taken.update(members[index])
    best = [describe(index) for index in ranked[:top].tolist()]
    return Relevance(samples, changing.tolist(), len(members), len(significant), best, modules)
