"""A saved network as a genome, as a controller, and as code or a drawing for use elsewhere."""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float32
from numpy.typing import ArrayLike
from pydantic_core import to_jsonable_python

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, blaming, prefixed
from mtevo_jax.inputs.model import explained, validate, validate_part
from mtevo_jax.networks import files
from mtevo_jax.networks.files import TEAMMATES, NetworkFile, SavedNetwork, WorldRules, ports_data
from mtevo_jax.networks.ports import Port, Ports, Wiring, array_blocks, ports_of_problem
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.results.files import write_whole
from mtevo_jax.study.condition import WorldSettings
from mtevo_jax.study.keys import Keys
from mtevo_jax.study.schema import CUSTOM, names_code

if TYPE_CHECKING:  # slow to import, and bad input need not wait for them
    from matplotlib.figure import Figure

    from mtevo_jax.core.population import Scores
    from mtevo_jax.core.protocols import Problem
    from mtevo_jax.export.program import Program

World = type[WorldSettings]
# The world of a file that names none and fits none, by its kind of network.
HOME_WORLDS = {"threshold": CATALOGUE.world("grid"), "neat": CATALOGUE.world("foraging")}
NOT_A_NETWORK = "holds a genome that is not a network"
BY_ITS_STUDY = "Score it with mtevo evaluate --study, and the study's file."


# Finding a saved network's kind and its world


def kind_of(saved: SavedNetwork) -> type[files.NetworkSettings]:
    known = {settings.file_kind: settings for settings in CATALOGUE.networks}
    if (kind := saved.kind) not in known:
        kinds = [name for name, settings in known.items() if settings.file and name != CUSTOM]
        choices = f"{', '.join(map(repr, kinds[:-1]))} or {kinds[-1]!r}"
        raise InputError(f"{saved.source}: kind is {kind[:40]!r}, but should be {choices}.")
    return known[kind]


def world_of(saved: SavedNetwork, model: type[NetworkFile], given: str = "") -> World | None:
    """Find the world that the file or the command names, or whose senses the file has.

    A file that states no senses, as older ones do, is of the world whose sizes it has.
    """
    if (named := saved.word("world")) and names_code(named):  # a file never runs code
        named = CUSTOM
    with explained(saved.source):
        there, here = (name and CATALOGUE.world(name) for name in (named, given))
    if there and here and there is not here:
        raise InputError(f"{saved.source} was evolved in the {there.name} world. Fix --world.")
    if world := here or there:
        return world

    try:
        inputs, outputs = validate_part(model, saved.table, saved.source).sizes
    except InputError:
        if (home := HOME_WORLDS.get(saved.kind)) is None:
            raise
        return home  # which can say better what is wrong
    robots = {world: world.rules for world in CATALOGUE.worlds if world.rules}
    for world, rules in robots.items():
        has_defaults = not any(field.is_required() for field in rules.model_fields.values())
        ports = rules().ports if has_defaults else None
        fits = ports and inputs == ports.inputs and outputs in (None, ports.outputs)
        if fits and saved.ports in (None, ports):
            return world
    # Its rules may say why its sizes are not the usual ones, as `own_senses` does.
    return next((w for w in robots if saved.own_keys.keys() & robots[w].model_fields), None)


def read_network(
    saved: SavedNetwork, model: type[NetworkFile], outputs: int | None = None
) -> tuple[NetworkFile, Ports]:
    """The network and its robot's ports, which are numbered if no world states them.

    `outputs` is for a network whose file leaves their number to the world.
    """
    world, ports = world_of(saved, model), saved.ports
    if world is not None and world.rules is not None:
        network, rules = saved.read(model, world.rules)
        ports = rules.ports or ports
    elif ports and not (outputs and ports == Ports.numbered(ports.inputs, ports.outputs)):
        network, _ = saved.read(model, WorldRules)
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
    """The arrays of a genome that is not a network, by their paths."""
    if isinstance(lists := saved.table.get("arrays"), dict) and lists:
        with suppress(ValueError):  # for ragged lists
            arrays = {path: np.array(values) for path, values in lists.items()}
            if all(array.dtype.kind in "biuf" for array in arrays.values()):
                return arrays
    raise InputError(f"{saved.source}: arrays should be a table of regular arrays of numbers.")


def user_code(reference: Any, option: str) -> Code | None:
    """Load code that the user names in an argument. Code that a file names is never loaded."""
    return None if reference is None else validate(Code, reference, option, {"may_import": True})


