"""The SANE paper's chromosome: each connection is a label followed by a 16-bit weight."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from sane_jax.encodings.neurons import Neurons
from sane_jax.errors import SettingError
from sane_jax.policies.network import Weights

WEIGHT_BITS = 16
LARGEST_WEIGHT = 2**WEIGHT_BITS - 1
PAPER_LABEL_BITS = 8
_NEARBY_FLIPS = 0.01


class LabelledBits(Neurons):
    """One connection to a uint32, with the chromosome's first bit as the label's highest.

    A label D whose highest bit is set connects to output D mod outputs, and any other to source
    D mod sources. Repeated connections add. Labels widen past 8 bits only when they must.
    """

    connections: int
    weight_range: float

    def check(self) -> None:
        if self.word_bits > 32:
            raise SettingError("neurons", "=bits addresses at most 32,768 inputs. Use real.")

    @property
    def label_bits(self) -> int:
        targets = max(self.policy.sources, self.policy.outputs)
        return max(PAPER_LABEL_BITS, 1 + (targets - 1).bit_length())

    @property
    def word_bits(self) -> int:
        return self.label_bits + WEIGHT_BITS

    @property
    def genes(self) -> int:
        return self.parts * self.connections * self.word_bits

    @property
    def _word_mask(self) -> np.uint32:
        return np.uint32(2**self.word_bits - 1)

    def sample(self, key: PRNGKeyArray, count: int) -> UInt32[Array, "count parts connections"]:
        shape = (count, self.parts, self.connections)
        return jax.random.bits(key, shape, jnp.uint32) & self._word_mask

    def sample_near(
        self, key: PRNGKeyArray, genome: UInt32[Array, "parts connections"], count: int
    ) -> UInt32[Array, "count parts connections"]:
        copies = super().sample_near(key, genome, count)
        return self.mutate(key, copies, _NEARBY_FLIPS).at[0].set(genome)

    def decode(self, genome: UInt32[Array, "parts connections"]) -> Weights:
        sources, outputs = self.policy.sources, self.policy.outputs
        label = genome >> WEIGHT_BITS
        is_output = label >= 2 ** (self.label_bits - 1)
        target = jnp.where(is_output, sources + label % outputs, label % sources)
        # Summing integers makes the weights the same to the last bit wherever they are decoded.
        level = 2 * (genome & LARGEST_WEIGHT).astype(jnp.int32) - LARGEST_WEIGHT
        targets = np.arange(sources + outputs, dtype=np.uint32)[None]
        levels = functools.reduce(
            jnp.add,
            (
                jnp.where(target[:, link, None] == targets, level[:, link, None], 0)
                for link in range(self.connections)
            ),
        )
        weights = levels.astype(float) * (self.weight_range * (1 / LARGEST_WEIGHT))
        return Weights(weights[:, :sources], weights[:, sources:])

    def splice(
        self,
        head: UInt32[Array, "parts connections"],
        tail: UInt32[Array, "parts connections"],
        cut: Int[Array, ""],
    ) -> UInt32[Array, "parts connections"]:
        word_start = jnp.arange(head.size).reshape(head.shape) * self.word_bits
        kept = jnp.clip(cut - word_start, 0, self.word_bits).astype(jnp.uint32)
        from_tail = self._word_mask >> kept
        return (head & ~from_tail) | (tail & from_tail)

    def mutate(
        self, key: PRNGKeyArray, genomes: UInt32[Array, "*shape"], rate: Float[Array, ""] | float
    ) -> UInt32[Array, "*shape"]:
        """Draws the gaps between a word's flips: at low rates, far fewer draws than one a bit."""

        def flip_next(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            words, position, draws = carry
            uniform = jax.random.uniform(jax.random.fold_in(key, draws), words.shape)
            gap = jnp.log(1 - uniform) / log_survival
            position += jnp.where(gap < self.word_bits, gap, self.word_bits).astype(jnp.uint32)
            flips = (np.uint32(1) << position) & self._word_mask
            return words ^ flips, position + 1, draws + 1

        words, log_survival = genomes.ravel(), jnp.log1p(-rate)
        words, _, _ = jax.lax.while_loop(
            lambda carry: jnp.any(carry[1] < self.word_bits),
            flip_next,
            (words, jnp.zeros_like(words), jnp.int32(0)),
        )
        return words.reshape(genomes.shape)

    def diversity(self, population: UInt32[Array, "size parts connections"]) -> Float[Array, ""]:
        """The mean Hamming distance over all pairs, per bit, from each bit's count of ones."""
        size = len(population)
        words = population.reshape(size, -1).T
        shifts = jnp.arange(self.word_bits, dtype=jnp.uint32)[:, None, None]
        ones = jnp.sum((words[None] >> shifts) & 1, axis=-1).astype(float)
        return jnp.mean(ones * (size - ones)) * (2 / (size * (size - 1)))
