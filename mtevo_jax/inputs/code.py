"""A user's own code in a study: what it is, and the settings that it is given.

Only a study that the user runs may import anything. A results folder holds the code's name, and
never the code.
"""

import ast
import functools
import inspect
import io
import marshal
import pkgutil
import runpy
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import cloudpickle
from pydantic import BeforeValidator, ConfigDict, PrivateAttr, ValidationInfo, model_validator

from mtevo_jax.inputs import errors
from mtevo_jax.inputs.errors import ConformanceError, InputError
from mtevo_jax.inputs.fingerprint import fingerprint
from mtevo_jax.inputs.model import Model, nearest, plain_key, plain_keys, read_named

# What the files of the last study added to `sys.path` and `sys.modules`.
_folders: list[str] = []
_modules: list[str] = []
_set_aside: dict["Helpers", dict[str, Any]] = {}  # their modules, while others have their names


# Importing a user's file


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
        others = swap(_set_aside.get(self, {}))
        path = [str(self.folder)] if self.names else []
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
    if not (context := info.context or {}).get("has_run_a_file"):
        context["has_run_a_file"] = True
        _forget_the_last_study()
    names, helpers = read_named(home, info, _run_file)
    if name not in names:
        public = [key for key in names if not key.startswith("_")]
        raise ValueError(f"{home} defines no {name!r}. {nearest(name, public)}")
    return names[name], helpers


def _forget_the_last_study() -> None:
    """Unload its helper modules, so that a notebook does not keep using stale ones."""
    sys.path[:] = [folder for folder in sys.path if folder not in _folders]
    while _modules:
        sys.modules.pop(_modules.pop(), None)
    _folders.clear()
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
    for file in [path, *map(Path, filter(None, own))]:
        if helpers.names and (late := helpers.names.intersection(_imported_in_functions(file))):
            cause = f"{file} imports {min(late)} inside a function, where it names another module"
            raise ValueError(f"{cause}. Import it at the top of the file, or rename it")
    return names, helpers


def _hidden_beside(path: Path) -> Iterator[str]:
    """Name the modules beside a file that an installed or loaded module would hide.

    As in Python, a folder with no `__init__.py` gives way to any other module of its name.
    """
    folder = path.parent.resolve()
    modules = {module.name for module in pkgutil.iter_modules([str(folder)])}
    modules -= {path.stem, "mtevo_jax"}
    for name in modules | {entry.name for entry in folder.iterdir() if entry.is_dir()}:
        if name.isidentifier() and name not in sys.stdlib_module_names and name != "__main__":
            loaded = sys.modules.get(name)
            spec = getattr(loaded, "__spec__", None) if loaded else find_spec(name)
            places = spec and (spec.submodule_search_locations or [spec.origin])
            is_own = places and Path(next(iter(places)) or "").resolve().parent == folder
            if not is_own and (name in modules or (spec and spec.origin is None)):
                yield name


def _imported_in_functions(file: Path) -> Iterator[str]:
    nodes = ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else ""))
    for node in (n for f in nodes if isinstance(f, ast.FunctionDef) for n in ast.walk(f)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None)
            yield from ((package or alias.name).split(".")[0] for alias in node.names)


def _lies_in(folder: Path, module: str) -> bool:
    """Whether it was found by way of that folder, and not installed somewhere below it."""
    file = getattr(sys.modules[module], "__file__", None) or ""
    top = folder / module.partition(".")[0]
    return not errors.is_library(file) and (Path(file).is_relative_to(top) or file == f"{top}.py")


def _failure(home: str, error: BaseException) -> str:
    hint = ' A study runs the file, so put a script\'s own work under if __name__ == "__main__".'
    return f"{home} {errors.what_happened(error)}{hint if isinstance(error, SystemExit) else ''}"


# References to code


@dataclass(frozen=True)
class _PickledCode:
    """The code, pickled for its way to a worker. It is never written to a file."""

    token: str = field(default="", compare=False)  # new each time that a study is read
    content: bytes = field(default=b"", compare=False, repr=False)
    helpers: Helpers = field(default=Helpers(), compare=False)


_CACHED = type(functools.cache(len))
_loaded: dict[str, Any] = {}  # by token, so that JAX sees the same function each time


