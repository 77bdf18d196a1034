"""The kinds of record that a file may hold: policies, encodings, spaces and their named tuples.

This package's records go by their class's bare name, so moving a class changes no file.
"""

import dataclasses
import functools
import importlib
import pkgutil
import sys
from collections.abc import Iterator
from types import ModuleType

import sane_jax
from sane_jax.component import is_own
from sane_jax.errors import SaneJaxError
from sane_jax.protocols.algorithm import Algorithm
from sane_jax.protocols.task import Task

_HOMES = (
    "encodings",
    "layouts",
    "learners",
    "normalizer",
    "policies",
    "protocols",
    "rules",
    "spaces",
)


def kind_of(record: object) -> str:
    """A user's own class is named with its module, which must be imported to read it again."""
    kind = type(record)
    return kind.__name__ if is_own(kind) else f"{kind.__module__}:{kind.__name__}"


def class_of(kind: str) -> type:
    """It imports nothing that the file names."""
    module, _, name = kind.rpartition(":")
    if not module:
        found = _own_classes().get(name)
    elif module in sys.modules and name in vars(sys.modules[module]):
        found = vars(sys.modules[module])[name]
    else:
        raise SaneJaxError(f"The file uses the class {kind}. Import its module first.")
    if found is None or not _is_record(found):
        raise TypeError(f"{kind} is not a kind of record")
    return found


def own_records() -> Iterator[type]:
    for module in _modules(sane_jax, _HOMES):
        for value in vars(module).values():
            if _is_record(value) and value.__module__ == module.__name__:
                yield value


@functools.cache
def _own_classes() -> dict[str, type]:
    return {kind.__name__: kind for kind in own_records()}


def _is_record(value: object) -> bool:
    # Making a task or an algorithm can import a module or read a file.
    if not isinstance(value, type) or issubclass(value, Task | Algorithm):
        return False
    if issubclass(value, tuple):
        return hasattr(value, "_fields")
    return any(map(is_own, value.__mro__)) and dataclasses.is_dataclass(value)


def _modules(package: ModuleType, names: tuple[str, ...] | None = None) -> Iterator[ModuleType]:
    for each in pkgutil.iter_modules(package.__path__):
        if names is None or each.name in names:
            module = importlib.import_module(f"{package.__name__}.{each.name}")
            yield from _modules(module) if each.ispkg else [module]
