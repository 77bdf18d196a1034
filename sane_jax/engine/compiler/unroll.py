"""Rewrites a small function of arrays as a function of scalars.

Batched across episodes, the result is nothing but elementwise arithmetic in a fixed order. That
is what a CPU's vector units and a GPU's threads run fastest, and it leaves tasks and policies free
to be written with ordinary arrays.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from sane_jax.engine.compiler import jaxprs

# Past these, compiling costs more than unrolling saves, and a thread runs out of registers.
MOST_OPERATIONS = 1_200
LARGEST_ARRAY = 128

Cells = np.ndarray  # an array's shape, holding the position of each of its scalars in a list


def _broadcast(cells: Cells, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Cells:
    new_axes = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(cells, new_axes), shape)


def _slice(cells: Cells, *, start_indices: Any, limit_indices: Any, strides: Any) -> Cells:
    return cells[tuple(map(slice, start_indices, limit_indices, strides or [1] * cells.ndim))]


REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *cells, dimension: np.concatenate(cells, dimension),
    "copy": lambda cells: cells,
    "reshape": lambda cells, new_sizes, dimensions, **_: np.reshape(
        cells if dimensions is None else cells.transpose(dimensions), new_sizes
    ),
    "reshard": lambda cells, **_: cells,
    "rev": lambda cells, dimensions: np.flip(cells, dimensions),
    "slice": _slice,
    "split": lambda cells, sizes, axis: np.split(cells, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda cells, dimensions: np.squeeze(cells, dimensions),
    "stack": lambda *cells, axis: np.stack(cells, axis),
    "stop_gradient": lambda cells: cells,
    "tile": lambda cells, reps: np.tile(cells, reps),
    "transpose": lambda cells, permutation: cells.transpose(permutation),
    "unstack": lambda cells, axis: list(np.moveaxis(cells, axis, 0)),
}
_EXTREMA = {"argmax": lax.gt, "argmin": lax.lt}
_OTHERS = {"dot_general", "dynamic_slice", "iota", "optimization_barrier"}
_KNOWN = jaxprs.CALLS.union(REARRANGEMENTS, jaxprs.REDUCTIONS, jaxprs.RANDOM, _EXTREMA, _OTHERS)
_ON_EMPTY_ARRAYS = jaxprs.CALLS.union(jaxprs.ELEMENTWISE, REARRANGEMENTS)


def can_unroll(traced: jaxprs.Traced) -> bool:
    return obstacle(traced, MOST_OPERATIONS) is None


def obstacle(traced: jaxprs.Traced, most_operations: int) -> str | None:
    """Why the function isn't small, and made of scalar arithmetic and random draws alone."""
    operations = 0
    for equation in jaxprs.equations(traced.jaxpr):
        if reason := obstacle_in(equation):
            return reason
        operations += _count_operations(equation)
    arguments = sum(math.prod(_shape(variable)) for variable in traced.jaxpr.invars)
    if max(operations, arguments) > most_operations:
        return f"has over {most_operations:,} operations"
    return None


def obstacle_in(equation: core.JaxprEqn) -> str | None:
    name = equation.primitive.name
    if name not in _KNOWN and not jaxprs.is_elementwise(equation):
        return f"uses {name}"
    sizes = _sizes(equation)
    if max(sizes, default=0) > LARGEST_ARRAY:
        return f"works on an array of over {LARGEST_ARRAY} numbers"
    if 0 in sizes and name not in _ON_EMPTY_ARRAYS:
        return f"uses {name} on an empty array"
    return None


def _count_operations(equation: core.JaxprEqn) -> int:
    name, sizes = equation.primitive.name, _sizes(equation)
    if name == "dot_general":
        [(summed, _), _] = equation.params["dimension_numbers"]
        return 2 * sizes[-1] * math.prod(_shape(equation.invars[0])[axis] for axis in summed)
    return 0 if name in jaxprs.CALLS or name in REARRANGEMENTS else max(sizes)


