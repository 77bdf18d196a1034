"""Large arrays are passed to compiled code as arguments. They are never copied into it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from sane_jax.engine.compiler import jaxprs

LARGEST_CONSTANT = 1_024  # in numbers


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Placeholder:
    """Stands for one of a list of large arrays. As a pytree it has no leaves."""

    index: int


class Data(list[Any]):
    """Distinct large arrays. Two lists of them are equal if their contents are."""

    def set_aside(self, tree: Any) -> Any:
        """The tree with a placeholder for each large array, which is added to the list."""
        return jax.tree.map(lambda leaf: self._place(leaf) if is_large(leaf) else leaf, tree)

    def _place(self, array: Any) -> Placeholder:
        for index, known in enumerate(self):
            if _are_equal(array, known):
                return Placeholder(index)
        self.append(array)
        return Placeholder(len(self) - 1)

    def __eq__(self, other: Any) -> bool:
        return len(self) == len(other) and all(map(_are_equal, self, other))

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(array.shape for array in self))


def is_large(leaf: Any) -> bool:
    return np.size(leaf) > LARGEST_CONSTANT


def fill_in(tree: Any, data: Sequence[Any]) -> Any:
    """The tree with each placeholder's array back in its place."""
    return jax.tree.map(
        lambda leaf: data[leaf.index] if isinstance(leaf, Placeholder) else leaf,
        tree,
        is_leaf=lambda node: isinstance(node, Placeholder),
    )


def without_data(traced: jaxprs.Traced, data: Data) -> jaxprs.Traced:
    """The function with its large constants set aside. Work on those alone is done now, once."""
    if any(map(is_large, _all_constants(traced))):
        traced = _folded(traced)
    return traced._replace(constants=data.set_aside(traced.constants))


def with_data(traced: jaxprs.Traced, data: Sequence[Any]) -> jaxprs.Traced:
    return traced._replace(constants=fill_in(traced.constants, data))


def _are_equal(first: Any, second: Any) -> bool:
    if first is second or (first.shape, first.dtype) != (second.shape, second.dtype):
        return first is second
    if jax.dtypes.issubdtype(first.dtype, jax.dtypes.prng_key):
        return False
    # As bytes, since NaN isn't equal to itself.
    return np.array_equal(np.ravel(first).view(np.uint8), np.ravel(second).view(np.uint8))


def _all_constants(traced: jaxprs.Traced) -> list[Any]:
    """Those of the jitted functions that it calls too."""
    params = (value for each in jaxprs.equations(traced.jaxpr) for value in each.params.values())
    called = [value for value in params if isinstance(value, core.ClosedJaxpr)]
    return [*traced.constants, *(constant for each in called for constant in each.consts)]


def _folded(traced: jaxprs.Traced) -> jaxprs.Traced:
    def apply(equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
        known = not any(isinstance(each, jax.core.Tracer) for each in operands)
        largest = max(map(np.size, operands), default=0)
        grows = any(each.aval.size > largest for each in equation.outvars)  # type: ignore[attr-defined]
        if not known or grows or equation.effects:
            return jaxprs.bind(equation, *operands)
        with jax.ensure_compile_time_eval():
            return jaxprs.bind(equation, *operands)

    def function(*arguments: Any) -> list[Any]:
        inputs = [*traced.constants, *arguments]
        return jaxprs.interpret(traced.jaxpr, inputs, lambda constant: constant, apply)

    folded = jaxprs.trace(function, *jaxprs.argument_shapes(traced))
    return jaxprs.without_unused_constants(folded._replace(outputs=traced.outputs))
