"""Random keys depend on the seed, the generation and the episode's number, and on nothing else.

Batching, devices and resuming therefore can't change a result.
"""

import enum

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray, UInt32

from sane_jax.protocols.task import FAST_KEYS


class Purpose(enum.IntEnum):
    INIT = 0
    ASK = 1
    EPISODES = 2
    TELL = 3
    VALIDATION = 4
    TEST = 5


def derive_key(seed: ArrayLike, purpose: Purpose, generation: ArrayLike) -> PRNGKeyArray:
    data = jnp.stack([jnp.uint32(purpose), jnp.asarray(seed, jnp.uint32)])
    return jax.random.fold_in(jax.random.wrap_key_data(data, impl=FAST_KEYS), generation)


def episode_keys(key: PRNGKeyArray, numbers: ArrayLike) -> UInt32[Array, "episodes 2"]:
    """Raw keys for numbered episodes. A counter-based generator needs them only to differ."""
    first, second = jax.random.key_data(key)
    numbered = second + jnp.asarray(numbers, jnp.uint32)
    return jnp.stack(jnp.broadcast_arrays(first, numbered), axis=-1)
