import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sane_jax
from sane_jax import Box, Discrete, Grow, MultiDiscrete
from sane_jax.encodings.gated_units import GatedUnits
from sane_jax.operators import gaussians, stalling
from sane_jax.papers import benchmarks
from sane_jax.papers.study import Study
from sane_jax.policies.gated import GatedNetwork
from sane_jax.report.page import Page

KEY = jax.random.key(0)
CORNERS, XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
rank_weights, update_watch = jax.jit(gaussians.rank_weights), jax.jit(stalling.update)


class TruthTable(sane_jax.FitnessTask):
    answers: np.ndarray

    observation_space = Box([0, 0], [1, 1])
    action_space = Discrete(2)

    def score(self, network):
        return jnp.sum(network(CORNERS) == self.answers)


def test_it_grows_for_xor_which_no_single_unit_can_solve_and_not_for_or():
    for answers, grows in ((XOR, True), (CORNERS.max(axis=1), False)):
        result = sane_jax.train(Grow(), TruthTable(answers=answers, target=4.0), runs=10)
        assert result.solved.all()
        for champion in map(result.champion, range(10)):
            assert (champion.encoding.neurons_in(champion.genome) > 0) == grows
        assert ("h0 = tanh(" in champion.encoding.describe(champion.genome)) == grows


@pytest.mark.showcase
def test_the_quick_reproduction_beats_the_two_pole_record(tmp_path):
    study = Study(tmp_path, Page(benchmarks.TITLE), quick=True)
    benchmarks.reproduce(study)
    [line] = [line for line in study.findings if line.startswith("  grow")]
    assert "4 of 4 solved" in line and "585: better than published" in line
    assert "data:image/gif" in study.page.save(tmp_path).read_text()


@pytest.mark.parametrize(
    ("space", "choose"),
    [
        (Box([-2, -2], [2, 2]), lambda y: 2 * np.tanh(y)),
        (Discrete(2), lambda y: y[0] > 0),
        (MultiDiscrete([3, 2]), lambda y: [np.argmax([y[0], 0, y[1]]), y[2] > 0]),
    ],
)
@pytest.mark.parametrize("neurons", [0, 2])
def test_the_network_follows_its_formula(space, choose, neurons):
    normalizer = sane_jax.Normalizer(scale=np.full(3, 0.5), offset=np.ones(3))
    network = GatedNetwork(action_space=space, normalizer=normalizer)
    encoding, random = GatedUnits.of(network, neurons), np.random.default_rng(0)
    weights = encoding.decode(random.normal(size=(encoding.parts, 5)))
    act, memory = jax.jit(network.act), network.reset(weights)
    outputs, gates = np.zeros(network.outputs), np.zeros(neurons)
    for observation in random.normal(-2, 2, (20, 3)):
        x = [*(0.5 * observation + 1), 1]
        gates = [np.tanh(unit @ [*x, own]) for unit, own in zip(weights.gates, gates, strict=True)]
        units = weights.direct + np.tensordot(gates, weights.gated, 1)
        outputs = [unit @ [*x, np.tanh(own)] for unit, own in zip(units, outputs, strict=True)]
        action, memory = act(weights, memory, observation, KEY)
        np.testing.assert_allclose(action, choose(outputs), atol=1e-3)


@given(st.lists(st.sampled_from([-np.inf, -1, 0, 2]), min_size=10, max_size=10), st.integers(4, 10))
def test_rank_weights_are_those_of_cma_es_with_ties_averaged(scores, size):
    played = np.arange(10) < size
    fitness = np.where(played, scores, -np.inf)
    raw, ranked = np.log((size + 1) / 2 / np.arange(1, size + 1)), np.sort(fitness[:size])[::-1]
    for found, side in zip(rank_weights(fitness, played), (raw, -raw), strict=True):
        side = np.maximum(side, 0) / np.maximum(side, 0).sum()
        expected = [side[ranked == score].mean() for score in fitness[:size]]
        np.testing.assert_allclose(found, expected + [0] * (10 - size), atol=1e-6)


def test_a_gaussian_learns_the_shape_of_a_narrow_valley():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    squeeze = rotation * [1, 10, 30, 100]

    def generation(species, key):
        drawn = gaussians.draw(key, species, 4)
        fitness = -jnp.sum((drawn.around(species.mean)[:, 0] @ squeeze) ** 2, axis=1)
        weights = gaussians.rank_weights(fitness, np.ones(8, bool))
        return gaussians.adapt(species, drawn, *weights, 1.0, 1), None

    first = gaussians.Gaussians(jnp.ones((1, 4)), jnp.eye(4)[None])
    last, _ = jax.lax.scan(generation, first, jax.random.split(KEY, 400))
    assert np.abs(last.mean).max() < 1e-3
    assert np.linalg.cond(squeeze.T @ last.factor[0]) < 10


@pytest.mark.parametrize(
    ("curve", "first_stall"),
    [
        (lambda age: age, None),
        (lambda age: 1e-6 * age - 1, None),
        (lambda age: -200, 20),
        (lambda age: min(age, 10), 30),
        (lambda age: np.nan, 10),
        (lambda age: np.nan if age % 2 else age, None),
    ],
)
def test_only_a_lack_of_progress_is_a_stall(curve, first_stall):
    watch, stalls = stalling.Watch.new(), []
    for age in range(1, 1_000):
        watch, stalled = update_watch(watch, np.float32(curve(age)), np.float32(curve(0)), 10.0)
        stalls += [age] * bool(stalled)
    assert min(stalls, default=None) == first_stall


@pytest.mark.parametrize("fitness", [3.0, -np.inf])
def test_stalls_are_answered_in_turn_up_to_the_limit_on_neurons(fitness):
    algorithm = Grow(hidden_units=1, population_size=7, patience=1)
    encoding = algorithm.encoding(sane_jax.CartPole())

    def generation(state, key):
        proposal = algorithm.ask(encoding, state, key)
        scores = jnp.where(proposal.starts > 0, fitness, -jnp.inf)
        seen = (state.stalls, state.attempt.neurons, proposal.starts, proposal.genomes)
        return algorithm.tell(encoding, state, proposal, scores, key), seen

    _, seen = jax.lax.scan(generation, algorithm.init(encoding, KEY), jax.random.split(KEY, 30))
    stalls, neurons, starts, genomes = map(np.array, seen)
    firsts = np.searchsorted(stalls, range(7))
    assert neurons[firsts].tolist() == [0, 0, 1, 0, 0, 1, 0]
    assert (starts[firsts, 0] > 2).tolist() == [0, 0, 0, 1, 0, 0, 1]
    assert ((starts > 0).sum(axis=1) == 7 + 2 * neurons).all()
    assert np.isfinite(genomes).all() and not genomes[neurons == 0, :, 1:].any()
