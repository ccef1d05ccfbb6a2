"""Find a study: a preset by its name, a file by its path, or the one in a results folder."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_toml
from mtevo_jax.inputs.validation import nearest
from mtevo_jax.presets.forage_study import ForageStudy
from mtevo_jax.presets.grid_study import GridStudy
from mtevo_jax.presets.own_study import OwnStudy
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.reading import read_study
from mtevo_jax.study.settings import Study

HERE = Path(__file__).parent
PRESETS = {path.stem: path for path in sorted(HERE.glob("studies/*.toml"))}
WORLDS: dict[str, type[Study]] = {"grid": GridStudy, "foraging": ForageStudy, "own": OwnStudy}
# Each package has an `evidence.Evidence`, an `agenda.Agenda` and an `assembly.build_report`.
REPORTS = {
    "grid": "mtevo_jax.presets.grid_report",
    "foraging": "mtevo_jax.presets.forage_report",
    "own": "mtevo_jax.presets.own_report",
}
PAPERS_PRESETS = ("curriculum", "single-tasks", "juxtaposed", "screening", "social-learning")


def load_study(given: str | Path | Mapping[str, Any]) -> Study:
    if isinstance(given, Mapping):
        table, source, path = dict(given), "the study", Path("study")
    else:
        source, path = str(given), _preset_path(str(given)) or Path(given)
        if not path.suffix and path.name == source and not path.is_file():
            hint = nearest(source, list(PRESETS))
            raise InputError(f"{source!r} is neither a preset nor a file. {hint}")
        table = _read_file(path)
    if _value_of("name", table) is None:
        table["name"] = path.stem
    return read_study(_world_of(table, source), table, source, path.parent)


def stored_study(folder: ResultsFolder) -> Study:
    manifest = folder.manifest() if folder.manifest_path.exists() else None
    if manifest is None:
        raise InputError(
            f"{folder.path} is not a results folder: it has no manifest.json. "
            "Give the folder that mtevo run printed."
        )
    source = str(folder.manifest_path)
    return manifest.read_study(_world_of(manifest.study, source), source)


def is_preset(study: Study) -> bool:
    """Whether it is a paper's preset, or some of one's conditions, at any size and seed."""
    if study.name not in PAPERS_PRESETS:
        return False
    preset = load_study(study.name).adjusted(generations=study.generations)
    possible = {condition.name: condition for condition in preset.every_condition()}
    return all(possible.get(condition.name) == condition for condition in study.conditions)


def starter_files(preset: str, out: Path | None) -> dict[Path, str]:
    """The preset with every other setting in comments, then any file that it names."""
    if (path := _preset_path(preset)) is None:
        raise InputError(f"there is no preset {preset!r}. {nearest(preset, list(PRESETS))}")
    out = out or Path(path.name)
    if out.suffix.lower() != ".toml":
        raise InputError(f"--out {out}: give a name that ends in .toml.")
    text = path.read_text("utf-8")
    table = tomllib.loads(text)
    text = re.sub("^(?=replicates)", "seed = 0\n", text, count=1, flags=re.MULTILINE)
    template = (HERE / "templates" / f"{table.get('world', 'grid')}.toml").read_text("utf-8")
    files = {out: f"{text}\n{template}"}
    if name := table.get("sweep", {}).get("file"):
        files[out.with_name(name)] = path.with_name(name).read_text("utf-8")
    return files


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return read_toml(path)
    except InputError:
        if path.suffix.lower() in ("", ".toml") or not path.is_file():
            raise
        raise InputError(
            f"{path} is not a study, which is a valid TOML file. A study names its other files, "
            f"as in sweep.file = {path.name!r} or arena.heights = {path.name!r}."
        ) from None


def _preset_path(name: str) -> Path | None:
    return PRESETS.get(name.lower().replace("_", "-"))


def _world_of(table: dict[str, Any], source: str) -> type[Study]:
    given = _value_of("world", table)
    if given is None and any(_value_of(key, table) for key in ("neat", "second_phase")):
        raise InputError(f"{source}: it has foraging settings. Add world = 'foraging' at the top.")
    if given is None and _value_of("evolver", table) is not None:
        raise InputError(f"{source}: it names an evolver. Add world = 'own' at the top.")
    world = "grid" if given is None else str(given).strip().lower()
    if world not in WORLDS:
        raise InputError(f"{source}: there is no world {given!r}. {nearest(world, list(WORLDS))}")
    return WORLDS[world]


def _value_of(key: str, table: dict[str, Any]) -> Any:
    return next((value for name, value in table.items() if str(name).strip().lower() == key), None)
