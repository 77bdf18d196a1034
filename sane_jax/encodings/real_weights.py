"""Fully connected neurons with one real number to a weight."""

from jaxtyping import Array, Float

from sane_jax.encodings.neurons import Neurons
from sane_jax.encodings.real_genes import RealGenes
from sane_jax.policies.network import Network, Weights


class RealWeights(RealGenes, Neurons):
    """A neuron's incoming weights followed by its outgoing ones."""

    policy: Network

    @property
    def width(self) -> int:
        return self.policy.sources + self.policy.outputs

    def decode(self, genome: Float[Array, "parts width"]) -> Weights:
        return Weights(genome[:, : self.policy.sources], genome[:, self.policy.sources :])
