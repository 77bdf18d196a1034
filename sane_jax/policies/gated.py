"""A linear controller, plus neurons that each blend in another."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.normalizer import Normalizer
from sane_jax.policies.activations import tanh
from sane_jax.policies.network import weighted_sum
from sane_jax.policies.scaling import normalizer_for
from sane_jax.protocols.policy import Policy
from sane_jax.protocols.task import Task
from sane_jax.spaces import ActionSpace, Box, Discrete


class GatedWeights(NamedTuple):
    """Each unit has a weight for each input, then a bias, then a weight for its feedback."""

    direct: Float[Array, "outputs width"]
    gates: Float[Array, "hidden width"]
    gated: Float[Array, "hidden outputs width"]


class Activity(NamedTuple):
    outputs: Float[Array, " outputs"]
    gates: Float[Array, " hidden"]


class GatedNetwork(Policy):
    """outputs = direct + the sum over neurons of tanh(gate) * gated, each of them a linear unit.

    Inputs span -1..1. A gate is fed back its own last value, and the other units the tanh of
    their output's. A neuron whose weights are zero has no effect.
    """

    action_space: ActionSpace
    normalizer: Normalizer

    @classmethod
    def for_task(cls, task: Task) -> Self:
        return cls(action_space=task.action_space, normalizer=normalizer_for(task, centered=True))

    @property
    def inputs(self) -> int:
        return self.normalizer.size

    @property
    def outputs(self) -> int:
        return self.action_space.size - len(self.zero_scores)

    @property
    def zero_scores(self) -> list[int]:
        """Only differences between scores matter, so the middle one of each choice stays 0."""
        space = self.action_space
        if isinstance(space, Box):
            return []
        counts = np.array([space.choices] if isinstance(space, Discrete) else space.choices)
        return (np.cumsum(counts) - counts + (counts - 1) // 2).tolist()

    def reset(self, parameters: GatedWeights) -> Activity:
        return Activity(jnp.zeros(len(parameters.direct)), jnp.zeros(len(parameters.gates)))

    def act(
        self,
        parameters: GatedWeights,
        memory: Activity,
        observation: Float[Array, " inputs"],
        key: PRNGKeyArray,
    ) -> tuple[Array, Activity]:
        inputs = self.normalizer(observation)

        def respond(units: Float[Array, "units width"], feedback: Array) -> Float[Array, " units"]:
            return weighted_sum(units[:, :-2], inputs) + units[:, -2] + units[:, -1] * feedback

        outputs, gates = respond(parameters.direct, memory.outputs), memory.gates
        if len(gates):
            gates = jax.lax.optimization_barrier(tanh(respond(parameters.gates, gates)))
            gated = jax.vmap(respond, (0, None))(parameters.gated, memory.outputs)
            outputs = jax.lax.optimization_barrier(outputs + weighted_sum(gated.T, gates))
        scores = outputs
        for index in self.zero_scores:
            pieces = (scores[:index], jnp.zeros(1), scores[index:])
            scores = jnp.concatenate([piece for piece in pieces if len(piece)])
        return self.action_space.choose(scores), Activity(tanh(outputs), gates)
