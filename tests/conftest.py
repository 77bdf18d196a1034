import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from sane_jax.storage.cache import use_cache

ROOT = Path(__file__).parent.parent
CACHE = ROOT / ".jax_cache"

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

os.environ["XDG_STATE_HOME"] = str(CACHE / "state")  # where commands note the files named to them

# Compiling is most of the suite's time, so its processes share what they compile.
use_cache(CACHE / "sane_jax")


@pytest.fixture(scope="session")
def cli():
    """Runs `scripts/VERB.py` in a new process. Fails unless it succeeds exactly when `ok`."""

    def run(verb, *arguments, cwd, ok=True, env=None):
        process = subprocess.run(
            [sys.executable, ROOT / "scripts" / f"{verb}.py", *map(str, arguments)],
            cwd=cwd,
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(CACHE)} | (env or {}),
            capture_output=True,
            text=True,
        )
        assert (process.returncode == 0) == ok, process.stdout + process.stderr
        assert "Traceback" not in process.stderr, process.stderr
        # Progress lines come and go with the machine's speed.
        process.stderr = re.sub(r"(?m)^\[\d+ s\] .*\n", "", process.stderr)
        return process

    return run


@pytest.fixture
def interpreted_kernel(monkeypatch):
    """The fused kernel's own code is run on the CPU."""
    from kernel_interpreter import as_gpu_kernel

    monkeypatch.setattr("jax.experimental.mosaic.gpu.as_gpu_kernel", as_gpu_kernel)
    monkeypatch.setattr("sane_jax.engine.kept_traces.store", None)
