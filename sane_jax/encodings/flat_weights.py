"""A network with shortcuts, as one string of real weights."""

from jaxtyping import Array, Float

from sane_jax.encodings.real_genes import RealGenes
from sane_jax.policies.shortcut_network import ShortcutNetwork, ShortcutWeights


class FlatWeights(RealGenes):
    policy: ShortcutNetwork

    @property
    def width(self) -> int:
        return self.policy.weight_count

    def decode(self, genome: Float[Array, "1 width"]) -> ShortcutWeights:
        return self.policy.unflatten(genome[0])
