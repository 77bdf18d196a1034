"""A controller as a list of steps on flat float32 vectors, which every format can spell.

While the list is built, an array that depends on the inputs is held as `Cells`: for each of its
elements, a number that says where in which vector it lies. Reshaping, slicing and broadcasting
then move numbers about, and leave nothing in the exported code.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from sane_jax.exporters.operations import REWRITES

_NEUTRAL = {"add": 0, "mul": 1}


@dataclasses.dataclass(frozen=True, eq=False)
class Vector:
    """`op` is one of operations.ELEMENTWISE, whose operands have this size or size 1, or:

    input        `data` is its name
    constant     `data` is its values
    slice        `data` is the first index
    take         `data` is the indices
    product      `data` is the matrix
    concatenate
    argmax       the first largest element's index, as a vector of one
    largest      that element
    """

    op: str
    size: int
    operands: tuple["Vector", ...] = ()
    data: Any = None


class Program(NamedTuple):
    """One step of a controller. Its inputs are named observation, memory and noise."""

    steps: list[Vector]  # each after its operands
    action: Vector
    next_memory: Vector | None
    observation_size: int
    noise_size: int
    initial_memory: Float[np.ndarray, " memory"]
    action_shape: tuple[int, ...]
    discrete: bool

    @property
    def memory_size(self) -> int:
        return len(self.initial_memory)


@dataclasses.dataclass(frozen=True)
class Cells:
    ids: Int[np.ndarray, "*shape"]


Value: TypeAlias = Any  # Cells, or an array that is known before the controller runs


class Graph:
    def __init__(self) -> None:
        self._vectors: list[Vector] = []
        self._starts = [0]  # each vector's first cell, and the first that is free
        self._gathered: dict[bytes, Vector] = {}
        self._scaled: dict[Vector, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, vector: Vector, shape: tuple[int, ...]) -> Cells:
        self._vectors.append(vector)
        self._starts.append(self._starts[-1] + vector.size)
        ids = np.arange(*self._starts[-2:], dtype=np.int32)
        return Cells(ids.reshape(shape))

    def ids(self, value: Value) -> Int[np.ndarray, "*shape"]:
        if not isinstance(value, Cells):
            value = self.add(_constant(value), np.shape(value))
        return value.ids

    def value(self, ids: Any, dtype: Any) -> Value:
        """The array that the cells hold if they are all constant, and otherwise the cells."""
        ids = np.asarray(ids)
        if not ids.size:
            return np.zeros(ids.shape, dtype)
        if all(vector.op == "constant" for vector in self._owners(ids)):
            return self.vector(Cells(ids)).data.reshape(ids.shape).astype(dtype)
        return Cells(ids)

    def vector(self, value: Value) -> Vector:
        """One vector that holds the elements in order."""
        if not isinstance(value, Cells):
            return _constant(value)
        key = value.ids.tobytes()
        if key not in self._gathered:
            self._gathered[key] = self._gather(value.ids.ravel())
        return self._gathered[key]

    def elementwise(self, op: str, *operands: Value) -> Value:
        if op in REWRITES:
            return REWRITES[op](self.elementwise, *operands)
        arrays = np.broadcast_arrays(*(x.ids if isinstance(x, Cells) else x for x in operands))
        variable = [isinstance(operand, Cells) for operand in operands]
        if op in _NEUTRAL and variable.count(True) == 1:
            constants, ids = arrays if variable[1] else arrays[::-1]
            if np.all(constants == _NEUTRAL[op]):
                return Cells(ids)
        vectors = []
        for array, is_variable in zip(arrays, variable, strict=True):
            flat = array.ravel()
            flat = flat[:1] if np.all(flat == flat[0]) else flat
            vectors.append(self.vector(Cells(flat) if is_variable else flat))
        vector = Vector(op, max(each.size for each in vectors), tuple(vectors))
        if op == "mul" and not all(variable):
            factors, ids = arrays if variable[1] else arrays[::-1]
            self._scaled[vector] = factors.ravel(), ids.ravel()
        ids = self.add(vector, (vector.size,)).ids
        return Cells(np.resize(ids, arrays[0].shape))

    def sum_rows(self, ids: Int[np.ndarray, "rows columns"]) -> Value:
        """A sum of constants times variables becomes one matrix product."""
        owners = self._owners(ids)
        if len(owners) == 1 and owners[0] in self._scaled:
            factors, sources = self._scaled[owners[0]]
            places = self._locate(ids)[1]
            return self.product(factors[places], sources[places])
        return self.product(np.ones(ids.shape), ids)

    def product(
        self, factors: Float[np.ndarray, "rows columns"], ids: Int[np.ndarray, "rows columns"]
    ) -> Value:
        """Each row's sum of factor times cell. Vectors with no weight in it are left out."""
        used = factors != 0
        if not used.any():
            return np.zeros(len(ids), np.float32)
        owner = self._locate(ids)[0]
        kept = np.isin(owner, owner[used])
        sources, columns = np.unique(ids[kept], return_inverse=True)
        matrix = np.zeros((len(ids), len(sources)), np.float32)
        np.add.at(matrix, (np.nonzero(kept)[0], columns), factors[kept])
        operand = self.vector(Cells(sources))
        if operand.op == "constant":
            return matrix @ operand.data
        return self.add(Vector("product", len(matrix), (operand,), matrix), (len(matrix),))

    def _locate(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The number of each cell's vector, and its place in that vector."""
        owner = np.searchsorted(self._starts, ids, side="right") - 1
        return owner, ids - np.take(self._starts, owner)

    def _owners(self, ids: np.ndarray) -> list[Vector]:
        return [self._vectors[number] for number in np.unique(self._locate(ids)[0])]

    def _gather(self, ids: Int[np.ndarray, " size"]) -> Vector:
        owner, places = self._locate(ids)
        edges = np.flatnonzero(np.diff(owner)) + 1
        if len(edges) + 1 > len(np.unique(owner)):  # interleaved: join first, and then pick
            distinct, order = np.unique(ids, return_inverse=True)
            return _pick(self.vector(Cells(distinct)), order)
        pieces = [
            _pick(self._vectors[number], run)
            for number, run in zip(owner[np.r_[0, edges]], np.split(places, edges), strict=True)
        ]
        if all(piece.op == "constant" for piece in pieces):
            return _constant(np.concatenate([piece.data for piece in pieces]))
        return pieces[0] if len(pieces) == 1 else Vector("concatenate", len(ids), tuple(pieces))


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


def _constant(values: Any) -> Vector:
    flat = np.asarray(values, np.float32).ravel()
    return Vector("constant", flat.size, data=flat)


def _pick(vector: Vector, places: Int[np.ndarray, " size"]) -> Vector:
    if vector.op == "constant":
        return _constant(vector.data[places])
    if np.any(np.diff(places) != 1):
        return Vector("take", len(places), (vector,), places)
    if len(places) == vector.size:
        return vector
    return Vector("slice", len(places), (vector,), int(places[0]))
