"""A gated network as a table of linear units."""

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sane_jax.policies.gated import GatedNetwork, GatedWeights
from sane_jax.protocols.algorithm import Encoding


class GatedUnits(Encoding):
    """The direct units, then for each neuron its gate and its gated units."""

    policy: GatedNetwork

    @classmethod
    def of(cls, policy: GatedNetwork, neurons: int) -> "GatedUnits":
        return cls(policy=policy, parts=(neurons + 1) * (policy.outputs + 1) - 1)

    @property
    def width(self) -> int:
        return self.policy.inputs + 2

    @property
    def neuron(self) -> Int[np.ndarray, " parts"]:
        """The neuron that each unit belongs to, from 1. The direct units have 0."""
        return np.arange(1, self.parts + 1) // (self.policy.outputs + 1)

    @property
    def is_gate(self) -> Bool[np.ndarray, " parts"]:
        return np.arange(1, self.parts + 1) % (self.policy.outputs + 1) == 0

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count parts width"]:
        return jax.random.normal(key, (count, self.parts, self.width))

    def decode(self, genome: Float[Array, "parts width"]) -> GatedWeights:
        outputs = self.policy.outputs
        neurons = genome[outputs:].reshape(self.neuron[-1], outputs + 1, self.width)
        return GatedWeights(genome[:outputs], neurons[:, 0], neurons[:, 1:])

    def neurons_in(self, genome: Float[Array, "parts width"]) -> int:
        """How many neurons the network has grown."""
        return int(self.neuron[np.any(np.asarray(genome) != 0, axis=1)].max(initial=0))

    def describe(self, genome: Float[Array, "parts width"]) -> str:
        """The network as formulas."""
        direct, gates, gated = self.decode(np.asarray(genome))  # type: ignore[arg-type]
        neurons = range(self.neurons_in(genome))

        def formula(unit: Array, feedback: str) -> str:
            terms = [f"{weight:+.3g} x{index}" for index, weight in enumerate(unit[:-2])]
            return " ".join([*terms, f"{unit[-2]:+.3g}", f"{unit[-1]:+.3g} {feedback}"])

        lines = [f"h{each} = tanh({formula(gates[each], f'last(h{each})')})" for each in neurons]
        for output, unit in enumerate(direct):
            feedback = f"tanh(last(y{output}))"
            lines.append(f"y{output} = {formula(unit, feedback)}")
            lines += [f"     + h{n} * ({formula(gated[n, output], feedback)})" for n in neurons]
        normalizer = self.policy.normalizer
        for i, (scale, offset) in enumerate(zip(normalizer.scale, normalizer.offset, strict=True)):
            reading = f"observation[{i}]"
            if normalizer.center is not None and normalizer.center[i]:
                reading = f"({reading} {-normalizer.center[i]:+.9g})"
            lines.append(f"x{i} = {scale:.4g} {reading} {offset:+.4g}")
        return "\n".join([*lines, "", "y: the outputs, from which the action is picked."])
