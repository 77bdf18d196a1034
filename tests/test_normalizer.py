import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sane_jax
from sane_jax import Box, Discrete, Normalizer


class Barometer(sane_jax.Task):
    """Answer half of a reading that is shown on top of `baseline`."""

    baseline: float = 101_325.0

    action_space = Box([-1], [1])
    default_max_steps = 1

    def reset(self, key):
        return jax.random.uniform(key, (1,), minval=-1)

    def observe(self, state):
        return self.baseline + state

    def step(self, state, action, key):
        return state, -abs(action[0] - 0.5 * state[0]), jnp.array(True)


@given(st.floats(-1e6, 1e6), st.floats(0.5, 1e3), st.floats(0, 1), st.sampled_from([-1, 0]))
def test_scaling_keeps_precision_wherever_the_range_lies(low, width, share, bottom):
    reading = np.float32([low + share * width])
    exact = bottom + (1 - bottom) * (reading.astype(float) - low) / width
    normalizer = Normalizer.of_range([low], [low + width], bottom)
    np.testing.assert_allclose(normalizer(reading), exact, atol=4e-6)


@pytest.mark.parametrize("method", ["SANE", "ES", "Grow", "GENITOR"])
def test_a_baseline_does_not_change_what_a_network_does(method):
    readings = np.arange(-8, 9, dtype=np.float32)[:, None] / 8

    def actions(baseline):
        class Declared(Barometer):
            observation_space = Box([baseline - 1.5], [baseline + 1.5])

        encoding = getattr(sane_jax, method)().encoding(Declared())
        genome = jax.jit(lambda key: encoding.sample(key, 1)[0])(jax.random.key(0))
        champion = sane_jax.Controller(encoding, genome)
        return [champion(baseline + reading) for reading in readings]

    assert np.ptp(actions(0)) > 1e-3
    np.testing.assert_allclose(actions(1_000_000), actions(0), atol=1e-5)


def test_a_small_signal_on_a_large_baseline_is_measured_and_learned():
    result = sane_jax.train(sane_jax.ES(hidden_units=2), Barometer(), max_episodes=10_000)
    assert result.test_return[0] > -0.05  # a blind controller gets -0.25


def test_inputs_near_zero_need_no_centring():
    assert sane_jax.SANE().encoding(sane_jax.CartPole()).policy.normalizer.center is None


def test_ahc2_scales_other_tasks_by_their_own_ranges():
    class Four(Barometer):
        observation_space, action_space = Box([0] * 4, [100] * 4), Discrete(2)

    def top(task):
        return sane_jax.AHC2().encoding(task).policy.normalizer(np.float32([0, 0, 0, 2.01]))[3]

    assert top(Four()) == pytest.approx(0.0201)
    assert top(sane_jax.CartPole()) == pytest.approx(1)


def test_ranges_are_measured_within_the_episodes_length():
    class Ramp(Barometer):
        default_max_steps = 200

        def step(self, state, action, key):
            return state + 1, 0.0, False

    def width(**settings):
        search = sane_jax.Experiment(algorithm=sane_jax.ES(), task=Ramp(), **settings).search
        return 2 / search.encoding.policy.normalizer.scale[0]

    assert width(max_steps=1) == pytest.approx(4 * 3**-0.5, rel=0.3)
    assert width() == pytest.approx(4 * 200 * 12**-0.5, rel=0.1)


def test_a_simulator_that_cuts_episodes_short_is_measured_within_max_steps():
    gymnasium = pytest.importorskip("gymnasium")

    class Short(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

        def step(self, action):
            return np.zeros(1, np.float32), 1.0, False, True, {}

    task = sane_jax.GymnasiumTask(factory=Short)
    search = sane_jax.Experiment(algorithm=sane_jax.ES(), task=task, max_steps=1).search
    assert 0.5 < search.encoding.policy.normalizer.scale[0] < 2
