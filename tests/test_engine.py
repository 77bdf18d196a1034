import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest

import sane_jax
from sane_jax import SANE, CartPole, Experiment, trees
from sane_jax.engine.compiler.steppers import Unrolled
from sane_jax.engine.runners import runner_for
from sane_jax.engine.tracing import trace_job


class Countdown(sane_jax.Task):
    """Whole numbers only, so that no rounding can excuse a difference. Lengths span all ages."""

    poisoned: float = 0.0  # the share of episodes with a NaN reward

    observation_space = sane_jax.Box(0, [7, 5])
    action_space = sane_jax.Discrete(3)
    default_goal = "first_success"
    default_max_steps = 6_000
    default_max_episodes = 210
    skip_checks = True  # which would refuse it when every reward is NaN

    def reset(self, key):
        doublings, extra = jax.random.randint(key, (2,), 0, jnp.array([13, 3_000]))
        return (1 << doublings) + (extra >> (12 - doublings)), extra

    def observe(self, state):
        return jnp.stack([state[0] % 7, state[1] % 5]).astype(float)

    def step(self, state, action, key):
        left, extra = state
        reward = jnp.where(
            extra < self.poisoned * 3_000, jnp.nan, action + jax.random.bernoulli(key)
        )
        return (left - 1, extra), reward, left == 1

    def succeeded(self, episode):
        return ~episode.terminated


SMALL = SANE(population_size=7, hidden_units=7, networks=21)


@pytest.fixture(scope="module")
def fifty():
    return sane_jax.train(SANE(), CartPole(), runs=50)


@pytest.mark.parametrize("stop", [True, False])
def test_the_engine_agrees_with_a_plain_loop(stop):
    settings = {"algorithm": SMALL, "task": Countdown(poisoned=0.1), "stop_at_success": stop}
    result = sane_jax.train(**settings, runs=70)
    assert result.solved.any() and result.nan_episodes.any()
    for seed in (0, 1, 2, 69):
        run, history = plain.train(Experiment(**settings, seed=seed))
        assert plain.same(trees.take(result.state, seed), run)
        ours = trees.take(result.history.generations, result.history.run == seed)
        np.testing.assert_allclose(ours, trees.stack_on_host(history), rtol=1e-6)


def test_the_engine_agrees_with_a_plain_loop_on_cartpole():
    # Episodes are cut short: over thousands of steps, chaos magnifies the order of a float sum.
    result = sane_jax.train(SANE(), CartPole(), runs=3, max_steps=150)
    for seed in range(3):
        run, _ = plain.train(
            Experiment(algorithm=SANE(), task=CartPole(), seed=seed, max_steps=150)
        )
        assert plain.same(trees.take(result.state, seed), run)


@pytest.mark.parametrize(("seed", "runs"), [(0, 1), (31, 1), (49, 1), (5, 7), (0, 201)])
def test_a_seed_gives_the_same_result_in_any_batch(fifty, seed, runs):
    other = sane_jax.train(SANE(), CartPole(), seed=seed, runs=runs)
    ours, theirs = slice(seed, min(50, seed + runs)), slice(min(runs, 50))
    assert plain.same(trees.take(fifty.state, ours), trees.take(other.state, theirs))
    assert plain.same(fifty.test_return[ours], other.test_return[theirs])
    assert plain.same(
        trees.take(fifty.history.generations, fifty.history.run == seed),
        trees.take(other.history.generations, other.history.run == 0),
    )


def test_the_champion_is_the_network_that_succeeded(fifty):
    assert fifty.solved.all() and (fifty.best_fitness == 120_000).all()
    search = fifty.experiment.search
    replays = jax.vmap(plain.play, in_axes=(None, None, 0, 0, None))(
        search.task, search.encoding, fifty.state.champion, fifty.state.champion_episode, 1_000
    )
    assert replays[1].succeeded.all()


def test_episodes_count_up_to_the_first_success(fifty):
    assert ((fifty.episodes + 199) // 200 == fifty.generations).all()
    assert (fifty.episodes % 200 != 0).any()
    assert np.bincount(fifty.history.run).tolist() == fifty.generations.tolist()


def test_a_larger_budget_only_extends_a_run():
    short, long = (
        sane_jax.train(SANE(), CartPole(pole_length=2.0), seed=1, max_episodes=budget)
        for budget in (599, 1_000)
    )
    assert (short.episodes, long.episodes, short.solved) == (400, 1_000, False)
    assert plain.same(short.history, trees.take(long.history, slice(2)))


def test_nan_fitness_never_wins():
    result = sane_jax.train(SMALL, Countdown(poisoned=1.0), runs=2)
    assert not result.solved.any() and not result.has_champion.any()
    assert (result.nan_episodes == result.episodes).all() and np.isnan(result.best_fitness).all()
    with pytest.raises(sane_jax.SaneJaxError, match="no champion"):
        result.champion(0)


def test_memory_and_code_do_not_depend_on_episode_length_or_runs():
    short, long = (
        trace_job(Experiment(algorithm=SANE(), task=CartPole(), max_steps=steps).search)
        for steps in (10, 2_000_000_000)
    )
    cpu = jax.devices("cpu")[:1]
    assert runner_for(short, cpu, runs=1).program is runner_for(long, cpu, runs=5_000).program
    assert long.shapes.run_bytes < 100_000


def test_the_main_job_takes_the_tuned_path():
    search = Experiment(algorithm=SANE(), task=CartPole(pole_length=2.0)).search
    schedule = runner_for(trace_job(search), jax.devices("cpu")[:1], runs=1).program.schedule
    assert schedule.stepper == Unrolled()
