"""An experiment's settings as plain values, by the keys that the command line uses."""

import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from sane_jax.component import Component

_LONGEST_TEXT = 200


def described(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A component's class name under `key`, and then its fields under dotted keys."""
    if isinstance(value, Component):
        yield key, type(value).__name__
        for name, field in value.fields().items():
            yield from described(f"{key}.{name}", field)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from described(f"{key}.{name}", item)
    elif isinstance(value, np.ndarray | np.generic | jax.Array) and value.ndim == 0:
        yield key, str(value)
    elif isinstance(value, float) and not math.isfinite(value):
        yield key, str(value)  # strict JSON has no such number
    elif isinstance(value, str) and len(value) > _LONGEST_TEXT:
        yield key, f"text with checksum {zlib.crc32(value.encode())}"
    elif isinstance(value, bool | int | float | str | None):
        yield key, value
    else:
        yield key, str(jax.tree.map(_fingerprint, value))


def _fingerprint(leaf: Any) -> Any:
    """The same in every process, which the repr of a function or an object is not."""
    if isinstance(leaf, np.ndarray | np.generic | jax.Array):
        return f"array {leaf.shape} with checksum {zlib.crc32(np.asarray(leaf).tobytes())}"
    if isinstance(leaf, bool | int | float | str):
        return leaf
    return getattr(leaf, "__qualname__", type(leaf).__qualname__)
