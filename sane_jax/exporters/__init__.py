"""Champions as files that run without this package or JAX.

The policy's own `act` is traced and translated, so no forward pass is written out a second time.
"""

import importlib
import re
from pathlib import Path

from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.exporters.capture import capture
from sane_jax.exporters.description import describe
from sane_jax.exporters.operations import UntranslatableError
from sane_jax.policies.modules import Recorded
from sane_jax.storage.files import atomic_write
from sane_jax.training.controller import Controller

SUFFIXES = {"onnx": ".onnx", "numpy": ".py", "c": ".h"}
_SIGNATURE = "A controller exported by sane_jax"


def export(champion: Controller, path: str | Path) -> dict[str, str]:
    """Write a network as ONNX (.onnx), a NumPy module (.py) or a C header (.h).

    Returns what its observation, inputs, memory, noise and action are, in words. An earlier export
    at `path` is replaced, and any other file is left alone.

    >>> import tempfile, sane_jax
    >>> champion = sane_jax.train(sane_jax.SANE(), sane_jax.CartPole()).champion(0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export(champion, f"{folder}/balance.h")["action"]
    '1 number: whole, from 0'
    """
    path = Path(path).expanduser()
    formats = {suffix: name for name, suffix in SUFFIXES.items()}
    if not isinstance(champion, Controller):
        raise SettingError("champion", "must be a Controller, such as result.champion(0).")
    if path.suffix not in formats:
        raise SettingError("path", f"must end in .onnx, .py or .h, not {path.name!r}.")
    if path.is_file() and _SIGNATURE.encode() not in path.read_bytes():
        raise SaneJaxError(f"{path} exists and is not an earlier export. Choose another name.")
    own = champion.policy
    policy = own.name if isinstance(own, Recorded) else type(own).__name__
    try:
        computation = capture(champion)
    except UntranslatableError as error:
        raise SaneJaxError(
            f"The {policy} policy can't be exported to {formats[path.suffix]}: it {error}. "
            "Use it from Python, through sane_jax.load_champions."
        ) from None
    writer = importlib.import_module(f"{__name__}.to_{formats[path.suffix]}")
    title = f"{_SIGNATURE}: the {_identifier(policy)} of seed {champion.seed:d}."
    contents = writer.write(computation, _identifier(path.stem), title)
    with atomic_write(path, "wb") as file:
        file.write(contents)
    return describe(computation)


def _identifier(text: str) -> str:
    name = re.sub(r"\W", "_", text, flags=re.ASCII)
    return name if name[:1].isalpha() else f"controller_{name}"
