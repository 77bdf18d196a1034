"""Tracing a user's task once for all the jobs of a sweep that differ only in numbers.

A trace lasts as long as the surrounding `unchanging_code`.
"""

from collections.abc import Callable
from typing import Any

import jax

from sane_jax import trees
from sane_jax.engine.afresh import jit_afresh, remembered
from sane_jax.engine.compiler import jaxprs


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result, in NumPy arrays."""
    key = call, function, trees.signature(arguments)
    return jax.device_get(remembered(key, lambda: jit_afresh(function))(*arguments))


def trace(function: Callable[..., Any], *arguments: Any) -> jaxprs.Traced:
    def make() -> jaxprs.Traced:
        return jaxprs.without_unused_constants(jaxprs.trace(function, *arguments))

    return remembered((trace, function, trees.signature(arguments)), make)
