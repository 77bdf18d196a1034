"""Learning curves, from histories of any length."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sane_jax.training.result import Result

CURVE_POINTS = 200
MOST_CURVES = 2_000


class Curves(NamedTuple):
    """Each run's history over shared spans of episodes. One that has ended keeps its last value."""

    episodes: Float[np.ndarray, " points"]
    best_so_far: Float[np.ndarray, "runs points"]
    mean_fitness: Float[np.ndarray, "runs points"]
    diversity: Float[np.ndarray, "runs points"]


def curves_of(result: Result) -> Curves:
    """Of the first MOST_CURVES runs. The history is read a part at a time."""
    spacing = np.geomspace if result.stops_at_success else np.linspace
    edges = spacing(1, max(result.episodes.max(), 1), CURVE_POINTS)[:-1]
    shape = (min(len(result.seeds), MOST_CURVES), CURVE_POINTS)
    best, ends = np.full(shape, np.nan), np.zeros(CURVE_POINTS)
    sums, counts = np.zeros((2, 2, *shape))
    for run, rows in result.history_parts():
        columns = rows.episodes, rows.best_fitness, rows.mean_fitness, rows.diversity
        episodes, highest, *averaged = np.array(columns, float)[:, run < shape[0]]
        place = run[run < shape[0]], np.searchsorted(edges, episodes)
        np.maximum.at(ends, place[1], episodes)
        np.fmax.at(best, place, highest)
        for total, count, values in zip(sums, counts, averaged, strict=True):
            np.add.at(total, place, np.nan_to_num(values))
            np.add.at(count, place, ~np.isnan(values))
    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(CURVE_POINTS), 0), axis=-1)
    means = np.take_along_axis(sums / np.where(counts > 0, counts, np.nan), latest, axis=-1)
    curves = (ends, np.fmax.accumulate(best, axis=1), *means)
    # Until all have played a generation, the curves would show only those that succeeded.
    shown = (ends > 0) & (np.arange(CURVE_POINTS) >= (counts[0] > 0).argmax(axis=1).max())
    return Curves(*(each[..., shown] for each in curves))
