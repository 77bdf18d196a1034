"""The genome of a learner: all that it has learned so far."""

import jax
from jaxtyping import PRNGKeyArray

from sane_jax import trees
from sane_jax.learners.learning import LearningPolicy
from sane_jax.protocols.algorithm import Encoding, Genome, Genomes
from sane_jax.protocols.policy import Memory, Parameters


class LearnedWeights(Encoding):
    """A single part that holds the policy's weights, and inherits them from each episode."""

    policy: LearningPolicy

    def sample(self, key: PRNGKeyArray, count: int) -> Genomes:
        weights = jax.vmap(self.policy.first_weights)(jax.random.split(key, count))
        return trees.take(weights, (slice(None), None))

    def decode(self, genome: Genome) -> Parameters:
        return trees.take(genome, 0)

    def inherit(self, genome: Genome, memory: Memory) -> Genome:
        return trees.take(memory.weights, None)
