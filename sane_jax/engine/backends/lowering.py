"""Lowering with the one operation spelt out that not every XLA pipeline knows."""

from typing import Any

import numpy as np
from jax import lax
from jax.interpreters import mlir
from jaxtyping import Array, UInt32


def lower_portably(traced: Any, platform: str) -> Any:
    """Philox keys need `mulhi`, which JAX 0.10 and 0.11 fail to compile inside shard_map."""
    rules = ((lax.mulhi_p, mlir.lower_fun(high_product, multiple_results=False)),)
    parameters = mlir.LoweringParameters(override_lowering_rules=rules)
    return traced.lower(lowering_platforms=(platform,), _private_parameters=parameters)


def high_product(x: UInt32[Array, "*shape"], y: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """The upper word of a 64-bit product, from 16-bit halves."""
    if x.dtype != np.uint32:
        raise NotImplementedError(f"mulhi is supported for uint32, not {x.dtype}")
    x_high, x_low, y_high, y_low = x >> 16, x & 0xFFFF, y >> 16, y & 0xFFFF
    middle = x_high * y_low + (x_low * y_low >> 16)
    return x_high * y_high + (middle >> 16) + ((x_low * y_high + (middle & 0xFFFF)) >> 16)
