"""Our own method: start with the smallest network, and add a neuron only when progress stalls."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.component import setting
from sane_jax.encodings.gated_units import GatedUnits
from sane_jax.encodings.real_genes import refining_step
from sane_jax.errors import SettingError
from sane_jax.operators import gaussians, stalling
from sane_jax.operators.gaussians import Gaussians
from sane_jax.policies.gated import GatedNetwork
from sane_jax.protocols.algorithm import ALL_STARTS, Algorithm, Genome, Proposal
from sane_jax.protocols.task import Task

RESTART, GROW, REFINE = range(3)  # the answers to a stall, taken in turn
EXPLORING_STARTS = 2
REFINING_STRIDE, REFINING_PATIENCE = 0.5, 2.5  # relative to those of exploring
LARGEST_KEPT_WEIGHTS = 2.0  # their root mean square, in first spreads
AVERAGING_RATE = 0.2
# The first spreads of the weights for the inputs, the bias and the feedback.
DIRECT_SPREAD, GATE_SPREAD, GATED_SPREAD = (1.0, 0.1, 0.3), (1.0, 0.5, 0.3), (2.0, 1.0, 0.6)


class Attempt(NamedTuple):
    species: Gaussians  # one for each unit; all zero for those that are yet to grow
    average: Float[Array, "units width"]  # of the latest means
    neurons: Int[Array, ""]
    watch: stalling.Watch


class Growth(NamedTuple):
    attempt: Attempt
    best: Attempt  # of those that have stalled
    stalls: Int[Array, ""]
    most_neurons: Int[Array, ""]
    first_fitness: Float[Array, ""]  # from which progress is measured

    @property
    def refining(self) -> Bool[Array, ""]:
        return (self.stalls > 0) & ((self.stalls - 1) % 3 == REFINE)


class Grow(Algorithm):
    """Evolves a linear controller, and more only if that isn't enough. It needs no tuning.

    Each unit of a GatedNetwork is a species with a Gaussian of its own. Stalls are answered in
    turn by starting afresh with no neuron, by adding a neuron to the best network so far, and by
    refining the best with shorter strides, on all the starts that the goal allows.

    >>> import sane_jax
    >>> sane_jax.train(Grow(), sane_jax.CartPole(), runs=3).solved.tolist()
    [True, True, True]
    """

    #: The most neurons that can be added.
    hidden_units: int = setting(default=3, minimum=0, maximum=256)
    #: At first; each neuron adds half as many. By default 8, or more for many weights.
    population_size: int | None = setting(default=None, minimum=4, maximum=1_000_000)
    spread: float = setting(default=1.0, above=0, maximum=1e6)  # of the first weights
    patience: float = setting(default=10.0, minimum=1)  # generations, at least, between checks

    def encoding(self, task: Task) -> GatedUnits:
        network = GatedNetwork.for_task(task)
        if not network.outputs:
            raise SettingError("task", "has only one action, which leaves nothing to evolve.")
        return GatedUnits.of(network, self.hidden_units)

    def init(self, encoding: GatedUnits, key: PRNGKeyArray) -> Growth:
        attempt, zero = self._fresh(encoding, jnp.int32(0), key), jnp.int32(0)
        return Growth(attempt, attempt, zero, zero, jnp.array(jnp.nan, float))

    def init_from(self, encoding: GatedUnits, genome: Genome, key: PRNGKeyArray) -> Growth:
        neurons = jnp.max(encoding.neuron * genome.any(axis=1)).astype(jnp.int32)
        fresh = self._fresh(encoding, neurons, key)
        species = Gaussians(genome, refining_step(genome) * fresh.species.factor)
        attempt = fresh._replace(species=species, average=genome)
        return self.init(encoding, key)._replace(attempt=attempt, most_neurons=neurons)

    def ask(self, encoding: GatedUnits, state: Growth, key: PRNGKeyArray) -> Proposal:
        species, room = state.attempt.species, self._population(encoding, int(encoding.neuron[-1]))
        drawn = gaussians.draw(key, species, (int(room) + 1) // 2)
        size = self._population(encoding, state.attempt.neurons)
        played = jnp.arange(2 * len(drawn.steps)) < size
        starts = played * jnp.where(state.refining, ALL_STARTS, EXPLORING_STARTS)
        return Proposal(drawn.around(species.mean), drawn, starts)

    def tell(
        self,
        encoding: GatedUnits,
        state: Growth,
        proposal: Proposal,
        fitness: Float[Array, " networks"],
        key: PRNGKeyArray,
    ) -> Growth:
        species, average, neurons, watch = state.attempt
        units = jnp.sum(encoding.neuron <= neurons)
        better, worse = gaussians.rank_weights(fitness, jnp.asarray(proposal.starts) > 0)
        stride = jnp.where(state.refining, REFINING_STRIDE, 1)
        species = gaussians.adapt(species, proposal.plan, better, worse, stride, units)
        average += jnp.maximum(AVERAGING_RATE, 1 / (watch.age + 1)) * (species.mean - average)

        finite = jnp.isfinite(fitness)
        first = state.first_fitness
        first = jnp.where(jnp.isnan(first), jnp.mean(fitness, where=finite), first)
        level = jnp.sum(better * fitness, where=finite) / jnp.sum(better, where=finite)
        patience = self.patience * jnp.maximum(units * encoding.width / 8, 1) ** 0.3
        patience *= jnp.where(state.refining, REFINING_PATIENCE, 1)
        watch, stalled = stalling.update(watch, level, first, patience)
        state = state._replace(
            attempt=Attempt(species, average, neurons, watch), first_fitness=first
        )
        return jax.lax.cond(stalled, lambda: self._move_on(encoding, state, key), lambda: state)

    def shift_fitness(self, state: Growth, amount: Float[Array, ""]) -> Growth:
        attempt, best = (x._replace(watch=x.watch.shifted(amount)) for x in state[:2])
        return state._replace(
            attempt=attempt, best=best, first_fitness=state.first_fitness + amount
        )

    def nominate(self, encoding: GatedUnits, state: Growth, best: Genome) -> Genome:
        return state.attempt.average

    def diversity(self, encoding: GatedUnits, state: Growth) -> Float[Array, ""]:
        """The deviation of the weights in use, relative to their first; 0.5 when fresh."""
        first = self._spreads(encoding, state.attempt.neurons)
        return 0.5 * jnp.sqrt(jnp.sum(state.attempt.species.factor**2) / jnp.sum(first**2))

    def _move_on(self, encoding: GatedUnits, state: Growth, key: PRNGKeyArray) -> Growth:
        # A refined network always replaces the best, whose score on two starts may have been luck.
        improved = state.attempt.watch.level > state.best.watch.level
        is_best = improved | state.refining
        best, move = trees.select(is_best, state.attempt, state.best), state.stalls % 3
        neurons = jnp.minimum(state.most_neurons + (move == GROW), int(encoding.neuron[-1]))
        fresh = self._fresh(encoding, jnp.where(move == RESTART, 0, neurons), key)

        kept = (best.neurons >= encoding.neuron)[:, None]
        mean = jnp.where(kept, self._loosened(encoding, best.average, kept), fresh.average)
        grown = fresh._replace(species=fresh.species._replace(mean=mean), average=mean)
        refined = best._replace(species=best.species._replace(mean=best.average), watch=fresh.watch)
        attempt = trees.select(move == RESTART, fresh, trees.select(move == GROW, grown, refined))
        return Growth(attempt, best, state.stalls + 1, neurons, state.first_fitness)

    def _fresh(self, encoding: GatedUnits, neurons: Int[Array, ""], key: PRNGKeyArray) -> Attempt:
        """Gates start at random: with a gate and its gated units all zero, nothing changes."""
        spreads = self._spreads(encoding, neurons)
        mean = jnp.where(encoding.is_gate[:, None], spreads * encoding.sample(key, 1)[0], 0)
        factor = spreads[:, :, None] * jnp.eye(encoding.width)[None]
        return Attempt(Gaussians(mean, factor), mean, neurons, stalling.Watch.new())

    def _loosened(
        self,
        encoding: GatedUnits,
        weights: Float[Array, "units width"],
        kept: Bool[Array, "units 1"],
    ) -> Float[Array, "units width"]:
        """Outputs scaled down to where a new neuron can change them."""
        linear = kept & ~encoding.is_gate[:, None]
        size = jnp.sqrt(jnp.mean(weights[:, :-2] ** 2, where=linear))
        largest = LARGEST_KEPT_WEIGHTS * self._spreads(encoding, jnp.int32(0))[0, 0]
        return jnp.where(linear, weights * largest / jnp.maximum(size, largest), weights)

    def _spreads(
        self, encoding: GatedUnits, neurons: Int[Array, ""]
    ) -> Float[Array, "units width"]:
        inputs = encoding.policy.inputs
        kinds = np.array([DIRECT_SPREAD, GATE_SPREAD, GATED_SPREAD], jnp.result_type(float))
        kinds[:, 0] *= min(1, math.sqrt(6 / inputs))  # so that many inputs don't saturate a unit
        rows = kinds[np.where(encoding.is_gate, 1, 2 * (encoding.neuron > 0))]
        in_use = (encoding.neuron <= neurons)[:, None]
        return jnp.where(in_use, self.spread * np.repeat(rows, [inputs, 1, 1], axis=1), 0)

    def _population(self, encoding: GatedUnits, neurons: Int[Array, ""] | int) -> Int[Array, ""]:
        weights = encoding.policy.outputs * encoding.width
        first = self.population_size or max(8, 2 * round(2 * math.log(weights)))
        return first + neurons * 2 * (first // 4)  # type: ignore[return-value]
