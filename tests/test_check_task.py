import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sane_jax
from sane_jax import Box, Discrete, SettingError, check_task
from sane_jax.policies.scaling import normalizer_for


class Drift(sane_jax.Task):
    speed: float = 1.0

    action_space = Box([-1], [1])
    default_max_steps = 5

    def reset(self, key):
        return jax.random.normal(key, (2,))

    def step(self, state, action, key):
        return state + self.speed * action, -state[0], state[0] > 3


def faulty(base=Drift, **members):
    return type("Faulty", (base,), members)()


def stepping(function):
    return {"step": lambda self, state, action, key: function(state, action)}


def assign(self, state, action, key):
    self.speed = 2.0


def change_in_place(self, state, action, key):
    state["x"] = state["x"] + action
    return state, 0.0, False


calls = itertools.count()
FAULTS = {
    "action_space must be a sane_jax.Discrete": {"action_space": 2},
    "action_space must have finite bounds": {"action_space": Box([0], [np.inf])},
    "observation_space must be a sane_jax.Box": {"observation_space": Discrete(3)},
    "has 3 ranges, but the observation has 2": {"observation_space": Box([0] * 3, 1)},
    "default_max_steps must be a whole number": {"default_max_steps": 0},
    "observe must return some numbers": {"observe": lambda self, state: None},
    r"is for observation\[2\], but observe returns observation.x\[1, 2\]": {
        "observation_space": Box([0, 0], 1),
        "observe": lambda self, state: {"x": state[None]},
    },
    r"reset raised NameError.*test_check_task.py, line": {"reset": lambda self, key: missing},
    "reset differs from one call to the next": {"reset": lambda self, key: np.random.rand(2)},
    r"must return \(state, reward, ended\), not": stepping(lambda s, a: (s, 0.0)),
    r"float32\[1\], but reset returns float32\[2\]": stepping(lambda s, a: (a, 0.0, False)),
    r"returns the state \(.*must be alike": stepping(lambda s, a: ((s, s), 0.0, False)),
    r"int32\[2\].*same types": stepping(lambda s, a: (s.astype(int), 0.0, False)),
    r"single reward.*use action\[0\]": stepping(lambda s, a: (s, a, False)),
    "single ending": stepping(lambda s, a: (s, 0.0, s > 0)),
    "with a bool last": stepping(lambda s, a: (s, s[0] > 0, s[0])),
    "uses if, while.*jnp.where": stepping(lambda s, a: (s, 1.0 if s[0] > 0 else 0.0, False)),
    "gives a JAX value to NumPy": stepping(lambda s, a: (np.sin(s), 0.0, False)),
    "in place of math": stepping(lambda s, a: (s, math.sin(s[0]), False)),
    "as a Python index": stepping(lambda s, a: (s, [0.0, 1.0][s.argmax()], False)),
    "step differs from one call": stepping(lambda s, a: (s, next(calls), False)),
    "assigns to a field": {"step": assign},
    "in place. Return a new": {
        "reset": lambda self, key: {"x": jnp.ones(1)},
        "step": change_in_place,
    },
    "fitness must return a single": {"fitness": lambda self, episode: episode.state},
    "succeeded must return a bool": {"succeeded": lambda self, episode: episode.total_reward},
    "nan as observation 0 after step 1": stepping(lambda s, a: (jnp.log(-1 - s**2), 0.0, False)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_training_explains_a_fault_in_one_line(message):
    with pytest.raises(SettingError, match=message) as caught:
        sane_jax.train(sane_jax.SANE(), faulty(**FAULTS[message]))
    assert str(caught.value).startswith("Faulty")
    assert "\n" not in str(caught.value)


def test_occasional_nans_fail_only_the_strict_check():
    task = faulty(**stepping(lambda state, action: (state, jnp.sqrt(state[0]), False)))
    check_task(task, strict=False)
    with pytest.raises(SettingError, match=r"a reward of nan in step 1.* in [12]\d of 32"):
        check_task(task)


def test_values_after_the_end_are_not_held_against_a_task():
    check_task(faulty(**stepping(lambda state, action: (state / 0, 0.0, True))))


def test_a_fitness_function_must_give_one_number():
    spaces = {"observation_space": Box([0], [1]), "action_space": Box([0, 0], [1, 1])}
    with pytest.raises(SettingError, match=r"score must return a single value, not float32\[2\]"):
        check_task(sane_jax.FitnessTask.of(lambda network: network([0.5]), **spaces))


def test_only_unbounded_inputs_are_measured():
    largest = np.finfo(np.float32).max
    task = faulty(
        observation_space=Box([-np.inf, -largest, 0, -np.inf], [np.inf, largest, 8, np.inf]),
        reset=lambda self, key: jnp.zeros(4).at[0].set(5e3).at[3].set(7),
        step=lambda self, state, action, key: (
            jnp.array([5e3, 0, 0, 7]) + jnp.array([100, 1e-3, 1, 0]) * jax.random.normal(key, (4,)),
            0.0,
            False,
        ),
        default_max_steps=200,
    )
    normalizer = normalizer_for(task, centered=True)
    np.testing.assert_allclose(normalizer.scale, [1 / 200, 1 / 2e-3, 1 / 4, 1 / 7], rtol=0.05)
    np.testing.assert_allclose(normalizer(np.array([5e3, 0, 4, 7])), 0, atol=0.25)
