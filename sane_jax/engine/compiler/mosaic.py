"""Scalar arithmetic as the code of one GPU thread.

Pallas lowers too few of JAX's operations, so they are written here in MLIR's standard dialects.
Those of `math` become calls to CUDA's library, at full precision.
"""

import math as python_math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.mosaic import gpu as mosaic_gpu
from jax.extend import core
from jax.extend.mlir import ir
from jax.interpreters.mlir import dtype_to_ir_type, make_ir_context
from jaxlib.mlir.dialects import arith, gpu, llvm, math, memref, scf
from jaxtyping import Array, Shaped

from sane_jax import trees
from sane_jax.engine.compiler import jaxprs

Block = list[Shaped[Array, "*shape lanes"]]
Value = Any  # in MLIR

_SAME_NAME = """acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 expm1
    floor log log1p rsqrt sin sinh sqrt tan tanh""".split()  # noqa: SIM905
# For a float, a signed integer, and an unsigned one or a bool.
_INSTRUCTIONS: dict[str, tuple[Any, Any, Any]] = {
    **{name: (getattr(math, name), None, None) for name in _SAME_NAME},
    "abs": (math.absf, math.absi, None),
    "add": (arith.addf, arith.addi, arith.addi),
    "and": (None, arith.andi, arith.andi),
    "clz": (None, math.ctlz, math.ctlz),
    "max": (arith.maximumf, arith.maxsi, arith.maxui),
    "min": (arith.minimumf, arith.minsi, arith.minui),
    "mul": (arith.mulf, arith.muli, arith.muli),
    "mulhi": (None, None, lambda x, y: arith.mului_extended(x, y)[1]),
    "or": (None, arith.ori, arith.ori),
    "population_count": (None, math.ctpop, math.ctpop),
    "sub": (arith.subf, arith.subi, arith.subi),
    "xor": (None, arith.xori, arith.xori),
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_TYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()))  # noqa: SIM905


def check(traced: jaxprs.Traced) -> None:
    """Raises NotImplementedError, with the reason, for a function that can't be written."""
    for equation in jaxprs.equations(traced.jaxpr):
        name = equation.primitive.name
        if name not in (*_INSTRUCTIONS, *_COMPARISONS, *jaxprs.CALLS) and not hasattr(
            _Thread, f"{name}_"
        ):
            raise NotImplementedError(f"uses {name}")
        for dtype in {atom.aval.dtype for atom in (*equation.invars, *equation.outvars)} - _TYPES:  # type: ignore[attr-defined]
            raise NotImplementedError(f"computes in {dtype}")


