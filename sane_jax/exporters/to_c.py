"""A header for C99 or C++ that needs the standard library alone, and no heap."""

import itertools
import math
import re
import textwrap
from collections.abc import Sequence

import numpy as np

from sane_jax.exporters.computation import Computation, Matmul, Vector, View, Window
from sane_jax.exporters.description import summary
from sane_jax.exporters.operations import ELEMENTWISE
from sane_jax.exporters.source import Listing

_HEADER = """\
/* {title}
 *
{summary}
 *
 * Pass NULL for an array of which there is none. Link with -lm.
 */
#ifndef {NAME}_EXPORTED_H
#define {NAME}_EXPORTED_H

#include <math.h>
#include <string.h>

#define {NAME}_OBSERVATION_SIZE {computation.observation_size}
#define {NAME}_MEMORY_SIZE {computation.memory_size}
#define {NAME}_NOISE_SIZE {computation.noise_size}
#define {NAME}_ACTION_SIZE {computation.action.size}

typedef {real} {name}_real;
typedef {action_type} {name}_action;

/* Call before each episode. */
static inline void {name}_reset({real} *memory) {{
{reset}
}}

/* Writes the action, and updates the memory. */
static inline void {name}_act(
    const {real} *observation, {real} *memory, const {real} *noise, {name}_action *action) {{
{act}
}}

#endif
"""


def write(computation: Computation, name: str, title: str) -> bytes:
    listing = _C(computation)
    action = f"({name}_action){listing.element(computation.action)}"
    listing.each(computation.action.size, f"action[i] = {action};")
    reset = "(void)memory;"
    if computation.next_memory:
        size = f"{computation.memory_size} * sizeof *memory"
        listing.statements.append(
            f"memmove(memory, {listing.name(computation.next_memory)}, {size});"
        )
        initial = listing.declaration("initial", computation.initial_memory)
        reset = f"{initial}\nmemcpy(memory, initial, sizeof initial);"
    read = {vector.data for vector in computation.steps if vector.op == "input"}
    unused = [f"(void){each};" for each in ("observation", "memory", "noise") if each not in read]
    body = [*listing.tables, *listing.workspace(), *unused, *listing.statements]
    return _HEADER.format(
        title=title,
        summary=textwrap.indent(summary(computation), " * "),
        name=name,
        NAME=name.upper(),
        computation=computation,
        action_type="int" if computation.discrete else listing.real,
        real=listing.real,
        reset=textwrap.indent(reset, "    "),
        act=textwrap.indent("\n".join(body), "    "),
    ).encode()


