"""A saved network as a genome, as a controller, and as code or a drawing for use elsewhere."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float32
from numpy.typing import ArrayLike

from mtevo_jax.api.network_files import encoding_of, read_arrays, read_network, user_code
from mtevo_jax.export.stills import STILLS, still
from mtevo_jax.inputs.blame import blaming
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import NetworkFile, SavedNetwork
from mtevo_jax.networks.ports import Port, Ports, ports_of_problem
from mtevo_jax.results.writing import write_whole

if TYPE_CHECKING:  # slow to import, and bad input need not wait for them
    from matplotlib.figure import Figure

    from mtevo_jax.core.population import Scores
    from mtevo_jax.core.protocols import Problem
    from mtevo_jax.export.program import Program
    from mtevo_jax.report.networks.drawing import Drawing

SUFFIXES = (".c", ".py", *STILLS)


class LoadedNetwork:
    """A network from a file: a genome for problems and evolvers, and a controller for a robot.

    `load_network`, `Results.champion` and `Results.front` make one. A bare Problem's genome is no
    network: it can be scored and drawn, but has no senses, no actions and no step.
    """

    def __init__(
        self,
        saved: SavedNetwork,
        kind: Any = None,
        outputs: int | None = None,
        scores: Mapping[str, float] | None = None,
    ) -> None:
        self._saved, self._scores, self._encoding = saved, dict(scores or {}), encoding_of(saved)
        self._file: NetworkFile | None = None
        self._ports, self._code = Ports((), ()), None
        if self._encoding.file is None:
            self._arrays = read_arrays(saved)
            if kind is not None:
                raise InputError(f"{saved.source} holds a genome that is no network. Give no kind.")
        else:
            file, self._ports = read_network(saved, self._encoding.file, outputs)
            self._code = None if kind is None else user_code(kind, "kind")
            try:
                self._file = file.with_code(self._code)
            except InputError as error:
                raise InputError(f"{saved.source}: {error}") from None
        self._memory: Any = None  # until the first step after a reset

    def __saved_network__(self) -> SavedNetwork:
        """By this a study, which cannot import this class, takes it for `start_from`."""
        return self._saved

    def __repr__(self) -> str:
        sizes = f"{len(self.senses)} senses, {len(self.actions)} actions"
        return f"<LoadedNetwork: {self.kind}, {sizes}, from {self._saved.source}>"

    @property
    def kind(self) -> str:
        """Its kind, as its file gives it. docs/files.md lists them."""
        return self._encoding.file_kind

    @cached_property
    def genome(self) -> Any:
        """The network as problems take it, with no leading axis.

        A bare Problem's genome is its one array, or else a dict of its arrays by their paths.
        """
        import jax

        if self._file is None:
            arrays = jax.device_put(self._arrays)
            return arrays[""] if list(arrays) == [""] else arrays
        with self._blaming_its_code():
            return self._file.genome()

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
        file = self._encoding.file
        own = {"kind", "arrays"} if file is None else set(file.model_fields) - {"updates_per_step"}
        return deepcopy({k: v for k, v in self._saved.table.items() if k not in own})

    @property
    def scores(self) -> dict[str, float]:
        """The part scores of a member of a front. It is empty for any other network."""
        return dict(self._scores)

    def reset(self) -> None:
        """Forget all earlier steps, as at the start of an episode."""
        self._memory = None

    def step(self, senses: ArrayLike) -> Float32[np.ndarray, " actions"]:
        """Take one of the robot's steps. The first call compiles it.

        Args:
            senses: A number for each of `senses`, in the world's own units.

        Returns:
            A NumPy array with a number for each of `actions`, in the world's own units.

        Raises:
            InputError: The senses are not that many numbers, or the genome is no network.
        """
        stepper, wanted = (
            self._stepper,
            f"step takes {len(self.senses)} numbers, one for each sense",
        )
        try:
            given = np.asarray(senses, np.float32)
        except (TypeError, ValueError):
            raise InputError(f"{wanted}, in a list or an array.") from None
        if given.shape != (len(self.senses),):
            raise InputError(f"{wanted}, not an array of the shape {given.shape}.")
        with self._blaming_its_code():
            actions, self._memory = stepper(given, self._memory)
        return np.array(actions)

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

        self._saved.check_fits(ports_of_problem(problem))
        return scores_of(self.genome, problem, seed)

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
        from mtevo_jax.report.style import new_figure

        drawing = self._drawing
        with new_figure(*drawing.size) as figure:
            drawing.draw(figure)
        return figure

    @cached_property
    def _stepper(self) -> Any:
        from mtevo_jax.api.running import Stepper

        with self._blaming_its_code():
            return Stepper(self.genome, self._ports, self._network("take a step").updates)

    @cached_property
    def _program(self) -> "Program":
        from mtevo_jax.export.controllers import program_of

        updates = self._network("be written as code").updates
        with self._blaming_its_code():
            return program_of(self.genome, self.kind, self._ports, updates)

    @cached_property
    def _drawing(self) -> "Drawing":
        from mtevo_jax.export.drawings import arrays_drawing, network_drawing

        if self._file is None:
            return arrays_drawing(self._arrays)
        with self._blaming_its_code():
            return network_drawing(self._file, self.genome, self._ports)

    def _network(self, purpose: str) -> NetworkFile:
        if self._file is None:
            raise InputError(
                f"{self._saved.source} holds a genome that is no network, so it cannot {purpose}. "
                "It can be drawn, and scored on its Problem."
            )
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
    from mtevo_jax.export.c import c_source
    from mtevo_jax.export.python import python_source

    match suffix := path.suffix.lower():
        case ".c":
            return c_source(network._program, path.stem)
        case ".py":
            return python_source(network._program)
    if suffix not in STILLS:
        raise InputError(f"{path}: give a name that ends in {', '.join(SUFFIXES)}.")
    return still(network._drawing.draw, network._drawing.size, suffix)


def file_data(network: LoadedNetwork) -> dict[str, Any]:
    """The keys of the file that it came from."""
    return network._saved.table
