"""A user's task whose observations have no declared range, so that they are measured."""

import jax
import jax.numpy as jnp

import sane_jax


class Lander(sane_jax.Task):
    gravity: float = 1.6

    action_space = sane_jax.Box([0.0], [1.0])
    default_max_steps = 40

    def reset(self, key):
        return jax.random.uniform(key, (2,), minval=jnp.array([2, -3]), maxval=jnp.array([6, 0]))

    def step(self, state, action, key):
        velocity = state[1] + 0.1 * (6 * action[0] - self.gravity)
        height = state[0] + 0.1 * velocity
        reward = jnp.where(height <= 0, 100 / (1 + velocity**2), 0) - 0.1 * action[0]
        return jnp.stack([height, velocity]), reward, height <= 0

    def succeeded(self, episode):
        return episode.terminated & (episode.state[1] > -1)
