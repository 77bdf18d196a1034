"""The settings that SANE's successors share."""

from sane_jax.algorithms.limits import MOST_HIDDEN_UNITS
from sane_jax.component import setting
from sane_jax.encodings.real_weights import RealWeights
from sane_jax.policies.network import Network
from sane_jax.protocols.algorithm import Algorithm
from sane_jax.protocols.task import Task


class WeightSearch(Algorithm):
    """A search over fully connected neurons with real weights and centred inputs."""

    hidden_units: int = setting(default=5, minimum=1, maximum=MOST_HIDDEN_UNITS)
    weight_range: float = setting(default=6.0, above=0)  # of the first population
    mutation_scale: float = setting(default=0.3, above=0)  # of the Cauchy noise
    activation: str = setting(default="tanh", choices=("logistic", "tanh"))
    bias: bool = False
    #: By default, only if the task is partially observed.
    recurrent: bool | None = None

    @property
    def capacity(self) -> int:
        """The hidden units that a genome has room for."""
        return self.hidden_units

    def encoding(self, task: Task) -> RealWeights:
        recurrent = task.partially_observed if self.recurrent is None else self.recurrent
        network = Network.for_task(
            task,
            centered=True,
            activation=self.activation,
            bias=self.bias,
            recurrent_units=self.capacity * recurrent,
        )
        return RealWeights(
            policy=network,
            parts=self.capacity,
            weight_range=self.weight_range,
            mutation_scale=self.mutation_scale,
        )
