"""What the genomes of real numbers have in common."""

import abc

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sane_jax.protocols.algorithm import Encoding

_REFINING_STEP = 0.1  # as a share of the size of the genes that are being refined


class RealGenes(Encoding):
    """A table of numbers with a row for each part. Mutation adds Cauchy noise."""

    #: Random genes lie within this distance of the centre.
    weight_range: float = 1.0
    mutation_scale: float = 0.3

    @property
    @abc.abstractmethod
    def width(self) -> int:
        """The genes in each part."""

    @property
    def genes(self) -> int:
        return self.parts * self.width

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count parts width"]:
        shape = (count, self.parts, self.width)
        return jax.random.uniform(key, shape, minval=-1.0) * self.weight_range

    def sample_near(
        self, key: PRNGKeyArray, genome: Float[Array, "parts width"], count: int
    ) -> Float[Array, "count parts width"]:
        noise = jax.random.normal(key, (count, *genome.shape)).at[0].set(0)
        return genome[None] + refining_step(genome) * noise

    def splice(
        self,
        head: Float[Array, "parts width"],
        tail: Float[Array, "parts width"],
        cut: Int[Array, ""],
    ) -> Float[Array, "parts width"]:
        return jnp.where(jnp.arange(head.size).reshape(head.shape) < cut, head, tail)

    def mutate(
        self, key: PRNGKeyArray, genomes: Float[Array, "*shape"], rate: Float[Array, ""] | float
    ) -> Float[Array, "*shape"]:
        chance, quantile = jax.random.uniform(key, (2, *genomes.shape))
        noise = self.mutation_scale * jnp.tan(jnp.pi * (quantile - 0.5))
        return jnp.where(chance < rate, genomes + noise, genomes)

    def diversity(self, population: Float[Array, "size parts width"]) -> Float[Array, ""]:
        """Each gene's deviation across the population, averaged; 0.5 when freshly drawn."""
        return jnp.mean(jnp.std(population, axis=0)) * (3**0.5 / 2) / self.weight_range


def refining_step(genome: Float[Array, "parts width"]) -> Float[Array, ""]:
    """A deviation that varies a working network without wrecking it."""
    return _REFINING_STEP * jnp.maximum(jnp.sqrt(jnp.mean(genome**2)), 1)
