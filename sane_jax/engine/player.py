"""One episode, one step at a time. Every path through the engine calls this one copy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from sane_jax import trees
from sane_jax.layouts import as_inputs
from sane_jax.protocols.policy import Memory, Parameters, Policy, PolicyFunction, Transition
from sane_jax.protocols.task import Episode, Task, TaskState

_FIRST_STEP_KEY = np.uint32(2**31)  # far from the counters that a reset draws from


class Choice(NamedTuple):
    observation: Float[Array, " inputs"]
    action: Array
    memory: Memory


class Judgement(NamedTuple):
    """How a finished episode went."""

    fitness: Float[Array, ""]  # -inf unless it is finite
    fitness_rest: Float[Array, ""]
    succeeded: Bool[Array, ""]
    metrics: dict[str, Float[Array, ""]]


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
        state = self.task.for_episode(self.key_data[-1]).reset_with(self.key, network)
        memory = self.policy.reset(self.parameters)
        nothing = jnp.zeros((), float)
        return Episode(state, memory, jnp.int32(0), nothing, jnp.array(False), nothing)

    def is_running(self, episode: Episode) -> Bool[Array, ""]:
        return ~episode.terminated & (episode.steps < self.step_limit)

    def transition(self, episode: Episode) -> tuple[Episode, Transition]:
        """The episode one step on, and what happened in that step."""
        choice = self.choose(episode)
        outcome = self.task.step(episode.state, choice.action, self._step_key(episode, 1))
        return self.absorb(episode, choice, *outcome)

    def choose(self, episode: Episode) -> Choice:
        """The first half of a step, up to where the task takes over."""
        observation = as_inputs(self.task.observe(episode.state))
        key = self._step_key(episode, 0)
        action, memory = self.policy.act(self.parameters, episode.memory, observation, key)
        action = jax.lax.optimization_barrier(action)  # chosen once, however many use it
        return Choice(observation, action, memory)

    def absorb(
        self, episode: Episode, choice: Choice, state: TaskState, reward: Array, terminated: Array
    ) -> tuple[Episode, Transition]:
        """The second half of a step, given the task's answer."""
        observation, action, memory = choice
        reward, terminated = jnp.asarray(reward, float), jnp.asarray(terminated, bool)
        next_observation = as_inputs(self.task.observe(state))
        transition = Transition(observation, action, reward, terminated, next_observation)
        learned = self.policy.learn(self.parameters, memory, transition)
        memory = trees.select(self.learning, learned, memory)
        total, rest = _add_exactly(episode.total_reward, episode.reward_rest, reward)
        return Episode(state, memory, episode.steps + 1, total, terminated, rest), transition

    def step(self, episode: Episode) -> Episode:
        """The episode one step on, or unchanged if it is over."""
        return trees.select(self.is_running(episode), self.transition(episode)[0], episode)

    def judge(self, episode: Episode) -> Judgement:
        score, succeeded = self.task.fitness(episode), self.task.succeeded(episode)
        fitness = jnp.asarray(score, float)
        finite = jnp.isfinite(fitness)
        metrics = self.task.metrics(episode)
        return Judgement(
            fitness=jnp.where(finite, fitness, -jnp.inf),
            fitness_rest=jnp.where(
                finite & (score is episode.total_reward), episode.reward_rest, 0
            ),
            succeeded=finite & (False if succeeded is None else succeeded),
            metrics={name: jnp.asarray(value, float) for name, value in metrics.items()},
        )

    def _step_key(self, episode: Episode, user: int) -> PRNGKeyArray:
        index = _FIRST_STEP_KEY + 2 * episode.steps.astype(jnp.uint32)
        return jax.random.fold_in(self.key, index + user if user else index)


def _add_exactly(
    total: Float[Array, ""], rest: Float[Array, ""], reward: Float[Array, ""]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """Add to a sum that is kept as a rounded total and its rest, by Knuth's two-sum."""
    rounded = total + reward
    taken = rounded - total
    rest += (total - (rounded - taken)) + (reward - taken)
    rest = jnp.where(rest == rest, rest, 0)  # NaN beside an infinite total, which must stay so
    total = rounded + rest
    return total, rest - (total - rounded)
