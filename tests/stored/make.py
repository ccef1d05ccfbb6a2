"""Store folders of the current format, under this JAX: python -m tests.stored.make"""

import contextlib

import jax

from mtevo_jax.api.loading import load_study
from mtevo_jax.results.manifest import FORMAT_VERSION
from mtevo_jax.runner import batches, training, workers
from tests.support.studies import STORED, Here, stopping_after

if __name__ == "__main__":
    batches.JOB_SECONDS = training.CHUNK_SECONDS = batches.WORK_TO_SAVING = 0
    workers.BRIEF_SECONDS = 0
    home, own = f"format-{FORMAT_VERSION}", STORED / "own-code"
    # Each study's folder, and the jobs after which its second run is under way.
    studies = {
        STORED / "grid.toml": (STORED / home / f"grid-jax-{jax.__version__}", 27 + 17),
        STORED / "foraging.toml": (STORED / home / f"foraging-jax-{jax.__version__}", 14 + 6),
        own / "problem.toml": (own / home / "problem", 40 + 20),
    }
    for study, (folder, count) in studies.items():
        folder.mkdir(parents=True)
        with contextlib.suppress(KeyboardInterrupt):
            Here(stopping_after(count), batch_size=1).run_study(load_study(study), folder)
        (folder / ".lock").unlink(missing_ok=True)
    for study in (STORED / "last-states").glob("*.toml"):
        Here().run_study(load_study(study), folder := study.parent / home / study.stem)
        (folder / ".lock").unlink(missing_ok=True)
