"""The worlds, networks and evolvers that a study may name, and how a condition's keys are read."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from mtevo_jax.inputs.model import Model, explained, key_paths, nearest, plain_key, plain_keys
from mtevo_jax.networks.files import NetworkSettings
from mtevo_jax.study.condition import Choice, Condition, EvolverSettings, WorldSettings
from mtevo_jax.study.keys import flattened, setting_fields, takes_any_key
from mtevo_jax.study.settings import CommonSettings, Name, inherit

P = TypeVar("P", WorldSettings, NetworkSettings, EvolverSettings)
M = TypeVar("M", bound=Model)
CUSTOM = "custom"  # the name of the part that a user's code fills
Table = dict[str, Any]
World = type[WorldSettings]
Evolvers = tuple[type[EvolverSettings], ...]  # an evolver, and then any that it wraps


@dataclass(frozen=True)
class Catalogue:
    """The worlds, networks and evolvers to choose from. The first world is the default."""

    worlds: tuple[type[WorldSettings], ...]
    networks: tuple[type[NetworkSettings], ...]
    evolvers: tuple[type[EvolverSettings], ...]

    def world(self, given: Any) -> type[WorldSettings]:
        return self.worlds[0] if given is None else _chosen(given, self.worlds, "world")

    def evolver(self, given: Any) -> type[EvolverSettings]:
        return _chosen(given, self.evolvers, "evolver")

    def network(self, given: Any) -> type[NetworkSettings]:
        return _chosen(given, self.networks, "kind of network")

    def check_pair(self, evolver: type[EvolverSettings], kind: type[NetworkSettings]) -> None:
        """Refuse a kind of network that the evolver cannot breed."""
        if evolver.only_networks and kind.name not in evolver.only_networks:
            cause = f"the evolver {evolver.name!r} cannot breed network.kind = {kind.name!r}"
            kinds = " or ".join(map(repr, evolver.only_networks))
            others = ", ".join(other.name for other in self.evolvers if not other.only_networks)
            raise ValueError(f"{cause}. It goes with {kinds}, and every kind goes with {others}")

    def refuse_other_worlds_keys(self, world: type[WorldSettings], study: Table) -> None:
        """Say which worlds take `perturb` or `team`, wherever in a study such a key stands."""
        lists = (study.get(key) for key in ("conditions", "sweep", "retest"))
        inner = (t for some in lists for t in (some if isinstance(some, list) else [some]))
        for key in (k for t in (study, *inner) if isinstance(t, dict) for k in flattened(t, 1)):
            if (top := key.split(".")[0]) in ("perturb", "team") and top not in world.model_fields:
                takers = ", ".join(w.name for w in self.worlds if top in w.model_fields)
                raise ValueError(f"the {world.name} world takes no {key}; these do: {takers}")


def names_code(value: Any) -> bool:
    """Whether a setting's value is the user's code, and not the name of one of our choices."""
    return not isinstance(value, str) or ":" in value


def _chosen(given: Any, parts: tuple[type[P], ...], role: str) -> type[P]:
    """Find a part by its name, or by a table with its name as a key. Otherwise it is code."""
    by_name = _by_name(parts)
    if isinstance(given, dict) and "code" not in (table := plain_keys(given)):
        return by_name[next((key for key in table if key in by_name), CUSTOM)]
    given = str(given) if isinstance(given, bool | int | float | list) else given
    if names_code(given):
        return by_name[CUSTOM]
    if plain_key(given) not in by_name:
        hint = nearest(given, [name for name in by_name if name != CUSTOM])
        raise ValueError(f"there is no {role} {given[:60]!r}, nor is it 'file.py:name'. {hint}")
    return by_name[plain_key(given)]


@cache
def _by_name(parts: tuple[Any, ...]) -> dict[str, Any]:
    return {part.name: part for part in parts}


class NamedCondition(Model):
    name: Name
    """Up to 200 printable characters. It seeds the condition's runs, so renaming changes them."""


