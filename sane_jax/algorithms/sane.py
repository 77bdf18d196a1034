"""Symbiotic, Adaptive Neuro-Evolution (Moriarty and Miikkulainen 1996)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax import trees
from sane_jax.algorithms.limits import LARGEST_POPULATION
from sane_jax.algorithms.neuron_search import NeuronSearch
from sane_jax.component import setting
from sane_jax.encodings.neurons import Neurons
from sane_jax.operators.breeding import breed_by_rank
from sane_jax.operators.credit import mean_team_fitness
from sane_jax.protocols.algorithm import Genome, Genomes, Proposal


class SANE(NeuronSearch):
    """Evolves single neurons, each scored by the random networks that it joins.

    No neuron can do the task alone, so the population stays diverse.

    >>> import sane_jax
    >>> sane_jax.train(SANE(), sane_jax.CartPole(start="centered")).solved.tolist()
    [True]
    """

    #: Networks formed each generation; by default, as many as there are neurons.
    networks: int | None = setting(default=None, minimum=1, maximum=LARGEST_POPULATION)

    def init(self, encoding: Neurons, key: PRNGKeyArray) -> Genomes:
        return encoding.replace(parts=1).sample(key, self.population_size)

    def init_from(self, encoding: Neurons, genome: Genome, key: PRNGKeyArray) -> Genomes:
        return encoding.neurons_near(key, genome, self.population_size)

    def ask(self, encoding: Neurons, state: Genomes, key: PRNGKeyArray) -> Proposal:
        count = (self.networks or self.population_size) * encoding.parts
        draws = jax.random.bits(key, (count,), jnp.uint32) % self.population_size
        teams = draws.astype(jnp.int32).reshape(-1, encoding.parts)
        return Proposal(trees.merge_axes(trees.gather(state, teams), 1), plan=teams)

    def tell(
        self,
        encoding: Neurons,
        state: Genomes,
        proposal: Proposal,
        fitness: Float[Array, " networks"],
        key: PRNGKeyArray,
    ) -> Genomes:
        credit = mean_team_fitness(proposal.plan, fitness, self.population_size)
        return breed_by_rank(key, encoding.replace(parts=1), state, credit, self.rate)

    def diversity(self, encoding: Neurons, state: Genomes) -> Float[Array, ""]:
        return encoding.diversity(state)

    def kept_genomes(self, encoding: Neurons, state: Genomes) -> Genomes:
        return state
