"""Looking inside traced functions."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

Value = TypeVar("Value")
# Replacements for primitives that map each of their operands to a result of the same shape.
Overrides = Mapping[str, Callable[[list[Any]], list[Any]]]

ELEMENTWISE = frozenset(
    """abs acos acosh add and asin asinh atan atan2 atanh bitcast_convert_type cbrt ceil clamp clz
    convert_element_type cos cosh div eq erf erf_inv erfc exp exp2 expm1 floor ge gt integer_pow
    is_finite le log log1p logistic lt max min mul ne neg nextafter not or population_count pow rem
    round rsqrt select_n shift_left shift_right_arithmetic shift_right_logical sign sin sinh sqrt
    square sub tan tanh xor""".split()  # noqa: SIM905
)
REDUCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "reduce_and": lax.bitwise_and,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_or": lax.bitwise_or,
    "reduce_prod": lax.mul,
    "reduce_sum": lax.add,
}
CALLS = frozenset({"jit", "closed_call", "custom_jvp_call", "custom_vjp_call"})
RANDOM = frozenset(
    {"random_bits", "random_fold_in", "random_seed", "random_split", "random_unwrap", "random_wrap"}
)


class Traced(NamedTuple):
    """A function of flat arguments, with its dead code removed."""

    jaxpr: core.Jaxpr
    constants: list[Any]  # passed before the arguments
    outputs: Any  # their shapes, in their tree


def trace(function: Callable[..., Any], *arguments: Any) -> Traced:
    """Products keep full precision unless the user asks otherwise. A GPU's default is TF32."""
    precision = jax.config.values["jax_default_matmul_precision"] or "highest"
    with jax.default_matmul_precision(precision):
        closed, outputs = jax.make_jaxpr(functools.partial(function), (), None, True)(*arguments)
    source = closed.jaxpr
    opened = core.Jaxpr(
        [],
        [*source.constvars, *source.invars],
        source.outvars,
        source.eqns,
        source.effects,
        source.debug_info.with_unknown_names(),
    )
    return Traced(_pruned(opened), list(closed.consts), outputs)


def argument_shapes(traced: Traced) -> list[jax.ShapeDtypeStruct]:
    arguments: Any = traced.jaxpr.invars[len(traced.constants) :]
    return [jax.ShapeDtypeStruct(each.aval.shape, each.aval.dtype) for each in arguments]


def without_unused_constants(traced: Traced) -> Traced:
    jaxpr, arguments = traced.jaxpr, len(traced.jaxpr.invars) - len(traced.constants)
    kept = [False] * len(traced.constants) + [True] * arguments
    jaxpr, used = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), instantiate=kept)
    return Traced(jaxpr, list(itertools.compress(traced.constants, used)), traced.outputs)


def is_elementwise(equation: core.JaxprEqn) -> bool:
    if equation.primitive.name == "bitcast_convert_type":  # to another width, it changes the shape
        return equation.invars[0].aval.shape == equation.outvars[0].aval.shape  # type: ignore[attr-defined]
    return equation.primitive.name in ELEMENTWISE


def summing_type(dtype: Any) -> Any:
    """XLA sums half-precision numbers in single precision."""
    return jnp.promote_types(dtype, np.float32) if jnp.issubdtype(dtype, jnp.floating) else dtype


def largest_array_bytes(traced: Traced) -> int:
    """Of those that it makes."""
    made: Any = [each.aval for equation in equations(traced.jaxpr) for each in equation.outvars]
    return max(
        (each.size * each.dtype.itemsize for each in made if hasattr(each, "size")), default=0
    )


def hoist(traced: Traced, fixed: int) -> tuple[Traced, Traced]:
    """Split off the work that needs only the `fixed` first arguments, for a loop to do it once.

    The second function takes the results of the first in the place of those arguments.
    """
    jaxpr, constants = traced.jaxpr, len(traced.constants)
    fixed_inputs = jaxpr.invars[constants : constants + fixed]
    known, literal = set(fixed_inputs), set(jaxpr.invars[:constants])
    before, inside = [], []
    for equation in jaxpr.eqns:
        inputs = set(variables(equation.invars))
        if inputs <= literal:  # both functions may need it, and the compiler folds it
            literal.update(equation.outvars)
            before.append(equation)
            inside.append(equation)
        elif inputs - literal <= known and _is_worth_keeping(equation):
            known.update(equation.outvars)
            before.append(equation)
        else:
            inside.append(equation)
    needed = [*(atom for equation in inside for atom in equation.invars), *jaxpr.outvars]
    kept = [variable for variable in dict.fromkeys(variables(needed)) if variable in known]

    def part(inputs: list[Any], body: list[Any], outputs: Sequence[Any], shapes: Any) -> Traced:
        whole = jaxpr.replace(
            invars=[*jaxpr.invars[:constants], *inputs], outvars=outputs, eqns=body
        )
        return Traced(_pruned(whole), traced.constants, shapes)

    shapes = [each.aval for each in kept]
    others = jaxpr.invars[constants + fixed :]
    return (
        part(fixed_inputs, before, kept, shapes),
        part([*kept, *others], inside, jaxpr.outvars, traced.outputs),
    )


def _is_worth_keeping(equation: core.JaxprEqn) -> bool:
    """Whether its results are plain numbers that take no more room than its largest input."""
    largest = max(atom.aval.size for atom in equation.invars)  # type: ignore[attr-defined]
    results: list[Any] = [variable.aval for variable in equation.outvars]
    return not equation.effects and all(
        0 < each.size <= largest and isinstance(each.dtype, np.dtype) for each in results
    )


def _pruned(jaxpr: core.Jaxpr) -> core.Jaxpr:
    return dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), instantiate=True)[0]


def variables(atoms: Iterable[Any]) -> list[core.Var]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def call(traced: Traced, *arguments: Any) -> Any:
    results = jax.core.eval_jaxpr(traced.jaxpr, [], *traced.constants, *jax.tree.leaves(arguments))
    return jax.tree.unflatten(jax.tree.structure(traced.outputs), results)


def equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    """Every equation, with those of called functions, loops and branches."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def bind(equation: core.JaxprEqn, *operands: Any) -> list[Any]:
    """Apply an equation to other operands."""
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return results if primitive.multiple_results else [results]


def interpret(
    jaxpr: core.Jaxpr,
    inputs: Sequence[Value],
    lift: Callable[[Any], Value],
    apply: Callable[[core.JaxprEqn, list[Value]], Sequence[Value]],
) -> list[Value]:
    """Evaluate a jaxpr and those that it calls on values of any kind. `lift` makes constants."""
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), inputs, strict=True))

    def read(atom: Any) -> Value:
        if isinstance(atom, core.Literal):
            return lift(np.asarray(atom.val, atom.aval.dtype))  # type: ignore[attr-defined]
        return values[atom]

    for equation in jaxpr.eqns:
        operands = list(map(read, equation.invars))
        if equation.primitive.name in CALLS:
            called = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            results = interpret(called.jaxpr, [*map(lift, called.consts), *operands], lift, apply)
        else:
            results = list(apply(equation, operands))
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))
