"""The scheduler, compiled for one shape of job on some devices."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int

from sane_jax.engine import traces
from sane_jax.engine.backends import fused
from sane_jax.engine.backends.devices import platform_name
from sane_jax.engine.backends.lowering import lower_portably
from sane_jax.engine.compiler import cpu
from sane_jax.engine.jobs import Job
from sane_jax.engine.layout import DEVICE_AXIS, Layout, choose_layout
from sane_jax.engine.scheduling import scheduler
from sane_jax.engine.shapes import Signature, shapes_of
from sane_jax.errors import SettingError

# With the newer code generator, a second compilation at once would add some 250 MB.
_compilers = ThreadPoolExecutor(
    2 if cpu.LEAN_COMPILER else 1, thread_name_prefix="sane_jax_compiler"
)


class Program:
    """Its arrays have a leading axis of `places` for runs. Each device holds one cohort of them or,
    if the population is what they share out, all the devices hold the same cohort.
    """

    def __init__(
        self, job_signature: Signature, layout: Layout, devices: tuple[jax.Device, ...]
    ) -> None:
        self.layout = layout
        self.on_one_cpu = layout.platform == "cpu" and len(devices) == 1
        self.cohorts = len(devices) // layout.sharers
        self.places = self.cohorts * layout.cohort_size
        spec = PartitionSpec(DEVICE_AXIS if self.cohorts > 1 else None)
        self._sharding = NamedSharding(Mesh(np.array(devices), (DEVICE_AXIS,)), spec)
        self._signature = job_signature
        shapes = shapes_of(job_signature)
        self.working_bytes = layout.cohort_size * shapes.working_bytes
        self._place = scheduler.one_place(shapes)
        self._cohort_tree: Any = jax.tree.structure(self._place)
        self._stages: list[Any] = []
        self.speed = 4_096.0  # in steps of a block a second: a timid guess, until it is measured

    def compile(self) -> None:
        """Start compiling in the background."""
        platform = platform_name(self._sharding.mesh.devices[0])
        for traced in self.trace():
            try:
                lowered = traced.lower() if self.on_one_cpu else lower_portably(traced, platform)
            except NotImplementedError as error:
                if not self.layout.fused:
                    raise
                reason = str(error).splitlines()[0]
                raise SettingError("kernel", f"=fused can't hold this step. {reason}") from error
            self._stages.append(_compilers.submit(lowered.compile))

    def trace(self) -> Iterator[Any]:
        """The traced `open` and `advance`, on lists of leaves, to be lowered for any platform."""
        name = traces.fingerprint(self._signature, self.layout) if self.on_one_cpu else None
        job_tree, job_leaves = self._signature

        def opening(jobs: list[Any], active: Any) -> list[Any]:
            cohort = scheduler.open_cohort(self.layout, job_tree.unflatten(jobs), active)
            return jax.tree.leaves(cohort)

        def advance(jobs: list[Any], cohort: list[Any], quota: Any) -> tuple[list[Any], tuple]:
            trees = job_tree.unflatten(jobs), self._cohort_tree.unflatten(cohort)
            after, log = scheduler.advance(self.layout, *trees, quota)
            return jax.tree.leaves(after), tuple(log)

        def traced(function: Any, *arguments: Any, **options: Any) -> Any:
            label, function = function.__name__, self._for_devices(function)
            if name:
                function = traces.kept(f"{name}-{label}", jax.jit(function), *arguments)
            if self.layout.platform == "cpu":
                options["compiler_options"] = cpu.COMPILER_OPTIONS
            return jax.jit(function, out_shardings=self._sharding, **options).trace(*arguments)

        def stacked(leaf: Any) -> jax.ShapeDtypeStruct:
            shape = (self.places, *leaf.shape)
            return jax.ShapeDtypeStruct(shape, leaf.dtype, sharding=self._sharding)

        jobs, active, quota = list(map(stacked, job_leaves)), np.bool_(), np.int32()
        cohort = list(map(stacked, jax.tree.leaves(self._place)))
        yield traced(opening, jobs, stacked(active))
        yield traced(advance, jobs, cohort, stacked(quota), donate_argnums=1)

    def _for_devices(self, function: Any) -> Any:
        if self.layout.platform == "cpu" and self.layout.lane_axis == -1:
            function = cpu.in_few_functions(function)
        mesh, spec = self._sharding.mesh, self._sharding.spec
        if mesh.size == 1:
            return function
        return jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)

    def wait(self) -> None:
        for stage in self._stages:
            stage.result()

    def open(self, jobs: Job, active: Any) -> scheduler.Cohort:
        return self._cohort_tree.unflatten(self._stages[0].result()(jax.tree.leaves(jobs), active))

    def advance(
        self, jobs: Job, cohort: scheduler.Cohort, quota: int
    ) -> tuple[scheduler.Cohort, scheduler.Log]:
        quotas = np.full(self.places, quota, np.int32)
        if jax.process_count() > 1:
            from jax.experimental.multihost_utils import broadcast_one_to_all

            quotas = self.send(broadcast_one_to_all(quotas))
        after, log = self._stages[1].result()(*map(jax.tree.leaves, (jobs, cohort)), quotas)
        return self._cohort_tree.unflatten(after), scheduler.Log(*log)

    def seat(self, count: int) -> Int[np.ndarray, " count"]:
        """Places for `count` runs, spread evenly over the devices."""
        index, cohort = np.divmod(np.arange(count), self.cohorts)
        return cohort * self.layout.cohort_size + index

    def send(self, tree: Any) -> Any:
        if jax.process_count() == 1:
            return jax.device_put(tree, self._sharding, may_alias=False)
        return jax.tree.map(
            lambda leaf: jax.make_array_from_callback(leaf.shape, self._sharding, leaf.__getitem__),
            tree,
        )

    def fetch(self, tree: Any) -> Any:
        """Whole copies on every host, which stay valid when the device reuses its memory."""
        if jax.process_count() > 1:
            from jax.experimental.multihost_utils import process_allgather

            tree = process_allgather(tree, tiled=True)
        return jax.tree.map(np.array, jax.device_get(tree))


def program_for(
    job_signature: Signature,
    devices: Sequence[jax.Device],
    runs: int,
    kernel: str = "auto",
    shard: str = "runs",
) -> Program:
    if kernel == "fused":
        fused.check_device(jax.local_devices(backend=devices[0].platform)[0])
    platform, sharers = platform_name(devices[0]), len(devices) if shard == "population" else 1
    runs_each = 1 if platform == "cpu" else -(-runs * sharers // len(devices))
    layout = choose_layout(job_signature, platform, runs_each, kernel == "fused", sharers)
    return _compiled(job_signature, layout, tuple(devices))


@functools.lru_cache(maxsize=64)
def _compiled(job_signature: Signature, layout: Layout, devices: tuple[jax.Device, ...]) -> Program:
    program = Program(job_signature, layout, devices)
    program.compile()
    return program
