"""Scaling a task's observations to the range that a network expects."""

from typing import Self

import jax
import numpy as np
from jaxtyping import Array, Float

from sane_jax.component import Component
from sane_jax.errors import SettingError

# Within this many widths of zero, scaling an input before centring it loses at most four bits.
_NEAR_ZERO = 8


class Normalizer(Component):
    """inputs = (observation - center) * scale + offset, on the flat observation.

    `center` is None if every input lies near zero. A network can then fold all of the scaling
    into its weights, and its step does no work for it.

    >>> normalizer = Normalizer.of_range([101_324.0], [101_326.0])
    >>> normalizer(np.float32([101_325.5])).tolist()
    [0.5]
    """

    scale: Float[np.ndarray, " inputs"]
    offset: Float[np.ndarray, " inputs"]
    center: Float[np.ndarray, " inputs"] | None = None

    @classmethod
    def of_range(
        cls, low: np.typing.ArrayLike, high: np.typing.ArrayLike, bottom: float = -1
    ) -> Self:
        """The one that maps `low` to `bottom` and `high` to 1."""
        low, high = np.asarray(low, float), np.asarray(high, float)
        dtype, middle = jax.dtypes.canonicalize_dtype(float), (low + high) / 2
        center = np.where(abs(middle) > _NEAR_ZERO * (high - low), middle, 0).astype(dtype)
        scale = (1 - bottom) / (high - low)
        return cls(
            scale=scale.astype(dtype),
            offset=(bottom - (low - center) * scale).astype(dtype),
            center=center if center.any() else None,
        )

    @property
    def size(self) -> int:
        return self.scale.shape[-1]

    def centered(self, observation: Float[Array, " inputs"]) -> Float[Array, " inputs"]:
        """The first step alone, for a network that folds the rest into its weights."""
        if observation.shape != self.scale.shape:
            problem = f"must have the shape {self.scale.shape}, not {observation.shape}."
            raise SettingError("observation", problem)
        return observation if self.center is None else observation - self.center

    def __call__(self, observation: Float[Array, " inputs"]) -> Float[Array, " inputs"]:
        # The barrier has the inputs computed once, and not once for each weight that reads them.
        return jax.lax.optimization_barrier(self.centered(observation) * self.scale + self.offset)
