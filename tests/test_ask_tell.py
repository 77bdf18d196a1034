import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sane_jax
from sane_jax import (
    CCGA,
    ES,
    GA,
    GENITOR,
    SANE,
    AskTell,
    Box,
    Discrete,
    MultiDiscrete,
    SettingError,
)
from sane_jax.algorithms.es import utilities
from sane_jax.protocols.policy import PolicyFunction

UNIT = Box([-1], [1])


def search_for(search, score, generations):
    """Scores each generation in one batch, as a user with a vectorized evaluator would."""

    @jax.jit
    def scores(encoding, genomes):
        def one(genome):
            return score(
                PolicyFunction(encoding.policy, encoding.decode(genome), jax.random.key(0))
            )

        return jax.vmap(one)(genomes)

    for _ in range(generations):
        candidates = search.ask()
        search.tell(scores(candidates[0].encoding, np.stack([each.genome for each in candidates])))
    return search.champion()


MEMORY = {"recurrent": True, "hidden_units": 2, "weight_range": 6.0}


@pytest.mark.parametrize(
    "algorithm",
    [
        SANE(neurons="real", **MEMORY),
        GA(neurons="bits", **MEMORY),
        CCGA(inner=GA(population_size=50, neurons="real", **MEMORY)),
        ES(recurrent=True, hidden_units=2),
    ],
    ids=lambda algorithm: type(algorithm).__name__,
)
def test_recurrent_networks_learn_to_recall_a_cue(algorithm):
    def score(network):
        low, high = (network.sequence([[cue], [0], [0]])[-1, 0] for cue in (-1, 1))
        return high - low  # exactly 0 without memory

    champion = search_for(AskTell(algorithm, UNIT, UNIT), score, 25)
    recalled = []
    for cue in (-1, 1):
        champion.reset()
        recalled.append([float(champion([each])[0]) for each in (cue, 0, 0)][-1])
    assert recalled[1] - recalled[0] > 1


def test_labels_reach_every_input_and_output_of_a_wide_network():
    search = AskTell(GA(), Box(np.zeros(300), 1), MultiDiscrete([100, 100]))
    weights = [candidate.parameters for candidate in search.ask()]
    incoming, outgoing = (np.concatenate(each).any(axis=0) for each in zip(*weights, strict=True))
    assert incoming.shape == (301,) and incoming.all()
    assert outgoing.shape == (200,) and outgoing.all()


def test_asking_twice_changes_nothing_and_bad_scores_lose_nothing():
    search = AskTell(ES(recurrent=True, hidden_units=2), UNIT, UNIT)
    with pytest.raises(sane_jax.SaneJaxError, match="Call ask"):
        search.tell(np.zeros(32))
    first, second = search.ask(), search.ask()
    np.testing.assert_array_equal(first[5].genome, second[5].genome)
    with pytest.raises(SettingError, match="each of 32 candidates"):
        search.tell([1.0])
    with pytest.raises(sane_jax.SaneJaxError, match="no champion"):
        search.champion()
    search.tell([np.nan, np.inf, -3.0, *[-5.0] * 29])
    assert (search.generations, search.best_fitness) == (1, -3.0)
    np.testing.assert_array_equal(search.champion().genome, first[2].genome)
    assert np.isfinite(search.state.mean).all()
    with pytest.raises(SettingError, match=r"observation must have the shape \(1,\)"):
        search.champion()([0.0, 0.0])


@pytest.mark.parametrize(
    "algorithm", [ES(hidden_units=2), GENITOR(population_size=10, mutation_range=0.5)]
)
def test_the_champion_keeps_up_when_scores_are_relative_or_huge(algorithm):
    def distance(candidate):
        return float(np.abs(candidate.genome - 2).mean())

    search = AskTell(algorithm, UNIT, UNIT)
    for generation in range(60 if isinstance(algorithm, ES) else 300):
        distances = np.array(list(map(distance, search.ask())))
        wins = (distances[:, None] < distances).sum(axis=1)
        search.tell(wins if len(wins) > 1 else 1e9 - distances)
        if not generation:
            first = distance(search.champion())
    assert distance(search.champion()) < 0.7 * first
    assert distance(search.best()) == (first if len(wins) > 1 else distance(search.champion()))


def test_the_champion_is_the_best_of_the_latest_quarter():
    search, genomes = AskTell(ES(hidden_units=2), UNIT, UNIT), []
    tops = [9, 1, 2, 2, 7, 3, 3, 1, 5, 4, 4, 0]
    for generation, top in enumerate(tops, 1):
        genomes.append(search.ask()[0].genome)
        search.tell([top, *[-1] * 31])
        recent = range(3 * generation // 4, generation)
        expected = max(recent, key=lambda index: (tops[index], index))
        np.testing.assert_array_equal(search.champion().genome, genomes[expected])


def test_a_learner_is_refused():
    with pytest.raises(SettingError, match="learns during its episodes"):
        AskTell(sane_jax.QLearning(), sane_jax.CartPole().observation_space, Discrete(2))


def test_es_takes_the_natural_gradient_step():
    """The plain gradient of the log density, times the inverse of its Fisher matrix."""
    search = AskTell(
        ES(recurrent=True, hidden_units=2, sigma=0.5, sigma_learning_rate=0.3), UNIT, UNIT
    )
    mean, log_sigma, _ = search.state
    samples = np.stack([each.genome for each in search.ask()])
    fitness = np.random.default_rng(0).normal(size=32)
    search.tell(fitness)

    rank = (-fitness).argsort().argsort() + 1
    weights = np.maximum(0, np.log(17 / rank))
    weights = weights / weights.sum() - 1 / 32

    def objective(mean, log_sigma):
        densities = jax.scipy.stats.norm.logpdf(samples, mean[None], jnp.exp(log_sigma)[None])
        return densities.sum(axis=(1, 2)) @ weights

    by_mean, by_log_sigma = jax.jit(jax.grad(objective, (0, 1)))(mean, log_sigma)
    np.testing.assert_allclose(search.state.mean, mean + 0.5**2 * by_mean, atol=1e-5)
    np.testing.assert_allclose(
        search.state.log_sigma, log_sigma + 0.3 * by_log_sigma / 2, atol=1e-5
    )


def test_es_with_adam_finds_a_quadratic_minimum():
    search = AskTell(ES(hidden_units=2, optimizer="adam"), UNIT, UNIT)
    for _ in range(150):
        search.tell([-np.sum((each.genome - 2) ** 2) for each in search.ask()])
    np.testing.assert_allclose(search.state.mean, 2, atol=0.15)


@given(st.lists(st.sampled_from([-np.inf, -200.0, -1.0, 0.0, 3.5]), min_size=8, max_size=8))
def test_utilities_follow_rank_and_ties_share(fitness):
    fitness = np.array(fitness, np.float32)
    utility = np.asarray(jax.jit(utilities)(fitness))
    assert abs(utility.sum()) < 1e-6
    assert (utility[:, None] >= utility - 1e-6)[fitness[:, None] >= fitness].all()


@given(st.lists(st.floats(-1e6, 1e6), min_size=5, max_size=5))
def test_every_output_stands_for_a_legal_action(outputs):
    outputs = np.array(outputs).round(3).astype(np.float32)
    expected = [outputs[:2].argmax(), outputs[2:].argmax()]
    assert MultiDiscrete([2, 3]).choose(outputs).tolist() == expected
    box = Box([0.1, -3, 0, 5, -1e-3], [0.3, 7, 1, 6, 0])
    action = np.asarray(box.choose(outputs))
    assert (action >= np.float32(box.low)).all() and (action <= np.float32(box.high)).all()
