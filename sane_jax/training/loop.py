"""The one loop. It alone owns the counters, the stop rule and the champion."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from sane_jax import trees
from sane_jax.component import Component
from sane_jax.engine.jobs import Batch, Outcomes
from sane_jax.protocols.algorithm import Algorithm, Encoding, Genome, Proposal, SearchState
from sane_jax.protocols.task import Task
from sane_jax.training.keys import Purpose, derive_key, episode_keys

SEARCH_PER_VALIDATION = 4  # episodes of search for each one spent on picking the champion


class Run(NamedTuple):
    """All there is to know about a run between two generations."""

    search: SearchState
    generations: Int[Array, ""]
    episodes: Int[Array, ""]
    nan_episodes: Int[Array, ""]
    solved: Bool[Array, ""]
    best_fitness: Float[Array, ""]
    champion: Genome
    champion_score: Float[Array, ""]  # -inf while there is no champion
    champion_episode: UInt32[Array, " 2"]  # the key of the episode that earned its place
    validated: Bool[Array, ""]  # whether the champion was picked on the validation starts
    nominee: Genome  # tried in the next generation, if `nominated`
    nominated: Bool[Array, ""]
    last_nomination: Int[Array, ""]  # in episodes


class Generation(NamedTuple):
    """A row of a run's history."""

    generation: Int[Array, ""]
    episodes: Int[Array, ""]  # so far
    steps: Float[Array, ""]  # in this generation
    best_fitness: Float[Array, ""]
    mean_fitness: Float[Array, ""]
    diversity: Float[Array, ""]


