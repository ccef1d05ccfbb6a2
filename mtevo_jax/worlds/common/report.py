"""What the report says of a world that is scored on trials, with a trial of the best champions."""

import base64
import io
from functools import partial
from typing import Any

import pandas as pd
from PIL import Image

from mtevo_jax.inputs.code import code_in
from mtevo_jax.report.data import TEST, ReportData, WorldReport
from mtevo_jax.report.document import Plot, Section, shown
from mtevo_jax.report.figures import ReportFigure
from mtevo_jax.results.files import file_name
from mtevo_jax.study.condition import TASK, Scoring
from mtevo_jax.study.study import FONT_SIZE
from mtevo_jax.worlds.common.settings import rules_of

MAX_CONDITIONS_REPLAYED = 6
HEIGHT, ASPECT = 3.6, 0.84  # of a trial's picture
MARGINS = 0.12  # inches that a figure leaves beside it
VECTORS = ("svg", "pdf")
PICTURES = "mtevo_jax.worlds.common.trials:pictures"


def scoring(condition: Any, measure: str) -> Scoring:
    world, table = condition.world, condition.world.defaults.arena_table
    rules = dict(rules_of(world, condition.stages[-1].task))
    own = {f"{table}.{key}": value for key, value in rules.pop("robot")}
    own |= rules.pop("perturb").in_use | {"team.size": rules.pop("team").size}
    # Robots with other sensors still face the same task.
    task = tuple(value for key, value in rules.items() if key not in ("trials", "seed", "sensors"))
    found = {TASK: task or None} | own
    if measure == TEST:
        return {key: found[key] for key in (TASK, f"{table}.code", "team.size") if key in found}
    # More held-out trials measure the same thing better, but fewer in training are easier.
    return found | ({"evaluation": world.evaluation.trials} if measure == "training" else {})


def _replay_job(data: ReportData, run: pd.Series) -> Any:
    """The arguments of `pictures`, or None if this command has not been given the study's code."""
    condition, look = data.conditions[run.condition], data.study.report
    codes = code_in(condition.world)
    if not all(code.is_loadable for code in condition.robot_code):
        return None
    network, rules = data.champion(run)
    for code in codes:
        rules.robot.link_to(code)
    # It is drawn at the size at which it is shown, so that its text is like the other figures'.
    height = min(HEIGHT * look.font_size / FONT_SIZE, ASPECT * (look.width - MARGINS))
    # A token is new each time that a study is read, so an edited `draw` takes effect.
    tokens = [code.token for code in codes]
    return network, rules, (height, height / ASPECT), look.font_size, VECTORS, tokens


def replay_section(data: ReportData) -> Section:
    section = Section("The best champions")
    for condition in list(data.featured.conditions)[:MAX_CONDITIONS_REPLAYED]:
        run = data.ranked_runs(condition).iloc[0]
        if not (pictures := data.analysis("replay", run, PICTURES, partial(_replay_job, data))):
            why = "a results folder holds no code to draw it with. Run the study with its report"
            section.gap("What the champions do", why)
            continue
        name = f"trial-{file_name(condition)}"
        files = {suffix: base64.b64decode(text) for suffix, text in pictures.items()}
        which = f"replicate {run.replicate}, with a training fitness of {shown(float(run.train))}"
        caption = f"The first validation trial of the best champion of {condition}: {which}."
        vectors = {suffix: files[suffix] for suffix in VECTORS if suffix in files}
        section.blocks.append(Plot(name, caption, partial(_draw, files["png"]), vectors))
        section.animate(name, "Play that trial.", partial(files.__getitem__, "gif"))
    return section


def _draw(png: bytes, figure: ReportFigure) -> None:
    """For `Results.figure`. A vector file cannot be read back into a figure."""
    picture = Image.open(io.BytesIO(png), formats=["PNG"])
    (axes,) = figure.panels(1, height=HEIGHT, aspect=picture.height / picture.width)
    axes.imshow(picture, interpolation="none")
    axes.set_axis_off()


REPORT = WorldReport(
    "A run's champion was chosen by its fitness in training. It was scored on its replicate's "
    "training trials, or on as many new ones where each generation had fresh trials (training), "
    "and on trials that no controller met in training (validation).",
    scoring,
    [replay_section],
)
