"""The folder of traced and compiled programs. It stays small, and a damaged entry is made again."""

import contextlib
import functools
import hashlib
import os
from pathlib import Path

import jax
from jax._src import compilation_cache

from sane_jax.engine import kept_traces
from sane_jax.errors import SaneJaxError
from sane_jax.storage.files import atomic_write

LARGEST_BYTES = 2**29


class Cache:
    """Each file is a checksum followed by a value. Those used longest ago are removed first."""

    def __init__(self, folder: Path, largest_bytes: int = LARGEST_BYTES) -> None:
        self._path, self._largest_bytes = folder, largest_bytes  # JAX reads `_path`
        self._room = 0  # that is known to be free

    def get(self, key: str) -> bytes | None:
        with contextlib.suppress(OSError):
            contents = (self._path / key).read_bytes()
            if contents[:32] == _checksum(key, contents[32:]):
                with contextlib.suppress(OSError):
                    os.utime(self._path / key)
                return contents[32:]
        return None

    def put(self, key: str, value: bytes) -> None:
        # A cache that can't be written only costs time.
        with contextlib.suppress(OSError, SaneJaxError):
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_write(self._path / key, "wb") as file:
                file.write(_checksum(key, value) + value)
            self._room -= len(value)
            if self._room < 0:
                self._prune()

    def _prune(self) -> None:
        files = [(entry.stat(), entry.path) for entry in os.scandir(self._path) if entry.is_file()]
        self._room = self._largest_bytes
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            if status.st_size <= self._room:
                self._room -= status.st_size
            else:
                Path(path).unlink(missing_ok=True)


@functools.lru_cache(maxsize=1)  # each job of a sweep asks again
def use_cache(folder: Path | None) -> None:
    """Keep this process's programs in the folder, or nowhere."""
    kept_traces.store = cache = None if folder is None else Cache(folder)
    jax.config.update("jax_enable_compilation_cache", folder is not None)
    if folder is not None:
        # JAX's own class trusts its files, and never replaces one that it has failed to read.
        compilation_cache.get_file_cache = lambda path: (cache, path)  # type: ignore[assignment, return-value]
        compilation_cache.reset_cache()
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        # XLA's own files in the folder would be neither checked nor counted.
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")


def _checksum(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()
