"""An ONNX model that takes a batch of observations."""

import json
from typing import Any

import numpy as np

from sane_jax.errors import SaneJaxError
from sane_jax.exporters.computation import Computation, Matmul, Vector, View, Window
from sane_jax.exporters.description import list_inputs, summary
from sane_jax.exporters.operations import COMPARISONS, ELEMENTWISE

try:
    from onnx import TensorProto, checker, helper, numpy_helper
except ModuleNotFoundError:
    raise SaneJaxError(
        "ONNX needs the onnx package: pip install 'sane-jax[onnx]'. NumPy and C need nothing more."
    ) from None

# Old enough for the runtimes of 2022.
OPSET = 17
IR_VERSION = 8
# ONNX Runtime has these in single precision alone.
_SINGLE_ONLY = {"Atan", "Conv", "Erf"}


def write(computation: Computation, name: str, title: str) -> bytes:
    builder = _Builder(computation.dtype)
    inputs = builder.read_observation(computation)
    for vector in computation.steps:
        builder.add(vector)
    outputs = builder.write_action(computation)
    if computation.next_memory:
        builder.node("Identity", builder.batched(computation.next_memory), name="next_memory")
        outputs.append(_batch_of("next_memory", computation.dtype, (computation.memory_size,)))
    sizes = {"memory": computation.memory_size, "noise": computation.noise_size}
    inputs += [_batch_of(each, computation.dtype, (size,)) for each, size in sizes.items() if size]
    model = helper.make_model(
        helper.make_graph(builder.nodes, name, inputs, outputs, builder.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="sane_jax",
        doc_string=f"{title}\n\n{summary(computation)}",
    )
    properties = {
        "initial_memory": computation.initial_memory.tolist(),
        "inputs": list_inputs(computation),
    }
    helper.set_model_props(model, {key: json.dumps(value) for key, value in properties.items()})
    checker.check_model(model, full_check=True)
    return model.SerializeToString()


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _batch_of(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
    return helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *shape])


