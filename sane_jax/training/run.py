"""What is kept of a run: its state between two generations, and a row of history for each."""

from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int, UInt32

from sane_jax.normalizer import Normalizer
from sane_jax.protocols.algorithm import Genome, SearchState
from sane_jax.training.scores import Score


class Run(NamedTuple):
    """All there is to know about a run between two generations."""

    search: SearchState
    normalizer: Normalizer | None  # of the observations that its networks see
    generations: Int[Array, ""]
    episodes: Int[Array, ""]
    nan_episodes: Int[Array, ""]
    best_fitness: Float[Array, ""]
    baseline: Float[Array, ""]  # the method is told fitness less this

    # The goal alone changes the rest.
    goal: Any  # its own state
    solved: Bool[Array, ""]
    champion: Genome
    champion_score: Float[Array, ""]  # -inf while there is no champion
    champion_rest: Float[Array, ""]
    champion_episode: UInt32[Array, " 2"]  # the key of the episode that earned its place
    validated: Bool[Array, ""]  # whether the champion was picked on the validation starts

    @property
    def to_beat(self) -> Score:
        return Score(self.champion_score, self.champion_rest)

    def with_champion(self, genome: Genome, score: Score, key: UInt32[Array, " 2"]) -> "Run":
        return self._replace(
            champion=genome,
            champion_score=score.value,
            champion_rest=score.rest,
            champion_episode=key,
        )


class Generation(NamedTuple):
    """A row of a run's history."""

    generation: Int[Array, ""]
    episodes: Int[Array, ""]  # so far
    steps: Float[Array, ""]  # in this generation
    best_fitness: Float[Array, ""]
    mean_fitness: Float[Array, ""]
    diversity: Float[Array, ""]
