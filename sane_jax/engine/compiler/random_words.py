"""Unrolls random draws too, into the integer arithmetic of JAX's own generators."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src.random import philox4x32, threefry2x32
from jax.extend import core

from sane_jax.engine.compiler import jaxprs, unroll
from sane_jax.engine.compiler.unroll import Cells

_HASHES: dict[str, Any] = {
    "philox4x32": philox4x32._philox4x32_lowering,
    "threefry2x32": functools.partial(threefry2x32._threefry2x32_lowering, use_rolled_loops=False),
}


def call_on_scalars(traced: jaxprs.Traced, scalars: Sequence[Any]) -> list[Any]:
    with np.errstate(over="ignore"):  # a constant key's words wrap round, as they should
        return _WordMachine({}).call(traced, scalars)


class _WordMachine(unroll.ScalarMachine):
    """The cell of a key holds the list of its words."""

    def apply(self, equation: core.JaxprEqn, operands: list[Cells]) -> list[Cells]:
        name, params = equation.primitive.name, equation.params
        result: Any = equation.outvars[0].aval
        if name in _HASHES:
            hashed = map(_HASHES[name], *self.columns(operands, result.shape))
            return [self.store(words, result.shape) for words in zip(*hashed, strict=True)]
        if name == "iota_2x32_shape":
            counts = np.arange(result.size, dtype=np.uint32).reshape(result.shape)
            return [self.store_array(0 * counts), self.store_array(counts)]
        if name not in jaxprs.RANDOM:
            kinds = (atom.aval.dtype for atom in equation.invars)  # type: ignore[attr-defined]
            if name not in unroll.REARRANGEMENTS and not all(
                isinstance(k, np.dtype) for k in kinds
            ):
                raise NotImplementedError(f"uses {name} on random keys")
            return super().apply(equation, operands)

        if name == "random_wrap":
            scalars: list[Any] = self.load(operands[0])
        elif name == "random_unwrap":
            scalars = [word for key in self.load(operands[0]) for word in key]
        elif name == "random_seed":
            seeds = self.load(operands[0])
            scalars = self._each(params["impl"].seed, [[seed] for seed in seeds], equation.invars)
        else:
            scalars = self._draw(equation, operands)
        if not isinstance(result.dtype, np.dtype):
            width = len(scalars) // result.size
            scalars = [scalars[first : first + width] for first in range(0, len(scalars), width)]
        return [self.store(scalars, result.shape)]

    def _draw(self, equation: core.JaxprEqn, operands: list[Cells]) -> list[Any]:
        name, params = equation.primitive.name, equation.params
        generator = equation.invars[0].aval.dtype._impl  # type: ignore[attr-defined]
        function = {
            "random_fold_in": generator.fold_in,
            "random_split": lambda key: generator.split(key, params["shape"]),
            "random_bits": lambda key: generator.random_bits(
                key, params["bit_width"], params["shape"]
            ),
        }[name]
        columns = self.columns(operands, np.broadcast_shapes(*(each.shape for each in operands)))
        rows = [[*key, *others] for key, *others in zip(*columns, strict=True)]
        key = np.zeros(generator.key_shape, np.uint32)
        return self._each(function, rows, equation.invars[1:], key)

    def _each(self, function: Any, rows: list[list[Any]], atoms: Any, *first: Any) -> list[Any]:
        """The scalars that a function gives for each row of scalars, one row after another."""
        traced = jaxprs.trace(function, *first, *(np.zeros((), atom.aval.dtype) for atom in atoms))
        return [scalar for row in rows for scalar in self.call(traced, row)]
