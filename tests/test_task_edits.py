"""An edit to a task is noticed, and nothing else is taken for one."""

import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest
from commands import snapshot

import sane_jax
from sane_jax import Box, SettingError, trees
from sane_jax.protocols.task import HostTask
from sane_jax.report.report import SavedJob, build_report
from sane_jax.storage.durable import FolderJob, train_into_folders
from sane_jax.storage.task_record import record_task, task_change

ES = sane_jax.ES(population_size=8, hidden_units=2)


def drift(position):
    return np.float32(0.05) * np.ones_like(position)


def walk(wind=drift, gain=0.1, prize=5.0, rounding=0.0, **members):
    """A task as its file would define it after an edit: a new class under the same name."""

    def step(self, state, action, key):
        position, own_key = state
        blown = jax.pure_callback(wind, position, position, vmap_method="expand_dims")
        position = (position + gain * action + blown) * (1 + rounding)
        reward = jnp.where(position[0] > 1e3, prize, -abs(position[0]))  # never that far
        return (position, own_key), reward, position[0] > 1.5

    members = {
        "action_space": Box([-1.0], [1.0]),
        "default_max_steps": 12,
        "reset": lambda self, key: (jax.random.uniform(key, (1,)), key),
        "observe": lambda self, state: state[0],
        "step": step,
        "skip_checks": True,
    } | members
    return type("Walk", (sane_jax.Task,), members)()


def experiment(task, budget=64):
    return sane_jax.Experiment(algorithm=ES, task=task, max_episodes=budget)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    train_into_folders([FolderJob(experiment(walk()), folder)])
    return folder


EDITS = {
    "action_space": {"action_space": Box([-2.0], [2.0])},
    "observation_space": {"observation_space": Box([0.0], [3.0])},
    "for_testing": {"for_testing": lambda self: walk(gain=0.2)},
    "step": {"wind": lambda position: 1.1 * drift(position)},
    "fitness": {"fitness": lambda self, episode: -episode.total_reward},
    "state": {"reset": lambda self, key: (jax.random.uniform(key, (1,)), jnp.int32(0))},
    "code": {"prize": 6.0},
}


@pytest.mark.parametrize("part", EDITS)
def test_each_kind_of_edit_is_named(trained, part):
    assert task_change(trained, walk(**EDITS[part])) == part


def test_another_jax_sees_edits_but_not_other_rounding(trained, monkeypatch):
    assert task_change(trained, walk()) is None
    monkeypatch.setattr(jax, "__version__", "99")
    assert task_change(trained, walk(rounding=3e-7)) is None
    assert task_change(trained, walk(gain=0.102)) == "step"


def test_resume_refuses_an_edit_and_the_report_tells_of_it(trained, tmp_path):
    before, edited = snapshot(trained), walk(**EDITS["action_space"])
    with pytest.raises(SettingError, match=r"its action_space has changed.*init_from="):
        train_into_folders([FolderJob(experiment(edited, 640), trained)])
    assert snapshot(trained) == before
    page = build_report(trained, [SavedJob(trained, {}, lambda: edited)]).save(tmp_path)
    assert "has been edited" in page.read_text()


@pytest.mark.showcase
def test_a_run_in_double_precision_resumes_and_reports(tmp_path):
    def task():
        return walk(wind=lambda position: 0.05 * np.ones(position.shape))

    jax.config.update("jax_enable_x64", True)  # for the engine's threads and callbacks too
    try:
        for budget in (400, 800):
            [resumed] = train_into_folders([FolderJob(experiment(task(), budget), tmp_path)])
        [unbroken] = sane_jax.train_many([experiment(task(), 800)])
        page = build_report(tmp_path, [SavedJob(tmp_path, {}, task)]).save(tmp_path).read_text()
    finally:
        jax.config.update("jax_enable_x64", False)
    assert plain.same(resumed.state, unbroken.state) and resumed.state.champion.dtype == np.float64
    assert "One episode of the champion" in page
    assert task_change(tmp_path, walk()) is None


class Copy:
    def __init__(self, gain, noise):
        self.gain, self.noise = gain, noise

    def reset(self, seed):
        self.position = np.random.default_rng(seed).uniform(size=1)
        return self.position

    def step(self, action):
        self.position = self.position + self.gain * action
        return self.position, self.noise * np.random.default_rng().normal(), False, False

    def close(self):
        pass


def hosted(gain=0.1, noise=0.0, least=0.0):
    class Hosted(HostTask):
        action_space, observation_space = Box([-1.0], [1.0]), Box([0.0], [1.0])

        def simulator(self, max_steps):
            return Copy(gain, noise)

        def succeeded(self, episode):
            return episode.total_reward > least

    return Hosted()


def test_a_simulator_on_the_host_is_replayed(tmp_path):
    encoding = ES.encoding(hosted())
    champion = sane_jax.Controller(encoding, trees.take(encoding.sample(jax.random.key(0), 1), 0))
    record_task(tmp_path, hosted(), 20, champion, True)
    assert task_change(tmp_path, hosted()) is None
    assert task_change(tmp_path, hosted(gain=0.11)) == "step"
    assert task_change(tmp_path, hosted(least=1.0)) == "code"

    record_task(tmp_path, hosted(noise=1.0), 20, champion, False)
    assert task_change(tmp_path, hosted(noise=1.0)) is None
    assert task_change(tmp_path, hosted(noise=1.0, gain=0.11)) == "step"
