"""An ONNX model that takes a batch of observations."""

import json
from typing import Any

import numpy as np

from sane_jax.errors import SaneJaxError
from sane_jax.exporters.graph import Program, Vector
from sane_jax.exporters.operations import COMPARISONS, ELEMENTWISE
from sane_jax.exporters.source import summary

try:
    from onnx import TensorProto, checker, helper, numpy_helper
except ModuleNotFoundError:
    raise SaneJaxError(
        "ONNX needs the onnx package: pip install 'sane-jax[onnx]'. NumPy and C need nothing more."
    ) from None

# Old enough for the runtimes of 2022.
OPSET = 17
IR_VERSION = 8


def write(program: Program, name: str, title: str) -> bytes:
    builder = _Builder()
    for vector in program.steps:
        builder.add(vector)

    def batch_of(name: str, *shape: int, kind: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, kind, ["batch", *shape])

    shape = builder.constant(np.array([-1, *program.action_shape], np.int64))
    action = builder.node("Reshape", builder.batched(program.action), shape)
    kind = TensorProto.INT64 if program.discrete else TensorProto.FLOAT
    outputs = [
        batch_of(
            builder.node("Cast", action, to=kind, name="action"), *program.action_shape, kind=kind
        )
    ]
    if program.next_memory:
        builder.node("Identity", builder.batched(program.next_memory), name="next_memory")
        outputs.append(batch_of("next_memory", program.memory_size))
    sizes = {
        "observation": program.observation_size,
        "memory": program.memory_size,
        "noise": program.noise_size,
    }
    inputs = [batch_of(each, size) for each, size in sizes.items() if size]
    model = helper.make_model(
        helper.make_graph(builder.nodes, name, inputs, outputs, builder.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="sane_jax",
        doc_string=f"{title}\n\n{summary(program)}",
    )
    helper.set_model_props(model, {"initial_memory": json.dumps(program.initial_memory.tolist())})
    checker.check_model(model, full_check=True)
    return model.SerializeToString()


class _Builder:
    """A vector has the shape (batch, size), or (1, size) if it is constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names: dict[Vector, str] = {}

    def node(self, op: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def batched(self, vector: Vector) -> str:
        if vector.op != "constant":
            return self._names[vector]
        rows = self.node("Shape", "observation", end=1)
        shape = self.node("Concat", rows, self.constant(np.ones(1, np.int64)), axis=0)
        return self.node("Expand", self._names[vector], shape)

    def add(self, vector: Vector) -> None:
        self._names[vector] = self._spell(vector, [self._names[x] for x in vector.operands])

    def _spell(self, vector: Vector, operands: list[str]) -> str:
        match vector.op:
            case "input":
                return vector.data
            case "constant":
                return self.constant(vector.data[None])
            case "slice" | "take":
                places = vector.data + (np.arange(vector.size) if vector.op == "slice" else 0)
                return self.node(
                    "Gather", *operands, self.constant(places.astype(np.int64)), axis=1
                )
            case "product":
                return self.node("MatMul", *operands, self.constant(vector.data.T))
            case "concatenate":
                return self.node("Concat", *map(self.batched, vector.operands), axis=1)
            case "largest":
                return self.node("ReduceMax", self.batched(vector.operands[0]), axes=[1])
            case "argmax":
                index = self.node("ArgMax", self.batched(vector.operands[0]), axis=1)
                return self.node("Cast", index, to=TensorProto.FLOAT)
            case "where":
                operands[0] = self.node("Cast", operands[0], to=TensorProto.BOOL)
        result = self.node(ELEMENTWISE[vector.op].onnx, *operands)
        return (
            self.node("Cast", result, to=TensorProto.FLOAT) if vector.op in COMPARISONS else result
        )
