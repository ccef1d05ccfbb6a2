"""A dry run's timing of a batch, against a clock that only generations advance."""

from types import SimpleNamespace

import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.runner import timing, training
from mtevo_jax.runner.devices import this_cpu
from tests.support.studies import batches_of

STUDY = {"world": "foraging", "replicates": 1, "generations": 400, "arena": {"steps": 2}}


@pytest.mark.parametrize("slowing", [0, 0.01])
@pytest.mark.parametrize("compiling", [0, 30])
def test_the_start_of_a_run_gives_its_whole_time(slowing, compiling, monkeypatch):
    """Each generation may be slower than the last, and the fifth may be compiled once."""

    def seconds(generation):
        return 0.2 * (1 + slowing * generation)

    def end_chunk(self, *arguments):
        real(self, *arguments)
        generation = self.position.generation
        spent.append(seconds(generation) + once.pop(generation, 0))

    spent, once, real = [], {5: compiling}, training.Training.end_chunk
    monkeypatch.setattr(training.Training, "end_chunk", end_chunk)
    monkeypatch.setattr(training, "CHUNK_SECONDS", 0)  # so that a chunk is one generation
    monkeypatch.setattr(timing, "time", SimpleNamespace(monotonic=lambda: sum(spent)))
    (batch,) = batches_of(load_study(STUDY), this_cpu())
    found = timing.time_batch(batch, 0, keeps_programs=True)
    assert found.running == pytest.approx(sum(map(seconds, range(1, 401))), rel=0.03)
    assert found.compiling == pytest.approx(compiling, abs=1e-6)
    assert len(spent) < 70


def test_a_chunk_that_was_compiled_again_is_no_trend():
    assert timing.rate_of_slowing({1: 2.0, 2: 2.0, 3: 2.0, 4: 2.0, 5: 30.0}) == 0
    assert timing.rate_of_slowing({1: 2.0, 2: 30.0}) == 0
    assert timing.rate_of_slowing({0: 2.0, 1: 3.0, 2: 30.0, 3: 5.0, 4: 6.0}) == 0.5
