"""The later SANE, which also evolves which neurons go together."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.algorithms.limits import LARGEST_POPULATION
from sane_jax.algorithms.weight_search import WeightSearch
from sane_jax.component import setting
from sane_jax.encodings.real_weights import RealWeights
from sane_jax.operators.breeding import SMALLEST_POPULATION, breed_by_rank, elite_size, ranks
from sane_jax.operators.credit import best_teams_fitness
from sane_jax.protocols.algorithm import Genome, Genomes, Proposal

CREDITED_NETWORKS = 5


class Populations(NamedTuple):
    neurons: Genomes
    blueprints: Int[Array, "blueprints hidden"]


class Pointers(NamedTuple):
    """How blueprints breed, once the neurons have been ranked and have bred."""

    genes: int
    neurons: int

    def splice(self, head: Array, tail: Array, cut: Int[Array, ""]) -> Int[Array, " hidden"]:
        return jnp.where(jnp.arange(self.genes) < cut, head, tail)

    def mutate(self, key: PRNGKeyArray, genomes: Array, rate: Array | float) -> Array:
        """Half the pointers to an elite neuron move to one of its two children."""
        moves, second, redrawn, target = jax.random.uniform(key, (4, *genomes.shape))
        elite = elite_size(self.neurons)
        child = self.neurons - elite * jnp.where(second < 0.5, 1, 2) + genomes
        genomes = jnp.where((genomes < elite) & (moves < 0.5), child, genomes)
        return jnp.where(redrawn < rate, (target * self.neurons).astype(jnp.int32), genomes)


class SANEBlueprints(WeightSearch):
    """A second population holds blueprints: lists of pointers to the neurons of one network.

    A neuron's fitness is the sum of its best five networks. Both populations breed by rank.
    """

    population_size: int = setting(
        default=200, minimum=SMALLEST_POPULATION, maximum=LARGEST_POPULATION
    )
    blueprints: int = setting(default=100, minimum=SMALLEST_POPULATION, maximum=LARGEST_POPULATION)
    mutation_rate: float = setting(default=0.1, minimum=0, maximum=1)  # of each weight of a child
    pointer_mutation_rate: float = setting(default=0.01, minimum=0, maximum=1)

    def init(self, encoding: RealWeights, key: PRNGKeyArray) -> Populations:
        neuron_key, pointer_key = jax.random.split(key)
        shape = (self.blueprints, encoding.parts)
        return Populations(
            encoding.replace(parts=1).sample(neuron_key, self.population_size),
            jax.random.randint(pointer_key, shape, 0, self.population_size),
        )

    def init_from(self, encoding: RealWeights, genome: Genome, key: PRNGKeyArray) -> Populations:
        in_order = jnp.arange(self.blueprints * encoding.parts) % self.population_size
        neurons = encoding.neurons_near(key, genome, self.population_size)
        return Populations(neurons, in_order.reshape(self.blueprints, -1))

    def ask(self, encoding: RealWeights, state: Populations, key: PRNGKeyArray) -> Proposal:
        return Proposal(trees.merge_axes(trees.gather(state.neurons, state.blueprints), 1))

    def tell(
        self,
        encoding: RealWeights,
        state: Populations,
        proposal: Proposal,
        fitness: Float[Array, " blueprints"],
        key: PRNGKeyArray,
    ) -> Populations:
        neuron_key, pointer_key = jax.random.split(key)
        size, neuron = self.population_size, encoding.replace(parts=1)
        credit = best_teams_fitness(state.blueprints, fitness, size, CREDITED_NETWORKS)
        # Breeding puts each neuron at its rank, or a child in its place.
        followed = trees.gather(ranks(credit), state.blueprints)
        pointers = Pointers(encoding.parts, size)
        return Populations(
            breed_by_rank(neuron_key, neuron, state.neurons, credit, self.mutation_rate),
            breed_by_rank(pointer_key, pointers, followed, fitness, self.pointer_mutation_rate),
        )

    def diversity(self, encoding: RealWeights, state: Populations) -> Float[Array, ""]:
        return encoding.diversity(state.neurons)

    def kept_genomes(self, encoding: RealWeights, state: Populations) -> Genomes:
        return state.neurons
