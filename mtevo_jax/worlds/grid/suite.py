"""Draw one replicate's scenarios: one for each task, and three held out for validation."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self, get_args
from weakref import WeakValueDictionary

import numpy as np
from jaxtyping import Bool, Float64, Int
from numpy.random import Generator
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from mtevo_jax.core.seeds import named_generator
from mtevo_jax.inputs.model import Model, Number, Whole, read_named
from mtevo_jax.worlds.grid.network import HIGHEST, LONGEST_SIDE, LOWEST, MAX_EPISODES, MAX_LAYOUTS
from mtevo_jax.worlds.grid.scenario import Layout, OwnDanger, OwnHeights, Scenario, check_size

# The validation hill's width is 80 where the training hill's is 200.
VALIDATION_WIDTH_RATIO = 0.4


Shape = tuple[int, int]
Drawn = Literal["per-replicate", "fixed", "fresh"]


def _kind_or_file(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, dict | Scenario):
        return Scenario.model_validate(value, context=info.context)
    if (word := str(value).strip().lower()) in get_args(Drawn):
        return word
    if word.endswith(".json"):
        return read_named(str(value), info, Scenario.load)
    raise ValueError(f"should be 'per-replicate', 'fixed', 'fresh' or a .json file, not {value!r}")


class ArenaSettings(Model):
    """The `arena` is a torus with a hill and dangerous cells, as docs/model.md describes."""

    scenario: Annotated[Drawn | Scenario, BeforeValidator(_kind_or_file)] = "per-replicate"
    """Where the training episodes come from.

    `per-replicate` draws a scenario for each replicate, and `fixed` one for all of them. `fresh`
    draws new episodes in each generation. The path of a `.json` file gives your own scenario, with
    its starts.
    """
    rows: Annotated[Whole, Field(ge=3, le=LONGEST_SIDE)] = 20
    """The number of rows of cells, unless your own maps set it."""
    columns: Annotated[Whole, Field(ge=3, le=LONGEST_SIDE)] = 20
    """The number of columns of cells, unless your own maps set it."""
    danger_share: Annotated[Number, Field(ge=0, lt=1)] = 0.375
    """The share of the cells that are dangerous in a drawn layout."""
    hill_width: Annotated[Number, Field(ge=0.01, le=1e9)] = 200.0
    """The w in the hill's shape, `exp(-d^2 / w)`, where d is the distance to the peak in cells."""
    layouts: Annotated[Whole, Field(ge=1, le=MAX_LAYOUTS)] = 3
    """The number of danger layouts that are drawn, for `avoid` and `both`."""
    starts_per_layout: Annotated[Whole, Field(ge=1, le=MAX_EPISODES)] = 5
    """The number of start cells in each layout. Each start is one episode."""
    climb_starts: Annotated[Whole, Field(ge=1, le=MAX_EPISODES)] = 10
    """The number of episodes of `climb`, which has no danger."""
    fresh_episodes: Annotated[Whole, Field(ge=1, le=MAX_LAYOUTS)] = 32
    """The number of episodes that are drawn in each generation, if the scenario is `fresh`."""
    heights: OwnHeights | None = None
    """Your own height map instead of the hill, as a CSV, `.npy` or PNG file: see docs/arenas.md."""
    danger: OwnDanger | None = None
    """Your own danger maps, one for each layout, in the same formats."""

    @property
    def is_fresh(self) -> bool:
        return self.scenario == "fresh"

    @property
    def is_flat(self) -> bool:
        ground = self.scenario if isinstance(self.scenario, Scenario) else self.heights
        return ground is not None and ground.is_flat

    @property
    def shape(self) -> tuple[int, int]:
        if isinstance(self.scenario, Scenario):
            return self.scenario.shape
        return next(iter(self._map_shapes), (self.rows, self.columns))

    def episodes(self, task: str) -> int:
        if isinstance(self.scenario, Scenario):
            return self.scenario.episodes
        if self.is_fresh:
            return self.fresh_episodes
        layouts = len(self.danger) if self.danger else self.layouts
        return self.climb_starts if task == "climb" else layouts * self.starts_per_layout

    @property
    def most_episodes(self) -> int:
        return max(*map(self.episodes, ("climb", "both")), self.layouts * self.starts_per_layout)

    @property
    def _map_shapes(self) -> list[tuple[int, int]]:
        maps = [own.cells for own in (self.heights, *(self.danger or [])) if own]
        return list(dict.fromkeys((len(cells), len(cells[0])) for cells in maps))

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len(shapes := self._map_shapes) > 1:
            sizes = " and ".join(f"{rows} x {columns}" for rows, columns in shapes[:2])
            raise ValueError(f"the maps are {sizes}; give them all the same size")
        if shapes and isinstance(self.scenario, Scenario):
            raise ValueError("a scenario file has its own maps; leave out heights and danger")
        if self.danger and self.is_fresh:
            raise ValueError("fresh scenarios draw their own danger; leave out the danger maps")
        trained_on = self.fresh_episodes if self.is_fresh else len(self.danger or [])
        check_size(*self.shape, max(self.layouts, trained_on), self.most_episodes)
        return self


