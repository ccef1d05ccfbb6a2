"""A user's own height map and danger maps."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo

from mtevo_jax.inputs.attachments import Attachment, read_named
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.rasters import read_raster, refuse_markers
from mtevo_jax.worlds.grid.rules import LONGEST_SIDE, MAX_LAYOUTS
from mtevo_jax.worlds.grid.scenario import LARGEST_HEIGHT, Flags, Heights


class HeightMap(Attachment):
    cells: Heights

    @classmethod
    def load(cls, path: Path) -> Self:
        cells = read_raster(path, LONGEST_SIDE)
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
        cells = read_raster(path, LONGEST_SIDE, flags=True)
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
OwnDanger = Annotated[
    list[Annotated[DangerMap, _given_as(DangerMap)]],
    Field(min_length=1, max_length=MAX_LAYOUTS),
    BeforeValidator(_one_or_more),
]
