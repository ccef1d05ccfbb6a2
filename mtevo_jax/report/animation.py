"""A replay of a trial, as a still drawing or as a GIF."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from mtevo_jax.report.figures import new_figure

PAUSE_MS = 1500

# Moves a drawing to a step, and gives the artists that changed.
Show = Callable[[int], list[Artist]]


@dataclass(frozen=True)
class Replay:
    """A trial that can be drawn at any step.

    `draw` draws the whole trial on a figure, and returns a function that moves it to a step.
    """

    title: str
    draw: Callable[[Figure], Show]
    steps: int
    size: tuple[float, float] = (4.2, 5.0)  # height and width, in inches
    frames: int = 50  # at most
    seconds: float = 5

    def gif(self) -> bytes:
        steps = np.unique(np.linspace(0, self.steps, self.frames + 1).round().astype(int)).tolist()
        with new_figure(*self.size) as figure:
            figure.set_dpi(110)
            canvas, show = FigureCanvasAgg(figure), self.draw(figure)
            clock = figure.suptitle(f"Step {self.steps} of {self.steps}")
            canvas.draw()
            palette = _photograph(canvas).quantize(128, Image.Quantize.FASTOCTREE)

            # What stands still is drawn once, and each frame adds what moves.
            for artist in [*show(self.steps), clock]:
                artist.set_animated(True)
            canvas.draw()
            background, frames = canvas.copy_from_bbox(figure.bbox), []
            for step in steps:
                canvas.restore_region(background)
                clock.set_text(f"Step {step} of {self.steps}")
                for artist in [*show(step), clock]:
                    figure.draw_artist(artist)
                frame = _photograph(canvas)
                frames.append(frame.quantize(palette=palette, dither=Image.Dither.NONE))
        moves, file = len(frames) - 1, io.BytesIO()
        times = [int(1000 * self.seconds / max(moves, 1))] * moves + [PAUSE_MS]
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=times, loop=0)
        return file.getvalue()


def redrawn(paint: Callable[[Figure, int], object], steps: int) -> Callable[[Figure], Show]:
    """Make a replay's `draw` from a function that paints a trial up to a step, on new axes."""

    def draw(figure: Figure) -> Show:
        def show(step: int) -> list[Artist]:
            places = [axes.get_position(original=True) for axes in figure.axes]
            for axes in figure.axes:
                figure.delaxes(axes)
            paint(figure, step)
            for axes, place in zip(figure.axes, places, strict=False):
                axes.set_position(place)  # so that the layout is computed only once
            return list(figure.axes)

        paint(figure, steps)
        return show

    return draw


def _photograph(canvas: FigureCanvasAgg) -> Image.Image:
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
