"""Large inputs, such as maps, which a stored study holds once however many conditions use them."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import (
    ModelWrapValidatorHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from mtevo_jax.inputs.model import Model

T = TypeVar("T")


class Attachment(Model):
    """Given a context with `attachments`, it is written there, and referred to by its digest."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @model_serializer(mode="wrap")
    def _refer(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        if not info.context:
            return dump(self)
        if self.digest not in info.context["attachments"]:
            info.context["attachments"][self.digest] = dump(self)
        return {"attachment": self.digest}

    @model_validator(mode="wrap")
    @classmethod
    def _look_up(
        cls, data: Any, read: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Any:
        if not (isinstance(data, dict) and data.keys() == {"attachment"}):
            return read(data)
        attachments, digest = (info.context or {}).get("attachments", {}), str(data["attachment"])
        if digest not in attachments:
            raise ValueError(f"there is no attachment {digest[:40]!r}")
        if not isinstance(attachments[digest], cls):
            attachments[digest] = read(attachments[digest])
        return attachments[digest]


def read_named(name: str, info: ValidationInfo, read: Callable[[Path], T]) -> T:
    """A file that a study names, from the study's own folder. Each is read once."""
    context = {} if info.context is None else info.context
    files = context.setdefault("files", {})
    if (name, read) not in files:
        files[name, read] = read(context.get("folder", Path()) / name)
    return files[name, read]
