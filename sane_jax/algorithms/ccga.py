"""Cooperative coevolution (Potter, De Jong and Grefenstette 1995)."""

from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.algorithms.ga import GA
from sane_jax.component import setting
from sane_jax.encodings.raveled import Raveled
from sane_jax.errors import SettingError
from sane_jax.operators.speciation import Census
from sane_jax.protocols.algorithm import (
    ALL_STARTS,
    Algorithm,
    Encoding,
    Genome,
    Genomes,
    Proposal,
    SearchState,
)
from sane_jax.protocols.policy import Parameters, Policy
from sane_jax.protocols.task import Task

SPARE_SPECIES = 2  # room for births, where the inner algorithm's genome doesn't set their number


@runtime_checkable
class Concatenating(Protocol):
    """An inner algorithm whose whole genomes are joined into teams, rather than split."""

    def team_encoding(self, task: Task, species: int | None, spare: int) -> Encoding:
        """One part for each species: by default, its own choice of number and `spare` more."""


@runtime_checkable
class Seeded(Protocol):
    """An encoding that gives each species a start of its own."""

    def has_seeds(self) -> Bool[Array, " species"]: ...

    def for_species(self, index: Int[Array, ""], seeded: Bool[Array, ""]) -> Encoding:
        """One species' block, which samples from its seed if `seeded`, and else at random."""


class Ecosystem(NamedTuple):
    species: SearchState  # the inner algorithm's, with a leading axis of species
    representatives: Genomes  # each species' current best
    evaluated: Bool[Array, ""]
    census: Census


