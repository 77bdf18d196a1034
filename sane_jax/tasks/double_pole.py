"""Two poles on one cart, as in Gomez, Schmidhuber and Miikkulainen 2008."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, UInt32

from sane_jax.component import setting
from sane_jax.spaces import Box
from sane_jax.tasks.poles import TRACK_LIMIT, PoleTask
from sane_jax.taylor import sine_and_cosine

FAILURE_ANGLE = math.radians(36)
GRAVITY = -9.8
SUBSTEP, SUBSTEPS = 0.01, 2
INPUT_RANGE = np.array([4.8, 2.0, 0.52, 2.0, 0.52, 2.0])
GRID_RANGE = (2.16, 1.35, math.radians(3.6), math.radians(8.6))
GRID_FRACTIONS = np.array([0.05, 0.25, 0.5, 0.75, 0.95], np.float32)
GRID_STARTS = len(GRID_FRACTIONS) ** len(GRID_RANGE)
_GRID_STRIDE = 387  # shares no factor with 625, and spreads a shorter test over the whole grid


class DoublePoleState(NamedTuple):
    position: Float[Array, ""]
    velocity: Float[Array, ""]
    angle: Float[Array, ""]
    angular_velocity: Float[Array, ""]
    short_angle: Float[Array, ""]
    short_angular_velocity: Float[Array, ""]


class DoublePole(PoleTask):
    """Balance a long pole and a short one, side by side on a cart of 1 kg.

    Observation: the cart's position, the long pole's angle and the short pole's, each followed by
    its velocity unless those are hidden.
    Action: a force between -10 and 10 N.
    Reward: 1 for each step after which both poles are still balanced.
    Ending: the cart passes 2.4 m or a pole 36 degrees. Lasting to the step limit is success.
    """

    pole_length: float = setting(default=0.5, above=0)  # hinge to centre of mass, in metres
    short_pole_length: float = setting(default=0.05, above=0)
    pole_mass: float = setting(default=0.1, above=0)
    short_pole_mass: float = setting(default=0.01, above=0)
    cart_friction: float = setting(default=5e-4, minimum=0)
    hinge_friction: float = setting(default=2e-6, minimum=0)
    #: "tilted" leans the long pole by `tilt`. "grid" takes the 625 starts of the published test.
    start: str = setting(default="tilted", choices=("tilted", "grid"))
    tilt: float = setting(default=0.07, minimum=-0.6, maximum=0.6)
    #: Which of the grid's starts to take. By default, episodes take them in turn.
    grid_start: int | None = setting(default=None, minimum=0, maximum=GRID_STARTS - 1)

    action_space = Box([-10.0], [10.0])
    time_step = SUBSTEP * SUBSTEPS
    default_max_episodes = 1_000_000
    test_episodes = GRID_STARTS
    state_names = DoublePoleState._fields

    @property
    def observation_space(self) -> Box:  # type: ignore[override]
        limits = INPUT_RANGE if self.velocities else INPUT_RANGE[::2]
        return Box(-limits, limits)

    @property
    def deterministic(self) -> bool:  # type: ignore[override]
        return self.start == "tilted"

    def first_cart(self, key: PRNGKeyArray) -> DoublePoleState:
        upright = DoublePoleState(*jnp.zeros(6))
        if self.start == "tilted":
            return upright._replace(angle=jnp.asarray(self.tilt, float))
        drawn = jax.random.randint(key, (), 0, GRID_STARTS)
        number = drawn if self.grid_start is None else jnp.asarray(self.grid_start)
        cell = jnp.unravel_index(number.astype(int), (len(GRID_FRACTIONS),) * len(GRID_RANGE))
        levels = jnp.asarray(2 * GRID_FRACTIONS - 1, float)
        values = (levels[index] * limit for index, limit in zip(cell, GRID_RANGE, strict=True))
        return DoublePoleState._make([*values, *upright[4:]])

    def move(
        self, cart: DoublePoleState, action: Float[Array, " 1"]
    ) -> tuple[DoublePoleState, Bool[Array, ""]]:
        # Grouped so that the eight evaluations of a step share them.
        poles = [
            (0.75 * mass, mass * length, self.hinge_friction / (mass * length), -0.75 / length)
            for mass, length in (
                (self.pole_mass, self.pole_length),
                (self.short_pole_mass, self.short_pole_length),
            )
        ]
        total_mass: Any = 1 + self.pole_mass + self.short_pole_mass

        def rates(state: Float[Array, " 6"]) -> Float[Array, " 6"]:
            push, mass = action[0] - self.cart_friction * jnp.sign(state[1]), total_mass
            turning = []
            for (share, moment, drag, gain), angle, spin in zip(
                poles, state[2::2], state[3::2], strict=True
            ):
                sine, cosine = sine_and_cosine(angle, order=9)
                torque, felt = drag * spin + GRAVITY * sine, share * cosine
                push += moment * spin * spin * sine + felt * torque
                mass -= felt * cosine
                turning.append((spin, gain, cosine, torque))
            acceleration = push / mass
            changes = [state[1], acceleration]
            for spin, gain, cosine, torque in turning:
                changes += [spin, gain * (acceleration * cosine + torque)]
            # Without the barrier, XLA works out each stage again inside all the later ones.
            return jax.lax.optimization_barrier(jnp.stack(changes))

        state = jnp.stack(cart)
        for _ in range(SUBSTEPS):
            first = rates(state)
            second = rates(state + SUBSTEP / 2 * first)
            third = rates(state + SUBSTEP / 2 * second)
            fourth = rates(state + SUBSTEP * third)
            state += SUBSTEP / 6 * (first + fourth + 2 * (second + third))
        cart = DoublePoleState(*state)
        lean = jnp.maximum(abs(cart.angle), abs(cart.short_angle))
        return cart, (abs(cart.position) <= TRACK_LIMIT) & (lean <= FAILURE_ANGLE)

    def for_episode(self, number: UInt32[Array, ""]) -> Self:
        if self.start == "tilted" or self.grid_start is not None:
            return self
        return self.replace(grid_start=number % GRID_STARTS * _GRID_STRIDE % GRID_STARTS)

    def for_testing(self) -> Self:
        return self.replace(start="grid", damping=False)
