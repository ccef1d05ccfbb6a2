import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.maps import read_map

SHADES = np.array([[780, 800, 1023], [1024, 1200, 900], [781, 1100, 65535]])
OPAQUE = np.full((3, 3), 65535)
DANGER = np.eye(3, dtype=np.uint8)


def write_png(path, channels, transparent=None):
    """Pillow writes 16 bits only for one channel. Each row is stored less the one above it."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[len(channels)]
    rows = np.dstack(channels).astype(">u2").reshape(3, -1).view(np.uint8)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 3, 3, 16, colour_type, 0, 0, 0))
        + (chunk(b"tRNS", struct.pack(">H", transparent) * len(channels)) if transparent else b"")
        + chunk(b"IDAT", zlib.compress(filtered.tobytes()))
        + chunk(b"IEND", b"")
    )
    return path


@pytest.mark.parametrize(
    "channels", [[SHADES], [SHADES, OPAQUE], [SHADES] * 3, [SHADES, SHADES, SHADES, OPAQUE]]
)
def test_sixteen_bits_are_kept_in_every_kind_of_picture(tmp_path, channels):
    heights = read_map(write_png(tmp_path / "p.png", channels), 50)
    np.testing.assert_array_equal(heights, SHADES / 65535)


@pytest.mark.parametrize(
    ("channels", "transparent", "cause"),
    [
        ([SHADES], 1200, "row 2, column 2 is transparent"),
        ([SHADES] * 3, 1200, "row 2, column 2 is transparent"),
        ([SHADES, OPAQUE - DANGER], None, "row 1, column 1 is transparent"),
        ([SHADES, SHADES, SHADES - DANGER], None, "row 1, column 1 is in colour"),
    ],
)
def test_a_fault_in_the_low_bits_is_seen(tmp_path, channels, transparent, cause):
    with pytest.raises(InputError, match=cause):
        read_map(write_png(tmp_path / "p.png", channels, transparent), 50)


def test_a_transparent_shade_that_no_pixel_has_is_harmless(tmp_path):
    heights = read_map(write_png(tmp_path / "p.png", [SHADES], transparent=7), 50)
    np.testing.assert_array_equal(heights, SHADES / 65535)


def test_a_picture_that_is_cut_short_is_refused(tmp_path):
    path = write_png(tmp_path / "p.png", [SHADES] * 3)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="or a damaged one"):
        read_map(path, 50)


@pytest.mark.parametrize(
    ("shades", "cause"),
    [
        (DANGER, "from 0 to 1, and white is 255. Those darker than half are dangerous, so every"),
        (255 - 127 * DANGER, "from 128 to 255, .* so no cell would be"),
    ],
)
def test_a_danger_picture_needs_shades_on_both_sides_of_half(tmp_path, shades, cause):
    Image.fromarray(shades).save(tmp_path / "p.png")
    with pytest.raises(InputError, match=cause):
        read_map(tmp_path / "p.png", 50, flags=True)


@pytest.mark.parametrize("danger", [DANGER, 0 * DANGER])
def test_black_is_dangerous_and_white_is_safe(tmp_path, danger):
    Image.fromarray(danger == 0).save(tmp_path / "p.png")
    np.testing.assert_array_equal(read_map(tmp_path / "p.png", 50, flags=True), danger)
