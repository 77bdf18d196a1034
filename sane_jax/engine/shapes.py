"""The sizes of a job's arrays, found without running it."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from sane_jax import trees
from sane_jax.engine.jobs import Batch, Job, Run
from sane_jax.engine.player import Player
from sane_jax.protocols.task import Episode

Signature = tuple[Any, tuple[jax.ShapeDtypeStruct, ...]]


class Shapes(NamedTuple):
    """One job's arrays, as shapes and types alone."""

    run: Run
    batch: Batch
    player: Player
    episode: Episode

    @property
    def slots(self) -> int:
        return self.batch.step_limits.shape[0]

    @property
    def run_bytes(self) -> int:
        episodes = self.slots * trees.count_bytes(self.episode)
        return trees.count_bytes((self.run, self.batch)) + episodes

    @property
    def working_bytes(self) -> int:
        """With the copies that are alive at once while a run breeds."""
        return 4 * self.run_bytes


# Jitted so that measuring a job and compiling it share one trace.
begin = jax.jit(lambda job: job.begin())
propose = jax.jit(lambda job, run: job.propose(run))


@jax.jit
def _example(job: Job) -> Shapes:
    run = begin(job)
    batch = propose(job, run)
    parameters = job.encoding.decode(trees.take(batch.genomes, 0))
    slot = trees.take((batch.keys, batch.step_limits, batch.learning), 0)
    player = Player(job.task, job.encoding.policy, parameters, *slot)
    return Shapes(run, batch, player, player.begin())


def measure(job: Job) -> Shapes:
    return _example.eval_shape(job)


def signature(job: Job) -> Signature:
    """All that a job's program depends on. Jobs with equal signatures can share a device batch."""
    leaves, tree = jax.tree.flatten(job)
    dtypes = (jax.dtypes.canonicalize_dtype(np.result_type(leaf)) for leaf in leaves)
    return tree, tuple(map(jax.ShapeDtypeStruct, map(np.shape, leaves), dtypes))


@functools.lru_cache(maxsize=256)
def shapes_of(job_signature: Signature) -> Shapes:
    return measure(outline(job_signature))


def outline(job_signature: Signature) -> Any:
    """The job, with shapes in the place of its arrays."""
    tree, leaves = job_signature
    return tree.unflatten(leaves)
