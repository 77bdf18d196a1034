"""The scheduler, compiled for one traced job on some devices."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Int

from sane_jax import trees
from sane_jax.engine import kept_traces
from sane_jax.engine.backends.lowering import lower_portably
from sane_jax.engine.recent import Recent
from sane_jax.engine.schedule import DEVICE_AXIS, Schedule
from sane_jax.engine.scheduling import scheduler
from sane_jax.engine.threads import compilers
from sane_jax.engine.tracing import TracedJob

Leaves = list[Array]


class Program:
    """It takes and gives lists of leaves, so it serves all jobs whose functions compute the same.

    Its arrays have a leading axis with room for `capacity` runs. Each device holds one cohort of
    them or, if the population is what they share out, all the devices hold the same cohort.
    """

    def __init__(self, schedule: Schedule, devices: tuple[jax.Device, ...]) -> None:
        self.schedule, self.devices = schedule, devices
        self.cohorts = len(devices) // schedule.replicas
        self.capacity = self.cohorts * schedule.cohort_size
        mesh = Mesh(np.array(devices), (DEVICE_AXIS,))
        self._split = NamedSharding(mesh, PartitionSpec(DEVICE_AXIS if self.cohorts > 1 else None))
        self._whole = NamedSharding(mesh, PartitionSpec())
        self._stages: list[Future[jax.stages.Compiled]] = []
        self.speed = 4_096.0  # in steps of a block a second: a timid guess, until it is measured

    def compile(self, job: TracedJob) -> "Program":
        """Start compiling in the background."""
        pool = compilers(self.schedule.backend.compilers)
        self._stages = [pool.submit(lowered.compile) for lowered in self.lower(job)]
        return self

    def lower(self, job: TracedJob) -> Iterator[jax.stages.Lowered]:
        """The two stages: `open` makes a cohort's runs, and `advance` takes them forward."""
        schedule, like = self.schedule, scheduler.one_run(job.shapes)
        job_tree, cohort_tree = map(jax.tree.structure, (job.shapes.job, like))

        def opening(data: Leaves, jobs: Leaves, active: Bool[Array, " runs"]) -> Leaves:
            functions, stack = job.functions.with_data(data), jax.tree.unflatten(job_tree, jobs)
            return jax.tree.leaves(scheduler.open_cohort(schedule, functions, like, stack, active))

        def advance(data: Leaves, jobs: Leaves, cohort: Leaves, quota: Array) -> list[Leaves]:
            stacks = jax.tree.unflatten(job_tree, jobs), jax.tree.unflatten(cohort_tree, cohort)
            after, log = scheduler.advance(schedule, job.functions.with_data(data), *stacks, quota)
            return [jax.tree.leaves(after), jax.tree.leaves(log)]

        def placed(tree: Any, sharding: NamedSharding) -> list[jax.ShapeDtypeStruct]:
            leaves = jax.tree.leaves(trees.shapes(tree))
            return [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding) for x in leaves]

        data = placed(list(job.data), self._whole)
        jobs, cohort, [active], [quota] = (
            placed(trees.stacked_shapes(each, self.capacity), self._split)
            for each in (job.shapes.job, like, np.bool_(), np.int32())
        )
        yield self._lower(job, opening, data, jobs, active)
        yield self._lower(job, advance, data, jobs, cohort, quota, donate_argnums=2)

    def _lower(
        self, job: TracedJob, stage: Callable[..., Any], *arguments: Any, **options: Any
    ) -> jax.stages.Lowered:
        backend, mesh, spec = self.schedule.backend, self._split.mesh, self._split.spec
        function = backend.rewrite(stage, self.schedule)
        if mesh.size > 1:
            specs = (PartitionSpec(), *[spec] * (len(arguments) - 1))
            function = jax.shard_map(
                function, mesh=mesh, in_specs=specs, out_specs=spec, check_vma=False
            )
        elif name := kept_traces.name_of(job, self.schedule):
            name = f"{stage.__name__}-{name}"
            function = kept_traces.kept(name, backend.platform, jax.jit(function), *arguments)
        options["compiler_options"] = dict(backend.compiler_options)
        traced = jax.jit(function, out_shardings=self._split, **options).trace(*arguments)
        if mesh.size > 1:
            return lower_portably(traced, backend.platform)
        return traced.lower(lowering_platforms=(backend.platform,))

    @property
    def stages(self) -> list[jax.stages.Compiled]:
        """Waits until they are compiled."""
        return [stage.result() for stage in self._stages]

    @functools.cached_property
    def needed_bytes(self) -> int:
        """On each device while one cohort is under way, by XLA's own account."""
        accounts: list[Any] = [stage.memory_analysis() for stage in self.stages]
        return max(
            each.argument_size_in_bytes
            + each.temp_size_in_bytes
            + each.output_size_in_bytes
            - each.alias_size_in_bytes
            for each in accounts
        )

    def open(self, data: Leaves, jobs: Leaves, active: Bool[Array, " runs"]) -> Leaves:
        return self.stages[0](data, jobs, active)

    def advance(self, data: Leaves, jobs: Leaves, cohort: Leaves, quota: int) -> list[Leaves]:
        """The cohort after about `quota` steps of a block, and the log. It donates `cohort`."""
        quotas = np.full(self.capacity, quota, np.int32)
        if jax.process_count() > 1:
            from jax.experimental.multihost_utils import broadcast_one_to_all

            quotas = self.send(broadcast_one_to_all(quotas))
        return self.stages[1](data, jobs, cohort, quotas)

    def rows_for(self, count: int) -> Int[np.ndarray, " count"]:
        """Where `count` runs go, spread evenly over the devices."""
        index, cohort = np.divmod(np.arange(count), self.cohorts)
        return cohort * self.schedule.cohort_size + index

    def send(self, tree: Any) -> Any:
        """A copy on the devices, of arrays with a row for each run."""
        return _send(tree, self._split, may_alias=False)

    def share(self, data: Leaves) -> Leaves:
        """The arrays on every device. Those that are there already aren't copied."""
        return _send(data, self._whole, may_alias=True)

    def fetch(self, tree: Any) -> Any:
        """Whole copies on every host, which stay valid when the device reuses its memory."""
        if jax.process_count() > 1:
            from jax.experimental.multihost_utils import process_allgather

            tree = process_allgather(tree, tiled=True)
        return jax.tree.map(np.array, jax.device_get(tree))


def _send(tree: Any, sharding: NamedSharding, may_alias: bool) -> Any:
    if jax.process_count() == 1:
        return jax.device_put(tree, sharding, may_alias=may_alias)
    return jax.tree.map(
        lambda leaf: jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__), tree
    )


_programs: Recent[Any, Program] = Recent(64)


def program_for(job: TracedJob, schedule: Schedule, devices: tuple[jax.Device, ...]) -> Program:
    """A recent program that computes the same, or a new one that compiles in the background."""
    key = job.digest, schedule, devices
    return _programs.get(key, lambda: Program(schedule, devices).compile(job))
