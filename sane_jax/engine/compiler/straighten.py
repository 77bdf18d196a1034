"""Writes a small step's branches, short loops and fixed indexing as plain array arithmetic.

Users write `lax.cond`, substeps and `.at[0].set` freely, and those can't be unrolled as they are.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from sane_jax.engine.compiler import jaxprs, unroll

_LONGEST_LOOP = 32
_MOST_EQUATIONS = 4_000
# For each operation that only moves numbers, the operands that hold them. The others are indices.
_MOVES = {"gather": [0], "dynamic_update_slice": [0, 1], "pad": [0, 1], "scatter": [0, 2]}
_COMBINING_SCATTERS = {
    "scatter-add": jnp.add,
    "scatter-sub": jnp.subtract,
    "scatter-mul": jnp.multiply,
}
_REWRITTEN = {"cond", "cumsum", "scan", *_MOVES, *_COMBINING_SCATTERS}


class _Crooked(Exception):
    """The step has something that has no plain form."""


def straightened(traced: jaxprs.Traced) -> jaxprs.Traced:
    """An equal function with none of those operations or, if there is none, the same one."""
    equations = list(jaxprs.equations(traced.jaxpr))
    others = (each for each in equations if each.primitive.name not in _REWRITTEN)
    if not any(each.primitive.name in _REWRITTEN for each in equations):
        return traced
    shapes: Any = [variable.aval for variable in traced.jaxpr.invars]
    has_data = any(each.size > unroll.LARGEST_ARRAY for each in shapes)
    if has_data or len(equations) > _MOST_EQUATIONS or any(map(unroll.obstacle_in, others)):
        return traced
    try:
        plain = jaxprs.trace(
            lambda *each: _Rewriter().call(traced.jaxpr, [*traced.constants, *each]),
            *jaxprs.argument_shapes(traced),
        )
    except _Crooked:
        return traced
    return plain._replace(outputs=traced.outputs)


class _Rewriter:
    def __init__(self) -> None:
        self._equations = 0

    def call(self, jaxpr: core.Jaxpr, inputs: Sequence[Any]) -> list[Any]:
        return jaxprs.interpret(jaxpr, inputs, lambda constant: constant, self._apply)

    def _call_closed(self, closed: Any, *operands: Any) -> list[Any]:
        return self.call(closed.jaxpr, [*closed.consts, *operands])

    def _apply(self, equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
        name, params = equation.primitive.name, equation.params
        self._equations += 1
        largest = max((atom.aval.size for atom in equation.invars), default=0)  # type: ignore[attr-defined]
        if self._equations > _MOST_EQUATIONS or largest > unroll.LARGEST_ARRAY or equation.effects:
            raise _Crooked
        if name == "cond":  # as under vmap, every branch is worked out
            branches = [self._call_closed(each, *operands[1:]) for each in params["branches"]]
            return [lax.select_n(operands[0], *cases) for cases in zip(*branches, strict=True)]
        if name == "scan":
            return self._scan(equation, operands)
        if name == "cumsum":
            return [_running_sum(operands[0], params["axis"], params["reverse"])]
        if name in _MOVES:
            return [_moved(equation, operands)]
        if name in _COMBINING_SCATTERS:
            if not params["unique_indices"]:
                raise _Crooked
            nothing = jnp.full_like(operands[0], name == "scatter-mul")
            changes = _moved(equation.replace(primitive=lax.scatter_p), [nothing, *operands[1:]])
            return [_COMBINING_SCATTERS[name](operands[0], changes)]
        if _are_known(operands) and equation.outvars[0].aval.dtype in (bool, np.int32, np.int64):  # type: ignore[attr-defined]
            return _now(equation, operands)  # it may be an index
        return jaxprs.bind(equation, *operands)

    def _scan(self, equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
        body, length = equation.params["jaxpr"], equation.params["length"]
        if not 0 < length <= _LONGEST_LOOP:
            raise _Crooked
        # What is scanned, or stacked, has one more axis outside the loop than inside it.
        is_row = [
            jnp.ndim(x) > inner.ndim for x, inner in zip(operands, body.in_avals, strict=True)
        ]
        results: Any = zip(equation.outvars, body.out_avals, strict=True)
        carried = sum(outer.aval.ndim == inner.ndim for outer, inner in results)
        first = is_row.count(False) - carried
        fixed, carry, rows = (
            operands[:first],
            operands[first : first + carried],
            operands[first + carried :],
        )
        stacked: list[Any] = [None] * length
        for trip in range(length)[:: -1 if equation.params["reverse"] else 1]:
            after = self._call_closed(body, *fixed, *carry, *(row[trip] for row in rows))
            carry, stacked[trip] = after[:carried], after[carried:]
        return [*carry, *map(jnp.stack, zip(*stacked, strict=True))]


def _are_known(operands: Sequence[Any]) -> bool:
    return not any(isinstance(operand, jax.core.Tracer) for operand in operands)


def _now(equation: core.JaxprEqn, operands: Sequence[Any]) -> list[Any]:
    with jax.ensure_compile_time_eval():
        return jax.device_get(jaxprs.bind(equation, *operands))


def _moved(equation: core.JaxprEqn, operands: list[Any]) -> Any:
    """The operation is tried on the numbers' positions, which shows where each one goes."""
    sources, positions = _MOVES[equation.primitive.name], list(operands)
    if not _are_known([each for index, each in enumerate(operands) if index not in sources]):
        raise _Crooked
    scalars: list[Any] = []
    for index in sources:
        source = jnp.asarray(operands[index])
        positions[index] = len(scalars) + np.arange(source.size, dtype=np.int32).reshape(
            source.shape
        )
        scalars += unroll.to_scalars(source)
    params = dict(equation.params)
    if "fill_value" in params:  # what an index out of range gives
        scalars.append(np.asarray(params["fill_value"] or 0).astype(source.dtype))
        params["fill_value"] = len(scalars) - 1
    params |= {"update_jaxpr": None, "update_consts": ()} if "update_jaxpr" in params else {}
    [places] = _now(equation.replace(params=params), positions)
    return unroll.from_scalars(
        [scalars[place] for place in places.ravel()], equation.outvars[0].aval
    )


def _running_sum(array: Any, axis: int, reverse: bool) -> Any:
    rows = list(jnp.moveaxis(array, axis, 0))[:: -1 if reverse else 1]
    for row in range(1, len(rows)):
        rows[row] += rows[row - 1]
    return jnp.stack(rows[:: -1 if reverse else 1], axis)
