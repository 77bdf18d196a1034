"""Components and arrays in one safetensors file, with a JSON outline in its metadata.

Reading builds only this package's own kinds of record, and never runs code from the file.
"""

import dataclasses
import json
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from sane_jax.errors import SaneJaxError
from sane_jax.storage import migrations
from sane_jax.storage.files import FORMAT_VERSION, atomic_write, check_version
from sane_jax.storage.records import class_of, kind_of


def write_archive(path: Path, kind: str, contents: Any) -> None:
    arrays: dict[str, np.ndarray] = {}
    outline = json.dumps(_outline(contents, kind, arrays))
    metadata = {"kind": kind, "format_version": str(FORMAT_VERSION), "outline": outline}
    metadata["crc32"] = _checksum(outline, arrays)
    with atomic_write(path, "wb") as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def read_archive(path: Path, kind: str) -> Any:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise SaneJaxError(f"{path} is not a sane_jax {kind} file.")
            version = check_version(path, int(metadata["format_version"]))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["crc32"] != _checksum(metadata["outline"], arrays):
            raise ValueError("its checksum doesn't match")
        contents = _rebuild(json.loads(metadata["outline"]), arrays)
        return migrations.upgrade_file(kind, contents) if version == 1 else contents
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
    return {"record": kind_of(value), "fields": outline_all(fields)}


def _rebuild(outline: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(outline, list):
        return tuple(_rebuild(item, arrays) for item in outline)
    if not isinstance(outline, dict):
        return outline
    if "array" in outline:
        return arrays[outline["array"]]
    items = outline["dict" if "dict" in outline else "fields"]
    fields = {key: _rebuild(item, arrays) for key, item in items.items()}
    if "class" in outline:
        return migrations.upgrade_record(outline["class"], fields)
    return class_of(outline["record"])(**fields) if "record" in outline else fields
