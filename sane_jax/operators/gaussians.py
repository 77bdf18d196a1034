"""One adapting Gaussian for each species, all learning from the same ranked networks.

The update is the rank-mu part of active CMA-ES, applied to the covariance's factor, which so
never has to be decomposed.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sane_jax.operators.breeding import tied_ranks

_FASTEST_RESHAPING = 0.5
contract = functools.partial(jnp.einsum, precision="highest")


class Gaussians(NamedTuple):
    mean: Float[Array, "species width"]
    factor: Float[Array, "species width width"]  # takes standard noise to a step from the mean


class Draw(NamedTuple):
    """Standard noise, and the steps from the mean that it stands for."""

    noise: Float[Array, "pairs species width"]
    steps: Float[Array, "pairs species width"]

    def around(self, mean: Float[Array, "species width"]) -> Float[Array, "size species width"]:
        """Each step taken twice, forwards and then backwards."""
        return mean[None] + jax.lax.collapse(jnp.stack([self.steps, -self.steps], axis=1), 0, 2)


def draw(key: PRNGKeyArray, gaussians: Gaussians, pairs: int) -> Draw:
    noise = jax.random.normal(key, (pairs, *gaussians.mean.shape))
    return Draw(noise, contract("sij,psj->psi", gaussians.factor, noise))


def rank_weights(
    fitness: Float[Array, " size"], played: Bool[Array, " size"]
) -> tuple[Float[Array, " size"], Float[Array, " size"]]:
    """Weights for the better half and for the worse half. Each sums to 1, and ties share alike.

    The members that were `played` must come first, and the others get no weight.
    """
    raw = jnp.log((played.sum() + 1) / 2) - jnp.log(jnp.arange(len(fitness)) + 1.0)
    first, last = tied_ranks(jnp.where(played, fitness, -jnp.inf))
    last = jnp.minimum(last, played.sum())

    def shared(weights: Float[Array, " size"]) -> Float[Array, " size"]:
        totals = jnp.pad(jnp.cumsum(jnp.where(played, weights, 0)), (1, 0))
        return jnp.where(played, (totals[last] - totals[first]) / (last - first) / totals[-1], 0)

    return shared(jnp.maximum(raw, 0)), shared(jnp.maximum(-raw, 0))


def adapt(
    gaussians: Gaussians,
    drawn: Draw,
    better: Float[Array, " size"],
    worse: Float[Array, " size"],
    stride: Float[Array, ""],
    species: Int[Array, ""],
) -> Gaussians:
    """Move towards the better steps, stretch along them, and shrink along the worse ones.

    `stride` scales the move. The more `species` are in use, the less the ranking says about each,
    and the more slowly their shapes change.
    """
    effective = 1 / jnp.sum(better**2)
    dimensions = gaussians.mean.shape[-1] * species**0.15
    rate = 3.4 * (effective - 1.75 + 1 / effective) / ((dimensions + 2) ** 2 + effective)
    better, worse = better.reshape(-1, 2), worse.reshape(-1, 2)
    shift = contract("p,psi->si", better[:, 0] - better[:, 1], drawn.steps)
    # Long steps are discounted when shrinking, so that no direction can collapse.
    length = jnp.mean(drawn.noise**2, axis=-1)
    stretch = better.sum(axis=1)[:, None] - worse.sum(axis=1)[:, None] / length
    change = contract("psi,psj->sij", stretch[..., None] * drawn.steps, drawn.noise)
    factor = gaussians.factor + jnp.minimum(rate, _FASTEST_RESHAPING) / 2 * change
    return Gaussians(gaussians.mean + stride * shift, factor)
