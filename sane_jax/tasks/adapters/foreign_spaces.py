"""Other libraries' spaces as this package's, with layouts that lead back to their own values.

A library's nested space has its parts in `spaces`. Each adapter describes the innermost ones.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike, DTypeLike

from sane_jax.layouts import ArrayLayout, Layout, TreeLayout
from sane_jax.spaces import ActionSpace, Box, Discrete, MultiDiscrete

_ALMOST_ALL = 1 - 2**-20  # of a count, so that rounding down never gives the count itself


class Leaf(NamedTuple):
    layout: ArrayLayout
    bounds: Float[np.ndarray, "2 inputs"]
    ordered: bool = False  # whole numbers that are amounts, and not labels


def real(low: ArrayLike, high: ArrayLike, shape: Any, dtype: DTypeLike = np.float32) -> Leaf:
    shape = tuple(np.atleast_1d(shape).astype(int).tolist())
    bounds = np.array([np.broadcast_to(bound, shape).ravel() for bound in (low, high)], float)
    return Leaf(ArrayLayout(shape, np.dtype(dtype).name), bounds)


def discrete(choices: ArrayLike, start: ArrayLike, dtype: DTypeLike) -> Leaf:
    counts, starts = (tuple(each.ravel().tolist()) for each in np.broadcast_arrays(choices, start))
    layout = ArrayLayout(np.shape(choices), np.dtype(dtype).name, counts, starts)
    return Leaf(layout, np.broadcast_to([[0.0], [1.0]], (2, layout.inputs)))


def observations_of(space: Any, describe: Callable[[Any], Leaf]) -> Box:
    """Discrete parts become one-hot. A range of no width says nothing about scale, so it goes."""
    layout, leaves = _walk(space, describe)
    low, high = np.concatenate([leaf.bounds for leaf in leaves], axis=1)
    empty = low >= high
    return Box(np.where(empty, -np.inf, low), np.where(empty, np.inf, high), layout=layout)


def actions_of(space: Any, describe: Callable[[Any], Leaf]) -> tuple[ActionSpace, Layout]:
    """Amounts, and choices that come with reals, are reals that the layout rounds down."""
    layout, leaves = _walk(space, describe)
    if all(leaf.layout.choices and not leaf.ordered for leaf in leaves):
        counts = [count for leaf in leaves for count in leaf.layout.choices]
        is_single = isinstance(layout, ArrayLayout) and not layout.shape
        return Discrete(counts[0]) if is_single else MultiDiscrete(counts), layout
    bounds = [
        np.outer([0, _ALMOST_ALL], leaf.layout.choices) if leaf.layout.choices else leaf.bounds
        for leaf in leaves
    ]
    low, high = np.concatenate(bounds, axis=1)
    return Box(low, high), layout


def _walk(space: Any, describe: Callable[[Any], Leaf]) -> tuple[Layout, list[Leaf]]:
    if not {"Dict", "Tuple"} & {kind.__name__ for kind in type(space).__mro__}:
        leaf = describe(space)
        return leaf.layout, [leaf]
    is_dict = isinstance(space.spaces, Mapping)
    children = space.spaces if is_dict else dict(enumerate(space.spaces))
    parts, leaves = zip(*(_walk(child, describe) for child in children.values()), strict=True)
    layout = TreeLayout("dict" if is_dict else "tuple", tuple(children), parts)
    return layout, [leaf for some in leaves for leaf in some]
