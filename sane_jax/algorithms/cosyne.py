"""Cooperative Synapse Neuroevolution (Gomez, Schmidhuber and Miikkulainen 2008)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.algorithms.any_policy import AnyPolicy, capped_rate
from sane_jax.algorithms.limits import LARGEST_POPULATION, MOST_HIDDEN_UNITS
from sane_jax.algorithms.weight_search import WeightSearch
from sane_jax.component import setting
from sane_jax.encodings.raveled import Raveled
from sane_jax.encodings.real_genes import RealGenes
from sane_jax.encodings.real_weights import RealWeights
from sane_jax.operators.breeding import SMALLEST_POPULATION, breed_by_rank, elite_size
from sane_jax.protocols.algorithm import Genomes, Proposal
from sane_jax.protocols.policy import Parameters, Policy
from sane_jax.protocols.task import Task

DEFAULT_MUTATION_RATE = 0.3
# The authors' range suits their one hidden unit, and would saturate a whole layer.
OWN_RANGE, POLICY_RANGE = 10.0, 2.0


class CoSyNE(WeightSearch, AnyPolicy):
    """One subpopulation for each weight. Each row of them is a network.

    After breeding, each subpopulation but for its new offspring is shuffled on its own, so that a
    weight has to do well in many networks.
    """

    population_size: int = setting(
        default=30, minimum=SMALLEST_POPULATION, maximum=LARGEST_POPULATION
    )
    hidden_units: int = setting(default=1, minimum=1, maximum=MOST_HIDDEN_UNITS)
    #: Of the first population; by default 10, or 2 with a chosen policy.
    weight_range: float | None = setting(default=None, above=0)  # type: ignore[assignment]
    #: Of each weight of a child; by default 0.3, but at most ten weights of a chosen policy.
    mutation_rate: float | None = setting(default=None, minimum=0, maximum=1)

    network_settings = ("hidden_units", "activation", "bias", "recurrent")

    def encoding(self, task: Task) -> RealWeights:
        return WeightSearch.encoding(
            self.replace(weight_range=self.weight_range or OWN_RANGE), task
        )

    def encoding_for(self, policy: Policy, parameters: Parameters) -> Raveled:
        encoding, reach = (
            super().encoding_for(policy, parameters),
            self.weight_range or POLICY_RANGE,
        )
        return encoding.replace(weight_range=reach, mutation_scale=self.mutation_scale)

    def init(self, encoding: RealGenes, key: PRNGKeyArray) -> Genomes:
        return encoding.sample(key, self.population_size)

    def ask(self, encoding: RealGenes, state: Genomes, key: PRNGKeyArray) -> Proposal:
        return Proposal(state)

    def tell(
        self,
        encoding: RealGenes,
        state: Genomes,
        proposal: Proposal,
        fitness: Float[Array, " networks"],
        key: PRNGKeyArray,
    ) -> Genomes:
        breeding_key, shuffling_key = jax.random.split(key)
        rate = self.mutation_rate
        rate = capped_rate(encoding, DEFAULT_MUTATION_RATE) if rate is None else rate
        population = breed_by_rank(breeding_key, encoding, state, fitness, rate)
        survivors, children = jnp.split(population, [len(state) - 2 * elite_size(len(state))])
        shuffled = jax.random.permutation(shuffling_key, survivors, independent=True)
        return jnp.concatenate([shuffled, children])

    def diversity(self, encoding: RealGenes, state: Genomes) -> Float[Array, ""]:
        return encoding.diversity(state)

    def kept_genomes(self, encoding: RealGenes, state: Genomes) -> Genomes:
        return state
