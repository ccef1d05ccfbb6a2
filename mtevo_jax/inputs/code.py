"""A user's own code in a study: what it is, and the settings that it is given.

Only a study that the user runs may import anything. A results folder holds the code's name and
fingerprint, and never the code.
"""

import inspect
import pkgutil
import runpy
import sys
import traceback
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import cloudpickle
from pydantic import (
    BeforeValidator,
    ConfigDict,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from mtevo_jax.inputs.attachments import read_named
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.fingerprints import fingerprint
from mtevo_jax.inputs.model import Model, plain_key, plain_keys
from mtevo_jax.inputs.validation import nearest

_loaded: dict[str, Any] = {}  # by fingerprint, so that JAX sees the same function each time


@dataclass(frozen=True)
class _Parcel:
    """The code on its way to a worker. It is never written to a file."""

    content: bytes = field(default=b"", compare=False, repr=False)


class Code(Model):
    """Any other key is a setting, which the code takes as a keyword."""

    model_config = ConfigDict(extra="allow")

    code: str
    fingerprint: str
    _parcel: _Parcel = PrivateAttr(_Parcel())

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def structure(self) -> Hashable:
        """Floats are traced."""
        fixed = {k: float if isinstance(v, float) else v for k, v in self.settings.items()}
        return self.fingerprint, tuple(sorted(fixed.items()))

    def load(self) -> Any:
        if self.fingerprint not in _loaded:
            _loaded[self.fingerprint] = cloudpickle.loads(self._parcel.content)
        return _loaded[self.fingerprint]

    def settings_for(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Those that it takes."""
        parameters = inspect.signature(function).parameters
        takes_all = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        return {k: v for k, v in self.settings.items() if takes_all or k in parameters}

    def check_settings(self, *functions: Callable[..., Any]) -> None:
        taken = {key for function in functions for key in self.settings_for(function)}
        for key in self.settings.keys() - taken:
            known = [name for one in functions for name in inspect.signature(one).parameters]
            raise InputError(f"{self.code} takes no setting {key!r}. {nearest(key, known)}")

    @model_validator(mode="wrap")
    @classmethod
    def _find(cls, data: Any, read: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if isinstance(data, cls) or not (info.context or {}).get("may_import"):
            return read(data)
        table = plain_keys(data) if isinstance(data, dict) else {"code": data}
        if "code" not in table:
            raise ValueError("it names no code; add code = 'file.py:name'")
        for key, value in table.items():
            if key != "code" and not isinstance(value, bool | int | float | str):
                raise ValueError(f"{key} should be a number, a string, true or false")
        found = _imported(table["code"], info) if isinstance(table["code"], str) else table["code"]
        packed = info.context.setdefault("packed", {})  # type: ignore[union-attr]
        if id(found) not in packed:
            packed[id(found)] = found, fingerprint(found), _Parcel(cloudpickle.dumps(found))
        code = read(table | {"code": name_of(table["code"]), "fingerprint": packed[id(found)][1]})
        code._parcel = packed[id(found)][2]
        return code


def name_of(code: Any) -> str:
    """With no folder, since a results folder gets shared."""
    if isinstance(code, str):
        return code.replace("\\", "/").rpartition("/")[2]
    return getattr(code, "__name__", type(code).__name__)


def _imported(reference: str, info: ValidationInfo) -> Any:
    home, _, name = reference.rpartition(":")
    if not home:
        raise ValueError(f"{reference!r} should be 'file.py:name' or 'package.module:name'")
    if not home.endswith(".py"):
        try:
            return pkgutil.resolve_name(reference)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"{reference} cannot be imported: {error}") from None
    names = read_named(home, info, _run_file)
    if name not in names:
        public = [key for key in names if not key.startswith("_")]
        raise ValueError(f"{home} defines no {name!r}. {nearest(name, public)}")
    return names[name]


def _run_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    # As for a script, so that it and the workers can import what lies beside it.
    if (folder := str(path.parent.resolve())) not in sys.path:
        sys.path.append(folder)
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        place = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{path} failed{place}: {type(error).__name__}: {error}") from None


def or_code(*choices: str) -> BeforeValidator:
    """For a setting that is one of our choices, or the user's code."""

    def read(value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str) or ":" in value:
            return Code.model_validate(value, context=info.context)
        if (choice := plain_key(value).replace("_", "-")) not in choices:
            raise ValueError(
                f"{value[:40]!r} is no choice, nor code as in 'file.py:name'. "
                + nearest(choice, choices)
            )
        return choice

    return BeforeValidator(read)


def structure_of(part: str | Code) -> Hashable:
    return part.structure if isinstance(part, Code) else part
