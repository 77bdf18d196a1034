"""Episodes of random actions, for measuring a task's observations and for checking it.

Their keys are fixed, so what is measured depends on the task alone and not on a run's seed.
"""

import contextlib
import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from sane_jax import trees
from sane_jax.engine.afresh import jit_afresh, remembered
from sane_jax.layouts import as_inputs
from sane_jax.protocols.policy import Memory, Parameters, Policy, PolicyFunction
from sane_jax.protocols.task import FAST_KEYS, HostTask, Task, TaskState
from sane_jax.spaces import ActionSpace

EPISODES = 32
HOST_EPISODES = 8
MOST_STEPS = 200
_MOST_NUMBERS = 2**25  # in all the observations, so large images get fewer episodes


class RandomPolicy(Policy):
    action_space: ActionSpace

    def act(
        self,
        parameters: Parameters,
        memory: Memory,
        observation: Float[Array, " inputs"],
        key: PRNGKeyArray,
    ) -> tuple[Array, Memory]:
        return self.action_space.sample(key), memory


class RandomPlay(NamedTuple):
    observations: Float[np.ndarray, "episodes steps inputs"]  # before each step
    rewards: Float[np.ndarray, "episodes steps"]
    played: Bool[np.ndarray, "episodes steps"]  # false after an episode's end


def play_at_random(task: Task, max_steps: int | None = None) -> RandomPlay:
    """The beginnings of some episodes that are to last for up to `max_steps`."""
    max_steps = _limit(task, max_steps)
    if isinstance(task, HostTask):
        return _play_on_host(task, max_steps, range(HOST_EPISODES))
    policy = RandomPolicy(action_space=task.action_space)
    steps = min(max_steps, MOST_STEPS)
    episodes = np.clip(_MOST_NUMBERS // (steps * task.observation_space.size), 2, EPISODES)
    play = remembered(
        (_play, episodes, steps, trees.signature((task, policy))),
        lambda: jit_afresh(functools.partial(_play, int(episodes), steps)),
    )
    return jax.device_get(play(task, policy))


def repeats(task: HostTask, play: RandomPlay, max_steps: int | None = None) -> bool:
    """Whether a simulator gives the episodes of `play` again, though in the opposite order."""
    again = _play_on_host(task, _limit(task, max_steps), reversed(range(HOST_EPISODES)))
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(play, again, strict=True))


def _limit(task: Task, max_steps: int | None) -> int:
    return max_steps or task._step_limit or task.default_max_steps


def _play(episodes: int, steps: int, task: Task, policy: RandomPolicy) -> RandomPlay:
    def step(carry: tuple[TaskState, Array], keys: PRNGKeyArray) -> tuple[tuple, RandomPlay]:
        state, running = carry
        after, reward, ended = task.step(state, policy.action_space.sample(keys[0]), keys[1])
        inputs = as_inputs(task.observe(state))
        record = RandomPlay(inputs, jnp.asarray(reward, float), running)  # type: ignore[arg-type]
        return (after, running & ~jnp.asarray(ended, bool)), record

    def episode(number: Array, keys: PRNGKeyArray) -> RandomPlay:
        network = PolicyFunction(policy, (), keys[0, 1])
        state = task.for_episode(number).reset_with(keys[0, 0], network)
        return jax.lax.scan(step, (state, jnp.array(True)), keys[1:])[1]

    key = jax.random.key(0, impl=task.key_type)
    numbers = jnp.arange(episodes, dtype=jnp.uint32)
    return jax.vmap(episode)(numbers, jax.random.split(key, (episodes, 1 + steps, 2)))


@jax.jit
def _random_actions(policy: RandomPolicy) -> Array:
    keys = jax.random.split(jax.random.key(0, impl=FAST_KEYS), HOST_EPISODES * MOST_STEPS)
    actions = jax.vmap(policy.action_space.sample)(keys)
    return actions.reshape(HOST_EPISODES, MOST_STEPS, *actions.shape[1:])


def _play_on_host(task: HostTask, max_steps: int, episodes: Iterable[int]) -> RandomPlay:
    steps, dtype = min(max_steps, MOST_STEPS), jnp.result_type(float)
    grid = (HOST_EPISODES, steps)
    actions = np.asarray(_random_actions(RandomPolicy(action_space=task.action_space)))
    observations = np.zeros((*grid, task.observation_space.size), dtype)
    play = RandomPlay(observations, np.zeros(grid, dtype), np.zeros(grid, bool))
    with contextlib.closing(task.simulator(max_steps)) as simulator:
        for episode in episodes:
            observation = simulator.reset(episode)
            for step in range(steps):
                play.observations[episode, step], play.played[episode, step] = observation, True
                observation, reward, *endings = simulator.step(actions[episode, step])
                play.rewards[episode, step] = reward
                if any(endings):
                    break
    return play
