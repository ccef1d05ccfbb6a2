import re
from pathlib import Path

import jax
import pytest

from mtevo_jax.kernel import fusing

pytestmark = pytest.mark.newest

SOURCE = """
import jax
import mtevo_jax as mt

@mt.pytree
class RunnerUp:
    deterministic = True

    def init(self, key):
        return None

    def evaluate(self, key, genomes, state):
        score = mt.fuse(lambda one: jax.numpy.linalg.qr(one[None])[1].sum())
        return mt.Scores(jax.vmap(score)(genomes)), None

ga = mt.vector_ga(3)
"""


@pytest.mark.slow
def test_it_reports_the_machine_and_names_what_falls_back(mtevo, tmp_path):
    (tmp_path / "task.py").write_text(SOURCE)
    (tmp_path / "s.toml").write_text(
        "world = 'own'\nevolver = 'task.py:ga'\ntasks.task = 'task.py:RunnerUp'"
    )
    done = mtevo("doctor", "s.toml")
    assert done.returncode == 0
    assert re.search(rf"Versions: .*jax {jax.__version__}.*LLVM \d+", done.stdout)
    assert re.search(r"Memory: +[\d.]+ GB usable", done.stdout)
    assert re.search(r"CPU: +\w+.*\nVectors: +\w+.*\nGPU: ", done.stdout)
    assert (
        len(re.findall(r"compiles, and agrees with vmap; [\d.,]+ million steps", done.stdout)) == 2
    )
    assert re.search("Study: .* runs as plain vmap.* qr", done.stdout)
    assert str(Path.home()) not in done.stdout


def test_it_fails_where_kernels_do(mtevo, monkeypatch):
    monkeypatch.setattr(fusing, "check_launch", lambda *_: "a test gave wrong results")
    done = mtevo("doctor")
    assert (done.returncode, "FAILS: a test gave wrong results" in done.stdout) == (1, True)
    assert mtevo("doctor", "no-such-study").returncode == 2
