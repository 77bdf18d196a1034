"""The networks that `policy=` offers."""

import abc
import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.component import setting
from sane_jax.errors import SettingError
from sane_jax.layouts import ArrayLayout, Layout
from sane_jax.normalizer import Normalizer
from sane_jax.protocols.policy import Memory, Parameters, Policy
from sane_jax.spaces import ActionSpace

Layer: TypeAlias = dict[str, Array]  # "kernel" and "bias", each with the units on its last axis

ACTIVATIONS = {"tanh": jnp.tanh, "relu": jax.nn.relu, "logistic": jax.nn.sigmoid}
_WIDEST_LAYER = 65_536


class NeuralPolicy(Policy):
    """Maps the scaled observation to outputs, from which the action space picks the action."""

    normalizer: Normalizer = setting(default=None)
    action_space: ActionSpace = setting(default=None)
    layout: Layout = setting(default=None)

    @abc.abstractmethod
    def forward(
        self, parameters: Parameters, memory: Memory, inputs: Float[Array, " inputs"]
    ) -> tuple[Float[Array, " outputs"], Memory]:
        """The outputs, and the memory after them."""

    def act(
        self,
        parameters: Parameters,
        memory: Memory,
        observation: Float[Array, " inputs"],
        key: PRNGKeyArray,
    ) -> tuple[Array, Memory]:
        outputs, memory = self.forward(parameters, memory, self.normalizer(observation))
        return self.action_space.choose(outputs), memory


class Linear(NeuralPolicy):
    """outputs = inputs @ kernel + bias."""

    def initial_parameters(self) -> Layer:
        return _layer(self.layout.size, self.action_space.size)

    def forward(
        self, parameters: Layer, memory: Memory, inputs: Float[Array, " inputs"]
    ) -> tuple[Float[Array, " outputs"], Memory]:
        return _dense(parameters, inputs), memory


class MLP(NeuralPolicy):
    """Fully connected layers, of the sizes in `hidden`, and then a linear one.

    >>> import sane_jax
    >>> task = sane_jax.CartPole(start="centered")
    >>> sane_jax.train(sane_jax.ES(), task, policy=MLP(hidden=(4, 4))).solved.tolist()
    [True]
    """

    hidden: tuple[int, ...] = (16,)
    activation: str = setting(default="tanh", choices=tuple(ACTIVATIONS))

    def check(self) -> None:
        _check_sizes(self, "hidden")

    def initial_parameters(self) -> Parameters:
        return self._layers(self.layout.size)

    def forward(
        self, parameters: Parameters, memory: Memory, inputs: Float[Array, " inputs"]
    ) -> tuple[Float[Array, " outputs"], Memory]:
        for layer in parameters[:-1]:
            inputs = ACTIVATIONS[self.activation](_dense(layer, inputs))
        return _dense(parameters[-1], inputs), memory

    def _layers(self, inputs: int) -> tuple[Layer, ...]:
        sizes = (inputs, *self.hidden, self.action_space.size)
        return tuple(itertools.starmap(_layer, itertools.pairwise(sizes)))


class Recurrent(NeuralPolicy):
    """Layers of gated recurrent units (GRUs), of the sizes in `hidden`, and then a linear one."""

    hidden: tuple[int, ...] = (8,)

    def check(self) -> None:
        _check_sizes(self, "hidden", least=1)

    def initial_parameters(self) -> Parameters:
        cells = tuple(
            {
                f"{gate}_{name}": array
                for gate in ("reset", "update", "candidate")
                for name, array in _layer(inputs + units, units).items()
            }
            for inputs, units in itertools.pairwise((self.layout.size, *self.hidden))
        )
        return *cells, _layer(self.hidden[-1], self.action_space.size)

    def reset(self, parameters: Parameters) -> tuple[Float[Array, " units"], ...]:
        return tuple(map(jnp.zeros, self.hidden))

    def forward(
        self, parameters: Parameters, memory: Memory, inputs: Float[Array, " inputs"]
    ) -> tuple[Float[Array, " outputs"], Memory]:
        states = []
        for cell, state in zip(parameters[:-1], memory, strict=True):
            both = jnp.concatenate([inputs, state])
            reset, update = (
                jax.nn.sigmoid(_dense(cell, both, gate)) for gate in ("reset_", "update_")
            )
            candidate = _dense(cell, jnp.concatenate([inputs, reset * state]), "candidate_")
            inputs = state + update * (jnp.tanh(candidate) - state)
            states.append(inputs)
        return _dense(parameters[-1], inputs), tuple(states)


