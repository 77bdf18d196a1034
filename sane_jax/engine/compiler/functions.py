"""Sine, cosine and tanh as short, plain arithmetic.

XLA's sine leaves a CPU's vectors for one call a lane, and its tanh takes twice the operations.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

# A quarter turn in three parts, the first two short enough for their multiples to be exact.
_FIRST = round(math.pi / 2 * 2**7) / 2**7
_SECOND = round((math.pi / 2 - _FIRST) * 2**20) / 2**20
_THIRD = math.pi / 2 - _FIRST - _SECOND

# A minimax fit of tanh(x) / x, in powers of the square of x. It reaches 1 at the limit.
_TANH_LIMIT = 7.6
_TANH_ABOVE = (1.0, 0.129645288, 0.00299296435, 1.18890775e-05)
_TANH_BELOW = (1.0, 0.462978095, 0.0239865426, 0.000244635827, 2.60833701e-07)


def tanh(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """To a relative error of 6e-7."""
    if x.dtype != np.float32:
        return jnp.tanh(x)
    x = lax.clamp(-_TANH_LIMIT, x, _TANH_LIMIT)
    square = x * x
    return x * _polynomial(square, _TANH_ABOVE) / _polynomial(square, _TANH_BELOW)


def sine(angle: Float[Array, "*shape"], quarter_turns: int = 0) -> Float[Array, "*shape"]:
    """sin(angle + quarter_turns * pi / 2), within 2e-7 up to 10,000 radians.

    Beyond that, the error is no more than the spacing of float32 angles.
    """
    if angle.dtype != np.float32:
        return jnp.cos(angle) if quarter_turns else jnp.sin(angle)
    turns = jnp.floor(angle * (2 / math.pi) + 0.5)
    rest = jnp.clip(angle - turns * _FIRST - turns * _SECOND - turns * _THIRD, -1, 1)
    square = rest * rest
    odd = rest + rest * square * _series(square, (3, 5, 7, 9))
    even = 1 + square * _series(square, (2, 4, 6, 8))
    quadrant = turns.astype(np.int32) + quarter_turns
    magnitude = jnp.where(quadrant & 1 == 0, odd, even)
    return jnp.where(quadrant & 2 == 0, magnitude, -magnitude)


def _series(square: Float[Array, "*shape"], powers: tuple[int, ...]) -> Float[Array, "*shape"]:
    return _polynomial(square, [(-1) ** (power // 2) / math.factorial(power) for power in powers])


def _polynomial(x: Float[Array, "*shape"], coefficients: Sequence[Any]) -> Float[Array, "*shape"]:
    return functools.reduce(lambda rest, coefficient: coefficient + x * rest, coefficients[::-1])
