import itertools

import jax
import numpy as np
import pytest

import sane_jax
from sane_jax import GymnasiumTask, SettingError
from sane_jax.training.progress import Progress
from sane_jax.training.trainer import continue_training

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces


class Dials(gymnasium.Env):
    """Pays 1 a step for the dials (5, -1), and truncates itself after three steps."""

    observation_space = spaces.Dict(colour=spaces.Discrete(3), size=spaces.Box(-np.inf, np.inf))
    action_space = spaces.MultiDiscrete([2, 3], start=[4, -2])
    open_copies = 0

    def __init__(self):
        Dials.open_copies += 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        return {"colour": 1, "size": self.np_random.normal(0, 50, 1).astype(np.float32)}

    def step(self, action):
        assert action in self.action_space and self.steps < 3
        self.steps += 1
        return self.observe(), float(action.tolist() == [5, -1]), False, self.steps == 3, {}

    def close(self):
        Dials.open_copies -= 1


ALGORITHM = sane_jax.GA(population_size=20, hidden_units=2, neurons="real")
DIALS = GymnasiumTask(factory=Dials, may_truncate=True, copies=8)


def test_a_champion_outlasts_the_time_limit_in_gymnasium_itself():
    task = GymnasiumTask(name="CartPole-v1", target=520)
    settings = {"goal": "first_success", "max_steps": 520}
    result = sane_jax.train(ALGORITHM, task, **settings)
    assert (result.path, result.solved[0], result.best_fitness[0]) == ("host", True, 520)
    whole_generations = 20 * (result.generations[0] - 1)
    assert whole_generations < result.episodes[0] <= whole_generations + 20

    environment, champion = gymnasium.make("CartPole-v1"), result.champion()
    seed = int(result.state.champion_episode[0].sum(dtype=np.int64) % 2**31)
    observation = environment.reset(seed=seed)[0]
    for _ in range(500):
        observation, _, terminated, truncated, _ = environment.step(int(champion(observation)))
        assert not terminated
    assert truncated


def test_nested_observations_and_shifted_actions_train_and_resume():
    settings = {"runs": 2, "starts": 1, "validation_starts": 4}
    whole = sane_jax.train(ALGORITHM, DIALS, max_episodes=300, **settings)
    assert whole.test_return.tolist() == [3, 3]
    assert whole.champion().policy.normalizer.scale[3] == pytest.approx(1 / 200, rel=0.4)
    assert Dials.open_copies == 0

    early = sane_jax.train(ALGORITHM, DIALS, max_episodes=100, **settings)
    progress = Progress(whole.experiment, early.state)
    [(_, resumed)] = continue_training([progress])
    jax.tree.map(np.testing.assert_array_equal, resumed.state, whole.state)


def test_a_max_steps_that_the_environment_would_cap_is_refused():
    with pytest.raises(SettingError, match=r"max_steps is 10, but .* after 3 steps"):
        sane_jax.train(ALGORITHM, GymnasiumTask(factory=Dials), max_steps=10)
    sane_jax.check_task(GymnasiumTask(factory=Dials), max_steps=3)


def test_the_registry_gives_the_defaults():
    task = GymnasiumTask(name="Pendulum-v1", options={"g": 1.0})
    assert (task.default_max_steps, task.action_space) == (200, sane_jax.Box([-2], [2]))
    assert task.simulator(200)._environment.unwrapped.g == 1.0
    sane_jax.check_task(task)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "CartPol-v1"}, "name can't be made.*CartPole"),
        ({"options": {"colour": 1}}, "options don't suit CartPole-v1"),
        ({"options": {"max_episode_steps": 9}}, "Set max_steps"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(SettingError, match=message):
        GymnasiumTask(**settings)


def test_a_registered_threshold_holds_only_for_the_registered_reward():
    def wrapped(wrapper):
        return GymnasiumTask(factory=lambda: wrapper(gymnasium.make("CartPole-v1")))

    for options in ({}, {"sutton_barto_reward": False}, {"render_mode": "rgb_array"}):
        assert GymnasiumTask(options=options).target_return == 475
    changed = {"sutton_barto_reward": True}
    assert GymnasiumTask(options=changed).target_return is None
    assert GymnasiumTask(options=changed, target=-0.5).target_return == -0.5
    assert wrapped(gymnasium.wrappers.FlattenObservation).target_return == 475
    assert wrapped(lambda env: gymnasium.wrappers.ClipReward(env, 0, 0.1)).target_return is None
    shorter = GymnasiumTask(factory=lambda: gymnasium.make("CartPole-v1", max_episode_steps=100))
    assert (shorter.default_max_steps, shorter.target_return) == (100, None)


@pytest.mark.parametrize("goal", ["robust", "first_success"])
def test_a_registered_threshold_holds_only_for_the_registered_time_limit(goal):
    """Acrobot pays -1 a step, so any short episode would beat its threshold of -100."""
    task, settings = GymnasiumTask(name="Acrobot-v1"), {"goal": goal, "max_episodes": 40}
    result = sane_jax.train(ALGORITHM, task, max_steps=2, **settings)
    assert result.test_return[0] == -2 and not result.can_succeed
    assert np.isnan(sane_jax.evaluate([result.champion()], task, max_steps=2).generalization)
    assert sane_jax.train(ALGORITHM, task.replace(target=-2), max_steps=2, **settings).solved[0]
    usual = sane_jax.Experiment(algorithm=ALGORITHM, task=task, max_steps=500)
    assert usual.search.task.target_return == usual.tested_task.target_return == -100


@pytest.mark.parametrize("source", [np.random.default_rng(0).random, itertools.count().__next__])
def test_a_simulator_that_ignores_its_seed_is_found_out(source):
    class Unseeded(Dials):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, source(), *rest

    task = GymnasiumTask(factory=Unseeded, may_truncate=True)
    with pytest.raises(SettingError, match="ignores its seed"):
        sane_jax.check_task(task)
    with pytest.warns(UserWarning, match="ignores its seed"):
        sane_jax.check_task(task, strict=False)


def test_an_edited_environment_is_described_again():
    class Edited(Dials):
        pass

    task = GymnasiumTask(factory=Edited, may_truncate=True)
    Edited.action_space = spaces.MultiDiscrete([5, 5])
    sane_jax.check_task(task)
    assert task.action_space == sane_jax.MultiDiscrete([5, 5])
    Edited.action_space = spaces.MultiDiscrete([6, 6])
    assert GymnasiumTask(factory=Edited).action_space == sane_jax.MultiDiscrete([6, 6])


def test_ranges_are_measured_within_max_steps():
    experiment = sane_jax.Experiment(
        algorithm=ALGORITHM, task=GymnasiumTask(factory=Dials), max_steps=3
    )
    assert experiment.search.encoding.policy.normalizer.scale[3] == pytest.approx(1 / 200, rel=0.4)
