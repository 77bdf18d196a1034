"""The sine and the cosine of small angles as polynomials, which vectorize where jnp.sin doesn't."""

import functools
import math
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float


def sine_and_cosine(
    angle: Float[Array, "*shape"], order: int
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Taylor series up to the power `order`.

    Order 6 is exact to float32 within 0.25 rad, and order 9 within 0.8 rad. Neither is enough for
    double precision, which gets JAX's own functions.
    """
    if jnp.result_type(angle) == jnp.float64:
        return jnp.sin(angle), jnp.cos(angle)
    square = angle * angle
    return angle * series(square, range(1, order + 1, 2)), series(square, range(0, order + 1, 2))


def series(square: Float[Array, "*shape"], powers: Iterable[int]) -> Float[Array, "*shape"]:
    """These terms of the sine's or the cosine's series, divided by the lowest power among them."""
    terms = [(-1) ** (power // 2) / math.factorial(power) for power in powers]
    return polynomial(square, terms)


def polynomial(x: Float[Array, "*shape"], terms: Sequence[float]) -> Float[Array, "*shape"]:
    """By Horner's rule, from the coefficients of 1, x, x squared and so on."""
    return functools.reduce(lambda rest, term: term + x * rest, reversed(terms))  # type: ignore[arg-type, return-value]
