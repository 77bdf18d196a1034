"""How an environment's own observations and actions lie in the flat vectors that policies use."""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sane_jax.errors import SettingError

Observation: TypeAlias = Any  # an array, or a pytree of them

_CONTAINERS = {jax.tree_util.DictKey: "dict", jax.tree_util.GetAttrKey: "record"}


class _Layout:
    """What follows from a layout's list of arrays. It works in NumPy when it is given NumPy."""

    def arrays(self, name: str = "observation") -> list[tuple[str, "ArrayLayout"]]:
        """Each array with its dotted name, in the order of the flat vector."""
        raise NotImplementedError

    def split(self, observation: Observation, name: str = "observation") -> list[Any]:
        """The observation's arrays, in that order."""
        raise NotImplementedError

    def join(self, arrays: Iterator[Any]) -> Any:
        """The inverse of `split`."""
        raise NotImplementedError

    def is_flat(self, observation: Observation) -> bool:
        """Whether the observation is a policy's inputs already."""
        raise NotImplementedError

    def __str__(self) -> str:
        return ", ".join(f"{name}{list(array.shape)}" for name, array in self.arrays())

    @property
    def size(self) -> int:
        """The number of inputs, with one for each choice of a discrete number."""
        return sum(array.inputs for _, array in self.arrays())

    def flatten(self, observation: Observation) -> Float[Any, "*batch inputs"]:
        """A policy's inputs, for one observation or a batch. Flat inputs pass unchanged."""
        if self.is_flat(observation):
            return _as_array(observation).astype(float)
        named = zip(self.arrays(), self.split(observation), strict=True)
        pieces = [array.encode(value, name) for (name, array), value in named]
        if len({piece.shape[:-1] for piece in pieces}) > 1:
            raise SettingError("observation", "must have the same batch size in all its parts.")
        return _library(pieces).concatenate(pieces, axis=-1)

    def unflatten(self, inputs: Float[Array, " inputs"]) -> Observation:
        """One observation's inputs in its own structure. Discrete parts stay one-hot."""
        arrays = [array for _, array in self.arrays()]
        pieces = _cut(inputs, [array.inputs for array in arrays])
        return self.join(
            piece if array.choices else piece.reshape(array.shape)
            for array, piece in zip(arrays, pieces, strict=True)
        )

    def assemble(self, numbers: Float[Array, " count"]) -> Observation:
        """An observation from all its numbers in a row, with one for a discrete value."""
        arrays = [array for _, array in self.arrays()]
        pieces = zip(arrays, _cut(numbers, [array.count for array in arrays]), strict=True)
        return self.join(piece.reshape(array.shape) for array, piece in pieces)

    def restore(self, action: Any) -> Any:
        """The environment's own action, from a policy's with the shape (*batch, numbers)."""
        arrays = [array for _, array in self.arrays()]
        pieces = _cut(action, [array.count for array in arrays])
        return self.join(array.decode(piece) for array, piece in zip(arrays, pieces, strict=True))


@dataclasses.dataclass(frozen=True)
class ArrayLayout(_Layout):
    """One array. It is discrete if it has `choices` and a `start`, one for each of its numbers."""

    shape: tuple[int, ...]
    dtype: str = "float32"  # of an action; policies read any observation as floats
    choices: tuple[int, ...] = ()
    start: tuple[int, ...] = ()

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def inputs(self) -> int:
        return sum(self.choices) or self.count

    def arrays(self, name: str = "observation") -> list[tuple[str, "ArrayLayout"]]:
        return [(name, self)]

    def split(self, observation: Observation, name: str = "observation") -> list[Any]:
        return [observation]

    def join(self, arrays: Iterator[Any]) -> Any:
        return next(arrays)

    def is_flat(self, observation: Observation) -> bool:
        value = _as_array(observation)
        if value.shape[-1:] != (self.inputs,):
            return False
        if self.choices and not self.shape:
            # These might also be a batch of as many discrete observations as there are choices.
            if isinstance(value, jax.core.Tracer):
                return value.dtype.kind == "f"
            return bool(np.isin(value, (0, 1)).all() and (value.sum(axis=-1) == 1).all())
        return not self._ends(value.shape)

    def encode(self, observation: Any, name: str) -> Float[Any, "*batch inputs"]:
        value = _as_array(observation, name)
        if self._ends(value.shape):
            value = value.reshape(*value.shape[: value.ndim - len(self.shape)], self.count)
        elif value.size == self.count and min(value.ndim, len(self.shape)) <= 1:
            value = value.reshape(self.count)
        else:
            raise SettingError(name, f"must have the shape {self.shape}, not {value.shape}.")
        if not self.choices:
            return value.astype(float)
        ranges = zip(self.start, self.choices, strict=True)
        levels = np.concatenate([first + np.arange(count) for first, count in ranges])
        repeated = value[..., np.repeat(np.arange(self.count), self.choices)]
        one_hot = repeated == np.broadcast_to(levels, repeated.shape)
        if isinstance(one_hot, np.ndarray) and one_hot.sum() != value.size:
            raise SettingError(name, f"is outside its discrete space: {observation}.")
        return one_hot.astype(float)

    def decode(self, action: Any) -> Any:
        dtype: Any = self.dtype
        if isinstance(action, jax.Array):
            # Inside JAX, a type narrower than 32 bits would only be in the way.
            wide = np.promote_types(dtype, np.int32 if self.choices else np.float32)
            dtype = jax.dtypes.canonicalize_dtype(wide)
        if self.choices:
            action = action.astype(int) + np.broadcast_to(self.start, action.shape)
        return action.astype(dtype).reshape(action.shape[:-1] + self.shape)[()]

    def _ends(self, shape: tuple[int, ...]) -> bool:
        return shape[max(0, len(shape) - len(self.shape)) :] == self.shape


