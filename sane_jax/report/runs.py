"""The runs of one experiment, as reports see them: from a Result, or from a folder."""

import dataclasses
import functools
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from sane_jax.errors import SaneJaxError
from sane_jax.storage.files import RESULTS_FILE
from sane_jax.storage.results import FORMAT_VERSION, HISTORY_FILE
from sane_jax.training.result import Result

CURVE_POINTS = 200
MOST_CURVES = 2_000
_FIGURES = ("generations", "best_fitness", "test_return", "generalization", "diversity")
_CURVE_COLUMNS = ("episodes", "best_fitness", "mean_fitness", "diversity")
_BYTES_AT_ONCE = 2**22

#: Rows of history: the seed, then the _CURVE_COLUMNS.
Rows = Float[np.ndarray, "5 rows"]


class Curves(NamedTuple):
    """Each run's history over shared spans of episodes. One that has ended keeps its last value."""

    episodes: Float[np.ndarray, " points"]
    best_so_far: Float[np.ndarray, "runs points"]
    mean_fitness: Float[np.ndarray, "runs points"]
    diversity: Float[np.ndarray, "runs points"]


@dataclasses.dataclass(frozen=True)
class Runs:
    """Arrays have one entry for each run. NaN marks a figure that doesn't apply."""

    label: str
    stops_at_success: bool  # if not, `episodes` is the budget that was spent
    seeds: Int[np.ndarray, " runs"]
    solved: Bool[np.ndarray, " runs"]
    episodes: Int[np.ndarray, " runs"]
    generations: Int[np.ndarray, " runs"]
    best_fitness: Float[np.ndarray, " runs"]
    test_return: Float[np.ndarray, " runs"]
    generalization: Float[np.ndarray, " runs"]
    diversity: Float[np.ndarray, " runs"]
    history: Callable[[], Iterator[Rows]]

    @classmethod
    def of(cls, label: str, result: Result) -> Self:
        def history() -> Iterator[Rows]:
            for run, rows in result.history_parts():
                columns = (getattr(rows, name) for name in _CURVE_COLUMNS)
                yield np.array([result.seeds[run], *columns], float)

        stops = bool(result.experiment.search.stop_at_success)
        figures = {name: getattr(result, name) for name in ("solved", "episodes", *_FIGURES)}
        return cls(label, stops, result.seeds, **figures, history=history)

    @classmethod
    def load(cls, label: str, folder: Path) -> Self:
        path = folder / RESULTS_FILE
        try:
            saved = json.loads(path.read_bytes())
            if saved["format_version"] > FORMAT_VERSION:
                raise SaneJaxError(f"{path} is in a newer format. Upgrade sane_jax to read it.")
            kinds = {"seed": int, "solved": bool, "episodes": int} | dict.fromkeys(_FIGURES, float)
            figures = {
                name: np.array([run[name] for run in saved["runs"]], kinds[name]) for name in kinds
            }
            stops = saved["stop_at_success"]
            if not saved["runs"]:
                raise ValueError("no runs")
        except (KeyError, TypeError, ValueError) as error:
            raise SaneJaxError(f"{path} is damaged: {error}") from None
        history = functools.partial(_read_history, folder / HISTORY_FILE)
        return cls(label, stops, figures.pop("seed"), **figures, history=history)

    def __len__(self) -> int:
        return len(self.seeds)

    @property
    def best(self) -> int:
        """Of the solved runs, if there are any, the first with the highest test return."""
        scores = np.nan_to_num(self.test_return, nan=-np.inf)
        return int(np.lexsort((-scores, ~self.solved))[0])

    @property
    def can_succeed(self) -> bool:
        """False on a task with no notion of success."""
        return bool(self.solved.any() or np.isfinite(self.generalization).any())

    @property
    def episodes_to_success(self) -> Float[np.ndarray, " runs"]:
        return np.where(self.solved & self.stops_at_success, self.episodes, np.nan)

    @functools.cached_property
    def curves(self) -> Curves:
        """Of the first MOST_CURVES runs. The history is read a part at a time."""
        spacing = np.geomspace if self.stops_at_success else np.linspace
        edges = spacing(1, max(self.episodes.max(), 1), CURVE_POINTS)[:-1]
        shape = (min(len(self), MOST_CURVES), CURVE_POINTS)
        best, ends = np.full(shape, np.nan), np.zeros(CURVE_POINTS)
        sums, counts = np.zeros((2, 2, *shape))
        for rows in self.history():
            run = np.searchsorted(self.seeds, rows[0])
            _, episodes, highest, *averaged = rows[:, run < shape[0]]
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


def _read_history(path: Path) -> Iterator[Rows]:
    try:
        with path.open(encoding="utf-8") as file:
            titles = file.readline().strip().split(",")
            wanted = [titles.index(name) for name in ("seed", *_CURVE_COLUMNS)]
            while text := "".join(file.readlines(_BYTES_AT_ONCE)):
                # Twice, since neighbouring empty cells share a comma.
                text = text.replace(",,", ",nan,").replace(",,", ",nan,").replace(",\n", ",nan\n")
                yield np.loadtxt(io.StringIO(text), delimiter=",", usecols=wanted, ndmin=2).T
    except ValueError as error:
        raise SaneJaxError(f"{path} is damaged: {error}") from None
