"""Threads that compute in the same precision as their caller."""

import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax

Value = TypeVar("Value")


class Threads(ThreadPoolExecutor):
    """A block of `jax.enable_x64` holds only in the thread that entered it."""

    def submit(self, function: Callable[..., Value], /, *arguments: Any) -> Future[Value]:  # type: ignore[override]
        double = jax.config.values["jax_enable_x64"]

        def call() -> Value:
            with jax.enable_x64(double):
                return function(*arguments)

        return super().submit(call)


@functools.cache
def compilers(count: int) -> Threads:
    return Threads(count, thread_name_prefix="sane_jax_compiler")
