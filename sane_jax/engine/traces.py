"""A hash of what a task computes."""

import functools
import hashlib
import re
from collections.abc import Callable
from typing import Any

import jax
from jax import export

_LOCATION = re.compile(r"""^#loc.*\n| loc\((?:"[^"]*"|\([^()]*\)|[^()"])*\)""", re.MULTILINE)
_export = functools.partial(
    export.export, disabled_checks=[export.DisabledSafetyCheck.custom_call("LayoutConstraint")]
)


def code_digest(function: Callable[..., Any], *arguments: Any) -> str | None:
    """A hash of what a function computes, or None if it calls something with no stable form."""
    try:  # Unlike `lower`, an export always writes out the arrays that the code closes over.
        exported = _export(jax.jit(function, keep_unused=True), platforms=["cpu"])(*arguments)
    except (NotImplementedError, ValueError):
        return None
    return hashlib.sha256(_LOCATION.sub("", exported.mlir_module()).encode()).hexdigest()