def _sizes(equation: core.JaxprEqn) -> list[int]:
    return [math.prod(_shape(atom)) for atom in (*equation.invars, *equation.outvars)]


def to_scalars(tree: Any) -> list[Any]:
    """Every scalar of every leaf, in order."""
    return [scalar for leaf in jax.tree.leaves(tree) for scalar in _unpack(leaf)]


def scalar_shapes(tree: Any) -> list[jax.ShapeDtypeStruct]:
    leaves = jax.tree.leaves(tree)
    return [jax.ShapeDtypeStruct((), leaf.dtype) for leaf in leaves for _ in range(leaf.size)]


def from_scalars(scalars: Sequence[Any], like: Any) -> Any:
    remaining = iter(scalars)
    return jax.tree.map(
        lambda leaf: (
            _pack([next(remaining) for _ in range(leaf.size)], leaf.shape)
            if leaf.size
            else jnp.zeros(leaf.shape, leaf.dtype)
        ),
        like,
    )


def call_on_scalars(
    traced: jaxprs.Traced, scalars: Sequence[Any], overrides: jaxprs.Overrides
) -> list[Any]:
    """The scalars of the function's outputs, given those of its arguments."""
    return ScalarMachine(overrides).call(traced, scalars)


def _shape(atom: Any) -> tuple[int, ...]:
    return atom.aval.shape


def _unpack(array: Any) -> list[Any]:
    if not isinstance(array, jax.core.Tracer) and isinstance(jnp.result_type(array), np.dtype):
        return list(np.asarray(array).ravel())
    corners = np.ndindex(array.shape)
    cells = (lax.slice(array, corner, [index + 1 for index in corner]) for corner in corners)
    return [lax.squeeze(cell, range(array.ndim)) for cell in cells] if array.ndim else [array]


def _pack(scalars: Sequence[Any], shape: tuple[int, ...]) -> Any:
    return jnp.stack(scalars).reshape(shape) if shape else scalars[0]


def _pairwise(combine: Callable[[Any, Any], Any], scalars: Sequence[Any]) -> Any:
    """A balanced reduction, whose chain of dependent operations is short."""
    if len(scalars) <= 4:  # in a row, each sum can take in a product at no cost
        return functools.reduce(combine, scalars)
    half = len(scalars) // 2
    return combine(_pairwise(combine, scalars[:half]), _pairwise(combine, scalars[half:]))


