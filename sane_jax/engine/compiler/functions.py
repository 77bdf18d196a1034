"""Sine and cosine as plain arithmetic. XLA's own leave a CPU's vectors for one call a lane."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from sane_jax.taylor import series

# A quarter turn in three parts, the first two short enough for their multiples to be exact.
_FIRST = round(math.pi / 2 * 2**7) / 2**7
_SECOND = round((math.pi / 2 - _FIRST) * 2**20) / 2**20
_THIRD = math.pi / 2 - _FIRST - _SECOND
_LARGEST_NEAR_ANGLE = 8_192.0
# The binary digits of 1 / (2 pi), from 32 places before the point.
_TURNS_PER_RADIAN = np.array(
    [0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410], np.uint32
)


def sine(angle: Float[Array, "*shape"], quarter_turns: int = 0) -> Float[Array, "*shape"]:
    """sin(angle + quarter_turns * pi / 2), within 2e-7 at any angle."""
    if angle.dtype != np.float32:
        return jnp.cos(angle) if quarter_turns else jnp.sin(angle)
    turns = jnp.floor(angle * (2 / math.pi) + 0.5)
    rest = angle - turns * _FIRST - turns * _SECOND - turns * _THIRD
    far = abs(angle) > _LARGEST_NEAR_ANGLE
    far_turns, far_rest = _reduce_far_angle(angle)
    rest = jnp.where(far, far_rest, rest)
    quadrant = jnp.where(far, far_turns, turns.astype(np.int32)) + quarter_turns

    square = rest * rest
    odd = rest + rest * square * series(square, (3, 5, 7, 9))
    even = 1 + square * series(square, (2, 4, 6, 8))
    magnitude = jnp.where(quadrant & 1 == 0, odd, even)
    return jnp.where(quadrant & 2 == 0, magnitude, -magnitude)


def _reduce_far_angle(
    angle: Float[Array, "*shape"],
) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"]]:
    """The nearest number of quarter turns, and the radians left over, by Payne and Hanek's method.

    The angle is a whole number times a power of two. Of that power over 2 pi, only 64 digits after
    the point matter: earlier ones give whole turns, and later ones are too small.
    """
    bits = lax.bitcast_convert_type(angle, np.uint32)
    whole, place = bits & 0x7FFFFF | 0x800000, (bits >> 23 & 0xFF) - (150 - 32)
    words = _TURNS_PER_RADIAN[:3]
    for word in range(1, 5):
        later = zip(_TURNS_PER_RADIAN[word:], words, strict=False)
        words = [jnp.where(place >= 32 * word, new, old) for new, old in later]  # type: ignore[assignment]
    shift = place & 31
    high, low = (words[i] << shift | words[i + 1] >> 1 >> (31 - shift) for i in range(2))
    carry = whole.astype(np.float32) * (low >> 8).astype(np.float32) * 2.0**-24
    phase = (whole * high).astype(np.int32) + carry.astype(np.int32)  # 2**32 is a whole turn
    phase = jnp.where(angle < 0, -phase, phase)
    turns = (phase + 2**29) >> 30
    rest = (phase - (turns << 30)).astype(np.float32) * (math.pi / 2**31)
    return turns, rest + (angle - angle)  # NaN at infinity
