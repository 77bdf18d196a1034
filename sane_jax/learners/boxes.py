"""Policies that keep a table over the 162 boxes of Barto, Sutton and Anderson 1983."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sane_jax.errors import SettingError
from sane_jax.learners.learning import LearningPolicy
from sane_jax.policies.activations import logistic
from sane_jax.protocols.policy import Transition
from sane_jax.protocols.task import Task
from sane_jax.spaces import Discrete

# Of position, velocity, angle and angular velocity. A value on an edge is in the box above it.
EDGES: tuple[Any, ...] = (
    (-0.8, 0.8),
    (-0.5, 0.5),
    np.radians([-6, -1, 0, 1, 6]),
    np.radians([-50, 50]),
)
BOXES = math.prod(len(edges) + 1 for edges in EDGES)
LARGEST_PREFERENCE = 50.0


def check_boxes_fit(task: Task, method: str) -> None:
    if task.observation_space.size != len(EDGES) or task.action_space != Discrete(2):
        raise SettingError(
            "algo",
            f"can't be {method} here: its table needs cart-pole's four inputs and two pushes. "
            "Use task=cartpole with its velocities, or a network method such as algo=sane.",
        )


def box_of(observation: Float[Array, " 4"]) -> Int[Array, ""]:
    box = jnp.int32(0)
    for index, edges in enumerate(EDGES):
        passed = ((observation[index] >= np.float32(edge)).astype(jnp.int32) for edge in edges)
        box = box * (len(edges) + 1) + sum(passed)
    return jax.lax.optimization_barrier(box)  # found once, not once for each entry of a table


def _entry(table: Float[Array, " boxes"], box: Int[Array, ""]) -> Float[Array, ""]:
    return table.at[box].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _only(box: Int[Array, ""], value: Float[Array, ""] | float) -> Float[Array, " boxes"]:
    return jnp.where(jnp.arange(BOXES) == box, value, 0.0)


class BoxWeights(NamedTuple):
    actor: Float[Array, " boxes"]  # the preference for pushing right
    critic: Float[Array, " boxes"]


class BoxMemory(NamedTuple):
    weights: BoxWeights
    traces: BoxWeights


class BoxActorCritic(LearningPolicy):
    """An actor and a critic with one weight to a box, and eligibility traces."""

    action_space: Discrete = Discrete(2)
    actor_rate: float
    critic_rate: float
    actor_decay: float
    critic_decay: float

    def first_weights(self, key: PRNGKeyArray) -> BoxWeights:
        return BoxWeights(jnp.zeros(BOXES), jnp.zeros(BOXES))

    def reset(self, parameters: BoxWeights) -> BoxMemory:
        return BoxMemory(parameters, jax.tree.map(jnp.zeros_like, parameters))

    def act(
        self,
        parameters: BoxWeights,
        memory: BoxMemory,
        observation: Float[Array, " 4"],
        key: PRNGKeyArray,
    ) -> tuple[Int[Array, ""], BoxMemory]:
        preference = _entry(memory.weights.actor, box_of(observation))
        chance = logistic(jnp.clip(preference, -LARGEST_PREFERENCE, LARGEST_PREFERENCE))
        return (jax.random.uniform(key) < chance).astype(jnp.int32), memory

    def learn(self, parameters: BoxWeights, memory: BoxMemory, transition: Transition) -> BoxMemory:
        (actor, critic), traces = memory
        box = box_of(transition.observation)
        next_value = _entry(critic, box_of(transition.next_observation))
        error = jax.lax.optimization_barrier(
            self.target(transition, next_value) - _entry(critic, box)
        )
        actor_trace = traces.actor + _only(box, (1 - self.actor_decay) * (transition.action - 0.5))
        critic_trace = traces.critic + _only(box, 1 - self.critic_decay)
        return BoxMemory(
            BoxWeights(
                actor + self.actor_rate * error * actor_trace,
                critic + self.critic_rate * error * critic_trace,
            ),
            BoxWeights(actor_trace * self.actor_decay, critic_trace * self.critic_decay),
        )


class QValues(NamedTuple):
    left: Float[Array, " boxes"]
    right: Float[Array, " boxes"]


class QMemory(NamedTuple):
    weights: QValues
    exploring: Bool[Array, ""]


class QTable(LearningPolicy):
    """Makes a Boltzmann choice on even steps and a greedy one on odd steps. Ties go by chance."""

    action_space: Discrete = Discrete(2)
    learning_rate: float
    temperature: float
    initial_range: float

    def first_weights(self, key: PRNGKeyArray) -> QValues:
        return QValues(*jax.random.uniform(key, (2, BOXES), minval=-1.0) * self.initial_range)

    def reset(self, parameters: QValues) -> QMemory:
        return QMemory(parameters, jnp.array(True))

    def act(
        self,
        parameters: QValues,
        memory: QMemory,
        observation: Float[Array, " 4"],
        key: PRNGKeyArray,
    ) -> tuple[Int[Array, ""], QMemory]:
        (left, right), box = memory.weights, box_of(observation)
        advantage = _entry(right, box) - _entry(left, box)
        greedy = 0.5 + 0.5 * jnp.sign(advantage)
        chance = jnp.where(memory.exploring, logistic(advantage / self.temperature), greedy)
        action = (jax.random.uniform(key) < chance).astype(jnp.int32)
        return action, memory._replace(exploring=~memory.exploring)

    def learn(self, parameters: QValues, memory: QMemory, transition: Transition) -> QMemory:
        (left, right), went_right = memory.weights, transition.action == 1
        box, next_box = box_of(transition.observation), box_of(transition.next_observation)
        value = jnp.where(went_right, _entry(right, box), _entry(left, box))
        next_value = jnp.maximum(_entry(left, next_box), _entry(right, next_box))
        change = self.learning_rate * (self.target(transition, next_value) - value)
        to_left, to_right = jax.lax.optimization_barrier(
            (jnp.where(went_right, 0.0, change), jnp.where(went_right, change, 0.0))
        )
        values = QValues(left + _only(box, to_left), right + _only(box, to_right))
        return memory._replace(weights=values)
