"""Places that cannot be written to, and file systems without locks."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.folder import ResultsFolder
from tests.support.samples import CASES
from tests.support.studies import STORED

RUN = ["run", STORED / "grid.toml", "--no-report"]
COMMANDS = {
    "run": [*RUN, "--out", "{}/sub"],
    "dry run": [*RUN, "--dry-run", "--out", "{}/sub"],
    "draw": ["draw", CASES / "both/scenario.json", "--out", "{}/a.png"],
    "replay": ["replay", CASES / "seeker.json", "--out", "{}/deeper/a.gif"],
    "init": ["init", "--out", "{}/a.toml"],
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ("afile", "afile is a file, not a folder"),
        ("barred", "barred is read-only"),
        ("dangling", "dangling does not lead to a folder"),
        ("x" * 300, "File name too long"),
    ],
    ids=["file", "read-only", "broken link", "long name"],
)
def test_a_place_that_takes_no_file_is_refused_before_any_work(
    mtevo, tmp_path, monkeypatch, command, place, cause
):
    (tmp_path / "afile").touch()
    (tmp_path / "barred").mkdir()
    (tmp_path / "dangling").symlink_to("nowhere")
    # Permissions would not stop a test that runs as root.
    monkeypatch.setattr(os, "access", lambda path, mode: str(path) != "barred")
    done = mtevo(*(str(word).format(place) for word in COMMANDS[command]))
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "To resume" not in done.stderr


def test_the_default_folder_and_a_folders_parts_are_checked_too(mtevo, tmp_path):
    (tmp_path / "results").touch()
    assert "results is a file, not a folder" in mtevo(*RUN, "--dry-run").stderr
    (tmp_path / "out").mkdir()
    (tmp_path / "out/history").touch()
    assert "out/history is a file, not a folder" in mtevo(*RUN, "--out", "out").stderr


def test_a_folder_is_not_overwritten_by_a_picture(mtevo, tmp_path):
    (tmp_path / "a.png").mkdir()
    done = mtevo("draw", CASES / "both/scenario.json", "--out", "a.png", "--overwrite")
    assert (done.returncode, "a.png is a folder" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("target", "error", "said"),
    [
        ("os.fsync", errno.ENOSPC, "cannot write to out/manifest.json: No space left on device."),
        ("loky.ProcessPoolExecutor", errno.EMFILE, "stopped: [Errno 24] Too many open files."),
    ],
)
def test_only_a_failed_write_is_called_one(mtevo, monkeypatch, target, error, said):
    def fail(*arguments, **options):
        raise OSError(error, os.strerror(error))

    monkeypatch.setattr(target, fail)
    assert said in mtevo(*RUN, "--out", "out").returncode  # `sys.exit` prints it, and exits 1


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def without_locks(request, monkeypatch):
    def flock(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_without_locks_a_folder_is_still_held_and_set_free(without_locks, tmp_path):
    (tmp_path / ".lock").touch()  # as in a folder that was copied from elsewhere
    folder = ResultsFolder(tmp_path)
    held = f"in use by process {os.getpid()} on .*delete {tmp_path / '.holder'}"
    for _ in range(2):
        with folder.locked(), pytest.raises(InputError, match=held), folder.locked():
            pass


@pytest.mark.parametrize("without_locks", [errno.ENOSYS], indirect=True)
def test_without_locks_a_killed_holder_is_replaced_here_and_named_elsewhere(
    without_locks, tmp_path
):
    marker = tmp_path / ".holder"
    script = "import filelock, os, sys\nlock = filelock.MarkerSoftFileLock(sys.argv[1])\n"
    subprocess.run(
        [sys.executable, "-c", script + "lock.acquire(); os._exit(0)", marker], check=True
    )
    left = marker.read_text()
    with ResultsFolder(tmp_path).locked():
        assert marker.read_text() != left

    marker.write_text(left.replace(os.uname().nodename, "node17"))
    with pytest.raises(InputError, match=r"on node17\. If that has ended, delete"):
        ResultsFolder(tmp_path).locked().__enter__()
