"""Joining the processes of a run that spans several hosts."""

import atexit
import functools
import os
import signal
from multiprocessing.pool import ThreadPool

import jax

from sane_jax.cli.folders import exit_status
from sane_jax.component import Component, setting
from sane_jax.errors import SettingError


class Hosts(Component):
    """The `distributed` settings. Every process runs the same command with its own `process_id`."""

    #: HOST:PORT of process 0, or "auto" to take all three values from Slurm or Open MPI.
    coordinator: str | None = None
    processes: int | None = setting(default=None, minimum=1)
    process_id: int | None = setting(default=None, minimum=0)

    def check(self) -> None:
        if self.coordinator in (None, "auto"):
            if self.processes is not None or self.process_id is not None:
                raise SettingError("coordinator", "must be set too, to process 0's HOST:PORT.")
            return
        host, _, port = str(self.coordinator).rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 2**16):
            raise SettingError(
                "coordinator", f"must be HOST:PORT or auto, not {self.coordinator!r}."
            )
        if self.processes is None:
            raise SettingError("processes", "is missing. Give the number of processes.")
        if self.process_id is None or self.process_id >= self.processes:
            raise SettingError("process_id", f"must be from 0 to {self.processes - 1}.")


@functools.cache  # the jobs of a sweep share one connection
def join_hosts(**settings: object) -> None:
    try:
        hosts = Hosts(**settings)  # type: ignore[arg-type]
    except SettingError as error:
        raise SettingError(f"distributed.{error.key}", error.problem) from None
    except TypeError:
        problem = "takes only coordinator, processes and process_id."
        raise SettingError("distributed", problem) from None
    named = {
        "coordinator_address": hosts.coordinator,
        "num_processes": hosts.processes,
        "process_id": hosts.process_id,
        "cluster_detection_method": "deactivate",
        "coordinator_bind_address": hosts.coordinator,  # JAX would listen on every interface
    }
    # JAX waits for the other processes in native code, where Python can't hear a signal.
    try:
        ThreadPool(1).apply(
            jax.distributed.initialize, (), {} if hosts.coordinator == "auto" else named
        )
    except ValueError:
        problem = "=auto found no cluster. Give HOST:PORT, processes and process_id."
        raise SettingError("distributed.coordinator", problem) from None
    except KeyboardInterrupt as stop:
        atexit.register(os._exit, exit_status(stop))  # or JAX would wait for them again at exit
        raise
    atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)  # for the wait as they all leave
