"""Choosing what plays a job: the host or a device, and on a card, which path."""

import math
import warnings
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import jax

from sane_jax.engine.backends import kernel_check
from sane_jax.engine.backends.cpu import CPU
from sane_jax.engine.backends.devices import on_any_host, total_bytes
from sane_jax.engine.backends.gpu import GPU
from sane_jax.engine.backends.host import HostRunner
from sane_jax.engine.compiler.digest import digest
from sane_jax.engine.driver import DeviceRunner
from sane_jax.engine.jobs import Runner
from sane_jax.engine.recent import Recent
from sane_jax.engine.threads import compilers
from sane_jax.engine.tracing import TracedJob
from sane_jax.errors import SettingError
from sane_jax.failures import describe_failure


def runner_for(
    job: TracedJob,
    devices: Sequence[jax.Device],
    runs: int,
    kernel: str = "auto",
    shard: str = "runs",
) -> Runner:
    """A runner for `runs` jobs like this one. Its program is compiled in the background."""
    if job.shapes.job.task.runs_on_host:
        return HostRunner(job)
    own = jax.local_devices(backend=devices[0].platform)[0]
    backend = CPU() if own.platform == "cpu" else GPU(total_bytes(own))
    replicas = len(devices) if shard == "population" else 1
    runs_each = math.ceil(runs * replicas / len(devices))

    def runner(kernel: str) -> DeviceRunner:
        return DeviceRunner(job, backend.schedule(job, runs_each, kernel, replicas), tuple(devices))

    if kernel not in ("auto", "fused"):
        return runner(kernel)
    check = _kernel_checks.get((job.digest, own), lambda: _check_kernel(job, own))
    # The fused program compiles while the kernel is checked, since the check should pass.
    hoped = None if isinstance(check, str) else runner("fused")
    reason = check if isinstance(check, str) else check.result()
    if hoped and on_any_host(bool(reason)):
        reason = reason or "fails its check on another host"
    if reason and kernel == "fused":
        raise SettingError("kernel", f"=fused {reason}. Use kernel=auto.")
    if reason and hoped:
        warnings.warn(f"The portable path is used, since the fused kernel {reason}.", stacklevel=2)
    return hoped if hoped and not reason else runner("portable")


_kernel_checks: Recent[Any, str | Future[str | None]] = Recent(256)


def _check_kernel(job: TracedJob, card: jax.Device) -> str | Future[str | None]:
    """Why the fused kernel can't play the job, or the outcome of trying it."""

    def try_it() -> str | Future[str | None]:
        try:
            prepared = kernel_check.prepare(job, card)
        except Exception as error:  # Mosaic GPU is experimental, and may refuse in any way
            return f"can't be built: {describe_failure(error).rstrip('.')}"
        return compilers(GPU.compilers).submit(kernel_check.failure, *prepared)

    reason = kernel_check.why_not(job, card)
    return reason or _kernel_checks.get((digest(job.functions.step[:2]), card), try_it)
