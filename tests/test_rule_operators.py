"""Each of SAMUEL's operators against a plain-Python statement of it, on generated cases."""

import collections
import functools
import statistics

import jax
import numpy as np
import pytest
from hypothesis import given
from rule_cases import TOY, as_runs, as_sets, random_rules, seeds

from sane_jax import trees
from sane_jax.protocols.task import FAST_KEYS
from sane_jax.rules import breeding, changes
from sane_jax.rules.arrays import Experience, Intervals, Moment

CASES, SENSORS, SCALES, PLACES = 1_500, len(TOY.sensors), len(TOY.scales), 24


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def some_rules(rng):
    return random_rules(rng, CASES, 1.0).intervals


def some_moments(rng):
    return np.int32(rng.integers(TOY.levels, size=(CASES, SCALES)))


def cases(operator, *arguments):
    """Each case's result and arguments."""
    results = jax.device_get(jax.jit(jax.vmap(functools.partial(operator, TOY)))(*arguments))
    return [trees.take((results, *arguments), case) for case in range(CASES)]


def run_between(low, high, scale):
    if scale.cyclic:
        return {(low + step) % scale.levels for step in range((high - low) % scale.levels + 1)}
    return set(range(min(low, high), max(low, high) + 1))


def shortest_runs_holding(levels, scale):
    every = range(scale.levels)
    runs = [run_between(low, high, scale) for low in every for high in every]
    size = min(len(run) for run in runs if run >= levels)
    return [run for run in runs if run >= levels and len(run) == size]


def test_mutate_gives_one_endpoint_or_action_any_value(rng):
    scales, uppers = rng.integers(SCALES, size=CASES), rng.random(CASES) < 0.5
    arguments = some_rules(rng), scales, uppers, rng.integers(TOY.levels[scales])
    for result, rule, scale, upper, level in cases(changes.mutate, *arguments):
        expected, run = as_sets(rule), as_runs(rule)[scale]
        ends = (run[0], level) if upper else (level, run[-1])
        expected[scale] = run_between(*ends, TOY.scales[scale]) if scale < SENSORS else {level}
        assert as_sets(result) == expected


def test_creep_moves_one_endpoint_a_step(rng):
    choices = rng.integers(SCALES, size=CASES), rng.random(CASES) < 0.5, rng.choice([-1, 1], CASES)
    for result, rule, scale, upper, shift in cases(changes.creep, some_rules(rng), *choices):
        expected, run = as_sets(rule), as_runs(rule)[scale]
        end = run[-1] if upper else run[0]
        if scale >= SENSORS and len(run) == 1:
            moved = {end + shift}
        else:
            moved = {*run, end + shift} if upper == (shift > 0) else set(run) - {end}
        if TOY.cyclic[scale]:
            moved = {level % TOY.levels[scale] for level in moved}
        if moved and moved <= set(range(TOY.levels[scale])):
            expected[scale] = moved
        assert as_sets(result) == expected


