"""A scenario, a height map or a study's arena, for `mtevo draw`."""

from pathlib import Path
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.rasters import SUFFIXES
from mtevo_jax.inputs.validation import validate
from mtevo_jax.study.viewing import Sketch, Subject
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.suite import ArenaSettings, draw_suite

MAX_LAYOUTS = 12


def sketch(subject: Subject) -> Sketch | None:
    """None for what is none of the grid's."""
    if (scenario := _scenario(subject)) is None:
        return None
    heights, (rows, columns) = np.array(scenario.heights), scenario.shape
    row, column = divmod(int(heights.argmax()), columns)
    lines = [
        f"{rows} rows and {columns} columns, counted from 0 in the north-west.",
        f"Heights from {heights.min():g} to {heights.max():g}, at row {row}, column {column}.",
    ]
    for number, layout in enumerate(scenario.layouts[:MAX_LAYOUTS]):
        cells, starts = counted(int(np.sum(layout.danger)), "dangerous cell"), len(layout.starts)
        lines.append(f"Layout {number}: {cells}, {counted(starts, 'start')}.")
    if len(scenario.layouts) > MAX_LAYOUTS:
        lines.append(
            f"And {len(scenario.layouts) - MAX_LAYOUTS} more layouts, which are not drawn."
        )
    count = min(len(scenario.layouts), MAX_LAYOUTS)

    def draw(figure: Any) -> None:
        from mtevo_jax.worlds.grid.drawing import draw_scenario

        draw_scenario(figure, scenario, count)

    size = 4.5 if count == 1 else 0.6 + 2.1 * -(-count // 3), 5.5 if count == 1 else 7.5
    return Sketch(lines, size, draw, {".json": scenario.to_json})


def _scenario(subject: Subject) -> Scenario | None:
    """Maps get the starts that a study with seed 0 gives its first replicate."""
    if subject.world is not None:
        return draw_suite(subject.world.arena, subject.seed, 0).training("both")
    source, danger = subject.source, list(subject.danger)
    suffix = Path(source or "").suffix.lower()
    if suffix in SUFFIXES or (source is None and danger):
        layouts: dict[str, Any] = (
            {"danger": danger} if danger else {"danger_share": 0, "layouts": 1}
        )
        arena = validate(ArenaSettings, {"heights": source} | layouts, "mtevo draw")
        return draw_suite(arena, 0, 0).training("both")
    return Scenario.load(source) if source and suffix == ".json" and not danger else None
