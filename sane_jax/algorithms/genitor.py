"""GENITOR, as Whitley, Dominic, Das and Anderson 1993 used it to evolve networks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.algorithms.limits import LARGEST_POPULATION, MOST_HIDDEN_UNITS
from sane_jax.component import setting
from sane_jax.encodings.flat_weights import FlatWeights
from sane_jax.policies.shortcut_network import ShortcutNetwork
from sane_jax.protocols.algorithm import Algorithm, Proposal
from sane_jax.protocols.task import Task

CROSSOVER_STEP = 0.1
CROSSOVER_LIMITS = (0.05, 0.95)
FEWEST_DIFFERENCES = 3  # between parents that are worth crossing


class Member(NamedTuple):
    genome: Float[Array, "*size 1 weights"]
    crossover_chance: Float[Array, "*size"]
    fitness: Float[Array, "*size"]


class Pool(NamedTuple):
    members: Member  # from best to worst, then those not yet evaluated
    evaluated: Int[Array, ""]


class GENITOR(Algorithm):
    """A steady-state GA: one child a generation, which takes its place by rank.

    Each member carries its chance of crossing over rather than mutating. The first members are
    evaluated one a generation too.
    """

    population_size: int = setting(default=100, minimum=2, maximum=LARGEST_POPULATION)
    hidden_units: int = setting(default=5, minimum=1, maximum=MOST_HIDDEN_UNITS)
    #: How many times likelier the best member is to be a parent than the median one.
    selection_bias: float = setting(default=1.9, minimum=1, maximum=2)
    mutation_range: float = setting(default=10.0, minimum=0)
    weight_range: float = setting(default=2.5, above=0)

    def encoding(self, task: Task) -> FlatWeights:
        network = ShortcutNetwork.for_task(task, hidden_units=self.hidden_units)
        return FlatWeights(policy=network, weight_range=self.weight_range)

    def init(self, encoding: FlatWeights, key: PRNGKeyArray) -> Pool:
        (genome_key, chance_key), size = jax.random.split(key), self.population_size
        chances = jax.random.uniform(chance_key, (size,), float, *CROSSOVER_LIMITS)
        unknown = jnp.full(size, -jnp.inf, float)
        return Pool(Member(encoding.sample(genome_key, size), chances, unknown), jnp.int32(0))

    def ask(self, encoding: FlatWeights, state: Pool, key: PRNGKeyArray) -> Proposal:
        draws = jax.random.uniform(key, (4 + encoding.policy.weight_count,))
        ranks = self.parents(draws[0], draws[1])
        parent, mate = (trees.gather(state.members, rank) for rank in ranks)

        differs, place = parent.genome != mate.genome, jnp.arange(len(draws) - 4)[None]
        first = jnp.min(place, where=differs, initial=place.size)
        last = jnp.max(place, where=differs, initial=0)
        cut = first + 1 + (draws[2] * (last - first)).astype(jnp.int32)
        crosses = (draws[3] < parent.crossover_chance) & (differs.sum() >= FEWEST_DIFFERENCES)
        child = jnp.where(
            crosses,
            jnp.where(place < cut, parent.genome, mate.genome),
            parent.genome + self.mutation_range * (2 * draws[None, 4:] - 1),
        )
        child, *plan = trees.select(
            state.evaluated < self.population_size,
            trees.take(state.members, -1),
            parent._replace(genome=child),
        )
        return Proposal(child[None], tuple(plan))

    def parents(
        self, first_draw: Float[Array, ""], second_draw: Float[Array, ""]
    ) -> tuple[Int[Array, ""], Int[Array, ""]]:
        """Two distinct ranks from two uniform draws, by chances that fall linearly with rank."""
        depth = jnp.arange(self.population_size + 1) / self.population_size
        chance_above = depth * (self.selection_bias - (self.selection_bias - 1) * depth)
        first = jnp.sum(chance_above[1:-1] <= first_draw)
        # Removing the first parent's share of the chances spares drawing until the two differ.
        share = chance_above[first + 1] - chance_above[first]
        is_better = jnp.arange(self.population_size - 2) < first
        others = jnp.where(is_better, chance_above[1:-2], chance_above[2:-1] - share)
        second = jnp.sum(others <= second_draw * (1 - share))
        return first, second + (second >= first)

    def tell(
        self,
        encoding: FlatWeights,
        state: Pool,
        proposal: Proposal,
        fitness: Float[Array, " 1"],
        key: PRNGKeyArray,
    ) -> Pool:
        (members, evaluated), (chance, parent_fitness) = state, proposal.plan
        step = jnp.where(fitness[0] > parent_fitness, -CROSSOVER_STEP, CROSSOVER_STEP)
        step = jnp.where(evaluated < self.population_size, 0.0, step)
        child = Member(proposal.genomes, jnp.clip(chance + step, *CROSSOVER_LIMITS)[None], fitness)

        # The last member drops out: the worst, or the unevaluated copy of this very genome.
        place = jnp.arange(self.population_size)
        rank = jnp.sum((members.fitness >= fitness) & (place < evaluated))
        moved_down = trees.concatenate([child, trees.take(members, slice(-1))])
        below = trees.select(place == rank, child, moved_down)
        members = trees.select(place < rank, members, below)
        return Pool(members, jnp.minimum(evaluated + 1, self.population_size))

    def diversity(self, encoding: FlatWeights, state: Pool) -> Float[Array, ""]:
        return encoding.diversity(state.members.genome)

    def shift_fitness(self, state: Pool, amount: Float[Array, ""]) -> Pool:
        members = state.members
        return state._replace(members=members._replace(fitness=members.fitness + amount))

    def nominate(
        self, encoding: FlatWeights, state: Pool, best: Float[Array, "1 weights"]
    ) -> Float[Array, "1 weights"]:
        return state.members.genome[0]
