"""A trial in a user's world, drawn by their `draw`, or else as its senses and actions."""

import base64
import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mtevo_jax.core.pytree import take
from mtevo_jax.inputs.blame import blaming
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.report.animation import as_gif
from mtevo_jax.report.labels import short
from mtevo_jax.report.style import colour, new_figure
from mtevo_jax.study.report_settings import FONT_SIZE
from mtevo_jax.worlds.custom.evaluation import record
from mtevo_jax.worlds.custom.robot import ports_of
from mtevo_jax.worlds.custom.settings import CustomRules

FRAMES = 30
PRINT_DPI = 300
ANIMATION_SECONDS = 5
MAX_IN_A_LEGEND = 12


@dataclass(frozen=True)
class CustomReplay:
    robot: Any
    states: Any
    senses: np.ndarray
    actions: np.ndarray
    size: tuple[float, float] = (4.2, 5.0)
    font_size: float = FONT_SIZE

    @classmethod
    def of(cls, network: NetworkFile, rules: CustomRules) -> "CustomReplay":
        return cls(*record(network, rules))

    def draw(self, figure: Figure, step: int | None = None) -> None:
        """Up to that step, or to the end."""
        step = len(self.actions) if step is None else step
        if hasattr(self.robot, "draw"):
            with blaming(f"{type(self.robot).__name__}.draw"):
                self.robot.draw(figure.subplots(), take(self.states, slice(step + 1)))
            return
        ports = ports_of(self.robot)
        panels = {"Senses": (ports.senses, self.senses), "Actions": (ports.actions, self.actions)}
        for axes, title in zip(figure.subplots(2, sharex=True), panels, strict=True):
            named, values = panels[title]
            for number, port in enumerate(named):
                axes.plot(values[:step, number], color=colour(number), label=short(port.name, 28))
            axes.set(ylabel=title, xlim=(0, len(values)))
            if len(named) <= MAX_IN_A_LEGEND:
                axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        axes.set_xlabel("Step")

    def picture(self, step: int | None = None, dpi: int = 150) -> Image.Image:
        with new_figure(*self.size, self.font_size) as figure:
            self.draw(figure, step)
            figure.savefig(file := io.BytesIO(), format="png", dpi=dpi)
        return Image.open(file).convert("RGB")

    def gif(self) -> bytes:
        steps = np.unique(np.linspace(0, len(self.actions), FRAMES + 1).round().astype(int))
        frames = [self.picture(step, dpi=90).quantize(128) for step in steps.tolist()]
        return as_gif(frames, ANIMATION_SECONDS)


def pictures(
    network: NetworkFile,
    rules: CustomRules,
    size: tuple[float, float],
    font_size: float,
    edition: object,
) -> dict[str, str]:
    """A report's job. The folder keeps the pictures, since it never holds the code that draws.

    The still picture has that height and width in inches, and text of that size.
    """
    with blaming(f"the replay in {rules.robot.code}"):
        replay = CustomReplay.of(network, rules)
    still = io.BytesIO()
    replace(replay, size=size, font_size=font_size).picture(dpi=PRINT_DPI).save(still, "PNG")
    files = {"png": still.getvalue(), "gif": replay.gif()}
    return {suffix: base64.b64encode(content).decode() for suffix, content in files.items()}
