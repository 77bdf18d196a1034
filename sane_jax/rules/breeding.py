"""SAMUEL's selection, its choice of rules to change or delete, and its clustered crossover."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from sane_jax import trees
from sane_jax.protocols.vocabulary import Vocabulary
from sane_jax.rules import changes
from sane_jax.rules.arrays import Experience, Intervals, Moment, Rules, strength

NEW_RULES = 2  # for each rule set, in a generation
MERGING_OVERLAP = 0.75
PROBATION = 5  # generations before a rule may be deleted, and trials before it counts as idle

Flags = Bool[Array, " rules"]


class Rates(NamedTuple):
    """The chance that an operator is tried on a rule set in a generation."""

    mutate: float
    creep: float
    specialize: float
    generalize: float
    cover: float
    avoid: float
    merge: float
    delete: float


def select_parents(
    key: PRNGKeyArray, fitness: Float[Array, " size"], baseline: Float[Array, ""]
) -> Int[Array, " size"]:
    """Copies in proportion to fitness above the baseline, to within one copy, in random order."""
    spin_key, order_key = jax.random.split(key)
    merit = jnp.where(fitness > baseline, fitness - baseline, 0)
    merit = jnp.where(merit.any(), merit, fitness == fitness.max())
    edges = jnp.cumsum(merit)
    pointers = (jnp.arange(len(merit)) + jax.random.uniform(spin_key)) * edges[-1] / len(merit)
    parents = jnp.minimum(jnp.sum(edges[None] <= pointers[:, None], axis=1), jnp.argmax(edges))
    return jax.random.permutation(order_key, parents)


def fired(vocabulary: Vocabulary, rules: Rules, moment: Moment) -> Flags:
    """The rules that were active at the moment."""
    is_sensor = vocabulary.is_sensor[None]
    held = rules.intervals.contain(moment.levels[None], vocabulary.levels[None])
    matched = jnp.sum(held & is_sensor, axis=1) == moment.matched
    return rules.in_use & moment.happened & matched & jnp.all(held | is_sensor, axis=1)


def suggest_rules(
    key: PRNGKeyArray, vocabulary: Vocabulary, rules: Rules, experience: Experience, caution: float
) -> tuple[Intervals, Int[Array, " 7"], Bool[Array, " 7"]]:
    """For each operator but deletion: a new rule, its original, and whether the operator applies.

    A rule is strong if no weaker than its set's mean, and weak if no stronger. It is general if
    its conditions hold half of a sensor's levels on average.
    """
    strengths = strength(rules.mean, rules.variance, caution)
    lead = _lead(strengths, rules.in_use)
    strong, weak = rules.in_use & (lead >= 0), lead <= 0
    sensors, levels = len(vocabulary.sensors), jnp.asarray(vocabulary.levels)
    general = jnp.mean(((rules.intervals.span + 1) / levels[None])[:, :sensors], axis=1) >= 0.5
    good, bad, partial = (fired(vocabulary, rules, moment) for moment in experience[:3])
    eligible = [rules.in_use] * 2 + [good & weak & general, good & strong, partial, bad, strong]

    draws = iter(jax.random.uniform(key, (16,)))

    def below(limit: Array | int) -> Int[Array, ""]:
        return (next(draws) * limit).astype(jnp.int32)

    originals = jnp.stack([_pick(flags, next(draws)) for flags in eligible])
    picked = [trees.take(rules.intervals, original) for original in originals]
    scale, effector = below(len(levels)), sensors + below(len(vocabulary.effectors))
    overlaps = jax.vmap(functools.partial(changes.overlap, vocabulary, picked[6]))(rules.intervals)
    partners = strong & (overlaps >= MERGING_OVERLAP) & (jnp.arange(len(strong)) != originals[6])
    partner = trees.take(rules.intervals, _pick(partners, next(draws)))
    suggested = [
        changes.mutate(vocabulary, picked[0], scale, below(2) == 1, below(levels[scale])),
        changes.creep(vocabulary, picked[1], below(len(levels)), below(2) == 1, 2 * below(2) - 1),
        changes.specialize(vocabulary, picked[2], experience.good.levels),
        changes.generalize(vocabulary, picked[3], experience.good.levels),
        changes.cover(vocabulary, picked[4], experience.partial.levels),
        changes.avoid(
            vocabulary, picked[5], experience.bad.levels, effector, below(levels[effector] - 1)
        ),
        changes.hull(vocabulary, picked[6], partner),
    ]
    applies = jnp.stack([*eligible[:6], partners]).any(axis=1)
    return jax.tree.map(lambda *each: jnp.stack(each), *suggested), originals, applies


def is_deletable(
    vocabulary: Vocabulary, rules: Rules, rule: Int[Array, ""], caution: float
) -> Bool[Array, ""]:
    """Whether it is past probation, and idle, subsumed by a stronger rule, or weak.

    Weak here means more than two deviations below its set's mean. A set keeps its last rule.
    """
    strengths = strength(rules.mean, rules.variance, caution)
    lead = _lead(strengths, rules.in_use)
    weak = lead[rule] < -2 * jnp.std(lead, where=rules.in_use)
    own = trees.take(rules.intervals, rule)
    wider = jax.vmap(lambda other: changes.subsumes(vocabulary, other, own))(rules.intervals)
    subsumed = jnp.any(rules.in_use & wider & (strengths > strengths[rule]))
    useless = weak | subsumed | (rules.idle[rule] >= PROBATION)
    return useless & (rules.age[rule] >= PROBATION) & (rules.in_use.sum() > 1)


def vary(
    key: PRNGKeyArray,
    vocabulary: Vocabulary,
    rules: Rules,
    experience: Experience,
    rates: Rates,
    caution: float,
) -> tuple[Rules, Bool[Array, ""]]:
    """The set a generation on, and whether a new rule found no room.

    One rule is considered for deletion. New rules are changed copies that keep their originals'
    strength, and the originals stay.
    """
    suggestion_key, choice_key = jax.random.split(key)
    suggested, originals, applies = suggest_rules(
        suggestion_key, vocabulary, rules, experience, caution
    )
    chances, priorities = jax.random.uniform(choice_key, (2, len(rates)))
    tried = chances < jnp.array(rates)
    marks = _fingerprints(suggested)
    known = rules.in_use[None] & (marks[:, None] == _fingerprints(rules.intervals)[None])
    wanted = tried[:-1] & applies & ~known.any(axis=1)
    fresh = trees.take(rules, originals)
    fresh = fresh._replace(intervals=suggested, age=0 * fresh.age, idle=0 * fresh.idle)

    doomed = _pick(rules.in_use, priorities[-1])
    deleted = tried[-1] & is_deletable(vocabulary, rules, doomed, caution)
    place = jnp.arange(len(rules.in_use))
    rules = rules._replace(in_use=rules.in_use & ~(deleted & (place == doomed)), age=rules.age + 1)
    crowded = jnp.array(False)
    for _ in range(NEW_RULES):
        operator = jnp.argmax(jnp.where(wanted, priorities[:-1], -1))
        full = rules.in_use.all()
        vacancy = jnp.where(wanted.any() & ~full, jnp.argmin(rules.in_use), len(place))
        rules = trees.put(rules, vacancy, trees.take(fresh, operator))
        crowded |= wanted.any() & full
        wanted &= marks != marks[operator]
    return rules, crowded


def crossover(key: PRNGKeyArray, parents: Rules) -> tuple[Rules, Bool[Array, ""]]:
    """Two children from two parents (the leading axis), and whether a child overflowed.

    Each rule goes to one child, and a parent's clustered rules all go to the same one. The two
    copies of a rule that both parents hold go to different children.
    """
    capacity = parents.in_use.shape[1]
    # Tossed once, and not again for every pair of rules.
    coins = jax.lax.optimization_barrier(jax.random.bernoulli(key, shape=(2, capacity + 1)))
    sides = jnp.where(parents.clustered, coins[:, -1:], coins[:, :-1])
    first, second = _fingerprints(parents.intervals)
    twins = (second[:, None] == first[None]) & parents.in_use[0][None]
    twin_side = jnp.max(jnp.where(twins, 1 + sides[0][None], 0), axis=1)
    sides = jnp.concatenate([sides[0], jnp.where(twin_side > 0, twin_side == 1, sides[1])])

    pool = trees.merge_axes(parents, 0)
    shares = pool.in_use[None] & jnp.stack([~sides, sides])
    sources = jax.vmap(lambda share: jnp.flatnonzero(share, size=capacity))(shares)
    sizes = shares.sum(axis=1)
    in_use = jnp.arange(capacity)[None] < sizes[:, None]
    children = trees.take(pool, sources)._replace(in_use=in_use)
    return trees.select(sizes.all(), children, parents), sizes.max() > capacity


def _lead(strengths: Float[Array, " rules"], in_use: Flags) -> Float[Array, " rules"]:
    """Each strength less the set's mean, which is exactly 0 when they are all equal."""
    relative = strengths - jnp.max(strengths, where=in_use, initial=-jnp.inf)
    return relative - jnp.mean(relative, where=in_use)


def _pick(flags: Flags, draw: Float[Array, ""]) -> Int[Array, ""]:
    return jnp.argmax(jnp.cumsum(flags) > (draw * flags.sum()).astype(jnp.int32))


def _fingerprints(intervals: Intervals) -> UInt32[Array, "*rules"]:
    """Equal for equal rules. Two that differ share one about once in four billion."""
    ends = jnp.concatenate(intervals, axis=-1).astype(jnp.uint32)
    weights = np.random.default_rng(0).integers(2**32, size=ends.shape[-1], dtype=np.uint32) | 1
    return jnp.sum(ends * jnp.broadcast_to(weights, ends.shape), axis=-1, dtype=jnp.uint32)
