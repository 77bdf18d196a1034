"""Users' own Flax and Equinox modules. None of those libraries is imported unless it is in use."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.failures import describe_failure
from sane_jax.normalizer import Normalizer
from sane_jax.policies.layered import NeuralPolicy
from sane_jax.policies.recording import UnrecordableError, record, replay
from sane_jax.policies.scaling import fit_policy
from sane_jax.protocols.policy import Memory, Parameters, Policy
from sane_jax.protocols.task import Task


class Recorded(NeuralPolicy):
    """A module's forward pass, as data. It is what trains, and what a champion holds."""

    name: str
    program: str
    constants: tuple[np.ndarray, ...]
    first_memory: tuple[np.ndarray, ...]

    def reset(self, parameters: Parameters) -> Memory:
        return tuple(map(jnp.asarray, self.first_memory))

    def forward(
        self, parameters: Parameters, memory: Memory, inputs: Float[Array, " inputs"]
    ) -> tuple[Float[Array, " outputs"], Memory]:
        outputs, *after = replay(self.program, self.constants, parameters, memory, inputs)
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
        try:
            policy, parameters = self._record(task, weights)
        except SaneJaxError:
            raise
        except UnrecordableError as error:
            problem = f"uses {error}, which can't be saved in a champion."
            raise SettingError("policy", f"{problem} Do without it, or write a Policy.") from None
        except Exception as error:
            raise SettingError(
                "policy", f"fails on this task: {describe_failure(error)}"
            ) from error
        if not (weights is None if self.normalize is None else self.normalize):
            ones = np.ones(task.observation_space.size)
            policy = policy.replace(normalizer=Normalizer.of_range(-ones, ones))
        return fit_policy(policy, task), parameters

    def _record(self, task: Task, weights: Any) -> tuple[Policy, Parameters]:
        layout, outputs = task.observation_space.layout, task.action_space.size
        inputs = jnp.zeros(layout.size)
        module, memory = self.module, self.memory
        if inspect.isclass(module) or inspect.isroutine(module):
            module = _call(module, {"inputs": layout.size, "outputs": outputs}, self.arguments)
        elif self.arguments:
            raise SettingError("policy", "is already built, so it takes no settings.")
        split = _splitter(module)
        if memory is None and hasattr(module, "initialize_carry"):
            memory = _call(module.initialize_carry, {"input_shape": (layout.size,)}, {})
        has_memory = memory is not None
        memory = jax.tree.map(lambda leaf: np.asarray(jnp.asarray(leaf)), memory)
        own = split(module, weights, (*[memory] * has_memory, layout.unflatten(inputs)))

        def forward(parameters: Parameters, memory: Memory, inputs: Array) -> tuple[Array, Memory]:
            apply, observation = own.bind(_unnamed(parameters, own)), layout.unflatten(inputs)
            if not has_memory:
                return _outputs(apply(observation), outputs), None
            after, result = apply(memory, observation)
            if jax.tree.map(jnp.shape, after) != jax.tree.map(jnp.shape, memory):
                problem = "must return (memory, outputs), with a memory shaped like the first one."
                raise SettingError("policy", problem)
            return _outputs(result, outputs), after

        parameters = _named(own)
        program, constants = record(forward, parameters, memory, inputs)
        policy = Recorded(
            name=type(module).__name__,
            program=program,
            constants=constants,
            first_memory=tuple(jax.tree.leaves(memory)),
        )
        return policy, parameters


def is_module(value: Any) -> bool:
    return _library_of(value) is not None


class _Split(NamedTuple):
    """A module, as its weights and a function from such weights to its forward pass."""

    weights: Any
    bind: Callable[[Any], Callable[..., Any]]
    units_axis: int = -1


def _split_linen(module: Any, given: Any, example: tuple[Any, ...]) -> _Split:
    from flax.core import unfreeze

    variables = unfreeze(jax.jit(lambda: module.init(jax.random.key(0), *example))())
    if given is not None:
        given = unfreeze(given)
        given = given if isinstance(given, dict) and "params" in given else {"params": given}
        variables = _checked(variables, variables | given)
    return _Split(
        variables.get("params", {}),
        lambda weights: lambda *inputs: module.apply(variables | {"params": weights}, *inputs),
    )


