"""Find a study: a preset by its name, a file by its path, or the one in a results folder."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_toml
from mtevo_jax.inputs.model import explained, nearest, plain_key, validate
from mtevo_jax.registry import CATALOGUE, PAPERS, PRESETS
from mtevo_jax.results.files import reading
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.keys import nested
from mtevo_jax.study.reading import commented_settings, read_stored, read_study
from mtevo_jax.study.study import ReportSettings, Study, check_names


def load_study(given: str | Path | Mapping[str, Any]) -> Study:
    if isinstance(given, Mapping):
        table, source, path = _undotted(plain_data(given)), "the study", Path("study")
    else:
        source, path = str(given), _preset_path(str(given)) or Path(given)
        if not path.suffix and path.name == source and not path.is_file():
            hint = nearest(source, list(PRESETS))
            raise InputError(f"{source!r} is neither a preset nor a file. {hint}")
        table = _read_file(path)
    if all(value is None for key, value in table.items() if str(key).strip().lower() == "name"):
        table["name"] = path.stem
    return read_study(CATALOGUE, table, source, path.parent)


def stored_study(folder: ResultsFolder) -> Study:
    with reading(folder.path):
        manifest = folder.manifest() if folder.manifest_path.exists() else None
    if manifest is None:
        fault = f"{folder.path} is not a results folder: it has no manifest.json."
        raise InputError(f"{fault} Give the folder that mtevo run printed.")
    return read_stored(CATALOGUE, manifest, str(folder.manifest_path))


def paper_of(study: Study) -> Any:
    """Find the `Paper` whose preset the study is, at any size and seed, or give None."""
    if study.name not in PRESETS or (folder := PRESETS[study.name].parent.name) not in PAPERS:
        return None
    preset = load_study(study.name)
    resized = preset.adjusted(generations=study.generations)
    possible = {condition.name: condition for condition in resized.every_condition()}
    if any(possible.get(condition.name) != condition for condition in study.conditions):
        return None
    return dataclasses.replace(resolve_name(PAPERS[folder]), generations=preset.generations)


def link_code(stored: Study, given: Study) -> None:
    """Let a folder's study run the user's code that `given` has under the same names."""
    library = given.code_library()
    for code in (code for condition in stored.conditions for code in condition.own_code):
        if code.code in library:
            code.link_to(library[code.code])


def starter_files(preset: str, out: Path | None) -> dict[Path, str]:
    """The preset with every other setting in comments, then any file that it names."""
    if (path := _preset_path(preset)) is None:
        raise InputError(f"there is no preset {preset!r}. {nearest(preset, list(PRESETS))}")
    out = out or Path(path.name)
    if out.suffix.lower() != ".toml":
        raise InputError(f"--out {out}: give a name that ends in .toml.")
    text = re.sub("(?m)^(?=replicates)", "seed = 0\n", path.read_text("utf-8"), count=1)
    files = {out: f"{text}\n{commented_settings(load_study(preset))}"}
    if name := read_toml(path).get("sweep", {}).get("file"):
        files[out.with_name(name)] = path.with_name(name).read_text("utf-8")
    return files


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return read_toml(path)
    except InputError:
        if path.suffix.lower() in ("", ".toml") or not path.is_file():
            raise
        fault = f"{path} is not a study, which is a valid TOML file."
        keys = f"sweep.file = {path.name!r} or arena.heights = {path.name!r}"
        raise InputError(f"{fault} A study names its other files, as in {keys}.") from None


def _undotted(table: Any) -> Any:
    """Read a key such as `"ga.population"` of a study or its conditions as TOML would."""
    if not isinstance(table, dict) or not all(isinstance(key, str) for key in table):
        return table
    if isinstance(conditions := table.get("conditions"), list):
        table["conditions"] = list(map(_undotted, conditions))
    return nested(table)


def plain_data(value: Any, is_swept: bool = False) -> Any:
    """Turn NumPy's numbers into Python's, and any sequence of swept values into a list."""
    if isinstance(value, Mapping):
        is_grid = {k: is_swept or plain_key(str(k)) in ("sweep", "retest") for k in value}
        return {k: plain_data(v, is_grid[k]) for k, v in value.items()}
    if isinstance(value, np.generic) or (is_swept and hasattr(value, "tolist")):
        return plain_data(value.tolist())
    if type(value) is list or isinstance(value, range) or (is_swept and type(value) is tuple):
        return [plain_data(entry, is_swept and isinstance(entry, Mapping)) for entry in value]
    return value


def _preset_path(name: str) -> Path | None:
    return PRESETS.get(name.lower().replace("_", "-"))


def study_to_report(folder: ResultsFolder, options: Mapping[str, Any]) -> Study:
    """The folder's study, with those keys of `report` replaced. None leaves a key as it is."""
    study = stored_study(folder)
    changes = {key: value for key, value in options.items() if value is not None}
    settings = validate(ReportSettings, dict(study.report) | changes, "the options")
    if "show" in changes:
        with explained("the options"):
            check_names("show", settings.show, list(study.by_name))
    return study.model_copy(update={"report": settings})
