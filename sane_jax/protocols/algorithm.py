"""An algorithm searches the genomes that an encoding defines."""

import abc
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.component import Component
from sane_jax.errors import SettingError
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
    parts: int = 1

    #: If set, what `describe` gives for each champion is saved in a file with this suffix.
    text_suffix: ClassVar[str | None] = None

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, count: int) -> Genomes:
        """`count` random genomes."""

    @abc.abstractmethod
    def decode(self, genome: Genome) -> Parameters:
        """The policy's parameters."""

    def encode(self, parameters: Parameters) -> Genome:
        """The inverse of `decode`, for a search that starts from given weights."""
        raise SettingError("init_from", f"can't be written as a {type(self).__name__} genome.")

    def describe(self, genome: Genome) -> str:
        """The genome as text for the report, if the encoding has a language."""
        return ""

    def inherit(self, genome: Genome, memory: Memory) -> Genome:
        """The genome as an episode left it."""
        return genome

    def diversity(self, population: Genomes) -> Float[Array, ""]:
        """How much the members differ, or NaN if the encoding has no such measure."""
        return jnp.array(jnp.nan, float)

    def sample_near(self, key: PRNGKeyArray, genome: Genome, count: int) -> Genomes:
        """`count` genomes, of which the first is `genome` and the others are like it."""
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), genome)

    def block(self, index: Int[Array, ""] | int, parts: int) -> Self:
        """The encoding of one of the equal blocks into which cooperating species split a genome."""
        return self.replace(parts=parts)

    def with_normalizer(self, normalizer: Normalizer | None) -> Self:
        return self.replace(policy=self.policy.replace(normalizer=normalizer))

    def scaled_like(self, earlier: "Encoding") -> Self:
        """With an earlier run's scaling, under which that run's genomes act as they did."""
        return self.replace(policy=self.policy.scaled_like(earlier.policy))


def genome_shapes(encoding: Encoding) -> Genome:
    """The shapes and types of one genome's arrays."""
    return trees.one_row(jax.eval_shape(lambda: encoding.sample(jax.random.key(0), 1)))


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

    def encoding_for(self, policy: Policy, parameters: Parameters) -> Encoding | None:
        """What it searches for a policy of the user's choice, whose parameters are like these.

        None if the method can only search a network of its own.
        """
        return None

    @abc.abstractmethod
    def init(self, encoding: Any, key: PRNGKeyArray) -> SearchState:
        """The first population."""

    def init_from(self, encoding: Any, genome: Genome, key: PRNGKeyArray) -> SearchState:
        """A first population that is close to `genome`: by default, `init` samples near it."""
        return self.init(_Near(encoding, genome), key)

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
        return jnp.array(jnp.nan, float)

    def kept_genomes(self, encoding: Any, state: SearchState) -> Genomes | None:
        """The members that the method keeps, if any. Each may be a part of a genome."""
        return None

    def shift_fitness(self, state: SearchState, amount: Float[Array, ""]) -> SearchState:
        """The state with `amount` added to every fitness that it remembers."""
        return state

    def nominate(self, encoding: Any, state: SearchState, best: Genome) -> Genome:
        """The candidate for champion under goal=robust: by default, the generation's best."""
        return best

    def remarks(self, state: SearchState) -> list[str]:
        """Sentences for the user about final states, given in NumPy with leading axes of runs."""
        return []


class _Near:
    """An encoding in all but its samples, which are drawn near one genome."""

    def __init__(self, encoding: Encoding, genome: Genome) -> None:
        self._encoding, self._genome = encoding, genome

    def sample(self, key: PRNGKeyArray, count: int) -> Genomes:
        return self._encoding.sample_near(key, self._genome, count)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._encoding, name)
