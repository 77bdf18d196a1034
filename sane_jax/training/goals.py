"""What a search is for. A goal picks the episodes' starts, the champion, and when to stop.

A goal may hold a *candidate* for champion, which plays its *trials* with learning off at the head
of the next generation's batch.
"""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from sane_jax import trees
from sane_jax.component import Component
from sane_jax.engine.jobs import Outcomes
from sane_jax.protocols.algorithm import Genome, Genomes
from sane_jax.protocols.task import Task
from sane_jax.training.run import Run
from sane_jax.training.scores import Score

SEARCH_PER_VALIDATION = 4  # episodes of search for each one spent on picking the champion


class Evaluated(NamedTuple):
    """One generation, once its episodes have been played."""

    genomes: Genomes  # as their first episodes left them
    fitness: Score  # each genome's mean
    succeeded: Bool[Array, "genomes starts"]
    keys: UInt32[Array, "genomes starts 2"]
    trials: Outcomes
    trial_keys: UInt32[Array, "trials 2"]

    def challenger(self, run: Run, index: Int[Array, ""], start: Int[Array, ""] | int = 0) -> Run:
        """The run with one of these genomes as its champion."""
        genome, score = trees.take((self.genomes, self.fitness), index)
        return run.with_champion(genome, score, self.keys[index, start])

    def keep_best(self, run: Run, allowed: Bool[Array, ""]) -> Run:
        challenger = self.challenger(run, self.fitness.argmax())
        return trees.select(allowed & challenger.to_beat.exceeds(run.to_beat), challenger, run)


class Candidate(NamedTuple):
    genome: Genome
    pending: Bool[Array, ""]  # whether the next generation plays its trials


class Goal(Component, abc.ABC):
    """Subclasses keep their state in `Run.goal`, with a `candidate` if they have trials."""

    name: ClassVar[str]
    #: Whether a run tends to end in one long episode, for the engine.
    ends_alone: ClassVar[bool] = False

    starts: int  # episodes for each genome in a generation
    trials: int = 0
    trial_steps: np.int32 = np.int32(0)
    stop_at_success: np.bool_ = np.False_

    def begin(self, genome: Genome, given: bool) -> Any:
        """Its first state. The genome is a blank one, unless the user has `given` it to refine."""
        return ()

    def start_numbers(self, genomes: int) -> Int[Array, "genomes starts"]:
        """Episodes with the same number have the same start. By default, no two do."""
        return jnp.arange(genomes * self.starts).reshape(genomes, self.starts)

    def trial_limits(self, run: Run) -> Int[Array, " trials"]:
        """The most steps in each trial of the next generation. 0 leaves it out."""
        return jnp.full(self.trials, jnp.where(run.goal.candidate.pending, self.trial_steps, 0))

    def decisive(self, slots: int) -> Bool[Array, " slots"]:
        """The episodes of a batch whose success makes all later ones needless."""
        return jnp.zeros(slots, bool)

    def is_over(self, run: Run) -> Bool[Array, ""]:
        return run.solved & self.stop_at_success

    def comparable(self, episodes: Outcomes) -> Bool[Array, "genomes starts"]:
        """The episodes over which a genome's mean is taken."""
        return episodes.counted

    @abc.abstractmethod
    def judge(self, run: Run, evaluated: Evaluated, task: Task) -> Run:
        """The run with its champion and `solved` brought up to date, before the method is told."""

    def nominate(self, run: Run, evaluated: Evaluated, prefer: Callable[[Genome], Genome]) -> Any:
        """Its next state. `prefer` gives the method's choice in place of the best genome."""
        return run.goal

    def verdict(
        self,
        runs: Run,
        task: Task,
        test_return: Float[np.ndarray, " runs"],
        generalization: Float[np.ndarray, " runs"],
    ) -> Bool[np.ndarray, " runs"]:
        """Which of the finished runs are solved, given their champions' tests."""
        return np.array(runs.solved)


class FirstSuccess(Goal):
    """The first genome to succeed is the champion. Until then, the fittest is."""

    name = "first_success"
    ends_alone = True

    def decisive(self, slots: int) -> Bool[Array, " slots"]:
        return jnp.full(slots, self.stop_at_success)

    def judge(self, run: Run, evaluated: Evaluated, task: Task) -> Run:
        solves = evaluated.succeeded.any()
        index, start = jnp.divmod(evaluated.succeeded.argmax(), self.starts)
        index = jnp.where(solves, index, evaluated.fitness.argmax())
        challenger = evaluated.challenger(run, index, start)._replace(solved=solves)
        wins = ~run.solved & (solves | challenger.to_beat.exceeds(run.to_beat))
        return trees.select(wins, challenger, run)


class Confirmation(NamedTuple):
    candidate: Candidate


class ConfirmedSuccess(FirstSuccess):
    """A generation's best genome, if it succeeded, must succeed again in one longer trial."""

    trials: int = 1

    def begin(self, genome: Genome, given: bool) -> Confirmation:
        return Confirmation(Candidate(genome, jnp.array(False)))

    def decisive(self, slots: int) -> Bool[Array, " slots"]:
        return (jnp.arange(slots) == 0) & self.stop_at_success

    def judge(self, run: Run, evaluated: Evaluated, task: Task) -> Run:
        trial = trees.take(evaluated.trials, 0)
        score = Score(trial.fitness, trial.fitness_rest)
        confirmed = run.with_champion(run.goal.candidate.genome, score, evaluated.trial_keys[0])
        solves = trial.counted & trial.succeeded & ~run.solved
        otherwise = evaluated.keep_best(run, ~run.solved)
        return trees.select(solves, confirmed._replace(solved=solves), otherwise)

    def nominate(
        self, run: Run, evaluated: Evaluated, prefer: Callable[[Genome], Genome]
    ) -> Confirmation:
        best = evaluated.fitness.argmax()
        genome = trees.take(evaluated.genomes, best)
        return Confirmation(Candidate(genome, evaluated.succeeded[best].any()))


