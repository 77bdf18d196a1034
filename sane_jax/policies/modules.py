"""A user's own Flax or Equinox module, as a policy."""

import contextlib
import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sane_jax.errors import SaneJaxError, SettingError, suggest
from sane_jax.failures import describe_failure
from sane_jax.layouts import ArrayLayout, Layout
from sane_jax.normalizer import Normalizer
from sane_jax.policies.layered import NeuralPolicy
from sane_jax.policies.libraries import as_dictionaries, from_dictionaries, splitter
from sane_jax.policies.recording import UnrecordableError, record, replay
from sane_jax.policies.scaling import fit_policy
from sane_jax.protocols.policy import Memory, Parameters, Policy
from sane_jax.protocols.task import Task


class Recorded(NeuralPolicy):
    """A module's forward pass, as data. It is what trains, and what a champion holds."""

    name: str
    program: str
    constants: tuple[np.ndarray, ...]
    #: The module's variables that aren't evolved, such as a batch norm's means.
    statistics: tuple[np.ndarray, ...]
    first_memory: tuple[np.ndarray, ...]

    def scaled_like(self, earlier: Policy) -> Self:
        scaled = super().scaled_like(earlier)
        theirs = earlier.statistics if isinstance(earlier, Recorded) else ()
        fits = list(map(np.shape, theirs)) == list(map(np.shape, self.statistics))
        return scaled.replace(statistics=theirs) if fits else scaled

    def reset(self, parameters: Parameters) -> Memory:
        return tuple(map(jnp.asarray, self.first_memory))

    def forward(
        self, parameters: Parameters, memory: Memory, inputs: Float[Array, " inputs"]
    ) -> tuple[Float[Array, " outputs"], Memory]:
        arguments = parameters, self.statistics, memory, inputs
        outputs, *after = replay(self.program, self.constants, *arguments)
        kept = zip(after, self.reset(parameters), strict=True)
        return outputs.astype(float), tuple(new.astype(old.dtype) for new, old in kept)


@dataclasses.dataclass(frozen=True, eq=False)
class Module:
    """A Flax (linen or NNX) or Equinox module, with options. A bare module needs no wrapping.

    It is called on one observation, and returns the outputs from which the action is picked. With
    a memory it is called on `(memory, observation)`, and returns `(memory, outputs)`.
    """

    #: The module, or a class or function that makes it.
    module: Any
    #: For that class or function. It may also ask for `key`, `rngs`, `inputs` and `outputs`.
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: At the start of an episode. By default, what the module's `initialize_carry` gives, if any.
    memory: Any = None
    #: Whether it reads scaled observations. By default it does, unless `init_from` gives weights.
    normalize: bool | None = None

    def prepare(self, task: Task, weights: Any = None) -> tuple[Policy, Parameters]:
        """The policy for a task, and its first parameters: the module's own, or else `weights`."""
        layout, memory = task.observation_space.layout, self.memory
        if memory is None and hasattr(self.module, "initialize_carry"):
            shape = layout.shape if _is_real_array(layout) else (layout.size,)
            with blaming_policy():
                memory = _call(self.module.initialize_carry, {"input_shape": shape}, {})
        given = "has no first memory, so it gets" if memory is None else "gets its memory and"
        with blaming_policy(f" It {given} one observation, with no batch axis: {layout}."):
            policy, parameters = self._record(task, memory, weights)
        if not (weights is None if self.normalize is None else self.normalize):
            ones = np.ones(task.observation_space.size)
            policy = policy.replace(normalizer=Normalizer.of_range(-ones, ones))
        return fit_policy(policy, task), parameters

    def _record(self, task: Task, memory: Any, weights: Any) -> tuple[Policy, Parameters]:
        layout, outputs = task.observation_space.layout, task.action_space.size
        module, inputs, has_memory = self.module, jnp.zeros(layout.size), memory is not None
        split = splitter(module)
        memory = jax.tree.map(lambda leaf: np.asarray(jnp.asarray(leaf)), memory)
        own = split(module, weights, (*[memory] * has_memory, layout.unflatten(inputs)))

        def forward(parameters: Parameters, statistics: Any, memory: Memory, inputs: Array) -> Any:
            apply = own.bind(from_dictionaries(parameters, own), statistics)
            observation = layout.unflatten(inputs)
            if not has_memory:
                return _outputs(apply(observation), outputs), None
            after, result = apply(memory, observation)
            _check_memory(memory, after)
            return _outputs(result, outputs), after

        parameters = as_dictionaries(own)
        program, constants = record(forward, parameters, own.statistics, memory, inputs)
        policy = Recorded(
            name=type(module).__name__,
            program=program,
            constants=constants,
            statistics=tuple(map(np.asarray, jax.tree.leaves(own.statistics))),
            first_memory=tuple(jax.tree.leaves(memory)),
        )
        return policy, parameters


