"""Anderson's network: one logistic hidden layer, and a shortcut from each input to the output."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.normalizer import Normalizer
from sane_jax.policies.activations import logistic
from sane_jax.policies.network import BIAS_INPUT, weighted_sum
from sane_jax.policies.scaling import normalizer_for
from sane_jax.protocols.policy import Memory, Policy
from sane_jax.protocols.task import Task
from sane_jax.spaces import ActionSpace, Box, Discrete


class ShortcutWeights(NamedTuple):
    incoming: Float[Array, "hidden sources"]
    outgoing: Float[Array, "hidden outputs"]
    direct: Float[Array, "sources outputs"]


class ShortcutNetwork(Policy):
    """Its sources are the observation, scaled to 0..1, and the bias input.

    Between two actions, one output is the log-odds of the second. Other discrete choices are
    drawn from the softmax of an output for each, and continuous ones are not random.
    """

    action_space: ActionSpace
    normalizer: Normalizer
    hidden_units: int

    @classmethod
    def for_task(cls, task: Task, **settings: Any) -> Self:
        normalizer = normalizer_for(task, centered=False)
        return cls(action_space=task.action_space, normalizer=normalizer, **settings)

    @property
    def sources(self) -> int:
        return self.normalizer.size + 1

    @property
    def outputs(self) -> int:
        return 1 if self.action_space == Discrete(2) else self.action_space.size

    @property
    def weight_count(self) -> int:
        return self.hidden_units * (self.sources + self.outputs) + self.sources * self.outputs

    def unflatten(self, weights: Float[Array, " weight_count"]) -> ShortcutWeights:
        """From each hidden unit's incoming weights, then the outgoing ones, then the shortcuts."""
        edges = self.hidden_units * np.cumsum([self.sources, self.outputs])
        incoming, outgoing, direct = jnp.split(weights, edges)
        return ShortcutWeights(
            incoming.reshape(self.hidden_units, self.sources),
            outgoing.reshape(self.hidden_units, self.outputs),
            direct.reshape(self.sources, self.outputs),
        )

    def read(self, observation: Float[Array, " inputs"]) -> Float[Array, " sources"]:
        return jnp.concatenate([self.normalizer(observation), jnp.full(1, BIAS_INPUT)])

    def forward(
        self, weights: ShortcutWeights, sources: Float[Array, " sources"]
    ) -> tuple[Float[Array, " outputs"], Float[Array, " hidden"]]:
        hidden = logistic(weighted_sum(weights.incoming, sources))
        outputs = weighted_sum(weights.outgoing.T, hidden) + weighted_sum(weights.direct.T, sources)
        return outputs, hidden

    def draw(self, outputs: Float[Array, " outputs"], key: PRNGKeyArray) -> Array:
        if self.action_space == Discrete(2):
            return (jax.random.uniform(key) < logistic(outputs[0])).astype(jnp.int32)
        if not isinstance(self.action_space, Box):
            outputs += jax.random.gumbel(key, outputs.shape)
        return self.action_space.choose(outputs)

    def act(
        self,
        parameters: ShortcutWeights,
        memory: Memory,
        observation: Float[Array, " inputs"],
        key: PRNGKeyArray,
    ) -> tuple[Array, Memory]:
        outputs, _ = self.forward(parameters, self.read(observation))
        return self.draw(outputs, key), memory
