"""Which of a folder's runs are shorter than its study now asks for."""

from collections.abc import Mapping

from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.results.run import RunName


def stopped_runs(
    folder: ResultsFolder, manifest: Manifest, lengths: Mapping[str, int] | None = None
) -> dict[RunName, int]:
    """The finished runs that are still to be carried on, each with its last stage's length.

    `lengths` are those that a command asks for. By default they are the manifest's.
    """
    if not (lengths or manifest.first_lengths):
        return {}
    stored = manifest.lengths
    wanted, first = stored | dict(lengths or {}), stored | manifest.first_lengths
    stopped = {}
    for run in folder.runs_begun(name for name in first if first[name] < wanted[name]):
        if record := folder.record(*run):
            length = first[run[0]] if record.generations is None else record.generations
            if length < wanted[run[0]]:
                stopped[run] = length
    return stopped