class Code(Model):
    """A reference to a user's code. Any other key is a setting, which it takes as a keyword."""

    model_config = ConfigDict(extra="allow")

    code: str  # a label: within a study, the same label means the same code
    _pickled_code: _PickledCode = PrivateAttr(_PickledCode())

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def token(self) -> str:
        """A value that is new each time that a study is read."""
        return self._pickled_code.token

    @property
    def is_loadable(self) -> bool:
        """False for a name that was read from a results folder, until it is linked."""
        return bool(self._pickled_code.content)

    @property
    def version(self) -> str | None:
        """A digest that changes with the code, or None if it is not loadable."""
        return fingerprint(self.load()) if self.is_loadable else None

    def load(self) -> Any:
        if (token := self._pickled_code.token) not in _loaded:
            with self._pickled_code.helpers.in_place():
                _loaded[token] = cloudpickle.loads(self._pickled_code.content)
        return _loaded[token]

    def link_to(self, other: "Code") -> None:
        """Let a name that was read from a results folder load what `other` loads."""
        self._pickled_code = other._pickled_code

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """The same code, with those settings added or replaced."""
        return self.model_copy(update=settings) if settings else self

    def without_settings(self) -> Self:
        bare = type(self)(code=self.code)
        bare.link_to(self)
        return bare

    def takes_a_float(self, name: str) -> bool:
        """Whether it annotates that parameter as a float."""
        found = _parameters(made).get(name) if callable(made := self.load()) else None
        return found is not None and found.annotation in (float, "float")

    def made(self, **offered: int) -> Any:
        """The object that it names, or the result of calling it.

        A call gets its settings, and those of `offered` that it has parameters for.
        """
        if not callable(make := self.load()):
            self.check_settings()
            return make
        self.check_settings(make)
        taken = {name: value for name, value in offered.items() if name in _parameters(make)}
        if is_dataclass(make) and "seed" in taken:  # a traced field has 32 bits, with a sign
            taken["seed"] %= 2**31
        return _made(make, **taken | self.settings)

    def made_with(self, members: Sequence[str], role: str) -> Any:
        """Make an object that must have those members to fill that role."""
        made = self.made()
        if missing := [member for member in members if not hasattr(made, member)]:
            raise ConformanceError(f"{self.code} lacks {', '.join(missing)}, which {role} needs.")
        return made

    def settings_for(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The settings that the function has parameters for."""
        parameters = _parameters(function)
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        return {k: v for k, v in self.settings.items() if takes_all or k in parameters}

    def check_settings(self, *functions: Callable[..., Any]) -> None:
        taken = {key for function in functions for key in self.settings_for(function)}
        if unknown := sorted(self.settings.keys() - taken):
            known = [name for function in functions for name in _parameters(function)]
            hint = nearest(unknown[0], known)
            raise InputError(f"{self.code} takes no setting {unknown[0]!r}. {hint}")

    @model_validator(mode="wrap")
    @classmethod
    def _find(cls, data: Any, read: Callable[[Any], Self], info: ValidationInfo) -> Self:
        if isinstance(data, cls) or not (context := info.context or {}).get("may_import"):
            return read(data)
        table = plain_keys(data) if isinstance(data, dict) else {"code": data}
        if "code" not in table:
            raise ValueError("it names no code; add code = 'file.py:name'")
        for key, value in table.items():
            if key != "code" and not isinstance(value, bool | int | float | str):
                raise ValueError(f"{key} should be a number, a string, true or false")
        given, name = table["code"], name_of(table["code"])
        found, helpers = imported(given, info) if isinstance(given, str) else (given, Helpers())
        pickled = _pickled_once(found, helpers, name, context)
        label = numbered(name, pickled.token, context.setdefault("labels", {}))
        code = read(table | {"code": label})
        code._pickled_code = pickled
        return code


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Get a callable's parameters. A `@pytree` class's `__new__` hides those of `__init__`."""
    if isinstance(function, type) and is_dataclass(function):
        return dict(list(inspect.signature(function.__init__).parameters.items())[1:])
    return dict(inspect.signature(function).parameters)


# Without this cache, each run would have new functions, and would be compiled again.
_made = functools.lru_cache(maxsize=64, typed=True)(errors.result_of)


def _pickled_once(found: Any, helpers: Helpers, name: str, context: dict[str, Any]) -> _PickledCode:
    """Pickle each distinct object of a study once, however many conditions use it."""
    by_object, by_content = context.setdefault("pickled", ({}, {}))
    if id(found) not in by_object:
        try:
            with helpers.in_place():
                file = io.BytesIO()
                _Pickler(file).dump(found)
        except Exception as error:  # an object may refuse in any way
            remedy = "Make that inside a function"
            raise ValueError(f"{name} cannot be sent to the workers: {error}. {remedy}") from None
        # `found` is kept, so that no other object takes its id.
        code = _PickledCode(uuid.uuid4().hex, file.getvalue(), helpers)
        by_object[id(found)] = found, by_content.setdefault((code.content, helpers), code)
    return by_object[id(found)][1]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, part: Any) -> Any:
        """A cached function is pickled by its name, which no worker can look up in a script."""
        if isinstance(part, _CACHED) and part.__module__ in ("<run_path>", "__main__"):
            return functools.lru_cache(**part.cache_parameters()), (part.__wrapped__,)
        if inspect.iscode(part):  # cloudpickle would drop the name of its file, which errors need
            return marshal.loads, (marshal.dumps(part),)
        return super().reducer_override(part)


def numbered(name: str, identity: str, met: dict[str, dict[str, int]]) -> str:
    """Label different code of one name, such as two lambdas, as `name`, `name (2)` and so on."""
    numbers = met.setdefault(name, {})
    number = numbers.setdefault(identity, len(numbers) + 1)
    return name if number == 1 else f"{name} ({number})"


def name_of(code: Any) -> str:
    """The code's name without its folder, since a results folder gets shared."""
    if isinstance(code, str):
        return code.replace("\\", "/").rpartition("/")[2]
    return getattr(code, "__name__", type(code).__name__)


def or_code(*choices: str) -> BeforeValidator:
    """Validate a setting that is one of our choices, or the user's code."""

    def read(value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str) or ":" in value:
            return Code.model_validate(value, context=info.context)
        if (choice := plain_key(value).replace("_", "-")) not in choices:
            hint = nearest(choice, choices)
            raise ValueError(f"{value[:40]!r} is neither a choice nor 'file.py:name'. {hint}")
        return choice

    return BeforeValidator(read)


def code_in(settings: Any) -> list[Code]:
    """Find the user's code anywhere in a model or a dict of settings."""
    if isinstance(settings, Code):
        return [settings]
    values = settings.values() if isinstance(settings, dict) else vars(settings).values()
    tables = (v for v in values if type(v) is dict or hasattr(v, "without_settings"))
    return [code for table in tables for code in code_in(table)]
