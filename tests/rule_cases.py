"""Generated rules, and rules as plain sets of levels."""

import numpy as np
from hypothesis import strategies as st

from sane_jax.protocols.vocabulary import Scale, Vocabulary
from sane_jax.rules.arrays import Intervals, Rules

TOY = Vocabulary(
    sensors=(
        Scale("light", 0, 1, 2, words=("off", "on")),
        Scale("range", 0, 5, 7),
        Scale("bearing", -3, 1, 6, cyclic=True),
        Scale("depth", -0.75, 0.1, 16),
    ),
    effectors=(Scale("speed", 0, 1, 3), Scale("turn", -2, 1, 5)),
)
seeds = st.integers(0, 2**31 - 1)


def random_rules(rng, places, density):
    """Strengths are coarse, so that many tie."""
    shape = (places, len(TOY.scales))
    span = rng.integers(TOY.levels, size=shape)
    span = np.where(TOY.is_sensor & (rng.random(shape) < 0.3), TOY.levels - 1, span)
    wraps = TOY.cyclic & (span < TOY.levels - 1)
    low = rng.integers(np.where(wraps, TOY.levels, TOY.levels - span))
    in_use = rng.random(places) < density
    in_use[rng.integers(places)] = True
    mean, variance = np.float32(rng.integers([[-3], [0]], 4, (2, places)))
    age, idle = np.int32(rng.integers(8, size=(2, places)))
    intervals = Intervals(np.int32(low), np.int32(span))
    return Rules(intervals, in_use, mean, variance, age, idle, rng.random(places) < 0.3)


def as_runs(rule):
    """The levels of each interval, from its lower endpoint to its upper."""
    return [
        [(int(low) + step) % scale.levels for step in range(span + 1)]
        for low, span, scale in zip(*rule, TOY.scales, strict=True)
    ]


def as_sets(rule):
    return list(map(set, as_runs(rule)))
