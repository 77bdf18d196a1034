"""Compiling functions that run a user's code.

`jax.jit` keeps its first trace, and so the values that the user's globals had then. Here the
function is traced anew, and machine code is reused only if the trace is the same.
"""

import contextlib
import contextvars
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import jax

from sane_jax.engine.compiler import jaxprs
from sane_jax.engine.compiler.data import Data, with_data, without_data
from sane_jax.engine.compiler.digest import digest
from sane_jax.engine.recent import Recent

Value = TypeVar("Value")

_compiled: Recent[Any, Callable[..., list[Any]]] = Recent(256)
_edition = jax.make_user_context()  # a part of the key of each of JAX's caches
_editions = itertools.count()
_remembered = contextvars.ContextVar[dict[Any, Any] | None]("remembered", default=None)


@contextlib.contextmanager
def unchanging_code() -> Iterator[None]:
    """A stretch in which the user can't edit anything, such as one call of `train`."""
    outer = _remembered.get()
    token = _remembered.set({} if outer is None else outer)
    try:
        yield
    finally:
        _remembered.reset(token)


def remembered(key: Hashable, make: Callable[[], Value]) -> Value:
    """What `make` gives: once within `unchanging_code`, and anew at each call outside it."""
    known = _remembered.get()
    if known is None:
        return make()
    if key not in known:
        known[key] = make()
    return known[key]


def trace_afresh(function: Callable[..., Any], *arguments: Any) -> jaxprs.Traced:
    """JAX's memory of earlier traces is of no use here, even for a user's own jitted functions."""
    with _edition(remembered("edition", lambda: next(_editions))):
        return jaxprs.trace(function, *arguments)


def call_afresh(function: Callable[..., Any], *arguments: Any) -> Any:
    return jit_afresh(function)(*arguments)


def jit_afresh(
    function: Callable[..., Any], device: jax.Device | None = None
) -> Callable[..., Any]:
    """`function`, traced at its first call. Later calls must bring arrays of the same shapes."""
    compiled: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if not compiled:
            compiled.append(_compile(trace_afresh(function, *arguments), device))
        return compiled[0](jax.tree.leaves(arguments))

    return call


def _compile(whole: jaxprs.Traced, device: jax.Device | None) -> Callable[[list[Any]], Any]:
    data, outputs = Data(), jax.tree.structure(whole.outputs)
    traced = without_data(whole, data)

    def evaluate(data: list[Any], leaves: list[Any]) -> list[Any]:
        return jax.tree.leaves(jaxprs.call(with_data(traced, data), leaves))

    sharding = device and jax.sharding.SingleDeviceSharding(device)
    options: Any = {"out_shardings": sharding} if device else {}
    key = digest(traced.jaxpr, traced.constants), device
    jitted = _compiled.get(key, lambda: jax.jit(evaluate, **options))
    on_device = jax.device_put(list(data), device)
    return lambda leaves: jax.tree.unflatten(outputs, jitted(on_device, leaves))