def while_loop(
    test: jaxprs.Traced,
    test_constants: Block,
    body: jaxprs.Traced,
    body_constants: Block,
    carried: Block,
    threads: int,
) -> Block:
    """`carried` after each lane has applied `body` to it for as long as `test` holds.

    Both functions take the scalars of their constants, and then those of `carried`.
    """
    lanes, groups = carried[-1].shape[-1], (test_constants, body_constants, carried)
    fixed = [_stored(array) for array in (*test_constants, *body_constants) if array.size]
    changing = [_stored(array) for array in carried if array.size]

    def kernel(context: Any, *references: Any) -> None:
        first = arith.muli(gpu.block_id(gpu.Dimension.x), _index(threads))
        lane, remaining = arith.addi(first, gpu.thread_id(gpu.Dimension.x)), iter(references)
        places = [
            [
                (reference, [_index(row), lane], array.dtype)
                for array in group
                if array.size
                for reference in [next(remaining)]
                for row in range(array.size // lanes)
            ]
            for group in groups
        ]
        for_test, for_body, start = ([_load(*place) for place in group] for group in places)
        types = [value.type for value in start]
        loop = scf.WhileOp(types, start)
        with ir.InsertionPoint(before := loop.before.blocks.append(*types)):
            [goes_on] = _write(test, [*for_test, *before.arguments])
            scf.condition(goes_on, list(before.arguments))
        with ir.InsertionPoint(after := loop.after.blocks.append(*types)):
            scf.yield_(_write(body, [*for_body, *after.arguments]))
        for value, (reference, index, dtype) in zip(loop.results, places[-1], strict=True):
            # "i1" is NumPy's one-byte integer, in which bools are stored, and not MLIR's one bit.
            memref.store(
                arith.extui(_type("i1"), value) if dtype.kind == "b" else value, reference, index
            )

    with make_ir_context(), ir.Location.unknown():
        launch = mosaic_gpu.as_gpu_kernel(
            kernel,
            grid=(lanes // threads, 1, 1),
            block=(threads, 1, 1),
            in_shape=trees.shapes(tuple(fixed)),
            out_shape=(),
            smem_scratch_shape=(),
            inout_shape=trees.shapes(tuple(changing)),
            kernel_name="episodes",
        )
    results = iter(launch(*fixed, *changing))
    return [
        next(results).reshape(array.shape).astype(array.dtype) if array.size else array
        for array in carried
    ]


def _stored(array: Shaped[Array, "*shape lanes"]) -> Shaped[Array, "scalars lanes"]:
    return array.reshape(-1, array.shape[-1]).astype(
        jnp.int8 if array.dtype == bool else array.dtype
    )


def _load(reference: Value, index: list[Value], dtype: np.dtype) -> Value:
    value = memref.load(reference, index)
    return arith.trunci(_type(bool), value) if dtype.kind == "b" else value


def _index(number: int) -> Value:
    return mosaic_gpu.c(number, ir.IndexType.get())


def _type(dtype: Any) -> Any:
    dtype = np.dtype(dtype)
    return dtype_to_ir_type(np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" else dtype)


def _constant(value: Any, dtype: Any = None) -> Value:
    array = np.asarray(value).astype(dtype or value.dtype)
    if array.dtype.kind == "u":  # MLIR's integers have no sign
        array = array.view(f"i{array.itemsize}")
    return mosaic_gpu.c(1 * array.item(), _type(array.dtype))


def _write(traced: jaxprs.Traced, arguments: Sequence[Value]) -> list[Value]:
    def apply(equation: core.JaxprEqn, operands: list[Value]) -> list[Value]:
        return [_Thread(equation).write(equation.primitive.name, *operands)]

    inputs = [*map(_constant, traced.constants), *arguments]
    return jaxprs.interpret(traced.jaxpr, inputs, _constant, apply)


class _Thread:
    """Writes one equation. A method named after a primitive gives it XLA's meaning."""

    def __init__(self, equation: core.JaxprEqn) -> None:
        self.params = equation.params
        self.types: list[np.dtype] = [atom.aval.dtype for atom in equation.invars]  # type: ignore[attr-defined]
        self.result: np.dtype = equation.outvars[0].aval.dtype  # type: ignore[attr-defined]
        self.dtype = self.types[0]
        self.kind = {"f": 0, "i": 1}.get(self.dtype.kind, 2)  # the column of _INSTRUCTIONS
        self.bits = 8 * self.dtype.itemsize

    def write(self, name: str, *operands: Value) -> Value:
        if name in _INSTRUCTIONS:
            return _INSTRUCTIONS[name][self.kind](*operands)
        if name not in _COMPARISONS:
            return getattr(self, f"{name}_")(*operands)
        if self.kind == 0:
            predicate = "UNE" if name == "ne" else f"O{name.upper()}"
            return arith.cmpf(arith.CmpFPredicate[predicate], *operands)
        sign = "" if name in ("eq", "ne") else "s" if self.kind == 1 else "u"
        return arith.cmpi(arith.CmpIPredicate[sign + name], *operands)

    def number(self, value: float) -> Value:
        return _constant(value, self.dtype)

    def bitcast_convert_type_(self, x: Value) -> Value:
        return x if x.type == _type(self.result) else arith.bitcast(_type(self.result), x)

    def clamp_(self, low: Value, x: Value, high: Value) -> Value:
        return self.write("min", self.write("max", x, low), high)

    def convert_element_type_(self, x: Value) -> Value:
        target, kind = _type(self.result), self.result.kind
        if x.type == target:
            return x
        if kind == "b":
            return self.write("ne", x, self.number(0))
        if kind == "f" and self.kind:
            return (arith.sitofp if self.kind == 1 else arith.uitofp)(target, x)
        if kind != "f" and not self.kind:  # saturating, with 0 for NaN
            name = f"llvm.fpto{'s' if kind == 'i' else 'u'}i.sat"
            return llvm.call_intrinsic(target, name, [x], [], [])
        if target.width < x.type.width:
            return (arith.truncf if kind == "f" else arith.trunci)(target, x)
        return (arith.extf, arith.extsi, arith.extui)[self.kind](target, x)

    def div_(self, x: Value, y: Value) -> Value:
        if self.kind == 0:
            return arith.divf(x, y)
        is_zero, divisor = self._divisor(x, y)
        quotient = (arith.divsi if self.kind == 1 else arith.divui)(x, divisor)
        return arith.select(is_zero, self.number(-1), quotient)

    def rem_(self, x: Value, y: Value) -> Value:
        if self.kind == 0:
            return self._call("fmod", x, y)
        is_zero, divisor = self._divisor(x, y)
        return arith.select(
            is_zero, x, (arith.remsi if self.kind == 1 else arith.remui)(x, divisor)
        )

    def _divisor(self, x: Value, y: Value) -> tuple[Value, Value]:
        """Whether `y` is 0, and `y` with 1 wherever the division would be undefined."""
        undefined = is_zero = self.write("eq", y, self.number(0))
        if self.kind == 1:
            is_lowest = self.write("eq", x, self.number(np.iinfo(self.dtype).min))
            overflows = arith.andi(is_lowest, self.write("eq", y, self.number(-1)))
            undefined = arith.ori(is_zero, overflows)
        return is_zero, arith.select(undefined, self.number(1), y)

    def erf_inv_(self, x: Value) -> Value:
        return self._call("erfinv", x)

    def nextafter_(self, x: Value, y: Value) -> Value:
        return self._call("nextafter", x, y)

    def _call(self, function: str, *operands: Value) -> Value:
        """A function of CUDA's library that the `math` dialect lacks."""
        name, kind = f"__nv_{function}{'f' * (self.bits == 32)}", _type(self.dtype)
        module = ir.InsertionPoint.current.block.owner.operation
        while module.parent is not None:
            module = module.parent
        if name not in ir.SymbolTable(module):
            signature = f"!llvm.func<{kind} ({', '.join([str(kind)] * len(operands))})>"
            with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
                llvm.LLVMFuncOp(name, ir.TypeAttr.get(ir.Type.parse(signature)))
        return llvm.call(kind, operands, [], [], callee=name)

    def integer_pow_(self, x: Value) -> Value:
        power, result = self.params["y"], self.number(1)
        for digit in f"{abs(power):b}":
            result = self.write("mul", result, result)
            result = self.write("mul", result, x) if digit == "1" else result
        return self.div_(self.number(1), result) if power < 0 else result

    def is_finite_(self, x: Value) -> Value:
        return self.write("lt", math.absf(x), self.number(python_math.inf))

    def logistic_(self, x: Value) -> Value:
        return arith.divf(self.number(1), arith.addf(self.number(1), math.exp(arith.negf(x))))

    def neg_(self, x: Value) -> Value:
        return arith.subi(self.number(0), x) if self.kind else arith.negf(x)

    def not_(self, x: Value) -> Value:
        return arith.xori(x, self.number(-1))

    def pow_(self, x: Value, y: Value) -> Value:
        return math.powf(x, y if self.types[1].kind == "f" else arith.sitofp(x.type, y))

    def round_(self, x: Value) -> Value:
        to_even = self.params["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN
        return math.roundeven(x) if to_even else math.round(x)

    def select_n_(self, which: Value, chosen: Value, *others: Value) -> Value:
        for number, case in enumerate(others, start=1):
            reached = which if self.dtype == bool else self.write("ge", which, self.number(number))
            chosen = arith.select(reached, case, chosen)
        return chosen

    def shift_left_(self, x: Value, y: Value) -> Value:
        return arith.select(self._within_width(y), arith.shli(x, y), self.number(0))

    def shift_right_logical_(self, x: Value, y: Value) -> Value:
        return arith.select(self._within_width(y), arith.shrui(x, y), self.number(0))

    def shift_right_arithmetic_(self, x: Value, y: Value) -> Value:
        return arith.shrsi(x, arith.minui(y, self.number(self.bits - 1)))

    def _within_width(self, shift: Value) -> Value:
        return arith.cmpi(arith.CmpIPredicate.ult, shift, self.number(self.bits))

    def sign_(self, x: Value) -> Value:
        zero = self.number(0)
        below = arith.select(self.write("lt", x, zero), self.number(-1), x)
        return arith.select(self.write("gt", x, zero), self.number(1), below)

    def square_(self, x: Value) -> Value:
        return self.write("mul", x, x)
