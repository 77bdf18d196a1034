"""The inverted pendulum of Moriarty and Miikkulainen 1996."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sane_jax.component import setting
from sane_jax.spaces import Box, Discrete
from sane_jax.tasks.poles import TRACK_LIMIT, PoleTask
from sane_jax.taylor import sine_and_cosine

FAILURE_ANGLE = math.radians(12)
STATE_RANGE = np.array([TRACK_LIMIT, 1.5, FAILURE_ANGLE, math.radians(60)], np.float32)


class CartPoleState(NamedTuple):
    position: Float[Array, ""]
    velocity: Float[Array, ""]
    angle: Float[Array, ""]
    angular_velocity: Float[Array, ""]


class CartPole(PoleTask):
    """Balance a pole on a cart by pushing the cart left or right.

    Observation: position, velocity, angle and angular velocity.
    Action: 0 pushes left and 1 pushes right.
    Reward: 1 for each step after which the pole is still balanced.
    Ending: the cart passes 2.4 m or the pole 12 degrees. Lasting to the step limit is success.
    """

    pole_length: float = setting(default=0.5, above=0)  # hinge to centre of mass, in metres
    start: str = setting(default="random", choices=("random", "centered"))
    pole_mass: float = setting(default=0.1, above=0)
    cart_mass: float = setting(default=1.0, above=0)
    force: float = setting(default=10.0, above=0)
    gravity: float = 9.8
    time_step: float = setting(default=0.02, above=0)

    action_space = Discrete(2)
    action_names = ("left", "right")
    default_max_episodes = 200_000
    success_steps = 120_000
    state_names = CartPoleState._fields

    @property
    def observation_space(self) -> Box:  # type: ignore[override]
        limits = STATE_RANGE if self.velocities else STATE_RANGE[::2]
        return Box(-limits, limits)

    def first_cart(self, key: PRNGKeyArray) -> CartPoleState:
        if self.start == "centered":
            return CartPoleState(*jnp.zeros(4))
        return CartPoleState(*jax.random.uniform(key, (4,), minval=-1.0) * STATE_RANGE)

    def move(
        self, cart: CartPoleState, action: Int[Array, ""]
    ) -> tuple[CartPoleState, Bool[Array, ""]]:
        sine, cosine = sine_and_cosine(cart.angle, order=6)
        per_mass = 1 / (self.cart_mass + self.pole_mass)
        moment = self.pole_mass * self.pole_length
        # Reciprocals keep both divisions off the chain of work that waits for the action.
        per_inertia = 1 / (self.pole_length * (4 / 3 - self.pole_mass * per_mass * cosine**2))

        force = jnp.where(action == 1, self.force, -self.force)
        push = (force + moment * cart.angular_velocity**2 * sine) * per_mass
        angular_acceleration = (self.gravity * sine - push * cosine) * per_inertia
        acceleration = push - moment * per_mass * cosine * angular_acceleration

        cart = CartPoleState(
            cart.position + self.time_step * cart.velocity,
            cart.velocity + self.time_step * acceleration,
            cart.angle + self.time_step * cart.angular_velocity,
            cart.angular_velocity + self.time_step * angular_acceleration,
        )
        balanced = (abs(cart.position) <= TRACK_LIMIT) & (abs(cart.angle) <= FAILURE_ANGLE)
        return cart, balanced

    def for_testing(self) -> Self:
        return self.replace(start="random", damping=False)
