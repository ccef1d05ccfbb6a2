"""A user's own kind of network and its file, and genomes that are not networks."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import ConformanceError, InputError, named_with_line, result_of
from mtevo_jax.inputs.model import AnyCase, Whole
from mtevo_jax.networks.files import NetworkFile, NetworkSettings
from mtevo_jax.networks.ports import Block, Ports, Wiring, array_blocks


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

    def wiring(self, ports: Ports) -> Wiring:
        """Show its arrays and their overall effect, since only its code knows which are links."""
        title, slopes = "Slope of outputs on inputs, at rest", self.genome().slopes()
        return Wiring([Block(title, slopes, *ports.names), *array_blocks(self.arrays)])

    def genome(self) -> Any:
        from mtevo_jax.networks.arrays import ArrayNetworks

        try:
            is_valid = all(np.isfinite(np.array(own, float)).all() for own in self.arrays.values())
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError("each of a network's arrays should be a regular array of numbers.")
        return ArrayNetworks.from_lists(self.arrays, _rule(self.code), *self.sizes)


class Custom(NetworkSettings):
    """A user's kind of network. Any other key of the table is a setting of their class."""

    model_config = ConfigDict(extra="allow")

    name: ClassVar[str] = "custom"
    file_kind: ClassVar[str] = "custom"
    file: ClassVar[type[NetworkFile]] = CustomFile

    kind: Code

    def decoder(self, ports: Ports) -> Any:
        from mtevo_jax.networks.arrays import ArrayDecoder

        return ArrayDecoder(_rule(self._code), self._shapes(ports), ports.inputs, ports.outputs)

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
            raise ConformanceError(f"{named_with_line(rule.shapes)} should give a dict of shapes.")
        return tuple((name, tuple(np.ravel(shape).tolist())) for name, shape in shapes.items())


def _rule(code: Code) -> Any:
    return code.made_with(["shapes", "step"], "a kind of network")


class Bare(NetworkSettings):
    """Genomes that are not networks. A user's problem gets them as they are."""

    name: ClassVar[str] = "arrays"
    file_kind: ClassVar[str] = "arrays"
    file: ClassVar[None] = None

    genes: Annotated[Whole, Field(ge=1, le=10**7)] | None = None
    """The length of a genome, which the GA and evosax need to be told."""

    def length(self, ports: Ports) -> int:
        if self.genes is None:
            raise InputError("the evolver needs a genome's length. Set network.genes.")
        return self.genes

    def decoder(self, ports: Ports) -> None:
        return None

    def file_data(self, network: Any) -> dict[str, Any]:
        """The arrays by their paths. A genome that is one array has the path ""."""
        import jax

        from mtevo_jax.core.pytree import path_name

        leaves = jax.tree.leaves_with_path(network)
        arrays = {path_name(path): np.asarray(leaf).tolist() for path, leaf in leaves}
        return {"kind": "arrays", "arrays": arrays}

    def file_text(self, data: dict[str, Any]) -> str:
        return json.dumps(data) + "\n"

    def read(self, data: dict[str, Any], like: Any) -> Any:
        import jax

        genome = self.read_solution(data, like)
        return jax.tree.map(lambda read, model: read.astype(model.dtype), genome, like)

    def read_solution(self, data: dict[str, Any], like: Any) -> Any:
        import jax

        from mtevo_jax.core.pytree import path_name

        def array(path: Any, _: Any) -> np.ndarray:
            if (values := np.array(data["arrays"][path_name(path)])).dtype.kind not in "biuf":
                raise ValueError
            return values

        try:
            return jax.tree.map_with_path(array, like)
        except (KeyError, TypeError, ValueError):
            raise InputError("its arrays are not those of the evolver's genomes.") from None
