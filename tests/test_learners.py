"""GENITOR and the temporal-difference learners, against plain statements of their rules."""

import itertools
import math
from bisect import bisect_right

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sane_jax
from sane_jax import trees
from sane_jax.algorithms.genitor import Member, Pool
from sane_jax.learners.boxes import BOXES, QValues, box_of
from sane_jax.protocols.policy import Transition

TASK = sane_jax.CartPole()
KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 4_000)
HERE, THERE = np.float32([0.1, 0.2, 0.01, 0.3]), np.float32([1.0, -0.7, -0.05, 1.0])


def step(observation, action, next_observation, failed=False):
    return Transition(observation, jnp.int32(action), 1.0, jnp.array(failed), next_observation)


def fresh(algorithm):
    policy = algorithm.encoding(TASK).policy
    return policy, policy.first_weights(KEY)


def share_right(policy, memory, observation=HERE):
    return jax.vmap(lambda key: policy.act(None, memory, observation, key)[0])(KEYS).mean()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_each_box_is_one_combination_of_ranges():
    states = list(
        itertools.product(
            (-2, 0, 2), (-1, 0, 1), (-7, -3, -0.5, 0.5, 3, 7), (-55, 0, 55)
        )
    )  # fmt: skip
    observations = np.float32(states) * np.float32([1, 1, math.pi / 180, math.pi / 180])
    assert jax.vmap(box_of)(observations).tolist() == list(range(162))


def test_a_centered_pole_is_in_the_box_above_zero():
    assert box_of(np.zeros(4, np.float32)) == box_of(np.float32([0, 0, 0.001, 0]))


def test_ahc1_follows_a_worked_episode():
    policy, weights = fresh(sane_jax.AHC1())
    here, there = int(box_of(HERE)), int(box_of(THERE))
    memory = policy.learn(weights, policy.reset(weights), step(HERE, 1, THERE))
    memory = policy.learn(weights, memory, step(THERE, 0, HERE, failed=True))
    # The failure's error of -1 meets traces of 0.05 * 0.9 and -0.05, and of 0.2 * 0.8 and 0.2.
    actor, critic = memory.weights
    assert actor[np.array([here, there])] == pytest.approx([-45, 50], rel=1e-5)
    assert critic[np.array([here, there])] == pytest.approx([-0.08, -0.1], rel=1e-5)
    assert np.count_nonzero(actor) == np.count_nonzero(critic) == 2

    # The next episode has no traces left, and an error of 0.95 * -0.1 + 0.08.
    memory = policy.learn(weights, policy.reset(memory.weights), step(HERE, 0, THERE))
    actor, critic = memory.weights
    assert actor[np.array([here, there])] == pytest.approx([-45 + 0.75, 50], rel=1e-5)
    assert critic[here] == pytest.approx(-0.08 - 0.0015, rel=1e-5)


def test_ahc1_pushes_right_by_the_logistic_of_its_weight():
    policy, weights = fresh(sane_jax.AHC1())
    memory = policy.reset(weights._replace(actor=jnp.ones(BOXES)))
    assert share_right(policy, memory) == pytest.approx(sigmoid(1), abs=0.025)


@pytest.mark.parametrize(("failed", "expected"), [(False, -0.339), (True, -0.6)])
def test_q_learning_follows_a_worked_step(failed, expected):
    policy, _ = fresh(sane_jax.QLearning(discount=0.95, learning_rate=0.2))
    here, there = int(box_of(HERE)), int(box_of(THERE))
    table = np.zeros((2, BOXES), np.float32)
    table[:, here], table[:, there] = (-0.3, -0.5), (0.3211, -0.4)
    memory = policy.learn(
        None, policy.reset(QValues(*jnp.array(table))), step(HERE, 1, THERE, failed)
    )
    table[1, here] = expected  # -0.5 + 0.2 * (0.95 * 0.3211 + 0.5), or -0.5 + 0.2 * (-1 + 0.5)
    np.testing.assert_allclose(memory.weights, table, atol=1e-4)


def test_q_learning_explores_on_even_steps_only():
    policy, zeros = fresh(sane_jax.QLearning(temperature=0.5))
    even = policy.reset(QValues(jnp.zeros(BOXES), jnp.full(BOXES, -0.5)))
    _, odd = policy.act(None, even, HERE, KEY)
    assert share_right(policy, even) == pytest.approx(sigmoid(-1), abs=0.025)
    assert share_right(policy, odd) == 0
    assert share_right(policy, odd._replace(weights=zeros)) == pytest.approx(0.5, abs=0.025)
    assert policy.act(None, odd, HERE, KEY)[1].exploring


