"""From a traced policy to a Computation. What doesn't depend on the inputs is worked out here."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend import core

from sane_jax.engine.compiler import jaxprs
from sane_jax.exporters import tensors
from sane_jax.exporters.computation import Vector
from sane_jax.exporters.graph import Cells, Graph, Value
from sane_jax.exporters.operations import ELEMENTWISE, REWRITES, UntranslatableError
from sane_jax.policies.recording import scan_counts

# Primitives that only move elements, with the operands that they move. The rest are indices.
_MOVES = dict.fromkeys(
    """broadcast_in_dim concatenate copy optimization_barrier pad reshape rev slice split squeeze
    stack stop_gradient tile transpose unstack""".split(),  # noqa: SIM905
    slice(None),
) | {
    "dynamic_slice": slice(1),
    "dynamic_update_slice": slice(2),
    "gather": slice(1),
    "scatter": slice(0, 3, 2),
    "select_n": slice(1, None),
}
_LINEAR = {"cumsum", "scatter-add"}
_POOLING = {"reduce_window_max", "reduce_window_min", "reduce_window_sum"}
_LARGEST = {"argmax": "argmax", "reduce_max": "max_of", "reduce_or": "max_of"}
_SMALLEST = {"argmin": "argmax", "reduce_min": "max_of", "reduce_and": "max_of"}
_NOT_FOR_INTEGERS = {"and", "div", "not", "or", "xor"}  # float arithmetic would give other results
_HELD_TYPES = ("bool", "float32", "float64", "int32", "int64")
_MOST_DRAWS = 2**20
# How jax.random.uniform makes a number from 0 to 1 out of 32 bits, or out of 64.
_BITS_TO_UNIFORM: list[tuple[str, list[list[int]]]] = [
    ("shift_right_logical", [[9], [12]]),
    ("or", [[0x3F800000], [0x3FF0000000000000]]),
    ("bitcast_convert_type", [[]]),
    ("sub", [[1]]),
]


class _Bits(NamedTuple):
    """Random bits, some steps on their way to being the uniform numbers in `noise`."""

    noise: Cells
    steps: int


class Translator:
    def __init__(self, dtype: np.dtype) -> None:
        self.graph = Graph(dtype)
        # How many numbers are drawn is known only at the end, so the input is made roomy.
        self._noise = self.graph.add(Vector("input", _MOST_DRAWS, data="noise"), (-1,)).ids
        self._first_draws: dict[tuple[bytes, int], int] = {}
        self.draws = 0

    def run(self, jaxpr: core.Jaxpr, arguments: Sequence[Value]) -> list[Value]:
        def apply(equation: core.JaxprEqn, operands: list[Value]) -> list[Value]:
            results = self._apply(equation, operands)
            return results if equation.primitive.multiple_results else [results]

        return jaxprs.interpret(jaxpr, arguments, lambda constant: constant, apply)

    def _call(self, closed: Any, arguments: Sequence[Value]) -> list[Value]:
        return self.run(closed.jaxpr, [*closed.consts, *arguments])

    def _apply(self, equation: Any, operands: list[Value]) -> Any:
        name, params = equation.primitive.name, equation.params
        if any(isinstance(operand, _Bits) for operand in operands):
            return _towards_uniform(name, operands)
        if name in ("checkpoint", "remat2"):
            return self.run(params["jaxpr"], operands)
        if name == "scan":
            return self._scan(equation, operands)
        if name == "while":
            return self._while(params, operands)
        if name == "cond":
            cases = [self._call(branch, operands[1:]) for branch in params["branches"]]
            return [self._select(operands[0], options) for options in zip(*cases, strict=True)]
        if name == "random_bits":
            bits = self._draw(operands[0], params["shape"])
            return [bits] if equation.primitive.multiple_results else bits  # a list since JAX 0.12

        variable = [isinstance(operand, Cells) for operand in operands]
        if not any(variable):
            return equation.primitive.bind(*operands, **params)
        for atom in (*equation.invars, *equation.outvars):
            if str(atom.aval.dtype) not in _HELD_TYPES and name not in _MOVES:
                raise UntranslatableError(f"computes in {atom.aval.dtype}")
        if name in _MOVES and sum(variable[_MOVES[name]]) == sum(variable):
            return self._move(equation, operands)
        return self._compute(equation, operands)

    def _compute(self, equation: Any, operands: list[Value]) -> Value:
        name, params, op = equation.primitive.name, equation.params, self.graph.elementwise
        kind, result = equation.invars[0].aval.dtype.kind, equation.outvars[0].aval
        if name == "convert_element_type":
            if result.dtype.kind == "b" and kind != "b":
                return op("ne", operands[0], 0)
            return (
                op("truncate", *operands)
                if (kind, result.dtype.kind) == ("f", "i")
                else operands[0]
            )
        if name == "select_n":
            return self._select(operands[0], operands[1:])
        if name == "integer_pow":
            return (
                op("square", *operands) if params["y"] == 2 else op("pow", *operands, params["y"])
            )
        if name == "round" and params["rounding_method"] == lax.RoundingMethod.AWAY_FROM_ZERO:
            size = op("floor", op("add", op("abs", *operands), 0.5))
            return op("mul", op("sign", *operands), size)
        if name in (ELEMENTWISE | REWRITES) and not (kind == "i" and name in _NOT_FOR_INTEGERS):
            return op(name, *operands)
        if name == "reduce_sum" or name in (_LARGEST | _SMALLEST):
            ids = self._reduce(name, operands[0].ids, params["axes"])
            return self.graph.value(ids.reshape(result.shape), result.dtype)
        if name == "dot_general":
            return tensors.dot_general(self.graph, operands[0], operands[1], params)
        if name == "conv_general_dilated":
            return tensors.convolution(self.graph, operands[0], operands[1], params)
        if name in _POOLING:
            return tensors.pooling(self.graph, name, operands[0], params)
        if name in _LINEAR and not _has_variable_indices(name, operands):
            return self._linear(equation, operands)
        if name in _MOVES:
            raise UntranslatableError("looks values up by an index that depends on its inputs")
        raise UntranslatableError(f"uses the operation {name}")

    def _move(self, equation: Any, operands: list[Value]) -> Any:
        """Let JAX move the cells' numbers as it would have moved their values."""
        name, params = equation.primitive.name, equation.params
        operands[_MOVES[name]] = map(self.graph.ids, operands[_MOVES[name]])
        if name == "gather":
            fill = np.nan if params["fill_value"] is None else params["fill_value"]
            params = params | {"fill_value": int(self.graph.ids(fill))}
        moved = equation.primitive.bind(*operands, **params)
        moved = moved if equation.primitive.multiple_results else [moved]
        results = [
            self.graph.value(ids, variable.aval.dtype)
            for ids, variable in zip(moved, equation.outvars, strict=True)
        ]
        return results if equation.primitive.multiple_results else results[0]

    def _select(self, which: Value, options: Sequence[Value]) -> Value:
        if not isinstance(which, Cells):
            return options[int(which)]
        chosen = options[0]
        for index, option in enumerate(options[1:], 1):
            test = which if len(options) == 2 else self.graph.elementwise("eq", which, index)
            chosen = self.graph.elementwise("where", test, option, chosen)
        return chosen

    def _reduce(self, name: str, ids: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        graph = self.graph
        width = math.prod(ids.shape[axis] for axis in axes)
        rows = np.moveaxis(ids, axes, range(-len(axes), 0)).reshape(-1, width)
        if name == "reduce_sum":
            return graph.ids(graph.reduce_rows("sum", rows))
        if name in _SMALLEST:
            rows = graph.elementwise("neg", Cells(rows)).ids
        op = (_LARGEST | _SMALLEST)[name]
        found = graph.reduce_rows(op, rows).ids
        is_negated = name in _SMALLEST and op == "max_of"
        return graph.elementwise("neg", Cells(found)).ids if is_negated else found

    def _linear(self, equation: Any, operands: list[Value]) -> Value:
        """The matrix of a linear operation is its Jacobian."""
        result = equation.outvars[0].aval
        if result.dtype.kind != "f":
            raise UntranslatableError(f"uses {equation.primitive.name} on whole numbers")
        places = [place for place, operand in enumerate(operands) if isinstance(operand, Cells)]
        zeros = [
            np.zeros(x.ids.shape, result.dtype) if isinstance(x, Cells) else x for x in operands
        ]
        bind = functools.partial(equation.primitive.bind, **equation.params)
        blocks = jax.jacfwd(bind, places)(*zeros)
        matrix = np.hstack([np.reshape(block, (result.size, -1)) for block in blocks])
        ids = np.concatenate([operands[place].ids.ravel() for place in places])
        total = self.graph.product(matrix, np.broadcast_to(ids, matrix.shape))
        offset = np.ravel(bind(*zeros))
        if not isinstance(total, Cells):
            return (total + offset).reshape(result.shape)
        return Cells(self.graph.elementwise("add", total, offset).ids.reshape(result.shape))

    def _draw(self, key: Any, shape: tuple[int, ...]) -> _Bits:
        """Draws become the next entries of the noise input. A key used twice gives the same."""
        count = math.prod(shape)
        draw = np.asarray(jax.random.key_data(key)).tobytes(), count
        first = self._first_draws.setdefault(draw, self.draws)
        self.draws = max(self.draws, first + count)
        return _Bits(Cells(self._noise[first : first + count].reshape(shape)), 0)

    def _scan(self, equation: Any, operands: list[Value]) -> list[Value]:
        """Unrolled."""
        body, length = equation.params["jaxpr"], equation.params["length"]
        counts = scan_counts(equation)
        carried, whole = counts["carried"], counts["fixed"] + counts["carried"]
        fixed, carry, rows = operands[: counts["fixed"]], operands[counts["fixed"] : whole], {}
        for index in range(length)[:: -1 if equation.params["reverse"] else 1]:
            sliced = [
                self.graph.value(x.ids[index], atom.aval.dtype)
                if isinstance(x, Cells)
                else x[index]
                for x, atom in zip(operands[whole:], equation.invars[whole:], strict=True)
            ]
            results = self._call(body, [*fixed, *carry, *sliced])
            carry, rows[index] = results[:carried], list(map(self.graph.ids, results[carried:]))
        return carry + [
            self.graph.value(
                np.reshape([rows[index][place] for index in range(length)], variable.aval.shape),
                variable.aval.dtype,
            )
            for place, variable in enumerate(equation.outvars[carried:])
        ]

    def _while(self, params: Any, operands: list[Value]) -> list[Value]:
        first, second = np.cumsum([params["cond_nconsts"], params["body_nconsts"]])
        carry = operands[second:]
        while True:
            [goes_on] = self._call(params["cond_jaxpr"], [*operands[:first], *carry])
            if isinstance(goes_on, Cells):
                raise UntranslatableError("loops for a number of steps that depends on its inputs")
            if not goes_on:
                return carry
            carry = self._call(params["body_jaxpr"], [*operands[first:second], *carry])


def _has_variable_indices(name: str, operands: Sequence[Value]) -> bool:
    return name == "scatter-add" and isinstance(operands[1], Cells)


def _towards_uniform(name: str, operands: Sequence[Any]) -> _Bits | Cells:
    bits, *others = operands
    constants = [x.item() if isinstance(x, np.ndarray) and x.size == 1 else None for x in others]
    expected, allowed = _BITS_TO_UNIFORM[bits.steps] if isinstance(bits, _Bits) else ("", [])
    if name != expected or constants not in allowed:
        raise UntranslatableError("draws random bits, and only uniform draws can be exported")
    return bits.noise if name == "sub" else _Bits(bits.noise, bits.steps + 1)
