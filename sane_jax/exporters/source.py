"""What the NumPy and C writers share: names, numbers, and folding short steps into one line."""

import abc
import collections
import textwrap

import numpy as np

from sane_jax.exporters.computation import Computation, Vector
from sane_jax.exporters.operations import ELEMENTWISE

LINE_LENGTH = 100
_LONGEST_FOLDED = 50


class Listing(abc.ABC):
    """A computation's tables and statements, in the language of a subclass."""

    def __init__(self, computation: Computation) -> None:
        self.dtype = computation.dtype
        self.tables: list[str] = []
        self.statements: list[str] = []
        self._names: dict[Vector, str] = {}
        self._folded: dict[Vector, str] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        users = collections.defaultdict(list)
        for vector in computation.steps:
            for operand in vector.operands:
                users[operand].append(vector.op in ELEMENTWISE)
        for result in filter(None, (computation.action, computation.next_memory)):
            users[result].append(False)
        for vector in computation.steps:
            self._write(vector, users[vector] == [True])

    def name(self, vector: Vector) -> str:
        """What the whole vector is called."""
        if vector not in self._names:
            self._names[vector] = self.table(self.new_name("constants"), vector.data)
        return self._names[vector]

    def new_name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"

    @abc.abstractmethod
    def template(self, op: str) -> str:
        """An elementwise operation, with {} for each operand."""

    @abc.abstractmethod
    def number(self, value: np.floating) -> str:
        """A literal."""

    @abc.abstractmethod
    def table(self, name: str, values: np.ndarray) -> str:
        """Declare a constant array, and return how to refer to it."""

    @abc.abstractmethod
    def element(self, vector: Vector) -> str:
        """How an elementwise expression refers to a named vector."""

    @abc.abstractmethod
    def assign(self, name: str, vector: Vector, expression: str) -> None:
        """Write an elementwise step."""

    @abc.abstractmethod
    def compute(self, name: str, vector: Vector, operands: list[str]) -> None:
        """Write any other step."""

    def _write(self, vector: Vector, foldable: bool) -> None:
        if vector.op == "input":
            self._names[vector] = vector.data
        elif vector.op in ELEMENTWISE:
            template = self.template(vector.op)
            expression = template.format(*(self._term(each, template) for each in vector.operands))
            if foldable and len(expression) <= _LONGEST_FOLDED:
                self._folded[vector] = expression
            else:
                self._names[vector] = self.new_name("v")
                self.assign(self._names[vector], vector, expression)
        elif vector.op != "constant":
            self._names[vector] = self.new_name("v")
            self.compute(self._names[vector], vector, list(map(self.name, vector.operands)))

    def _term(self, vector: Vector, template: str) -> str:
        if vector in self._folded:
            is_infix = self.template(vector.op).startswith("{}")
            is_argument = template.rstrip(")").endswith(("({}", ", {}"))
            return (
                f"({self._folded[vector]})"
                if is_infix and not is_argument
                else self._folded[vector]
            )
        if vector.op == "constant" and vector.size == 1:
            return self.number(vector.data[0])
        return self.element(vector)

    def rows(self, values: np.ndarray, brackets: str) -> str:
        """A vector's literal, which takes several lines unless it is short."""
        opening, closing = brackets[0], brackets[1]
        spell = str if values.dtype.kind == "i" else self.number
        lines = ", ".join(map(spell, values))
        if len(lines) < LINE_LENGTH - 12:
            return f"{opening}{lines}{closing}"
        lines = textwrap.fill(lines, LINE_LENGTH - 8, break_on_hyphens=False)
        return f"{opening}\n{textwrap.indent(lines, '    ')}\n{closing}"
