"""A user's task with cart-pole's sizes, whose first input is a faint signal on a large offset."""

import jax
import jax.numpy as jnp

import sane_jax


class Barometer(sane_jax.Task):
    action_space = sane_jax.Discrete(2)
    default_max_steps = 10

    def reset(self, key):
        return jax.random.uniform(key, (4,), minval=-1)

    def observe(self, state):
        return state * jnp.array([1, 1, 1, 30]) + jnp.array([101_325, 0, 0, 0])

    def step(self, state, action, key):
        state = state + 0.2 * (action - 0.5)
        return state, 1.0, abs(state[3]) > 1
