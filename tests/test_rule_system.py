"""Matching, bidding, credit and text, against plain-Python statements of the same rules."""

import collections
import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rule_cases import TOY, as_sets, random_rules, seeds

from sane_jax import MultiDiscrete, SaneJaxError, trees
from sane_jax.protocols.policy import Transition
from sane_jax.protocols.task import FAST_KEYS
from sane_jax.protocols.vocabulary import Scale, Vocabulary
from sane_jax.rules.arrays import Experience, Moment
from sane_jax.rules.rule_sets import RuleSet, RuleSets, stack_seeds
from sane_jax.rules.rule_system import RuleSystem
from sane_jax.rules.text import format_rules, parse_rules, read_rules
from sane_jax.tasks.foraging import VOCABULARY

SENSORS, PLACES, STEPS, EPISODES, RATE, CAUTION = len(TOY.sensors), 70, 60, 4, 0.25, 0.5
POLICY = RuleSystem(
    vocabulary=TOY,
    action_space=MultiDiscrete([3, 5]),
    episodes_per_trial=EPISODES,
    learning_rate=RATE,
    caution=CAUTION,
)
ENCODING = RuleSets(policy=POLICY, parts=1, seeds=stack_seeds([[]], TOY, PLACES))


@jax.jit
def play(rules, observations, rewards, seed):
    never = Moment(np.zeros(len(TOY.scales), np.int32), np.int32(0), np.False_)
    genome = RuleSet(rules, Experience(never, never, never, np.float32(0)))
    genome = jax.tree.map(lambda leaf: leaf[None], genome)
    parameters = ENCODING.decode(genome)

    def step(memory, each):
        observation, reward, key = each
        action, memory = POLICY.act(parameters, memory, observation, key)
        transition = Transition(observation, action, reward, np.False_, observation)
        return POLICY.learn(parameters, memory, transition), action

    keys = jax.random.split(jax.random.key(seed, impl=FAST_KEYS), STEPS)
    memory, actions = jax.lax.scan(step, POLICY.reset(parameters), (observations, rewards, keys))
    return actions, trees.take(ENCODING.inherit(genome, memory), 0)


def observations_of(readings, rng):
    first, step = np.array([sensor[1:3] for sensor in TOY.sensors]).T
    return np.float32(first + step * (readings + rng.uniform(-0.45, 0.45, readings.shape)))


