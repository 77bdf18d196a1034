"""The birth and death of species (Potter and De Jong 2000)."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Census(NamedTuple):
    """Which of the possible species are alive, and how the search is going."""

    alive: Bool[Array, " species"]
    record: Float[Array, ""]  # the fitness to beat
    stalled: Int[Array, ""]  # generations since it was beaten
    births: Int[Array, ""]
    deaths: Int[Array, ""]

    @classmethod
    def of(cls, alive: Bool[Array, " species"]) -> Self:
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
        self, whole: Float[Array, ""], without: Float[Array, " species"], min_contribution: float
    ) -> tuple[Self, Bool[Array, " species"]]:
        """Drop the species that the team does as well without, and add one if there is room.

        The one that is missed most always lives. Also gives a mask of the newborn.
        """
        index = jnp.arange(len(self.alive))
        needed = whole - without > min_contribution * abs(whole)
        most_missed = jnp.argmin(jnp.where(self.alive, without, jnp.inf))
        survivors = self.alive & (needed | (index == most_missed))
        born = ~survivors & (index == jnp.argmin(survivors))
        census = self.of(survivors | born)._replace(
            births=self.births + born.sum(), deaths=self.deaths + jnp.sum(self.alive & ~survivors)
        )
        return census, born