class _C(Listing):
    def __init__(self, computation: Computation) -> None:
        self.real, self._suffix = (
            ("float", "f") if computation.dtype == np.float32 else ("double", "")
        )
        self._sizes: dict[str, int] = {}
        super().__init__(computation)

    def template(self, op: str) -> str:
        return ELEMENTWISE[op].c.replace("{f}", self._suffix).replace("{real}", self.real)

    def number(self, value: np.floating) -> str:
        if np.isfinite(value):
            return f"{value!s}{self._suffix}"
        return f"({self.real}){str(value).upper().replace('INF', 'INFINITY')}"

    def declaration(self, name: str, values: np.ndarray) -> str:
        kind = "int" if values.dtype.kind == "i" else self.real
        return f"static const {kind} {name}[{len(values)}] = {self.rows(values, '{}')};"

    def table(self, name: str, values: np.ndarray) -> str:
        self.tables.append(self.declaration(name, values))
        return name

    def element(self, vector: Vector) -> str:
        return f"{self.name(vector)}[{'i' if vector.size > 1 else 0}]"

    def each(self, size: int, statement: str) -> None:
        self._loops({"i": size}, statement)

    def assign(self, name: str, vector: Vector, expression: str) -> None:
        self._sizes[name] = vector.size
        self.each(vector.size, f"{name}[i] = {expression};")

    def compute(self, name: str, vector: Vector, operands: list[str]) -> None:
        self._sizes[name], source = vector.size, operands[0]
        match vector.op:
            case "view":
                self._view(name, source, vector.data)
            case "take":
                places = self.table(self.new_name("places"), vector.data)
                self.assign(name, vector, f"{source}[{places}[i]]")
            case "concatenate":
                sizes = [operand.size for operand in vector.operands]
                ends = itertools.accumulate(sizes)
                for operand, size, end in zip(operands, sizes, ends, strict=True):
                    copy = f"memcpy({name} + {end - size}, {operand}, {size} * sizeof *{name});"
                    self.statements.append(copy)
            case "matmul":
                self.assign(name, vector, "0")
                self._matmul(name, source, operands[1], vector.data)
            case "convolve" | "max_pool":
                lowest = self.number(self.dtype.type(-np.inf))
                self.assign(name, vector, "0" if vector.op == "convolve" else lowest)
                self._slide(name, operands, vector.data)
            case _:
                self._reduce(name, source, vector)

    def workspace(self) -> list[str]:
        """Declarations that put all the vectors in one array, where they take turns."""
        last_use = {
            name: line
            for line, statement in enumerate(self.statements)
            for name in re.findall(r"\bv\d+\b", statement)
        }
        starts: dict[str, int] = {}
        for line, statement in enumerate(self.statements):
            for name in re.findall(r"\bv\d+\b", statement):
                if name not in starts:
                    live = [each for each in starts if last_use[each] >= line]
                    taken = [(starts[each], self._sizes[each]) for each in live]
                    starts[name] = _first_gap(taken, self._sizes[name])
        if not starts:
            return []
        size = max(start + self._sizes[name] for name, start in starts.items())
        pointers = [f"{self.real} *const {name} = work + {at};" for name, at in starts.items()]
        return [f"{self.real} work[{size}];", *pointers]

    def _loops(self, counts: dict[str, int], statement: str) -> None:
        """Nested loops, from the outermost. One of a single turn is left out."""
        for index in [index for index, count in counts.items() if count == 1]:
            statement = re.sub(rf"\b{index}\b", "0", statement)
        heads = [f"for (int {i} = 0; {i} < {n}; {i}++)" for i, n in counts.items() if n > 1]
        lines = [*heads, statement]
        if len(heads) <= 1:
            lines = [" ".join(lines)]
        self.statements.append("\n".join("  " * depth + line for depth, line in enumerate(lines)))

    def _view(self, name: str, source: str, view: View) -> None:
        counts = {f"i{axis}": count for axis, count in enumerate(view.shape)}
        place = _sum_of(list(counts), view.strides, view.first)
        self._loops(counts, f"{name}[{_flat(list(counts), view.shape)}] = {source}[{place}];")

    def _matmul(self, name: str, left: str, right: str, sizes: Matmul) -> None:
        """The innermost loop runs along a row of the result, so compilers vectorize it."""
        counts = dict(zip("bikj", sizes, strict=True))

        def at(array: str, indices: str) -> str:
            return f"{array}[{_flat(indices, [counts[index] for index in indices])}]"

        self._loops(counts, f"{at(name, 'bij')} += {at(left, 'bik')} * {at(right, 'bkj')};")

    def _slide(self, name: str, operands: list[str], window: Window) -> None:
        """A convolution if there are kernels among the operands, and otherwise max pooling."""
        images, channels, *space = window.shape
        groups = window.groups
        counts = {"n": images, "g": groups, "o": window.features // groups, "c": channels // groups}
        taps, spots = ([f"{stem}{axis}" for axis in range(len(space))] for stem in "kp")
        counts |= zip([*taps, *spots], [*window.kernel, *window.positions], strict=True)

        def at(array: str, indices: list[str]) -> str:
            return f"{array}[{_flat(indices, [counts[index] for index in indices])}]"

        coordinates, inside = [], []
        for axis, size in enumerate(space):
            steps = window.strides[axis], window.dilation[axis]
            coordinate = _sum_of([spots[axis], taps[axis]], steps, -window.padding[axis][0])
            coordinates.append(f"({coordinate})")
            if any(window.padding[axis]):
                inside.append(f"{coordinate} >= 0 && {coordinate} < {size}")
        place = _flat(["n", "g", "c", *coordinates], [images, groups, counts["c"], *space])
        value, result = f"{operands[0]}[{place}]", at(name, ["n", "g", "o", *spots])
        if len(operands) == 2:
            statement = f"{result} += {at(operands[1], ['g', 'o', 'c', *taps])} * {value};"
        else:
            statement = f"{result} = {self.template('max').format(result, value)};"
        self._loops(counts, f"if ({' && '.join(inside)}) {statement}" if inside else statement)

    def _reduce(self, name: str, source: str, vector: Vector) -> None:
        width = vector.operands[0].size // vector.size
        row = f"i * {width} + " if vector.size > 1 else ""
        entry = f"{source}[{row}j]"
        first, update = {
            "sum": ("0", f"{name}[i] += {entry};"),
            "max_of": (f"{source}[{row}0]", f"if ({entry} > {name}[i]) {name}[i] = {entry};"),
            "argmax": (
                "0",
                f"if ({entry} > {source}[{row}(int){name}[i]]) {name}[i] = ({self.real})j;",
            ),
        }[vector.op]
        self.assign(name, vector, first)
        self._loops({"i": vector.size, "j": width}, update)


def _first_gap(taken: list[tuple[int, int]], size: int) -> int:
    """The lowest place at which `size` numbers fit among blocks of (start, size)."""
    place = 0
    for start, length in sorted(taken):
        if start - place >= size:
            break
        place = start + length
    return place


def _flat(indices: Sequence[str], shape: Sequence[int]) -> str:
    """The place of an element in an array that is stored row by row."""
    strides = [math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape)]
    return _sum_of(indices, strides)


def _sum_of(indices: Sequence[str], strides: Sequence[int], first: int = 0) -> str:
    pairs = zip(indices, strides, strict=True)
    terms = [index if stride == 1 else f"{stride} * {index}" for index, stride in pairs if stride]
    return " + ".join([*terms, *[str(first)] * bool(first or not terms)]).replace("+ -", "- ")