def open_in_its_world(
    path: Path, kind: str | None, options: dict[str, Any]
) -> tuple[NetworkFile, WorldRules, dict[str, Any]]:
    """Open a network for `mtevo evaluate` or `replay`.

    Returns it, its world's rules, and those of the command's options that the rules do not hold.
    """
    saved, options = SavedNetwork.load(path), {k: v for k, v in options.items() if v is not None}
    if (model := kind_of(saved).file) is None:
        raise InputError(f"{saved.source} {NOT_A_NETWORK}. {BY_ITS_STUDY}")
    if (given := options.pop("world", "")) and names_code(given):
        options["world"] = user_code(given, "--world")
    if "maze" in options and "world" not in saved.table:
        given = given or "maze"
    home = HOME_WORLDS.get("threshold" if "scenario" in options else saved.kind)
    if (world := world_of(saved, model, given) or home) is None:
        inputs, outputs = validate_part(model, saved.table, saved.source).sizes
        cause = f"{saved.source} has {inputs} inputs and {outputs} outputs, and names no world"
        raise InputError(f"{cause}. Give one, as in --world foraging or file.py:name, or --maze.")
    if (rules_model := world.rules) is None:
        raise InputError(f"{saved.source} was evolved on a bare Problem. {BY_ITS_STUDY}")
    if unused := [name for name in options if name not in rules_model.options]:
        named = "the scenario" if unused[0] == "scenario" else f"--{unused[0]}"
        raise InputError(f"{saved.source} is of the {world.name} world. Leave out {named}.")

    saved = rules_model.complete(saved, options)
    # An option may name another file, which the network's own keys may not.
    keys = Keys(rules_model.model_fields, context={"may_import": True})
    names = keys.fields.keys() & options.keys()
    changes = {name: keys.read(name, options.pop(name), "the options") for name in names}
    network, rules = SavedNetwork(saved.source, saved.table | changes).read(model, rules_model)
    code = user_code(kind, "--kind")
    with prefixed(saved.source):
        return network.with_code(code), rules, options


# Loaded networks


STILLS = (".png", ".svg", ".pdf")
EXPORTS = (".c", ".py", *STILLS)


