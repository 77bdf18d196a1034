"""A champion, ready to use."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.errors import SettingError
from sane_jax.layouts import ArrayLayout, Layout, Observation
from sane_jax.protocols.algorithm import Encoding, Genome
from sane_jax.protocols.policy import Memory, Parameters, Policy
from sane_jax.protocols.task import Interface, Task
from sane_jax.spaces import Box


class Controller:
    """The task's own observation in, its own action out, with learning off.

    Calling it carries a recurrent policy's memory from one step to the next, so call `reset`
    between episodes. A batch of observations gets a batch of actions, and each member has a
    memory of its own. `act` is one step as a pure function, for use under jit or vmap.
    """

    def __init__(
        self, encoding: Encoding, genome: Genome, seed: int = 0, interface: Interface | None = None
    ) -> None:
        normalizer, layout = encoding.policy.normalizer, encoding.policy.layout
        if interface is None and normalizer is not None:
            interface = Interface(layout or ArrayLayout((normalizer.size,)))
        self.encoding, self.genome, self.seed, self.interface = encoding, genome, seed, interface
        self._calls = 0
        self.reset()

    @property
    def policy(self) -> Policy:
        return self.encoding.policy

    @functools.cached_property
    def parameters(self) -> Parameters:
        with jax.ensure_compile_time_eval():
            return _compiled(self.encoding).decode(self.encoding, self.genome)

    def initial_memory(self) -> Memory:
        return self.policy.reset(self.parameters)

    def act(
        self, memory: Memory, observation: Observation, key: PRNGKeyArray
    ) -> tuple[Any, Memory]:
        """The action and the next memory. Only a stochastic policy uses the key."""
        inputs = jnp.asarray(self._inputs(observation), float)
        action, memory = self.policy.act(self.parameters, memory, inputs, key)
        layout = self._action_layout
        return layout.restore(jnp.ravel(action)) if layout else action, memory

    def reset(self) -> None:
        self._memory: Memory = None
        self._batch: tuple[int, ...] = ()

    def __call__(self, observation: Observation) -> Any:
        layout = self.interface and self.interface.observation
        if isinstance(layout, ArrayLayout) and self._batch and not layout.shape:
            # Amid a batch, discrete observations can't be taken for one that is one-hot.
            inputs = layout.encode(observation, "observation")
        else:
            inputs = self._inputs(observation)
        batch = inputs.shape[:-1]
        memory = self._memory if batch == self._batch else None
        self._calls += 1
        key_data = np.array([self.seed, self._calls], np.uint32)
        step = _compiled(self.encoding).step
        action, self._memory = step(self.policy, self.parameters, memory, inputs, key_data)
        self._batch = batch
        if self._action_layout is None:
            return action
        numbers = action if isinstance(action, jax.core.Tracer) else np.asarray(action)
        return self._action_layout.restore(numbers.reshape(*batch, -1))

    @property
    def _action_layout(self) -> Layout | None:
        return self.interface.action if self.interface else None

    def _inputs(self, observation: Observation) -> Float[Any, "*batch inputs"]:
        if self.interface is None:
            return jnp.atleast_1d(jnp.asarray(observation, float))
        return self.interface.observation.flatten(observation)


def fitted(champions: Sequence[Controller], task: Task) -> Sequence[Controller]:
    """Champions of one shape, as they act on a task that may not be the one they trained on.

    Actions beyond the task's bounds are clipped, as an actuator would. Other misfits are refused.
    """
    space = task.action_space
    _check_fit(champions[0], task)
    if champions[0].policy.action_space == space or not isinstance(space, Box):
        return champions

    def clipped(champion: Controller) -> Controller:
        own, policy = champion.encoding, _Clipped(inner=champion.policy, limits=space.limits())
        encoding = _WithPolicy(inner=own, policy=policy, parts=own.parts)
        return Controller(encoding, champion.genome, champion.seed, champion.interface)

    return list(map(clipped, champions))


def _check_fit(champion: Controller, task: Task) -> None:
    shown, policy = task.observation_space.layout, champion.policy

    def act(genome: Genome) -> Any:
        parameters, inputs = champion.encoding.decode(genome), jnp.zeros(shown.size)
        return policy.act(parameters, policy.reset(parameters), inputs, jax.random.key(0))

    try:
        jax.eval_shape(act, champion.genome)
    except (TypeError, ValueError):
        problem = f"shows {shown.size} inputs, which the champion was not trained to read."
        raise SettingError("task", problem) from None
    check_spaces(champion, task)


def check_spaces(champion: Controller, task: Task) -> None:
    """Refuse a task whose inputs or choices mean something else, even if there are as many."""
    shown, space = task.observation_space.layout, task.action_space
    read = champion.interface.observation if champion.interface else shown
    if not same_inputs(read, shown):
        raise SettingError("task", f"shows {shown}, but the champion reads {read}.")

    own = champion.policy.action_space
    both_real = isinstance(own, Box) and isinstance(space, Box) and own.size == space.size
    if own not in (None, space) and not both_real:
        raise SettingError("task", f"takes {space}, but the champion gives {own}.")


def same_inputs(one: Layout, other: Layout) -> bool:
    """Of two layouts of one size. A plain vector may be any observation, flattened."""
    return ArrayLayout((other.size,)) in (one, other) or one.arrays() == other.arrays()


class _Clipped(Policy):
    inner: Policy
    limits: Float[np.ndarray, "2 actions"]

    def reset(self, parameters: Parameters) -> Memory:
        return self.inner.reset(parameters)

    def act(
        self,
        parameters: Parameters,
        memory: Memory,
        observation: Float[Array, " inputs"],
        key: PRNGKeyArray,
    ) -> tuple[Array, Memory]:
        action, memory = self.inner.act(parameters, memory, observation, key)
        return jnp.clip(action, self.limits[0], self.limits[1]), memory


class _WithPolicy(Encoding):
    """Another encoding's genomes, played by a policy that wraps its own."""

    inner: Encoding

    def sample(self, key: PRNGKeyArray, count: int) -> NoReturn:
        raise NotImplementedError("A champion is played, and never bred.")

    def decode(self, genome: Genome) -> Parameters:
        return self.inner.decode(genome)


class _Compiled(NamedTuple):
    decode: Callable[..., Parameters]
    step: Callable[..., tuple[Array, Memory]]


_COMPILED: weakref.WeakKeyDictionary[Encoding, _Compiled] = weakref.WeakKeyDictionary()


def _compiled(encoding: Encoding) -> _Compiled:
    """Shared by the controllers of one search, and traced again for the next.

    A jit that all searches shared would keep the globals that a user's policy first read.
    """
    if encoding not in _COMPILED:
        functions = type(encoding).decode, _step
        _COMPILED[encoding] = _Compiled(*(jax.jit(functools.partial(each)) for each in functions))
    return _COMPILED[encoding]


def _step(
    policy: Policy,
    parameters: Parameters,
    memory: Memory | None,
    inputs: Float[Array, "*batch inputs"],
    key_data: Array,
) -> tuple[Array, Memory]:
    def act(memory: Memory | None, inputs: Array, key: PRNGKeyArray) -> tuple[Array, Memory]:
        memory = policy.reset(parameters) if memory is None else memory
        return policy.act(parameters, memory, inputs, key)

    key, batch = jax.random.wrap_key_data(key_data, impl="threefry2x32"), inputs.shape[:-1]
    for _ in batch:
        act = jax.vmap(act)
    return act(memory, inputs, jax.random.split(key, batch) if batch else key)
