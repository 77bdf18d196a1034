"""A job's output folder, and how to go on with it."""

import contextlib
import re
import shlex
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString

from sane_jax.storage.files import earlier_work, shown


@contextlib.contextmanager
def output_folder() -> Iterator[Path]:
    """The folder that Hydra made for this job. It is removed again if the job leaves it empty."""
    folder = Path(HydraConfig.get().runtime.output_dir)
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


@contextlib.contextmanager
def hint_to_resume(folder: Path, verb: str = "train") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if verb != "train" or earlier_work(folder):
            print(f"To go on: {resume_command(folder, verb)}", file=sys.stderr)
        raise


def exit_status(stop: KeyboardInterrupt) -> int:
    """SIGTERM does all that Ctrl-C does, and carries its number."""
    return 128 + (stop.args[0] if stop.args else signal.SIGINT)


def resume_command(folder: Path, verb: str = "train") -> str:
    path = str(shown(folder))
    value = path if re.fullmatch(r"[\w./-]+", path) else quoted(path)
    return f"sane-jax {verb} resume={shlex.quote(value)}"


def quoted(text: str) -> str:
    """As the value of an override."""
    return QuotedString(text, Quote.double).with_quotes()
