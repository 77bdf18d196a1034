"""A controller as a list of steps on flat vectors of floats, which every format can spell."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from sane_jax.layouts import Layout


@dataclasses.dataclass(frozen=True, eq=False)
class Vector:
    """`op` is one of operations.ELEMENTWISE, whose operands have this size or size 1, or:

    input        `data` is its name
    constant     `data` is its values
    view         `data` is a View: a slice, a transpose or a broadcast
    take         `data` is the indices, where they follow no such pattern
    concatenate
    matmul       `data` is a Matmul
    convolve     `data` is a Window, and the second operand is the kernels
    max_pool     `data` is a Window
    sum, max_of, argmax
                 of each of the `size` equal rows into which the operand divides
    """

    op: str
    size: int
    operands: tuple["Vector", ...] = ()
    data: Any = None


class View(NamedTuple):
    """The indices `first + sum(position * stride)`, for each position in an array of `shape`."""

    first: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Matmul(NamedTuple):
    """(batch, rows, inner) times (batch, inner, columns)."""

    batch: int
    rows: int
    inner: int
    columns: int


class Window(NamedTuple):
    """A window that slides over an array of the shape (images, channels, *space).

    A convolution's kernels have the shape (features, channels / groups, *kernel).
    """

    shape: tuple[int, ...]
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    features: int
    groups: int

    @property
    def positions(self) -> tuple[int, ...]:
        axes = zip(self.shape[2:], *self[1:5], strict=True)
        return tuple(
            (size + sum(padding) - (kernel - 1) * dilation - 1) // stride + 1
            for size, kernel, stride, dilation, padding in axes
        )

    @property
    def result_shape(self) -> tuple[int, ...]:
        return (self.shape[0], self.features, *self.positions)

    @property
    def result_size(self) -> int:
        return math.prod(self.result_shape)


class Computation(NamedTuple):
    """One step of a controller. Its inputs are named observation, memory and noise.

    The observation and the action hold the numbers of their layouts' arrays, one after another.
    """

    steps: list[Vector]  # each after its operands
    action: Vector
    next_memory: Vector | None
    observation_layout: Layout
    observation_names: tuple[str, ...]
    action_layout: Layout
    noise_size: int
    initial_memory: Float[np.ndarray, " memory"]

    @property
    def dtype(self) -> np.dtype:
        return self.initial_memory.dtype

    @property
    def observation_size(self) -> int:
        return sum(array.count for _, array in self.observation_layout.arrays())

    @property
    def memory_size(self) -> int:
        return len(self.initial_memory)

    @property
    def discrete(self) -> bool:
        return all(np.dtype(array.dtype).kind != "f" for _, array in self.action_layout.arrays())


def in_order(results: Iterable[Vector]) -> list[Vector]:
    """The vectors that the results need, each after its operands."""
    ordered: dict[Vector, None] = {}
    pending = list(results)[::-1]
    while pending:
        missing = [operand for operand in pending[-1].operands if operand not in ordered]
        if missing:
            pending.extend(missing[::-1])
        else:
            ordered[pending.pop()] = None
    return list(ordered)
