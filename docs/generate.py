"""Write docs/reference.md and docs/settings.md from the code: `python docs/generate.py`.

The words come from docstrings, which griffe reads. The defaults and ranges of settings come from
their pydantic models.
"""

import dataclasses
import inspect
import json
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import griffe
from pydantic import BaseModel, create_model
from pydantic.fields import FieldInfo

import mtevo_jax
from mtevo_jax import analysis
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import Attachment
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.study.retests import Retest
from mtevo_jax.study.schema import CUSTOM, NamedCondition
from mtevo_jax.study.settings import CommonSettings, StageSettings
from mtevo_jax.study.study import Study
from mtevo_jax.study.sweeps import SweepOptions
from mtevo_jax.worlds.common.settings import PerturbSettings
from mtevo_jax.worlds.maze.mazes import Maze

DOCS = Path(__file__).parent
NOTICE = (
    "`python docs/generate.py` writes this page from the code. Edit the docstrings, not the page."
)

# Every public name, by topic. A name with a colon is the type of a result, and is not exported.
GROUPS = {
    "Running studies": "run_study write_report load_results Results",
    "Evolving": "evolve Stage StageResult init ask tell key",
    "Problems": """
        grid_problem foraging_problem maze_problem world_problem Mujoco Swarm Gymnax Decoded
        LinkCost GridTask around fuse specialise
    """,
    "Building blocks of worlds": """
        Team differential_drive scatter push_apart line_of_sight rays_to_discs rays_to_walls Walls
    """,
    "Evolvers": "grid_ga neat_evolver vector_ga GeneticAlgorithm Evosax",
    "Diversity": "map_elites MapElites NoveltySearch novelty",
    "Selection": "roulette tournament keep_best",
    "Several objectives": "crowded_tournament keep_fronts non_dominated_ranks hypervolume",
    "Islands": "on_islands random_peer ring all_to_all",
    "Networks": """
        load_network LoadedNetwork save_network
        network_decoder GraphDecoder ThresholdDecoder from_weights
    """,
    "Protocols": "Problem Evolver Scores Population merit check_problem check_evolver",
    "Pytrees": "pytree static take choose",
    "Errors": "InputError ConformanceError WorkError",
    "Analyses of grid networks": """
        analysis.Network analysis.Scenario analysis.walk_from analysis.autocorrelation
        analysis.lesion worlds.grid.analysis.lesions:Lesions
        analysis.topological_modularity worlds.grid.analysis.topology:Topology
        worlds.grid.analysis.topology:AgainstNull
        analysis.fresh_episodes analysis.record_states analysis.functional_modularity
        worlds.grid.analysis.relevance:Relevance worlds.grid.analysis.relevance:Group
    """,
}


# Reading the source


@cache
def _module(name: str) -> griffe.Module:
    path = Path(inspect.getfile(sys.modules[name]))
    return griffe.visit(name, path, path.read_text(encoding="utf-8"))


def _source_of(value: Any) -> Any:
    """What griffe reads of a function or a class."""
    return _module(value.__module__)[value.__qualname__]


def _linked(text: str) -> str:
    """A docstring names a page of the manual by its path."""
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", text)