class LoadedNetwork:
    """A network from a file: a genome for problems and evolvers, and a controller for a robot.

    `load_network`, `Results.champion` and `Results.front` make one. A bare Problem's genome is not
    a network: it can be scored and drawn, but has no senses, no actions and no step.
    """

    def __init__(
        self,
        saved: SavedNetwork,
        kind: Any = None,
        outputs: int | None = None,
        scores: Mapping[str, float] | None = None,
    ) -> None:
        self._saved, self._scores, self._settings = saved, dict(scores or {}), kind_of(saved)
        self._file: NetworkFile | None = None
        self._ports, self._code = Ports((), ()), None
        if self._settings.file is None:
            self._arrays = read_arrays(saved)
            if kind is not None:
                raise InputError(f"{saved.source} {NOT_A_NETWORK}. Give no kind.")
        else:
            file, self._ports = read_network(saved, self._settings.file, outputs)
            self._code = user_code(kind, "kind")
            with prefixed(saved.source):
                self._file = file.with_code(self._code)
        self._memory: list[Any] = []  # empty until the first step after a reset

    def __saved_network__(self) -> SavedNetwork:
        """Lets a study, which cannot import this class, take it for `start_from`."""
        return self._saved

    def __repr__(self) -> str:
        sizes = f"{len(self.senses)} senses, {len(self.actions)} actions"
        return f"<LoadedNetwork: {self.kind}, {sizes}, from {self._saved.source}>"

    @property
    def kind(self) -> str:
        """Its kind, as its file gives it. docs/files.md lists them."""
        return self._settings.file_kind

    @cached_property
    def genome(self) -> Any:
        """The network as problems take it, with no leading axis.

        A bare Problem's genome is its one array, or else a dict of its arrays by their paths.
        """

        import jax

        # It is cached, so it must not be traced even if it is first used under `jit`.
        with jax.ensure_compile_time_eval(), self._blaming_its_code():
            if self._file is not None:
                return self._file.genome()
            arrays = jax.device_put(self._arrays)
        return arrays[""] if list(arrays) == [""] else arrays

    @property
    def senses(self) -> tuple[Port, ...]:
        """What `step` takes, in order. Each has a `name`, a `low`, a `high` and `is_switch`."""
        return self._ports.senses

    @property
    def actions(self) -> tuple[Port, ...]:
        """What `step` gives, in order, described as the senses are."""
        return self._ports.actions

    @property
    def rules(self) -> dict[str, Any]:
        """Its file's keys that say what it was evolved under, as `save_network` takes them."""
        file = self._settings.file
        own = {"kind", "arrays"} if file is None else set(file.model_fields) - {"updates_per_step"}
        return deepcopy({k: v for k, v in self._saved.table.items() if k not in {*own, TEAMMATES}})

    @property
    def members(self) -> list["LoadedNetwork"]:
        """Each robot's network, in a team where each has its own. Otherwise just this network."""
        shared = {k: v for k, v in self._saved.table.items() if k != TEAMMATES}
        tables = [shared, *(shared | own for own in self._saved.table.get(TEAMMATES, []))]
        return [LoadedNetwork(SavedNetwork(self._saved.source, t), self._code) for t in tables]

    @property
    def scores(self) -> dict[str, float]:
        """The part scores of a member of a front. It is empty for any other network."""
        return dict(self._scores)

    def reset(self) -> None:
        """Forget all earlier steps, as at the start of an episode."""
        self._memory = []

    def step(self, senses: ArrayLike) -> Float32[np.ndarray, " actions"]:
        """Take one of the robot's steps. The first call compiles it.

        Args:
            senses: A number for each of `senses`, in the world's own units.

        Returns:
            A NumPy array with a number for each of `actions`, in the world's own units.

        Raises:
            InputError: The senses are not that many numbers, or the genome is not a network.
        """
        try:
            given = np.asarray(senses, np.float32)
        except (TypeError, ValueError):
            raise InputError("step takes a number for each sense, in a list or an array.") from None
        actions, memory = self.act(given, *self._memory or [self.initial_memory()])
        self._memory = [memory]
        return np.array(actions)

    def initial_memory(self) -> Any:
        """Give the memory with which an episode starts, for `act`.

        Returns:
            A pytree of arrays, or None for a network that remembers nothing.

        Raises:
            InputError: The genome is not a network.
        """
        return self._step_and_memory[1]

    def act(self, senses: Any, memory: Any) -> tuple[Any, Any]:
        """Take one step as a pure function, which works under `jit`, `vmap` and `scan`.

        Args:
            senses: An array with a number for each of `senses`, in the world's own units.
            memory: What `initial_memory` or the last call gave.

        Returns:
            A JAX array with a number for each of `actions`, and the next memory.

        Raises:
            InputError: The senses are not that many numbers, or the genome is not a network.
        """
        (step, _), count = self._step_and_memory, len(self.senses)
        if (shape := np.shape(senses)) != (count,):
            raise InputError(f"a step takes {count} numbers, not an array of the shape {shape}.")
        with self._blaming_its_code():
            return step(senses, memory)

    def evaluate(self, problem: "Problem", seed: int = 0) -> "Scores":
        """Score the genome on a problem, under that problem's settings and not the file's `rules`.

        Args:
            problem: Any `Problem` that takes such genomes, such as `grid_problem("both")`.
            seed: The seed of the problem's random draws.

        Returns:
            Its `Scores`, with no leading axis.

        Raises:
            InputError: The problem has other senses or actions than the file states.
        """
        from mtevo_jax.api.running import scores_of
        from mtevo_jax.core.draws import named_key

        self._saved.check_fits(ports_of_problem(problem))
        return scores_of(named_key(seed), problem, self.genome)

    def export(self, path: str | Path) -> None:
        """Write the network as code or as a drawing, as `mtevo export` does.

        docs/export.md describes them.

        Args:
            path: A name that ends in `.c`, `.py`, `.png`, `.svg` or `.pdf`. A file that exists is
                replaced.

        Raises:
            InputError: The name has another ending, or the network cannot be written as code.
        """
        write_whole(Path(path), exported(self, Path(path)))

    def figure(self) -> "Figure":
        """Draw the network, as `export` does.

        Returns:
            A matplotlib figure, of the size that the drawing needs.
        """
        from mtevo_jax.report.networks import network_figure

        if self._file is None:
            return network_figure(Wiring(array_blocks(self._arrays)))
        with self._blaming_its_code():
            wiring = self._network("be drawn").wiring(self._ports)
        return network_figure(wiring)

    @cached_property
    def _step_and_memory(self) -> tuple[Callable[..., Any], Any]:
        from mtevo_jax.api.running import compiled_step

        updates = self._network("take a step").updates
        with self._blaming_its_code():
            return compiled_step(self.genome, self._ports, updates)

    @cached_property
    def _program(self) -> "Program":
        from mtevo_jax.export.controllers import program_of

        updates = self._network("be written as code").updates
        with self._blaming_its_code():
            return program_of(self.genome, self.kind, self._ports, updates)

    def _network(self, purpose: str) -> NetworkFile:
        source = self._saved.source
        if self._file is None:
            raise InputError(f"{source} {NOT_A_NETWORK}, so it cannot {purpose}. Draw or score it.")
        if TEAMMATES in self._saved.table:
            remedy = "Choose one with --robot N, or in Python from its members."
            raise InputError(f"{source} holds a network for each robot of a team. {remedy}")
        return self._file

    def _blaming_its_code(self) -> AbstractContextManager[None]:
        return nullcontext() if self._code is None else blaming(self._code.code)


