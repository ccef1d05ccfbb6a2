"""A user's robot as a Problem: every network on every trial, in one kernel."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Key, UInt32

from mtevo_jax.core.draws import from_words
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.core.seeds import named_words
from mtevo_jax.core.sums import ordered_mean
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.ports import Ports
from mtevo_jax.worlds.custom.robot import descriptor_after, ports_of, run_trial, scores_of


@pytree
class RobotProblem:
    """A score is the mean over trials, which are the same for the whole population.

    If it `is_fixed`, `words` make them at every evaluation. If not, each has fresh ones.
    """

    robot: Any
    words: UInt32[np.ndarray | Array, "2"]
    trials: int = static()
    updates: int = static(default=1)
    is_fixed: bool = static(default=True)
    has_descriptor: bool = static(default=False)

    @property
    def deterministic(self) -> bool:
        return self.is_fixed

    @property
    def ports(self) -> Ports:
        return ports_of(self.robot)

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        each, descriptors = self.each_trial(key, genomes)
        means = {name: ordered_mean(scores.T, self.trials) for name, scores in each.items()}
        if descriptors is not None:
            descriptors = ordered_mean(descriptors.swapaxes(0, 1), self.trials)
        return Scores(means.pop("fitness"), means, descriptors), None

    def each_trial(self, key: Key[Array, ""], genomes: Genomes) -> tuple[dict[str, Array], Any]:
        """The scores by name and any descriptors, with axes of genomes and trials."""
        key = from_words(self.words) if self.is_fixed else key
        trial = partial(_scored_trial, self.updates, self.has_descriptor, self.robot, key)
        numbers = jnp.arange(self.trials, dtype=jnp.int32)
        return jax.vmap(jax.vmap(trial, (0, None)), (None, 0))(numbers, genomes)


def trial_words(seed: int) -> UInt32[np.ndarray, "2"]:
    """What makes the trials of that seed. More trials begin with the same ones."""
    return named_words(seed, "trials")[:2]


def trial_key(key: Key[Array, ""], number: int | Array) -> Key[Array, ""]:
    return jax.random.fold_in(key, number)


@fuse
def _scored_trial(
    updates: int,
    has_descriptor: bool,
    robot: Any,
    key: Key[Array, ""],
    number: Array,
    network: Genomes,
) -> tuple[dict[str, Array], Array | None]:
    end, _ = run_trial(robot, updates, trial_key(key, number), network)
    return scores_of(robot, end), descriptor_after(robot, end) if has_descriptor else None
