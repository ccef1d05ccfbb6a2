"""Genomes that are no networks, for a user's own problems."""

import json
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Whole
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.networks.ports import Ports


class Bare(Encoding):
    """A problem is given the evolver's genomes as they are."""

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

    def holds(self, genomes: Any) -> bool:
        return True

    def footprint(self, ports: Ports, grown_nodes: float) -> Footprint:
        return Footprint(self.genes, bytes=4 * (self.genes or 1))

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

        return jax.tree.map(
            lambda one, leaf: one.astype(leaf.dtype), self.read_seed(data, like), like
        )

    def read_seed(self, data: dict[str, Any], like: Any) -> Any:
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