class Refining(NamedTuple):
    candidate: Candidate
    unplayed: Bool[Array, ""]  # whether the candidate is still the genome that the user gave


class Refinement(Goal):
    """A search for a first success, which the genome that the user gave enters first.

    Methods sample only near that genome, so without these trials the run could end below it.
    """

    name = FirstSuccess.name
    ends_alone = True

    inner: FirstSuccess

    @classmethod
    def of(cls, inner: FirstSuccess, max_steps: np.int32) -> Self:
        return cls(
            inner=inner,
            starts=inner.starts,
            trials=inner.trials + inner.starts,
            trial_steps=max_steps,
            stop_at_success=inner.stop_at_success,
        )

    def begin(self, genome: Genome, given: bool) -> Refining:
        return Refining(Candidate(genome, jnp.array(given)), jnp.array(given))

    def trial_limits(self, run: Run) -> Int[Array, " trials"]:
        own = jnp.full(self.starts, jnp.where(run.goal.unplayed, self.trial_steps, 0))
        return jnp.concatenate([self.inner.trial_limits(run), own])

    def decisive(self, slots: int) -> Bool[Array, " slots"]:
        return self.inner.decisive(slots)

    def judge(self, run: Run, evaluated: Evaluated, task: Task) -> Run:
        trials = evaluated.trials, evaluated.trial_keys
        own, keys = trees.take(trials, np.s_[None, self.inner.trials :])
        given = evaluated._replace(
            genomes=trees.take(run.goal.candidate.genome, None),
            fitness=Score(own.fitness, own.fitness_rest).mean(own.counted),
            succeeded=own.succeeded & own.counted,
            keys=keys,
        )
        run = self.inner.judge(run, given, task)
        # The loop's record covers only the method's genomes, which may never get to play.
        record = jnp.where(run.goal.unplayed, run.champion_score, run.best_fitness)
        return self.inner.judge(run._replace(best_fitness=record), evaluated, task)

    def nominate(
        self, run: Run, evaluated: Evaluated, prefer: Callable[[Genome], Genome]
    ) -> Refining:
        return Refining(self.inner.nominate(run, evaluated, prefer).candidate, jnp.array(False))


class Validation(NamedTuple):
    candidate: Candidate
    nominated_at: Int[Array, ""]  # in episodes
    champion_nans: Int[Array, ""]  # validation episodes in which the champion had no finite score


class Robust(Goal):
    """Genomes meet the same starts, and the champion is picked on fixed validation starts."""

    name = "robust"

    def begin(self, genome: Genome, given: bool) -> Validation:
        return Validation(Candidate(genome, jnp.array(given)), jnp.int32(0), jnp.int32(0))

    def start_numbers(self, genomes: int) -> Int[Array, "genomes starts"]:
        return jnp.broadcast_to(jnp.arange(self.starts), (genomes, self.starts))

    def comparable(self, episodes: Outcomes) -> Bool[Array, "genomes starts"]:
        """A start that gives NaN to several genomes and a score to none says nothing of them."""
        scored = episodes.counted & jnp.isfinite(episodes.fitness)
        spoilt = (episodes.counted.sum(axis=0) > 1) & ~scored.any(axis=0)
        return episodes.counted & ~spoilt[None]

    def judge(self, run: Run, evaluated: Evaluated, task: Task) -> Run:
        """Fewer NaNs beat a higher score. Of two equals, the later is the better trained."""
        trials, candidate = evaluated.trials, run.goal.candidate
        scored = jnp.isfinite(trials.fitness)
        nans = jnp.sum(~scored, dtype=jnp.int32)
        score = Score(trials.fitness, trials.fitness_rest).mean(scored)
        mean_return = jnp.mean(trials.total_reward, where=scored)
        validated = run.with_champion(candidate.genome, score, evaluated.trial_keys[0])._replace(
            goal=run.goal._replace(champion_nans=nans),
            solved=_passes(task, mean_return, trials.succeeded.mean()),
            validated=jnp.array(True),
        )
        kept_nans = run.goal.champion_nans
        as_good = jnp.where(nans == kept_nans, ~run.to_beat.exceeds(score), nans < kept_nans)
        wins = candidate.pending & (2 * nans < self.trials) & (~run.validated | as_good)
        return trees.select(wins, validated, evaluated.keep_best(run, ~run.validated))

    def nominate(
        self, run: Run, evaluated: Evaluated, prefer: Callable[[Genome], Genome]
    ) -> Validation:
        due = run.episodes - run.goal.nominated_at >= (1 + SEARCH_PER_VALIDATION) * self.trials
        genome = prefer(trees.take(evaluated.genomes, evaluated.fitness.argmax()))
        nominated_at = jnp.where(due, run.episodes, run.goal.nominated_at)
        return run.goal._replace(candidate=Candidate(genome, due), nominated_at=nominated_at)

    def verdict(
        self,
        runs: Run,
        task: Task,
        test_return: Float[np.ndarray, " runs"],
        generalization: Float[np.ndarray, " runs"],
    ) -> Bool[np.ndarray, " runs"]:
        """The test decides for a champion that was never validated, and for a target return,
        which the best of many validations would flatter."""
        rounded = test_return.astype(runs.champion_score.dtype)  # as a task's own comparison is
        by_test = ~runs.validated | (task.target_return is not None)
        return np.where(by_test, _passes(task, rounded, generalization), runs.solved)


def _passes(task: Task, mean_return: Any, share_of_successes: Any) -> Any:
    target = task.target_return
    return share_of_successes > 0.5 if target is None else mean_return >= target
