"""Scores in two floats, so that 1e9 plus a little still beats 1e9."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

# Nearer to the baseline than this, a float32 resolves a two-thousandth.
_FAR = 4_096


class Score(NamedTuple):
    value: Float[Array, "*shape"]  # -inf where there is no score
    rest: Float[Array, "*shape"]  # what rounding to `value` left out

    @classmethod
    def lowest(cls) -> Self:
        return cls(jnp.full((), -jnp.inf, float), jnp.zeros(()))

    @classmethod
    def of(cls, doubles: Any) -> Self:
        """From finite doubles or -inf, on the host."""
        largest = np.finfo(jax.dtypes.canonicalize_dtype(float)).max
        finite = np.isfinite(doubles)
        doubles = np.clip(doubles, -float(largest), float(largest))
        value: Any = doubles.astype(largest.dtype)
        rest: Any = np.where(finite, doubles - value, 0).astype(largest.dtype)
        return cls(np.where(finite, value, -np.inf), rest)  # type: ignore[arg-type]

    def mean(self, where: Bool[Array, "*shape"]) -> "Score":
        """Over the last axis. It is -inf if any score is, or if there are none."""
        count = where.sum(axis=-1)
        rough = jnp.sum(self.value, axis=-1, where=where) / count
        rest = jnp.sum((self.value - rough[..., None]) + self.rest, axis=-1, where=where) / count
        value = rough + rest
        known = jnp.isfinite(value)
        return Score(jnp.where(known, value, -jnp.inf), jnp.where(known, rest - (value - rough), 0))

    def argmax(self) -> Int[Array, ""]:
        return jnp.where(self.value == self.value.max(), self.rest, -jnp.inf).argmax()

    def exceeds(self, other: "Score") -> Bool[Array, "*shape"]:
        return jnp.where(
            self.value == other.value, self.rest > other.rest, self.value > other.value
        )

    def above(self, baseline: Float[Array, ""]) -> Float[Array, "*shape"]:
        """As one float, which keeps the small differences if the baseline is near."""
        return (self.value - baseline) + self.rest


def next_baseline(
    baseline: Float[Array, ""], fitness: Score, record: Float[Array, ""]
) -> Float[Array, ""]:
    """What to subtract from a generation's fitness before the method sees it in one float.

    It starts at zero, and moves to the best fitness only when that is far away and rounding would
    confuse it with another genome's, or with the run's `record`.
    """
    best = fitness.value.max()
    rounded, exact = fitness.above(baseline), fitness.above(best)
    merged = (rounded == rounded.max()) & (exact != exact.max())
    # A lone genome's rivals are yet to come, and the method will remember what it is told now.
    rivalled = best >= record if len(exact) == 1 else best == record
    confused = merged.any() | (rivalled & (exact.max() != 0))
    return jnp.where(jnp.isfinite(best) & (abs(best - baseline) > _FAR) & confused, best, baseline)
