"""What a step costs, read from XLA's compiled code."""

import math
import re
from typing import NamedTuple

_COMPUTATION = re.compile(r"^(?:ENTRY )?(%\S+) .*\{\n((?:  .*\n)*)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"(%\S+) = (.*?) ([a-z][\w-]*)\((.*)")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")
_FREE = {"bitcast", "constant", "get-tuple-element", "parameter", "tuple"}
_CONTROL = {"call", "conditional", "while"}


class Cost(NamedTuple):
    launches: float
    bytes_moved: float  # as if each kernel read all of its operands


class CompiledCode:
    def __init__(self, text: str) -> None:
        self._computations = {
            name: _INSTRUCTION.findall(body) for name, body in _COMPUTATION.findall(text)
        }

    def step_cost(self) -> Cost | None:
        """For the widest block. None if the steps are taken inside a kernel."""
        costs = []
        for instructions in self._computations.values():
            for _, _, operation, rest in instructions:
                steps = re.search(r'steps_of_(\d+)/while"', rest)
                if operation == "while" and steps:
                    costs.append(Cost(*(each / int(steps[1]) for each in self._called(rest))))
        return max(costs, key=lambda cost: cost.bytes_moved, default=None)

    def _called(self, attributes: str) -> Cost:
        """Each branch counts once, and so does each loop whose length XLA doesn't know."""
        names = [name for name in re.findall(r"%[\w.-]+", attributes) if name in self._computations]
        trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', attributes)
        totals = map(sum, zip(*map(self._cost, names), strict=True))
        return Cost(*(total * (int(trips[1]) if trips else 1) for total in totals))

    def _cost(self, computation: str) -> Cost:
        instructions = self._computations[computation]
        sizes = {name: _count_bytes(shape) for name, shape, _, _ in instructions}
        launches = moved = 0.0
        for name, _, operation, rest in instructions:
            if operation in _CONTROL:
                inner = self._called(rest)
                launches, moved = launches + inner.launches, moved + inner.bytes_moved
            elif operation not in _FREE:
                operands = re.findall(r"%[\w.-]+", rest.partition(")")[0])
                launches, moved = launches + 1, moved + sum(map(sizes.get, [name, *operands]))
        return Cost(launches, moved)


def _count_bytes(shape: str) -> int:
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, sizes.split(","))))
        for bits, sizes in _ARRAY.findall(shape)
    )
