"""Read a map, a rectangle of numbers, from a CSV, NumPy or PNG file."""

import io
from pathlib import Path

import numpy as np

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_bytes
from mtevo_jax.inputs.map_tables import Raster, check_sides, read_map_table

SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".png")


def read_raster(path: Path, longest_side: int, *, flags: bool = False) -> Raster:
    """With `flags` the map is of 0 and 1, and a picture's dark pixels are the 1s."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path}: a map's name should end in {', '.join(SUFFIXES)}.")
    if suffix == ".png":
        cells = _picture(path, longest_side)
        cells = (cells < 0.5).astype(float) if flags else cells
    elif suffix == ".npy":
        cells = _array(path, longest_side)
    else:
        cells = read_map_table(path, longest_side, flags)
    wrong = ~np.isin(cells, (0, 1)) if flags else ~np.isfinite(cells)
    for row, column in np.argwhere(wrong)[:1]:
        raise InputError(
            f"{path}: the map's row {row + 1}, column {column + 1} is {cells[row, column]:g}, but "
            f"should be {'0 or 1' if flags else 'a finite number'}."
        )
    return cells


def _array(path: Path, longest_side: int) -> Raster:
    try:
        # Mapped, so that a false size in its header allocates nothing.
        cells = np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: not an array of numbers from numpy.save: {error}") from None
    if cells.dtype.kind not in "biuf":
        raise InputError(f"{path}: it holds {cells.dtype}, but a map holds real numbers.")
    check_sides(path, cells.shape, longest_side)
    return np.array(cells, float)


def _picture(path: Path, longest_side: int) -> Raster:
    """Black is 0 and white is 1."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(read_bytes(path)), formats=["PNG"]) as image:
            check_sides(path, image.size[::-1], longest_side)
            if image.mode.startswith("I"):
                return np.array(image, float) / (2**16 - 1)
            pixels = np.array(image.convert("RGBA"), float) / 255
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise InputError(f"{path}: not a PNG picture, or a damaged one.") from None
    for fault, wrong in (
        ("in colour", np.ptp(pixels[..., :3], axis=2) > 0),
        ("transparent", pixels[..., 3] < 1),
    ):
        for row, column in np.argwhere(wrong)[:1]:
            raise InputError(
                f"{path}: the pixel at row {row + 1}, column {column + 1} is {fault}. Save the "
                "picture in opaque greyscale."
            )
    return pixels[..., 0]
