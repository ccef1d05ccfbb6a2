"""The commands that take or write single files: `init`, `evaluate`, `replay`, `export`, `draw`."""

import json
import math
import shlex
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mtevo_jax.api import networks as saved
from mtevo_jax.api.loading import link_code, load_study, starter_files, stored_study
from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.errors import InputError, blaming, notices_on_stderr
from mtevo_jax.inputs.files import read_json, read_toml
from mtevo_jax.inputs.maps import SUFFIXES
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.results.files import check_writable, file_name, read_if_present, reading, write_whole
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.condition import Sketch, Subject
from mtevo_jax.study.schema import names_code

Paths = list[Path] | None  # of an option that may be repeated


def evaluate_command(network: Path, study: str | None, as_json: bool, **options: Any) -> None:
    if study is None:
        found = _viewed("evaluate", network, **options)
    elif any(value is not None for value in options.values()):
        raise InputError("--study says how the champion is scored. Leave out the other options.")
    else:
        found = rescore(network, study)
    scores = {name: value for name, value in found.items() if not isinstance(value, list)}
    if as_json:
        print(json.dumps(found | {key: None for key in scores if not math.isfinite(scores[key])}))
        return
    width = max(7, *map(len, scores))
    for name, score in scores.items():
        print(f"{name:{width}} {score:.6f}")


def replay_command(network: Path, outs: Paths, overwrite: bool, **options: Any) -> None:
    outs = outs or [Path("replay.png"), Path("replay.gif")]
    check_outs(outs, (".gif", *saved.STILLS), overwrite)
    replay = _viewed("replay", network, **options)
    print(replay.title)

    def draw(figure: Any) -> None:
        replay.draw(figure)
        figure.suptitle(replay.title)

    for out in outs:
        suffix = out.suffix.lower()
        write_out(out, replay.gif() if suffix == ".gif" else _still(draw, replay.size, suffix))


def _still(draw: Callable[[Any], object], size: tuple[float, float], suffix: str) -> bytes:
    """The content of a drawing's file, on a figure of that height and width."""
    from mtevo_jax.report.figures import new_figure, picture  # bad input need not wait for these

    with new_figure(*size) as figure:
        draw(figure)
        return picture(figure, suffix[1:])


def _viewed(function: str, path: Path, kind: str | None, task: str | None, **options: Any) -> Any:
    """Call a function of the viewer of a network's world."""
    options["task"] = task and task.strip().lower()
    code = [name for name in (options["world"], kind) if name and names_code(name)]
    with blaming(" or ".join(code)) if code else nullcontext():
        network, rules, options = saved.open_in_its_world(path, kind, options)
        return getattr(resolve_name(rules.viewer), function)(network, rules, **options)


def rescore(path: Path, study_file: str) -> dict[str, float]:
    """Test a champion in a results folder as its run did, with the code that a study names."""
    data, place = read_json(path), path.resolve()
    if place.name != "champion.json" or len(place.parents) < 4 or place.parents[2].name != "runs":
        raise InputError("--study takes a run's champion.json where it lies in a results folder.")
    folder = ResultsFolder(place.parents[3])
    study = stored_study(folder)
    link_code(study, load_study(study_file))
    by_folder = {file_name(condition.name): condition for condition in study.conditions}
    condition, replicate = by_folder.get(place.parents[1].name), place.parent.name
    if condition is None or not replicate.isdecimal():
        raise InputError(f"{path} belongs to no run that {folder.manifest_path} lists.")
    if missing := [code.code for code in condition.own_code if not code.is_loadable]:
        raise InputError(f"{study_file} does not name {missing[0]}, which the run used.")

    from mtevo_jax.runner.inspection import score_champion  # bad input need not wait for JAX

    with blaming(f"the condition {condition.name}"):
        scores = score_champion(condition, study.seed, int(replicate), data)
    return {name: math.nan if score is None else score for name, score in scores.items()}


def export_command(
    network: Path, kind: str | None, robot: int | None, outs: list[Path], overwrite: bool
) -> None:
    loaded = saved.load_network(network, kind=saved.user_code(kind, "--kind"))
    if robot is not None:
        if robot >= len(members := loaded.members):
            raise InputError(f"{network} has {counted(len(members), 'network')}, numbered from 0.")
        loaded = members[robot]
    check_outs(outs, saved.EXPORTS, overwrite)
    contents = {out: saved.exported(loaded, out) for out in outs}  # so a refusal writes nothing
    for out, content in contents.items():
        write_out(out, content)


def draw_command(source: str | None, danger: Paths, outs: Paths, overwrite: bool) -> None:
    outs = outs or [Path("arena.png")]
    with notices_on_stderr():
        sketch = _sketch(source, danger or [])
        check_outs(outs, (*saved.STILLS, *sketch.files), overwrite)
    print("\n".join(sketch.lines))
    for out in outs:
        suffix = out.suffix.lower()
        as_text = sketch.files.get(suffix)
        write_out(out, as_text() if as_text else _still(sketch.draw, sketch.size, suffix))


def _sketch(source: str | None, danger: list[Path]) -> Sketch:
    # The default world comes last, since it takes any table that no other knows for its own.
    for world in reversed(CATALOGUE.worlds):
        if world.sketch and (sketch := resolve_name(world.sketch)(Subject(source, danger))):
            return sketch
    suffix = Path(source or "").suffix.lower()
    if source and suffix not in ("", ".json", ".toml"):
        try:
            read_toml(Path(source))
        except InputError:
            endings = f"{', '.join(SUFFIXES)}; a scenario's in .json; and a study's in .toml"
            raise InputError(f"{source}: a map's name should end in {endings}.") from None
    if source is None or danger:
        raise InputError("give a scenario, a maze, a study or a height map, which --danger needs.")
    study = load_study(source)
    if (first := study.conditions[0].world).sketch is None:
        raise InputError(f"{source} is a study of the {first.name} world, which has no maps.")
    return resolve_name(first.sketch)(Subject(world=first, seed=study.seed))


def check_outs(outs: list[Path], suffixes: Sequence[str], overwrite: bool) -> None:
    for out in outs:
        if out.suffix.lower() not in suffixes:
            raise InputError(f"--out {out}: give a name that ends in {', '.join(suffixes)}.")
        check_out(out)
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")


def check_out(out: Path) -> None:
    """Refuse a place where no file can be written, before any work is done for it."""
    check_writable(out.parent)
    with reading(out):
        if out.is_dir():
            raise InputError(f"{out} is a folder. Give a file's name with --out.")


def write_out(out: Path, content: str | bytes) -> None:
    try:
        write_whole(out, content)
    except OSError as error:
        raise InputError(f"{out}: cannot write there: {error.strerror}.") from None
    print(f"Wrote {out}")


def init_command(preset: str, out: Path | None) -> None:
    files = starter_files(preset, out)
    for path, text in files.items():
        check_out(path)
        if read_if_present(path) not in (None, text.encode()):
            raise InputError(f"{path} exists. Move it, or choose another place with --out.")
    for path, text in files.items():
        write_out(path, text)
    print(f"Edit it, then: {shlex.join(['mtevo', 'run', str(next(iter(files)))])}")
