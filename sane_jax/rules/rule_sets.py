"""Genomes of rule sets, and how any task is put into the words of rules."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.errors import SettingError
from sane_jax.policies.scaling import observation_range
from sane_jax.protocols.algorithm import Encoding
from sane_jax.protocols.task import Task
from sane_jax.protocols.vocabulary import Scale, Vocabulary
from sane_jax.rules import matching
from sane_jax.rules.arrays import Experience, Intervals, Moment, Rules
from sane_jax.rules.rule_system import Ledger, RuleBase, RuleSystem
from sane_jax.rules.text import format_rules, writable
from sane_jax.spaces import Box, Discrete

MOST_SENSORS = 32
MOST_LEVELS = 256
CONTINUOUS_ACTION_LEVELS = 9
RANDOM_RULES = 8  # in a set that has no seed


class RuleSet(NamedTuple):
    rules: Rules
    experience: Experience  # of its latest trial


class RuleSets(Encoding):
    """Each part is a whole rule set. The policy follows all the parts' rules, concatenated."""

    policy: RuleSystem
    seeds: Rules  # with the axes (part, rule); a part without any starts from random rules
    initial_mean: float = 0.0

    text_suffix = ".rules"

    @property
    def vocabulary(self) -> Vocabulary:
        return self.policy.vocabulary

    @property
    def capacity(self) -> int:
        return self.seeds.in_use.shape[-1]

    def has_seeds(self) -> Bool[Array, " parts"]:
        return self.seeds.in_use.any(axis=-1)

    def for_species(self, index: Int[Array, ""], seeded: Bool[Array, ""]) -> Self:
        seeds = trees.take(self.seeds, index[None])
        return self.replace(parts=1, seeds=seeds._replace(in_use=seeds.in_use & seeded))

    def scaled_like(self, earlier: Encoding) -> Self:
        """Rules keep their meaning only if each level stands for the values that it did."""

        def outline(vocabulary: Vocabulary) -> list[tuple[str, int]]:
            return [(sensor.name, sensor.levels) for sensor in vocabulary.sensors]

        if not isinstance(earlier, RuleSets):
            return self
        if outline(earlier.vocabulary) != outline(self.vocabulary):
            return self
        vocabulary = self.vocabulary._replace(sensors=earlier.vocabulary.sensors)
        return self.replace(policy=self.policy.replace(vocabulary=vocabulary))

    def sample(self, key: PRNGKeyArray, count: int) -> RuleSet:
        def one(key: PRNGKeyArray, seeds: Rules) -> RuleSet:
            rules = trees.select(seeds.in_use.any(), seeds, self._random_rules(key))
            never = Moment(jnp.zeros_like(seeds.intervals.low[0]), jnp.int32(0), jnp.array(False))
            return RuleSet(rules, Experience(never, never, never, jnp.float32(self.initial_mean)))

        keys = jax.random.split(key, (count, self.parts))
        return jax.vmap(jax.vmap(one), (0, None))(keys, trees.take(self.seeds, slice(self.parts)))

    def decode(self, genome: RuleSet) -> RuleBase:
        rules = trees.merge_axes(genome.rules, 0)
        return self.policy.prepare(rules, genome.experience.payoff.max())

    def inherit(self, genome: RuleSet, memory: Ledger) -> RuleSet:
        memory = self.policy.settle(memory, memory.steps > 0)
        rules = genome.rules

        def per_rule(laid_out: Array) -> Array:
            return laid_out.ravel()[: rules.in_use.size].reshape(rules.in_use.shape)

        rules = rules._replace(
            mean=per_rule(memory.mean),
            variance=per_rule(memory.variance),
            idle=jnp.where(per_rule(matching.unpack(memory.ever_active)), 0, rules.idle + 1),
            clustered=per_rule(matching.unpack(memory.clustered)),
        )
        shared = jax.tree.map(
            lambda new, old: jnp.broadcast_to(new, old.shape), memory.experience, genome.experience
        )
        return RuleSet(rules, shared)

    def describe(self, genome: RuleSet) -> str:
        """The genome in the language of seed files."""
        sections = []
        for part in range(self.parts):
            lines = format_rules(trees.take(genome.rules, part), self.vocabulary)
            heading = f"# Species {part + 1}: " if self.parts > 1 else "# "
            heading += f"{len(lines)} rule{'s' * (len(lines) != 1)}"
            if len(lines) == self.capacity:
                heading += ", which is the limit (algo.max_rules)"
            sections.append("\n".join([heading, *lines, ""]))
        return "\n".join(sections)

    def _random_rules(self, key: PRNGKeyArray) -> Rules:
        """Each has one action, and conditions on two sensors on average."""
        levels, is_sensor = self.vocabulary.levels[None], self.vocabulary.is_sensor[None]
        count = min(RANDOM_RULES, self.capacity)
        first, second, chance = jax.random.uniform(key, (3, count, levels.size))
        first, second = (first * levels).astype(jnp.int32), (second * levels).astype(jnp.int32)
        second = jnp.where(is_sensor, second, first)
        omitted = is_sensor & (chance * is_sensor.sum() >= 2)
        low = jnp.where(omitted, 0, jnp.minimum(first, second))
        span = jnp.where(omitted, levels - 1, abs(first - second))
        blank = jax.tree.map(lambda leaf: jnp.zeros_like(leaf[0]), self.seeds)
        return blank._replace(
            intervals=trees.put(blank.intervals, slice(count), Intervals(low, span)),
            in_use=jnp.arange(self.capacity) < count,
            mean=jnp.full(self.capacity, self.initial_mean, jnp.float32),
        )


