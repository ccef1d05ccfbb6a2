"""`mtevo draw`."""

from pathlib import Path

import numpy as np

from mtevo_jax.api.loading import load_study
from mtevo_jax.cli.outputs import check_outs, write_out
from mtevo_jax.core.formatting import counted
from mtevo_jax.export.stills import STILLS, still
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_toml
from mtevo_jax.inputs.notices import notices_on_stderr
from mtevo_jax.inputs.rasters import SUFFIXES
from mtevo_jax.inputs.validation import validate
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.suite import ArenaSettings, draw_suite
from mtevo_jax.worlds.grid.world import GridWorld

MAX_LAYOUTS = 12


def draw_command(source: str | None, danger: list[Path], outs: list[Path], overwrite: bool) -> None:
    with notices_on_stderr():
        scenario = _scenario(source, danger)
        check_outs(outs, (*STILLS, ".json"), overwrite)
    heights, (rows, columns) = np.array(scenario.heights), scenario.shape
    row, column = divmod(int(heights.argmax()), columns)
    print(f"{rows} rows and {columns} columns, counted from 0 in the north-west.")
    print(f"Heights from {heights.min():g} to {heights.max():g}, at row {row}, column {column}.")
    for number, layout in enumerate(scenario.layouts[:MAX_LAYOUTS]):
        cells, starts = counted(int(np.sum(layout.danger)), "dangerous cell"), len(layout.starts)
        print(f"Layout {number}: {cells}, {counted(starts, 'start')}.")
    if len(scenario.layouts) > MAX_LAYOUTS:
        print(f"And {len(scenario.layouts) - MAX_LAYOUTS} more layouts, which are not drawn.")

    def content(suffix: str) -> str | bytes:
        if suffix == ".json":
            return scenario.to_json()
        from mtevo_jax.worlds.grid.drawing import draw_scenario

        count = min(len(scenario.layouts), MAX_LAYOUTS)
        size = 4.5 if count == 1 else 0.6 + 2.1 * -(-count // 3), 5.5 if count == 1 else 7.5
        return still(lambda figure: draw_scenario(figure, scenario, count), size, suffix)

    for out in outs:
        write_out(out, content(out.suffix.lower()))


def _scenario(source: str | None, danger: list[Path]) -> Scenario:
    """Maps get the starts that a study with seed 0 gives its first replicate."""
    suffix = Path(source or "").suffix.lower()
    if suffix in SUFFIXES or (source is None and danger):
        maps = {"heights": source} | (
            {"danger": danger} if danger else {"danger_share": 0, "layouts": 1}
        )
        return draw_suite(validate(ArenaSettings, maps, "mtevo draw"), 0, 0).training("both")
    if source and suffix not in ("", ".json", ".toml") and not _is_toml(Path(source)):
        raise InputError(
            f"{source}: a map's name should end in {', '.join(SUFFIXES)}; a scenario's in .json; "
            "and a study's in .toml. Save it in one of those formats."
        )
    if source is None or danger:
        raise InputError(
            "give a scenario, a study or a height map; --danger goes with a height map."
        )
    if suffix == ".json":
        return Scenario.load(source)
    study = load_study(source)
    if not isinstance(grid := study.conditions[0].world, GridWorld):
        raise InputError(f"{source} is not a study of the grid world, so it has no maps.")
    return draw_suite(grid.arena, study.seed, 0).training("both")


def _is_toml(path: Path) -> bool:
    try:
        read_toml(path)
    except InputError:
        return False
    return True
