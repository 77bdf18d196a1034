"""Keeping traced programs on disk. JAX's own cache spares compiling, but tracing takes as long."""

import functools
import hashlib
import importlib.metadata
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import jax
from jax import export

from sane_jax.engine.schedule import Schedule
from sane_jax.engine.tracing import TracedJob


class Store(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...


#: Where programs are kept. None keeps none.
store: Store | None = None


def name_of(job: TracedJob, schedule: Schedule) -> str | None:
    """A hash of all that the program is made from, or None if it can't be kept."""
    if store is None or not job.digest.lasting:
        return None
    parts = (_environment(), jax.config.values, schedule, job.digest.text)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def kept(name: str, platform: str, function: Any, *arguments: Any) -> Callable[..., Any]:
    """What a jitted function does with such arguments. It is traced only if it isn't on disk."""
    assert store is not None
    saved = store.get(name)
    if saved is None:
        allowed = [export.DisabledSafetyCheck.custom_call("LayoutConstraint")]
        try:
            exported = export.export(function, platforms=[platform], disabled_checks=allowed)
            saved = bytes(exported(*arguments).serialize())
        except (NotImplementedError, ValueError):  # it calls something that has no lasting form
            return function
        store.put(name, saved)
    # Read back, so that JAX's cache meets the very program that a later command will bring.
    return export.deserialize(bytearray(saved)).call


@functools.cache
def _environment() -> tuple[str, ...]:
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        source.update(path.read_bytes())
    return source.hexdigest(), *map(importlib.metadata.version, ("jax", "jaxlib"))
