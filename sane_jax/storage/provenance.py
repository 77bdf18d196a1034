"""provenance.json: the versions and the device of each start of a run."""

import contextlib
import datetime
import functools
import importlib.metadata
import json
import os
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from sane_jax.engine.backends.devices import find_devices, platform_name
from sane_jax.storage.files import PROVENANCE_FILE, write_json

FORMAT_VERSION = 1


def record_provenance(folder: Path, device: str, notes: Mapping[str, Any]) -> None:
    """Add a start to the file. Only the first start's `notes` are kept."""
    path = folder / PROVENANCE_FILE
    now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    start = {"time": now, **_environment(device), "x64": jax.config.values["jax_enable_x64"]}
    contents = {"format_version": FORMAT_VERSION, **notes, "starts": [start]}
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        earlier = json.loads(path.read_bytes())
        contents = earlier | {"starts": [*earlier["starts"], start]}
    write_json(path, contents)


def from_environment(folder: Path) -> set[str]:
    """The settings of a run whose values were read from the environment."""
    try:
        saved = json.loads((folder / PROVENANCE_FILE).read_bytes())
        # Format version 1 did not list them, so there only the typed overrides can tell.
        typed = [each.partition("=") for each in saved.get("overrides", ())]
        resolved = {key.lstrip("+") for key, _, value in typed if "oc.env" in value}
        return resolved | set(map(str, saved.get("from_environment", ())))
    except (OSError, ValueError, TypeError, AttributeError):
        return set()


def was_in_double_precision(folder: Path) -> bool:
    try:
        return json.loads((folder / PROVENANCE_FILE).read_bytes())["starts"][-1]["x64"] is True
    except (OSError, ValueError, LookupError, TypeError):
        return False


@functools.cache
def _environment(device: str) -> dict[str, Any]:
    devices = find_devices(device)
    return {
        "device": platform_name(devices[0]),
        "device_kind": devices[0].device_kind,
        "device_count": len(devices),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "xla": {name: value for name, value in os.environ.items() if name.startswith("XLA_")},
        "versions": {
            "sane_jax": importlib.metadata.version("sane-jax"),
            "python": platform.python_version(),
            "jax": jax.__version__,
            "jaxlib": jaxlib.__version__,
            "numpy": np.__version__,
        },
    }