def _split_nnx(module: Any, given: Any, example: tuple[Any, ...]) -> _Split:
    from flax import nnx

    graph, state, *rest = nnx.split(module, nnx.Param, ...)
    if isinstance(given, nnx.Module):
        graph, given, *rest = nnx.split(given, nnx.Param, ...)
    weights = nnx.to_pure_dict(state)
    if given is not None:
        weights = _checked(
            weights, nnx.to_pure_dict(given) if isinstance(given, nnx.State) else given
        )

    def bind(weights: Any) -> Any:
        merged = nnx.merge(graph, weights, *rest, copy=True)
        merged.eval()
        return merged

    return _Split(weights, bind)


def _split_equinox(module: Any, given: Any, example: tuple[Any, ...]) -> _Split:
    import equinox

    weights, rest = equinox.partition(module, equinox.is_inexact_array)
    if given is not None:
        weights = _checked(weights, equinox.filter(given, equinox.is_inexact_array))
    return _Split(weights, lambda new: equinox.nn.inference_mode(equinox.combine(new, rest)), 0)


_LIBRARIES = {"flax.linen": _split_linen, "flax.nnx": _split_nnx, "equinox": _split_equinox}


def _library_of(value: Any) -> str | None:
    in_use = (name for name in _LIBRARIES if name in sys.modules)
    return next((name for name in in_use if isinstance(value, sys.modules[name].Module)), None)


def _splitter(module: Any) -> Callable[[Any, Any, tuple[Any, ...]], _Split]:
    if library := _library_of(module):
        return _LIBRARIES[library]
    problem = "must be a sane_jax.Policy, such as MLP(), or a Flax or Equinox module"
    raise SettingError("policy", f"{problem}, not {type(module).__name__}.")


def _call(function: Any, known: dict[str, Any], given: Mapping[str, Any]) -> Any:
    """Call it with `given`, and with what it still needs of `known` and of random keys."""
    arguments = dict(given)
    # NNX's metaclass hides a constructor's signature.
    signature = inspect.signature(function.__init__ if inspect.isclass(function) else function)
    for name, parameter in signature.parameters.items():
        if name in given or parameter.default is not parameter.empty:
            continue
        if name == "rngs":
            arguments[name] = sys.modules["flax.nnx"].Rngs(0)
        elif name in ("key", "rng"):
            arguments[name] = jax.random.key(0)
        elif name in known:
            arguments[name] = known[name]
    return function(**arguments)


def _outputs(result: Any, count: int) -> Float[Array, " outputs"]:
    if not isinstance(result, jax.Array) or result.size != count:
        found = f"the shape {result.shape}" if isinstance(result, jax.Array) else "no single array"
        problem = f"must return the {count} outputs from which the task's action is picked"
        raise SettingError("policy", f"{problem}, and returns {found}.")
    return result.reshape(count)


def _checked(own: Any, given: Any) -> Any:
    """The given weights in the structure of the module's own."""
    return jax.tree.unflatten(jax.tree.structure(own), matching_leaves(own, given))


def matching_leaves(own: Parameters, given: Parameters) -> list[Any]:
    """The given parameters' arrays, which must have the names and shapes of the policy's own."""
    wanted, found = (
        {".".join(_names(path)): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
        for tree in (own, given)
    )
    for name in [*wanted, *found]:
        shapes = [np.shape(each[name]) if name in each else "nothing" for each in (found, wanted)]
        if shapes[0] != shapes[1]:
            problem = f"doesn't fit the policy: for {name or 'its root'} it has {shapes[0]}"
            raise SettingError("init_from", f"{problem}, and the policy has {shapes[1]}.")
        if not np.isfinite(np.asarray(found[name], float)).all():
            raise SettingError("init_from", f"has weights that aren't finite in {name}.")
    return [found[name] for name in wanted]


def _names(path: tuple[Any, ...]) -> list[str]:
    return [jax.tree_util.keystr((key,), simple=True) for key in path]


def _named(own: _Split) -> dict[str, Any]:
    """The weights as nested dictionaries, which any file can hold, with their units last."""
    nested: dict[str, Any] = {}
    for path, leaf in jax.tree.leaves_with_path(own.weights):
        *parents, name = _names(path)
        node, array = nested, np.asarray(leaf, jnp.result_type(float))
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = np.moveaxis(array, own.units_axis, -1) if array.ndim else array
    return nested


def _unnamed(parameters: dict[str, Any], own: _Split) -> Any:
    def find(path: tuple[Any, ...], like: Any) -> Array:
        array: Any = parameters
        for name in _names(path):
            array = array[name]
        array = jnp.moveaxis(array, -1, own.units_axis) if array.ndim else array
        return array.astype(jnp.result_type(like))

    return jax.tree.map_with_path(find, own.weights)
