"""A NEAT network, as its file holds it."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole

MAX_NODES = 1000

# Sums of these must not overflow a float32.
Real = Annotated[Number, Field(ge=-1e15, le=1e15)]
Id = Annotated[Whole, Field(ge=0, lt=2**31 - 1)]


class Node(Model):
    id: Id
    bias: Real
    slope: Real | None = None


class Link(Model):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    source: Id = Field(alias="from")
    target: Id = Field(alias="to")
    weight: Real


class GraphNetwork(Model):
    """The first ids are the inputs, which are not listed; the next are the outputs."""

    kind: Annotated[Literal["neat"], AnyCase]
    inputs: Annotated[Whole, Field(ge=1, le=MAX_NODES)]
    outputs: Annotated[Whole, Field(ge=1, le=MAX_NODES)]
    nodes: Annotated[list[Node], Field(max_length=MAX_NODES)]  # in the order of updates
    links: list[Link]

    @property
    def output_ids(self) -> range:
        return range(self.inputs, self.inputs + self.outputs)

    @model_validator(mode="after")
    def _nodes_are_sound(self) -> Self:
        places: dict[int, int] = {}
        for place, node in enumerate(self.nodes):
            if node.id < self.inputs:
                raise ValueError(
                    f"nodes[{place}] has the id {node.id}, an input's; leave inputs out"
                )
            if places.setdefault(node.id, place) != place:
                raise ValueError(
                    f"nodes[{place}] repeats the id {node.id} of nodes[{places[node.id]}]; "
                    "give each node its own"
                )
            if node.id in self.output_ids and node.slope is None:
                raise ValueError(f"nodes[{place}] is the output {node.id}, so it needs a slope")
        for output in set(self.output_ids).difference(places):
            raise ValueError(f"nodes lacks the output {output}; add it")
        return self

    @model_validator(mode="after")
    def _links_are_sound(self) -> Self:
        ids = {node.id for node in self.nodes}
        places: dict[tuple[int, int], int] = {}
        for place, link in enumerate(self.links):
            for end in (link.source, link.target):
                if end >= self.inputs and end not in ids:
                    raise ValueError(
                        f"links[{place}] names the unknown node {end}; add it to nodes, or remove "
                        "the link"
                    )
            if link.target < self.inputs:
                raise ValueError(f"links[{place}] leads into the input {link.target}; remove it")
            if (first := places.setdefault((link.source, link.target), place)) != place:
                raise ValueError(f"links[{place}] joins the same nodes as links[{first}]; keep one")
        return self
