"""An experiment's runs as the host last heard of them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from sane_jax import trees
from sane_jax.errors import SettingError
from sane_jax.protocols.algorithm import SearchState
from sane_jax.training.experiment import Experiment
from sane_jax.training.loop import Generation, Run


class History(NamedTuple):
    """One entry for each generation of each run."""

    run: Int[np.ndarray, " rows"]
    generations: Generation


class Seconds(NamedTuple):
    """Wall time, for all the experiments that shared the device batch, and over all resumes."""

    compile: float = 0.0
    search: float = 0.0
    total: float = 0.0


class Progress:
    """Holds all that is needed to go on: a run that has `begun` continues from its `state`."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.state: Run = trees.zeros(experiment.shapes.run, (experiment.runs,), np)
        self.begun: Bool[np.ndarray, " runs"] = np.zeros(experiment.runs, bool)
        self.finished: Bool[np.ndarray, " runs"] = np.zeros(experiment.runs, bool)
        self.diversity: Float[np.ndarray, " runs"] = np.full(experiment.runs, np.nan, np.float32)
        self.seconds = Seconds()
        self.history_chunks: list[History] = []
        self.first_populations: SearchState | None = None

    @property
    def is_new(self) -> bool:
        return self.first_populations is None and not self.begun.any()

    def start_from(self, populations: SearchState) -> None:
        """Have the runs start from earlier runs' search states, taken in turn."""

        def outline(tree: SearchState) -> object:
            return jax.tree.structure(tree), [(x.shape[1:], x.dtype) for x in jax.tree.leaves(tree)]

        if outline(populations) != outline(self.state.search):
            problem = "holds another kind or size of population. Keep its algo settings."
            raise SettingError("init_from", problem)
        turns = np.arange(self.experiment.runs) % trees.length(populations)
        self.first_populations = trees.take(populations, turns)

    def restore(
        self, runs: Int[np.ndarray, " some"], fresh: Run, places: Int[np.ndarray, " some"]
    ) -> None:
        """Overwrite `places` of a stack of `fresh` runs with what is known of these `runs`."""
        if self.first_populations is not None:
            _copy(trees.take(self.first_populations, runs), fresh.search, places)
        begun = self.begun[runs]
        _copy(trees.take(self.state, runs[begun]), fresh, places[begun])

    def record(
        self,
        runs: Int[np.ndarray, " some"],
        state: Run,
        finished: Bool[np.ndarray, " some"],
        history: History,
    ) -> None:
        _copy(state, self.state, runs)
        self.begun[runs], self.finished[runs] = True, finished
        self.diversity[history.run] = history.generations.diversity  # a run's last row wins
        if len(history.run) or not self.history_chunks:
            self.history_chunks.append(history)

    def history_parts(self) -> Iterator[History]:
        """Consecutive parts of the history, in order of run, then of generation."""
        yield in_order(self.history_chunks)


def join(chunks: Iterable[History]) -> History:
    return jax.tree.map(lambda *columns: np.concatenate(columns), *chunks)


def in_order(chunks: Iterable[History]) -> History:
    joined = join(chunks)
    return trees.take(joined, np.argsort(joined.run, kind="stable"))


def _copy(source: object, destination: object, places: Int[np.ndarray, " some"]) -> None:
    for new, old in zip(jax.tree.leaves(source), jax.tree.leaves(destination), strict=True):
        old[places] = new