class ScalarMachine:
    """Evaluates a jaxpr with each array held as separate scalars."""

    def __init__(self, overrides: jaxprs.Overrides) -> None:
        self.overrides: jaxprs.Overrides = {"optimization_barrier": list, **overrides}
        self.scalars: list[Any] = []

    def call(self, traced: jaxprs.Traced, scalars: Sequence[Any]) -> list[Any]:
        remaining = iter([*to_scalars(traced.constants), *scalars])
        arguments = [
            self.store([next(remaining) for _ in range(math.prod(shape))], shape)
            for shape in map(_shape, traced.jaxpr.invars)
        ]
        outputs = jaxprs.interpret(traced.jaxpr, arguments, self.store_array, self.apply)
        return [scalar for cells in outputs for scalar in self.load(cells)]

    def columns(self, operands: list[Cells], shape: tuple[int, ...]) -> list[list[Any]]:
        return [self.load(np.broadcast_to(cells, shape)) for cells in operands]

    def store(self, scalars: Sequence[Any], shape: tuple[int, ...]) -> Cells:
        self.scalars.extend(scalars)
        return np.arange(len(self.scalars) - len(scalars), len(self.scalars)).reshape(shape)

    def load(self, cells: Cells) -> list[Any]:
        return [self.scalars[cell] for cell in np.ravel(cells)]

    def store_array(self, array: Any) -> Cells:
        return self.store(_unpack(array), np.shape(array))

    def apply(self, equation: core.JaxprEqn, operands: list[Cells]) -> list[Cells]:
        name = equation.primitive.name
        if name in self.overrides:
            return [self.store(self.overrides[name](self.load(c)), c.shape) for c in operands]
        if name in jaxprs.RANDOM:
            arrays = [_pack(self.load(cells), cells.shape) for cells in operands]
            return list(map(self.store_array, jaxprs.bind(equation, *arrays)))
        results = self.compute(equation, operands)
        return list(map(np.asarray, results if equation.primitive.multiple_results else [results]))

    def compute(self, equation: core.JaxprEqn, operands: list[Cells]) -> Any:
        name, params = equation.primitive.name, equation.params
        if name in REARRANGEMENTS:
            return REARRANGEMENTS[name](*operands, **params)

        bind = functools.partial(equation.primitive.bind, **params)
        result: Any = equation.outvars[0].aval
        if name in jaxprs.ELEMENTWISE:
            scalars = list(map(bind, *self.columns(operands, result.shape)))
        elif name in jaxprs.REDUCTIONS:
            rows = self.rows(operands[0], params["axes"])
            scalars = [_pairwise(jaxprs.REDUCTIONS[name], row) for row in rows]
        elif name in _EXTREMA:
            rows = self.rows(operands[0], params["axes"])
            scalars = [_find_extremum(_EXTREMA[name], row, result.dtype) for row in rows]
        elif name == "dot_general":
            scalars = self.dot(operands[0], operands[1], params["dimension_numbers"], result.dtype)
        elif name == "dynamic_slice":
            scalars = self.load(self.dynamic_slice(operands[0], operands[1:], result.shape))
        elif name == "iota":
            scalars = _unpack(np.indices(result.shape)[params["dimension"]].astype(result.dtype))
        else:
            raise NotImplementedError(f"uses {name}")
        return self.store(scalars, result.shape)

    def rows(self, cells: Cells, axes: Sequence[int]) -> list[list[Any]]:
        """The scalars to be reduced, for each element of the result."""
        cells = np.moveaxis(cells, axes, range(-len(axes), 0))
        width = math.prod(cells.shape[cells.ndim - len(axes) :])
        return [self.load(row) for row in cells.reshape(-1, width)]

    def dot(self, left: Cells, right: Cells, dimensions: Any, dtype: Any) -> list[Any]:
        wide = jaxprs.summing_type(dtype)

        def product(first: Any, second: Any) -> Any:
            return lax.convert_element_type(first, wide) * lax.convert_element_type(second, wide)

        sides = []
        for cells, summed, batch in zip((left, right), *dimensions, strict=True):
            free = [axis for axis in range(cells.ndim) if axis not in (*batch, *summed)]
            groups = (batch, free, summed)
            sizes = [math.prod(cells.shape[axis] for axis in group) for group in groups]
            sides.append(cells.transpose(*batch, *free, *summed).reshape(sizes))
        return [
            _pairwise(jnp.add, list(map(product, self.load(row), self.load(column)))).astype(dtype)
            for rows, columns in zip(*sides, strict=True)
            for row in rows
            for column in columns
        ]

    def dynamic_slice(self, cells: Cells, starts: list[Cells], shape: tuple[int, ...]) -> Cells:
        for axis, size in enumerate(shape):
            [start] = self.load(starts[axis])
            window = cells.take(range(size), axis)
            chosen = self.load(window)
            for offset in range(1, cells.shape[axis] - size + 1):
                shifted = self.load(cells.take(range(offset, offset + size), axis))
                chosen = list(map(functools.partial(jnp.where, start >= offset), shifted, chosen))
            cells = self.store(chosen, window.shape)
        return cells


def _find_extremum(beats: Callable[[Any, Any], Any], scalars: Sequence[Any], dtype: Any) -> Any:
    """Like jnp.argmax: the first of equals wins, and so does the first NaN."""
    best, index = scalars[0], dtype.type(0)
    for position, scalar in enumerate(scalars[1:], start=1):
        wins = beats(scalar, best) | (lax.ne(scalar, scalar) & lax.eq(best, best))
        best, index = lax.select(wins, scalar, best), lax.select(wins, dtype.type(position), index)
    return index
