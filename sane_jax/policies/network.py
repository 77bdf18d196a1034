"""A network with one hidden layer, made of self-contained neurons."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.component import setting
from sane_jax.normalizer import Normalizer
from sane_jax.policies.activations import tanh
from sane_jax.policies.scaling import normalizer_for
from sane_jax.protocols.policy import Memory, Policy
from sane_jax.protocols.task import Task
from sane_jax.spaces import ActionSpace

BIAS_INPUT = 0.5


class Weights(NamedTuple):
    incoming: Float[Array, "hidden sources"]
    outgoing: Float[Array, "hidden outputs"]


class Network(Policy):
    """A neuron's sources are the scaled observation, the bias input, and the previous step's
    hidden units, in that order. Outputs are linear, and the action space picks from them.
    """

    action_space: ActionSpace
    normalizer: Normalizer
    activation: str = setting(default="logistic", choices=("logistic", "tanh"))
    bias: bool = True
    recurrent_units: int = 0

    @classmethod
    def for_task(cls, task: Task, *, centered: bool = False, **settings: Any) -> Self:
        """A network whose inputs span 0..1 as in the SANE paper, or -1..1 if `centered`."""
        normalizer = normalizer_for(task, centered)
        return cls(action_space=task.action_space, normalizer=normalizer, **settings)

    @property
    def sources(self) -> int:
        return self.normalizer.size + self.bias + self.recurrent_units

    @property
    def outputs(self) -> int:
        return self.action_space.size

    def reset(self, parameters: Weights) -> Float[Array, " hidden"] | tuple[()]:
        return jnp.zeros(self.recurrent_units) if self.recurrent_units else ()

    def forward(
        self, weights: Weights, memory: Memory, observation: Float[Array, " inputs"]
    ) -> tuple[Float[Array, " outputs"], Float[Array, " hidden"]]:
        observation = self.normalizer.centered(observation)
        # The logistic is 0.5 + 0.5 tanh(0.5 x). Those halves and the inputs' scaling go into the
        # weights, where the engine works them out once for many steps.
        gain, rest = (0.5, 0.5) if self.activation == "logistic" else (1.0, 0.0)
        incoming, inputs = gain * weights.incoming, len(observation)
        from_inputs = incoming[:, :inputs]
        net_input = weighted_sum(from_inputs, self.normalizer.offset)
        if self.bias:
            net_input += BIAS_INPUT * incoming[:, inputs]
        net_input += weighted_sum(from_inputs * self.normalizer.scale[None], observation)
        if self.recurrent_units:
            net_input += weighted_sum(incoming[:, -self.recurrent_units :], memory)
        swing = tanh(net_input)
        outputs = weighted_sum(gain * weights.outgoing.T, swing)
        if rest:
            outputs += rest * weights.outgoing.sum(axis=0)
        return outputs, rest + gain * swing

    def act(
        self,
        parameters: Weights,
        memory: Memory,
        observation: Float[Array, " inputs"],
        key: PRNGKeyArray,
    ) -> tuple[Array, Memory]:
        outputs, hidden = self.forward(parameters, memory, observation)
        return self.action_space.choose(outputs), hidden if self.recurrent_units else ()


def weighted_sum(
    weights: Float[Array, "rows columns"], values: Float[Array | np.ndarray, " columns"]
) -> Float[Array, " rows"]:
    return jnp.matmul(weights, values, precision="highest")
