"""`manifest.json`: what a folder's results are of, and what made them."""

import json
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mtevo_jax import __version__
from mtevo_jax.inputs.code import numbered
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import validate

FORMAT_VERSION = 4
LIBRARIES = ("jax", "jaxlib", "numpy")


class Program(BaseModel):
    """What a condition with code from outside this package computes."""

    digests: list[str]  # of its first replicates
    traced_by: str  # a digest of JAX's version and of this package, on which the others depend
    x64: bool
    calls_python: bool = False  # and so does more than the digests cover
    # Of each stage: the genomes that are scored at first, in each later generation, and afresh.
    evaluations: list[tuple[int, int, int]] = []
    since_format: int = 1  # the first format whose runs gave these results
    settings: dict[str, Any] = {}  # of its world, with the defaults that only that code knows


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    study: dict[str, Any]
    versions: dict[str, str]
    device: str
    chosen: dict[str, int] = {}  # the conditions that the second phase follows up, and their ranks
    programs: dict[str, Program] = {}  # by condition
    attachments: dict[str, Any] = {}  # what the study refers to by digest
    # Of each condition that has been extended, the length of any run that records none.
    first_lengths: dict[str, int] = {}

    @property
    def lengths(self) -> dict[str, int]:
        """By condition, the generations of its last stage."""
        try:
            return {c["name"]: c["stages"][-1]["generations"] for c in self.study["conditions"]}
        except (LookupError, TypeError):
            raise InputError("the folder's manifest.json is damaged. Put back a copy.") from None

    @classmethod
    def load(cls, path: Path) -> "Manifest":
        data = read_json(path, limit_mb=2048)  # it holds every condition, and their scenarios
        found = data.get("format_version") if isinstance(data, dict) else None
        if not isinstance(found, int):
            raise InputError(f"{path}: not the manifest of a results folder.")
        if found > FORMAT_VERSION:
            newer = f"format version {found} is newer than this mtevo-jax reads ({FORMAT_VERSION})"
            raise InputError(f"{path}: {newer}. Upgrade mtevo-jax.")
        if found < 3:
            _label_code(data.get("study"), {})
        return validate(cls, data, str(path))

    @property
    def has_foreign_code(self) -> bool:
        """A quick test that may give a false positive, but spares reading the study."""
        return bool(self.programs) or '"code": ' in json.dumps(self.study)

    def with_study(self, study: BaseModel) -> "Manifest":
        context: dict[str, Any] = {"attachments": {}}
        data = study.model_dump(context=context)
        return self.model_copy(update={"format_version": FORMAT_VERSION, "study": data, **context})

    def to_json(self) -> str:
        return json.dumps(dict(self), indent=1, default=dict) + "\n"


def _label_code(data: Any, met: dict[str, dict[str, int]]) -> None:
    """Format 2 told code of one name apart by a fingerprint of its bytecode. Labels do that now."""
    if isinstance(data, dict) and isinstance(data.get("fingerprint"), str) and "code" in data:
        data["code"] = numbered(str(data["code"]), data.pop("fingerprint"), met)
    elif isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            _label_code(part, met)


@cache
def current_versions(*others: str) -> dict[str, str]:
    libraries = {name: version(name) for name in (*LIBRARIES, *others)}
    return {"mtevo-jax": __version__, "python": platform.python_version(), **libraries}
