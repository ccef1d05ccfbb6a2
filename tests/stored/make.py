"""Store folders of the current format, under this JAX: python -m tests.stored.make"""

import contextlib

import jax

from mtevo_jax.presets.catalogue import load_study
from mtevo_jax.results.manifest import FORMAT_VERSION
from mtevo_jax.study import schedule, training, turns
from tests.support.studies import STORED, Here, stopping_after

if __name__ == "__main__":
    turns.TURN_SECONDS = training.CHUNK_SECONDS = schedule.WORK_TO_SAVING = 0
    schedule.BRIEF_SECONDS = 0
    for world, count in {"grid": 27 + 17, "foraging": 14 + 6}.items():
        folder = STORED / f"format-{FORMAT_VERSION}" / f"{world}-jax-{jax.__version__}"
        folder.mkdir(parents=True)
        with contextlib.suppress(KeyboardInterrupt):
            Here(stopping_after(count), batch_size=1).run(
                load_study(STORED / f"{world}.toml"), folder
            )
        (folder / ".lock").unlink(missing_ok=True)
