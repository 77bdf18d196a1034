"""The built-in tasks, the adapters and rules in double precision."""

import jax
import numpy as np
import pytest
from test_double_pole import KEY, integrate

import sane_jax
from sane_jax import trees
from sane_jax.random_play import play_at_random
from sane_jax.tasks.double_pole import DoublePoleState


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize(
    "task",
    [
        sane_jax.CartPole(damping=True),
        sane_jax.DoublePole(start="grid"),
        sane_jax.Foraging(episodes_per_trial=2),
    ],
    ids=lambda task: type(task).__name__,
)
def test_a_built_in_task_passes_its_checks(task):
    sane_jax.check_task(task, max_steps=3)
    state = jax.eval_shape(task.reset, KEY)
    assert np.dtype("float32") not in {leaf.dtype for leaf in jax.tree.leaves(state)}


def test_the_poles_move_more_exactly_than_single_precision_can_tell():
    state = np.array([100.1, 0.5, 0.6, 0.1, 0.01, 0.02])
    moved = jax.jit(sane_jax.DoublePole().move)(DoublePoleState(*state), np.array([0.3]))[0]
    np.testing.assert_allclose(moved[:4], integrate(state, 0.3)[:4], atol=3e-8, rtol=0)


@pytest.mark.parametrize(
    "name", ["Pendulum-v1", "Catch-bsuite", "BernoulliBandit-misc", "GaussianBandit-misc"]
)
def test_gymnax_environments_play(name):
    pytest.importorskip("gymnax")
    play = play_at_random(sane_jax.GymnaxTask(name=name), 3)
    assert play.observations.dtype == np.float64
    assert np.isfinite(play.rewards).all() and np.ptp(play.observations) > 0


def test_rules_read_what_single_precision_can_not(tmp_path):
    class Far(sane_jax.Task):
        observation_space = sane_jax.Box([1e9 - 2], [1e9])
        action_space = sane_jax.Discrete(2)
        default_max_steps = 1

        def reset(self, key):
            return 1e9 - 2 * jax.random.uniform(key, (1,))

        def step(self, state, action, key):
            return state, 1.0 * (action == (state[0] > 1e9 - 1)), True

    path = tmp_path / "far.rules"
    path.write_text(
        "if input_0 is 999999998.5 then action 0\nif input_0 is 999999999.5 then action 1"
    )
    encoding = sane_jax.SAMUEL(seed_rules=path, max_rules=2, sensor_levels=2).encoding(Far())
    genome = jax.jit(lambda: trees.take(encoding.sample(KEY, 1), 0))()
    champion = sane_jax.Controller(encoding, genome)
    assert champion([[1e9 - 1.1], [1e9 - 0.9]]).tolist() == [0, 1]


@pytest.mark.showcase
def test_rules_evolve_on_the_foraging_task():
    algorithm = sane_jax.SAMUEL(population_size=4, max_rules=16)
    task = sane_jax.Foraging(episodes_per_trial=3)
    result = sane_jax.train(algorithm, task, max_episodes=40, validation_starts=2)
    assert result.generations[0] > 1 and 30 < result.test_return[0] < 70


def test_a_fitness_function_keeps_its_last_digits():
    task = sane_jax.FitnessTask.of(
        lambda network: 1 - 1e-10 * abs(network(np.zeros(1))[0] - 0.5),
        observation_space=sane_jax.Box([-1], [1]),
        action_space=sane_jax.Box([-1], [1]),
    )
    result = sane_jax.train(sane_jax.ES(population_size=8, hidden_units=2), task, max_episodes=400)
    assert abs(result.champion()([0.0])[0] - 0.5) < 0.05 and 0 < 1 - result.test_return[0] < 1e-11
