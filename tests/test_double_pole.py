import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from sane_jax import CartPole, DoublePole
from sane_jax.protocols.task import Episode
from sane_jax.tasks.double_pole import DoublePoleState
from sane_jax.taylor import sine_and_cosine

KEY = jax.random.key(0)
step = jax.jit(lambda task, state, action: task.step(state, action, KEY))


def published_rates(time, state, force, lengths=(0.5, 0.05)):
    g, masses, lengths = -9.8, np.array([0.1, 0.01]), np.array(lengths)
    angles, spins = state[2::2], state[3::2]
    friction = 2e-6 * spins / (masses * lengths)
    forces = masses * lengths * spins**2 * np.sin(angles)
    forces += 0.75 * masses * np.cos(angles) * (friction + g * np.sin(angles))
    inertia = 1 + np.sum(masses * (1 - 0.75 * np.cos(angles) ** 2))
    cart = (force - 5e-4 * np.sign(state[1]) + forces.sum()) / inertia
    poles = -0.75 * (cart * np.cos(angles) + g * np.sin(angles) + friction) / lengths
    return [state[1], cart, spins[0], poles[0], spins[1], poles[1]]


def integrate(state, *arguments):
    solution = solve_ivp(published_rates, (0, 0.02), state, args=arguments, rtol=1e-9, atol=1e-9)
    return solution.y[:, -1]


@given(
    fractions=st.tuples(*[st.floats(-1, 1)] * 7),
    lengths=st.tuples(st.floats(0.3, 2), st.floats(0.05, 0.3)),
)
def test_a_step_agrees_with_scipys_integrator(fractions, lengths):
    *state, force = np.float32(fractions) * np.float32([2.4, 3, 0.62, 3, 0.62, 8, 10])
    task = DoublePole(pole_length=lengths[0], short_pole_length=lengths[1])
    moved, _, _ = step(task, DoublePoleState(*state), force[None])
    # The tolerance is that of RK4 where the cart's friction changes sign.
    np.testing.assert_allclose(moved, integrate(state, force, lengths), rtol=2e-5, atol=1e-4)


def test_left_alone_the_poles_fall_on_the_same_step_as_in_scipy():
    task, expected = DoublePole(), np.array([0, 0, 0.07, 0, 0, 0])
    state = task.reset(KEY)
    for _ in range(100):
        state, reward, terminated = step(task, state, np.float32([0.01]))
        expected = integrate(expected, 0.01)
        fallen = np.abs(expected[2::2]).max() > np.radians(36)
        assert (bool(terminated), float(reward)) == (fallen, float(not fallen))
        if fallen:
            return
    pytest.fail("the poles never fell")


@pytest.mark.parametrize(("order", "limit"), [(6, 0.25), (9, 0.8)])
def test_the_series_are_exact_to_float32(order, limit):
    angles = np.linspace(-limit, limit, 1_001)
    expected = np.sin(angles), np.cos(angles)
    np.testing.assert_allclose(sine_and_cosine(angles, order), expected, rtol=6e-8)


def test_champions_are_tested_once_from_each_of_the_625_starts():
    task = DoublePole(velocities=False, damping=True).for_testing()
    numbers = 123_456 + np.arange(task.test_episodes, dtype=np.uint32)
    starts = np.array(jax.vmap(lambda number: task.for_episode(number).reset(KEY))(numbers)).T
    limits = np.array([2.16, 1.35, np.radians(3.6), np.radians(8.6)])
    fractions = np.round((starts[:, :4] / limits + 1) / 2, 4)
    expected = itertools.product([0.05, 0.25, 0.5, 0.75, 0.95], repeat=4)
    assert sorted(map(tuple, fractions.tolist())) == list(expected)
    assert not starts[:, 4:].any()


@pytest.mark.parametrize("damping", [False, True])
def test_without_velocities_only_positions_show(damping):
    task = DoublePole(velocities=False, damping=damping)
    state, _, _ = step(task, task.reset(KEY), np.float32([3]))
    np.testing.assert_array_equal(
        task.observe(state), [state.position, state.angle, state.short_angle]
    )
    assert task.observation_names == ("position", "angle", "short_angle")


@pytest.mark.parametrize(
    ("steps", "tolerance"), [(99, 1e-6), (100, 1e-5), (300, 1e-5), (254, 0.02)]
)
def test_the_damping_fitness_sums_the_last_100_steps(steps, tolerance):
    task = CartPole(start="centered", damping=True)
    state, swings = task.reset(KEY), []
    for _ in range(steps):
        action = int(np.dot(state.cart, [0.1, 0.3, 3, 1]) > 0)
        state, _, terminated = step(task, state, action)
        swings.append(np.abs(state.cart).sum())
        assert not terminated
    expected = 0.1 * steps / 1_000 + (0.9 * 0.75 / sum(swings[-100:]) if steps >= 100 else 0)
    fitness = task.fitness(Episode(state, (), steps, np.float32(steps), False))
    assert fitness == pytest.approx(expected, rel=tolerance)


def test_damping_trains_on_1000_steps_and_confirms_on_100000():
    for kind, steps in ((CartPole, 120_000), (DoublePole, 100_000)):
        assert (kind().default_max_steps, kind().confirmation_steps) == (steps, None)
        damped = kind(damping=True)
        assert (damped.default_max_steps, damped.confirmation_steps) == (1_000, 100_000)
