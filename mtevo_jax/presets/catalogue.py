"""Find a study, by a preset's name or a file's path."""

from pathlib import Path

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_toml
from mtevo_jax.inputs.validation import nearest, validate
from mtevo_jax.presets.grid_study import GridStudy
from mtevo_jax.results.folder import ResultsFolder

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def stored_study(folder: ResultsFolder) -> GridStudy:
    manifest = folder.manifest() if folder.manifest_path.exists() else None
    if manifest is None:
        raise InputError(
            f"{folder.path} is not a results folder: it has no manifest.json. "
            "Give the folder that mtevo run printed."
        )
    return validate(GridStudy, manifest.study, str(folder.manifest_path))


def is_preset(study: GridStudy) -> bool:
    """Whether it is a preset, or some of one's conditions, at any size and seed."""
    if study.name not in PRESETS:
        return False
    preset = load_study(study.name).adjusted(generations=study.generations)
    return all(condition in preset.conditions for condition in study.conditions)


def load_study(name_or_path: str | Path) -> GridStudy:
    name = str(name_or_path)
    path = PRESETS.get(name.lower().replace("_", "-"), Path(name))
    if not path.suffix and path.name == name and not path.is_file():
        raise InputError(f"{name!r} is neither a preset nor a file. {nearest(name, list(PRESETS))}")
    table = read_toml(path)
    if not any(key.strip().lower() == "name" for key in table):
        table["name"] = path.stem
    return validate(GridStudy, table, name, context={"folder": path.parent})
