"""One episode, one step at a time. Every path through the engine calls this one copy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from sane_jax import trees
from sane_jax.protocols.policy import Memory, Parameters, Policy, PolicyFunction, Transition
from sane_jax.protocols.task import Episode, Task, TaskState

_FIRST_STEP_KEY = np.uint32(2**31)  # far from the counters that a reset draws from


class Choice(NamedTuple):
    observation: Float[Array, " inputs"]
    action: Array
    memory: Memory


class Player(NamedTuple):
    """All that stays fixed during one episode."""

    task: Task
    policy: Policy
    parameters: Parameters
    key_data: UInt32[Array, " 2"]
    step_limit: Int[Array, ""]
    learning: Bool[Array, ""]

    @property
    def key(self) -> PRNGKeyArray:
        return jax.random.wrap_key_data(self.key_data, impl=self.task.key_type)

    def begin(self) -> Episode:
        policy_key = jax.random.fold_in(self.key, _FIRST_STEP_KEY)
        network = PolicyFunction(self.policy, self.parameters, policy_key)
        state = self.task.reset_with(self.key, network)
        memory = self.policy.reset(self.parameters)
        return Episode(state, memory, jnp.int32(0), jnp.float32(0), jnp.array(False))

    def is_running(self, episode: Episode) -> Bool[Array, ""]:
        return ~episode.terminated & (episode.steps < self.step_limit)

    def transition(self, episode: Episode) -> tuple[Episode, Transition]:
        """The episode one step on, and what happened in that step."""
        choice = self.choose(episode)
        outcome = self.task.step(episode.state, choice.action, self._step_key(episode, 1))
        return self.absorb(episode, choice, *outcome)

    def choose(self, episode: Episode) -> Choice:
        """The first half of a step, up to where the task takes over."""
        observation = self.task.observe(episode.state)
        key = self._step_key(episode, 0)
        action, memory = self.policy.act(self.parameters, episode.memory, observation, key)
        action = jax.lax.optimization_barrier(action)  # chosen once, however many use it
        return Choice(observation, action, memory)

    def absorb(
        self, episode: Episode, choice: Choice, state: TaskState, reward: Array, terminated: Array
    ) -> tuple[Episode, Transition]:
        """The second half of a step, given the task's answer."""
        observation, action, memory = choice
        reward, terminated = jnp.asarray(reward, jnp.float32), jnp.asarray(terminated, bool)
        transition = Transition(observation, action, reward, terminated, self.task.observe(state))
        learned = self.policy.learn(self.parameters, memory, transition)
        memory = trees.select(self.learning, learned, memory)
        total_reward = episode.total_reward + reward
        return Episode(state, memory, episode.steps + 1, total_reward, terminated), transition

    def step(self, episode: Episode) -> Episode:
        """The episode one step on, or unchanged if it is over."""
        return trees.select(self.is_running(episode), self.transition(episode)[0], episode)

    def judge(self, episode: Episode) -> tuple[Float[Array, ""], Bool[Array, ""]]:
        """A finished episode's fitness, which is -inf unless finite, and whether it succeeded."""
        fitness = jnp.asarray(self.task.fitness(episode), jnp.float32)
        succeeded = self.task.succeeded(episode)
        finite = jnp.isfinite(fitness)
        succeeded = finite & (False if succeeded is None else succeeded)
        return jnp.where(finite, fitness, -jnp.inf), succeeded

    def _step_key(self, episode: Episode, user: int) -> PRNGKeyArray:
        index = _FIRST_STEP_KEY + 2 * episode.steps.astype(jnp.uint32)
        return jax.random.fold_in(self.key, index + user if user else index)
