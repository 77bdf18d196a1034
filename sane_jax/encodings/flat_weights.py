"""A network with shortcuts, as one string of real weights."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.policies.shortcut_network import ShortcutNetwork, ShortcutWeights
from sane_jax.protocols.algorithm import Encoding


class FlatWeights(Encoding):
    policy: ShortcutNetwork
    weight_range: float
    parts: int = 1

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count 1 weights"]:
        shape = (count, 1, self.policy.weight_count)
        return jax.random.uniform(key, shape, minval=-1.0) * self.weight_range

    def decode(self, genome: Float[Array, "1 weights"]) -> ShortcutWeights:
        return self.policy.unflatten(genome[0])

    def diversity(self, population: Float[Array, "size 1 weights"]) -> Float[Array, ""]:
        """On the scale of RealWeights. Large mutations take it far above a fresh draw's 0.5."""
        return jnp.mean(jnp.std(population, axis=0)) * (3**0.5 / 2) / self.weight_range
