"""Make the README's animation, `robots.gif`, from the champions of four presets.

It needs the extra `mujoco`, and takes about five minutes. The runs are kept in `results/animation`.
"""

import json
import subprocess
import sys
from pathlib import Path

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, ImageOps

import mtevo_jax as mt

PANELS = {
    "A MuJoCo robot": ("locomotion", "half-cheetah"),
    "A swarm that gathers": ("aggregation", "infrared"),
    "A deceptive maze": ("deceptive-maze", "hard-novelty"),
    "A forager": ("reality-gap", "clean"),
}
SIDE, TITLE, FRAMES, MS = 220, 28, 50, 110
CLOCK = 0.06  # the share of a replay's height that its count of steps takes


def frames_of(preset: str, condition: str) -> list[Image.Image]:
    """The replay of the first replicate's champion, cropped to its drawing."""
    folder = Path("results/animation", preset)
    runs = mt.run_study(preset, folder, only=condition, replicates=1, report=False).runs
    network = json.loads((folder / runs.champion[0]).read_text())
    if preset == "locomotion":  # a whole trial has too few frames to show the gait
        network |= {"robot": network["robot"] | {"steps": 100}, "seed": 0}
    (folder / "shown.json").write_text(json.dumps(network))
    replay = ["replay", folder / "shown.json", "--out", folder / "trial.gif", "--overwrite"]
    subprocess.run([sys.executable, "-m", "mtevo_jax", *replay], check=True)
    frames = []
    with Image.open(folder / "trial.gif") as gif:
        for number in range(FRAMES + 1):
            gif.seek(round(number * (gif.n_frames - 1) / FRAMES))
            frames.append(gif.convert("RGB").crop((0, CLOCK * gif.height, *gif.size)))
    box = ImageOps.invert(frames[-1]).point(lambda shade: 255 * (shade > 16)).getbbox()
    return [ImageOps.pad(f.crop(box), (SIDE - 12,) * 2, Image.LANCZOS, "white") for f in frames]


def main() -> None:
    font = ImageFont.truetype(findfont("DejaVu Sans"), 15)
    sheets = [
        Image.new("RGB", (len(PANELS) * SIDE, TITLE + SIDE), "white") for _ in range(FRAMES + 1)
    ]
    for number, (title, source) in enumerate(PANELS.items()):
        for sheet, frame in zip(sheets, frames_of(*source), strict=True):
            sheet.paste(frame, (number * SIDE + 6, TITLE))
            ImageDraw.Draw(sheet).text(((number + 0.5) * SIDE, 14), title, "black", font, "mm")
    palette = sheets[-1].quantize(96, Image.Quantize.FASTOCTREE)
    first, *rest = (sheet.quantize(palette=palette, dither=Image.Dither.NONE) for sheet in sheets)
    times = [MS] * FRAMES + [1200]
    path = Path(__file__).with_name("robots.gif")
    first.save(path, save_all=True, append_images=rest, duration=times, loop=0, optimize=True)


if __name__ == "__main__":
    main()
