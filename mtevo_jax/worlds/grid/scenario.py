"""A scenario: a height map, and danger layouts with their start cells. Also a user's own maps."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo
from pydantic_core import to_json

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.maps import read_map, refuse_markers
from mtevo_jax.inputs.model import Attachment, Model, Number, Whole, read_named, validate
from mtevo_jax.worlds.grid.network import LONGEST_SIDE, MAX_CELLS, MAX_EPISODES, MAX_LAYOUTS

# Differences of heights must not overflow.
LARGEST_HEIGHT = 1e300
NEEDS_A_HILL = "the task {!r} needs a hill, but heights is flat; vary them, or use the task 'avoid'"


def _rectangular(rows: list[list[Any]]) -> list[list[Any]]:
    for number, row in enumerate(rows):
        if len(row) != (width := len(rows[0])):
            raise ValueError(f"row {number} has {len(row)} cells but row 0 has {width}; fix either")
    return rows


Side = Field(min_length=3, max_length=LONGEST_SIDE, fail_fast=True)
LayoutCount = Field(min_length=1, max_length=MAX_LAYOUTS)
Rectangular = AfterValidator(_rectangular)
Flag = Annotated[int, Field(ge=0, le=1)]
Cell = Annotated[list[Whole], Field(min_length=2, max_length=2)]
Flags = Annotated[list[Annotated[list[Flag], Side]], Side, Rectangular]
Heights = Annotated[list[Annotated[list[Number], Side]], Side, Rectangular]


class Layout(Model):
    danger: Flags
    starts: Annotated[list[Cell], Field(min_length=1, max_length=MAX_EPISODES)]


class Scenario(Attachment):
    """A height map, and one or more danger layouts with their start cells.

    One layout and one of its starts make an episode.

    Attributes:
        heights: The height of each cell, row by row from the north-west, in any unit.
        layouts: Each has `danger`, a map of 0 and 1 of the same size, and `starts`, a list of
            `[row, column]` counted from 0.

    Examples:
        >>> from mtevo_jax import analysis
        >>> layout = {"danger": [[0, 1, 0], [0, 0, 0], [0, 0, 1]], "starts": [[0, 0], [2, 1]]}
        >>> hill = [[1, 2, 1], [2, 5, 2], [1, 2, 1]]
        >>> scenario = analysis.Scenario(heights=hill, layouts=[layout])
        >>> scenario.shape, scenario.episodes
        ((3, 3), 2)
    """

    heights: Heights
    layouts: Annotated[list[Layout], LayoutCount]

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a scenario's file.

        Args:
            path: A JSON file, in the format that docs/files.md gives.

        Returns:
            The scenario.

        Raises:
            InputError: The file cannot be read, or does not hold a valid scenario.
        """
        return validate(cls, read_json(Path(path)), str(path))

    def to_json(self) -> str:
        """Write the scenario in its file's format.

        Returns:
            JSON text.
        """
        return self._text

    @cached_property
    def _text(self) -> str:
        return to_json({"heights": self.heights, "layouts": self.layouts}).decode() + "\n"

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self.heights), len(self.heights[0])

    @property
    def episodes(self) -> int:
        """The number of starts, over all the layouts."""
        return sum(len(layout.starts) for layout in self.layouts)

    @cached_property
    def is_flat(self) -> bool:
        """Whether every cell has the same height."""
        return all(min(row) == max(row) == self.heights[0][0] for row in self.heights)

    def suits(self, task: str) -> bool:
        """Say whether a task can be scored here. Only `avoid` can on flat ground.

        Args:
            task: The task's name.

        Returns:
            True if it can.
        """
        return task == "avoid" or not self.is_flat

    def check_suits(self, task: str) -> None:
        """Refuse a task that cannot be scored here.

        Args:
            task: The task's name.

        Raises:
            InputError: The task needs a hill, and the ground is flat.
        """
        if not self.suits(task):
            raise InputError(NEEDS_A_HILL.format(task))

    def model_post_init(self, context: Any) -> None:
        """Check the scenario. A validator would run again for each condition that shares it."""
        rows, columns = self.shape
        check_size(rows, columns, len(self.layouts), self.episodes)
        if max(max(map(max, self.heights)), -min(map(min, self.heights))) > LARGEST_HEIGHT:
            row, column = np.argwhere(np.abs(self.heights) > LARGEST_HEIGHT)[0]
            raise ValueError(f"heights[{row}][{column}] is beyond {LARGEST_HEIGHT}; rescale them")
        for number, layout in enumerate(self.layouts):
            name, shape = f"layouts[{number}]", (len(layout.danger), len(layout.danger[0]))
            if shape != self.shape:
                sizes = f"{shape[0]} x {shape[1]} but heights is {rows} x {columns}"
                raise ValueError(f"{name}.danger is {sizes}; give them the same size")
            for index, (row, column) in enumerate(layout.starts):
                if not (0 <= row < rows and 0 <= column < columns):
                    fault = f"{name}.starts[{index}] is [{row}, {column}], off the map"
                    raise ValueError(f"{fault}; use [0, 0] to [{rows - 1}, {columns - 1}]")


def check_size(rows: int, columns: int, layouts: int, episodes: int) -> None:
    if rows * columns * layouts > MAX_CELLS:
        fault = f"{layouts} layouts of {rows} x {columns} pass the limit of {MAX_CELLS:,} cells"
        raise ValueError(f"{fault} in all; use fewer or smaller ones")
    if episodes > MAX_EPISODES:
        raise ValueError(f"{episodes:,} starts pass the limit of {MAX_EPISODES:,}; use fewer")


class HeightMap(Attachment):
    cells: Heights

    @classmethod
    def load(cls, path: Path) -> Self:
        cells = read_map(path, LONGEST_SIDE)
        if np.abs(cells).max() > LARGEST_HEIGHT:
            raise InputError(f"{path}: a height is beyond {LARGEST_HEIGHT}. Rescale the map.")
        return cls(cells=cells.tolist())

    @cached_property
    def is_flat(self) -> bool:
        return not np.ptp(self.cells)


class DangerMap(Attachment):
    cells: Flags

    @classmethod
    def load(cls, path: Path) -> Self:
        cells = read_map(path, LONGEST_SIDE, flags=True)
        if cells.all():
            raise InputError(f"{path}: every cell is dangerous, so no robot can start. Clear some.")
        return cls(cells=cells.astype(int).tolist())


def _given_as(kind: type[HeightMap | DangerMap]) -> BeforeValidator:
    def read(value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str | Path):
            return read_named(str(value), info, kind.load)
        if not isinstance(value, np.ndarray):
            return value
        if value.ndim == 2 and value.dtype.kind in "iuf" and np.isfinite(value).all():
            refuse_markers(np.asarray(value, float), "the array")
        return {"cells": value.tolist()}

    return BeforeValidator(read)


def _one_or_more(value: Any) -> Any:
    is_one = isinstance(value, str | Path) or getattr(value, "ndim", 0) == 2
    return [value] if is_one else value


OwnHeights = Annotated[HeightMap, _given_as(HeightMap)]
DangerMaps = list[Annotated[DangerMap, _given_as(DangerMap)]]
OwnDanger = Annotated[DangerMaps, LayoutCount, BeforeValidator(_one_or_more)]
