"""Store folders of the current format, under this JAX: python -m tests.stored.make"""

import contextlib

import jax

from mtevo_jax.api.loading import load_study
from mtevo_jax.results.manifest import FORMAT_VERSION
from mtevo_jax.runner import schedule, training, turns
from mtevo_jax.study import condition
from tests.support.studies import STORED, Here, stopping_after

if __name__ == "__main__":
    turns.TURN_SECONDS = training.CHUNK_SECONDS = schedule.WORK_TO_SAVING = 0
    schedule.BRIEF_SECONDS = 0
    home, own = f"format-{FORMAT_VERSION}", STORED / "own-code"
    # Each study's folder, and the turns after which its second run is under way.
    studies = {
        STORED / "grid.toml": (STORED / home / f"grid-jax-{jax.__version__}", 27 + 17),
        STORED / "foraging.toml": (STORED / home / f"foraging-jax-{jax.__version__}", 14 + 6),
        own / "problem.toml": (own / home / "problem", 40 + 20),
    }
    for study, (folder, count) in studies.items():
        folder.mkdir(parents=True)
        with contextlib.suppress(KeyboardInterrupt):
            Here(stopping_after(count), batch_size=1).run(load_study(study), folder)
        (folder / ".lock").unlink(missing_ok=True)
    condition.WORK_TO_STORING = 0
    for study in (STORED / "last-states").glob("*.toml"):
        Here().run(load_study(study), folder := study.parent / home / study.stem)
        (folder / ".lock").unlink(missing_ok=True)