@dataclasses.dataclass(frozen=True)
class TreeLayout(_Layout):
    """A "dict", a "tuple", or a "record" such as a NamedTuple, whose parts follow one another."""

    container: str
    keys: tuple[str | int, ...]
    parts: tuple["ArrayLayout | TreeLayout", ...]

    def arrays(self, name: str = "observation") -> list[tuple[str, ArrayLayout]]:
        named = zip(self.keys, self.parts, strict=True)
        return [array for key, part in named for array in part.arrays(f"{name}.{key}")]

    def split(self, observation: Observation, name: str = "observation") -> list[Any]:
        children = _children(observation)[1]
        if missing := [str(key) for key in self.keys if key not in children]:
            listed = ", ".join(map(str, self.keys))
            raise SettingError(name, f"must have the parts {listed}, and lacks {missing[0]}.")
        named = zip(self.keys, self.parts, strict=True)
        return [each for key, part in named for each in part.split(children[key], f"{name}.{key}")]

    def join(self, arrays: Iterator[Any]) -> Any:
        values = [part.join(arrays) for part in self.parts]
        if self.container == "record":
            return _record_type(self.keys)(*values)
        named = dict(zip(self.keys, values, strict=True))
        return named if self.container == "dict" else tuple(values)

    def is_flat(self, observation: Observation) -> bool:
        if isinstance(observation, list):
            return len(observation) == self.size and all(map(np.isscalar, observation))
        is_array = isinstance(observation, np.ndarray | jax.Array)
        return is_array and observation.shape[-1:] == (self.size,)


Layout: TypeAlias = ArrayLayout | TreeLayout


def layout_of(tree: Any) -> Layout:
    """The layout of a pytree of arrays, shapes or layouts, in the order of `as_inputs`."""
    if isinstance(tree, Layout):
        return tree
    container, children = _children(tree)
    if not container:
        return ArrayLayout(tuple(tree.shape))
    return TreeLayout(container, tuple(children), tuple(map(layout_of, children.values())))


def as_inputs(observation: Observation) -> Float[Array, " inputs"]:
    """All the numbers of what a task's `observe` returned, in one vector."""
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(observation)], dtype=float)


def _children(tree: Any) -> tuple[str, dict[Any, Any]]:
    """A pytree's kind of container, which is "" for a leaf, and its children that hold arrays."""
    container, children = "", {}
    for path, child in jax.tree.leaves_with_path(tree, is_leaf=lambda node: node is not tree):
        if path and jax.tree.leaves(child):
            container = _CONTAINERS.get(type(path[0]), "tuple")
            key = path[0].key if container == "dict" else jax.tree_util.keystr(path, simple=True)
            children[int(key) if container == "tuple" else key] = child
    return container, children


@functools.cache
def _record_type(keys: tuple[str, ...]) -> Any:
    """Stands in for the user's class, which a saved champion can't import."""
    return collections.namedtuple("Record", keys, rename=True)


def _as_array(value: Any, name: str = "observation") -> Any:
    if isinstance(value, np.ndarray | jax.Array):
        return value
    array = _library(jax.tree.leaves(value)).asarray(value)
    if array.dtype.kind not in "biuf":
        raise SettingError(name, f"must be numbers, not {type(value).__name__}.")
    return array


def _library(values: Sequence[Any]) -> Any:
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def _cut(vector: Any, sizes: Sequence[int]) -> list[Any]:
    edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [vector[..., first:last] for first, last in edges]
