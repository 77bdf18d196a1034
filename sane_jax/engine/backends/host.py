"""Playing episodes whose simulator is stepped by Python. The policy and the search stay in JAX."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sane_jax import trees
from sane_jax.engine.afresh import jit_afresh
from sane_jax.engine.jobs import Amend, Batch, Job, JobState, Outcomes, Record, Update
from sane_jax.engine.player import Choice, Player
from sane_jax.engine.tracing import TracedJob, conclude, propose
from sane_jax.protocols.task import Episode, Simulator

_LANES: Any = Player(None, None, 0, 0, 0, 0)  # type: ignore[arg-type]


class HostRunner:
    """Does one job at a time, with as many episodes under way as the task has `copies`."""

    # A card would add a round trip to every step.
    device, path = "cpu", "host"

    def __init__(self, job: TracedJob) -> None:
        self._job, self._lanes = job, min(job.shapes.job.task.copies, job.shapes.slots)  # type: ignore[attr-defined]
        jit = functools.partial(jit_afresh, device=jax.local_devices(backend="cpu")[0])
        self._begin_run = jit(lambda job: job.begin())
        self._propose, self._conclude = jit(propose), jit(conclude)
        self._begin, self._advance, self._judge = map(jit, (_begin, _advance, _judge))

    def wait(self) -> None:
        """Its few small functions compile when they are first called."""

    def drive(self, jobs: Job, amend: Amend | None = None) -> Iterator[Update]:
        for position in np.arange(trees.length(jobs))[:, None]:
            job = self._job.with_fields(trees.take(jobs, position[0]))
            run = self._begin_run(job)
            if amend:
                run = trees.take(amend(position, trees.stack_on_host([run])), 0)
            for after, active, records in self._generations(job, run):
                rows = position.repeat(trees.length(records))
                runs = trees.stack_on_host([after])
                yield Update(position, runs, np.array([active]), rows, records)

    def _generations(self, job: Job, run: JobState) -> Iterator[tuple[JobState, bool, Record]]:
        records = trees.zeros(self._job.record, (0,), np)
        simulators: list[Simulator] = []
        with contextlib.ExitStack() as open_simulators:
            while True:
                batch = self._propose(job, run)
                longest = int(np.max(np.asarray(batch.step_limits)))
                yield run, longest > 0, records
                if not longest:
                    return
                while len(simulators) < self._lanes:
                    simulators.append(job.task.simulator(longest))  # type: ignore[attr-defined]
                    open_simulators.callback(simulators[-1].close)
                run, record = self._conclude(job, run, batch, self._play(job, batch, simulators))
                records = trees.stack_on_host([record])

    def _play(self, job: Job, batch: Batch, simulators: Sequence[Simulator]) -> Outcomes:
        outcomes = trees.zeros(self._job.shapes.outcomes, (), np)
        queue = np.flatnonzero(np.asarray(batch.step_limits) > 0)
        for first in range(0, len(queue), self._lanes):
            index = queue[first : first + self._lanes]
            played = self._play_together(job, batch, index, simulators)
            for column, values in zip(*map(jax.tree.leaves, (outcomes, played)), strict=True):
                column[index] = np.asarray(values)[: len(index)]
            decided = outcomes.succeeded & np.asarray(batch.decisive)
            if decided.any():
                outcomes.counted[decided.argmax() + 1 :] = False
                break
        return outcomes

    def _play_together(
        self,
        job: Job,
        batch: Batch,
        index: Int[np.ndarray, " some"],
        simulators: Sequence[Simulator],
    ) -> Outcomes:
        lanes, real = len(simulators), jnp.result_type(float)
        # Every copy that is given the same key gets the same start.
        seeds = np.asarray(batch.keys)[index].sum(axis=1, dtype=np.int64) % 2**31
        steps_left = np.zeros(lanes, int)
        steps_left[: len(index)] = np.asarray(batch.step_limits)[index]
        starts = [each.reset(int(seed)) for each, seed in zip(simulators, seeds, strict=False)]
        observations = np.resize(np.array(starts, real), (lanes, len(starts[0])))
        players, episodes, choices = self._begin(job, batch, np.resize(index, lanes), observations)

        while (running := steps_left > 0).any():
            actions = np.array(choices.action)
            # New arrays each time, since JAX may still be reading the last ones.
            observations = observations.copy()
            rewards, terminated = np.zeros(lanes, real), np.zeros(lanes, bool)
            for lane in np.flatnonzero(running).tolist():
                answer = simulators[lane].step(actions[lane])
                observations[lane], rewards[lane], terminated[lane], cut_short = answer
                steps_left[lane] = 0 if answer[2] or cut_short else steps_left[lane] - 1
            episodes, choices = self._advance(
                players, episodes, choices, running, observations, rewards, terminated
            )
        return self._judge(players, episodes)


def _begin(
    job: Job, batch: Batch, index: Int[Array, " lanes"], observations: Float[Array, "lanes inputs"]
) -> tuple[Player, Episode, Choice]:
    genomes = trees.take(batch.genomes, batch.genome_index[index])
    slots = trees.take((batch.keys, batch.step_limits, batch.learning), index)
    parameters = jax.vmap(job.encoding.decode)(genomes)
    players = Player(job.task, batch.policy, parameters, *slots)
    episodes = jax.vmap(Player.begin, [_LANES])(players)._replace(state=observations)
    return players, episodes, jax.vmap(Player.choose, [_LANES, 0])(players, episodes)


def _advance(players: Player, *lanes: Any) -> tuple[Episode, Choice]:
    def advance(
        player: Player, episode: Episode, choice: Choice, running: Bool[Array, ""], *answer: Any
    ) -> tuple[Episode, Choice]:
        episode = trees.select(running, player.absorb(episode, choice, *answer)[0], episode)
        return episode, player.choose(episode)

    return jax.vmap(advance, [_LANES, *[0] * len(lanes)])(players, *lanes)


def _judge(players: Player, episodes: Episode) -> Outcomes:
    judgements = jax.vmap(Player.judge, [_LANES, 0])(players, episodes)
    return Outcomes.of(jnp.ones_like(episodes.terminated), episodes, judgements)