def built(choice: Any, task: Task) -> Policy | Module:
    """A user's choice of policy, with any class or function in it called."""
    if isinstance(choice, Policy):
        return choice
    choice = choice if isinstance(choice, Module) else Module(choice)
    made = choice.module
    if inspect.isclass(made) or inspect.isroutine(made):
        sizes = {"inputs": task.observation_space.size, "outputs": task.action_space.size}
        with blaming_policy():
            made = _call(made, sizes, choice.arguments)
    elif choice.arguments:
        raise SettingError("policy", "is already built, so it takes no settings.")
    if isinstance(made, Policy | Module):
        return built(made, task)
    return dataclasses.replace(choice, module=made, arguments={})


@contextlib.contextmanager
def blaming_policy(advice: str = "") -> Iterator[None]:
    """Report a failure of the user's code in one line."""
    try:
        yield
    except SaneJaxError:
        raise
    except UnrecordableError as error:
        problem = f"uses {error}, which can't be saved in a champion."
        raise SettingError("policy", f"{problem} Do without it, or write a Policy.") from None
    except Exception as error:
        problem = f"fails on this task: {describe_failure(error)}{advice}"
        raise SettingError("policy", problem) from error


def _call(function: Any, known: dict[str, Any], given: Mapping[str, Any]) -> Any:
    """Call it with `given`, and with what it still needs of `known` and of random keys."""
    arguments = dict(given)
    # NNX's metaclass hides a constructor's signature.
    signature = inspect.signature(function.__init__ if inspect.isclass(function) else function)
    if all(each.kind != each.VAR_KEYWORD for each in signature.parameters.values()):
        for name in given.keys() - signature.parameters.keys():
            advice = suggest(name, signature.parameters.keys() - {"self"})
            raise SettingError(f"policy.{name}", f"is not a setting of the module. {advice}")
    for name, parameter in signature.parameters.items():
        if name in given or not (parameter.default is parameter.empty or parameter.default is None):
            continue
        if name == "rngs":
            from flax import nnx

            arguments[name] = nnx.Rngs(0)
        elif name in ("key", "rng"):
            arguments[name] = jax.random.key(0)
        elif name in known:
            arguments[name] = known[name]
    return function(**arguments)


def _is_real_array(layout: Layout) -> TypeGuard[ArrayLayout]:
    return isinstance(layout, ArrayLayout) and not layout.choices


def _check_memory(first: Memory, after: Memory) -> None:
    if jax.tree.map(jnp.shape, after) != jax.tree.map(jnp.shape, first):
        problem = "must return (memory, outputs), with a memory shaped like the first one."
        raise SettingError("policy", problem)
    for old, new in zip(*map(jax.tree.leaves, (first, after)), strict=True):
        # Each step's memory is stored in the first one's type, which would drop the fractions.
        if jnp.issubdtype(jnp.result_type(new), jnp.inexact) and old.dtype.kind in "biu":
            problem = f"returns a memory of real numbers, but its first memory is {old.dtype}."
            raise SettingError("policy", f"{problem} Start it from floats, as jnp.zeros does.")


def _outputs(result: Any, count: int) -> Float[Array, " outputs"]:
    if not isinstance(result, jax.Array) or result.size != count:
        found = f"the shape {result.shape}" if isinstance(result, jax.Array) else "no single array"
        problem = f"must return the {count} outputs from which the task's action is picked"
        raise SettingError("policy", f"{problem}, and returns {found}.")
    return result.reshape(count)
