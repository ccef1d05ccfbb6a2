"""Find a study, by a preset's name or a file's path."""

import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_toml
from mtevo_jax.inputs.validation import nearest, validate
from mtevo_jax.presets.forage_study import ForageStudy
from mtevo_jax.presets.grid_study import GridStudy
from mtevo_jax.results.folder import ResultsFolder

HERE = Path(__file__).parent
WORLDS: dict[str, type[GridStudy | ForageStudy]] = {"grid": GridStudy, "foraging": ForageStudy}
# Each package has an `evidence.Evidence`, an `agenda.Agenda` and an `assembly.build_report`.
REPORTS = {"grid": "mtevo_jax.presets.grid_report", "foraging": "mtevo_jax.presets.forage_report"}


def _screening(**more: Any) -> dict[str, Any]:
    """The 50 settings of Heinerman et al. (2017), each with one robot."""
    with (HERE / "screening-design.csv").open(newline="") as file:
        design = {int(row.pop("setting")): row for row in csv.DictReader(file)}
    conditions = [
        {"name": f"setting-{n:02d}", "setting": n, "neat": neat} for n, neat in design.items()
    ]
    return {"world": "foraging", "conditions": conditions, **more}


PRESETS: dict[str, Callable[[], dict[str, Any]]] = {
    **{path.stem: partial(read_toml, path) for path in sorted(HERE.glob("*.toml"))},
    "screening": _screening,
    "social-learning": partial(_screening, second_phase={"ranks": [*range(1, 11), *range(21, 31)]}),
}


def load_study(name_or_path: str | Path) -> GridStudy | ForageStudy:
    name, path = str(name_or_path), Path(name_or_path)
    if (preset := name.lower().replace("_", "-")) in PRESETS:
        return _validated(PRESETS[preset]() | {"name": preset}, name)
    if not path.suffix and path.name == name and not path.is_file():
        raise InputError(f"{name!r} is neither a preset nor a file. {nearest(name, list(PRESETS))}")
    table = read_toml(path)
    if _value_of("name", table) is None:
        table["name"] = path.stem
    return _validated(table, name, context={"folder": path.parent})


def stored_study(folder: ResultsFolder) -> GridStudy | ForageStudy:
    manifest = folder.manifest() if folder.manifest_path.exists() else None
    if manifest is None:
        raise InputError(
            f"{folder.path} is not a results folder: it has no manifest.json. "
            "Give the folder that mtevo run printed."
        )
    return _validated(manifest.study, str(folder.manifest_path))


def is_preset(study: GridStudy | ForageStudy) -> bool:
    """Whether it is a preset, or some of one's conditions, at any size and seed."""
    if study.name not in PRESETS:
        return False
    preset = load_study(study.name).adjusted(generations=study.generations)
    possible = {condition.name: condition for condition in preset.every_condition()}
    return all(possible.get(condition.name) == condition for condition in study.conditions)


def _validated(table: dict[str, Any], source: str, context: Any = None) -> GridStudy | ForageStudy:
    given = _value_of("world", table)
    if given is None and any(_value_of(key, table) for key in ("neat", "robots", "second_phase")):
        raise InputError(f"{source}: it has foraging settings. Add world = 'foraging' at the top.")
    world = "grid" if given is None else str(given).strip().lower()
    if world not in WORLDS:
        raise InputError(f"{source}: there is no world {given!r}. {nearest(world, list(WORLDS))}")
    return validate(WORLDS[world], table, source, context)


def _value_of(key: str, table: dict[str, Any]) -> Any:
    return next((value for name, value in table.items() if name.strip().lower() == key), None)
