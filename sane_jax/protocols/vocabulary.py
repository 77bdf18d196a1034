"""The words in which rules see a task: its sensors and effectors, each with a scale of values."""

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