def stack_seeds(parts: Sequence[Sequence[Rules]], vocabulary: Vocabulary, capacity: int) -> Rules:
    """Each part's rules, concatenated and padded to the capacity."""
    shape = len(parts), capacity
    ends = np.zeros((2, *shape, len(vocabulary.scales)), np.int32)
    types = bool, np.float32, np.float32, np.int32, np.int32, bool
    stacked = Rules._make([Intervals(*ends), *(np.zeros(shape, each) for each in types)])
    for part, pieces in enumerate(parts):
        count = sum(len(piece.in_use) for piece in pieces)
        if count > capacity:
            raise SettingError("max_rules", f"must hold the {count} seed rules, not {capacity}.")
        for leaf, *rows in zip(*map(jax.tree.leaves, (stacked, *pieces)), strict=True):
            leaf[part, :count] = np.concatenate([leaf[part, :0], *rows])
    return stacked


def vocabulary_of(task: Task, sensor_levels: int) -> Vocabulary:
    """The task's own vocabulary, or else even divisions of its spaces."""
    if task.vocabulary:
        return writable(task.vocabulary)
    effectors, inputs = _effectors(task), task.observation_space.size
    if not 0 < inputs <= MOST_SENSORS:
        raise _refusal(task, f"they read 1 to {MOST_SENSORS} sensors, and it has {inputs:,}")
    if (values := max(effector.levels for effector in effectors)) > MOST_LEVELS:
        raise _refusal(task, f"they choose among {MOST_LEVELS} actions, and it has {values:,}")
    names = task.observation_names or [f"input_{i}" for i in range(inputs)]
    if len(names) != inputs:
        problem = f"must list one name for each of {inputs} inputs, not {names!r}."
        raise SettingError(f"{type(task).__name__}.observation_names", problem)
    lows, highs = observation_range(task)
    steps = (highs - lows) / sensor_levels
    sensors = (
        Scale(name, float(low + step / 2), float(step), sensor_levels)
        for name, low, step in zip(names, lows, steps, strict=True)
    )
    return writable(Vocabulary(tuple(sensors), effectors))


def _effectors(task: Task) -> tuple[Scale, ...]:
    space, levels = task.action_space, CONTINUOUS_ACTION_LEVELS
    if isinstance(space, Box):
        bounds = zip(space.low, space.high, strict=True)
        grids = [(low, (high - low) / (levels - 1), levels) for low, high in bounds]
    else:
        counts = [space.choices] if isinstance(space, Discrete) else space.choices
        grids = [(0, 1, int(count)) for count in counts]
    names = ["action"] if len(grids) == 1 else [f"action_{i}" for i in range(len(grids))]
    return tuple(Scale(name, *grid) for name, grid in zip(names, grids, strict=True))


def _refusal(task: Task, reason: str) -> SettingError:
    problem = f"evolves rules, which can't control {type(task).__name__}: {reason}."
    return SettingError("algo", f"{problem} Evolve a network instead, as with algo=sane.")
