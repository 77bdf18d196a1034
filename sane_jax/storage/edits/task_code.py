"""What a task's traced functions do, in a form that names and comments don't enter."""

import functools
import hashlib
import importlib.metadata
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from sane_jax import trees
from sane_jax.engine.compiler.jaxprs import Traced

_MOST_WEIGHED = 100_000
_own_version = functools.cache(lambda: importlib.metadata.version("sane-jax"))


def summarize(traced: Traced) -> dict[str, Any]:
    """A hash of a function's operations, and sums of its real constants.

    Those are kept out of the hash, as ones that were computed may differ between machines.
    """
    digest, sums = hashlib.sha256(), []
    for item in (*map(_constant, traced.constants), *_walk(traced.jaxpr)):
        if isinstance(item, np.ndarray) and jnp.issubdtype(item.dtype, jnp.floating):
            sums.append(_sums(item))
        else:
            digest.update(item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode())
    return {
        "version": f"sane-jax {_own_version()}, jax {jax.__version__} on {jax.default_backend()}",
        "x64": jax.config.values["jax_enable_x64"],
        "operations": digest.hexdigest(),
        "constants": np.array(sums, float).reshape(-1, 3),
    }


def traced_change(then: dict[str, Any], now: dict[str, Any]) -> str | None:
    """The same code may be traced differently by other versions, or for another device."""
    if (then["version"], then["x64"]) != (now["version"], now["x64"]):
        return None
    if then["operations"] != now["operations"]:
        return "code"
    allowed = 1e-6 * then["constants"][:, :1]
    return None if (abs(then["constants"] - now["constants"]) <= allowed).all() else "code"


def _sums(constant: np.ndarray) -> list[float]:
    values = constant.ravel()
    finite, spaced = np.isfinite(values), np.s_[:: 1 + len(values) // _MOST_WEIGHED]
    weighed = values[spaced] * np.cos(np.arange(len(values[spaced])))  # so that order counts
    sums = [np.sum(each, dtype=float, where=finite) for each in (abs(values), values)]
    return [*sums, np.sum(weighed, where=finite[spaced])]


def _walk(jaxpr: Any) -> Iterator[Any]:
    if isinstance(jaxpr, core.ClosedJaxpr):
        yield from map(_constant, jaxpr.consts)
    numbers = {id(variable): n for n, variable in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def operands(atoms: Any) -> Iterator[Any]:
        for atom in atoms:
            yield _constant(atom.val) if isinstance(atom, core.Literal) else numbers[id(atom)]

    for equation in jaxpr.eqns:
        if not equation.outvars:  # such as jax.debug.print
            continue
        yield equation.primitive.name, [str(each.aval) for each in equation.outvars]
        yield from operands(equation.invars)
        for _, parameter in sorted(equation.params.items()):
            for leaf in jax.tree.leaves(parameter):
                if isinstance(leaf, core.Jaxpr | core.ClosedJaxpr):
                    yield from _walk(leaf)
                elif isinstance(leaf, int | float):
                    yield leaf
        numbers.update({id(each): len(numbers) + n for n, each in enumerate(equation.outvars)})
    yield from operands(jaxpr.outvars)


def _constant(value: Any) -> np.ndarray:
    return np.asarray(trees.without_keys(value))
