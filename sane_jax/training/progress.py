"""The latest state and the history of an experiment's runs, in NumPy arrays."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from sane_jax import trees
from sane_jax.engine.jobs import Deferred
from sane_jax.training.experiment import Experiment
from sane_jax.training.run import Generation, Run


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

    def __init__(self, experiment: Experiment, state: Run | None = None) -> None:
        self.reset(experiment, state)

    def reset(self, experiment: Experiment, state: Run | None = None) -> None:
        """With a `state`, all of the runs have begun."""
        runs = experiment.runs
        self.experiment = experiment
        #: The `state` without the wait for a card's arrays, so only its scalars are current.
        self.figures: Run = state or trees.zeros(experiment.shapes.run, (runs,), np)
        self.begun: Bool[np.ndarray, " runs"] = np.full(runs, state is not None)
        self.finished: Bool[np.ndarray, " runs"] = np.zeros(runs, bool)
        self.diversity: Float[np.ndarray, " runs"] = np.full(
            runs, np.nan, self.figures.baseline.dtype
        )
        self._deferred: dict[bytes, tuple[Int[np.ndarray, " some"], Run]] = {}
        self.seconds = Seconds()
        self.history_chunks: list[History] = []

    @property
    def state(self) -> Run:
        for cohort, (runs, state) in list(self._deferred.items()):
            _copy(state, self.figures, runs)
            self._deferred.pop(cohort, None)
        return self.figures

    @property
    def is_new(self) -> bool:
        return not self.begun.any()

    def restore(
        self, runs: Int[np.ndarray, " some"], fresh: Run, rows: Int[np.ndarray, " some"]
    ) -> None:
        """Overwrite `rows` of a stack of `fresh` runs with such `runs` as have begun."""
        # Another thread calls this, so it leaves other cohorts' deferred arrays alone.
        begun = self.begun[runs]
        _copy(trees.take(self.figures, runs[begun]), fresh, rows[begun])

    def record(
        self,
        runs: Int[np.ndarray, " some"],
        state: Run,
        finished: Bool[np.ndarray, " some"],
        history: History,
    ) -> None:
        self._deferred.pop(runs.tobytes(), None)
        for new, old in zip(*map(jax.tree.leaves, (state, self.figures)), strict=True):
            if isinstance(new, Deferred):
                self._deferred[runs.tobytes()] = runs, state
            else:
                old[runs] = new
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


def named_leaves(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def rebuild(like: Any, leaves: dict[str, np.ndarray]) -> Any:
    """A stack of trees `like` one, from named leaves, or None if they don't fit."""
    wanted = named_leaves(like)
    found = {name: (leaf.shape[1:], leaf.dtype) for name, leaf in leaves.items()}
    if found != {name: (leaf.shape, leaf.dtype) for name, leaf in wanted.items()}:
        return None
    return jax.tree.unflatten(jax.tree.structure(like), [np.array(leaves[name]) for name in wanted])


def _copy(source: object, destination: object, rows: Int[np.ndarray, " some"]) -> None:
    for new, old in zip(jax.tree.leaves(source), jax.tree.leaves(destination), strict=True):
        old[rows] = new
