import jax
import numpy as np
import pytest

import sane_jax
from sane_jax import GymnaxTask, SettingError

gymnax = pytest.importorskip("gymnax")


@pytest.mark.parametrize("name", ["Acrobot-v1", "Pendulum-v1", "Catch-bsuite"])
def test_steps_are_gymnaxs_own(name):
    task, (environment, params) = GymnaxTask(name=name), gymnax.make(name)

    @jax.jit
    def both(key):
        state, action = task.reset(key), task.action_space.sample(key)
        after, reward, ended = task.step(state, action, key)
        theirs = environment.step(key, environment.reset(key, params)[1], action, params)
        return (task.observe(after), reward, ended), (theirs[0].ravel(), *theirs[2:4])

    for ours, theirs in zip(*both(jax.random.key(0)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_changed_physics_match_gymnasiums():
    reference = pytest.importorskip("gymnasium").make("CartPole-v1").unwrapped
    reference.length, reference.masspole = 2.0, 0.5
    reference.polemass_length, reference.total_mass = 1.0, 1.5
    task, key = GymnaxTask(params={"length": 2, "masspole": 0.5}), jax.random.key(0)
    state = jax.jit(GymnaxTask.reset)(task, key)
    reference.state = np.array(state.observation, float)
    after = jax.jit(GymnaxTask.step)(task, state, np.int32(1), key)[0]
    np.testing.assert_allclose(after.observation, reference.step(1)[0], atol=1e-6)


def test_an_episode_outlasts_the_time_limit_and_the_champion_keeps_its_scaling(tmp_path):
    assert GymnaxTask().default_max_steps == 500
    result = sane_jax.train(sane_jax.SANE(), GymnaxTask(target=700), max_steps=700)
    assert result.best_fitness[0] == 700 and result.solved[0]
    sane_jax.save_result(result, tmp_path)
    [champion] = sane_jax.load_champions(tmp_path)
    assert (champion.policy.normalizer.scale > 0.1).all()  # gymnax bounds two inputs by 3e38
    scores = sane_jax.evaluate([champion], GymnaxTask(target=700), max_steps=700)
    assert scores.test_return[0] == result.test_return[0] > 650


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "Acrobot"}, "Did you mean Acrobot-v1"),
        ({"params": {"lenght": 1}}, "params.lenght is not a parameter. Did you mean length"),
        ({"params": {"length": "long"}}, "params.length must be like its default"),
        ({"params": {"max_steps_in_episode": 2.5}}, "must be like its default"),
        ({"params": 3}, "params must map names to values"),
        ({"options": {"size": 3}}, "options don't suit CartPole-v1"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(SettingError, match=message):
        GymnaxTask(**settings)
