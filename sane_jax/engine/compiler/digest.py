"""A hash of what traced functions compute, by which their machine code is found again."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

_ADDRESS = " at 0x"


class Digest(NamedTuple):
    text: str
    lasting: bool  # false if it names an object of this process, such as a callback


def digest(*parts: Any) -> Digest:
    """Parts are jaxprs, arrays, plain values, and lists of those."""
    text = " ".join(_words(parts))
    return Digest(hashlib.sha256(text.encode()).hexdigest(), _ADDRESS not in text)


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, core.ClosedJaxpr):
        yield from _jaxpr_words(value.jaxpr)
        yield from _words(value.consts)
    elif isinstance(value, core.Jaxpr):
        yield from _jaxpr_words(value)
    elif isinstance(value, tuple | list) and not hasattr(value, "random_bits"):
        yield "("
        for item in value:
            yield from _words(item)
        yield ")"
    elif hasattr(value, "__array__") and not isinstance(value, type):
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        array = np.ascontiguousarray(jax.random.key_data(value) if is_key else value)
        yield f"{value.dtype}{value.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
    else:
        yield str(value)


def _jaxpr_words(jaxpr: core.Jaxpr) -> Iterator[str]:
    numbers: dict[core.Var, int] = {}

    def name(atom: Any) -> str:
        if isinstance(atom, core.Literal):
            return f"{atom.aval}={np.asarray(atom.val).tobytes().hex()}"
        if atom in numbers:
            return str(numbers[atom])
        numbers[atom] = len(numbers)
        return str(atom.aval)

    yield from map(name, (*jaxpr.constvars, *jaxpr.invars))
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        yield from map(name, (*equation.invars, *equation.outvars))
        is_traced_within = any(True for _ in core.jaxprs_in_params(equation.params))
        for key, value in equation.params.items():
            if key == "callback":  # the caller keeps it alive, so no other object has its address
                yield f"callback{_ADDRESS}{id(getattr(value, 'callback_func', value)):x}"
            elif not (is_traced_within and _is_function(value)):  # such as a rule for derivatives
                yield key
                yield from _words(value)
    yield "return"
    yield from map(name, jaxpr.outvars)


def _is_function(value: Any) -> bool:
    return callable(value) or hasattr(value, "call_wrapped")
