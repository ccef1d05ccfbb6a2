"""The flat keys of a study file, and how they are dealt out to a condition's parts."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar

from pydantic import ConfigDict, Field, SkipValidation, create_model

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import Model, plain_keys
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.study.catalogue import Catalogue
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.parts import Algorithm, World
from mtevo_jax.study.settings import MAX_STAGES, CommonSettings, Generations, Name, inherit

# A key that chooses a part. Which values it may have is for the catalogue to say.
Choice = SkipValidation[str | Code]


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

    def algorithm_of(self, table: dict[str, Any]) -> type[Algorithm]:
        if (given := table.get("evolver", self.world.usual_evolver)) is None:
            raise ValueError("evolver is missing; add one, such as evolver = 'file.py:name'")
        return self.catalogue.algorithm(given)

    def encoding_of(self, table: dict[str, Any]) -> type[Encoding]:
        return self.catalogue.encoding(self._network_table(table, self.algorithm_of(table))["kind"])

    def with_defaults(self, shared: dict[str, Any], entry: Any) -> Any:
        """A condition's table, with each of the study's own keys that it has a use for."""
        if not isinstance(entry, dict):
            return entry
        entry, shared = plain_keys(entry), dict(shared)
        if "evolver" in shared and self._names_another_evolver(entry.get("evolver"), shared):
            del shared["evolver"]
        network = shared.pop("network", None)
        table = inherit(shared, entry)
        algorithm = self.algorithm_of(table)
        for key, owner in self.evolver_tables.items():
            if owner is not algorithm and key not in entry:
                table.pop(key, None)
        if network is not None:
            table["network"] = self._inherit_network(network, table)
        return table

    def condition(self, table: Any, context: Any) -> Condition:
        """It raises pydantic's errors, with their places among the flat keys."""
        if not isinstance(table, dict):
            raise ValueError(f"it should be a table of keys and values, not {str(table)[:40]!r}")
        table = plain_keys(table)
        algorithm = self.algorithm_of(table)
        of_the_evolver = {key: table.pop(key) for key in algorithm.model_fields if key in table}
        named = {"name": table.pop("name")} if "name" in table else {}
        name = table_model("name", Name).model_validate(named).name  # type: ignore[attr-defined]

        # The conditions of a sweep inherit the very same values, and so can share what they make.
        network = table.get("network")
        given: dict[Any, Any] = table
        if isinstance(network, dict):  # this table is made anew for each, from the same values
            given = table | {"network": None} | {("network", k): v for k, v in network.items()}
        key = algorithm, *given, *map(id, given.values())
        if key not in self._shared:  # the values are kept, so that their ids stay their own
            self._shared[key] = (*self._other_parts(table, algorithm, context), {}), given
        common, world, encoding, footprints = self._shared[key][0]

        usual = {"evolver": self.world.usual_evolver}
        evolver = algorithm.model_validate(usual | of_the_evolver, context=context)
        common = common.model_copy(update={"name": name})
        return Condition(common, world, encoding, evolver).sharing(footprints).checked()

    def _other_parts(
        self, table: dict[str, Any], algorithm: type[Algorithm], context: Any
    ) -> tuple[CommonSettings, World, Encoding]:
        """From the keys that are neither the name nor the evolver's."""
        for key, owner in self.evolver_tables.items():
            if key in table:
                raise ValueError(
                    f"{key} is set, but the evolver is {algorithm.name!r}; remove it, or set "
                    f"evolver = {owner.name!r}"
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

    def _names_another_evolver(self, given: Any, shared: dict[str, Any]) -> bool:
        """A table of mere settings adds to the study's evolver."""
        names = {one.name for one in self.catalogue.evolvers}
        if not isinstance(given, dict) or names.isdisjoint(plain_keys(given)):
            return False
        return self.catalogue.algorithm(given) is not self.algorithm_of(shared)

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
