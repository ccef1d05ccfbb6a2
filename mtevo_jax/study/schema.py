"""The flat keys of a study file, and how they are dealt out to a condition's parts."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar

from pydantic import ConfigDict, Field, create_model

from mtevo_jax.inputs.model import Model, plain_keys
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.study.catalogue import Catalogue
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.parts import Algorithm, World
from mtevo_jax.study.settings import MAX_STAGES, CommonSettings, Generations, Name, inherit
from mtevo_jax.study.wrapping import Choice, Wrapper


class _OpenTable(Model):
    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True)
class Schema:
    """The keys of the conditions in one world."""

    catalogue: Catalogue
    world: type[World]
    _shared: dict[Any, tuple[Any, Any]] = field(default_factory=dict, compare=False)

    @cached_property
    def common(self) -> type[CommonSettings]:
        return _common_settings(self.world)

    @cached_property
    def evolver_tables(self) -> dict[str, type[Algorithm]]:
        """Each key that only one evolver has, such as `ga`."""
        every = self.catalogue.evolvers
        return {key: one for one in every for key in one.model_fields if key != "evolver"}

    def flat_model(self, in_use: Collection[type[Algorithm]] = ()) -> type[CommonSettings]:
        """A model with every key that a condition may have, for looking keys up.

        A key without its table, such as `population`, is first sought among the evolvers in use.
        """
        spare = [key for key, one in self.evolver_tables.items() if in_use and one not in in_use]
        return _flat_model(self.catalogue, self.world, tuple(spare))

    def algorithms_of(self, table: dict[str, Any]) -> tuple[type[Algorithm], ...]:
        """Its evolver, and then any that breeds for that one."""
        outer = self.catalogue.algorithm(self._choice(table, "evolver"))
        if not issubclass(outer, Wrapper):
            return (outer,)
        inner = self.catalogue.algorithm(self._choice(table, "breeder"))
        if inner.needs_descriptors:
            raise ValueError(f"{inner.name} cannot be a breeder; choose another, such as 'ga'")
        return outer, inner

    def _choice(self, table: dict[str, Any], key: str) -> Any:
        if (given := table.get(key, self.world.usual_evolver)) is None:
            raise ValueError(f"{key} is missing; add one, such as {key} = 'file.py:name'")
        return given

    def encoding_of(self, table: dict[str, Any]) -> type[Encoding]:
        breeder = self.algorithms_of(table)[-1]
        return self.catalogue.encoding(self._network_table(table, breeder)["kind"])

    def with_defaults(self, shared: dict[str, Any], entry: Any) -> Any:
        """A condition's table, with each of the study's own keys that it has a use for."""
        if not isinstance(entry, dict):
            return entry
        entry, shared = plain_keys(entry), dict(shared)
        for key in ("evolver", "breeder"):
            if key in shared and self._names_another_evolver(entry.get(key), shared[key]):
                del shared[key]
        network = shared.pop("network", None)
        table = inherit(shared, entry)
        algorithms = self.algorithms_of(table)
        for key, owner in self.evolver_tables.items():
            if owner not in algorithms and key not in entry:
                table.pop(key, None)
        if network is not None:
            table["network"] = self._inherit_network(network, table)
        return table

    def condition(self, table: Any, context: Any) -> Condition:
        """It raises pydantic's errors, with their places among the flat keys."""
        if not isinstance(table, dict):
            raise ValueError(f"it should be a table of keys and values, not {str(table)[:40]!r}")
        table = plain_keys(table)
        algorithms = self.algorithms_of(table)
        keys = {key for algorithm in algorithms for key in algorithm.model_fields}
        of_the_evolver = {key: table.pop(key) for key in keys if key in table}
        named = {"name": table.pop("name")} if "name" in table else {}
        name = table_model("name", Name).model_validate(named).name  # type: ignore[attr-defined]

        # The conditions of a sweep inherit the very same values, and so can share what they make.
        network = table.get("network")
        given: dict[Any, Any] = table
        if isinstance(network, dict):  # this table is made anew for each, from the same values
            given = table | {"network": None} | {("network", k): v for k, v in network.items()}
        key = algorithms, *given, *map(id, given.values())
        if key not in self._shared:  # the values are kept, so that their ids stay their own
            self._shared[key] = (*self._other_parts(table, algorithms, context), {}), given
        common, world, encoding, footprints = self._shared[key][0]

        evolver = self._algorithm(algorithms, of_the_evolver, context)
        common = common.model_copy(update={"name": name})
        return Condition(common, world, encoding, evolver).sharing(footprints).checked()

    def _algorithm(
        self, algorithms: tuple[type[Algorithm], ...], table: dict[str, Any], context: Any
    ) -> Algorithm:
        def read(algorithm: Any, chosen_by: str) -> Any:
            own = {key: value for key, value in table.items() if key in algorithm.model_fields}
            own["evolver"] = self._choice(table, chosen_by)
            return algorithm.model_validate(own, context=context)

        outer = read(algorithms[0], "evolver")
        return outer.wrapping(read(algorithms[1], "breeder")) if algorithms[1:] else outer

    def _other_parts(
        self, table: dict[str, Any], algorithms: tuple[type[Algorithm], ...], context: Any
    ) -> tuple[CommonSettings, World, Encoding]:
        """From the keys that are neither the name nor the evolver's."""
        algorithm = algorithms[-1]
        for key, owner in self.evolver_tables.items():
            if key in table:
                role = "breeder" if algorithms[1:] and not owner.needs_descriptors else "evolver"
                chosen = algorithm if role == "breeder" else algorithms[0]
                raise ValueError(
                    f"{key} is set, but the {role} is {chosen.name!r}; remove it, or set "
                    f"{role} = {owner.name!r}"
                )
        if not isinstance(given := table.get("network", {}), dict):
            raise ValueError(f"network should be a table, such as network.kind = {given!r}")
        network = self._network_table(table, algorithm)
        encoding = self.catalogue.encoding(network["kind"])
        self._check_pair(algorithm, encoding)
        self.refuse_other_kinds_keys(network, [encoding])

        of_the_world = {key: table[key] for key in self.world.model_fields if key in table}
        rest = {key: table[key] for key in table if key not in (*of_the_world, "network")}
        usual = {} if self.world.needs_stages else {"stages": [self.world.usual_task]}
        common = self.common.model_validate(usual | rest | {"name": "any"}, context=context)
        holder: Any = table_model("network", encoding)
        return (
            CommonSettings.model_construct(**vars(common)),  # a class that a worker can import
            self.world.model_validate(of_the_world, context=context),
            holder.model_validate({"network": network}, context=context).network,
        )

    def refuse_other_kinds_keys(self, keys: Iterable[str], kinds: list[type[Encoding]]) -> None:
        """Refuse a key of `network` that none of those kinds has, but another does."""
        for key in keys:
            if not any(takes_key(kind, key) for kind in kinds):
                owners = [one.name for one in self.catalogue.networks if key in one.model_fields]
                if owners:
                    raise ValueError(
                        f"network.{key} is no setting of the kind {kinds[0].name!r}; remove it, or "
                        f"set network.kind = {' or '.join(map(repr, owners))}"
                    )

    def _network_table(self, table: dict[str, Any], algorithm: type[Algorithm]) -> dict[str, Any]:
        """With the kind that suits the world and the evolver, unless it names one."""
        given = table.get("network")
        network = plain_keys(given) if isinstance(given, dict) else {}
        if isinstance(kind := network.get("kind"), str) and ":" not in kind:
            return network | {"kind": self.catalogue.encoding(kind).name}
        suited = algorithm.usual_networks
        usual = [kind for kind in self.world.usual_networks if kind in suited]
        return {"kind": (usual or suited)[0]} | network

    def _names_another_evolver(self, given: Any, shared: Any) -> bool:
        """A table of mere settings adds to the study's evolver."""
        names = {one.name for one in self.catalogue.evolvers}
        if not isinstance(given, dict) or names.isdisjoint(plain_keys(given)):
            return False
        return self.catalogue.algorithm(given) is not self.catalogue.algorithm(shared)

    def _inherit_network(self, shared: Any, table: dict[str, Any]) -> Any:
        own = table.get("network", {})
        if not isinstance(shared, dict) or not isinstance(own, dict):
            return own or shared
        shared, own = plain_keys(shared), plain_keys(own)
        kind = self.encoding_of(table | {"network": shared | own})
        # A user's kind takes any key, so it is not given those that were meant for another.
        is_its_own = "kind" not in own or own["kind"] == shared.get("kind")
        keys = [k for k in shared if k in kind.model_fields or (is_its_own and takes_key(kind, k))]
        return inherit({key: shared[key] for key in keys}, own)

    def _check_pair(self, algorithm: type[Algorithm], encoding: type[Encoding]) -> None:
        if algorithm.only_networks and encoding.name not in algorithm.only_networks:
            others = [one.name for one in self.catalogue.evolvers if one.only_networks is None]
            raise ValueError(
                f"the evolver {algorithm.name!r} cannot breed network.kind = {encoding.name!r}. It "
                f"goes with {' or '.join(map(repr, algorithm.only_networks))}, and every kind goes "
                f"with the evolvers {', '.join(others)}"
            )


