"""Testing champions on fresh episodes, with learning off."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from sane_jax import trees
from sane_jax.component import Component, setting
from sane_jax.engine.backends.devices import find_devices
from sane_jax.engine.driver import runner_for
from sane_jax.engine.jobs import Batch, Outcomes, Runner
from sane_jax.engine.tracing import stack_jobs, trace_job, unchanging_code
from sane_jax.errors import SettingError
from sane_jax.protocols.algorithm import Encoding, Genome
from sane_jax.protocols.task import Task
from sane_jax.training.checks import check_before_use
from sane_jax.training.controller import Controller
from sane_jax.training.keys import Purpose, derive_key, episode_keys


class Scores(NamedTuple):
    """One entry for each champion. `generalization` is NaN on a task with no notion of success."""

    test_return: Float[np.ndarray, " champions"]
    generalization: Float[np.ndarray, " champions"]


class Assessment(Component):
    """One champion's test, as a job for the engine. Its run is whether it has been played."""

    task: Task
    encoding: Encoding
    genome: Genome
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
        return Batch(
            genomes=trees.take(self.genome, None),
            genome_index=jnp.zeros(self.count, jnp.int32),
            keys=episode_keys(derive_key(self.seed, Purpose.TEST, 0), numbers),
            step_limits=jnp.full(self.count, jnp.where(run, 0, self.max_steps)),
            learning=never,
            decisive=never,
        )

    def conclude(
        self, run: Bool[Array, ""], batch: Batch, outcomes: Outcomes
    ) -> tuple[Bool[Array, ""], tuple[Array, Array]]:
        return jnp.array(True), (outcomes.total_reward.sum(), outcomes.succeeded.sum())


def assess(runner: Runner, first: Assessment, stack: Assessment) -> Scores:
    """Play what `stack_jobs` made of some assessments."""
    totals = np.zeros((2, trees.length(stack)))
    for update in runner.drive(stack):
        totals[:, update.record_positions] = update.records
    episode = trace_job(first).shapes.episode
    if jax.eval_shape(lambda each: first.task.succeeded(each), episode) is None:
        totals[1] = np.nan
    return Scores(*totals / first.count)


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
    default_steps = task.test_steps or task.default_max_steps
    limit = _TestSettings(max_steps=default_steps if max_steps is None else max_steps).max_steps
    if not champions:
        raise SettingError("champions", "is empty.")
    check_before_use(task, limit)
    _check_fit(champions[0], task)
    assessments = [
        Assessment(
            task=task,
            encoding=champion.encoding,
            genome=champion.genome,
            seed=np.uint32(champion.seed),
            max_steps=np.int32(limit),
            episodes=episodes,
        )
        for champion in champions
    ]
    runner = runner_for(trace_job(assessments[0]), find_devices(device), len(assessments))
    return assess(runner, assessments[0], stack_jobs(assessments))


def _check_fit(champion: Controller, task: Task) -> None:
    observation = np.zeros(task.observation_space.size, np.float32)
    try:
        jax.eval_shape(
            lambda: champion.act(champion.initial_memory(), observation, jax.random.key(0))
        )
    except (TypeError, ValueError):
        problem = f"shows {len(observation)} inputs, which the champion was not trained to read."
        raise SettingError("task", problem) from None
    own = getattr(champion.policy, "action_space", None) or task.action_space
    if (type(own), own.size) != (type(task.action_space), task.action_space.size):
        raise SettingError("task", f"takes {task.action_space}, but the champion gives {own}.")
