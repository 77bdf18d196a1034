"""Scores, `solved` and rankings mean what they say on a user's task."""

import dataclasses
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sane_jax
from sane_jax.cli.summary import summarize
from sane_jax.training import ranking
from sane_jax.training.scores import Score, next_baseline

ES = sane_jax.ES(hidden_units=2)


class Aim(sane_jax.Task):
    """Answer half of the input. Its numbers switch on the faults, so all share one program."""

    bonus: float = 0.0  # paid in a second step
    nan_share: float = 0.0
    allowance: float = 0.1
    payment: float = 0.0  # in the reward alone, for a high action

    action_space = sane_jax.Box([-1.0], [1.0])
    observation_space = sane_jax.Box([-1.0] * 2, [1.0] * 2)
    default_max_steps = 2
    default_max_episodes = 10_000

    def reset(self, key):
        return jnp.array([jax.random.uniform(key, minval=-1), 0.0, 0.0, 0.0])

    def observe(self, state):
        return state[:2]

    def step(self, state, action, key):
        shown, late = state[0], state[1] > 0
        miss = jnp.where(late, state[2], abs(action[0] - shown / 2))
        reward = jnp.where(late, self.bonus, self.payment * action[0] - miss)
        reward = jnp.where(shown > 1 - 2 * self.nan_share, jnp.nan, reward)
        return jnp.array([shown, 1.0, miss, 0.0]), reward, late

    def succeeded(self, episode):
        return episode.state[2] < self.allowance

    def metrics(self, episode):
        return {"miss": episode.state[2]}


class Constrained(Aim):
    def fitness(self, episode):
        return -episode.state[2]

    def succeeded(self, episode):
        return None


class Lottery(Aim):
    chance: float = 0.68
    target_return = 0.85

    def step(self, state, action, key):
        return state, 1.0 * jax.random.bernoulli(key, self.chance), jnp.array(True)

    def succeeded(self, episode):
        return episode.total_reward >= self.target_return


def train(*tasks, **settings):
    experiments = [
        sane_jax.Experiment(algorithm=ES, task=each, runs=4, **settings) for each in tasks
    ]
    return sane_jax.train_many(experiments)


@pytest.fixture(scope="module")
def aims():
    return train(Aim(), Aim(nan_share=0.02), Aim(bonus=1e9), Aim(nan_share=0.7))


def test_a_few_nan_starts_defeat_neither_validation_nor_the_test(aims):
    plain, rare, _, common = aims
    assert rare.solved.all() and rare.state.validated.all()
    assert 0 < rare.test_nan_episodes.sum() < 25 and not plain.test_nan_episodes.any()
    np.testing.assert_allclose(rare.test_return, plain.test_return.mean(), atol=0.04)
    np.testing.assert_allclose(rare.metrics["miss"], -rare.test_return, rtol=1e-5)
    assert np.isnan(common.test_fitness).all() and not common.solved.any()
    assert ranking.cost(common) > ranking.cost(rare)


def test_a_billion_plus_a_little_is_learned_as_well_as_the_little(aims):
    plain, _, huge, _ = aims
    assert huge.solved.all() and huge.metrics["miss"].mean() < 2 * plain.metrics["miss"].mean()
    np.testing.assert_allclose(huge.test_fitness - 1e9, -huge.metrics["miss"], atol=1e-4)
    assert huge.best_run == huge.metrics["miss"].argmin()
    assert not plain.state.baseline.any()


def test_a_champion_that_was_never_validated_is_judged_by_its_test():
    always, never = train(Aim(allowance=9), Aim(allowance=0), max_episodes=300)
    assert not always.state.validated.any()
    assert always.solved.all() and not never.solved.any()


def test_a_target_return_is_a_mean():
    short, enough = train(Lottery(), Lottery(chance=0.97), max_episodes=2_500)
    assert (short.generalization > 0.5).all() and not short.solved.any()
    assert enough.solved.all()


