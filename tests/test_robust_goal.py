import jax
import numpy as np
import pytest

import sane_jax
from sane_jax.engine.jobs import Outcomes
from sane_jax.training.assessment import Assessment

TRIALS, STARTS, SIZE = 2, 3, 4
propose = jax.jit(lambda job, run: job.propose(run))
conclude = jax.jit(lambda job, *arguments: job.conclude(*arguments)[0])


@pytest.fixture(scope="module")
def search():
    algorithm = sane_jax.GA(population_size=SIZE, hidden_units=1, neurons="real", mutation_rate=1)
    settings = {"goal": "robust", "starts": STARTS, "validation_starts": TRIALS}
    return sane_jax.Experiment(algorithm=algorithm, task=sane_jax.CartPole(), **settings).search


def generations(search, validation_scores):
    """Each batch and the run after it. Genome 3 always trains best, and ever better."""
    run = jax.jit(type(search).begin)(search)
    for number, score in enumerate(validation_scores):
        batch = propose(search, run)
        trained = 1_000 * (number + 1) + np.arange(SIZE * STARTS)
        fitness = np.float32([score] * TRIALS + [*trained])
        steps = np.ones(len(fitness), np.int32)
        outcomes = Outcomes(
            batch.step_limits > 0,
            fitness,
            fitness >= 9,
            steps,
            fitness,
            (),
            0.0 * steps,
            0.0 * steps,
            {},
        )
        run = conclude(search, run, batch, outcomes)
        yield jax.device_get((batch, run))


def test_training_validation_and_test_starts_never_meet(search):
    batches = [batch for batch, _ in generations(search, [0] * 3)]
    for batch in batches:
        np.testing.assert_array_equal(batch.keys[:TRIALS], batches[0].keys[:TRIALS])
        by_genome = batch.keys[TRIALS:].reshape(SIZE, STARTS, 2)
        assert (by_genome == by_genome[0]).all()
    fields = {name: getattr(search, name) for name in ("task", "encoding", "seed", "max_steps")}
    test = propose(Assessment(genome=batches[0].genomes[0], **fields), False)
    keys = np.concatenate([*(batch.keys for batch in batches), test.keys])
    assert len(np.unique(keys, axis=0)) == TRIALS + 3 * STARTS + 100


def test_the_champion_is_the_best_validated_candidate(search):
    batches, runs = zip(*generations(search, [0, 5, 9, 7, -np.inf, 9]), strict=True)
    assert [run.champion_score for run in runs[1:]] == [5, 9, 9, 9, 9]
    assert [run.solved for run in runs] == [False, False, True, True, True, True]
    # A candidate is tried a generation later, and the later of two equals wins.
    for run, source in zip(runs, [0, 0, 1, 1, 1, 4], strict=True):
        np.testing.assert_array_equal(run.champion, batches[source].genomes[3])
    assert runs[-1].episodes == 6 * SIZE * STARTS + 5 * TRIALS
    assert runs[-1].best_fitness == 6_010


def test_sane_generalizes_to_three_quarters_of_starts():
    result = sane_jax.train(sane_jax.SANE(), sane_jax.CartPole(), goal="robust", runs=8)
    assert result.generalization.mean() >= 0.75
    assert (result.episodes <= 200_000).all()
