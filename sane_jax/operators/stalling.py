"""Noticing that progress has stopped, whatever the fitness's scale and noise."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

LEAST_GAIN = 0.02  # over one window, as a share of all the gain so far
LEAST_WINDOW = 0.25  # as a share of the age, so that steady progress never counts as a stall


class Watch(NamedTuple):
    age: Int[Array, ""]  # in generations
    window: Int[Array, ""]  # generations in the open window
    scored: Int[Array, ""]  # those of them that had a finite fitness
    total: Float[Array, ""]
    level: Float[Array, ""]  # the mean over the last closed window

    @classmethod
    def new(cls) -> "Watch":
        zero = jnp.int32(0)
        return cls(zero, zero, zero, jnp.array(0, float), jnp.array(-jnp.inf, float))

    def shifted(self, amount: Float[Array, ""]) -> "Watch":
        """As it would be if every fitness had been higher by `amount`."""
        return self._replace(total=self.total + self.scored * amount, level=self.level + amount)


def update(
    watch: Watch, fitness: Float[Array, ""], origin: ArrayLike, patience: ArrayLike
) -> tuple[Watch, Bool[Array, ""]]:
    """Add a generation. It is a stall if that closes a window no better than the one before.

    Gain is measured from the fitness `origin`, and a window lasts at least `patience` generations.
    """
    finite, age, window = jnp.isfinite(fitness), watch.age + 1, watch.window + 1
    scored, total = watch.scored + finite, watch.total + jnp.where(finite, fitness, 0)
    closes = window + 1 > jnp.maximum(patience, LEAST_WINDOW * age)
    level = jnp.where(scored > 0, total / scored, -jnp.inf)
    gained = level - watch.level > LEAST_GAIN * jnp.maximum(level - origin, 0)
    window, scored, total = (jnp.where(closes, 0, each) for each in (window, scored, total))
    watch = Watch(age, window, scored, total, jnp.where(closes, level, watch.level))
    return watch, closes & ~gained