def test_a_task_with_no_success_is_never_called_unsolved():
    [result] = train(Constrained(), goal="first_success", max_episodes=64)
    assert "olved" not in summarize(result) and not result.stops_at_success
    assert ranking.cost(result) == pytest.approx(-result.test_fitness.mean())


def test_ranking_is_by_fitness_and_a_saved_result_is_the_same_result(tmp_path):
    task = Constrained(payment=-50)
    [short], [long] = train(task, max_episodes=256), train(task)
    assert ranking.cost(long) == pytest.approx(long.metrics["miss"].mean())
    assert ranking.cost(long) < ranking.cost(short)
    assert ranking.cost(short, "test_return") == pytest.approx(-short.test_return.mean())
    contrary = dataclasses.replace(short, test_return=-short.test_fitness)
    assert contrary.best_run == short.metrics["miss"].argmin()
    assert "solved" not in repr(long)

    sane_jax.save_result(long, tmp_path)
    loaded = sane_jax.load_result(tmp_path)
    assert loaded.settings == long.settings
    assert (loaded.settings["task.payment"], loaded.settings["max_steps"]) == (-50, 2)
    for name in ("seeds", "solved", "episodes", "test_fitness", "metrics", "history"):
        jax.tree.map(np.testing.assert_allclose, getattr(loaded, name), getattr(long, name))
    assert loaded.champion(3)([0.4, 0.0]) == long.champion(3)([0.4, 0.0])


@given(
    st.sampled_from(["auto", "episodes", "test_fitness", "test_return", "generalization"]),
    st.lists(st.floats(-1e9, 1e9), min_size=8, max_size=8),
    st.lists(st.integers(1, 2_000_000_000), min_size=8, max_size=8),
)
def test_when_success_is_the_goal_an_unsolved_run_always_loses(aims, objective, scores, episodes):
    def cost(part, solved):
        result = dataclasses.replace(
            aims[0],
            settings={"goal": "first_success", "stop_at_success": True},
            solved=np.array(solved),
            episodes=np.array(episodes[part]),
            test_fitness=np.array(scores[part]),
            test_return=np.array(scores[part]),
        )
        return ranking.cost(result, objective)

    assert cost(np.s_[:4], [True] * 4) < cost(np.s_[4:], [True, True, True, False])


mean, moved = jax.jit(Score.mean), jax.jit(next_baseline)


@given(st.sampled_from([0, 1e9, -3e7]), st.lists(st.floats(-10, 10), min_size=6, max_size=6))
def test_means_and_what_the_method_is_told_keep_small_differences(offset, small):
    doubles = offset + np.round(small, 2)
    scores = Score.of(doubles)
    exact = sum(map(Fraction, doubles[:5])) / 5
    assert sum(map(float, mean(scores, np.arange(6) < 5))) == pytest.approx(exact, abs=1e-4)
    assert doubles[scores.argmax()] == doubles.max()
    for earlier in (0, 1e9):
        told = scores.above(moved(np.float32(earlier), scores, np.float32(-np.inf)))
        np.testing.assert_array_equal(told == told.max(), doubles == doubles.max())


class Listener(sane_jax.Algorithm):
    """Its state is the largest gap between a genome's fitness and its negated metric."""

    population: int = 5  # a name that users give a setting, so no hook may take it

    def encoding(self, task):
        return ES.encoding(task)

    def init(self, encoding, key):
        return jnp.ones(())

    def ask(self, encoding, state, key):
        return sane_jax.Proposal(encoding.sample(key, self.population))

    def tell(self, encoding, state, proposal, fitness, key):
        return jnp.abs(proposal.metrics["miss"] + fitness).max()


def test_tell_is_given_each_genomes_metrics():
    result = sane_jax.train(Listener(), Aim(), max_episodes=40)
    assert result.state.search.max() < 1e-6
    assert result.champions.population is None
