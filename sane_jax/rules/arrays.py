"""Condition-action rules as arrays.

A rule is one interval on each scale of its vocabulary: the sensors' intervals are its conditions,
and the effectors' are the values that it proposes.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int


class Intervals(NamedTuple):
    """Levels from `low` to `low + span`, wrapping round on a cyclic scale."""

    low: Int[Array, "*rules scales"]
    span: Int[Array, "*rules scales"]

    def offset(self, level: Array, levels: Array | np.ndarray) -> Int[Array, "*rules scales"]:
        """How far a level lies beyond `low`, going up and round."""
        distance = level - self.low
        return jnp.where(distance < 0, distance + levels, distance)

    def contain(self, level: Array, levels: Array | np.ndarray) -> Bool[Array, "*rules scales"]:
        return self.offset(level, levels) <= self.span


class Rules(NamedTuple):
    """A rule set, in a fixed number of places. All zeros is the empty set."""

    intervals: Intervals
    in_use: Bool[Array, " rules"]
    mean: Float[Array, " rules"]  # of the payoffs of episodes in which the rule was active
    variance: Float[Array, " rules"]
    age: Int[Array, " rules"]  # in generations
    idle: Int[Array, " rules"]  # trials since it was last active
    clustered: Bool[Array, " rules"]  # active in the latest good episode


class Moment(NamedTuple):
    """One step of a trial, kept for the rule operators. All zeros means that there was none."""

    levels: Int[Array, " scales"]  # the readings, then the action
    matched: Int[Array, ""]  # conditions met by each rule of the match set
    happened: Bool[Array, ""]


class Experience(NamedTuple):
    good: Moment  # from the latest episode that paid no less than the one before it
    bad: Moment  # from the latest one that paid less
    partial: Moment  # the latest step at which no rule matched fully
    payoff: Float[Array, ""]  # of the latest episode


def strength(mean: Array, variance: Array, caution: Array | float) -> Array:
    return mean - caution * jnp.sqrt(variance)
