"""Visiting the items that a mask picks, a block at a time, at little cost for those it doesn't."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

from sane_jax import trees

Carry = TypeVar("Carry")
_WORD = 32


def for_each_block(
    mask: Bool[Array, " items"],
    width: int,
    visit: Callable[[Int[Array, " width"], Carry], Carry],
    carry: Carry,
) -> Carry:
    """Visit the indices where `mask` holds, `width` at a time, padded with `len(mask)`."""
    flags = jnp.pad(mask, (0, -len(mask) % _WORD)).reshape(-1, _WORD).astype(jnp.uint32)
    words = jnp.sum(flags << np.arange(_WORD, dtype=np.uint32)[None], axis=1, dtype=jnp.uint32)
    counts = lax.population_count(words).astype(jnp.int32)
    before, total = jnp.cumsum(counts, dtype=jnp.int32) - counts, counts.sum(dtype=jnp.int32)

    def visit_block(block: Int[Array, ""], carry: Carry) -> Carry:
        ranks = block * width + jnp.arange(width, dtype=jnp.int32)
        word = _last_at_most(before, ranks)
        index = word * _WORD + _nth_set_bit(
            trees.gather(words, word), ranks - trees.gather(before, word)
        )
        return visit(lax.optimization_barrier(jnp.where(ranks < total, index, len(mask))), carry)

    return lax.fori_loop(jnp.int32(0), (total + width - 1) // width, visit_block, carry)


def _last_at_most(
    ascending: Int[Array, " words"], values: Int[Array, " width"]
) -> Int[Array, " width"]:
    def narrow(step: Int[Array, ""], found: Int[Array, " width"]) -> Int[Array, " width"]:
        tried = jnp.minimum(found + (1 << halvings - 1 - step), len(ascending) - 1)
        return lax.select(trees.gather(ascending, tried) <= values, tried, found)

    halvings = (len(ascending) - 1).bit_length()
    unroll = len(values) > _WORD  # blocks so wide are a GPU's, where each trip is a launch
    return lax.fori_loop(
        np.int32(0), np.int32(halvings), narrow, jnp.zeros_like(values), unroll=unroll
    )


def _nth_set_bit(words: UInt32[Array, " width"], n: Int[Array, " width"]) -> Int[Array, " width"]:
    """The highest place that has no more than `n` set bits below it."""
    place = jnp.zeros_like(words)
    for stride in (16, 8, 4, 2, 1):
        below = lax.population_count(words << (_WORD - stride - place)).astype(jnp.int32)
        place = lax.select(below <= n, place + stride, place)
    return place.astype(jnp.int32)