def takes_key(table: type[Model], key: str) -> bool:
    return key in table.model_fields or table.model_config.get("extra") == "allow"


@cache
def table_model(key: str, table: Any) -> type[Model]:
    """A model of that one key, so that an error in the table says where the table lies."""
    fields: dict[str, Any] = {key: (table, ...)}
    return create_model("Table", __base__=Model, **fields)


@cache
def _common_settings(world: type[World]) -> type[CommonSettings]:
    stages = Annotated[list[world.stage_model], Field(min_length=1, max_length=MAX_STAGES)]  # type: ignore[name-defined]
    return create_model(
        "CommonSettings",
        __base__=CommonSettings,
        generations=(Generations, world.usual_generations),
        stages=(stages, ...),
    )


@cache
def _flat_model(
    catalogue: Catalogue, world: type[World], spare: tuple[str, ...]
) -> type[CommonSettings]:
    def fields_of(parts: Iterable[type[Model]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for part in parts:
            for key, info in part.model_fields.items():
                fields.setdefault(key, (info.annotation, info))
        return fields

    of_networks: dict[str, Any] = fields_of(catalogue.networks) | {"kind": (Choice, None)}
    fields: dict[str, Any] = fields_of([world, *catalogue.evolvers]) | {
        "network": (create_model("Network", __base__=_OpenTable, **of_networks), None),
        "evolver": (Choice, None),
        "spare_tables": (ClassVar[tuple[str, ...]], spare),
    }
    return create_model("Condition", __base__=_common_settings(world), **fields)