@given(seeds, st.sampled_from([0.05, 0.3, 1.0]))
def test_a_trial_agrees_with_plain_python(seed, density):
    rng = np.random.default_rng(seed)
    rules = random_rules(rng, PLACES, density)
    readings = rng.integers(TOY.levels[:SENSORS], size=(STEPS, SENSORS))
    rewards = np.float32(rng.integers(-8, 9, STEPS) * (rng.random(STEPS) < 0.3))
    rewards[-1] = 1
    actions, left = jax.device_get(play(rules, observations_of(readings, rng), rewards, seed))

    sets = {i: as_sets(trees.take(rules.intervals, i)) for i in np.flatnonzero(rules.in_use)}
    mean, variance = rules.mean.tolist(), rules.variance.tolist()
    active, ever, moments, latest, previous, partial = set(), set(), [], {}, 0, None
    for reading, action, reward in zip(readings.tolist(), actions.tolist(), rewards, strict=True):
        met = {i: sum(map(set.__contains__, each, reading)) for i, each in sets.items()}
        most = max(met.values())
        bids = {i: mean[i] - CAUTION * math.sqrt(variance[i]) for i in sets if met[i] == most}
        proposers = {i for i in bids if all(map(set.__contains__, sets[i][SENSORS:], action))}
        assert max(bids[i] for i in proposers) == pytest.approx(max(bids.values()), abs=1e-4)
        active |= proposers
        moments.append((reading + action, most))
        partial = moments[-1] if most < SENSORS else partial
        if payoff := float(reward) * EPISODES:
            for i in active:
                variance[i] = (1 - RATE) * variance[i] + RATE * (mean[i] - payoff) ** 2
                mean[i] = (1 - RATE) * mean[i] + RATE * payoff
            latest["good" if payoff >= previous else "bad"] = moments, active
            ever, active, moments, previous = ever | active, set(), [], payoff

    np.testing.assert_allclose(left.rules.mean, mean, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(left.rules.variance, variance, rtol=1e-4, atol=1e-4)
    assert (left.rules.idle == [0 if i in ever else n + 1 for i, n in enumerate(rules.idle)]).all()
    assert set(np.flatnonzero(left.rules.clustered)) == latest["good"][1]
    latest["partial"] = ([partial] if partial else [],)
    for name in ("good", "bad", "partial"):
        kept, candidates = getattr(left.experience, name), latest.get(name, [[]])[0]
        assert kept.happened == bool(candidates)
        assert not candidates or (kept.levels.tolist(), kept.matched) in candidates


def test_ties_and_ranges_of_values_are_drawn_evenly():
    text = """always speed 0, turn 0
        always speed 1, turn 0
        always speed 2, turn -1..1
        always speed 2, turn 2; mean -1"""
    rules = trees.take(stack_seeds([[parse_rules(text, TOY)]], TOY, PLACES), 0)
    still = np.zeros((STEPS, SENSORS), np.float32), np.zeros(STEPS, np.float32)
    actions = np.concatenate([play(rules, *still, seed)[0] for seed in range(100)])
    counts = collections.Counter(map(tuple, actions.tolist()))
    shares = {action: count / len(actions) for action, count in counts.items()}
    expected = {(0, 2): 1 / 3, (1, 2): 1 / 3, (2, 1): 1 / 9, (2, 2): 1 / 9, (2, 3): 1 / 9}
    assert shares == pytest.approx(expected, abs=0.025)


def test_readings_wrap_on_cyclic_scales_and_stop_at_the_ends_of_others():
    assert TOY.read(np.float32([7, -40, -4, 1e9])).tolist() == [1, 0, 5, 15]


@given(seeds, st.floats(-1e3, 1e3), st.floats(1e-4, 1e3))
def test_text_survives_a_round_trip(seed, first, step):
    sensors = (*TOY.sensors[:3], Scale("Depth", first, step, 16))
    vocabulary = Vocabulary(sensors, TOY.effectors)
    rules = random_rules(np.random.default_rng(seed), 20, 1.0)
    rules = rules._replace(mean=rules.mean / np.float32(7e5))
    again = parse_rules("\n".join(format_rules(rules, vocabulary)), vocabulary)
    jax.tree.map(np.testing.assert_array_equal, again[:4], rules[:4])


@pytest.mark.parametrize(
    "text",
    [
        "IF Food_Range IN 0..30 AND food IS Present THEN Speed 8, TURN -4",
        "\ufeff# mine\r\n\r\n\tif  food=present and food_range 0 .. 35 then turn=-4 ,speed 8#\r\n",
        "if food_range 0..30, food present then speed +8.0 and turn \N{MINUS SIGN}4\r",
    ],
)
def test_spelling_makes_no_difference(text, tmp_path):
    (tmp_path / "my.rules").write_bytes(text.encode())
    assert format_rules(read_rules(tmp_path / "my.rules", VOCABULARY, 50), VOCABULARY) == [
        "if food is present and food_range in 0..30 then speed 8, turn -4; mean 50.0, variance 0.0"
    ]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("if fod_range in 0..30 then speed 8, turn 0", "not a sensor.*Did you mean food_range"),
        ("if energy in 70..20 then speed 8, turn 0", "runs backwards"),
        ("if energy in 0..200 then speed 8, turn 0", "energy is never 200"),
        ("if energy in 12..18 then speed 8, turn 0", "never 12..18. Its values are 0, 10, 20"),
        ("if energy in 0...5 then speed 8, turn 0", "LOW..HIGH"),
        ("if energy is nan then speed 8, turn 0", "needs a number"),
        ("if energy > 50 then speed 8, turn 0", "needs a number"),
        ("if food is 1 then speed 8, turn 0", "absent, present"),
        ("if clock is 1 and clock is 2 then speed 8, turn 0", "appears twice"),
        ("if clock is 1 then speed 8", "gives no turn"),
        ("if clock is 1 then speed 7, turn 0", "speed is never 7"),
        ("always speed 8, turn 0, jump 1", "jump is not an effector"),
        ("always speed 8, turn 0; variance -1", "negative"),
        ("speed 8, turn 0", "not a rule"),
    ],
)
def test_a_mistake_is_shown_with_its_line(rule, message):
    with pytest.raises(SaneJaxError, match=f"my.rules, line 3: .*{message}") as error:
        parse_rules(f"always speed 0, turn 0\n\n{rule}\n", VOCABULARY, source="my.rules")
    assert str(error.value).endswith(rule)


@pytest.mark.parametrize(
    ("contents", "message"),
    [(None, "Can't read"), (b"# nothing\n", "holds no rules"), (b"\xff\xfei\0f\0", "UTF-8")],
)
def test_a_file_without_rules_is_refused(contents, message, tmp_path):
    if contents:
        (tmp_path / "my.rules").write_bytes(contents)
    with pytest.raises(SaneJaxError, match=message):
        read_rules(tmp_path / "my.rules", VOCABULARY)
