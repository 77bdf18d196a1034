"""Tracing a user's task once for all the jobs of a sweep that differ only in numbers."""

from collections.abc import Callable
from typing import Any

import jax

from sane_jax import trees
from sane_jax.engine.afresh import jit_afresh
from sane_jax.engine.compiler import jaxprs


class Traces:
    """It sees the user's code as it was at the first call, so it must not outlive a command."""

    def __init__(self) -> None:
        self._known: dict[Any, Any] = {}

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's result, in NumPy arrays."""
        compiled = self._once((jit_afresh, function), arguments, lambda: jit_afresh(function))
        return jax.device_get(compiled(*arguments))

    def trace(self, function: Callable[..., Any], *arguments: Any) -> jaxprs.Traced:
        def trace() -> jaxprs.Traced:
            return jaxprs.without_unused_constants(jaxprs.trace(function, *arguments))

        return self._once(function, arguments, trace)

    def _once(self, name: Any, arguments: Any, make: Callable[[], Any]) -> Any:
        leaves, structure = jax.tree.flatten(trees.shapes(arguments))
        key = name, structure, tuple(leaves)
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]
