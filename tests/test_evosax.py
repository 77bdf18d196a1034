"""Each of evosax's methods, through the adapter."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sane_jax
from sane_jax import Evosax, SettingError

evosax = pytest.importorskip("evosax.algorithms")

PICKLED = {"CMAAnchoredLES", "EvoTF_ES", "LES", "LGA"}
QUICK = {"ARS", "PSO"}  # a distribution that does arithmetic on raw costs, and a population
METHODS = [
    pytest.param(name, marks=[] if name in QUICK else [pytest.mark.showcase])
    for name in sorted(evosax.algorithms.keys() - PICKLED)
]
ENCODING = sane_jax.Raveled(policy=sane_jax.Linear(), initial=np.zeros(4, np.float32))
KEY = jax.random.key(0, impl="philox4x32")


@pytest.mark.parametrize("name", METHODS)
def test_a_method_climbs_a_hill_though_some_scores_fail(name):
    algorithm = Evosax(name=name, sigma=0.5)

    def generation(state, key):
        proposal = algorithm.ask(ENCODING, state, key)
        fitness = -jnp.sum((proposal.genomes - 0.5) ** 2, axis=(1, 2))
        fitness = jnp.where(proposal.genomes[:, 0, 0] < -1, -jnp.inf, fitness)
        state = algorithm.tell(ENCODING, state, proposal, fitness, jax.random.fold_in(key, 99))
        return state, algorithm.nominate(ENCODING, state, proposal.genomes[fitness.argmax()])

    def search():
        return jax.lax.scan(generation, algorithm.init(ENCODING, KEY), jax.random.split(KEY, 100))

    distances = np.sum((np.asarray(jax.jit(search)()[1]) - 0.5) ** 2, axis=(1, 2))
    assert np.isfinite(distances).all() and distances[20:].min() < 0.1


def test_the_adapter_takes_the_librarys_own_steps():
    algorithm = Evosax(name="SimpleES", sigma=1.0, options={"c_std": 0.3})
    own = evosax.SimpleES(32, jnp.zeros(4))
    params = own.default_params.replace(c_std=0.3)

    @jax.jit
    def step_both(key):
        ours, theirs = algorithm.init(ENCODING, key), own.init(key, jnp.zeros(4), params)
        proposal = algorithm.ask(ENCODING, ours, key)
        solutions, theirs = own.ask(key, theirs, params)
        ours = algorithm.tell(ENCODING, ours, proposal, solutions[:, 0], key)
        theirs, _ = own.tell(key, solutions, -solutions[:, 0], theirs, params)
        return (proposal.genomes[:, 0] - ours.center, ours.state), (solutions, theirs)

    for ours, theirs in zip(*map(jax.tree.leaves, step_both(KEY)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"name": "PEPG"}, "name is not in evosax"),
        ({"name": "pgpe"}, "Did you mean PGPE"),
        ({"name": "LES"}, "pickle"),
        ({"name": "PGPE", "population_size": 7}, "even"),
        ({"name": "PGPE", "options": {"std_lrr": 1}}, "Did you mean std_lr"),
        ({"options": {"params_path": "weights.pkl"}}, "numbers"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(SettingError, match=words):
        Evosax(**settings).encoding(sane_jax.CartPole())
