"""Find the object that a study names as `file.py:name` or `package.module:name`."""

import pkgutil
import runpy
import sys
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from mtevo_jax.inputs.attachments import read_named
from mtevo_jax.inputs.blame import is_library, what_happened
from mtevo_jax.inputs.validation import nearest

# What the files of the last study added to `sys.path` and `sys.modules`.
_folders: list[str] = []
_modules: list[str] = []


def imported(reference: str, info: ValidationInfo) -> Any:
    home, _, name = reference.rpartition(":")
    if not home:
        raise ValueError(f"{reference!r} should be 'file.py:name' or 'package.module:name'")
    if not home.endswith(".py"):
        try:
            return pkgutil.resolve_name(reference)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"{reference} cannot be imported: {error}") from None
        except (Exception, SystemExit) as error:
            raise ValueError(_failure(home, error)) from None
    context: Any = info.context
    if not context.get("has_run_a_file"):
        context["has_run_a_file"] = True
        _forget_the_last_study()
    names = read_named(home, info, _run_file)
    if name not in names:
        public = [key for key in names if not key.startswith("_")]
        raise ValueError(f"{home} defines no {name!r}. {nearest(name, public)}")
    return names[name]


def _forget_the_last_study() -> None:
    """Or a notebook would go on with a helper as it once was, or with another study's."""
    sys.path[:] = [folder for folder in sys.path if folder not in _folders]
    for name in _modules:
        sys.modules.pop(name, None)
    _folders.clear()
    _modules.clear()


def _run_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    # As for a script, so that it and the workers can import what lies beside it.
    if str(folder := path.parent.resolve()) not in sys.path:
        sys.path.append(str(folder))
        _folders.append(str(folder))
    before = set(sys.modules)
    try:
        return runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise ValueError(_failure(str(path), error)) from None
    finally:
        _modules.extend(name for name in sys.modules.keys() - before if _lies_in(folder, name))


def _lies_in(folder: Path, module: str) -> bool:
    """Whether it was found by way of that folder, and not installed somewhere below it."""
    file = getattr(sys.modules[module], "__file__", None) or ""
    top = folder / module.partition(".")[0]
    return not is_library(file) and (Path(file).is_relative_to(top) or file == f"{top}.py")


def _failure(home: str, error: BaseException) -> str:
    told = f"{home} {what_happened(error)}"
    if isinstance(error, SystemExit):
        told += (
            ' A study runs the file, so put a script\'s own work under if __name__ == "__main__".'
        )
    return told
