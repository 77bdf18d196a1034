"""Keeping apart the environments that users' files register with other libraries.

A registry holds one environment of each name, and v1's Lander-v0 is not v2's.
"""

import collections
import contextlib
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

_REGISTRIES = {
    "gymnasium.envs.registration": "registry",
    "gymnax.registration": "_registry",
    "brax.envs": "_envs",
}
Entries = dict[tuple[str, str], Any]  # by the registry's module and the environment's name


class Registrations:
    def __init__(self) -> None:
        self._made_by: dict[Path, Entries] = collections.defaultdict(dict)

    @contextlib.contextmanager
    def of(self, folder: Path, files: list[Path], modules: Collection[str]) -> Iterator[None]:
        """While the files run, their names stand for what they registered, or their folder did.

        `modules` is read at the end. Their environments leave the registries with them, but an
        installed library registers its own only once, so those stay.
        """
        before = _entries()
        for owner in (folder, *files):
            _register(self._made_by[owner])
        entered = _entries()
        try:
            yield
        finally:
            new = {key: x for key, x in _entries().items() if entered.get(key) is not x}
            for owner in (folder, *files):
                self._made_by[owner] |= new
            for key, entry in self._made_by[folder].items():
                if key in before:
                    _register({key: before[key]})
                elif _module_of(entry) in modules:
                    _registry(key[0]).pop(key[1], None)


def _registry(module: str) -> dict[str, Any]:
    """Empty if the library has not been imported."""
    return vars(sys.modules[module])[_REGISTRIES[module]] if module in sys.modules else {}


def _entries() -> Entries:
    return {(module, name): x for module in _REGISTRIES for name, x in _registry(module).items()}


def _register(entries: Entries) -> None:
    for (module, name), entry in entries.items():
        _registry(module)[name] = entry


def _module_of(entry: Any) -> str | None:
    """Gymnasium's entries hold a class or "module:Class", and the others' are the class."""
    maker = getattr(entry, "entry_point", entry)
    return maker.partition(":")[0] if isinstance(maker, str) else getattr(maker, "__module__", None)
