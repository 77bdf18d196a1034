"""What the policies that learn by temporal differences have in common."""

import abc

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.protocols.policy import Parameters, Policy, Transition


class LearningPolicy(Policy):
    """Its parameters are the weights with which an episode starts. They change in its memory,
    a record that holds them as `weights`.
    """

    discount: float

    @abc.abstractmethod
    def first_weights(self, key: PRNGKeyArray) -> Parameters:
        """The weights before any learning."""

    def target(self, transition: Transition, next_value: Float[Array, ""]) -> Float[Array, ""]:
        """The only reinforcement is -1 for failing. Running out of time is not failure."""
        return jnp.where(transition.terminated, -1.0, self.discount * next_value)