class Search(Component):
    """One seed's search, as a job for the engine.

    A batch starts with the trials of the last generation's nominee, if the goal has any: under
    goal=robust these are the validation starts, and otherwise the task's confirming episode.
    Then come `starts` episodes for each proposed genome.
    """

    algorithm: Algorithm
    task: Task
    encoding: Encoding
    robust: bool
    starts: int
    nominee_trials: int
    seed: np.uint32
    max_episodes: np.int32
    max_steps: np.int32
    trial_steps: np.int32
    stop_at_success: np.bool_

    @property
    def ends_alone(self) -> bool:
        return not self.robust

    def begin(self) -> Run:
        key = self._key(Purpose.INIT, 0)
        genome = jax.eval_shape(lambda: trees.take(self.encoding.sample(key, 1), 0))
        blank = jax.tree.map(jnp.zeros_like, genome)
        zero, no, lowest = jnp.int32(0), jnp.array(False), jnp.float32(-jnp.inf)
        return Run(
            search=self.algorithm.init(self.encoding, key),
            generations=zero,
            episodes=zero,
            nan_episodes=zero,
            solved=no,
            best_fitness=lowest,
            champion=blank,
            champion_score=lowest,
            champion_episode=jnp.zeros(2, jnp.uint32),
            validated=no,
            nominee=blank,
            nominated=no,
            last_nomination=zero,
        )

    def propose(self, run: Run) -> Batch:
        genomes, plan, starts, _ = self.algorithm.ask(
            self.encoding, run.search, self._key(Purpose.ASK, run.generations)
        )
        count, trials = trees.length(genomes), self.nominee_trials
        # Not NumPy, which would really allocate while a run that is too large is being measured.
        genome_index, start = jnp.indices((count, self.starts)).reshape(2, -1)
        in_use = jnp.ones(len(start), bool) if starts is None else start < starts[genome_index]
        step_limits = jnp.where(in_use, self.max_steps, 0)
        # Under goal=robust, the genomes of a generation all meet the same starts.
        numbers = start if self.robust else jnp.arange(len(start))
        keys = episode_keys(self._key(Purpose.EPISODES, run.generations), numbers)

        if trials:
            trial_limits = jnp.full(trials, jnp.where(run.nominated, self.trial_steps, 0))
            trial_keys = episode_keys(self._key(Purpose.VALIDATION, 0), np.arange(trials))
            genomes = trees.concatenate([genomes, trees.take(run.nominee, None)])
            genome_index = jnp.concatenate([jnp.full(trials, count), genome_index])
            keys = jnp.concatenate([trial_keys, keys])
            step_limits = jnp.concatenate([trial_limits, step_limits])

        # Generations are whole or not played at all, so a larger budget only extends a run.
        affordable = jnp.sum(step_limits > 0) <= self.max_episodes - run.episodes
        wanted = affordable & ~(run.solved & self.stop_at_success)
        is_trial = jnp.arange(len(genome_index)) < trials
        return Batch(
            genomes=genomes,
            genome_index=genome_index,
            keys=keys,
            step_limits=jnp.where(wanted, step_limits, 0),
            learning=~is_trial,
            decisive=self._can_solve(len(genome_index)) & self.stop_at_success,
            plan=(plan, starts),
        )

    def conclude(self, run: Run, batch: Batch, outcomes: Outcomes) -> tuple[Run, Generation]:
        proposal, fitness, succeeded = self._score(batch, outcomes)
        episodes = run.episodes + outcomes.counted.sum()
        scored = jnp.isfinite(fitness)
        record = Generation(
            generation=run.generations + 1,
            episodes=episodes,
            steps=jnp.sum(outcomes.steps, where=outcomes.counted, dtype=jnp.float32),
            best_fitness=jnp.where(scored.any(), fitness.max(), jnp.nan),
            mean_fitness=jnp.mean(fitness, where=scored),
            diversity=self.algorithm.diversity(self.encoding, run.search),
        )

        run = self._crown(run, batch, outcomes, proposal, fitness)
        key = self._key(Purpose.TELL, run.generations)
        search = lax.cond(
            run.solved & self.stop_at_success,
            lambda: run.search,
            lambda: self.algorithm.tell(self.encoding, run.search, proposal, fitness, key),
        )
        run = run._replace(
            search=search,
            generations=record.generation,
            episodes=episodes,
            nan_episodes=run.nan_episodes + jnp.sum(outcomes.counted & jnp.isinf(outcomes.fitness)),
            best_fitness=jnp.maximum(run.best_fitness, fitness.max()),
        )
        if self.nominee_trials:
            run = self._nominate(run, proposal, fitness, succeeded)
        return run, record

    def _key(self, purpose: Purpose, generation: Int[Array, ""] | int) -> PRNGKeyArray:
        return derive_key(self.seed, purpose, generation)

    def _can_solve(self, slots: int) -> Bool[Array, " slots"]:
        """The slots in which one success solves the task."""
        return (jnp.arange(slots) < (self.nominee_trials or slots)) & (not self.robust)

    def _score(
        self, batch: Batch, outcomes: Outcomes
    ) -> tuple[Proposal, Float[Array, " genomes"], Bool[Array, " genomes"]]:
        """The genomes as their first episodes left them, their means, and which ever succeeded."""
        grid = jax.tree.map(
            lambda leaf: leaf[self.nominee_trials :].reshape(-1, self.starts, *leaf.shape[1:]),
            outcomes,
        )
        played = grid.counted.sum(axis=1)
        total = jnp.sum(grid.fitness, axis=1, where=grid.counted)
        genomes = jax.vmap(self.encoding.inherit)(
            trees.take(batch.genomes, slice(len(played))), trees.take(grid.memory, np.s_[:, 0])
        )
        fitness = jnp.where(played > 0, total / played, -jnp.inf)
        return Proposal(genomes, *batch.plan), fitness, (grid.succeeded & grid.counted).any(axis=1)

    def _crown(
        self,
        run: Run,
        batch: Batch,
        outcomes: Outcomes,
        proposal: Proposal,
        fitness: Float[Array, " genomes"],
    ) -> Run:
        """The first success beats all else, and a validated score beats a training score."""
        trials = self.nominee_trials

        def challenge(run: Run, wins: Array, genome: Genome, score: Array, slot: Array) -> Run:
            challenger = run._replace(
                champion=genome,
                champion_score=score,
                champion_episode=batch.keys[slot],
            )
            return trees.select(wins, challenger, run)

        successes = outcomes.counted & outcomes.succeeded & self._can_solve(len(batch.keys))
        solves = successes.any() & ~run.solved
        best = fitness.argmax()
        if not trials:
            best = jnp.where(solves, successes.argmax() // self.starts, best)
        wins = solves | (~run.solved & ~run.validated & (fitness[best] > run.champion_score))
        slot = jnp.where(solves, successes.argmax(), trials + best * self.starts)
        run = challenge(run, wins, trees.take(proposal.genomes, best), fitness[best], slot)
        run = run._replace(solved=run.solved | solves)
        if not trials:
            return run

        score, wins = outcomes.fitness[:trials].mean(), solves
        if self.robust:
            # Once the validation starts are all passed, later nominees are the better trained.
            as_good = ~run.validated | (score >= run.champion_score)
            wins = run.nominated & jnp.isfinite(score) & as_good
            solved = jnp.where(wins, 2 * outcomes.succeeded[:trials].sum() > trials, run.solved)
            run = run._replace(solved=solved, validated=run.validated | wins)
        return challenge(run, wins, run.nominee, score, jnp.int32(0))

    def _nominate(
        self,
        run: Run,
        proposal: Proposal,
        fitness: Float[Array, " genomes"],
        succeeded: Bool[Array, " genomes"],
    ) -> Run:
        nominee = trees.take(proposal.genomes, fitness.argmax())
        if not self.robust:
            return run._replace(nominee=nominee, nominated=succeeded[fitness.argmax()])
        interval = (1 + SEARCH_PER_VALIDATION) * self.nominee_trials
        due = run.episodes - run.last_nomination >= interval
        return run._replace(
            nominee=self.algorithm.nominate(self.encoding, run.search, nominee),
            nominated=due,
            last_nomination=jnp.where(due, run.episodes, run.last_nomination),
        )
