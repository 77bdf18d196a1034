"""Whatever a task calls its inputs, the rules that a run writes are the rules that it reads."""

import jax
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from rule_cases import TOY, random_rules

import sane_jax
from sane_jax.rules import Scale, Vocabulary
from sane_jax.rules.text import format_rules, parse_rules, writable

AWKWARD = [
    "x",
    "X",
    "2nd",
    "and",
    "Then",
    "any",
    "is",
    "in",
    "if",
    "a b",
    "a-b",
    "a_b",
    "",
    "İ",
    "ß",
]
words = st.sampled_from(AWKWARD) | st.text(max_size=4)


class Names(sane_jax.Task):
    observation_names = ("x", "X", "2nd", "action")
    observation_space = sane_jax.Box([-1.0] * 4, [1.0] * 4)
    action_space = sane_jax.Discrete(2)

    def reset(self, key):
        return jax.random.uniform(key, (4,), minval=-1)

    def step(self, state, action, key):
        return state, 1.0 * action, True


@given(names=st.lists(words, min_size=6, max_size=6), levels=st.tuples(words, words))
@example(names=["x", "X", "x", "x_2", "x", "X"], levels=("On", "on"))
@example(names=["a", "and", "then", "any", "and", "and"], levels=("any", "not now"))
def test_rules_survive_a_round_trip_under_any_names(names, levels):
    scales = [scale._replace(name=name) for scale, name in zip(TOY.scales, names, strict=True)]
    scales[0] = scales[0]._replace(words=levels)
    vocabulary = writable(Vocabulary(tuple(scales[:4]), tuple(scales[4:])))
    rules = random_rules(np.random.default_rng(0), 12, 1)
    read = parse_rules("\n".join(format_rules(rules, vocabulary)), vocabulary)
    np.testing.assert_array_equal(read.intervals, rules.intervals)


def test_a_champions_rules_seed_another_search(tmp_path):
    path = tmp_path / "mine.rules"
    path.write_text("if X is 0.875 and 2ND is -0.875 and action is 0.125 then action 1")
    encoding = sane_jax.SAMUEL(seed_rules=path, max_rules=8).encoding(Names())
    np.testing.assert_array_equal(encoding.seeds.intervals.low[0, 0], [0, 7, 0, 4, 1])
    np.testing.assert_array_equal(encoding.seeds.intervals.span[0, 0], [7, 0, 0, 0, 0])


def test_a_name_that_could_be_either_of_two_is_refused():
    vocabulary = Vocabulary((Scale("ab", 0, 1, 2), Scale("AB", 0, 1, 2)), (Scale("go", 0, 1, 2),))
    with pytest.raises(sane_jax.SaneJaxError, match="Ab could be ab or AB"):
        parse_rules("if Ab is 1 then go 1", vocabulary)


def test_carried_over_rules_keep_the_ranges_that_they_were_written_for():
    class Wider(Names):
        observation_space = sane_jax.Box([-5.0] * 4, [5.0] * 4)

    earlier, later = (sane_jax.SAMUEL(max_rules=8).encoding(task) for task in (Names(), Wider()))
    assert later.scaled_like(earlier).vocabulary == earlier.vocabulary != later.vocabulary


def test_each_sensor_needs_a_name():
    class TooFew(Names):
        observation_names = ("x", "y")

    with pytest.raises(sane_jax.SettingError, match="one name for each of 4 inputs"):
        sane_jax.SAMUEL().encoding(TooFew())
