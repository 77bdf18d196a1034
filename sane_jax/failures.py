"""An exception from the user's own code, in one line that says where it came from."""

import sysconfig
import traceback
from pathlib import Path

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parent),
    "<",
)


def describe_failure(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {first_line}{locate(error)}."


def locate(error: BaseException) -> str:
    """The last line of the user's code that the exception passed through, in brackets."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not _is_library(frame.filename)]
    if not own:
        return ""
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno}: {own[-1].line})"


def _is_library(file: str) -> bool:
    # Packages may also lie in the user's own site folder, or in an environment under this one.
    return file.startswith(_LIBRARIES) or "site-packages" in Path(file).parts
