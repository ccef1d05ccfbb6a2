"""A drawing as the bytes of a picture's file."""

import io
from collections.abc import Callable
from typing import Any

STILLS = (".png", ".svg", ".pdf")


def still(draw: Callable[[Any], object], size: tuple[float, float], suffix: str) -> bytes:
    from mtevo_jax.report.style import new_figure  # bad input need not wait for this

    with new_figure(*size) as figure:
        draw(figure)
        figure.savefig(file := io.BytesIO(), format=suffix[1:])
    return file.getvalue()
