"""Run studies in this process, where a test can watch and disturb each turn."""

from concurrent.futures import Executor, Future
from contextlib import nullcontext
from importlib.util import find_spec

import pandas as pd
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.registry import PRESETS
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner.devices import Device
from mtevo_jax.runner.phases import run_study
from mtevo_jax.runner.turns import Turn, take_turn
from tests.support.samples import ROOT, read

STORED = ROOT / "tests" / "stored"
needs_evosax = pytest.mark.skipif(find_spec("evosax") is None, reason="evosax is not installed")
EVERY_PRESET = [
    pytest.param(name, marks=[needs_evosax] if "evosax" in path.read_text() else [])
    for name, path in PRESETS.items()
]


class Here(Executor):
    """A backend, its executor and the watcher. `do` is called with each turn."""

    def __init__(self, do=take_turn, batch_size=None):
        class Sized(Device):
            def batch_size(self, condition, runs):
                return batch_size or super().batch_size(condition, runs)

        self.device, self.do, self.turns, self.said = Sized("cpu", "cpu", 2**34), do, [], []

    def run(self, study, path):
        run_study(study, ResultsFolder(path), self, self)
        return self

    def workers(self, bytes_each=0, overlap=False):
        return 1

    def executor(self, workers):
        return nullcontext(self)

    def submit(self, run_under, settings, platform, task):
        future, is_turn = Future(), task.func is take_turn
        self.turns += task.args[:is_turn]
        try:
            future.set_result(self.do(task.args[0]) if is_turn else task())
        except BaseException as error:
            future.set_exception(error)
        return future

    def begin(self, **counts):
        self.counts, self.cost = counts, 0

    def advance(self, *, cost, runs):
        self.cost += cost

    def say(self, text):
        self.said.append(text)


def stopping_after(count):
    turns = iter(range(count))

    def do(turn):
        if next(turns, None) is None:
            raise KeyboardInterrupt
        return take_turn(turn)

    return do


def condition_of(**keys):
    """One condition, from a study file's keys."""
    return load_study({"name": "test", "replicates": 1} | keys).conditions[0]


def train(batch, seed):
    return take_turn(Turn(batch, seed, seconds=1e9)).finished


def assert_same_results(one, other):
    assert (one / "runs.csv").read_bytes() == (other / "runs.csv").read_bytes()
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(folder / "history") for folder in (one, other)), check_exact=True
    )
    for path in (
        pd.read_csv(one / "runs.csv").filter(["champion", "archive", "ends"]).stack().dropna()
    ):
        assert_same_file(one / path, other / path)


def assert_same_file(one, other):
    """A network's file from before format 4 lacks the keys that say what its ports are."""
    if one.stem.endswith("champion") and len({"senses" in read(f) for f in (one, other)}) == 2:
        added = dict.fromkeys(["world", "senses", "actions"])
        assert read(one) | added == read(other) | added
    else:
        assert one.read_bytes() == other.read_bytes()
