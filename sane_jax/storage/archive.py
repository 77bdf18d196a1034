"""Components and arrays in one safetensors file, with a JSON outline in its metadata.

Reading builds only this package's own kinds of record, and never runs code from the file.
"""

import dataclasses
import importlib.util
import json
import sys
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from sane_jax.component import Component
from sane_jax.errors import SaneJaxError
from sane_jax.spaces import ActionSpace
from sane_jax.storage.files import atomic_write

# Format 1 names a record by the module that held its class.
_MOVED = {
    "sane_jax.rules": "sane_jax.rules.vocabulary",
    "sane_jax.encodings.rule_sets": "sane_jax.rules.rule_sets",
    "sane_jax.policies.rule_system": "sane_jax.rules.rule_system",
    "sane_jax.encodings.learned_weights": "sane_jax.learners.learned_weights",
    "sane_jax.policies.actor_critic": "sane_jax.learners.actor_critic",
    "sane_jax.policies.boxes": "sane_jax.learners.boxes",
}


def write_archive(path: Path, kind: str, version: int, contents: Any) -> None:
    arrays: dict[str, np.ndarray] = {}
    outline = json.dumps(_outline(contents, kind, arrays))
    metadata = {"kind": kind, "format_version": str(version), "outline": outline}
    metadata["crc32"] = _checksum(outline, arrays)
    with atomic_write(path, "wb") as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def read_archive(path: Path, kind: str, version: int) -> Any:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise SaneJaxError(f"{path} is not a sane_jax {kind} file.")
            if int(metadata["format_version"]) > version:
                raise SaneJaxError(f"{path} is in a newer format. Upgrade sane_jax to read it.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["crc32"] != _checksum(metadata["outline"], arrays):
            raise ValueError("its checksum doesn't match")
        return _rebuild(json.loads(metadata["outline"]), arrays)
    except FileNotFoundError:
        raise SaneJaxError(f"{path} does not exist.") from None
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise SaneJaxError(f"{path} is damaged or is not a {kind} file: {error}") from error


def _checksum(outline: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = zlib.crc32(outline.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].ravel().view(np.uint8).data, checksum)
    return str(checksum)


def _outline(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    def outline_all(items: dict[Any, Any]) -> dict[Any, Any]:
        return {key: _outline(item, f"{name}.{key}", arrays) for key, item in items.items()}

    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays[name] = np.array(value, order="C")
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": outline_all(value)}
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        fields = value._asdict()
    elif isinstance(value, tuple | list):
        return list(outline_all(dict(enumerate(value))).values())
    else:
        return value
    kind = type(value)
    return {"class": f"{kind.__module__}:{kind.__name__}", "fields": outline_all(fields)}


def _rebuild(outline: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(outline, list):
        return tuple(_rebuild(item, arrays) for item in outline)
    if not isinstance(outline, dict):
        return outline
    if "array" in outline:
        return arrays[outline["array"]]
    items = outline["fields" if "class" in outline else "dict"]
    fields = {key: _rebuild(item, arrays) for key, item in items.items()}
    return _record_class(outline["class"])(**fields) if "class" in outline else fields


def _record_class(name: str) -> type:
    module_name, class_name = name.split(":")
    module_name = _MOVED.get(module_name, module_name)
    if module_name.startswith("sane_jax.") and importlib.util.find_spec(module_name):
        importlib.import_module(module_name)
    found = getattr(sys.modules.get(module_name), class_name, None)
    if found is None:
        raise SaneJaxError(f"The file uses the class {name}. Import its module first.")
    is_class = isinstance(found, type)
    if is_class and issubclass(found, Component | ActionSpace):
        return found
    if is_class and issubclass(found, tuple) and hasattr(found, "_fields"):
        return found
    raise TypeError(f"{name} is not a kind of record")
