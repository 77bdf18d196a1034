"""Picks the verb, and turns users' mistakes into short messages.

Each verb is a module of this package with a `main(command)`. None imports JAX until it has set it
up, so --help is quick, and a job's devices and environment take effect.
"""

import atexit
import gc
import importlib
import signal
import sys
import warnings
from typing import Any

from sane_jax.cli.command import Command
from sane_jax.cli.folders import exit_status
from sane_jax.cli.hydra_errors import HYDRA_ERRORS, explain
from sane_jax.errors import SaneJaxError, suggest

VERBS = {
    "train": "evolve controllers",
    "evaluate": "test a run's champions, under other physics too",
    "report": "turn a run or a sweep into one HTML page",
    "export": "write a champion as ONNX, NumPy or C",
    "reproduce": "redo a paper's tables and figures",
}


def main(verb: str | None = None) -> None:
    # Importing and tracing make millions of objects that all live on. Sweeping them again and
    # again, and once more at exit, would be a fifth of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, _interrupt)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        _run(*([verb] if verb else []), *sys.argv[1:])
    except SaneJaxError as error:
        sys.exit(f"Error: {error}")
    except HYDRA_ERRORS as error:
        sys.exit(f"Error: {explain(error)}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"Error: Can't use {error.filename}: {error.strerror}.")
    except KeyboardInterrupt as stop:
        print("Interrupted.", file=sys.stderr)
        sys.exit(exit_status(stop))


def _interrupt(number: int, _: Any) -> None:
    raise KeyboardInterrupt(number)


def _run(verb: str = "--help", *arguments: str) -> None:
    if verb in ("--help", "-h"):
        listed = "".join(f"  {name:<10} {purpose}\n" for name, purpose in VERBS.items())
        print(f"usage: sane-jax VERB [key=value ...]\n\n{listed}\nEach verb answers --help.")
    elif verb in VERBS:
        importlib.import_module(f"sane_jax.cli.{verb}").main(Command(arguments))
    else:
        raise SaneJaxError(f"{verb} is not a verb. {suggest(verb, VERBS)}")
