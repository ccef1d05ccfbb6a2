import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings
from jaxtyping import install_import_hook

# Check the annotated shapes of the array code. Pydantic checks the rest of the package.
GRID = ["arena", "circuit", "generators", "packed", "readable", "revisits", "senses", "tasks"]
ARRAY_CODE = [
    "core",
    "threshold",
    "ga",
    "engine",
    "analysis",
    *(f"grid.{module}" for module in GRID),
]
install_import_hook([f"mtevo_jax.{name}" for name in ARRAY_CODE], "beartype.beartype")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory):
    """Let the processes that tests start reuse each other's compiled programs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
        yield


@pytest.fixture
def mtevo(monkeypatch, capsys, tmp_path):
    """Call the command in this process, from an empty folder. Gives (exit code, stdout, stderr)."""
    from mtevo_jax.cli.app import main

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["mtevo", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return subprocess.CompletedProcess(arguments, stop.value.code, printed.out, printed.err)

    return call
