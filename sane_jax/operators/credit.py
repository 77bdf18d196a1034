"""Sharing a team's fitness among its members."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sane_jax.operators.breeding import best_first


def mean_team_fitness(
    teams: Int[Array, "teams members"], fitness: Float[Array, " teams"], population_size: int
) -> Float[Array, " population_size"]:
    """Each member's mean over the teams that it joined, or -inf if it joined none.

    A team without a finite fitness counts as worse than every other. Sums are taken in fixed
    point, to 24 bits of the generation's spread, because a GPU adds floats in no fixed order.
    """
    finite = jnp.isfinite(fitness)
    worst = jnp.min(fitness, where=finite, initial=jnp.inf)
    spread = jnp.max(fitness, where=finite, initial=-jnp.inf) - worst
    # A power of two, so that whole-number scores are summed exactly.
    unit = jnp.ldexp(1.0, jnp.maximum(jnp.frexp(spread)[1] - 24, -100))
    levels = jnp.where(finite, jnp.round((fitness - worst) / unit), -(2.0**24)).astype(jnp.int32)

    # Two 12-bit halves leave room for half a million teams a member in an int32.
    shares = jnp.stack([levels >> 12, levels & 0xFFF, jnp.ones_like(levels)], axis=-1)
    shares = jnp.broadcast_to(shares[:, None], (*teams.shape, 3))
    totals = jnp.zeros((population_size, 3), jnp.int32).at[teams].add(shares)
    high, low, joined = totals.astype(float).T
    mean = worst + unit * ((high * 4096 + low) / joined)
    return jnp.where((joined > 0) & finite.any(), mean, -jnp.inf)


def best_teams_fitness(
    teams: Int[Array, "teams members"],
    fitness: Float[Array, " teams"],
    population_size: int,
    count: int,
) -> Float[Array, " population_size"]:
    """Each member's sum over the best `count` teams that it joined, or -inf if it joined none.

    Negative scores are first raised to zero and above, so that joining a team never costs.
    """
    finite, order, beyond = jnp.isfinite(fitness), best_first(fitness), len(fitness)
    scores = jnp.where(finite, fitness - jnp.min(fitness, where=finite, initial=0), 0)
    scores, teams = jnp.append(scores[order], 0), teams[order]
    rank = jnp.arange(beyond)[:, None]
    found = [jnp.full(population_size, -1)]  # each member's best team, then its next best...
    for _ in range(count):
        remaining = jnp.where(rank > found[-1][teams], rank, beyond)
        found.append(jnp.full(population_size, beyond).at[teams].min(remaining))
    return jnp.where(found[1] < beyond, sum(scores[each] for each in found[1:]), -jnp.inf)
