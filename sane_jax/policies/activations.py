"""The activations of the methods' own small networks, whose step is mostly spent on them."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from sane_jax.taylor import polynomial

# A minimax fit of tanh(x) / x up to the limit, in powers of the square of x.
_LIMIT = 7.6
_NUMERATOR = (1.0, 0.129645288, 0.00299296435, 1.18890775e-05)
_DENOMINATOR = (1.0, 0.462978095, 0.0239865426, 0.000244635827, 2.60833701e-07)


def tanh(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Within a relative 1e-6 of the true function, in half of XLA's operations.

    It is part of these networks' definition, so training, champions and exports all compute it.
    """
    x = jnp.clip(x, -_LIMIT, _LIMIT)
    square = x * x
    return x * polynomial(square, _NUMERATOR) / polynomial(square, _DENOMINATOR)


def logistic(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return 0.5 + 0.5 * tanh(0.5 * x)
