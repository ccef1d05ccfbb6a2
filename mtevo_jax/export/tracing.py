"""Translate a JAX function into a program's statements, by way of its jaxpr."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.interpreters.partial_eval import dce_jaxpr

from mtevo_jax.export.program import Call, Expression, Index, Program, Shape, Variable, View
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.kernel import episode

Rule = Callable[..., Expression]
Function = Callable[..., Any]

COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
FUNCTIONS = "tanh exp expm1 log log1p sqrt sin cos tan atan atan2 erf erfc floor ceil pow"

TYPES = ("float32", "float64", "int32", "int64", "bool")  # all are written with 32 bits
MAY_PASS_32_BITS = ("add", "sub", "mul", "prod", "dot_general", "integer_pow")
MAX_OPERATIONS = 6  # in a formula; a longer one is stored, so that lines stay short
IDENTITIES = {"copy", "stop_gradient", "optimization_barrier", "name"}
CALLS = episode.CALLS | {"checkpoint": "jaxpr"}
# These only move elements: those of the operands at these places, or else of all.
MOVES: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys(["broadcast_in_dim", "reshape", "squeeze", "transpose", "rev", "slice"]),
    **dict.fromkeys(["concatenate", "pad", "split", "stack", "unstack", "tile"]),
    **{"gather": (0,), "dynamic_slice": (0,), "dynamic_update_slice": (0, 1), "scatter": (0, 2)},
}
REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}
# What a table of constants is called, by the operation that reads it.
TABLES = {"mul": "factors", "add": "offsets", "sub": "offsets", "select_n": "choices"}


# Operations on single elements. To support another, add it to `RULES`.


def _calls(names: dict[str, str]) -> dict[str, Rule]:
    return {primitive: partial(Call, name) for primitive, name in names.items()}


def _add(a: Expression, b: Expression) -> Expression:
    return _subtract(a, -b) if isinstance(b, int | float) and b <= 0 else Call("+", a, b)


def _subtract(a: Expression, b: Expression) -> Expression:
    return a if b == 0 else Call("-", a, b)


def _divide(a: Expression, b: Expression) -> Expression:
    """Python needs a helper for a divisor that may be 0."""
    return Call("/" if isinstance(b, float) and b != 0 else "divide", a, b)


def select(which: Expression, *cases: Expression) -> Expression:
    """The case of that number, from 0."""
    if len(cases) == 2:
        return Call("if", which, cases[1], cases[0])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = Call("if", Call("==", which, number), case, chosen)
    return chosen


def _larger(a: Expression, b: Expression) -> Expression:
    return Call("if", Call(">", a, b), a, b)


def _smaller(a: Expression, b: Expression) -> Expression:
    return Call("if", Call("<", a, b), a, b)


# By the kind of the last operand's type: floats, signed integers or truth values.
RULES: dict[str, dict[str, Rule]] = {
    "f": {
        **{"add": _add, "add_any": _add, "sub": _subtract, "div": _divide},
        **_calls(COMPARISONS | {name: name for name in FUNCTIONS.split()}),
        **_calls({"abs": "fabs", "max": "maximum", "min": "minimum", "rem": "fmod"}),
        "mul": lambda a, b: a if b == 1 else Call("*", a, b),
        "neg": lambda x: Call("*", -1.0, x),
        "square": lambda x: Call("*", x, x),
        "exp2": lambda x: Call("pow", 2.0, x),
        "rsqrt": lambda x: _divide(1.0, Call("sqrt", x)),
        "logistic": lambda x: Call("+", 0.5, Call("*", 0.5, Call("tanh", Call("*", 0.5, x)))),
        "sign": lambda x: select(Call(">", x, 0.0), select(Call("<", x, 0.0), x, -1.0), 1.0),
        "clamp": lambda low, x, high: Call("minimum", Call("maximum", x, low), high),
        "is_finite": lambda x: Call("<", Call("fabs", x), math.inf),
    },
    "i": {
        **_calls(COMPARISONS | {"add": "plus", "add_any": "plus", "sub": "minus", "mul": "times"}),
        **_calls({"div": "quotient", "rem": "remainder"}),
        **{"max": _larger, "min": _smaller},
        "neg": partial(Call, "minus", 0),
        "abs": lambda x: _larger(x, Call("minus", 0, x)),
        "sign": lambda x: Call("-", Call(">", x, 0), Call("<", x, 0)),
        "clamp": lambda low, x, high: _smaller(_larger(x, low), high),
    },
    "b": {
        **_calls({"and": "and", "or": "or", "min": "and", "max": "or"}),
        **_calls({"xor": "!=", "ne": "!=", "eq": "=="}),
        "not": lambda x: Call("==", x, 0),
    },
}


def rule_for(name: str, kind: str, params: dict[str, Any]) -> Rule | None:
    """What a primitive makes of one element of each operand, or None if it has no such rule."""
    match name:
        case "select_n":
            return select
        case "convert_element_type":
            return partial(converted, old=kind, new=np.dtype(params["new_dtype"]).kind)
        case "integer_pow" if kind == "f":
            return lambda x: Call("pow", x, float(params["y"]))
        case "integer_pow":
            return lambda x: reduce(partial(Call, "times"), [x] * params["y"] or [1])
        case "round":
            to_even = params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
            return partial(Call, "rint" if to_even else "round")
    return RULES[kind].get(name)


def converted(value: Expression, old: str, new: str) -> Expression:
    if old == new or (old, new) == ("b", "i"):
        return value
    return Call("!=", value, 0) if new == "b" else Call("real" if new == "f" else "whole", value)


# Whole functions, and their arrays while they are translated


@dataclass(frozen=True, eq=False)
class Known:
    """An array that is the same in every step. It is written out only if a statement reads it."""

    array: Any
    name: str | None = None

    @property
    def shape(self) -> Shape:
        return np.shape(self.array)


class Formula(NamedTuple):
    """An array whose elements are worked out where they are used."""

    shape: Shape
    at: Callable[[Index], Expression]


Readable = View | Formula
Value = Known | Readable


class Translator:
    """Adds statements to a program. Tables that have no name of their own are named by `topic`."""

    def __init__(self, program: Program, topic: str) -> None:
        self.program, self.topic = program, topic
        self._tables: dict[Known, View] = {}

    def run(self, function: Function, examples: Sequence[Any], *values: Value) -> list[Readable]:
        """The leaves of `function(*examples)`, where `values` stand for the examples' leaves."""
        with jax.disable_jit():  # which unrolls each loop of a fixed length
            closed = jax.make_jaxpr(function)(*examples)
        return [self._readable(result) for result in self._function(closed, values)]

    def stored(self, value: Value, is_real: bool, name: str = "values") -> View:
        """A copy in an array of its own."""
        copy = self.program.scratch(name, math.prod(value.shape), is_real).view(value.shape)
        self.fill(copy, self._readable(value))
        return copy

    def fill(self, target: Readable, source: Readable) -> None:
        if math.prod(target.shape):
            with self.program.loops(target.shape) as index:
                self.program.assign(target.at(index), source.at(index))

    def _function(self, function: Any, arguments: Sequence[Value]) -> list[Value]:
        whole = getattr(function, "jaxpr", function)
        jaxpr, _ = dce_jaxpr(whole, [True] * len(whole.outvars), instantiate=True)
        reads = [*jaxpr.outvars, *(atom for equation in jaxpr.eqns for atom in equation.invars)]
        uses = Counter(map(id, reads))

        def once(value: Value, atom: Any) -> Value:
            """Store a formula that is used several times."""
            return self._in_memory(value, atom) if uses[id(atom)] > 1 else value

        def rule(equation: Any, operands: list[Value]) -> list[Value]:
            return list(map(once, self._equation(equation, operands), equation.outvars))

        given = [*map(Known, getattr(function, "consts", ())), *map(once, arguments, jaxpr.invars)]
        return episode.interpret(jaxpr, given, lambda atom: Known(np.asarray(atom.val)), rule)

    def _equation(self, equation: Any, operands: list[Value]) -> Sequence[Value]:
        name, params = equation.primitive.name, equation.params
        if name in IDENTITIES:
            return operands
        if name in CALLS:
            return self._function(params[CALLS[name]], operands)
        if name == "debug_print":
            return []
        known = [operand for operand in operands if isinstance(operand, Known)]
        if len(known) == len(operands) and not equation.effects:
            names = ["from_" + array.name.removeprefix("from_") for array in known if array.name]
            results = _evaluate(equation, [operand.array for operand in known])
            return [Known(result, names[0] if names else None) for result in results]

        for atom in (*equation.invars, *equation.outvars):
            if str(atom.aval.dtype) not in TYPES:
                raise _refusal(f"{name} on the type {atom.aval.dtype}")
        is_wide = any(atom.aval.dtype == np.int64 for atom in equation.outvars)
        if is_wide and name.removeprefix("reduce_") in MAY_PASS_32_BITS:
            raise _refusal(f"{name} on the type int64")
        methods = {"cond": self._cond, "dot_general": self._dot} | dict.fromkeys(MOVES, self._move)
        methods |= {"argmax": self._extreme_place, "argmin": self._extreme_place}
        methods |= {f"reduce_{kind}": self._reduce for kind in REDUCTIONS}
        if name in methods:
            return methods[name](equation, operands)
        if not operands or (rule := rule_for(name, _kind(equation.invars[-1]), params)) is None:
            raise _refusal(name)
        readable = [self._readable(x, TABLES.get(name, "constants")) for x in operands]
        return [self._elementwise(rule, readable, equation.outvars[0])]

    def _elementwise(self, rule: Rule, operands: Sequence[Readable], atom: Any) -> Value:
        def at(index: Index) -> Expression:
            value = rule(*(x.at(_broadcast(index, x.shape)) for x in operands))
            is_rounded = _kind(atom) == "f" and isinstance(value, Call)
            return Call("single", value) if is_rounded else value

        formula = Formula(atom.aval.shape, at)
        is_long = _operations(at(["i"] * len(formula.shape))) > MAX_OPERATIONS
        return self.stored(formula, _kind(atom) == "f") if is_long else formula

    def _cond(self, equation: Any, operands: list[Value]) -> list[Value]:
        """Every branch is worked out, and one's results are chosen."""
        which, *given = map(self._in_memory, operands, equation.invars)
        results = [self._function(branch, given) for branch in equation.params["branches"]]
        return [
            self._elementwise(select, [self._readable(x) for x in (which, *cases)], atom)
            for atom, *cases in zip(equation.outvars, *results, strict=True)
        ]

    def _dot(self, equation: Any, operands: list[Value]) -> list[Value]:
        summed, shared = equation.params["dimension_numbers"]
        sides = list(map(self._in_memory, operands, equation.invars))
        shape, kind = equation.outvars[0].aval.shape, _kind(equation.outvars[0])
        if kind == "b":
            raise _refusal("dot_general on the type bool")
        sums = self.program.scratch("sums", math.prod(shape), kind == "f").view(shape)
        with self.program.loops(shape) as index:
            self.program.assign(sums.at(index), 0)
            with self.program.loops([sides[0].shape[a] for a in summed[0]], len(shape)) as along:
                free, factors = iter(index[len(shared[0]) :]), []
                for n, (side, atom) in enumerate(zip(sides, equation.invars, strict=True)):
                    given = dict(zip(shared[n], index, strict=False))
                    given.update(zip(summed[n], along, strict=True))
                    own = [given[a] if a in given else next(free) for a in range(len(side.shape))]
                    factors.append(converted(self._readable(side).at(own), _kind(atom), kind))
                product = RULES[kind]["mul"](*factors)
                self.program.assign(sums.at(index), RULES[kind]["add"](sums.at(index), product))
        return [sums]

    def _reduce(self, equation: Any, operands: list[Value]) -> list[Value]:
        name, result = equation.primitive.name, equation.outvars[0]
        axes, source = equation.params["axes"], self._readable(operands[0])
        combine = RULES[_kind(result)][REDUCTIONS[name.removeprefix("reduce_")]]
        # The reduction of nothing is the value to start from.
        nothing = np.zeros(0, result.aval.dtype)
        start = equation.primitive.bind(nothing, **equation.params | {"axes": (0,)})
        totals = self.stored(Known(np.full(result.aval.shape, start)), _kind(result) == "f")
        with self.program.loops(source.shape) as index:
            total = totals.at([entry for axis, entry in enumerate(index) if axis not in axes])
            self.program.assign(total, combine(total, source.at(index)))
        return [totals]

    def _extreme_place(self, equation: Any, operands: list[Value]) -> list[Value]:
        """The place of the first of the largest, or of the smallest, or else of the first NaN."""
        source = self._readable(self._in_memory(operands[0], equation.invars[0]))
        (axis,), beats = equation.params["axes"], {"argmax": ">", "argmin": "<"}
        places = self.stored(Known(np.zeros(equation.outvars[0].aval.shape, int)), False, "places")
        with self.program.loops(source.shape) as index:
            before, after = index[:axis], index[axis + 1 :]
            place = places.at([*before, *after])
            best = source.at([*before, place, *after])
            is_better = Call(beats[equation.primitive.name], source.at(index), best)
            if _kind(equation.invars[0]) == "f":
                is_nan = Call("!=", source.at(index), source.at(index))
                is_better = Call("and", Call("==", best, best), Call("or", is_better, is_nan))
            self.program.assign(place, select(is_better, place, index[axis]))
        return [places]

    def _move(self, equation: Any, operands: list[Value]) -> list[Value]:
        """Run the operation on the elements' own numbers, to see where each of them goes."""
        name, params = equation.primitive.name, equation.params
        moved = MOVES[name] or range(len(operands))
        arguments, sources, first = [], [], 0
        for place, (operand, atom) in enumerate(zip(operands, equation.invars, strict=True)):
            if place in moved:
                size = math.prod(operand.shape)
                arguments.append(np.arange(first, first + size, dtype="i4").reshape(operand.shape))
                sources.append((first, self._readable(self._in_memory(operand, atom))))
                first += size
            elif isinstance(operand, Known):
                arguments.append(operand.array)
            else:
                raise _refusal(f"{name} at an index that changes from step to step")
        if name == "gather":
            equation = equation.replace(params=params | {"fill_value": -1})
        results: list[Value] = []
        for numbers, atom in zip(_evaluate(equation, arguments), equation.outvars, strict=True):
            if (numbers < 0).any():
                raise _refusal(f"{name} at an index outside its array")
            results.append(self._collect(np.asarray(numbers), sources, atom))
        return results

    def _collect(self, numbers: np.ndarray, sources: list[tuple[int, Readable]], atom: Any) -> View:
        """The elements of those numbers. Each source comes with that of its first element."""
        if len(sources) == 1 and isinstance(only := sources[0][1], View):
            view = View.of(only.variable, np.asarray(only.places().ravel()[numbers]))
            if view is not None:
                return view
        joined = self.program.scratch("joined", numbers.size, _kind(atom) == "f")
        for first, source in sources:
            offsets = numbers.ravel() - first
            targets = np.flatnonzero((offsets >= 0) & (offsets < math.prod(source.shape)))
            target = self._picked(joined, targets)
            # Any source but a view is one number throughout.
            if isinstance(source, View):
                source = self._picked(source.variable, source.places().ravel()[offsets[targets]])
            self.fill(target, source)
        return joined.view(numbers.shape)

    def _picked(self, variable: Variable, places: np.ndarray) -> Readable:
        """Select the elements at those places, through a table if they are not evenly spaced."""
        if view := View.of(variable, places):
            return view
        table = self.program.constant("places", places)
        return Formula(places.shape, lambda index: variable[table[index[0]]])

    def _in_memory(self, value: Value, atom: Any) -> Value:
        """Store a formula, so that it is not recomputed each time that an element is read."""
        return self.stored(value, _kind(atom) == "f") if isinstance(value, Formula) else value

    def _readable(self, value: Value, use: str = "constants") -> Readable:
        """A known array becomes a table, or one number if it has no name and no other."""
        if not isinstance(value, Known):
            return value
        array = np.asarray(value.array)
        if value.name is None and array.size and (array == array.flat[0]).all():
            number = float(array.flat[0]) if array.dtype.kind == "f" else int(array.flat[0])
            return Formula(array.shape, lambda index: number)
        if value not in self._tables:
            table = self.program.constant(value.name or f"{self.topic}_{use}", array)
            self._tables[value] = table.view(array.shape)
        return self._tables[value]


def _evaluate(equation: Any, arguments: Sequence[Any]) -> list[Any]:
    results = equation.primitive.bind(*arguments, **equation.params)
    return results if equation.primitive.multiple_results else [results]


def _operations(expression: Expression) -> int:
    if not isinstance(expression, Call):
        return 0
    return (expression.name != "single") + sum(map(_operations, expression.operands))


def _kind(atom: Any) -> str:
    return atom.aval.dtype.kind


def _broadcast(index: Index, shape: Shape) -> Index:
    """An operand may be a scalar, or have axes of length 1."""
    return [0 if length == 1 else entry for entry, length in zip(index, shape, strict=False)]


def _refusal(operation: str) -> InputError:
    return InputError(
        f"the network's step uses the operation {operation}, which cannot be written as C or "
        "Python. Write the step without it; docs/export.md lists what it may use."
    )