class Schema:
    """Reads the conditions of one study.

    A condition's table is merged with the study's as plain dicts. Its keys are then validated by
    the models that its `world`, `network.kind` and `evolver` name.
    """

    def __init__(self, catalogue: Catalogue, world: World, source: str, context: Table) -> None:
        self.catalogue, self.world, self.source, self.context = catalogue, world, source, context
        # Each key that belongs to one evolver, such as `ga`.
        self.owners = {k: e for e in catalogue.evolvers for k in e.model_fields if k != "evolver"}
        self.fields = dict.fromkeys(("network", "network.kind", "evolver"), _CHOICE)
        parts = NamedCondition, CommonSettings, world, *catalogue.evolvers
        for part in parts:
            self.fields = self.fields | setting_fields(part) | self.fields
        # Every key that a condition may have. The nearest is suggested for an unknown key.
        self.paths = [*(path for part in parts for path in key_paths(part)), ("network",)]
        for kind in catalogue.networks:
            own = {f"network.{key}": field for key, field in kind.model_fields.items()}
            self.fields = self.fields | own | self.fields
            self.paths += [("network", *path) for path in key_paths(kind)]
        self._names = {evolver.name for evolver in catalogue.evolvers}
        self._stages = {} if world.defaults.needs_stages else {"stages": [world.defaults.task]}
        self._last_read: dict[type[Model], tuple[Table, Any]] = {}

    def evolvers_of(self, table: Table) -> Evolvers:
        outer = self.catalogue.evolver(self._choice(table, "evolver"))
        if "breeder" not in outer.model_fields:
            return (outer,)
        inner = self.catalogue.evolver(self._choice(table, "breeder"))
        if inner.needs_descriptors:
            raise ValueError(f"{inner.name} cannot be a breeder; choose another, such as 'ga'")
        return outer, inner

    def network_of(self, table: Table) -> type[NetworkSettings]:
        return self.catalogue.network(self._network_table(table)["kind"])

    def merged(self, shared: Table, entry: Any) -> Any:
        """Add to a condition's table each of the study's keys that it has a use for."""
        if not isinstance(entry, dict):
            return entry
        entry, shared = plain_keys(entry), dict(shared)
        self.check_evolver_settings(shared, entry)
        # A table that names another evolver replaces the study's, where settings alone add to it.
        for key in shared.keys() & {"evolver", "breeder"}:
            own = entry.get(key)
            is_named = isinstance(own, dict) and plain_keys(own).keys() & self._names
            if is_named and self.catalogue.evolver(own) is not self.catalogue.evolver(shared[key]):
                del shared[key]
        network = shared.pop("network", None)
        table = inherit(shared, entry)
        evolvers = self.evolvers_of(table)
        for key, owner in self.owners.items():
            if owner not in evolvers and key not in entry:
                table.pop(key, None)
        if network is not None:
            table["network"] = self._inherit_network(network, table)
        return table

    def check_evolver_settings(self, outer: Table, inner: Table) -> None:
        """Refuse settings under `evolver` or `breeder`, if the outer table chose that by its name.

        Merging the tables would replace the name with the settings, and so lose the choice.
        """
        for key in ("evolver", "breeder"):
            if self._holds_only_settings(inner.get(key)) and not names_code(outer.get(key)):
                cause = f"the {key} {outer[key]!r} takes no settings under {key!r}"
                raise ValueError(f"{cause}. Set them in its own table, as in ga.population")

    def condition(self, table: Any, place: str) -> Condition:
        """Read a merged table. `place` says where it lies in the study."""
        with explained(self.source, (place,), self.paths):
            if not isinstance(table, dict):
                raise ValueError(f"it should be a table of keys, not {str(table)[:40]!r}")
            evolvers, network = self.evolvers_of(table), self._network_table(table)
            kind = self.catalogue.network(network["kind"])
            rest = {key: value for key, value in table.items() if key != "network"}
            self.refuse_unused_tables(table, evolvers)
            self.catalogue.check_pair(evolvers[-1], kind)
            self.refuse_other_kinds_keys(network, [kind])

            def read(model: type[M], **given: Any) -> M:
                own = {key: rest.pop(key) for key in model.model_fields if key in rest}
                return self._read(model, own | given)

            name, world = read(NamedCondition).name, read(self.world)
            evolver = read(evolvers[0], evolver=self._choice(table, "evolver"))
            for inner in evolvers[1:]:
                evolver = evolver.wrapping(read(inner, evolver=self._choice(table, "breeder")))
            self.context["tasks"] = world.task_parts
            if rest.get("robots") == 1 and not self.context.get("may_import"):
                del rest["robots"]  # a folder lists every default, but a team refuses this key
            common = self._read(CommonSettings, self._stages | rest)
            with explained(self.source, (place, "network"), self.paths):
                condition = Condition(name, common, world, self._read(kind, network), evolver)
            return condition.checked()

    def _read(self, model: type[M], table: Table) -> M:
        """Validate a table, or reuse the last result: a sweep's conditions share most tables."""
        last, read = self._last_read.get(model, ({}, None))
        is_the_same = last.keys() == table.keys() and all(last[k] is table[k] for k in last)
        if read is None or not is_the_same:
            read = model.model_validate(table, context=self.context)
            self._last_read[model] = table, read
        return read

    def refuse_unused_tables(self, keys: Table, evolvers: Evolvers, who: str = "") -> None:
        """Refuse an evolver's table, such as `neat`, where it would change nothing."""
        for key, owner in self.owners.items():
            if key in keys and owner not in evolvers:
                is_wrapped = any("breeder" in evolver.model_fields for evolver in evolvers)
                role = "breeder" if is_wrapped and not owner.needs_descriptors else "evolver"
                chosen = evolvers[-1 if role == "breeder" else 0].name
                homes = [w.name for w in self.catalogue.worlds if w.defaults.evolver == owner.name]
                other = f"world = {homes[0]!r} or " if who and len(homes) == 1 else ""
                cause = f"{key} is set, but {who or f'the {role} is {chosen!r}'}"
                raise ValueError(f"{cause}; remove it, or set {other}{role} = {owner.name!r}")

    def refuse_other_kinds_keys(self, network: Table, kinds: list[type[NetworkSettings]]) -> None:
        """Refuse a key of `network` that none of those kinds has, but another does."""
        for key in (key for key in network if not any(takes_key(kind, key) for kind in kinds)):
            if owners := [repr(k.name) for k in self.catalogue.networks if key in k.model_fields]:
                cause = f"network.{key} is not a setting of the kind {kinds[0].name!r}"
                raise ValueError(f"{cause}; remove it, or set network.kind = {' or '.join(owners)}")

    def _choice(self, table: Table, key: str) -> Any:
        usual: Any = self.world.defaults.evolver
        if (given := table.get(key, usual)) is None:
            raise ValueError(f"{key} is missing; add one, such as {key} = 'file.py:name'")
        if isinstance(usual, dict) and self._holds_only_settings(given):
            return usual | plain_keys(given)
        return given

    def _holds_only_settings(self, evolver: Any) -> bool:
        """Whether it is a table that names neither one of our evolvers nor the user's code."""
        return isinstance(evolver, dict) and not plain_keys(evolver).keys() & {"code", *self._names}

    def _network_table(self, table: Table) -> Table:
        """The `network` table, with the kind that suits the world and the evolver by default."""
        network = network_keys(table)
        if isinstance(kind := network.get("kind"), str) and ":" not in kind:
            return self.with_defaults(network | {"kind": self.catalogue.network(kind).name})
        suited = self.evolvers_of(table)[-1].default_networks
        preferred = [kind for kind in self.world.defaults.networks if kind in suited]
        return self.with_defaults({"kind": (preferred or suited)[0]} | network)

    def with_defaults(self, network: Table) -> Table:
        """Add the settings that the world has for its usual kind of network."""
        usual = self.world.defaults
        return {**usual.network, **network} if network["kind"] == usual.networks[0] else network

    def _inherit_network(self, shared: Any, table: Table) -> Any:
        own = table.get("network", {})
        if not isinstance(shared, dict) or not isinstance(own, dict):
            return own or shared
        shared, own = plain_keys(shared), plain_keys(own)
        kind = self.network_of(table | {"network": shared | own})
        # A user's kind takes any key, so it must not get those that were meant for another kind.
        is_its_own = "kind" not in own or own["kind"] == shared.get("kind")
        keys = [k for k in shared if k in kind.model_fields or (is_its_own and takes_key(kind, k))]
        return inherit({key: shared[key] for key in keys}, own)


def network_keys(table: Table) -> Table:
    if not isinstance(network := table.get("network", {}), dict):
        raise ValueError(f"network should be a table, such as network.kind = {network!r}")
    return plain_keys(network)


_CHOICE = FieldInfo.from_annotation(Choice)  # type: ignore[arg-type]


def takes_key(table: type[Model], key: str) -> bool:
    return key in table.model_fields or takes_any_key(table)