class Conv(MLP):
    """Convolutions over each image in the observation, and then an MLP.

    An image has the shape (height, width) or (height, width, channels). The observation's other
    parts go straight to the MLP.
    """

    channels: tuple[int, ...] = (8, 16)
    kernel_size: int = setting(default=3, minimum=1, maximum=64)
    stride: int = setting(default=2, minimum=1, maximum=64)
    activation: str = setting(default="relu", choices=tuple(ACTIVATIONS))

    centered = False  # an empty pixel stays zero, like the padding around the image

    def check(self) -> None:
        super().check()
        _check_sizes(self, "channels", least=1)

    def initial_parameters(self) -> Parameters:
        stacks, features = [], 0
        for _, array in self.layout.arrays():
            if not _is_image(array):
                features += array.inputs
                continue
            depths = itertools.pairwise((math.prod(array.shape[2:]), *self.channels))
            stacks.append(tuple(_layer(*[self.kernel_size] * 2, *pair) for pair in depths))
            shrink = self.stride ** len(self.channels)
            features += self.channels[-1] * math.prod(
                -(-side // shrink) for side in array.shape[:2]
            )
        if not stacks:
            problem = "needs an observation with an image of height, width and perhaps channels."
            raise SettingError("policy", f"=conv {problem} Use policy=mlp.")
        return {"convolutions": tuple(stacks), "dense": self._layers(features)}

    def forward(
        self, parameters: Parameters, memory: Memory, inputs: Float[Array, " inputs"]
    ) -> tuple[Float[Array, " outputs"], Memory]:
        stacks, parts = iter(parameters["convolutions"]), self.layout.unflatten(inputs)
        features = [
            self._convolve(next(stacks), part) if _is_image(array) else part.ravel()
            for (_, array), part in zip(self.layout.arrays(), self.layout.split(parts), strict=True)
        ]
        return super().forward(parameters["dense"], memory, jnp.concatenate(features))

    def _convolve(
        self, layers: Sequence[Layer], image: Float[Array, "height width *channels"]
    ) -> Float[Array, " features"]:
        image = image.reshape(1, *image.shape[:2], -1)
        for layer in layers:
            image = jax.lax.conv_general_dilated(
                image,
                layer["kernel"].astype(image.dtype),
                (self.stride, self.stride),
                "SAME",
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
            )
            image = ACTIVATIONS[self.activation](image + layer["bias"][None, None, None])
        return image.ravel()


def _layer(*shape: int) -> Layer:
    return {"kernel": np.zeros(shape, np.float32), "bias": np.zeros(shape[-1], np.float32)}  # type: ignore[dict-item]


def _dense(
    layer: Layer, inputs: Float[Array, " inputs"], prefix: str = ""
) -> Float[Array, " units"]:
    return inputs @ layer[f"{prefix}kernel"] + layer[f"{prefix}bias"]


def _is_image(array: ArrayLayout) -> bool:
    return len(array.shape) in (2, 3) and not array.choices


def _check_sizes(policy: Policy, name: str, least: int = 0) -> None:
    """One number stands for a single layer."""
    given = getattr(policy, name)
    sizes = tuple(given) if isinstance(given, Sequence) else (given,)
    whole = all(np.issubdtype(type(size), np.integer) for size in sizes)
    if not (whole and len(sizes) >= least and all(0 < size <= _WIDEST_LAYER for size in sizes)):
        problem = f"must list sizes from 1 to {_WIDEST_LAYER:,}, such as [32,32], not {given!r}."
        raise SettingError(name, problem)
    vars(policy)[name] = tuple(map(int, sizes))
