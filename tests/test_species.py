"""CCGA's teams, its seeding, and the birth and death of species."""

import jax
import numpy as np
import pytest

from sane_jax import CCGA, GA, SAMUEL, CartPole, Foraging, SettingError, trees
from sane_jax.operators.speciation import Census
from sane_jax.papers.ccga import behaviour_classes
from sane_jax.protocols.task import FAST_KEYS

KEY = jax.random.key(0, impl=FAST_KEYS)
SIZE, PLACES = 4, 4


class Unchanging(SAMUEL):
    """Spares compiling the operators, which have tests of their own."""

    def tell(self, encoding, state, *_):
        return state._replace(reached_limit=np.True_)


NEURONS = GA(population_size=SIZE, hidden_units=PLACES)
RULES = Unchanging(population_size=SIZE, max_rules=12)


def present(teams):
    """Which blocks of each team are not all zeros."""
    leaves = (np.reshape(leaf, (*leaf.shape[:2], -1)).any(-1) for leaf in jax.tree.leaves(teams))
    return np.any(list(leaves), axis=0)


@pytest.mark.parametrize(("inner", "task"), [(NEURONS, CartPole()), (RULES, Foraging())])
def test_a_stall_drops_idle_species_and_adds_a_random_one(inner, task):
    ccga = CCGA(inner=inner, birth_and_death=True, initial_species=3, patience=2)
    encoding = ccga.encoding(task)
    ask, tell = jax.jit(ccga.ask), jax.jit(ccga.tell)
    state, history = jax.jit(ccga.init)(encoding, KEY), []
    for generation in range(5):
        key = jax.random.fold_in(KEY, generation)
        proposal = ask(encoding, state, key)
        played, blocks = np.asarray(proposal.starts) > 0, present(proposal.genomes)
        history.append(jax.device_get((state, played, blocks, proposal.genomes)))
        # Only the species in place 2 does any good.
        fitness = np.float32(np.where(played, 1 + 9 * blocks[:, 2], -np.inf))
        state = tell(encoding, state, proposal, fitness, key)

    for before, played, blocks, _ in history[:3]:
        assert before.census.alive.tolist() == [True, True, True, False]
        assert played.tolist() == [True] * 3 * SIZE + [False] * (SIZE + PLACES + 1)
        assert (blocks[played] == before.census.alive).all()
    _, played, blocks, _ = history[3]
    audit = [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 0], [1, 1, 1, 0]]
    assert blocks[-5:][played[-5:]].tolist() == audit

    renewed, played, blocks, teams = history[4]
    assert renewed.census.alive.tolist() == [True, False, True, False]
    assert blocks[played].tolist() == [[1, 0, 1, 0]] * SIZE + [[0, 0, 1, 0]] * SIZE
    remark = ccga.remarks(trees.take(renewed, None))[0]
    assert remark == "Species: 1 born, 2 died and 2 alive."
    if inner is RULES:
        first = behaviour_classes(trees.take(history[0][3].rules, 0)).sum(axis=-1)
        assert first[:, :2].tolist() == [[8, 0], [0, 2], [0, 0]]
        newborn = trees.take(teams.rules, np.s_[:SIZE, 0])
        assert len(np.unique(newborn.intervals.low, axis=0)) == SIZE and not newborn.age.any()
        assert "limit of 12 rules" in ccga.remarks(trees.take(state, None))[1]


@pytest.mark.parametrize("neurons", ["bits", "real"])
def test_a_missing_neuron_has_no_effect(neurons):
    encoding = NEURONS.replace(neurons=neurons).encoding(CartPole())
    shape = jax.eval_shape(lambda: encoding.sample(KEY, 1)[0])
    blank = np.zeros(shape.shape, shape.dtype)
    assert not jax.jit(encoding.decode)(blank).outgoing.any()


def test_the_last_species_lives_and_a_full_house_has_no_birth():
    full = Census.of(np.ones(3, bool))
    census, born = full.renewed(np.float32(5), np.float32([7, 6, 8]), 0.01)
    assert (census.alive.tolist(), born.tolist()) == ([True, True, False], [True, False, False])
    census, born = full.renewed(np.float32(-5), np.float32([-7, -6, -8]), 0.01)
    assert census.alive.all() and not born.any() and census.deaths == 0


@pytest.mark.parametrize(
    ("ccga", "message"),
    [
        (CCGA(species=3), "species must divide"),
        (CCGA(initial_species=9), "initial_species must be at most the 8"),
        (CCGA(inner=RULES, species=1), "species must be at least 2, one for each file"),
        (CCGA(inner=SAMUEL(max_rules=7)), "max_rules must hold the 8 seed rules"),
    ],
)
def test_species_that_do_not_fit_are_refused(ccga, message):
    with pytest.raises(SettingError, match=message):
        ccga.encoding(Foraging())
