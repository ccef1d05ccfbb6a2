"""`manifest.json`: what a folder's results are of, and what made them."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mtevo_jax import __version__
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.validation import validate

FORMAT_VERSION = 1
LIBRARIES = ("jax", "jaxlib", "numpy")


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    study: dict[str, Any]
    versions: dict[str, str]
    device: str
    chosen: dict[str, int] = {}  # the conditions that the second phase follows up, and their ranks

    @classmethod
    def load(cls, path: Path) -> "Manifest":
        data = read_json(path, limit_mb=2048)  # it holds every condition's own scenario
        found = data.get("format_version") if isinstance(data, dict) else None
        if not isinstance(found, int):
            raise InputError(f"{path}: not the manifest of a results folder.")
        if found > FORMAT_VERSION:
            raise InputError(
                f"{path}: format version {found} is newer than this mtevo-jax reads "
                f"({FORMAT_VERSION}). Upgrade mtevo-jax."
            )
        return validate(cls, data, str(path))

    def to_json(self) -> str:
        return json.dumps(self.model_dump(), indent=1) + "\n"


def current_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in LIBRARIES}
    return {"mtevo-jax": __version__, "python": platform.python_version(), **libraries}
