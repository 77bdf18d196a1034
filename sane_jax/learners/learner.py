"""A temporal-difference learner, as a search with a population of one."""

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.protocols.algorithm import Algorithm, Encoding, Genomes, Proposal


class Learner(Algorithm):
    """A population of one, which plays one episode a generation and keeps all that it learned."""

    def init(self, encoding: Encoding, key: PRNGKeyArray) -> Genomes:
        return encoding.sample(key, 1)

    def ask(self, encoding: Encoding, state: Genomes, key: PRNGKeyArray) -> Proposal:
        # It can keep the lessons of one episode only, whatever number of starts the goal offers.
        return Proposal(state, starts=jnp.ones(1, jnp.int32))

    def tell(
        self,
        encoding: Encoding,
        state: Genomes,
        proposal: Proposal,
        fitness: Float[Array, " 1"],
        key: PRNGKeyArray,
    ) -> Genomes:
        return proposal.genomes
