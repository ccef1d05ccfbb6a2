"""The commands that take a saved network: `mtevo evaluate`, `replay` and `export`."""

import json
import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mtevo_jax.api.loading import link_code, load_study, stored_study
from mtevo_jax.api.network_files import encoding_of, home_of, sizes_of, user_code, world_of
from mtevo_jax.api.networks import SUFFIXES, exported, load_network
from mtevo_jax.cli.outputs import check_outs, write_out
from mtevo_jax.export.stills import STILLS, still
from mtevo_jax.inputs.blame import blaming
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.names import file_name
from mtevo_jax.study.catalogue import names_code
from mtevo_jax.study.viewing import Request, View

BY_ITS_STUDY = "Score it with mtevo evaluate --study, and the study's file."


@dataclass(frozen=True)
class Arguments:
    network: Path
    scenario: Path | None
    task: str | None
    seed: int | None
    maze: str | None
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


def export_command(path: Path, kind: str | None, outs: list[Path], overwrite: bool) -> None:
    network = load_network(path, kind=user_code(kind, "--kind") if kind else None)
    check_outs(outs, SUFFIXES, overwrite)
    contents = {out: exported(network, out) for out in outs}  # so that a refusal writes nothing
    for out, content in contents.items():
        write_out(out, content)


def _open(arguments: Arguments) -> View:
    saved, given = SavedNetwork.load(arguments.network), arguments.world
    if arguments.maze is not None and given is None and "world" not in saved.table:
        given = "maze"
    if (model := encoding_of(saved).file) is None:
        raise InputError(f"{saved.source} holds a genome that is no network. {BY_ITS_STUDY}")
    # Where the file names no world, the command's form does: a scenario is the grid's.
    by_form = CATALOGUE.world("grid") if arguments.scenario else home_of(saved)
    if (world := world_of(saved, model, given) or by_form) is None:
        inputs, outputs = sizes_of(saved, model)
        raise InputError(
            f"{saved.source} has {inputs} inputs and {outputs} outputs, and names no world. Give "
            "one, as in --world foraging or --world file.py:name, or its maze with --maze."
        )
    if world.viewer is None:
        raise InputError(f"{saved.source} was evolved on a bare Problem. {BY_ITS_STUDY}")
    request = Request(
        saved,
        model,
        arguments.scenario,
        arguments.task and arguments.task.strip().lower(),
        arguments.trials,
        arguments.seed,
        world=user_code(given, "--world") if given and names_code(given) else None,
        kind=user_code(arguments.kind, "--kind") if arguments.kind else None,
        maze=arguments.maze,
    )
    return resolve_name(world.viewer)(request)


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
