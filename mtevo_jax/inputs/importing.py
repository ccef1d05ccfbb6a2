"""Find the object that a study names as `file.py:name` or `package.module:name`."""

import ast
import pkgutil
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from mtevo_jax.inputs.attachments import read_named
from mtevo_jax.inputs.blame import is_library, what_happened
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.validation import nearest

# What the files of the last study added to `sys.path` and `sys.modules`.
_folders: list[str] = []
_modules: list[str] = []
_set_aside: dict["Helpers", dict[str, Any]] = {}  # their modules, while others have their names


@dataclass(frozen=True)
class Helpers:
    """The modules beside a file for whose names a plain `import` would find other modules."""

    folder: Path = Path()
    names: frozenset[str] = frozenset()

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Let those names mean these modules, as they would for a script in the folder."""

        def swap(modules: dict[str, Any]) -> dict[str, Any]:
            old = {n: sys.modules.pop(n) for n in [*sys.modules] if n.split(".")[0] in self.names}
            sys.modules.update(modules)
            return old

        if self.names and not self.folder.is_dir():
            raise InputError(f"a worker lacks {self.folder}; rename its {min(self.names)} module.")
        others, path = swap(_set_aside.get(self, {})), [str(self.folder)] * bool(self.names)
        sys.path[:0] = path
        try:
            yield
        finally:
            _set_aside[self] = swap(others)
            for folder in path:
                sys.path.remove(folder)


def imported(reference: str, info: ValidationInfo) -> tuple[Any, Helpers]:
    home, _, name = reference.rpartition(":")
    if not home:
        raise ValueError(f"{reference!r} should be 'file.py:name' or 'package.module:name'")
    if not home.endswith(".py"):
        try:
            return pkgutil.resolve_name(reference), Helpers()
        except (ImportError, AttributeError) as error:
            raise ValueError(f"{reference} cannot be imported: {error}") from None
        except (Exception, SystemExit) as error:
            raise ValueError(_failure(home, error)) from None
    context: Any = info.context
    if not context.get("has_run_a_file"):
        context["has_run_a_file"] = True
        _forget_the_last_study()
    names, helpers = read_named(home, info, _run_file)
    if name not in names:
        public = [key for key in names if not key.startswith("_")]
        raise ValueError(f"{home} defines no {name!r}. {nearest(name, public)}")
    return names[name], helpers


def _forget_the_last_study() -> None:
    """Or a notebook would go on with a helper as it once was, or with another study's."""
    sys.path[:] = [folder for folder in sys.path if folder not in _folders]
    for name in _modules:
        sys.modules.pop(name, None)
    _folders.clear()
    _modules.clear()
    _set_aside.clear()


def _run_file(path: Path) -> tuple[dict[str, Any], Helpers]:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    # As for a script, so that it and the workers can import what lies beside it.
    if str(folder := path.parent.resolve()) not in sys.path:
        sys.path.append(str(folder))
        _folders.append(str(folder))
    before, helpers = set(sys.modules), Helpers(folder, frozenset(_hidden_beside(path)))
    try:
        with helpers.in_place():
            names = runpy.run_path(str(path))
            own = [sys.modules[name].__file__ for name in [*sys.modules] if _lies_in(folder, name)]
    except (Exception, SystemExit) as error:
        raise ValueError(_failure(str(path), error)) from None
    finally:
        _modules.extend(name for name in sys.modules.keys() - before if _lies_in(folder, name))
    for file in [path, *map(Path, filter(None, own))] if helpers.names else []:
        if late := helpers.names.intersection(_imported_in_functions(file)):
            raise ValueError(
                f"{file} imports {min(late)} inside a function, where another module has that "
                "name. Import it at the top of the file, or rename it"
            )
    return names, helpers


def _hidden_beside(path: Path) -> Iterator[str]:
    """As in Python, a folder with no `__init__.py` gives way to any other module of its name."""
    folder = path.parent.resolve()
    modules = {one.name for one in pkgutil.iter_modules([str(folder)])} - {path.stem, "mtevo_jax"}
    for name in modules | {one.name for one in folder.iterdir() if one.is_dir()}:
        if name.isidentifier() and name not in sys.stdlib_module_names and name != "__main__":
            loaded = sys.modules.get(name)
            spec = getattr(loaded, "__spec__", None) if loaded else find_spec(name)
            places = spec and (spec.submodule_search_locations or [spec.origin])
            is_own = places and Path(next(iter(places)) or "").resolve().parent == folder
            if not is_own and (name in modules or (spec and spec.origin is None)):
                yield name


def _imported_in_functions(file: Path) -> Iterator[str]:
    nodes = ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else ""))
    for node in (n for one in nodes if isinstance(one, ast.FunctionDef) for n in ast.walk(one)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None)
            yield from ((package or alias.name).split(".")[0] for alias in node.names)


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
