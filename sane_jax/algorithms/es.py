"""A separable natural evolution strategy (SNES)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax import trees
from sane_jax.algorithms.any_policy import AnyPolicy, first_mean
from sane_jax.algorithms.limits import LARGEST_POPULATION, MOST_HIDDEN_UNITS
from sane_jax.component import setting
from sane_jax.encodings.real_genes import RealGenes, refining_step
from sane_jax.encodings.real_weights import RealWeights
from sane_jax.errors import SettingError
from sane_jax.operators.breeding import tied_ranks
from sane_jax.policies.network import Network
from sane_jax.protocols.algorithm import Genome, Proposal
from sane_jax.protocols.task import Task

DEFAULT_LEARNING_RATE = {"sgd": 1.0, "adam": 0.1}
_LOG_SIGMA_RANGE = (-20.0, 10.0)  # keeps a long run on a plateau finite


class Distribution(NamedTuple):
    mean: Float[Array, "parts width"]
    log_sigma: Float[Array, "parts width"]
    optimizer: optax.OptState


class ES(AnyPolicy):
    """Keeps a Gaussian for each weight, and follows the natural gradient of ranked fitness.

    Samples come in mirrored pairs. Under goal=robust the candidate for champion is the mean.

    >>> import sane_jax
    >>> sane_jax.train(ES(), sane_jax.CartPole(start="centered")).solved.tolist()
    [True]
    """

    population_size: int = setting(default=32, minimum=2, maximum=LARGEST_POPULATION)
    hidden_units: int = setting(default=8, minimum=1, maximum=MOST_HIDDEN_UNITS)
    #: Each weight's first deviation.
    sigma: float = setting(default=1.0, above=0)
    optimizer: str = setting(default="sgd", choices=("sgd", "adam"))
    #: Of the mean; by default 1 with sgd, or 0.1 with adam.
    learning_rate: float | None = setting(default=None, above=0)
    #: Of the deviations; by default (3 + ln n) / (5 sqrt n) for n weights. 0 keeps them fixed.
    sigma_learning_rate: float | None = setting(default=None, minimum=0)
    bias: bool = True
    recurrent: bool = False

    network_settings = ("hidden_units", "bias", "recurrent")

    def check(self) -> None:
        if self.population_size % 2:
            problem = f"must be even, since samples come in pairs, not {self.population_size}."
            raise SettingError("population_size", problem)

    def encoding(self, task: Task) -> RealWeights:
        network = Network.for_task(
            task,
            centered=True,
            activation="tanh",
            bias=self.bias,
            recurrent_units=self.hidden_units * self.recurrent,
        )
        return RealWeights(policy=network, parts=self.hidden_units)

    def init(self, encoding: RealGenes, key: PRNGKeyArray) -> Distribution:
        return self._around(first_mean(encoding, self.sigma, key), self.sigma)

    def init_from(self, encoding: RealGenes, genome: Genome, key: PRNGKeyArray) -> Distribution:
        return self._around(genome, self.sigma * refining_step(genome))

    def ask(self, encoding: RealGenes, state: Distribution, key: PRNGKeyArray) -> Proposal:
        # Drawn flat, which vectorizes best.
        noise = jax.random.normal(key, (self.population_size // 2 * state.mean.size,))
        noise = noise.reshape(-1, *state.mean.shape)
        spread = jnp.array([1.0, -1.0])[:, None, None, None] * jnp.exp(state.log_sigma)[None, None]
        pairs = state.mean[None, None] + spread * noise[None]
        return Proposal(trees.merge_axes(pairs, 0), plan=noise)

    def tell(
        self,
        encoding: RealGenes,
        state: Distribution,
        proposal: Proposal,
        fitness: Float[Array, " genomes"],
        key: PRNGKeyArray,
    ) -> Distribution:
        noise, (plus, minus) = proposal.plan, utilities(fitness).reshape(2, -1)
        mean_gradient = jnp.exp(state.log_sigma) * _sum_of_rows(plus - minus, noise)
        sigma_gradient = _sum_of_rows(plus + minus, noise**2 - 1) / 2
        change, optimizer = self._optimizer().update(-mean_gradient, state.optimizer)
        rate = self.sigma_learning_rate
        if rate is None:
            rate = (3 + math.log(encoding.genes)) / (5 * math.sqrt(encoding.genes))
        log_sigma = jnp.clip(state.log_sigma + rate * sigma_gradient, *_LOG_SIGMA_RANGE)
        return Distribution(optax.apply_updates(state.mean, change), log_sigma, optimizer)

    def diversity(self, encoding: RealGenes, state: Distribution) -> Float[Array, ""]:
        """The mean deviation, on the scale of RealGenes: 0.5 at first."""
        return jnp.mean(jnp.exp(state.log_sigma)) / (2 * self.sigma)

    def nominate(self, encoding: RealGenes, state: Distribution, best: Genome) -> Genome:
        return state.mean

    def _around(self, mean: Genome, sigma: Float[Array, ""] | float) -> Distribution:
        return Distribution(mean, jnp.full_like(mean, jnp.log(sigma)), self._optimizer().init(mean))

    def _optimizer(self) -> optax.GradientTransformation:
        rate = self.learning_rate
        rate = DEFAULT_LEARNING_RATE[self.optimizer] if rate is None else rate
        return {"sgd": optax.sgd, "adam": optax.adam}[self.optimizer](rate)


def utilities(fitness: Float[Array, " size"]) -> Float[Array, " size"]:
    """Weights that fall with the logarithm of rank and sum to zero.

    Equal scores share their ranks' weights, so a sparse reward's plateau pushes nowhere.
    """
    size = len(fitness)
    by_rank = np.maximum(0, np.log((size / 2 + 1) / np.arange(1, size + 1)))
    running_total = jnp.asarray(np.cumsum([0, *by_rank / by_rank.sum()]), float)
    first, last = tied_ranks(fitness)
    return (running_total[last] - running_total[first]) / (last - first) - 1 / size


def _sum_of_rows(
    weights: Float[Array, " pairs"], rows: Float[Array, "pairs parts width"]
) -> Float[Array, "parts width"]:
    return jnp.tensordot(weights, rows, 1, precision="highest")