def load_network(
    path: str | Path, *, kind: Any = None, outputs: int | None = None
) -> LoadedNetwork:
    """Open any network's file, such as a run's champion. It runs no code that the file names.

    Its senses and actions are those that the file states. If it states none, they are those of
    the world that it names or whose sizes it has, or else they are numbered.

    Args:
        path: A JSON file. docs/files.md gives its format.
        kind: For a network of your own kind, its class, or its name as in `"file.py:name"`.
        outputs: For a threshold network with numbered actions, how many of its last neurons they
            are. By default it is as many as the file lists, or else all.

    Returns:
        The network, ready for its first step.

    Raises:
        InputError: The file is not valid, or it is of your own kind and `kind` is not given.
    """
    return LoadedNetwork(SavedNetwork.load(Path(path)), kind, outputs)


def exported(network: LoadedNetwork, path: Path) -> str | bytes:
    """The content of the file of that name."""
    from mtevo_jax.export import c, python

    if (suffix := path.suffix.lower()) not in EXPORTS:
        raise InputError(f"{path}: give a name that ends in {', '.join(EXPORTS)}.")
    if suffix == ".c":
        return c.c_source(network._program, path.stem)
    if suffix == ".py":
        return python.python_source(network._program)
    from mtevo_jax.report.figures import picture

    return picture(network.figure(), suffix[1:])


def save_network(genome: Any, path: str | Path, *, problem: Any = None, **rules: Any) -> None:
    """Write one network as a JSON file, which `load_network` opens.

    The file is like a champion's in a results folder. docs/files.md gives its format. A genome
    does not know its world, so give `problem` or `world`. Otherwise its senses and actions are
    numbered, with senses from -1 to 1 and actions from 0 to 1.

    Args:
        genome: One threshold, graph, dense or CTRNN network with no leading axis, such as
            `result.champion.genomes`; or a `LoadedNetwork` of any kind, which keeps its `rules`.
        path: The file to write. One that exists is replaced.
        problem: One of our problems or a `Gymnax`, whose senses and actions the file then states.
        **rules: The file's optional keys, which say what the network was evolved under where that
            is not the default: `task_weights`, `updates_per_step` and `own_senses` in the grid, or
            `task` and `arena` in foraging, or `maze` and `arena` in a maze.
            `world` is `"grid"`, `"foraging"` or `"maze"`.

    Raises:
        InputError: `genome` is not one network, or does not fit the problem or the rules.
    """

    from mtevo_jax.networks.control import Networks

    if isinstance(genome, LoadedNetwork):
        data = genome._saved.table | rules
    elif not isinstance(genome, Networks):
        kinds = "threshold, graph, dense or CTRNN"
        raise InputError(f"save_network takes a {kinds} network, not a {type(genome).__name__}.")
    elif not genome.is_single:
        raise InputError("save_network takes one network, such as champion.genomes, not many.")
    else:
        data = genome.file_data() | rules
    if problem is not None:
        if (ports := ports_of_problem(problem)) is None:
            raise InputError(f"{type(problem).__name__} states no senses. Leave out problem.")
        SavedNetwork("the network", data).check_fits(ports)
        data |= ports_data(ports)
    saved = SavedNetwork("save_network", data)
    if (model := kind_of(saved).file) is not None:
        is_bare = not isinstance(genome, LoadedNetwork) and data.keys() <= model.model_fields.keys()
        # It is read as a bare Problem's, so that its sizes do not suggest one of our worlds.
        saved = SavedNetwork(saved.source, data | {"world": "own"}) if is_bare else saved
        data |= ports_data(read_network(saved, model)[1])
        if not is_bare and (world := world_of(saved, model)):
            data["world"] = world.name
    text = json.dumps(data, separators=(",", ":"), default=to_jsonable_python)
    write_whole(Path(path), text + "\n")
