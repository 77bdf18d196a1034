"""Matrix products, convolutions and pooling, each brought to the one form that writers spell."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax import lax

from sane_jax.exporters.computation import Matmul, Vector, Window
from sane_jax.exporters.graph import Cells, Graph, Value, contents, transposed
from sane_jax.exporters.operations import UntranslatableError


def dot_general(graph: Graph, left: Value, right: Value, params: Mapping[str, Any]) -> Value:
    def grouped(value: Value, summed: Any, batch: Any) -> tuple[list[int], ...]:
        free = [axis for axis in range(contents(value).ndim) if axis not in (*summed, *batch)]
        return list(batch), free, list(summed)

    def sizes(value: Value, axes: list[int]) -> list[int]:
        return [contents(value).shape[axis] for axis in axes]

    left_axes, right_axes = map(grouped, (left, right), *params["dimension_numbers"])
    batch, rows, inner = (sizes(left, axes) for axes in left_axes)
    columns = sizes(right, right_axes[1])
    matmul = Matmul(*map(math.prod, (batch, rows, inner, columns)))
    left = transposed(left, [axis for axes in left_axes for axis in axes])
    right = transposed(right, [*right_axes[0], *right_axes[2], *right_axes[1]])
    if matmul.batch == matmul.columns == 1:  # as a row times a matrix, which vectorizes better
        flipped = np.reshape(contents(left), (matmul.rows, matmul.inner)).T
        left, right = right, Cells(flipped) if isinstance(left, Cells) else flipped
        matmul = Matmul(1, 1, matmul.inner, matmul.rows)
    shape = (*batch, *rows, *columns)
    operands = graph.vector(left), graph.vector(right)
    return graph.add(Vector("matmul", math.prod(shape), operands, matmul), shape)


def convolution(graph: Graph, images: Value, kernels: Value, params: Mapping[str, Any]) -> Value:
    if isinstance(kernels, Cells):
        raise UntranslatableError("convolves with a kernel that depends on its inputs")
    if params["batch_group_count"] != 1:
        raise UntranslatableError("uses conv_general_dilated with a batch_group_count")
    image_axes, kernel_axes, result_axes = params["dimension_numbers"]
    kernels = transposed(kernels, kernel_axes)
    ids, padding = transposed(images, image_axes).ids, params["padding"]
    if set(params["lhs_dilation"]) - {1} or np.min(padding, initial=0) < 0:
        # A transposed convolution spreads its input out, and may crop it.
        spaces = zip(padding, params["lhs_dilation"], strict=True)
        edges = [(0, 0, 0)] * 2 + [(*ends, gap - 1) for ends, gap in spaces]
        ids, padding = np.asarray(lax.pad(ids, graph.ids(0.0), edges)), [(0, 0)] * len(padding)
    window = _window(
        ids.shape,
        (kernels.shape[2:], params["window_strides"], params["rhs_dilation"], padding),
        features=len(kernels),
        groups=params["feature_group_count"],
    )
    return transposed(_slide(graph, window, Cells(ids), kernels), np.argsort(result_axes))


def pooling(graph: Graph, name: str, value: Value, params: Mapping[str, Any]) -> Value:
    """The axes along which the window doesn't move act as channels."""
    if name == "reduce_window_min":
        largest = pooling(graph, "reduce_window_max", graph.elementwise("neg", value), params)
        return graph.elementwise("neg", largest)
    if set(params["base_dilation"]) - {1} or np.min(params["padding"], initial=0) < 0:
        raise UntranslatableError(f"uses {name} with a base_dilation or negative padding")
    names = "window_dimensions", "window_strides", "window_dilation", "padding"
    geometry = list(zip(*(params[each] for each in names), strict=True))
    moving = [
        axis
        for axis, (kernel, stride, _, padding) in enumerate(geometry)
        if kernel > 1 or stride > 1 or any(padding)
    ]
    if not moving:
        return value
    shape = value.ids.shape
    still = [axis for axis in range(len(shape)) if axis not in moving]
    channels = math.prod(shape[axis] for axis in still)
    window = _window(
        (1, channels, *(shape[axis] for axis in moving)),
        tuple(zip(*(geometry[axis] for axis in moving), strict=True)),
        features=channels,
        groups=channels,
    )
    ones = [np.ones((channels, 1, *window.kernel))] if name == "reduce_window_sum" else []
    ids = _slide(graph, window, transposed(value, still + moving), *ones).ids
    ids = ids.reshape(*(shape[axis] for axis in still), *window.positions)
    return Cells(ids.transpose(np.argsort(still + moving)))


def _window(shape: Any, geometry: Any, features: int, groups: int) -> Window:
    """With plain integers throughout, since they are written into source code."""
    kernel, strides, dilation = (tuple(map(int, each)) for each in geometry[:3])
    padding = tuple((int(before), int(after)) for before, after in geometry[3])
    return Window(tuple(shape), kernel, strides, dilation, padding, features, int(groups))


def _slide(graph: Graph, window: Window, *operands: Value) -> Cells:
    op = "convolve" if len(operands) == 2 else "max_pool"
    vector = Vector(op, window.result_size, tuple(map(graph.vector, operands)), window)
    return graph.add(vector, window.result_shape)
