"""A JAX function as JSON, so that a saved champion needs none of its author's code.

A recording lists the traced function's operations. Replaying it calls only the functions in the
table below, through JAX's public interface, so it outlives the JAX version that made it.
"""

import enum
import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from sane_jax.errors import SaneJaxError


class UnrecordableError(Exception):
    """Its argument is the name of an operation that the table lacks."""


def _scan(*arguments: Any) -> list[Any]:
    *operands, body, length, reverse, fixed, carried = arguments

    def step(carry: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        results = body(*operands[:fixed], *carry, *row)
        return results[:carried], results[carried:]

    first, rows = operands[fixed : fixed + carried], operands[fixed + carried :]
    return jax.tree.leaves(lax.scan(step, first, rows, length, reverse))


def _while(*arguments: Any) -> list[Any]:
    *operands, test, for_test, body, for_body = arguments
    return lax.while_loop(
        lambda carry: test(*operands[:for_test], *carry)[0],
        lambda carry: body(*operands[for_test : for_test + for_body], *carry),
        operands[for_test + for_body :],
    )


def _window(operation: Callable[..., Any], identity: float) -> tuple[Callable[..., Any], str]:
    names = "window_dimensions window_strides padding base_dilation window_dilation"
    return lambda x, *window: lax.reduce_window(x, identity, operation, *window), names


def _scatter(operation: Callable[..., Any]) -> tuple[Callable[..., Any], str]:
    def scatter(x: Any, indices: Any, updates: Any, numbers: Any, mode: str) -> Any:
        numbers = lax.ScatterDimensionNumbers(*numbers)
        return operation(x, indices, updates, numbers, mode=lax.GatherScatterMode[mode])

    return scatter, "dimension_numbers mode"


def _gather(x: Any, indices: Any, numbers: Any, sizes: Any, mode: str, fill: Any) -> Any:
    numbers = lax.GatherDimensionNumbers(*numbers)
    return lax.gather(x, indices, numbers, sizes, mode=lax.GatherScatterMode[mode], fill_value=fill)


def _convolve(*arguments: Any) -> Any:
    listed = list(arguments)
    listed[-3] = lax.ConvDimensionNumbers(*listed[-3])
    return lax.conv_general_dilated(*listed)


def _call(*arguments: Any) -> Any:
    return arguments[-1](*arguments[:-1])


def _from_lax(names: str, parameters: str = "") -> dict[str, tuple[Callable[..., Any], str]]:
    return {name: (getattr(lax, name), parameters) for name in names.split()}


#: For each primitive: a function, and the parameters that it takes after its operands.
_OPERATIONS: dict[str, tuple[Callable[..., Any], str]] = {
    **_from_lax(
        """abs acos acosh add asin asinh atan atan2 atanh cbrt ceil clamp complex conj cos cosh div
        eq erf erf_inv erfc exp exp2 expm1 floor ge gt imag is_finite le lgamma log log1p logistic
        lt max min mul ne neg pow real rem rsqrt select_n shift_left shift_right_arithmetic
        shift_right_logical sign sin sinh sqrt square sub tan tanh"""
    ),
    **_from_lax("reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum", "axes"),
    **_from_lax("cumlogsumexp cummax cummin cumprod cumsum", "axis reverse"),
    **_from_lax("bitcast_convert_type convert_element_type", "new_dtype"),
    **_from_lax("rev squeeze", "dimensions"),
    **_from_lax("broadcast_in_dim", "shape broadcast_dimensions"),
    **_from_lax("integer_pow", "y"),
    **_from_lax("pad", "padding_config"),
    **_from_lax("reshape", "new_sizes dimensions"),
    **_from_lax("slice", "start_indices limit_indices strides"),
    **_from_lax("split", "sizes axis"),
    **_from_lax("transpose", "permutation"),
    **{name: (getattr(lax, f"bitwise_{name}"), "") for name in ("and", "not", "or", "xor")},
    **dict.fromkeys(
        ("copy", "device_put", "name", "optimization_barrier", "stop_gradient"), (lambda *x: x, "")
    ),
    **dict.fromkeys(("checkpoint", "jit", "remat2"), (_call, "jaxpr")),
    **dict.fromkeys(("closed_call", "custom_jvp_call", "custom_vjp_call"), (_call, "call_jaxpr")),
    "argmax": (lambda x, axes, dtype: lax.argmax(x, axes[0], dtype), "axes index_dtype"),
    "argmin": (lambda x, axes, dtype: lax.argmin(x, axes[0], dtype), "axes index_dtype"),
    "concatenate": (lambda *x: lax.concatenate(x[:-1], x[-1]), "dimension"),
    "cond": (lambda index, *x: lax.switch(index, x[-1], *x[:-1]), "branches"),
    "conv_general_dilated": (
        _convolve,
        """window_strides padding lhs_dilation rhs_dilation dimension_numbers feature_group_count
        batch_group_count""",
    ),
    "dot_general": (
        lambda x, y, numbers, dtype: lax.dot_general(x, y, numbers, preferred_element_type=dtype),
        "dimension_numbers preferred_element_type",
    ),
    "dynamic_slice": (
        lambda x, *rest: lax.dynamic_slice(x, rest[:-1], rest[-1], allow_negative_indices=False),
        "slice_sizes",
    ),
    "dynamic_update_slice": (
        lambda x, new, *at: lax.dynamic_update_slice(x, new, at, allow_negative_indices=False),
        "",
    ),
    "fft": (lambda x, kind, sizes: lax.fft(x, lax.FftType[kind], sizes), "fft_type fft_lengths"),
    "gather": (_gather, "dimension_numbers slice_sizes mode fill_value"),
    "iota": (lax.broadcasted_iota, "dtype shape dimension"),
    "reduce_window_max": _window(lax.max, -np.inf),
    "reduce_window_min": _window(lax.min, np.inf),
    "reduce_window_sum": _window(lax.add, 0),
    "round": (lambda x, method: lax.round(x, lax.RoundingMethod[method]), "rounding_method"),
    "scan": (_scan, "jaxpr length reverse fixed carried"),
    "scatter": _scatter(lax.scatter),
    "scatter-add": _scatter(lax.scatter_add),
    "scatter-max": _scatter(lax.scatter_max),
    "scatter-min": _scatter(lax.scatter_min),
    "scatter-mul": _scatter(lax.scatter_mul),
    "sort": (lambda *x: lax.sort(x[:-3], *x[-3:]), "dimension is_stable num_keys"),
    "stack": (lambda *x: jnp.stack(x[:-1], x[-1]), "axis"),
    "tile": (jnp.tile, "reps"),
    "top_k": (lambda x, k, axis: lax.top_k(x, k, axis=axis), "k axis"),
    "unstack": (lambda x, axis: jnp.unstack(x, axis=axis), "axis"),
    "while": (_while, "cond_jaxpr cond_nconsts body_jaxpr body_nconsts"),
}


def record(function: Callable[..., Any], *arguments: Any) -> tuple[str, tuple[np.ndarray, ...]]:
    """The function's operations on arguments like these, and the arrays that it closes over."""
    constants: list[np.ndarray] = []
    # Its own identity, since JAX would otherwise reuse a trace from before the code was edited.
    program = _program(jax.make_jaxpr(lambda *each: function(*each))(*arguments), constants)
    return json.dumps(program, separators=(",", ":")), tuple(constants)


def replay(text: str, constants: Sequence[Any], *arguments: Any) -> list[Any]:
    """The leaves of what the recorded function returns."""
    try:
        return _run(json.loads(text), constants, *jax.tree.leaves(arguments))
    except (LookupError, json.JSONDecodeError) as error:
        problem = f"The saved network is damaged, or needs a newer sane_jax: {error!r}"
        raise SaneJaxError(problem) from error


def _program(traced: Any, constants: list[np.ndarray]) -> dict[str, Any]:
    """Values are numbered as they appear: the arguments, and then each step's results."""
    jaxpr = traced.jaxpr if isinstance(traced, core.ClosedJaxpr) else traced

    def constant(value: Any, dtype: Any) -> dict[str, Any]:
        if not isinstance(dtype, np.dtype):
            raise UnrecordableError("jax.random")
        array = np.asarray(value, dtype)
        if array.ndim == 0 and dtype.kind != "c":
            return {"number": array.item(), "dtype": dtype.name}
        constants.append(array)
        return {"constant": len(constants) - 1, "dtype": dtype.name}

    def operand(atom: Any) -> Any:
        aval = atom.aval
        return constant(atom.val, aval.dtype) if isinstance(atom, core.Literal) else names[atom]

    def parameter(value: Any) -> Any:
        if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
            return _program(value, constants)
        if isinstance(value, tuple | list):
            return list(map(parameter, value))
        if isinstance(value, np.dtype):
            return {"dtype": value.name}
        if isinstance(value, enum.Enum):
            return value.name
        return None if value is None else np.asarray(value).item()

    names: dict[Any, Any] = {variable: number for number, variable in enumerate(jaxpr.invars)}
    count, steps = len(names), []
    for index, variable in enumerate(jaxpr.constvars):
        names[variable] = constant(traced.consts[index], variable.aval.dtype)
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name not in _OPERATIONS:
            raise UnrecordableError(name)
        given = equation.params | (scan_counts(equation) if name == "scan" else {})
        parameters = [parameter(given[key]) for key in _OPERATIONS[name][1].split()]
        steps.append([name, list(map(operand, equation.invars)), parameters])
        names |= {variable: number for number, variable in enumerate(equation.outvars, count)}
        count += len(equation.outvars)
    inputs = [variable.aval.dtype.name for variable in jaxpr.invars]
    return {"inputs": inputs, "steps": steps, "outputs": list(map(operand, jaxpr.outvars))}


def scan_counts(equation: core.JaxprEqn) -> dict[str, int]:
    """How many of a scan's operands are fixed, and how many are carried.

    What is scanned over or stacked has one more axis outside the loop's body than within.
    """

    def whole(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

    body = equation.params["jaxpr"].jaxpr
    carried = whole(equation.outvars, body.outvars)
    return {"fixed": whole(equation.invars, body.invars) - carried, "carried": carried}


def _run(program: dict[str, Any], constants: Sequence[Any], *arguments: Any) -> list[Any]:
    def dtype(name: str) -> Any:
        return jax.dtypes.canonicalize_dtype(jnp.dtype(name))

    def operand(item: Any) -> Any:
        if isinstance(item, int):
            return values[item]
        if "constant" in item:
            return jnp.asarray(constants[item["constant"]], dtype(item["dtype"]))
        return np.array(item["number"]).astype(dtype(item["dtype"]))

    def parameter(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(parameter, item))
        if not isinstance(item, dict):
            return item
        return functools.partial(_run, item, constants) if "steps" in item else dtype(item["dtype"])

    named = zip(arguments, program["inputs"], strict=True)
    values = [jnp.asarray(argument).astype(dtype(name)) for argument, name in named]
    for name, operands, parameters in program["steps"]:
        results = _OPERATIONS[name][0](*map(operand, operands), *map(parameter, parameters))
        values += jax.tree.leaves(results)
    return list(map(operand, program["outputs"]))
