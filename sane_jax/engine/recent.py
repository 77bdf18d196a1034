"""A small cache for values that are made from more than their keys."""

from collections.abc import Callable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """Keeps the values that were asked for last."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[Key, Value] = {}

    def get(self, key: Key, make: Callable[[], Value]) -> Value:
        value = self._values[key] = self._values.pop(key) if key in self._values else make()
        if len(self._values) > self._capacity:
            del self._values[next(iter(self._values))]
        return value

    def clear(self) -> None:
        self._values.clear()
