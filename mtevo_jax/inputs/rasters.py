"""Read a map, a rectangle of numbers, from a CSV, NumPy or PNG file."""

from pathlib import Path

import numpy as np

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.map_tables import Raster, check_sides, read_map_table
from mtevo_jax.inputs.notices import note_reading
from mtevo_jax.inputs.pictures import read_picture

SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".png")

# What GIS tools, netCDF and NumPy's masked arrays put in a missing cell. Files round the huge ones.
WHOLE_MARKERS = (9999, 99999, 999999, 2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1)
HUGE_MARKERS = (1e20, 1e30, 9.97e36, 1e38, 1.7e38, 3.4e38)
MARKER_DISTANCE = 0.1  # from every other height, as a share of their span


def read_raster(path: Path, longest_side: int, *, flags: bool = False) -> Raster:
    """With `flags` the map is of 0 and 1, and a picture's dark pixels are the 1s."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path}: a map's name should end in {', '.join(SUFFIXES)}.")
    passed_over: list[str] = []
    if suffix == ".png":
        cells = _picture(path, longest_side, flags)
    elif suffix == ".npy":
        cells = _array(path, longest_side)
    else:
        cells, passed_over = read_map_table(path, longest_side, flags)
    wrong = ~np.isin(cells, (0, 1)) if flags else ~np.isfinite(cells)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"{path}: the map's row {row + 1}, column {column + 1} is {cells[row, column]:g}, but "
            f"should be {'0 or 1' if flags else 'a finite number'}."
        )
    refuse_markers(cells, str(path))
    note_reading(path, f"{cells.shape[0]:,} rows and {cells.shape[1]:,} columns", passed_over)
    return cells


def refuse_markers(heights: Raster, source: str) -> None:
    """Refuse a customary mark of a missing cell, unless other heights lie near it."""
    wholes = np.trunc(heights)  # so that -9999.9 counts too
    is_marker = (wholes == -999) | np.isin(np.abs(wholes), WHOLE_MARKERS)
    for marker in HUGE_MARKERS:
        is_marker |= np.abs(np.abs(heights) - marker) < 0.01 * marker
    others = heights[~is_marker]
    if not is_marker.any() or not others.size:
        return
    low, high = others.min(), others.max()
    distance = MARKER_DISTANCE * high - MARKER_DISTANCE * low
    missing = is_marker & ((heights < low - distance) | (heights > high + distance))
    if missing.any():
        row, column = np.argwhere(missing)[0]
        raise InputError(
            f"{source}: the map's row {row + 1}, column {column + 1} is {heights[row, column]:g}, "
            f"which usually marks a missing cell; the other heights are from {low:g} to {high:g}. "
            "Fill the missing cells, or crop them away. If it is a height, rescale the map."
        )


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


def _picture(path: Path, longest_side: int, flags: bool) -> Raster:
    """As heights, black is 0 and white is 1."""
    shades, white = read_picture(path, longest_side)
    if not flags:
        return shades / white
    is_dark = shades < white / 2
    if is_dark.all() or (not is_dark.any() and np.ptp(shades)):
        raise InputError(
            f"{path}: its pixels are from {shades.min()} to {shades.max()}, and white is {white}. "
            f"Those darker than half are dangerous, so {'every' if is_dark.all() else 'no'} cell "
            "would be. Paint danger black and the rest white."
        )
    return is_dark.astype(float)
