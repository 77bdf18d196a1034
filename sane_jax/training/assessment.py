"""Testing champions on fresh episodes, with learning off."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sane_jax import trees
from sane_jax.component import Component, setting
from sane_jax.engine.afresh import unchanging_code
from sane_jax.engine.backends.devices import find_devices
from sane_jax.engine.jobs import Batch, Outcomes, Runner
from sane_jax.engine.runners import runner_for
from sane_jax.engine.tracing import stack_jobs, trace_job
from sane_jax.errors import SettingError
from sane_jax.normalizer import Normalizer
from sane_jax.protocols.algorithm import Encoding, Genome
from sane_jax.protocols.task import Task
from sane_jax.training.checks import check_before_use
from sane_jax.training.controller import Controller, fitted
from sane_jax.training.keys import Purpose, derive_key, episode_keys
from sane_jax.training.scores import Score


class Scores(NamedTuple):
    """One entry for each champion.

    The means leave out episodes with no finite fitness, and are NaN unless most have one.
    """

    test_fitness: Float[np.ndarray, " champions"]
    test_return: Float[np.ndarray, " champions"]
    #: The share of successes, or NaN on a task with no such notion.
    generalization: Float[np.ndarray, " champions"]
    test_nan_episodes: Int[np.ndarray, " champions"]
    metrics: dict[str, Float[np.ndarray, " champions"]]


def length_of_test(task: Task, max_steps: int | None = None) -> int:
    """The steps in a test episode, for champions that were trained for `max_steps`."""
    return int(task.test_steps or max_steps or task.default_max_steps)


class Assessment(Component):
    """One champion's test, as a job for the engine. Its state is a flag, set once it is over."""

    task: Task
    encoding: Encoding
    genome: Genome
    normalizer: Normalizer | None = None  # in place of the encoding's
    seed: np.uint32
    max_steps: np.int32
    episodes: int | None = setting(default=None, minimum=1, maximum=1_000_000)

    ends_alone = False

    @property
    def count(self) -> int:
        return self.episodes or self.task.test_episodes

    @property
    def starts_per_genome(self) -> int:
        return self.count

    def begin(self) -> Bool[Array, ""]:
        return jnp.array(False)

    def propose(self, run: Bool[Array, ""]) -> Batch:
        numbers = np.arange(self.count)
        never = jnp.zeros(self.count, bool)
        policy = self.encoding.policy
        return Batch(
            policy=policy.replace(normalizer=self.normalizer) if self.normalizer else policy,
            genomes=trees.take(self.genome, None),
            genome_index=jnp.zeros(self.count, jnp.int32),
            keys=episode_keys(derive_key(self.seed, Purpose.TEST, 0), numbers),
            step_limits=jnp.full(self.count, jnp.where(run, 0, self.max_steps)),
            learning=never,
            decisive=never,
        )

    def conclude(
        self, run: Bool[Array, ""], batch: Batch, outcomes: Outcomes
    ) -> tuple[Bool[Array, ""], tuple[Array, ...]]:
        scored = jnp.isfinite(outcomes.fitness)
        return jnp.array(True), (
            *_total(Score(outcomes.fitness, outcomes.fitness_rest), scored),
            *_total(Score(outcomes.total_reward, outcomes.reward_rest), scored),
            outcomes.succeeded.sum(dtype=jnp.int32),
            jnp.sum(~scored, dtype=jnp.int32),
            *(jnp.mean(each, where=scored) for _, each in sorted(outcomes.metrics.items())),
        )


def _total(scores: Score, where: Bool[Array, " episodes"]) -> tuple[Array, Array]:
    """A whole number near the mean, and the sum of the differences from it, which stays small."""
    near = jnp.round(jnp.mean(scores.value, where=where))
    return near, jnp.sum(scores.above(near), where=where)


def assess(runner: Runner, first: Assessment, stack: Assessment) -> Scores:
    """Play what `stack_jobs` made of some assessments."""
    traced = trace_job(first)
    records = np.zeros((len(traced.record), trees.length(stack)))
    for update in runner.drive(stack):
        records[:, update.record_positions] = update.records
    successes, nans, *metrics = records[4:]
    if jax.eval_shape(lambda each: first.task.succeeded(each), traced.shapes.episode) is None:
        successes = np.full_like(successes, np.nan)

    scored = first.count - nans

    def mean(near: np.ndarray, differences: np.ndarray) -> np.ndarray:
        return known((near * scored + differences) / np.maximum(scored, 1))

    def known(means: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(means) & (scored > nans), means, np.nan)

    return Scores(
        test_fitness=mean(*records[:2]),
        test_return=mean(*records[2:4]),
        generalization=successes / first.count,
        test_nan_episodes=nans.astype(np.int64),
        metrics=dict(
            zip(sorted(traced.shapes.judgement.metrics), map(known, metrics), strict=True)
        ),
    )


class _TestSettings(Component):
    max_steps: int = setting(minimum=1, maximum=2_000_000_000)


@unchanging_code()
def evaluate(
    champions: Sequence[Controller],
    task: Task,
    *,
    episodes: int | None = None,
    max_steps: int | None = None,
    device: str = "auto",
) -> Scores:
    """Test champions of one shape on a task, which may have other physics than they trained on.

    The task is used as given, and the starts depend on each champion's seed. So
    `task.for_testing()` repeats the test that ended its training.

    >>> import sane_jax
    >>> champion = sane_jax.train(sane_jax.SANE(), sane_jax.CartPole()).champion(0)
    >>> evaluate([champion], sane_jax.CartPole(pole_length=1.0)).generalization.shape
    (1,)
    """
    steps = length_of_test(task) if max_steps is None else max_steps
    limit = _TestSettings(max_steps=steps).max_steps
    if not champions:
        raise SettingError("champions", "is empty.")
    check_before_use(task, limit)
    assessments = [
        Assessment(
            task=task.limited_to(limit),
            encoding=champion.encoding,
            genome=champion.genome,
            seed=np.uint32(champion.seed),
            max_steps=np.int32(limit),
            episodes=episodes,
        )
        for champion in fitted(champions, task)
    ]
    runner = runner_for(trace_job(assessments[0]), find_devices(device), len(assessments))
    return assess(runner, assessments[0], stack_jobs(assessments))
