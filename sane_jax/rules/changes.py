"""How SAMUEL's operators change one rule. Each takes its random choices as arguments."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sane_jax import trees
from sane_jax.protocols.vocabulary import Vocabulary
from sane_jax.rules.arrays import Intervals

Level = Int[Array, ""]
Levels = Int[Array, " scales"]  # a moment's readings and action


def mutate(
    vocabulary: Vocabulary, rule: Intervals, scale: Level, upper: Bool[Array, ""], level: Level
) -> Intervals:
    """One endpoint of a condition, or one action, takes the level."""
    levels = vocabulary.levels
    low = jnp.where(upper, rule.low, level)
    high = jnp.where(upper, level, (rule.low + rule.span) % levels)
    around = Intervals(low, (high - low) % levels)
    between = Intervals(jnp.minimum(low, high), abs(high - low))
    condition = trees.select(vocabulary.cyclic, around, between)
    changed = trees.select(vocabulary.is_sensor, condition, _only(rule, level))
    return _tidy(vocabulary, trees.select(np.arange(len(levels)) == scale, changed, rule))


def creep(
    vocabulary: Vocabulary, rule: Intervals, scale: Level, upper: Bool[Array, ""], shift: Level
) -> Intervals:
    """One endpoint moves by the shift, if it can. An action of a single value moves whole."""
    levels, whole = vocabulary.levels, ~vocabulary.is_sensor & (rule.span == 0)
    low = rule.low + jnp.where(whole | ~upper, shift, 0)
    span = rule.span + jnp.where(whole, 0, jnp.where(upper, shift, -shift))
    fits = (span >= 0) & (span < levels) & (vocabulary.cyclic | (low >= 0) & (low + span < levels))
    moves = fits & (np.arange(len(levels)) == scale)
    return _tidy(vocabulary, trees.select(moves, Intervals(low % levels, span), rule))


def specialize(vocabulary: Vocabulary, rule: Intervals, moment: Levels) -> Intervals:
    """Each endpoint moves halfway to the reading, and the action becomes the one taken."""
    levels = vocabulary.levels
    endless = vocabulary.cyclic & (rule.span == levels - 1)
    below = jnp.where(endless, levels // 2, jnp.minimum(rule.offset(moment, levels), rule.span))
    above = rule.span - below
    narrowed = Intervals((moment - below // 2) % levels, below // 2 + above // 2)
    met = rule.contain(moment, levels)
    return trees.select(
        vocabulary.is_sensor, trees.select(met, narrowed, rule), _only(rule, moment)
    )


def generalize(vocabulary: Vocabulary, rule: Intervals, moment: Levels) -> Intervals:
    """Each numeric condition widens to hold the reading and a step on either side of it."""
    levels = vocabulary.levels
    margin = np.array([not scale.words for scale in vocabulary.scales], np.int32)
    low, high = moment - margin, moment + margin
    low, high = (jnp.where(vocabulary.cyclic, x, jnp.clip(x, 0, levels - 1)) for x in (low, high))
    widened = hull(vocabulary, rule, Intervals(low % levels, high - low))
    return trees.select(vocabulary.is_sensor, widened, rule)


def cover(vocabulary: Vocabulary, rule: Intervals, moment: Levels) -> Intervals:
    """The nearer endpoint of each unmet condition stretches to the reading."""
    return trees.select(vocabulary.is_sensor, hull(vocabulary, rule, _only(rule, moment)), rule)


def avoid(
    vocabulary: Vocabulary, rule: Intervals, moment: Levels, scale: Level, other: Level
) -> Intervals:
    """An effector takes the `other`-th of the values that it didn't take at the moment."""
    level = jnp.minimum(other + (other >= moment), vocabulary.levels - 1)
    return trees.select(np.arange(len(moment)) == scale, _only(rule, level), rule)


def hull(vocabulary: Vocabulary, first: Intervals, second: Intervals) -> Intervals:
    """The shortest intervals that hold both rules': what merging them gives."""
    levels = vocabulary.levels
    forward = jnp.maximum(first.span, first.offset(second.low, levels) + second.span)
    backward = jnp.maximum(second.span, second.offset(first.low, levels) + first.span)
    leads = jnp.where(vocabulary.cyclic, forward <= backward, first.low <= second.low)
    joined = Intervals(jnp.where(leads, first.low, second.low), jnp.where(leads, forward, backward))
    return _tidy(vocabulary, joined)


def overlap(vocabulary: Vocabulary, first: Intervals, second: Intervals) -> Float[Array, ""]:
    """The share of their hull that both rules hold, on the scale where it is least.

    It is 0 unless they propose the same action.
    """
    joined = hull(vocabulary, first, second).span + 1
    shared = jnp.maximum(first.span + second.span + 2 - joined, 0)
    return jnp.where(vocabulary.is_sensor, shared / joined, shared == joined).min()


def subsumes(vocabulary: Vocabulary, first: Intervals, second: Intervals) -> Bool[Array, ""]:
    """Whether the first rule proposes the second's action wherever the second matches."""
    holds = hull(vocabulary, first, second).span == first.span
    return jnp.all(holds & (vocabulary.is_sensor | (first.span == second.span)))


def _only(rule: Intervals, level: Array) -> Intervals:
    return Intervals(jnp.broadcast_to(level, rule.low.shape), jnp.zeros_like(rule.span))


def _tidy(vocabulary: Vocabulary, rule: Intervals) -> Intervals:
    """An interval that holds every level starts at 0, so that equal rules look alike."""
    widest = vocabulary.levels - 1
    return Intervals(jnp.where(rule.span >= widest, 0, rule.low), jnp.minimum(rule.span, widest))
