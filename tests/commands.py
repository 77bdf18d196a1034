"""Running a verb in the tests' own process, which is quick, or in a new one, to signal it."""

import contextlib
import gc
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax

from sane_jax.cli.main import main
from sane_jax.storage.checkpoints import read_checkpoint

ROOT = Path(__file__).parent.parent
#: Never stops early, and has cheap generations.
ENDLESS = ("stop_at_success=false", "max_steps=10")


class Output(NamedTuple):
    out: str
    err: str


def train(*arguments, ok=True):
    return command("train", *arguments, ok=ok)


def command(verb, *arguments, ok=True):
    out, err, code = io.StringIO(), io.StringIO(), 0
    threshold, handler = gc.get_threshold(), signal.getsignal(signal.SIGTERM)
    shortest = jax.config.jax_persistent_cache_min_compile_time_secs
    x64 = jax.config.jax_enable_x64
    with (
        mock.patch.object(sys, "argv", [verb, *map(str, arguments)]),
        mock.patch.dict(os.environ),
        contextlib.chdir("."),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main(verb)
        except SystemExit as stop:
            code = stop.code
            print(code, file=err)
        finally:
            gc.set_threshold(*threshold)
            signal.signal(signal.SIGTERM, handler)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", shortest)
            jax.config.update("jax_enable_x64", x64)
    assert (not code) == ok, out.getvalue() + err.getvalue()
    return Output(out.getvalue(), err.getvalue())


@contextlib.contextmanager
def started(*arguments):
    cache = {"JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir}
    process = subprocess.Popen(
        [sys.executable, ROOT / "scripts" / "train.py", *map(str, arguments)],
        env=os.environ | cache,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.stdout.close()
        process.wait()


def wait_until(condition, process):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def episodes_saved(folder):
    if not (folder / "checkpoint.safetensors").exists():
        return 0
    state = read_checkpoint(folder).state
    return int(state["episodes"].max()) if state else 0


def results(folder):
    return json.loads((folder / "results.json").read_text())


def outcome(folder):
    """All of a finished folder that doesn't depend on timing."""
    state = {name: leaf.tobytes() for name, leaf in read_checkpoint(folder).state.items()}
    return results(folder)["runs"], (folder / "history.csv").read_text(), state


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


#: The shortest training on the task of `write_project`.
BRIEF = ("algo=es", "algo.population_size=4", "starts=1")
BRIEF += ("validation_starts=2", "max_episodes=30")
_LANDER = """\
import sys
from pathlib import Path
import jax.numpy as jnp
import sane_jax
{top}

class Lander(sane_jax.Task):
    bonus: float = 0.0
    spare: str = "text"
    observation_space = sane_jax.Box([0], [1])
    action_space = sane_jax.Discrete(2)
    default_max_steps = 1

    def reset(self, key):
        return jnp.zeros(1)

    def step(self, state, action, key):
        {inside}
        return state, physics.REWARD + self.bonus + 0.0 * action, True
"""


def write_project(folder, reward=1, reading="top"):
    """lander.py, whose every episode is worth the reward in the physics.py that it imports."""
    library = folder / "library" if reading == "path" else folder
    library.mkdir(parents=True, exist_ok=True)
    (library / "physics.py").write_text(f"REWARD = float({reward})\n")
    top = {
        "top": "import physics",
        "path": "sys.path.insert(0, str(Path(__file__).parent / 'library')); import physics",
    }
    inside = "import physics" * (reading == "inside")
    (folder / "lander.py").write_text(_LANDER.format(top=top.get(reading, ""), inside=inside))
    return folder
