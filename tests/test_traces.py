"""Programs kept on disk must be the ones that tracing would give."""

import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest

import sane_jax
from sane_jax import SANE, CartPole, Experiment
from sane_jax.engine import program, traces
from sane_jax.engine.layout import choose_layout
from sane_jax.engine.scheduling import scheduler
from sane_jax.engine.shapes import signature


@pytest.fixture(autouse=True)
def kept_in(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "folder", tmp_path)
    yield tmp_path
    program._compiled.cache_clear()


def walk(table=None, stride=0.1, goal=0.0, noisy=False):
    """Classes of one name that differ only in their code, as a user's file does between edits."""
    table = np.zeros(5_000, np.float32) if table is None else table

    class Walk(sane_jax.Task):
        observation_space = sane_jax.Box(-1, [1])
        action_space = sane_jax.Discrete(2)

        def reset(self, key):
            return jax.random.uniform(key)

        def step(self, state, action, key):
            if noisy:
                jax.debug.print("{}", state)
            return state + stride * action, jnp.asarray(table)[state.astype(int)], state > 1

        def succeeded(self, episode):
            return episode.state > goal

    return Walk()


def fingerprint(task, algorithm=None, **settings):
    job = signature(Experiment(algorithm=algorithm or SANE(), task=task, **settings).search)
    return traces.fingerprint(job, choose_layout(job, "cpu", 1))


def test_a_kept_program_gives_the_same_result_without_tracing(kept_in, monkeypatch):
    def train():
        program._compiled.cache_clear()
        result = sane_jax.train(SANE(), CartPole(), runs=30, device="cpu")
        return result.state, result.history, result.test_return

    with monkeypatch.context() as patch:
        patch.setattr(traces, "folder", None)
        expected = train()
    assert not list(kept_in.iterdir())
    assert plain.same(train(), expected)

    for path in kept_in.glob("*opening*"):
        path.write_bytes(path.read_bytes()[:999])
    monkeypatch.delattr(scheduler, "advance")
    assert plain.same(train(), expected)


def test_any_change_of_code_or_shape_is_another_program():
    one_entry = np.float32(np.arange(5_000) == 2_500)
    names = [
        fingerprint(walk()),
        fingerprint(walk(table=one_entry)),
        fingerprint(walk(stride=0.2)),
        fingerprint(walk(goal=0.5)),
        fingerprint(walk(), SANE(population_size=201)),
        fingerprint(walk(), sane_jax.GA()),
        fingerprint(walk(), starts=2),
        fingerprint(walk(), goal="first_success"),
    ]
    assert None not in names and len(set(names)) == len(names)
    assert fingerprint(walk(), SANE(weight_range=1.0), seed=5, max_steps=9) == names[0]


def test_what_can_not_be_vouched_for_is_not_kept():
    class Own(SANE):
        pass

    assert fingerprint(walk(), Own()) is None
    assert fingerprint(walk(), sane_jax.CCGA(inner=Own())) is None
    assert fingerprint(walk(noisy=True)) is None
