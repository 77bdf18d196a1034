"""What the encodings of hidden neurons have in common."""

import abc

from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.policies.network import Network
from sane_jax.protocols.algorithm import Encoding, Genome, Genomes


class Neurons(Encoding):
    """A genome whose parts are the hidden neurons of a Network."""

    policy: Network

    @property
    @abc.abstractmethod
    def genes(self) -> int:
        """The length of the chromosome."""

    @abc.abstractmethod
    def splice(self, head: Genome, tail: Genome, cut: Array) -> Genome:
        """The first `cut` genes of one genome followed by the rest of another."""

    @abc.abstractmethod
    def mutate(
        self, key: PRNGKeyArray, genomes: Genomes, rate: Float[Array, ""] | float
    ) -> Genomes:
        """Change each gene with probability `rate`."""

    def neurons_near(self, key: PRNGKeyArray, genome: Genome, count: int) -> Genomes:
        """Single neurons: those of `genome`, and then variations of each in turn."""
        networks = self.sample_near(key, genome, -(-count // self.parts))
        return networks.reshape(-1, 1, genome.shape[-1])[:count]
