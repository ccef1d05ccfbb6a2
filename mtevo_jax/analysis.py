"""Landscapes, lesions and modularity of grid networks."""

from mtevo_jax.worlds.grid.analysis.landscape import autocorrelation, walk_from
from mtevo_jax.worlds.grid.analysis.lesions import lesion
from mtevo_jax.worlds.grid.analysis.relevance import fresh_episodes, functional_modularity
from mtevo_jax.worlds.grid.analysis.topology import topological_modularity
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.problem import record_states
from mtevo_jax.worlds.grid.scenario import Scenario

__all__ = [
    "Network",
    "Scenario",
    "autocorrelation",
    "fresh_episodes",
    "functional_modularity",
    "lesion",
    "record_states",
    "topological_modularity",
    "walk_from",
]
