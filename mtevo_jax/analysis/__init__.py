"""Landscapes, lesions and modularity of grid networks."""

from mtevo_jax.analysis.landscape import autocorrelation, walk_from
from mtevo_jax.analysis.lesions import lesion
from mtevo_jax.analysis.recording import fresh_episodes, record_states
from mtevo_jax.analysis.relevance import functional_modularity
from mtevo_jax.analysis.topology import topological_modularity
from mtevo_jax.grid.network import Network
from mtevo_jax.grid.scenario import Scenario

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
