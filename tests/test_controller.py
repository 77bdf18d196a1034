"""Champions in use, and users' code that changes between two calls."""

import tracemalloc
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_export import TORQUES, NoGenes, Spaces, trajectory
from test_export_networks import champion_of

import sane_jax
from sane_jax import Box, SettingError
from sane_jax.engine.afresh import unchanging_code
from sane_jax.protocols.policy import Policy
from sane_jax.random_play import play_at_random


class Push(sane_jax.Task):
    limit: int = 5

    observation_space = Box([-1], [1])
    default_max_steps = 1

    @property
    def action_space(self):
        return Box([-self.limit], [self.limit])

    def reset(self, key):
        return jax.random.uniform(key, (1,), minval=-1)

    def step(self, state, action, key):
        return state, action[0], True


def pushing(force):
    class Constant(Policy):
        def act(self, parameters, memory, observation, key):
            return jnp.full(1, force[0]), memory

    return Constant(action_space=Push().action_space)


def test_each_member_of_a_batch_has_its_own_memory():
    champion = champion_of(sane_jax.Recurrent(hidden=(3,)), Spaces(inputs=2, action_space=TORQUES))
    episodes = trajectory(2)[:12].reshape(3, 4, 2)
    together = np.stack([champion(episodes[:, step]) for step in range(4)], axis=1)
    for observations, actions in zip(episodes, together, strict=True):
        champion.reset()
        np.testing.assert_allclose([champion(each) for each in observations], actions, atol=1e-5)
    champion.reset()
    assert not np.allclose(champion(episodes[:, 3]), together[:, 3], atol=1e-3)


def test_evaluation_holds_a_champion_to_the_tasks_bounds():
    champion = sane_jax.Controller(NoGenes(policy=pushing([4.0]), parts=1), np.zeros(1))
    for limit, expected in ((5, 4), (1, 1)):
        scores = sane_jax.evaluate([champion], Push(limit=limit), episodes=2)
        assert scores.test_return[0] == expected


def test_evaluation_refuses_other_choices_of_the_same_total():
    class Switches(Push):
        action_space = sane_jax.MultiDiscrete([2, 3])

    class Swapped(Push):
        action_space = sane_jax.MultiDiscrete([3, 2])

    with pytest.raises(SettingError, match=r"takes .*\(3, 2\).* gives .*\(2, 3\)"):
        sane_jax.evaluate([champion_of(None, Switches())], Swapped())


def test_a_new_champion_acts_by_the_policys_code_as_it_is_now():
    force = [1.0]
    policy = pushing(force)
    for force[0] in (1.0, 2.0):
        assert sane_jax.Controller(NoGenes(policy=policy, parts=1), ())([0.0]) == force[0]


def test_checks_and_random_play_see_a_task_as_it_is_now():
    shown = [lambda state: state]

    class Edited(Push):
        observation_space = sane_jax.Task.observation_space

        def observe(self, state):
            return shown[0](state)

    task = Edited()
    sane_jax.check_task(task)
    before = play_at_random(task).observations
    shown[0] = lambda state: jnp.concatenate([state, 10 * state])
    assert task.observation_space.size == 2
    np.testing.assert_allclose(play_at_random(task).observations, before * [1, 10], rtol=1e-6)
    shown[0] = lambda state: state + np.random.rand()
    with pytest.raises(SettingError, match="observe differs from one call to the next"):
        sane_jax.check_task(task)


def test_the_jobs_of_a_sweep_share_their_traces_but_not_their_values():
    traces = []

    class Swept(Push):
        gain: float = 1.0

        def step(self, state, action, key):
            traces.append(None)
            return state, jnp.log(self.gain), True

    with unchanging_code():
        sane_jax.check_task(Swept())
        traces.clear()
        sane_jax.check_task(Swept(gain=2.0))
        with pytest.raises(SettingError, match="a reward of nan"):
            sane_jax.check_task(Swept(gain=-1.0))
    assert not traces


@pytest.mark.parametrize("place", ["field", "global"])
def test_checks_neither_copy_nor_embed_a_large_array(place):
    table = jnp.arange(4_000_000.0)

    class Table(Push):
        data: jax.Array | None = None

        def step(self, state, action, key):
            rows = table if self.data is None else self.data
            return state, rows[jax.random.randint(key, (), 0, len(rows))], True

    sane_jax.check_task(Push())  # so that its imports aren't counted
    tracemalloc.start()
    sane_jax.check_task(Table(data=table if place == "field" else None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 2


def test_a_task_may_show_a_pytree_with_an_image():
    class View(NamedTuple):
        picture: jax.Array
        extras: dict

    class Seeing(Push):
        observation_space = sane_jax.Task.observation_space
        action_space = sane_jax.Discrete(2)

        def observe(self, state):
            picture = jnp.zeros((2, 2), jnp.uint8).at[1, 0].set(jnp.uint8(200) * (state[0] > 0))
            return View(picture, {"lit": True, "decoy": jnp.cos(99 * state)})

        def step(self, state, action, key):
            return state, 1.0 * (action == (state[0] > 0)), True

    task = Seeing()
    champion = sane_jax.train(sane_jax.ES(), task, max_episodes=5_000).champion()
    states = np.float32([[-0.7], [0.2], [0.9], [-0.1]])
    assert champion(jax.vmap(task.observe)(states)).tolist() == [0, 1, 1, 0]
    assert champion(task.observe(states[1])) == 1
    view = task.observation_space.layout.unflatten(jnp.arange(6.0))
    assert (view.picture.tolist(), view.extras["lit"]) == ([[0, 1], [2, 3]], 5)
