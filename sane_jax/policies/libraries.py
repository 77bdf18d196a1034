"""Taking Flax and Equinox modules apart. A library is imported only if the user already has."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from sane_jax.errors import SettingError
from sane_jax.protocols.policy import Parameters


class Split(NamedTuple):
    """A module's arrays, and a function from such weights and statistics to its forward pass."""

    weights: Any
    statistics: Any
    bind: Callable[[Any, Any], Callable[..., Any]]
    units_axis: int = -1


def _split_linen(module: Any, given: Any, example: tuple[Any, ...]) -> Split:
    from flax.core import unfreeze

    variables = unfreeze(jax.jit(lambda: module.init(jax.random.key(0), *example))())
    if given is not None:
        if not isinstance(given, Mapping):
            problem = 'must be a champion, or the linen module\'s variables, as {"params": ...}'
            raise SettingError("init_from", f"{problem}, not {type(given).__name__}.")
        given = unfreeze(dict(given) if "params" in given else {"params": given})
        variables = like(variables, variables | given)

    def bind(weights: Any, statistics: Any) -> Any:
        return functools.partial(module.apply, statistics | {"params": weights})

    return Split(variables.pop("params", {}), variables, bind)


def _split_nnx(module: Any, given: Any, example: tuple[Any, ...]) -> Split:
    from flax import nnx

    graph, random, *states = nnx.split(module, nnx.RngState, nnx.Param, ...)
    weights, statistics = map(nnx.to_pure_dict, states)
    if isinstance(given, nnx.Module):
        _, given, trained = nnx.state(given, nnx.RngState, nnx.Param, ...)
        statistics = like(statistics, nnx.to_pure_dict(trained))
    if given is not None:
        weights = like(weights, nnx.to_pure_dict(given) if isinstance(given, nnx.State) else given)

    def own_state(merged: Any) -> dict[str, Any]:
        layers = nnx.Any(nnx.RngState, nnx.Param, nnx.BatchStat, nnx.Intermediate)
        return _named(nnx.to_pure_dict(nnx.state(merged, nnx.Not(layers))))

    def apply(weights: Any, statistics: Any, *arguments: Any) -> Any:
        merged = nnx.merge(graph, random, weights, statistics, copy=True)
        merged.eval()
        before, result, after = own_state(merged), merged(*arguments), own_state(merged)
        for name in (name for name in before if after.get(name) is not before[name]):
            problem = f"assigns to its own {name}, which would be forgotten after each step."
            advice = "Take (memory, observation) and return (memory, outputs) instead."
            raise SettingError("policy", f"{problem} {advice}")
        return result

    return Split(weights, statistics, lambda *state: functools.partial(apply, *state))


def _split_equinox(module: Any, given: Any, example: tuple[Any, ...]) -> Split:
    import equinox

    weights, rest = equinox.partition(module, equinox.is_inexact_array)
    if given is not None:
        weights = like(weights, equinox.filter(given, equinox.is_inexact_array))

    def bind(weights: Any, statistics: Any) -> Any:
        return equinox.nn.inference_mode(equinox.combine(weights, rest))

    return Split(weights, (), bind, units_axis=0)


_LIBRARIES = {"flax.linen": _split_linen, "flax.nnx": _split_nnx, "equinox": _split_equinox}


def library_of(value: Any) -> str | None:
    in_use = (name for name in _LIBRARIES if name in sys.modules)
    return next((name for name in in_use if isinstance(value, sys.modules[name].Module)), None)


def splitter(module: Any) -> Callable[[Any, Any, tuple[Any, ...]], Split]:
    if library := library_of(module):
        return _LIBRARIES[library]
    problem = "must be a sane_jax.Policy, such as MLP(), or a Flax or Equinox module"
    raise SettingError("policy", f"{problem}, not {type(module).__name__}.")


def like(own: Parameters, given: Parameters) -> Parameters:
    """The given arrays in the structure of `own`, whose names and shapes they must have."""
    wanted, found = _named(own), _named(given)
    for name in [*wanted, *found]:
        shapes = [np.shape(each[name]) if name in each else "nothing" for each in (found, wanted)]
        if shapes[0] != shapes[1]:
            problem = f"doesn't fit the policy: for {name or 'its root'} it has {shapes[0]}"
            raise SettingError("init_from", f"{problem}, and the policy has {shapes[1]}.")
        if not np.isfinite(np.asarray(found[name], float)).all():
            raise SettingError("init_from", f"has weights that aren't finite in {name}.")
    arrays = [np.asarray(found[name], jnp.result_type(leaf)) for name, leaf in wanted.items()]
    return jax.tree.unflatten(jax.tree.structure(own), arrays)


def _named(tree: Any) -> dict[str, Any]:
    return {".".join(_names(path)): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _names(path: tuple[Any, ...]) -> list[str]:
    return [jax.tree_util.keystr((key,), simple=True) for key in path]


def as_dictionaries(own: Split) -> dict[str, Any]:
    """The weights as nested dictionaries, which any file can hold, with their units last."""
    nested: dict[str, Any] = {}
    for path, leaf in jax.tree.leaves_with_path(own.weights):
        *parents, name = _names(path)
        node, array = nested, np.asarray(leaf, jnp.result_type(float))
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = np.moveaxis(array, own.units_axis, -1) if array.ndim else array
    return nested


def from_dictionaries(parameters: dict[str, Any], own: Split) -> Any:
    def find(path: tuple[Any, ...], like: Any) -> Array:
        array: Any = parameters
        for name in _names(path):
            array = array[name]
        array = jnp.moveaxis(array, -1, own.units_axis) if array.ndim else array
        return array.astype(jnp.result_type(like))

    return jax.tree.map_with_path(find, own.weights)
