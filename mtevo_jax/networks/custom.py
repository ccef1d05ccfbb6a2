"""A kind of network that a user has written, and its file."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.blame import named_with_line, result_of
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import ConformanceError, InputError
from mtevo_jax.inputs.model import AnyCase, Whole
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.networks.ports import Ports


class CustomFile(NetworkFile):
    kind: Annotated[Literal["custom"], AnyCase]
    code: Code  # its name and settings, and never the code itself
    inputs: Annotated[Whole, Field(ge=1)]
    outputs: Annotated[Whole, Field(ge=1)]
    arrays: dict[str, Any]

    @property
    def sizes(self) -> tuple[int, int]:
        return self.inputs, self.outputs

    def with_code(self, code: Code | None) -> Self:
        if code is None:
            raise InputError(
                f"this network is of your own kind, {self.code.code!r}, and a file never runs "
                "code. Name it with --kind file.py:name, or in Python with kind=."
            )
        self.code.link_to(code)
        return self

    def genome(self) -> Any:
        from mtevo_jax.networks.arrays import ArrayNetworks

        try:
            is_sound = all(np.isfinite(np.array(one, float)).all() for one in self.arrays.values())
        except (TypeError, ValueError):
            is_sound = False
        if not is_sound:
            raise InputError("each of a network's arrays should be a regular array of numbers.")
        return ArrayNetworks.from_lists(self.arrays, _rule(self.code), *self.sizes)


class Custom(Encoding):
    """Any other key of the table is a setting of the user's class."""

    model_config = ConfigDict(extra="allow")

    name: ClassVar[str] = "custom"
    file_kind: ClassVar[str] = "custom"
    file: ClassVar[type[NetworkFile]] = CustomFile

    kind: Code

    @property
    def own_code(self) -> list[Code]:
        return [self.kind]

    def length(self, ports: Ports) -> int:
        return sum(math.prod(shape) for _, shape in self._shapes(ports))

    def decoder(self, ports: Ports) -> Any:
        from mtevo_jax.networks.arrays import ArrayDecoder

        return ArrayDecoder(_rule(self._code), self._shapes(ports), ports.inputs, ports.outputs)

    def footprint(self, ports: Ports, grown_nodes: float) -> Footprint:
        """Its size is unknown until its code runs. No setting of it is traced."""
        return Footprint((self._code.structure, repr(self._code.settings)), 5e-8, bytes=2**12)

    def file_data(self, network: Any) -> dict[str, Any]:
        sizes = {"inputs": network.inputs, "outputs": network.outputs}
        code = self._code.model_dump()
        return {"kind": "custom", "code": code, **sizes, "arrays": network.as_lists()}

    @property
    def _code(self) -> Code:
        return self.kind.with_settings(self.model_extra or {})

    def _shapes(self, ports: Ports) -> tuple[tuple[str, tuple[int, ...]], ...]:
        rule = _rule(self._code)
        shapes = result_of(rule.shapes, ports.inputs, ports.outputs)
        if not isinstance(shapes, dict) or not shapes:
            raise ConformanceError(
                f"{named_with_line(rule.shapes)} should give a dict of each array's shape."
            )
        return tuple((name, tuple(np.ravel(shape).tolist())) for name, shape in shapes.items())


def _rule(code: Code) -> Any:
    return code.made_with(["shapes", "step"], "a kind of network")
