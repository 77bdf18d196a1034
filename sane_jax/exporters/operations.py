"""The few operations that an exported controller is made of, in each format."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class UntranslatableError(Exception):
    """The message completes "The policy ..."."""


class Spelling(NamedTuple):
    """In C, {f} marks a single-precision function."""

    numpy: str
    c: str
    onnx: str


def _infix(symbol: str, onnx: str) -> Spelling:
    return Spelling(f"{{}} {symbol} {{}}", f"{{}} {symbol} {{}}", onnx)


def _function(name: str, c: str, onnx: str, arguments: str = "{}") -> Spelling:
    return Spelling(f"np.{name}({arguments})", f"{c}{{f}}({arguments})", onnx)


def _comparison(symbol: str, onnx: str) -> Spelling:
    return Spelling(f"REAL({{}} {symbol} {{}})", f"({{real}})({{}} {symbol} {{}})", onnx)


# Keys are JAX's names. Every value is a float, so a comparison gives 0 or 1.
COMPARISONS = {
    "eq": _comparison("==", "Equal"),
    "ge": _comparison(">=", "GreaterOrEqual"),
    "gt": _comparison(">", "Greater"),
    "le": _comparison("<=", "LessOrEqual"),
    "lt": _comparison("<", "Less"),
}
ELEMENTWISE = COMPARISONS | {
    "add": _infix("+", "Add"),
    "sub": _infix("-", "Sub"),
    "mul": _infix("*", "Mul"),
    "div": _infix("/", "Div"),
    "abs": _function("abs", "fabs", "Abs"),
    "atan": _function("arctan", "atan", "Atan"),
    "ceil": _function("ceil", "ceil", "Ceil"),
    "cos": _function("cos", "cos", "Cos"),
    "erf": Spelling("erf({})", "erf{f}({})", "Erf"),
    "exp": _function("exp", "exp", "Exp"),
    "floor": _function("floor", "floor", "Floor"),
    "log": _function("log", "log", "Log"),
    "round": _function("rint", "rint", "Round"),
    "sin": _function("sin", "sin", "Sin"),
    "sqrt": _function("sqrt", "sqrt", "Sqrt"),
    "tanh": _function("tanh", "tanh", "Tanh"),
    "max": _function("maximum", "fmax", "Max", "{}, {}"),
    "min": _function("minimum", "fmin", "Min", "{}, {}"),
    "pow": _function("power", "pow", "Pow", "{}, {}"),
    "where": Spelling("REAL(np.where({}, {}, {}))", "{} != 0 ? {} : {}", "Where"),
}

# Other primitives in terms of those above. `op(name, *operands)` applies one.
REWRITES: dict[str, Callable[..., Any]] = {
    "and": lambda op, x, y: op("min", x, y),
    "or": lambda op, x, y: op("max", x, y),
    "xor": lambda op, x, y: op("ne", x, y),
    "not": lambda op, x: op("sub", 1, x),
    "ne": lambda op, x, y: op("not", op("eq", x, y)),
    "neg": lambda op, x: op("mul", -1, x),
    "sign": lambda op, x: op("sub", op("gt", x, 0), op("lt", x, 0)),
    "clamp": lambda op, low, x, high: op("min", op("max", x, low), high),
    "square": lambda op, x: op("mul", x, x),
    "rsqrt": lambda op, x: op("div", 1, op("sqrt", x)),
    "erfc": lambda op, x: op("sub", 1, op("erf", x)),
    "tan": lambda op, x: op("div", op("sin", x), op("cos", x)),
    "exp2": lambda op, x: op("pow", 2, x),
    "add_any": lambda op, x, y: op("add", x, y),
    "expm1": lambda op, x: op("sub", op("exp", x), 1),
    "log1p": lambda op, x: op("log", op("add", 1, x)),
    "is_finite": lambda op, x: op("lt", op("abs", x), np.inf),
    "logistic": lambda op, x: op("add", 0.5, op("mul", 0.5, op("tanh", op("mul", 0.5, x)))),
    "truncate": lambda op, x: op("where", op("lt", x, 0), op("ceil", x), op("floor", x)),
}
