"""init_from takes a result, a folder or a champion, and the weights go on meaning the same."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest

import sane_jax
from sane_jax import SettingError, trees
from sane_jax.storage.durable import FolderJob, train_into_folders
from sane_jax.training.progress import Progress, named_leaves
from sane_jax.training.start import Earlier, start_from

ES = sane_jax.ES(population_size=8)
SETTINGS = {"starts": 2, "validation_starts": 8}
OBSERVATIONS = np.linspace(-1, 1, 5)[:, None]


class Aim(sane_jax.Task):
    """Its observations have no declared range, so `reach` changes what is measured."""

    reach: float = 1.0
    action_space = sane_jax.Box([-1.0], [1.0])
    default_max_steps = 1

    def reset(self, key):
        return self.reach * jax.random.uniform(key, (1,), minval=-1)

    def step(self, state, action, key):
        return state, -abs(action[0] - state[0] / 2), jnp.array(True)


def actions(champion):
    return np.array([champion(each) for each in OBSERVATIONS])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("first")


@pytest.fixture(scope="module")
def first(folder):
    policy = sane_jax.MLP(hidden=(3,))
    experiment = sane_jax.Experiment(
        algorithm=ES, task=Aim(), policy=policy, max_episodes=2_000, **SETTINGS
    )
    return train_into_folders([FolderJob(experiment, folder)])[0]


def test_populations_go_on_with_their_network_and_their_scaling(first, folder):
    later = [
        sane_jax.train(ES, Aim(reach=0.1), init_from=source, max_episodes=16, **SETTINGS)
        for source in (first, str(folder))
    ]
    assert plain.same(later[0].state, later[1].state)
    assert (later[0].settings["policy"], later[0].settings["policy.hidden"]) == ("MLP", "(3,)")
    assert plain.same(later[0].champion().policy, first.champion().policy)
    np.testing.assert_allclose(actions(later[0].champion()), actions(first.champion()), atol=0.3)


def test_a_run_that_never_ended_gives_another_method_its_champion(first, folder, tmp_path):
    shutil.copy(folder / "checkpoint.safetensors", tmp_path)
    experiment = sane_jax.Experiment(algorithm=sane_jax.GA(population_size=8), task=Aim())
    started, runs = FolderJob(experiment, tmp_path / "new", tmp_path).start()
    genome = trees.take(runs.goal.candidate.genome, 0)
    champion = sane_jax.Controller(started.search.encoding, genome)
    np.testing.assert_allclose(actions(champion), actions(first.champion()), atol=1e-6)


def test_a_population_that_fits_another_network_by_shape_keeps_its_own():
    chosen, default = (
        sane_jax.Experiment(algorithm=sane_jax.CMA(), task=Aim(), policy=each, **SETTINGS)
        for each in (sane_jax.CMA().encoding(Aim()).policy.replace(activation="relu"), None)
    )
    state = named_leaves(Progress(chosen).state)
    started, _ = start_from(default, Earlier(chosen.search.encoding, state, lambda: None))
    assert started.search.encoding.policy.activation == "relu"


def test_a_population_is_not_played_through_another_network_with_as_many_weights():
    one, other = (
        sane_jax.Experiment(algorithm=ES, task=Aim(), policy=sane_jax.MLP(hidden=sizes), **SETTINGS)
        for sizes in [(1, 2), (2, 1)]
    )
    assert one.search.encoding.genes == other.search.encoding.genes
    state = named_leaves(Progress(one).state)
    with pytest.raises(SettingError, match="doesn't fit the policy"):
        start_from(other, Earlier(one.search.encoding, state, lambda: None))


def test_a_champion_is_refined_and_the_run_outlives_its_source(first, tmp_path):
    wide = sane_jax.ES(population_size=8, sigma=5.0)
    experiment = sane_jax.Experiment(algorithm=wide, task=Aim(), max_episodes=50, **SETTINGS)
    [refined] = train_into_folders([FolderJob(experiment, tmp_path, first.champion())])
    assert refined.state.champion_score >= first.state.champion_score - 1e-6

    longer = experiment.replace(max_episodes=200)
    [resumed] = train_into_folders([FolderJob(longer, tmp_path)])
    unbroken = sane_jax.train(**longer.fields(), init_from=first.champion())
    assert plain.same(resumed.state, unbroken.state)
    assert resumed.settings == unbroken.settings and resumed.settings["policy"] == "MLP"


def test_a_modules_own_weights_are_the_first_champion():
    linen = pytest.importorskip("flax.linen")
    weights = {"params": {"kernel": np.float32([[0.6]]), "bias": np.float32([0])}}
    settings = {"policy": linen.Dense(1), "init_from": weights, **SETTINGS}
    with pytest.raises(SettingError, match=r"^max_episodes must cover .* 8 episodes to validate"):
        sane_jax.train(ES, Aim(), max_episodes=23, **settings)
    champion = sane_jax.train(ES, Aim(), max_episodes=24, **settings).champion()
    assert sorted(map(np.sum, jax.tree.leaves(champion.parameters))) == pytest.approx([0, 0.6])


def test_a_source_that_is_no_use_is_refused(first, tmp_path):
    for algorithm, source, words in [
        (ES, tmp_path, "must be the folder of a run"),
        (sane_jax.SANE(), first, "another kind or size"),
    ]:
        with pytest.raises(SettingError, match=f"^init_from .*{words}"):
            sane_jax.train(algorithm, Aim(), init_from=source)


class Exact(Aim):
    """Every start is the same, and only the action 0.6 earns the full 0."""

    allowance: float = 0.0
    observation_space = sane_jax.Box([-1.0], [1.0])
    default_goal = "first_success"

    def reset(self, key):
        return jnp.ones(1)

    def step(self, state, action, key):
        return state, -abs(action[0] - 0.6), jnp.array(True)

    def succeeded(self, episode):
        return -episode.total_reward < self.allowance


class Confirmed(Exact):
    confirmation_steps = 2


@pytest.mark.parametrize("kind", [Exact, Confirmed])
def test_a_search_for_a_first_success_never_ends_below_the_champion_it_refines(kind, tmp_path):
    given = sane_jax.train(ES, Exact(), max_episodes=4_000).champion()
    miss = abs(float(given([1.0])[0]) - 0.6)
    experiment = sane_jax.Experiment(algorithm=ES, task=kind(), max_episodes=10)
    [refined] = train_into_folders([FolderJob(experiment, tmp_path, given)])
    assert miss < 1e-3 and refined.test_return[0] == pytest.approx(-miss, abs=1e-6)

    longer = experiment.replace(max_episodes=50)
    [resumed] = train_into_folders([FolderJob(longer, tmp_path)])
    assert plain.same(resumed.state, sane_jax.train(**longer.fields(), init_from=given).state)

    enough = sane_jax.train(ES, kind(allowance=2e-3), init_from=given, max_episodes=10)
    assert (enough.solved[0], enough.episodes[0]) == (True, 1)
    assert enough.best_fitness[0] == pytest.approx(-miss, abs=1e-6)
    assert plain.same(enough.champion().genome, given.genome)
