"""Keeping traced programs on disk. JAX's own cache spares compiling, but tracing takes as long.

A program's name covers all that it is made from: this package's source, the libraries, the job's
static settings, and the code that its task really runs. So an edit to a task is never missed.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax import export

from sane_jax.engine.layout import Layout
from sane_jax.engine.player import Player
from sane_jax.engine.shapes import Signature, outline, shapes_of
from sane_jax.protocols.task import Episode, Task

#: Where programs are kept. None keeps none.
folder: Path | None = None

_LIBRARIES = ("jax", "jaxlib", "numpy", "optax")
_FOREIGN_OBJECT = re.compile(r"<(?!class 'sane_jax\.)")
_LOCATION = re.compile(r"""^#loc.*\n| loc\((?:"[^"]*"|\([^()]*\)|[^()"])*\)""", re.MULTILINE)
_export = functools.partial(
    export.export, disabled_checks=[export.DisabledSafetyCheck.custom_call("LayoutConstraint")]
)


def fingerprint(job_signature: Signature, layout: Layout) -> str | None:
    """None if the program can't be kept, as when its method is a user's, whose code may change."""
    job, shapes = outline(job_signature), shapes_of(job_signature)
    settings = str(jax.tree.structure(job, is_leaf=lambda node: isinstance(node, Task)))
    if folder is None or _FOREIGN_OBJECT.search(settings):
        return None
    episode = code_digest(_whole_episode, shapes.player, shapes.episode)
    sizes = job_signature[1], jax.tree.leaves(shapes)
    parts = (_environment(), jax.config.values, layout, settings, sizes, episode)
    return episode and hashlib.sha256(repr(parts).encode()).hexdigest()


def code_digest(function: Callable[..., Any], *arguments: Any) -> str | None:
    """A hash of what a function computes, or None if it calls something with no stable form."""
    try:  # Unlike `lower`, an export always writes out the arrays that the code closes over.
        exported = _export(jax.jit(function, keep_unused=True), platforms=["cpu"])(*arguments)
    except (NotImplementedError, ValueError):
        return None
    return hashlib.sha256(_LOCATION.sub("", exported.mlir_module()).encode()).hexdigest()


def kept(name: str, function: Any, *arguments: Any) -> Callable[..., Any]:
    """What a jitted function does with such arguments. It is traced only if it isn't on disk."""
    assert folder is not None
    path = folder / f"{name}.jax_export"
    with contextlib.suppress(Exception):  # whatever is wrong with the file, it is made again
        return export.deserialize(bytearray(path.read_bytes())).call
    saved = _export(function)(*arguments).serialize()
    with contextlib.suppress(OSError):
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(saved)
        partial.replace(path)
    # Read back, so that JAX's cache meets the very program that a later command will bring.
    return export.deserialize(saved).call


def _whole_episode(player: Player, episode: Episode) -> Any:
    """Every call that the engine makes into a task."""
    return player.begin(), player.step(episode), player.judge(episode)


@functools.cache
def _environment() -> tuple[str, ...]:
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        source.update(path.read_bytes())
    return source.hexdigest(), *map(importlib.metadata.version, _LIBRARIES)
