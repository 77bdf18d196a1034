"""Batches a step that is too large to unroll, with the lanes last in every intermediate array.

`vmap` alone moves them to the front at the first broadcast, and the vectors then run along the
step's own short axes.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from sane_jax import trees
from sane_jax.engine.compiler import jaxprs

_FOLDED_AT_ONCE = 8


class _Value(NamedTuple):
    array: Any
    axis: int | None = None  # None if it is the same in every lane


def allows_lanes_last(traced: jaxprs.Traced) -> bool:
    """JAX batches a bitcast to another width wrongly, if the lanes are on the last axis."""
    casts = (
        each
        for each in jaxprs.equations(traced.jaxpr)
        if each.primitive is lax.bitcast_convert_type_p
    )
    return all(map(jaxprs.is_elementwise, casts))


def call_across_lanes(traced: jaxprs.Traced, overrides: jaxprs.Overrides, *arguments: Any) -> Any:
    leaves, store = jax.tree.leaves(arguments), overrides.get("optimization_barrier", list)

    def spread(value: _Value, shape: tuple[int, ...]) -> Any:
        array = value.array if value.axis else jnp.expand_dims(value.array, -1)
        kept = [*range(array.ndim - 1), len(shape)]
        return lax.broadcast_in_dim(array, (*shape, leaves[0].shape[-1]), kept)

    def with_lanes(value: _Value) -> Any:
        return value.array if value.axis else spread(value, jnp.shape(value.array))

    def apply(equation: core.JaxprEqn, operands: list[_Value]) -> list[_Value]:
        arrays, axes = [each.array for each in operands], tuple(each.axis for each in operands)
        name, bind = equation.primitive.name, functools.partial(jaxprs.bind, equation)
        if name in overrides:
            return list(map(_Value, overrides[name](arrays), axes))
        if not any(axes):
            return list(map(_Value, bind(*arrays)))
        if jaxprs.is_elementwise(equation):
            shape = equation.outvars[0].aval.shape  # type: ignore[attr-defined]
            results = bind(*(spread(each, shape) for each in operands))
        elif name in jaxprs.REDUCTIONS and arrays[0].size:
            results = arrays
            for axis in sorted(equation.params["axes"], reverse=True):
                results = [_fold(jaxprs.REDUCTIONS[name], results[0], axis, store)]
        elif name == "dot_general" and _is_matrix_times_vector(equation):
            traced_sum = jaxprs.trace(functools.partial(_as_sum, equation), *_shapes(equation))
            inputs = [*map(_Value, traced_sum.constants), *operands]
            return jaxprs.interpret(traced_sum.jaxpr, inputs, _Value, apply)
        elif name in ("concatenate", "stack"):
            results = bind(*map(with_lanes, operands))
        else:
            results = jax.vmap(bind, axes, -1)(*arrays)
        return [_Value(result, -1) for result in results]

    inputs = [*map(_Value, traced.constants), *(_Value(leaf, -1) for leaf in leaves)]
    outputs = map(with_lanes, jaxprs.interpret(traced.jaxpr, inputs, _Value, apply))
    return jax.tree.unflatten(jax.tree.structure(traced.outputs), outputs)


def _shapes(equation: core.JaxprEqn) -> list[Any]:
    return trees.shapes([atom.aval for atom in equation.invars])


def _is_matrix_times_vector(equation: core.JaxprEqn) -> bool:
    """Such a product reads each weight once, so a library has nothing to gain on plain sums."""
    (summed, _), (batch, _) = equation.params["dimension_numbers"]
    sides = _shapes(equation)
    is_plain = all(side.size and side.dtype != bool for side in sides)
    return is_plain and min(side.ndim for side in sides) == len(summed) + len(batch)


def _as_sum(equation: core.JaxprEqn, left: Any, right: Any) -> Any:
    """The product, with the axes of both sides put in the order (batch, free, summed)."""
    summed, batch = equation.params["dimension_numbers"]
    dtype, rank = equation.outvars[0].aval.dtype, max(left.ndim, right.ndim)  # type: ignore[attr-defined]
    sides = []
    for side, its_summed, its_batch in zip((left, right), summed, batch, strict=True):
        free = [axis for axis in range(side.ndim) if axis not in (*its_batch, *its_summed)]
        side = side.astype(jaxprs.summing_type(dtype)).transpose(*its_batch, *free, *its_summed)
        sides.append(
            jnp.expand_dims(side, range(len(its_batch), len(its_batch) + rank - side.ndim))
        )
    return lax.reduce_sum(sides[0] * sides[1], range(rank - len(summed[0]), rank)).astype(dtype)


def _fold(combine: Callable[[Any, Any], Any], array: Any, axis: int, store: Any) -> Any:
    """A reduction as elementwise work on slices. XLA's own goes through the lanes one by one."""
    size = array.shape[axis]
    count = size if size <= 2 * _FOLDED_AT_ONCE else _FOLDED_AT_ONCE
    length, extra = divmod(size, count)
    parts = [lax.slice_in_dim(array, i * length, (i + 1) * length, axis=axis) for i in range(count)]
    result = functools.reduce(combine, parts)
    if length == 1:
        return store([lax.squeeze(result, [axis])])[0]
    result = _fold(combine, store([result])[0], axis, store)
    if extra:
        rest = lax.slice_in_dim(array, size - extra, size, axis=axis)
        return combine(result, _fold(combine, rest, axis, store))
    return result
