"""Record an animation as a GIF."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from mtevo_jax.report.style import new_figure

PAUSE_MS = 1500

# Moves a drawing to a step, and gives the artists that changed.
Show = Callable[[int], list[Artist]]


def record_gif(
    draw: Callable[[Figure], Show], size: tuple[float, float], steps: Sequence[int], seconds: float
) -> bytes:
    """`draw` leaves the figure at the last step. `size` is its height and width in inches."""
    with new_figure(*size) as figure:
        figure.set_dpi(110)
        canvas, show = FigureCanvasAgg(figure), draw(figure)
        clock = figure.suptitle(f"Step {steps[-1]} of {steps[-1]}")
        canvas.draw()
        palette = _photograph(canvas).quantize(128, Image.Quantize.FASTOCTREE)
        # What stands still is drawn once; each frame adds only what moves.
        for artist in [*show(steps[-1]), clock]:
            artist.set_animated(True)
        canvas.draw()
        background, frames = canvas.copy_from_bbox(figure.bbox), []
        for step in steps:
            canvas.restore_region(background)
            clock.set_text(f"Step {step} of {steps[-1]}")
            for artist in [*show(step), clock]:
                figure.draw_artist(artist)
            frames.append(_photograph(canvas).quantize(palette=palette, dither=Image.Dither.NONE))

    return as_gif(frames, seconds)


def as_gif(frames: Sequence[Image.Image], seconds: float) -> bytes:
    """It pauses on the last frame."""
    moves, file = len(frames) - 1, io.BytesIO()
    durations = [int(1000 * seconds / moves)] * moves + [PAUSE_MS]
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return file.getvalue()


def _photograph(canvas: FigureCanvasAgg) -> Image.Image:
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
