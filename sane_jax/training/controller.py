"""A champion, ready to use."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from sane_jax.protocols.algorithm import Encoding, Genome
from sane_jax.protocols.policy import Memory, Parameters, Policy
from sane_jax.protocols.task import Interface


class Controller:
    """Observation in, action out, with learning off.

    Calling it carries a recurrent policy's memory from one step to the next, so call `reset`
    between episodes. `act` is the same step as a pure function, for use under jit or vmap.
    """

    def __init__(
        self, encoding: Encoding, genome: Genome, seed: int = 0, interface: Interface | None = None
    ) -> None:
        self.encoding, self.genome, self.seed, self.interface = encoding, genome, seed, interface
        self._memory: Memory = None
        self._calls = 0

    @property
    def policy(self) -> Policy:
        return self.encoding.policy

    @functools.cached_property
    def parameters(self) -> Parameters:
        with jax.ensure_compile_time_eval():
            return _decode(self.encoding, self.genome)

    def initial_memory(self) -> Memory:
        return self.policy.reset(self.parameters)

    def act(
        self, memory: Memory, observation: ArrayLike, key: PRNGKeyArray
    ) -> tuple[Array, Memory]:
        """The action and the next memory. Only a stochastic policy uses the key."""
        return self.policy.act(self.parameters, memory, jnp.asarray(observation, float), key)

    def reset(self) -> None:
        self._memory = None

    def __call__(self, observation: ArrayLike) -> Array:
        if not isinstance(observation, jax.Array):
            observation = jnp.asarray(observation, float)
        memory = self.initial_memory() if self._memory is None else self._memory
        self._calls += 1
        key_data = np.array([self.seed, self._calls], np.uint32)
        action, self._memory = _act(self.policy, self.parameters, memory, observation, key_data)
        return action


_decode = jax.jit(lambda encoding, genome: encoding.decode(genome))


@jax.jit
def _act(
    policy: Policy, parameters: Parameters, memory: Memory, observation: Array, key_data: Array
) -> tuple[Array, Memory]:
    key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
    return policy.act(parameters, memory, observation.astype(float).ravel(), key)
