"""`mtevo evaluate --study`: score a run's champion again, with the code that its study names."""

import math
from pathlib import Path

from mtevo_jax.api.loading import link_code, load_study, stored_study
from mtevo_jax.inputs.blame import blaming
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.names import file_name


def rescore(path: Path, study_file: str) -> dict[str, float]:
    """The run's scores that depend on its champion alone. The file lies in a results folder."""
    data, place = read_json(path), path.resolve()
    if place.name != "champion.json" or len(place.parents) < 4 or place.parents[2].name != "runs":
        raise InputError("--study takes a run's champion.json where it lies in a results folder.")
    folder = ResultsFolder(place.parents[3])
    study = stored_study(folder)
    link_code(study, load_study(study_file))
    by_folder = {file_name(condition.name): condition for condition in study.conditions}
    condition, replicate = by_folder.get(place.parents[1].name), place.parent.name
    if condition is None or not replicate.isdecimal():
        raise InputError(f"{path} is of no run that {folder.manifest_path} lists.")
    if missing := [code.code for code in condition.own_code if not code.is_loadable]:
        raise InputError(f"{study_file} does not name {missing[0]}, which the run used.")

    from mtevo_jax.runner.replaying import score_champion  # bad input need not wait for JAX

    with blaming(f"the condition {condition.name}"):
        scores = score_champion(condition, study.seed, int(replicate), data)
    return {name: math.nan if score is None else score for name, score in scores.items()}
