"""The one loop: ask the method, play, let the goal judge, and tell the method."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.component import Component
from sane_jax.engine.jobs import Batch, Outcomes
from sane_jax.protocols.algorithm import (
    Algorithm,
    Encoding,
    Genome,
    Proposal,
    SearchState,
    genome_shapes,
)
from sane_jax.protocols.task import Task
from sane_jax.training.contracts import check_proposal, check_state
from sane_jax.training.goals import Evaluated, Goal
from sane_jax.training.keys import Purpose, derive_key, episode_keys
from sane_jax.training.run import Generation, Run
from sane_jax.training.scores import Score, next_baseline


class Search(Component):
    """One seed's search, as a job for the engine.

    A batch starts with the trials of the goal's candidate, if it has any. Then come `goal.starts`
    episodes for each proposed genome.
    """

    algorithm: Algorithm
    task: Task
    encoding: Encoding
    goal: Goal
    seed: np.uint32
    max_episodes: np.int32
    max_steps: np.int32

    @property
    def ends_alone(self) -> bool:
        return self.goal.ends_alone

    @property
    def starts_per_genome(self) -> int:
        return math.gcd(self.goal.starts, self.goal.trials)

    def begin(self) -> Run:
        return self.begin_with(self.algorithm.init(self.encoding, self._key(Purpose.INIT, 0)))

    def begin_near(self, genome: Genome) -> Run:
        search = self.algorithm.init_from(self.encoding, genome, self._key(Purpose.INIT, 0))
        return self.begin_with(search)._replace(goal=self.goal.begin(genome, given=True))

    def begin_with(self, search: SearchState) -> Run:
        blank = trees.zeros(genome_shapes(self.encoding), ())
        zero, no, lowest = jnp.int32(0), jnp.array(False), Score.lowest()
        return Run(
            search=search,
            normalizer=self.encoding.policy.normalizer,
            generations=zero,
            episodes=zero,
            nan_episodes=zero,
            best_fitness=lowest.value,
            baseline=jnp.zeros(()),
            goal=self.goal.begin(blank, given=False),
            solved=no,
            champion=blank,
            champion_score=lowest.value,
            champion_rest=lowest.rest,
            champion_episode=jnp.zeros(2, jnp.uint32),
            validated=no,
        )

    def propose(self, run: Run) -> Batch:
        goal, proposal = self.goal, self.ask(run)
        genomes, starts, count = proposal.genomes, proposal.starts, trees.length(proposal.genomes)
        # Not NumPy, which would really allocate while a run that is too large is being measured.
        genome_index, start = jnp.indices((count, goal.starts), jnp.int32).reshape(2, -1)
        in_use = jnp.ones(len(start), bool) if starts is None else start < starts[genome_index]
        step_limits = jnp.where(in_use, self.max_steps, 0)
        numbers = goal.start_numbers(count).ravel()
        keys = episode_keys(self._key(Purpose.EPISODES, run.generations), numbers)

        if trials := goal.trials:
            trial_keys = episode_keys(self._key(Purpose.VALIDATION, 0), np.arange(trials))
            genomes = trees.concatenate([genomes, trees.take(run.goal.candidate.genome, None)])
            genome_index = jnp.concatenate([jnp.full(trials, count, jnp.int32), genome_index])
            keys = jnp.concatenate([trial_keys, keys])
            step_limits = jnp.concatenate([goal.trial_limits(run), step_limits])

        # Generations are whole or not played at all, so a larger budget only extends a run.
        affordable = jnp.sum(step_limits > 0) <= self.max_episodes - run.episodes
        return Batch(
            policy=self.encoding.policy.replace(normalizer=run.normalizer),
            genomes=genomes,
            genome_index=genome_index,
            keys=keys,
            step_limits=jnp.where(affordable & ~goal.is_over(run), step_limits, 0),
            learning=jnp.arange(len(keys)) >= trials,
            decisive=goal.decisive(len(keys)),
            plan=(proposal.plan, starts),
        )

    def conclude(self, run: Run, batch: Batch, outcomes: Outcomes) -> tuple[Run, Generation]:
        evaluated, proposal = self._evaluate(batch, outcomes)
        fitness = evaluated.fitness.value
        scored = jnp.isfinite(fitness)
        record = Generation(
            generation=run.generations + 1,
            episodes=run.episodes + outcomes.counted.sum(dtype=jnp.int32),
            steps=jnp.sum(outcomes.steps, where=outcomes.counted, dtype=float),
            best_fitness=jnp.where(scored.any(), fitness.max(), jnp.nan),
            mean_fitness=jnp.mean(fitness, where=scored),
            diversity=self.algorithm.diversity(self.encoding, run.search),
        )

        run = self.goal.judge(run, evaluated, self.task)
        search, baseline = lax.cond(
            self.goal.is_over(run),
            lambda: (run.search, run.baseline),
            lambda: self.tell(run, proposal, evaluated.fitness),
        )
        nans = jnp.sum(outcomes.counted & jnp.isinf(outcomes.fitness), dtype=jnp.int32)
        run = run._replace(
            search=search,
            baseline=baseline,
            generations=record.generation,
            episodes=record.episodes,
            nan_episodes=run.nan_episodes + nans,
            best_fitness=jnp.maximum(run.best_fitness, fitness.max()),
        )
        prefer = functools.partial(self.algorithm.nominate, self.encoding, search)
        return run._replace(goal=self.goal.nominate(run, evaluated, prefer)), record

    def ask(self, run: Run) -> Proposal:
        key = self._key(Purpose.ASK, run.generations)
        proposal = self.algorithm.ask(self.encoding, run.search, key)
        check_proposal(self.algorithm, self.encoding, proposal)
        return proposal

    def tell(self, run: Run, proposal: Proposal, fitness: Score) -> tuple[SearchState, Array]:
        """The method's next state, and the baseline from which it now measures fitness."""
        baseline = next_baseline(run.baseline, fitness, run.best_fitness)
        search = self.algorithm.shift_fitness(run.search, run.baseline - baseline)
        key = self._key(Purpose.TELL, run.generations)
        search = self.algorithm.tell(self.encoding, search, proposal, fitness.above(baseline), key)
        check_state(self.algorithm, run.search, search)
        return search, baseline

    def _key(self, purpose: Purpose, generation: Int[Array, ""] | int) -> PRNGKeyArray:
        return derive_key(self.seed, purpose, generation)

    def _evaluate(self, batch: Batch, outcomes: Outcomes) -> tuple[Evaluated, Proposal]:
        """The batch as the goal sees it, and as the method does."""
        trials, starts = self.goal.trials, self.goal.starts
        episodes, keys = jax.tree.map(
            lambda leaf: leaf[trials:].reshape(
                (len(leaf) - trials) // starts, starts, *leaf.shape[1:]
            ),
            (outcomes, batch.keys),
        )
        genomes = jax.vmap(self.encoding.inherit)(
            trees.take(batch.genomes, slice(len(keys))), trees.take(episodes.memory, np.s_[:, 0])
        )
        comparable = self.goal.comparable(episodes)
        evaluated = Evaluated(
            genomes,
            Score(episodes.fitness, episodes.fitness_rest).mean(comparable),
            episodes.succeeded & episodes.counted,
            keys,
            *trees.take((outcomes, batch.keys), slice(trials)),
        )
        metrics = jax.tree.map(lambda each: each.mean(axis=1, where=comparable), episodes.metrics)
        plan, own_starts = batch.plan
        return evaluated, Proposal(genomes, plan, own_starts, metrics)
