"""`mtevo evaluate` and `mtevo replay`: find a saved network's kind and world, and show it there."""

import json
import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mtevo_jax.api.loading import link_code, load_study, stored_study
from mtevo_jax.cli.outputs import STILLS, check_outs, still, write_out
from mtevo_jax.inputs.blame import blaming
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.files import NetworkFile, SavedNetwork
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.names import file_name
from mtevo_jax.study.catalogue import CUSTOM, names_code
from mtevo_jax.study.parts import World
from mtevo_jax.study.viewing import Request, View

BY_ITS_STUDY = "Score it with mtevo evaluate --study, and the study's file."


@dataclass(frozen=True)
class Arguments:
    network: Path
    scenario: Path | None
    task: str | None
    seed: int | None
    world: str | None
    kind: str | None
    trials: int | None = None


def evaluate_command(arguments: Arguments, study: str | None, as_json: bool) -> None:
    if study is None:
        with _blaming_any_code(arguments):
            scores, details = _open(arguments).evaluate()
    else:
        if any(value is not None for key, value in vars(arguments).items() if key != "network"):
            raise InputError(
                "--study says how the champion is scored. Leave out the other options."
            )
        scores, details = rescore(arguments.network, study), {}
    if as_json:
        print(json.dumps({k: v if math.isfinite(v) else None for k, v in scores.items()} | details))
        return
    width = max(7, *map(len, scores))
    for name, score in scores.items():
        print(f"{name:{width}} {score:.6f}")


def replay_command(arguments: Arguments, outs: list[Path], overwrite: bool) -> None:
    with _blaming_any_code(arguments):
        view = _open(arguments)
        check_outs(outs, (".gif", *STILLS), overwrite)
        replay, title = view.replay()
    print(title)

    def draw(figure: Any) -> None:
        replay.draw(figure)
        figure.suptitle(title)

    for out in outs:
        suffix = out.suffix.lower()
        write_out(out, replay.gif() if suffix == ".gif" else still(draw, replay.size, suffix))


def _open(arguments: Arguments) -> View:
    saved, given = SavedNetwork.load(arguments.network), arguments.world
    model = _file_model(saved)
    world = _world_of(saved, model, arguments)
    if world.viewer is None:
        raise InputError(f"{saved.source} was evolved on a bare Problem. {BY_ITS_STUDY}")
    request = Request(
        saved,
        model,
        arguments.scenario,
        arguments.task and arguments.task.strip().lower(),
        arguments.trials,
        arguments.seed,
        world=_code(given, "--world") if given and names_code(given) else None,
        kind=_code(arguments.kind, "--kind") if arguments.kind else None,
    )
    return resolve_name(world.viewer)(request)


def _file_model(saved: SavedNetwork) -> type[NetworkFile]:
    models = {encoding.file_kind: encoding.file for encoding in CATALOGUE.networks}
    if (kind := saved.word("kind") or "threshold") not in models:
        kinds = [name for name, model in models.items() if model and name != CUSTOM]
        choices = f"{', '.join(map(repr, kinds[:-1]))} or {kinds[-1]!r}"
        raise InputError(f"{saved.source}: kind is {kind[:40]!r}, but should be {choices}.")
    if (model := models[kind]) is None:
        raise InputError(f"{saved.source} holds a genome that is no network. {BY_ITS_STUDY}")
    return model


def _world_of(saved: SavedNetwork, model: type[NetworkFile], arguments: Arguments) -> type[World]:
    """The one that the file or the command names; else the one that the network fits."""
    named = saved.word("world")
    if named is not None and names_code(named):  # a file never runs code
        named = CUSTOM
    try:
        there, here = (one and CATALOGUE.world(one) for one in (named, arguments.world))
    except ValueError as error:
        raise InputError(f"{saved.source}: {sentence(error)}") from None
    if there and here and there is not here:
        raise InputError(f"{saved.source} was evolved in the {there.name} world. Mend --world.")
    if world := here or there:
        return world

    own = {key: value for key, value in saved.table.items() if key in model.model_fields}
    kind = saved.word("kind") or "threshold"
    homes = [world for world in CATALOGUE.worlds if world.home_of == kind]
    try:
        inputs, outputs = validate(model, own, saved.source).sizes
    except InputError:
        if not homes:
            raise
        return homes[0]  # which can say better what is wrong
    for world in CATALOGUE.worlds:
        ports = None if world.is_opaque else world().ports
        if ports and inputs == ports.inputs and outputs in (None, ports.outputs):
            return world
    if homes:
        return homes[0]
    raise InputError(
        f"{saved.source} has {inputs} inputs and {outputs} outputs, which fit none of our worlds. "
        "Name its own with --world file.py:name."
    )


def _code(reference: str, option: str) -> Code:
    return validate(Code, reference, option, {"may_import": True})


def _blaming_any_code(arguments: Arguments) -> AbstractContextManager[None]:
    code = [one for one in (arguments.world, arguments.kind) if one and names_code(one)]
    return blaming(" or ".join(code)) if code else nullcontext()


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
