"""A user's own code in a study: what it is, and the settings that it is given.

Only a study that the user runs may import anything. A results folder holds the code's name, and
never the code.
"""

import functools
import inspect
import io
import marshal
import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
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

from mtevo_jax.inputs.blame import result_of
from mtevo_jax.inputs.errors import ConformanceError, InputError
from mtevo_jax.inputs.importing import Helpers, imported
from mtevo_jax.inputs.model import Model, plain_key, plain_keys
from mtevo_jax.inputs.validation import nearest


@dataclass(frozen=True)
class _PickledCode:
    """The code, pickled for its way to a worker. It is never written to a file."""

    token: str = field(default="", compare=False)  # new each time that a study is read
    content: bytes = field(default=b"", compare=False, repr=False)
    helpers: Helpers = field(default=Helpers(), compare=False)


_CACHED = type(functools.cache(len))
_loaded: dict[str, Any] = {}  # by token, so that JAX sees the same function each time


class Code(Model):
    """Any other key is a setting, which the code takes as a keyword."""

    model_config = ConfigDict(extra="allow")

    code: str  # a label: within a study, the same label means the same code
    _pickled_code: _PickledCode = PrivateAttr(_PickledCode())

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def structure(self) -> Hashable:
        """Floats are traced."""
        fixed = {k: "float" if isinstance(v, float) else repr(v) for k, v in self.settings.items()}
        return self.code, self._pickled_code.token, tuple(sorted(fixed.items()))

    @property
    def is_loadable(self) -> bool:
        """False for a name that was read from a results folder, until it is linked."""
        return bool(self._pickled_code.content)

    def load(self) -> Any:
        if (token := self._pickled_code.token) not in _loaded:
            with self._pickled_code.helpers.in_place():
                _loaded[token] = cloudpickle.loads(self._pickled_code.content)
        return _loaded[token]

    def link_to(self, other: "Code") -> None:
        """Let a name that was read from a results folder load what `other` loads."""
        self._pickled_code = other._pickled_code

    def with_settings(self, settings: Mapping[str, Any]) -> "Code":
        """The same code, with those settings added or replaced."""
        return self.model_copy(update=settings) if settings else self

    def without_settings(self) -> "Code":
        bare = Code(code=self.code)
        bare.link_to(self)
        return bare

    def takes(self, name: str) -> bool:
        """Whether it is a class or a function with a parameter of that name."""
        return callable(made := self.load()) and name in _parameters(made)

    def made(self, **offered: int) -> Any:
        """The object that it names, or makes from its settings and what it takes of `offered`."""
        if not callable(make := self.load()):
            self.check_settings()
            return make
        self.check_settings(make)
        taken = {name: value for name, value in offered.items() if self.takes(name)}
        if is_dataclass(make) and "seed" in taken:  # a traced field has 32 bits, with a sign
            taken["seed"] %= 2**31
        return _made(make, **taken | self.settings)

    def made_with(self, members: Sequence[str], role: str) -> Any:
        """`made`, for an object that must have those members to fill that role."""
        made = self.made()
        if missing := [member for member in members if not hasattr(made, member)]:
            raise ConformanceError(f"{self.code} lacks {', '.join(missing)}, which {role} needs.")
        return made

    def settings_for(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Those that it takes."""
        parameters = _parameters(function)
        takes_all = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        return {k: v for k, v in self.settings.items() if takes_all or k in parameters}

    def check_settings(self, *functions: Callable[..., Any]) -> None:
        taken = {key for function in functions for key in self.settings_for(function)}
        if unknown := sorted(self.settings.keys() - taken):
            known = [name for one in functions for name in _parameters(one)]
            raise InputError(
                f"{self.code} takes no setting {unknown[0]!r}. {nearest(unknown[0], known)}"
            )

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
        context: Any = info.context
        given = table["code"]
        found, helpers = imported(given, info) if isinstance(given, str) else (given, Helpers())
        name = name_of(given)
        pickled = _pickled_once(found, helpers, name, context)
        label = numbered(name, pickled.token, context.setdefault("labels", {}))
        code = read(table | {"code": label})
        code._pickled_code = pickled
        return code


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A `@pytree` class's are those of its `__init__`, since its `__new__` takes anything."""
    if isinstance(function, type) and is_dataclass(function):
        return dict(list(inspect.signature(function.__init__).parameters.items())[1:])
    return dict(inspect.signature(function).parameters)


@functools.lru_cache(maxsize=64, typed=True)
def _made(make: Any, /, **settings: Hashable) -> Any:
    """Once, or each run would have functions of its own, and compile them again."""
    return result_of(make, **settings)


def _pickled_once(found: Any, helpers: Helpers, name: str, context: dict[str, Any]) -> _PickledCode:
    """One for each distinct object of a study, however many conditions use it."""
    by_object, by_content = context.setdefault("pickled", ({}, {}))
    if id(found) not in by_object:
        try:
            with helpers.in_place():
                _Pickler(file := io.BytesIO()).dump(found)
        except Exception as error:  # an object may refuse in any way
            raise ValueError(
                f"{name} cannot be sent to the workers: {error}. Make that inside a function"
            ) from None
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
    """Different code of one name, such as two lambdas, is `name`, `name (2)` and so on."""
    numbers = met.setdefault(name, {})
    number = numbers.setdefault(identity, len(numbers) + 1)
    return name if number == 1 else f"{name} ({number})"


def name_of(code: Any) -> str:
    """With no folder, since a results folder gets shared."""
    if isinstance(code, str):
        return code.replace("\\", "/").rpartition("/")[2]
    return getattr(code, "__name__", type(code).__name__)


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
