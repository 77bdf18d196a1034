"""CMA on standard functions, against pycma."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sane_jax
from sane_jax import CMA

SIZE, TARGET = 8, 1e-5
SCALES = 10 ** (4 * np.arange(SIZE) / (SIZE - 1))
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0]
FUNCTIONS = {
    "sphere": lambda x: (x**2).sum(),
    "ellipsoid": lambda x: (SCALES * x**2).sum(),
    "rotated ellipsoid": lambda x: (SCALES * (ROTATION @ x) ** 2).sum(),
    "rosenbrock": lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
}
ENCODING = sane_jax.Raveled(policy=sane_jax.Linear(), initial=np.full(SIZE, -0.125, np.float32))


def search(algorithm, function, generations):
    """For five seeds and each generation: the least value, the evaluations and the restarts."""

    def generation(state, key):
        ask_key, tell_key = jax.random.split(key)
        proposal = algorithm.ask(ENCODING, state, ask_key)
        played = proposal.starts > 0
        values = jnp.where(played, jax.vmap(function)(proposal.genomes[:, 0]), jnp.inf)
        state = algorithm.tell(ENCODING, state, proposal, -values, tell_key)
        return state, (values.min(), played.sum(), state.restarts)

    def run(key):
        keys = jax.random.split(key, generations)
        return jax.lax.scan(generation, algorithm.init(ENCODING, key), keys)[1]

    keys = jax.random.split(jax.random.key(0, impl="philox4x32"), 5)
    return jax.device_get(jax.jit(lambda keys: jax.lax.map(run, keys))(keys))


@pytest.mark.filterwarnings("ignore:.*matplotlib")
@pytest.mark.parametrize(
    ("name", "separable"),
    [("sphere", False), ("rotated ellipsoid", False), ("rosenbrock", False), ("ellipsoid", True)],
)
def test_it_needs_about_as_many_evaluations_as_pycma(name, separable):
    cma, function = pytest.importorskip("cma"), FUNCTIONS[name]

    def theirs(seed):
        options = {"seed": seed, "ftarget": TARGET, "verbose": -9, "CMA_diagonal": separable}
        strategy = cma.CMAEvolutionStrategy(np.full(SIZE, -1.0), 1.0, options)
        return strategy.optimize(function).result.evaluations

    values, evaluations, _ = search(CMA(sigma=1.0, separable=separable, doublings=0), function, 800)
    reached = np.minimum.accumulate(values, axis=1) <= TARGET
    ours = np.where(reached[:, -1], (evaluations * ~reached).sum(axis=1), np.inf)
    assert np.median(ours) < 1.3 * np.median([theirs(seed) for seed in (1, 2, 3)])


def test_restarts_double_the_population_and_escape_local_optima():
    def rastrigin(x):
        return jnp.sum(x**2 + 10 - 10 * jnp.cos(2 * jnp.pi * x))

    values, evaluations, restarts = search(CMA(sigma=2.0, doublings=4), rastrigin, 1_500)

    assert (evaluations[:, 1:] == 10 << np.minimum(restarts[:, :-1], 4)).all()
    first_attempt = np.min(values, axis=1, where=restarts == 0, initial=np.inf)
    assert np.median(first_attempt) > 3 and np.median(values.min(axis=1)) < 1.1


def test_a_search_outlasts_plateaus_and_scores_that_are_not_finite():
    def rugged(x):
        return jnp.where(x[0] > 0, jnp.inf, jnp.floor(jnp.sum((x + 2) ** 2)))

    values, _, _ = search(CMA(doublings=0), rugged, 800)
    assert (values[:, 400:].min(axis=1) == 0).all()


def test_many_weights_are_searched_in_linear_memory():
    weights = sane_jax.Raveled(policy=sane_jax.Linear(), initial=np.zeros(10_000, np.float32))
    state = jax.eval_shape(lambda: CMA().init(weights, jax.random.key(0)))
    assert max(leaf.size for leaf in jax.tree.leaves(state)) == 10_000
