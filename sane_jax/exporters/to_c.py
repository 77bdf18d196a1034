"""A header for C99 or C++ that needs the standard library alone, and no heap."""

import itertools
import re
import textwrap

import numpy as np

from sane_jax.exporters.graph import Program, Vector
from sane_jax.exporters.source import Listing, summary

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

#define {NAME}_OBSERVATION_SIZE {program.observation_size}
#define {NAME}_MEMORY_SIZE {program.memory_size}
#define {NAME}_NOISE_SIZE {program.noise_size}
#define {NAME}_ACTION_SIZE {program.action.size}

typedef {action_type} {name}_action;

/* Call before each episode. */
static inline void {name}_reset(float *memory) {{
{reset}
}}

/* Writes the action, and updates the memory. */
static inline void {name}_act(
    const float *observation, float *memory, const float *noise, {name}_action *action) {{
{act}
}}

#endif
"""


def write(program: Program, name: str, title: str) -> bytes:
    listing = _C(program)
    action = f"({name}_action){listing.element(program.action)}"
    listing.each(program.action.size, f"action[i] = {action};")
    reset = "(void)memory;"
    if program.next_memory:
        size = f"{program.memory_size} * sizeof(float)"
        listing.statements.append(f"memmove(memory, {listing.name(program.next_memory)}, {size});")
        initial = listing.declaration("initial", program.initial_memory)
        reset = f"{initial}\nmemcpy(memory, initial, sizeof initial);"
    read = {vector.data for vector in program.steps if vector.op == "input"}
    unused = [f"(void){each};" for each in ("observation", "memory", "noise") if each not in read]
    return _HEADER.format(
        title=title,
        summary=textwrap.indent(summary(program), " * "),
        name=name,
        NAME=name.upper(),
        program=program,
        action_type="int" if program.discrete else "float",
        reset=textwrap.indent(reset, "    "),
        act=textwrap.indent("\n".join([*listing.tables, *unused, *listing.statements]), "    "),
    ).encode()


class _C(Listing):
    language = "c"

    def number(self, value: np.float32) -> str:
        if np.isfinite(value):
            return f"{value!s}f"
        return str(value).upper().replace("INF", "INFINITY")

    def declaration(self, name: str, values: np.ndarray) -> str:
        kind = "int" if values.dtype.kind == "i" else "float"
        shape = "".join(f"[{size}]" for size in values.shape)
        return f"static const {kind} {name}{shape} = {self.rows(values, '{}')};"

    def table(self, name: str, values: np.ndarray) -> str:
        self.tables.append(self.declaration(name, values))
        return name

    def element(self, vector: Vector) -> str:
        return f"{self.name(vector)}[{'i' if vector.size > 1 else 0}]"

    def each(self, size: int, statement: str) -> None:
        loop = f"for (int i = 0; i < {size}; i++) {statement}"
        self.statements.append(loop if size > 1 else re.sub(r"\bi\b", "0", statement))

    def assign(self, name: str, vector: Vector, expression: str) -> None:
        if vector.size == 1:
            self.statements.append(f"const float {name}[1] = {{{expression}}};")
        else:
            self.statements.append(f"float {name}[{vector.size}];")
            self.each(vector.size, f"{name}[i] = {expression};")

    def compute(self, name: str, vector: Vector, operands: list[str]) -> None:
        source, width, say = operands[0], vector.operands[0].size, self.statements.append
        match vector.op:
            case "slice":
                say(f"const float *{name} = {source} + {vector.data};")
            case "take":
                places = self.table(self.new_name("places"), vector.data)
                self.assign(name, vector, f"{source}[{places}[i]]")
            case "product":
                weights = self.table(self.new_name("weights"), vector.data)
                say(f"float {name}[{vector.size}] = {{0}};")
                term = f"{name}[i] += {weights}[i][j] * {source}[j];"
                self.each(vector.size, f"for (int j = 0; j < {width}; j++) {term}")
            case "concatenate":
                say(f"float {name}[{vector.size}];")
                sizes = [operand.size for operand in vector.operands]
                for operand, size, end in zip(
                    operands, sizes, itertools.accumulate(sizes), strict=True
                ):
                    say(f"memcpy({name} + {end - size}, {operand}, {size} * sizeof(float));")
            case "argmax" | "largest":
                best = self.new_name("best")
                say(f"int {best} = 0;")
                self.each(width, f"if ({source}[i] > {source}[{best}]) {best} = i;")
                found = f"(float){best}" if vector.op == "argmax" else f"{source}[{best}]"
                self.assign(name, vector, found)
