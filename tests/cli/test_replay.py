import numpy as np
from PIL import Image, ImageSequence

from mtevo_jax.worlds.grid.drawing import strokes
from tests.support.samples import CASES

CASE = CASES / "both-terraced-9x31"
REPLAY = ["replay", CASE / "network.json", CASE / "scenario.json", "--task", "both"]


def test_it_draws_and_animates_and_overwrites_only_when_told(mtevo, tmp_path):
    assert mtevo(*REPLAY).returncode == 0
    with Image.open("replay.png") as still, Image.open("replay.gif") as animation:
        assert still.width > still.height
        frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(animation)]
    assert len(frames) == 21
    below_the_clock = [(frame != frames[0])[30:].any(axis=2).sum() for frame in frames]
    assert 0 < below_the_clock[2] < below_the_clock[-1]

    (tmp_path / "mine.svg").write_text("precious")
    assert "mine.svg exists" in mtevo(*REPLAY, "--out", "mine.svg").stderr
    assert (tmp_path / "mine.svg").read_text() == "precious"
    assert mtevo(*REPLAY, "--out", "mine.svg", "--overwrite").returncode == 0
    assert "<svg" in (tmp_path / "mine.svg").read_text()


def test_an_unknown_format_is_refused(mtevo):
    done = mtevo(*REPLAY, "--out", "film.mp4")
    assert done.returncode == 2
    assert ".gif, .png, .svg, .pdf" in done.stderr


def test_a_step_over_the_edge_leaves_on_one_side_and_enters_on_the_other():
    halves = strokes(np.array([[[0, 4], [2, 0]]]), (3, 5))[0, 0]
    assert halves.tolist() == [[[0, 4], [-0.5, 4.5]], [[2.5, -0.5], [2, 0]]]


def test_a_forager_is_replayed_on_a_fresh_trial(mtevo):
    assert mtevo("replay", CASES / "seeker.json", "--seed", 3).returncode == 0
    with Image.open("replay.gif") as animation:
        assert animation.n_frames == 101
