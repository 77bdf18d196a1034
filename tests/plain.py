"""Training with no engine: one episode at a time, in order, with ordinary arrays."""

import jax
import numpy as np

from sane_jax import trees
from sane_jax.engine.jobs import Outcomes
from sane_jax.engine.player import Player


@jax.jit
def play(task, encoding, genome, key_data, step_limit, learning=False):
    player = Player(task, encoding.policy, encoding.decode(genome), key_data, step_limit, learning)
    episode = jax.lax.while_loop(
        player.is_running, lambda episode: player.transition(episode)[0], player.begin()
    )
    return episode, player.judge(episode)


_begin = jax.jit(lambda search: search.begin())
_propose = jax.jit(lambda search, run: search.propose(run))
_conclude = jax.jit(lambda search, *rest: search.conclude(*rest))


def train(experiment):
    """The first seed's final state, and its history."""
    search = experiment.search
    run, history = _begin(search), []
    while True:
        batch = jax.device_get(_propose(search, run))
        if not batch.step_limits.any():
            return run, history
        rows, decided = [], False
        for slot, index in enumerate(batch.genome_index):
            limit = batch.step_limits[slot] * np.int32(not decided)
            genome = trees.take(batch.genomes, index)
            episode, verdict = jax.device_get(
                play(
                    search.task,
                    search.encoding,
                    genome,
                    batch.keys[slot],
                    limit,
                    batch.learning[slot],
                )
            )
            verdict = verdict._replace(succeeded=verdict.succeeded & (limit > 0))
            decided |= verdict.succeeded & batch.decisive[slot]
            rows.append(Outcomes.of(limit > 0, episode, verdict))
        run, record = _conclude(search, run, batch, trees.stack_on_host(rows))
        history.append(record)


def same(first, second):
    return all(
        jax.tree.leaves(
            jax.tree.map(lambda a, b: np.array_equal(a, b, equal_nan=True), first, second)
        )
    )
