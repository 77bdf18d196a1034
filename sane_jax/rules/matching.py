"""Matching by bit masks. A set of rules is a few words, with rule `bit * words + word` at a bit.

Each binary digit of the rules' endpoints is such a set, so one logical operation takes 32 rules a
digit further through their comparison with a reading. Nothing is looked up, and so the episodes of
a batch share vector instructions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

from sane_jax.rules.arrays import Intervals

WORD = 32
Bits = UInt32[Array, "*sets words"]
_ALL = np.uint32(2**WORD - 1)


class Masks(NamedTuple):
    """Intervals on several scales. Each array has the axes (scale, word)."""

    low: tuple[Bits, ...]  # digits, from the least
    high: tuple[Bits, ...]
    wraps: Bits


def by_bit(per_rule: Array) -> Array:
    """Lay out a leading axis of rules as (bit, ..., word), padded with zeros."""
    padding = [(0, -len(per_rule) % WORD)] + [(0, 0)] * (per_rule.ndim - 1)
    return jnp.moveaxis(jnp.pad(per_rule, padding).reshape(WORD, -1, *per_rule.shape[1:]), 1, -1)


def pack(flags: Bool[Array, "32 *sets words"]) -> Bits:
    def add_bit(bit: Array, bits: Bits) -> Bits:
        return bits | flags[bit].astype(jnp.uint32) << bit.astype(jnp.uint32)

    return lax.fori_loop(0, WORD, add_bit, jnp.zeros(flags.shape[1:], jnp.uint32))


def unpack(bits: Bits) -> Bool[Array, "32 words"]:
    return bits[None] & 1 << lax.iota(jnp.uint32, WORD)[:, None] != 0


def build_masks(intervals: Intervals, levels: Int[np.ndarray, " scales"]) -> Masks:
    end, levels = intervals.low + intervals.span, levels[None]
    wraps = end >= levels
    digits = max(1, int(levels.max() - 1).bit_length())
    high = jnp.where(wraps, end - levels, end)
    codes = by_bit(intervals.low | high << digits | wraps.astype(jnp.int32) << 2 * digits)
    masks = tuple(
        pack(
            codes[:, None] >> np.arange(2 * digits + 1, dtype=np.int32)[None, :, None, None] & 1
            == 1
        )
    )
    return Masks(masks[:digits], masks[digits:-1], masks[-1])


def holding(masks: Masks, levels: Int[Array, " scales"]) -> Bits:
    """For each scale, the rules whose interval holds its level."""
    under = over = jnp.zeros_like(masks.wraps)
    for digit, (low, high) in enumerate(zip(masks.low, masks.high, strict=True)):
        ones = jnp.where(levels[:, None] >> digit & 1 == 1, _ALL, 0)
        under = (low & ~ones) | (under & ~(low ^ ones))
        over = (ones & ~high) | (over & ~(high ^ ones))
    # A level outside an interval is under or over it, and both if the interval wraps.
    return ~(under ^ over ^ masks.wraps)


def intervals_of(masks: Masks, rule: Bits) -> Intervals:
    """Read back a single rule, none of whose intervals wraps."""

    def number(digits: Sequence[Bits]) -> Int[Array, " scales"]:
        found = sum(jnp.where(each & rule[None] != 0, 1 << i, 0) for i, each in enumerate(digits))
        return lax.reduce_or(jnp.int32(found), [1])

    low = number(masks.low)
    return Intervals(low, number(masks.high) - low)


def match_set(conditions_met: Bits, in_use: Bits) -> tuple[Bits, Int[Array, ""]]:
    """The rules that meet the most conditions, and how many that is."""
    # Every rule's count is added up at once, with one set of bits for each binary digit.
    digits: list[Bits] = []
    for added, carry in enumerate(conditions_met, start=1):
        for place, digit in enumerate(digits):
            digits[place], carry = digit ^ carry, digit & carry
        if added.bit_length() > len(digits):
            digits.append(carry)

    best, count = in_use, jnp.int32(0)
    for digit in reversed(lax.optimization_barrier(digits)):
        found = lax.reduce_or(best & digit, [0]) != 0
        best, count = jnp.where(found, best & digit, best), 2 * count + found
    return lax.optimization_barrier((best, count))
