"""A network with one hidden layer, made of self-contained neurons."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.component import setting
from sane_jax.errors import SettingError
from sane_jax.protocols.policy import Memory, Policy
from sane_jax.protocols.task import Task
from sane_jax.random_play import play_at_random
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
    input_scale: Float[np.ndarray, " inputs"]
    input_offset: Float[np.ndarray, " inputs"]
    activation: str = setting(default="logistic", choices=("logistic", "tanh"))
    bias: bool = True
    recurrent_units: int = 0

    @classmethod
    def for_task(
        cls,
        task: Task,
        *,
        centered: bool = False,
        activation: str = "logistic",
        bias: bool = True,
        recurrent_units: int = 0,
    ) -> Self:
        """A network whose inputs span 0..1 as in the SANE paper, or -1..1 if `centered`."""
        scale, offset = input_scaling(task, centered)
        return cls(
            action_space=task.action_space,
            input_scale=scale,
            input_offset=offset,
            activation=activation,
            bias=bias,
            recurrent_units=recurrent_units,
        )

    @property
    def sources(self) -> int:
        return self.input_scale.shape[-1] + self.bias + self.recurrent_units

    @property
    def outputs(self) -> int:
        return self.action_space.size

    def reset(self, parameters: Weights) -> Float[Array, " hidden"] | tuple[()]:
        return jnp.zeros(self.recurrent_units) if self.recurrent_units else ()

    def forward(
        self, weights: Weights, memory: Memory, observation: Float[Array, " inputs"]
    ) -> tuple[Float[Array, " outputs"], Float[Array, " hidden"]]:
        check_observation(observation, self.input_scale)
        # The logistic is 0.5 + 0.5 tanh(0.5 x). Those halves and the inputs' scaling go into the
        # weights, where the engine works them out once for many steps.
        gain, rest = (0.5, 0.5) if self.activation == "logistic" else (1.0, 0.0)
        incoming, inputs = gain * weights.incoming, len(observation)
        from_inputs = incoming[:, :inputs]
        net_input = weighted_sum(from_inputs, self.input_offset)
        if self.bias:
            net_input += BIAS_INPUT * incoming[:, inputs]
        net_input += weighted_sum(from_inputs * self.input_scale[None], observation)
        if self.recurrent_units:
            net_input += weighted_sum(incoming[:, -self.recurrent_units :], memory)
        swing = jnp.tanh(net_input)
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


def check_observation(observation: Float[Array, " inputs"], scale: np.ndarray) -> None:
    if observation.shape != scale.shape:
        problem = f"must have the shape {scale.shape}, not {observation.shape}."
        raise SettingError("observation", problem)


def input_scaling(
    task: Task, centered: bool
) -> tuple[Float[np.ndarray, " inputs"], Float[np.ndarray, " inputs"]]:
    """The scale and offset that map the task's observations onto 0..1, or -1..1 if `centered`."""
    low, high = observation_range(task)
    bottom = -1.0 if centered else 0.0
    scale = (1 - bottom) / (high - low)
    return scale.astype(np.float32), (bottom - low * scale).astype(np.float32)


def observation_range(
    task: Task,
) -> tuple[Float[np.ndarray, " inputs"], Float[np.ndarray, " inputs"]]:
    """The task's bounds or, where it has none, two deviations around the mean of random play."""
    space = task.observation_space
    if space.bounded.all():
        return np.array(space.low), np.array(space.high)
    play = play_at_random(task)
    seen = np.ma.masked_invalid(play.observations[play.played].astype(float))
    mean, deviation = seen.mean(axis=0).filled(0), seen.std(axis=0).filled(0)
    constant = deviation <= 1e-5 * abs(mean) + 1e-12
    deviation = np.where(constant, np.maximum(abs(mean), 1) / 2, deviation)
    # Rounding keeps a symmetric input centred on zero, and hides machines' last-bit differences.
    deviation = np.array([float(f"{each:.2g}") for each in deviation])
    middle = np.round(mean / deviation) * deviation
    low, high = middle - 2 * deviation, middle + 2 * deviation
    return np.where(space.bounded, space.low, low), np.where(space.bounded, space.high, high)


def weighted_sum(
    weights: Float[Array, "rows columns"], values: Float[Array | np.ndarray, " columns"]
) -> Float[Array, " rows"]:
    """A matrix product that fuses with its neighbours and keeps full precision on a GPU."""
    return jnp.sum(weights * values[None], axis=1)


def logistic(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)
