"""SAMUEL: a genetic algorithm over rule sets (Grefenstette, Ramsey and Schultz 1990)."""

import os
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from sane_jax import trees
from sane_jax.component import setting
from sane_jax.errors import SettingError
from sane_jax.protocols.algorithm import Algorithm, Proposal
from sane_jax.protocols.task import Task
from sane_jax.rules.breeding import Rates, crossover, select_parents, vary
from sane_jax.rules.rule_sets import RuleSet, RuleSets, stack_seeds, vocabulary_of
from sane_jax.rules.rule_system import MOST_RULES, RuleSystem
from sane_jax.rules.text import read_rules

BASELINE_RATE = 0.1
DEFAULT_SPECIES = 2


class Population(NamedTuple):
    members: RuleSet  # with the axes (member, part), and one part
    baseline: Float[Array, ""]  # NaN until there is a fitness to track
    reached_limit: Bool[Array, ""]


class SAMUEL(Algorithm):
    """Evolves rule sets of varying size. Rules learn their strengths in a trial and pass them on.

    Besides blind mutation, operators rewrite the rules that fired in good and bad episodes.

    >>> import sane_jax
    >>> encoding = SAMUEL().encoding(sane_jax.Foraging())
    >>> int(encoding.seeds.in_use.sum())
    10
    """

    population_size: int = setting(default=50, minimum=2, maximum=1_000_000)
    max_rules: int = setting(default=256, minimum=1, maximum=4_096)
    #: Rule files to start from: by default the task's own, or random rules if there are none.
    seed_rules: tuple[str, ...] | None = None
    #: Into which a sensor's range is divided, on a task with no vocabulary of its own.
    sensor_levels: int = setting(default=8, minimum=2, maximum=256)
    learning_rate: float = setting(default=0.01, minimum=0, maximum=1)
    #: Strength is the mean payoff less this many deviations.
    caution: float = setting(default=1.0, minimum=0)
    crossover_rate: float = setting(default=0.6, minimum=0, maximum=1)
    #: This and the other rates: the chance that the operator is tried on a child.
    mutation_rate: float = setting(default=0.5, minimum=0, maximum=1)
    creep_rate: float = setting(default=0.5, minimum=0, maximum=1)
    specialize_rate: float = setting(default=0.5, minimum=0, maximum=1)
    generalize_rate: float = setting(default=0.5, minimum=0, maximum=1)
    cover_rate: float = setting(default=0.5, minimum=0, maximum=1)
    avoid_rate: float = setting(default=0.5, minimum=0, maximum=1)
    merge_rate: float = setting(default=0.5, minimum=0, maximum=1)
    delete_rate: float = setting(default=0.5, minimum=0, maximum=1)

    def check(self) -> None:
        if self.seed_rules is not None:
            vars(self)["seed_rules"] = _paths(self.seed_rules)

    def encoding(self, task: Task) -> RuleSets:
        return self._encoding(task, [self._files(task)])

    def team_encoding(self, task: Task, species: int | None, spare: int) -> RuleSets:
        """One rule set for each species, seeded from one file each for as long as they last."""
        files = self._files(task)
        species = species or max(len(files), DEFAULT_SPECIES) + spare
        if species < len(files):
            problem = f"must be at least {len(files)}, one for each file of algo.seed_rules."
            raise SettingError("species", problem)
        if species * self.max_rules > MOST_RULES:
            raise SettingError("species", f"times max_rules must be at most {MOST_RULES:,}.")
        return self._encoding(task, [files[index : index + 1] for index in range(species)])

    def init(self, encoding: RuleSets, key: PRNGKeyArray) -> Population:
        members = encoding.sample(key, self.population_size)
        return Population(members, jnp.full((), jnp.nan, float), jnp.array(False))

    def ask(self, encoding: RuleSets, state: Population, key: PRNGKeyArray) -> Proposal:
        return Proposal(state.members)

    def tell(
        self,
        encoding: RuleSets,
        state: Population,
        proposal: Proposal,
        fitness: Float[Array, " genomes"],
        key: PRNGKeyArray,
    ) -> Population:
        scored = jnp.isfinite(fitness)
        floor = jnp.mean(fitness, where=scored) - jnp.std(fitness, where=scored)
        baseline = state.baseline + BASELINE_RATE * (floor - state.baseline)
        baseline = jnp.where(jnp.isnan(baseline), jnp.fmax(floor, state.baseline), baseline)

        size, pairs = self.population_size, self.population_size // 2
        selection_key, variation_key, mating_key, crossover_key = jax.random.split(key, 4)
        parents = select_parents(selection_key, fitness, baseline)
        rules, experience = trees.take(proposal.genomes, (parents, 0))
        rules, crowded = jax.vmap(
            lambda key, *each: vary(key, encoding.vocabulary, *each, self._rates, self.caution)  # type: ignore[call-arg]
        )(jax.random.split(variation_key, size), rules, experience)

        couples = jax.tree.map(lambda x: x[: 2 * pairs].reshape(pairs, 2, *x.shape[1:]), rules)
        children, overflowed = jax.vmap(crossover)(jax.random.split(crossover_key, pairs), couples)
        crossed = jax.random.bernoulli(mating_key, self.crossover_rate, (pairs,))
        children = trees.merge_axes(trees.select(crossed, children, couples), 0)
        rules = trees.concatenate([children, trees.take(rules, np.s_[2 * pairs :])])
        reached_limit = state.reached_limit | crowded.any() | (crossed & overflowed).any()
        members = trees.take(RuleSet(rules, experience), np.s_[:, None])
        return Population(members, baseline, reached_limit)

    def shift_fitness(self, state: Population, amount: Float[Array, ""]) -> Population:
        return state._replace(baseline=state.baseline + amount)

    def remarks(self, state: Population) -> list[str]:
        limited = state.reached_limit.reshape(len(state.reached_limit), -1).any(axis=1)
        if not limited.any():
            return []
        return [
            f"Warning: in {limited.sum():,} of {len(limited):,} runs, a rule set reached the limit "
            f"of {self.max_rules:,} rules and new ones were dropped. Raise algo.max_rules."
        ]

    @property
    def _rates(self) -> Rates:
        return Rates(
            mutate=self.mutation_rate,
            creep=self.creep_rate,
            specialize=self.specialize_rate,
            generalize=self.generalize_rate,
            cover=self.cover_rate,
            avoid=self.avoid_rate,
            merge=self.merge_rate,
            delete=self.delete_rate,
        )

    def _files(self, task: Task) -> tuple[str, ...]:
        return _paths(task.seed_rules) if self.seed_rules is None else self.seed_rules

    def _encoding(self, task: Task, files_of_parts: list[tuple[str, ...]]) -> RuleSets:
        vocabulary = vocabulary_of(task, self.sensor_levels)
        mean = task.typical_payoff
        seeds = [[read_rules(file, vocabulary, mean) for file in files] for files in files_of_parts]
        policy = RuleSystem(
            vocabulary=vocabulary,
            action_space=task.action_space,
            episodes_per_trial=task.episodes_per_trial,
            learning_rate=self.learning_rate,
            caution=self.caution,
        )
        return RuleSets(
            policy=policy,
            parts=len(seeds),
            seeds=stack_seeds(seeds, vocabulary, self.max_rules),
            initial_mean=mean,
        )


def _paths(given: Any) -> tuple[str, ...]:
    files = given if isinstance(given, tuple | list) else (given,)
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise SettingError("seed_rules", f"must be a rule file or a list of them, not {given!r}.")
    return tuple(map(os.fspath, files))
