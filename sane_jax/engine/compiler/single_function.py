"""Has XLA compile a loop for the CPU as a single function. The requests are not a stable API."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

from sane_jax.engine.compiler import jaxprs
from sane_jax.engine.compiler.jaxprs import variables

# What XLA can emit inside a single function. Sorts, scatters and library calls are beyond it.
_INLINE = jaxprs.ELEMENTWISE.union(
    jaxprs.CALLS,
    jaxprs.RANDOM,
    """argmax argmin broadcast_in_dim concatenate cond copy cumsum dynamic_slice
    dynamic_update_slice gather iota layout_constraint optimization_barrier pad reduce_and
    reduce_max reduce_min reduce_or reduce_prod reduce_sum reshape rev scan slice split squeeze
    reshard stack stop_gradient tile transpose unstack while""".split(),  # noqa: SIM905
)


def in_few_functions(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with each stretch that holds a loop compiled as one piece of machine code.

    XLA otherwise dispatches each fused operation on its own, which costs more than a small one.
    """

    def rewritten(*arguments: Any) -> Any:
        traced = jaxprs.trace(function, *arguments)
        results = _evaluate(traced.jaxpr, *traced.constants, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(traced.outputs), results)

    return rewritten


def materialize(tree: Any) -> Any:
    """Has the values worked out once. XLA would repeat that work inside each of their users."""
    with set_xla_metadata(inlineable="false"):
        return jax.jit(lambda tree: tree)(tree)


def _nested(equation: core.JaxprEqn) -> list[core.JaxprEqn]:
    inner = map(jaxprs.equations, core.jaxprs_in_params(equation.params))
    return [equation, *itertools.chain.from_iterable(inner)]


def _is_inline(equation: core.JaxprEqn) -> bool:
    # A function can't update its arguments in place, and would copy a whole array to set one entry.
    if equation.primitive.name == "dynamic_update_slice":
        return False
    return all(each.primitive.name in _INLINE for each in _nested(equation)) and all(
        atom.aval.size  # type: ignore[attr-defined]
        for atom in equation.invars
    )


def _has_loop(equation: core.JaxprEqn) -> bool:
    # Each random draw is a loop too.
    return any(e.primitive.name in {"while", "scan", *jaxprs.RANDOM} for e in _nested(equation))


def _evaluate(jaxpr: core.Jaxpr, *arguments: Any) -> list[Any]:
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), arguments, strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    last_use = {v: i for i, equation in enumerate(jaxpr.eqns) for v in variables(equation.invars)}
    last_use |= dict.fromkeys(variables(jaxpr.outvars), len(jaxpr.eqns))
    done = 0
    for inline, group in itertools.groupby(jaxpr.eqns, _is_inline):
        equations = list(group)
        done += len(equations)
        if inline and any(map(_has_loop, equations)):
            used = (v for equation in equations for v in variables(equation.invars))
            inputs = list(dict.fromkeys(v for v in used if v in values))
            outputs = [v for e in equations for v in e.outvars if last_use.get(v, -1) >= done]
            info = jaxpr.debug_info.with_unknown_names()
            stretch = core.Jaxpr([], inputs, outputs, equations, debug_info=info)
            results = _call_as_one_function(stretch, list(map(read, inputs)))
            values.update(zip(outputs, results, strict=True))
            continue
        for equation in equations:
            results = _apply(equation, list(map(read, equation.invars)))
            values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
    """Apply an equation, looking for stretches inside its calls, branches and loops."""
    name, params = equation.primitive.name, equation.params

    def rewrite(closed: Any, *constants: Any) -> Callable[..., list[Any]]:
        return functools.partial(_evaluate, closed.jaxpr, *closed.consts, *constants)

    if name == "jit" and _has_loop(equation):
        return rewrite(params["jaxpr"])(*operands)
    if name == "cond" and "branches_platforms" not in params and _has_loop(equation):
        return lax.switch(operands[0], list(map(rewrite, params["branches"])), *operands[1:])
    # Under vmap a loop may have a test for each lane, which only the primitive itself takes.
    if name == "while" and not params["cond_jaxpr"].out_avals[0].shape:
        split, start = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        test = rewrite(params["cond_jaxpr"], *operands[:split])
        body = rewrite(params["body_jaxpr"], *operands[split:start])
        return lax.while_loop(lambda c: test(*c)[0], lambda c: body(*c), operands[start:])
    return jaxprs.bind(equation, *operands)


def _call_as_one_function(jaxpr: core.Jaxpr, arguments: list[Any]) -> list[Any]:
    # XLA aborts if it finds one of the function's parameters unused. So the barriers keep it from
    # folding constants in, and the spare result touches every one.
    @jax.jit
    def one_function(*arguments: Any) -> Any:
        return *jax.core.eval_jaxpr(jaxpr, [], *arguments), sum(map(_touch, arguments), 0)

    arguments = lax.optimization_barrier(arguments)
    # Traced apart from the marked call, or every call inside would inherit the mark.
    outer = jaxprs.trace(one_function, *arguments)
    with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
        results = jaxprs.call(outer, *arguments)
    return lax.optimization_barrier(results)[:-1]


def _touch(array: Any) -> jax.Array:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    corner = lax.slice(array, [0] * array.ndim, [1] * array.ndim)
    return lax.convert_element_type(lax.reshape(corner, ()), np.int32)
