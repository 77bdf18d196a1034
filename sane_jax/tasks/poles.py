"""What the pole-balancing tasks share: the reward, the rule for success and the damping fitness."""

import abc
import functools
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sane_jax.protocols.task import FAST_KEYS, Episode, Task

TRACK_LIMIT = 2.4
DAMPING_STEPS = 1_000
CONFIRMATION_STEPS = 100_000
_BLOCKS, _BLOCK_STEPS = 10, 10  # the damping fitness's window of 100 steps
_LEAST_SWING = 1e-6  # a cart that never moved would score infinity


class Damped(NamedTuple):
    """A cart's state, and its recent swing: the sum of |x| + |x'| + |angle| + |angle'|.

    Sums over blocks of steps take a tenth of the room and work of one number for each step.
    """

    cart: Any
    blocks: Float[Array, " blocks"]  # oldest first
    open_block: Float[Array, ""]
    open_steps: Int[Array, ""]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.cart, name)

    def moved_to(self, cart: Any) -> "Damped":
        total, steps = self.open_block + sum(map(abs, cart[:4])), self.open_steps + 1
        full = steps == _BLOCK_STEPS
        blocks = jnp.where(full, jnp.concatenate([self.blocks[1:], total[None]]), self.blocks)
        return Damped(cart, blocks, jnp.where(full, 0.0, total), jnp.where(full, 0, steps))

    @property
    def swing(self) -> Float[Array, ""]:
        """Exact at the end of a block. In between, the oldest block is counted in proportion."""
        oldest = self.blocks[0] * (1 - self.open_steps / _BLOCK_STEPS)
        return functools.reduce(jnp.add, self.blocks[1:], oldest + self.open_block)


class PoleTask(Task):
    """Subclasses give the physics, on a state that starts with x, x', angle and angle'."""

    #: If false, the policy sees only positions and angles, and needs a memory.
    velocities: bool = True
    #: Scores how still the cart ends, over 1,000 steps. Success then takes 100,000 more.
    damping: bool = False

    default_goal = "first_success"
    key_type = FAST_KEYS
    test_steps = 1_000
    #: How long a success lasts without damping.
    success_steps = CONFIRMATION_STEPS
    state_names: ClassVar[tuple[str, ...]]

    @property
    def partially_observed(self) -> bool:  # type: ignore[override]
        return not self.velocities

    @property
    def observation_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.state_names if self.velocities else self.state_names[::2]

    @property
    def default_max_steps(self) -> int:  # type: ignore[override]
        return DAMPING_STEPS if self.damping else self.success_steps

    @property
    def confirmation_steps(self) -> int | None:  # type: ignore[override]
        return CONFIRMATION_STEPS if self.damping else None

    @abc.abstractmethod
    def first_cart(self, key: PRNGKeyArray) -> Any:
        """The cart at the start of an episode."""

    @abc.abstractmethod
    def move(self, cart: Any, action: Array) -> tuple[Any, Bool[Array, ""]]:
        """The cart one step on, and whether it is still balanced."""

    def reset(self, key: PRNGKeyArray) -> Any:
        cart = self.first_cart(key)
        if self.damping:
            return Damped(cart, jnp.zeros(_BLOCKS), jnp.zeros(()), jnp.int32(0))
        return cart

    def observe(self, state: Any) -> Float[Array, " inputs"]:
        cart = state.cart if self.damping else state
        return jnp.stack(cart if self.velocities else cart[::2])

    def step(
        self, state: Any, action: Array, key: PRNGKeyArray
    ) -> tuple[Any, Float[Array, ""], Bool[Array, ""]]:
        cart, balanced = self.move(state.cart if self.damping else state, action)
        state = state.moved_to(cart) if self.damping else cart
        return state, jnp.where(balanced, 1.0, 0.0), ~balanced

    def fitness(self, episode: Episode) -> Float[Array, ""]:
        balanced_steps = episode.total_reward
        if not self.damping:
            return balanced_steps
        stillness = 0.75 / jnp.maximum(episode.state.swing, _LEAST_SWING)
        stillness = jnp.where(balanced_steps >= _BLOCKS * _BLOCK_STEPS, stillness, 0)
        return 0.1 * balanced_steps / DAMPING_STEPS + 0.9 * stillness

    def succeeded(self, episode: Episode) -> Bool[Array, ""]:
        return ~episode.terminated
