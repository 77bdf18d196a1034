"""An algorithm searches the genomes that an encoding defines."""

import abc
from typing import Any, NamedTuple, Self, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sane_jax.component import Component
from sane_jax.normalizer import Normalizer
from sane_jax.protocols.policy import Memory, Parameters, Policy
from sane_jax.protocols.task import Task

ALL_STARTS = 2**30  # for Proposal.starts: however many the goal has

# Pytrees of arrays, shaped as their owner likes.
SearchState: TypeAlias = Any
Genome: TypeAlias = Any  # each leaf has a leading axis of parts (neurons, rules)
Genomes: TypeAlias = Any  # a Genome with one more leading axis


class Encoding(Component, abc.ABC):
    """How genomes are drawn and varied, and what policy they stand for."""

    policy: Policy
    parts: int

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, count: int) -> Genomes:
        """`count` random genomes."""

    @abc.abstractmethod
    def decode(self, genome: Genome) -> Parameters:
        """The policy's parameters."""

    def inherit(self, genome: Genome, memory: Memory) -> Genome:
        """The genome as an episode left it."""
        return genome

    def diversity(self, population: Genomes) -> Float[Array, ""]:
        """How much the members differ, or NaN if the encoding has no such measure."""
        return jnp.float32(jnp.nan)

    def with_normalizer(self, normalizer: Normalizer | None) -> Self:
        return self.replace(policy=self.policy.replace(normalizer=normalizer))


class Proposal(NamedTuple):
    """One generation's genomes, in the order in which their episodes are counted."""

    genomes: Genomes
    #: Whatever `tell` needs to know about how the genomes were made.
    plan: Any = ()
    #: How many of the goal's starts each genome gets; 0 leaves it out. None gives each one all.
    starts: Int[Array, " genomes"] | None = None
    #: Filled in for `tell`: each genome's mean of each of the task's metrics.
    metrics: dict[str, Float[Array, " genomes"]] = {}  # noqa: RUF012


class Algorithm(Component, abc.ABC):
    """A search method. `ask` changes nothing, so a run can stop between any two generations."""

    @abc.abstractmethod
    def encoding(self, task: Task) -> Encoding:
        """What this method searches on the task. Raises SettingError if the two don't fit."""

    @abc.abstractmethod
    def init(self, encoding: Any, key: PRNGKeyArray) -> SearchState:
        """The first population."""

    @abc.abstractmethod
    def ask(self, encoding: Any, state: SearchState, key: PRNGKeyArray) -> Proposal:
        """Complete genomes to evaluate."""

    @abc.abstractmethod
    def tell(
        self,
        encoding: Any,
        state: SearchState,
        proposal: Proposal,
        fitness: Float[Array, " genomes"],
        key: PRNGKeyArray,
    ) -> SearchState:
        """The next state, given the genomes as their episodes left them.

        Fitness is -inf for a genome that scored NaN or was left out.
        """

    def diversity(self, encoding: Any, state: SearchState) -> Float[Array, ""]:
        """The population's diversity, or NaN if there is no population."""
        return jnp.float32(jnp.nan)

    def nominate(self, encoding: Any, state: SearchState, best: Genome) -> Genome:
        """The candidate for champion under goal=robust: by default, the generation's best."""
        return best

    def remarks(self, state: SearchState) -> list[str]:
        """Sentences for the user about final states, given in NumPy with leading axes of runs."""
        return []
