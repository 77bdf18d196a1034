"""The standard genetic algorithm that the SANE paper compares against."""

from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.algorithms.any_policy import AnyPolicy, capped_rate
from sane_jax.algorithms.neuron_search import DEFAULT_MUTATION_RATE, NeuronSearch
from sane_jax.encodings.neurons import Neurons
from sane_jax.encodings.raveled import Raveled
from sane_jax.operators.breeding import breed_by_rank
from sane_jax.protocols.algorithm import Encoding, Genomes, Proposal
from sane_jax.protocols.policy import Parameters, Policy


class GA(NeuronSearch, AnyPolicy):
    """SANE's breeding with whole networks as chromosomes.

    >>> import sane_jax
    >>> sane_jax.train(GA(), sane_jax.CartPole(start="centered")).solved.tolist()
    [True]
    """

    network_settings = ("hidden_units", "connections", "recurrent")

    def encoding_for(self, policy: Policy, parameters: Parameters) -> Raveled:
        return super().encoding_for(policy, parameters).replace(weight_range=self.weight_range)

    def init(self, encoding: Encoding, key: PRNGKeyArray) -> Genomes:
        return encoding.sample(key, self.population_size)

    def ask(self, encoding: Encoding, state: Genomes, key: PRNGKeyArray) -> Proposal:
        return Proposal(state)

    def tell(
        self,
        encoding: Neurons | Raveled,
        state: Genomes,
        proposal: Proposal,
        fitness: Float[Array, " genomes"],
        key: PRNGKeyArray,
    ) -> Genomes:
        rate = self.rate
        if isinstance(encoding, Raveled) and self.mutation_rate is None:
            rate = capped_rate(encoding, DEFAULT_MUTATION_RATE["real"])
        return breed_by_rank(key, encoding, proposal.genomes, fitness, rate)

    def diversity(self, encoding: Encoding, state: Genomes) -> Float[Array, ""]:
        return encoding.diversity(state)

    def kept_genomes(self, encoding: Encoding, state: Genomes) -> Genomes:
        return state
