"""The scenarios of one replicate: one for each task, and three held out for validation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from mtevo_jax.core.seeds import named_generator
from mtevo_jax.grid.generators import draw_layout, draw_peak, draw_starts, hill
from mtevo_jax.grid.maps import OwnDanger, OwnHeights
from mtevo_jax.grid.rules import LONGEST_SIDE, LOWEST, MOST_EPISODES, MOST_LAYOUTS
from mtevo_jax.grid.scenario import Layout, Scenario, check_size
from mtevo_jax.inputs.attachments import read_named
from mtevo_jax.inputs.model import Model, Number, Whole

# The validation hill's width is 80 where the training hill's is 200.
VALIDATION_WIDTH_RATIO = 0.4


def _kind_or_file(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, dict):
        return Scenario.model_validate(value, context=info.context)
    if isinstance(value, Scenario):
        return value
    if isinstance(value, str | Path) and str(value).lower().endswith(".json"):
        return read_named(str(value), info, Scenario.load)
    if isinstance(value, str) and value.strip().lower() in ("per-replicate", "fixed", "fresh"):
        return value.strip().lower()
    raise ValueError(
        f"should be 'per-replicate', 'fixed', 'fresh' or a .json file's path, not {value!r}"
    )


class ArenaSettings(Model):
    scenario: Annotated[
        Literal["per-replicate", "fixed", "fresh"] | Scenario, BeforeValidator(_kind_or_file)
    ] = "per-replicate"
    rows: Annotated[Whole, Field(ge=3, le=LONGEST_SIDE)] = 20
    columns: Annotated[Whole, Field(ge=3, le=LONGEST_SIDE)] = 20
    danger_share: Annotated[Number, Field(ge=0, lt=1)] = 0.375
    hill_width: Annotated[Number, Field(ge=0.01, le=1e9)] = 200.0
    layouts: Annotated[Whole, Field(ge=1, le=MOST_LAYOUTS)] = 3
    starts_per_layout: Annotated[Whole, Field(ge=1, le=MOST_EPISODES)] = 5
    climb_starts: Annotated[Whole, Field(ge=1, le=MOST_EPISODES)] = 10
    fresh_episodes: Annotated[Whole, Field(ge=1, le=MOST_LAYOUTS)] = 32
    heights: OwnHeights | None = None
    danger: OwnDanger | None = None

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
        return (
            self.climb_starts if task == "climb" else self.layouts_of(task) * self.starts_per_layout
        )

    def layouts_of(self, task: str) -> int:
        if self.is_fresh or task == "climb":
            return self.fresh_episodes if self.is_fresh else 1
        if isinstance(self.scenario, Scenario):
            return len(self.scenario.layouts)
        return len(self.danger) if self.danger else self.layouts

    @property
    def most_episodes(self) -> int:
        return max(*map(self.episodes, ("climb", "both")), self.layouts * self.starts_per_layout)

    @property
    def _map_shapes(self) -> list[tuple[int, int]]:
        maps = [one.cells for one in (self.heights, *(self.danger or [])) if one]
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
        check_size(*self.shape, max(self.layouts, self.layouts_of("both")), self.most_episodes)
        return self


@dataclass(frozen=True)
class Suite:
    by_task: dict[str, Scenario]
    validation: tuple[Scenario, Scenario, Scenario]  # new layouts; a new hill; both

    def training(self, task: str) -> Scenario:
        """A user's own task has the hill and the danger."""
        return self.by_task.get(task, self.by_task["both"])


def draw_suite(settings: ArenaSettings, seed: int, replicate: int) -> Suite:
    """Conditions with the same arena settings get the same suite in the same replicate."""
    shape = settings.shape

    def stream(*purpose: str | int) -> np.random.Generator:
        draw = replicate if settings.scenario in ("per-replicate", "fresh") else "fixed"
        return named_generator(seed, "scenario", draw, *purpose)

    def draw_layouts(purpose: str) -> list[Layout]:
        share, starts = settings.danger_share, settings.starts_per_layout
        return [
            draw_layout(stream(purpose, n), shape, share, starts) for n in range(settings.layouts)
        ]

    if isinstance(settings.scenario, Scenario):
        heights, layouts = settings.scenario.heights, settings.scenario.layouts
        peak = divmod(int(np.argmax(heights)), shape[1])
        starts = [start for layout in layouts for start in layout.starts]
        safe = Layout(danger=np.zeros(shape, int).tolist(), starts=starts)
    else:
        peak = draw_peak(stream("peak"), shape)
        heights = hill(shape, peak, settings.hill_width).tolist()
        if settings.heights:
            heights = settings.heights.cells
            peak = divmod(int(np.argmax(heights)), shape[1])
        layouts = [
            draw_starts(stream("layout", n), np.array(own.cells), settings.starts_per_layout)
            for n, own in enumerate(settings.danger or [])
        ] or draw_layouts("layout")
        safe = draw_layout(stream("climb starts"), shape, 0.0, settings.climb_starts)

    new_peak = draw_peak(stream("validation peak"), shape, other_than=peak)
    new_heights = hill(shape, new_peak, VALIDATION_WIDTH_RATIO * settings.hill_width).tolist()
    new_layouts = draw_layouts("validation layout")
    return Suite(
        by_task={
            "climb": Scenario(heights=heights, layouts=[safe]),
            "avoid": Scenario(heights=np.full(shape, LOWEST).tolist(), layouts=layouts),
            "both": Scenario(heights=heights, layouts=layouts),
        },
        validation=(
            Scenario(heights=heights, layouts=new_layouts),
            Scenario(heights=new_heights, layouts=layouts),
            Scenario(heights=new_heights, layouts=new_layouts),
        ),
    )
