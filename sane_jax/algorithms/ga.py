"""The standard genetic algorithm that the SANE paper compares against."""

from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.algorithms.neuron_search import NeuronSearch
from sane_jax.encodings.neurons import Neurons
from sane_jax.operators.breeding import breed_by_rank
from sane_jax.protocols.algorithm import Genomes, Proposal


class GA(NeuronSearch):
    """SANE's breeding with whole networks as chromosomes.

    >>> import sane_jax
    >>> sane_jax.train(GA(), sane_jax.CartPole(start="centered")).solved.tolist()
    [True]
    """

    def init(self, encoding: Neurons, key: PRNGKeyArray) -> Genomes:
        return encoding.sample(key, self.population_size)

    def ask(self, encoding: Neurons, state: Genomes, key: PRNGKeyArray) -> Proposal:
        return Proposal(state)

    def tell(
        self,
        encoding: Neurons,
        state: Genomes,
        proposal: Proposal,
        fitness: Float[Array, " genomes"],
        key: PRNGKeyArray,
    ) -> Genomes:
        return breed_by_rank(key, encoding, proposal.genomes, fitness, self.rate)

    def diversity(self, encoding: Neurons, state: Genomes) -> Float[Array, ""]:
        return encoding.diversity(state)
