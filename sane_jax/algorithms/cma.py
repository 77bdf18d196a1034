"""CMA-ES (Hansen and Ostermeier 2001), with restarts that double the population."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sane_jax import trees
from sane_jax.algorithms.any_policy import AnyPolicy, first_mean
from sane_jax.component import setting
from sane_jax.encodings.real_genes import RealGenes, refining_step
from sane_jax.operators import gaussians, stalling
from sane_jax.operators.gaussians import Gaussians, contract
from sane_jax.protocols.algorithm import ALL_STARTS, Genome, Proposal

MOST_CORRELATED_WEIGHTS = 200  # a full covariance takes about n² evaluations to learn
_WIDEST = 1e6  # of a deviation, relative to the first. On a plateau they can drift without bound.


class Strategy(NamedTuple):
    """The covariance is block-diagonal: one block of all the weights, or one for each."""

    gaussians: Gaussians
    sigma: Float[Array, ""]
    #: Fading sums of the mean's past moves, in units of standard noise.
    sigma_path: Float[Array, "blocks width"]
    covariance_path: Float[Array, "blocks width"]
    watch: stalling.Watch


class Restarts(NamedTuple):
    strategy: Strategy
    restarts: Int[Array, ""]
    center: Float[Array, "parts width"]  # around which the search begins again
    first_sigma: Float[Array, ""]


class CMA(AnyPolicy):
    """Adapts a Gaussian's mean, step size and covariance to the ranking of its samples.

    The active rank-one and rank-mu updates are applied to the covariance's factor, as in MA-ES
    (Beyer and Sendhoff 2017), so nothing is decomposed. When progress stalls it starts again with
    twice the population. Under goal=robust the candidate for champion is the mean.

    >>> import sane_jax
    >>> task = sane_jax.CartPole(start="centered")
    >>> sane_jax.train(CMA(), task, policy=sane_jax.Linear()).solved.tolist()
    [True]
    """

    #: At first; by default 4 + 3 ln n for n weights.
    population_size: int | None = setting(default=None, minimum=4, maximum=1_000_000)
    #: The first step size.
    sigma: float = setting(default=0.7, above=0, maximum=1e6)
    #: Whether it adapts only each weight's own deviation; by default, past 200 weights.
    separable: bool | None = None
    #: The restarts that double the population; by default 3, or 1 if separable.
    doublings: int | None = setting(default=None, minimum=0, maximum=10)
    #: Generations, at least, between checks for a stall; by default 10 + 30 n / population.
    patience: float | None = setting(default=None, minimum=1)

    def init(self, encoding: RealGenes, key: PRNGKeyArray) -> Restarts:
        return self._around(encoding, first_mean(encoding, self.sigma, key), self.sigma)

    def init_from(self, encoding: RealGenes, genome: Genome, key: PRNGKeyArray) -> Restarts:
        return self._around(encoding, genome, self.sigma * refining_step(genome))

    def ask(self, encoding: RealGenes, state: Restarts, key: PRNGKeyArray) -> Proposal:
        strategy, room = state.strategy, self._first_size(encoding) << self._doublings(encoding)
        drawn = gaussians.draw(key, strategy.gaussians, room)
        genomes = strategy.gaussians.mean[None] + strategy.sigma * drawn.steps
        size = self._first_size(encoding) << jnp.minimum(state.restarts, self._doublings(encoding))
        starts = jnp.where(jnp.arange(room) < size, ALL_STARTS, 0)
        return Proposal(genomes.reshape(room, *state.center.shape), drawn, starts)

    def tell(
        self,
        encoding: RealGenes,
        state: Restarts,
        proposal: Proposal,
        fitness: Float[Array, " genomes"],
        key: PRNGKeyArray,
    ) -> Restarts:
        played, finite = jnp.asarray(proposal.starts) > 0, jnp.isfinite(fitness)
        better, worse = gaussians.rank_weights(fitness, played)
        strategy = _adapted(state.strategy, proposal.plan, better, worse)

        level = jnp.sum(better * fitness, where=finite) / jnp.sum(better, where=finite)
        usual = 10 + 30 * encoding.genes / played.sum()
        patience = usual if self.patience is None else self.patience
        # With the origin out of reach, any gain at all counts as progress.
        watch, stalled = stalling.update(strategy.watch, level, jnp.inf, patience)
        stalled |= ~(_deviations(strategy).max() < _WIDEST * state.first_sigma)
        mean = state.center + state.first_sigma * jax.random.normal(key, state.center.shape)
        fresh = self._around(encoding, mean, state.first_sigma).strategy
        return state._replace(
            strategy=trees.select(stalled, fresh, strategy._replace(watch=watch)),
            restarts=state.restarts + stalled,
        )

    def diversity(self, encoding: RealGenes, state: Restarts) -> Float[Array, ""]:
        """The mean deviation, relative to the first; 0.5 when fresh."""
        return jnp.mean(_deviations(state.strategy)) / (2 * state.first_sigma)

    def shift_fitness(self, state: Restarts, amount: Float[Array, ""]) -> Restarts:
        strategy = state.strategy
        return state._replace(strategy=strategy._replace(watch=strategy.watch.shifted(amount)))

    def nominate(self, encoding: RealGenes, state: Restarts, best: Genome) -> Genome:
        return state.strategy.gaussians.mean.reshape(state.center.shape)

    def _around(
        self, encoding: RealGenes, genome: Genome, sigma: Float[Array, ""] | float
    ) -> Restarts:
        width = 1 if self._is_separable(encoding) else encoding.genes
        mean, sigma = genome.reshape(-1, width), jnp.asarray(sigma, float)
        factor = jnp.broadcast_to(jnp.eye(width), (*mean.shape, width))
        path = jnp.zeros_like(mean)
        strategy = Strategy(Gaussians(mean, factor), sigma, path, path, stalling.Watch.new())
        return Restarts(strategy, jnp.int32(0), genome, sigma)

    def _is_separable(self, encoding: RealGenes) -> bool:
        return (
            encoding.genes > MOST_CORRELATED_WEIGHTS if self.separable is None else self.separable
        )

    def _first_size(self, encoding: RealGenes) -> int:
        return self.population_size or 4 + int(3 * math.log(encoding.genes))

    def _doublings(self, encoding: RealGenes) -> int:
        if self.doublings is not None:
            return self.doublings
        return 1 if self._is_separable(encoding) else 3


def _adapted(
    strategy: Strategy,
    drawn: gaussians.Draw,
    better: Float[Array, " size"],
    worse: Float[Array, " size"],
) -> Strategy:
    """One generation on, with the rates and the names of Hansen's tutorial."""
    (mean, factor), sigma, sigma_path, covariance_path, watch = strategy
    n, mu = mean.size, 1 / jnp.sum(better**2)
    c_sigma, c_c = (mu + 2) / (n + mu + 5), (4 + mu / n) / (n + 4 + 2 * mu / n)
    damping = 1 + c_sigma + 2 * jnp.maximum(jnp.sqrt(jnp.maximum(mu - 1, 0) / (n + 1)) - 1, 0)
    faster = (n + 2) / 3 if len(mean) > 1 else 1  # a diagonal has less to learn
    c_1 = faster * 2 / ((n + 1.3) ** 2 + mu)
    c_mu = jnp.minimum(1 - c_1, faster * 2 * (mu - 1.75 + 1 / mu) / ((n + 2) ** 2 + mu))
    limits = [1 + c_1 / c_mu, 1 + 2 / jnp.sum(worse**2) / (mu + 2), (1 - c_1 - c_mu) / (n * c_mu)]
    worse = worse * jnp.array(limits).min()

    move = jnp.sqrt(mu) * contract("p,psi->si", better, drawn.noise)
    sigma_path = (1 - c_sigma) * sigma_path + jnp.sqrt(c_sigma * (2 - c_sigma)) * move
    length = jnp.mean(sigma_path**2)
    # While the step size is far too small, the path would stretch the covariance in its stead.
    steady = length < 2 + 4 / (n + 1)
    covariance_path = (1 - c_c) * covariance_path + steady * jnp.sqrt(c_c * (2 - c_c)) * move

    # Long steps are discounted when shrinking, so that no direction can collapse.
    stretch = better - worse / jnp.mean(drawn.noise**2, axis=(1, 2))
    rank_mu = contract("psi,psj->sij", stretch[:, None, None] * drawn.steps, drawn.noise)
    rank_one = contract("sij,sj->si", factor, covariance_path)[..., None] * covariance_path[:, None]
    change = c_1 * (rank_one - factor) + c_mu * (rank_mu - (1 - worse.sum()) * factor)
    mean += sigma * contract("p,psi->si", better, drawn.steps)
    random_length = 1 - 1 / (4 * n) + 1 / (21 * n**2)
    sigma *= jnp.exp(jnp.minimum(c_sigma / damping * (jnp.sqrt(length) / random_length - 1), 1))
    return Strategy(Gaussians(mean, factor + change / 2), sigma, sigma_path, covariance_path, watch)


def _deviations(strategy: Strategy) -> Float[Array, "blocks width"]:
    return strategy.sigma * jnp.linalg.norm(strategy.gaussians.factor, axis=-1)
