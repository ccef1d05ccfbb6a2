"""Read a greyscale PNG picture at its full depth."""

import io
from pathlib import Path

import numpy as np
from jaxtyping import Int64

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_bytes
from mtevo_jax.inputs.map_tables import check_sides

Shades = Int64[np.ndarray, "rows columns"]
Samples = Int64[np.ndarray, "rows columns channels"]

# The bytes of a PNG file that give its bits per sample and its colour type, and those types.
DEPTH, COLOUR_TYPE = 24, 25
GREY, RGB, GREY_ALPHA = 0, 2, 4


def read_picture(path: Path, longest_side: int) -> tuple[Shades, int]:
    """Each pixel's shade, from 0 for black, and the shade of white."""
    from PIL import Image

    raw = read_bytes(path)
    try:
        with Image.open(io.BytesIO(raw), formats=["PNG"]) as image:
            check_sides(path, image.size[::-1], longest_side)
            depth, colour_type = raw[DEPTH], raw[COLOUR_TYPE]
            transparent = image.info.get("transparency")
            if colour_type == GREY and depth in (2, 4) and transparent is not None:
                # Pillow stretches such shades to 8 bits, but not the one that is transparent.
                image.info["transparency"] = transparent * 255 // (2**depth - 1)
            samples = _deep_samples(raw) if depth == 16 else np.array(image.convert("RGBA"), int)
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise InputError(f"{path}: not a PNG picture, or a damaged one.") from None

    white = 2**16 - 1 if depth == 16 else 255
    has_alpha = samples.shape[2] in (2, 4)
    colours = samples[..., :-1] if has_alpha else samples
    is_clear = samples[..., -1] < white if has_alpha else (colours == transparent).all(axis=2)
    for fault, wrong, mend in (
        ("transparent, so its cell is missing", is_clear, "Fill it in"),
        ("in colour", np.ptp(colours, axis=2) > 0, "Make it grey"),
    ):
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"{path}: the pixel at row {row + 1}, column {column + 1} is {fault}. {mend}, and "
                "save the picture in opaque greyscale."
            )
    return colours[..., 0], white


def _deep_samples(raw: bytes) -> Samples:
    """Of a 16-bit picture. Left to itself, Pillow keeps only the high bytes of several channels."""
    if raw[COLOUR_TYPE] == GREY:
        return _decoded(raw, "I;16B")[..., None]
    if raw[COLOUR_TYPE] == GREY_ALPHA:
        four_bytes = _decoded(raw, "RGBA")
        return four_bytes[..., ::2] * 256 + four_bytes[..., 1::2]
    # Read as little-endian, a sample gives its other byte.
    mode = "RGB" if raw[COLOUR_TYPE] == RGB else "RGBA"
    return _decoded(raw, f"{mode};16B") * 256 + _decoded(raw, f"{mode};16L")


def _decoded(raw: bytes, raw_mode: str) -> Int64[np.ndarray, "rows columns *channels"]:
    from PIL import Image

    with Image.open(io.BytesIO(raw), formats=["PNG"]) as image:
        image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
        image.load()
        return np.array(image, int)
