"""MAP-Elites, from the same settings that a study takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from mtevo_jax.evolvers.map_elites.algorithm import MapElites
from mtevo_jax.evolvers.map_elites.building import build_map_elites
from mtevo_jax.evolvers.map_elites.settings import MapElitesSettings
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.bare import Bare
from mtevo_jax.networks.ports import Ports
from mtevo_jax.registry import CATALOGUE


def map_elites(
    ranges: Mapping[str, Sequence[float]] | Sequence[Sequence[float]],
    length: int | None = None,
    *,
    kind: str | None = None,
    inputs: int | None = None,
    outputs: int | None = None,
    **settings: Any,
) -> MapElites:
    """Make MAP-Elites, which keeps the fittest genome of each cell of a space of descriptors.

    It breeds vectors of a `length`, or else a `kind` of network. Threshold networks and growing
    graphs are bred as they are. Any other kind is bred as the vectors that `network_decoder` takes.
    docs/diversity.md gives every rule.

    Args:
        ranges: The low and high end of each dimension of the descriptor. Our problems have theirs
            as `descriptors`.
        length: The number of genes in a vector. The first are standard normal.
        kind: `"threshold"`, `"graph"`, `"dense"` or `"ctrnn"`, in place of a length.
        inputs: The number of such a network's inputs.
        outputs: The number of its outputs.
        **settings: The keys of a study's `map_elites` table, such as `grid=[50, 50]`, `cvt=500` or
            `batch=2048`, and those of that kind's `network` table. docs/settings.md lists them.

    Returns:
        A `MapElites`.

    Raises:
        InputError: A setting is unknown, or a value is out of range.

    Examples:
        >>> import mtevo_jax as mt
        >>> maze = mt.maze_problem("hard")
        >>> search = mt.map_elites(maze.descriptors, kind="graph", inputs=10, outputs=2, cvt=200)
        >>> search.cells.count
        200
    """
    if (length is None) == (kind is None) or (kind is None) != (None in (inputs, outputs)):
        raise InputError("map_elites takes a length, or else a kind with its inputs and outputs.")
    try:
        model = Bare if kind is None else CATALOGUE.encoding(kind)
        keys = (
            {}
            if kind is None
            else {k: settings.pop(k) for k in model.model_fields if k in settings}
        )
        table = {"kind": "arrays", "genes": length} if kind is None else {"kind": kind} | keys
        network = validate(model, table, "map_elites", {"may_import": True})
        spans = list(ranges.values() if isinstance(ranges, Mapping) else ranges)
        own = validate(MapElitesSettings, settings | {"ranges": spans}, "map_elites")
        own.check_network(network)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"map_elites: {sentence(error)}") from None
    return build_map_elites(
        own, network, Ports.numbered(inputs or 0, outputs or 0), (), 0.0
    ).evolver