def _one_line(text: str) -> str:
    return _linked(" ".join(text.split()))


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [f"| {' | '.join(c.replace('|', '&#124;') for c in row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _page(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


# The API reference


class Entry(NamedTuple):
    """A function, a class, or a method or property of a class."""

    name: str
    value: Any
    source: Any

    @property
    def sections(self) -> list[Any]:
        if self.source.docstring is None:
            return []
        options = {"returns_multiple_items": False, "returns_named_value": False}
        return griffe.parse_google(self.source.docstring, warnings=False, **options)

    @property
    def parameters(self) -> list[inspect.Parameter]:
        """A function's arguments, or a class's fields."""
        if not inspect.isclass(self.value):
            function = self.value if self.source.is_function else None
        elif issubclass(self.value, BaseModel):
            function = self.value
        else:
            function = self.value.__init__ if dataclasses.is_dataclass(self.value) else None
        every = inspect.signature(function).parameters.values() if function else []
        return [one for one in every if one.name != "self" and not one.name.startswith("_")]

    @property
    def members(self) -> list["Entry"]:
        """The public methods and properties that a class itself defines."""
        if not self.source.is_class:
            return []
        return [
            Entry(f"{self.name}.{name}", getattr(self.value, name), member)
            for name, member in self.source.members.items()
            if member.is_function or "property" in member.labels
            if name == "__call__" or not name.startswith(("_", "model_"))
        ]


def public_names() -> list[str]:
    return [*mtevo_jax.__all__, *(f"analysis.{name}" for name in analysis.__all__)]


def grouped_entries() -> dict[str, list[Entry]]:
    listed = " ".join(GROUPS.values()).split()
    if missing := [name for name in public_names() if name not in listed]:
        raise ValueError(f"Add {', '.join(missing)} to GROUPS in docs/generate.py.")

    def entry(name: str) -> Entry:
        value = resolve_name(f"mtevo_jax.{name}")
        return Entry(name.rpartition(":")[2], value, _source_of(value))

    return {title: [entry(name) for name in names.split()] for title, names in GROUPS.items()}


def _argument(parameter: inspect.Parameter) -> str:
    default = parameter.default
    if parameter.kind is parameter.VAR_KEYWORD:
        return f"**{parameter.name}"
    if default is parameter.empty:
        return parameter.name
    if inspect.isfunction(default):
        return f"{parameter.name}={default.__name__}"
    is_plain = isinstance(default, int | float | str | NoneType)
    return f"{parameter.name}={repr(default) if is_plain else '...'}".replace("'", '"')


def _signature(entry: Entry) -> str:
    if not (entry.parameters or entry.source.is_function):
        return ""
    arguments = [_argument(one) for one in entry.parameters]
    kinds = [one.kind for one in entry.parameters]
    if inspect.Parameter.KEYWORD_ONLY in kinds:
        arguments.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    call = f"{entry.name}({', '.join(arguments)})"
    if len(call) > 100:
        call = "".join([f"{entry.name}(\n", *(f"    {one},\n" for one in arguments), ")"])
    return f"```py\n{call}\n```"  # a block marked `python` is an example, which a test runs


def _section(section: Any) -> str:
    match section.kind.value:
        case "text":
            return _linked(section.value)
        case "parameters" | "attributes":
            title = "Argument" if section.kind.value == "parameters" else "Field"
            rows = [(f"`{one.name}`", _one_line(one.description)) for one in section.value]
            return _table([title, "Meaning"], rows)
        case "returns":
            return f"**Returns:** {_one_line(section.value[0].description)}"
        case "raises":
            return "\n\n".join(
                f"**Raises `{one.annotation}`:** {_one_line(one.description)}"
                for one in section.value
            )
        case "examples":
            return "\n\n".join(
                f"```pycon\n{text}\n```" if kind.value == "examples" else text
                for kind, text in section.value
            )
    raise ValueError(f"docs/generate.py cannot write a section of the kind {section.kind.value}.")


def _described(entry: Entry, level: int) -> Iterator[str]:
    yield f"{'#' * level} `{entry.name}`"
    yield _signature(entry)
    yield from map(_section, entry.sections)
    for member in entry.members:
        yield from _described(member, level + 1)


def _link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def reference_page() -> str:
    groups = grouped_entries()
    contents = [
        (_link(title), ", ".join(_link(f"`{entry.name}`") for entry in entries))
        for title, entries in groups.items()
    ]
    blocks = [
        "# API reference",
        NOTICE,
        "Each name is an attribute of `mtevo_jax`, except the types of the analyses' results. "
        "Import the analyses\nwith `from mtevo_jax import analysis`. The [guide](api.md) says how "
        "the parts fit together.",
        _table(["Topic", "Names"], contents),
    ]
    for title, entries in groups.items():
        blocks += [f"## {title}", *(block for one in entries for block in _described(one, 3))]
    return _page(blocks)


# The settings of a study file

CHOOSING_KEYS = ("evolver", "kind")  # they choose a part, and its introduction describes them
COPIED_TABLES = ("test_arena", "perturb")  # their keys are listed elsewhere
LIMITS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
TYPE_NAMES = {
    bool: "`true` or `false`",
    int: "a whole number",
    float: "a number",
    str: "text",
    Code: "your code",
}


class Setting(NamedTuple):
    key: str
    field: FieldInfo
    meaning: str


def _is_table(kind: Any) -> bool:
    is_model = inspect.isclass(kind) and issubclass(kind, BaseModel)
    return is_model and not issubclass(kind, Code | Attachment)


def _table_in(field: FieldInfo) -> Any:
    """The model of a field that is a table of settings, or else None."""
    kind = field.annotation
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    return next(filter(_is_table, options), None)


def _meaning(model: type[BaseModel], key: str) -> str:
    """The string under the field, in the nearest class that has one."""
    for owner in model.__mro__:
        if key in inspect.get_annotations(owner) and (found := _source_of(owner)[key].docstring):
            return _one_line(found.value)
    return ""


def settings_of(model: type[BaseModel], prefix: str = "") -> Iterator[Setting]:
    for key, field in model.model_fields.items():
        if (table := _table_in(field)) and key not in COPIED_TABLES:
            yield from settings_of(table, f"{prefix}{key}.")
        elif key not in CHOOSING_KEYS:
            yield Setting(prefix + key, field, _meaning(model, key))


def _number(value: float) -> str:
    if value == 2**63:
        return "2^63"
    if abs(value) >= 1e9:
        return f"{value:.0e}".replace("e+0", "e").replace("e+", "e")
    return f"{int(value):,}" if value == int(value) else str(value)


def _rules(metadata: Iterable[Any]) -> dict[str, Any]:
    """The limits in a field's annotations, and the choices of an `or_code` among them."""
    found: dict[str, Any] = {}
    for one in metadata:
        if isinstance(one, FieldInfo):
            found |= _rules(one.metadata)
        elif inspect.isfunction(validator := getattr(one, "func", None)):
            if choices := inspect.getclosurevars(validator).nonlocals.get("choices"):
                found["choices"] = choices
        else:
            names = (*LIMITS, "min_length", "max_length")
            found |= {name: getattr(one, name) for name in names if hasattr(one, name)}
    return found


def allowed(kind: Any, metadata: Iterable[Any] = ()) -> str:
    """The values of that type, in words."""
    origin, arguments, rules = get_origin(kind), get_args(kind), _rules(metadata)
    if origin is Annotated:
        return allowed(arguments[0], [*arguments[1:], *metadata])
    if "choices" in rules:
        return f"{', '.join(map(_literal, rules['choices']))} or your code"
    if origin is Literal:
        return ", ".join(map(_literal, arguments))
    if origin in (Union, UnionType):
        return " or ".join(allowed(one) for one in arguments if one is not NoneType)
    if origin is dict:
        return f"a table by name, each {allowed(arguments[1])}"
    if origin in (list, tuple):
        size = f" of up to {rules['max_length']:,}" if "max_length" in rules else ""
        return f"a list{size}, each {allowed(arguments[0])}"
    if kind is Any:
        return "a value"
    if kind not in TYPE_NAMES:
        if kind is Maze:
            return "a maze's name, or a file's path"
        return "a file's path" if issubclass(kind, Attachment) else "a table"
    if "ge" in rules and "le" in rules:
        return f"{TYPE_NAMES[kind]} from {_number(rules['ge'])} to {_number(rules['le'])}"
    limits = [f"{words} {_number(rules[name])}" for name, words in LIMITS.items() if name in rules]
    return ", ".join(filter(None, [TYPE_NAMES[kind], " and ".join(limits)]))


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return f"`{{ {', '.join(f'{key} = {json.dumps(v)}' for key, v in value.items())} }}`"
    return f"`{json.dumps(value)}`"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "unset" if default in (None, {}, "", (), PerturbSettings()) else _literal(default)


def _settings_table(model: type[BaseModel], prefix: str = "", **defaults: str) -> str:
    """`defaults` describe those that are filled in as a file is read, and not by the model."""
    rows = [
        (
            f"`{key}`",
            defaults.get(key.removeprefix(prefix)) or _default(field),
            allowed(field.annotation, field.metadata),
            meaning,
        )
        for key, field, meaning in settings_of(model, prefix)
    ]
    return _table(["Key", "Default", "Allowed", "Meaning"], rows) if rows else ""


def _introduction(model: type[BaseModel]) -> list[str]:
    """The docstrings of a model and of its tables."""
    own = (field for key, field in model.model_fields.items() if key != "perturb")
    models = dict.fromkeys([model, *filter(None, map(_table_in, own))])
    return [_linked(inspect.cleandoc(one.__doc__)) for one in models if one.__doc__]


def _part(part: Any, role: str, key: str, prefix: str = "", note: str = "") -> list[str]:
    """The section of one world, network or evolver, which a study chooses by `key`."""
    is_custom, name = part.name == CUSTOM, part.name.replace("_", "-")
    value = '"file.py:name"' if is_custom else f'"{name}"'
    if key in part.model_fields and _table_in(part.model_fields[key]):
        value = f'{{ {part.name} = "NAME" }}'
    return [
        f"### Your {role}" if is_custom else f"### {name}",
        f"Choose it with `{prefix}{key} = {value}`. {note}".strip(),
        *_introduction(part),
        _settings_table(part, prefix),
    ]


def _kinds(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _network_settings(defaults: Any) -> str:
    return f". The first has {_literal(defaults.network)}." if defaults.network else ""


def _world_defaults() -> str:
    rows = [
        (
            _link("Your world" if world.name == CUSTOM else world.name),
            _literal(world.defaults.replicates),
            _literal(world.defaults.generations),
            _literal(world.defaults.evolver) if world.defaults.evolver else "required",
            _literal(world.defaults.task),
            "required" if world.defaults.needs_stages else "that task",
            _kinds(world.defaults.networks) + _network_settings(world.defaults),
        )
        for world in CATALOGUE.worlds
    ]
    keys = ["`replicates`", "`generations`", "`evolver`"]
    return _table(["World", *keys, "Task", "A condition's `stages`", "Networks"], rows)


def _networks_note(evolver: Any) -> str:
    if "breeder" in evolver.model_fields:
        return (
            "It breeds the kinds of network that its `breeder` does, and takes that one's keys too."
        )
    if evolver.only_networks:
        return f"It breeds only these kinds of network: {_kinds(evolver.only_networks)}."
    defaults = _kinds(evolver.default_networks)
    return f"It breeds any kind of network, and by default one of {defaults}."


def settings_page() -> str:
    every_key = create_model("Keys", __base__=(CommonSettings, NamedCondition))
    by_world = "[by world](#defaults-by-world)"
    blocks = [
        "# Settings",
        NOTICE,
        "These are the keys of a [study file](studies.md). A key with a dot lies in a table: "
        "`ga.population` is\n`population` under `[ga]`. Where [your code](extending.md) is "
        'allowed, name it as `"file.py:name"`.',
        "## The study",
        "These keys stand at the top of the file. `second_phase` is optional: it runs the "
        "conditions with some\nranks again, with each number of robots.",
        _settings_table(
            Study,
            name="the file's name",
            world=_literal(CATALOGUE.worlds[0].name),
            replicates=by_world,
            generations=by_world,
            conditions="one, from the keys at the top",
        ),
        "### Defaults by world",
        "A file with no `[[conditions]]` and no `stages` trains on the world's task. A condition "
        "that sets no\n`network.kind` takes the first of the world's networks that its evolver "
        "takes by default, or else the\nevolver's first.",
        _world_defaults(),
        "## Conditions",
        "A condition has these keys, and those of its [world](#worlds), [network](#networks) and "
        "[evolver](#evolvers).\nAny of them but `name` may also stand at the top of the file, for "
        "all the conditions.",
        _settings_table(every_key, generations="the study's", stages=by_world),
        "### Stages",
        *_introduction(StageSettings),
        _settings_table(StageSettings, generations="the condition's"),
        "## Worlds",
    ]
    for world in CATALOGUE.worlds:
        blocks += _part(world, "world", "world")
    blocks += ["## Perturbations", *_introduction(PerturbSettings)]
    blocks += [_settings_table(PerturbSettings, "perturb."), "## Networks"]
    for network in CATALOGUE.networks:
        blocks += _part(network, "network", "kind", prefix="network.")
    blocks.append("## Evolvers")
    for evolver in CATALOGUE.evolvers:
        blocks += _part(evolver, "evolver", "evolver", note=_networks_note(evolver))
    blocks += ["## Sweeps", *_introduction(SweepOptions), _settings_table(SweepOptions, "sweep.")]
    blocks += ["## Retests", *_introduction(Retest), _settings_table(Retest, "retest.")]
    return _page(blocks)


PAGES = {"reference.md": reference_page, "settings.md": settings_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")
