"""A policy turns observations into actions."""

import abc
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from sane_jax.component import Component
from sane_jax.errors import SettingError
from sane_jax.layouts import Layout
from sane_jax.normalizer import Normalizer
from sane_jax.spaces import ActionSpace

# Pytrees of arrays, shaped as the policy likes.
Parameters: TypeAlias = Any
Memory: TypeAlias = Any


class Transition(NamedTuple):
    observation: Float[Array, " inputs"]
    action: Array
    reward: Float[Array, ""]
    terminated: Bool[Array, ""]
    next_observation: Float[Array, " inputs"]


class Policy(Component, abc.ABC):
    """Acts on observations. Parameters are fixed for an episode; all that changes is memory."""

    # A policy that is given to `train` has these three filled in from the task.
    #: Scales a network's observations. Tables and rules read them as they are, and have none.
    normalizer: Normalizer | None = None
    #: Its `choose` picks the action from a network's outputs.
    action_space: ActionSpace | None = None
    #: Its `unflatten` turns the flat observation back into the task's image or pytree.
    layout: Layout | None = None

    #: Whether the normalizer maps the observations' ranges onto -1..1, or else onto 0..1.
    centered: ClassVar[bool] = True

    def initial_parameters(self) -> Parameters:
        """A pytree of real arrays, around which a search of plain weights starts.

        The last axis of each array counts the units that it feeds, as in Flax.
        """
        problem = f"needs an initial_parameters method, which {type(self).__name__} lacks."
        raise SettingError("policy", problem)

    def scaled_like(self, earlier: "Policy") -> Self:
        """With an earlier policy's scaling, if it fits."""
        own, theirs = self.normalizer, earlier.normalizer
        return (
            self.replace(normalizer=theirs) if own and theirs and own.size == theirs.size else self
        )

    def reset(self, parameters: Parameters) -> Memory:
        return ()

    @abc.abstractmethod
    def act(
        self,
        parameters: Parameters,
        memory: Memory,
        observation: Float[Array, " inputs"],
        key: PRNGKeyArray,
    ) -> tuple[Array, Memory]:
        """The action, and the memory after it."""

    def learn(self, parameters: Parameters, memory: Memory, transition: Transition) -> Memory:
        """Has no effect while a champion is validated or tested."""
        return memory


class PolicyFunction(NamedTuple):
    """A policy with its parameters, as a fitness function gets it."""

    policy: Policy
    parameters: Parameters
    key: PRNGKeyArray

    def __call__(self, observations: ArrayLike) -> Array:
        """The action for one observation or for each of a batch, each met with a blank memory."""
        observations = jnp.asarray(observations, float)
        if observations.ndim == 1:
            memory = self.policy.reset(self.parameters)
            return self.policy.act(self.parameters, memory, observations, self.key)[0]
        keys = jax.random.split(self.key, len(observations))
        return jax.vmap(lambda key, each: self._replace(key=key)(each))(keys, observations)

    def sequence(self, observations: ArrayLike) -> Array:
        """The actions for observations met in turn, with a recurrent policy's memory carried."""

        def act(memory: Memory, each: tuple[Array, PRNGKeyArray]) -> tuple[Memory, Array]:
            return self.policy.act(self.parameters, memory, *each)[::-1]

        observations = jnp.asarray(observations, float)
        inputs = (observations, jax.random.split(self.key, len(observations)))
        return jax.lax.scan(act, self.policy.reset(self.parameters), inputs)[1]
