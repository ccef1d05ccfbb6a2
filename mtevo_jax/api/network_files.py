"""Find a saved network's kind and its world, and read it without that world's code."""

from typing import Any

import numpy as np

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.networks.files import NetworkFile, SavedNetwork, WorldRules
from mtevo_jax.networks.ports import Ports
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.study.catalogue import CUSTOM, names_code
from mtevo_jax.study.parts import World


def encoding_of(saved: SavedNetwork) -> type[Encoding]:
    encodings = {encoding.file_kind: encoding for encoding in CATALOGUE.networks}
    if (kind := saved.word("kind") or "threshold") not in encodings:
        kinds = [name for name, one in encodings.items() if one.file and name != CUSTOM]
        choices = f"{', '.join(map(repr, kinds[:-1]))} or {kinds[-1]!r}"
        raise InputError(f"{saved.source}: kind is {kind[:40]!r}, but should be {choices}.")
    return encodings[kind]


def home_of(saved: SavedNetwork) -> type[World] | None:
    """The world whose files of that kind need not name it."""
    kind = encoding_of(saved).file_kind
    return next((world for world in CATALOGUE.worlds if world.home_of == kind), None)


def world_of(
    saved: SavedNetwork, model: type[NetworkFile], given: str | None = None
) -> type[World] | None:
    """The one that the file or the command names, or whose senses or rules the file has.

    A file that states no senses, as older ones do, is of the world whose sizes it has.
    """
    named = saved.word("world")
    if named is not None and names_code(named):  # a file never runs code
        named = CUSTOM
    try:
        there, here = (one and CATALOGUE.world(one) for one in (named, given))
    except ValueError as error:
        raise InputError(f"{saved.source}: {sentence(error)}") from None
    if there and here and there is not here:
        raise InputError(f"{saved.source} was evolved in the {there.name} world. Mend --world.")
    if world := here or there:
        return world

    try:
        inputs, outputs = sizes_of(saved, model)
    except InputError:
        if (home := home_of(saved)) is None:
            raise
        return home  # which can say better what is wrong
    for world in CATALOGUE.worlds:
        ports = None if world.is_opaque else world().ports
        fits = ports and inputs == ports.inputs and outputs in (None, ports.outputs)
        if fits and saved.ports in (None, ports):
            return world
    # Its rules may say why its sizes are not the usual ones, as `own_senses` does.
    for world in CATALOGUE.worlds:
        if world.rules and saved.table.keys() & world.rules.model_fields.keys():
            return world
    return None


def sizes_of(saved: SavedNetwork, model: type[NetworkFile]) -> tuple[int, int | None]:
    own = {key: value for key, value in saved.table.items() if key in model.model_fields}
    return validate(model, own, saved.source).sizes


def read_network(
    saved: SavedNetwork, model: type[NetworkFile], outputs: int | None = None
) -> tuple[NetworkFile, Ports]:
    """The network and its robot's ports, which are numbered if no world states them.

    `outputs` is for a network whose file leaves their number to the world.
    """
    world = world_of(saved, model)
    ports = saved.ports
    if world is not None and world.rules is not None:
        network, rules = saved.read(model, world.rules, f"a robot of the {world.name} world")
        ports = rules.ports or ports
    elif ports and not (outputs and ports == Ports.numbered(ports.inputs, ports.outputs)):
        network, _ = saved.read(model, WorldRules, "its list of senses and actions")
    else:
        network = validate(model, saved.own_keys, saved.source)
        inputs, stated = network.sizes
        if inputs < 1:
            raise InputError(f"{saved.source}: the network has no inputs. Add a column for each.")
        if stated is None:
            neurons = network.genome().neurons
            if outputs is not None and not 1 <= outputs <= neurons:
                raise InputError(f"{saved.source} has {neurons} neurons, so not {outputs} outputs.")
            stated = outputs or neurons
        ports = Ports.numbered(inputs, stated)
    assert ports is not None
    if outputs not in (None, ports.outputs):
        raise InputError(f"{saved.source} has {ports.outputs} outputs, not {outputs}.")
    return network, ports


def read_arrays(saved: SavedNetwork) -> dict[str, np.ndarray]:
    """The arrays of a genome that is no network, by their paths."""
    lists = saved.table.get("arrays")
    mend = f"{saved.source}: arrays should be a table of regular arrays of numbers, by their paths."
    if not isinstance(lists, dict) or not lists:
        raise InputError(mend)
    try:
        arrays = {path: np.array(values) for path, values in lists.items()}
    except ValueError:
        raise InputError(mend) from None
    if any(array.dtype.kind not in "biuf" for array in arrays.values()):
        raise InputError(mend)
    return arrays


def user_code(reference: Any, option: str) -> Code:
    """What the user names as an argument, which alone may be imported."""
    return validate(Code, reference, option, {"may_import": True})
