"""SAMUEL's production system: match, bid, act and share out the payoff."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from sane_jax import trees
from sane_jax.protocols.policy import Policy, Transition
from sane_jax.protocols.vocabulary import Vocabulary
from sane_jax.rules import matching
from sane_jax.rules.arrays import Experience, Intervals, Moment, Rules, strength
from sane_jax.rules.matching import Bits, Masks
from sane_jax.spaces import ActionSpace, Box, Discrete

MOST_RULES = 2**16  # a tie-break and a rule's number share one integer

# Marks a value that is worth storing. XLA would work it out again inside each of its users.
once = lax.optimization_barrier


class RuleBase(NamedTuple):
    """Rules, made ready for matching."""

    conditions: Masks
    actions: Masks
    in_use: Bits
    mean: Float[Array, "32 words"]
    variance: Float[Array, "32 words"]
    payoff: Float[Array, ""]


class Ledger(NamedTuple):
    """What the rules have done and earned during a trial, in single precision like the genome."""

    mean: Float[Array, "32 words"]
    variance: Float[Array, "32 words"]
    active: Bits  # in this episode
    ever_active: Bits
    clustered: Bits
    steps: Int[Array, ""]  # of this episode
    earned: Float[Array, ""]
    sample: Moment  # one of this episode's steps, each as likely as the others
    experience: Experience


class RuleSystem(Policy):
    """The strongest of the rules that match best acts. Ties, and a choice of values, are drawn."""

    vocabulary: Vocabulary
    action_space: ActionSpace
    #: If set, a trial holds this many episodes. Each ends in a reward of its payoff's share.
    episodes_per_trial: int | None = None
    learning_rate: float = 0.01
    caution: float = 1.0

    def prepare(self, rules: Rules, payoff: Float[Array, ""]) -> RuleBase:
        sensors = len(self.vocabulary.sensors)
        conditions, actions = (
            matching.build_masks(
                trees.take(rules.intervals, np.s_[:, part]), self.vocabulary.levels[part]
            )
            for part in (slice(sensors), slice(sensors, None))
        )
        in_use, mean, variance = map(matching.by_bit, (rules.in_use, rules.mean, rules.variance))
        return RuleBase(conditions, actions, matching.pack(in_use), mean, variance, payoff)

    def reset(self, parameters: RuleBase) -> Ledger:
        none, zero = jnp.zeros_like(parameters.in_use), jnp.int32(0)
        never = Moment(jnp.zeros(len(self.vocabulary.scales), jnp.int32), zero, jnp.array(False))
        experience = Experience(never, never, never, parameters.payoff)
        statistics = parameters.mean, parameters.variance
        return Ledger(*statistics, none, none, none, zero, jnp.float32(0), never, experience)

    def act(
        self,
        parameters: RuleBase,
        memory: Ledger,
        observation: Float[Array, " inputs"],
        key: PRNGKeyArray,
    ) -> tuple[Array, Ledger]:
        draws = once(jax.random.bits(key, (2 + len(self.vocabulary.effectors),), jnp.uint32))
        readings = once(self.vocabulary.read(observation))
        conditions_met = once(matching.holding(parameters.conditions, readings))
        matches, matched = matching.match_set(conditions_met, parameters.in_use)
        winner = _auction(matches, strength(memory.mean, memory.variance, self.caution), draws[0])
        chosen = once(draw_levels(matching.intervals_of(parameters.actions, winner), draws[2:]))

        proposers = lax.reduce_and(matching.holding(parameters.actions, chosen), [0])
        now = Moment(once(jnp.concatenate([readings, chosen])), matched, jnp.array(True))
        sampled = once(_below(memory.steps + 1, draws[1]) == 0)
        partial = trees.select(matched < len(readings), now, memory.experience.partial)
        memory = memory._replace(
            active=once(memory.active | (matches & proposers)),
            steps=memory.steps + 1,
            sample=trees.select(sampled, now, memory.sample),
            experience=memory.experience._replace(partial=partial),
        )
        return self._action(chosen), memory

    def learn(self, parameters: RuleBase, memory: Ledger, transition: Transition) -> Ledger:
        memory = memory._replace(earned=memory.earned + transition.reward.astype(jnp.float32))
        if self.episodes_per_trial is None:
            return memory
        return self.settle(memory, (transition.reward != 0) | transition.terminated)

    def settle(self, memory: Ledger, ended: Bool[Array, ""]) -> Ledger:
        """If an episode has `ended`, credit its active rules and begin the next."""
        payoff, past = once(memory.earned * (self.episodes_per_trial or 1)), memory.experience
        credited = once(jnp.where(ended, memory.active, 0))
        paid, error = matching.unpack(credited), payoff - memory.mean
        rate, good = jnp.float32(self.learning_rate), payoff >= past.payoff
        return Ledger(
            mean=jnp.where(paid, memory.mean + rate * error, memory.mean),
            variance=jnp.where(
                paid, memory.variance + rate * (error**2 - memory.variance), memory.variance
            ),
            active=memory.active ^ credited,
            ever_active=memory.ever_active | credited,
            clustered=jnp.where(ended & good, memory.active, memory.clustered),
            steps=jnp.where(ended, 0, memory.steps),
            earned=jnp.where(ended, 0.0, memory.earned),
            sample=memory.sample,
            experience=Experience(
                good=trees.select(ended & good, memory.sample, past.good),
                bad=trees.select(ended & ~good, memory.sample, past.bad),
                partial=past.partial,
                payoff=jnp.where(ended, payoff, past.payoff),
            ),
        )

    def _action(self, levels: Int[Array, " effectors"]) -> Array:
        if isinstance(self.action_space, Box):
            grids = [each[1:3] for each in self.vocabulary.effectors]
            first, step = np.array(grids, jnp.result_type(float)).T
            return jnp.clip(first + step * levels, *self.action_space.limits())
        return levels[0] if isinstance(self.action_space, Discrete) else levels


def draw_levels(
    proposed: Intervals, draws: UInt32[Array, " effectors"]
) -> Int[Array, " effectors"]:
    """One level for each effector, from those that a rule proposes."""
    return proposed.low + _below(proposed.span + 1, draws)


def _below(limit: Int[Array, "*shape"], draw: UInt32[Array, "*shape"]) -> Int[Array, "*shape"]:
    fraction = (draw >> 9).astype(jnp.int32).astype(jnp.float32) * 2.0**-23
    return (fraction * limit.astype(jnp.float32)).astype(jnp.int32)


def _auction(matches: Bits, strengths: Float[Array, "32 words"], salt: UInt32[Array, ""]) -> Bits:
    """The highest bidder, or one drawn from those that tie."""
    bids = once(jnp.where(matching.unpack(matches), strengths, -jnp.inf))
    # A ticket is a number that the salt scrambles, followed by the rule's word and bit.
    bit, word = np.indices(bids.shape, np.uint32)
    scattered = np.random.default_rng(0).integers(2**32, size=bids.shape, dtype=np.uint32)
    tickets = (scattered * (salt | 1)) & np.uint32(2**32 - MOST_RULES) | (word << 5 | bit)
    ticket = jnp.where(bids == bids.max(), tickets, 0).max()
    own_word = lax.iota(jnp.uint32, len(matches)) == (ticket & (MOST_RULES - 1)) >> 5
    return once(jnp.where(own_word, 1 << (ticket & 31), 0) & matches)