@dataclass(frozen=True, eq=False)
class Suite:
    """A replicate's scenarios. Each is drawn when it is first needed, from a stream of its own."""

    settings: ArenaSettings
    seed: int
    draw: int | str  # the replicate, or "fixed"
    tables: dict[Hashable, Any] = field(default_factory=dict)  # that their arenas share

    def training(self, task: str) -> Scenario:
        """The scenario that a task trains on. A user's own task gets that of `both`."""
        return self._climb if task == "climb" else self._avoid if task == "avoid" else self._both

    @cached_property
    def validation(self) -> list[Scenario]:
        """The held-out scenarios: with new layouts, with a new hill, and with both."""
        usual, width = self._both, VALIDATION_WIDTH_RATIO * self.settings.hill_width
        heights = self._draw_hill("validation peak", width, not_at=int(np.argmax(usual.heights)))
        layouts = self._draw_layouts("validation layout")
        sets = (usual.heights, layouts), (heights, usual.layouts), (heights, layouts)
        return [_drawn(*maps) for maps in sets]

    @cached_property
    def _both(self) -> Scenario:
        arena = self.settings
        if isinstance(arena.scenario, Scenario):
            return arena.scenario
        ground = arena.heights.cells if arena.heights else self._draw_hill("peak", arena.hill_width)
        maps, starts = [np.array(own.cells) for own in arena.danger or []], arena.starts_per_layout
        layouts = [_with_starts(self._stream("layout", n), m, starts) for n, m in enumerate(maps)]
        return _drawn(ground, layouts or self._draw_layouts("layout"))

    @cached_property
    def _avoid(self) -> Scenario:
        return _drawn(np.full(self.settings.shape, LOWEST).tolist(), self._both.layouts)

    @cached_property
    def _climb(self) -> Scenario:
        arena = self.settings
        if isinstance(arena.scenario, Scenario):
            starts = [start for layout in arena.scenario.layouts for start in layout.starts]
            safe = Layout(danger=np.zeros(arena.shape, int).tolist(), starts=starts)
        else:
            safe = draw_layout(self._stream("climb starts"), arena.shape, 0.0, arena.climb_starts)
        return _drawn(self._both.heights, [safe])

    def _draw_hill(self, purpose: str, width: float, not_at: int = -1) -> list[list[float]]:
        """Draw a hill whose peak is on any cell but that with the number `not_at`."""
        shape = self.settings.shape
        (peak,) = _pick(self._stream(purpose), np.arange(math.prod(shape)) != not_at, 1)
        return hill(shape, divmod(peak, shape[1]), width).tolist()

    def _draw_layouts(self, purpose: str) -> list[Layout]:
        settings = self.settings
        sizes = settings.shape, settings.danger_share, settings.starts_per_layout
        return [draw_layout(self._stream(purpose, n), *sizes) for n in range(settings.layouts)]

    def _stream(self, *purpose: str | int) -> Generator:
        return named_generator(self.seed, "scenario", self.draw, *purpose)


def _drawn(heights: list[list[float]], layouts: list[Layout]) -> Scenario:
    """A scenario that is not validated, since checking each cell would double a draw's cost."""
    return Scenario.model_construct(heights=heights, layouts=layouts)


_in_use: WeakValueDictionary[Hashable, Suite] = WeakValueDictionary()


def draw_suite(settings: ArenaSettings, seed: int, replicate: int) -> Suite:
    """Conditions with the same arena settings get the same suite in the same replicate.

    It is drawn once for as long as any of them holds on to it.
    """
    draw = replicate if settings.scenario in ("per-replicate", "fresh") else "fixed"
    values = [*(dict(settings) | {"danger": None}).values(), *(settings.danger or [])]
    key = seed, draw, *(getattr(value, "digest", value) for value in values)
    if (suite := _in_use.get(key)) is None:
        suite = _in_use[key] = Suite(settings, seed, draw)
    return suite


def hill(shape: Shape, peak: tuple[int, int], width: float) -> Float64[np.ndarray, "rows columns"]:
    """`exp(-d^2 / width)` of the torus distance to the peak, on the paper's scale."""
    return np.roll(_hill_at_origin(shape, width), peak, (0, 1))


@lru_cache(maxsize=8)
def _hill_at_origin(shape: Shape, width: float) -> Float64[np.ndarray, "rows columns"]:
    down, across = (np.minimum(np.arange(side), side - np.arange(side)) for side in shape)
    # NumPy's exp rounds differently from one processor to the next.
    bump = np.vectorize(math.exp)(-(down[:, None] ** 2 + across**2) / width)
    return LOWEST + (HIGHEST - LOWEST) * (bump - bump.min()) / np.ptp(bump)


def draw_layout(rng: Generator, shape: Shape, danger_share: float, starts: int) -> Layout:
    """Draw a layout in which that share of the cells is dangerous, with starts on safe cells."""
    danger = np.zeros(shape, int)
    count = min(round(danger_share * danger.size), danger.size - 1)
    danger.flat[_pick(rng, danger == 0, count)] = 1
    return _with_starts(rng, danger, starts)


def _with_starts(rng: Generator, danger: Int[np.ndarray, "rows columns"], starts: int) -> Layout:
    cells = [list(divmod(cell, danger.shape[1])) for cell in _pick(rng, danger == 0, starts)]
    return Layout.model_construct(danger=danger.tolist(), starts=cells)


def _pick(rng: Generator, allowed: Bool[np.ndarray, "*cells"], count: int) -> list[int]:
    """Pick cells' numbers uniformly, and none twice until all have been picked."""
    cells = np.flatnonzero(allowed)
    # NumPy keeps a generator's raw stream the same across versions, but not its shuffles.
    order = np.argsort(rng.bit_generator.random_raw(len(cells)))
    return cells[order.take(np.arange(count), mode="wrap")].tolist()
