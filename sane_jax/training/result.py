"""What training returns, and what a run's folder holds."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from sane_jax import trees
from sane_jax.errors import SaneJaxError
from sane_jax.normalizer import Normalizer
from sane_jax.protocols.algorithm import Encoding, Genomes
from sane_jax.protocols.task import Interface
from sane_jax.training.assessment import Scores
from sane_jax.training.controller import Controller
from sane_jax.training.experiment import Experiment
from sane_jax.training.progress import History, Progress, Seconds, join
from sane_jax.training.run import Run

_POPULATION_BYTES = 2**18


class Champions(NamedTuple):
    """Arrays have one entry for each run that has a champion."""

    encoding: Encoding
    interface: Interface | None
    genomes: Genomes
    normalizers: Normalizer | None
    seeds: Int[np.ndarray, " champions"]
    episode_keys: UInt32[np.ndarray, "champions 2"]
    #: Evenly spaced members of the best run's last population, for its report.
    population: Genomes | None

    def controller(self, index: int) -> Controller:
        genome, normalizer = trees.take((self.genomes, self.normalizers), index)
        encoding = self.encoding.with_normalizer(normalizer)
        return Controller(encoding, genome, int(self.seeds[index]), self.interface)


@dataclasses.dataclass(frozen=True, repr=False)
class Result:
    """Arrays have one entry for each run. NaN marks a figure that doesn't apply."""

    #: As they ran, with the task's defaults filled in, by the command line's keys.
    settings: Mapping[str, Any]
    seeds: Int[np.ndarray, " runs"]
    solved: Bool[np.ndarray, " runs"]
    #: Every episode that steered the search, up to and including the success that ended it.
    episodes: Int[np.ndarray, " runs"]
    generations: Int[np.ndarray, " runs"]
    #: Episodes whose fitness was NaN or infinite.
    nan_episodes: Int[np.ndarray, " runs"]
    best_fitness: Float[np.ndarray, " runs"]
    diversity: Float[np.ndarray, " runs"]  # of the last population that was evaluated
    # The champions' tests, as in Scores.
    test_fitness: Float[np.ndarray, " runs"]
    test_return: Float[np.ndarray, " runs"]
    generalization: Float[np.ndarray, " runs"]
    test_nan_episodes: Int[np.ndarray, " runs"]
    metrics: dict[str, Float[np.ndarray, " runs"]]
    device: str
    path: str  # how the engine played the episodes
    seconds: Seconds
    history_parts: Callable[[], Iterator[History]]  # a long history can stay on disk
    #: The training that led to it, or what reads the champions of a saved one.
    origin: Progress | Callable[[], Champions]

    @classmethod
    def of(cls, progress: Progress, scores: Scores, device: str, path: str) -> "Result":
        experiment, state = progress.experiment, progress.state
        tested = np.isfinite(state.champion_score)
        scores = jax.tree.map(
            lambda each: np.where(tested, each, np.nan if each.dtype.kind == "f" else 0), scores
        )
        solved = experiment.search.goal.verdict(
            state, experiment.tested_task, scores.test_return, scores.generalization
        )
        return cls(
            settings=experiment.settings | experiment.inherited_settings,
            seeds=experiment.seeds,
            solved=solved,
            episodes=np.asarray(state.episodes, np.int64),
            generations=np.asarray(state.generations, np.int64),
            nan_episodes=np.asarray(state.nan_episodes, np.int64),
            best_fitness=np.where(np.isfinite(state.best_fitness), state.best_fitness, np.nan),
            diversity=progress.diversity,
            **scores._asdict(),
            device=device,
            path=path,
            seconds=progress.seconds,
            history_parts=progress.history_parts,
            origin=progress,
        )

    @property
    def experiment(self) -> Experiment:
        return self._progress().experiment

    @property
    def state(self) -> Run:
        """The runs as they ended."""
        return self._progress().state

    @functools.cached_property
    def history(self) -> History:
        """In order of run, then of generation."""
        return join(self.history_parts())

    @property
    def seeks_success(self) -> bool:
        return self.settings["goal"] == "first_success"

    @property
    def stops_at_success(self) -> bool:
        """If not, `episodes` is the budget that was spent."""
        return self.settings["stop_at_success"] and self.can_succeed

    @property
    def can_succeed(self) -> bool:
        """False on a task with no notion of success."""
        return bool(self.solved.any() or np.isfinite(self.generalization).any())

    @property
    def episodes_to_success(self) -> Float[np.ndarray, " runs"]:
        return np.where(self.solved & self.stops_at_success, self.episodes, np.nan)

    @property
    def score_name(self) -> str:
        """What champions are ranked by. Format version 1 saved only the return."""
        unsaved = np.isnan(self.test_fitness).all() and not np.isnan(self.test_return).all()
        return "test_return" if unsaved else "test_fitness"

    @property
    def scores(self) -> Float[np.ndarray, " runs"]:
        return getattr(self, self.score_name)

    @property
    def best_run(self) -> int:
        """The first with the highest `test_fitness`: among the solved, under goal=first_success."""
        scores = np.where(np.isnan(self.scores), -np.inf, self.scores)
        unsolved = ~self.solved & self.seeks_success
        return int(np.lexsort((np.isnan(self.best_fitness), -scores, unsolved))[0])

    @property
    def has_champion(self) -> Bool[np.ndarray, " runs"]:
        return np.isin(self.seeds, self.champions.seeds)

    def champion(self, run: int = 0) -> Controller:
        """The very policy that succeeded or, failing that, the best one found."""
        [found] = np.nonzero(self.champions.seeds == self.seeds[run])
        if not len(found):
            raise SaneJaxError(f"Run {run} has no champion: none of its fitness values was finite.")
        return self.champions.controller(found[0])

    @functools.cached_property
    def champions(self) -> Champions:
        if not isinstance(self.origin, Progress):
            return self.origin()
        state, search = self.state, self.experiment.search
        members = search.algorithm.kept_genomes(
            search.encoding, trees.take(state.search, self.best_run)
        )
        spacing = 1 + trees.count_bytes(members) // _POPULATION_BYTES
        if spacing > 1 and spacing > trees.length(members):
            members = None
        each_run: Any = state.champion, state.normalizer, self.seeds, state.champion_episode
        genomes, normalizers, seeds, keys = trees.take(each_run, np.isfinite(state.champion_score))
        interface, sample = Interface.of(search.task), trees.take(members, np.s_[::spacing])
        return Champions(search.encoding, interface, genomes, normalizers, seeds, keys, sample)

    def _progress(self) -> Progress:
        if not isinstance(self.origin, Progress):
            raise SaneJaxError("A loaded result holds settings, but no experiment or population.")
        return self.origin

    def __repr__(self) -> str:
        if self.can_succeed:
            return f"<Result: {self.solved.sum()} of {len(self.seeds)} runs solved>"
        return f"<Result: best {self.score_name} {self.scores[self.best_run]:.6g}>"
