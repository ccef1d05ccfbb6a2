"""The MAP-Elites that a study's settings describe, for any kind of network."""

from collections.abc import Callable, Sequence
from typing import Any

from jax.tree_util import Partial

from mtevo_jax.evolvers.map_elites.algorithm import MapElites
from mtevo_jax.evolvers.map_elites.cells import make_cells
from mtevo_jax.evolvers.map_elites.settings import MapElitesSettings
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.networks.graph.mutation import RandomGraphs, mutate_graphs
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.networks.vectors import perturb_along_lines, random_vectors
from mtevo_jax.study.parts import Breeder

THRESHOLD_RATE = 0.01

# What samples the genomes, what mutates them, and what decodes them unless they are networks.
Operators = tuple[Callable[..., Any], Callable[..., Any], Any]


def build_map_elites(
    settings: MapElitesSettings,
    network: Encoding,
    ports: Ports,
    descriptors: Sequence[Port],
    qd_offset: float,
) -> Breeder:
    """The last two are the world's, which the settings may replace."""
    ranges = settings.ranges or [[port.low, port.high] for port in descriptors]
    if not ranges:
        raise InputError(
            "MAP-Elites needs the range of each dimension of the descriptor. Give the problem an "
            "attribute such as descriptors = {'x': (0, 1)}, or set map_elites.ranges."
        )
    try:
        settings.check_dimensions(len(descriptors or ranges))
    except ValueError as error:
        raise InputError(sentence(error)) from None
    cells = make_cells(ranges, settings.sizes(len(ranges)), settings.cvt is not None)
    sample, mutate, decode = _operators(settings, network, ports)
    offset = qd_offset if settings.qd_offset is None else settings.qd_offset
    evolver = MapElites(sample, mutate, cells, settings.batch, offset, settings.line_sd > 0)
    return Breeder(evolver, decode, {"ranges": ranges, "qd_offset": offset} | cells.layout())


def _operators(settings: MapElitesSettings, network: Encoding, ports: Ports) -> Operators:
    rate, sd = settings.mutation_rate, settings.mutation_sd
    if variation := network.variation(ports):
        rate = THRESHOLD_RATE if rate is None else rate
        return variation.sample, Partial(variation.mutate_each_gene, rate=rate), None
    decoder: Any = network.decoder(ports)
    if settings.grows(network):
        mutate = Partial(
            mutate_graphs,
            rate=1.0 if rate is None else rate,
            sd=sd,
            add_link_rate=settings.add_link_rate,
            add_node_rate=settings.add_node_rate,
        )
        return RandomGraphs(decoder), mutate, None
    mutate = Partial(perturb_along_lines, rate=rate, sd=sd, line_sd=settings.line_sd)
    return random_vectors(network, ports), mutate, decoder
