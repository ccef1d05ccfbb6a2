"""`mtevo run`."""

from pathlib import Path

from mtevo_jax.cli.failures import plain_failures
from mtevo_jax.cli.progress import ProgressDisplay
from mtevo_jax.cli.summary import summary_table
from mtevo_jax.presets.catalogue import load_study
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.continuation import default_folder
from mtevo_jax.study.devices import Device, find_device
from mtevo_jax.study.runner import run_study


def run_command(
    name_or_path: str,
    out: Path | None,
    replicates: int | None,
    generations: int | None,
    seed: int | None,
    only: list[str] | None,
    workers: int | None,
    device_choice: str,
) -> tuple[ResultsFolder, Device]:
    study = load_study(name_or_path)
    if only:
        names = {condition.name for condition in study.conditions}  # a name may hold a comma
        only = [name for text in only for name in ([text] if text in names else text.split(","))]
    study = study.adjusted(
        replicates=replicates, generations=generations, seed=seed, only=only or None
    )
    folder = ResultsFolder(out) if out else default_folder(study, Path("results"))
    device = find_device(device_choice)

    with plain_failures(folder), ProgressDisplay(study.name, device.description) as display:
        rows = run_study(study, folder, device, workers, display, second_phase=not only)
    print(summary_table(rows, study.headline))
    print(f"\nResults: {folder.path}", flush=True)
    return folder, device
