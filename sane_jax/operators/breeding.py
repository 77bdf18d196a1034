"""The SANE paper's rank breeding."""

from typing import Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.protocols.algorithm import Genome, Genomes

SMALLEST_POPULATION = 4  # whose top quarter still holds a parent
_LARGEST_COUNTED = 512  # up to here, counting each member's betters is quicker than sorting


class Breedable(Protocol):
    @property
    def genes(self) -> int: ...

    def splice(self, head: Genome, tail: Genome, cut: Array) -> Genome: ...

    def mutate(self, key: PRNGKeyArray, genomes: Genomes, rate: Array | float) -> Genomes: ...


def elite_size(population_size: int) -> int:
    """How many members breed. Each has two children."""
    return population_size // 4


def ranks(fitness: Float[Array, " size"]) -> Int[Array, " size"]:
    """Each member's rank, from 0 for the best, with ties in their present order."""
    member = jnp.arange(len(fitness))
    if len(fitness) > _LARGEST_COUNTED:
        return trees.put(member, best_first(fitness), member)
    rival, own = fitness[:, None], fitness[None]
    return jnp.sum((rival > own) | ((rival == own) & (member[:, None] < member[None])), axis=0)


def tied_ranks(fitness: Float[Array, " size"]) -> tuple[Int[Array, " size"], Int[Array, " size"]]:
    """How many members beat each one, and how many are at least its equal."""
    if len(fitness) > _LARGEST_COUNTED:
        ranked = jnp.sort(-fitness)
        return jnp.searchsorted(ranked, -fitness), jnp.searchsorted(ranked, -fitness, "right")
    rival, own = fitness[:, None], fitness[None]
    return jnp.sum(rival > own, axis=0), jnp.sum(rival >= own, axis=0)


def best_first(fitness: Float[Array, " size"]) -> Int[Array, " size"]:
    """Members from best to worst, with ties in their present order."""
    if len(fitness) > _LARGEST_COUNTED:
        return jnp.argsort(-fitness, stable=True)
    member = jnp.arange(len(fitness))
    return trees.put(member, ranks(fitness), member)


def offspring(
    key: PRNGKeyArray, encoding: Breedable, elite: Genomes, mutation_rate: Array | float
) -> tuple[Genomes, Int[Array, " elite"]]:
    """Two children for each of the ranked `elite`, and each one's mate.

    A member mates with a uniformly drawn better one, and the best with any of them. Children `i`
    and `len(elite) + i` come from member `i` by one-point crossover, then mutation.
    """
    count = trees.length(elite)
    mating_key, mutation_key = jax.random.split(key)
    mate_draw, cut_draw = jax.random.uniform(mating_key, (2, count))
    rank = jnp.arange(count)
    mates = (mate_draw * jnp.where(rank > 0, rank, count)).astype(jnp.int32)
    cuts = 1 + (cut_draw * (encoding.genes - 1)).astype(jnp.int32)
    children = jax.vmap(encoding.splice)(
        trees.gather(elite, jnp.concatenate([rank, mates])),
        trees.gather(elite, jnp.concatenate([mates, rank])),
        jnp.tile(cuts, 2),
    )
    return encoding.mutate(mutation_key, children, mutation_rate), mates


def breed_by_rank(
    key: PRNGKeyArray,
    encoding: Breedable,
    population: Genomes,
    fitness: Float[Array, " size"],
    mutation_rate: Array | float,
) -> Genomes:
    """The population from best to worst, with the top quarter's children as its worst half."""
    quarter = elite_size(len(fitness))
    survivors = trees.gather(population, best_first(fitness)[: -2 * quarter])
    children, _ = offspring(key, encoding, trees.take(survivors, slice(quarter)), mutation_rate)
    return trees.concatenate([survivors, children])
