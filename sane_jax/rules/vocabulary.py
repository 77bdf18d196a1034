"""Condition-action rules as arrays, and the vocabulary in which they are written.

A rule is one interval on each scale of its vocabulary: the sensors' intervals are its conditions,
and the effectors' are the values that it proposes.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int


class Scale(NamedTuple):
    """The evenly spaced values of a sensor or an effector. A level is a position among them."""

    name: str
    first: float
    step: float
    levels: int
    cyclic: bool = False
    words: tuple[str, ...] = ()  # the levels' names, if they aren't numbers

    def spell(self, level: int) -> str:
        if self.words:
            return self.words[level]
        decimals = max(0, 2 - math.floor(math.log10(self.step)))
        value = round(self.first + self.step * int(level), decimals) + 0.0  # never -0
        return np.format_float_positional(value, trim="-")


class Vocabulary(NamedTuple):
    """A task has one as its `vocabulary` to say how rules see it."""

    sensors: tuple[Scale, ...]  # one for each element of the observation
    effectors: tuple[Scale, ...]  # none of them cyclic

    @property
    def scales(self) -> tuple[Scale, ...]:
        return self.sensors + self.effectors

    @property
    def levels(self) -> Int[np.ndarray, " scales"]:
        return np.array([scale.levels for scale in self.scales], np.int32)

    @property
    def cyclic(self) -> Bool[np.ndarray, " scales"]:
        return np.array([scale.cyclic for scale in self.scales])

    @property
    def is_sensor(self) -> Bool[np.ndarray, " scales"]:
        return np.arange(len(self.scales)) < len(self.sensors)

    def read(self, observation: Float[Array, " sensors"]) -> Int[Array, " sensors"]:
        """Each sensor's nearest level."""
        grids = [each[1:5] for each in self.sensors]
        first, step, levels, cyclic = np.array(grids, jnp.result_type(float)).T
        level = jnp.floor((observation - first) * (1 / step) + 0.5)
        level -= cyclic * levels * jnp.floor((level + 0.5) * (1 / levels))
        return jnp.clip(level, 0, levels - 1).astype(jnp.int32)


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
