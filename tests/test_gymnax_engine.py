"""Every gymnax environment plays through the step compiler as it does under ordinary vmap."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sane_jax
from sane_jax.engine.runners import runner_for
from sane_jax.engine.tracing import stack_jobs, trace_job
from sane_jax.normalizer import Normalizer
from sane_jax.training.assessment import Assessment, assess
from sane_jax.training.pairing import pair

gymnax = pytest.importorskip("gymnax")
# The one left out downloads its images.
NAMES = sorted(set(gymnax.registered_envs) - {"MNISTBandit-bsuite"})


class Watched(sane_jax.GymnaxTask):
    """Most environments pay nothing in a few steps, so their last states are compared too."""

    skip_checks = True

    def metrics(self, episode):
        leaves = jax.tree.leaves(episode.state)
        state = jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in leaves])
        weights = 2 + np.cos(np.arange(len(state)))
        return {"state": jnp.sum(weights * abs(state)), "steps": episode.steps.astype(float)}


@pytest.mark.showcase
@pytest.mark.parametrize("name", NAMES)
def test_the_engine_plays_as_plain_vmap_does(name):
    task = Watched(name=name)
    ones = np.ones(task.observation_space.size)
    policy = sane_jax.Linear(normalizer=Normalizer.of_range(-ones, ones))
    encoding = pair(sane_jax.ES(), task, policy).encoding
    job = Assessment(
        task=task,
        encoding=encoding,
        genome=np.asarray(encoding.sample(jax.random.key(1), 1)[0]),
        seed=np.uint32(0),
        max_steps=np.int32(25),
        episodes=8,
    )
    tuned, plain = (
        runner_for(trace_job(job), jax.devices("cpu")[:1], 1, kernel)
        for kernel in ("portable", "plain")
    )
    found, expected = (assess(each, job, stack_jobs([job])) for each in (tuned, plain))
    assert (tuned.path, plain.path) == ("portable", "plain")
    assert expected.metrics["state"] > 0
    for key in ("state", "steps"):
        np.testing.assert_allclose(found.metrics[key], expected.metrics[key], rtol=1e-4)
    np.testing.assert_allclose(found.test_return, expected.test_return, rtol=1e-4, atol=1e-5)
