"""Building a computation's steps from operations on arrays of any shape.

An array that depends on the inputs is held as `Cells`: for each of its elements, a number that
says where in which vector it lies. Reshaping, slicing and broadcasting then move those numbers
about, and leave a step in the computation only where arithmetic needs the elements side by side.
"""

import dataclasses
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from sane_jax.exporters.computation import Matmul, Vector, View
from sane_jax.exporters.operations import REWRITES

_NEUTRAL = {"add": 0, "mul": 1}
_SMALL_TABLE = 256  # numbers, which take less room than the code that would spare them


@dataclasses.dataclass(frozen=True)
class Cells:
    ids: Int[np.ndarray, "*shape"]


Value: TypeAlias = Any  # Cells, or an array that is known before the controller runs


def contents(value: Value) -> np.ndarray:
    return value.ids if isinstance(value, Cells) else np.asarray(value)


def rearranged(value: Value, array: np.ndarray) -> Value:
    """`array`, which was made from the value's contents, as a value of the same kind."""
    return Cells(array) if isinstance(value, Cells) else array


def transposed(value: Value, axes: Any) -> Value:
    return rearranged(value, contents(value).transpose(axes))


class Graph:
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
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
            value = self.add(self._constant(value), np.shape(value))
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
            return self._constant(value)
        key = value.ids.tobytes()
        if key not in self._gathered:
            self._gathered[key] = self._gather(value.ids.ravel())
        return self._gathered[key]

    def elementwise(self, op: str, *operands: Value) -> Value:
        if op in REWRITES:
            return REWRITES[op](self.elementwise, *operands)
        arrays = np.broadcast_arrays(*map(contents, operands))
        variable = [isinstance(operand, Cells) for operand in operands]
        if op in _NEUTRAL and variable.count(True) == 1:
            constants, ids = arrays if variable[1] else arrays[::-1]
            if np.all(constants == _NEUTRAL[op]):
                return Cells(ids)
        # Working in the order in which the elements are stored spares a transpose at each layer.
        axes = _storage_order(arrays[variable.index(True)]) if any(variable) else None
        arrays = tuple(array.transpose(axes) for array in arrays)
        vectors = tuple(map(self._operand, map(rearranged, operands, arrays)))
        vector = Vector(op, max(each.size for each in vectors), vectors)
        if op == "mul" and variable.count(True) == 1:
            factors, ids = arrays if variable[1] else arrays[::-1]
            self._scaled[vector] = factors.ravel(), ids.ravel()
        ids = np.resize(self.add(vector, (vector.size,)).ids, arrays[0].shape)
        return Cells(ids.transpose(None if axes is None else np.argsort(axes)))

    def reduce_rows(self, op: str, ids: Int[np.ndarray, "rows columns"]) -> Value:
        """A sum of constants times variables that the rows share becomes one matrix product."""
        owners = self._owners(ids)
        if op == "sum" and len(owners) == 1 and owners[0] in self._scaled:
            factors, sources = (each[self._locate(ids)[1]] for each in self._scaled[owners[0]])
            if len(ids) * len(np.unique(sources)) <= max(2 * ids.size, _SMALL_TABLE):
                return self.product(factors, sources)
        return self.add(Vector(op, len(ids), (self.vector(Cells(ids)),)), (len(ids),))

    def product(
        self, factors: Float[np.ndarray, "rows columns"], ids: Int[np.ndarray, "rows columns"]
    ) -> Value:
        """Each row's sum of factor times cell. Vectors with no weight in it are left out."""
        used = factors != 0
        if not used.any():
            return np.zeros(len(ids), self.dtype)
        owner = self._locate(ids)[0]
        kept = np.isin(owner, owner[used])
        sources, columns = np.unique(ids[kept], return_inverse=True)
        matrix = np.zeros((len(sources), len(ids)), self.dtype)
        np.add.at(matrix, (columns, np.nonzero(kept)[0]), factors[kept])
        operand = self.vector(Cells(sources))
        if operand.op == "constant":
            return operand.data @ matrix
        sizes = Matmul(1, 1, *matrix.shape)
        return self.add(Vector("matmul", len(ids), (operand, self._constant(matrix)), sizes), (-1,))

    def _constant(self, values: Any) -> Vector:
        flat = np.asarray(values, self.dtype).ravel()
        return Vector("constant", flat.size, data=flat)

    def _operand(self, value: Value) -> Vector:
        """For an elementwise step. A constant that repeats, as a bias does, is stored once."""
        array = compact = contents(value)
        for axis in range(array.ndim):
            first = compact.take([0], axis)
            compact = first if np.all(compact == first) else compact
        if compact.size == 1:
            return self.vector(rearranged(value, compact))
        if isinstance(value, Cells) or array.size <= _SMALL_TABLE:
            return self.vector(value)
        places = np.broadcast_to(np.arange(compact.size).reshape(compact.shape), array.shape)
        return _pick(self._constant(compact), places.ravel())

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
            return self._part(self.vector(Cells(distinct)), order)
        pieces = [
            self._part(self._vectors[number], run)
            for number, run in zip(owner[np.r_[0, edges]], np.split(places, edges), strict=True)
        ]
        if all(piece.op == "constant" for piece in pieces):
            return self._constant(np.concatenate([piece.data for piece in pieces]))
        return pieces[0] if len(pieces) == 1 else Vector("concatenate", len(ids), tuple(pieces))

    def _part(self, vector: Vector, places: Int[np.ndarray, " size"]) -> Vector:
        if vector.op == "constant":
            return self._constant(vector.data[places])
        return _pick(vector, places)


def _storage_order(ids: Int[np.ndarray, "*shape"]) -> Int[np.ndarray, " axes"]:
    """The axes from the longest stride to the shortest, or as they are if some are broadcast."""
    long = np.flatnonzero(np.array(ids.shape) > 1)
    strides = np.array([np.diff(ids.take([0, 1], axis), axis=axis).flat[0] for axis in long])
    axes = np.arange(ids.ndim)
    if np.all(strides > 0):
        axes[long] = long[np.argsort(-strides, kind="stable")]
    return axes


def _pick(vector: Vector, places: Int[np.ndarray, " size"]) -> Vector:
    view = _as_view(places)
    if view is None:
        return Vector("take", len(places), (vector,), places)
    if len(places) == vector.size and view == View(0, (vector.size,), (1,)):
        return vector
    return Vector("view", len(places), (vector,), view)


def _as_view(places: Int[np.ndarray, " size"]) -> View | None:
    """The regular grid that the indices form, if they do. It is found from the last axis on."""
    axes = []
    while len(places) > 1:
        steps = np.diff(places)
        length = 1 + int(np.argmax(np.r_[steps != steps[0], True]))
        if len(places) % length or np.any(np.diff(places.reshape(-1, length)) != steps[0]):
            return None
        axes.append((length, int(steps[0])))
        places = places[::length]
    return View(int(places[0]), *zip(*axes[::-1] or [(1, 1)], strict=True))
