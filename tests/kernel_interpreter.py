"""Runs the fused kernel's MLIR in NumPy, all threads at once, by the dialects' own definitions."""

import operator

import jax
import numpy as np
from jax.experimental.mosaic.gpu import utils
from jax.extend.mlir import ir
from jaxlib.mlir.dialects import func
from scipy import special


def signed(x):
    return -x.astype("i1") if x.dtype == bool else x.view(f"i{x.itemsize}")


def on_signed(function):
    return lambda *operands: function(*map(signed, operands))


def quotient(x, y):
    assert y.all() and not np.any((x == np.iinfo(x.dtype).min) & (y == -1)), "undefined"
    return (x - np.fmod(x, y)) // y


def saturated(x, dtype):
    limits, x = np.iinfo(dtype), np.nan_to_num(x.astype(np.longdouble))
    return np.clip(np.trunc(x), limits.min, limits.max).astype(dtype)


def leading_zeros(x):
    return np.vectorize(lambda each: 8 * x.itemsize - int(each).bit_length())(x)


# Integers are held unsigned.
FUNCTIONS = {
    **{name: getattr(np, name) for name in "cbrt ceil exp exp2 expm1 floor log log1p sqrt".split()},  # noqa: SIM905
    **{
        name + h: getattr(np, name + h)
        for name in ("sin", "cos", "tan", "asin", "acos", "atan")
        for h in ("", "h")
    },
    **dict.fromkeys(["addf", "addi"], np.add),
    **dict.fromkeys(["subf", "subi"], np.subtract),
    **dict.fromkeys(["mulf", "muli"], np.multiply),
    **dict.fromkeys(["maximumf", "maxui"], np.maximum),
    **dict.fromkeys(["minimumf", "minui"], np.minimum),
    **dict.fromkeys(["extui", "extf", "truncf", "uitofp"], np.asarray),
    **dict.fromkeys(["extsi", "sitofp"], signed),
    "absf": np.abs,
    "absi": on_signed(np.abs),
    "andi": np.bitwise_and,
    "atan2": np.atan2,
    "ctlz": leading_zeros,
    "ctpop": np.bitwise_count,
    "divf": np.divide,
    "divsi": on_signed(quotient),
    "divui": quotient,
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "fmod": np.fmod,
    "maxsi": on_signed(np.maximum),
    "minsi": on_signed(np.minimum),
    "negf": np.negative,
    "nextafter": np.nextafter,
    "ori": np.bitwise_or,
    "powf": np.power,
    "remsi": on_signed(np.fmod),
    "remui": np.fmod,
    "round": lambda x: np.copysign(np.floor(abs(x) + 0.5), x),
    "roundeven": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "select": np.where,
    "shli": np.left_shift,
    "shrsi": on_signed(np.right_shift),
    "shrui": np.right_shift,
    "xori": np.bitwise_xor,
}
COMPARISONS = {
    "cmpi": "eq ne slt sle sgt sge ult ule ugt uge".split(),  # noqa: SIM905
    "cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une".split(),  # noqa: SIM905
}


def numpy_type(kind):
    names = {"i1": "?", "index": "i8", "f32": "f4", "f64": "f8"}
    return np.dtype(names.get(str(kind)) or f"u{ir.IntegerType(kind).width // 8}")


class Threads:
    def __init__(self, blocks, threads):
        self.block_id, self.thread_id = np.divmod(np.arange(blocks * threads), threads)
        self.values = {}

    def run(self, block, arguments):
        """The operands of the block's last operation."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        *operations, last = (each.operation for each in block.operations)
        for op in operations:
            results = self.apply(op, *(self.values[each] for each in op.operands))
            for name, value in zip(op.results, results, strict=True):
                value = np.asarray(value).astype(numpy_type(name.type))
                self.values[name] = np.broadcast_to(value, self.block_id.shape)
        return [self.values[each] for each in last.operands]

    def apply(self, op, *operands):
        name = op.name.partition(".")[2]
        if name == "while":
            return self.loop(*(region.blocks[0] for region in op.regions), operands)
        if name == "store":
            value, memory, *index = operands
            memory.view(value.dtype)[tuple(index)] = value
            return []
        if name == "mului_extended":
            product = operands[0].astype("u8") * operands[1]
            return product, product >> 32
        return [self.compute(op, name, numpy_type(op.result.type), *operands)]

    def compute(self, op, name, dtype, *operands):
        if name in ("block_id", "thread_id"):
            return getattr(self, name)
        if name == "constant":
            return op.attributes["value"].value
        if name == "load":
            return operands[0].view(dtype)[operands[1:]]
        if name == "bitcast":
            return operands[0].view(dtype)
        if name == "trunci":
            return operands[0] & 1 if dtype.kind == "b" else operands[0]
        if name == "call_intrinsic":
            sign = {"llvm.fptosi.sat": "i", "llvm.fptoui.sat": "u"}[op.attributes["intrin"].value]
            return saturated(*operands, f"{sign}{dtype.itemsize}")
        if name in COMPARISONS:
            predicate = COMPARISONS[name][op.attributes["predicate"].value]
            # NumPy's comparisons of floats are all ordered, but for "ne".
            assert name == "cmpi" or predicate in ("oeq", "ogt", "oge", "olt", "ole", "une")
            compare = getattr(operator, predicate[-2:])
            return (on_signed(compare) if predicate[0] == "s" else compare)(*operands)
        if name == "call":
            name = op.attributes["callee"].value.removeprefix("__nv_")
            name = name.removesuffix("f" * (dtype.itemsize == 4))
        return FUNCTIONS[name](*operands)

    def loop(self, test, body, carried):
        while True:
            goes_on, *carried = self.run(test, carried)
            if not goes_on.any():
                return carried
            after = zip(self.run(body, carried), carried, strict=True)
            carried = [np.where(goes_on, new, old) for new, old in after]


def as_gpu_kernel(body, grid, block, in_shape, inout_shape, **_):
    """Stands in for Mosaic GPU's function of this name."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        shapes = (*in_shape, *inout_shape)
        types = [ir.MemRefType.get(x.shape, utils.dtype_to_ir_type(x.dtype)) for x in shapes]
        kernel = func.FuncOp.from_py_func(*types)(lambda *memory: body(None, *memory, ()))
    module.operation.verify()

    def launch(*arrays):
        memory = [np.array(array, order="C") for array in arrays]
        with module.context, np.errstate(all="ignore"):
            Threads(grid[0], block[0]).run(kernel.func_op.entry_block, memory)
        return tuple(memory[len(in_shape) :])

    return lambda *arrays: jax.pure_callback(launch, inout_shape, *arrays)
