"""What the report says of a user's world: its scores, and a trial of the best champions."""

import base64
import io
from functools import partial
from typing import Any

from PIL import Image

from mtevo_jax.report.contents import AnalysisJobs, WorldReport, WorldSection
from mtevo_jax.report.data import TEST, ReportData, champion_of
from mtevo_jax.report.document import Animation, Plot, Section
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.wording import shown
from mtevo_jax.results.names import file_name
from mtevo_jax.study.parts import TASK, Scoring, scoring_of_code
from mtevo_jax.study.report_settings import FONT_SIZE
from mtevo_jax.worlds.custom.settings import CustomRules

MAX_CONDITIONS_REPLAYED = 6
HEIGHT, ASPECT = 3.6, 0.84  # of a trial's picture
MARGINS = 0.12  # inches that a figure leaves beside it
PICTURES = "mtevo_jax.worlds.custom.replay:pictures"


class CustomData(ReportData):
    introduction = (
        "A champion is chosen on the last stage's task alone. Its training fitness is that on its "
        "replicate's training trials, or on as many new ones where each generation had fresh "
        "trials. Its validation fitness is that on trials which no controller met in training."
    )
    arena_table = "world"

    @property
    def scoring_method(self) -> str:  # type: ignore[override]
        trials = {
            "fixed": "its replicate's training trials",
            "fresh": "as many new trials as each generation had fresh ones",
        }
        modes = dict.fromkeys(condition.world.evaluation.mode for condition in self.conditions)
        return (
            f"A run's champion was scored on {' or '.join(trials[mode] for mode in modes)} "
            "(training), and on trials that no controller met in training (validation)."
        )

    def scoring(self, condition: Any, measure: str) -> Scoring:
        world = condition.world
        if measure == TEST:
            return {TASK: None, "world.code": world.world.code}
        scoring = {TASK: None} | scoring_of_code("world", world.code_for(condition.stages[-1].task))
        # More held-out trials measure the same thing better, but fewer in training are easier.
        return scoring | ({"evaluation": world.evaluation.trials} if measure == "training" else {})


def add_replay_jobs(data: CustomData, jobs: AnalysisJobs) -> None:
    """Only a command that has been given the study has its code."""
    # It is drawn at the size at which it is shown, so that its text is like the other figures'.
    width, font_size = data.settings.width - MARGINS, data.settings.font_size
    height = min(HEIGHT * font_size / FONT_SIZE, ASPECT * width)
    size = height, height / ASPECT
    for condition in data.conditions[:MAX_CONDITIONS_REPLAYED]:
        if all(code.is_loadable for code in (condition.world.world, *condition.network.own_code)):
            run = data.showcase(condition.name)["best"]
            with jobs.noting(champion_of(run)):
                network, rules = data.champion(run, CustomRules)
                rules.robot.link_to(condition.world.world)
                # It is new each time that a study is read, so an edited drawing is drawn again.
                edition = condition.world.world.structure
                jobs.add("replay", run, PICTURES, network, rules, size, font_size, edition)


def replay_section(data: CustomData) -> Section:
    section = Section("The best champions")
    for condition in data.conditions[:MAX_CONDITIONS_REPLAYED]:
        run = data.showcase(condition.name)["best"]
        if (pictures := data.analysis("replay", condition.name, run.replicate)) is None:
            section.gaps.append(
                "What the champions do: a results folder holds no code to draw it with. Run the "
                "study's command again."
            )
        else:
            name, still = f"trial-{file_name(condition.name)}", base64.b64decode(pictures["png"])
            caption = (
                f"The first validation trial of the best champion of {condition.name}: replicate "
                f"{run.replicate}, with a training fitness of {shown(float(run.train))}."
            )
            section.blocks += [
                Plot(name, caption, partial(_draw, still)),
                Animation(name, "Play that trial.", partial(base64.b64decode, pictures["gif"])),
            ]
    return section


def _draw(png: bytes, figure: ReportFigure) -> None:
    picture = Image.open(io.BytesIO(png), formats=["PNG"])
    (axes,) = figure.panels(1, height=HEIGHT, aspect=picture.height / picture.width)
    axes.imshow(picture, interpolation="none")
    axes.set_axis_off()


REPORT = WorldReport(CustomData, [WorldSection(replay_section, add_replay_jobs)])