class _Builder:
    """A vector has the shape (batch, size), or (1, size) if it comes from constants alone."""

    def __init__(self, dtype: np.dtype) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._dtype = dtype
        self._names: dict[Vector, str] = {}
        self._fixed: set[Vector] = set()
        self._observation = ""

    def node(self, op: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        narrowed = op in _SINGLE_ONLY and self._dtype != np.float32
        if narrowed:
            inputs = tuple(self._cast(each, np.float32) for each in inputs)
        name = name or f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return self._cast(name, self._dtype) if narrowed else name

    def read_observation(self, computation: Computation) -> list[Any]:
        """The model has an input for each of the observation's arrays."""
        inputs, pieces = [], []
        for name, array in computation.observation_layout.arrays():
            inputs.append(_batch_of(name, np.int64 if array.choices else self._dtype, array.shape))
            pieces.append(self._cast(self._reshape(name, -1, array.count), self._dtype))
        self._observation = self.node("Concat", *pieces, axis=1)
        return inputs

    def write_action(self, computation: Computation) -> list[Any]:
        outputs, first, action = [], 0, self.batched(computation.action)
        for name, array in computation.action_layout.arrays("action"):
            numbers = self._view(action, View(first, (array.count,), (1,)))
            shaped = self._reshape(numbers, -1, *array.shape)
            self.node("Cast", shaped, to=_element_type(array.dtype), name=name)
            outputs.append(_batch_of(name, array.dtype, array.shape))
            first += array.count
        return outputs

    def batched(self, vector: Vector) -> str:
        if vector not in self._fixed:
            return self._names[vector]
        rows = self.node("Shape", self._observation, end=1)
        shape = self.node("Concat", rows, self._integers([1]), axis=0)
        return self.node("Expand", self._names[vector], shape)

    def add(self, vector: Vector) -> None:
        self._names[vector] = self._spell(vector, [self._names[x] for x in vector.operands])
        if vector.op not in ("input", "concatenate") and self._fixed.issuperset(vector.operands):
            self._fixed.add(vector)

    def _spell(self, vector: Vector, operands: list[str]) -> str:
        match vector.op:
            case "input":
                return self._observation if vector.data == "observation" else vector.data
            case "constant":
                return self._constant(vector.data[None])
            case "view":
                return self._view(operands[0], vector.data)
            case "take":
                return self.node("Gather", *operands, self._integers(vector.data), axis=1)
            case "concatenate":
                return self.node("Concat", *map(self.batched, vector.operands), axis=1)
            case "matmul":
                return self._reshape(self._matmul(vector, vector.data), -1, vector.size)
            case "convolve" | "max_pool":
                return self._reshape(self._slide(operands, vector.data), -1, vector.size)
            case "sum" | "max_of" | "argmax":
                rows = self._reshape(operands[0], 0, vector.size, -1)
                if vector.op == "sum":
                    return self.node("ReduceSum", rows, self._integers([2]), keepdims=0)
                if vector.op == "max_of":
                    return self.node("ReduceMax", rows, axes=[2], keepdims=0)
                return self._cast(self.node("ArgMax", rows, axis=2, keepdims=0), self._dtype)
            case "where":
                operands[0] = self.node("Cast", operands[0], to=TensorProto.BOOL)
        result = self.node(ELEMENTWISE[vector.op].onnx, *operands)
        return self._cast(result, self._dtype) if vector.op in COMPARISONS else result

    def _view(self, source: str, view: View) -> str:
        if view.strides == (1,):
            ends = view.first, view.first + view.shape[0], 1
            return self.node("Slice", source, *(self._integers([each]) for each in ends))
        # The indices are a sum of ranges, which a runtime works out when it loads the model.
        places = self._integers([view.first])
        for count, stride in zip(view.shape, view.strides, strict=True):
            positions = self.node("Range", *map(self._integers, (0, count, 1)))
            offsets = self.node("Mul", positions, self._integers(stride))
            places = self._reshape(self.node("Add", self._reshape(places, -1, 1), offsets), -1)
        return self.node("Gather", source, places, axis=1)

    def _matmul(self, vector: Vector, sizes: Matmul) -> str:
        left, right = (self._names[operand] for operand in vector.operands)
        if sizes.batch == 1 and vector.operands[1] in self._fixed:  # one product for the batch
            shapes: Any = (-1, sizes.inner), sizes[2:]
        else:
            shapes = (-1, *sizes[:3]), (-1, sizes.batch, *sizes[2:])
        return self.node(
            "MatMul", self._reshape(left, *shapes[0]), self._reshape(right, *shapes[1])
        )

    def _slide(self, operands: list[str], window: Window) -> str:
        images = self._reshape(operands[0], -1, *window.shape[1:])
        geometry: dict[str, Any] = {"strides": window.strides, "dilations": window.dilation}
        before, after = zip(*window.padding, strict=True)
        if len(operands) == 2:
            shape = window.features, window.shape[1] // window.groups, *window.kernel
            kernels = self._reshape(operands[1], *shape)
            geometry |= {"pads": before + after, "group": window.groups}
            return self.node("Conv", images, kernels, **geometry)
        if np.all(np.max(window.padding, axis=1) < window.kernel):
            geometry["pads"] = before + after
        else:  # MaxPool refuses padding as wide as its kernel
            lowest = self._constant(np.array(-np.inf, self._dtype))
            images = self.node("Pad", images, self._integers([0, 0, *before, 0, 0, *after]), lowest)
        return self.node("MaxPool", images, kernel_shape=window.kernel, **geometry)

    def _constant(self, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def _integers(self, values: Any) -> str:
        return self._constant(np.array(values, np.int64))

    def _reshape(self, name: str, *shape: int) -> str:
        return self.node("Reshape", name, self._integers(shape))

    def _cast(self, name: str, dtype: Any) -> str:
        return self.node("Cast", name, to=_element_type(dtype))