class CCGA(Algorithm):
    """Splits the inner algorithm's genome among species that each evolve one block of it.

    A member is scored in a team with the current best of every other species, and only its own
    species gets the credit. The first generation has random collaborators.

    With `birth_and_death`, a stall has the team of representatives tried without each species in
    turn. Those that aren't missed die, and a random one is born. A block of zeros stands for a
    missing species, so it must do nothing, as is true of neurons and rule sets.

    >>> import sane_jax
    >>> sane_jax.train(CCGA(), sane_jax.CartPole()).solved.tolist()
    [True]
    """

    inner: Algorithm = GA(population_size=50)
    #: By default, one for each neuron, seed file or part of a policy. Births never exceed it.
    species: int | None = setting(default=None, minimum=1, maximum=4_096)
    #: What each part of a chosen policy is: "layers", by default, or "units".
    split: str | None = setting(default=None, choices=("layers", "units"))
    #: "both" also tries each member with random collaborators, and keeps its better score.
    collaborators: str = setting(default="best", choices=("best", "both"))
    birth_and_death: bool = False
    #: With `birth_and_death`. Every species that has a seed is there from the start too.
    initial_species: int = setting(default=1, minimum=1)
    #: Generations without progress that make a stall.
    patience: int = setting(default=10, minimum=1, maximum=1_000_000)
    #: The share of the best fitness that counts as progress.
    min_improvement: float = setting(default=0.01, minimum=0)
    #: The share of the team's fitness that a species must add to live.
    min_contribution: float = setting(default=0.01, minimum=0)

    def check(self) -> None:
        if not isinstance(self.inner, Algorithm):
            raise SettingError("inner", "must be an algorithm, such as GA() or SAMUEL().")

    def encoding(self, task: Task) -> Encoding:
        if isinstance(self.inner, Concatenating):
            spare = SPARE_SPECIES * self.birth_and_death
            encoding = self.inner.team_encoding(task, self.species, spare)
        else:
            encoding = self.inner.encoding(task)
        return self._divided(encoding)

    def encoding_for(self, policy: Policy, parameters: Parameters) -> Encoding | None:
        encoding = self.inner.encoding_for(policy, parameters)
        return encoding and self._divided(encoding)

    def init(self, encoding: Encoding, key: PRNGKeyArray) -> Ecosystem:
        block, keys = self._block(encoding), jax.random.split(key, self._count(encoding))
        index = jnp.arange(len(keys))
        species = jax.vmap(lambda at, key: self._new_species(encoding, at, key, seeded=True))(
            index, keys
        )
        alive = index < (self.initial_species if self.birth_and_death else len(keys))
        if isinstance(encoding, Seeded):
            alive |= encoding.has_seeds()
        return Ecosystem(species, block.sample(key, len(keys)), jnp.array(False), Census.of(alive))

    def init_from(self, encoding: Encoding, genome: Genome, key: PRNGKeyArray) -> Ecosystem:
        count = self._count(encoding)
        blocks = jax.tree.map(lambda leaf: leaf.reshape(count, -1, *leaf.shape[1:]), genome)
        species = jax.vmap(self.inner.init_from, (None, 0, 0))(
            self._block(encoding), blocks, jax.random.split(key, count)
        )
        return Ecosystem(species, blocks, jnp.array(True), Census.of(jnp.ones(count, bool)))

    def ask(self, encoding: Encoding, state: Ecosystem, key: PRNGKeyArray) -> Proposal:
        block, count, alive = self._block(encoding), self._count(encoding), state.census.alive
        keys = jax.random.split(key, count + 1)
        inner = jax.vmap(lambda *each: self.inner.ask(block, *each))(state.species, keys[1:])
        size = jax.tree.leaves(inner.genomes)[0].shape[1]

        # Teams have axes (try, species, member, block). Index `size` is a representative.
        pool = jax.tree.map(
            lambda members, best: jnp.concatenate([members, best[:, None]], axis=1),
            inner.genomes,
            state.representatives,
        )
        attempt, owner, member, position = jnp.indices((self._tries, count, size, count))
        strangers = jax.random.randint(keys[0], position.shape, 0, size)
        partners = jnp.where(state.evaluated & (attempt == 0), size, strangers)
        choices = jnp.where(position == owner, member, partners).reshape(-1, count)
        starts = None if inner.starts is None else jnp.tile(inner.starts.ravel(), self._tries)
        if self.birth_and_death:
            # The audit comes last: the representatives without each one in turn, then all of them.
            choices = jnp.concatenate([choices, jnp.full((count + 1, count), size)])
            auditing = jnp.append(alive, True) & self._is_stalled(state)
            own = jnp.where(
                alive[owner[..., 0].ravel()], ALL_STARTS if starts is None else starts, 0
            )
            starts = jnp.concatenate([own, jnp.where(auditing, ALL_STARTS, 0)])

        teams = trees.take(pool, (np.arange(count)[None], choices))
        if self.birth_and_death:
            left_out = jnp.eye(len(choices), count, count + 1 - len(choices), dtype=bool)
            teams = _blank_unless(alive[None] & ~left_out, teams)
        return Proposal(trees.merge_axes(teams, 1), inner._replace(genomes=()), starts)

    def tell(
        self,
        encoding: Encoding,
        state: Ecosystem,
        proposal: Proposal,
        fitness: Float[Array, " teams"],
        key: PRNGKeyArray,
    ) -> Ecosystem:
        block, count = self._block(encoding), self._count(encoding)
        regular = len(fitness) - (count + 1) * self.birth_and_death
        scores = fitness[:regular].reshape(self._tries, count, -1)
        teams = jax.tree.map(
            lambda leaf: leaf[:regular].reshape(*scores.shape, count, block.parts, *leaf.shape[2:]),
            proposal.genomes,
        )
        owner, member = jnp.indices(scores.shape[1:])
        best_try = scores.argmax(axis=0)
        members = trees.take(teams, (best_try, owner, member, owner))
        metrics = jax.tree.map(
            lambda leaf: leaf[:regular].reshape(scores.shape)[best_try, owner, member],
            proposal.metrics,
        )
        scores = scores.max(axis=0)
        species = jax.vmap(lambda *each: self.inner.tell(block, *each))(
            state.species,
            proposal.plan._replace(genomes=members, metrics=metrics),
            scores,
            jax.random.split(key, count),
        )
        best = trees.take(members, (jnp.arange(count), scores.argmax(axis=1)))
        if not self.birth_and_death:
            return Ecosystem(species, best, jnp.array(True), state.census)

        species = trees.select(state.census.alive, species, state.species)
        census = state.census.after(scores.max(), self.min_improvement)
        bred = Ecosystem(species, best, jnp.array(True), census)
        birth_key = jax.random.fold_in(key, count)
        return jax.lax.cond(
            self._is_stalled(state),
            lambda: self._renew(encoding, bred, fitness[regular:], birth_key),
            lambda: bred,
        )

    def diversity(self, encoding: Encoding, state: Ecosystem) -> Float[Array, ""]:
        """The mean within species."""
        block = self._block(encoding)
        within = jax.vmap(lambda species: self.inner.diversity(block, species))(state.species)
        return within.mean(where=state.census.alive)

    def kept_genomes(self, encoding: Encoding, state: Ecosystem) -> Genomes | None:
        block, alive = self._block(encoding), np.flatnonzero(state.census.alive)
        return trees.concatenate(
            [self.inner.kept_genomes(block, trees.take(state.species, each)) for each in alive]
        )

    def shift_fitness(self, state: Ecosystem, amount: Float[Array, ""]) -> Ecosystem:
        return state._replace(
            species=jax.vmap(self.inner.shift_fitness, (0, None))(state.species, amount),
            census=state.census._replace(record=state.census.record + amount),
        )

    def remarks(self, state: Ecosystem) -> list[str]:
        remarks, census = self.inner.remarks(state.species), state.census
        if not self.birth_and_death:
            return remarks
        born, died, left = (x.mean() for x in (census.births, census.deaths, census.alive.sum(-1)))
        subject = "Species, on average" if len(census.births) > 1 else "Species"
        return [f"{subject}: {born:.4g} born, {died:.4g} died and {left:.4g} alive.", *remarks]

    def _divided(self, encoding: Encoding) -> Encoding:
        if isinstance(encoding, Raveled):
            if self.birth_and_death:
                problem = "needs neurons or rules that can be left out, so it can't take a policy."
                raise SettingError("birth_and_death", problem)
            encoding = encoding.split_into(self.split or "layers")
        elif self.split:
            raise SettingError("split", "divides a chosen policy. Add one, such as policy=mlp.")
        count = self._count(encoding)
        if encoding.parts % count:
            raise SettingError("species", f"must divide the genome's {encoding.parts} parts.")
        if self.initial_species > count:
            raise SettingError("initial_species", f"must be at most the {count} species.")
        return encoding

    def _renew(
        self, encoding: Encoding, state: Ecosystem, audit: Float[Array, " teams"], key: PRNGKeyArray
    ) -> Ecosystem:
        census, born = state.census.renewed(audit[-1], audit[:-1], self.min_contribution)
        newborn = self._new_species(encoding, born.argmax(), key, seeded=False)
        species = trees.select(born, trees.take(newborn, None), state.species)
        # The others meet a newborn only once it has a best member.
        representatives = _blank_unless(~born, state.representatives)
        return Ecosystem(species, representatives, state.evaluated, census)

    def _new_species(
        self, encoding: Encoding, index: Int[Array, ""], key: PRNGKeyArray, seeded: bool
    ) -> SearchState:
        if isinstance(encoding, Seeded):
            return self.inner.init(encoding.for_species(index, jnp.array(seeded)), key)
        return self.inner.init(self._block(encoding, index), key)

    def _is_stalled(self, state: Ecosystem) -> Bool[Array, ""]:
        return state.census.stalled >= self.patience

    @property
    def _tries(self) -> int:
        return 2 if self.collaborators == "both" else 1

    def _count(self, encoding: Encoding) -> int:
        return self.species or encoding.parts

    def _block(self, encoding: Encoding, index: Int[Array, ""] | int = 0) -> Encoding:
        return encoding.block(index, encoding.parts // self._count(encoding))


def _blank_unless(kept: Bool[Array, "*leading"], blocks: Genomes) -> Genomes:
    return trees.select(kept, blocks, jax.tree.map(jnp.zeros_like, blocks))
