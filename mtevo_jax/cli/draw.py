"""`mtevo draw`."""

from pathlib import Path
from pkgutil import resolve_name

from mtevo_jax.api.loading import load_study
from mtevo_jax.cli.outputs import check_outs, write_out
from mtevo_jax.export.stills import STILLS, still
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_toml
from mtevo_jax.inputs.notices import notices_on_stderr
from mtevo_jax.inputs.rasters import SUFFIXES
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.study.viewing import Sketch, Subject


def draw_command(source: str | None, danger: list[Path], outs: list[Path], overwrite: bool) -> None:
    with notices_on_stderr():
        sketch = _sketch(source, danger)
        check_outs(outs, (*STILLS, *sketch.files), overwrite)
    print("\n".join(sketch.lines))
    for out in outs:
        suffix = out.suffix.lower()
        as_text = sketch.files.get(suffix)
        write_out(out, as_text() if as_text else still(sketch.draw, sketch.size, suffix))


def _sketch(source: str | None, danger: list[Path]) -> Sketch:
    # The default world comes last, since it takes any table that no other knows for its own.
    for world in reversed(CATALOGUE.worlds):
        if world.sketcher and (sketch := resolve_name(world.sketcher)(Subject(source, danger))):
            return sketch
    suffix = Path(source or "").suffix.lower()
    if source and suffix not in ("", ".json", ".toml") and not _is_toml(Path(source)):
        raise InputError(
            f"{source}: a map's name should end in {', '.join(SUFFIXES)}; a scenario's in .json; "
            "and a study's in .toml. Save it in one of those formats."
        )
    if source is None or danger:
        raise InputError(
            "give a scenario, a maze, a study or a height map; --danger goes with a height map."
        )
    study = load_study(source)
    if (sketcher := study.world_type.sketcher) is None:
        raise InputError(f"{source} is not a study of the grid world or a maze, so it has no maps.")
    return resolve_name(sketcher)(Subject(world=study.conditions[0].world, seed=study.seed))


def _is_toml(path: Path) -> bool:
    try:
        read_toml(path)
    except InputError:
        return False
    return True
