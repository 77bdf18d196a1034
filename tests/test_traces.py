"""Tracing is most of a short call's time, so nothing may be traced more often than it must be."""

import chex
import pytest

import sane_jax
from sane_jax.policies.network import Network
from sane_jax.storage.durable import train_into_folders
from sane_jax.storage.run_folder import FolderJob

LENGTHS = (0.4, 0.6, 0.8)


class UsersPole(sane_jax.CartPole):
    """Its class is a user's, and its traces are CartPole's, so the two share their machine code."""


def experiment(task=sane_jax.CartPole, pole_length=0.5, seed=0, **settings):
    return sane_jax.Experiment(
        algorithm=sane_jax.SANE(**settings),
        task=task(pole_length=pole_length),
        seed=seed,
        max_episodes=200,
        max_steps=20,
    )


@pytest.fixture
def allow_traces(monkeypatch):
    def allow(count, owner, name):
        chex.clear_trace_counter()
        monkeypatch.setattr(owner, name, chex.assert_max_traces(getattr(owner, name), count))

    return allow


def test_other_numbers_and_later_calls_trace_our_own_parts_no_further(allow_traces):
    sane_jax.train_many([experiment(mutation_rate=0.001)])
    allow_traces(0, sane_jax.CartPole, "step")
    allow_traces(0, Network, "act")
    allow_traces(0, sane_jax.SANE, "ask")
    allow_traces(0, sane_jax.SANE, "tell")

    sweep = [experiment(pole_length=each, mutation_rate=each / 100) for each in LENGTHS]
    assert all(result.episodes.all() for result in sane_jax.train_many(sweep))
    sane_jax.train_many([experiment(seed=7, mutation_rate=0.01).replace(runs=3, max_steps=30)])

    with pytest.raises(AssertionError, match="is traced > 0 times"):
        sane_jax.train_many([experiment(population_size=36, hidden_units=3)])


@pytest.mark.parametrize("saved", [False, True])
def test_a_sweep_traces_a_users_task_as_often_as_one_job(
    allow_traces, monkeypatch, tmp_path, saved
):
    def train(lengths):
        experiments = [experiment(UsersPole, each) for each in lengths]
        if not saved:
            return sane_jax.train_many(experiments)
        folders = (tmp_path / str(each) for each in lengths)
        return train_into_folders(list(map(FolderJob, experiments, folders)))

    calls, step = [], UsersPole.step
    monkeypatch.setattr(UsersPole, "step", lambda *each: calls.append(None) or step(*each))
    train([0.5])
    for_one_job = len(calls)

    allow_traces(for_one_job, UsersPole, "step")
    train(LENGTHS)
    # No fewer either, since the user may have edited the task between the two calls.
    assert len(calls) == 2 * for_one_job > 0