@pytest.mark.parametrize(("action", "failed"), [(0, False), (1, False), (1, True)])
def test_ahc2_agrees_with_the_rule_weight_by_weight(action, failed):
    policy, weights = fresh(sane_jax.AHC2(weight_range=1.0))
    learned = policy.learn(weights, policy.reset(weights), step(HERE, action, THERE, failed))

    def inputs(observation):
        limits = np.array([2.4, 1.5, math.radians(12), 2.01])
        return [*((observation + limits) / (2 * limits)), 0.5]

    def forward(network, x):
        hidden = sigmoid(network.incoming @ x)
        return network.outgoing[:, 0] @ hidden + network.direct[:, 0] @ x, hidden

    actor, critic = jax.tree.map(lambda leaf: np.array(leaf, float), weights)
    x = inputs(HERE)
    (odds, z), (value, y) = forward(actor, x), forward(critic, x)
    error = (-1 if failed else 0.9 * forward(critic, inputs(THERE))[0]) - value
    for network, hidden, signal, rate, hidden_rate in (
        (actor, z, error * (action - sigmoid(odds)), 1.0, 0.2),
        (critic, y, error, 0.2, 0.05),
    ):
        for i in range(5):
            sign = math.copysign(1, network.outgoing[i, 0])
            for j in range(5):
                network.incoming[i, j] += (
                    hidden_rate * signal * hidden[i] * (1 - hidden[i]) * sign * x[j]
                )
            network.outgoing[i, 0] += rate * signal * hidden[i]
            network.direct[i, 0] += rate * signal * x[i]
    for ours, theirs in zip(jax.tree.leaves(learned), [*actor, *critic], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_genitor_draws_ranks_by_whitleys_formula():
    draws = np.random.default_rng(0).random((2, 20_000), np.float32)
    first, second = map(np.asarray, jax.vmap(sane_jax.GENITOR(population_size=5).parents)(*draws))

    def rank(u, b=1.9):
        return np.floor(5 * (b - np.sqrt(b * b - 4 * (b - 1) * u)) / (2 * (b - 1)))

    assert (first == rank(draws[0].astype(float))).all()
    assert (first != second).all()
    chances = np.bincount(rank(np.linspace(0, 1, 100_000, endpoint=False)).astype(int)) / 100_000
    redrawn = np.outer(chances / (1 - chances), chances) * (1 - np.eye(5))
    pairs = np.bincount(5 * first + second, minlength=25).reshape(5, 5) / len(first)
    np.testing.assert_allclose(pairs, redrawn, atol=0.008)


def children_of(first, second, chance):
    genitor = sane_jax.GENITOR(population_size=2, selection_bias=1.0)
    members = Member(jnp.float32([[first], [second]]), jnp.full(2, chance), jnp.float32([2, 1]))
    ask = jax.vmap(lambda key: genitor.ask(genitor.encoding(TASK), Pool(members, 2), key))
    genomes, (_, parent_fitness), *_ = ask(KEYS)
    return np.asarray(genomes[parent_fitness == 2, 0, 0])


def test_genitor_crosses_between_the_first_and_last_differences():
    second = np.zeros(35)
    second[10:14] = 1
    children = children_of(np.zeros(35), second, chance=0.75)
    crossed = np.isin(children, (0, 1)).all(axis=1)
    assert crossed.mean() == pytest.approx(0.75, abs=0.04)
    assert {tuple(child[10:14]) for child in children[crossed]} == {
        (0, 1, 1, 1),
        (0, 0, 1, 1),
        (0, 0, 0, 1),
    }


def test_genitor_mutates_every_weight_of_near_twins():
    second = np.zeros(35)
    second[[3, 30]] = 1
    children = children_of(np.zeros(35), second, chance=0.95)
    assert children.all()
    assert (children.min(), children.max()) == pytest.approx((-10, 10), abs=0.01)


SMALL = sane_jax.GENITOR(population_size=4)
_ask, _tell = jax.jit(SMALL.ask), jax.jit(SMALL.tell)


@given(st.lists(st.sampled_from([-math.inf, 0, 1, 2, 3, 4]), min_size=5, max_size=12))
def test_genitor_keeps_its_pool_as_a_sorted_list_would(scores):
    encoding = SMALL.encoding(TASK)
    state = SMALL.init(encoding, KEY)
    unevaluated, pool = np.asarray(state.members.genome).tolist(), []
    for key, score in zip(KEYS, scores, strict=False):
        proposal = _ask(encoding, state, key)
        genome, (chance, parent_score) = proposal.genomes[0].tolist(), map(float, proposal.plan)
        if unevaluated:
            unevaluated.remove(genome)
        else:
            chance = min(max(chance + (-0.1 if score > parent_score else 0.1), 0.05), 0.95)
        pool.insert(bisect_right([-each[2] for each in pool], -score), (genome, chance, score))
        del pool[4:]
        state = _tell(encoding, state, proposal, jnp.float32([score]), key)
    for ours, theirs in zip(state.members, zip(*pool, strict=True), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


class ThreeWays(sane_jax.CartPole):
    action_space = sane_jax.Discrete(3)


@pytest.mark.parametrize(
    ("algorithm", "task", "words"),
    [
        (sane_jax.AHC1(), sane_jax.CartPole(velocities=False), "four inputs"),
        (sane_jax.QLearning(), ThreeWays(), "two pushes"),
        (sane_jax.AHC2(), ThreeWays(), "exactly two actions"),
    ],
)
def test_a_task_that_does_not_fit_is_refused(algorithm, task, words):
    with pytest.raises(sane_jax.SettingError, match=f"algo .*{words}"):
        sane_jax.train(algorithm, task)


def test_genitor_draws_among_several_actions_by_softmax():
    network, odds = sane_jax.GENITOR().encoding(ThreeWays()).policy, np.float32([1, 2, 5])
    actions = jax.vmap(lambda key: network.draw(jnp.log(odds), key))(KEYS)
    np.testing.assert_allclose(np.bincount(actions) / len(KEYS), odds / 8, atol=0.025)


def test_a_learner_carries_its_lessons_on_and_is_tested_without_learning():
    result = sane_jax.train(sane_jax.AHC1(), TASK, runs=4, max_steps=2_000, max_episodes=2_000)
    assert result.solved.all()
    assert (result.episodes == result.generations).all()
    champion = result.champion(0)
    # An enormous rate would wreck the weights at once, if the test let it act.
    reckless = sane_jax.AHC1(actor_rate=1e9, critic_rate=1e3).encoding(TASK)
    twin = sane_jax.Controller(reckless, champion.genome, champion.seed)
    scores = sane_jax.evaluate([twin], TASK)
    assert scores.test_return[0] == pytest.approx(result.test_return[0])
    assert np.count_nonzero(trees.take(champion.genome, 0).actor) > 10