def test_specialize_moves_endpoints_halfway_to_the_reading(rng):
    for result, rule, moment in cases(changes.specialize, some_rules(rng), some_moments(rng)):
        expected = [{level} for level in moment]
        for index, (run, scale) in enumerate(zip(as_runs(rule), TOY.sensors, strict=False)):
            if scale.cyclic and len(run) == scale.levels:  # no endpoints: open it opposite
                run = [(moment[index] + step) % 6 for step in range(-3, 3)]
            if moment[index] in run:
                at = run.index(moment[index])
                run = run[(at + 1) // 2 : (at + len(run) - 1) // 2 + 1]
            expected[index] = set(run)
        assert as_sets(result) == expected


@pytest.mark.parametrize(("operator", "margin"), [(changes.cover, 0), (changes.generalize, 1)])
def test_cover_and_generalize_stretch_conditions_no_more_than_they_must(operator, margin, rng):
    for result, rule, moment in cases(operator, some_rules(rng), some_moments(rng))[:400]:
        before, after = as_sets(rule), as_sets(result)
        assert after[SENSORS:] == before[SENSORS:]
        for index, scale in enumerate(TOY.sensors):
            reach = 0 if scale.words else margin
            near = {moment[index] + step for step in range(-reach, reach + 1)}
            near = {x % scale.levels for x in near if scale.cyclic or 0 <= x < scale.levels}
            assert after[index] in shortest_runs_holding(before[index] | near, scale)


def test_avoid_takes_another_action(rng):
    scales = rng.integers(SENSORS, SCALES, CASES)
    arguments = some_rules(rng), some_moments(rng), scales, rng.integers(TOY.levels[scales] - 1)
    for result, rule, moment, scale, other in cases(changes.avoid, *arguments):
        expected = as_sets(rule)
        expected[scale] = {[x for x in range(TOY.levels[scale]) if x != moment[scale]][other]}
        assert as_sets(result) == expected


def mergeable(first, second):
    pairs = list(zip(as_sets(first), as_sets(second), strict=True))
    alike = all(len(a & b) / len(a | b) >= 0.75 for a, b in pairs[:SENSORS])
    return alike and all(a == b for a, b in pairs[SENSORS:])


def subsumes(first, second):
    a, b = as_sets(first), as_sets(second)
    return all(map(set.issuperset, a, b)) and a[SENSORS:] == b[SENSORS:]


def test_merging_and_subsumption(rng):
    def compare(*both):
        return changes.hull(*both), changes.overlap(*both), changes.subsumes(*both)

    first, shared = some_rules(rng), rng.random((CASES, SCALES)) < 0.8
    second = Intervals(*np.where(shared, first, some_rules(rng)))
    for (merged, overlap, wider), a, b in cases(compare, first, second)[:400]:
        for joined, x, y, scale in zip(*map(as_sets, (merged, a, b)), TOY.scales, strict=True):
            assert joined in shortest_runs_holding(x | y, scale)
        assert (overlap >= 0.75, wider) == (mergeable(a, b), subsumes(a, b))


def related_rules(rng, density):
    """Many of which overlap, subsume or equal one another."""
    rules = random_rules(rng, PLACES, density)
    copied = rng.random((PLACES, SCALES)) < 0.75
    intervals = Intervals(*np.where(copied, np.array(rules.intervals)[:, :1], rules.intervals))
    return rules._replace(intervals=intervals, variance=0 * rules.variance)


def listed(rules):
    return {
        int(place): (*(tuple(each[place].tolist()) for each in rules.intervals), rules.mean[place])
        for place in np.flatnonzero(rules.in_use)
    }


def lived_moment(rng, rules):
    """A step at which a rule of the match set acted, and the rules then active."""
    sets = {i: as_sets(trees.take(rules.intervals, i)) for i in listed(rules)}
    reading = rng.integers(TOY.levels[:SENSORS]).tolist()
    met = {i: sum(map(set.__contains__, each, reading)) for i, each in sets.items()}
    best = [i for i in sets if met[i] == max(met.values())]
    action = [min(values) for values in sets[best[0]][SENSORS:]]
    active = {i for i in best if all(map(set.__contains__, sets[i][SENSORS:], action))}
    happened = np.bool_(rng.random() < 0.8)
    moment = Moment(np.int32(reading + action), np.int32(met[best[0]]), happened)
    return moment, active if happened else set()


@jax.jit
def breed(seed, rules, experience, rates):
    key = jax.random.key(seed, impl=FAST_KEYS)
    suggestions = breeding.suggest_rules(jax.random.split(key)[0], TOY, rules, experience, 1.0)
    deletable = jax.vmap(lambda i: breeding.is_deletable(TOY, rules, i, 1.0))(np.arange(PLACES))
    return suggestions, deletable, breeding.vary(key, TOY, rules, experience, rates, 1.0)


@pytest.mark.parametrize("density", [0.1, 0.6, 1.0])
@given(seed=seeds)
def test_operators_apply_when_they_should_and_add_at_most_two_copies(density, seed):
    rng = np.random.default_rng(seed)
    rules = related_rules(rng, density)
    moments, (good, bad, partial) = zip(*(lived_moment(rng, rules) for _ in range(3)), strict=True)
    rates = breeding.Rates(*np.float32(rng.random(8) < 0.7))
    (suggested, originals, applies), deletable, (varied, crowded) = jax.device_get(
        breed(seed, rules, Experience(*moments, np.float32(0)), rates)
    )

    before = listed(rules)
    rule = {i: trees.take(rules.intervals, i) for i in before}
    strengths = {i: float(rules.mean[i]) for i in before}
    mean, deviation = statistics.mean(strengths.values()), statistics.pstdev(strengths.values())
    strong = {i for i in before if strengths[i] >= mean}
    widths = {i: (rule[i].span[:SENSORS] + 1) / TOY.levels[:SENSORS] for i in before}
    weak_and_general = {i for i in before if strengths[i] <= mean and widths[i].mean() >= 0.5}
    eligible = [before, before, good & weak_and_general, good & strong, partial, bad]
    for operator, candidates in enumerate(eligible):
        assert applies[operator] == bool(candidates)
        assert not candidates or originals[operator] in candidates
    assert originals[6] in strong
    assert applies[6] == any(
        mergeable(rule[originals[6]], rule[i]) for i in strong - {originals[6]}
    )

    for i in before:
        subsumed = any(strengths[j] > strengths[i] and subsumes(rule[j], rule[i]) for j in before)
        useless = subsumed or rules.idle[i] >= 5 or strengths[i] < mean - 2 * deviation
        assert deletable[i] == (useless and rules.age[i] >= 5 and len(before) > 1)

    known = {each[:2] for each in before.values()}
    offered = listed(trees.take(rules, originals)._replace(intervals=suggested, in_use=applies))
    offered = {each for i, each in offered.items() if rates[i] and each[:2] not in known}
    after = listed(varied)
    kept = {i for i in after if varied.age[i] > 0}
    assert all(after[i] == before[i] and varied.age[i] == rules.age[i] + 1 for i in kept)
    removed, added = before.keys() - kept, [after[i] for i in after.keys() - kept]
    assert len(removed) <= rates.delete and all(deletable[i] for i in removed)
    wanted, room = min(2, len({each[:2] for each in offered})), PLACES - len(kept)
    assert set(added) <= offered and len({each[:2] for each in added}) == min(wanted, room)
    assert crowded == (wanted > room)


crossover = jax.jit(lambda seed, x: breeding.crossover(jax.random.key(seed, impl=FAST_KEYS), x))


@pytest.mark.parametrize("density", [0.5, 1.0])
@given(seed=seeds)
def test_crossover_deals_out_rules_and_keeps_clusters_whole(density, seed):
    rng = np.random.default_rng(seed)
    first, second = (random_rules(rng, PLACES, density) for _ in range(2))
    second = trees.select(rng.random(PLACES) < 0.3, first, second)
    parents = jax.device_get(trees.stack_on_host([first, second]))
    children, overflowed = jax.device_get(crossover(seed, parents))
    mothers, fathers, *dealt = (
        list(listed(trees.take(pair, i)).values()) for pair in (parents, children) for i in (0, 1)
    )
    assert all(len(set(child)) == len(child) > 0 for child in dealt)
    lost = collections.Counter(mothers + fathers)
    lost.subtract(dealt[0] + dealt[1])
    assert min(lost.values()) >= 0 and overflowed == any(lost.values())
    if not overflowed:
        for side in (0, 1):
            parent = trees.take(parents, side)
            cluster = {rule for i, rule in listed(parent).items() if parent.clustered[i]}
            assert any(cluster <= set(child) for child in dealt)


select = jax.jit(lambda seed, *rest: breeding.select_parents(jax.random.key(seed), *rest))


@given(seeds)
def test_copies_are_in_proportion_to_fitness_above_the_baseline(seed):
    fitness = np.float32(np.random.default_rng(seed).normal(size=20))
    fitness[seed % 20] = -np.inf
    merit = np.maximum(fitness + 0.5, 0)
    copies = np.bincount(select(seed, fitness, np.float32(-0.5)), minlength=20)
    assert (abs(copies - 20 * merit / merit.sum()) < 1).all()
    assert (select(seed, fitness, np.float32(99)) == fitness.argmax()).all()
