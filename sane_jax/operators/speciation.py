"""The birth and death of species (Potter and De Jong 2000)."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Census(NamedTuple):
    """Which of a fixed number of places hold a species, and how the search is going."""

    alive: Bool[Array, " places"]
    record: Float[Array, ""]  # the fitness to beat
    stalled: Int[Array, ""]  # generations since it was beaten
    births: Int[Array, ""]
    deaths: Int[Array, ""]

    @classmethod
    def of(cls, alive: Bool[Array, " places"]) -> Self:
        zero = jnp.int32(0)
        return cls(alive, jnp.array(-jnp.inf, float), zero, zero, zero)

    def after(self, best: Float[Array, ""], min_improvement: float) -> Self:
        """One generation on, whose best fitness was `best`."""
        margin = jnp.where(jnp.isfinite(self.record), min_improvement * abs(self.record), 0)
        improved = best > self.record + margin
        return self._replace(
            record=jnp.where(improved, best, self.record),
            stalled=jnp.where(improved, 0, self.stalled + 1),
        )

    def renewed(
        self, whole: Float[Array, ""], without: Float[Array, " places"], min_contribution: float
    ) -> tuple[Self, Bool[Array, " places"]]:
        """Drop the species that the team does as well without, and add one if there is room.

        The one that is missed most always lives. Also gives the place of the newborn.
        """
        place = jnp.arange(len(self.alive))
        needed = whole - without > min_contribution * abs(whole)
        most_missed = jnp.argmin(jnp.where(self.alive, without, jnp.inf))
        survivors = self.alive & (needed | (place == most_missed))
        born = ~survivors & (place == jnp.argmin(survivors))
        census = self.of(survivors | born)._replace(
            births=self.births + born.sum(), deaths=self.deaths + jnp.sum(self.alive & ~survivors)
        )
        return census, born
