"""Finding the device, and refusing work that it can't hold."""

import contextlib
import functools
import os
from pathlib import Path

import jax
import numpy as np
import psutil

from sane_jax.errors import SettingError

DEVICE_CHOICES = ("auto", "cpu", "cuda")
_SMALL_CARD_BYTES = 2**33
_CAP_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # cgroup versions 2 and 1


def find_devices(device: str) -> list[jax.Device]:
    if device not in DEVICE_CHOICES:
        raise SettingError("device", f"must be one of {', '.join(DEVICE_CHOICES)}, not {device!r}.")
    try:
        return jax.devices(None if device == "auto" else device)
    except RuntimeError:
        raise SettingError(
            "device",
            f"is {device}, but JAX finds no such device. For a GPU, install the cuda extra "
            "(pip install '.[cuda]') and check nvidia-smi; otherwise use device=cpu.",
        ) from None


def platform_name(device: jax.Device) -> str:
    return "cuda" if device.platform == "gpu" else device.platform


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_host_bytes() -> int:
    free = psutil.virtual_memory().available
    if psutil.LINUX:
        process = psutil.Process()
        cap, _ = process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            free = min(free, cap - process.memory_info().vms)
        for cap in _group_caps():
            free = min(free, cap - process.memory_info().rss)
    return free


@functools.cache
def _group_caps(root: Path = Path("/")) -> list[int]:
    """The memory limits that a container or a Slurm job puts on this process."""
    caps = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents) if controller in _CAP_FILES else ():
                path = root / "sys/fs/cgroup" / controller / folder / _CAP_FILES[controller]
                with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                    caps.append(int(path.read_text()))
    return caps


def on_any_host(flag: bool) -> bool:
    """The processes of one run must all make the same choice."""
    if jax.process_count() == 1:
        return flag
    from jax.experimental.multihost_utils import process_allgather

    return bool(process_allgather(np.int32(flag)).any())


def gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"


def total_bytes(card: jax.Device) -> int:
    """As much of its memory as JAX may take."""
    stats = card.memory_stats()  # which only JAX's own allocator keeps
    return stats["bytes_limit"] if stats else _SMALL_CARD_BYTES


def free_bytes(device: jax.Device) -> int:
    stats = jax.local_devices(backend=device.platform)[0].memory_stats()
    return stats["bytes_limit"] - stats["bytes_in_use"] if stats else free_host_bytes()
