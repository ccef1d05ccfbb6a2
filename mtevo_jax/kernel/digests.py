"""A digest of what a traced function computes from given arguments.

Each value's digest is made of its operation and of its operands' digests. So names, files, lines,
unused work, `jit` boundaries, and the order of independent steps or of a loop's variables play no
part.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr

from mtevo_jax.kernel.episode import CALLS, Episode, equations, interpret, key_type

ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Digester:
    """Computes digests, and caches those of the bodies that a sweep's programs share."""

    def __init__(self) -> None:
        self._bodies: dict[int, tuple[Any, bytes]] = {}

    def results(self, function: Any, arguments: Sequence[Any]) -> list[bytes]:
        """A digest of each result of a closed jaxpr, if it were called with those arrays."""
        return self._call(function, [_of_array(argument) for argument in arguments])

    def _call(self, function: Any, operands: Sequence[bytes]) -> list[bytes]:
        constants = [_of_array(constant) for constant in getattr(function, "consts", ())]
        jaxpr = getattr(function, "jaxpr", function)
        return interpret(jaxpr, [*constants, *operands], _of_literal, self._equation)

    def _equation(self, equation: Any, operands: list[bytes]) -> list[bytes]:
        name, params = equation.primitive.name, equation.params
        if CALLS.get(name) in params:
            return self._call(params[CALLS[name]], operands)
        if name == "cond":
            calls = [self._call(branch, operands[1:]) for branch in params["branches"]]
            return [_joined(operands[0], *cases) for cases in zip(*calls, strict=True)]
        if name in ("scan", "while"):
            return self._loop(equation, operands)
        step = _joined(name.encode(), self._of_parameter(params), *operands)
        return [step + b"%d" % number for number in range(len(equation.outvars))]

    def _loop(self, equation: Any, operands: list[bytes]) -> list[bytes]:
        """Identify each carried value by its start and its next few values, not by its place."""
        params = dict(equation.params)
        test, body = params.get("cond_jaxpr"), params.get("body_jaxpr") or params["jaxpr"]
        tested, first, end = _carried(equation)
        carries, distinct = operands[first:end], -1
        while len(set(carries)) > distinct:
            distinct = len(set(carries))
            results = self._call(body, [*operands[tested:first], *carries, *operands[end:]])
            ends = self._call(test, [*operands[:tested], *carries]) if test else []
            carries = list(map(_joined, carries, results))
        length = repr([params.get("length"), params.get("reverse")]).encode()
        loop = _joined(length, *ends, *sorted(carries))
        return [_joined(loop, digest) for digest in (*carries, *results[len(carries) :])]

    def _of_parameter(self, value: Any) -> bytes:
        if isinstance(value, Jaxpr | ClosedJaxpr | Episode):
            if id(value) not in self._bodies:  # the value is kept, so that no other takes its id
                self._bodies[id(value)] = value, self._of_body(value)
            return self._bodies[id(value)][1]
        if isinstance(value, dict):
            return self._of_parameter(sorted(value.items()))
        if isinstance(value, tuple | list):
            return _joined(*map(self._of_parameter, value))
        if isinstance(value, np.ndarray | jax.Array):
            return _of_array(value)
        # The name of a function that cannot be looked into says nothing of what it computes.
        is_opaque = callable(value) and not isinstance(value, type)
        return b"" if is_opaque else ADDRESS.sub("", repr(value)).encode()

    def _of_body(self, body: Any) -> bytes:
        jaxpr = getattr(body, "jaxpr", body)
        variables = [*jaxpr.constvars, *jaxpr.invars]
        given = [f"{number} {var.aval}".encode() for number, var in enumerate(variables)]
        constants = body.constants if isinstance(body, Episode) else getattr(body, "consts", ())
        for number, constant in enumerate(constants):
            if constant is not None:
                given[number] = _of_array(constant)
        return _joined(*interpret(jaxpr, given, _of_literal, self._equation))


def _carried(loop: Any) -> tuple[int, int, int]:
    """Indices into a loop's operands: the body's first, the first carry, and the carries' end."""
    params = loop.params
    if (tested := params.get("cond_nconsts")) is not None:
        return tested, tested + params["body_nconsts"], len(loop.invars)
    # What a scan takes or gives a row of in each iteration has one more axis outside its body.
    body = getattr(params["jaxpr"], "jaxpr", params["jaxpr"])
    end, count = (
        sum(outer.aval.ndim == inner.aval.ndim for outer, inner in zip(*pair, strict=True))
        for pair in ((loop.invars, body.invars), (loop.outvars, body.outvars))
    )
    return 0, end - count, end


def callbacks(function: Any) -> list[Any]:
    """The Python functions that a jaxpr takes values from, whose code `Digester` does not see."""
    calls = (eqn for eqn in equations(function) if eqn.primitive.name.endswith("callback"))
    return [call.params["callback"] for call in calls if call.outvars]


def _of_literal(atom: Any) -> bytes:
    return _joined(str(atom.aval).encode(), _of_array(atom.val))


def _of_array(array: Any) -> bytes:
    if key_type(array) is not None:
        return _joined(str(array.dtype).encode(), _of_array(jax.random.key_data(array)))
    values = np.asarray(array)
    return _joined(f"{values.dtype.str} {values.shape}".encode(), values.tobytes())


def _joined(*pieces: bytes) -> bytes:
    delimited = b"".join(b"%d:%b" % (len(piece), piece) for piece in pieces)
    return hashlib.blake2b(delimited, digest_size=16).digest()
