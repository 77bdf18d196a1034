"""What the methods that search the weights of any policy have in common."""

import math
from typing import ClassVar

from jaxtyping import Array, Float, PRNGKeyArray

from sane_jax.encodings.raveled import Raveled
from sane_jax.encodings.real_genes import RealGenes
from sane_jax.errors import SettingError
from sane_jax.policies.layered import MLP, Recurrent
from sane_jax.policies.scaling import fit_policy
from sane_jax.protocols.algorithm import Algorithm, Encoding
from sane_jax.protocols.policy import Parameters, Policy
from sane_jax.protocols.task import Task

_MOST_MUTATIONS = 10  # in a child, on average. More Cauchy jumps would wreck a large network.


class AnyPolicy(Algorithm):
    """By default it searches an MLP, or a recurrent network if the task is partially observed."""

    #: For a method with a default network of its own: the settings that shape it.
    network_settings: ClassVar[tuple[str, ...]] = ()

    def encoding(self, task: Task) -> Encoding:
        policy = fit_policy(Recurrent() if task.partially_observed else MLP(), task)
        return self.encoding_for(policy, policy.initial_parameters())

    def encoding_for(self, policy: Policy, parameters: Parameters) -> Raveled:
        for name in self.network_settings:
            if getattr(self, name) != getattr(type(self), name):
                problem = (
                    f"shapes only {type(self).__name__}'s own network, which is replaced here."
                )
                raise SettingError(name, f"{problem} Leave it out.")
        return Raveled(policy=policy, initial=parameters)


def capped_rate(encoding: RealGenes, usual: float) -> float:
    """A method's default chance that a weight mutates, lowered for a large chosen policy."""
    return min(usual, _MOST_MUTATIONS / encoding.genes) if isinstance(encoding, Raveled) else usual


def first_mean(
    encoding: RealGenes, sigma: Float[Array, ""] | float, key: PRNGKeyArray
) -> Float[Array, "parts width"]:
    """A random genome, since zero is a saddle, where the hidden units are all alike.

    Its genes have the deviation sigma / 2.
    """
    return encoding.replace(weight_range=sigma * (math.sqrt(3) / 2)).sample(key, 1)[0]
