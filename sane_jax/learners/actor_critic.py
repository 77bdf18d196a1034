"""Anderson's pair of networks, which learn after every step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.learners.learning import LearningPolicy
from sane_jax.policies.activations import logistic
from sane_jax.policies.shortcut_network import ShortcutNetwork, ShortcutWeights
from sane_jax.protocols.policy import Transition


class NetworkPair(NamedTuple):
    actor: ShortcutWeights
    critic: ShortcutWeights


class PairMemory(NamedTuple):
    weights: NetworkPair


class NetworkActorCritic(LearningPolicy, ShortcutNetwork):
    """The actor's output is the log-odds of the second action. The critic's is a value."""

    actor_rate: float
    actor_hidden_rate: float
    critic_rate: float
    critic_hidden_rate: float
    weight_range: float

    def first_weights(self, key: PRNGKeyArray) -> NetworkPair:
        draws = jax.random.uniform(key, (2, self.weight_count), minval=-1.0)
        return NetworkPair(*map(self.unflatten, draws * self.weight_range))

    def reset(self, parameters: NetworkPair) -> PairMemory:
        return PairMemory(parameters)

    def act(  # type: ignore[override]
        self,
        parameters: NetworkPair,
        memory: PairMemory,
        observation: Float[Array, " inputs"],
        key: PRNGKeyArray,
    ) -> tuple[Array, PairMemory]:
        return super().act(memory.weights.actor, memory, observation, key)

    def learn(
        self, parameters: NetworkPair, memory: PairMemory, transition: Transition
    ) -> PairMemory:
        actor, critic = memory.weights
        sources = self.read(transition.observation)
        odds, actor_hidden = self.forward(actor, sources)
        value, critic_hidden = self.forward(critic, sources)
        next_value, _ = self.forward(critic, self.read(transition.next_observation))
        error = self.target(transition, next_value[0]) - value[0]
        surprise = transition.action - logistic(odds[0])

        gradients = NetworkPair(
            _gradient(actor, sources, actor_hidden, -error * surprise),
            _gradient(critic, sources, critic_hidden, -error),
        )
        optimizer = self._optimizer()
        updates, _ = optimizer.update(gradients, optimizer.init(memory.weights))
        return PairMemory(optax.apply_updates(memory.weights, updates))

    def _optimizer(self) -> optax.GradientTransformation:
        labels = NetworkPair(
            ShortcutWeights("actor_hidden_rate", "actor_rate", "actor_rate"),  # type: ignore[arg-type]
            ShortcutWeights("critic_hidden_rate", "critic_rate", "critic_rate"),  # type: ignore[arg-type]
        )
        descents = {rate: optax.sgd(getattr(self, rate)) for rate in jax.tree.leaves(labels)}
        return optax.partition(descents, labels)


def _gradient(
    weights: ShortcutWeights,
    sources: Float[Array, " sources"],
    hidden: Float[Array, " hidden"],
    slope: Float[Array, ""],
) -> ShortcutWeights:
    """Backpropagates the loss's `slope` at the output, but through each outgoing weight's sign."""
    slope, hidden = jax.lax.optimization_barrier((slope, hidden))  # once, not for each weight
    hidden_slopes = slope * hidden * (1 - hidden) * jnp.sign(weights.outgoing[:, 0])
    return ShortcutWeights(
        hidden_slopes[:, None] * sources[None], slope * hidden[:, None], slope * sources[:, None]
    )
