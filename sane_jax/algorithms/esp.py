"""Enforced Subpopulations (Gomez and Miikkulainen)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.algorithms.limits import LARGEST_POPULATION, MOST_HIDDEN_UNITS
from sane_jax.algorithms.weight_search import WeightSearch
from sane_jax.component import setting
from sane_jax.encodings.real_weights import RealWeights
from sane_jax.operators.breeding import SMALLEST_POPULATION, breed_by_rank
from sane_jax.operators.credit import mean_team_fitness
from sane_jax.protocols.algorithm import ALL_STARTS, Genome, Genomes, Proposal

LESION_LOSS = 0.2  # a unit is removed if the best network loses no more than this without it


class Subpopulations(NamedTuple):
    neurons: Float[Array, "units size 1 width"]
    in_use: Bool[Array, " units"]
    best: Float[Array, "units width"]
    best_fitness: Float[Array, ""]
    stalled: Int[Array, ""]  # generations since the best network improved


class OneWeight(RealWeights):
    """Mutation changes at most one weight of a neuron."""

    def mutate(self, key: PRNGKeyArray, genomes: Array, rate: Array | float) -> Array:
        choice_key, noise_key = jax.random.split(key)
        chance, place = jax.random.uniform(choice_key, (2, *genomes.shape[:-1], 1))
        chosen = (chance < rate) & (jnp.arange(self.width) == (place * self.width).astype(int))
        return jnp.where(chosen, super().mutate(noise_key, genomes, 1.0), genomes)


class ESP(WeightSearch):
    """SANE with one subpopulation for each hidden unit, so that units specialize and can recur.

    When the best network stalls, each subpopulation is refilled with variations of its neuron. If
    that doesn't help, one generation tries the best network without each unit in turn: a unit
    that isn't missed is removed, and otherwise one is added.
    """

    #: Of each subpopulation; by default 40, or 100 if the network is recurrent.
    population_size: int | None = setting(
        default=None, minimum=SMALLEST_POPULATION, maximum=LARGEST_POPULATION
    )
    spare_units: int = setting(default=3, minimum=0, maximum=MOST_HIDDEN_UNITS)
    trials: int = setting(default=10, minimum=1, maximum=10_000)  # of a neuron, on average
    mutation_rate: float = setting(default=0.4, minimum=0, maximum=1)  # of a child
    patience: int = setting(default=10, minimum=1, maximum=1_000_000)  # in generations

    @property
    def capacity(self) -> int:
        return self.hidden_units + self.spare_units

    def init(self, encoding: RealWeights, key: PRNGKeyArray) -> Subpopulations:
        size = self.population_size or (100 if encoding.policy.recurrent_units else 40)
        neurons = encoding.sample(key, size).swapaxes(0, 1)[:, :, None]
        in_use = jnp.arange(encoding.parts) < self.hidden_units
        best = jnp.where(in_use[:, None], neurons[:, 0, 0], 0)
        return Subpopulations(neurons, in_use, best, jnp.array(-jnp.inf, float), jnp.int32(0))

    def init_from(self, encoding: RealWeights, genome: Genome, key: PRNGKeyArray) -> Subpopulations:
        state = super().init_from(encoding, genome, key)
        return state._replace(in_use=genome.any(axis=1).at[0].set(True), best=genome)

    def ask(self, encoding: RealWeights, state: Subpopulations, key: PRNGKeyArray) -> Proposal:
        units, size = state.neurons.shape[:2]
        networks = max(self.trials * size, units)
        teams = jax.random.randint(key, (networks, units), 0, size) + size * jnp.arange(units)
        genomes = trees.gather(state.neurons.reshape(units * size, -1), teams)

        lesioning, lesion = self._is_lesioning(state), jnp.eye(networks, units, dtype=bool)
        genomes = jnp.where(lesioning, jnp.where(lesion[..., None], 0, state.best), genomes)
        played = ~lesioning | (lesion & state.in_use[None]).any(axis=1)
        genomes = jnp.where(state.in_use[None, :, None], genomes, 0)
        if encoding.policy.recurrent_units:  # an absent logistic unit would still send 0.5
            present = state.in_use[None] & ~(lesioning & lesion)
            heard = jnp.pad(
                present,
                ((0, 0), (encoding.policy.sources - units, encoding.policy.outputs)),
                constant_values=True,
            )
            genomes = jnp.where(heard[:, None], genomes, 0)
        return Proposal(genomes, teams, jnp.where(played, ALL_STARTS, 0))

    def tell(
        self,
        encoding: RealWeights,
        state: Subpopulations,
        proposal: Proposal,
        fitness: Float[Array, " networks"],
        key: PRNGKeyArray,
    ) -> Subpopulations:
        return jax.lax.cond(
            self._is_lesioning(state),
            lambda: self._resize(encoding, state, fitness[: encoding.parts], key),
            lambda: self._breed(encoding, state, proposal, fitness, key),
        )

    def diversity(self, encoding: RealWeights, state: Subpopulations) -> Float[Array, ""]:
        """The mean within subpopulations."""
        return jnp.mean(jax.vmap(encoding.diversity)(state.neurons), where=state.in_use)

    def kept_genomes(self, encoding: RealWeights, state: Subpopulations) -> Genomes:
        return state.neurons[state.in_use].reshape(-1, 1, encoding.width)

    def shift_fitness(self, state: Subpopulations, amount: Float[Array, ""]) -> Subpopulations:
        return state._replace(best_fitness=state.best_fitness + amount)

    def _is_lesioning(self, state: Subpopulations) -> Bool[Array, ""]:
        return state.stalled >= 2 * self.patience

    def _breed(
        self,
        encoding: RealWeights,
        state: Subpopulations,
        proposal: Proposal,
        fitness: Float[Array, " networks"],
        key: PRNGKeyArray,
    ) -> Subpopulations:
        units, size = state.neurons.shape[:2]
        improved = fitness.max() > state.best_fitness
        state = state._replace(
            best=jnp.where(improved, proposal.genomes[fitness.argmax()], state.best),
            best_fitness=jnp.maximum(state.best_fitness, fitness.max()),
            stalled=jnp.where(improved, 0, state.stalled + 1),
        )
        credit = mean_team_fitness(proposal.plan, fitness, units * size).reshape(units, size)
        neuron = OneWeight(**encoding.replace(parts=1).fields())
        breed = jax.vmap(breed_by_rank, (0, None, 0, 0, None))
        neurons = jax.lax.cond(
            state.stalled == self.patience,
            lambda: self._burst(encoding, state, key),
            lambda: breed(
                jax.random.split(key, units), neuron, state.neurons, credit, self.mutation_rate
            ),
        )
        return state._replace(neurons=neurons)

    def _burst(self, encoding: RealWeights, state: Subpopulations, key: PRNGKeyArray) -> Array:
        copies = jnp.broadcast_to(state.best[:, None, None], state.neurons.shape)
        return encoding.mutate(key, copies, 1.0)

    def _resize(
        self,
        encoding: RealWeights,
        state: Subpopulations,
        lesioned: Float[Array, " units"],
        key: PRNGKeyArray,
    ) -> Subpopulations:
        unit = jnp.arange(encoding.parts)
        unmissed = lesioned.max() >= state.best_fitness - LESION_LOSS * abs(state.best_fitness)
        shrinks = unmissed & (state.in_use.sum() > 1) & jnp.isfinite(lesioned.max())
        removed = shrinks & (unit == lesioned.argmax())
        added = ~shrinks & ~state.in_use & (unit == state.in_use.argmin())
        fresh = self.init(encoding, key)
        # The record starts again, since it was set by a network of another shape.
        return fresh._replace(
            neurons=trees.select(added, fresh.neurons, state.neurons),
            in_use=(state.in_use | added) & ~removed,
        )
