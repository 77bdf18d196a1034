"""Setting JAX up for a command."""

import contextlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from sane_jax.errors import SettingError


def set_up_jax(
    device: str, compilation_cache: bool, distributed: Mapping[str, object] | None = None
) -> None:
    # Take GPU memory as it is needed, so that several jobs can share a card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    from sane_jax.storage.cache import use_cache

    if not isinstance(compilation_cache, bool):
        raise SettingError(
            "compilation_cache", f"must be true or false, not {compilation_cache!r}."
        )
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    use_cache(_cache_folder() if compilation_cache else None)
    if not isinstance(distributed, Mapping | None):
        raise SettingError("distributed", "takes only coordinator, processes and process_id.")
    if distributed and any(value is not None for value in distributed.values()):
        from sane_jax.cli.hosts import join_hosts

        join_hosts(**distributed)


def keep_precision_of(run: Path) -> None:
    """A run in double precision is opened in it, unless the user says otherwise."""
    import jax

    from sane_jax.storage.provenance import was_in_double_precision

    if "JAX_ENABLE_X64" not in os.environ and was_in_double_precision(run):
        jax.config.update("jax_enable_x64", True)


def _cache_folder() -> Path | None:
    if chosen := os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        return Path(chosen, "sane_jax")  # it is pruned, so it must hold no one else's files
    folder = platformdirs.user_cache_path("sane_jax")
    return folder if _is_private(folder) else None


def _is_private(folder: Path) -> bool:
    """The cache holds machine code, so it is used only where no one else can write."""
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        return os.name == "nt" or (status.st_uid == os.getuid() and not shared)
    return False
