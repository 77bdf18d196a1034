"""Array operations lifted to pytrees."""

from collections.abc import Hashable, Sequence
from types import ModuleType
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Tree = TypeVar("Tree")


def take(tree: Tree, index: Any) -> Tree:
    """Index the leading axes of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def gather(tree: Tree, index: Any) -> Tree:
    """`take` for traced indices that are known to be in range, which spares checking them."""
    return jax.tree.map(
        lambda leaf: leaf.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False), tree
    )


def put(tree: Tree, index: Any, values: Any) -> Tree:
    """Set entries of every leaf. Indices past the end are dropped."""
    return jax.tree.map(
        lambda leaf, new: leaf.at[index].set(new, mode="drop", wrap_negative_indices=False),
        tree,
        values,
    )


def put_one(tree: Tree, index: Any, values: Any) -> Tree:
    """`put` for one entry that is known to be in range, which needs no scatter."""
    place = jax.tree.leaves(index)

    def put_leaf(leaf: Any, new: Any) -> Any:
        entry = jnp.full(leaf.shape[len(place) :], new, leaf.dtype)
        entry = jax.lax.expand_dims(entry, range(len(place)))
        corner = [*place, *[jnp.zeros_like(place[0])] * (leaf.ndim - len(place))]
        return jax.lax.dynamic_update_slice(leaf, entry, corner, allow_negative_indices=False)

    return jax.tree.map(put_leaf, tree, values)


def select(condition: Any, if_true: Tree, if_false: Tree) -> Tree:
    """Choose leaf by leaf, with `condition` matched to the leading axes."""

    def choose(first: Any, second: Any) -> Any:
        if first is second:
            return first
        trailing = (1,) * (jnp.ndim(first) - jnp.ndim(condition))
        return jnp.where(jnp.reshape(condition, jnp.shape(condition) + trailing), first, second)

    return jax.tree.map(choose, if_true, if_false)


def concatenate(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *trees)


def merge_axes(tree: Tree, axis: int) -> Tree:
    """Join an axis of every leaf with the one after it."""
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, axis, axis + 2), tree)


def move_axis(tree: Tree, source: int, destination: int) -> Tree:
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, source, destination), tree)


def length(tree: Any) -> int:
    return len(jax.tree.leaves(tree)[0])


def stack_on_host(trees: Sequence[Tree]) -> Tree:
    """Stack into NumPy arrays of the types that JAX computes in."""

    def stack(*leaves: Any) -> np.ndarray:
        stacked = np.array(leaves)
        return stacked.astype(jax.dtypes.canonicalize_dtype(stacked.dtype), copy=False)

    return jax.tree.map(stack, *trees)


def shapes(tree: Any) -> Any:
    """Each leaf's shape, and the type that JAX gives it."""

    def shape(leaf: Any) -> jax.ShapeDtypeStruct:
        dtype = leaf.dtype if hasattr(leaf, "dtype") else np.result_type(leaf)
        dtype = jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)
        return jax.ShapeDtypeStruct(np.shape(leaf), dtype)

    return jax.tree.map(shape, tree)


def is_key(leaf: Any) -> bool:
    return jnp.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)


def without_keys(tree: Any) -> Any:
    """With the raw numbers of each random key in its place, which NumPy can hold."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, tree)


def signature(tree: Any) -> Hashable:
    """Equal for trees that differ only in their traced numbers, as the jobs of a sweep do."""
    leaves, structure = jax.tree.flatten(shapes(tree))
    return structure, tuple(leaves)


def stacked_shapes(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((count, *leaf.shape), leaf.dtype), tree)


def one_row(tree: Any) -> Any:
    """The shapes of one entry of a stack."""
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), tree)


def zeros(shapes: Any, leading: tuple[int, ...], library: ModuleType = jnp) -> Any:
    """A stack of blank trees like one, in the arrays of JAX or of NumPy."""
    return jax.tree.map(lambda leaf: library.zeros((*leading, *leaf.shape), leaf.dtype), shapes)


def count_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
