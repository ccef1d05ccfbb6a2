import importlib

import pytest

from tests.support.samples import ROOT

pytestmark = pytest.mark.slow


def test_xor_is_solved_in_at_least_95_of_100_runs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    generations = importlib.import_module("xor").ours(runs=100, seed=0)
    assert sum(1 <= count <= 150 for count in generations) >= 95
    assert 1 not in generations  # it takes a hidden node, which no first genome has
